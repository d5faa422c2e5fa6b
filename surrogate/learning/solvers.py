"""Ways to call a solver: here, or in a process that can be killed."""

import os
import pickle
import queue
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeAlias, final

import attrs

from surrogate.core.arrays import Array
from surrogate.learning.processes import ProcessGroup, Supervisor, how_it_ended, timed_out
from surrogate.learning.run import Run, RunFailedError

Function: TypeAlias = Callable[[Array], Any]
Worker: TypeAlias = tuple[ProcessGroup, Connection]

POLL_SECONDS = 0.2
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# A new interpreter: a fork can deadlock in OpenMP, and multiprocessing reruns the user's script.
WORKER = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve()"


class Solver(ABC):
    """Makes runs, and reports a failure in the run that it returns."""

    @abstractmethod
    def run(self, number: int, x: Array) -> Run:
        """May be called from several threads."""

    def close(self) -> None:  # noqa: B027
        """End the processes that are left. Calls that are under way raise KeyboardInterrupt."""


@final
@attrs.define
class Direct(Solver):
    """A Python function, called in the caller's own thread."""

    function: Function
    first_error: Exception | None = None  # for the user's debugger

    def run(self, number: int, x: Array) -> Run:
        return Run.attempt(number, x, self._call)

    def _call(self, x: Array) -> Any:
        try:
            return self.function(x)
        except Exception as error:
            self.first_error = self.first_error or error
            raise


@final
class Isolated(Solver):
    """A Python function in worker processes, each of which serves until it crashes or hangs."""

    def __init__(self, pickled: bytes, timeout: float | None, threads: int | None) -> None:
        self._pickled, self._timeout, self._threads = pickled, timeout, threads
        self._supervisor = Supervisor()
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    def run(self, number: int, x: Array) -> Run:
        began = time.perf_counter()
        try:
            worker = self._worker()
            run: Run = self._ask(worker, (number, x), self._timeout)
        except RunFailedError as error:
            return Run(number, x, None, str(error), time.perf_counter() - began)
        self._idle.put(worker)
        return run

    def close(self) -> None:
        self._supervisor.close()
        while not self._idle.empty():
            self._idle.get()[1].close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Isolated, (self._pickled, self._timeout, self._threads)

    def _worker(self) -> Worker:
        try:
            return self._idle.get_nowait()
        except queue.Empty:
            ours, theirs = Pipe()
        limits = dict.fromkeys(THREAD_LIMITS, str(self._threads)) if self._threads else {}
        if any(name in os.environ for name in THREAD_LIMITS):
            limits = {}
        with theirs:
            words = [sys.executable, "-u", "-c", WORKER, str(theirs.fileno()), *map(str, sys.path)]
            options = {"pass_fds": [theirs.fileno()], "env": os.environ | limits}
            worker = self._supervisor.start(words, **options), ours
        self._ask(worker, self._pickled, None)  # its imports do not count toward the time-out
        return worker

    def _ask(self, worker: Worker, question: object, timeout: float | None) -> Any:
        group, connection = worker
        deadline = time.monotonic() + (timeout or float("inf"))
        try:
            connection.send(question)
            while not connection.poll(max(min(deadline - time.monotonic(), POLL_SECONDS), 0)):
                if group.process.poll() is not None:  # its children may hold the pipe open
                    raise EOFError
                if time.monotonic() >= deadline:
                    raise TimeoutError
            return connection.recv()
        except (EOFError, OSError) as error:
            self._supervisor.end(group)
            connection.close()
            self._supervisor.check_open()
            if isinstance(error, TimeoutError):
                raise RunFailedError(timed_out(timeout)) from None
            raise RunFailedError(f"its process {how_it_ended(group.process.returncode)}") from None


def serve() -> None:
    """A worker's life: load the function, then answer each number and x with a `Run`."""
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    del sys.argv[1:]
    pickled = connection.recv()
    try:
        function = pickle.loads(pickled)
    except Exception as error:
        failure = RunFailedError(f"a new process could not load the solver: {error!r}")

        def function(x: Array) -> None:
            raise failure

    connection.send("ready")
    try:
        while True:
            number, x = connection.recv()
            connection.send(Run.attempt(number, x, function))
    except (EOFError, OSError):
        return


def pickle_function(function: Function | Solver) -> bytes:
    """With its code, if another process could not import it: lambdas, scripts and notebooks."""
    import cloudpickle

    module = sys.modules.get(getattr(getattr(function, "func", function), "__module__", ""))
    by_value = module is not None and not _importable(module.__name__.partition(".")[0])
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise ValueError(
            f"The solver cannot be sent to another process ({error}). Create that object inside "
            "the solver, or call learn without timeout, n_jobs and Dask."
        ) from error
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _importable(package: str) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path)

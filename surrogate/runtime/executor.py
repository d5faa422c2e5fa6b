"""Threads, processes and Dask behind two kinds of `map`.

A fit holds BLAS to one thread, with `serial_blas`. That avoids oversubscription, and it makes
results the same to the last bit for any number of jobs.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Integral
from typing import Any, Generic, TypeVar, final

from surrogate.runtime.forking import at_fork, fork_safe_lock

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_jobs(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does: -1 is every core, -2 all but one, None is one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"Got n_jobs={n_jobs!r}. Give a number of cores, or -1 for all of them.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(n_jobs) if n_jobs > 0 else max((cores or 1) + 1 + int(n_jobs), 1)


def dask_client() -> Any:
    """The user's Dask client, or None. A worker has none: it does its task alone."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


@final
class _BlasLimit:
    """The limit is process-wide, so the first holder sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._holders: list[int] = []  # the thread of each hold
        self._limit = ExitStack()
        self._controller: Any = None
        at_fork(after_in_child=self._forget_other_threads)

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Hold BLAS to one thread."""
        thread = threading.get_ident()
        with self._lock:
            if not self._holders:
                self._controller = self._controller or _find_blas()
                self._limit.enter_context(self._controller.limit(limits=1))
            self._holders.append(thread)
        try:
            yield
        finally:
            with self._lock:
                self._holders.remove(thread)
                if not self._holders:
                    self._limit.close()

    def _forget_other_threads(self) -> None:
        self._holders = [thread for thread in self._holders if thread == threading.get_ident()]
        if not self._holders:
            self._limit.close()


def _find_blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


serial_blas = _BlasLimit().hold


def call_serially(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call with BLAS held to one thread: what a worker process runs."""
    with serial_blas():
        return function(*arguments)


@final
class _Tasks(Generic[Item, Result]):
    """The items of one map, for any thread to take. An error drops those that still wait."""

    def __init__(self, function: Callable[[Item], Result], items: list[Item]) -> None:
        self.waiting = deque(enumerate(items))
        self._function = function
        self._results: dict[int, Result] = {}
        self._errors: dict[int, Exception] = {}

    def run_next(self) -> None:
        try:
            number, item = self.waiting.popleft()
        except IndexError:  # another thread was quicker
            return
        try:
            self._results[number] = self._function(item)
        except Exception as error:
            self._errors[number] = error
            self.waiting.clear()

    def results(self) -> list[Result]:
        """In order; or the error that one thread alone would have met."""
        if self._errors:
            raise self._errors[min(self._errors)]
        return [self._results[number] for number in range(len(self._results))]


@final
class Executor:
    """Shares `jobs` cores between all the maps of one fit, however they are nested."""

    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs
        self._idle_cores = threading.Semaphore(jobs - 1)
        self._interrupted = False
        self._threads = ThreadPoolExecutor(sys.maxsize)  # starts one only if none is idle

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply in this thread, with help from each core that is or falls idle. Keep the order."""
        if self._interrupted:
            raise KeyboardInterrupt
        if len(items := list(items)) < 2 or self.jobs == 1:
            return [function(item) for item in items]
        tasks = _Tasks(function, items)
        helpers: list[Future[None]] = []
        try:
            while tasks.waiting:
                while len(tasks.waiting) > 1 and self._idle_cores.acquire(blocking=False):
                    helpers.append(self._threads.submit(self._help, tasks))
                tasks.run_next()
            self._lend_core_until(helpers)
        except BaseException:
            self._interrupted = True  # the other threads stop at their next map
            tasks.waiting.clear()
            wait(helpers)
            raise
        for helper in helpers:
            helper.result()
        return tasks.results()

    def _help(self, tasks: _Tasks[Any, Any]) -> None:
        try:
            while tasks.waiting:
                tasks.run_next()
        finally:
            self._idle_cores.release()

    def _lend_core_until(self, helpers: list[Future[None]]) -> None:
        if not all(helper.done() for helper in helpers):
            self._idle_cores.release()
            wait(helpers)
            self._idle_cores.acquire()

    def distribute(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply on the workers of the user's Dask client, else in local processes."""
        items = list(items)
        task = partial(call_serially, function)
        if len(items) > 1 and (client := dask_client()) is not None:
            futures = [client.submit(partial(task, item), pure=False) for item in items]
            return list(client.gather(futures))
        if self.jobs == 1 or len(items) < 2:
            return [function(item) for item in items]
        from joblib import Parallel, delayed

        return list(Parallel(self.jobs, max_nbytes=None)(delayed(task)(item) for item in items))

    def warm_up(self, needed: type) -> None:
        """Start the processes of a later `distribute`, and have them import a class, unawaited."""
        if self.jobs > 1 and dask_client() is None:
            self._threads.submit(self.distribute, repr, [needed] * self.jobs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Executor, (self.jobs,)

"""Making a batch of runs: one by one, in several processes at once, or on Dask's workers."""

import pickle
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, Self, TypeAlias, final

import attrs

from surrogate.core.arrays import Array
from surrogate.learning.run import Run
from surrogate.learning.solvers import Direct, Function, Isolated, Solver, pickle_function
from surrogate.runtime.executor import count_jobs, dask_client

Batch: TypeAlias = Sequence[tuple[int, Array]]
Recorder: TypeAlias = Callable[[Run], object]


@final
@attrs.frozen
class Dispatcher:
    """A solver, and where it runs."""

    solver: Solver
    n_jobs: int
    client: Any

    @classmethod
    def of(cls, solver: Function | Solver, timeout: float | None, n_jobs: int | None) -> Self:
        jobs, client = count_jobs(n_jobs), dask_client()
        if isinstance(solver, Solver):
            return cls(solver, jobs, client)
        if not callable(solver):
            raise ValueError(f"Got solver={solver!r}. Give a function from inputs to outputs.")
        if timeout is None and (jobs == 1 or client is not None):
            return cls(Direct(solver), jobs, client)
        threads = max(count_jobs(-1) // jobs, 1) if jobs > 1 and client is None else None
        return cls(Isolated(pickle_function(solver), timeout, threads), jobs, client)

    def capacity(self) -> int:
        """How many runs can go at once. A cluster may grow and shrink."""
        return max(self.n_jobs, sum(self.client.nthreads().values()) if self.client else 1)

    def run(self, batch: Batch, record: Recorder) -> None:
        """Call `record` with each run as soon as it ends."""
        if self.client is not None:
            self._on_dask(batch, record)
        elif self.n_jobs > 1:
            self._in_threads(batch, record)
        else:
            for number, x in batch:
                record(self.solver.run(number, x))

    def close(self) -> None:
        self.solver.close()

    def _in_threads(self, batch: Batch, record: Recorder) -> None:
        """Each thread only waits for a process. It records too, out of the reach of Ctrl-C."""

        def make(number: int, x: Array) -> None:
            record(self.solver.run(number, x))

        with futures.ThreadPoolExecutor(self.n_jobs) as pool:
            try:
                for future in futures.as_completed([pool.submit(make, *job) for job in batch]):
                    future.result()
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self.close()
                raise

    def _on_dask(self, batch: Batch, record: Recorder) -> None:
        """Runs wait here, since Dask blames a crash on those that wait at the worker too."""
        from distributed import KilledWorker, as_completed

        solver = self.solver
        pickled = pickle_function(solver.function if isinstance(solver, Direct) else solver)
        task = partial(_run_remotely, pickled)
        waiting, ended = iter(batch), as_completed()
        jobs: dict[Any, tuple[int, Array]] = {}

        def fill_free_threads() -> None:
            for job in islice(waiting, max(self.capacity() - len(jobs), 0)):
                jobs[future := self.client.submit(task, *job, pure=False)] = job
                ended.add(future)

        try:
            fill_free_threads()
            for future in ended:
                try:
                    record(future.result())
                except KilledWorker:
                    record(Run(*jobs[future], reason="it crashed each Dask worker that tried it"))
                del jobs[future]
                fill_free_threads()
        finally:
            for future in jobs:
                if future.status == "finished":
                    record(future.result())
            self.client.cancel(list(jobs))


def _run_remotely(pickled: bytes, number: int, x: Array) -> Run:
    """Each task unpickles a solver of its own, so that a worker's threads share no state."""
    loaded = pickle.loads(pickled)
    with closing(loaded if isinstance(loaded, Solver) else Direct(loaded)) as solver:
        return solver.run(number, x)

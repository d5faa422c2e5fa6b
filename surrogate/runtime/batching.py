"""Evaluating a fitted model on many rows: in batches, in threads, or on Dask's workers.

BLAS keeps its threads here: a limit on them would hold for the caller's whole process.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surrogate.runtime.executor import Executor, count_jobs
from surrogate.runtime.forking import call_between_forks

FEW_ROWS = 512
BATCH_ROWS = 16_384
PROBE_ROWS = 128  # are timed, to see if the rest is worth threads
THREAD_SECONDS = 0.01


def in_batches(
    function: Callable[[Any], NDArray[Any]], table: NDArray[Any], n_jobs: int | None
) -> NDArray[Any]:
    """The batches do not depend on the cores, so neither does the rounding."""
    if len(table) < FEW_ROWS:
        return call_between_forks(function, table)
    function = partial(call_between_forks, function)
    size = min(max(-(-len(table) // 4), FEW_ROWS // 2), BATCH_ROWS)
    batches = [table[start : start + size] for start in range(PROBE_ROWS, len(table), size)]
    began = time.perf_counter()
    first = function(table[:PROBE_ROWS])
    expected = (time.perf_counter() - began) * len(table) / PROBE_ROWS
    executor = Executor(count_jobs(n_jobs) if expected > THREAD_SECONDS else 1)
    return np.concatenate([first, *executor.map(function, batches)])


def on_dask(
    function: Callable[[slice, Any], Any],
    parts: Sequence[tuple[Any, ...]],
    shape: tuple[int, ...],
    dtype: type,
) -> Any:
    """A lazy Dask array, with a row of that `shape` for each row of the `parts`."""
    from dask import array, delayed

    task = delayed(call_between_forks, pure=False)
    shared = delayed(function, pure=False)  # so that the model is sent only once
    chunks = [
        array.from_delayed(task(shared, rows, block), (rows.stop - rows.start, *shape), dtype)
        for rows, block in parts
    ]
    return array.concatenate(chunks)

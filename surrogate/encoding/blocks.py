"""Reading an array block by block, whether it is in memory, in a file or on Dask's workers."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, TypeVar, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.arrays import Indices
from surrogate.executor import Executor, call_serially

Result = TypeVar("Result")
BLOCK_VALUES = 1 << 20


def is_dask(array: object) -> bool:
    return hasattr(array, "__dask_graph__")


def is_lazy(array: object) -> bool:
    """Is it an array that has yet to be read: sliceable by rows, like an h5py dataset?"""
    sliceable = all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__"))
    in_memory = isinstance(array, np.ndarray | np.generic) or hasattr(array, "to_numpy")
    return sliceable and not in_memory and not hasattr(array, "tocsr")


def ranges(count: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def row_ranges(array: Any, values_per_row: int) -> list[slice]:
    """Blocks of rows: Dask's own chunks, or else ones of a few megabytes."""
    if is_dask(array):
        edges = np.cumsum([0, *array.chunks[0]]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]
    return ranges(array.shape[0], BLOCK_VALUES // max(values_per_row, 1))


def window(array: Any, rows: slice | Indices, columns: slice | None = None) -> Any:
    """A part of an array, cut along its first two axes, which `np.asarray` will read."""
    if array is None:
        return None
    if is_dask(array) or (isinstance(array, np.ndarray) and isinstance(rows, slice)):
        return (array if columns is None else array[:, columns])[rows]
    return _Window(array, rows, columns)


@final
@attrs.frozen(eq=False)
class _Window:
    array: Any
    rows: slice | Indices
    columns: slice | None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self.rows, slice) or isinstance(self.array, np.ndarray):
            return np.asarray(self._read(self.rows), dtype)
        # Files are slow to pick rows from, so read them in order and pick in memory.
        first = self._read(slice(0, 1))
        picked = np.empty((len(self.rows), *first.shape[1:]), dtype or first.dtype)
        for part in ranges(self.array.shape[0], 8 * BLOCK_VALUES // max(first.size, 1)):
            inside = np.flatnonzero((part.start <= self.rows) & (self.rows < part.stop))
            if len(inside):
                picked[inside] = self._read(part)[self.rows[inside] - part.start]
        return picked

    def _read(self, rows: slice | Indices) -> NDArray[Any]:
        if self.columns is None:
            return np.asarray(self.array[rows])
        return np.asarray(self.array[rows, self.columns])


def fold(
    function: Callable[..., Result],
    combine: Callable[[Result, Result], Result],
    parts: Sequence[tuple[Any, ...]],
    executor: Executor,
) -> Result:
    """Combine `function(*part)` over the parts, in order. Dask's parts stay on its workers."""
    if any(map(is_dask, parts[0])):
        from dask import delayed

        task = delayed(partial(call_serially, function), pure=False)
        results = [task(*part) for part in parts]
        while len(results) > 1:
            groups = [results[start : start + 4] for start in range(0, len(results), 4)]
            results = [delayed(reduce, pure=False)(combine, group) for group in groups]
        total: Result = results[0].compute()
        return total
    done: list[Result] = []
    for batch in ranges(len(parts), 4 * executor.jobs):  # so that few results wait in memory
        done = [reduce(combine, done + executor.map(lambda part: function(*part), parts[batch]))]
    return done[0]

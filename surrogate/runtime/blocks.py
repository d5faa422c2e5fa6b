"""Reading an array block by block, whether it is in memory, in a file or on Dask's workers."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise, product
from typing import Any, TypeVar, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.runtime.executor import Executor, call_serially

Result = TypeVar("Result")
CACHED_VALUES = 1 << 17  # with fewer, threads only wait for each other to hand over the GIL
BLOCK_VALUES = 1 << 20
READ_VALUES = 1 << 23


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


def row_parts(arrays: Sequence[Any], values_per_row: int) -> list[tuple[Any, ...]]:
    """For each block of rows: its range, then a `window` on each of the arrays.

    Blocks are a few megabytes, or Dask's own chunks unless those are very large.
    """
    parts = ranges(arrays[0].shape[0], BLOCK_VALUES // max(values_per_row, 1))
    if distributed := [array for array in arrays if is_dask(array)]:
        edges = np.cumsum([0, *max(distributed, key=lambda array: array.size).chunks[0]]).tolist()
        parts = [
            slice(start + part.start, start + part.stop)
            for start, stop in pairwise(edges)
            for part in ranges(stop - start, READ_VALUES // max(values_per_row, 1))
        ]
    windows = [
        _tiles(array, [parts]) if is_dask(array) and parts else [window(array, p) for p in parts]
        for array in arrays
    ]
    return list(zip(parts, *windows, strict=True))


def column_parts(array: Any, rows: NDArray[Any]) -> list[tuple[int, Any]]:
    """Cut rising `rows` into boxes of consecutive columns: the first flat column, and a window."""
    shape = array.shape[1:]
    depths = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    cuts = [ranges(n, READ_VALUES // len(rows) // d) for n, d in zip(shape, depths, strict=True)]
    boxes = list(product(*cuts))
    firsts = [sum(cut.start * d for cut, d in zip(box, depths, strict=True)) for box in boxes]
    if is_dask(array):
        windows = _tiles(window(array, rows), [[slice(0, len(rows))], *cuts])
    else:
        windows = [window(array, rows, box) for box in boxes]
    return list(zip(firsts, windows, strict=True))


def _tiles(array: Any, cuts: Sequence[Sequence[slice]]) -> list[Any]:
    """A Dask array cut along its first axes. A slice for each tile would copy the whole graph."""
    sizes = [tuple(cut.stop - cut.start for cut in axis) for axis in cuts]
    chunks = (*sizes, *[-1] * (array.ndim - len(sizes)))
    return list(array.rechunk(chunks, method="tasks").to_delayed().ravel())


def window(array: Any, rows: slice | NDArray[Any], rest: tuple[slice, ...] = ()) -> Any:
    """Rising rows of an array, cut by `rest` along the other axes. `np.asarray` will read them."""
    if array is None:
        return None
    if not isinstance(rows, slice) and len(rows) == array.shape[0]:
        rows = slice(None)
    if is_dask(array) or (isinstance(array, np.ndarray) and isinstance(rows, slice)):
        return array[(slice(None), *rest)][rows]
    return _Window(array, rows, rest)


@final
@attrs.frozen(eq=False)
class _Window:
    array: Any
    rows: slice | NDArray[Any]
    rest: tuple[slice, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self.rows, slice) or isinstance(self.array, np.ndarray):
            return np.asarray(self._read(self.rows), dtype)
        # Files are slow to pick rows from, so read them in order and pick in memory.
        first = self._read(slice(0, 1))
        picked = np.empty((len(self.rows), *first.shape[1:]), dtype or first.dtype)
        for part in ranges(self.array.shape[0], BLOCK_VALUES // max(first.size, 1)):
            inside = slice(*np.searchsorted(self.rows, [part.start, part.stop]))
            if inside.stop > inside.start:
                picked[inside] = self._read(part)[self.rows[inside] - part.start]
        return picked

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)  # an open file cannot travel, but its values can

    def _read(self, rows: slice | NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.array[(rows, *self.rest) if self.rest else rows])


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

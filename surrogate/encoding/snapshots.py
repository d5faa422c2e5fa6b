"""Outputs of any shape, real or complex, read as the columns of one real matrix."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from typing import Any, Self, TypeVar, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.runtime import blocks
from surrogate.runtime.executor import Executor

Result = TypeVar("Result")
SAMPLED_COLUMNS = 2048


def count_outputs(outputs: Any) -> int:
    """How many real numbers a row holds."""
    return math.prod(outputs.shape[1:]) * (2 if outputs.dtype.kind == "c" else 1)


def flat_rows(block: Any) -> Array:
    """(n, ...) -> (n, m), with the parts of a complex number side by side."""
    values = np.asarray(block)
    values = values.reshape(len(values), math.prod(values.shape[1:]))
    kind = complex if values.dtype.kind == "c" else float
    if kind is complex and not (finite := np.isfinite(values)).all():
        values = np.where(finite, values, complex(np.nan, np.nan))  # NumPy writes nan + 0j
    return np.ascontiguousarray(values, dtype=kind).view(float)


def blanked(values: NDArray[Any], marks: Iterable[float]) -> NDArray[Any]:
    """With NaN in place of the marks of failure, even where those were kept in single precision."""
    for mark in filter(math.isfinite, marks):
        values = np.where(np.abs(values - mark) <= 1e-7 * abs(mark), np.nan, values)
    return values


def as_range(columns: Indices) -> Indices | slice:
    """Rising columns as a slice if they have no gaps, since a slice takes no copy."""
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
        return slice(int(columns[0]), int(columns[-1]) + 1)
    return columns


@final
@attrs.frozen(eq=False)
class SnapshotMatrix:
    """Chosen rows and columns of the outputs. Of wide ones, only a part is in memory at a time."""

    outputs: Any  # (n, ...)
    rows: Indices
    columns: Indices  # rising, in a flat row
    executor: Executor
    maps: tuple[Callable[[Array], Array], ...] = ()  # elementwise, applied as values are read
    held: Indices | None = None  # rising: the numbers of the rows in `outputs`, if it has only some

    @classmethod
    def of(cls, outputs: Any, executor: Executor | None = None) -> Self:
        """All of an array."""
        rows, columns = np.arange(outputs.shape[0]), np.arange(count_outputs(outputs))
        return cls(outputs, rows, columns, executor or Executor())

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def is_wide(self) -> bool:
        return self.width > len(self.rows)

    @property
    def is_sampled(self) -> bool:
        """Does `sample` leave out columns?"""
        return self.width > 8 * max(SAMPLED_COLUMNS, 2 * len(self.rows))

    def take(self, rows: Indices | None = None, columns: Indices | None = None) -> Self:
        """Other rows or columns of the same outputs. The same ones keep their cached `sample`."""
        rows = self.rows if rows is None else rows
        columns = self.columns if columns is None else columns
        if np.array_equal(rows, self.rows) and np.array_equal(columns, self.columns):
            return self
        return attrs.evolve(self, rows=rows, columns=columns)

    def in_memory(self) -> Self:
        """The same, with these rows of a file or of Dask read once, if their values are few."""
        if len(self.rows) * count_outputs(self.outputs) > blocks.READ_VALUES:
            return self
        held = np.sort(self.rows)
        return attrs.evolve(self, outputs=np.asarray(blocks.window(self.outputs, held)), held=held)

    def mapped(self, function: Callable[[Array], Array]) -> Self:
        return attrs.evolve(self, maps=(*self.maps, function))

    def read(self) -> Array:
        """(n, m), in a new array."""
        if self.width == count_outputs(self.outputs):
            return _through(self.maps, flat_rows(self._read(())))
        return self.by_column(np.asarray)

    @cached_property
    def sample(self) -> Array:
        """(n, k): all columns, or a few thousand that are spread evenly. Do not change it."""
        if not self.is_sampled:
            return self.read()
        count = max(SAMPLED_COLUMNS, 2 * len(self.rows))
        # A prime step does not fall in with the lines of a structured mesh.
        step = next(filter(_is_prime, itertools.count(self.width // count)))
        if self.width < count_outputs(self.outputs):
            return self.take(columns=self.columns[::step]).read()
        axis = int(np.argmax(self.outputs.shape[1:]))
        box = (*[slice(None)] * axis, slice(None, None, step))
        return _through(self.maps, flat_rows(self._read(box)))

    @cached_property
    def extent(self) -> Array:
        """(2, m): the least and the greatest finite value of each column."""
        return self.by_column(_extent)

    def gaps(self) -> tuple[Mask, Indices]:
        """Which rows have any finite value, (n,), and how many rows each column lacks, (m,)."""
        present, lacking = self.fold(_gaps, lambda a, b: (a[0] | b[0], a[1] + b[1]))
        return present, np.concatenate(lacking)

    def by_column(self, function: Callable[[Array], Array]) -> Array:
        """`function`, (n, k) -> (j, k), of each block of columns, side by side."""
        parts: list[Array] = self.fold(lambda _, block: [function(block)], operator.add)
        return np.hstack(parts)

    def fold(
        self,
        function: Callable[[slice, Array], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        """Combine `function(columns, block)` over blocks of columns. It may overwrite the block."""
        rising, places = self._order
        depth = 2 if self.outputs.dtype.kind == "c" else 1
        firsts, boxes = zip(*blocks.column_parts(self.outputs, rising), strict=True)
        edges = np.searchsorted(self.columns, [*(depth * np.array(firsts)), np.iinfo(np.intp).max])
        parts = [
            (int(start), self.columns[start:stop] - depth * first, box)
            for first, box, start, stop in zip(firsts, boxes, edges, edges[1:], strict=False)
            if stop > start
        ]
        apply = partial(_apply, function, combine, self.maps, places)
        return blocks.fold(apply, combine, parts, self.executor)

    @cached_property
    def _order(self) -> tuple[Indices, Indices]:
        """The rows in the order in which they are stored, and where each of ours is in that."""
        rows = self.rows if self.held is None else np.searchsorted(self.held, self.rows)
        if len(rows) == self.outputs.shape[0]:
            return np.arange(len(rows)), rows
        return np.unique(rows, return_inverse=True)

    def _read(self, box: tuple[slice, ...]) -> NDArray[Any]:
        rising, places = self._order
        return np.asarray(blocks.window(self.outputs, rising, box)).take(places, axis=0)


def _is_prime(number: int) -> bool:
    return all(number % factor for factor in range(2, math.isqrt(number) + 1))


def _through(maps: tuple[Callable[[Array], Array], ...], block: Array) -> Array:
    return reduce(lambda values, function: function(values), maps, block)


def _extent(block: Array) -> Array:
    block[np.isinf(block)] = np.nan
    return np.array([np.fmin.reduce(block), np.fmax.reduce(block)])


def _gaps(columns: slice, block: Array) -> tuple[Mask, list[Indices]]:
    finite = np.isfinite(block)
    return np.any(finite, axis=1), [len(block) - finite.sum(axis=0)]


def _apply(
    function: Callable[[slice, Array], Result],
    combine: Callable[[Result, Result], Result],
    maps: tuple[Callable[[Array], Array], ...],
    places: Indices,
    start: int,
    wanted: Indices,
    box: Any,
) -> Result:
    """Files are quick to read in long stretches, and arithmetic is quick in short ones."""
    values = np.asarray(box).reshape(len(places), -1)
    values = flat_rows(values) if values.dtype.kind == "c" else values

    def on(part: slice) -> Result:
        block = np.asarray(values[:, as_range(wanted[part])][places], dtype=float, order="C")
        return function(slice(start + part.start, start + part.stop), _through(maps, block))

    step = max(blocks.CACHED_VALUES // len(places), len(places) // 2)
    return reduce(combine, map(on, blocks.ranges(len(wanted), step)))

"""Outputs of any shape, real or complex, read as the columns of one real matrix."""

import itertools
import math
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any, TypeVar, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.columns import check_finite
from surrogate.runtime import blocks
from surrogate.runtime.executor import Executor

Result = TypeVar("Result")


def count_outputs(outputs: Any) -> int:
    """How many real numbers a row holds."""
    return math.prod(outputs.shape[1:]) * (2 if outputs.dtype.kind == "c" else 1)


def read_snapshots(block: Any, rows: range | Indices | None = None, first: int = 0) -> Array:
    """(n, ...) -> (n, m), with the parts of a complex number side by side.

    Given the `rows` and the `first` column that the block stands for, it must be finite.
    """
    values = np.asarray(block)
    values = values.reshape(len(values), math.prod(values.shape[1:]))
    is_complex = values.dtype.kind == "c"
    values = np.ascontiguousarray(values, dtype=complex if is_complex else float)
    if rows is not None:
        start = first // 2 if is_complex else first
        several = first > 0 or values.shape[1] > 1
        check_finite(values, "y", rows, range(start, start + values.shape[1]) if several else None)
    return values.view(float)


@final
@attrs.frozen(eq=False)
class Snapshots:
    """Chosen rows of the outputs. If they are wide, only a few columns are in memory at a time."""

    outputs: Any  # (n, ...)
    rows: Indices
    executor: Executor

    @property
    def width(self) -> int:
        return count_outputs(self.outputs)

    @property
    def is_wide(self) -> bool:
        return self.width > len(self.rows)

    def read(self) -> Array:
        """All of them, (n, m), in a new array."""
        return read_snapshots(self._read(()), self.rows)

    def sample(self, count: int) -> Array:
        """About `count` columns, spread evenly along the longest axis, and unchecked."""
        # A prime step does not fall in with the lines of a structured mesh.
        step = next(filter(_is_prime, itertools.count(max(self.width // count, 2))))
        axis = int(np.argmax(self.outputs.shape[1:]))
        return read_snapshots(self._read((*[slice(None)] * axis, slice(None, None, step))))

    def fold(
        self,
        function: Callable[[slice, Array], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        """Combine `function(columns, block)` over blocks of columns. It may overwrite the block."""
        rising, places = self._order
        apply = partial(_apply, function, combine, self.rows, places)
        parts = blocks.column_parts(self.outputs, rising)
        return blocks.fold(apply, combine, parts, self.executor)

    @cached_property
    def _order(self) -> tuple[Indices, Indices]:
        """The rows in the order in which they are stored, and where each of ours is in that."""
        if len(self.rows) == self.outputs.shape[0]:
            return np.arange(len(self.rows)), self.rows
        return np.unique(self.rows, return_inverse=True)

    def _read(self, box: tuple[slice, ...]) -> NDArray[Any]:
        rising, places = self._order
        return np.asarray(blocks.window(self.outputs, rising, box)).take(places, axis=0)


def _is_prime(number: int) -> bool:
    return all(number % factor for factor in range(2, math.isqrt(number) + 1))


def _apply(
    function: Callable[[slice, Array], Result],
    combine: Callable[[Result, Result], Result],
    rows: Indices,
    places: Indices,
    first: int,
    box: Any,
) -> Result:
    """Files are quick to read in long stretches, and arithmetic is quick in short ones."""
    values = np.asarray(box).reshape(len(rows), -1)
    depth = 2 if values.dtype.kind == "c" else 1

    def on(part: slice) -> Result:
        columns = slice(depth * (first + part.start), depth * (first + part.stop))
        return function(columns, read_snapshots(values[places, part], rows, columns.start))

    step = max(blocks.CACHED_VALUES // len(rows), len(rows) // 2)
    return reduce(combine, map(on, blocks.ranges(values.shape[1], step)))

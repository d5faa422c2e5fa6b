"""Outputs of any shape, real or complex, read as the columns of one real matrix."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, final

import attrs
import numpy as np

from surrogate.arrays import Array, Indices
from surrogate.encoding import blocks
from surrogate.encoding.columns import check_finite
from surrogate.executor import Executor

Result = TypeVar("Result")
LEAST_COLUMNS = 1024  # in a block: fewer would starve the matrix products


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

    def fold(
        self,
        function: Callable[[slice, Array], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        """Combine `function(columns, block)` over blocks of columns. It may overwrite the block."""
        parts = [(slice(0, self.width), blocks.window(self.outputs, self.rows))]
        if self.is_wide and len(self.outputs.shape) > 1:
            length = self.outputs.shape[1]
            depth = self.width // length
            step = max(2 * blocks.BLOCK_VALUES // len(self.rows), LEAST_COLUMNS) // depth
            parts = [
                (slice(p.start * depth, p.stop * depth), blocks.window(self.outputs, self.rows, p))
                for p in blocks.ranges(length, step)
            ]
        return blocks.fold(partial(_apply, function, self.rows), combine, parts, self.executor)


def _apply(
    function: Callable[[slice, Array], Result], rows: Indices, columns: slice, block: Any
) -> Result:
    values = read_snapshots(block, rows, columns.start)
    # Picking rows has made a copy, unless Dask holds the block for other tasks too.
    return function(columns, values.copy() if isinstance(block, np.ndarray) else values)

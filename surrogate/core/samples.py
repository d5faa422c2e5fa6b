"""The training rows, as every component sees them."""

import operator
import warnings
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Protocol, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.context import Context
from surrogate.core.errors import SurrogateWarning

FOLDS = 5
"""How many parts the rows are dealt into, for cross-validation."""
SEPARATE_OUTPUTS = 12
"""The most outputs that count as quantities of their own. More make a field."""
CHUNK_ROWS = 4096
MOST_TASKS = 16  # fixed, so that sums are rounded alike on any number of cores


@final
@attrs.frozen(eq=False)
class Layout:
    """How the encoded columns relate to the user's."""

    origin: Indices  # (d,): the user's input behind each column of x; a category has several
    span: Array  # (d,): the user's units in one unit of x
    outputs: int  # how many real outputs the user has, before compression
    left_out: float = 0.0  # the mean squared norm that compression took from a row of y
    positions: int = 0  # how many of the last columns of x say where in its run a row sits
    zero: float | None = None  # the y of a single output of 0, where there are levels of fidelity

    @property
    def is_field(self) -> bool:
        """Are the outputs too many to be quantities of their own? Then `y` holds modes."""
        return self.outputs > SEPARATE_OUTPUTS


class Overflow(Protocol):
    """The rows that memory does not hold. `Samples.reduce` and `transform` reach them."""

    def total(self, function: Callable[["Samples"], Array], context: Context) -> Array: ...


@final
@attrs.frozen(eq=False)
class Samples:
    """Distinct rows in a shuffled order that depends only on their values.

    So any `head` is a random subsample. Of a very large data set the arrays hold a bounded
    random part, and only `reduce` sees the rest.

    The `gradients`, ∂y/∂x, are NaN for a row and an input where they are missing, and then for
    all outputs. They are no argument of the constructor, so that `attrs.evolve` cannot carry them
    over to another x or y: only the methods here set them.
    """

    x: Array  # (n, d)
    y: Array  # (n, m)
    weights: Array  # (n,), positive, 1 on average at the root
    folds: Indices  # (n,), from 0 to FOLDS - 1
    runs: Indices  # (n,): rows of equal label are held out together; they share a fold
    layout: Layout
    overflow: Overflow | None = None
    coarser: "Samples | None" = None  # the next lower fidelity; `take` and `replace` drop it
    gradients: Array | None = attrs.field(default=None, init=False)  # (n, m, d)

    @classmethod
    def of(
        cls, x: Array, y: Array, weights: Array | None = None, gradients: Array | None = None
    ) -> Self:
        """Wrap arrays as they are, each row a run of its own: for trying a component by hand."""
        (n, d), y = x.shape, y.reshape(len(y), -1)
        layout = Layout(np.arange(d), np.ones(d), y.shape[1])
        runs = np.arange(n)
        rows = cls(x, y, np.ones(n) if weights is None else weights, runs % FOLDS, runs, layout)
        return rows.replace(gradients=None if gradients is None else gradients.reshape(n, -1, d))

    def __len__(self) -> int:
        return len(self.x)

    @property
    def observations(self) -> int:
        """How many values and partial derivatives of each output the arrays hold."""
        known = 0 if self.gradients is None else np.count_nonzero(~np.isnan(self.gradients[:, 0]))
        return len(self) + int(known)

    def in_memory(self) -> Self:
        """The rows in the arrays, without the overflow."""
        return self if self.overflow is None else self.evolve(overflow=None)

    def take(self, rows: Indices | Mask | slice) -> Self:
        """Some of the rows in memory. Warns if that drops an overflow."""
        self._warn_of_overflow("take")
        x, y, weights = self.x[rows], self.y[rows], self.weights[rows]
        taken = type(self)(x, y, weights, self.folds[rows], self.runs[rows], self.layout)
        return taken if self.gradients is None else taken._carrying(self.gradients[rows])

    def head(self, count: int) -> Self:
        """A random subsample of at most `count` rows."""
        return self.in_memory().take(slice(count))

    def transform(self, function: Callable[["Samples"], "Samples"]) -> "Samples":
        """Change or drop rows, each on its own: here at once, in the overflow as it is read."""
        changed = function(self.in_memory())
        if self.overflow is None:
            return changed
        return changed.evolve(overflow=_Transformed(self.overflow, function))

    def reduce(
        self, function: Callable[["Samples"], Array], context: Context, rows: int = CHUNK_ROWS
    ) -> Array:
        """Sum `function` over chunks of at most `rows` rows: in threads, from disk or on Dask."""
        over_chunks = partial(_sum_chunks, function, rows)
        stride = rows * max(-(-len(self) // (rows * MOST_TASKS)), 1)
        starts = range(0, max(len(self), 1), stride)
        parts = [self.in_memory().take(slice(start, start + stride)) for start in starts]
        sums = context.map(over_chunks, parts)
        if self.overflow is not None:
            sums.append(self.overflow.total(over_chunks, context))
        total: Array = reduce(operator.add, sums)
        return total

    def replace(self, **arrays: Any) -> Self:
        """The same rows with another `x`, `y` or `weights`. Warns if that drops an overflow.

        A new x or y drops the gradients, unless new `gradients` come with it: an array, or a
        function of the old ones, which is called only if there are any.
        """
        self._warn_of_overflow("replace")
        return self.evolve(overflow=None, coarser=None, **arrays)

    def evolve(self, **fields: Any) -> Self:
        """As `replace`, but it leaves the overflow and the coarser level to the caller."""
        gradients = fields.pop("gradients", None if {"x", "y"} & set(fields) else self.gradients)
        if callable(gradients):
            gradients = None if self.gradients is None else gradients(self.gradients)
        return attrs.evolve(self, **fields)._carrying(gradients)

    def _carrying(self, gradients: Array | None) -> Self:
        """For a new object alone, which this changes."""
        if gradients is None:
            return self
        if gradients.shape != (shape := (*self.y.shape, self.x.shape[1])):
            raise ValueError(f"Got gradients of shape {gradients.shape}. These rows need {shape}.")
        if (gaps := np.isnan(gradients).any(axis=1, keepdims=True)).all():
            return self
        shared = np.where(gaps, np.nan, gradients) if gaps.any() else gradients
        object.__setattr__(self, "gradients", shared)
        return self

    def _warn_of_overflow(self, method: str) -> None:
        if self.overflow is not None:
            message = (
                f"Samples.{method} drops the rows on disk, and keeps only the {len(self):,} in "
                f"memory. To keep all, write samples.transform(lambda rows: rows.{method}(...)). "
                f"To drop them on purpose, write samples.in_memory().{method}(...)."
            )
            warnings.warn(message, SurrogateWarning, stacklevel=3)


def _sum_chunks(function: Callable[[Samples], Array], rows: int, samples: Samples) -> Array:
    starts = range(0, max(len(samples), 1), rows)
    chunks = (samples.take(slice(start, start + rows)) for start in starts)
    total: Array = reduce(operator.add, map(function, chunks))
    return total


@final
@attrs.frozen(eq=False)
class _Transformed:
    source: Overflow
    change: Callable[[Samples], Samples]

    def total(self, function: Callable[[Samples], Array], context: Context) -> Array:
        change = self.change
        return self.source.total(lambda chunk: function(change(chunk)), context)

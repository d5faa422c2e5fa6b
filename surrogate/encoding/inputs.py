"""The input codec: names, categories and units on one side, the unit box on the other."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import ROUNDING
from surrogate.core.wording import listed
from surrogate.encoding.columns import (
    Categories,
    as_frame,
    check_finite,
    column_names,
    declared_categories,
    is_frame,
    keys_of,
)
from surrogate.encoding.tables import (
    array_table,
    as_matrix,
    find_categories,
    frame_table,
)
from surrogate.runtime import blocks
from surrogate.runtime.executor import Executor
from surrogate.storage.flatten import stored_as

MOST_INPUTS = 10_000


@stored_as("inputs")
@final
@attrs.frozen(eq=False)
class InputCodec:
    """Maps a *table*, which holds the user's numbers with each category as its number, to `x`.

    A number is scaled to [0, 1] over the training range, or to 0 if it was constant. A category
    becomes one indicator for each label.
    """

    names: tuple[str, ...]
    named: bool  # by the user, so that columns are matched by name
    categories: Categories  # the labels of each input; None for a number
    low: Array  # (d,)
    high: Array  # (d,)

    @classmethod
    def fit(cls, X: Any, weights: Any, executor: Executor) -> tuple[Self, Any]:
        """The codec and the table of the training inputs. Rows of zero weight set no range."""
        X = as_frame(X)
        given = column_names(X)
        if is_frame(X):
            categories: Categories | None = find_categories(X)
            table = frame_table(X, keys_of(X), categories) if categories else array_table(X)
        else:
            categories, table = declared_categories(X), array_table(X)
        rows, width = table.shape
        _check_size(rows, width)
        names = given or tuple(f"x{number}" for number in range(1, width + 1))
        if weights is not None and weights.dtype.kind == "c":
            raise ValueError("sample_weight is complex. Give real weights.")
        if weights is not None and weights.shape != (rows,):
            raise ValueError(
                f"sample_weight has shape {weights.shape}, but X has {rows} rows. Give one each."
            )
        parts = blocks.row_parts((table, weights), width)
        low, high = blocks.fold(partial(_extent, given or range(width)), _widest, parts, executor)
        if np.isinf(low).any():
            raise ValueError("Every sample weight is zero. Give at least one row a positive one.")
        if (high / 2 - low / 2).max() > 1e300:
            raise ValueError("X spans more than 1e300. Change its units.")
        return cls(names, given is not None, categories or (None,) * width, low, high), table

    @cached_property
    def origin(self) -> Indices:
        """The input behind each column of `x`."""
        counts = [len(labels) if labels else 1 for labels in self.categories]
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """A name for each column of `x`."""
        return tuple(
            name if label is None else f"{name}={label}"
            for name, labels in zip(self.names, self.categories, strict=True)
            for label in labels or (None,)
        )

    @cached_property
    def gain(self) -> Array:
        """(d,): the derivative of an input's column of `x`; 0 for categories and constants."""
        span = self.high - self.low
        varies = span > ROUNDING * np.maximum(np.abs(self.low), np.abs(self.high))
        varies &= np.array([labels is None for labels in self.categories], dtype=bool)
        return np.divide(1, span, out=np.zeros_like(span), where=varies)

    @property
    def span(self) -> Array:
        """The user's units in one unit of each column of `x`."""
        return 1 / np.where(self.gain > 0, self.gain, 1)[self.origin]

    @cached_property
    def has_categories(self) -> bool:
        return any(self.categories)

    def table(self, X: Any, first_row: int = 0) -> Array:
        """New inputs as a checked table, (n, d). Named columns are matched by name."""
        width = len(self.names)
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype == float
        if not plain or self.has_categories:
            X = self._convert(X)
        if X.shape[1] != width:
            raise ValueError(
                f"X has {X.shape[1]} features, but Surrogate is expecting {width} features as "
                f"input: {listed(self.names)}."
            )
        columns = self.names if self.named else range(width)
        check_finite(X, "X", range(first_row, first_row + len(X)), columns)
        table: Array = X
        return table

    def encode(self, table: Array) -> Array:
        """(n, d) -> x."""
        x = np.subtract(table, self.low, order="C")  # BLAS rounds by layout
        x *= self.gain
        if not self.has_categories:
            return x
        x = x.take(self.origin, axis=1)
        for number, labels in enumerate(self.categories):
            if labels and len(labels) > 1:
                x[:, self.origin == number] = table[:, [number]] == np.arange(len(labels))
        return x

    def pull_back(self, gradient: Array) -> Array:
        """Derivatives by the columns of `x`, in the last axis -> by the user's inputs."""
        firsts = np.searchsorted(self.origin, np.arange(len(self.names)))
        return gradient[..., firsts] * self.gain

    def outside(self, table: Array) -> Array:
        """(n,): the distance from the training box, in widths of the box."""
        beyond = np.maximum(np.maximum(self.low - table, table - self.high), 0)
        distance: Array = np.linalg.norm(beyond * self.gain, axis=1)
        return distance

    def check(self) -> None:
        """Raise if the parts do not fit together."""
        if {self.low.shape, self.high.shape, (len(self.categories),)} != {(len(self.names),)}:
            raise ValueError("its arrays disagree on the number of inputs")

    def _convert(self, X: Any) -> Array:
        X = as_frame(X, self.names)
        names = column_names(X) if self.named else None
        if names and (missing := [name for name in self.names if name not in names]):
            raise ValueError(
                f"X lacks the input columns {listed(missing)}. It has {listed(names)}."
            )
        if self.has_categories and not is_frame(X):
            X = dict(enumerate(as_matrix(np.asarray(X, dtype=object)).T))
        if names == self.names and hasattr(X, "to_numpy") and not self.has_categories:
            values = X.to_numpy()  # far quicker than column by column
            if values.dtype.kind in "biuf":
                X = values
        if is_frame(X):
            keys = self.names if names else keys_of(X)
            fitting = len(keys) == len(self.names)
            return frame_table(X, keys, self.categories if fitting else (None,) * len(keys))
        table = np.asarray(array_table(X), dtype=float)
        if not names or names == self.names:
            return table
        return table[:, [names.index(name) for name in self.names]]


def _check_size(rows: int, width: int) -> None:
    for count, unit in ((rows, "sample"), (width, "feature")):
        if count == 0:
            raise ValueError(
                f"X has 0 {unit}(s) (shape=({rows}, {width})) while a minimum of 1 is required."
            )
    if width > MOST_INPUTS:
        raise ValueError(
            f"X has {width} inputs, and the limit is {MOST_INPUTS}. "
            "Check that runs are rows, or reduce the inputs first."
        )


def _extent(columns: Sequence[str] | range, part: slice, block: Any, weights: Any) -> Array:
    table, rows = np.asarray(block, dtype=float), range(part.start, part.stop)
    check_finite(table, "X", rows, columns)
    if weights is not None:
        weights = np.asarray(weights, dtype=float)
        check_finite(weights[:, None], "sample_weight", rows)
        if weights.min() < 0:
            raise ValueError(
                f"sample_weight is {weights.min()} in row {rows[weights.argmin()]}. "
                "Weights cannot be negative: use 0 to leave a row out."
            )
        if weights.max() > 1e280:
            raise ValueError("sample_weight is over 1e280, too much to be summed. Scale it down.")
        table = table[weights > 0]
    extent = np.outer([np.inf, -np.inf], np.ones(table.shape[1]))
    for piece in blocks.ranges(len(table), max(blocks.CACHED_VALUES // table.shape[1], 256)):
        by_input = np.ascontiguousarray(table[piece].T)  # NumPy reduces short rows slowly
        extent = _widest(extent, np.array([by_input.min(axis=1), by_input.max(axis=1)]))
    return extent


def _widest(first: Array, second: Array) -> NDArray[np.float64]:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])

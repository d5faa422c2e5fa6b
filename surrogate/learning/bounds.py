"""The user's inputs as the unit cube, in which equal volumes are equally likely.

Rows come in three forms. The user's `X` has labels for categories. A *table* has the labels'
numbers in their place, and *points* lie in the unit cube.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Mask
from surrogate.core.wording import listed
from surrogate.encoding.columns import as_array, as_text
from surrogate.learning.axes import FORMS, LEVELS, Axis, axis_of
from surrogate.learning.conditions import condition_of
from surrogate.learning.run import by_name


@final
class _Labels(list[str]):
    """A column that `fit` takes for categories, even if they look like numbers."""

    dtype = "category"


@final
@attrs.frozen
class Bounds:
    """Independent inputs, with their names if the user gave any, and what a design must meet."""

    axes: tuple[Axis, ...]
    names: tuple[str, ...] | None
    conditions: tuple[Callable[[NDArray[Any]], Mask], ...] = ()  # of the rows of an X

    @classmethod
    def of(cls, bounds: Any, condition: Any = None) -> Self:
        """From a sequence, a dict or a Series with one of the `FORMS` for each input."""
        if not np.iterable(bounds) or not len(entries := _sized(by_name(bounds))):
            raise ValueError(f"Got bounds={bounds!r}. Give a list with, for each input, {FORMS}.")
        if isinstance(entries, Mapping):
            axes = tuple(axis_of(f"input {name!r}", entry) for name, entry in entries.items())
            space = cls(axes, tuple(map(str, entries)))
        elif _are_corners(entries):
            raise ValueError(
                f"Got bounds={bounds!r}. Give (low, high) in one row for each input. If these "
                "are the values of two inputs, give them as sets."
            )
        else:
            space = cls(tuple(axis_of(f"bounds[{i}]", e) for i, e in enumerate(entries)), None)
        if not space.freedom:
            raise ValueError(
                f"Got bounds={bounds!r}, which fixes every input. Give a range such as "
                "(low, high) for each input that is to vary."
            )
        labels = {name: axis.labels for name, axis in zip(space.titles, space.axes, strict=True)}
        several = isinstance(condition, list | tuple)
        conditions = condition if several else [] if condition is None else [condition]
        return attrs.evolve(space, conditions=tuple(condition_of(c, labels) for c in conditions))

    def __len__(self) -> int:
        return len(self.axes)

    @property
    def titles(self) -> tuple[str, ...]:
        """The names, or x1, x2, ... as the model calls inputs that have none."""
        return self.names or tuple(f"x{number}" for number in range(1, len(self) + 1))

    @property
    def freedom(self) -> int:
        """How many inputs vary, with a category of k labels as k - 1."""
        return sum(len(a.labels) - 1 if a.labels else len(a.choices) != 1 for a in self.axes)

    def from_unit(self, points: Array) -> Array:
        """(n, d) points -> a table."""
        return np.column_stack([a.value(u) for a, u in zip(self.axes, points.T, strict=True)])

    def to_unit(self, X: NDArray[Any]) -> Array:
        """X or a table -> points. Rows that are out of bounds end up outside the cube."""
        table = self.table(X.T) if X.dtype == object else X
        return np.column_stack([a.level(x) for a, x in zip(self.axes, table.T, strict=True)])

    def table(self, columns: Any) -> Array:
        """From the d columns of an X."""
        numbers = [
            _label_numbers(column, name, axis.labels) if axis.labels else as_array(column, "X")
            for name, axis, column in zip(self.titles, self.axes, columns, strict=True)
        ]
        return np.column_stack(numbers).astype(float)

    def labelled(self, table: Array) -> NDArray[Any]:
        """A table -> X. Only with categories does it hold objects: labels, ints and floats."""
        if not any(axis.labels for axis in self.axes):
            return table
        X = table.astype(object)
        for k, axis in enumerate(self.axes):
            if axis.labels:
                X[:, k] = [axis.labels[int(number)] for number in table[:, k]]
            elif axis.is_whole:
                X[:, k] = [value if value % 1 else int(value) for value in X[:, k]]
        return X

    def inputs(self, points: Array) -> NDArray[Any]:
        """Points -> X."""
        return self.labelled(self.from_unit(points))

    def from_normal(self, deviates: Array) -> Array:
        """Standard normal rows -> snapped points, which also reach the distributions' tails."""
        levels = [axis.from_normal(u) for axis, u in zip(self.axes, deviates.T, strict=True)]
        return self.snapped(np.column_stack(levels))

    def features(self, points: Array) -> Array:
        """(n, f): points as a regression takes them, with an indicator for each label."""
        return np.hstack([axis.features(u) for axis, u in zip(self.axes, points.T, strict=True)])

    @property
    def zeros(self) -> Array:
        """(f,): the `features` at inputs of 0, or NaN for those not to be taken logarithms of."""
        return np.hstack([axis.zeros for axis in self.axes])

    def columns(self, X: NDArray[Any]) -> Any:
        """X as `Surrogate.fit` takes it."""
        if self.names is None and X.dtype != object:
            return X
        return {
            name: _Labels(column) if axis.labels else column.astype(float)
            for name, axis, column in zip(
                self.names or range(len(self)), self.axes, X.T, strict=True
            )
        }

    def snapped(self, points: Array) -> Array:
        """With each discrete input moved to the level of its value."""
        snapped = points.copy()
        for k, axis in enumerate(self.axes):
            if axis.is_discrete:
                snapped[:, k] = axis.level(axis.value(points[:, k]))
        return snapped

    def allows(self, table: Array) -> Mask:
        """(n,): which rows meet all the conditions. Each sees only those that met the earlier."""
        allowed = np.ones(len(table), bool)
        for condition in self.conditions:
            allowed[allowed] = condition(self.labelled(table[allowed]))
        return allowed

    def permits(self, points: Array) -> Mask:
        """(n,): the same of points."""
        return (
            self.allows(self.from_unit(points)) if self.conditions else np.ones(len(points), bool)
        )

    def contains(self, X: NDArray[Any]) -> Mask:
        """(n,): which rows could have been chosen: they are in bounds and meet the conditions."""
        table = self.table(X.T)
        inside: Mask = np.all([a.holds(x) for a, x in zip(self.axes, table.T, strict=True)], axis=0)
        inside[inside] = self.allows(table[inside])
        return inside

    def quantiles(self) -> Array:
        """(9, d): with `discrete`, enough to tell other bounds from these."""
        return self.from_unit(np.tile(LEVELS[:, None], len(self)))

    def discrete(self) -> dict[str, str]:
        """The values of each discrete input, in words."""
        return {n: str(a) for n, a in zip(self.titles, self.axes, strict=True) if a.is_discrete}


def design_key(x: NDArray[Any]) -> tuple[Any, ...]:
    """Equal for equal inputs."""
    return tuple(x.tolist())


def _sized(entries: Any) -> Any:
    return entries if isinstance(entries, Mapping) else list(entries)


def _are_corners(entries: list[Any]) -> bool:
    """Whether they read as all the lower bounds and then all the upper."""
    if len(entries) != 2 or not all(isinstance(e, list | tuple | np.ndarray) for e in entries):
        return False
    low, high = map(np.asarray, entries)
    is_numeric = {low.dtype.kind, high.dtype.kind} <= set("iuf")
    return is_numeric and low.shape == high.shape and low.size > 2 and bool(np.all(low < high))


def _label_numbers(column: Any, name: str, labels: tuple[str, ...]) -> Any:
    text = as_text(column, name)
    if len(unknown := text[~np.isin(text, labels)]):
        raise ValueError(
            f"A run has '{unknown[0]}' for {name}, whose labels are {listed(labels)}. Correct it, "
            "or add it to them."
        )
    return np.searchsorted(labels, text)

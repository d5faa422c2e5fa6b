"""Where the values of a curve or a field sit: at times, frequencies or coordinates."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.core.wording import listed
from surrogate.encoding.outputs import OutputLayout, flat_columns
from surrogate.storage.flatten import stored_as

MOST_COORDINATES = 4  # space and time
Shape: TypeAlias = tuple[int, ...]


@stored_as("points")
@final
@attrs.frozen(eq=False)
class Points:
    """Every combination of one row from each factor, such as of times and of nodes, in C order."""

    factors: tuple[Array, ...]  # each (k, p)
    shape: Shape  # of the axes of an array that run over them

    @classmethod
    def read(cls, given: Any) -> Self | None:
        """A tuple holds factors, and an array is one. None if it can be neither."""
        are_factors = isinstance(given, tuple) and any(map(np.iterable, given))
        try:
            arrays = [np.array(a, float, ndmin=1) for a in (given if are_factors else [given])]
        except (TypeError, ValueError):
            return None
        if not all(array.size for array in arrays):
            return None
        shapes = [array.shape[:-1] or array.shape for array in arrays]
        factors = [a.reshape(math.prod(shape), -1) for a, shape in zip(arrays, shapes, strict=True)]
        points = cls(tuple(factors), sum(shapes, ()))
        return points if points.dimension <= MOST_COORDINATES else None

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def dimension(self) -> int:
        return sum(factor.shape[1] for factor in self.factors)

    def __getitem__(self, numbers: Indices) -> Array:
        """(k, dimension)."""
        rows = np.unravel_index(numbers, [len(factor) for factor in self.factors])
        return np.hstack([f[own] for f, own in zip(self.factors, rows, strict=True)])

    def equals(self, other: Self) -> bool:
        pairs = zip(self.factors, other.factors, strict=False)
        return self.dimension == other.dimension and all(np.array_equal(*pair) for pair in pairs)

    def checked(self) -> Self:
        if not all(np.isfinite(factor).all() for factor in self.factors):
            raise ValueError("points contains NaN or infinity. Give a position for every value.")
        return self


@stored_as("placement")
@final
@attrs.frozen(eq=False)
class Placement:
    """Some outputs, as an array of the shape `before + points.shape + after`.

    A *component* is one place on the other axes; a complex number has two.
    """

    name: str
    columns: Indices  # rising, in a flat row
    points: Points
    before: Shape
    after: Shape
    is_common: bool = True  # or do the points only stand in for those of each run's own?

    @classmethod
    def fitting(cls, name: str, columns: Indices, shape: Shape, given: Any) -> Self | None:
        """On the first axes of that `shape` that are as long as the points, if there are any."""
        if (points := Points.read(given)) is None:
            return None
        for start, stop in combinations(range(len(shape) + 1), 2):
            axes = shape[start:stop]
            is_flat = 1 in (len(axes), len(points.shape)) and math.prod(axes) == len(points)
            if is_flat or axes == points.shape:
                points = attrs.evolve(points, shape=axes)
                return cls(name, columns, points, shape[:start], shape[stop:])
        return None

    @classmethod
    def on_axes(cls, name: str, columns: Indices, shape: Shape) -> Self | None:
        """At the indices of the long axes. Short ones, before or after those, hold components."""
        long = [axis for axis, length in enumerate(shape) if length > SEPARATE_OUTPUTS]
        if not long or long[-1] - long[0] >= MOST_COORDINATES:
            return None
        axes = shape[long[0] : long[-1] + 1]
        points = Points(tuple(np.arange(float(length))[:, None] for length in axes), axes)
        return cls(name, columns, points, shape[: long[0]], shape[long[-1] + 1 :])

    @property
    def shape(self) -> Shape:
        return self.before + self.points.shape + self.after

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """Its flat columns as an array: components before, points, and components after."""
        before, count = math.prod(self.before), len(self.points)
        return before, count, len(self.columns) // (before * count)

    def locate(self, columns: Indices) -> tuple[Indices, Indices]:
        """The point and the component of some flat columns."""
        before, point, after = np.unravel_index(np.searchsorted(self.columns, columns), self.grid)
        return point, before * self.grid[2] + after

    def column(self, point: Indices, component: Indices) -> Indices:
        """The inverse of `locate`."""
        before, after = np.divmod(component, self.grid[2])
        columns: Indices = self.columns[(before * self.grid[1] + point) * self.grid[2] + after]
        return columns

    def holds(self, columns: Indices) -> bool:
        places = np.searchsorted(self.columns, columns).clip(max=len(self.columns) - 1)
        return np.array_equal(self.columns[places], columns)

    def is_one_run(self, given: Any) -> bool:
        """Could these be a run's points, rather than one point?"""
        points, dimension = Points.read(given), self.points.dimension
        return points is not None and points.dimension == dimension and len(points) > 1

    def moved(self, given: Any, start: int) -> Self:
        """At other points, and from another place in a flat row on."""
        points, dimension = Points.read(given), self.points.dimension
        if points is None or points.dimension != dimension:
            form = "(m,)" if dimension == 1 else f"(m, {dimension})"
            raise ValueError(f"The points of {self.name} must have the shape {form}, as in fit.")
        if points.checked().equals(self.points):
            points = self.points
        columns = start + np.arange(len(points) * self.grid[0] * self.grid[2])
        return attrs.evolve(self, columns=columns, points=points, is_common=True)


def by_name(given: Any, names: list[str]) -> dict[str, Any]:
    """The points for each of the fields: those of its name in a dict, or the same for all."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    if unknown := [str(name) for name in given if name not in names]:
        raise ValueError(f"Got points for {listed(unknown)}, but the fields are {listed(names)}.")
    return dict(given)


def place(layout: OutputLayout, given: Any) -> tuple[Placement, ...]:
    """All of a row if the points fit it, and otherwise each quantity that they fit."""
    fields = {each.name: each for each in layout.quantities if each.shape}
    if not (layout.from_dict or isinstance(given, Mapping)):
        name = layout.quantities[0].name if len(layout.quantities) == 1 else "Y"
        columns = flat_columns(np.arange(math.prod(layout.shape)), layout.is_complex)
        if whole := Placement.fitting(name, columns, layout.shape, given):
            whole.points.checked()
            return (whole,)
    found = {
        name: Placement.fitting(name, fields[name].columns, fields[name].shape, points)
        for name, points in by_name(given, list(fields)).items()
    }
    placed = tuple(filter(None, found.values()))
    if not placed or (isinstance(given, Mapping) and len(placed) < len(found)):
        shapes = listed(f"{name} {fields[name].shape}" for name in found if not found[name])
        raise ValueError(
            f"The points fit no axis of the outputs: {shapes or layout.shape}. For m values in a "
            "run give (m,) or (m, 2 or 3), with a vector's components on an axis of their own. "
            "Give (times, nodes) for a transient field, or a list with the points of each run."
        )
    for each in placed:
        each.points.checked()
    return placed

"""Elementwise maps of a quantity's values, under which it is easier to learn."""

from abc import ABC, abstractmethod
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.tracing import is_traced
from surrogate.storage.flatten import stored_as

GAPS, WIDEST_CUT = 5, 12.0
PERIODS = (2 * np.pi, 360.0)
NEIGHBOURS = 8


class ValueMap(ABC):
    """From learned values t back to the user's y. `columns` says which of its own they are."""

    @abstractmethod
    def invert(self, t: Array, columns: Any) -> Array:
        """The value of which t is the image: monotone, so that it maps intervals."""

    @abstractmethod
    def nearest_image(self, y: Array, t: Array) -> Array:
        """The image of y that is nearest to t; NaN where it has none."""

    @abstractmethod
    def slopes(self, y: Array, columns: Any) -> Array:
        """dy/dt."""

    @abstractmethod
    def describe(self) -> str:
        """A line for people."""

    def expected(self, t: Array, columns: Any) -> Array:
        """The prediction of y, given that of t."""
        return self.wrap(self.invert(t, columns))

    def wrap(self, y: Array) -> Array:
        """Of values that mean the same, the one that the user would write."""
        return y

    def shortest(self, differences: Array) -> Array:
        """Of differences that mean the same, the smallest."""
        return differences


@stored_as("logarithm")
@final
@attrs.frozen(eq=False)
class Logarithm(ValueMap):
    """t = log |y|. With noise of variance σ² in t, the mean of y is exp(t + σ² / 2).

    Above the `ceiling`, predictions go on along the tangent.
    """

    signs: Array  # (m,); 0 for an output that is always 0
    variances: Array  # (m,): σ²
    ceiling: float = 300.0  # of t

    def invert(self, t: Array, columns: Any) -> Array:
        y: Array = self.signs[columns] * np.exp(np.minimum(t, 300))
        return y

    def expected(self, t: Array, columns: Any) -> Array:
        t = t + self.variances[columns] / 2
        if not is_traced(t) and t.max(initial=-np.inf) <= self.ceiling:
            y: Array = np.multiply(np.exp(t, out=t), self.signs[columns], out=t)
            return y
        below = np.minimum(t, self.ceiling)
        continued: Array = self.invert(below, columns) * (1 + t - below)
        return continued

    def nearest_image(self, y: Array, t: Array) -> Array:
        return np.where(np.sign(y) == self.signs, log_magnitude(y), np.nan)

    def slopes(self, y: Array, columns: Any) -> Array:
        return y.clip(-np.exp(self.ceiling), np.exp(self.ceiling))

    def describe(self) -> str:
        return "On logarithms"


def log_magnitude(y: Array) -> Array:
    """log |y|, and 0 for 0."""
    return np.log(np.abs(y), out=np.zeros_like(y), where=y != 0)


@stored_as("angle")
@final
@attrs.frozen(eq=False)
class Angle(ValueMap):
    """t = y + k × period, with whole numbers k that make it continuous.

    Only the prediction is wrapped, so an interval that straddles the cut passes it.
    """

    start: float
    period: float

    @classmethod
    def candidate(cls, y: Array) -> Self | None:
        """The turn, from 0 or centred on it, in radians or degrees, whose cut the values cross.

        They do if their gap at the cut is like those beside it. That of a jump is far wider.
        """
        low, high = np.fmin.reduce(y, axis=None), np.fmax.reduce(y, axis=None)
        for period in PERIODS:
            for start in (0.0, -period / 2):
                inside = abs(low + high - 2 * start - period) + high - low < 1.0001 * period
                if inside and (cut := period - (high - low)) < period / 4:
                    gaps = np.diff(np.unique(y[np.isfinite(y)]))
                    if cut < WIDEST_CUT * np.sort([*gaps[:GAPS], *gaps[-GAPS:]])[:-1].mean():
                        return cls(start, period)
        return None

    def invert(self, t: Array, columns: Any) -> Array:
        return t

    def wrap(self, y: Array) -> Array:
        return (y - self.start) % self.period + self.start

    def nearest_image(self, y: Array, t: Array) -> Array:
        return t + self.shortest(y - t)

    def slopes(self, y: Array, columns: Any) -> Array:
        return np.ones_like(y)

    def describe(self) -> str:
        return f"As an angle, from {self.start:.4g} to {self.start + self.period:.4g}"

    def shortest(self, differences: Array) -> Array:
        return (differences + self.period / 2) % self.period - self.period / 2

    def unwrap(self, x: Array, y: Array) -> Array:
        """Add up the steps along a minimum spanning tree of neighbouring runs (Itoh's method)."""
        from scipy.sparse import coo_array, csgraph
        from scipy.spatial import KDTree

        y = np.where(np.isfinite(y), y, np.nan)
        count = min(NEIGHBOURS, len(x) - 1)
        starts = np.arange(len(x)).repeat(count + 1)
        ends = KDTree(x).query(x, count + 1)[1].reshape(len(x), -1)
        ends[:, 0] = 0  # so that the graph is connected
        few = y[:, :: max(y.shape[1] // 64, 1)]
        steps = np.abs(self.shortest(few[starts] - few[ends.ravel()])) / self.period
        lengths = np.nan_to_num(steps, nan=0.25).mean(axis=1)
        lengths += np.linalg.norm(x[starts] - x[ends.ravel()], axis=1) / 2 + 1e-9
        lengths[:: count + 1] += 1e3
        graph = coo_array((lengths, (starts, ends.ravel())), shape=(len(x), len(x)))
        tree = csgraph.minimum_spanning_tree(graph)
        order, parents = csgraph.breadth_first_order(tree, 0, directed=False)
        t = y.copy()
        t[0] = np.where(np.isnan(y[0]), y[np.isnan(y).argmin(axis=0), np.arange(y.shape[1])], y[0])
        for row in order[1:]:  # a gap hands on the last value before it
            t[row] = t[parents[row]] + np.nan_to_num(self.shortest(y[row] - t[parents[row]]))
        return np.where(np.isnan(y), np.nan, t)

"""Held-out residuals, looked up near a query: they show where, and in which outputs, errors lie."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.runtime import blocks
from surrogate.storage.flatten import stored_as


@stored_as("steepness")
@final
@attrs.frozen(eq=False)
class Steepness:
    """The factor 1 + ‖∇yⱼ‖ / typicalⱼ on the error of each value of a field.

    A feature that moves with the inputs, such as a shock, is where the prediction is steep in
    them. That places it far more finely than the neighbouring runs can.
    """

    steps: Array  # (q, d): short, along the directions in which the outputs change most
    typical: Array  # (m,)

    def rises(self, predict: Callable[[Array], Array], x: Array) -> Array:
        """(n, q, r): the change of z over each step."""
        z = predict(x)
        return np.stack([predict(x + step) - z for step in self.steps], axis=1)

    def factors(self, rises: Array, modes: Array, columns: Any) -> Array:
        """(n, k), for the `modes` of those `columns`."""
        squares = sum((rises[:, number] @ modes) ** 2 for number in range(len(self.steps)))
        factors: Array = 1 + np.sqrt(squares) / self.typical[columns]
        return factors


@stored_as("neighbours")
@final
@attrs.frozen(eq=False)
class Neighbours:
    """Some training rows, and the distance by which a query finds the nearest."""

    metric: Array  # (d,): the weight of each column of x; that of z is 1
    count: int
    x: Array  # (k, d)
    z: Array  # (k, r), predicted
    residuals: Array  # (k, r), over their spreads
    runs: Indices  # (k,)
    steepness: Steepness | None = None
    rises: Array | None = None  # (k, q, r), for the steepness

    def nearest(self, x: Array, z: Array, runs: Indices | None = None) -> tuple[Indices, Array]:
        """(n, count): the nearest rows of other `runs`, and Epanechnikov's weights for them."""
        points, count = self._embed(x, z), self.count
        nearest, weights = np.empty((len(x), count), np.intp), np.empty((len(x), count))
        for part in blocks.ranges(len(x), blocks.CACHED_VALUES // len(self.x)):
            squares = np.vecdot(self._points, self._points) - 2 * points[part] @ self._points.T
            squares += np.vecdot(points[part], points[part])[:, None] + 1e-9
            squares *= np.linspace(1, 1.001, len(self.x))  # or rounding breaks the ties of a grid
            if runs is not None:
                squares[runs[part, None] == self.runs] = 1e100
            order = np.argpartition(squares, count, axis=1)[:, : count + 1]
            squares = np.take_along_axis(squares, order, axis=1)
            nearest[part], weights[part] = order[:, :-1], 1.001 - squares[:, :-1] / squares[:, -1:]
        return nearest, weights / weights.sum(axis=1, keepdims=True)

    def sizes(self, nearest: tuple[Indices, Array], modes: Array, columns: Any) -> Array:
        """(n, k): the weighted mean of the neighbours' |residual| / steepness in each output."""
        numbers, weights = nearest
        is_used = np.bincount(numbers.ravel(), minlength=len(self.x)) > 0
        sizes, places = np.abs(self.residuals[is_used] @ modes), np.cumsum(is_used) - 1
        if self.steepness is not None and self.rises is not None:
            sizes /= self.steepness.factors(self.rises[is_used], modes, columns)
        means = np.empty((len(numbers), sizes.shape[1]))
        for part in blocks.ranges(len(numbers), blocks.CACHED_VALUES // len(self.x)):
            dense = np.zeros((len(numbers[part]), len(sizes)))
            np.put_along_axis(dense, places[numbers[part]], weights[part], axis=1)
            np.matmul(dense, sizes, out=means[part])
        return means

    def turned(self, axes: Array) -> Self:
        """For the coordinates z @ axes."""
        rises = None if self.rises is None else self.rises @ axes
        return attrs.evolve(self, z=self.z @ axes, residuals=self.residuals @ axes, rises=rises)

    @cached_property
    def _points(self) -> Array:
        return self._embed(self.x, self.z)

    def _embed(self, x: Array, z: Array) -> Array:
        return np.hstack([x * self.metric, z])

"""How large the error is at a query: a local scale for each output, and conformal quantiles."""

import math
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.migrations import added
from surrogate.encoding.modes import ModalCodec
from surrogate.runtime import blocks
from surrogate.storage.flatten import stored_as


@stored_as("neighbours")
@final
@attrs.frozen(eq=False)
class Neighbours:
    """Held-out residuals, to be looked up by the inputs and the prediction of a query."""

    metric: Array  # (d + 1,): the weight of each column of x, and last that of z
    count: int
    x: Array  # (k, d)
    z: Array  # (k, r), predicted
    residuals: Array  # (k, r), over their spreads
    runs: Indices  # (k,)

    def weights(self, x: Array, z: Array, runs: Indices | None = None) -> Any:
        """Sparse (n, k): Epanechnikov's kernel on the `count` nearest rows of other `runs`."""
        from scipy import sparse

        points, count = self._embed(x, z), self.count
        nearest, weights = np.empty((len(x), count), np.intp), np.empty((len(x), count))
        for part in blocks.ranges(len(x), blocks.CACHED_VALUES // len(self.x)):
            squares = np.vecdot(self._points, self._points) - 2 * points[part] @ self._points.T
            squares += np.vecdot(points[part], points[part])[:, None] + 1e-9
            if runs is not None:
                squares[runs[part, None] == self.runs] = 1e100
            order = np.argpartition(squares, count, axis=1)[:, : count + 1]
            squares = np.take_along_axis(squares, order, axis=1)
            nearest[part], weights[part] = order[:, :-1], 1.001 - squares[:, :-1] / squares[:, -1:]
        weights /= weights.sum(axis=1, keepdims=True)
        starts = np.arange(len(x) + 1) * count
        return sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (len(x), len(self.x)))

    def sizes(self, weights: Any, modes: Array) -> Array:
        """(n, m): the weighted mean size of the neighbours' residuals in each output."""
        used = np.unique(weights.indices) if weights.nnz < len(self.x) else slice(None)
        sizes: Array = weights[:, used] @ np.abs(self.residuals[used] @ modes)
        return sizes

    def scaled(self, factor: float) -> Self:
        return attrs.evolve(self, residuals=factor * self.residuals)

    @cached_property
    def _points(self) -> Array:
        return self._embed(self.x, self.z)

    def _embed(self, x: Array, z: Array) -> Array:
        return np.hstack([x * self.metric[:-1], z * self.metric[-1]])


@stored_as(
    "calibration", added(neighbours=None, reach=math.inf, margin=0.0, rms_score=1.0, growth=0.0)
)
@final
@attrs.frozen(eq=False)
class Calibration:
    """Cross-conformal intervals, of half-width quantile × deviation.

    deviation = spread(x)^power × (the output's scale + the size of its neighbours' residuals).
    A score is a held-out residual over its deviation, and all outputs pool theirs.
    """

    scale: Array  # (m,)
    floor: Array  # (m,): rounding and compression, which no residual shows
    quantiles: Array  # of the scores, at even steps from 0 to 1
    power: float
    runs: int
    neighbours: Neighbours | None
    reach: float  # the outputs' range in standard deviations, which no half-width passes
    margin: float  # standard errors of the coverage, by which the quantile's level is raised
    rms_score: float  # the RMS error over the deviation
    growth: float  # of an interval, where the prediction leaves the range of the runs' outputs

    @property
    def highest_coverage(self) -> float:
        """The most that this many runs can vouch for."""
        return self.runs / (self.runs + 1) if self.runs > 1 else 0.0

    def check_coverage(self, coverage: float) -> None:
        if not 0 < coverage < 1:
            raise ValueError(f"Got coverage={coverage}. Give a share between 0 and 1, such as 0.9.")
        if coverage > self.highest_coverage + 1e-12:
            needed = max(math.ceil(coverage / (1 - coverage) - 1e-9), 2)
            raise ValueError(
                f"Too few rows for coverage={coverage}: it takes {needed} distinct runs, and the "
                f"model was fitted on {self.runs}. Add runs, or ask for less coverage."
            )

    def quantile(self, coverage: Any) -> Any:
        """Of the scores, at the level c (n + 1) / n + margin √(c (1 − c) / n), for a coverage c."""
        level = coverage * (self.runs + 1) / self.runs
        level += self.margin * np.sqrt(coverage * (1 - coverage) / self.runs)
        return np.interp(level, np.linspace(0, 1, len(self.quantiles)), self.quantiles)

    def deviations(self, spread: Array, weights: Any, codec: ModalCodec, columns: Any) -> Array:
        """(n, k), for the neighbours' `weights` at the same queries."""
        scales = self.scale[columns]
        if self.neighbours is not None:
            scales = scales + self.neighbours.sizes(weights, codec.modes[:, columns])
        deviations: Array = (spread**self.power)[:, None] * scales
        return deviations

    def turned(self, axes: Array, codec: ModalCodec) -> Self:
        """For the coordinates z @ axes. What the neighbours' residuals lose joins the scale."""
        if (old := self.neighbours) is None:
            return self
        new = attrs.evolve(old, z=old.z @ axes, residuals=old.residuals @ axes)
        lost = old.residuals - new.residuals @ axes.T
        scale = self.scale + np.sqrt(codec.quadratic_form(lost.T @ lost / len(lost)).clip(0))
        return attrs.evolve(self, neighbours=new, scale=scale)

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

QUANTILES = 2001
ROUNDING = 1e-14


@stored_as("neighbours")
@final
@attrs.frozen(eq=False)
class Neighbours:
    """Held-out residuals, to be looked up by the inputs and the prediction of a query."""

    metric: Array  # (d + 1,): the weight of each column of x, then that of z
    count: int
    share: float  # of the variance, that the neighbours decide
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

    def factors(self, weights: Any, modes: Array) -> Array:
        """(n, m): 1 − share + share × (the neighbours' mean squared residual) / (that of all)."""
        usual = np.sum((self._root @ modes) ** 2, axis=0)
        used = np.unique(weights.indices) if weights.nnz < len(self.x) else slice(None)
        local = weights[:, used] @ (self.residuals[used] @ modes) ** 2
        factors: Array = 1 - self.share + self.share * (local + 1e-300) / (usual + 1e-300)
        return factors

    @cached_property
    def _root(self) -> Array:
        return np.linalg.qr(self.residuals, mode="r") / math.sqrt(len(self.residuals))

    @cached_property
    def _points(self) -> Array:
        return self._embed(self.x, self.z)

    def _embed(self, x: Array, z: Array) -> Array:
        return np.hstack([x * self.metric[:-1], z * self.metric[-1]])


@stored_as("calibration", added(neighbours=None, reach=math.inf))
@final
@attrs.frozen(eq=False)
class Calibration:
    """Cross-conformal intervals, of half-width quantile × deviation.

    deviation = spread(x)^power × scale of the output × √(the neighbours' factor). A score is a
    held-out residual over its deviation, and all outputs pool theirs.
    """

    scale: Array  # (m,)
    floor: Array  # (m,): rounding and compression, which no residual shows
    quantiles: Array  # of the scores, at even steps from 0 to 1
    power: float
    runs: int
    neighbours: Neighbours | None
    reach: float  # the outputs' range in standard deviations, which no half-width passes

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
        """Of the scores, at the level coverage × (n + 1) / n."""
        level = coverage * (self.runs + 1) / self.runs
        return np.interp(level, np.linspace(0, 1, len(self.quantiles)), self.quantiles)

    def deviations(self, spread: Array, weights: Any, codec: ModalCodec, columns: Any) -> Array:
        """(n, k), for the neighbours' `weights` at the same queries."""
        deviations: Array = np.outer(spread**self.power, self.scale[columns])
        if self.neighbours is not None:
            deviations *= np.sqrt(self.neighbours.factors(weights, codec.modes[:, columns]))
        return deviations

    def turned(self, axes: Array) -> Self:
        """For the coordinates z @ axes."""
        if (old := self.neighbours) is None:
            return self
        new = attrs.evolve(old, z=old.z @ axes, residuals=old.residuals @ axes)
        return attrs.evolve(self, neighbours=new)


def rounding_floor(codec: ModalCodec) -> Array:
    """(m,). Compression drops about as much from every output of a quantity, loud or quiet."""
    unit = np.divide(1, codec.gain, out=np.zeros_like(codec.gain), where=codec.gain > 0)
    floor: Array = ROUNDING * np.abs(codec.mean) * (codec.std > 0)
    return floor + (ROUNDING + 1.5 * math.sqrt(codec.left_out)) * unit


def weighted_quantiles(scores: Array, weights: Array) -> Array:
    """Of all the scores, (n, k), each with the weight of its row, (n,), at even steps."""
    if not scores.size:
        return np.zeros(1)
    order = np.argsort(scores, axis=None)
    totals = np.cumsum(weights[order // scores.shape[1]])
    steps = np.linspace(totals[0], totals[-1], min(len(order), QUANTILES))
    return scores.ravel()[order[np.searchsorted(totals, steps)]]

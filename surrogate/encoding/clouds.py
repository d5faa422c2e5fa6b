"""The `pointwise` encoding: a row for each pair of a run and a position, bounded in number."""

from collections.abc import Iterable, Sequence
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices

MOST_ROWS = 1 << 18
FEWEST_POINTS = 16  # of a run
CANDIDATES = 32  # for each point that is kept


@final
@attrs.frozen(eq=False)
class SizedPoints:
    """Each run's points with the sizes of their cells, as an entry in a dict of `points`.

    They weigh in the fit only. The error counts every point alike, as a test on a mesh does.
    """

    points: Sequence[Any]
    sizes: Sequence[Array]


@final
@attrs.frozen(eq=False)
class Cloud:
    """Values at positions. Each run has about the same total weight."""

    runs: Indices  # (n,): rows of the user's arrays
    positions: Array  # (n, p)
    values: Array  # (n, c)
    weights: Array  # (n,), in the fit
    importance: Array  # (n,), in the error

    @classmethod
    def of_run(
        cls, run: int, points: Any, values: Array, sizes: Array | None, count: int, seed: int
    ) -> Self:
        """At most `count` of the `points` that have all their `values`, (m, c).

        Half of the weight goes by the points' `sizes`, and half is shared evenly: a mesh is fine
        at its peaks, which would otherwise count for nothing. Half of a subsample is drawn by
        weight, and half by weight × squared distance from the mean, so that it holds the peaks.
        """
        rng = np.random.default_rng([seed, run])
        known = _candidates(values, CANDIDATES * count, rng)
        known = known[np.isfinite(values[known]).all(axis=1)]
        even = np.full(len(known), 1 / max(len(known), 1))
        own = even if sizes is None or not sizes[known].any() else sizes[known]
        importance = own / (own.sum() or 1)
        weights = (even + importance) / 2
        if len(known) > count:
            deviations = values[known] - weights @ values[known]
            energies = weights * np.einsum("mc,mc->m", deviations, deviations)
            chances = weights + energies / (energies.sum() or 1)
            totals, jitter = np.cumsum(chances), rng.random(count)
            strata = totals[-1] * (np.arange(count) + jitter) / count
            drawn, copies = np.unique(np.searchsorted(totals, strata), return_counts=True)
            gains = copies * totals[-1] / (count * chances[drawn])
            weights, importance = gains * weights[drawn], gains * importance[drawn]
            known = known[drawn]
        return cls(np.full(len(known), run), points[known], values[known], weights, importance)

    @classmethod
    def joined(cls, clouds: Iterable[Self]) -> Self:
        parts = zip(*(attrs.astuple(cloud, recurse=False) for cloud in clouds), strict=True)
        return cls(*map(np.concatenate, parts))

    def counting_alike(self) -> Self:
        """With the even half of the weights as the importance."""
        return attrs.evolve(self, importance=2 * self.weights - self.importance)

    def take(self, rows: Any) -> Self:
        return type(self)(*(array[rows] for array in attrs.astuple(self, recurse=False)))


def _candidates(values: Array, count: int, rng: np.random.Generator) -> Indices:
    """All points, or one from each of `count` stretches of them, with each component's extremes."""
    if len(values) <= 2 * count:
        return np.arange(len(values))
    spread = ((np.arange(count) + rng.random(count)) * (len(values) / count)).astype(np.intp)
    extremes = [values.argmin(axis=0), values.argmax(axis=0)]
    return np.union1d(spread.clip(max=len(values) - 1), extremes)


def points_per_run(runs: Sequence[Any] | Indices) -> int:
    return max(MOST_ROWS // len(runs), FEWEST_POINTS)

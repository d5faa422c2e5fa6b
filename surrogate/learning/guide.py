"""Where the outputs are hard to predict, judged from each run's neighbours alone.

The variance of a stationary Gaussian process depends on the inputs only, so it cannot find a
jump. A run's leave-one-out residual can, and among neighbours it is cheap for any number of runs.
The fitted model's own error chooses no better overall, in five times the time: see the benchmarks.
"""

from collections.abc import Iterator
from typing import Self, final

import attrs
import numpy as np
from scipy.spatial import KDTree

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import eigenpairs, jacobian_gram, local_jacobians

NEIGHBOURS = 16, 64  # the fewest and the most; in between, 6 for each input
CHUNK_RUNS = 256
METRIC_ROUNDS = 3
LEAST_STRETCH = 0.03
RIDGE = 0.3  # runs line up along a jump, where a free fit would invent slopes
PARTNERS = 12
ROUGHNESS_BONUS = 16.0  # a midpoint across a jump also moves the jump for its neighbours


def nearest(runs: Array, points: Array, count: int) -> tuple[Array, Indices]:
    """The distances and the numbers of up to `count` runs near each point, both (p, count)."""
    distances, numbers = KDTree(runs).query(points, np.arange(1, min(count, len(runs)) + 1))
    return distances, numbers


@final
@attrs.frozen(eq=False)
class Guide:
    """The runs that succeeded, and how well the others predict each."""

    x: Array  # (n, d), in the unit cube
    z: Array  # (n, r)
    metric: Array  # (d, d): x @ metric shrinks the directions in which little changes
    errors: Array  # (n,), squared

    @classmethod
    def fit(cls, x: Array, z: Array) -> Self:
        """The metric is the root of the mean JᵀJ, with neighbours chosen anew in it each round."""
        metric: Array = np.eye(x.shape[1])
        for _ in range(METRIC_ROUNDS):
            moments = sum(_slope_moments(*part) for part in _neighbourhoods(x @ metric, z))
            values, vectors = eigenpairs(metric @ moments @ metric.T)
            if values[0] > 0:
                metric = vectors * np.sqrt(np.maximum(values / values[0], LEAST_STRETCH**2))
        errors = [_kriging_errors(*part) for part in _neighbourhoods(x @ metric, z)]
        return cls(x, z, metric, np.concatenate(errors))

    def errors_around(self, points: Array, count: int) -> Array:
        """(p,): the mean error of the `count` nearest runs."""
        numbers = nearest(self.x @ self.metric, points @ self.metric, count)[1]
        errors: Array = self.errors[numbers].mean(axis=1)
        return errors

    def midpoints(self) -> tuple[Array, Array]:
        """The middles of the Gabriel graph's edges, (p, d), and the errors expected there, (p,).

        Running them bisects a jump, so they close in on it far faster than scattered points.
        """
        placed = self.x @ self.metric
        partners = nearest(placed, placed, PARTNERS + 1)[1]
        pairs = np.column_stack([np.indices(partners.shape)[0].ravel(), partners.ravel()])
        i, j = np.unique(np.sort(pairs), axis=0).T
        radii = np.linalg.norm(placed[i] - placed[j], axis=1) / 2
        is_edge = nearest(placed, (placed[i] + placed[j]) / 2, 1)[0][:, 0] > 0.999 * radii
        i, j = i[is_edge], j[is_edge]
        steps = np.sum((self.z[i] - self.z[j]) ** 2, axis=1)
        errors = np.minimum(self.errors[i] + self.errors[j], steps) / 2
        roughness = errors / (errors + steps / 4 + 1e-300)  # near 0 where a step is only slope
        return (self.x[i] + self.x[j]) / 2, ROUGHNESS_BONUS * roughness * errors


def _neighbourhoods(x: Array, z: Array) -> Iterator[tuple[Array, Array]]:
    """From each run to its k neighbours: in x, scaled to length 1, (n, k, d); in z, (n, k, r)."""
    distances, numbers = nearest(x, x, int(np.clip(6 * x.shape[1], *NEIGHBOURS)) + 1)
    for start in range(0, len(x), CHUNK_RUNS):
        part = slice(start, start + CHUNK_RUNS)
        others, reach = numbers[part, 1:], distances[part, -1, None, None] + 1e-12
        yield (x[others] - x[part, None]) / reach, z[others] - z[part, None]


def _slope_moments(offsets: Array, rises: Array) -> Array:
    """(d, d): the sum of JᵀJ, with each J from ridge regression on one neighbourhood."""
    return jacobian_gram(local_jacobians(offsets, rises, np.ones(offsets.shape[:2]), RIDGE))


def _kriging_errors(offsets: Array, rises: Array) -> Array:
    """(n,), squared. The kernel is Matérn 3/2 plus a linear trend and a nearly free constant."""

    def radial(squares: Array) -> Array:
        r = np.sqrt(np.maximum(squares, 0))
        values: Array = (1 + r) * np.exp(-r) + 100
        return values

    products = offsets @ offsets.swapaxes(1, 2)
    squares = np.einsum("nkk->nk", products)[..., None]
    kernel = radial(squares + squares.swapaxes(1, 2) - 2 * products) + products
    weights = np.linalg.solve(kernel + 1e-5 * np.eye(offsets.shape[1]), radial(squares))
    errors: Array = np.sum((weights.swapaxes(1, 2) @ rises) ** 2, axis=(1, 2))
    return errors

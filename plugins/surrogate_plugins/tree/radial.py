"""A quick and flexible regression: least squares on the inputs and on cubic radial functions."""

from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Context,
    Features,
    Fit,
    Indices,
    LocalModel,
    Model,
    Samples,
    leave_one_out,
)

RIDGE = 1e-7  # of a function's mean square
MOST_INPUTS = 32
TREND_CENTERS = 40
TREND_RIDGE = 1e-5
NEIGHBOURS = 4
REWEIGHTINGS = 8


@final
@attrs.frozen(eq=False)
class CubicRadials(Features):
    """1, u and |u - center|³, with u = (x[columns] - mean) scale."""

    columns: Indices  # (d,): the most relevant inputs
    mean: Array  # (d,)
    scale: Array  # (d,)
    centers: Array  # (k, d), in units of u

    @classmethod
    def over(cls, x: Array, relevance: Array, count: int) -> "CubicRadials":
        columns = np.argsort(-relevance, kind="stable")[:MOST_INPUTS]
        x, relevance = x[:, columns], relevance[columns]
        mean, scale = x.mean(axis=0), relevance / (np.linalg.norm(x.std(axis=0) * relevance) or 1)
        centers = x[np.linspace(0, len(x) - 1, count).astype(int)]
        return cls(columns, mean, scale, (centers - mean) * scale)

    def scaled(self, x: Array) -> Array:
        return (x[:, self.columns] - self.mean) * self.scale

    def __call__(self, x: Array) -> Array:
        u, centers = self.scaled(x), self.centers
        squares = np.sum(u**2, axis=1)[:, None] + np.sum(centers**2, axis=1) - 2 * u @ centers.T
        np.maximum(squares, 0, out=squares)
        return np.column_stack([np.ones(len(u)), u, squares * np.sqrt(squares)])


@final
@attrs.frozen(eq=False)
class RadialModel(Model):
    features: CubicRadials
    coefficients: Array  # (1 + d + k, m)

    def predict(self, x: Array) -> Array:
        return self.features(x) @ self.coefficients


@final
@attrs.frozen(eq=False)
class RadialRegression(LocalModel):
    """With no `centers` it is a plane. Its residuals are leave-one-out."""

    relevance: Array  # (d,): each input's factor in the distance
    centers: int

    def fit(self, samples: Samples, context: Context) -> Fit:
        features = CubicRadials.over(
            samples.x, self.relevance, min(self.centers, len(samples) // 2)
        )
        design, shares = features(samples.x), samples.weights / samples.weights.sum()
        inverse = _ridge_inverse(design, shares, RIDGE)
        coefficients = inverse @ samples.y
        leverage = np.einsum("nk,kn->n", design, inverse)
        residuals = leave_one_out(samples.y - design @ coefficients, leverage)
        return Fit(RadialModel(features, coefficients), residuals)

    def detrend(self, samples: Samples) -> Array:
        """(n, m): y less a trend that does not follow jumps, so it is constant on either side.

        The trend is fitted to the differences between neighbours. The few pairs that straddle a
        jump are outliers there, and Cauchy's weights set them aside.
        """
        from scipy.spatial import KDTree

        features = CubicRadials.over(
            samples.x, self.relevance, min(TREND_CENTERS, len(samples) // 4)
        )
        u, design = features.scaled(samples.x), features(samples.x)
        count = min(NEIGHBOURS, len(u) - 1)
        others = KDTree(u).query(u, range(2, count + 2))[1]
        runs = (design[others] - design[:, None]).reshape(len(u) * count, -1)
        rises = (samples.y[others] - samples.y[:, None]).reshape(len(u) * count, -1)
        trend = np.zeros((design.shape[1], rises.shape[1]))
        for _ in range(REWEIGHTINGS):
            squares = np.sum((rises - runs @ trend) ** 2, axis=1)
            weights = 1 / (squares + np.median(squares) + 1e-20)
            trend = _ridge_inverse(runs, weights / weights.sum(), TREND_RIDGE) @ rises
        return samples.y - design @ trend


def _ridge_inverse(design: Array, shares: Array, ridge: float) -> Array:
    """(k, n): (XᵀWX + ridge)⁻¹ XᵀW, from targets to coefficients."""
    weighted = design.T * shares
    gram = weighted @ design
    gram[np.diag_indices_from(gram)] += ridge * (gram.diagonal() + gram.diagonal().mean()) + 1e-100
    return np.linalg.inv(gram) @ weighted

"""Gaussian kernels, exp(-|x - c|² / width²)."""

import math
from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Basis, Context, Features, Indices, Samples, at_least
from surrogate_plugins.bases.placement import CENTERS, draw_centers, standardise, valid_centers

LOWEST_EXPONENT = -100.0  # further down, products become subnormal numbers, which are slow
RUNGS = 4
WIDEST = 2.5  # in root mean square distances of the rows from their mean
NARROWEST_ROWS = 10
STRETCH = 2.5  # a slab is this much narrower along one input, and this much wider along the others

valid_width = at_least(1e-100, optional=True)


@final
@attrs.frozen(eq=False)
class Bumps(Features):
    """exp(-Σ precision (u - center)²) with u = (x - mean) scale."""

    mean: Array  # (d,)
    scale: Array  # (d,)
    centers: Array  # (k, d), in units of u
    precisions: Array  # (k, d): 1 / width² of each kernel along each input

    def __call__(self, x: Array) -> Array:
        u, pulls = ((x - self.mean) * self.scale).T, self.precisions * self.centers
        heights = np.einsum("kd,kd->k", pulls, self.centers)[:, None]
        coefficients = np.concatenate([-self.precisions, 2 * pulls, -heights], axis=1)
        return decay(coefficients @ np.concatenate([u * u, u, np.ones((1, len(x)))])).T

    def select(self, columns: Indices) -> "Bumps":
        return Bumps(self.mean, self.scale, self.centers[columns], self.precisions[columns])

    def gradient(self, x: Array, weights: Array) -> Array:
        terms, u = self(x) * weights, (x - self.mean) * self.scale
        slopes: Array = terms @ (self.precisions * self.centers) - (terms @ self.precisions) * u
        return 2 * slopes * self.scale

    def summary(self, names: Sequence[str]) -> str:
        return f"{len(self.centers)} Gaussian kernels"


@final
@attrs.frozen
class Gaussian(Basis):
    """Gaussian kernels centred on rows.

    Attributes:
        width: In the user's units. By default the kernels get several widths, in proportion
            to the spread of each input, and half of them are slabs across one input. The
            classifier's pruning then chooses among them, at no cost in further fits.
        centers: How many random rows serve as centres; None for all.
    """

    width: float | None = attrs.field(default=None, validator=valid_width)
    centers: int | None = attrs.field(default=CENTERS, validator=valid_centers)

    def fit(self, samples: Samples, context: Context) -> Features:
        mean, scale = standardise(samples)
        centers = draw_centers(samples, self.centers, context) - mean
        if self.width is not None:
            span = samples.layout.span
            return Bumps(mean, span, centers * span, np.full(centers.shape, self.width**-2.0))
        varying = np.flatnonzero(scale)
        widths = ladder(len(centers), len(samples), max(len(varying), 1))
        precisions = np.outer(widths**-2, np.ones(len(mean)))
        if len(varying):
            turn = np.arange(len(centers)) // RUNGS
            slabs = np.flatnonzero(turn % 2)
            precisions[slabs] /= STRETCH**2
            precisions[slabs, varying[turn[slabs] // 2 % len(varying)]] *= STRETCH**4
        return Bumps(mean, scale, centers * scale, precisions)


def ladder(count: int, rows: int, dimension: float) -> Array:
    """Widths (count,) for inputs of variance 1, in turn from each of `RUNGS` sizes.

    The widest spans all the rows, and the narrowest about `NARROWEST_ROWS` of them.
    """
    narrowest = min((NARROWEST_ROWS / rows) ** (1 / dimension), 1 / WIDEST)
    widths: Array = narrowest ** (np.arange(count) % RUNGS / (RUNGS - 1))
    return widths * (WIDEST * math.sqrt(dimension))


def decay(exponents: Array) -> Array:
    """exp, in place, of exponents that only rounding can have made positive."""
    values: Array = np.exp(exponents.clip(LOWEST_EXPONENT, 0, out=exponents), out=exponents)
    return values

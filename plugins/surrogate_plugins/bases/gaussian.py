"""Gaussian kernels, exp(-|x - c|² / width²)."""

import math
from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Basis, Context, Features, Indices, Samples, at_least
from surrogate_plugins.bases.placement import CENTERS, draw_centers, standardise, valid_centers

LOWEST_EXPONENT = -100.0  # 0 to rounding. Further down, products are subnormal, and slow
WIDTHS = 4
WIDEST = 2.5  # in root mean square distances of the rows from their mean
MIN_ROWS = 20
STRETCH = 3.0  # a slab is this much narrower along one input, and this much wider along the others

valid_width = at_least(1e-100, optional=True)


@final
@attrs.frozen(eq=False)
class GaussianKernels(Features):
    """exp(-Σ precision (u - center)²) with u = (x - mean) scale."""

    mean: Array  # (d,)
    scale: Array  # (d,)
    centers: Array  # (k, d), in units of u
    precisions: Array  # (k, d): 1 / width² of each kernel along each input

    def __call__(self, x: Array) -> Array:
        u, linear = ((x - self.mean) * self.scale).T, self.precisions * self.centers
        constants = np.einsum("kd,kd->k", linear, self.centers)[:, None]
        coefficients = np.concatenate([-self.precisions, 2 * linear, -constants], axis=1)
        return clipped_exp(coefficients @ np.concatenate([u * u, u, np.ones((1, len(x)))])).T

    def select(self, columns: Indices) -> "GaussianKernels":
        centers, precisions = self.centers[columns], self.precisions[columns]
        return GaussianKernels(self.mean, self.scale, centers, precisions)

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
            to each input's standard deviation, and half of them are slabs across one input. The
            classifier's pruning then chooses among them, at no cost in further fits.
        centers: How many random rows serve as centres; None for all.
        min_rows: About how many rows the narrowest of the default kernels spans. More keep the
            boundary from bending around a single odd row, and blur fine detail.
    """

    width: float | None = attrs.field(default=None, validator=valid_width)
    centers: int | None = attrs.field(default=CENTERS, validator=valid_centers)
    min_rows: int = attrs.field(default=MIN_ROWS, validator=at_least(1, whole=True))

    def fit(self, samples: Samples, context: Context) -> Features:
        mean, scale = standardise(samples)
        centers = draw_centers(samples, self.centers, context) - mean
        if self.width is not None:
            scale, precisions = samples.layout.span, np.full(centers.shape, self.width**-2.0)
        else:
            precisions = _mixed_shapes(len(centers), self.min_rows / len(samples), scale)
        return GaussianKernels(mean, scale, centers * scale, precisions)


def _mixed_shapes(count: int, share: float, scale: Array) -> Array:
    """Precisions (count, d): a round kernel of each width, then a slab of each, and so on."""
    (varying,) = scale.nonzero()
    if not len(varying):
        return np.ones((count, len(scale)))
    turn = np.arange(count) // WIDTHS
    (slabs,) = (turn % 2).nonzero()
    widths = np.outer(geometric_widths(count, share, len(varying)), np.ones(len(scale)))
    widths[slabs] *= STRETCH
    widths[slabs, varying[turn[slabs] // 2 % len(varying)]] /= STRETCH**2
    return 1 / widths**2


def geometric_widths(count: int, share: float, dimension: float) -> Array:
    """Widths (count,) for inputs of variance 1, in turn from each of `WIDTHS` sizes.

    The widest spans all the rows, and the narrowest about that `share` of them.
    """
    narrowest = min(share ** (1 / dimension), 1 / WIDEST)
    widths: Array = narrowest ** (np.arange(count) % WIDTHS / (WIDTHS - 1))
    return widths * (WIDEST * math.sqrt(dimension))


def clipped_exp(exponents: Array) -> Array:
    """exp, in place, of exponents that only rounding can have made positive."""
    values: Array = np.exp(exponents.clip(LOWEST_EXPONENT, 0, out=exponents), out=exponents)
    return values

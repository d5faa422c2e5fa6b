"""Gaussian kernels, exp(-|x - c|² / width²)."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Basis, Context, Features, Indices, Samples, at_least
from surrogate_plugins.bases.placement import CENTERS, draw_centers, standardise, valid_centers

LOWEST_EXPONENT = -100.0  # further down, products become subnormal numbers, which are slow

valid_width = at_least(1e-100, optional=True)


@final
@attrs.frozen(eq=False)
class Bumps(Features):
    """exp(-|u - center|² / width²) with u = (x - mean) scale."""

    mean: Array  # (d,)
    scale: Array  # (d,)
    centers: Array  # (k, d), in units of u
    widths: Array  # (k,)

    def __call__(self, x: Array) -> Array:
        u, c = (x - self.mean) * self.scale, self.centers
        rows = np.column_stack([u, np.einsum("nd,nd->n", u, u), np.ones(len(u))])
        kernels = np.column_stack([2 * c, -np.ones(len(c)), -np.einsum("kd,kd->k", c, c)])
        exponents = (kernels / self.widths[:, None] ** 2) @ rows.T
        values: Array = np.exp(exponents.clip(LOWEST_EXPONENT, 0, out=exponents), out=exponents)
        return values.T

    def select(self, columns: Indices) -> "Bumps":
        return Bumps(self.mean, self.scale, self.centers[columns], self.widths[columns])

    def gradient(self, x: Array, weights: Array) -> Array:
        pulls = self(x) * (2 * weights / self.widths**2)
        u = (x - self.mean) * self.scale
        slopes: Array = (pulls @ self.centers - pulls.sum(axis=1)[:, None] * u) * self.scale
        return slopes

    def summary(self, names: Sequence[str]) -> str:
        return f"{len(self.centers)} Gaussian kernels"


@final
@attrs.frozen
class Gaussian(Basis):
    """Gaussian kernels centred on rows.

    Attributes:
        width: In the user's units.
        centers: How many random rows serve as centres; None for all.
    """

    width: float | None = attrs.field(default=None, validator=valid_width)
    centers: int | None = attrs.field(default=CENTERS, validator=valid_centers)

    def fit(self, samples: Samples, context: Context) -> Features:
        mean, scale = standardise(samples)
        centers = draw_centers(samples, self.centers, context) - mean
        if self.width is not None:
            span = samples.layout.span
            return Bumps(mean, span, centers * span, np.full(len(centers), float(self.width)))
        radius = np.sqrt(max(np.count_nonzero(scale), 1))
        widths = radius * np.resize([2.0, 1.0, 0.5], len(centers))
        return Bumps(mean, scale, centers * scale, widths)

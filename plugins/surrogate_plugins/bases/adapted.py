"""Köstler's slide "Adapted Gaussian Kernels": exp(-|J (x - c)|² / width²), J the Jacobian at c."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Basis,
    Context,
    Features,
    Indices,
    Samples,
    at_least,
    eigenpairs,
    principal_axes,
)
from surrogate_plugins.bases.gaussian import MIN_ROWS, clipped_exp, geometric_widths, valid_width
from surrogate_plugins.bases.jacobians import jacobians_at, mean_metric
from surrogate_plugins.bases.placement import CENTERS, draw_centers, standardise, valid_centers

MOST_ROWS = 2000  # for the local fits
MOST_DIRECTIONS = 10
MOST_OUTPUTS = 10
LEAST_SHARE = 0.01  # of the leading direction's share: weaker ones are taken for noise
SHARED = 0.25  # of each kernel's metric is the mean, so that it has a shape where J = 0
IDENTITY = 0.01  # of the metric's trace, so that a kernel decays in every direction


@final
@attrs.frozen(eq=False)
class AdaptedKernels(Features):
    """exp(-vᵀ metric v - floor |u - center|²) with u = (x - mean) scale, v = (u - center) axes."""

    mean: Array  # (d,)
    scale: Array  # (d,)
    axes: Array  # (d, r): the directions in which the outputs change
    centers: Array  # (k, d), in units of u
    metrics: Array  # (k, r, r)
    floors: Array  # (k,)

    def __call__(self, x: Array) -> Array:
        u, linear = (x - self.mean) * self.scale, self._linear_terms()
        exponents = linear @ (2 * u.T)
        exponents -= np.einsum("kd,kd->k", linear, self.centers)[:, None]
        v, rank = u @ self.axes, self.axes.shape[1]
        squares = np.column_stack(
            [(v[:, :, None] * v[:, None]).reshape(-1, rank**2), np.einsum("nd,nd->n", u, u)]
        )
        exponents -= np.column_stack([self.metrics.reshape(-1, rank**2), self.floors]) @ squares.T
        return clipped_exp(exponents).T

    def select(self, columns: Indices) -> "AdaptedKernels":
        kept = (array[columns] for array in (self.centers, self.metrics, self.floors))
        return AdaptedKernels(self.mean, self.scale, self.axes, *kept)

    def gradient(self, x: Array, weights: Array) -> Array:
        terms, u = self(x) * weights, (x - self.mean) * self.scale
        along = np.einsum("nrs,ns->nr", np.tensordot(terms, self.metrics, 1), u @ self.axes)
        quadratic = along @ self.axes.T + (terms @ self.floors)[:, None] * u
        slopes: Array = 2 * (terms @ self._linear_terms() - quadratic) * self.scale
        return slopes

    def summary(self, names: Sequence[str]) -> str:
        return f"{len(self.centers)} adapted Gaussian kernels"

    def _linear_terms(self) -> Array:
        """(k, d): each kernel's whole metric times its centre."""
        along = np.einsum("krs,ks->kr", self.metrics, self.centers @ self.axes)
        linear: Array = along @ self.axes.T + self.floors[:, None] * self.centers
        return linear


@final
@attrs.frozen
class AdaptedGaussian(Basis):
    """Gaussian kernels that are narrow where, and along which, `samples.y` changes fast.

    Attributes:
        width: In the user's units: that of the mean kernel, along the direction in which the
            outputs change fastest. By default the kernels get several widths.
        centers: How many random rows serve as centres; None for all.
        min_rows: About how many rows the narrowest of the default kernels spans.
    """

    width: float | None = attrs.field(default=None, validator=valid_width)
    centers: int | None = attrs.field(default=CENTERS, validator=valid_centers)
    min_rows: int = attrs.field(default=MIN_ROWS, validator=at_least(1, whole=True))

    def fit(self, samples: Samples, context: Context) -> Features:
        mean, scale = standardise(samples)
        centers = (draw_centers(samples, self.centers, context) - mean) * scale
        rows = samples.take(context.child("fits").rng().permutation(len(samples))[:MOST_ROWS])
        u, y = (rows.x - mean) * scale, _leading_outputs(rows.y)

        shares, axes = eigenpairs(mean_metric(u, y, rows.weights))
        rank = min(int(np.sum(shares > LEAST_SHARE * shares[0])), MOST_DIRECTIONS)
        shares, axes = shares[:rank] / shares[:rank].sum(), axes[:, :rank].copy()
        near = axes * np.sqrt(shares)
        slopes = jacobians_at(u @ axes, y, rows.weights, u @ near, centers @ near)
        local = slopes.mT @ slopes
        local /= np.trace(local.mean(axis=0)) or 1
        metrics = SHARED * np.diag(shares) + (1 - SHARED) * local

        if self.width is None:
            dimension = 1 / np.sum(shares**2)
            widths = geometric_widths(len(centers), self.min_rows / len(samples), dimension)
            precisions = dimension / widths**2
        else:
            per_unit = (scale / samples.layout.span)[:, None] * near
            steepest = np.linalg.norm(per_unit, 2) or 1.0
            precisions = np.full(len(centers), (steepest * self.width) ** -2)
        floors = precisions * IDENTITY / len(mean)
        metrics *= precisions[:, None, None]
        return AdaptedKernels(mean, scale, axes, centers, metrics, floors)


def _leading_outputs(y: Array) -> Array:
    """Wide outputs in their principal axes, which leaves JᵀJ nearly as it is."""
    if y.shape[1] <= MOST_OUTPUTS:
        return y
    centred = y - y.mean(axis=0)
    leading: Array = centred @ principal_axes(centred[:200])[1][:, :MOST_OUTPUTS]
    return leading

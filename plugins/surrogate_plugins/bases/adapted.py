"""Köstler's adapted Gaussian kernels, exp(-|J (x - c)|² / width²) with J the Jacobian at c."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Basis, Context, Features, Indices, Samples, at_least
from surrogate_plugins.bases.gaussian import MIN_ROWS, decay, ladder, valid_width
from surrogate_plugins.bases.jacobians import local_slopes, mean_metric
from surrogate_plugins.bases.placement import CENTERS, draw_centers, standardise, valid_centers

MOST_ROWS = 2000  # for the local fits
MOST_DIRECTIONS = 10
MOST_OUTPUTS = 10
FAINT = 0.01  # of the leading direction's share: fainter ones are taken for noise
SHARED = 0.25  # of each kernel's metric is the mean, so that it has a shape where J = 0
IDENTITY = 0.01  # of the metric's trace, so that a kernel decays in every direction


@final
@attrs.frozen(eq=False)
class AdaptedBumps(Features):
    """exp(-vᵀ metric v - floor |u - center|²) with u = (x - mean) scale, v = (u - center) axes."""

    mean: Array  # (d,)
    scale: Array  # (d,)
    axes: Array  # (d, r): the directions in which the outputs change
    centers: Array  # (k, d), in units of u
    metrics: Array  # (k, r, r)
    floors: Array  # (k,)

    def __call__(self, x: Array) -> Array:
        u, pulls = (x - self.mean) * self.scale, self._pulls()
        exponents = pulls @ (2 * u.T)
        exponents -= np.einsum("kd,kd->k", pulls, self.centers)[:, None]
        v, rank = u @ self.axes, self.axes.shape[1]
        squares = np.column_stack(
            [(v[:, :, None] * v[:, None]).reshape(-1, rank**2), np.einsum("nd,nd->n", u, u)]
        )
        exponents -= np.column_stack([self.metrics.reshape(-1, rank**2), self.floors]) @ squares.T
        return decay(exponents).T

    def select(self, columns: Indices) -> "AdaptedBumps":
        kept = (array[columns] for array in (self.centers, self.metrics, self.floors))
        return AdaptedBumps(self.mean, self.scale, self.axes, *kept)

    def gradient(self, x: Array, weights: Array) -> Array:
        terms, u = self(x) * weights, (x - self.mean) * self.scale
        along = np.einsum("nrs,ns->nr", np.tensordot(terms, self.metrics, 1), u @ self.axes)
        pushes = along @ self.axes.T + (terms @ self.floors)[:, None] * u
        slopes: Array = 2 * (terms @ self._pulls() - pushes) * self.scale
        return slopes

    def summary(self, names: Sequence[str]) -> str:
        return f"{len(self.centers)} adapted Gaussian kernels"

    def _pulls(self) -> Array:
        """(k, d): each kernel's whole metric times its centre."""
        along = np.einsum("krs,ks->kr", self.metrics, self.centers @ self.axes)
        pulls: Array = along @ self.axes.T + self.floors[:, None] * self.centers
        return pulls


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

        shares, axes = np.linalg.eigh(mean_metric(u, y, rows.weights))
        rank = min(int(np.sum(shares > FAINT * shares[-1])), MOST_DIRECTIONS)
        shares, axes = shares[-rank:] / shares[-rank:].sum(), axes[:, -rank:]
        near = axes * np.sqrt(shares)
        slopes = local_slopes(u @ axes, y, rows.weights, u @ near, centers @ near)
        local = slopes @ slopes.mT
        local /= np.trace(local.mean(axis=0)) or 1
        metrics = SHARED * np.diag(shares) + (1 - SHARED) * local

        if self.width is None:
            dimension = 1 / np.sum(shares**2)
            widths = ladder(len(centers), self.min_rows / len(samples), dimension)
            sharpness = dimension / widths**2
        else:
            per_unit = (scale / samples.layout.span)[:, None] * near
            steepest = np.linalg.norm(per_unit, 2) or 1.0
            sharpness = np.full(len(centers), (steepest * self.width) ** -2)
        floors = sharpness * IDENTITY / len(mean)
        return AdaptedBumps(mean, scale, axes, centers, metrics * sharpness[:, None, None], floors)


def _leading_outputs(y: Array) -> Array:
    """Wide outputs in their principal axes, which leaves JᵀJ nearly as it is."""
    if y.shape[1] <= MOST_OUTPUTS:
        return y
    centred = y - y.mean(axis=0)
    axes = np.linalg.svd(centred[:200], full_matrices=False).Vh[:MOST_OUTPUTS]
    leading: Array = centred @ axes.T
    return leading

"""Logarithms of single outputs, for quantities whose causes multiply."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import (
    Array,
    Description,
    Fit,
    Model,
    Samples,
    Subspace,
    exponential_reach,
    noise_variance,
)

LEAST_RANGE = 1e-9
PADDING = 0.5  # of the gap, or of the range


@final
@attrs.frozen(eq=False)
class OutputWarp:
    """t = log(1 + b (y - origin)) / b for each output, and straight beyond a padded range."""

    origin: Array  # (m,)
    curvature: Array  # (m,): b
    low: Array  # (m,)
    high: Array  # (m,)

    @classmethod
    def of(cls, y: Array, gaps: Array) -> Self:
        """With the pole that many ranges below the data; above them for a negative gap."""
        low, high, origin = y.min(axis=0), y.max(axis=0), y.mean(axis=0)
        extent = np.maximum(high - low, LEAST_RANGE)
        pole = np.where(gaps > 0, low, high) - gaps * extent
        below, above = (
            PADDING * extent * np.where(s * gaps > 0, np.minimum(s * gaps, 1), 1) for s in (1, -1)
        )
        return cls(origin, 1 / (origin - pole), low - below, high + above)

    def extended(self, y: Array, ranges: float) -> Self:
        """With the logarithm going on for that many ranges of `y`, on the side of the long tail."""
        padding, rises = ranges * np.ptp(y, axis=0), self.curvature > 0
        low = np.where(rises, self.low, y.min(axis=0) - padding)
        return attrs.evolve(self, low=low, high=np.where(rises, y.max(axis=0) + padding, self.high))

    def slopes(self, y: Array) -> Array:
        """dy/dt."""
        inside: Array = y.clip(self.low, self.high)
        return 1 + self.curvature * (inside - self.origin)

    def __call__(self, y: Array) -> Array:
        inside: Array = y.clip(self.low, self.high)
        warped: Array = np.log1p(self.curvature * (inside - self.origin)) / self.curvature
        return warped + (y - inside) / self.slopes(inside)

    def on_rows(self, rows: Samples) -> Samples:
        return rows.replace(
            y=self(rows.y), gradients=lambda old: old / self.slopes(rows.y)[..., None]
        )

    def invert(self, t: Array) -> Array:
        inside = t.clip(*self._ends)
        rise = np.expm1(self.curvature * inside)
        y: Array = self.origin + rise / self.curvature + (t - inside) * (1 + rise)
        return y

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return self(self.low), self(self.high)


@final
@attrs.frozen(eq=False)
class WarpedOutputs(Model):
    """y = warp⁻¹(inner(x) + b σ² / 2): the mean, and not the median, under noise σ in t."""

    warp: OutputWarp
    inner: Model
    variance_ratio: float  # the held-out variance of t, over that of y
    shift: Array | float  # (m,): b σ² / 2

    @classmethod
    def wrap(cls, warp: OutputWarp, fit: Fit, warped: Samples, samples: Samples) -> Fit:
        """The fit of `samples`, from a `fit` of the same rows with their outputs `warped`."""
        error = np.sqrt(fit.error(warped) / warped.y.var(axis=0).sum())
        warp = warp.extended(samples.y, exponential_reach(error))
        shift = warp.curvature * noise_variance(fit.residuals**2) / 2
        predicted = warp.invert(warped.y - fit.residuals + shift)
        residuals = samples.y - predicted
        in_t, in_y = (
            samples.weights @ np.vecdot(r, r) + 1e-300 for r in (fit.residuals, residuals)
        )
        spread = fit.held_out_spread(warped) * warp.slopes(predicted).mean(axis=1)
        model = cls(warp, fit.model, float(in_t / in_y), shift)
        return attrs.evolve(
            fit, model=model, residuals=residuals, spread=spread, losses=None, projects=False
        )

    def predict(self, x: Array) -> Array:
        return self.warp.invert(self.inner.predict(x) + self.shift)

    def gradient(self, x: Array) -> Array:
        return self.inner.gradient(x) * self.warp.slopes(self.predict(x))[:, :, None]

    def spread(self, x: Array) -> Array:
        return self._stretched(self.inner.spread(x), x)

    def doubt(self, x: Array) -> Array:
        return self._stretched(doubt, x) if (doubt := self.inner.doubt(x)).any() else doubt

    def _stretched(self, errors: Array, x: Array) -> Array:
        stretched: Array = errors * self.warp.slopes(self.predict(x)).mean(axis=1)
        return stretched

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        """log P(t | x) - Σ log dy/dt, by the change of variables."""
        in_t = self.inner.log_density(x, self.warp(y), variance * self.variance_ratio)
        density: Array = in_t - np.log(self.warp.slopes(y)).sum(axis=1)
        return density

    def subspaces(self) -> Sequence[Subspace]:
        """None: the warp turns a flat patch into a curved one."""
        return ()

    def describe(self, names: Sequence[str]) -> Description:
        lines = ["On a logarithmic scale of the outputs"]
        return {"kind": "warped", "lines": lines, "parts": [self.inner.describe(names)]}

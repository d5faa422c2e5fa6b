"""The fitted process: sums of kernels, continued along their trend outside the box."""

from collections.abc import Sequence
from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate import Array, Description, Indices, Model, is_traced, listed
from surrogate_plugins.gaussian_process import gaps, matern
from surrogate_plugins.gaussian_process.kernel import Kernel, strips
from surrogate_plugins.gaussian_process.spread import LocalSpread
from surrogate_plugins.warped import InputWarp

LISTED = 8


@final
@attrs.frozen(eq=False)
class Expansion:
    """f(u) = Σ_j k(u, c_j) weights_j + ∂k(u, c_j)/∂c_j · slope_weights_j.

    Far from its centres that would fall back to a plane. So beyond the nearest point p of the
    box |u| ≤ `edge` it goes on as f(p) + (f(p) - f(p - h (u - p))) / h, which has no kink at p.
    """

    kernel: Kernel
    centres: Array  # (c, d), in u
    weights: Array  # (c, m)
    edge: float = 0.55
    secant: float = 0.1  # h
    slope_weights: Array | None = None  # (c, d, m), where gradients were observed

    @cached_property
    def _terms(self) -> list[tuple[float, Array, Array]]:
        kernel = self.kernel
        scaled = [amplitude * self.weights for amplitude in kernel.amplitudes]
        return list(zip(kernel.smoothness, kernel.columns(self.centres), scaled, strict=True))

    @cached_property
    def _plane(self) -> tuple[Array, Array]:
        tilt = self.kernel.trend * self.centres.T @ self.weights
        if self.slope_weights is not None:
            tilt += self.kernel.trend * self.slope_weights.sum(axis=0)
        return self.weights.sum(axis=0), tilt

    @cached_property
    def _dipoles(self) -> list[Array]:
        """(c, d + 1, m) for each term: the planes in (u, 1) that multiply its dk/dr²."""
        if self.slope_weights is None:
            return []
        pairs = zip(self.kernel.amplitudes, self.kernel.metrics, strict=True)
        tilts = [-2 * amplitude * metric @ self.slope_weights for amplitude, metric in pairs]
        return [np.concatenate([tilt, -self.centres[:, None] @ tilt], axis=1) for tilt in tilts]

    def predict(self, x: Array) -> Array:
        u = self.kernel.inputs(x)
        if is_traced(u):
            values = self.values(edge := u.clip(-self.edge, self.edge))
            rise = (values - self.values(edge - self.secant * (u - edge))) / self.secant
            return np.where((u != edge).any(), values + rise, values)
        if not u.size or np.abs(u).max() <= self.edge:
            return self.values(u)
        edge, outside, behind = self._reflect(u)
        values = self.values(edge)
        values[outside] += (values[outside] - self.values(behind)) / self.secant
        return values

    def gradient(self, x: Array) -> Array:
        u = self.kernel.inputs(x)
        edge, outside, behind = self._reflect(u)
        slopes = self.slopes(edge)
        at_edge, further_in = slopes[outside], self.slopes(behind)
        along = at_edge + (at_edge - further_in) / self.secant
        slopes[outside] = np.where((u != edge)[outside, None, :], further_in, along)
        return slopes * self.kernel.warp.slopes(x)[:, None, :]

    def values(self, u: Array) -> Array:
        """(n, d) -> (n, m)."""
        offset, tilt = self._plane
        values = u @ tilt + offset
        for term, (smoothness, columns, weights) in enumerate(self._terms):
            rows = matern.extend_rows(self.kernel.embed(u, term))
            for part in strips(len(u), len(weights)):
                squares = rows[part] @ columns
                if not self._dipoles:
                    values[part] += matern.correlation(smoothness, squares) @ weights
                    continue
                correlations, falls = matern.correlation_and_slope(smoothness, squares)
                planes = falls @ self._dipoles[term].reshape(len(weights), -1)
                planes = planes.reshape(len(falls), -1, weights.shape[1])
                tilted = np.sum(planes[:, :-1] * u[part][:, :, None], axis=1)
                values[part] += correlations @ weights + tilted + planes[:, -1]
        return values

    def slopes(self, u: Array) -> Array:
        """(n, d) -> (n, m, d): the derivatives of `values`."""
        kernel, outputs = self.kernel, self.weights.shape[1]
        slopes = np.tile(self._plane[1].T, (len(u), 1, 1))
        for term, (smoothness, columns, weights) in enumerate(self._terms):
            here, there = (kernel.pull_back(kernel.embed(a, term), term) for a in (u, self.centres))
            for part in strips(len(u), len(weights) * min(outputs, u.shape[1])):
                squares = kernel.squares(u[part], columns, term)
                falls = 2 * matern.correlation_and_slope(smoothness, squares)[1]
                slopes[part] += (falls @ weights)[:, :, None] * here[part, None, :]
                if outputs <= u.shape[1]:
                    slopes[part] -= (falls[:, None, :] * weights.T) @ there
                else:
                    slopes[part] -= ((falls[:, None, :] * there.T) @ weights).mT
        for term, dipoles in enumerate(self._dipoles):
            for part in strips(len(u), len(dipoles) * outputs):
                slopes[part] += self._dipole_slopes(u[part], term, dipoles)
        return slopes

    def _dipole_slopes(self, u: Array, term: int, dipoles: Array) -> Array:
        smoothness, columns, _ = self._terms[term]
        _, k1, k2 = matern.derivatives(smoothness, self.kernel.squares(u, columns, term), 2)
        heights = np.tensordot(u, dipoles[:, :-1], (1, 1)) + dipoles[:, -1]
        pulls = 2 * k2[:, None] * heights.mT
        away = pulls.sum(axis=2, keepdims=True) * u[:, None] - pulls @ self.centres
        slopes: Array = np.tensordot(k1, dipoles[:, :-1], 1).mT + away @ self.kernel.metrics[term]
        return slopes

    def _reflect(self, u: Array) -> tuple[Array, Indices, Array]:
        """The nearest points p of the box, the rows outside it, and for those p - h (u - p)."""
        edge = u.clip(-self.edge, self.edge)
        outside = np.flatnonzero((u != edge).any(axis=1))
        return edge, outside, edge[outside] - self.secant * (u - edge)[outside]


@final
@attrs.frozen(eq=False)
class PosteriorMean(Model):
    """An expansion for each band, which is a set of outputs that share a kernel."""

    bands: tuple[Expansion, ...]
    order: Indices  # (m,): where each output stands among the bands' columns
    offset: Array  # (m,)
    neighbours: LocalSpread
    gaps: Array  # (k, 4), as `gaps.find` gives them

    @property
    def input_warp(self) -> InputWarp:
        """Of the shared kernel, for `warped` to borrow."""
        return self.neighbours.kernel.warp

    def predict(self, x: Array) -> Array:
        if len(self.bands) == 1:
            return self.bands[0].predict(x) + self.offset
        return np.hstack([band.predict(x) for band in self.bands])[:, self.order] + self.offset

    def gradient(self, x: Array) -> Array:
        return np.hstack([band.gradient(x) for band in self.bands])[:, self.order]

    def spread(self, x: Array) -> Array:
        return self.neighbours.spread(x)

    def doubt(self, x: Array) -> Array:
        return gaps.doubt(self.gaps, self.predict, x)

    def describe(self, names: Sequence[str]) -> Description:
        lines = [f"Gaussian process on {max(len(band.centres) for band in self.bands)} rows"]
        if any(band.slope_weights is not None for band in self.bands):
            lines[0] += " and their gradients"
        for band in self.bands:
            count = band.weights.shape[1]
            account = _account(band.kernel, names) if len(band.centres) else "noise alone"
            prefix = f"{count} of {len(self.order)} coordinates: " if len(self.bands) > 1 else ""
            lines.append(f"  {prefix}{account}")
        return {"kind": "gaussian_process", "lines": lines, "parts": []}


def _account(kernel: Kernel, names: Sequence[str]) -> str:
    kinds = ["Gaussian" if nu == np.inf else f"Matérn {2 * nu:.0f}/2" for nu in kernel.smoothness]
    features = [" + ".join(kinds)]
    if warped := [names[column] for column in sorted(kernel.warp.columns)]:
        features.append(f"warps {listed(warped, LISTED)}")
    if kernel.log_oblique_rates.size:
        features.append(f"{kernel.log_oblique_rates.size} oblique directions")
    return "; ".join(features)

"""Logarithms of single outputs, for quantities whose causes multiply."""

from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context
from surrogate_plugins.gaussian_process.tuning import Tuned, tune

GAPS = (2.0, 0.7, 0.25, 0.09, 0.03)  # from the logarithm's pole to the data, in ranges of the data
STRAIGHT = 1e-9  # a curvature that changes nothing
FLAT = 1e-9  # the range of an output that is all but constant
MARGIN = 4.0  # in log likelihood
GAIN = 0.9
PAD = 0.5  # of the gap, or of the range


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
        extent = np.maximum(high - low, FLAT)
        pole = np.where(gaps > 0, low, high) - gaps * extent
        below, above = (
            PAD * extent * np.where(s * gaps > 0, np.minimum(s * gaps, 1), 1) for s in (1, -1)
        )
        return cls(origin, 1 / (origin - pole), low - below, high + above)

    def slopes(self, y: Array) -> Array:
        """dy/dt."""
        inside: Array = y.clip(self.low, self.high)
        return 1 + self.curvature * (inside - self.origin)

    def __call__(self, y: Array) -> Array:
        inside: Array = y.clip(self.low, self.high)
        bent: Array = np.log1p(self.curvature * (inside - self.origin)) / self.curvature
        return bent + (y - inside) / self.slopes(inside)

    def invert(self, t: Array) -> Array:
        inside = t.clip(*self._ends)
        rise = np.expm1(self.curvature * inside)
        y: Array = self.origin + rise / self.curvature + (t - inside) * (1 + rise)
        return y

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return self(self.low), self(self.high)


def best_gap(tuned: Tuned, extremes: Array, context: Context) -> float:
    """For a problem of one output: the likeliest gap, or 1 / STRAIGHT if none is clearly better.

    The pole goes on the side of the short tail, and comes nearer while that pays. `extremes` is
    (2, 1), the range of all rows.
    """
    if np.ptp(tuned.problem.y) < FLAT:
        return 1 / STRAIGHT
    y, errors = tuned.problem.y, [np.abs(tuned.held_out[0]).mean()]
    side, kernel, scores = 1.0 if np.mean(y**3) > 0 else -1.0, tuned.kernel, [tuned.score]

    for gap in GAPS:
        warp = OutputWarp.of(extremes, np.array([side * gap]))
        bent = warp(y)
        trial = tune(kernel, attrs.evolve(tuned.problem, y=bent - bent.mean()), context, 4)
        kernel = trial.kernel
        scores.append(trial.score + float(np.log(warp.slopes(y)).sum()))
        errors.append(np.abs(warp.invert(bent - trial.held_out[0]) - y).mean())
        if scores[-1] > scores[-2]:
            break
    best = int(np.argmin(scores))
    # Noise that grows with the output also favours a logarithm, but predictions gain nothing.
    if scores[best] > scores[0] - MARGIN or errors[best] > GAIN * errors[0]:
        return 1 / STRAIGHT
    gap = GAPS[best - 1]
    if 1 < best < len(scores) - 1:  # the vertex of the parabola through three scores
        before, at, after = scores[best - 1 : best + 2]
        gap *= (GAPS[best] / gap) ** ((before - after) / (2 * (before - 2 * at + after) + 1e-300))
    return side * gap

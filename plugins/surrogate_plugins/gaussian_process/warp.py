"""Monotone maps of single inputs that stretch where the outputs change fastest."""

from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Fit, Indices, Samples

PAD = 0.05
DIFFERENCE_STEP = 1e-6


@final
@attrs.frozen(eq=False)
class Warp:
    """u = (1 - p) x + p a(x), with a(x) = asinh((x - c) / s) scaled to map [0, 1] onto itself.

    With c at an end or beyond it, that is a logarithm or like a power. With c inside, it resolves
    a singularity on a logarithmic scale. Outside the padded range it goes on as a straight line.
    """

    columns: Indices  # (w,): the other inputs stay as they are
    bends: Array  # (3, w): the log-odds of p, then c, then log s

    @classmethod
    def identity(cls) -> Self:
        return cls(np.zeros(0, dtype=np.intp), np.zeros((3, 0)))

    @cached_property
    def _constants(self) -> tuple[Array, Array, Array, Array, Array]:
        share, centre, gain = (
            1 / (1 + np.exp(-self.bends[0])),
            self.bends[1],
            np.exp(-self.bends[2]),
        )
        start = np.arcsinh(-centre * gain)
        return 1 - share, centre, gain, start, share / (np.arcsinh((1 - centre) * gain) - start)

    def __call__(self, x: Array) -> Array:
        """(n, d) -> (n, d)."""
        if not len(self.columns):
            return x
        u = x.copy()
        u[:, self.columns] = self._bend(x[:, self.columns])
        return u

    def slopes(self, x: Array) -> Array:
        """(n, d): du/dx of each input."""
        slopes = np.ones_like(x)
        slopes[:, self.columns] = self._slopes(self._inside(x[:, self.columns]))
        return slopes

    def sensitivities(self, x: Array) -> Array:
        """(n, 3 w): the derivatives of the warped columns by the flattened `bends`."""
        raw, steps = x[:, self.columns], DIFFERENCE_STEP * self.reach()
        bent, changes = self._bend(raw), []
        for row, step in enumerate(steps):
            moved = self.bends + step * (np.arange(3) == row)[:, None]
            changes.append((Warp(self.columns, moved)._bend(raw) - bent) / step)
        return np.hstack(changes)

    def reach(self) -> Array:
        """(3, w): how far each of the `bends` can move before the warp is another one."""
        reach = np.ones_like(self.bends)
        reach[1] = np.minimum(np.exp(self.bends[2]), 0.3)
        return reach

    def charge(self, fit: Fit, samples: Samples) -> Fit:
        """Make the held-out residuals pay for each bend that is sharper than the rows can place.

        Such a bend was put between two rows by looking at both. Without the nearer one, it
        could as well have fallen on that row's other side.
        """
        residuals = fit.residuals.copy()
        for column, (_, centre, log_width) in zip(self.columns, self.bends.T, strict=True):
            offsets = samples.x[:, column] - centre
            row = int(np.abs(offsets).argmin())
            unseen = abs(offsets[row]) > np.exp(log_width) and offsets.min() < 0 < offsets.max()
            # Among a few levels, like those of a grid, new rows do not fall in between.
            if unseen and np.count_nonzero(offsets == offsets[row]) == 1:
                mirrored = samples.x[[row]]
                mirrored[0, column] = centre - offsets[row]
                missed = samples.y[row] - fit.model.predict(mirrored)[0]
                residuals[row] = max(residuals[row], missed, key=lambda each: each @ each)
        return attrs.evolve(fit, residuals=residuals)

    def _bend(self, raw: Array) -> Array:
        straight, centre, gain, start, scale = self._constants
        inside = self._inside(raw)
        bent: Array = straight * inside + scale * (np.arcsinh((inside - centre) * gain) - start)
        if (beyond := raw - inside).any():
            bent += beyond * self._slopes(inside)
        return bent

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """The padding stops short of c, past which the slope would turn."""
        below, above = np.minimum(np.abs([self.bends[1], 1 - self.bends[1]]) / 2, PAD)
        return -below, 1 + above

    def _inside(self, raw: Array) -> Array:
        low, high = self._ends
        return np.minimum(np.maximum(raw, low), high)

    def _slopes(self, inside: Array) -> Array:
        straight, centre, gain, _, scale = self._constants
        slopes: Array = straight + scale * gain / np.hypot(1, (inside - centre) * gain)
        return slopes

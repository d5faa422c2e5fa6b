"""Monotone maps of single inputs that stretch where the outputs change fastest."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Description, Indices, MappedModel, Model, is_traced

DIFFERENCE_STEP = 1e-6


@final
@attrs.frozen(eq=False)
class InputWarp:
    """u = (1 - p) x + p a(x), with a(x) = asinh((x - c) / s) scaled to map [0, 1] onto itself.

    With c at an end or beyond it, that is a logarithm or like a power. With c inside, it resolves
    a singularity on a logarithmic scale. Outside the padded range it goes on as a straight line.
    """

    columns: Indices  # (w,): the other inputs stay as they are
    parameters: Array  # (3, w): the log-odds of p, then c, then log s
    padding: float = 0.05  # of the range

    @classmethod
    def identity(cls) -> Self:
        return cls(np.zeros(0, dtype=np.intp), np.zeros((3, 0)))

    @cached_property
    def _constants(self) -> tuple[Array, Array, Array, Array, Array]:
        share, centre, gain = (
            1 / (1 + np.exp(-self.parameters[0])),
            self.parameters[1],
            np.exp(-self.parameters[2]),
        )
        start = np.arcsinh(-centre * gain)
        return 1 - share, centre, gain, start, share / (np.arcsinh((1 - centre) * gain) - start)

    def __call__(self, x: Array) -> Array:
        """(n, d) -> (n, d)."""
        if not len(self.columns):
            return x
        u = x.copy()
        u[:, self.columns] = self._map(x[:, self.columns])
        return u

    def slopes(self, x: Array) -> Array:
        """(n, d): du/dx of each input."""
        slopes = np.ones_like(x)
        slopes[:, self.columns] = self._slopes(self._inside(x[:, self.columns]))
        return slopes

    def sensitivities(self, x: Array, of_slopes: bool = False) -> Array:
        """(n, 3 w): the derivatives of the warped columns, or their slopes, by the `parameters`."""
        raw, steps = x[:, self.columns], DIFFERENCE_STEP * self.trust_radii()

        def value(warp: InputWarp) -> Array:
            return warp._slopes(warp._inside(raw)) if of_slopes else warp._map(raw)

        before, changes = value(self), []
        for row, step in enumerate(steps):
            moved = self.parameters + step * (np.arange(3) == row)[:, None]
            changes.append((value(attrs.evolve(self, parameters=moved)) - before) / step)
        return np.hstack(changes)

    def trust_radii(self) -> Array:
        """(3, w): how far each parameter may move in one step: 1, min(s, 0.3) and 1."""
        radii = np.ones_like(self.parameters)
        radii[1] = np.minimum(np.exp(self.parameters[2]), 0.3)
        return radii

    def _map(self, raw: Array) -> Array:
        straight, centre, gain, start, scale = self._constants
        inside = self._inside(raw)
        warped: Array = straight * inside + scale * (np.arcsinh((inside - centre) * gain) - start)
        beyond = raw - inside
        if is_traced(raw) or beyond.any():
            warped += beyond * self._slopes(inside)
        return warped

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """The padding stops short of c, past which the slope would turn."""
        below, above = np.minimum(
            np.abs([self.parameters[1], 1 - self.parameters[1]]) / 2, self.padding
        )
        return -below, 1 + above

    def _inside(self, raw: Array) -> Array:
        low, high = self._ends
        return np.minimum(np.maximum(raw, low), high)

    def _slopes(self, inside: Array) -> Array:
        straight, centre, gain, _, scale = self._constants
        slopes: Array = straight + scale * gain / np.hypot(1, (inside - centre) * gain)
        return slopes


@final
@attrs.frozen(eq=False)
class WarpedInputs(MappedModel):
    """y = inner(warp(x))."""

    warp: InputWarp
    inner: Model

    def map_inputs(self, x: Array) -> Array:
        return self.warp(x)

    def gradient(self, x: Array) -> Array:
        return self.inner.gradient(self.warp(x)) * self.warp.slopes(x)[:, None, :]

    def describe(self, names: Sequence[str]) -> Description:
        warped = ", ".join(names[column] for column in sorted(self.warp.columns))
        parts = [self.inner.describe(names)]
        return {"kind": "warped", "lines": [f"On warped {warped}"], "parts": parts}

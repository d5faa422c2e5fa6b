"""The box of the runs' inputs, in which an assembler is sampled."""

from collections.abc import Callable
from typing import Self, final

import attrs
import numpy as np
from scipy.stats import qmc

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.inputs import InputCodec
from surrogate.reduction.forms import Numbers

WIDE = 8.0  # the ratio of an input's ends, from which logarithms are tried
OFF_CENTRE = 0.44  # many functions vanish at the centre


@final
@attrs.frozen(eq=False)
class Box:
    """Maps a row of a table to a *point* in [-2, 2]ᵈ, where Newton's polynomials stay near 1."""

    low: Array  # (d,), of logarithms where those are taken
    span: Array  # (d,): 0 for a constant
    logarithmic: Indices
    levels: Indices  # (d,): how many values a category or a constant takes; 0 for a number

    @classmethod
    def of(cls, inputs: InputCodec, logarithmic: Indices) -> Self:
        low, high = inputs.low.copy(), inputs.high.copy()
        low[logarithmic], high[logarithmic] = np.log([low[logarithmic], high[logarithmic]])
        is_category = np.array([labels is not None for labels in inputs.categories])
        span = np.where(is_category | (inputs.gain > 0), high - low, 0)
        levels = np.where(is_category | (span == 0), span + 1, 0).astype(np.intp)
        return cls(low, span, logarithmic, levels)

    def point(self, row: Array) -> Array:
        if len(self.logarithmic):
            row = row.copy()
            row[self.logarithmic] = np.log(np.maximum(row[self.logarithmic], 1e-300))
        return np.asarray(4 * (row - self.low) / (self.span + (self.span == 0)) - 2)

    def row(self, point: Array) -> Array:
        row = self.low + self.span * (point + 2) / 4
        row[self.logarithmic] = np.exp(row[self.logarithmic])
        return np.where(self.levels > 1, np.round(row), row)

    def scatter(self, count: int, seed: int) -> Array:
        """(count, d): evenly spread points, but denser near the faces, where errors are largest."""
        shares = qmc.Halton(len(self.low), rng=seed).random(count)
        levels = 4 * np.floor(shares * self.levels) / np.maximum(self.levels - 1, 1) - 2
        numbers = 2 * shares - 1 - np.cos(np.pi * shares)
        return np.asarray(np.where(self.levels > 0, levels, numbers))


def inner_row(inputs: InputCodec) -> Array:
    box = Box.of(inputs, np.zeros(0, dtype=np.intp))
    return box.row(np.full(len(box.low), 4 * OFF_CENTRE - 2))


def logarithmic_inputs(function: Callable[[Array], Numbers], inputs: InputCodec) -> Indices:
    """The wide inputs along which a parabola fits far better on logarithms, as it does for 1/x."""
    chosen, is_wide = [], (inputs.low > 0) & (inputs.high > WIDE * inputs.low)
    for axis in np.flatnonzero(is_wide & (inputs.gain > 0)):
        low, high = inputs.low[axis], inputs.high[axis]
        places = np.array([low, np.sqrt(low * high), (low + high) / 2, 0.8 * high, high])
        rows = np.tile(inner_row(inputs), (len(places), 1))
        rows[:, axis] = places
        values = np.array([function(row) for row in rows])
        plain, logs = (_misfit(each, values) for each in (places / high, np.log(places / high)))
        chosen += [axis] if 2 * logs + 1e-8 * np.linalg.norm(values) < plain else []
    return np.array(chosen, dtype=np.intp)


def _misfit(places: Array, values: Numbers) -> float:
    others = np.linalg.qr(np.vander(places, 3), mode="complete").Q[:, 3:]
    return float(np.linalg.norm(others.T @ values))

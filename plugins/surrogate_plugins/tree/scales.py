"""Standardised inputs, on a logarithmic scale where the rows crowd at the low end."""

from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices

LOWEST_MEDIAN = 0.01  # of the range: four decades


@final
@attrs.frozen(eq=False)
class Scales:
    """u = (log(1 + rate v) / rate - mean) gain, with v = x - low. Below `low` it is straight."""

    columns: Indices  # (d,): the inputs that it takes
    low: Array  # (d,)
    rate: Array  # (d,)
    mean: Array  # (d,)
    gain: Array  # (d,)

    @classmethod
    def of(cls, x: Array, columns: Indices) -> Self:
        """The rate takes the median to the middle: for an input drawn in decades, u is its log."""
        low, extent = x[:, columns].min(axis=0), np.ptp(x[:, columns], axis=0)
        extent[extent < 1e-12] = 1
        middles = [np.median(np.unique(x[:, column])) for column in columns]  # indicators: 1/2
        median = np.maximum((middles - low) / extent, LOWEST_MEDIAN)
        rate = np.maximum(1 - 2 * median, 1e-6) / median**2 / extent
        plain = cls(columns, low, rate, 0 * low, 1 / extent)
        u = plain(x)
        deviation = np.where(u.std(axis=0) > 1e-12, u.std(axis=0), np.inf)
        return attrs.evolve(plain, mean=u.mean(axis=0) * extent, gain=plain.gain / deviation)

    def __call__(self, x: Array) -> Array:
        v = x[:, self.columns] - self.low
        bent = np.log1p(self.rate * np.maximum(v, 0)) / self.rate + np.minimum(v, 0)
        return (bent - self.mean) * self.gain

    def slopes(self, x: Array) -> Array:
        """(n, d): du/dx."""
        return self.gain / (1 + self.rate * np.maximum(x[:, self.columns] - self.low, 0))

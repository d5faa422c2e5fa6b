"""How each input was drawn: uniformly or normally, in itself or in its logarithm."""

from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.encoding.inputs import InputCodec
from surrogate.storage.flatten import stored_as

CHANCE = 1.6  # over √n: a Kolmogorov distance that 99% of samples stay below
LOGISTIC = 1.702  # tanh(1.702 z / 2) is within 0.02 of the normal distribution's 2 Φ(z) − 1


@stored_as("marginals")
@final
@attrs.frozen(eq=False)
class Marginals:
    """Maps a table to the unit box, which runs that were drawn independently then fill."""

    logarithmic: Mask  # (d,)
    normal: Mask  # (d,)
    centre: Array  # (d,): after any logarithm
    scale: Array  # (d,): of the argument of tanh
    ends: Array  # (2, d): the box, after both

    @classmethod
    def fit(cls, box: InputCodec, table: Array) -> Self:
        """An input counts as uniform, unless its values refute that and fit one of the others."""
        logarithmic, normal = np.zeros((2, len(box.names)), bool)
        limit, left = CHANCE / np.sqrt(len(table)), (box.gain > 0) & (np.ptp(table, axis=0) > 0)
        least = cls._of(box, table, logarithmic, normal)._distances(table) / 2
        for is_log, is_normal in ((True, False), (False, True), (True, True)):
            allowed = left & ((box.low > 0) | (not is_log))
            distances = cls._of(box, table, allowed & is_log, allowed & is_normal)._distances(table)
            better = allowed & (distances < np.minimum(least, limit))
            logarithmic[better], normal[better] = is_log, is_normal
            least[better] = distances[better] / 2
        return cls._of(box, table, logarithmic, normal)

    @classmethod
    def _of(cls, box: InputCodec, table: Array, logarithmic: Mask, normal: Mask) -> Self:
        values = np.log(table, where=logarithmic, out=table.copy())
        with np.errstate(over="ignore"):
            scale = 2 / LOGISTIC * values.std(axis=0)
        unscaled = cls(logarithmic, normal, values.mean(axis=0), scale, np.empty(0))
        return attrs.evolve(unscaled, ends=unscaled._transform(np.array([box.low, box.high])))

    def to_unit(self, table: Array) -> Array:
        low, high = self.ends
        u: Array = (self._transform(table) - low) / np.where(high > low, high - low, np.inf)
        return u

    def from_unit(self, u: Array) -> Array:
        (low, high), normal = self.ends, self.normal
        values: Array = low + u * (high - low)
        values[:, normal] = self.centre[normal] + self.scale[normal] * np.arctanh(values[:, normal])
        return np.exp(values, where=self.logarithmic, out=values)

    def _transform(self, table: Array) -> Array:
        values, normal = table.copy(), self.normal
        values[:, self.logarithmic] = np.log(np.maximum(table[:, self.logarithmic], 1e-300))
        values[:, normal] = np.tanh((values[:, normal] - self.centre[normal]) / self.scale[normal])
        return values

    def _distances(self, table: Array) -> Array:
        """(d,): Kolmogorov's, of each input in the unit box from the uniform distribution."""
        ranked = np.sort(self.to_unit(table), axis=0)
        distances: Array = np.abs(ranked - np.linspace(0, 1, len(table))[:, None]).max(axis=0)
        return distances

"""The functions of the inputs by which the learned operators are weighted."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, islice
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.storage.flatten import stored_as

MOST_TERMS = 200


@stored_as("dynamics.polynomials")
@final
@attrs.frozen(eq=False)
class Polynomials:
    """Monomials, by rising degree, of the inputs or of their logarithms or reciprocals."""

    powers: Indices  # (d,): 1 for the input itself, 0 for its logarithm, -1 for its reciprocal
    ratios: Array  # (d,): the input's greatest value over its least, where the power is not 1
    exponents: Indices  # (k, d)

    @classmethod
    def spanning(cls, x: Array, powers: Indices, ratios: Array, degree: int) -> Self:
        """Those up to `degree` that are linearly independent on the rows of `x`."""
        exponents = np.array(list(islice(_exponents(x.shape[1], degree), MOST_TERMS)), dtype=int)
        kept, axes = [], np.zeros((0, len(x)))
        for number, values in enumerate(cls(powers, ratios, exponents)(x).T):
            rest = values - (axes @ values) @ axes
            rest -= (axes @ rest) @ axes
            if (size := np.linalg.norm(rest)) > 1e-6 * np.linalg.norm(values):
                kept.append(number)
                axes = np.vstack([axes, rest / size])
        return cls(powers, ratios, exponents[kept])

    def __call__(self, x: Array) -> Array:
        """(n, d), in the unit box -> (n, k), between -1 and 1."""
        mapped = x.copy()
        for column in np.flatnonzero(self.powers != 1):
            ratio = self.ratios[column]
            value = 1 + (ratio - 1) * x[:, column]
            if self.powers[column] == 0:
                mapped[:, column] = np.log(value) / np.log(ratio)
            else:
                mapped[:, column] = (1 - 1 / value) / (1 - 1 / ratio)
        terms: Array = np.prod((2 * mapped - 1)[:, None, :] ** self.exponents, axis=2)
        return terms

    def count(self, degree: int) -> int:
        """How many have at most that degree."""
        return int(np.sum(self.exponents.sum(axis=1) <= degree))


def _exponents(width: int, degree: int) -> Iterator[list[int]]:
    for total in range(degree + 1):
        for factors in combinations_with_replacement(range(width), total):
            yield [factors.count(column) for column in range(width)]

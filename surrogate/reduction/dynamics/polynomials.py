"""The functions of the inputs by which the learned operators are weighted."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, islice
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.storage.flatten import stored_as

MOST_TERMS = 200
PLAIN = "{}"
MAPS: dict[str, Callable[[Array], Array]] = {
    PLAIN: lambda value: value,
    "1/{}": lambda value: 1 / value,
    "log({})": np.log,
    "exp({})": np.exp,
    "10^{}": lambda value: np.exp(np.log(10) * value),
}


def possible_maps(low: float, high: float) -> list[str]:
    """Those that bend an input's range enough to matter, and not beyond all use."""
    is_wide = 0 < 1.2 * low < high
    is_exponent = high - low > 0.2 and max(-low, high) < 30
    return [PLAIN, *["1/{}", "log({})"] * is_wide, *["exp({})", "10^{}"] * is_exponent]


@stored_as("dynamics.polynomials")
@final
@attrs.frozen(eq=False)
class Polynomials:
    """Monomials, by rising degree, of the inputs after a map of each, such as the reciprocal."""

    maps: tuple[str, ...]  # keys of `MAPS`
    ends: Array  # (d, 2): the range of each input, in the user's units
    exponents: Indices  # (k, d)

    @classmethod
    def spanning(cls, x: Array, maps: tuple[str, ...], ends: Array, degree: int) -> Self:
        """Those up to `degree` that are linearly independent on the rows of `x`."""
        exponents = np.array(list(islice(_exponents(x.shape[1], degree), MOST_TERMS)), dtype=int)
        kept, axes = [], np.zeros((0, len(x)))
        for number, values in enumerate(cls(maps, ends, exponents)(x).T):
            rest = values - (axes @ values) @ axes
            rest -= (axes @ rest) @ axes
            if (size := np.linalg.norm(rest)) > 1e-6 * np.linalg.norm(values):
                kept.append(number)
                axes = np.vstack([axes, rest / size])
        return cls(maps, ends, exponents[kept])

    def __call__(self, x: Array) -> Array:
        """(n, d), in the unit box -> (n, k), between -1 and 1."""
        terms: Array = np.ones((len(x), len(self.exponents)))
        for column, (name, ends) in enumerate(zip(self.maps, self.ends, strict=True)):
            unit = x[:, column : column + 1]
            if name != PLAIN:
                low, high = MAPS[name](ends)
                unit = (MAPS[name](ends[0] + (ends[1] - ends[0]) * unit) - low) / (high - low)
            terms = terms * (2 * unit - 1) ** self.exponents[:, column]
        return terms

    def count(self, degree: int) -> int:
        """How many have at most that degree."""
        return int(np.sum(self.exponents.sum(axis=1) <= degree))


def _exponents(width: int, degree: int) -> Iterator[list[int]]:
    for total in range(degree + 1):
        for factors in combinations_with_replacement(range(width), total):
            yield [factors.count(column) for column in range(width)]

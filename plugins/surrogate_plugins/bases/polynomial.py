"""Linear and polynomial functions of the standardised inputs u, as features or as kernels."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import final

import attrs
import numpy as np

from surrogate import Array, Basis, Context, Features, Indices, Samples, at_least, one_of
from surrogate_plugins.bases.placement import CENTERS, draw_centers, standardise, valid_centers

MOST_MONOMIALS = 20_000
MOST_NAMED = 8


@final
@attrs.frozen(eq=False)
class Monomials(Features):
    """Products of the columns of u = (x - mean) scale."""

    mean: Array  # (d,)
    scale: Array  # (d,)
    factors: Indices  # (k, degree): columns of u, where d stands for the number 1

    def __call__(self, x: Array) -> Array:
        return self._product(self._padded(x), self.factors).T

    def select(self, columns: Indices) -> "Monomials":
        return Monomials(self.mean, self.scale, self.factors[columns])

    def gradient(self, x: Array, weights: Array) -> Array:
        u = self._padded(x)
        slopes = np.zeros(u.shape)
        for place, inputs in enumerate(self.factors.T):
            others = self.factors.copy()
            others[:, place] = len(self.mean)
            slopes += (weights * (inputs == np.arange(len(u))[:, None])) @ self._product(u, others)
        return slopes[:-1].T * self.scale

    def summary(self, names: Sequence[str]) -> str:
        shown = self.factors[:MOST_NAMED]
        terms = ", ".join("·".join(names[i] for i in row if i < len(names)) for row in shown)
        rest = len(self.factors) - len(shown)
        return f"{terms} and {rest} more terms" if rest else terms

    def _padded(self, x: Array) -> Array:
        u = np.ones((x.shape[1] + 1, len(x)), like=x)
        np.multiply((x - self.mean).T, self.scale[:, None], out=u[:-1])
        return u

    @staticmethod
    def _product(u: Array, factors: Indices) -> Array:
        product = u[factors[:, 0]]
        for inputs in factors.T[1:]:
            product *= u[inputs]
        return product


@final
@attrs.frozen(eq=False)
class DotKernels(Features):
    """((x - mean) · direction + offset)^degree."""

    mean: Array  # (d,)
    directions: Array  # (k, d)
    offset: float
    degree: int

    def __call__(self, x: Array) -> Array:
        return self._dots(x) ** self.degree

    def select(self, columns: Indices) -> "DotKernels":
        return attrs.evolve(self, directions=self.directions[columns])

    def gradient(self, x: Array, weights: Array) -> Array:
        return (self.degree * weights * self._dots(x) ** (self.degree - 1)) @ self.directions

    def summary(self, names: Sequence[str]) -> str:
        return f"{len(self.directions)} kernels of degree {self.degree}"

    def _dots(self, x: Array) -> Array:
        return (x - self.mean) @ self.directions.T + self.offset


@final
@attrs.frozen
class Linear(Basis):
    """The inputs themselves.

    Attributes:
        kernel: Take the kernels u · c / d instead, one for each centre c.
        centers: How many random rows serve as the kernels' centres; None for all.
    """

    kernel: bool = attrs.field(default=False, validator=one_of(False, True))
    centers: int | None = attrs.field(default=CENTERS, validator=valid_centers)

    def fit(self, samples: Samples, context: Context) -> Features:
        if self.kernel:
            return _kernels(samples, draw_centers(samples, self.centers, context), 0.0, 1)
        return Monomials(*standardise(samples), np.arange(samples.x.shape[1])[:, None])


@final
@attrs.frozen
class Polynomial(Basis):
    """All products of up to `degree` inputs.

    Attributes:
        degree: The highest total degree.
        kernel: Take the kernels (u · c / d + 1)^degree instead, one for each centre c.
        centers: How many random rows serve as the kernels' centres; None for all.
    """

    degree: int = attrs.field(default=2, validator=at_least(1, whole=True))
    kernel: bool = attrs.field(default=False, validator=one_of(False, True))
    centers: int | None = attrs.field(default=CENTERS, validator=valid_centers)

    def fit(self, samples: Samples, context: Context) -> Features:
        if self.kernel:
            return _kernels(samples, draw_centers(samples, self.centers, context), 1.0, self.degree)
        inputs = samples.x.shape[1]
        if (count := math.comb(inputs + self.degree, inputs) - 1) > MOST_MONOMIALS:
            raise ValueError(
                f"A polynomial of degree {self.degree} in {inputs} inputs has {count:,} terms, "
                f"and the limit is {MOST_MONOMIALS:,}. Lower the degree, or set kernel=True."
            )
        products = list(combinations_with_replacement(range(inputs + 1), self.degree))
        return Monomials(*standardise(samples), np.array(products[:-1]))  # the last is the bias


def _kernels(samples: Samples, centers: Array, offset: float, degree: int) -> DotKernels:
    mean, scale = standardise(samples)
    directions = (centers - mean) * scale**2 / max(int(np.count_nonzero(scale)), 1)
    return DotKernels(mean, directions, offset, degree)

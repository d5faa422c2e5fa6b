"""The initial state, as a function of the inputs."""

from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.numerics import leave_one_out
from surrogate.reduction.dynamics.polynomials import Polynomials
from surrogate.storage.flatten import stored_as

HIGHEST_DEGREE = 6


@stored_as("dynamics.start")
@final
@attrs.frozen(eq=False)
class Start:
    """A polynomial, of the degree with the least leave-one-out error."""

    polynomials: Polynomials
    coefficients: Array  # (k, o r)

    @classmethod
    def fit(cls, x: Array, states: Array, like: Polynomials) -> Self:
        every = Polynomials.spanning(x, like.powers, like.ratios, HIGHEST_DEGREE)
        design = every(x)
        axes = np.linalg.qr(design)[0]

        def error(count: int) -> float:
            first = axes[:, :count]
            residuals = states - first @ (first.T @ states)
            return float(np.linalg.norm(leave_one_out(residuals, np.sum(first**2, axis=1))))

        counts = {every.count(degree) for degree in range(HIGHEST_DEGREE + 1)} - {len(x)} | {1}
        count = min(sorted(counts), key=lambda count: count * (error(count) + 1e-12))
        polynomials = attrs.evolve(every, exponents=every.exponents[:count])
        return cls(polynomials, np.linalg.lstsq(design[:, :count], states)[0])

    def __call__(self, x: Array) -> Array:
        """(n, d) -> (n, o r)."""
        return self.polynomials(x) @ self.coefficients

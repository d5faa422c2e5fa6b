"""The initial state, as a function of the inputs and of the signals at that time."""

from itertools import product
from operator import itemgetter
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.numerics import leave_one_out
from surrogate.reduction.dynamics.polynomials import PLAIN, Polynomials
from surrogate.storage.flatten import stored_as

HIGHEST_DEGREE = 6


@stored_as("dynamics.start")
@final
@attrs.frozen(eq=False)
class Start:
    """Polynomial in the inputs and, for a start from a steady state, affine in the signals."""

    polynomials: Polynomials
    coefficients: Array  # (k, 1 + p, o r)

    @classmethod
    def fit(cls, x: Array, signals: Array, states: Array, like: Polynomials) -> Self:
        """The leave-one-out error chooses the terms, and whether to map the inputs `like` these."""
        affine, candidates = np.insert(signals, 0, 1, axis=1), []
        for maps in dict.fromkeys([(PLAIN,) * len(like.maps), like.maps]):
            every = Polynomials.spanning(x, maps, like.ends, HIGHEST_DEGREE)
            terms = every(x)[:, :, None] * affine[:, None]
            counts = sorted(set(map(every.count, range(HIGHEST_DEGREE + 1))))
            for count, width in product(counts, {1, affine.shape[1]}):
                if count * width < max(len(x), 2):
                    solution, error = _regress(terms[:, :count, :width], states)
                    unused = [(0, 0), (0, affine.shape[1] - width), (0, 0)]
                    polynomials = attrs.evolve(every, exponents=every.exponents[:count])
                    candidates.append(
                        (count * width * error, cls(polynomials, np.pad(solution, unused)))
                    )
        return min(candidates, key=itemgetter(0))[1]

    def __call__(self, x: Array, signals: Array) -> Array:
        """(n, d), (n, p) -> (n, o r)."""
        affine = np.tensordot(self.polynomials(x), self.coefficients, 1)
        states: Array = affine[:, 0] + (signals[:, None] @ affine[:, 1:])[:, 0]
        return states


def _regress(terms: Array, states: Array) -> tuple[Array, float]:
    """The coefficients of the terms, (n, k, j), and the leave-one-out error, above rounding."""
    design = terms.reshape(len(terms), -1)
    inverse = np.linalg.pinv(design)
    solution = inverse @ states
    errors = leave_one_out(states - design @ solution, np.einsum("nk,kn->n", design, inverse))
    return solution.reshape(*terms.shape[1:], -1), float(np.linalg.norm(errors)) + 1e-12

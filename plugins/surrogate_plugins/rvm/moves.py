"""Adding, deleting and re-estimating functions while the posterior's curvature B is held fixed.

With C = B⁻¹ + Φ diag(a) Φᵀ, candidate j has sparsity S = φᵀ C⁻¹ φ and quality Q = φᵀ C⁻¹ t.
Adding δ to its prior variance gains (δ Q² / (1 + δ S) - log(1 + δ S)) / 2 in log evidence, which
is greatest at δ = (Q² - S) / S², and takes one rank-one term from Φᵀ C⁻¹ Φ. That one formula
covers all three moves of Tipping and Faul (2003).
"""

from typing import final

import numpy as np
from scipy.linalg.lapack import dtrtri

from surrogate import Array
from surrogate_plugins.rvm.laplace import LaplacePosterior, LogisticProblem

STEP_GAIN = 0.1  # in log evidence: what a move must promise
SIZE_PENALTY = 0.2  # per function. Near copies would otherwise merge only after many moves
COLLINEAR = 1e-9  # of a candidate's squared norm: less than this outside the model is rounding
CACHED_ENTRIES = 2**15  # of the design are squared at a time


@final
class Moves:
    """The variances, S and Q of all candidates, with room for `steps` moves."""

    def __init__(self, problem: LogisticProblem, posterior: LaplacePosterior, steps: int) -> None:
        design, curvature, misfit = problem.design, posterior.mode.curvature, posterior.mode.misfit
        active, size = posterior.active, len(posterior.active)
        crossed = np.concatenate([design[active] * curvature, misfit[None]]) @ design.T
        norms = _squared_norms(design, curvature)
        self._design, self._curvature, self._floor = design, curvature, COLLINEAR * norms + 1e-100
        self._gram = dict(zip(active.tolist(), crossed, strict=False))  # rows of Φᵀ B Φ
        # Φᵀ C⁻¹ Φ = Φᵀ B Φ - termsᵀ diag(scales) terms
        self._terms, self._scales = np.empty((size + steps, len(design))), np.ones(size + steps)
        self._first = self._next = size
        self._sparsity, self._quality = norms, crossed[size]
        self.variances = np.zeros(len(design))
        self.variances[active] = posterior.variances
        self._entry_costs = np.where(self.variances, 0, SIZE_PENALTY - STEP_GAIN)
        if size:
            inverse = dtrtri(posterior.mode.factor, lower=1)[0]
            terms = self._terms[:size] = inverse @ crossed[:size]
            slope = self._quality[active] - posterior.mode.coefficients / posterior.variances
            self._sparsity -= np.einsum("mk,mk->k", terms, terms)
            self._quality -= (inverse @ slope) @ terms

    @property
    def mean(self) -> Array:
        """(k,): the posterior mean that the moves so far promise."""
        mean: Array = self.variances * self._quality
        return mean

    def best_changes(self) -> tuple[Array, Array]:
        """The best change of each candidate's variance (k,), and its gain (k,).

        A new function's gain is shifted, to pass `STEP_GAIN` just when it passes `SIZE_PENALTY`.
        """
        sparsity = np.maximum(self._sparsity, self._floor)
        ratio = self._quality**2 / sparsity
        changes = np.maximum((ratio - (1 - 1e-12)) / sparsity, -self.variances)
        return changes, _gain(ratio, changes * sparsity) - self._entry_costs

    def make(self) -> int:
        """Take the best move until none pays or there is no room. Returns how many were taken."""
        while self._next < len(self._terms):
            changes, gains = self.best_changes()
            if gains[j := int(gains.argmax())] > STEP_GAIN:
                self._move(j, changes[j])
            elif (weakest := self._least_useful()) is not None:
                self._move(weakest, -self.variances[weakest])
            else:
                break
        return self._next - self._first

    def _least_useful(self) -> int | None:
        """The function that adds least to the log evidence, if that is under `SIZE_PENALTY`."""
        (active,) = self.variances.nonzero()
        if not len(active):
            return None
        sparsity = np.maximum(self._sparsity[active], self._floor[active])
        growth = np.maximum(-self.variances[active] * sparsity, 1e-12 - 1)
        gains = _gain(self._quality[active] ** 2 / sparsity, growth)
        return int(active[gains.argmax()]) if gains.max() > -SIZE_PENALTY else None

    def _move(self, j: int, change: float) -> None:
        row, terms = self._next, self._terms
        term = terms[row] = self._gram_row(j) - (self._scales[:row] * terms[:row, j]) @ terms[:row]
        growth = change * max(self._sparsity[j], self._floor[j])
        scale = self._scales[row] = change / max(1 + growth, 1e-12)
        self._quality -= scale * self._quality[j] * term
        self._sparsity -= scale * term * term
        self.variances[j] += change
        self._entry_costs[j] = 0 if self.variances[j] else SIZE_PENALTY - STEP_GAIN
        self._next += 1

    def _gram_row(self, j: int) -> Array:
        if j not in self._gram:
            self._gram[j] = self._design @ (self._design[j] * self._curvature)
        row: Array = self._gram[j]
        return row


def _gain(ratio: Array, growth: Array) -> Array:
    """In log evidence, for ratio = Q² / S and growth = δ S."""
    return 0.5 * (ratio * growth / (1 + growth) - np.log1p(growth))


def _squared_norms(design: Array, curvature: Array) -> Array:
    stride = max(CACHED_ENTRIES // design.shape[1], 1)
    blocks = (design[start : start + stride] for start in range(0, len(design), stride))
    return np.concatenate([np.square(block) @ curvature for block in blocks])

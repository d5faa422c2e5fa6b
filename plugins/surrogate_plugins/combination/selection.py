"""The error indicator: how far an index lowers the functional, given all that was chosen before.

With S the Schur complement of the model in the normal equations and r their residual, term j
lowers the functional by |r_j|² / S_jj. Choosing it is one step of a pivoted Cholesky factorisation.
"""

from typing import final

import attrs
import numpy as np

from surrogate import Array, cholesky
from surrogate_plugins.combination.indices import Term
from surrogate_plugins.combination.moments import Moments, squared_norm

NEARLY_SPANNED = 0.1  # a pivot over the rows: with less, an index gives way to others that pass


@final
@attrs.frozen(eq=False)
class Shortlist:
    """The candidates whose indicator is computed."""

    blocks: list[list[Term]]  # the new terms of each
    deviates: Array  # the normal quantile at the significance of each one's test
    dof: float  # the effective number of independent outputs


def critical_value(deviates: Array, dof: Array) -> Array:
    """The quantile of χ² / dof, which a useless index's gain per unknown over σ² follows.

    Its cube root is nearly normal (Wilson and Hilferty, 1931).
    """
    variance = 2 / (9 * dof)
    root: Array = 1 - variance + deviates * np.sqrt(variance)
    return root * root * root


@final
class ErrorIndicators:
    """Garcke's ε for a shortlist, whose terms are the last of `system`. About `room` can join."""

    def __init__(self, system: Array, moments: Moments, shortlist: Shortlist, room: int) -> None:
        from scipy.linalg import get_blas_funcs

        self._counts = counts = np.array([len(block) for block in shortlist.blocks], dtype=np.intp)
        self._starts, self._active = np.cumsum(counts) - counts, np.ones(len(counts))
        self._critical = critical_value(shortlist.deviates, shortlist.dof * counts)
        self.ridges = np.full(counts.sum(), np.inf)  # of each new term; infinite until it joins

        new, old = len(self.ridges), len(system) - len(self.ridges)
        coupled = np.hstack([system[:old, old:], moments.right[:old]])
        whitened = get_blas_funcs("trsm", (system,))(
            1.0, cholesky(system[:old, :old]), coupled, lower=True
        )
        coupling, explained = whitened[:, :new], whitened[:, new:]
        self._schur = system[old:, old:] - coupling.T @ coupling
        self._right = (moments.right[old:] - coupling.T @ explained).astype(float)
        self._pivots = self._schur.diagonal().astype(float)
        self._least_pivots = (
            max(1e-11, moments.resolution) * system.diagonal()[old:].astype(float) + 1e-100
        )
        self._factor = np.empty((room + counts.max(initial=0), new))
        self._rows, self._floor = moments.observations, moments.floor
        self._rss = max(float(moments.squares.sum()), moments.floor) - squared_norm(explained)
        self._old, self._joined, self._room = old, 0, room if new else 0

    def largest(self) -> int | None:
        """The candidate of the largest gain per unknown over its critical value, if above σ²."""
        if self._joined >= self._room or self._rss <= self._floor:
            return None
        noise = self._rss / self._residual_dof()
        pivots = np.abs(self._pivots) + self._least_pivots
        # Of aliases, which fit the rows alike, take the one that needs the smallest coefficient.
        pivots = np.array([pivots, np.maximum(pivots, NEARLY_SPANNED * self._rows)])
        gains = np.einsum("jm,jm->j", self._right, self._right) / pivots
        scales = self._active / (self._counts * self._critical)
        indicators, ranks = np.add.reduceat(gains, self._starts, axis=1) * scales
        best = int((ranks * (indicators > noise)).argmax())
        return best if indicators[best] > noise else None

    def accept(self, candidate: int, whole_grids: bool) -> None:
        """Let the candidate's terms join: all for `whole_grids`, else those that pay."""
        dof, start = self._residual_dof(), self._starts[candidate]
        self._active[candidate] = 0
        for term in range(start, start + self._counts[candidate]):
            pivot = abs(self._pivots[term]) + self._least_pivots[term]
            gain = float(self._right[term] @ self._right[term]) / pivot
            noise = max(self._rss - gain, self._floor) / max(dof - 1, 1.0)
            if whole_grids:
                self._eliminate(term, pivot, 0.0)
            elif gain > noise:  # the ridge of highest evidence (Tipping and Faul, 2003)
                self._eliminate(term, pivot, pivot * noise / (gain - noise))

    def _eliminate(self, term: int, pivot: float, ridge: float) -> None:
        root, done = np.sqrt(pivot + ridge), self._factor[: self._joined]
        row = self._factor[self._joined] = (self._schur[term] - done[:, term] @ done) / root
        step = self._right[term] / root
        self._right -= row[:, None] * step
        self._pivots -= row**2
        self._rss -= float(step @ step)
        self.ridges[term], self._joined = ridge, self._joined + 1

    def _residual_dof(self) -> float:
        return max(self._rows - self._old - self._joined, 1.0)

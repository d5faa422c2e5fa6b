"""Two penalties, each with one weight per term, tuned by MacKay's updates of the evidence.

With A the Gram matrix plus the penalty matrix P, the data determine γ = 1 - diag(A⁻¹ P) of each
coefficient, and the noise is σ² = RSS / (rows - Σ γ). An infinite weight drops a term.
"""

from typing import ClassVar, TypeAlias, final

import attrs
import numpy as np

from surrogate import Array, Indices
from surrogate_plugins.combination.hierarchies import Hierarchies
from surrogate_plugins.combination.indices import STRIDE
from surrogate_plugins.combination.moments import Moments, squared_norm, whitener

UNDETERMINED = 0.3  # a term is dropped when its γ / (1 - γ) is about to fall below this


@final
@attrs.frozen
class Relevance:
    """Σ α c², with an α for each term: automatic relevance determination (Tipping, 2001)."""

    whole_grids: ClassVar[bool] = False

    def system(self, moments: Moments, terms: Indices, weights: Array) -> Array:
        """The matrix A of the normal equations."""
        matrix = moments.gram.copy()
        np.einsum("ii->i", matrix)[:] += weights
        return matrix

    def tune(self, moments: Moments, terms: Indices, weights: Array, sweeps: int = 1) -> Array:
        """Repeat α ← γ σ² / |c|²."""
        weights = weights.copy()
        for _ in range(sweeps):
            kept = np.flatnonzero(np.isfinite(weights))
            part, old = moments if len(kept) == len(terms) else moments.terms(kept), weights[kept]
            inverse = whitener(self.system(part, terms, old))
            whitened = inverse @ part.right
            sizes = np.square(inverse.T @ whitened, dtype=float).sum(axis=1)
            determined = np.maximum(1 - old * np.einsum("ij,ij->j", inverse, inverse), 1e-9)
            noise = _noise(part, whitened, old @ sizes, determined.sum())
            new = determined * noise / np.maximum(sizes, 1e-30 * noise)
            diverging = determined * old < UNDETERMINED * (1 - determined) * new
            weights[kept] = np.where(diverging, np.inf, new)
            weights[0] = 0
        return weights


@final
@attrs.frozen(eq=False)
class Smoothness:
    """Garcke's M λ ‖∇f‖² for M rows, over the unit box. Every term has the same weight, M λ."""

    hierarchies: Hierarchies
    strength: float | None  # λ, where the user has fixed it
    whole_grids: ClassVar[bool] = True

    def system(self, moments: Moments, terms: Indices, weights: Array) -> Array:
        """The matrix A of the normal equations: Garcke's equation 3."""
        return moments.gram + self._weight(moments, weights) * self.stiffness(terms)

    def tune(self, moments: Moments, terms: Indices, weights: Array, sweeps: int = 1) -> Array:
        """Repeat M λ ← σ² Σ γ / ‖∇f‖²."""
        weight, kept = self._weight(moments, weights), np.flatnonzero(np.isfinite(weights))
        if self.strength is None and len(kept) > 1:
            part, stiffness = moments.terms(kept), self.stiffness(terms[kept])
            for _ in range(sweeps):
                inverse = whitener(part.gram + weight * stiffness)
                whitened = inverse @ part.right
                coefficients = inverse.T @ whitened
                roughness = float(np.vdot(coefficients, stiffness @ coefficients))
                determined = len(kept) - weight * np.vdot(inverse.T @ inverse, stiffness)
                noise = _noise(part, whitened, weight * roughness, determined)
                weight = max(determined - 1, 1e-9) * noise / max(roughness, 1e-15 * noise)
        return np.where(np.isfinite(weights), weight, np.inf)

    def stiffness(self, terms: Indices) -> Array:
        """(p, p): the integrals of ∇φ · ∇φ', by the product rule from those of single inputs."""
        inputs, functions = np.divmod(terms, STRIDE)
        mass, stiffness = np.ones((len(terms),) * 2), np.zeros((len(terms),) * 2)
        for column in np.unique(inputs[terms > 0]).tolist():
            own = np.sum(functions * (inputs == column), axis=1)
            integrals = self.hierarchies.integrals(column, int(own.max()) + 1)
            own_mass, own_stiffness = (matrix[own][:, own] for matrix in integrals)
            mass, stiffness = mass * own_mass, stiffness * own_mass + mass * own_stiffness
        return stiffness

    def _weight(self, moments: Moments, weights: Array) -> float:
        return float(weights[0]) if self.strength is None else self.strength * moments.rows


Penalty: TypeAlias = Relevance | Smoothness


def _noise(moments: Moments, whitened: Array, penalty: float, determined: float) -> float:
    """σ², summed over the outputs."""
    misfit = float(moments.squares.sum() - squared_norm(whitened) - penalty)
    return max(misfit, moments.floor) / max(moments.observations - determined, 0.5)

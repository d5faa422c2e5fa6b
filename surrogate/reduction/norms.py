"""The norm in which residuals are measured: Euclidean, or dual to a matrix N, on free unknowns."""

from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from surrogate.core.arrays import Array
from surrogate.reduction.forms import Numbers, Unknowns

SKETCH_ROWS = 48  # the estimate of a norm is then off by about a tenth


@final
@attrs.frozen(eq=False)
class ResidualNorm:
    """|r|² = rᵀ N⁻¹ r, with N = root @ root.T."""

    unknowns: Unknowns
    factors: Any = None  # of N

    @classmethod
    def of(cls, unknowns: Unknowns, given: Any) -> Self:
        if given is None:
            return cls(unknowns)
        free = unknowns.free
        matrix = sparse.csc_array(unknowns.matrix(given, "norm")[free][:, free])
        try:
            options = {"SymmetricMode": True}
            factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
            is_definite = (factors.perm_r == factors.perm_c).all() and min(factors.U.diagonal()) > 0
        except RuntimeError:
            is_definite = False
        if np.iscomplexobj(matrix) or not is_definite:
            raise ValueError(
                "norm is not positive definite on the free unknowns. Give a stiffness matrix, "
                "plus a mass matrix if nothing is fixed."
            )
        return cls(unknowns, factors)

    def triangle(self, columns: Numbers) -> Numbers:
        """R such that |R c| is the norm of columns @ c (Buhr et al., 2014).

        The usual expansion of the norm's square would lose half the digits.
        """
        columns = columns[self.unknowns.free]
        if self.factors is not None:
            duals = self.factors.solve(columns.real)
            if np.iscomplexobj(columns):
                duals = duals + 1j * self.factors.solve(columns.imag)
            columns = self._root.T @ duals
        return np.asarray(np.linalg.qr(columns, mode="r"))

    @cached_property
    def sketch(self) -> Array:
        """(k, m): random, so that |sketch @ r| estimates the norm (Balabanov and Nouy, 2019)."""
        free, rng = self.unknowns.free, np.random.default_rng(0)
        draws = rng.standard_normal((len(free), SKETCH_ROWS)) / np.sqrt(SKETCH_ROWS)
        sketch = np.zeros((SKETCH_ROWS, self.unknowns.size))
        sketch[:, free] = (
            draws if self.factors is None else self.factors.solve(self._root @ draws)
        ).T
        return sketch

    @cached_property
    def _root(self) -> Any:
        scaled = self.factors.L @ sparse.diags_array(np.sqrt(self.factors.U.diagonal()))
        return sparse.csr_array(scaled)[self.factors.perm_r]

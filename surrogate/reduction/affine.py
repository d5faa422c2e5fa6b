"""Affine terms for an assembler, found from its assemblies alone.

An assembler gives no single entries, so the coefficients of empirical interpolation (Barrault et
al., 2004) cannot be read off. The projected assemblies are interpolated in x instead, and their
POD gives the terms.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.encoding.inputs import InputCodec
from surrogate.reduction.forms import Assembler, Numbers
from surrogate.reduction.interpolation import TOLERANCE, Interpolant, interpolate
from surrogate.reduction.runs import as_given

FAILED = 0.1  # the relative error from which an interpolant is of no use
EXTRAPOLATED = 0.01  # and that which is accepted outside the box, if it is less within
CONDITION = 1e4  # the most by which the error of a soft mode outweighs that of a stiff one

Projector = Callable[[Any], tuple[Numbers, Numbers]]
"""From an assembly to its products with one leaf's modes, (q, p), and with the sketch, (k, p)."""


@final
@attrs.frozen(eq=False)
class Expansion:
    """Of one leaf: with weights h of the polynomials, θ = h @ mixing."""

    mixing: Numbers  # (n, K)
    terms: Numbers  # (K, q p)
    sketches: Numbers  # (n, k, p)
    misses: Numbers  # (probes × k, p): |misses @ w| is the residual that interpolation leaves

    def tested(self, weights: Array) -> Numbers:
        return np.asarray(weights @ self.mixing @ self.terms).reshape(-1, self.sketches.shape[2])


@final
@attrs.frozen(eq=False)
class AffineTerms:
    interpolant: Interpolant
    expansions: Sequence[Expansion]  # by leaf
    inputs: InputCodec

    @classmethod
    def find(
        cls, assembler: Assembler, projectors: Sequence[Projector], inputs: InputCodec, budget: int
    ) -> Self | None:
        """None, with a warning, if the assembler is too rough a function of x."""

        def project(row: Array) -> list[tuple[Numbers, Numbers]]:
            x = as_given(inputs, row)
            try:
                assembled = assembler(x)
            except Exception as error:
                error.add_note(
                    f"Galerkin assembled {assembler.what} at {x}, within the box of the runs, to "
                    "find its affine terms. With assemblies=0 it assembles in each solve instead."
                )
                raise
            return [projector(assembled) for projector in projectors]

        centre = project(inputs.low + 0.44 * (inputs.high - inputs.low))
        scalings = [_scaling(tested) for tested, _ in centre]

        def flat(row: Array) -> Numbers:
            tested, sketched = zip(*project(row), strict=True)
            scaled = [scaling @ each for scaling, each in zip(scalings, tested, strict=True)]
            return np.concatenate([each.ravel() for each in (*scaled, *sketched)])

        edges = np.cumsum([pair[part].size for part in (0, 1) for pair in centre])
        found = interpolate(flat, inputs, edges[len(centre) - 1], budget)
        if found.error > FAILED:
            warnings.warn(
                f"{assembler.what} is no smooth function of the inputs: {len(found.surpluses)} "
                f"assemblies leave an error of {found.error:.0%}. Each solve will assemble it. "
                "To avoid that, raise `assemblies`, or give it by elements as `nonlinear`.",
                SurrogateWarning,
                stacklevel=4,
            )
            return None
        surpluses, misses = (
            np.hsplit(each, edges[:-1]) for each in (found.surpluses, found.misses)
        )
        expansions = []
        for leaf, ((tested, sketched), scaling) in enumerate(zip(centre, scalings, strict=True)):
            mixing, terms = _compress(surpluses[leaf], max(found.error, TOLERANCE) / 10)
            terms = np.linalg.inv(scaling) @ terms.reshape(len(terms), *tested.shape)
            sketches = surpluses[len(centre) + leaf].reshape(-1, *sketched.shape).copy()
            missed = misses[len(centre) + leaf].reshape(-1, sketched.shape[1])
            missed = np.linalg.qr(missed, mode="r") / np.sqrt(len(found.misses))
            expansions.append(Expansion(mixing, terms.reshape(len(terms), -1), sketches, missed))
        empty = np.empty((0, 0))
        return cls(attrs.evolve(found, surpluses=empty, misses=empty), expansions, inputs)

    def holds_at(self, row: Array) -> bool:
        if ((self.inputs.low <= row) & (row <= self.inputs.high)).all():
            return True
        error = max(self.interpolant.error, 1e-16)
        return error * self.interpolant.growth(row) <= max(EXTRAPOLATED, 2 * error)


def _scaling(tested: Numbers) -> Numbers:
    """About the inverse of a matrix, so that its errors count as they change the solution."""
    rank, columns = tested.shape
    if columns == 1 or not tested[:, columns - rank :].any():
        return np.eye(rank)
    left, sizes, _ = np.linalg.svd(tested[:, columns - rank :])
    return np.asarray(left.conj().T / np.maximum(sizes, sizes[0] / CONDITION)[:, None])


def _compress(rows: Numbers, tolerance: float) -> tuple[Numbers, Numbers]:
    """Two factors of the least rank whose product is as near to the rows as that."""
    triangle = np.asarray(np.linalg.qr(rows.conj().T, mode="r"))
    left, sizes, _ = np.linalg.svd(triangle.conj().T, full_matrices=False)
    kept = left[:, : max(int(np.sum(sizes > tolerance * sizes.max(initial=0))), 1)]
    return kept, kept.conj().T @ rows

"""Affine terms for an assembler, found from its assemblies alone.

An assembler gives no single entries, so the coefficients of empirical interpolation (Barrault et
al., 2004) cannot be read off. The projected assemblies are approximated as a function of x
instead, and their POD gives the terms.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.reduction.box import Box, inner_row, logarithmic_inputs
from surrogate.reduction.forms import Assembler, Numbers
from surrogate.reduction.interpolation import TOLERANCE, Approximation, Sampler, left_singular
from surrogate.reduction.runs import as_given
from surrogate.reduction.spaces import Spaces

PROBES = 12  # assemblies at which the error is measured
FAILED = 0.1  # the error, as a share of the runs' spread, from which each solve assembles
EXTRAPOLATED = 0.01  # and that for a solve outside the box, unless it is near the error within
CONDITION = 1e4  # the most by which the error of a soft mode outweighs that of a stiff one


@final
@attrs.frozen(eq=False)
class Expansion:
    """An assembler on one leaf. From the weights h of an approximation, θ = h @ mixing."""

    mixing: Numbers  # (n, K)
    terms: Numbers  # (K, q p)
    sketches: Numbers  # (n, k, p)
    misses: Numbers  # (j, p): |misses @ w| is the typical residual that the approximation adds

    def tested(self, weights: Numbers) -> Numbers:
        return np.asarray(weights @ self.mixing @ self.terms).reshape(-1, self.sketches.shape[2])


@final
@attrs.frozen(eq=False)
class AffineTerms:
    box: Box
    weights: Callable[[Array], Numbers]  # of a point
    doubt: Callable[[Array], float]
    typical_doubt: float
    error: float  # about that which it causes in a solution, as a share of the runs' spread
    expansions: Sequence[Expansion]  # by leaf

    @classmethod
    def find(cls, assembler: Assembler, spaces: Spaces, sketch: Array, budget: int) -> Self | None:
        """None, with a warning, if the assembler is too rough a function of x."""
        flat, inputs = _Flattened(assembler, spaces, sketch), spaces.runs.emulator.inputs
        box = Box.of(inputs, logarithmic_inputs(lambda row: flat(row)[: flat.judged], inputs))
        probes = box.scatter(PROBES, seed=0)
        truths = np.array([flat(box.row(probe)) for probe in probes])
        sampler = Sampler(lambda point: flat(box.row(point)), box, flat.judged, budget)
        outcomes = []
        for each in sampler.approximations(probes, truths):
            misses = (
                truths - np.array([each.weights(probe) for probe in probes]) @ each.coefficients
            )
            outcomes.append((flat.effect(truths, misses), each, misses))
        error, best, misses = min(outcomes, key=lambda outcome: outcome[0])
        if error > FAILED:
            warnings.warn(
                f"{assembler.what} is too rough a function of the inputs: {budget} assemblies "
                f"leave an error of {error:.0%}. So each solve will assemble it. To avoid that, "
                "raise `assemblies`, or give it by elements as `nonlinear`.",
                SurrogateWarning,
                stacklevel=4,
            )
            return None
        typical = float(np.linalg.norm(list(map(best.doubt, probes))) / np.sqrt(PROBES))
        expansions = flat.expansions(best, misses, max(error, TOLERANCE) / 30)
        return cls(box, best.weights, best.doubt, typical, error, expansions)

    def growth(self, point: Array) -> float:
        """How much larger the error is at a point than at the probes."""
        return max(self.doubt(point) / (self.typical_doubt + 1e-300), 1.0)

    def holds_at(self, point: Array) -> bool:
        if (point[self.box.span == 0] != -2).any():  # no assembly varied that input
            return False
        if abs(point).max() <= 2:
            return True
        return max(self.error, 1e-16) * self.growth(point) <= max(EXTRAPOLATED, 5 * self.error)


@final
@attrs.frozen(eq=False)
class _Flattened:
    """An assembly as one row: tested with each leaf's modes and scaled, then sketched on each."""

    assembler: Assembler
    spaces: Spaces
    sketch: Array

    def __call__(self, row: Array) -> Numbers:
        tested, sketched = zip(*self._project(row), strict=True)
        scaled = [scaling @ each for scaling, each in zip(self._scalings, tested, strict=True)]
        return np.concatenate([each.ravel() for each in (*scaled, *sketched)])

    @property
    def judged(self) -> int:
        return int(self._edges[len(self.spaces) - 1])

    def effect(self, truths: Numbers, misses: Numbers) -> float:
        """|Ã⁻¹ (A − Ã) w| over the spread of the runs' w; for a load, its own relative error."""
        if self._inner[0][0].shape[1] == 1:
            miss, size = (np.linalg.norm(each[:, : self.judged]) for each in (misses, truths))
            return float(miss / (size + 1e-300))
        changes, spreads = [], []
        for leaf, parts in enumerate(zip(self._split(truths), self._split(misses), strict=True)):
            (true, missed), unscale = (part[0] for part in parts), self._unscalings[leaf]
            offsets = self.spaces.offsets(leaf)
            for exact, error in zip(unscale @ true, unscale @ missed, strict=True):
                changes.append(np.linalg.norm(_scaling(exact - error) @ error @ offsets))
                spreads.append(np.linalg.norm(offsets))
        return float(np.linalg.norm(changes) / (np.linalg.norm(spreads) + 1e-300))

    def expansions(
        self, found: Approximation, misses: Numbers, tolerance: float
    ) -> list[Expansion]:
        expansions = []
        parts = self._split(found.coefficients), self._split(misses), self._unscalings
        for (tested, sketches), (_, missed), unscale in zip(*parts, strict=True):
            left, sizes = left_singular(tested.reshape(len(tested), -1))
            mixing = left[:, : max(int(np.sum(sizes > tolerance * sizes.max(initial=0))), 1)]
            terms = (unscale @ np.tensordot(mixing.conj().T, tested, 1)).reshape(
                mixing.shape[1], -1
            )
            triangle = np.asarray(np.linalg.qr(np.concatenate(missed), mode="r"))
            expansions.append(Expansion(mixing, terms, sketches.copy(), triangle / np.sqrt(PROBES)))
        return expansions

    def _project(self, row: Array) -> list[tuple[Numbers, Numbers]]:
        x = as_given(self.spaces.runs.emulator.inputs, row)
        try:
            assembled = self.assembler(x)
        except Exception as error:
            error.add_note(
                f"Galerkin assembled {self.assembler.what} at {x}, within the box of the runs, to "
                "find its affine terms. With assemblies=0 it assembles in each solve instead."
            )
            raise
        spaces = (self.spaces[leaf] for leaf in range(len(self.spaces)))
        return [space.project(assembled, self.sketch) for space in spaces]

    def _split(self, rows: Numbers) -> list[tuple[Numbers, Numbers]]:
        """For each leaf, (n, q, p) and (n, k, p)."""
        parts = np.hsplit(rows, self._edges[:-1])
        return [
            (parts[leaf].reshape(len(rows), *tested.shape),
             parts[len(self._inner) + leaf].reshape(len(rows), *sketched.shape))
            for leaf, (tested, sketched) in enumerate(self._inner)
        ]  # fmt: skip

    @cached_property
    def _inner(self) -> list[tuple[Numbers, Numbers]]:
        return self._project(inner_row(self.spaces.runs.emulator.inputs))

    @cached_property
    def _edges(self) -> Indices:
        return np.cumsum([pair[part].size for part in (0, 1) for pair in self._inner])

    @cached_property
    def _scalings(self) -> list[Numbers]:
        return [_scaling(tested) for tested, _ in self._inner]

    @cached_property
    def _unscalings(self) -> list[Numbers]:
        return list(map(np.linalg.inv, self._scalings))


def _scaling(tested: Numbers) -> Numbers:
    """About the inverse of a matrix, so that its errors count as they change the solution."""
    rank, columns = tested.shape
    if columns == 1 or not tested[:, columns - rank :].any():
        return np.eye(rank)
    left, sizes, _ = np.linalg.svd(tested[:, columns - rank :])
    return np.asarray(left.conj().T / np.maximum(sizes, sizes[0] / CONDITION)[:, None])

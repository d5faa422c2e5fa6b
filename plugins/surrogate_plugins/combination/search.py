"""Garcke's Algorithm 1, the dimension-adaptive algorithm: see `AdaptiveAlgorithm.refine`."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Samples
from surrogate_plugins.combination.candidates import Candidates
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.hierarchies import Hierarchies
from surrogate_plugins.combination.indices import (
    Index,
    Limits,
    Sizes,
    Term,
    all_terms,
    closure,
    indices_of,
    pack,
    ranked_closure,
    unpack,
)
from surrogate_plugins.combination.model import differentiate, evaluate
from surrogate_plugins.combination.moments import (
    HEAVY,
    Moments,
    solve,
    squared_norm,
    task_rows,
    whitener,
)
from surrogate_plugins.combination.penalties import Penalty
from surrogate_plugins.combination.screening import screen
from surrogate_plugins.combination.selection import ErrorIndicators

Result = TypeVar("Result")

MOST_TERMS = 2400
GRAM_WORK = 1e11  # rows times the square of the terms
LEAST_T_SQUARED = 25
PROBING_ROWS = 500  # with fewer, probes gain nothing, and bring in terms that the rows cannot test
CANCELLATION = 1.3  # of the coefficients' squares over the variance: they are equal without it


@final
@attrs.frozen(eq=False)
class Search:
    """A model on the rows outside one fold. It lists only the terms of finite penalty weight."""

    terms: Indices  # (p, order), the constant first
    weights: Array  # (p,), of the penalty
    coefficients: Array  # (p, m)
    gram: Array | None = None  # (p, p): saves the next round work, unless the rows have changed

    @classmethod
    def of(cls, terms: list[Term], outputs: int) -> Self:
        """Not yet fitted, under a light penalty."""
        return cls(pack(terms), np.full(len(terms), 1e-3), np.zeros((len(terms), outputs)))

    def old_set(self, sizes: Sizes) -> list[Index]:
        """Garcke's O: the terms' indices and their ancestors, by falling Σ c² at or above each."""
        energies: dict[Index, float] = defaultdict(float)
        squares = np.sum(self.coefficients**2, axis=1).tolist()
        for index, square in zip(indices_of(self.terms, sizes), squares, strict=True):
            energies[index] += square
        return list(ranked_closure(energies))

    def cancels(self, samples: Samples) -> bool:
        """Do the terms cancel, as those of dependent inputs do? The rows' y is centred."""
        variance = np.vdot(samples.weights * samples.y.T, samples.y.T) / samples.weights.sum()
        return bool(squared_norm(self.coefficients) > CANCELLATION * variance)

    def residuals(self, hierarchies: Hierarchies, samples: Samples, context: Context) -> Samples:
        """The rows, with what this model leaves of their values and their gradients."""
        design, x = Design.of(hierarchies, self.terms), samples.x
        rows = task_rows(design, samples)
        parts = [x[start : start + rows] for start in range(0, max(len(x), 1), rows)]
        predicted = context.map(partial(evaluate, design, self.coefficients), parts)
        return samples.replace(
            y=samples.y - np.concatenate(predicted),
            gradients=lambda old: old - differentiate(design, self.coefficients, x),
        )


@final
@attrs.frozen(eq=False)
class AdaptiveAlgorithm:
    """What all the searches of a fit have in common."""

    hierarchies: Hierarchies
    limits: Limits
    penalty: Penalty
    look_ahead: bool
    rows: int  # in memory, of which a search may see only a part; a derivative counts as one
    trust: Array | None = None  # (d,): the weight of each input's derivatives
    precision: type = np.float64  # of the products in the Gram matrices

    def refine(self, search: Search, samples: Samples, context: Context) -> Search:
        """One round of Algorithm 1, whose lines are in the comments. The terms at most triple.

        The paper extends A after each index that it moves to O. A round moves many first, and
        `CombinationRefiner.step` applies the global stopping criterion between rounds.
        """
        # Start from index -1, the constant, and look at the grids that are linear in one input.
        if len(search.terms) == 1:
            search = self.add_significant_lines(search, samples, context)
        present, room = unpack(search.terms), self._room(len(search.terms))
        if 10 * room < len(present) or not len(samples):
            return search

        # For i ∈ O and t = 1, …, d: j := i + e_t. If j - e_l ∈ O for all l, then A := A ∪ {j}.
        old = search.old_set(self.hierarchies.sizes)
        active = self.candidates(old, search, samples)
        if not self.look_ahead:
            active = active.admissible()

        # Compute the partial problem for j: here, of the most promising, in one Gram matrix.
        residuals = search.residuals(self.hierarchies, samples, context)
        probes = self._probes(search, samples, context)
        shortlist = screen(
            active, self.hierarchies, present, residuals, probes, room, context, self.trust
        )
        terms = pack(present + [term for block in shortlist.blocks for term in block])
        moments = self._moments(terms, samples, context, search.gram)
        weights = np.append(search.weights, np.zeros(len(terms) - len(present)))

        # For all k ∈ A: compute the local error indicator ε_k.
        system = self.penalty.system(moments, terms, weights)
        indicators = ErrorIndicators(system, moments, shortlist, room)
        # Choose i ∈ A with the largest ε_i. O := O ∪ {i}, A := A \ {i}, and recompute each ε_k.
        while (index := indicators.largest()) is not None:
            indicators.accept(index, self.penalty.whole_grids)
        weights[len(present) :] = indicators.ridges

        # Solve on O. An index from beyond A has brought its ancestors, so O is admissible.
        if self.penalty.whole_grids:  # otherwise their terms have an infinite weight
            sizes = self.hierarchies.sizes
            terms = pack(all_terms(closure(indices_of(terms[weights < np.inf], sizes)), sizes))
            if len(terms) > MOST_TERMS:
                return search
            moments = self._moments(terms, samples, context)
            weights = np.full(len(terms), weights[0])
        weights = self.penalty.tune(moments, terms, weights)
        kept = np.flatnonzero(weights < np.inf)
        return self._solve(moments.terms(kept), terms[kept], weights[kept])

    def candidates(self, old: list[Index], search: Search, samples: Samples) -> Candidates:
        """The forward neighbours of the `old` set, and some indices beyond them."""
        sizes = self.hierarchies.sizes
        fitted = indices_of(search.terms, sizes)
        return Candidates.around(old, fitted, self.limits, sizes, samples, self.rows)

    def add_significant_lines(self, constant: Search, samples: Samples, context: Context) -> Search:
        """The lines with t² > LEAST_T_SQUARED in a regression on all inputs, if the rows allow one.

        One at a time, no line would get in where only a difference of like inputs matters.
        """
        if samples.observations <= 2 * samples.x.shape[1] + 8:
            return constant
        lines = [((column, 0),) for column in np.flatnonzero(self.limits.finest >= 0).tolist()]
        terms = pack(all_terms([(), *lines], self.hierarchies.sizes))
        moments = self._moments(terms, samples, context)
        inverse = whitener(moments.gram)
        whitened = inverse @ moments.right
        rss = max(float(moments.squares.sum() - np.vdot(whitened, whitened)), moments.floor)
        gains = np.sum((inverse.T @ whitened) ** 2, axis=1) / np.sum(inverse**2, axis=0)
        significant = gains * (moments.observations - len(terms)) > LEAST_T_SQUARED * rss
        kept = np.append(0, 1 + np.flatnonzero(significant[1:]))
        return self._solve(moments.terms(kept), terms[kept], np.full(len(kept), 1e-8))

    def _room(self, terms: int) -> int:
        """How many terms a round may add."""
        most = int(min(MOST_TERMS, np.sqrt(GRAM_WORK / self.rows), max(self.rows / 3, 600)))
        return min(max(2 * terms, 24), most - terms)

    def _probes(self, search: Search, samples: Samples, context: Context) -> Samples | None:
        """What the terms leave of white noise; None unless dependent inputs make them cancel."""
        if self.rows < PROBING_ROWS or self.trust is not None or not search.cancels(samples):
            return None
        rows = samples.head(max(4 * len(search.terms), 1024))
        rows = rows.replace(y=context.rng().standard_normal((len(rows), 8)))
        weights = search.weights * len(rows) / len(samples)
        fitted = self._solve(self._moments(search.terms, rows, context), search.terms, weights)
        return fitted.residuals(self.hierarchies, rows, context)

    def _moments(
        self, terms: Indices, samples: Samples, context: Context, known: Array | None = None
    ) -> Moments:
        if self.trust is not None or (known is not None and known.dtype != self.precision):
            known = None
        design = Design.of(self.hierarchies, terms)
        return Moments.of(design, samples, context, self.trust, self.precision, known)

    def _solve(self, moments: Moments, terms: Indices, weights: Array) -> Search:
        system = self.penalty.system(moments, terms, weights)
        return Search(terms, weights, solve(system, moments.right), moments.gram)


def map_folds(
    function: Callable[[int], Result], folds: int, cost: float, context: Context
) -> list[Result]:
    """In threads only where the `cost`, rows times the square of the terms, is heavy."""
    return context.map(function, range(folds)) if cost > HEAVY else [*map(function, range(folds))]

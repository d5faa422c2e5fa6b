"""One round of the dimension-adaptive algorithm (Garcke's Algorithm 1), for many indices at once.

Screen the candidates against the residuals; form the Gram matrix of the model and the best of
them; move indices to the old set, by the fall of the functional per unknown, while that fall is
more than luck; and tune the penalty.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Self, TypeVar, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Samples
from surrogate_plugins.combination.candidates import Frontier
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.hierarchies import Hierarchies
from surrogate_plugins.combination.indices import (
    Index,
    Limits,
    Term,
    all_terms,
    closure,
    indices_of,
    inherit,
    pack,
    unpack,
)
from surrogate_plugins.combination.model import evaluate
from surrogate_plugins.combination.moments import Moments, solve, whitener
from surrogate_plugins.combination.penalties import Penalty
from surrogate_plugins.combination.screening import SKETCHED_OUTPUTS, screen
from surrogate_plugins.combination.selection import select

Result = TypeVar("Result")

MOST_TERMS = 2400
GRAM_WORK = 1e11  # rows times the square of the terms
SWEEPS = 2
CERTAINTY = 25  # the square of a t statistic
PROBING_ROWS = 2500  # with fewer, what near copies of the model's terms add is not worth its risk
CANCELLATION = 10  # of the coefficients' squares over the variance: they are equal without it


@final
@attrs.frozen(eq=False)
class Search:
    """A model on the rows outside one fold."""

    terms: Indices  # (p, order), the constant first
    weights: Array  # (p,), of the penalty
    coefficients: Array  # (p, m)

    @classmethod
    def of(cls, terms: list[Term], outputs: int) -> Self:
        """Not yet fitted, under a light penalty."""
        return cls(pack(terms), np.full(len(terms), 1e-3), np.zeros((len(terms), outputs)))

    def residuals(self, hierarchies: Hierarchies, samples: Samples) -> Array:
        design = Design.of(hierarchies, self.terms)
        return samples.y - evaluate(design, self.coefficients, samples.x)


@final
@attrs.frozen(eq=False)
class Rules:
    """What all the searches of a fit have in common."""

    hierarchies: Hierarchies
    limits: Limits
    penalty: Penalty
    look_ahead: bool
    rows: int  # in memory, of which a search may see only a part

    def advance(self, search: Search, samples: Samples, context: Context) -> Search:
        """The search after one more round on these rows. Its terms at most double."""
        if len(search.terms) == 1 and len(samples) > 2 * samples.x.shape[1] + 8:
            search = self._plain_trends(samples, context)
        count, sizes = len(search.terms), self.hierarchies.sizes
        most = int(min(MOST_TERMS, np.sqrt(GRAM_WORK / self.rows), max(self.rows / 3, 600)))
        room = min(max(count, 8), most - count)
        if 10 * room < count or not len(samples):
            return search
        residuals = samples.replace(y=search.residuals(self.hierarchies, samples))
        frontier, present = self.frontier(search, samples), unpack(search.terms)
        probes = self._probes(search, samples, context)
        shortlist = screen(frontier, self.hierarchies, present, residuals, probes, room, context)

        terms = pack(present + [term for block in shortlist.blocks for term in block])
        moments = self._moments(terms, samples, context)
        weights = np.append(search.weights, np.zeros(len(terms) - count))
        system = self.penalty.system(moments, terms, weights)
        weights[count:] = select(system, moments, shortlist, room, self.penalty.whole_grids)
        if self.penalty.whole_grids:  # the winners bring their missing ancestors
            terms = pack(all_terms(closure(indices_of(terms[weights < np.inf], sizes)), sizes))
            if len(terms) > MOST_TERMS:
                return search
            moments = self._moments(terms, samples, context)
            weights = np.full(len(terms), weights[0])
        weights = self.penalty.tune(moments, terms, weights, SWEEPS)
        kept = np.flatnonzero(weights < np.inf)
        return self._solve(moments.terms(kept), terms[kept], weights[kept])

    def frontier(self, search: Search, samples: Samples) -> Frontier:
        """The candidates around the old set, which is the downward closure of the terms."""
        sizes = self.hierarchies.sizes
        fitted, energies = indices_of(search.terms, sizes), np.sum(search.coefficients**2, axis=1)
        importance: dict[Index, float] = defaultdict(float)
        for index, energy in zip(fitted, energies.tolist(), strict=True):
            importance[index] += energy
        shape = len(samples), min(samples.y.shape[1], SKETCHED_OUTPUTS)
        old = list(inherit(importance))
        frontier = Frontier.around(old, fitted, self.limits, sizes, shape, self.rows)
        return frontier if self.look_ahead else frontier.active()

    def _plain_trends(self, samples: Samples, context: Context) -> Search:
        """The lines that are beyond doubt in a linear regression on all inputs.

        One at a time, no line would get in where only a difference of like inputs matters.
        """
        lines = [((column, 0),) for column in np.flatnonzero(self.limits.finest >= 0).tolist()]
        terms = pack(all_terms([(), *lines], self.hierarchies.sizes))
        moments = self._moments(terms, samples, context)
        inverse = whitener(moments.gram)
        whitened = inverse @ moments.right
        left = max(float(moments.squares.sum() - np.vdot(whitened, whitened)), moments.floor)
        gains = np.sum((inverse.T @ whitened) ** 2, axis=1) / np.sum(inverse**2, axis=0)
        certain = gains * (moments.rows - len(terms)) > CERTAINTY * left
        kept = np.append(0, 1 + np.flatnonzero(certain[1:]))
        return self._solve(moments.terms(kept), terms[kept], np.full(len(kept), 1e-8))

    def _probes(self, search: Search, samples: Samples, context: Context) -> Samples | None:
        """What the terms leave of white noise; None unless dependent inputs make them cancel."""
        variance = np.average(np.sum(samples.y**2, axis=1), weights=samples.weights)
        if self.rows <= PROBING_ROWS or np.sum(search.coefficients**2) <= CANCELLATION * variance:
            return None
        rows = samples.head(max(4 * len(search.terms), 1024))
        rows = rows.replace(y=context.rng().standard_normal((len(rows), SKETCHED_OUTPUTS)))
        weights = search.weights * len(rows) / len(samples)
        fitted = self._solve(self._moments(search.terms, rows, context), search.terms, weights)
        return rows.replace(y=fitted.residuals(self.hierarchies, rows))

    def _moments(self, terms: Indices, samples: Samples, context: Context) -> Moments:
        return Moments.of(Design.of(self.hierarchies, terms), samples, context)

    def _solve(self, moments: Moments, terms: Indices, weights: Array) -> Search:
        system = self.penalty.system(moments, terms, weights)
        return Search(terms, weights, solve(system, moments.right))


def map_folds(
    function: Callable[[int], Result], folds: int, values: int, context: Context
) -> list[Result]:
    """In threads only where the rows times the terms, `values`, outweigh the interpreter's work."""
    return context.map(function, range(folds)) if values > 3e4 else [*map(function, range(folds))]

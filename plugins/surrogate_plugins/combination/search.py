"""One round of the dimension-adaptive algorithm (Garcke's Algorithm 1), for many indices at once.

Screen the candidates against the residuals; form the Gram matrix of the model and the best of
them; move indices to the old set, by the fall of the functional per unknown, while that fall is
more than luck; and tune the penalty.
"""

from collections import defaultdict
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Samples
from surrogate_plugins.combination.candidates import SKETCHED_OUTPUTS, Frontier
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
    terms_of,
    unpack,
)
from surrogate_plugins.combination.model import evaluate
from surrogate_plugins.combination.moments import Moments, solve
from surrogate_plugins.combination.penalties import Penalty
from surrogate_plugins.combination.selection import Shortlist, luck, select

MOST_TERMS = 2400
GRAM_WORK = 1e11  # rows times the square of the terms
SHORT = 1.5
SWEEPS = 2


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
    rows: int  # in the whole data set

    def frontier(self, search: Search, samples: Samples) -> Frontier:
        sizes = self.hierarchies.sizes
        fitted, energies = indices_of(search.terms, sizes), np.sum(search.coefficients**2, axis=1)
        importance: dict[Index, float] = defaultdict(float)
        for index, energy in zip(fitted, energies.tolist(), strict=True):
            importance[index] += energy
        frontier = Frontier.around(list(inherit(importance)), fitted, self.limits, sizes, samples)
        return frontier if self.look_ahead else frontier.active()

    def advance(self, search: Search, samples: Samples, context: Context) -> Search:
        """The search after one more round on these rows."""
        count, old = len(search.terms), unpack(search.terms)
        most = int(min(MOST_TERMS, np.sqrt(GRAM_WORK / self.rows)))
        room = min(max(count, 8), most - count)
        shortlist = self._shortlist(search, samples, int(SHORT * room) + 32, context)
        terms = old + [term for block in shortlist.blocks for term in block]
        packed = pack(terms)
        moments = Moments.of(Design.of(self.hierarchies, packed), samples, context)
        weights = np.append(search.weights, np.zeros(len(terms) - count))
        system = self.penalty.system(moments, packed, weights)
        weights[count:] = select(system, moments, shortlist, room, self.penalty.whole_grids)

        if self.penalty.whole_grids:  # the winners bring their missing ancestors
            sizes = self.hierarchies.sizes
            packed = pack(all_terms(closure(indices_of(packed[weights < np.inf], sizes)), sizes))
            if len(packed) > MOST_TERMS:
                return search
            moments = Moments.of(Design.of(self.hierarchies, packed), samples, context)
            weights = np.full(len(packed), weights[0])
        weights = self.penalty.tune(moments, packed, weights, SWEEPS)
        kept = np.flatnonzero(weights < np.inf)
        moments, packed, weights = moments.terms(kept), packed[kept], weights[kept]
        coefficients = solve(self.penalty.system(moments, packed, weights), moments.right)
        return Search(packed, weights, coefficients)

    def _shortlist(
        self, search: Search, samples: Samples, budget: int, context: Context
    ) -> Shortlist:
        """The most promising candidates, up to a budget of terms."""
        frontier = self.frontier(search, samples)
        residuals = search.residuals(self.hierarchies, samples)
        if len(search.terms) == 1:
            residuals -= np.average(residuals, axis=0, weights=samples.weights)
        if not (frontier.open.any() and residuals.any()):
            return Shortlist([], np.zeros(0), 1.0)
        residuals /= np.abs(residuals).max()
        freedom = sketched = _freedom(residuals)
        if residuals.shape[1] > SKETCHED_OUTPUTS:
            sketch = context.rng().standard_normal((residuals.shape[1], SKETCHED_OUTPUTS))
            residuals = residuals @ sketch
            sketched = _freedom(residuals)
        gains, counts = frontier.gains(self.hierarchies, samples.replace(y=residuals), context)
        chances, kinds = frontier.chances(len(search.terms), self.rows)
        distinct, which = np.unique(counts, return_inverse=True)
        promise = gains / luck(chances[:, None], sketched * distinct)[kinds, which]

        cells = np.flatnonzero(frontier.open & (counts <= budget))
        ranked = cells[np.argsort(-promise.flat[cells])]
        present, blocks, listed = set(unpack(search.terms)), {}, []
        for cell in ranked[: 8 * budget].tolist():
            if budget > 0 and (index := frontier.index(cell)) not in blocks:
                terms = terms_of(index, self.hierarchies.sizes)
                blocks[index] = [term for term in terms if term not in present]
                budget -= len(blocks[index])
                listed.append(cell)
        return Shortlist(list(blocks.values()), chances[kinds.flat[listed]], freedom)


def _freedom(residuals: Array) -> float:
    """How many independent outputs the residuals amount to (Satterthwaite's approximation)."""
    covariance = residuals[:2048].T @ residuals[:2048]
    return max(float(np.trace(covariance) ** 2 / (np.sum(covariance**2) + 1e-300)), 1.0)

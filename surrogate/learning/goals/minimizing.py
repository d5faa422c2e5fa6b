"""Spending the runs on the optimum of a `Minimize`.

Each step makes the run of greatest expected improvement, times its chance of being feasible. Most
steps look near a good run, with processes that are fitted to its neighbours alone, and so keep
gaining digits. Every third looks everywhere. All of it follows from the runs, with no other state.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.decisions.minimize import Criteria, Minimize, non_dominated
from surrogate.learning.goals.base import Evidence, Goal, side_by_side
from surrogate.learning.goals.improvement import Improvement
from surrogate.learning.run import Run
from surrogate.learning.runs import Runs

SEPARATE_LIMITS = 8  # of one output; with more, as in a field, only the worst counts
WORTHWHILE, NEGLIGIBLE = 1e-3, 1e-7  # of the spread of the costs
OTHER_BASINS = 3
APART = 0.2  # of the cube's diagonal: a run so far from all better ones leads another basin
LEAST_CLOSING = 0.03  # of another basin's distance from the best cost, that a step must promise


@final
@attrs.frozen
class Minimizing(Goal):
    problem: Minimize

    def propose(self, evidence: Evidence, count: int) -> Iterator[NDArray[Any]]:
        costs, excess = self._terms(evidence)
        pending, search = evidence.bounds.to_unit(evidence.pending), None
        if np.isfinite(np.hstack([costs, excess])).all(axis=1).sum() < 3:
            return
        for _ in range(count):
            turn = len(costs) + len(pending)
            if search is None or costs.shape[1] > 1:
                search = _Search(evidence, _one_objective(evidence, costs, excess, turn))
            pending = np.vstack([pending, search.step(turn, pending)])
            yield evidence.bounds.inputs(pending[-1:])[0]

    def best(self, evidence: Evidence) -> Run | Runs | None:
        """The best feasible run. For several objectives, those on the Pareto front."""
        costs, excess = self._terms(evidence)
        runs = [evidence.runs[row] for row in _front(evidence, costs, excess)]
        if costs.shape[1] > 1 and runs:
            return Runs.of(runs, evidence.runs.input_names)
        return next(iter(runs), None)

    def _terms(self, evidence: Evidence) -> tuple[Array, Array]:
        """Of each run: the costs, (n, k), and how far it passes each limit, (n, c)."""
        y, columns_of = side_by_side({each: evidence.values(each) for each in self.problem.outputs})
        criteria: Criteria = self.problem.resolve(columns_of)
        excess = criteria.excess(y)
        parts: list[Array] = [np.empty((len(y), 0))]
        for output in self.problem.subject_to:
            own = excess[:, [owner == output for owner in criteria.owners]]
            parts.append(own if own.shape[1] <= SEPARATE_LIMITS else own.max(axis=1)[:, None])
        return criteria.costs(y), np.hstack(parts)


def _front(evidence: Evidence, costs: Array, excess: Array) -> Indices:
    feasible = evidence.eligible & np.all(excess <= 0, axis=1) & np.isfinite(costs).all(axis=1)
    return np.flatnonzero(feasible)[non_dominated(costs[feasible])]


def _one_objective(evidence: Evidence, costs: Array, excess: Array, turn: int) -> Array:
    """(n, 1 + c). Of several, the others become limits, in the front's widest gap or at its end."""
    count, front = costs.shape[1], costs[_front(evidence, costs, excess)]
    own, others = turn % count, np.arange(count) != turn % count
    if count == 1 or len(front) < 2 or turn // count % 4 == 0:
        return np.column_stack([costs[:, own], excess])
    front = front[np.argsort(front[:, (own + 1) % count])]
    gaps = np.linalg.norm(np.diff(front, axis=0) / (np.ptp(front, axis=0) + 1e-300), axis=1)
    gap = evidence.rng.choice(len(gaps), p=gaps**4 / np.sum(gaps**4))
    limits = front[gap : gap + 2].mean(axis=0)
    return np.column_stack([costs[:, own], excess, (costs - limits)[:, others]])


@final
@attrs.frozen(eq=False, slots=False)
class _Search:
    evidence: Evidence
    terms: Array  # (n, 1 + c): each run's cost, and how far it passes each limit
    _near: dict[int, Improvement] = attrs.Factory(dict)

    def step(self, turn: int, pending: Array) -> Array:
        """The next point, (d,)."""
        best, costs = self._ranking[:1], self.terms[self._ranking, 0]
        spread = np.ptp(np.quantile(costs, [0, 0.75])) if len(best) else 0
        if turn % 3 and len(best):
            point, gain = self._around(best[0]).greatest(pending)
            if gain > spread * (NEGLIGIBLE if turn % 3 == 1 else WORTHWHILE):
                return point
            for leader in islice(self._leaders(), OTHER_BASINS):
                point, gain = self._around(leader).greatest(pending)
                lag = self.terms[leader, 0] - costs[0]
                if gain > max(LEAST_CLOSING * lag, WORTHWHILE * spread):
                    return point
        return self._everywhere.greatest(pending)[0]

    @cached_property
    def _ranking(self) -> Indices:
        """The feasible runs by their cost, then the others by how far they pass the limits."""
        rows = np.flatnonzero(self.evidence.eligible & np.isfinite(self.terms).all(axis=1))
        excess = self.terms[:, 1:]
        violation = np.sum(excess.clip(0) / (np.nanmedian(np.abs(excess), axis=0) + 1e-300), axis=1)
        return rows[np.lexsort([self.terms[rows, 0], violation[rows]])]

    @cached_property
    def _everywhere(self) -> Improvement:
        return Improvement.everywhere(self.evidence, self.terms, self._ranking)

    def _around(self, row: int) -> Improvement:
        if row not in self._near:
            self._near[row] = Improvement.around(self.evidence, self.terms, row)
        return self._near[row]

    def _leaders(self) -> Iterator[int]:
        """Feasible runs that are far from every better one, the best first."""
        rows = [row for row in self._ranking if np.all(self.terms[row, 1:] <= 0)]
        x = self.evidence.bounds.features(self.evidence.points[rows])
        for rank in range(1, len(rows)):
            distances = np.linalg.norm(x[:rank] - x[rank], axis=1)
            if distances.min() > APART * np.sqrt(self.evidence.bounds.freedom):
                yield rows[rank]

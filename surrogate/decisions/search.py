"""The best point for one aim: scattered points, differential evolution, and then SLSQP."""

from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.decisions.polishing import Aim, last_open, polish
from surrogate.decisions.problem import Problem, Trials

INFEASIBLE, CLOSED = 1e6, 1e12  # merits, which any feasible point beats
STARTS, SETTLED, ROUNDS, BISECTIONS = 5, 3, 6, 6
AGREEMENT = 2e-3  # of a margin with the one that was assumed, as a share of it
NEARBY_LABELS = 12
STEPS = np.array([-1, 1])


def merits(trials: Trials, aim: Aim) -> Array:
    """(n,): feasible points by the aim, then the others by their violation (Deb, 2000)."""
    infeasible = INFEASIBLE * (1 + trials.violation.clip(max=1e5))
    values = np.where(trials.violation > 0, infeasible, aim(trials.costs))
    return np.where(trials.open.all(axis=1), values, CLOSED)


@final
@attrs.define(eq=False)
class Search:
    """Keeps all that it has tried, so that each aim starts from the work for those before."""

    problem: Problem
    scattered: Trials
    rng: np.random.Generator
    _tried: list[Trials] = attrs.Factory(list)

    @property
    def tried(self) -> Trials:
        return Trials.joined([self.scattered, *self._tried])

    def best(self, aim: Aim, generations: int, starts: int = STARTS) -> Trials:
        """One point, checked with its own margins. It is feasible, if any that was found is."""
        if (generations := int(generations * self.problem.effort)) >= 3:
            self._evolve(aim, generations)
        starts = max(round(starts * self.problem.effort**0.25), 1)
        found = [self._descend(aim, u) for u in self._basins(aim, starts)]
        best = min(found, key=lambda each: merits(each, aim)[0])
        while better := [each for each in self._neighbours(aim, best) if _beats(each, best, aim)]:
            found.append(best := min(better, key=lambda each: merits(each, aim)[0]))
        best = self._settle(aim, best)
        for _ in range(SETTLED - 1):  # its own margins may have cost it the lead
            rivals = self.problem.trials(Trials.joined(found).u)
            rival = _first(rivals, aim)
            if not _beats(rival, best, aim):
                break
            best = min(best, self._settle(aim, rival), key=lambda each: merits(each, aim)[0])
        return best

    def _try(self, u: Array) -> Trials:
        self._tried.append(trials := self.problem.trials(u))
        return trials

    def _evolve(self, aim: Aim, generations: int) -> None:
        from scipy.optimize import differential_evolution

        tried = self.tried
        size = int(np.clip(8 * tried.u.shape[1], 32, 128))
        differential_evolution(
            lambda u: merits(self._try(u.T.copy()), aim),
            [(0, 1)] * tried.u.shape[1],
            init=tried.u[np.argsort(merits(tried, aim))[:size]],
            maxiter=generations,
            recombination=0.9,
            tol=0,
            atol=1e-3,
            rng=self.rng,
            polish=False,
            updating="deferred",
            vectorized=True,
        )

    def _basins(self, aim: Aim, count: int) -> Array:
        """The best point so far, and scattered ones that are better than all their neighbours."""
        tried, values = self.tried, merits(self.scattered, aim)
        lowest = np.flatnonzero((values <= values[self._nearby].min(axis=1)) & (values < CLOSED))
        others = self.scattered.u[lowest[np.argsort(values[lowest])][: count - 1]]
        return np.unique(np.vstack([tried.u[merits(tried, aim).argmin()], others]), axis=0)

    @cached_property
    def _nearby(self) -> Indices:
        from scipy.spatial import KDTree

        u = self.scattered.u
        return np.array(KDTree(u).query(u, min(2 * u.shape[1] + 4, len(u), 32))[1])

    def _descend(self, aim: Aim, start: Array) -> Trials:
        """With borrowed margins. On a rough model, the start may stay the better point."""
        if not self.problem.open(start[None])[0, 0]:
            return self.problem.trials(start[None])
        margins = self.problem.margins(start[None])[0]
        both = self._try(np.array([start, self._polish(aim, start, margins)]))
        if both.open[1].all() and np.isfinite(both.violation[1]):
            excess = self.problem.excess(self.problem.rows(both.u[1:]), margins)
            both.violation[1] = excess.max(initial=0)
        return _first(both, aim)

    def _polish(self, aim: Aim, start: Array, margins: Array) -> Array:
        """Walls are slow to follow, so they count only once a free descent has passed one."""
        problem = self.problem
        end = polish(problem, aim, start, margins, None)
        if problem.open(end[None]).all():
            return end
        self._try(end[None])
        if (inside := self._inside(start)) is None:
            return start
        end = polish(problem, aim, start, margins, inside)
        return last_open(lambda u: np.array(problem.open(u).all(axis=1)), inside, end)

    def _inside(self, start: Array) -> Array | None:
        """A point near the start and with its discrete inputs, which is well within all walls."""
        u = np.where(self.problem.responses.space.is_continuous, self.scattered.u, start)
        u = u[self.problem.open(u).all(axis=1)]
        near = u[np.argsort(np.linalg.norm(u - start, axis=1))[: 4 * len(start) + 8]]
        points = np.vstack([near.mean(axis=0), near, start] if len(near) else [start])
        return next(iter(points[self.problem.open(points).all(axis=1)]), None)

    def _neighbours(self, aim: Aim, best: Trials) -> list[Trials]:
        """Descents from each other label, and from the next value up and down of a number."""
        found = []
        for k, axis in enumerate(self.problem.responses.space.axes):
            if axis.is_discrete:
                value = axis.value(best.u[:, k])
                levels = np.arange(len(axis.choices)) + 0.5
                values = axis.value(levels / len(levels)) if axis.choices else value + STEPS
                values = values[values != value]
                if not axis.labels:
                    values = np.append(values[values < value][-1:], values[values > value][:1])
                for level in self.rng.permutation(axis.level(values))[:NEARBY_LABELS]:
                    if 0 <= level <= 1:
                        start = np.where(np.arange(best.u.shape[1]) == k, level, best.u[0])
                        found.append(self._descend(aim, start))
        return found

    def _settle(self, aim: Aim, start: Trials) -> Trials:
        """Measure the margins and descend with them, until they are those of the result."""
        problem = self.problem
        assumed, steps = problem.margins(start.u)[0], [problem.checked(start.u[0])]
        if not steps[0].open.all():
            return steps[0]
        for turn in range(ROUNDS):
            if steps[-1].feasible[0] and (turn > 3 or self._agree(steps[-1], assumed, turn)):
                break
            own = problem.margins(steps[-1].u)[0]
            caution = AGREEMENT * 4 ** max(turn - 2, 0)  # if they will not agree, err on safety
            assumed = np.maximum(own * (1 + caution), assumed * (turn > 2))
            steps.append(problem.checked(self._polish(aim, steps[-1].u[0], assumed)))
            if np.array_equal(steps[-1].u, steps[-2].u):
                break
        best = min(steps, key=lambda each: merits(each, aim)[0])
        return best if best.feasible[0] else self._retreat(aim, best)

    def _agree(self, step: Trials, assumed: Array, turn: int) -> bool:
        """Before the first turn, the step may have been found with the margins of any point."""
        problem = self.problem
        own = problem.margins(step.u)[0]
        slack = assumed - own if turn else assumed
        return bool(np.all(~(slack > 1e-3 * problem.scales[problem.criteria.limited])))

    def _retreat(self, aim: Aim, infeasible: Trials) -> Trials:
        """Near a run, the error may be small enough. Bisect the way from there."""
        known = self.problem.trials(self.problem.measured)
        if not known.feasible.any():
            return infeasible
        good, bad = _first(known, aim), infeasible.u[0]
        for _ in range(BISECTIONS):
            middle = self.problem.checked((good.u[0] + bad) / 2)
            good, bad = (middle, bad) if _beats(middle, good, aim) else (good, middle.u[0])
        return good


def _first(trials: Trials, aim: Aim) -> Trials:
    """The one with the best merit."""
    return trials.take(merits(trials, aim).argmin(axis=0, keepdims=True))


def _beats(first: Trials, second: Trials, aim: Aim, by: float = 1e-6) -> bool:
    own, other = merits(first, aim)[0], merits(second, aim)[0]
    return bool(own < other - by * max(abs(other) * (other >= INFEASIBLE), 1))

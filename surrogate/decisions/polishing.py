"""From a point to the nearest optimum of a problem, by SLSQP on the continuous inputs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.decisions.problem import Problem, Wall

TIE_BREAK = 1e-4  # the weight of the sum of the costs, so that no result is only weakly optimal
CLEARANCE = 2  # tolerances by which constraints are tightened, since SLSQP meets them only so far
NEARLY_MET = 1e-2  # an excess from which SLSQP finds its own way back
FINE, ROUGH = 1e-6, 1e-5  # tolerances: the second along walls, and for a slow model
WATCHED, EXCHANGES = 64, 6  # of a field's constraints: how many SLSQP is given more, and how often
SECTIONS, SECTIONINGS, WALL_STEP = 32, 5, 1e-4


@final
@attrs.frozen(eq=False)
class Aim:
    """One number from several costs: maxₖ (costₖ − referenceₖ) / scaleₖ.

    Its minimum is where the diagonal from the reference meets the Pareto front (Pascoletti and
    Serafini, 1984), even if that is not convex.
    """

    reference: Array  # (k,)
    scales: Array  # (k,)

    def scaled(self, costs: Array) -> Array:
        return (costs - self.reference) / self.scales

    def __call__(self, costs: Array) -> Array:
        scaled = self.scaled(costs)
        values: Array = scaled.max(axis=-1) + TIE_BREAK * scaled.sum(axis=-1)
        return values


def polish(problem: Problem, aim: Aim, start: Array, margins: Array, inside: Array | None) -> Array:
    """First meet the constraints, with these `margins`, and then minimise the aim.

    The walls count if a point `inside` them is given.
    """
    if not problem.responses.space.is_continuous.any():
        return start
    count = len(problem.criteria.limited)
    watched, end = np.arange(0, count, count // WATCHED + 1), start
    descent = _Descent(problem, aim, start, margins, inside, watched)
    for turn in range(EXCHANGES):  # a field's peak moves, to constraints that were not watched
        excess = descent.excess(end[descent.free])
        tightest = np.setdiff1d(np.argsort(-excess)[:WATCHED], watched)
        if turn and not np.any(excess[tightest] > excess[watched].max(initial=0)):
            break
        descent.watched = watched = np.union1d(watched, tightest)
        end = descent.descend(end[descent.free])
    return end


@final
@attrs.define(eq=False)
class _Descent:
    """A problem's *terms* as functions of v, the continuous inputs: scaled costs, then excesses."""

    problem: Problem
    aim: Aim
    start: Array
    margins: Array
    inside: Array | None
    watched: Indices  # the constraints among the terms
    _known: dict[tuple[object, bytes], Array] = attrs.Factory(dict)

    @cached_property
    def free(self) -> Mask:
        return self.problem.responses.space.is_continuous

    def point(self, v: Array) -> Array:
        u = self.start.copy()
        u[self.free] = v.clip(0, 1)
        return u

    def descend(self, v: Array) -> Array:
        """The point at which it ends."""
        is_cost = np.arange(len(self.terms(v))) < len(self.aim.scales)
        if self.terms(v)[~is_cost].max(initial=0) > NEARLY_MET:
            v = self.minimax(v, ~is_cost, np.zeros(len(is_cost), bool), 0)
        if self.terms(v)[~is_cost].max(initial=0) <= NEARLY_MET:
            v = self.minimax(v, is_cost, ~is_cost, None)
        end = self.point(v)
        return np.where(self.free & (np.abs(end - end.round()) < 1e-9), end.round(), end)

    def excess(self, v: Array) -> Array:
        """Of all constraints."""
        return self.problem.excess(self._once(self._row, v), self.margins)

    def terms(self, v: Array) -> Array:
        costs = self.aim.scaled(self.problem.criteria.costs(self._once(self._row, v)))
        return np.append(costs, self.excess(v)[self.watched] + CLEARANCE * self._tolerance)

    def rates(self, v: Array) -> Array:
        """(terms, free)."""
        criteria, own = self.problem.criteria, self.watched
        gains = criteria.sides[own] / self.problem.scales[criteria.limited[own]]
        gains = np.append(criteria.signs / self.aim.scales, gains)
        columns = np.append(criteria.objectives, criteria.limited[own])
        rates: Array = gains[:, None] * self._once(self._slopes, v)[columns]
        return rates

    def minimax(self, v: Array, lowered: Mask, held: Mask, floor: float | None) -> Array:
        """Minimise t over (v, t), with the `lowered` terms under t and the `held` ones under 0."""
        from scipy.optimize import minimize

        used, ties = lowered | held, TIE_BREAK * lowered * (floor is None)

        def slack(w: Array) -> Array:
            terms = (w[-1] * lowered - self.terms(w[:-1]))[used]
            return np.append(terms, 1 - self._once(self._gauges, w[:-1])[:, 0])

        def slack_rates(w: Array) -> Array:
            walls = np.pad(-self._once(self._gauges, w[:-1])[:, 1:], [(0, 0), (0, 1)])
            return np.vstack([np.column_stack([-self.rates(w[:-1]), lowered])[used], walls])

        iterations = (20 + 2 * len(v)) // (1 + (self._tolerance > FINE))
        found = minimize(
            lambda w: w[-1] + ties @ self.terms(w[:-1]),
            np.append(v, self.terms(v)[lowered].max()),
            jac=lambda w: np.append(ties @ self.rates(w[:-1]), 1),
            method="SLSQP",
            bounds=[(0, 1)] * len(v) + [(floor, None)],
            constraints={"type": "ineq", "fun": slack, "jac": slack_rates},
            options={"maxiter": iterations, "ftol": self._tolerance if floor is None else ROUGH},
        )
        return found.x[:-1] if np.isfinite(found.x).all() else v

    @property
    def _tolerance(self) -> float:
        return FINE if self.inside is None and self.problem.effort == 1 else ROUGH

    def _once(self, function: Callable[[Array], Array], v: Array) -> Array:
        """SLSQP asks for the objective and the constraints in turn, at the same point."""
        if (key := (function.__name__, v.tobytes())) not in self._known:
            self._known = {k: y for k, y in self._known.items() if k[0] != key[0]}
            self._known[key] = function(self.point(v))
        return self._known[key]

    def _row(self, u: Array) -> Array:
        return np.array(self.problem.rows(self._meshable(u)[None])[0])

    def _slopes(self, u: Array) -> Array:
        return np.nan_to_num(self.problem.slopes(self._meshable(u))[:, self.free])

    def _meshable(self, u: Array) -> Array:
        """A mesher is not asked for a design that breaks the conditions."""
        own = self.problem.responses
        if not callable(own.points) or own.space.allows(u[None])[0]:
            return u
        return last_open(own.space.allows, self.start if self.inside is None else self.inside, u)

    def _gauges(self, u: Array) -> Array:
        """(walls, 1 + free): 1 / reach and its slopes. A wall itself only says yes or no."""
        steps = WALL_STEP * np.where(u > 0.5, -1, 1)
        points = np.vstack([u, (u + np.diag(steps))[self.free]])
        walls = [] if self.inside is None else self.problem.walls.values()
        found = np.reshape([_reach(wall, self.inside, points) for wall in walls], (-1, len(points)))
        found = 1 / found.clip(1e-3)
        return np.column_stack([found[:, 0], (found[:, 1:] - found[:, :1]) / steps[self.free]])


def last_open(wall: Wall, inside: Array, u: Array) -> Array:
    """The point `u`, or where the way to it from `inside` meets the wall."""
    share = min(float(_reach(wall, inside, u[None])[0]), 1)
    return u if share == 1 else inside + share * (u - inside)


def _reach(wall: Wall, inside: Any, u: Array) -> Array:
    """(n,): the last t up to 2 before inside + t (u − inside) first meets the wall."""
    reach, width = np.zeros(len(u)), 2.0
    for _ in range(SECTIONINGS):
        width /= SECTIONS
        t = reach[:, None] + width * np.arange(1, SECTIONS + 1)
        rays = inside + t[..., None] * (u - inside)[:, None]
        passed = wall(rays.reshape(-1, len(inside))).reshape(t.shape).cumprod(axis=1).sum(axis=1)
        reach = reach + width * passed
        if np.all(reach >= 2):
            break
    return reach.clip(max=2)

"""From a point to the nearest optimum of a problem, by SLSQP on the continuous inputs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.decisions.problem import Problem, Wall

TIE_BREAK = 1e-4  # the weight of the sum of the costs, so that no result is only weakly optimal
CLEARANCE = 1e-7  # by which constraints are tightened, since SLSQP meets them only to rounding
ITERATIONS, MOST_CONSTRAINTS = 40, 200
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
    """Minimise t over (u, t), with each scaled cost under t and the `margins` held as they are.

    The walls count if a point `inside` them is given.
    """
    from scipy.optimize import minimize

    free, criteria = problem.responses.space.is_continuous, problem.criteria
    if not free.any():
        return start

    def point(v: Array) -> Array:
        u = start.copy()
        u[free] = v[:-1].clip(0, 1)
        return u

    def evaluable(v: Array) -> Array:
        """A mesher is not asked for a design that breaks the conditions."""
        u, conditions = point(v), next(iter(problem.walls.values()))
        if not callable(problem.responses.points) or conditions(u[None])[0]:
            return u
        return last_open(conditions, start if inside is None else inside, u)

    row = _remembered(lambda v: problem.rows(evaluable(v)[None])[0])
    slopes = _remembered(lambda v: np.nan_to_num(problem.slopes(evaluable(v))[:, free]))
    first = np.append(start[free], 0)
    nearest = np.argsort(-problem.excess(row(first), margins))[:MOST_CONSTRAINTS]
    columns = np.append(criteria.objectives, criteria.limited[nearest])
    gains = criteria.sides / problem.scales[criteria.limited]
    gains, count = np.append(criteria.signs / aim.scales, gains[nearest]), len(aim.scales)
    is_cost = np.arange(len(gains)) < count

    def terms(v: Array) -> Array:
        excess = problem.excess(row(v), margins)[nearest] + CLEARANCE
        return np.append(aim.scaled(criteria.costs(row(v))), excess)

    def rates(v: Array) -> Array:
        return gains[:, None] * slopes(v)[columns]

    constraints = [
        {
            "type": "ineq",
            "fun": lambda v: v[-1] * is_cost - terms(v),
            "jac": lambda v: np.column_stack([-rates(v), is_cost]),
        }
    ]
    if inside is not None:
        steps = WALL_STEP * np.eye(len(start))[free]
        constraints += [_within(wall, inside, point, steps) for wall in problem.walls.values()]
    found = minimize(
        lambda v: v[-1] + TIE_BREAK * terms(v)[:count].sum(),
        np.append(start[free], terms(first)[:count].max()),
        jac=lambda v: np.append(TIE_BREAK * rates(v)[:count].sum(axis=0), 1),
        method="SLSQP",
        bounds=[(0, 1)] * int(free.sum()) + [(None, None)],
        constraints=constraints,
        options={"maxiter": ITERATIONS, "ftol": 1e-9 if inside is None else 1e-6},
    )
    end = point(found.x) if np.isfinite(found.x).all() else start
    return np.where(np.abs(end - end.round()) < 1e-9, end.round(), end)


def last_open(wall: Wall, inside: Array, u: Array) -> Array:
    """The point `u`, or where the way to it from `inside` meets the wall."""
    share = min(float(_reach(wall, inside, u[None])[0]), 1)
    return u if share == 1 else inside + share * (u - inside)


def _within(wall: Wall, inside: Array, point: Callable[[Array], Array], steps: Array) -> Any:
    """A wall only says yes or no. Its gauge, 1 / reach, is a number that is 1 on it."""

    @_remembered
    def gauges(v: Array) -> Array:
        u = point(v)
        signs = np.where(steps @ (u - 0.5) > 0, -1, 1)
        found = 1 / _reach(wall, inside, np.vstack([u, u + signs[:, None] * steps])).clip(1e-3)
        return np.append(found[0], signs * (found[1:] - found[0]) / WALL_STEP)

    return {
        "type": "ineq",
        "fun": lambda v: 1 - gauges(v)[0],
        "jac": lambda v: np.append(-gauges(v)[1:], 0),
    }


def _reach(wall: Wall, inside: Array, u: Array) -> Array:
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


def _remembered(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """SLSQP asks for the objective and for each constraint in turn, at the same u."""
    cached = lru_cache(2)(lambda key: function(np.append(np.frombuffer(key), 0)))
    return lambda v: cached(v[:-1].tobytes())

"""`Surrogate.optimize`: the best design of a fitted model, or its Pareto front."""

import math
import warnings
from collections.abc import Iterator
from itertools import combinations_with_replacement
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.decisions.minimize import Minimize, Output, non_dominated
from surrogate.decisions.optimum import Optimum
from surrogate.decisions.polishing import Aim
from surrogate.decisions.problem import Problem, Trials, Wall
from surrogate.decisions.responses import Responses
from surrogate.decisions.search import Search, merits
from surrogate.decisions.space import Space
from surrogate.decisions.trust import Trust
from surrogate.emulator import Emulator
from surrogate.emulator.derived import Derived

SCATTERED, MEASURED, FEWEST_MEASURED = 2048, 128, 4
FEWEST_SCATTERED = 8  # for each input
MARGIN_WORK = 1 << 28  # for the first margins, in the unit of `Part.cost`
DRAWN_WORK = 1 << 13  # of one value's interval from draws
GENERATIONS, FRONT_GENERATIONS = 50, 6
FAR = 1e3  # in scales: a reference that leaves a cost no say


def optimize(
    emulator: Emulator,
    goal: Minimize,
    inputs: Any = None,
    condition: Any = None,
    coverage: float | None = 0.9,
    extrapolate: bool = False,
    count: int = 25,
    points: Any = None,
    seed: int = 0,
    n_jobs: int | None = 1,
) -> Optimum:
    """`Surrogate.optimize` documents the arguments."""
    if not isinstance(goal, Minimize):
        raise ValueError(f"Got {goal!r}. Give a problem, such as Minimize('mass', subject_to=...).")
    if not isinstance(count, Integral) or count < 2:
        raise ValueError(f"Got count={count!r}. Give the most designs on a front, at least 2.")
    space = Space.of(emulator, inputs, condition, counts=True)
    named = tuple(each for each in goal.outputs if not _is_input(emulator, each))
    if not named:
        raise ValueError(f"{goal} names only inputs. Name an output as its objective or a limit.")
    responses = Responses(emulator, space, named, points, n_jobs=n_jobs)
    trust = Trust.of(emulator, responses.fitted_parts)
    doubts = trust.doubts(space)
    walls = {"conditions": space.allows} | ({} if extrapolate else doubts)
    problem = _problem(goal, responses, coverage, walls)

    search = _start(problem, space.points(trust.runs), np.random.default_rng(seed))
    found = _solve(search, count)
    if not found.feasible.all():
        raise ValueError(_why_infeasible(search, found, goal))
    for caveat in _caveats(search, found, doubts):
        warnings.warn(caveat, SurrogateWarning, stacklevel=3)
    return Optimum.of(goal, problem, found.u)


def _is_input(emulator: Emulator, name: Output) -> bool:
    layout = emulator.outputs
    outputs = {*(layout.names or ()), *(each.name for each in layout.quantities)}
    return name in emulator.inputs.names and name not in outputs


def _problem(
    goal: Minimize, responses: Responses, coverage: float | None, walls: dict[str, Wall]
) -> Problem:
    codec = responses.emulator.inputs

    def columns_of(output: Output) -> Indices:
        if not _is_input(responses.emulator, output):
            return responses.places(output)
        if codec.categories[number := codec.names.index(str(output))]:
            raise ValueError(f"{output} is a category. Give the labels to allow among the inputs.")
        return np.array([len(responses.columns) + number])

    criteria = goal.resolve(columns_of)
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(f"Got coverage={coverage}. Give a share such as 0.9, or None.")
    if len(limited := criteria.limited[criteria.limited < len(responses.columns)]) == 0:
        return Problem(responses, criteria, None, walls)
    for part in attrs.evolve(responses, kept=limited).parts if coverage else ():
        part.validation.calibration.check_coverage(coverage or 0)
    return Problem(responses, criteria, coverage, walls)


def _start(problem: Problem, runs: Array, rng: np.random.Generator) -> Search:
    """Scattered points and the runs, with the margins measured at some that seem feasible."""
    responses = problem.responses
    effort = problem.effort
    count = max(int(effort * SCATTERED), FEWEST_SCATTERED * responses.space.width)
    u = np.vstack([runs, responses.space.scattered(SCATTERED, rng)])
    if not (opened := problem.open(u))[:, 0].any():
        raise ValueError(f"None of {len(u):,} designs meets the conditions. Check them.")
    order = np.lexsort([rng.random(len(u)), ~opened.all(axis=1), ~opened[:, 0]])
    scattered = problem.trials(u[order[: count + len(runs) * (effort == 1)]])
    if problem.coverage is not None:
        derived = (each for each in responses.parts if isinstance(each, Derived))
        drawn = sum(len(each.formula.needs(each.formula.places)) for each in derived)
        affordable = MARGIN_WORK / (16 * responses.work + DRAWN_WORK * drawn)
        count = int(np.clip(affordable, FEWEST_MEASURED, MEASURED))
        likely = np.flatnonzero(np.isfinite(scattered.violation))
        likely = likely[np.argsort(merits(scattered, _aims(problem, scattered)[0])[likely])]
        if len(likely):
            ranks = np.unique(np.geomspace(1, len(likely), count).astype(int))
            problem.measure(scattered.u[likely[ranks - 1]])
        scattered = problem.trials(scattered.u)
    return Search(problem, scattered, rng)


def _aims(problem: Problem, trials: Trials) -> list[Aim]:
    """One for each objective alone."""
    scales = problem.scales[problem.criteria.objectives]
    least = np.nan_to_num(np.fmin.reduce(trials.costs))
    return [Aim(least + FAR * scales * (1 - alone), scales) for alone in np.eye(len(scales))]


def _solve(search: Search, count: int) -> Trials:
    """The best for each objective, and then the front between those."""
    aims = _aims(search.problem, search.scattered)
    ends = Trials.joined([search.best(aim, GENERATIONS) for aim in aims])
    if len(aims) == 1 or not ends.feasible.any():
        return ends.take(slice(1))
    ends = ends.take(ends.feasible)
    scales = np.maximum(np.ptp(ends.costs, axis=0), 1e-6 * aims[0].scales)
    between = (Aim(shares @ ends.costs, scales) for shares in _lattice(len(ends.u), count))
    front = Trials.joined([ends, *(search.best(aim, FRONT_GENERATIONS, 1) for aim in between)])
    front = front.take(front.feasible)
    return front.take(non_dominated(np.round(front.costs / scales, 4)))


def _lattice(corners: int, count: int) -> Iterator[Array]:
    """At most `count` even points of a simplex (Das and Dennis, 1998), less its corners."""
    sizes = range(1, count + 1)
    steps = max((s for s in sizes if math.comb(s + corners - 1, s) <= count), default=1)
    for chosen in combinations_with_replacement(range(corners), steps):
        if len(set(chosen)) > 1:
            yield np.bincount(chosen, minlength=corners) / steps


def _caveats(search: Search, found: Trials, doubts: dict[str, Wall]) -> Iterator[str]:
    """Of results that lie where the model is in doubt, or that it would move there."""
    problem, tried = search.problem, search.tried
    tried = tried.take(tried.violation <= 0)
    gains = (found.costs[:, None] - tried.costs) / problem.scales[problem.criteria.objectives]
    beats = (gains > 0).all(axis=2) & (gains > 1e-2).any(axis=2)
    better = tried.take(np.flatnonzero(beats.any(axis=0)))
    for reason, wall in doubts.items():
        if not wall(found.u).all():
            yield f"The optimum lies where {reason}. Check it with the solver."
        elif reason in problem.walls and len(better.u) and not wall(better.u).all():
            yield (
                f"The model predicts better designs where {reason}. The search kept out of there: "
                "add runs there, or allow it with extrapolate."
            )


def _why_infeasible(search: Search, nearest: Trials, goal: Minimize) -> str:
    problem, tried = search.problem, search.tried
    hopeful = tried.open[(tried.violation <= 0) if nearest.open.all() else tried.open[:, 0]]
    reasons = [name for name, own in zip(problem.walls, hopeful.T, strict=True) if not own.all()]
    if reasons:
        return (
            f"Every design that could meet the limits lies where {' or '.join(reasons)}. Add runs "
            "there, or allow it with extrapolate."
        )
    if not np.isfinite(nearest.violation[0]):
        return f"The model predicts no value for one of {list(goal.outputs)}."
    row, margins = problem.rows(nearest.u)[0], problem.margins(nearest.u)[0]
    criteria, worst = problem.criteria, int(problem.excess(row, margins).argmax())
    value, side = row[criteria.limited[worst]], criteria.sides[worst]
    error = f", or {value + side * margins[worst]:.6g} with the model's error"
    error *= bool(margins[worst] > 1e-5 * abs(value))
    can_pass = problem.excess(row, 0).max() <= 0
    return (
        f"No design meets the limits. At the nearest, {criteria.owners[worst]!r} is {value:.6g}"
        f"{error}, against {'at most' if side > 0 else 'at least'} {criteria.limits[worst]:.6g}. "
        + ("Add runs, or lower the coverage." if can_pass else "Ease them, or widen the inputs.")
    )

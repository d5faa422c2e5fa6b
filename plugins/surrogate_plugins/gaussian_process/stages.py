"""Growing a kernel one feature at a time. Each stage returns what it got unless the feature pays."""

from collections.abc import Callable
from typing import TypeAlias

import attrs
import numpy as np

from surrogate import Context
from surrogate_plugins.gaussian_process import proposals
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.matern import SMOOTHNESSES
from surrogate_plugins.gaussian_process.problem import Problem
from surrogate_plugins.gaussian_process.tuning import Tuned, evaluate, tune
from surrogate_plugins.gaussian_process.warp import Warp

Stage: TypeAlias = Callable[[Tuned, Context], Tuned]
PILOT_ROWS = 300
LEAST_ROWS = 12  # fewer support nothing but lengths and noise
MARGIN = 1.0  # in log likelihood
OUTLIER_GAIN = 0.95


def lengths(problem: Problem, smoothness: float, warp: bool, context: Context) -> Tuned:
    """The first kernel: found on a few rows, with warps if they are allowed, then tuned on all."""
    pilot, starts = problem.head(PILOT_ROWS), [Warp.identity()]
    if warp and len((skew := proposals.skew_warp(pilot.x)).columns):
        starts.append(skew)
    trials = [tune(Kernel.initial(pilot.x, smoothness, s), pilot, context, 10) for s in starts]
    best = min(trials, key=lambda trial: trial.score)
    if len(problem) <= PILOT_ROWS:
        return best
    kernel = (warps(best, context) if warp else best).kernel
    return tune(kernel, problem.cut(kernel), context, 6)


def warps(tuned: Tuned, context: Context) -> Tuned:
    if len(tuned.problem) < LEAST_ROWS:
        return tuned
    trial = tune(proposals.with_warps(tuned), tuned.problem, context, 8)
    return _better(tuned, tune(proposals.without_idle_warps(trial), tuned.problem, context, 8))


def smoothness(tuned: Tuned, context: Context) -> Tuned:
    """Walk toward the Gaussian while that pays; if it never does, toward the exponential."""
    place, best = SMOOTHNESSES.index(tuned.kernel.smoothness[0]), tuned
    for way in (SMOOTHNESSES[place + 1 :], SMOOTHNESSES[:place][::-1]):
        for order in way:
            trial = tune(proposals.with_smoothness(best.kernel, order), best.problem, context, 4)
            if _better(best, trial) is best:
                break
            best = trial
        if best is not tuned:
            return tune(best.kernel, best.problem, context, 6)
    return tuned


def directions(tuned: Tuned, context: Context) -> Tuned:
    varying = np.count_nonzero(np.ptp(tuned.problem.x, axis=0))
    if varying < 2 or tuned.kernel.directions.size:
        return tuned
    trial = tune(proposals.with_directions(tuned), tuned.problem, context, 3, turn=False)
    best = _better(tuned, trial)
    if trial.kernel.can_turn:
        best = _better(best, tune(trial.kernel, trial.problem, context, 12))
    if best is tuned or len(best.problem.groups) == 1:
        return best
    return tune(best.kernel, best.problem.cut(best.kernel), context, 4)


def detail(tuned: Tuned, context: Context) -> Tuned:
    if len(tuned.kernel.smoothness) > 1:
        return tuned
    return _better(tuned, tune(proposals.with_detail(tuned), tuned.problem, context, 10))


def outliers(tuned: Tuned, context: Context) -> Tuned:
    """Loosen the rows that their neighbours contradict, if the others then come out better."""
    slack = proposals.outlier_slack(*tuned.held_out)
    if not slack.any():
        return tuned
    trial = evaluate(tuned.kernel, attrs.evolve(tuned.problem, slack=slack), context, tuned.freedom)
    if trial.typical_error > OUTLIER_GAIN * tuned.typical_error:
        return tuned
    return tune(trial.kernel, trial.problem, context, 6)


def _better(current: Tuned, trial: Tuned) -> Tuned:
    return trial if trial.score < current.score - MARGIN else current

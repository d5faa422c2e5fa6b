"""Growing a kernel one feature at a time. A stage changes nothing unless its feature pays."""

from collections.abc import Callable
from typing import TypeAlias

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
SIGNIFICANT = 0.5  # squared standard errors, for a warp to stay
MARGIN = 1.0  # in log likelihood
OUTLIER_ROUNDS = 6
OUTLIER_PROMISE, OUTLIER_GAIN = 0.96, 0.8  # of one round, and of all
SUSPECT, GROSS = 4.0, 16.0  # squared standard deviations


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
    return _better(
        tuned, tune(proposals.without_idle_warps(trial, SIGNIFICANT), tuned.problem, context, 8)
    )


def smoothness(tuned: Tuned, context: Context) -> Tuned:
    """Walk toward the Gaussian while that pays; if it never does, toward the exponential."""
    place, best = SMOOTHNESSES.index(tuned.kernel.smoothness[-1]), tuned
    term = len(tuned.kernel.smoothness) - 1
    for way in (SMOOTHNESSES[place + 1 :], SMOOTHNESSES[:place][::-1]):
        for order in way:
            trial = tune(
                proposals.with_smoothness(best.kernel, term, order), best.problem, context, 4
            )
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
    if trial.kernel.can_turn:
        trial = tune(trial.kernel, trial.problem, context, 20)
    best = _better(tuned, trial)
    if best is tuned or len(best.problem.groups) == 1:
        return best
    return tune(best.kernel, best.problem.cut(best.kernel), context, 4)


def detail(tuned: Tuned, context: Context) -> Tuned:
    if len(tuned.kernel.smoothness) > 1:
        return tuned
    best = _better(tuned, tune(proposals.with_detail(tuned), tuned.problem, context, 10))
    return (
        smoothness(best, context) if best is not tuned and best.kernel.smoothness[0] > 2.5 else best
    )


def outliers(tuned: Tuned, context: Context) -> Tuned:
    """Loosen the rows that their neighbours flatly contradict, if the rest come out far better.

    Outliers hide each other, so suspects are loosened for a few rounds, and then only those
    that remain gross. A small gain is no evidence: a held-out row had its say in the choice.
    """
    best = tuned
    for _ in range(OUTLIER_ROUNDS):
        loosened = proposals.with_outliers(best, SUSPECT)
        trial = evaluate(best.kernel, loosened, context, best.freedom)
        if trial.typical_error > OUTLIER_PROMISE * best.typical_error:
            break
        best = tune(trial.kernel, loosened, context, 3)
    gross = proposals.with_outliers(best, GROSS)
    if best is tuned or not proposals.are_stray(gross, best.kernel):
        return tuned
    best = tune(best.kernel, gross, context, 4)
    others = gross.slack == 0
    before, after = (
        np.linalg.norm(each.held_out[0][others], axis=1).sum() for each in (tuned, best)
    )
    return best if after < OUTLIER_GAIN * before else tuned


def _better(current: Tuned, trial: Tuned) -> Tuned:
    return trial if trial.score < current.score - MARGIN else current

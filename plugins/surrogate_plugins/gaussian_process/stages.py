"""Growing a kernel one feature at a time. A stage changes nothing unless its feature pays."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from surrogate import Context
from surrogate_plugins.gaussian_process import proposals
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.matern import SMOOTHNESSES
from surrogate_plugins.gaussian_process.tuning import KernelFit, evaluate, tune
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import InputWarp

Stage: TypeAlias = Callable[[KernelFit, Context], KernelFit]
PILOT_ROWS = 300
LEAST_ROWS = 12  # fewer support nothing but lengths and noise
SIGNIFICANT = 0.5  # squared standard errors, for a warp to stay
MARGIN = 1.0  # in log likelihood
OUTLIER_ROUNDS = 6
OUTLIER_ROUND_GAIN, OUTLIER_GAIN = 0.04, 0.2  # of the error: of one round, and of all
SUSPECT, GROSS = 4.0, 16.0  # squared standard deviations


def lengths(data: TuningSet, smoothness: float, warp: bool, context: Context) -> KernelFit:
    """The first kernel: found on a few rows, with warps if they are allowed, then tuned on all."""
    pilot, starts = data.head(PILOT_ROWS), [InputWarp.identity()]
    if warp and len((skew := proposals.skew_warp(pilot.x)).columns):
        starts.append(skew)
    kernels = [Kernel.initial(pilot.x, smoothness, start) for start in starts]
    if pilot.gradients is not None:
        kernels.append(proposals.with_observed_rates(kernels[0], pilot))
    trials = [tune(kernel, pilot, context, 10) for kernel in kernels]
    best = min(trials, key=lambda trial: trial.aic)
    if len(data) == len(pilot):
        return best
    kernel = (warps(best, context) if warp else best).kernel
    return tune(kernel, data.cut(kernel), context, 6)


def warps(tuned: KernelFit, context: Context) -> KernelFit:
    # With many inputs few runs' gradients are tuned on, and chance warps would bend the directions.
    is_wide = tuned.data.gradients is not None and not tuned.kernel.can_rotate
    if len(tuned.data) < LEAST_ROWS or is_wide:
        return tuned
    trial = tune(proposals.with_warps(tuned), tuned.data, context, 8)
    pruned = proposals.without_idle_warps(trial, SIGNIFICANT)
    return _better(tuned, tune(pruned, tuned.data, context, 8))


def smoothness(tuned: KernelFit, context: Context) -> KernelFit:
    """Walk toward the Gaussian while that pays; if it never does, toward the exponential."""
    place, best = SMOOTHNESSES.index(tuned.kernel.smoothness[-1]), tuned
    term = len(tuned.kernel.smoothness) - 1
    roughest = 0 if tuned.data.gradients is None else 1  # the exponential has no derivative
    for way in (SMOOTHNESSES[place + 1 :], SMOOTHNESSES[roughest:place][::-1]):
        for order in way:
            trial = tune(proposals.with_smoothness(best.kernel, term, order), best.data, context, 4)
            if _better(best, trial) is best:
                break
            best = trial
        if best is not tuned:
            return tune(best.kernel, best.data, context, 6)
    return tuned


def directions(tuned: KernelFit, context: Context) -> KernelFit:
    varying = np.count_nonzero(np.ptp(tuned.data.x, axis=0))
    if varying < 2 or tuned.kernel.directions.size:
        return tuned
    trial = tune(proposals.with_directions(tuned), tuned.data, context, 3, rotate=False)
    if trial.kernel.can_rotate:
        trial = tune(trial.kernel, trial.data, context, 20)
    best = _better(tuned, trial)
    if best is tuned or len(best.data.groups) == 1:
        return best
    return tune(best.kernel, best.data.cut(best.kernel), context, 4)


def detail(tuned: KernelFit, context: Context) -> KernelFit:
    if len(tuned.kernel.smoothness) > 1:
        return tuned
    best = _better(tuned, tune(proposals.with_detail(tuned), tuned.data, context, 10))
    return (
        smoothness(best, context) if best is not tuned and best.kernel.smoothness[0] > 2.5 else best
    )


def outliers(tuned: KernelFit, context: Context) -> KernelFit:
    """Give rows with gross held-out residuals more noise, if the others' error falls by a fifth.

    Outliers mask each other, so all suspects get it for a few rounds, and then only those that
    remain gross. A small gain is no evidence, since the held-out rows took part in the choice.
    """
    best = tuned
    for _ in range(OUTLIER_ROUNDS):
        downweighted = proposals.with_outliers(best, SUSPECT)
        trial = evaluate(best.kernel, downweighted, context, best.effective_parameters)
        if not trial.improves_on(best, OUTLIER_ROUND_GAIN):
            break
        best = tune(trial.kernel, downweighted, context, 3)
    gross = proposals.with_outliers(best, GROSS)
    if best is tuned or not proposals.are_isolated(gross, best.kernel):
        return tuned
    best = tune(best.kernel, gross, context, 4)
    return best if best.improves_on(tuned, OUTLIER_GAIN, gross.outlier_noise == 0) else tuned


def _better(current: KernelFit, trial: KernelFit) -> KernelFit:
    return trial if trial.aic < current.aic - MARGIN else current

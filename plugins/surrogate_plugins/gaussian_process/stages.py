"""Growing a kernel one feature at a time. A stage changes nothing unless its feature pays."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from surrogate import Context
from surrogate_plugins.gaussian_process import proposals
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.matern import SMOOTHNESSES
from surrogate_plugins.gaussian_process.tuning import BRIEF, KernelFit, tune
from surrogate_plugins.gaussian_process.tuning_set import TuningSet

Stage: TypeAlias = Callable[[KernelFit, Context], KernelFit]
LEAST_ROWS = 12  # fewer support nothing but lengths and noise
SIGNIFICANT = 0.5  # squared standard errors, for a warp to stay


def lengths(data: TuningSet, smoothness: float, context: Context) -> KernelFit:
    """The first kernel: a length for each input, a trend and noise."""
    kernel = Kernel.initial(data.x, smoothness)
    tuned = tune(kernel, data, context)
    if data.gradients is None:
        return tuned
    return _challenge(tuned, proposals.with_observed_rates(kernel, data), context)


def logarithms(tuned: KernelFit, context: Context) -> KernelFit:
    if not _can_warp(tuned):
        return tuned
    return _warped(tuned, proposals.with_logarithms(tuned), context)


def local_warps(tuned: KernelFit, context: Context) -> KernelFit:
    if not _can_warp(tuned):
        return tuned
    mild = proposals.with_local_warps(tuned)
    best = _warped(tuned, mild, context)
    sharp = proposals.with_sharp_warps(mild, tuned.data.x)
    return best if sharp is None else _better(best, _warped(tuned, sharp, context))


def _can_warp(tuned: KernelFit) -> bool:
    # With many inputs few runs' gradients are tuned on, and chance warps would bend the directions.
    is_wide = tuned.data.gradients is not None and not tuned.kernel.can_rotate
    return len(tuned.data) >= LEAST_ROWS and not is_wide and bool(tuned.data.y.any())


def _warped(tuned: KernelFit, proposal: Kernel, context: Context) -> KernelFit:
    trial = tune(proposal, tuned.data, context, rival=tuned.target)
    pruned = proposals.without_idle_warps(trial, SIGNIFICANT)
    if set(pruned.warp.columns) in (set(trial.kernel.warp.columns), set(tuned.kernel.warp.columns)):
        return _better(tuned, trial)
    return _challenge(tuned, pruned, context)


def smoothness(tuned: KernelFit, context: Context) -> KernelFit:
    """Walk toward the Gaussian while that pays; if it never does, toward the exponential."""
    place, best = SMOOTHNESSES.index(tuned.kernel.smoothness[-1]), tuned
    term = len(tuned.kernel.smoothness) - 1
    roughest = 0 if tuned.data.gradients is None else 1  # the exponential has no derivative
    for way in (SMOOTHNESSES[place + 1 :], SMOOTHNESSES[roughest:place][::-1]):
        for order in way:
            kernel = proposals.with_smoothness(best.kernel, term, order)
            trial = tune(kernel, best.data, context, BRIEF, rival=best.target)
            if _better(best, trial) is best:
                break
            best = trial
        if best is not tuned:
            return tune(best.kernel, best.data, context)
    return tuned


def directions(tuned: KernelFit, context: Context) -> KernelFit:
    varying = np.count_nonzero(np.ptp(tuned.data.x, axis=0))
    if varying < 2 or tuned.kernel.directions.size:
        return tuned
    trial = tune(proposals.with_directions(tuned), tuned.data, context, BRIEF, rotate=False)
    can_rotate = trial.kernel.can_rotate
    best = _challenge(tuned, trial.kernel, context) if can_rotate else _better(tuned, trial)
    if best is tuned or len(best.data.groups) == 1:
        return best
    return tune(best.kernel, best.data.cut(best.kernel), context, BRIEF)


def detail(tuned: KernelFit, context: Context) -> KernelFit:
    if len(tuned.kernel.smoothness) > 1:
        return tuned
    return _challenge(tuned, proposals.with_detail(tuned), context)


def warps_after_detail(tuned: KernelFit, context: Context) -> KernelFit:
    """Warps that were lost in the noise may pay once a second term explains it."""
    return local_warps(tuned, context) if len(tuned.kernel.smoothness) > 1 else tuned


def _challenge(current: KernelFit, kernel: Kernel, context: Context) -> KernelFit:
    return _better(current, tune(kernel, current.data, context, rival=current.target))


def _better(current: KernelFit, trial: KernelFit) -> KernelFit:
    return trial if trial.aic < current.target else current

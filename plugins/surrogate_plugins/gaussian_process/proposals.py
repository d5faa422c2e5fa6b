"""Richer kernels to start from, suggested by what a simpler one has learned and missed."""

from typing import cast

import attrs
import numpy as np

from surrogate import Array, Indices, eigenpairs, jacobian_gram
from surrogate_plugins.gaussian_process import matern
from surrogate_plugins.gaussian_process.kernel import Kernel, initial_rates
from surrogate_plugins.gaussian_process.tuning import KernelFit
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import InputWarp

MOST_WARPS = 24
STRAIGHT = 0.01  # of the greatest rate: an input with less acts linearly, or not at all
CROWDED = 0.01  # of an input's range: so near its centre, a sharp warp needs a tenth of the values
LOG_SHARE, LOG_GAPS = 0.73, (0.09, 2.8)  # at the start: p, and the pole's distance from the range
ROTATING_DIRECTIONS = 8
FIXED_DIRECTIONS = 48
RUNS_PER_DIRECTION = 5
GRADIENT_ROWS = 256


def with_observed_rates(kernel: Kernel, data: TuningSet) -> Kernel:
    """Those at which the process has the mean squared gradients that the rows show, over y².

    From equal rates, tuning would sooner shorten a few lengths to nothing than lengthen many.
    """
    squares = np.sum(cast(Array, data.gradients) ** 2, axis=2)
    counts = np.sum(~np.isnan(squares), axis=0)
    unit = -2 * matern.derivatives(kernel.smoothness[0], np.zeros(1), 1)[1] * np.sum(data.y**2)
    shown = np.nansum(squares, axis=0) / np.maximum(counts, 1) * len(data) / (unit + 1e-300)
    rates = np.where(counts, np.log(shown.clip(1e-12, 1e4)) / 2, kernel.log_rates[0])
    return attrs.evolve(
        kernel, log_rates=rates[None], log_gradient_noise=2 * rates + kernel.log_noise
    )


def with_logarithms(tuned: KernelFit) -> Kernel:
    """A logarithm of each of the most relevant inputs, which evens out the prediction's slope.

    The slope of log(1 + b x) weights the rows so that their mean moves by about −2 b var(x).
    """
    columns, first = _unwarped(tuned), tuned.blocks[0]
    mean, x = first.expansion(), first.block.x[:, columns]
    steepness = np.sum(mean.slopes(mean.centres)[..., columns] ** 2, axis=1) + 1e-300
    bends = (x.mean(axis=0) - np.average(x, 0, steepness)) / (2 * x.var(axis=0) + 1e-300)
    gaps = np.clip(LOG_SHARE / (np.abs(bends) + 1e-300) - 0.5, *LOG_GAPS)
    odds = np.full(len(columns), np.log(LOG_SHARE / (1 - LOG_SHARE)))
    poles = 0.5 - np.copysign(0.5 + gaps, bends)
    warp = InputWarp(columns, np.array([odds, poles, np.log(gaps) - 1]))
    return attrs.evolve(tuned.kernel, warp=warp)


def with_local_warps(tuned: KernelFit) -> Kernel:
    """A mild warp of each of the most relevant inputs, centred where the residuals are largest.

    Where they crowd most, it also takes the place of an earlier warp.
    """
    kernel, x = tuned.kernel, tuned.data.x
    errors = np.sum(tuned.held_out[0] ** 2, axis=1)
    columns = np.append(_unwarped(tuned), kernel.warp.columns)
    window = np.bartlett(2 * max(len(x) // 30, 1) + 1)
    parameters, peaks = np.tile([[-1.5], [0.0], [-2.0]], len(columns)), np.zeros(len(columns))
    for number, values in enumerate(x.T[columns]):
        order = np.argsort(values, kind="stable")
        profile = np.convolve(errors[order], window, "same")
        parameters[1, number], peaks[number] = values[order[profile.argmax()]], profile.max()
    old = np.isin(columns, kernel.warp.columns)
    kept = old & (peaks < peaks.max(initial=0))
    parameters[:, kept] = kernel.warp.parameters[:, kept[old]]
    return attrs.evolve(kernel, warp=InputWarp(columns, parameters))


def with_sharp_warps(kernel: Kernel, x: Array) -> Kernel | None:
    """Its warps, as narrow as the gaps between rows that crowd around their centres, if any do.

    Adaptive runs do so at a singularity, which tuning does not reach from a mild warp.
    """
    columns, parameters = kernel.warp.columns, kernel.warp.parameters.copy()
    for number, values in enumerate(x.T[columns]):
        distances = np.sort(np.abs(np.unique(values) - parameters[1, number]))
        tenth = distances[: len(distances) // 10]
        if len(tenth) > 3 and tenth[-1] < CROWDED:
            parameters[[0, 2], number] = 0, np.log(tenth[3])
    if np.array_equal(parameters, kernel.warp.parameters):
        return None
    return attrs.evolve(kernel, warp=InputWarp(columns, parameters))


def _unwarped(tuned: KernelFit) -> Indices:
    """The inputs that may yet get a warp, the most relevant first.

    A warp of one that acts linearly would spoil the trend, by more than a trial can catch up.
    """
    kernel, x = tuned.kernel, tuned.data.x
    continuous = ((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0)
    rates = np.sqrt(kernel.metrics[0].diagonal()) * x.std(axis=0)
    is_curved = rates > STRAIGHT * rates.max()
    columns = np.setdiff1d(np.flatnonzero(continuous & is_curved), kernel.warp.columns)
    order = np.argsort(-rates[columns], kind="stable")
    return columns[order[: MOST_WARPS - len(kernel.warp.columns)]]


def without_idle_warps(tuned: KernelFit, least: float) -> Kernel:
    """Only the warps whose share p differs from 0 by `least` squared standard errors."""
    kernel, warp = tuned.kernel, tuned.kernel.warp
    if tuned.information is None:
        return kernel
    kept = tuned.information[0] * (1 + np.exp(warp.parameters[0])) ** 2 > least
    return attrs.evolve(kernel, warp=InputWarp(warp.columns[kept], warp.parameters[:, kept]))


def with_smoothness(kernel: Kernel, term: int, smoothness: float) -> Kernel:
    """One term rougher or smoother, at about the same lengths."""
    shift = np.log(matern.UNIT_RATE[smoothness] / matern.UNIT_RATE[kernel.smoothness[term]])
    shifts = shift * (np.arange(len(kernel.smoothness)) == term)
    return attrs.evolve(
        kernel,
        smoothness=(*kernel.smoothness[:term], smoothness, *kernel.smoothness[term + 1 :]),
        log_rates=kernel.log_rates + shifts[:, None],
        log_oblique_rates=kernel.log_oblique_rates + shifts[0],
    )


def with_directions(tuned: KernelFit) -> Kernel:
    """The directions in which the prediction changes most (Constantine's active subspace).

    They are given in whitened inputs, where a small difference of two correlated inputs is as
    easy to find as their sum.
    """
    kernel, u = tuned.kernel, tuned.kernel.inputs(tuned.data.x)
    if tuned.data.gradients is not None:
        return _with_observed_directions(tuned)
    variances, axes = eigenpairs(np.cov(u.T))
    present = variances > 1e-12 * variances[0]
    lengths = np.sqrt(np.maximum(variances[present] / variances[0], 1e-8))
    frame, moments = axes[:, present] / lengths, _slope_moments(tuned)
    inverse = axes[:, present] * lengths
    strengths, directions = eigenpairs(inverse.T @ moments @ inverse)
    count = ROTATING_DIRECTIONS if kernel.can_rotate else FIXED_DIRECTIONS
    strengths, directions = strengths[:count], directions[:, :count]
    oblique_rates = np.maximum(strengths / max(strengths[0], 1e-300), 1e-6) ** 0.25
    extent = (u @ frame @ directions * oblique_rates).var(axis=0).sum()
    oblique_rates *= 0.8 * np.sqrt(kernel.embed(u, 0).var(axis=0).sum() / extent)
    rates = kernel.log_rates - 0.7 * (np.arange(len(kernel.smoothness)) == 0)[:, None]
    return attrs.evolve(
        kernel,
        log_rates=rates,
        frame=frame,
        directions=directions,
        log_oblique_rates=np.log(oblique_rates),
    )


def _with_observed_directions(tuned: KernelFit) -> Kernel:
    """A metric in proportion to Σ JᵀJ: its leading directions, and the diagonal of the rest."""
    kernel, (strengths, directions) = tuned.kernel, eigenpairs(_slope_moments(tuned))
    strengths = np.maximum(strengths / max(strengths.sum(), 1e-300), 1e-12) * np.sum(
        kernel.rates[0] ** 2
    )
    most = ROTATING_DIRECTIONS if kernel.can_rotate else FIXED_DIRECTIONS
    # With one for each run, they would explain anything.
    count = min(most, len(tuned.data) // RUNS_PER_DIRECTION + 1, len(strengths) - 1)
    rest = directions[:, count:] ** 2 @ strengths[count:] + 1e-12 * strengths[0]
    rates = np.vstack([np.log(rest) / 2, kernel.log_rates[1:]])
    return attrs.evolve(
        kernel,
        log_rates=rates,
        log_trend=np.minimum(kernel.log_trend, np.log(rest.mean())),
        frame=np.eye(len(rest)),
        directions=directions[:, :count],
        log_oblique_rates=np.log(strengths[:count]) / 2,
        log_gradient_noise=np.minimum(kernel.log_gradient_noise, np.log(rest)),
    )


def _slope_moments(tuned: KernelFit) -> Array:
    """(d, d): Σ JᵀJ over some rows, of their own gradients or else of the prediction's."""
    moments = np.zeros((len(tuned.kernel.frame),) * 2)
    for part in tuned.blocks:
        first = part.block.given
        mean, rows = part.expansion(), slice(first, first + GRADIENT_ROWS // len(tuned.blocks) + 1)
        slopes = mean.slopes(mean.centres[rows])
        if (given := part.block.gradients) is not None:
            given = given[rows].mT / tuned.kernel.warp.slopes(part.block.x[rows])[:, None]
            slopes = np.where(np.isnan(given), slopes, given)
        moments += jacobian_gram(slopes)
    return moments


def with_detail(tuned: KernelFit) -> Kernel:
    """A second, short and rough term, for structure in what the first one takes for noise."""
    kernel = tuned.kernel
    smoothness = 1.5 if kernel.smoothness[0] <= 2.5 else 2.5
    rates = initial_rates(kernel.inputs(tuned.data.x), smoothness) + 1
    return attrs.evolve(
        kernel,
        smoothness=(*kernel.smoothness, smoothness),
        log_rates=np.vstack([kernel.log_rates, rates]),
        log_amplitudes=np.append(kernel.log_amplitudes, kernel.log_noise.clip(-8, -2)),
        log_noise=kernel.log_noise - 1,
    )

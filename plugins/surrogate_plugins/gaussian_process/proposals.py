"""Richer kernels to start from, suggested by what a simpler one has learned and missed."""

import attrs
import numpy as np

from surrogate import Array, Indices
from surrogate_plugins.gaussian_process import matern
from surrogate_plugins.gaussian_process.kernel import Kernel, initial_rates
from surrogate_plugins.gaussian_process.posterior import Expansion
from surrogate_plugins.gaussian_process.problem import Problem
from surrogate_plugins.gaussian_process.tuning import Tuned
from surrogate_plugins.gaussian_process.warp import Warp

MOST_WARPS = 24
END_SHARE = 0.08  # of the rows: trouble among them is put down to the end of the range
SKEWED = 0.1  # the median's distance from an end of the range
TURNING_DIRECTIONS = 8
FIXED_DIRECTIONS = 48
GRADIENT_ROWS = 256
PAIRED = 0.02  # of all rows


def _continuous(x: Array) -> Indices:
    return np.flatnonzero(((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0))


def skew_warp(x: Array) -> Warp:
    """Logarithms for the inputs whose rows crowd at one end of their range."""
    columns = _continuous(x)
    ends = np.round(np.median(x[:, columns], axis=0))
    gaps = np.abs(x[:, columns] - ends)
    crowded = np.flatnonzero(np.median(gaps, axis=0) < SKEWED)[:MOST_WARPS]
    widths = [np.quantile(gap[gap > 0], 0.05) for gap in gaps.T[crowded]]
    bends = np.array([np.full(len(crowded), 3.0), ends[crowded], np.log(widths)])
    return Warp(columns[crowded], bends)


def with_warps(tuned: Tuned) -> Kernel:
    """A mild bend in each of the most relevant inputs, centred where the residuals are largest."""
    kernel, x = tuned.kernel, tuned.problem.x
    columns = np.setdiff1d(_continuous(x), kernel.warp.columns)
    relevance = kernel.rates[0, columns] * x[:, columns].std(axis=0)
    columns = columns[np.argsort(-relevance, kind="stable")][
        : MOST_WARPS - len(kernel.warp.columns)
    ]
    errors = np.sum(tuned.held_out[0] ** 2, axis=1)
    window = np.bartlett(2 * max(len(x) // 30, 1) + 1)
    bends = np.tile([[-1.5], [0.0], [-2.0]], len(columns))
    for number, values in enumerate(x.T[columns]):
        order = np.argsort(values, kind="stable")
        place = np.convolve(errors[order], window, "same").argmax()
        at_an_end = abs(2 * place / (len(x) - 1) - 1) > 1 - 2 * END_SHARE
        bends[1, number] = round(place / len(x)) if at_an_end else values[order[place]]
    warp = Warp(np.append(kernel.warp.columns, columns), np.hstack([kernel.bends, bends]))
    return attrs.evolve(kernel, warp=warp)


def without_idle_warps(tuned: Tuned, least: float) -> Kernel:
    """Only the warps whose share p differs from 0 by `least` squared standard errors."""
    kernel = tuned.kernel
    if tuned.information is None:
        return kernel
    kept = tuned.information[0] * (1 + np.exp(kernel.bends[0])) ** 2 > least
    return attrs.evolve(kernel, warp=Warp(kernel.warp.columns[kept], kernel.bends[:, kept]))


def with_smoothness(kernel: Kernel, term: int, smoothness: float) -> Kernel:
    """One term rougher or smoother, at about the same lengths."""
    shift = np.log(matern.UNIT_RATE[smoothness] / matern.UNIT_RATE[kernel.smoothness[term]])
    shifts = shift * (np.arange(len(kernel.smoothness)) == term)
    return attrs.evolve(
        kernel,
        smoothness=(*kernel.smoothness[:term], smoothness, *kernel.smoothness[term + 1 :]),
        log_rates=kernel.log_rates + shifts[:, None],
        log_reaches=kernel.log_reaches + shifts[0],
    )


def with_directions(tuned: Tuned) -> Kernel:
    """The directions in which the prediction changes most (Constantine's active subspace).

    They are given in whitened inputs, where a small difference of two correlated inputs is as
    easy to find as their sum.
    """
    kernel, u = tuned.kernel, tuned.kernel.inputs(tuned.problem.x)
    variances, axes = np.linalg.eigh(np.cov(u.T))
    present = variances > 1e-12 * variances[-1]
    lengths = np.sqrt(np.maximum(variances[present] / variances[-1], 1e-8))
    frame = axes[:, present] / lengths
    moments = np.zeros((len(frame), len(frame)))
    for part in tuned.factored:
        rows = part.u[: GRADIENT_ROWS // len(tuned.factored) + 1]
        slopes = Expansion(kernel, part.u, part.alpha).slopes(rows).reshape(-1, len(frame))
        moments += slopes.T @ slopes
    inverse = axes[:, present] * lengths
    strengths, directions = np.linalg.eigh(inverse.T @ moments @ inverse)
    count = TURNING_DIRECTIONS if kernel.can_turn else FIXED_DIRECTIONS
    strengths, directions = strengths[::-1][:count], directions[:, ::-1][:, :count]
    reaches = np.maximum(strengths / max(strengths[0], 1e-300), 1e-6) ** 0.25
    extent = (u @ frame @ directions * reaches).var(axis=0).sum()
    reaches *= 0.8 * np.sqrt(kernel.embed(u, 0).var(axis=0).sum() / extent)
    rates = kernel.log_rates - 0.7 * (np.arange(len(kernel.smoothness)) == 0)[:, None]
    return attrs.evolve(
        kernel, log_rates=rates, frame=frame, directions=directions, log_reaches=np.log(reaches)
    )


def with_detail(tuned: Tuned) -> Kernel:
    """A second, short and rough term, for structure in what the first one takes for noise."""
    kernel = tuned.kernel
    smoothness = 1.5 if kernel.smoothness[0] <= 2.5 else 2.5
    rates = initial_rates(kernel.inputs(tuned.problem.x), smoothness) + 1
    return attrs.evolve(
        kernel,
        smoothness=(*kernel.smoothness, smoothness),
        log_rates=np.vstack([kernel.log_rates, rates]),
        log_amplitudes=np.append(kernel.log_amplitudes, kernel.log_noise.clip(-8, -2)),
        log_noise=kernel.log_noise - 1,
    )


def with_outliers(tuned: Tuned, limit: float) -> Problem:
    """Further noise for each row whose squared held-out residual is `limit` times the expected."""
    (residuals, variances), problem = tuned.held_out, tuned.problem
    squares = np.sum(residuals**2, axis=1)
    squares /= max(np.mean(squares / variances), 1e-300)
    return attrs.evolve(problem, slack=squares * (squares > limit * (variances - problem.slack)))


def are_stray(problem: Problem, kernel: Kernel) -> bool:
    """Bad runs are few or scattered. Many loosened rows side by side mark a jump."""
    u, loosened = kernel.inputs(problem.x), np.flatnonzero(problem.slack)
    squares = kernel.squares(u[loosened], kernel.columns(u)[0], 0)
    squares[np.arange(len(loosened)), loosened] = np.inf
    paired = np.count_nonzero(problem.slack[squares.argmin(axis=1)])
    return bool(len(loosened) and paired < PAIRED * len(u))

"""Choosing a shifted logarithm for each output, by a process's likelihood.

The pole and the kernel are improved in turn. One factorisation judges all poles at once, as if
each gave an output of its own.
"""

import numpy as np

from surrogate import Array, Context, beats
from surrogate_plugins.gaussian_process.tuning import BRIEF, KernelFit, evaluate, tune
from surrogate_plugins.warped import OutputWarp

GAPS = np.geomspace(1e-4, 10, 36)  # from the pole to the data, in ranges of the data
FAR_GAP = 1e9  # at which the logarithm is a straight line
FLAT = 1e-9  # the range of an output that is all but constant
MARGIN = 4.0  # in log likelihood
GAIN = 0.1  # of the held-out error
ROUNDS = 5


def learn(tuned: KernelFit, y: Array, context: Context) -> OutputWarp | None:
    """The warp, if one pays. `y` holds the outputs of all rows."""
    data = tuned.data
    extremes = np.array([y.min(axis=0), y.max(axis=0)]) - (y[data.rows] - data.y)[0]  # centred

    def gap(column: int) -> float:
        alone = tuned
        if y.shape[1] > 1:
            alone = tune(tuned.kernel, data.with_outputs(data, lambda y: y[..., [column]]), context)
        return _best_gap(alone, extremes[:, [column]], context)

    gaps = np.array(context.map(gap, range(y.shape[1])))
    return OutputWarp.of(y, gaps) if (gaps != FAR_GAP).any() else None


def _best_gap(plain: KernelFit, extremes: Array, context: Context) -> float:
    """For one output, whose `extremes` are (2, 1). FAR_GAP if no gap is clearly better."""
    data, y = plain.data, plain.data.y
    if np.ptp(y) < FLAT:
        return FAR_GAP
    side = 1.0 if np.mean(y**3) > 0 else -1.0  # that of the short tail

    def likeliest(tuned: KernelFit, gaps: Array) -> float:
        warp = OutputWarp.of(extremes, gaps)
        forms = evaluate(tuned.kernel, data.warped(warp, y), context).quadratic_forms
        losses = data.observations * np.log(forms) / 2 + data.counts @ np.log(warp.slopes(y))
        return float(gaps[losses.argmin()])

    tuned, loss = plain, plain.aic
    for _ in range(ROUNDS):
        gap = likeliest(tuned, side * GAPS)
        gap = likeliest(tuned, gap * (GAPS[1] / GAPS[0]) ** np.linspace(-1, 1, len(GAPS)))
        warp = OutputWarp.of(extremes, np.array([gap]))
        tuned = tune(tuned.kernel, data.warped(warp, y), context, BRIEF)
        before, loss = loss, tuned.aic + float(data.counts @ np.log(warp.slopes(y)[:, 0]))
        if before - loss < tuned.least_gain:
            break
    # Noise that grows with the output also favours a logarithm, but predictions gain nothing.
    errors = np.abs(warp.invert(warp(y) - tuned.held_out[0]) - y)[:, 0]
    pays = beats(errors, np.abs(plain.held_out[0][:, 0]), data.weights, gain=GAIN, sigmas=0)
    return gap if pays and loss < plain.aic - MARGIN else FAR_GAP

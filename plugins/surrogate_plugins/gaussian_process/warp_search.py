"""Choosing the warps of inputs and outputs by a process's likelihood, for the plugin `warped`."""

import numpy as np

from surrogate import Array, Context, Samples, beats
from surrogate_plugins.gaussian_process import proposals, stages
from surrogate_plugins.gaussian_process.tuning import KernelFit, tune
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import InputWarp, OutputWarp

SIGNIFICANT = 4.0  # squared standard errors: a needless warp spoils a polynomial
GAPS = (
    2.0,
    0.7,
    0.25,
    0.09,
    0.03,
    0.01,
)  # from the logarithm's pole to the data, in ranges of the data
FAR_GAP = 1e9  # at which the logarithm is a straight line
FLAT = 1e-9  # the range of an output that is all but constant
OBSERVATIONS = 400  # where there are gradients
MARGIN = 4.0  # in log likelihood
GAIN = 0.1  # of the held-out error


def learn_warps(
    samples: Samples, rows: int, context: Context, *, inputs: bool, outputs: bool
) -> tuple[InputWarp, OutputWarp | None]:
    """Warp the inputs, then the outputs, and then the inputs again for the warped outputs."""
    few = samples.head(rows)
    if len(few) < stages.LEAST_ROWS or not (inputs or outputs) or not few.y.any():
        return InputWarp.identity(), None
    data = TuningSet.of(few).head(rows, OBSERVATIONS).sketched()
    tuned = stages.warps(stages.lengths(data, 2.5, True, context), context)
    output_warp = _learn_output_warp(tuned, samples, few, context) if outputs else None
    if not inputs:
        return InputWarp.identity(), output_warp
    if output_warp:
        data = tuned.data.warped(output_warp, few.y[data.rows])
        tuned = stages.warps(tune(tuned.kernel, data, context, 6), context)
    return proposals.without_idle_warps(tuned, SIGNIFICANT).warp, output_warp


def _learn_output_warp(
    tuned: KernelFit, samples: Samples, few: Samples, context: Context
) -> OutputWarp | None:
    data = tuned.data.take(slice(stages.PILOT_ROWS))
    extremes = np.array([samples.y.min(axis=0), samples.y.max(axis=0)])
    extremes -= (few.y[data.rows] - data.y)[0]  # as the tuning set's are centred

    def gap(column: int) -> float:
        alone = data.with_outputs(data, lambda y: y[..., [column]])
        return _best_gap(tune(tuned.kernel, alone, context, 6), extremes[:, [column]], context)

    gaps = np.array(context.map(gap, range(samples.y.shape[1])))
    return OutputWarp.of(samples.y, gaps) if (gaps != FAR_GAP).any() else None


def _best_gap(tuned: KernelFit, extremes: Array, context: Context) -> float:
    """For one output: the likeliest gap, or FAR_GAP if none is clearly better.

    The pole goes on the side of the short tail, and comes nearer while that pays. `extremes` is
    (2, 1), the range of all rows.
    """
    if np.ptp(tuned.data.y) < FLAT:
        return FAR_GAP
    y, errors = tuned.data.y, [np.abs(tuned.held_out[0][:, 0])]
    side, kernel, scores = 1.0 if np.mean(y**3) > 0 else -1.0, tuned.kernel, [tuned.aic]

    for gap in GAPS:
        warp = OutputWarp.of(extremes, np.array([side * gap]))
        warped = warp(y)
        trial = tune(kernel, tuned.data.warped(warp, y), context, 4)
        kernel = trial.kernel
        scores.append(
            trial.aic + float((tuned.data.counts[:, None] * np.log(warp.slopes(y))).sum())
        )
        errors.append(np.abs(warp.invert(warped - trial.held_out[0]) - y)[:, 0])
        if scores[-1] > scores[-2]:
            break
    best = int(np.argmin(scores))
    # Noise that grows with the output also favours a logarithm, but predictions gain nothing.
    pays = beats(errors[best], errors[0], tuned.data.weights, gain=GAIN, sigmas=0)
    if scores[best] > scores[0] - MARGIN or not pays:
        return FAR_GAP
    gap = GAPS[best - 1]
    if 1 < best < len(scores) - 1:  # the vertex of the parabola through three scores
        before, at, after = scores[best - 1 : best + 2]
        gap *= (GAPS[best] / gap) ** ((before - after) / (2 * (before - 2 * at + after) + 1e-300))
    return side * gap

"""Finding the rows that their neighbours contradict, and fitting without them."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from surrogate import Context, Fit, Indices, Mask, Samples
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.stages import LEAST_ROWS, Stage
from surrogate_plugins.gaussian_process.tuning import BRIEF, KernelFit, evaluate, tune
from surrogate_plugins.gaussian_process.tuning_set import TuningSet

ROUNDS = 6
ROUND_GAIN, GAIN = 0.04, 0.2  # of the error: of one round, and of all
SUSPECT, GROSS = 4.0, 16.0  # squared standard deviations
PAIRED = 0.02  # of all rows


def around(stages: Sequence[Stage], tuned: KernelFit, context: Context) -> KernelFit:
    """The `stages`, and then `downweight`; or in the other order, if only that finds outliers.

    The rows on a peak contradict a plain kernel too, but a rich one can bend to a failed run.
    """

    def shaped(fit: KernelFit) -> KernelFit:
        for stage in stages:
            fit = (
                fit if context.is_late or fit.is_within(context.tolerance) else stage(fit, context)
            )
        return fit

    late = downweight(shaped(tuned), context)
    if late.data.outlier_noise.any() or (early := downweight(tuned, context)) is tuned:
        return late
    return early if shaped(early).improves_on(late, GAIN, early.data.outlier_noise == 0) else late


def downweight(tuned: KernelFit, context: Context) -> KernelFit:
    """Give rows with gross held-out residuals more noise, if the others' error falls by a fifth.

    Outliers mask each other, so all suspects get it for a few rounds, and then only those that
    remain gross. A small gain is no evidence, since the held-out rows took part in the choice.
    """
    best = tuned
    for _ in range(ROUNDS):
        downweighted = _with_outliers(best, SUSPECT)
        trial = evaluate(best.kernel, downweighted, context, best.effective_parameters)
        if not trial.improves_on(best, ROUND_GAIN):
            break
        best = tune(trial.kernel, downweighted, context, BRIEF)
    gross = _with_outliers(best, GROSS)
    if best is tuned or not _are_isolated(gross, best.kernel):
        return tuned
    best = tune(best.kernel, gross, context, BRIEF)
    return best if best.improves_on(tuned, GAIN, gross.outlier_noise == 0) else tuned


def among_all(tuned: KernelFit, samples: Samples, most: int, context: Context) -> Mask:
    """The outliers of the tuning rows, and those of later `samples`, up to the `most`."""
    found, data, start = np.zeros(len(samples), bool), tuned.data, 0
    while True:
        found[start + data.rows] = data.outlier_noise > 0
        start += data.rows[-1] + 1
        if min(len(samples), most) - start < LEAST_ROWS:
            return found
        data = TuningSet.of(samples.take(slice(start, None))).sketched().cut(tuned.kernel)
        for limit in [SUSPECT] * ROUNDS + [GROSS]:
            data = _with_outliers(evaluate(tuned.kernel, data, context), limit)


def without(samples: Samples, outliers: Indices) -> Samples:
    return samples.take(np.delete(np.arange(len(samples)), outliers)) if len(outliers) else samples


def fit_without(fit_rows: Callable[[Samples], Fit], samples: Samples, outliers: Indices) -> Fit:
    """Of the other rows. An outlier is let back in if it is predicted as well as one of those."""
    if not len(outliers):
        return fit_rows(samples)
    kept = np.delete(np.arange(len(samples)), outliers)
    for is_last in (False, True):
        fit, x = fit_rows(rows := samples.take(kept)), samples.x[outliers]
        residuals = np.vstack([fit.residuals, samples.y[outliers] - fit.model.predict(x)])
        spread = np.append(fit.held_out_spread(rows), fit.model.spread(x))
        usual, scores = np.split(np.linalg.norm(residuals, axis=1) / spread, [len(kept)])
        if is_last or not (is_usual := scores < usual.max()).any():
            break
        kept, outliers = np.append(kept, outliers[is_usual]), outliers[~is_usual]
    order = np.argsort(np.append(kept, outliers))
    return attrs.evolve(fit, residuals=residuals[order], spread=spread[order])


def _with_outliers(tuned: KernelFit, limit: float) -> TuningSet:
    """Further noise for each row whose squared held-out residual is `limit` times the expected."""
    (residuals, variances), data = tuned.held_out, tuned.data
    squares = np.sum(residuals**2, axis=1)
    squares /= max(np.mean(squares / variances), 1e-300)
    outlying = squares > limit * (variances - data.outlier_noise)
    return attrs.evolve(data, outlier_noise=squares * outlying)


def _are_isolated(data: TuningSet, kernel: Kernel) -> bool:
    """Bad runs are few or scattered. Many rows far off side by side mark a jump.

    A good row beside a bad one may be a little off. Of k bad rows in n, k² / n pair by chance.
    """
    is_far = data.outlier_noise > data.outlier_noise.mean()
    u, downweighted = kernel.inputs(data.x), np.flatnonzero(is_far)
    squares = kernel.squares(u[downweighted], kernel.columns(u)[0], 0)
    squares[np.arange(len(downweighted)), downweighted] = np.inf
    paired = np.count_nonzero(is_far[squares.argmin(axis=1)]) - len(downweighted) ** 2 / len(u)
    return bool(len(downweighted) and paired < PAIRED * len(u))

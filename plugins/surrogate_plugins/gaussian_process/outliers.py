"""Finding the rows that their neighbours contradict, and fitting without them."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from surrogate import Context, Fit, Indices, Mask, Samples
from surrogate_plugins.gaussian_process.stages import LEAST_ROWS, Stage
from surrogate_plugins.gaussian_process.tuning import BRIEF, KernelFit, evaluate, tune
from surrogate_plugins.gaussian_process.tuning_set import TuningSet

ROUNDS = 6
ROUND_GAIN, GAIN = 0.04, 0.2  # of the error: of one round, and of all
SUSPECT, GROSS = 4.0, 16.0  # squared standard deviations
NEIGHBOURS = 3
CROWDED, SCATTER = 0.7, 0.2  # of the crowding: its limit, and what chance adds for one outlier


def around(
    stages: Sequence[Stage], runs_fail: bool, tuned: KernelFit, context: Context
) -> KernelFit:
    """The `stages`, and then the search for outliers; or the reverse, if only that finds some.

    The rows on a peak contradict a plain kernel too, but a rich one can bend to a failed run.
    Unless it is known that `runs_fail`, outliers must not lie where the errors crowd.
    """

    def shaped(fit: KernelFit) -> KernelFit:
        for stage in stages:
            is_done = context.is_late or fit.is_within(context.tolerance)
            fit = fit if is_done else stage(fit, context)
        return fit

    def with_outliers(fit: KernelFit, fewest_judged: int) -> KernelFit | None:
        if (found := _downweight(fit, context)) is None:
            return None
        count = np.count_nonzero(found.data.outlier_noise)
        is_crowded = _crowding(found) > CROWDED + SCATTER / count**0.5
        return None if is_crowded and not runs_fail and count >= fewest_judged else found

    if late := with_outliers(rich := shaped(tuned), 2):
        return late
    early = None if rich is tuned or context.is_late else with_outliers(tuned, 1)
    pays = early and shaped(early).improves_on(rich, GAIN, early.data.outlier_noise == 0)
    return early if early and pays else rich


def _downweight(tuned: KernelFit, context: Context) -> KernelFit | None:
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
    if best is tuned or not gross.outlier_noise.any():
        return None
    best = tune(best.kernel, gross, context, BRIEF)
    return best if best.improves_on(tuned, GAIN, gross.outlier_noise == 0) else None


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


def _crowding(tuned: KernelFit) -> float:
    """The mean rank, from 0 to 1, of the errors of the outliers' neighbours.

    It is about 1/2 for runs that fail anywhere, and near 1 for those at a jump or on a peak.
    """
    kernel, is_out = tuned.kernel, tuned.data.outlier_noise > 0
    u, errors = kernel.inputs(tuned.data.x), tuned.errors[~is_out]
    squares = kernel.squares(u[is_out], kernel.columns(u[~is_out])[0], 0)
    ranks = (errors.argsort().argsort() + 0.5) / len(errors)
    return float(ranks[squares.argsort(axis=1)[:, :NEIGHBOURS]].mean())

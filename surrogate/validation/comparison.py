"""The one test of whether a fit beats another, and the correction of tuned fits' optimism."""

import math

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Fit
from surrogate.core.numerics import ROUNDING
from surrogate.core.samples import Samples

TUNING, MOST_TUNING = 2.0, 1.0
NOISE_RATIO, NOISE_LEVEL, FASTEST = 0.6, 0.25, 2.5
TRAINING_ROWS = 200


def beats(
    losses: Array, others: Array, weights: Array, *, gain: float = 0.0, sigmas: float = 2.0
) -> bool:
    """A paired test: are the held-out `losses` lower than the `others` on the same rows?

    With dᵢ = wᵢ ((1 − gain) oᵢ − lᵢ), it asks that Σ d exceed `sigmas` standard errors, ‖d − d̄‖.
    """
    differences = weights * ((1 - gain) * others - losses)
    centred = differences - weights * differences.sum() / weights.sum()
    return bool(differences.sum() > sigmas * np.linalg.norm(centred))


def optimism(fit: Fit, samples: Samples) -> float:
    """The expected error on new runs, over the held-out one: exp((2 + α / 2) p / n) s^α.

    On a learning curve n^(−α), models that saw a share s of the n rows err more by s^(−α).
    Tuning p parameters on the rows flatters them by exp(p / n), as Akaike argued, and more where
    the curve is steep. Noise does not fall with more rows, so α is 0 unless the median held-out
    error e is both small and far above the training error t: the least of 2.5, log(0.25 / e) / 2
    and 2 log(0.6 e / t).
    """
    if fit.training_share == 1 and not fit.effective_parameters:
        return 1.0
    few, rate = samples.head(TRAINING_ROWS), 0.0
    if not fit.projects:
        misses = fit.residuals[: len(few)], few.y - fit.model.predict(few.x)
        held_out, training = (np.median(np.linalg.norm(r, axis=1)) + ROUNDING for r in misses)
        rates = (
            2 * math.log(NOISE_RATIO * held_out / training),
            math.log(NOISE_LEVEL / held_out) / 2,
        )
        rate = max(min(*rates, FASTEST), 0)
    tuning = min((TUNING + rate / 2) * fit.effective_parameters / len(samples), MOST_TUNING)
    return float(math.exp(tuning) * fit.training_share**rate)

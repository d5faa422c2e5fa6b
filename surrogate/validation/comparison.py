"""The one test of whether a fit beats another, and the correction of tuned fits' optimism."""

import math

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples

MEDIAN_ROWS = 2000
TUNING, MOST_TUNING = 1.5, 0.6
RATE, NO_RATE, FASTEST = 0.45, 0.2, 2.5  # α = 0.45 log(0.2 / the median error), from 0 to 2.5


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
    """The expected error on new runs, over the held-out one: exp(1.5 (1 + α) p / n) s^α.

    On a learning curve n^(−α), models that saw a share s of the n rows err more by s^(−α). The
    rate α shows in how small the error is. Tuning p parameters on the rows flatters them by
    exp(p / n), as Akaike argued, and is worth p more rows. The 1.5 is for choices not in p.
    """
    if fit.training_share == 1 and not fit.effective_parameters:
        return 1.0
    error = math.sqrt(float(np.median(fit.squared_errors()[:MEDIAN_ROWS]))) + 1e-16
    rate = min(max(RATE * math.log(NO_RATE / error), 0), FASTEST)
    tuning = min(TUNING * (1 + rate) * fit.effective_parameters / len(samples), MOST_TUNING)
    return float(math.exp(tuning) * fit.training_share**rate)

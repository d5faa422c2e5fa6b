"""The one test of whether a fit beats another, and the correction of tuned fits' optimism."""

import math

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples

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
    """The expected error on new runs, over the held-out one: exp(1.5 p / n) s^α.

    By Akaike's argument, p parameters that were tuned on the n rows flatter the residuals by
    exp(p / n). The 1.5 is for choices that p does not count. A model that saw only a share s of
    the rows errs more, by a learning curve n^(−α) whose rate shows in how small its error is.
    """
    tuning = math.exp(min(TUNING * fit.effective_parameters / len(samples), MOST_TUNING))
    if fit.training_share == 1:
        return tuning
    error = math.sqrt(float(np.median(fit.squared_errors()))) + 1e-16
    rate = min(max(RATE * math.log(NO_RATE / error), 0), FASTEST)
    return float(tuning * fit.training_share**rate)

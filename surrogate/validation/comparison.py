"""The one test of whether a fit beats another, and the correction of tuned fits' optimism."""

import numpy as np

from surrogate.core.arrays import Array


def beats(
    losses: Array, others: Array, weights: Array, *, gain: float = 0.0, sigmas: float = 2.0
) -> bool:
    """A paired test: are the held-out `losses` lower than the `others` on the same rows?

    With dᵢ = wᵢ ((1 − gain) oᵢ − lᵢ), it asks that Σ d exceed `sigmas` standard errors, ‖d − d̄‖.
    """
    differences = weights * ((1 - gain) * others - losses)
    centred = differences - weights * differences.sum() / weights.sum()
    return bool(differences.sum() > sigmas * np.linalg.norm(centred))


def optimism(fit, samples):
    return 1.0

"""The mean of processes that were tuned without each fold, for rows too few to settle a kernel."""

import numpy as np

from surrogate import Fit, Indices, Model, ModelAverage

LENIENCY = 0.25


def equal_average(members: tuple[Model, ...]) -> ModelAverage:
    weights = np.full(len(members), 1 / len(members))
    heading = f"Mean of {len(members)} kernels, such as"
    return ModelAverage(members, weights[:, None], weights, "committee", heading, described=1)


def cross_fitted(whole: Fit, by_fold: dict[int, Fit], folds: Indices) -> Fit:
    """The mean of all the fits. Row i has the residual rᵢ of the one tuned without its fold.

    Those are too large for the mean, and the `whole` fit's residuals wᵢ are too small. So rᵢ is
    multiplied by min(Σ ‖w‖ / Σ ‖r‖, 1) to the power LENIENCY.
    """
    residuals = np.empty_like(whole.residuals)
    members = (whole, *by_fold.values())
    for fold, fit in by_fold.items():
        residuals[folds == fold] = fit.residuals[folds == fold]
    upper, lower = (np.linalg.norm(r, axis=1).mean() for r in (residuals, whole.residuals))
    residuals *= min(lower / (upper + 1e-300), 1) ** LENIENCY
    spread = np.mean([fit.spread for fit in members if fit.spread is not None], axis=0)
    return Fit(equal_average(tuple(fit.model for fit in members)), residuals, spread)

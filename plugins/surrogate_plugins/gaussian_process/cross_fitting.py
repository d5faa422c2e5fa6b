"""The mean of processes that were tuned without each fold, for rows too few to settle a kernel."""

import numpy as np

from surrogate import Fit, Indices, Model, ModelAverage


def equal_average(members: tuple[Model, ...]) -> ModelAverage:
    weights = np.full(len(members), 1 / len(members))
    heading = f"Mean of {len(members)} kernels, such as"
    return ModelAverage(members, weights[:, None], weights, "committee", heading, described=1)


def cross_fitted(whole: Fit, by_fold: dict[int, Fit], folds: Indices) -> Fit:
    """The mean of all the fits. Each row has its residual under the one tuned without its fold."""
    residuals = np.empty_like(whole.residuals)
    members = (whole, *by_fold.values())
    for fold, fit in by_fold.items():
        residuals[folds == fold] = fit.residuals[folds == fold]
    spread = np.mean([fit.spread for fit in members if fit.spread is not None], axis=0)
    model = equal_average(tuple(fit.model for fit in members))
    # Only the kernel missed a fold. The conditioning missed just the row, so that counts less.
    return Fit(model, residuals, spread, training_share=1 - 0.75 / len(by_fold))

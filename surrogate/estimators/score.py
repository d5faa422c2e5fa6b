"""The score by which scikit-learn compares regressors."""

from typing import Any

import numpy as np

from surrogate.core.arrays import Array


def r_squared(true: Array, predicted: Array, sample_weight: Any) -> float:
    """1 − Σ w (y − ŷ)² / Σ w (y − ȳ)², averaged over the columns, (n, m). NaN is left out."""
    known = np.isfinite(true - predicted)
    weights = known * (1.0 if sample_weight is None else np.c_[sample_weight])
    true, predicted, weights = (
        np.where(known, each, 0)[:, known.any(axis=0)] for each in (true, predicted, weights)
    )
    mean = np.average(true, axis=0, weights=weights)
    missed, total = (np.sum(weights * (true - each) ** 2, axis=0) for each in (predicted, mean))
    return float(np.mean(1 - np.divide(missed, total, out=np.sign(missed), where=total > 0)))

"""Shrinking a network toward a plane and the mean, which few or noisy rows support better."""

import numpy as np

from surrogate import Array, Samples

RIDGE = 1e-6  # of the mean variance of an input


def shrink(samples: Samples, inputs: Array, residuals: Array) -> tuple[float, Array, Array]:
    """For α network + β plane + (1 − α − β) mean, with the weights of least held-out error.

    Returns α, the other two terms as one matrix on the `inputs`, (d + 1, m), and the residuals.
    """
    from scipy.optimize import nnls

    y, weights, planar = samples.y, samples.weights, np.zeros_like(samples.y)
    for fold in np.unique(samples.folds):
        if not (held := samples.folds == fold).all():
            planar[held] = inputs[held] @ _plane(inputs[~held], y[~held], weights[~held])
    mean, roots = np.average(y, axis=0, weights=weights), np.sqrt(weights)[:, None]
    terms = np.stack([y - residuals - mean, planar - mean], axis=-1)
    shares = nnls((roots[..., None] * terms).reshape(-1, 2), (roots * (y - mean)).ravel())[0]
    shares /= max(shares.sum(), 1)
    trend = shares[1] * _plane(inputs, y, weights)
    trend[-1] += (1 - shares.sum()) * mean
    return float(shares[0]), trend, y - mean - terms @ shares


def _plane(inputs: Array, y: Array, weights: Array) -> Array:
    """Weighted least squares. The last column of the inputs is ones, and is not penalised."""
    shares = weights / weights.sum()
    centre, mean = shares @ inputs[:, :-1], shares @ y
    x = inputs[:, :-1] - centre
    gram = x.T * shares @ x
    gram += (RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    slopes = np.linalg.solve(gram, x.T * shares @ (y - mean))
    return np.vstack([slopes, mean - centre @ slopes])

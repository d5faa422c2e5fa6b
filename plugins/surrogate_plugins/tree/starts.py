"""Initial labels for EM. The slide "Obstacles no longer in the way" names the first two."""

import numpy as np

from surrogate import Array, Fit, Samples
from surrogate_plugins.tree.children import misfit
from surrogate_plugins.tree.cut import Threshold, best_cut

STARTS = ("kmeans", "responsibility", "inputs")
STEPS = 8  # of the power method, and of Lloyd's
CUT_ROWS = 2000


def propose(name: str, samples: Samples, fit: Fit, min_rows: int) -> Array:
    """Labels (n,) of 0 and 1 by the start `name`, given a leaf's `fit`."""
    if name == "kmeans":
        return _two_means(samples.y, samples.weights)
    if name == "responsibility":
        missed = leading_coordinate(misfit(fit, samples), samples.weights)
        return _two_means(missed[:, None], samples.weights)
    cut = signed_cut(samples.head(CUT_ROWS), fit.residuals[:CUT_ROWS], min_rows)
    return (cut.log_odds(samples.x) > 0) * 1.0


def leading_coordinate(values: Array, weights: Array) -> Array:
    """(n, m) -> (n,): along the direction of the greatest mean square, by the power method."""
    direction = values[np.argmax(weights * np.einsum("nm,nm->n", values, values))]
    for _ in range(STEPS):
        direction = (weights * (values @ direction)) @ values
        direction /= np.linalg.norm(direction) or 1
    along: Array = values @ direction
    return along


def _two_means(values: Array, weights: Array) -> Array:
    """(n, m) -> (n,): Lloyd's algorithm, from the halves along the principal axis."""
    y = values - weights @ values / weights.sum()
    labels = leading_coordinate(y, weights) > 0
    for _ in range(STEPS):
        if labels.all() or not labels.any():
            break
        sides = weights * [~labels, labels]
        low, high = sides @ y / sides.sum(axis=1, keepdims=True)
        previous, labels = labels, y @ (high - low) > (high @ high - low @ low) / 2
        if np.array_equal(labels, previous):
            break
    return labels * 1.0


def signed_cut(samples: Samples, residuals: Array, min_rows: int) -> Threshold:
    """The cut that best separates the prediction errors along their leading direction."""
    return best_cut(samples, leading_coordinate(residuals, samples.weights), _explained, min_rows)


def _explained(low_weight: Array, low: Array, high_weight: Array, high: Array) -> Array:
    """Σ (Σ w v)² / Σ w over both sides: the sum of squares that two means explain."""
    return low**2 / low_weight + high**2 / high_weight

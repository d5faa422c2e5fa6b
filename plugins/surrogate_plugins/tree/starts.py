"""Initial labels for EM. The slide "Obstacles no longer in the way" names the first two."""

from collections.abc import Iterator

import attrs
import numpy as np

from surrogate import Array, Fit, Samples
from surrogate_plugins.tree.cut import best_cut

STARTS = ("kmeans", "responsibility", "inputs")
POWER_STEPS = 8
LLOYD_STEPS = 10
CUT_ROWS = 2000
ERROR_FLOOR = 1e-6  # of the mean squared error: smaller ones all count as none


def propose(
    name: str, samples: Samples, fit: Fit, residuals: Array, min_rows: int
) -> Iterator[Array]:
    """Labels (n,) of 0 and 1 by the start `name`, given a leaf's `fit` and `residuals`."""
    if name == "kmeans":
        yield _two_means(samples.y, samples.weights)
    elif name == "responsibility":
        yield _two_means(_leading_coordinate(residuals, samples.weights)[:, None], samples.weights)
    else:
        yield from _cuts(samples, fit, min_rows)


def bimodality(values: Array, weights: Array) -> float:
    """The share of the variance along the principal axis that two clusters explain."""
    shares = weights / weights.sum()
    along = _leading_coordinate(values - shares @ values, shares)
    high = shares * _two_means(along[:, None], shares)
    total = high.sum() * (1 - high.sum()) * (shares @ along**2)
    return float((high @ along) ** 2 / total) if total > 0 else 0.0


def _leading_coordinate(values: Array, weights: Array) -> Array:
    """(n, m) -> (n,): along the direction of the greatest mean square, by the power method."""
    direction = values[np.argmax(weights * np.einsum("nm,nm->n", values, values))]
    for _ in range(POWER_STEPS):
        direction = (weights * (values @ direction)) @ values
        direction /= np.linalg.norm(direction) or 1
    along: Array = values @ direction
    return along


def _two_means(values: Array, weights: Array) -> Array:
    """(n, m) -> (n,): Lloyd's algorithm, from the halves along the principal axis."""
    y = values - weights @ values / weights.sum()
    labels = _leading_coordinate(y, weights) > 0
    for _ in range(LLOYD_STEPS):
        if labels.all() or not labels.any():
            break
        sides = weights * [~labels, labels]
        low, high = sides @ y / sides.sum(axis=1, keepdims=True)
        previous, labels = labels, y @ (high - low) > (high @ high - low @ low) / 2
        if np.array_equal(labels, previous):
            break
    return labels * 1.0


def _cuts(samples: Samples, fit: Fit, min_rows: int) -> Iterator[Array]:
    """The cuts that most reduce the impurity of the prediction error: its sign, and its size."""
    rows, residuals = samples.head(CUT_ROWS), fit.residuals[:CUT_ROWS]
    signed = _leading_coordinate(residuals, rows.weights)
    yield (best_cut(rows, signed, _explained, min_rows).log_odds(samples.x) > 0) * 1.0
    if fit.projects:
        return
    squares = np.sum(residuals**2, axis=1)
    squares += ERROR_FLOOR * squares.mean() + np.finfo(float).tiny
    edge = best_cut(rows, squares, _likelihood, min_rows)
    yield (edge.log_odds(samples.x) > 0) * 1.0
    # That cut runs along the edge of a singularity. This one runs through it.
    across = rows.replace(x=rows.x[:, [edge.column]])
    middle = attrs.evolve(best_cut(across, squares, _balance, min_rows), column=edge.column)
    yield (middle.log_odds(samples.x) > 0) * 1.0


def _explained(low_weight: Array, low: Array, high_weight: Array, high: Array) -> Array:
    """Σ (Σ w v)² / Σ w over both sides: the sum of squares that two means explain."""
    return low**2 / low_weight + high**2 / high_weight


def _likelihood(low_weight: Array, low: Array, high_weight: Array, high: Array) -> Array:
    """-Σ W log(S / W) over both sides, for errors with a variance S / W on each."""
    logs: Array = low_weight * np.log(low / low_weight)
    logs += high_weight * np.log(high / high_weight)
    return -logs


def _balance(low_weight: Array, low: Array, high_weight: Array, high: Array) -> Array:
    return np.minimum(low, high)

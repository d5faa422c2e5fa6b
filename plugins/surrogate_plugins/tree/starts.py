"""First guesses at which rows belong together, from which EM sets out."""

from collections.abc import Iterator
from typing import final

import attrs
import numpy as np

from surrogate import Array, Fit, Samples
from surrogate_plugins.tree.children import misses
from surrogate_plugins.tree.cut import best_cut

STARTS = ("kmeans", "responsibility", "inputs")
POWER_STEPS = 8
LLOYD_STEPS = 10
CUT_ROWS = 2000
FAINT = 1e-6  # of the mean squared error: smaller ones all count as none


@final
@attrs.frozen(eq=False)
class Start:
    name: str
    labels: Array  # (n,), 0 or 1
    stakes: Array | None = None  # (n,), where only some labels are to be trusted: how far


def propose(names: tuple[str, ...], samples: Samples, fit: Fit, min_rows: int) -> Iterator[Start]:
    """The starts of these names, for a leaf of this `fit`."""
    if "kmeans" in names:
        yield Start("kmeans", _two_means(samples))
    if "responsibility" in names:
        predicts = fit.losses is None
        missed = fit.residuals if predicts else misses(fit, samples)
        along = _leading_coordinate(missed, samples.weights)
        # A smooth model misses upwards on one side of a jump, and downwards on the other.
        yield Start("responsibility", (along > 0) * 1.0, along**2 if predicts else None)
    if "inputs" in names:
        for labels in _cuts(samples, fit, min_rows):
            yield Start("inputs", labels)


def _leading_coordinate(values: Array, weights: Array) -> Array:
    """(n, m) -> (n,): along the direction of the greatest mean square, by the power method."""
    direction = values[np.argmax(weights * np.einsum("nm,nm->n", values, values))]
    for _ in range(POWER_STEPS):
        direction = (weights * (values @ direction)) @ values
        direction /= np.linalg.norm(direction) or 1
    return values @ direction


def _two_means(samples: Samples) -> Array:
    """Lloyd's algorithm on the outputs, from the halves along their principal axis."""
    weights = samples.weights
    y = samples.y - weights @ samples.y / weights.sum()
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
    if fit.losses is not None:
        return
    squares = np.sum(residuals**2, axis=1)
    squares += FAINT * squares.mean() + np.finfo(float).tiny
    edge = best_cut(rows, squares, _likelihood, min_rows)
    yield (edge.log_odds(samples.x) > 0) * 1.0
    # That cut runs along the edge of a singularity. This one runs through it.
    across = rows.replace(x=rows.x[:, [edge.column]])
    middle = attrs.evolve(best_cut(across, squares, _balance, min_rows), column=edge.column)
    yield (middle.log_odds(samples.x) > 0) * 1.0


def _explained(low_weight: Array, low: Array, high_weight: Array, high: Array) -> Array:
    """The sum of squares that a mean on either side accounts for."""
    return low**2 / low_weight + high**2 / high_weight


def _likelihood(low_weight: Array, low: Array, high_weight: Array, high: Array) -> Array:
    """Of errors with a variance of their own on either side."""
    logs: Array = low_weight * np.log(low / low_weight)
    logs += high_weight * np.log(high / high_weight)
    return -logs


def _balance(low_weight: Array, low: Array, high_weight: Array, high: Array) -> Array:
    return np.minimum(low, high)

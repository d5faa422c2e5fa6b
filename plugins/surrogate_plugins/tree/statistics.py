"""A split's figures, from the slides "MCR bound" and "Heat Conduction…: Discussion"."""

import numpy as np

from surrogate import Array, Fit, Gate, Samples
from surrogate_plugins.tree.children import Children
from surrogate_plugins.tree.fits import Split, sigma
from surrogate_plugins.tree.model import SplitRecord, sigmoid

GRADIENT_ROWS = 256


def record_split(
    start: str, split: Split, parent: Fit, children: Children, samples: Samples
) -> SplitRecord:
    """A row's right child is the one with the smaller held-out error."""
    shares, high = samples.weights / samples.weights.sum(), split.log_odds > 0
    errors = np.array([child.squared_errors(samples) for child in children])
    routed, right, wrong = np.where(high, errors[1], errors[0]), errors.min(0), errors.max(0)
    before = sigma(parent, samples)
    return SplitRecord(
        rows=len(samples),
        sigma=before,
        sigma_ratio=float(np.sqrt(shares @ routed + samples.layout.left_out)) / before,
        mcr=float(shares @ (routed > right)),
        mcr_bound=mcr_bound(parent.error(samples), float(shares @ right), float(shares @ wrong)),
        input_weights=input_weights(split.gate, samples.head(GRADIENT_ROWS)),
        start=start,
    )


def mcr_bound(parent: float, right: float, wrong: float) -> float:
    """The misclassification rate up to which a split pays, if the misrouted rows are typical.

    The arguments are mean squared errors: under the parent, the right child and the wrong child.
    """
    return float(np.clip((parent - right) / (wrong - right), 0, 1)) if wrong > right else 0.0


def input_weights(gate: Gate, samples: Samples) -> Array:
    """(d,): each input's share in the slope of the log-odds, per standard deviation.

    The slope is averaged where the gate is undecided, since only there does it route anything.
    """
    high = sigmoid(gate.calibrated_log_odds(samples.x))
    weights = samples.weights * (high * (1 - high) + 1e-12)
    slopes: Array = weights @ np.abs(gate.gradient(samples.x)) * samples.x.std(axis=0)
    return slopes / slopes.sum() if slopes.any() else slopes

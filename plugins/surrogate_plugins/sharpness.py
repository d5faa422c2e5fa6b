"""Köstler's slide "Sharpness-Increase": scale a gate's log-odds, to share rows more decisively."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Classifier,
    Context,
    Description,
    Gate,
    Samples,
    as_classifier,
    at_least,
    hookimpl,
)

TOLERANCE = 1e-9
MOST_STEPS = 100


@final
@attrs.frozen(eq=False)
class SharpGate(Gate):
    """Another gate, with its log-odds multiplied by α."""

    gate: Gate
    alpha: float

    def log_odds(self, x: Array) -> Array:
        return self.alpha * self.gate.log_odds(x)

    def gradient(self, x: Array) -> Array:
        return self.alpha * self.gate.gradient(x)

    def calibrated_log_odds(self, x: Array) -> Array:
        return self.gate.calibrated_log_odds(x)

    def describe(self, names: Sequence[str]) -> Description:
        return {
            "kind": "sharpness",
            "lines": [f"Log-odds sharpened by a factor of {self.alpha:.3g}"],
            "parts": [self.gate.describe(names)],
            "alpha": self.alpha,
        }


@final
@attrs.frozen
class Sharpness(Classifier):
    """Any classifier, made more decisive.

    Its log-odds z are scaled by the α that maximises

        Σ R [(c - λ) log σ(α z) + (1 - c - λ) log σ(-α z)]

    for weights R and labels c. The boundary between the classes stays where it is.

    Attributes:
        classifier: The classifier to sharpen.
        strength: λ as a share of λ_max. From 1 upwards there is no finite maximum.
        max_alpha: The cap on α, which separable labels always reach.
    """

    classifier: Classifier = attrs.field(default="rvm", converter=as_classifier)  # type: ignore[assignment]
    strength: float = attrs.field(default=0.9, validator=at_least(0))
    max_alpha: float = attrs.field(default=100.0, validator=at_least(1))

    def fit(self, samples: Samples, labels: Array, context: Context) -> SharpGate:
        gate = self.classifier.fit(samples, labels, context.child("classifier"))
        z = gate.log_odds(samples.x)
        limit = lambda_max(z, labels, samples.weights)
        if limit >= 0.5:
            return SharpGate(gate, 1.0)
        alpha = best_alpha(z, samples.weights, limit, self.strength * limit, self.max_alpha)
        return SharpGate(gate, alpha)


def lambda_max(z: Array, labels: Array, weights: Array) -> float:
    """Σ R |z| e / Σ R |z|, with e a row's label mass on the wrong side; 1/2 where z = 0."""
    mass = weights * np.abs(z)
    total = mass.sum()
    return float(mass @ np.where(z > 0, 1 - labels, labels) / total) if total else 0.5


def best_alpha(z: Array, weights: Array, limit: float, penalty: float, cap: float) -> float:
    """The maximiser up to `cap`, for λ = `penalty` and λ_max = `limit` < 1/2.

    The derivative vanishes where the mean of σ(-α |z|), weighted by R |z|, has fallen to
    (λ_max - λ) / (1 - 2 λ). That mean is convex in α, so Newton's steps from 0 never overshoot.
    """
    if penalty >= limit:
        return float(cap)
    size = np.abs(z)
    shares = weights * size / (weights @ size)
    target, alpha = (limit - penalty) / (1 - 2 * penalty), 0.0
    for _ in range(MOST_STEPS):
        odds = np.exp(-alpha * size)
        tail = odds / (1 + odds)
        excess = shares @ tail - target
        if excess <= TOLERANCE * target or alpha >= cap:
            break
        alpha += excess / (shares @ (size * tail * (1 - tail)))
    return float(min(alpha, cap))


@hookimpl
def surrogate_classifiers() -> dict[str, type]:
    return {"sharpness": Sharpness, "sharpness.gate": SharpGate}

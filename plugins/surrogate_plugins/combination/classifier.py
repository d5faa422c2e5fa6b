"""Classification by regularised least squares on the labels, with calibrated log-odds."""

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
    LocalModel,
    Model,
    Samples,
    as_local_model,
    logistic_mode,
)
from surrogate_plugins.combination.refiner import CombinationRefiner


@final
@attrs.frozen(eq=False)
class CalibratedGate(Gate):
    """Log-odds that are an increasing affine function of a regression on the labels."""

    scores: Model
    slope: float
    offset: float

    def log_odds(self, x: Array) -> Array:
        return self.slope * self.scores.predict(x)[:, 0] + self.offset

    def gradient(self, x: Array) -> Array:
        return self.slope * self.scores.gradient(x)[:, 0]

    def describe(self, names: Sequence[str]) -> Description:
        lines = [f"Least squares on the labels; log-odds {self.slope:.3g} f {self.offset:+.3g}"]
        parts = [self.scores.describe(names)]
        return {"kind": "combination_classifier", "lines": lines, "parts": parts}


@final
@attrs.frozen
class CombinationClassifier(Classifier):
    """Garcke's classifier: a function f fitted to the labels, coded from -1 to 1.

    Attributes:
        refiner: What fits f: the combination refiner, with any of its settings.
    """

    refiner: LocalModel = attrs.field(factory=CombinationRefiner, converter=as_local_model)

    def fit(self, samples: Samples, labels: Array, context: Context) -> Gate:
        signs = 2.0 * labels[:, None] - 1
        fit = self.refiner.fit(samples.in_memory().replace(y=signs), context.child("scores"))
        held_out = (signs - fit.residuals)[:, 0]
        return CalibratedGate(fit.model, *calibrate(held_out, labels, samples.weights))


def calibrate(scores: Array, labels: Array, weights: Array) -> tuple[float, float]:
    """Platt's scaling: the slope, at least 0, and the offset of a logistic regression.

    Each class gives one row's worth of its labels to the other, which keeps both finite.
    """
    weights = weights / weights.max()
    weights = weights * weights.sum() / (weights @ weights)
    ones, zeros = weights @ labels, weights @ (1 - labels)
    targets = labels * (ones + 1) / (ones + 2) + (1 - labels) / (zeros + 2)
    rate = np.average(targets, weights=weights)
    constant = np.array([0, np.log(rate / (1 - rate))])
    line, design = constant, np.array([scores, np.ones(len(scores))])
    if np.ptp(scores) > 1e-9:
        line = logistic_mode(design, targets, weights, np.zeros(2), constant, 1e-14).coefficients
    slope, offset = line if line[0] > 0 else constant
    return float(slope), float(offset)

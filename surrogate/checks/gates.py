"""What classifiers owe."""

import numpy as np

from surrogate.checks.common import PROBES
from surrogate.checks.subject import (
    ROWS,
    Check,
    Subject,
    expect,
    expect_array,
    expect_close,
    points,
    smooth,
    smooth_samples,
)
from surrogate.core.arrays import Array
from surrogate.core.components import Classifier
from surrogate.core.context import Context
from surrogate.core.fitted import Gate
from surrogate.core.samples import Samples


def two_halves_are_told_apart(subject: Subject) -> None:
    x = points(200)
    right = np.mean((subject.fitted.log_odds(x) > 0) == (smooth(x)[:, 0] > 0))
    expect(right > 0.8, f"Only {right:.0%} of new rows get the right side of a flat boundary.")


def one_class_is_fitted(subject: Subject) -> None:
    for label in (0.0, 1.0):
        z = _log_odds(subject, smooth_samples(), np.full(ROWS, label))
        expect_array(z, (len(PROBES),), f"With every label {label}, log_odds(x)")
        expect(np.all((z > 0) == label), f"With every label {label}, the other class is chosen.")


def labels_are_soft(subject: Subject) -> None:
    z = _log_odds(subject, smooth_samples(), np.full(ROWS, 0.7))
    chance = float(np.mean(0.5 + 0.5 * np.tanh(z / 2)))
    expect(0.55 < chance < 0.85, f"With every label 0.7, the probability is {chance:.2f}.")


def weights_count(subject: Subject) -> None:
    labels = np.arange(ROWS) % 2.0
    z = _log_odds(subject, smooth_samples().replace(weights=0.02 + 1.96 * labels), labels)
    expect(np.mean(z > 0) > 0.8, "A class with 99% of the weight is not preferred.")


def gradient_matches_differences(subject: Subject) -> None:
    gate = subject.fitted
    differences = Gate.gradient(gate, PROBES)
    expect_close(gate.gradient(PROBES), differences, "It differs from those of log_odds.", 1e-3)


def _log_odds(subject: Subject, samples: Samples, labels: Array) -> Array:
    assert isinstance(subject.component, Classifier)
    return subject.component.fit(samples, labels, Context()).calibrated_log_odds(PROBES)


CHECKS: tuple[Check, ...] = (
    two_halves_are_told_apart,
    one_class_is_fitted,
    labels_are_soft,
    weights_count,
    gradient_matches_differences,
)

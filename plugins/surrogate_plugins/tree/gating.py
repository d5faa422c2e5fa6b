"""Cross-validation of gates: to choose a classifier, and to find outlying labels."""

from collections.abc import Sequence

import numpy as np

from surrogate import FOLDS, Array, Classifier, Context, Gate, Mask, Samples, create
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.fits import Split
from surrogate_plugins.tree.model import error_probability, sigmoid

GATE_ROWS = 5000
CUBIC_INPUTS = 20  # give 1,770 terms
CROSS_FITTING_ROWS = 100  # with fewer, a gate on half of them is too poor to judge labels
OUTLIER_MARGIN = 3.0  # the log-odds against a label, from which its weight falls
LEAST_LABEL_WEIGHT = 0.01


def candidate_classifiers(
    classifier: Classifier, samples: Samples, sides: Mask, context: Context
) -> tuple[Classifier, ...]:
    """The classifier, a cut and polynomial RVMs, which need fewer rows for a smooth boundary."""
    cut = Cut().fit(samples, sides * 1.0, context)
    if np.array_equal(cut.log_odds(samples.x) > 0, sides):
        return (Cut(),)
    degrees = (1, 3) if samples.x.shape[1] <= CUBIC_INPUTS else (1,)
    polynomials = (create("rvm", basis=create("polynomial", degree=k)) for k in degrees)
    return classifier, Cut(), *polynomials


def select_gate(
    classifiers: Sequence[Classifier],
    samples: Samples,
    sides: Mask,
    initial: Gate,
    context: Context,
) -> Split:
    """The split into these `sides`, by the classifier of the least cross-validated Brier score.

    Of many rows the gates see a random few, and those nearest to the boundary of `initial`.
    """
    seen = np.arange(len(samples)) < GATE_ROWS // 2
    seen[np.argsort(np.abs(initial.log_odds(samples.x)), kind="stable")[: GATE_ROWS // 2]] = True
    seen |= len(samples) <= GATE_ROWS

    def fit(number: int, rows: Mask, name: int | str) -> Gate:
        place = context.child(number).child(name)
        return classifiers[number].fit(samples.take(rows), sides[rows] * 1.0, place)

    def held_out(number: int) -> Array:
        """(2, n): the log-odds over their `size`, and the calibrated ones."""
        odds = np.zeros((2, len(samples)))
        for fold in range(FOLDS):
            held = samples.folds == fold
            if held.any() and (seen & ~held).any():
                gate, x = fit(number, seen & ~held, fold), samples.x[held]
                odds[:, held] = gate.log_odds(x) / size(gate), gate.calibrated_log_odds(x)
        return odds

    def size(gate: Gate) -> float:
        """median |z|. Separable labels hardly fix it, and a blend's width is in its units."""
        return float(np.median(np.abs(gate.log_odds(samples.x[:GATE_ROWS])))) or 1.0

    odds = context.map(held_out, range(len(classifiers)))
    best = int(np.argmin([samples.weights @ (sigmoid(z) - sides) ** 2 for _, z in odds]))
    gate, (z, calibrated) = fit(best, seen, "all"), odds[best]
    return Split(
        gate, np.array([~sides, sides]) * 1.0, z * size(gate), error_probability(calibrated)
    )


def cross_fitted_log_odds(
    classifier: Classifier, samples: Samples, labels: Array, context: Context
) -> Array:
    """(n,): each row's log-odds under a gate that is fitted to the other half of the rows."""
    z = np.zeros(len(samples))
    if len(samples) >= CROSS_FITTING_ROWS:
        even = np.arange(len(samples)) % 2 == 0
        for number, half in enumerate((even, ~even)):
            gate = classifier.fit(samples.take(~half), labels[~half], context.child(number))
            z[half] = gate.calibrated_log_odds(samples.x[half])
    return z


def label_weights(labels: Array, log_odds: Array) -> Array:
    """(n,): exp(z (2 c - 1) + OUTLIER_MARGIN), clipped, for held-out log-odds z.

    A gate that fits one outlying label c misroutes a whole stripe of new rows.
    """
    return np.exp(
        np.clip(log_odds * (2 * labels - 1) + OUTLIER_MARGIN, np.log(LEAST_LABEL_WEIGHT), 0)
    )

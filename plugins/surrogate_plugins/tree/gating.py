"""Gates that are tried on rows which they have not seen."""

from collections.abc import Sequence

import numpy as np

from surrogate import FOLDS, Array, Classifier, Context, Gate, Mask, Samples, create
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.fits import Split
from surrogate_plugins.tree.model import doubt, sigmoid

GATE_ROWS = 5000
CUBIC_INPUTS = 20  # give 1,770 terms
OPINION_ROWS = 100  # halves of fewer know too little to object
OBJECTION = 3.0  # in log-odds
LEAST_TRUST = 0.01


def entrants(
    classifier: Classifier, samples: Samples, sides: Mask, context: Context
) -> tuple[Classifier, ...]:
    """The classifier and its stiff rivals, which need far fewer rows to find a smooth boundary."""
    cut = Cut().fit(samples, sides * 1.0, context)
    if np.array_equal(cut.log_odds(samples.x) > 0, sides):
        return (Cut(),)
    degrees = (1, 3) if samples.x.shape[1] <= CUBIC_INPUTS else (1,)
    polynomials = (create("rvm", basis=create("polynomial", degree=k)) for k in degrees)
    return classifier, Cut(), *polynomials


def contest(
    classifiers: Sequence[Classifier], samples: Samples, sides: Mask, draft: Gate, context: Context
) -> Split:
    """The split into these `sides`, by the classifier of the least cross-validated Brier score.

    Of many rows the gates see a random few, and those nearest to the boundary of the `draft`.
    """
    seen = np.arange(len(samples)) < GATE_ROWS // 2
    seen[np.argsort(np.abs(draft.log_odds(samples.x)), kind="stable")[: GATE_ROWS // 2]] = True
    seen |= len(samples) <= GATE_ROWS

    def fit(number: int, rows: Mask, name: int | str) -> Gate:
        place = context.child(number).child(name)
        return classifiers[number].fit(samples.take(rows), sides[rows] * 1.0, place)

    def held_out(number: int) -> Array:
        """(2, n): the log-odds in units of their usual size, and the calibrated ones."""
        odds = np.zeros((2, len(samples)))
        for fold in range(FOLDS):
            held = samples.folds == fold
            if held.any() and (seen & ~held).any():
                gate, x = fit(number, seen & ~held, fold), samples.x[held]
                odds[:, held] = gate.log_odds(x) / size(gate), gate.calibrated_log_odds(x)
        return odds

    def size(gate: Gate) -> float:
        """Separable labels leave it almost to chance, and a blend's reach is measured by it."""
        return float(np.median(np.abs(gate.log_odds(samples.x[:GATE_ROWS])))) or 1.0

    odds = context.map(held_out, range(len(classifiers)))
    best = int(np.argmin([samples.weights @ (sigmoid(z) - sides) ** 2 for _, z in odds]))
    gate, (z, calibrated) = fit(best, seen, "all"), odds[best]
    if np.array_equal(z > 0, sides):  # new rows will fall in the gap that these have left
        z[np.abs(z).argmin()] *= -1
    return Split(gate, np.array([~sides, sides]) * 1.0, z * size(gate), doubt(calibrated))


def second_opinion(
    classifier: Classifier, samples: Samples, labels: Array, context: Context
) -> Array:
    """(n,): each row's log-odds under a gate that is fitted to the other half of the rows."""
    z = np.zeros(len(samples))
    if len(samples) >= OPINION_ROWS:
        even = np.arange(len(samples)) % 2 == 0
        for number, half in enumerate((even, ~even)):
            gate = classifier.fit(samples.take(~half), labels[~half], context.child(number))
            z[half] = gate.calibrated_log_odds(samples.x[half])
    return z


def trust(labels: Array, opinion: Array) -> Array:
    """(n,): weights that mute the labels to which the second opinion strongly objects.

    A gate that bends to fetch one odd row takes a whole stripe of new rows with it.
    """
    return np.exp(np.clip(opinion * (2 * labels - 1) + OBJECTION, np.log(LEAST_TRUST), 0))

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


def rivals(inputs: int) -> tuple[Classifier, ...]:
    """Stiff gates. A smooth boundary takes them far fewer rows to find than it takes kernels."""
    degrees = (1, 3) if inputs <= CUBIC_INPUTS else (1,)
    return Cut(), *(create("rvm", basis=create("polynomial", degree=k)) for k in degrees)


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
        """(2, n): the log-odds, as they are and calibrated."""
        odds = np.zeros((2, len(samples)))
        for fold in range(FOLDS):
            held = samples.folds == fold
            if held.any() and (seen & ~held).any():
                gate, x = fit(number, seen & ~held, fold), samples.x[held]
                odds[:, held] = gate.log_odds(x), gate.calibrated_log_odds(x)
        return odds

    odds = context.map(held_out, range(len(classifiers)))
    best = int(np.argmin([samples.weights @ (sigmoid(z) - sides) ** 2 for _, z in odds]))
    z, calibrated = odds[best]
    return Split(fit(best, seen, "all"), np.array([~sides, sides]) * 1.0, z, doubt(calibrated))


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

"""Learning where each atom occurs, with a classifier, and whether it follows the inputs at all."""

from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.components import Classifier
from surrogate.core.context import Context
from surrogate.core.fitted import Gate
from surrogate.core.samples import FOLDS
from surrogate.encoding.rows import Rows
from surrogate.recipes import create
from surrogate.validation.comparison import beats

GATE_ROWS = 2000
MOST_CUBIC_INPUTS = 10


@final
@attrs.frozen(eq=False)
class Location:
    """A gate for one atom, and its log-odds at each row with that row's fold held out."""

    gate: Gate
    log_odds: Array


def locate(rows: Rows, hits: Mask, context: Context) -> Location | None:
    """The classifier of the least held-out Brier score; None if it is no better than chance."""
    labels = hits * 1.0
    samples = rows.in_memory().samples(labels[:, None], np.asarray, 1)
    seen = np.arange(len(rows)) < GATE_ROWS

    def fit(classifier: Classifier, kept: Mask) -> Gate:
        return classifier.fit(samples.take(kept), labels[kept], context)

    def held_out(classifier: Classifier) -> Array:
        log_odds = np.zeros(len(rows))
        for fold in range(FOLDS):
            held = samples.folds == fold
            if held.any() and (seen & ~held).any():
                log_odds[held] = fit(classifier, seen & ~held).calibrated_log_odds(samples.x[held])
        return log_odds

    classifiers = _classifiers(samples.x.shape[1])
    trials = context.map(held_out, classifiers)
    scores = [(0.5 + 0.5 * np.tanh(log_odds / 2) - labels) ** 2 for log_odds in trials]
    best = int(np.argmin([samples.weights @ score for score in scores]))
    chance = ((labels.sum() - labels) / (len(labels) - 1) - labels) ** 2
    if not beats(scores[best], chance, samples.weights, sigmas=1):
        return None
    return Location(fit(classifiers[best], seen), trials[best])


def _classifiers(inputs: int) -> list[Classifier]:
    degree = 2 if inputs > MOST_CUBIC_INPUTS else 3
    polynomial = create("polynomial", degree=degree, kernel=inputs > 2 * MOST_CUBIC_INPUTS)
    return [create("rvm", basis=basis) for basis in ("linear", polynomial, ("linear", "gaussian"))]


def best_threshold(log_odds: Array, hits: Mask, as_atom: Array, as_regular: Array) -> float:
    """The log-odds above which to predict the atom, given each row's loss either way.

    A regression that runs into a limit places its edge better than any classifier. So the
    threshold is the highest that costs nothing, while a tenth of the atom's own rows pass it.
    """
    candidates = np.append(0, np.maximum(np.quantile(log_odds[hits], [0.1, 0.25, 0.5, 0.9]), 0))
    losses = np.array([np.where(log_odds > t, as_atom, as_regular).sum() for t in candidates])
    return float(candidates[losses <= 1.02 * losses.min()].max())

"""Cross-validation of gates: to choose a classifier, and to route held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surrogate import FOLDS, Array, Classifier, Context, Gate, Mask, Samples
from surrogate_plugins.tree.fits import Split
from surrogate_plugins.tree.model import error_probability, sigmoid

GATE_ROWS = 5000


class Proposal(NamedTuple):
    """A split that pays for a proxy, and is still to be tried with the local model."""

    start: str
    gate: Gate
    sides: Mask  # (n,): the child in which each row belongs, which the gate may not know


def nearest_rows(log_odds: Array) -> Mask:
    """The rows that matter to a gate. Of many: a random few, and those nearest to its boundary."""
    distances = np.abs(log_odds)
    distances[: GATE_ROWS // 2] = -1
    return np.argsort(np.argsort(distances, kind="stable")) < GATE_ROWS


def select_gate(
    classifiers: Sequence[Classifier],
    samples: Samples,
    sides: Mask,
    initial: Gate,
    context: Context,
) -> Split:
    """The split into these `sides`, by the first of the `classifiers` that separates them.

    If none does, it is the one of the least cross-validated Brier score.
    """
    seen = nearest_rows(initial.log_odds(samples.x))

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

    gates: dict[int, Gate] = {}
    for number in range(len(classifiers)):
        gate = gates[number] = fit(number, seen, "all")
        if np.array_equal(gate.log_odds(samples.x[seen]) > 0, sides[seen]):
            gates = {number: gate}
            break
    odds = dict(zip(gates, context.map(held_out, gates), strict=True))
    best = min(odds, key=lambda number: samples.weights @ (sigmoid(odds[number][1]) - sides) ** 2)
    gate, (z, calibrated) = gates[best], odds[best]
    shares = np.array([~sides, sides]) * 1.0
    return Split(gate, shares, z * size(gate), error_probability(calibrated))


def is_learned(split: Split) -> bool:
    """Does the held-out gate halve the errors of a constant one? If not, the sides are chance."""
    misrouted = np.count_nonzero((split.log_odds > 0) != split.shares[1])
    return bool(2 * misrouted < split.shares.sum(axis=1).min())

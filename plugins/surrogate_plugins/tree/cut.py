"""The simplest gate: a threshold on one input."""

from collections.abc import Callable, Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Description, Gate, Samples

Criterion = Callable[[Array, Array, Array, Array], Array]
"""Scores cuts from the weight and the weighted sum on the low side, and those on the high."""

COLUMNS_AT_ONCE = 64


@final
@attrs.frozen(eq=False)
class Threshold(Gate):
    """log-odds = slope (x[column] - position)."""

    column: int
    position: float
    slope: float

    def log_odds(self, x: Array) -> Array:
        return self.slope * (x[:, self.column] - self.position)

    def gradient(self, x: Array) -> Array:
        slopes = np.zeros(x.shape)
        slopes[:, self.column] = self.slope
        return slopes

    def describe(self, names: Sequence[str]) -> Description:
        line = f"Cut across {names[self.column]} at {self.position:.2%} of its range"
        return {"kind": "tree.cut", "lines": [line], "parts": []}


@final
@attrs.frozen
class Cut(Classifier):
    """The threshold that misclassifies the least weight, midway between its two nearest rows."""

    def fit(self, samples: Samples, labels: Array, context: Context) -> Threshold:
        votes = 2 * labels - 1
        cut = best_cut(samples, votes, lambda _, low, __, high: np.abs(high - low))
        agreement = (samples.weights * votes) @ np.sign(cut.log_odds(samples.x))
        return cut if agreement >= 0 else attrs.evolve(cut, slope=-cut.slope)


def best_cut(samples: Samples, values: Array, criterion: Criterion, min_rows: int = 1) -> Threshold:
    """The cut that maximises `criterion` for `values`, (n,). Its slope is 0 if there is none.

    The boundary may be anywhere in the gap between two rows, so the log-odds reach ±4 at its ends.
    """
    best, highest = Threshold(0, 0.0, 0.0), -np.inf
    if len(samples) < 2 * min_rows:
        return best
    places = slice(min_rows - 1, len(samples) - min_rows)
    for first in range(0, samples.x.shape[1], COLUMNS_AT_ONCE):
        columns = np.ascontiguousarray(samples.x.T[first : first + COLUMNS_AT_ONCE])
        order, x = np.argsort(columns), np.sort(columns)
        terms = samples.weights[order], (samples.weights * values)[order]
        low = (np.cumsum(term, axis=1)[:, places] for term in terms)
        high = (np.cumsum(term[:, ::-1], axis=1)[:, -2::-1][:, places] for term in terms)
        starts, gaps = x[:, places], np.diff(x)[:, places]
        scores = np.where(gaps > 1e-12, criterion(*low, *high), -np.inf)
        at = np.unravel_index(scores.argmax(), scores.shape)
        if scores[at] > highest:
            highest, gap = scores[at], float(gaps[at])
            best = Threshold(first + int(at[0]), float(starts[at]) + gap / 2, 8 / gap)
    return best

"""The simplest gate: a threshold on one input."""

from collections.abc import Callable, Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Description, Gate, Samples

Merit = Callable[[Array, Array, Array, Array], Array]
"""Scores the cuts of one input, (n - 1,), from the weights and weighted sums on either side."""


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
        cut = best_cut(samples, votes[:, None], lambda _, low, __, high: np.abs(high - low)[:, 0])
        agreement = (samples.weights * votes) @ np.sign(cut.log_odds(samples.x))
        return cut if agreement >= 0 else attrs.evolve(cut, slope=-cut.slope)


def best_cut(samples: Samples, values: Array, merit: Merit, min_rows: int = 1) -> Threshold:
    """The cut of the highest merit for `values`, (n, k). Its slope is 0 if there is none.

    The boundary may be anywhere in the gap between two rows, so the log-odds reach ±4 at its ends.
    """
    best, highest = Threshold(0, 0.0, 0.0), -np.inf
    weighted = values * samples.weights[:, None]
    allowed = np.arange(min_rows - 1, len(samples) - min_rows)
    for column, unsorted in enumerate(samples.x.T):
        order = np.argsort(unsorted, kind="stable")
        x = unsorted[order]
        places = allowed[x[allowed + 1] - x[allowed] > 1e-12]
        if not len(places):
            continue
        weights, sums = samples.weights[order], weighted[order]
        low = (np.cumsum(array, axis=0)[places] for array in (weights, sums))
        high = (np.cumsum(array[::-1], axis=0)[-2 - places] for array in (weights, sums))
        merits = merit(*low, *high)
        if merits.max() > highest:
            highest, place = merits.max(), places[merits.argmax()]
            below, above = float(x[place]), float(x[place + 1])
            best = Threshold(column, (below + above) / 2, 8 / (above - below))
    return best

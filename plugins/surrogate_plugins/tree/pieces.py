"""The search for two smooth pieces, where a jump or a kink defeats a flexible local model."""

from collections.abc import Iterator, Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Fit, Indices, Mask, Model, Samples
from surrogate_plugins.tree.children import split_criterion
from surrogate_plugins.tree.gating import Proposal, nearest_rows
from surrogate_plugins.tree.kriging import Kriging, Misses
from surrogate_plugins.tree.model import sigmoid
from surrogate_plugins.tree.scales import Scales
from surrogate_plugins.tree.starts import leading_coordinate, signed_cut

ROWS = 300  # are searched; of more, a number that grows as their fourth root
STEPS = 5
HOPELESS = 100.0  # times the local model's squared error: with so much more, pieces show nothing
SLOPE_ROWS, SLOPE_ENTRIES = 64, 2_000_000


@final
@attrs.frozen(eq=False)
class Pieces:
    """Two pieces among the first k of a leaf's rows, each fitted by kriging."""

    start: str
    inputs: Scales
    y: Array  # (n, m): all of the leaf's outputs, as kriging takes them
    kriging: Kriging
    sides: Mask  # (k,)
    error: float  # the split criterion, with a perfect gate
    whole_error: float  # kriging's, without the split
    leaf_error: float  # the local model's

    @property
    def gain(self) -> float:
        """The share of kriging's error that the split removes.

        Pieces that do not halve it have only sorted the noise by its sign.
        """
        limit = min(self.whole_error / 2, HOPELESS * self.leaf_error)
        return float(1 - self.error / self.whole_error) if self.error < limit else 0

    def propose(self, samples: Samples, classifier: Classifier, context: Context) -> Proposal:
        """Fit a gate, and give each row the likelier side by the gate and by its outputs."""
        seen = len(self.sides)
        labels = sigmoid(self._log_ratios(samples, np.arange(0)))
        gate = classifier.fit(samples.head(seen), labels, context)
        odds = gate.calibrated_log_odds(samples.x)
        more = seen + nearest_rows(odds[seen:]).nonzero()[0]
        odds[np.append(np.arange(seen), more)] += self._log_ratios(samples, more)
        return Proposal(self.start, gate, odds > 0)

    def _log_ratios(self, samples: Samples, more: Indices) -> Array:
        """log P(y | high piece) - log P(y | low piece), of the first rows and then of `more`."""
        u, y = self.inputs(samples.x[more]), self.y[more]
        low, high = (self.kriging.misses(piece, u, y) for piece in (~self.sides, self.sides))
        return high.log_density() - low.log_density()


def relevance_of(model: Model, samples: Samples) -> Array:
    """(d,): the mean slope along each input, over that along the steepest, with a floor."""
    count = np.clip(SLOPE_ENTRIES // (samples.x.shape[1] * samples.y.shape[1]), 2, SLOPE_ROWS)
    slopes = np.linalg.norm(model.gradient(samples.x[:count]), axis=1).mean(axis=0)
    relevance: Array = slopes / (slopes.max() or 1) + 0.01
    return relevance


def find_pieces(
    samples: Samples, fit: Fit, relevance: Array, starts: Sequence[str], min_rows: int
) -> Pieces:
    """Each start orders the rows. From the likeliest change point, EM moves rows between pieces."""
    rows = samples.head(int(ROWS * max(len(samples) / ROWS, 1) ** 0.25))
    residuals, fewest = fit.residuals[: len(rows)], max(min_rows * len(rows) // len(samples), 1)
    inputs = Scales.of(rows.x, np.arange(len(relevance)))
    inputs = attrs.evolve(inputs, gain=inputs.gain * np.sqrt(relevance / relevance.sum()))

    def order(start: str, kriging: Kriging, whole: Misses) -> Indices:
        if start == "kmeans":
            return np.argsort(leading_coordinate(rows.y - rows.y.mean(axis=0), rows.weights))
        if start == "responsibility":
            return kriging.forward_search(whole)
        return np.argsort(rows.x[:, signed_cut(rows, residuals, fewest).column])

    def search(y: Array, slopes: Array) -> Pieces:
        kriging = Kriging.of(inputs(rows.x), y[: len(rows)])
        whole = kriging.held_out(np.ones(len(rows), dtype=bool))
        found = {name: kriging.change_point(order(name, kriging, whole), fewest) for name in starts}
        start = max(starts, key=lambda name: found[name][0])
        sides, squares = _settle(kriging, found[start][1])
        errors = squares / slopes**2, whole.squares / slopes**2, np.sum(residuals**2, axis=1)
        criteria = (split_criterion(each, rows, projects=False) for each in errors)
        return Pieces(start, inputs, y, kriging, sides, *criteria)

    searches = (search(y, slopes[: len(rows)]) for y, slopes in _output_scales(samples.y))
    return min(searches, key=lambda pieces: pieces.error)


def _output_scales(y: Array) -> Iterator[tuple[Array, Array]]:
    """The outputs, and the log of a single one that spans a decade; each with its slopes, (n,)."""
    yield y, np.ones(len(y))
    if y.shape[1] == 1:
        scales = Scales.of(y, np.arange(1))
        if (slopes := scales.slopes(y)[:, 0]).max() > 10 * slopes.min():
            yield scales(y), slopes


def _settle(kriging: Kriging, better: Mask) -> tuple[Mask, Array]:
    """Move each row to the piece that explains it better: the sides, and their squared errors."""
    for _ in range(STEPS):
        sides = better
        low, high = kriging.held_out(~sides), kriging.held_out(sides)
        better = high.log_density() > low.log_density()
        if np.array_equal(better, sides) or better.all() or not better.any():
            break
    return sides, np.where(sides, high.squares, low.squares)

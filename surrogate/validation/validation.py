"""What the held-out residuals say: errors in the user's units, and conformal intervals."""

import math
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples
from surrogate.encoding.outputs import OutputCodec
from surrogate.encoding.rows import Rows
from surrogate.storage.flatten import stored_as

SCORED_ROWS = 20_000
MOST_SCORES = 1 << 20
QUANTILES = 2001
EXAMPLES = 300
WORST_EXAMPLES = 10
CORRELATED_ROWS = 2000
ROUNDING = 1e-14
POWERS = np.array([1, 1.2, 1.5, 2])  # a lower one would blur the levels of a tree's leaves


@stored_as("calibration")
@final
@attrs.frozen(eq=False)
class Calibration:
    """Cross-conformal intervals, of half-width quantile × spread(x)^power × scale of the output.

    A score is a held-out residual over its spread and its output's scale. All outputs pool theirs.
    """

    scale: Array  # (m,)
    floor: Array  # (m,): rounding and compression, which no residual shows
    quantiles: Array  # of the scores, at even steps from 0 to 1
    power: float
    runs: int

    @classmethod
    def fit(
        cls, residuals: Array, spread: Array, importance: Array, runs: int, outputs: OutputCodec
    ) -> Self:
        count, weights = len(residuals), (importance / importance.mean())[:, None]
        power = _likeliest_power(np.linalg.norm(residuals, axis=1), spread, weights[:, 0])
        relative = residuals / (spread**power)[:, None]
        squares = np.maximum(outputs.quadratic_form(relative.T @ (weights * relative)), 0)
        scored = np.flatnonzero(squares > 0)
        scored = np.random.default_rng(0).permutation(scored)[: max(MOST_SCORES // count, 64)]
        own = (relative @ outputs.modes[:, scored]) ** 2
        # A new row has no part in its output's scale, so neither may a scored one.
        others = np.maximum(squares[scored] - weights * own, 1e-6 * squares[scored])
        others /= np.maximum(count - weights, 1)
        quantiles = _quantiles(np.sqrt(own / others), weights) if own.size else np.zeros(1)
        floor = ROUNDING * np.abs(outputs.mean) * (outputs.spread > 0)
        # Compression drops about as much from every output of a group, loud or quiet.
        unit = np.divide(1, outputs.gain, out=np.zeros_like(floor), where=outputs.gain > 0)
        floor += (ROUNDING + 1.5 * np.sqrt(outputs.left_out)) * unit
        return cls(np.sqrt(squares / count), floor, quantiles, power, runs)

    @property
    def highest_coverage(self) -> float:
        """The most that this many runs can vouch for."""
        return self.runs / (self.runs + 1) if self.runs > 1 else 0.0

    def half_width(self, spread: Array, coverage: float) -> Array:
        """(n,) -> (n, m)."""
        if not 0 < coverage < 1:
            raise ValueError(f"Got coverage={coverage}. Give a share between 0 and 1, such as 0.9.")
        if coverage > self.highest_coverage + 1e-12:
            needed = max(math.ceil(coverage / (1 - coverage) - 1e-9), 2)
            raise ValueError(
                f"Too few rows for coverage={coverage}: it takes {needed} distinct runs, and the "
                f"model was fitted on {self.runs}. Add runs, or ask for less coverage."
            )
        level = coverage * (self.runs + 1) / self.runs
        quantile = np.interp(level, np.linspace(0, 1, len(self.quantiles)), self.quantiles)
        half_width = np.outer(quantile * spread**self.power, self.scale)
        return np.maximum(half_width, self.floor, out=half_width)


@stored_as("examples")
@final
@attrs.frozen(eq=False)
class Examples:
    """Some training rows for plots: a random choice, then the worst of all the others."""

    numbers: Indices  # in the user's arrays
    table: Array  # (k, d)
    z: Array  # (k, r): the true outputs, encoded
    residuals: Array  # (k, r), held out
    spread: Array  # (k,), held out
    random: int  # how many of the first rows are the random choice


@stored_as("validation")
@final
@attrs.frozen(eq=False)
class Validation:
    """Held-out errors. Its size does not grow with the number of rows."""

    rows: int  # that the user gave
    rmse: Array  # (m,), in the user's units
    relative: float  # RMS error over the outputs' spread, in the inner product or scaled by group
    correlation: float  # the strongest between two inputs that chance does not explain
    calibration: Calibration
    examples: Examples

    @classmethod
    def of(
        cls, fit: Fit, samples: Samples, rows: Rows, outputs: OutputCodec, importance: Array
    ) -> Self:
        """`importance`, (n,), is how much of the inputs' distribution each row stands for."""
        residuals, weights = fit.residuals, samples.weights * importance
        shares = weights / weights.sum()
        moments = residuals.T @ (residuals * shares[:, None])
        rmse = np.sqrt(np.maximum(outputs.quadratic_form(moments), 0))

        worst = np.einsum("nr,nr->n", residuals[EXAMPLES:], residuals[EXAMPLES:]).argsort()
        random, scored = min(len(samples), EXAMPLES), min(len(samples), SCORED_ROWS)
        shown = np.append(np.arange(random), EXAMPLES + worst[: -WORST_EXAMPLES - 1 : -1])
        needed = np.append(np.arange(scored), shown)
        spread = fit.model.spread(samples.x[needed]) if fit.spread is None else fit.spread[needed]
        spread = np.maximum(spread, 1e-60)

        runs = np.count_nonzero(np.bincount(samples.runs[:scored]))
        calibration = Calibration.fit(
            residuals[:scored], spread[:scored], importance[:scored], int(runs), outputs
        )
        arrays = (rows.numbers, rows.table, samples.y, residuals)
        numbers, table, z, missed = (array[shown] for array in arrays)
        examples = Examples(numbers, table, z, missed, spread[scored:], random)  # type: ignore[arg-type]
        relative = float(np.sqrt(np.trace(moments)))
        correlation = _strongest_correlation(rows.table[:CORRELATED_ROWS, :1000])
        return cls(rows.source.table.shape[0], rmse, relative, correlation, calibration, examples)


def _likeliest_power(errors: Array, spread: Array, weights: Array) -> float:
    """The power of the spread that the errors follow, as exponential variables; by default 1."""
    logs = np.log(spread) - np.average(np.log(spread), weights=weights)
    losses = len(errors) * np.log(np.exp(-np.outer(POWERS, logs)) @ (weights * errors) + 1e-300)
    return float(POWERS[np.argmin(losses + 8 * np.log(POWERS) ** 2)])


def _quantiles(scores: Array, weights: Array) -> Array:
    """Of all the scores, (n, k), each with the weight of its row, (n, 1), at even steps."""
    order = np.argsort(scores, axis=None)
    totals = np.cumsum(weights[order // scores.shape[1], 0])
    steps = np.linspace(totals[0], totals[-1], min(len(order), QUANTILES))
    return scores.ravel()[order[np.searchsorted(totals, steps)]]


def _strongest_correlation(table: Array) -> float:
    varying = table[:, np.ptp(table, axis=0) > 0]
    rows, width = varying.shape
    if width < 2 or rows < 4:
        return 0.0
    strongest = float(np.abs(np.triu(np.corrcoef(varying.T), 1)).max())
    # Fisher's z of the largest of width² / 2 chance correlations stays under this, as a rule.
    chance = np.tanh(np.sqrt(2 * np.log(50 * width**2) / (rows - 3)))
    return strongest if strongest > chance else 0.0

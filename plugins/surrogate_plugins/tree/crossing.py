"""The gate of a kink: the two sides' models cross there, and so locate it better than labels do."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Description, Gate, Model, Samples, is_traced
from surrogate_plugins.tree.children import Children, routed_errors
from surrogate_plugins.tree.fits import ROUNDING, Split
from surrogate_plugins.tree.model import NEGLIGIBLE_PROBABILITY, error_probability

CERTAIN = -float(np.log(NEGLIGIBLE_PROBABILITY))  # as log-odds
SHARPNESS = 3.0  # log-odds, for each RMS error by which the sides differ
CHECKED = 0.3  # of the rows: those nearest to the gate


@final
@attrs.frozen(eq=False)
class Crossing(Gate):
    """Where another gate's log-odds are within ±`certain`: (high(x) - low(x)) · direction."""

    gate: Gate
    low: Model
    high: Model
    direction: Array  # (m,)
    certain: float = CERTAIN

    def log_odds(self, x: Array) -> Array:
        z = self.gate.calibrated_log_odds(x)
        near = np.abs(z) < self.certain
        if is_traced(x):
            return np.where(near, self._between(x), z)
        if near.any():
            z[near] = self._between(x[near])
        return z

    def calibrated_log_odds(self, x: Array) -> Array:
        """The gate's, but surer where the sides differ by more than either may err."""
        z = self.gate.calibrated_log_odds(x)
        if (near := np.abs(z) < self.certain).any():
            gaps = self.high.predict(x[near]) - self.low.predict(x[near])
            z[near] = self.sharpened(
                z[near], gaps, self.low.spread(x[near]), self.high.spread(x[near])
            )
        return z

    def sharpened(self, z: Array, gaps: Array, low_spread: Array, high_spread: Array) -> Array:
        along = gaps @ self.direction / np.linalg.norm(self.direction)
        scores = SHARPNESS * along / np.hypot(low_spread, high_spread)
        return np.where(np.abs(scores) > np.abs(z), scores.clip(-2 * CERTAIN, 2 * CERTAIN), z)

    def of_gaps(self, gaps: Array) -> Array:
        return np.minimum(np.maximum(gaps @ self.direction, -self.certain), self.certain)

    def describe(self, names: Sequence[str]) -> Description:
        lines, parts = ["Kink where the sides meet"], [self.gate.describe(names)]
        return {"kind": "tree.crossing", "lines": lines, "parts": parts}

    def _between(self, x: Array) -> Array:
        return self.of_gaps(self.high.predict(x) - self.low.predict(x))


def at_crossing(split: Split, children: Children, samples: Samples) -> Split:
    """The split with a `Crossing` for its gate, unless that routes held-out rows worse.

    Rows far beyond the gate's doubt count too, or a jump that changes sign could pass for a kink.
    """
    near, sides = split.error_probability > 0, split.shares[1] > 0
    distances = np.abs(split.log_odds)
    wide = near | (distances <= np.quantile(distances, CHECKED))
    low, high = (child.residuals(samples, wide) for child in children)
    gaps = low - high
    direction = (samples.weights * (2 * sides - 1))[wide] @ gaps[wide]
    if len(set(gaps[wide] @ direction > 0)) < 2:  # they do not cross: this is a jump
        return split
    error = np.sqrt(np.average(routed_errors(children, sides, samples), weights=samples.weights))
    direction /= np.linalg.norm(direction) * (error + ROUNDING)
    gate = Crossing(split.gate, children[0].fit.model, children[1].fit.model, direction)

    def loss(z: Array) -> float:
        return float(samples.weights @ routed_errors(children, z > 0, samples))

    crossed, z = gate.of_gaps(gaps), np.where(split.log_odds > 0, CERTAIN, -CERTAIN)
    if loss(np.where(wide, crossed, z)) > loss(z) + ROUNDING**2:
        return split
    z[near] = crossed[near]
    doubt, spreads = split.error_probability.copy(), (c.spread(samples, near) for c in children)
    sharper = gate.sharpened(0 * z[near], gaps[near], *(spread[near] for spread in spreads))
    doubt[near] = np.minimum(doubt[near], error_probability(sharper))
    return attrs.evolve(split, gate=gate, log_odds=z, error_probability=doubt)

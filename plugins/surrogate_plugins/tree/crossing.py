"""The gate of a kink: the two sides' models cross there, and so locate it better than labels do."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Description, Gate, Model, Samples, is_traced
from surrogate_plugins.tree.children import Children, routed_errors
from surrogate_plugins.tree.fits import ROUNDING, Split
from surrogate_plugins.tree.model import NEGLIGIBLE_PROBABILITY

CERTAIN = -float(np.log(NEGLIGIBLE_PROBABILITY))  # as log-odds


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
        """The doubt remains, since one of the models extrapolates here and may be far off."""
        return self.gate.calibrated_log_odds(x)

    def of_gaps(self, gaps: Array) -> Array:
        return np.minimum(np.maximum(gaps @ self.direction, -self.certain), self.certain)

    def describe(self, names: Sequence[str]) -> Description:
        lines, parts = ["Kink where the sides meet"], [self.gate.describe(names)]
        return {"kind": "tree.crossing", "lines": lines, "parts": parts}

    def _between(self, x: Array) -> Array:
        return self.of_gaps(self.high.predict(x) - self.low.predict(x))


def at_crossing(split: Split, children: Children, samples: Samples) -> Split:
    """The split with a `Crossing` for its gate, unless that routes held-out rows worse."""
    near, sides = split.error_probability > 0, split.shares[1] > 0
    low, high = (child.residuals(samples, near)[near] for child in children)
    direction = (samples.weights * (2 * sides - 1))[near] @ (low - high)
    if len(set((low - high) @ direction > 0)) < 2:  # they do not cross: this is a jump
        return split
    error = np.sqrt(np.average(routed_errors(children, sides, samples), weights=samples.weights))
    direction /= np.linalg.norm(direction) * (error + ROUNDING)
    gate = Crossing(split.gate, children[0].fit.model, children[1].fit.model, direction)
    z = np.where(split.log_odds > 0, 1.0, -1.0) * CERTAIN
    z[near] = gate.of_gaps(low - high)
    new, old = (routed_errors(children, each > 0, samples) for each in (z, split.log_odds))
    if samples.weights @ new > samples.weights @ old:
        return split
    return attrs.evolve(split, gate=gate, log_odds=z)

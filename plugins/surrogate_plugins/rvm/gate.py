"""What is left of a relevance vector machine after pruning."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Description, Features, Gate

CHUNK_ROWS = 1024  # on which the functions are evaluated at a time


@final
@attrs.frozen(eq=False)
class SparseGate(Gate):
    """log-odds = bias + Σ weights · features(x), over the bases of which anything is left."""

    features: tuple[Features, ...]
    weights: tuple[Array, ...]
    bias: float
    log_evidence: float

    @property
    def size(self) -> int:
        """The number of relevance vectors, or other functions, without the bias."""
        return sum(map(len, self.weights))

    def log_odds(self, x: Array) -> Array:
        z = np.full(len(x), self.bias, like=x)
        for start in range(0, len(x), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            for features, weights in zip(self.features, self.weights, strict=True):
                z[rows] += features(x[rows]) @ weights
        return z

    def gradient(self, x: Array) -> Array:
        slopes = np.zeros(x.shape)
        for start in range(0, len(x), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            for features, weights in zip(self.features, self.weights, strict=True):
                slopes[rows] += features.gradient(x[rows], weights)
        return slopes

    def describe(self, names: Sequence[str]) -> Description:
        kept = "; ".join(features.summary(names) for features in self.features)
        return {
            "kind": "rvm",
            "lines": [f"RVM: {kept or 'a constant'}"],
            "parts": [],
            "size": self.size,
            "log_evidence": self.log_evidence,
        }

"""What is left of a relevance vector machine after pruning."""

from collections.abc import Sequence
from typing import Protocol, cast, final

import attrs
import numpy as np

from surrogate import Array, Description, Features, Gate, Indices

CHUNK_ROWS = 4096


class Prunable(Protocol):
    """What features may offer besides their values. The shipped ones do."""

    def __call__(self, x: Array) -> Array: ...

    def select(self, columns: Indices) -> "Prunable":
        """Only these functions."""

    def gradient(self, x: Array, weights: Array) -> Array:
        """(n, d), (k,) -> (n, d): of the weighted sum of the functions."""

    def summary(self, names: Sequence[str]) -> str:
        """A few words for people."""


def prunable(features: Features, count: int) -> Prunable:
    """The features themselves, or a stand-in for those that only give their `count` values."""
    if all(hasattr(features, method) for method in ("select", "gradient", "summary")):
        return cast(Prunable, features)
    return Columns(features, np.arange(count))


@final
@attrs.frozen(eq=False)
class Columns:
    """Some columns of plain features."""

    features: Features
    columns: Indices

    def __call__(self, x: Array) -> Array:
        return self.features(x)[:, self.columns]

    def select(self, columns: Indices) -> "Columns":
        return Columns(self.features, self.columns[columns])

    def gradient(self, x: Array, weights: Array) -> Array:
        return Gate.gradient(SparseGate((self,), (weights,), 0.0, 0.0), x)  # central differences

    def summary(self, names: Sequence[str]) -> str:
        return f"{len(self.columns)} of {type(self.features).__name__}"


@final
@attrs.frozen(eq=False)
class SparseGate(Gate):
    """log-odds = bias + Σ weights · features(x), over the bases of which anything is left."""

    features: tuple[Prunable, ...]
    weights: tuple[Array, ...]
    bias: float
    log_evidence: float

    @property
    def size(self) -> int:
        """The number of relevance vectors, or other functions, without the bias."""
        return sum(map(len, self.weights))

    def log_odds(self, x: Array) -> Array:
        z = np.full(len(x), self.bias)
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

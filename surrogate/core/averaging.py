"""A weighted average of fitted models."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Description, Model, Subspace


@final
@attrs.frozen(eq=False)
class ModelAverage(Model):
    """f(x) = Σ wₖ fₖ(x), with weights for each output or for all."""

    members: tuple[Model, ...]
    weights: Array  # (k, m) or (k, 1), each column summing to 1
    spread_weights: Array  # (k,)
    kind: str  # of the description
    heading: str  # its line
    described: int  # how many of the members it shows

    def predict(self, x: Array) -> Array:
        if len(self.members) == 1:
            return self.members[0].predict(x)
        return _weighted_sum([member.predict(x) for member in self.members], self.weights)

    def gradient(self, x: Array) -> Array:
        gradients = [member.gradient(x) for member in self.members]
        return _weighted_sum(gradients, self.weights[:, :, None])

    def spread(self, x: Array) -> Array:
        return _weighted_sum([member.spread(x) for member in self.members], self.spread_weights)

    def doubt(self, x: Array) -> Array:
        return _weighted_sum([member.doubt(x) for member in self.members], self.weights.mean(1))

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        """Of Σ wₖ Pₖ(y - f(x) + fₖ(x) | x): the members' densities, each centred on the average."""
        predictions = [member.predict(x) for member in self.members]
        residuals = y - _weighted_sum(predictions, self.weights)
        terms = [
            np.log(weights.mean()) + member.log_density(x, own + residuals, variance)
            for member, weights, own in zip(self.members, self.weights, predictions, strict=True)
        ]
        density: Array = np.logaddexp.reduce(terms)
        return density

    def subspaces(self) -> Sequence[Subspace]:
        """The weighted sum of one subspace from each member, for every such choice."""
        return self._subspaces

    def locate(self, x: Array) -> Indices:
        if not self._subspaces:
            return super().locate(x)
        counts = [len(member.subspaces()) for member in self.members]
        return np.ravel_multi_index([member.locate(x) for member in self.members], counts)

    def describe(self, names: Sequence[str]) -> Description:
        parts = [member.describe(names) for member in self.members[: self.described]]
        return {"kind": self.kind, "lines": [self.heading], "parts": parts}

    @cached_property
    def _subspaces(self) -> tuple[Subspace, ...]:
        choices = itertools.product(*(member.subspaces() for member in self.members))
        return tuple(_sum_of_subspaces(choice, self.weights) for choice in choices)


def _weighted_sum(parts: Sequence[Array], weights: Array) -> Array:
    total: Array = parts[0] * weights[0]
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total = total + part * weight
    return total


def _sum_of_subspaces(parts: Sequence[Subspace], weights: Array) -> Subspace:
    from scipy.linalg import orth

    if len(parts) == 1:
        return parts[0]
    spanning = [  # a member's j-th mode counts 1 / j, so that the leading ones stay in front
        weight[:, None] * part.modes / np.arange(1, part.modes.shape[1] + 1)
        for part, weight in zip(parts, weights, strict=True)
    ]
    mean = _weighted_sum([part.mean for part in parts], weights)
    return Subspace(mean, orth(np.hstack(spanning), rcond=1e-12))

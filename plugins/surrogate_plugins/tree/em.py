"""Expectation-maximisation over two local models and a gate, and the search that is built on it.

With R a row's weight, g the gate and N the children's densities, the E step is
c = g N₁ / (g N₁ + (1 - g) N₀). The M step fits the children with the weights R (1 - c) and R c,
and the gate to the labels c with the weights R. These maximise the two terms of equation 3 on the
slide "Probabilistic Formulation 2".
"""

from collections.abc import Mapping
from operator import attrgetter
from typing import final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Gate, LocalModel, Samples
from surrogate_plugins.tree.children import (
    Child,
    Children,
    routed_errors,
    split_criterion,
    weighted_rows,
)
from surrogate_plugins.tree.model import sigmoid

NEGLIGIBLE = 1e-4  # a child does without the rows of which it has a smaller share
CONSTANT_GATE_STEPS = 3
THREADED_ROWS = 1000


@final
@attrs.frozen(eq=False)
class EMIterate:
    """The gate and the labels after an EM step."""

    start: str
    gate: Gate
    labels: Array  # (n,), from the E step
    error: float  # with the rows routed by the gate, and the children fitted to them


@final
@attrs.frozen(eq=False)
class Mixture:
    """The rows of one leaf, to be shared between two fits of `model`."""

    samples: Samples
    model: LocalModel
    classifier: Classifier
    predicts: bool
    min_rows: int

    def search(self, starts: Mapping[str, Array], steps: int, context: Context) -> EMIterate | None:
        """Try the labels of each start, and go on from the best; returns the least error met."""

        def first_iterate(name: str) -> EMIterate | None:
            return self._first_iterate(name, starts[name], context.child(name))

        threaded = len(self.samples) >= THREADED_ROWS
        firsts = context.map(first_iterate, starts) if threaded else map(first_iterate, starts)
        best = last = min(filter(None, firsts), key=attrgetter("error"), default=None)
        for number in range(steps):
            if last and (last := self.step(last.start, last.labels, context.child(number))):
                best = min(best or last, last, key=attrgetter("error"))
        return best

    def step(self, start: str, labels: Array, context: Context) -> EMIterate | None:
        """An M step, an E step and the new gate's error. None if a child is too small."""
        samples = self.samples
        if (children := self.fit_children(labels, context)) is None:
            return None
        gate = self.classifier.fit(samples, labels, context.child("gate"))
        z = gate.log_odds(samples.x)
        if (routed := self.fit_children((z > 0) * 1.0, context.child("routed"))) is None:
            return None
        error = split_criterion(routed_errors(routed, z > 0, samples), samples, not self.predicts)
        return EMIterate(start, gate, self.e_step(children, z), error)

    def fit_children(self, labels: Array, context: Context) -> Children | None:
        shares = np.array([1 - labels, labels])
        shares[shares < NEGLIGIBLE] = 0
        if np.count_nonzero(shares, axis=1).min() < self.min_rows:
            return None
        low, high = (
            Child(self.model.fit(weighted_rows(self.samples, own), context.child(side)), own > 0)
            for side, own in enumerate(shares)
        )
        return low, high

    def e_step(self, children: Children, log_odds: Array | float) -> Array:
        """c, (n,). Rounded to 0 or 1 for predictions: a flexible model fits a row of any weight."""
        low, high = (child.log_density(self.samples) for child in children)
        posterior = log_odds + high - low
        return (posterior > 0) * 1.0 if self.predicts else sigmoid(posterior)

    def _first_iterate(self, start: str, labels: Array, context: Context) -> EMIterate | None:
        """Gates cost the most, so the first steps make do with a constant one."""
        for number in range(CONSTANT_GATE_STEPS):
            if (children := self.fit_children(labels, context.child(f"free{number}"))) is None:
                return None
            low, high = np.array([1 - labels, labels]) @ self.samples.weights
            labels = self.e_step(children, float(np.log(high / low)))
        return self.step(start, labels, context)

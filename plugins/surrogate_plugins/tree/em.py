"""Expectation-maximisation over two local models and a gate, and the search that is built on it.

With R a row's weight, g the gate and N the children's densities, the E step is
c = g N₁ / (g N₁ + (1 - g) N₀). The M step fits the children with the weights R (1 - c) and R c,
and the gate to the labels c with the weights R. These maximise the two terms of equation 3 on the
slide "Probabilistic Formulation 2".
"""

from collections.abc import Sequence
from typing import TypeAlias, final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Gate, LocalModel, Mask, Samples
from surrogate_plugins.tree.children import (
    Child,
    Children,
    routed_errors,
    split_criterion,
    weighted_rows,
)
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.gating import cross_fitted_log_odds, label_weights
from surrogate_plugins.tree.model import sigmoid

NEGLIGIBLE = 1e-4  # a child does without the rows of which it has a smaller share
CONSTANT_GATE_STEPS = 3
COST_SENSITIVE_STEPS = 2
LEAST_COST = 0.05  # of the mean cost
REASSIGNING_RATIO = 10.0  # of two squared errors, above which a row changes sides
THREADED_ROWS = 1000

Start: TypeAlias = tuple[str, Classifier, Array]
"""Its name, the classifier for its gates, and its labels."""


@final
@attrs.frozen(eq=False)
class EMIterate:
    """The gate and the labels after an EM step."""

    start: str
    classifier: Classifier
    gate: Gate
    labels: Array  # (n,), from the E step
    costs: Array  # (n,): √|e₁² - e₀²|, the cost of misrouting each row
    sides: Mask  # (n,): the child in which each row belongs
    error: float  # with the children fitted to those sides, and the rows routed by the gate


@final
@attrs.frozen(eq=False)
class Mixture:
    """The rows of one leaf, to be shared between two fits of `model`."""

    samples: Samples
    model: LocalModel
    predicts: bool
    min_rows: int

    def search(self, starts: Sequence[Start], steps: int, context: Context) -> EMIterate | None:
        """Try each start, and go on from the best; returns the least routed error on its way.

        After `steps` steps of EM come a few more in which the gate is cost-sensitive.
        """

        def first_iterate(number: int) -> EMIterate | None:
            return self._first_iterate(starts[number], context.child(number))

        numbers = range(len(starts))
        threaded = len(self.samples) >= THREADED_ROWS
        firsts = context.map(first_iterate, numbers) if threaded else map(first_iterate, numbers)
        first = min(filter(None, firsts), key=lambda iterate: iterate.error, default=None)
        if first is None:
            return None
        held_out = cross_fitted_log_odds(
            first.classifier, self.samples, first.labels, context.child("half")
        )
        # The first gate was fitted to the outlying labels too, so its error is biased low.
        iterates = [] if (label_weights(first.labels, held_out) < 0.5).any() else [first]
        last = first
        for number in range(steps + COST_SENSITIVE_STEPS):
            weights = label_weights(last.labels, held_out)
            if number >= steps:
                weights *= cost_weights(last.costs, self.samples)
            place = context.child(f"step{number}")
            if not (iterate := self.step(last.start, last.classifier, last.labels, weights, place)):
                break
            iterates.append(last := iterate)
        return min(iterates, key=lambda iterate: iterate.error, default=first)

    def step(
        self,
        start: str,
        classifier: Classifier,
        labels: Array,
        gate_weights: Array | float,
        context: Context,
    ) -> EMIterate | None:
        """An M step, an E step and the new gate's error. None if a child is too small."""
        samples = self.samples
        if (children := self.fit_children(labels, context)) is None:
            return None
        weighted = samples.replace(weights=samples.weights * gate_weights)
        gate = classifier.fit(weighted, labels, context.child("gate"))
        z = gate.log_odds(samples.x)
        errors = np.array([child.squared_errors(samples) for child in children])
        sides = reassign(z > 0, errors, samples) if self.predicts else z > 0
        if (routed := self.fit_children(sides * 1.0, context.child("routed"))) is None:
            return None
        labels, costs = self.e_step(children, z), np.sqrt(np.abs(errors[1] - errors[0]))
        error = split_criterion(routed_errors(routed, z > 0, samples), samples, not self.predicts)
        return EMIterate(start, classifier, gate, labels, costs, sides, error)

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

    def _first_iterate(self, start: Start, context: Context) -> EMIterate | None:
        name, classifier, labels = start
        # Gates cost the most, so the first steps make do with a constant one.
        for number in range(0 if isinstance(classifier, Cut) else CONSTANT_GATE_STEPS):
            if (children := self.fit_children(labels, context.child(f"free{number}"))) is None:
                return None
            low, high = np.array([1 - labels, labels]) @ self.samples.weights
            labels = self.e_step(children, float(np.log(high / low)))
        return self.step(name, classifier, labels, 1.0, context)


def cost_weights(costs: Array, samples: Samples) -> Array:
    """(n,): LEAST_COST + cost / mean(cost), so that a gate errs where it costs least."""
    if not costs.any():
        return np.ones(len(costs))
    return LEAST_COST + costs / float(np.average(costs, weights=samples.weights))


def reassign(high: Mask, errors: Array, samples: Samples) -> Mask:
    """The sides `high`, flipped where own e² > REASSIGNING_RATIO max(other e², mean min e²).

    `errors`, (2, n), are the children's e². One row from beyond a jump would spoil a whole leaf.
    """
    own, other = np.where(high, errors[::-1], errors)
    usual = np.average(errors.min(axis=0), weights=samples.weights)
    sides: Mask = high ^ (own > REASSIGNING_RATIO * np.maximum(other, usual))
    return sides

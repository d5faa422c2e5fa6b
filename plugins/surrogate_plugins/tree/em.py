"""Expectation-maximisation over two local models and a gate, and the search that is built on it.

With R a row's weight, g the gate and N the children's densities, the E step is
c = g N₁ / (g N₁ + (1 - g) N₀). The M step fits the children with the weights R (1 - c) and R c,
and the gate to the labels c with the weights R.
"""

from collections.abc import Sequence
from typing import TypeAlias, final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Gate, LocalModel, Mask, Samples
from surrogate_plugins.tree.children import Child, Children, merit, routed_errors, share_of
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.gating import second_opinion, trust
from surrogate_plugins.tree.model import sigmoid

NEGLIGIBLE = 1e-4  # a child does without the rows of which it has a smaller share
GATELESS_STEPS = 3
POLISHING_STEPS = 2
LEAST_STAKE = 0.05  # of the mean
CLEARLY = 10.0  # times the squared error
CUT_BONUS = 0.8  # a cut that does nearly as well on the rows does better between them
THREADED_ROWS = 1000

Start: TypeAlias = tuple[str, Classifier, Array]
"""Its name, the classifier for its gates, and its labels."""


@final
@attrs.frozen(eq=False)
class Trial:
    """Where an EM step has led."""

    start: str
    classifier: Classifier
    gate: Gate
    labels: Array  # (n,), from the E step
    stakes: Array  # (n,): what it costs to send a row the wrong way
    sides: Mask  # (n,): the child in which each row belongs
    error: float  # with the children fitted to those sides, and the rows routed by the gate

    @property
    def score(self) -> float:
        return self.error * (CUT_BONUS if isinstance(self.classifier, Cut) else 1)


@final
@attrs.frozen(eq=False)
class Mixture:
    """The rows of one leaf, to be shared between two fits of `model`."""

    samples: Samples
    model: LocalModel
    predicts: bool
    min_rows: int

    def search(self, starts: Sequence[Start], steps: int, context: Context) -> Trial | None:
        """Try each start, and go on from the best; returns the least routed error on its way.

        After `steps` steps of EM come a few more in which the gate minds the stakes.
        """

        def set_out(number: int) -> Trial | None:
            return self._set_out(starts[number], context.child(number))

        numbers = range(len(starts))
        threaded = len(self.samples) >= THREADED_ROWS
        firsts = context.map(set_out, numbers) if threaded else map(set_out, numbers)
        first = min(filter(None, firsts), key=lambda trial: trial.score, default=None)
        if first is None:
            return None
        opinion = second_opinion(
            first.classifier, self.samples, first.labels, context.child("half")
        )
        # The first gate has heeded every label, which flatters it.
        trials = [] if (trust(first.labels, opinion) < 0.5).any() else [first]
        last = first
        for number in range(steps + POLISHING_STEPS):
            weights = trust(last.labels, opinion)
            if number >= steps:
                weights *= emphasis(last.stakes, self.samples)
            place = context.child(f"step{number}")
            if not (trial := self.step(last.start, last.classifier, last.labels, weights, place)):
                break
            trials.append(last := trial)
        return min(trials, key=lambda trial: trial.error, default=first)

    def step(
        self,
        start: str,
        classifier: Classifier,
        labels: Array,
        gate_weights: Array | float,
        context: Context,
    ) -> Trial | None:
        """An M step and an E step, and then a trial of the gate. None if a child is too small."""
        samples = self.samples
        if (children := self.fit_children(labels, context)) is None:
            return None
        weighted = samples.replace(weights=samples.weights * gate_weights)
        gate = classifier.fit(weighted, labels, context.child("gate"))
        z = gate.log_odds(samples.x)
        errors = np.array([child.squared_errors(samples) for child in children])
        sides = belonging(z > 0, errors, samples) if self.predicts else z > 0
        if (routed := self.fit_children(sides * 1.0, context.child("routed"))) is None:
            return None
        labels, stakes = self.expect(children, z), np.sqrt(np.abs(errors[1] - errors[0]))
        error = merit(routed_errors(routed, z > 0, samples), samples, routed[0].fit)
        return Trial(start, classifier, gate, labels, stakes, sides, error)

    def fit_children(self, labels: Array, context: Context) -> Children | None:
        shares = np.array([1 - labels, labels])
        shares[shares < NEGLIGIBLE] = 0
        if np.count_nonzero(shares, axis=1).min() < self.min_rows:
            return None
        low, high = (
            Child(self.model.fit(share_of(self.samples, share), context.child(side)), share > 0)
            for side, share in enumerate(shares)
        )
        return low, high

    def expect(self, children: Children, log_odds: Array | float) -> Array:
        """The E step. A flexible model learns a row of any weight, so it gets whole rows only."""
        low, high = (child.log_density(self.samples) for child in children)
        posterior = log_odds + high - low
        return (posterior > 0) * 1.0 if self.predicts else sigmoid(posterior)

    def _set_out(self, start: Start, context: Context) -> Trial | None:
        name, classifier, labels = start
        # Gates cost the most, so the first steps make do with a constant one.
        for number in range(0 if isinstance(classifier, Cut) else GATELESS_STEPS):
            if (children := self.fit_children(labels, context.child(f"free{number}"))) is None:
                return None
            low, high = np.array([1 - labels, labels]) @ self.samples.weights
            labels = self.expect(children, float(np.log(high / low)))
        return self.step(name, classifier, labels, 1.0, context)


def emphasis(stakes: Array, samples: Samples) -> Array:
    """(n,): weights in step with the `stakes`, so that a gate errs where it costs least."""
    if not stakes.any():
        return np.ones(len(stakes))
    return LEAST_STAKE + stakes / float(np.average(stakes, weights=samples.weights))


def belonging(high: Mask, errors: Array, samples: Samples) -> Mask:
    """The sides `high`, except where the children's squared `errors`, (2, n), clearly object.

    One row from beyond a jump would spoil a whole leaf.
    """
    own, other = np.where(high, errors[::-1], errors)
    usual = np.average(errors.min(axis=0), weights=samples.weights)
    sides: Mask = high ^ (own > CLEARLY * np.maximum(other, usual))
    return sides

"""One attempt to split a leaf: search, fit the two real children, and see whether it pays."""

from typing import cast, final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Fit, LocalModel, beats, optimism
from surrogate_plugins.tree.children import (
    Child,
    Children,
    routed_errors,
    split_criterion,
)
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.em import EMIterate, Mixture, reassign
from surrogate_plugins.tree.fits import Split, fit_leaf, join, part
from surrogate_plugins.tree.gating import candidate_classifiers, select_gate
from surrogate_plugins.tree.model import Leaf, error_probability, sigmoid
from surrogate_plugins.tree.nodes import GrowingFork, GrowingLeaf, Node, OpenLeaf
from surrogate_plugins.tree.proxies import Proxy, proxies, rank_of
from surrogate_plugins.tree.starts import propose
from surrogate_plugins.tree.statistics import record_split

LEAST_WEIGHT = 0.03  # a row from the other side must weigh this much to be shared
PREDICTING_ROWS = 10
EVIDENT_GAIN = 0.99  # with a perfect gate. That proves a jump, whatever the real gate's errors


@final
@attrs.frozen
class Splitter:
    """The settings of `TreeRefiner` that decide a single split."""

    local_model: LocalModel
    classifier: Classifier
    max_depth: int
    tolerance: float
    min_gain: float
    min_rows: int | None
    starts: tuple[str, ...]
    em_steps: int
    scout: LocalModel | None
    rivals: bool
    blend: bool | None

    def new_leaf(self, fit: Fit, depth: int) -> GrowingLeaf:
        leaf = cast(Leaf, fit.model)
        has_room = depth < self.max_depth and leaf.rows >= 2 * self._min_rows(fit)
        return GrowingLeaf(fit, has_room and leaf.sigma > self.tolerance)

    def split(self, leaf: OpenLeaf, context: Context) -> Node:
        """A fork with two new leaves, or the same leaf closed."""
        fit, place = leaf.node.fit, context.child("scout")
        if self.scout is None:
            candidates = proxies(self.local_model, leaf.samples, fit, place)
        else:
            candidates = iter([Proxy.of(self.scout, leaf.samples.in_memory(), place)])
        fit_fork = self._projecting_fork if fit.projects else self._predicting_fork
        for number, proxy in enumerate(candidates):
            attempt = context.child(number)
            em = self._search(proxy, self._min_rows(fit), attempt.child("search"))
            if em and (fork := fit_fork(leaf, em, attempt)):
                return fork
        return GrowingLeaf(fit, is_open=False)

    def _search(self, proxy: Proxy, min_rows: int, context: Context) -> EMIterate | None:
        """The best split that EM finds for the proxy, if it pays for the proxy."""
        predicts = not proxy.fit.projects
        gates = {"inputs": Cut()} if predicts and self.rivals else {}
        starts = [
            (name, gates.get(name, self.classifier), labels)
            for name in self.starts
            for labels in propose(name, proxy.samples, proxy.fit, proxy.residuals, min_rows)
        ]
        mixture = Mixture(proxy.samples, proxy.model, predicts, min_rows)
        em = mixture.search(starts, self.em_steps, context)
        limit = (1 - max(self.min_gain, proxy.least_gain)) * proxy.error
        return em if em is not None and em.error < limit else None

    def _projecting_fork(self, leaf: OpenLeaf, em: EMIterate, context: Context) -> GrowingFork:
        """Rows near the gate go to both children, so that a misrouted row still finds a patch."""
        samples, gate = leaf.samples, em.gate
        z = gate.log_odds(samples.x)
        p_wrong = error_probability(gate.calibrated_log_odds(samples.x))
        shares = sigmoid(np.array([-z, z]))
        shares[np.array([z > 0, z <= 0]) & (shares * samples.weights < LEAST_WEIGHT)] = 0
        split = Split(gate, shares, z, p_wrong)  # holding out hundreds of gates would be dear
        return self._fork(leaf, em, split, self._children(leaf, em, shares, context))

    def _predicting_fork(
        self, leaf: OpenLeaf, em: EMIterate, context: Context
    ) -> GrowingFork | None:
        """Each row goes to one child. The local model is fitted once or twice on either side."""
        samples, fit = leaf.samples.in_memory(), leaf.node.fit
        sides = em.gate.log_odds(samples.x) > 0
        sides[: len(em.sides)] = em.sides
        children = self._children(leaf, em, np.array([~sides, sides]) * 1.0, context)
        errors = np.array([child.squared_errors(samples) for child in children])
        corrected = reassign(sides, errors, samples)
        if _gain(np.where(corrected, errors[1], errors[0]), leaf) <= self.min_gain:
            return None  # not even with a perfect gate
        shares = np.array([~corrected, corrected]) * 1.0
        if (corrected != sides).any() and shares.sum(axis=1).min() >= self._min_rows(fit):
            sides = corrected
            children = self._children(leaf, em, shares, context.child("again"))

        gates: tuple[Classifier, ...] = (self.classifier,)
        if self.rivals:
            gates = candidate_classifiers(self.classifier, samples, sides, context)
        split = select_gate(gates, samples, sides, em.gate, context.child("gates"))
        fork = self._fork(leaf, em, split, children)
        joined = join(split, children[0].fit, children[1].fit, fork.record, samples, self.blend)
        after, before = (f.squared_errors() * optimism(f, samples) ** 2 for f in (joined, fit))
        is_evident = _gain(routed_errors(children, sides, samples), leaf) > EVIDENT_GAIN
        is_better = beats(
            np.sqrt(after), np.sqrt(before), samples.weights, sigmas=0 if is_evident else 2
        )
        gain = 1 - split_criterion(after, samples, False) / split_criterion(before, samples, False)
        return fork if is_better and (is_evident or gain > self.min_gain) else None

    def _children(self, leaf: OpenLeaf, em: EMIterate, shares: Array, context: Context) -> Children:
        predicts = not leaf.node.fit.projects

        def child(side: int) -> Child:
            rows = part(leaf.samples, shares, em.gate, side)
            fit = fit_leaf(self.local_model, rows, context.child(side), own_box=predicts)
            return Child(fit, shares[side] > 0)

        low, high = context.map(child, (0, 1)) if predicts else map(child, (0, 1))
        return low, high

    def _fork(self, leaf: OpenLeaf, em: EMIterate, split: Split, children: Children) -> GrowingFork:
        record = record_split(em.start, split, leaf.node.fit, children, leaf.samples.in_memory())
        low, high = (self.new_leaf(child.fit, leaf.depth + 1) for child in children)
        return GrowingFork(split, record, low, high)

    def _min_rows(self, fit: Fit) -> int:
        usual = rank_of(fit.model) + 2 if fit.projects else PREDICTING_ROWS
        return self.min_rows or usual


def _gain(squared_errors: Array, leaf: OpenLeaf) -> float:
    """1 - after / before, of the split criterion."""
    samples, fit = leaf.samples, leaf.node.fit
    before = split_criterion(fit.squared_errors(), samples, fit.projects)
    return 1 - split_criterion(squared_errors, samples, fit.projects) / (before or 1e-300)

"""One attempt to split a leaf: search, fit the two real children, and see whether it pays."""

from collections.abc import Sequence
from typing import cast, final

import attrs
import numpy as np

from surrogate import Classifier, Context, Fit, LocalModel, Mask, beats, optimism
from surrogate_plugins.tree.children import Child, Children, reassign, split_criterion
from surrogate_plugins.tree.crossing import at_crossing
from surrogate_plugins.tree.fits import Split, fit_leaf, join
from surrogate_plugins.tree.gating import Proposal, is_learned, select_gate
from surrogate_plugins.tree.model import Leaf, error_probability, sigmoid
from surrogate_plugins.tree.nodes import GrowingFork, GrowingLeaf, Node, OpenLeaf
from surrogate_plugins.tree.proxies import rank_of
from surrogate_plugins.tree.scouting import Scouting
from surrogate_plugins.tree.statistics import record_split

LEAST_WEIGHT = 0.03  # a row from the other side must weigh this much to be shared
PREDICTING_ROWS = 10

DECISIVE = 1e-3  # of the error: a split that leaves less need only be not clearly worse in the mean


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

    def new_leaf(self, fit: Fit, depth: int, context: Context) -> GrowingLeaf:
        leaf = cast(Leaf, fit.model)
        has_room = depth < self.max_depth and leaf.rows >= 2 * self._min_rows(fit)
        return GrowingLeaf(fit, has_room and leaf.sigma > max(self.tolerance, context.tolerance))

    def split(self, leaf: OpenLeaf, context: Context) -> Node:
        """A fork with two new leaves, or the same leaf closed."""
        fit = leaf.node.fit
        scouting = Scouting(
            leaf.samples.in_memory(),
            fit,
            self._min_rows(fit),
            self.min_gain,
            self.classifier,
            self.starts,
            self.em_steps,
            self.rivals,
        )
        proposals = scouting.proposals(self.local_model, self.scout, context.child("scout"))
        for number, proposal in enumerate(filter(None, proposals)):
            if fit.projects:
                return self._projecting_fork(leaf, proposal, context.child(number))
            if fork := self._predicting_fork(leaf, proposal, scouting.gates, context.child(number)):
                return fork
        return GrowingLeaf(fit, is_open=False)

    def _projecting_fork(self, leaf: OpenLeaf, proposal: Proposal, context: Context) -> GrowingFork:
        """Rows near the gate go to both children, so that a misrouted row still finds a patch."""
        samples, gate = leaf.samples, proposal.gate
        z = gate.log_odds(samples.x)
        p_wrong = error_probability(gate.calibrated_log_odds(samples.x))
        shares = sigmoid(np.array([-z, z]))
        shares[np.array([z > 0, z <= 0]) & (shares * samples.weights < LEAST_WEIGHT)] = 0
        split = Split(gate, shares, z, p_wrong)  # holding out hundreds of gates would be dear
        return self._fork(leaf, proposal, split, self._children(leaf, split, context), context)

    def _predicting_fork(
        self, leaf: OpenLeaf, proposal: Proposal, gates: Sequence[Classifier], context: Context
    ) -> GrowingFork | None:
        """Fit the local model on either side, and again if it shows rows to be on the wrong one.

        The split must gain `min_gain` with a perfect gate, and clearly lower the mean error with
        the real one. Not the RMS error: the few misrouted rows decide that, and by chance.
        """
        samples, fit = leaf.samples.in_memory(), leaf.node.fit

        def attempt(sides: Mask, place: Context) -> tuple[Split, Children] | None:
            if min(sides.sum(), (~sides).sum()) < self._min_rows(fit):
                return None
            split = select_gate(gates, samples, sides, proposal.gate, place.child("gates"))
            return (split, self._children(leaf, split, place)) if is_learned(split) else None

        if (tried := attempt(proposal.sides, context)) is None:
            return None
        errors = np.array([child.squared_errors(samples) for child in tried[1]])
        sides = reassign(proposal.sides, errors, samples)
        before = split_criterion(fit.squared_errors(), samples, projects=False)
        perfect = split_criterion(np.where(sides, errors[1], errors[0]), samples, projects=False)
        if perfect >= (1 - self.min_gain) * before:
            return None
        if (sides != proposal.sides).any():
            tried = attempt(sides, context.child("again")) or tried

        split, children = tried
        if self.rivals:
            split = at_crossing(split, children, samples)
        fork = self._fork(leaf, proposal, split, children, context)
        joined = join(split, children[0].fit, children[1].fit, fork.record, samples, self.blend)
        new, old = (np.sqrt(f.squared_errors()) * optimism(f, samples) for f in (joined, fit))
        # A process tunes its warps to pass between the rows at a jump, which flatters it there.
        sigmas = -2 if perfect < DECISIVE * before else 1
        return fork if beats(new, old, samples.weights, sigmas=sigmas) else None

    def _children(self, leaf: OpenLeaf, split: Split, context: Context) -> Children:
        predicts = not leaf.node.fit.projects

        def child(side: int) -> Child:
            rows = split.part(leaf.samples, side)
            fit = fit_leaf(self.local_model, rows, context.child(side), own_box=predicts)
            return Child(fit, split.shares[side] > 0)

        low, high = context.map(child, (0, 1)) if predicts else map(child, (0, 1))
        return low, high

    def _fork(
        self, leaf: OpenLeaf, proposal: Proposal, split: Split, children: Children, context: Context
    ) -> GrowingFork:
        samples = leaf.samples.in_memory()
        record = record_split(proposal.start, split, leaf.node.fit, children, samples)
        low, high = (self.new_leaf(child.fit, leaf.depth + 1, context) for child in children)
        return GrowingFork(split, record, low, high)

    def _min_rows(self, fit: Fit) -> int:
        usual = rank_of(fit.model) + 2 if fit.projects else PREDICTING_ROWS
        return self.min_rows or usual

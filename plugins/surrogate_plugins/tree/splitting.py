"""One attempt to split a leaf: search, fit the two real children, and see whether it pays."""

from typing import cast, final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Fit, LocalModel
from surrogate_plugins.tree.children import SURELY, Child, Children, advantage, merit, routed_errors
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.em import Mixture, Trial, belonging
from surrogate_plugins.tree.fits import Split, fit_leaf, join, part
from surrogate_plugins.tree.gating import contest, entrants
from surrogate_plugins.tree.model import Leaf, doubt, sigmoid
from surrogate_plugins.tree.nodes import Branch, Bud, Node, Site
from surrogate_plugins.tree.scout import Scout, rank_of, scouts
from surrogate_plugins.tree.starts import propose
from surrogate_plugins.tree.statistics import record_split

LEAST_WEIGHT = 0.03  # a row from the other side must weigh this much to be shared
PREDICTING_ROWS = 10
EVIDENT_GAIN = 0.99  # with a perfect gate. That proves a jump, whatever the real gate's luck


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

    def bud(self, fit: Fit, depth: int) -> Bud:
        leaf = cast(Leaf, fit.model)
        has_room = depth < self.max_depth and leaf.rows >= 2 * self._min_rows(fit)
        return Bud(fit, has_room and leaf.sigma > self.tolerance)

    def split(self, site: Site, context: Context) -> Node:
        """A branch with two new buds, or the same bud closed."""
        fit, place = site.bud.fit, context.child("scout")
        if self.scout is None:
            candidates = scouts(self.local_model, site.samples, fit, place)
        else:
            candidates = iter([Scout.of(self.scout, site.samples.in_memory(), place)])
        realise = self._project if fit.projects else self._predict
        for number, scout in enumerate(candidates):
            attempt = context.child(number)
            trial = self._search(scout, self._min_rows(fit), attempt.child("search"))
            if trial and (branch := realise(site, trial, attempt)):
                return branch
        return Bud(fit, is_open=False)

    def _search(self, scout: Scout, min_rows: int, context: Context) -> Trial | None:
        """The best split that EM finds for the scout, if it pays for the scout."""
        predicts = not scout.fit.projects
        gates = {"inputs": Cut()} if predicts and self.rivals else {}
        starts = [
            (name, gates.get(name, self.classifier), labels)
            for name in self.starts
            for labels in propose(name, scout.samples, scout.fit, scout.missed, min_rows)
        ]
        mixture = Mixture(scout.samples, scout.model, predicts, min_rows)
        trial = mixture.search(starts, self.em_steps, context)
        limit = (1 - max(self.min_gain, scout.least_gain)) * scout.error
        return trial if trial is not None and trial.error < limit else None

    def _project(self, site: Site, trial: Trial, context: Context) -> Branch:
        """Rows near the gate go to both children, so that a misrouted row still finds a patch."""
        samples, gate = site.samples, trial.gate
        z, chance = gate.log_odds(samples.x), doubt(gate.calibrated_log_odds(samples.x))
        shares = sigmoid(np.array([-z, z]))
        shares[np.array([z > 0, z <= 0]) & (shares * samples.weights < LEAST_WEIGHT)] = 0
        # Cross-validating hundreds of gates would double the cost: let them err as they expect to.
        errs = context.rng().random(len(z)) < chance
        split = Split(gate, shares, np.where(errs, -z, z), chance)
        return self._branch(site, trial, split, self._children(site, trial, shares, context))

    def _predict(self, site: Site, trial: Trial, context: Context) -> Branch | None:
        """Each row goes to one child. The local model is fitted once or twice on either side."""
        samples, fit = site.samples.in_memory(), site.bud.fit
        sides = trial.gate.log_odds(samples.x) > 0
        sides[: len(trial.sides)] = trial.sides
        children = self._children(site, trial, np.array([~sides, sides]) * 1.0, context)
        errors = np.array([child.squared_errors(samples) for child in children])
        corrected = belonging(sides, errors, samples)
        if _gain(np.where(corrected, errors[1], errors[0]), site) <= self.min_gain:
            return None  # not even with a perfect gate
        shares = np.array([~corrected, corrected]) * 1.0
        if (corrected != sides).any() and shares.sum(axis=1).min() >= self._min_rows(fit):
            sides, children = corrected, self._children(site, trial, shares, context.child("again"))

        gates: tuple[Classifier, ...] = (self.classifier,)
        if self.rivals:
            gates = entrants(self.classifier, samples, sides, context)
        split = contest(gates, samples, sides, trial.gate, context.child("gates"))
        branch = self._branch(site, trial, split, children)
        joined = join(split, children[0].fit, children[1].fit, branch.record, samples, self.blend)
        routed = joined.squared_errors()
        lead = advantage(routed, fit.squared_errors(), samples)
        if _gain(routed_errors(children, sides, samples), site) > EVIDENT_GAIN:
            return branch if lead > 0 else None
        return branch if lead > SURELY and _gain(routed, site) > self.min_gain else None

    def _children(self, site: Site, trial: Trial, shares: Array, context: Context) -> Children:
        predicts = not site.bud.fit.projects

        def child(side: int) -> Child:
            rows = part(site.samples, shares, trial.gate, side)
            fit = fit_leaf(self.local_model, rows, context.child(side), own_box=predicts)
            return Child(fit, shares[side] > 0)

        low, high = context.map(child, (0, 1)) if predicts else map(child, (0, 1))
        return low, high

    def _branch(self, site: Site, trial: Trial, split: Split, children: Children) -> Branch:
        record = record_split(trial.start, split, site.bud.fit, children, site.samples.in_memory())
        return Branch(split, record, *(self.bud(child.fit, site.depth + 1) for child in children))

    def _min_rows(self, fit: Fit) -> int:
        usual = rank_of(fit.model) + 2 if fit.projects else PREDICTING_ROWS
        return self.min_rows or usual


def _gain(squared_errors: Array, site: Site) -> float:
    """The share of the bud's error that is gone."""
    samples, fit = site.samples, site.bud.fit
    return 1 - merit(squared_errors, samples, fit) / (
        merit(fit.squared_errors(), samples, fit) or 1e-300
    )

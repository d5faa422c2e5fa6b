"""One attempt to split a leaf: search, fit the two real children, and see whether it pays."""

from typing import TYPE_CHECKING, final

import attrs
import numpy as np

from surrogate import FOLDS, Array, Classifier, Context, Fit, Gate, Samples
from surrogate_plugins.tree.children import Child, merit
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.em import Mixture, Trial, belonging, emphasise
from surrogate_plugins.tree.fits import Split, fit_leaf, join, sigma
from surrogate_plugins.tree.model import doubt, sigmoid
from surrogate_plugins.tree.nodes import Branch, Bud, Node, Site
from surrogate_plugins.tree.scout import Scout, Sketch, choose_scout
from surrogate_plugins.tree.starts import propose
from surrogate_plugins.tree.statistics import record_split

if TYPE_CHECKING:
    from surrogate_plugins.tree.refiner import TreeRefiner

LEAST_WEIGHT = 0.03  # a row from the other side must weigh this much to be shared
PREDICTING_ROWS = 10
GATE_ROWS = 20_000
SKETCH_GAIN = 0.3  # two sketches have twice the functions of one, so a little gain is no news


@final
@attrs.frozen
class Splitter:
    """Grows buds by the rules of one tree."""

    rules: "TreeRefiner"

    def bud(self, fit: Fit, samples: Samples, depth: int) -> Bud:
        rules = self.rules
        has_room = depth < rules.max_depth and len(samples) >= 2 * self._min_rows(fit)
        return Bud(fit, has_room and sigma(fit, samples) > rules.tolerance)

    def split(self, site: Site, context: Context) -> Node:
        """A branch with two new buds, or the same bud closed."""
        attempt = (
            self._split_projection if site.bud.fit.losses is not None else self._split_prediction
        )
        return attempt(site, context) or Bud(site.bud.fit, is_open=False)

    def _split_projection(self, site: Site, context: Context) -> Branch | None:
        """Rows near the gate go to both children, so that a misrouted row still finds a patch."""
        samples, rules = site.samples, self.rules
        scout = Scout(rules.local_model, samples, site.bud.fit)
        if rules.scout is not None:
            scout = Scout.of(rules.scout, samples, context.child("scout"))
        if (trial := self._search(scout, rules.min_gain, site, context.child("search"))) is None:
            return None
        z, chance = trial.gate.log_odds(samples.x), doubt(trial.gate.calibrated_log_odds(samples.x))
        shares = sigmoid(np.array([-z, z]))
        shares[np.array([z > 0, z <= 0]) & (shares * samples.weights < LEAST_WEIGHT)] = 0
        # Cross-validating thousands of gates would double the cost. They err as they say they do.
        errs = context.rng().random(len(z)) < chance
        split = Split(trial.gate, shares, np.where(errs, -z, z), chance)
        return self._branch(site, trial.start, split, context)[0]

    def _split_prediction(self, site: Site, context: Context) -> Branch | None:
        """Each row goes to one child, and the local model is fitted just once on either side."""
        samples, rules, fit = site.samples, self.rules, site.bud.fit
        if rules.scout is None:
            scout = choose_scout(samples, fit, context.child("scout"))
        else:
            scout = Scout.of(rules.scout, samples.take(slice(None)), context.child("scout"))
        if scout is None:
            return None
        flexible = isinstance(scout.model, Sketch) and scout.model.centers > 0
        gain = max(rules.min_gain, SKETCH_GAIN if flexible else 0)
        if (trial := self._search(scout, gain, site, context.child("search"))) is None:
            return None
        split = _validate(trial, scout, samples, context.child("gate"))
        if np.count_nonzero(split.shares, axis=1).min() < self._min_rows(fit):
            return None
        branch, low, high = self._branch(site, trial.start, split, context)
        joined = join(split, low, high, branch.record, samples, rules.blend)
        before, after = (merit(each.squared_errors(), samples, fit) for each in (fit, joined))
        return branch if after < (1 - rules.min_gain) * before else None

    def _search(self, scout: Scout, gain: float, site: Site, context: Context) -> Trial | None:
        """The best split of the scout's rows, if it lowers the scout's error by the share `gain`."""
        rules, predicts = self.rules, scout.fit.losses is None
        min_rows = self._min_rows(site.bud.fit)
        starts = [
            (
                start,
                Cut() if start.name == "inputs" and predicts and rules.cuts else rules.classifier,
            )
            for start in propose(rules.starts, scout.samples, scout.fit, min_rows)
        ]
        mixture = Mixture(scout.samples, scout.model, predicts, min_rows)
        trial = mixture.search(starts, rules.em_steps, context)
        return trial if trial is not None and trial.error < (1 - gain) * scout.error else None

    def _branch(
        self, site: Site, start: str, split: Split, context: Context
    ) -> tuple[Branch, Fit, Fit]:
        parent, parts = site.bud.fit, [split.part(site.samples, side) for side in (0, 1)]
        predicts = parent.losses is None

        def fit_side(side: int) -> Fit:
            model = self.rules.local_model
            return fit_leaf(model, parts[side], context.child(side), own_box=predicts)

        low, high = context.map(fit_side, (0, 1)) if predicts else map(fit_side, (0, 1))
        children = Child(low, split.shares[0] > 0), Child(high, split.shares[1] > 0)
        record = record_split(start, split, parent, children, site.samples)
        buds = self.bud(low, parts[0], site.depth + 1), self.bud(high, parts[1], site.depth + 1)
        return Branch(split, record, *buds), low, high

    def _min_rows(self, fit: Fit) -> int:
        if self.rules.min_rows is not None:
            return self.rules.min_rows
        if fit.losses is None:
            return PREDICTING_ROWS
        return 2 + max((subspace.modes.shape[1] for subspace in fit.model.subspaces()), default=1)


def _validate(trial: Trial, scout: Scout, samples: Samples, context: Context) -> Split:
    """Extend a trial to all the rows, and cross-validate its gate."""
    gate, sides = trial.gate, trial.gate.log_odds(samples.x) > 0
    sides[: len(trial.sides)] = trial.sides
    rows, labels = samples.head(GATE_ROWS), sides[:GATE_ROWS] * 1.0
    z, chance = gate.log_odds(samples.x), doubt(gate.calibrated_log_odds(samples.x))

    def without(fold: int) -> Gate:
        kept = rows.folds != fold
        return trial.classifier.fit(rows.take(kept), labels[kept], context.child(fold))

    folds = [fold for fold in range(FOLDS) if 0 < np.sum(rows.folds == fold) < len(rows)]
    for fold, other in zip(folds, context.map(without, folds), strict=True):
        held = samples.folds == fold
        z[held], chance[held] = (
            other.log_odds(samples.x[held]),
            doubt(other.calibrated_log_odds(samples.x[held])),
        )
    return Split(gate, np.array([~sides, sides]) * 1.0, z, chance)

"""The component: it fits each level on the one below, and held-out fine runs weigh the links."""

from typing import Self, final

import attrs
import numpy as np

from surrogate import (
    Array,
    Context,
    Fit,
    Indices,
    LocalModel,
    Mask,
    Model,
    ModelAverage,
    Samples,
    as_local_model,
    create,
    optimism,
)
from surrogate_plugins.multifidelity.links import CONSTANT, Linker
from surrogate_plugins.multifidelity.models import Linked, Rescaled
from surrogate_plugins.multifidelity.weighing import credible, weigh

FEWEST_RUNS = 3  # that can test a link
PROBES = 200  # coarse runs, at which the links are compared with each other
CHOICE = 1.0  # effective parameters, for having weighed the links on the rows that validate them


@final
@attrs.frozen
class Multifidelity(LocalModel):
    """Links the rows to `samples.coarser`. `fit(..., fidelity=)` puts it around your refiner.

    Attributes:
        local_model: Fits the coarsest level, and each correction.
    """

    local_model: LocalModel = attrs.field(factory=lambda: create("auto"), converter=as_local_model)

    def fit(self, samples: Samples, context: Context) -> Fit:
        alone = self.local_model.fit(samples.evolve(coarser=None), context)
        if samples.coarser is None or alone.projects or len(np.unique(samples.runs)) < FEWEST_RUNS:
            return alone
        fine = samples.in_memory().replace()
        coarser: Samples | None = samples.coarser
        while coarser is not None:  # a useless level must not hide the ones below it
            context = context.child("coarser")
            if linked := self._linked(alone, fine, coarser, context):
                return linked
            coarser = coarser.coarser
        return alone

    def _linked(self, alone: Fit, fine: Samples, coarser: Samples, context: Context) -> Fit | None:
        """None if the fine runs do as well alone, or a level that is mostly noise hides another."""
        level = Rescaled.fit(self, coarser, context.child("level"))
        judged, rows = level.on_validated_rows(coarser)
        error = optimism(judged, rows) ** 2 * judged.error(rows)
        if coarser.coarser is not None and error > rows.y.var(axis=0).sum() / 2:
            return None  # a few fine runs may follow it by chance
        below = _Below.of(level, coarser, fine.x)
        linker = Linker(self.local_model, fine, coarser, below.fitted, below.twins, below.model)
        links = linker.candidates()
        found = context.map(lambda name: links[name](context.child(name)), links)
        plain = attrs.evolve(alone, model=Rescaled.plain(alone.model, fine.x.shape[1]))
        fits = {"the fine runs alone": plain} | dict(zip(links, found, strict=True))

        held = np.ones(len(fine), bool) if alone.validated is None else alone.validated
        rivals = _Rivals(fits, fine.replace(x=np.hstack([fine.x, below.fitted])), below, held)
        weights = rivals.weights(coarser.head(PROBES).x)
        if weights[0] == 1:
            return None
        return attrs.evolve(rivals.mixed(weights), validated=alone.validated)


@final
@attrs.frozen(eq=False)
class _Below:
    """The model of the coarser level, at the fine rows."""

    model: Model
    twins: Indices  # (n,): the coarser row that has the same inputs, or -1
    fitted: Array  # (n, m)
    unseen: Array  # (n, m): without the twin, since a new input has none
    spread: Array  # (n,), likewise

    @classmethod
    def of(cls, fit: Fit, coarser: Samples, x: Array) -> Self:
        from scipy.spatial import KDTree

        distances, rows = KDTree(coarser.x).query(x, distance_upper_bound=1e-9)
        twins, fitted = np.where(np.isfinite(distances), rows, -1), fit.model.predict(x)
        unseen, spread = fitted.copy(), fit.model.spread(x).copy()
        nested = (twins >= 0) & (True if fit.validated is None else fit.validated[twins])
        unseen[nested] = (coarser.y - fit.residuals)[twins[nested]]
        spread[nested] = fit.held_out_spread(coarser)[twins[nested]]
        return cls(fit.model, twins, fitted, unseen, spread)


@final
@attrs.frozen(eq=False)
class _Rivals:
    """Fits to the same `rows`, whose x holds the coarse prediction too."""

    fits: dict[str, Fit]
    rows: Samples
    below: _Below
    held: Mask

    def weights(self, probes: Array) -> Array:
        fits, probes = self.fits.values(), np.hstack([probes, self.below.model.predict(probes)])
        factors = (optimism(*fit.on_validated_rows(self.rows)) for fit in fits)
        errors = [k * f.residuals + self._carried(f) for k, f in zip(factors, fits, strict=True)]
        predictions = np.array([fit.model.predict(probes) for fit in fits])
        simple = np.flatnonzero([name in CONSTANT for name in self.fits])
        expected = credible(np.array(errors)[:, self.held], predictions, simple)
        return weigh(expected, self.rows.weights[self.held], self.rows.runs[self.held], simple)

    def mixed(self, weights: Array) -> Fit:
        names = [name for name, weight in zip(self.fits, weights, strict=True) if weight]
        fits, weights = [self.fits[name] for name in names], weights[weights > 0]
        spreads = np.array([fit.held_out_spread(self.rows) for fit in fits])
        pairs = zip(fits, spreads, strict=True)
        scales = weights * [self._per_spread(fit.residuals, spread) for fit, spread in pairs]
        own = np.tensordot(weights, [fit.residuals for fit in fits], 1)
        carried = np.tensordot(weights, list(map(self._carried, fits)), 1)

        shares = (f"{weight:.0%} {name}" for name, weight in zip(names, weights, strict=True))
        heading = f"Linked to a coarser level: {'; '.join(shares)}"
        members = tuple(fit.model for fit in fits)
        links = ModelAverage(members, weights[:, None], scales, "links", heading, len(fits))
        model = Linked(self.below.model, links, self._per_spread(carried, self.below.spread))
        tuned, seen = weights @ [(f.effective_parameters, f.training_share) for f in fits]
        return Fit(
            model,
            own + carried,
            scales @ spreads + model.carried * self.below.spread,
            effective_parameters=tuned + CHOICE,
            training_share=min(seen, 1),
            is_linked=True,
        )

    def _carried(self, fit: Fit) -> Array:
        """What the error of the coarse model adds to the residuals of a link."""
        unseen = self.rows.x.copy()
        unseen[:, -self.below.unseen.shape[1] :] = self.below.unseen
        return fit.model.predict(self.rows.x) - fit.model.predict(unseen)

    def _per_spread(self, residuals: Array, spread: Array) -> float:
        sizes = np.linalg.norm(residuals, axis=1) / (spread + 1e-150)
        return float(sizes[self.held].mean()) + 1e-150

"""The component: it fits each level on the one below, and held-out fine runs weigh the links."""

from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Context,
    Fit,
    Indices,
    LocalModel,
    ModelAverage,
    Samples,
    as_local_model,
    create,
    optimism,
)
from surrogate_plugins.multifidelity.links import Linker
from surrogate_plugins.multifidelity.models import Linked, Rescaled
from surrogate_plugins.multifidelity.weighing import weigh

ALONE = "the fine runs alone"


@final
@attrs.frozen
class Multifidelity(LocalModel):
    """Links the rows to `samples.coarser`. `fit(..., fidelity=)` puts it around your refiner.

    Attributes:
        local_model: Fits the coarsest level, and each correction.
    """

    local_model: LocalModel = attrs.field(factory=lambda: create("auto"), converter=as_local_model)

    def fit(self, samples: Samples, context: Context) -> Fit:
        alone = self.local_model.fit(attrs.evolve(samples, coarser=None), context)
        if samples.coarser is None or alone.projects:
            return alone
        fine, coarser = samples.in_memory().replace(), samples.coarser
        context = context.child("coarser")
        lower = Rescaled.fit(self, coarser, context.child("level"))
        twins = _twins(fine.x, coarser.x)
        fitted, unseen = lower.model.predict(fine.x), lower.model.predict(fine.x)
        coarse_spread = lower.model.spread(fine.x)
        if lower.validated is None:  # a new input has no coarse run of its own
            nested = twins >= 0
            unseen[nested] = (coarser.y - lower.residuals)[twins[nested]]
            coarse_spread[nested] = lower.held_out_spread(coarser)[twins[nested]]
        u, u_unseen = np.hstack([fine.x, fitted]), np.hstack([fine.x, unseen])

        links = Linker(self.local_model, fine, coarser, fitted, twins).candidates()
        found = context.map(lambda name: links[name](context.child(name)), links)
        plain = attrs.evolve(alone, model=Rescaled.plain(alone.model, fine.x.shape[1]))
        fits, held = {ALONE: plain} | dict(zip(links, found, strict=True)), alone.validated
        rows = attrs.evolve(fine, x=u, coarser=None)
        factors = np.array([optimism(*fit.on_validated_rows(rows)) for fit in fits.values()])
        own = np.array([fit.residuals for fit in fits.values()])
        carried = np.array([f.model.predict(u) - f.model.predict(u_unseen) for f in fits.values()])
        held = np.ones(len(fine), bool) if held is None else held
        expected = (factors[:, None, None] * own + carried)[:, held]
        weights = weigh(expected, fine.weights[held], fine.runs[held])
        if DEBUG:
            print({n[:9]: (round(float(np.sqrt(np.mean(e**2))), 4), round(float(w), 2)) for n, e, w in zip(fits, expected, weights)})
            DEBUG.append((lower.model, fits, expected, fine))
        if weights[0] == 1:
            return alone

        used = np.flatnonzero(weights)
        kept = [list(fits.values())[number] for number in used]
        spreads = np.array([fit.held_out_spread(rows) for fit in kept])
        scales = weights[used] * [_per_spread(*each, held) for each in zip(own[used], spreads, strict=True)]
        mixed, passed_on = np.tensordot(weights, own, 1), np.tensordot(weights, carried, 1)
        shares = (f"{weights[number]:.0%} {list(fits)[number]}" for number in used)
        heading = f"Linked to a coarser level: {'; '.join(shares)}"
        members = tuple(fit.model for fit in kept)
        average = ModelAverage(members, weights[used, None], scales, "links", heading, len(used))
        model = Linked(lower.model, average, _per_spread(passed_on, coarse_spread, held))
        tuned, seen = weights[used] @ [(f.effective_parameters, f.training_share) for f in kept]
        return Fit(
            model,
            mixed + passed_on,
            scales @ spreads + model.carried * coarse_spread,
            effective_parameters=tuned + CHOICE,
            training_share=min(seen, 1),
            validated=alone.validated,
        )


CHOICE = 1.0  # parameters, for having weighed the links on the same rows
DEBUG = []


def _twins(x: Array, others: Array) -> Indices:
    """For each row of x, the equal one among the `others`, or -1."""
    from scipy.spatial import KDTree

    distances, rows = KDTree(others).query(x, distance_upper_bound=1e-9)
    return np.where(np.isfinite(distances), rows, -1)


def _per_spread(residuals: Array, spread: Array, held: Array) -> float:
    return float(np.mean(np.linalg.norm(residuals[held], axis=1) / (spread[held] + 1e-150))) + 1e-150

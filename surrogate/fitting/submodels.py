"""From a target to its submodel: the regression, the atoms' gates, and their validation."""

from collections.abc import Callable
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.context import Context
from surrogate.core.errors import RowsWarning
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples
from surrogate.emulator.narrowing import narrow
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.decoder import NO_ATOM, Atoms, Decoder
from surrogate.encoding.rows import Rows
from surrogate.fitting.atoms import best_threshold, locate
from surrogate.fitting.regression import Regression, Regressor
from surrogate.fitting.set_aside import set_aside
from surrogate.fitting.targets import Target
from surrogate.fitting.validating import validated
from surrogate.validation.examples import Examples

REACHED = 0.1  # of the other runs' range: a regression that comes this near a value explains it


@final
@attrs.frozen(eq=False)
class SubmodelFitter:
    rows: Rows
    importance: Array  # (n,)
    groups: Indices  # (m,), of all flat columns: those of equal label share a scale
    matrix: Any  # the inner product, (m, m)
    maps_values: bool
    fit_component: Callable[[Samples, Rows], Fit]
    context: Context
    notices: list[Warning]

    def fit(self, target: Target) -> Submodel:
        columns, matrix = target.snapshots.columns, self.matrix
        if matrix is not None and len(columns) < matrix.shape[0]:
            matrix = matrix[columns][:, columns]
        regressor = Regressor(target, self.rows, self.groups[columns], matrix, self.fit_component)
        regression = regressor.best() if self.maps_values else regressor.regress()
        limits = np.broadcast_to(target.limits, (2, len(columns))).copy()
        decoder = attrs.evolve(regression.decoder, limits=limits)
        held, rows, places = self._held_out(regression), regression.rows, regression.places
        if target.apart:
            decoder, held, rows, places = self._with_atoms(target, regression, decoder, held)
        if decoder.limits is not None and np.isinf(decoder.limits).all():
            decoder = attrs.evolve(decoder, limits=None)
        submodel = validated(target, regression, decoder, held, rows, self.importance[places])
        return narrow(set_aside(submodel, target, held, self.rows, self.notices))

    def _held_out(self, regression: Regression) -> Examples:
        rows, samples, fit = regression.rows, regression.samples, regression.fit
        count, spread = len(rows), np.maximum(fit.held_out_spread(samples), 1e-60)
        plain = np.full(count, NO_ATOM), np.empty((count, 0))
        return Examples(
            rows.numbers, rows.table, samples.y, fit.residuals, spread, *plain, rows.runs, count
        )

    def _with_atoms(
        self, target: Target, regression: Regression, decoder: Decoder, held: Examples
    ) -> tuple[Decoder, Examples, Rows, Indices]:
        """An atom that follows the inputs is predicted. The rows of any other are left out."""
        rows, places = self.rows.in_memory().subset(target.status >= NO_ATOM)
        status, values = target.status[places], target.atoms()
        held = _with_atom_rows(held, regression, rows, places)
        sampled = slice(None, None, values.shape[1] // 256 + 1)
        true = decoder.restore(held.z, held.atoms, sampled)
        extent = float(np.linalg.norm(np.ptp(true[status == NO_ATOM], axis=0)))
        true[status >= 0] = values[:, sampled][status[status >= 0]]

        atoms, kept = held.atoms.copy(), np.ones(len(rows), bool)
        located: list[tuple[Any, ...]] = []
        for number, value in enumerate(values):
            hits, limited = status == number, _limited(decoder, value, true[status == NO_ATOM])
            regular = limited.predict(held.predicted, held.log_odds, sampled)
            losses = [np.linalg.norm(true - y, axis=1) for y in (value[sampled], regular)]
            is_reached = np.median(losses[1][hits]) <= REACHED * extent
            location = locate(rows, hits, self.context.child(f"atom{number}"))
            if location is not None:
                threshold = (
                    0.0
                    if target.apart[number]
                    else best_threshold(location.log_odds, hits, *losses)
                )
                atoms[hits] = len(located)
                located.append((value, location.gate, threshold, location.log_odds))
            else:
                kept &= ~hits
            if not target.apart[number] and (location or is_reached or not extent):
                decoder = limited
            else:
                self._name_mark(target, value, rows.numbers[hits], location is not None)
        held = attrs.evolve(held, atoms=atoms)
        if located:
            found, gates, thresholds, log_odds = zip(*located, strict=True)
            gated = Atoms(rows.source.inputs, np.array(found), gates, np.array(thresholds))
            decoder = attrs.evolve(decoder, atoms=gated)
            held = attrs.evolve(held, log_odds=np.column_stack(log_odds))
        rows, order = rows.subset(kept)
        return decoder, held.take(order), rows, places[order]

    def _name_mark(self, target: Target, value: Array, rows: Indices, is_located: bool) -> None:
        same = f"is {value[0]:.6g}" if not np.ptp(value) else "has the same values"
        template = f"{target.name} {same} in {{rows}}, and the other runs stay away from that. " + (
            "It is predicted where a classifier expects it. If it marks failed runs, declare it "
            "as missing."
            if is_located
            else "Those were set aside as failed, since the inputs do not explain where they lie."
        )
        self.notices.append(RowsWarning(template, rows.tolist()))


def _with_atom_rows(
    held: Examples, regression: Regression, rows: Rows, places: Indices
) -> Examples:
    """For all `rows`. The regression has not seen those at an atom, so they are held out."""
    by_place = np.argsort(regression.places)
    own = by_place[
        np.searchsorted(regression.places, places, sorter=by_place).clip(max=len(held) - 1)
    ]
    unseen: Mask = regression.places[own] != places
    x, model = regression.rows.source.inputs.encode(rows.table[unseen]), regression.fit.model
    held = attrs.evolve(held.take(own), numbers=rows.numbers, table=rows.table, runs=rows.runs)
    held.z[unseen], held.residuals[unseen] = model.predict(x), 0
    held.spread[unseen] = model.spread(x)
    return held


def _limited(decoder: Decoder, value: Array, others: Array) -> Decoder:
    """With a number's atom as a limit, on the side where no other run lies."""
    if len(value) > 1 or decoder.limits is None:
        return decoder
    low, high = decoder.limits
    low = np.maximum(low, value) if others.min() > value else low
    return attrs.evolve(
        decoder, limits=np.array([low, np.minimum(high, value) if others.max() < value else high])
    )

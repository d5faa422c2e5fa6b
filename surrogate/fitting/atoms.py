"""What becomes of each atom: a limit, a value that a gate predicts, or runs that are left out."""

from collections.abc import Sequence
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.context import Context
from surrogate.core.errors import RowsWarning
from surrogate.encoding.decoder import NO_ATOM, Atoms, Decoder
from surrogate.encoding.rows import Rows
from surrogate.fitting.gates import Location, best_threshold, locate
from surrogate.fitting.regression import Regression
from surrogate.fitting.targets import Target
from surrogate.validation.examples import Examples

REACHED = 0.1  # of the other runs' range: a regression that comes this near a value explains it
COMPARED_COLUMNS = 256


@final
@attrs.frozen(eq=False)
class Decoded:
    """A regression's decoder, with the rows on which it is validated."""

    decoder: Decoder
    held: Examples
    rows: Rows
    places: Indices  # of those among the rows of the whole fit


@final
@attrs.frozen(eq=False)
class _Atom:
    value: Array  # (m,)
    hits: Mask
    location: Location | None  # None if the inputs do not explain the hits
    threshold: float
    limits: Array | None  # (2, m), if it is a floor or a cap


def locate_atoms(
    target: Target, all_rows: Rows, context: Context
) -> tuple[Target, list[Location | None]]:
    """Where each atom occurs; None if the inputs do not explain that.

    Such an atom becomes ordinary runs again if the regression cannot do without them.
    """
    locations: list[Location | None] = []
    if target.apart:
        rows, places = _present(target, all_rows)
    while (number := len(locations)) < len(target.apart):
        hits = target.status[places] == number
        location = locate(rows, hits, context.child(f"atom{number}"))
        if location or target.apart[number] or not _is_indispensable(hits, target):
            locations.append(location)
        else:
            target = target.without_atom(number)
    return target, locations


def with_atoms(
    plain: Decoded,
    target: Target,
    locations: Sequence[Location | None],
    regression: Regression,
    all_rows: Rows,
    notices: list[Warning],
) -> Decoded:
    """An atom that follows the inputs is predicted. The rows of any other are left out."""
    rows, places = _present(target, all_rows)
    held = _with_atom_rows(plain.held, regression, rows, places)
    judge = _Judge(target, plain.decoder, held, target.status[places], target.atoms())
    atoms = [judge(number, location) for number, location in enumerate(locations)]
    notices += [_warning(atom, target.name, rows) for atom in atoms if atom.limits is None]

    limits = np.array([target.limits, *(atom.limits for atom in atoms if atom.limits is not None)])
    tightest = np.array([limits[:, 0].max(axis=0), limits[:, 1].min(axis=0)])
    decoder = attrs.evolve(plain.decoder, limits=tightest)
    if located := [(atom, atom.location) for atom in atoms if atom.location]:
        values = np.array([atom.value for atom, _ in located])
        thresholds = np.array([atom.threshold for atom, _ in located])
        gates = tuple(location.gate for _, location in located)
        decoder = attrs.evolve(decoder, atoms=Atoms(rows.source.inputs, values, gates, thresholds))
        held = attrs.evolve(
            held,
            atoms=np.select([atom.hits for atom, _ in located], range(len(located)), NO_ATOM),
            log_odds=np.column_stack([location.log_odds for _, location in located]),
        )
    rows, order = rows.subset((judge.status == NO_ATOM) | (held.atoms != NO_ATOM))
    return Decoded(decoder, held.take(order), rows, places[order])


@final
@attrs.frozen(eq=False)
class _Judge:
    """Weighs each atom against the regression, on held-out rows."""

    target: Target
    decoder: Decoder
    held: Examples
    status: Indices
    values: Array  # (k, m)

    def __call__(self, number: int, location: Location | None) -> _Atom:
        value, hits = self.values[number], self.status == number
        if self.target.apart[number]:
            return _Atom(value, hits, location, 0.0, None)

        columns = slice(None, None, len(value) // COMPARED_COLUMNS + 1)
        true, limits = self._true(columns), self.target.limits_with(number)
        limited = attrs.evolve(self.decoder, limits=limits)
        regressed = limited.predict(self.held.predicted, self.held.log_odds, columns)
        as_atom, as_regular = (
            np.linalg.norm(true - y, axis=1) for y in (value[columns], regressed)
        )
        if location is not None:
            threshold = best_threshold(location.log_odds, hits, as_atom, as_regular)
            return _Atom(value, hits, location, threshold, limits)
        extent = np.linalg.norm(np.ptp(true[self.status == NO_ATOM], axis=0))
        is_reached = np.median(as_regular[hits]) <= REACHED * extent
        return _Atom(value, hits, None, 0.0, limits if is_reached else None)

    def _true(self, columns: Any) -> Array:
        true, at_atom = (
            self.decoder.restore(self.held.z, self.held.atoms, columns),
            self.status >= 0,
        )
        true[at_atom] = self.values[:, columns][self.status[at_atom]]
        return true


def _present(target: Target, rows: Rows) -> tuple[Rows, Indices]:
    return rows.in_memory().subset(target.status >= NO_ATOM)


def _is_indispensable(hits: Mask, target: Target) -> bool:
    """Are the other runs fewer, or all alike?"""
    low, high = target.regular_snapshots().extent
    return bool(hits.sum() > target.regular.sum() or not (low < high).any())


def _warning(atom: _Atom, name: str, rows: Rows) -> RowsWarning:
    same = "has the same values" if np.ptp(atom.value) else f"is {atom.value[0]:.6g}"
    outcome = (
        "It is predicted where a classifier expects it. If it marks failed runs, declare it as "
        "missing."
        if atom.location
        else "Those were set aside as failed, since the inputs do not explain where they lie."
    )
    template = f"{name} {same} in {{rows}}, and the other runs stay away from that. {outcome}"
    return RowsWarning(template, rows.numbers[atom.hits].tolist())


def _with_atom_rows(
    held: Examples, regression: Regression, rows: Rows, places: Indices
) -> Examples:
    """For all `rows`. The regression has not seen those at an atom, so they are held out."""
    seen = np.full(places.max() + 1, -1)
    seen[regression.places] = np.arange(len(held))
    unseen = seen[places] < 0
    x, model = regression.rows.source.inputs.encode(rows.table[unseen]), regression.fit.model
    held = attrs.evolve(
        held.take(seen[places]), numbers=rows.numbers, table=rows.table, runs=rows.runs
    )
    held.z[unseen], held.residuals[unseen] = model.predict(x), 0
    held.spread[unseen] = model.spread(x)
    return held

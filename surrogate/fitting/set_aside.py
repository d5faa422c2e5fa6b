"""Runs that a model does not follow: they are named, and the intervals near them include them."""

import attrs
import numpy as np

from surrogate.core.arrays import Indices
from surrogate.core.errors import RowsWarning
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.rows import Rows
from surrogate.fitting.targets import Target
from surrogate.validation.examples import Examples
from surrogate.validation.validation import SetAside

SUSPECTS = 10
GROSS = 5.0  # half-widths of the interval that the other runs suggest
MATERIAL = 0.1  # of the outputs' standard deviation
FEWEST_RUNS = 9  # that vouch for the 90% intervals, by which a miss is judged


def set_aside(
    submodel: Submodel, target: Target, held: Examples, rows: Rows, notices: list[Warning]
) -> Submodel:
    """Each run speaks for the space out to halfway to its nearest neighbour."""
    missed = _missed(submodel, held)
    if len(missed):
        template = (
            f"The model of {target.name} does not follow {{rows}}, unlike any run nearby. If that "
            "is real and no fault of the solver, add runs near it."
        ) + _of_the_others(held, missed)
        notices.append(RowsWarning(template, held.numbers[missed].tolist()))
    places = np.append(np.flatnonzero(np.isin(rows.numbers, held.numbers[missed])), target.peaks)
    if not len(places := places[: 2 * SUSPECTS]):
        return submodel
    x, others = (submodel.inputs.encode(table) for table in (rows.table[places], rows.table))
    distances = (np.linalg.norm(others - point, axis=1) for point in x)
    radii = np.array([each.min(where=each > 0, initial=1) / 2 for each in distances])
    aside = SetAside(x, radii, target.snapshots.take(rows=rows.numbers[places]).read())
    return attrs.evolve(submodel, validation=attrs.evolve(submodel.validation, set_aside=aside))


def _of_the_others(held: Examples, missed: Indices) -> str:
    """The validated error counts those runs, since a narrow ridge looks just like failures."""
    sizes = np.linalg.norm(held.residuals, axis=1)
    typical = np.median(sizes) / (np.linalg.norm(np.delete(held.z, missed, 0).std(axis=0)) or 1)
    return (
        " The validated error counts such runs. The median held-out error is "
        f"{100 * typical:.2g}% of the other runs' standard deviation."
    )


def _missed(submodel: Submodel, held: Examples) -> Indices:
    """The rows that the final model misses grossly, though it was fitted on them."""
    validation = submodel.validation
    suspects = np.argsort(-np.vecdot(held.residuals, held.residuals))[:SUSPECTS]
    if validation.projects or validation.calibration.runs < FEWEST_RUNS:
        return suspects[:0]
    few = held.take(suspects)
    misses = np.linalg.norm(few.z - submodel.at(few.table, 1).z, axis=1)
    if not misses.max() > MATERIAL:
        return suspects[:0]
    codec, sampled = submodel.decoder.codec, slice(None, None, len(submodel.columns) // 256 + 1)
    half = submodel.held_out(few).error.half_widths(0.9, sampled) * codec.gain[sampled]
    half = np.linalg.norm(half, axis=1) / (np.linalg.norm((codec.std * codec.gain)[sampled]) or 1)
    missed = suspects[misses > np.maximum(GROSS * half, MATERIAL)]
    x = submodel.inputs.encode(held.table)
    pairs = (np.argpartition(np.linalg.norm(x - x[row], axis=1), 1)[:2] for row in missed)
    alone = [not np.isin(pair, missed).all() for pair in pairs]  # neighbours are at a jump
    return np.compress(alone, missed)

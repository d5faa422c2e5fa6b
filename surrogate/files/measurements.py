"""Measurements in a table, as `Surrogate.calibrate` takes them."""

from collections.abc import Sequence
from math import prod
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.wording import listed
from surrogate.emulator import Emulator
from surrogate.encoding.placement import Placement
from surrogate.files.fields import Field, output_fields
from surrogate.files.roles import is_identifier
from surrogate.files.table import Table, warn
from surrogate.files.values import check_filled, label_numbers, numbers, without_marks
from surrogate.files.views import scalar_names

COORDINATES = "x", "y", "z"


@final
@attrs.frozen(eq=False)
class Readings:
    """Each row of the table repeats one experiment. If it has positions, each row is a sensor."""

    observed: dict[str, NDArray[Any]]  # by field, (repeats, *shape), with NaN for gaps
    known: dict[str, Any]  # the inputs that the table holds
    points: dict[str, Any] | None  # of the sensors, for each placement

    @classmethod
    def of(
        cls, table: Table, emulator: Emulator, positions: Sequence[str], missing: Sequence[float]
    ) -> Self:
        used = table.select(positions) or _usual_positions(table, emulator)
        columns = {name: numbers(table, name) for name in used}
        if columns:
            check_filled(table, columns, np.empty(0, np.intp))
        places = [np.reshape(column[:], (len(table), -1)) for column in columns.values()]
        placements = {each.name: each for each in emulator.placements}
        fields, observed, points = output_fields(emulator), {}, {}
        for field in fields:
            placement = placements.get(emulator.field_of(field.name))
            if len(output_fields(emulator.underived)) == 1 and field is fields[0]:
                placement = next(iter(placements.values()), None)
            is_sensed = bool(places) and placement is not None
            shape = _components(field, placement) if placement and places else field.shape
            if (values := _values(table, field.name, shape, used)) is None:
                continue
            if placement and is_sensed:
                points[placement.name] = _points(np.hstack(places), placement, used)
                values = np.moveaxis(values, 0, len(placement.before) * (shape != ()))[None]
            elif places:  # a number that stands in each sensor's row was measured once
                values = np.unique(values, axis=0)
            observed[field.name] = values
        known = _known_inputs(table, emulator, used)
        if not observed:
            raise ValueError(
                f"{table.source} has none of the outputs {listed(f.name for f in fields)}. Its "
                f"columns: {listed(table.columns, 24)}."
            )
        if left := [n for n in table.columns if n not in used and not is_identifier(table, n)]:
            warn(f"Ignored {listed(left)} in {table.source}: no input or output has that name.")
        marked = without_marks(observed, [*missing, *emulator.attachments.get("missing", ())])
        stand_ins = {p.name: p.points.factors for p in emulator.placements if not p.is_common}
        return cls(
            {n: y[:] for n, y in marked.items()}, known, (points and stand_ins | points) or None
        )


def _usual_positions(table: Table, emulator: Emulator) -> list[str]:
    """The model's axis, and x, y and z, unless they are inputs or outputs."""
    taken = {*emulator.inputs.names, *(field.name for field in output_fields(emulator))}
    names = [emulator.attachments.get("axis", ""), *COORDINATES] if emulator.placements else []
    found = (table.find(name) for name in names if name)
    others = set(map(table.find, taken))
    return [name for name in found if name and name not in others]


def _components(field: Field, placement: Placement) -> tuple[int, ...]:
    """The shape of a field's value at one point."""
    if field.shape == placement.shape:
        return placement.before + placement.after
    count = prod(field.shape) // len(placement.points)
    return (count,) if count > 1 else ()


def _points(given: Array, placement: Placement, names: Sequence[str]) -> Array:
    """Last coordinates that never vary, like z on a plate, may be left out."""
    own = placement.points[np.arange(len(placement.points))][:, given.shape[1] :]
    if given.shape[1] > placement.points.dimension or np.ptp(own, axis=0).any():
        raise ValueError(
            f"The points of {placement.name} have {placement.points.dimension} coordinates, but "
            f"the columns {listed(names[: given.shape[1]])} give {given.shape[1]}. Name them with "
            "--positions."
        )
    return np.hstack([given, np.tile(own[0], (len(given), 1))])


def _values(table: Table, name: str, shape: tuple[int, ...], used: list[str]) -> Any:
    """(rows, *shape), from one column or from some like U_1 and U_2. Adds those to `used`."""
    if whole := table.find(name):
        values = np.asarray(numbers(table, whole)[:])
        used.append(whole)
        if prod(values.shape[1:]) != prod(shape) and values.size != prod(shape):
            raise ValueError(
                f"In {table.source}, '{whole}' has the shape {values.shape}, but the model "
                f"predicts {shape}. Give --positions, or columns like {name}_1."
            )
        return values.reshape(-1, *shape)
    if not any(column.casefold().startswith(f"{name}_".casefold()) for column in table.columns):
        return None
    parts = [table.find(part) for part in scalar_names(name, shape)]
    used += filter(None, parts)
    columns = [numbers(table, part)[:] if part else np.full(len(table), np.nan) for part in parts]
    return np.column_stack(columns).reshape(-1, *shape) if any(parts) else None


def _known_inputs(table: Table, emulator: Emulator, used: list[str]) -> dict[str, Any]:
    """An empty column is no knowledge. Adds the columns to `used`."""
    known: dict[str, Any] = {}
    for name, labels in zip(emulator.inputs.names, emulator.inputs.categories, strict=True):
        if (found := table.find(name)) and found not in used:
            used.append(found)
            column = label_numbers(table, found, labels) if labels else numbers(table, found)
            values = np.unique(column[:])
            if len(values := values[np.isfinite(values)]) > 1:
                raise ValueError(
                    f"In {table.source}, the input '{found}' changes between rows. They must all "
                    "be of one experiment: calibrate each on its own."
                )
            if len(values):
                known[name] = labels[int(values[0])] if labels else float(values[0])
    return known

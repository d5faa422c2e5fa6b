"""Finding a fitted model's inputs and outputs in a new table."""

from collections.abc import Collection, Sequence
from math import prod
from typing import Any

import attrs
import numpy as np

from surrogate.core.arrays import Indices
from surrogate.core.wording import counted, listed
from surrogate.emulator import Emulator
from surrogate.files.cells import key, label
from surrogate.files.fields import Field, output_fields, saved_mesh
from surrogate.files.pairing import Pairing
from surrogate.files.roles import head, is_identifier
from surrogate.files.table import Column, Table, warn
from surrogate.files.values import check_filled, label_numbers, numbers, without_marks
from surrogate.files.views import Stack, scalar_columns, scalar_names


def match_inputs(
    table: Table, emulator: Emulator, skipped: Indices, outputs: Collection[str] = ()
) -> Stack:
    """The inputs as the model's table: in its order, with each category as its number."""
    codec = emulator.inputs
    if not table.inputs and not all(map(table.find, codec.names)):
        arrays = {name: c for name, c in table.columns.items() if name not in outputs}
        table = _with_fixed_inputs(attrs.evolve(table, columns=scalar_columns(arrays)), emulator)
    columns = {
        name: label_numbers(table, name, labels) if labels else numbers(table, name)
        for name, labels in zip(
            _input_names(table, emulator, outputs), codec.categories, strict=True
        )
    }
    if complex_ones := [name for name, column in columns.items() if column.dtype.kind == "c"]:
        raise ValueError(f"In {table.source}, the input '{complex_ones[0]}' is complex.")
    check_filled(table, columns, skipped)
    _warn_of_changed_constants(table, emulator)
    return Stack(list(columns.values()), (len(columns),), skipped, tuple(columns))


def _with_fixed_inputs(table: Table, emulator: Emulator) -> Table:
    """An input that had one value in all runs may be left out."""
    codec, columns = emulator.inputs, dict(table.columns)
    if not (codec.named and table.titled and any(map(table.find, codec.names))):
        return table
    for name, labels, low, high in zip(
        codec.names, codec.categories, codec.low, codec.high, strict=True
    ):
        if low == high and not table.find(name):
            columns[name] = np.full(len(table), labels[int(low)] if labels else low)
    return attrs.evolve(table, columns=columns)


def _input_names(table: Table, emulator: Emulator, outputs: Collection[str]) -> list[str]:
    """By name; by place only where the file or the model has no names."""
    wanted, named = emulator.inputs.names, emulator.inputs.named
    found = [table.find(name) for name in wanted]
    if all(found) and len(set(found)) == len(found) and (named or not table.inputs):
        return list(filter(None, found))
    if named and table.titled:
        missing = [w for w, f in zip(wanted, found, strict=True) if not f or found.count(f) > 1]
        raise ValueError(
            f"{table.source} lacks the input {listed(missing)}. Its columns: "
            f"{listed(table.columns, 24)}."
        )
    offered = list(table.inputs) or [
        name for name in table.columns if name not in outputs and not is_identifier(table, name)
    ]
    if len(offered) != len(wanted):
        raise ValueError(
            f"The model takes {len(wanted)} inputs ({listed(wanted)}), but {table.source} has "
            f"{counted(len(offered), 'column')}, and not all of those names."
        )
    if (
        table.titled
        and not table.inputs
        and any(f not in (None, o) for f, o in zip(found, offered, strict=True))
    ):
        raise ValueError(
            f"{table.source} has some of the names {listed(wanted)}, but not in their places. "
            "Give all of them, or none."
        )
    if table.titled and not table.inputs:
        warn(f"The model's inputs have no names. Taking, in this order: {listed(offered, 24)}.")
    return offered


def _warn_of_changed_constants(table: Table, emulator: Emulator) -> None:
    for name, value in emulator.attachments.get("constants", {}).items():
        if name not in emulator.inputs.names and (found := table.find(name)):
            values = {key(label(cell)) for cell in np.ravel(head(table.columns[found])).tolist()}
            if found not in emulator.inputs.names and values - {key(value)}:
                warn(f"The model ignores '{found}': it was {value} in every training run.")


def match_outputs(
    table: Table,
    emulator: Emulator,
    snapshots: str | None,
    step: str | None = None,
    missing: Sequence[float] = (),
    wanted: Sequence[Field] | None = None,
) -> dict[str, Column]:
    """The true outputs in the model's order, from the table and from a mesh file for each row.

    Those that are `missing`, or marks of failure that the model was told of, are NaN.
    """
    fields, mesh = output_fields(emulator.underived), saved_mesh(emulator)
    wanted = fields if wanted is None else wanted
    needed = [field.name for field in wanted if mesh and field.name in mesh.locations]
    on_mesh: dict[str, Any] = {}
    if snapshots is not None and mesh is None:
        raise ValueError("This model was not fitted on snapshots. Leave out --snapshots.")
    if snapshots is not None and mesh and needed:
        on_mesh = Pairing.of(table, snapshots).read_on(mesh, step)
    elif not all(map(table.find, needed)):
        raise ValueError(
            "This model predicts fields on a mesh. Give the true ones with --snapshots."
        )
    outputs: dict[str, Column] = {}
    for field in wanted:
        source = Table(str(snapshots), on_mesh) if field.name in on_mesh else table
        outputs |= _match_output(source, field, only=len(fields) == 1)
    return without_marks(outputs, [*missing, *emulator.attachments.get("missing", ())])


def _match_output(table: Table, field: Field, only: bool) -> dict[str, Column]:
    """The column that holds the true values of a field, or else one for each of its values."""
    name = table.find(field.name)
    if only and len(table.outputs) == 1 and (name is None or name in table.inputs):
        name = table.outputs[0]
    if name is None:
        parts = [table.find(part) for part in scalar_names(field.name, field.shape)]
        names = list(filter(None, parts)) if all(parts) else [table.name(field.name)]
        return {name: numbers(table, name) for name in names}
    column = numbers(table, name)
    if prod(column.shape[1:]) != prod(field.shape):
        raise ValueError(
            f"In {table.source}, a row of '{name}' has the shape {column.shape[1:]}, but the "
            f"model predicts {field.shape}."
        )
    return {name: column}

"""Test runs from a table and mesh files, each beside the model on that run's own points."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.wording import counted
from surrogate.emulator import Emulator
from surrogate.encoding.interpolation import REACH
from surrogate.files.curves import padded_steps, steps_by_run
from surrogate.files.fields import output_fields, saved_mesh
from surrogate.files.levels import refuse_coarse_runs
from surrogate.files.matching import match_inputs, match_outputs
from surrogate.files.meshes import Mesh, read_run
from surrogate.files.meshes.choices import field_requests
from surrogate.files.pairing import Pairing
from surrogate.files.shapes import curves_of, moved, remeshed_fields
from surrogate.files.table import Column, Table, chunks, warn
from surrogate.files.training import failed_rows, stack_outputs
from surrogate.files.values import check_filled, numbers, rows_without, without_marks

_NO_ROWS = np.empty(0, dtype=np.intp)


class Trial(NamedTuple):
    """Runs that share their points, with the model there. `saved_mesh` gives their mesh."""

    emulator: Emulator
    X: Array  # (n, d), with categories as numbers
    Y: NDArray[Any]  # (n, ...): the fitted outputs
    lines: Indices  # (n,): where they stand in the file


def trials(
    emulator: Emulator,
    table: Table,
    snapshots: str | None = None,
    step: str | None = None,
    missing: Sequence[float] = (),
) -> Iterator[Trial]:
    """All runs that have outputs, a few at a time. The options are those of `fit`."""
    refuse_coarse_runs(emulator, table)
    axis = (name := emulator.attachments.get("axis")) and table.find(name)
    if axis and not table.columns[axis].shape[1:]:
        table = _row_for_each_run(table, emulator, axis)
    if axis or remeshed_fields(emulator):
        yield from _one_by_one(emulator, table, axis, snapshots, step, missing)
        return
    outputs = match_outputs(table, emulator, snapshots, step, missing)
    failed = failed_rows(table, outputs)
    X, Y = match_inputs(table, emulator, failed, outputs), stack_outputs(outputs, failed)
    for rows in chunks(X.shape[0], X.shape[1] + emulator.outputs.size):
        own = Y.source_rows(np.arange(rows.start, rows.stop))
        lines = own + 1 if table.lines is None else np.array([table.line(row) for row in own])
        yield Trial(emulator, np.asarray(X[rows], float), Y[rows], lines)


def _row_for_each_run(table: Table, emulator: Emulator, axis: str) -> Table:
    """From a row for each step. Rows with the same inputs are one run."""
    curves = [table.name(each.name) for each in curves_of(emulator)]
    names = [table.find(field.name) for field in output_fields(emulator.underived)]
    values = {name: numbers(table, name) for name in filter(None, names)}
    skipped = rows_without(np.any, list(values.values()))
    check_filled(table, {axis: (positions := numbers(table, axis))}, skipped)
    X = match_inputs(table, emulator, skipped, [axis, *values])
    if not X.shape[0]:
        raise ValueError(f"No row of {table.source} has a value in any output.")
    steps = steps_by_run(np.asarray(X[:], dtype=float))
    steps = np.where(steps < 0, -1, X.source_rows(steps))
    columns: dict[str, Column] = {
        name: each[:][steps[:, 0]] for name, each in table.columns.items()
    }
    for name, column in [(axis, positions), *((name, values[name]) for name in curves)]:
        columns[name] = padded_steps(column[:], steps)
    return attrs.evolve(table, columns=columns, lines=[table.line(row) for row in steps[:, 0]])


def _one_by_one(
    emulator: Emulator,
    table: Table,
    axis: str | None,
    snapshots: str | None,
    step: str | None,
    missing: Sequence[float],
) -> Iterator[Trial]:
    remeshed, fields = remeshed_fields(emulator), output_fields(emulator.underived)
    if remeshed and snapshots is None:
        raise ValueError(
            "This model predicts fields on meshes. Give the true ones with --snapshots."
        )
    files = _paired(table, snapshots) if remeshed and snapshots else [None] * len(table)
    curves = [each.name for each in curves_of(emulator)] if axis else []
    marks = [*missing, *emulator.attachments.get("missing", ())]
    fixed = [field for field in fields if field.name not in (*remeshed, *curves)]
    columns = {
        field.name: stack_outputs(
            match_outputs(table, emulator, None if remeshed else snapshots, step, missing, [field]),
            _NO_ROWS,
        )
        for field in fixed
    }
    X = match_inputs(table, emulator, _NO_ROWS, [*columns, *curves, axis or ""])
    positions, along = _curves(emulator, table, axis, marks) if axis else (None, {})
    tested = 0
    for row, path in enumerate(files):
        here = slice(row, row + 1)
        true = {name: column[here][0] for name, column in columns.items()}
        steps, mesh = None, None
        if positions is not None and (is_known := np.isfinite(positions[row])).any():
            steps = positions[row, is_known]
            true |= {name: column[here][0][is_known] for name, column in along.items()}
        if path:
            mesh, on_mesh = _fields(emulator, path, step)
            true |= {name: y[:] for name, y in without_marks(on_mesh, marks).items()}
        if any(np.isfinite(y).any() for y in true.values()):
            there, tested = moved(emulator, mesh, steps), tested + 1
            there = there if mesh else there.meshless
            x = np.asarray(X[here], float)
            yield Trial(there, x, _as_row(there, true), np.array([table.line(row)]))
    if not tested:
        raise ValueError(f"No row of {table.source} has a value in any output.")
    if tested < len(table):
        warn(f"Left out {counted(len(table) - tested, 'row')} with no outputs, as failed runs.")


def _paired(table: Table, snapshots: str) -> Sequence[Any]:
    if len(files := Pairing.of(table, snapshots).by_row) != len(table):
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')}, but '{snapshots}' is one file. Give "
            "one for each row."
        )
    return files


def _curves(
    emulator: Emulator, table: Table, axis: str, marks: Sequence[float]
) -> tuple[Array, dict[str, Column]]:
    """Each run's steps, with NaN for those beyond the model's reach, and its curves."""
    positions, curves = np.array(numbers(table, axis)[:], float), curves_of(emulator)
    grid = curves[0].points.factors[0]
    reach = REACH * np.ptp(grid)
    if (is_off := (positions < grid.min() - reach) | (positions > grid.max() + reach)).any():
        warn(f"Left out {counted(int(is_off.sum()), 'step')} beyond the model's range of '{axis}'.")
    lone = table.outputs[0] if len(table.outputs) == len(curves) == 1 else None
    names = {each.name: table.find(each.name) or lone or table.name(each.name) for each in curves}
    columns = {name: numbers(table, column) for name, column in names.items()}
    for name, column in columns.items():
        if column.shape[:2] != positions.shape:
            raise ValueError(f"In {table.source}, '{names[name]}' and '{axis}' differ in length.")
    return np.where(is_off, np.nan, positions), without_marks(columns, marks)


def _fields(emulator: Emulator, path: Any, step: str | None) -> tuple[Mesh, dict[str, Any]]:
    saved = saved_mesh(emulator)
    assert saved is not None
    chosen = saved.step if step is None else step
    mesh, fields, _ = read_run(path, field_requests(saved), chosen, saved.times)
    if mesh.times != saved.times:
        raise ValueError(f"Of {path} and the model, only one is a time series. Check --step.")
    return mesh, dict(zip(saved.locations, fields.values(), strict=True))


def _as_row(emulator: Emulator, true: Mapping[str, Any]) -> NDArray[Any]:
    """(1, ...), with NaN for the outputs that the run lacks."""
    parts = []
    for field in output_fields(base := emulator.underived):
        values = np.ravel(true.get(field.name, np.full(field.shape, np.nan)))
        if len(values) != prod(field.shape):
            raise ValueError(f"A test run's {field.name} has other components than the model's.")
        parts.append(values)
    return np.concatenate(parts).reshape(1, *base.outputs.shape)

"""A model's predictions for the rows of a table, a chunk at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.wording import counted, listed
from surrogate.emulator import Emulator, relocated
from surrogate.files.fields import Field, output_fields, saved_mesh
from surrogate.files.matching import match_inputs
from surrogate.files.meshes import POINTS, write_mesh
from surrogate.files.output import Chunk
from surrogate.files.roles import is_identifier
from surrogate.files.table import Table, chunks, is_text, warn
from surrogate.files.values import check_filled, numbers
from surrogate.files.views import Stack
from surrogate.runtime import blocks

USUAL_COVERAGE = 0.9
STEP_ROWS = 256
_NO_ROWS = np.empty(0, dtype=np.intp)


@final
@attrs.frozen(eq=False)
class Batch:
    """Predictions for some rows, shaped like the model's outputs."""

    rows: slice
    inputs: Array
    centre: NDArray[Any]
    bounds: tuple[NDArray[Any], ...]  # low and high, if a coverage was asked for

    def of(self, field: Field) -> dict[str, NDArray[Any]]:
        names = (field.name, f"{field.name}_low", f"{field.name}_high")
        return dict(zip(names, map(field.of, (self.centre, *self.bounds)), strict=False))


def batches(emulator: Emulator, X: Stack, coverage: float | None, jobs: int) -> Iterator[Batch]:
    """Predict all rows, and then warn of those outside the training range."""
    codec, outputs = emulator.inputs, emulator.outputs
    strays, beyond = 0, np.zeros(len(codec.names), dtype=bool)
    for rows in chunks(X.shape[0], X.shape[1] + outputs.size):
        given = X[rows]
        inputs = np.asarray(given, dtype=float)
        outside = (inputs < codec.low) | (inputs > codec.high)
        strays, beyond = strays + int(outside.any(axis=1).sum()), beyond | outside.any(axis=0)
        predictions = emulator.at(inputs, jobs)
        bounds = () if coverage is None else predictions.interval(coverage)
        centre = outputs.restore(predictions.values())
        yield Batch(rows, inputs, centre, tuple(map(outputs.restore, bounds)))
    if strays:
        ranges = (
            f"{codec.names[i]} ({codec.low[i]:.6g} to {codec.high[i]:.6g})"
            for i in np.flatnonzero(beyond)
        )
        warn(
            f"{strays:,} of {counted(X.shape[0], 'row')} outside the training range of "
            f"{listed(ranges, 6)}. Predictions there are extrapolated."
        )


def usual_coverage(emulator: Emulator) -> float | None:
    """90%, unless the model has too few runs to vouch for it."""
    if emulator.highest_coverage >= USUAL_COVERAGE:
        return USUAL_COVERAGE
    warn("No intervals: the model has too few runs for 90% coverage. Try a lower --coverage.")
    return None


def as_table(
    emulator: Emulator, table: Table, coverage: float | None, jobs: int, matrix: bool = False
) -> Iterator[Chunk]:
    """The runs' names, the inputs (as one `matrix` X, or as columns), and last the outputs."""
    codec, fields = emulator.inputs, output_fields(emulator)
    results = {field.name for field in fields}
    X = match_inputs(table, emulator, _NO_ROWS, results)
    others = set(table.columns) - {*X.columns, *results}
    kept = [n for n in table.columns if n in others and is_identifier(table, n)]
    axis: str = emulator.attachments.get("axis", "")
    column = (axis and table.find(axis)) or ""
    at = numbers(table, column) if column and not table.columns[column].shape[1:] else None
    if at is not None:
        check_filled(table, {column: at}, _NO_ROWS)
    for batch in batches(emulator, X, coverage, jobs):
        chunk = {name: _as_names(table.columns[name][batch.rows]) for name in kept}
        if matrix:
            chunk["X"] = batch.inputs
        else:
            for name, labels, values in zip(
                codec.names, codec.categories, batch.inputs.T, strict=True
            ):
                chunk[name] = (
                    np.array(labels, dtype=object)[values.astype(int)] if labels else values
                )
        predicted = {name: y for field in fields for name, y in batch.of(field).items()}
        if at is not None:
            chunk[axis] = at[batch.rows]
            predicted |= _at_steps(emulator, batch.inputs, chunk[axis], coverage, jobs)
        elif axis:
            grid = emulator.placements[0].points.factors[0].squeeze(axis=1)
            chunk[axis] = np.tile(grid, (len(batch.inputs), 1))
        for name, values in predicted.items():
            chunk[f"{name} (predicted)" if name in chunk else name] = values
        yield chunk


def _at_steps(
    emulator: Emulator, inputs: Array, steps: Array, coverage: float | None, jobs: int
) -> dict[str, NDArray[Any]]:
    """The curves, each row at its own place on their axis."""
    found: dict[str, list[NDArray[Any]]] = defaultdict(list)
    for rows in blocks.ranges(len(inputs), STEP_ROWS):
        runs, run = np.unique(inputs[rows], axis=0, return_inverse=True)
        points, point = np.unique(steps[rows], return_inverse=True)
        there = relocated(emulator, points)
        predictions = there.at(runs, jobs)
        flat = predictions.values(), *(predictions.interval(coverage) if coverage else ())
        centre, *bounds = map(there.outputs.restore, flat)
        curves = {each.name for each in emulator.placements}
        for field in (
            field for field in output_fields(there) if emulator.field_of(field.name) in curves
        ):
            for name, values in Batch(rows, runs, centre, tuple(bounds)).of(field).items():
                found[name].append(values[run, point])
    return {name: np.concatenate(parts) for name, parts in found.items()}


def _as_names(values: NDArray[Any]) -> NDArray[Any]:
    """Run 7 rather than run 7.0."""
    whole = not is_text(values) and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return values.astype(np.int64) if whole else values


def numbered(path: Path, count: int) -> list[Path]:
    """A file for each row. ParaView opens out_1.vtu, out_2.vtu, ... as one series."""
    return [path] if count == 1 else [path.with_stem(f"{path.stem}_{i + 1}") for i in range(count)]


def write_meshes(
    paths: Sequence[Path], emulator: Emulator, table: Table, coverage: float | None, jobs: int
) -> None:
    """For each row, the mesh with the predicted fields and their intervals."""
    if (mesh := saved_mesh(emulator)) is None:
        raise ValueError("This model has no mesh to write on. Fit it with --snapshots.")
    fields = [
        field
        for field in output_fields(emulator)
        if emulator.field_of(field.name) in mesh.locations
    ]
    X = match_inputs(table, emulator, _NO_ROWS)
    for batch in batches(emulator, X, coverage or usual_coverage(emulator), jobs):
        arrays = [
            (name, mesh.locations[emulator.field_of(field.name)], values)
            for field in fields
            for name, values in batch.of(field).items()
            if field.name != POINTS or name == POINTS
        ]
        for row, path in enumerate(paths[batch.rows]):
            write_mesh(path, mesh, {name: (where, values[row]) for name, where, values in arrays})

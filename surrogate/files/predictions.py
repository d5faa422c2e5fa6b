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
from surrogate.emulator import Emulator
from surrogate.files.fields import Field, output_fields, saved_mesh
from surrogate.files.likeness import suits
from surrogate.files.matching import match_inputs
from surrogate.files.meshes import POINTS, Mesh, write_mesh
from surrogate.files.output import Chunk
from surrogate.files.roles import is_identifier
from surrogate.files.shapes import (
    curves_of,
    is_on_mesh,
    moved,
    nodes_move,
    read_shape,
    remeshed_fields,
)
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

    emulator: Emulator  # on the mesh of these rows
    rows: slice
    inputs: Array
    centre: NDArray[Any]
    bounds: tuple[NDArray[Any], ...]  # low and high, if a coverage was asked for

    def of(self, field: Field) -> dict[str, NDArray[Any]]:
        names = (field.name, f"{field.name}_low", f"{field.name}_high")
        return dict(zip(names, map(field.of, (self.centre, *self.bounds)), strict=False))


def batches(
    emulator: Emulator, X: Stack, coverage: float | None, jobs: int, meshes: Sequence[Path] = ()
) -> Iterator[Batch]:
    """Predict all rows, and then warn of those outside the training range."""
    codec = emulator.inputs
    strays, beyond = 0, np.zeros(len(codec.names), dtype=bool)
    for rows, there in _on_meshes(emulator, X, meshes):
        inputs, outputs = np.asarray(X[rows], dtype=float), there.outputs
        outside = (inputs < codec.low) | (inputs > codec.high)
        strays, beyond = strays + int(outside.any(axis=1).sum()), beyond | outside.any(axis=0)
        predictions = there.at(inputs, jobs)
        bounds = () if coverage is None else predictions.interval(coverage)
        centre = outputs.restore(predictions.values())
        yield Batch(there, rows, inputs, centre, tuple(map(outputs.restore, bounds)))
    if strays:
        ranges = (
            f"{codec.names[i]} ({codec.low[i]:.6g} to {codec.high[i]:.6g})"
            for i in np.flatnonzero(beyond)
        )
        warn(
            f"{strays:,} of {counted(X.shape[0], 'row')} outside the training range of "
            f"{listed(ranges, 6)}. Predictions there are extrapolated."
        )


def _on_meshes(
    emulator: Emulator, X: Stack, meshes: Sequence[Path]
) -> Iterator[tuple[slice, Emulator]]:
    """Stretches of rows, each with the model on its mesh. There is one for all, or one for each."""
    if len(meshes) > 1 or (meshes and nodes_move(emulator)):
        for row in range(X.shape[0]):
            rows, path = slice(row, row + 1), meshes[row % len(meshes)]
            x = np.asarray(X[rows], dtype=float)
            yield rows, moved(emulator, _shape_of(emulator, path, x), x=x[0])
    else:
        there = emulator.meshless
        if meshes:
            there = moved(emulator, _shape_of(emulator, meshes[0], np.asarray(X[:], dtype=float)))
        yield from ((rows, there) for rows in chunks(X.shape[0], X.shape[1] + there.outputs.size))


def _shape_of(emulator: Emulator, path: Path, inputs: Array) -> Mesh:
    """A mesh that suits none of the rows may be a part of their shape, and is let through."""
    is_suited = suits(emulator, mesh := read_shape(emulator, path), inputs)
    if not is_suited.all() and is_suited.any():
        raise ValueError(
            f"{path} has the shape of design {is_suited.argmax() + 1} in the table, but not that "
            f"of design {is_suited.argmin() + 1}. Give a mesh for each, as in --mesh 'new_*.vtu'."
        )
    if not is_suited.all():
        warn(
            f"{path} is not the whole shape that its inputs describe, judging by the runs' meshes. "
            "If it is that of another design, the fields and their peaks are wrong."
        )
    return mesh


def usual_coverage(emulator: Emulator) -> float | None:
    """90%, unless the model has too few runs to vouch for it."""
    if emulator.highest_coverage >= USUAL_COVERAGE:
        return USUAL_COVERAGE
    warn("No intervals: the model has too few runs for 90% coverage. Try a lower --coverage.")
    return None


def as_table(
    emulator: Emulator,
    table: Table,
    coverage: float | None,
    jobs: int,
    meshes: Sequence[Path] = (),
    holds_arrays: bool = False,
) -> Iterator[Chunk]:
    """The runs' names, the inputs (as one matrix X if they came so), and last the outputs."""
    codec, results = emulator.inputs, {field.name for field in output_fields(emulator)}
    left_out = _left_out(emulator, len(meshes), holds_arrays)
    X = match_inputs(table, emulator, _NO_ROWS, results)
    others = set(table.columns) - {*X.columns, *results}
    kept = [n for n in table.columns if n in others and is_identifier(table, n)]
    axis: str = emulator.attachments.get("axis", "")
    column = (axis and table.find(axis)) or ""
    at = numbers(table, column) if column and not table.columns[column].shape[1:] else None
    if at is not None:
        check_filled(table, {column: at}, _NO_ROWS)
    for batch in batches(emulator, X, coverage, jobs, meshes):
        fields = [field for field in output_fields(batch.emulator) if field.name not in left_out]
        chunk = {name: _as_names(table.columns[name][batch.rows]) for name in kept}
        if holds_arrays and table.inputs:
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
            grid = curves_of(emulator)[0].points.factors[0].squeeze(axis=1)
            chunk[axis] = np.tile(grid, (len(batch.inputs), 1))
        for name, values in predicted.items():
            chunk[f"{name} (predicted)" if name in chunk else name] = values
        yield chunk


def _left_out(emulator: Emulator, meshes: int, holds_arrays: bool) -> list[str]:
    """The outputs that a table does not get: a field of a new shape belongs on its mesh."""
    if not (meshes or remeshed_fields(emulator)):
        return []
    names = [field.name for field in output_fields(emulator)]
    fields = [name for name in names if is_on_mesh(emulator, name)]
    if meshes == 1 and (holds_arrays or fields == names):
        return []
    if meshes and fields == names:
        raise ValueError("Fields on several meshes fit no table. End the name in -o with .vtu.")
    if not meshes:
        fields += [each.name for each in emulator.derived if each.lacks_mesh]
        if len(fields) == len(names):
            raise ValueError(_needs_mesh(emulator))
        warn(f"Left out {listed(fields)}. {_needs_mesh(emulator)}")
    return fields


def _needs_mesh(emulator: Emulator) -> str:
    return (
        f"Each run had a mesh of its own, so predicting {listed(remeshed_fields(emulator))} takes "
        "a mesh of the new shape. Give --mesh new.vtu, or for several rows --mesh 'new_*.vtu'."
    )


def _at_steps(
    emulator: Emulator, inputs: Array, steps: Array, coverage: float | None, jobs: int
) -> dict[str, NDArray[Any]]:
    """The curves, each row at its own place on their axis."""
    found: dict[str, list[NDArray[Any]]] = defaultdict(list)
    for rows in blocks.ranges(len(inputs), STEP_ROWS):
        runs, run = np.unique(inputs[rows], axis=0, return_inverse=True)
        points, point = np.unique(steps[rows], return_inverse=True)
        there = moved(emulator, steps=points).meshless
        predictions = there.at(runs, jobs)
        flat = predictions.values(), *(predictions.interval(coverage) if coverage else ())
        centre, *bounds = map(there.outputs.restore, flat)
        curves = {each.name for each in curves_of(emulator)}
        for field in (
            field for field in output_fields(there) if emulator.field_of(field.name) in curves
        ):
            for name, values in Batch(there, rows, runs, centre, tuple(bounds)).of(field).items():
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
    paths: Sequence[Path],
    emulator: Emulator,
    table: Table,
    coverage: float | None,
    jobs: int,
    meshes: Sequence[Path] = (),
) -> None:
    """For each row, the mesh with the predicted fields and their intervals."""
    if "mesh" not in emulator.attachments:
        raise ValueError("This model has no mesh to write on. Fit it with --snapshots.")
    if remeshed_fields(emulator) and not meshes:
        raise ValueError(_needs_mesh(emulator))
    X = match_inputs(table, emulator, _NO_ROWS)
    for batch in batches(emulator, X, coverage or usual_coverage(emulator), jobs, meshes):
        mesh = saved_mesh(there := batch.emulator)
        assert mesh is not None
        arrays = [
            (name, mesh.locations[there.field_of(field.name)], values)
            for field in output_fields(there)
            if is_on_mesh(there, field.name)
            for name, values in batch.of(field).items()
            if field.name != POINTS or name == POINTS
        ]
        for row, path in enumerate(paths[batch.rows]):
            write_mesh(path, mesh, {name: (where, values[row]) for name, where, values in arrays})

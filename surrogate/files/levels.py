"""A column of fidelities in a table, and the meshes of its levels."""

from typing import Any

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.wording import counted
from surrogate.emulator import Emulator
from surrogate.encoding.levels import on_finest_points
from surrogate.files.meshes import POINTS, Snapshots
from surrogate.files.table import Table
from surrogate.files.values import check_filled, numbers


def read_fidelity(table: Table, name: str, failed: Indices) -> Array:
    """Of the runs that finished."""
    column = numbers(table, name, ". Number the levels, with the highest for the finest")
    check_filled(table, {name: column}, failed)
    levels = np.asarray(column[:], dtype=float)
    finished = np.delete(levels, failed, axis=0)
    if (highest := np.nanmax(levels)) not in finished:
        raise ValueError(
            f"{table.source} has no finished run with '{name}' at {highest:g}, the level to "
            "predict. Add their outputs, or delete those rows to predict a coarser level."
        )
    return finished


def on_finest_mesh(snapshots: Snapshots, finest: Mask) -> Snapshots:
    """If the finest runs share a mesh, with the others interpolated onto it."""
    if not snapshots.meshes:
        return _without_still_nodes(snapshots)
    mesh, *others = (snapshots.meshes[row] for row in np.flatnonzero(finest))
    if not all(mesh.equals(other) for other in others):
        return attrs.evolve(snapshots, mesh=mesh)
    runs: dict[str, Any] = {}
    for name, location in mesh.locations.items():
        pairs = zip(snapshots.fields[name], snapshots.meshes, strict=True)
        runs[name] = [y.take(range(own.size(location)), int(bool(own.times))) for y, own in pairs]
    points = {name: [own.field_points()[name] for own in snapshots.meshes] for name in runs}
    return Snapshots(mesh, snapshots.fields | on_finest_points(runs, points, finest, [])[0])


def _without_still_nodes(snapshots: Snapshots) -> Snapshots:
    mesh, fields = snapshots.mesh, dict(snapshots.fields)
    shapes = fields.pop(POINTS, np.empty(0))
    if not all(mesh.lies_at(nodes) for nodes in shapes if np.isfinite(nodes).all()):
        return snapshots
    return Snapshots(attrs.evolve(mesh, locations={n: mesh.locations[n] for n in fields}), fields)


def refuse_coarse_runs(emulator: Emulator, table: Table) -> None:
    """The model predicts the finest level, so no other can test it."""
    name, finest = emulator.attachments.get("fidelity", ("", 0))
    if name and (column := table.find(name)):
        levels = numbers(table, column)[:]
        if count := int(np.sum(levels < finest)):
            raise ValueError(
                f"{table.source} has {counted(count, 'row')} with '{column}' under {finest:g}, the "
                "level that the model predicts. Test it on runs of that level alone."
            )

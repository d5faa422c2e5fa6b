"""A model moved onto the mesh of a new shape, or onto other steps of its curves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator import Emulator, relocated
from surrogate.encoding.interpolation import stencils
from surrogate.encoding.placement import Placement, Points
from surrogate.files.fields import mesh_attachment, output_fields, saved_mesh
from surrogate.files.meshes import POINTS, Mesh, read_mesh
from surrogate.files.meshes.mesh import in_space
from surrogate.files.meshes.sizes import is_solid
from surrogate.files.table import warn

UNIT_RATIO = 9.0  # a mesh that many times smaller is more likely in other units


def remeshed_fields(emulator: Emulator) -> list[str]:
    """The fields for which each run had a mesh of its own."""
    on_mesh = _locations(emulator)
    return [
        each.name for each in emulator.placements if each.name in on_mesh and not each.is_common
    ]


def curves_of(emulator: Emulator) -> list[Placement]:
    """The outputs along the model's axis."""
    on_mesh, has_axis = _locations(emulator), "axis" in emulator.attachments
    return [each for each in emulator.placements if has_axis and each.name not in on_mesh]


def with_axis(emulator: Emulator, axis: str | None) -> Emulator:
    """With its curves along the column of that name, in place of the one it was fitted on."""
    if axis is None:
        return emulator
    named = attrs.evolve(emulator, attachments=emulator.attachments | {"axis": axis})
    if {each.points.dimension for each in curves_of(named)} != {1}:
        raise ValueError("This model has no curves. Fit it with --axis, or leave that out here.")
    return named


def is_on_mesh(emulator: Emulator, name: str) -> bool:
    """Whether a fitted or derived output has a value at each node or cell."""
    return emulator.field_of(name) in _locations(emulator)


def nodes_move(emulator: Emulator) -> bool:
    return POINTS in _locations(emulator)


def read_shape(emulator: Emulator, path: Path) -> Mesh:
    """A mesh to predict on. A deck's shells lie inside their solids, where bending gives 0."""
    mesh = read_mesh(path)
    saved = saved_mesh(emulator) if path.suffix.lower() == ".inp" else None
    if saved and _has_solids(saved) and not _has_solids(mesh):
        raise ValueError(
            f"{path} has shells or beams, but the model was fitted on the solids that CalculiX "
            "expands them to. Run the deck with *NO ANALYSIS as its step, and give that .frd file."
        )
    return mesh


def _has_solids(mesh: Mesh) -> bool:
    return any(is_solid(kind) for kind in {kind for kind, _ in mesh.cells})


def moved(
    emulator: Emulator, mesh: Mesh | None = None, steps: Array | None = None, x: Array | None = None
) -> Emulator:
    """With its fields on the `mesh`, which `saved_mesh` then gives, and its curves at the `steps`.

    Of a model whose nodes move, the mesh is that of the shape with the inputs `x`, (d,).
    """
    points: dict[str, Any] = {
        p.name: p.points.factors for p in emulator.placements if not p.is_common
    }
    if steps is not None:
        points |= {curve.name: steps for curve in curves_of(emulator)}
    if mesh is None:
        return relocated(emulator, points) if points else emulator
    if (saved := saved_mesh(emulator)) is None:
        raise ValueError("This model was not fitted on a mesh. Leave out --mesh.")
    locations = {name: where for name, where in saved.locations.items() if name != POINTS}
    mesh = attrs.evolve(mesh, locations=locations, times=saved.times)
    _check_extent(emulator, saved, mesh)
    points |= _points_on(emulator, saved, mesh, x)
    there = relocated(emulator, points) if points else emulator
    return attrs.evolve(there, attachments=there.attachments | mesh_attachment(mesh))


def _locations(emulator: Emulator) -> Mapping[str, str]:
    locations: Mapping[str, str] = emulator.attachments.get("mesh", {}).get("locations", {})
    return locations


def _check_extent(emulator: Emulator, saved: Mesh, mesh: Mesh) -> None:
    """A pointwise model answers anywhere, and so would for a mesh in other units."""
    remeshed = remeshed_fields(emulator)
    if not (
        seen := [p.points.factors[0][:, -3:] for p in emulator.placements if p.name in remeshed]
    ):
        return
    known, nodes = np.vstack([in_space(saved.points), *seen]), in_space(mesh.points)
    low, high, own = known.min(axis=0), known.max(axis=0), np.ptp(nodes, axis=0).max()
    size = np.max(high - low)
    if own < size / UNIT_RATIO or np.max([low - nodes, nodes - high]) > size / 2:
        warn(
            f"The mesh spans {_box(nodes)}, but those of the runs about {_box(known)}. Check its "
            "units and its position: the fields are extrapolated."
        )


def _box(points: Array) -> str:
    return " x ".join(f"[{axis.min():.3g}, {axis.max():.3g}]" for axis in points.T)


def _points_on(emulator: Emulator, saved: Mesh, mesh: Mesh, x: Array | None) -> dict[str, Any]:
    """The `points` of the fields. None are needed where the model has these nodes already."""
    is_alike = not (remeshed_fields(emulator) or mesh.differs_from(saved))
    if is_alike and (nodes_move(emulator) or mesh.lies_at(saved.points)):
        return {}
    placed = {each.name: each.points.factors[-1].shape[1] for each in emulator.placements}
    if lacking := mesh.locations.keys() - placed.keys():
        raise ValueError(f"The model has {min(lacking)} on its own mesh only. Fit it again.")
    nodes = in_space(mesh.points)
    if nodes_move(emulator):
        assert x is not None
        nodes = _in_first_shape(emulator, saved, nodes, x)
    return attrs.evolve(mesh, points=nodes[:, : placed[next(iter(mesh.locations))]]).field_points()


def _in_first_shape(emulator: Emulator, first: Mesh, nodes: Array, x: Array) -> Array:
    """Where these points of the shape `x` lie in the first run's, to which the fields are tied."""
    (field,) = (each for each in output_fields(emulator) if each.name == POINTS)
    base = emulator.underived
    shape = in_space(field.of(base.outputs.restore(base.at(x[None]).values()))[0])
    grid = Placement("The field", np.arange(0), Points((shape,), (len(shape),)), (), ())
    sources, weights = stencils(grid, nodes)
    mapped: Array = np.einsum("kv,kvp->kp", weights, in_space(first.points)[sources])
    return mapped

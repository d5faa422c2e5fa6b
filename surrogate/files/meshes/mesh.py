"""A mesh as it is kept with a model, and the fields of many runs on it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.clouds import SizedPoints
from surrogate.files.meshes.cells import Cells, Faces
from surrogate.files.meshes.sizes import cell_sizes, node_sizes
from surrogate.files.meshes.times import same_times

POINTS = "Points"  # the field that holds the coordinates of a mesh that moves


@final
@attrs.frozen(eq=False)
class Mesh:
    """Nodes and cells, and where each field lives on them."""

    points: Array  # (nodes, 2 or 3)
    cells: tuple[tuple[str, Indices], ...]  # blocks of meshio's cell type and (cells, corners)
    locations: dict[str, str]  # "point" or "cell", by field; cell values run through the blocks
    times: tuple[float, ...] = ()  # if each run is a time series: the first axis of every field
    step: int | str | None = None  # the time step that was asked for
    faces: Faces = Faces()  # of the cells that are polyhedra  # noqa: RUF009

    def differs_from(self, other: "Mesh") -> str | None:
        """In words, why values on this mesh do not belong on the other; None if they do."""
        if len(self.points) != len(other.points):
            return f"it has {len(self.points)} nodes, not {len(other.points)}"
        if not self._flat.match(other._flat):
            return "its cells differ, or are numbered otherwise"
        return None if same_times(self.times, other.times) else "its time steps differ"

    def equals(self, other: "Mesh") -> bool:
        """With the same fields, at the same step."""
        is_alike = (self.locations, self.step) == (other.locations, other.step)
        return is_alike and not self.differs_from(other) and self.lies_at(other.points)

    def lies_at(self, points: Array) -> bool:
        """Whether the nodes are these, but for the rounding of a text file."""
        return same_points(self.points, points)

    def size(self, location: str) -> int:
        """How many nodes, or cells."""
        return len(self.points if location == "point" else self._flat)

    def places(self, location: str) -> Array:
        """The nodes, or the centres of the cells."""
        if location == "point":
            return self.points
        return np.vstack([self.points[cells].mean(axis=1) for _, cells in self.cells])

    def field_points(self) -> dict[str, Any]:
        """The `points` of each field: its `places`, after the times of a series."""
        places = {location: self.places(location) for location in set(self.locations.values())}
        return {
            name: (self.times, places[location]) if self.times else places[location]
            for name, location in self.locations.items()
            if len(places[location]) > 1
        }

    @cached_property
    def measures(self) -> dict[str, Array]:
        """By location: the length, area or volume that each node or cell stands for."""
        sizes = cell_sizes(self.points, self._flat)
        return {"cell": sizes, "point": node_sizes(sizes, self._flat, len(self.points))}

    @cached_property
    def _flat(self) -> Cells:
        return Cells.of(self.cells, self.faces)


@final
@attrs.frozen(eq=False)
class Snapshots:
    """The fields of many runs, each (runs, [times,] nodes or cells, [components]).

    If each run has a mesh of its own, `meshes` holds them, `mesh` is the first, and the fields are
    padded with NaN.
    """

    mesh: Mesh
    fields: dict[str, Array]
    meshes: tuple[Mesh, ...] = ()

    @property
    def points(self) -> dict[str, Any]:
        """Where each field's values sit, as `Surrogate.fit` takes it."""
        return own_points(self.meshes) if self.meshes else self.mesh.field_points()


def own_points(meshes: Sequence[Mesh]) -> dict[str, SizedPoints]:
    """For each field, its points in each run, padded with NaN to the most that any has."""
    times, places = meshes[0].times, {}
    for location in set(meshes[0].locations.values()):
        most = max(mesh.size(location) for mesh in meshes)
        own = [padded(in_space(mesh.places(location)), (most, 3)) for mesh in meshes]
        sizes = (np.nan_to_num(padded(mesh.measures[location], [most])) for mesh in meshes)
        places[location] = SizedPoints(
            [(times, points) for points in own] if times else own,
            [np.tile(each, len(times) or 1) for each in sizes],
        )
    return {name: places[location] for name, location in meshes[0].locations.items()}


def padded(values: Array, shape: Sequence[int]) -> Array:
    """With NaN after the end of each axis."""
    widths = [(0, size - own) for size, own in zip(shape, values.shape, strict=True)]
    return np.pad(values * 1.0, widths, constant_values=np.nan)


def as_plain_data(mesh: Mesh) -> dict[str, Any]:
    """With flat cells, since a saved file would spend a dataset on each of many blocks."""
    cells = Cells.of(mesh.cells)
    names, codes = np.unique(cells.kinds, return_inverse=True)
    return attrs.asdict(mesh, recurse=False) | {
        "cells": {
            "names": tuple(names.tolist()),
            "blocks": np.array([codes, cells.counts, cells.widths]),
            "nodes": cells.nodes.astype(np.min_scalar_type(len(mesh.points))),
        },
        "faces": tuple(mesh.faces),
    }


def from_plain_data(data: Mapping[str, Any]) -> Mesh:
    if isinstance(cells := data["cells"], Mapping):  # format 1 has the blocks themselves
        codes, counts, widths = cells["blocks"]
        kinds = tuple(cells["names"][code] for code in codes)
        cells = Cells(kinds, counts, widths, cells["nodes"].astype(np.intp)).blocks()
    return Mesh(**{**data, "cells": cells, "faces": Faces(*data.get("faces", ()))})


def in_space(points: Array) -> Array:
    """(nodes, 3), with zeros for the coordinates that a flat mesh leaves out."""
    return points if points.shape[1] == 3 else np.pad(points, [(0, 0), (0, 3 - points.shape[1])])


def same_points(first: Array, second: Array) -> bool:
    """Equal to within 1e-5 of the mesh's extent."""
    if first is second or np.array_equal(first, second):
        return True
    return len(first) == len(second) and bool(
        np.abs(in_space(first) - in_space(second)).max() <= 1e-5 * np.ptp(second, axis=0).max()
    )

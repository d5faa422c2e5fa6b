"""A mesh as it is kept with a model, and the fields of many runs on it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.files.meshes.cells import Cells, Faces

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

    def lies_at(self, points: Array) -> bool:
        """Whether the nodes are these, but for the rounding of a text file."""
        return same_points(self.points, points)

    @cached_property
    def _flat(self) -> Cells:
        return Cells.of(self.cells, self.faces)


@final
@attrs.frozen(eq=False)
class Snapshots:
    """The fields of many runs on one mesh, each (runs, [times,] nodes or cells, [components])."""

    mesh: Mesh
    fields: dict[str, Array]


def as_plain_data(mesh: Mesh) -> dict[str, Any]:
    """With flat cells, since a saved file would spend a dataset on each of many blocks."""
    cells = Cells.of(mesh.cells)
    names, codes = np.unique(cells.kinds, return_inverse=True)
    return attrs.asdict(mesh, recurse=False) | {
        "cells": {
            "names": tuple(names.tolist()),
            "blocks": np.array([codes, cells.counts, cells.widths]),
            "nodes": cells.nodes,
        },
        "faces": tuple(mesh.faces),
    }


def from_plain_data(data: Mapping[str, Any]) -> Mesh:
    if isinstance(cells := data["cells"], Mapping):  # format 1 has the blocks themselves
        codes, counts, widths = cells["blocks"]
        kinds = tuple(cells["names"][code] for code in codes)
        cells = Cells(kinds, counts, widths, cells["nodes"]).blocks()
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


def same_times(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return first == second or (len(first) == len(second) and np.allclose(first, second, atol=0))

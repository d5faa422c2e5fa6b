"""The visible surface of a mesh, as triangles in the plane of the page."""

import re
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices

# In VTK's numbering, where the corners come first. A triangle repeats its last corner.
FACES = {
    "triangle": ["0122"],
    "quad": ["0123"],
    "tetra": ["0122", "0133", "0233", "1233"],
    "pyramid": ["0123", "0144", "1244", "2344", "3044"],
    "wedge": ["0122", "3455", "0143", "1254", "2035"],
    "hexahedron": ["0123", "4567", "0154", "1265", "2376", "3047"],
}
# Rows: right, up, and toward the eye, which looks down on the mesh from the front right.
VIEW = np.array([[0.819, 0.574, 0], [-0.242, 0.346, 0.906], [0.520, -0.742, 0.423]])


@final
@attrs.frozen(eq=False)
class Surface:
    """Triangles from back to front, so that the nearer ones hide the others."""

    points: Array  # (nodes, 2)
    triangles: Indices  # (k, 3)
    owners: Indices  # (k,): the cell of each
    centres: Array  # (cells, 2)

    @classmethod
    def of(cls, mesh: Any) -> Self:
        blocks = [b if isinstance(b, tuple) else (b.type, b.data) for b in mesh.cells]
        points = _project(np.asarray(mesh.points, dtype=float))
        faces, start = [np.empty((0, 5), np.intp)], 0
        for kind, cells in blocks:
            own = _outer_faces(re.sub(r"\d+$", "", kind), np.asarray(cells, dtype=np.intp))
            faces.append(own + np.array([0, 0, 0, 0, start]))
            start += len(cells)
        quads = np.vstack(faces)
        halves = np.vstack([quads[:, [0, 1, 2, 4]], quads[:, [0, 2, 3, 4]]])
        halves = halves[halves[:, 1] != halves[:, 2]]
        halves = halves[np.argsort(points[halves[:, :3], 2].sum(axis=1), kind="stable")]
        centres = [points[cells[:, :8], :2].mean(axis=1) for _, cells in blocks]
        return cls(
            points[:, :2], halves[:, :3], halves[:, 3], np.vstack([np.empty((0, 2)), *centres])
        )


def _project(points: Array) -> Array:
    """(nodes, 3): across, up and depth. A mesh in a coordinate plane is seen head on."""
    extent = np.ptp(points, axis=0)
    spanned = points[:, extent > 1e-9 * extent.max()]
    if spanned.shape[1] < 3:
        return np.pad(spanned, [(0, 0), (0, 3 - spanned.shape[1])])
    if extent.min() < 0.02 * np.median(extent):  # one layer of cells, as in a 2-D case of OpenFOAM
        return points[:, np.argsort(extent == extent.min(), kind="stable")]
    return np.asarray(points @ VIEW.T)


def _outer_faces(kind: str, cells: Indices) -> Indices:
    """(k, 5): four corners, then the cell, of each face that no two cells share."""
    if kind == "polygon":
        corners = [[0, k, k + 1, k + 1] for k in range(1, cells.shape[1] - 1)]
    else:
        corners = [[int(corner) for corner in face] for face in FACES.get(kind, [])]
    faces = cells[:, np.array(corners, dtype=np.intp).reshape(-1, 4)].reshape(-1, 4)
    owners = np.repeat(np.arange(len(cells)), len(corners))
    keys = np.sort(np.where(faces == np.roll(faces, 1, axis=1), -1, faces), axis=1)
    order = np.lexsort(keys.T)
    same = (keys[order[1:]] == keys[order[:-1]]).all(axis=1)
    shared = np.zeros(len(faces), bool)
    shared[order[1:][same]] = shared[order[:-1][same]] = True
    return np.column_stack([faces, owners])[~shared]

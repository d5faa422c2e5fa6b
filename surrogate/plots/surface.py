"""The visible surface of a mesh, as triangles in the plane of the page."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.files.meshes.cells import CORNERS, Cells, Faces, linear_type, offsets_of

# By the numbers of the corners, in hexadecimal.
FACES = {
    "tetra": ["012", "013", "023", "123"],
    "pyramid": ["0123", "014", "124", "234", "304"],
    "wedge": ["012", "345", "0143", "1254", "2035"],
    "hexahedron": ["0123", "4567", "0154", "1265", "2376", "3047"],
    "penta_prism": ["01234", "56789", "0165", "1276", "2387", "3498", "4059"],
    "hexa_prism": ["012345", "6789ab", "0176", "1287", "2398", "34a9", "45ba", "506b"],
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
        """From a `Mesh` or a `meshio.Mesh`."""
        cells, points = _cells_of(mesh), _project(np.asarray(mesh.points, dtype=float))
        polygons = [*_flat_cells(cells), *_unshared(list(_faces(cells)), len(points))]
        fans = [
            np.column_stack([corners[:, [0, k, k + 1]], owners])
            for corners, owners in polygons
            for k in range(1, corners.shape[1] - 1)
        ]
        triangles = np.vstack([np.empty((0, 4), np.intp), *fans])
        triangles = triangles[np.argsort(points[triangles[:, :3], 2].sum(axis=1), kind="stable")]
        centres = np.zeros((len(cells), 2))
        for _, numbers, places in cells.by_type():
            centres[numbers] = points[cells.nodes[places], :2].sum(axis=1) / max(places.shape[1], 1)
        return cls(points[:, :2], triangles[:, :3], triangles[:, 3], centres)


class _Polygons(NamedTuple):
    corners: Indices  # (k, corners of each)
    owners: Indices  # (k,): the cell of each


def _cells_of(mesh: Any) -> Cells:
    blocks, faces, start = [], [], 0
    for block in mesh.cells:
        kind, cells = block if isinstance(block, tuple) else (block.type, block.data)
        if kind.startswith("polyhedron") and isinstance(cells, list):  # meshio lists their faces
            faces += [(start + k, face) for k, cell in enumerate(cells) for face in cell]
            cells = [np.unique(np.concatenate(cell)) for cell in cells]
        blocks.append((kind, cells))
        start += len(cells)
    if not faces:
        return Cells.of(blocks, getattr(mesh, "faces", Faces()))
    owners, corners = zip(*faces, strict=True)
    sizes = np.array([len(face) for face in corners])
    return Cells.of(blocks, Faces(np.array(owners), sizes, np.concatenate(corners)))


def _project(points: Array) -> Array:
    """(nodes, 3): across, up and depth. A mesh in a coordinate plane is seen head on."""
    extent = np.ptp(points, axis=0)
    spanned = points[:, extent > 1e-9 * extent.max()]
    if spanned.shape[1] < 3:
        return np.pad(spanned, [(0, 0), (0, 3 - spanned.shape[1])])
    if extent.min() < 0.02 * np.median(extent):  # one layer of cells, as in a 2-D case of OpenFOAM
        return points[:, np.argsort(extent == extent.min(), kind="stable")]
    return np.asarray(points @ VIEW.T)


def _flat_cells(cells: Cells) -> Iterator[_Polygons]:
    for kind, numbers, places in cells.by_type():
        nodes, shape = cells.nodes[places], linear_type(kind)
        if shape in ("triangle", "quad", "polygon"):
            yield _Polygons(nodes[:, : CORNERS.get(shape)], numbers)
        elif shape == "quadratic_polygon":
            yield _Polygons(nodes[:, : nodes.shape[1] // 2], numbers)
        elif shape == "triangle_strip":
            yield from (_Polygons(nodes[:, k : k + 3], numbers) for k in range(nodes.shape[1] - 2))


def _faces(cells: Cells) -> Iterator[_Polygons]:
    """Of the solid cells."""
    for kind, numbers, places in cells.by_type():
        for face in FACES.get(linear_type(kind), []):
            yield _Polygons(cells.nodes[places[:, [int(corner, 16) for corner in face]]], numbers)
    owners, sizes, nodes = cells.faces
    starts = offsets_of(sizes)[:-1]
    for size in np.unique(sizes):
        yield _Polygons(nodes[starts[sizes == size, None] + np.arange(size)], owners[sizes == size])


def _unshared(faces: list[_Polygons], node_count: int) -> Iterator[_Polygons]:
    """The faces that belong to one cell only. A sum of random 64-bit keys identifies each."""
    if not faces:
        return
    keys = np.random.default_rng(0).integers(2**64, size=node_count, dtype=np.uint64)
    sums = [keys[corners].sum(axis=1) for corners, _ in faces]
    _, which, counts = np.unique(np.concatenate(sums), return_inverse=True, return_counts=True)
    masks = np.split(counts[which] == 1, np.cumsum([len(own) for own in sums])[:-1])
    for (corners, owners), is_outer in zip(faces, masks, strict=True):
        yield _Polygons(corners[is_outer], owners[is_outer])

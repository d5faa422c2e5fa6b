"""The surface of a mesh as triangles, turned toward the reader."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.files.meshes.cells import CORNERS, Cells, Faces, linear_type, offsets_of
from surrogate.files.meshes.mesh import in_space

# By the numbers of the corners, in hexadecimal.
FACES = {
    "tetra": ["012", "013", "023", "123"],
    "pyramid": ["0123", "014", "124", "234", "304"],
    "wedge": ["012", "345", "0143", "1254", "2035"],
    "hexahedron": ["0123", "4567", "0154", "1265", "2376", "3047"],
    "penta_prism": ["01234", "56789", "0165", "1276", "2387", "3498", "4059"],
    "hexa_prism": ["012345", "6789ab", "0176", "1287", "2398", "34a9", "45ba", "506b"],
}
# Of quadratic cells: the corners between which each further node lies, in VTK's order.
EDGES = {
    "triangle6": "01 12 20",
    "quad8": "01 12 23 30",
    "quad9": "01 12 23 30",
    "tetra10": "01 12 20 03 13 23",
    "wedge15": "01 12 20 34 45 53 03 14 25",
    "hexahedron20": "01 12 23 30 45 56 67 74 04 15 26 37",
    "hexahedron27": "01 12 23 30 45 56 67 74 04 15 26 37",
}
NEAR_CELLS = 32
EYE = np.array([0.520, -0.742, 0.423])  # looks down on the mesh from the front right


@final
@attrs.frozen(eq=False)
class Surface:
    """The outer triangles of a mesh. Coordinates are across, up, and toward the eye."""

    points: Array  # (nodes, 3)
    triangles: Indices  # (k, 3)
    owners: Indices  # (k,): the cell of each
    centres: Array  # (cells, 3)

    @classmethod
    def of(cls, mesh: Any, facing: int | None = None, is_cell: bool = False) -> Self:
        """From a `Mesh` or a `meshio.Mesh`. A solid is seen from the side of a node or a cell."""
        cells, points = _cells_of(mesh), in_space(np.asarray(mesh.points, dtype=float))
        polygons = [*_flat_cells(cells), *_unshared(list(_faces(cells)), len(points))]
        fans = [
            np.column_stack([corners[:, [0, k, k + 1]], owners])
            for corners, owners in _through_edge_nodes(polygons, cells, len(points))
            for k in range(1, corners.shape[1] - 1)
        ]
        triangles = np.vstack([np.empty((0, 4), np.intp), *fans])
        centres = np.zeros((len(cells), 3))
        for _, numbers, places in cells.by_type():
            centres[numbers] = points[cells.nodes[places]].sum(axis=1) / max(places.shape[1], 1)
        targets = centres if is_cell else points
        is_faced = facing in range(len(targets)) and len(centres) > 0
        view = _view(points, _outward(targets[facing], centres) if is_faced else np.zeros(3))
        return cls(points @ view, triangles[:, :3], triangles[:, 3], centres @ view)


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


def _outward(target: Array, centres: Array) -> Array:
    """Away from the cells around it."""
    offsets = target - centres
    direction: Array = offsets[np.argsort(np.vecdot(offsets, offsets))[:NEAR_CELLS]].mean(axis=0)
    return direction


def _view(points: Array, outward: Array) -> Array:
    """(3, 3): columns across, up and toward the eye. A flat mesh is seen head on."""
    extent = np.ptp(points, axis=0)
    if extent.min() <= 0.02 * np.median(extent):  # or one layer of cells, as in OpenFOAM's 2-D
        return np.eye(3)[:, np.argsort(extent <= extent.min(), kind="stable")]
    eye = np.where(outward * np.sign(EYE) < -0.3 * np.linalg.norm(outward), -EYE, EYE)
    across = np.cross([0, 0, 1], eye) / np.hypot(*eye[:2])
    return np.column_stack([across, np.cross(eye, across), eye])


def _through_edge_nodes(polygons: list[_Polygons], cells: Cells, count: int) -> Iterator[_Polygons]:
    """A face of a quadratic cell becomes a triangle at each corner, and a polygon between."""

    def key(first: Indices, second: Indices) -> Indices:
        return np.asarray(
            np.minimum(first, second).astype(np.int64) * count + np.maximum(first, second)
        )

    edges = [np.full((2, 1), -1)]
    for kind, _, places in cells.by_type():
        nodes = cells.nodes[places].T if kind in EDGES else places
        first_middle = CORNERS.get(linear_type(kind), 0)
        for middle, ends in enumerate(EDGES.get(kind, "").split(), first_middle):
            edges.append(np.array([key(*nodes[[int(end) for end in ends]]), nodes[middle]]))
    keys, first = np.unique((table := np.hstack(edges))[0], return_index=True)
    for corners, owners in polygons:
        sides = key(corners, np.roll(corners, -1, axis=1))
        found = np.searchsorted(keys, sides).clip(max=len(keys) - 1)
        has_all = (keys[found] == sides).all(axis=1)
        yield _Polygons(corners[~has_all], owners[~has_all])
        middles = table[1, first[found[has_all]]]
        corners, owners = corners[has_all], owners[has_all]
        yield _Polygons(middles, owners)
        tips = np.stack([corners, middles, np.roll(middles, 1, axis=1)], axis=2)
        yield _Polygons(tips.reshape(-1, 3), np.repeat(owners, corners.shape[1]))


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

"""The lengths, areas or volumes of cells, and each node's share of them, as weights."""

import math

import numpy as np

from surrogate.core.arrays import Array
from surrogate.files.meshes.cells import CORNERS, Cells, linear_type

_SHAPES = {  # the dimension, and the size over the product of the corners' principal deviations
    "vertex": (0, 1.0), "line": (1, 2.0), "triangle": (2, math.sqrt(27) / 2), "quad": (2, 4.0),
    "polygon": (2, 5.0), "tetra": (3, 8 / 3), "pyramid": (3, 25 / 6), "wedge": (3, math.sqrt(27)),
    "hexahedron": (3, 8.0),
}  # fmt: skip
_SOLID = _SHAPES["hexahedron"]  # stands for any other cell


def is_solid(kind: str) -> bool:
    return _SHAPES.get(linear_type(kind), _SOLID)[0] == 3


def cell_sizes(points: Array, cells: Cells) -> Array:
    """(cells,): exact for affine cells, and near for others. Facets beside solids have none."""
    sizes, dimensions = np.zeros((2, len(cells)))
    for kind, numbers, places in cells.by_type():
        dimension, factor = _SHAPES.get(shape := linear_type(kind), _SOLID)
        corners = points[cells.nodes[places[:, : CORNERS.get(shape)]]]
        corners = corners - corners.mean(axis=1, keepdims=True)
        variances = np.linalg.eigvalsh(corners.mT @ corners / corners.shape[1])[:, ::-1].clip(0)
        sizes[numbers] = factor * np.sqrt(variances[:, :dimension].prod(axis=1))
        dimensions[numbers] = dimension
    return np.where(dimensions == dimensions.max(initial=0), sizes, 0)


def node_sizes(sizes: Array, cells: Cells, nodes: int) -> Array:
    """(nodes,): the size of each cell is shared evenly between its nodes."""
    shares = np.repeat(sizes / cells.sizes, cells.sizes)
    return np.bincount(cells.nodes, shares, nodes).astype(float)

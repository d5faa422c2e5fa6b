"""Between VTK's datasets and ours, and VTK's way of reporting errors."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import require
from surrogate.files.meshes.cells import CORNERS, Cells, Faces, linear_type, offsets_of
from surrogate.files.meshes.frames import LOCATIONS, Frame, Label, Loader, MeshError

_SHAPES = ("CURVE", "TRIANGLE", "QUADRILATERAL", "TETRAHEDRON", "HEXAHEDRON", "WEDGE", "PYRAMID")
_NAMES = {
    0: "empty", 1: "vertex", 2: "poly_vertex", 3: "line", 4: "poly_line", 5: "triangle",
    6: "triangle_strip", 7: "polygon", 9: "quad", 10: "tetra", 12: "hexahedron", 13: "wedge",
    14: "pyramid", 15: "penta_prism", 16: "hexa_prism", 21: "line3", 22: "triangle6", 23: "quad8",
    24: "tetra10", 25: "hexahedron20", 26: "wedge15", 27: "pyramid13", 28: "quad9",
    29: "hexahedron27", 30: "quad6", 31: "wedge12", 32: "wedge18", 33: "hexahedron24",
    34: "triangle7", 35: "line4", 36: "quadratic_polygon", 37: "pyramid19", 41: "convex_point_set",
    42: "polyhedron",
    **{68 + place: f"VTK_LAGRANGE_{shape}" for place, shape in enumerate(_SHAPES)},
    **{75 + place: f"VTK_BEZIER_{shape}" for place, shape in enumerate(_SHAPES)},
}  # fmt: skip
_CODES = {name: code for code, name in _NAMES.items()}
_NAMES |= {8: "quad", 11: "hexahedron"}  # pixels and voxels
# From VTK's order of nodes to meshio's. Each permutation is its own inverse.
_ORDERS = {8: [0, 1, 3, 2], 11: [0, 1, 3, 2, 4, 5, 7, 6], 13: [0, 2, 1, 3, 5, 4]}
_BOOKKEEPING = {"vtkGhostType", "vtkOriginalPointIds", "vtkOriginalCellIds"}
_OUTPUT_WINDOW = threading.RLock()  # all threads share one


@cache
def vtk(module: str) -> Any:
    return require(f"vtkmodules.{module}", "meshes")


@contextmanager
def complaints_raised() -> Iterator[None]:
    """VTK prints what goes wrong and carries on. It calls even a file cut short a warning."""
    core = vtk("vtkCommonCore")
    with _OUTPUT_WINDOW:
        usual, window = core.vtkOutputWindow.GetInstance(), core.vtkStringOutputWindow()
        verbosity = core.vtkLogger.GetCurrentVerbosityCutoff()
        core.vtkOutputWindow.SetInstance(window)
        core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
        try:
            yield
        finally:
            core.vtkOutputWindow.SetInstance(usual)
            core.vtkLogger.SetStderrVerbosity(verbosity)
            if text := window.GetOutput():
                first = str(text).strip().split("\n\n")[0]
                source = r"^.*, line \d+\n|(vtk\w+ )?\((0x\w+|[0-9A-F]+|nullptr)\): "
                raise MeshError(" ".join(re.sub(source, "", first).split()))


def to_numpy(array: Any) -> NDArray[Any]:
    return np.asarray(vtk("util.numpy_support").vtk_to_numpy(array))


def leaves(data: Any) -> list[Any]:
    """The datasets in a tree of blocks, but for the empty ones."""
    if not data.IsA("vtkCompositeDataSet"):
        return [data] if data.GetNumberOfPoints() else []
    blocks, walk = [], data.NewIterator()
    walk.InitTraversal()
    while not walk.IsDoneWithTraversal():
        blocks += leaves(walk.GetCurrentDataObject())
        walk.GoToNextItem()
    return blocks


def frame_of(dataset: Any) -> Frame:
    grid = dataset
    if not dataset.IsA("vtkUnstructuredGrid"):
        append = vtk("vtkFiltersCore").vtkAppendFilter()
        append.SetOutputPointsPrecision(append.DOUBLE_PRECISION)
        append.AddInputData(dataset)
        append.Update()
        grid = append.GetOutput()
    arrays: dict[Label, Loader] = {}
    for location, data in zip(LOCATIONS, (grid.GetPointData(), grid.GetCellData()), strict=True):
        for array in map(data.GetArray, range(data.GetNumberOfArrays())):  # None for text
            if array is not None and (name := array.GetName()) and name not in _BOOKKEEPING:
                arrays[Label(location, name)] = partial(to_numpy, array)
    return Frame(to_numpy(grid.GetPoints().GetData()).astype(float), _cells_of(grid), arrays)


def _cells_of(grid: Any) -> Cells:
    if not grid.GetNumberOfCells():
        return Cells.of([])
    codes, (offsets, nodes) = to_numpy(grid.GetCellTypes()), _lists(grid.GetCells())
    sizes = offsets[1:] - offsets[:-1]
    is_edge = np.ones(len(codes) + 1, bool)
    is_edge[1:-1] = (codes[1:] != codes[:-1]) | (sizes[1:] != sizes[:-1])
    (edges,) = is_edge.nonzero()
    own = codes[edges[:-1]].tolist()
    if unknown := set(own) - _NAMES.keys():
        raise MeshError(f"it has cells of the unknown type {min(unknown)}")
    if _ORDERS.keys() & own:
        nodes = _reordered(codes, offsets, nodes)
    kinds = tuple(_NAMES[code] for code in own)
    return Cells(kinds, edges[1:] - edges[:-1], sizes[edges[:-1]], nodes, _faces_of(grid))


def _faces_of(grid: Any) -> Faces:
    if (faces := grid.GetPolyhedronFaces()) is None or not faces.GetNumberOfCells():
        return Faces()
    (offsets, nodes), (firsts, own) = _lists(faces), _lists(grid.GetPolyhedronFaceLocations())
    sizes = np.diff(offsets)[own]
    places = np.arange(sizes.sum()) + np.repeat(offsets[own] - offsets_of(sizes)[:-1], sizes)
    return Faces(np.repeat(np.arange(len(firsts) - 1), np.diff(firsts)), sizes, nodes[places])


def _lists(array: Any) -> tuple[Indices, Indices]:
    """The offsets and the entries of a vtkCellArray."""
    offsets, entries = to_numpy(array.GetOffsetsArray()), to_numpy(array.GetConnectivityArray())
    return offsets.astype(np.intp, copy=False), entries.astype(np.intp, copy=False)


def _reordered(codes: NDArray[Any], offsets: Indices, nodes: Indices) -> Indices:
    nodes = nodes.copy()
    for code, order in _ORDERS.items():
        starts = offsets[:-1][codes == code, None]
        nodes[starts + np.arange(len(order))] = nodes[starts + order]
    return nodes


def grid_of(points: Array, cells: Cells) -> Any:
    """A pyvista.UnstructuredGrid. A cell of an order that VTK lacks is cut down to its corners."""
    pyvista = require("pyvista", "meshes")
    codes, sizes = np.empty(len(cells), np.uint8), cells.sizes
    is_kept = np.ones(len(cells.nodes), bool)
    for kind, numbers, places in cells.by_type():
        if kind not in _CODES:
            kind = linear_type(kind)
            sizes[numbers], is_kept[places[:, CORNERS[kind] :]] = CORNERS[kind], False
        codes[numbers] = _CODES[kind]
    # VTK's writers crash on a polyhedron without faces, which some files have.
    is_bare = np.bincount(cells.faces.cells, minlength=len(cells)) == 0
    codes[is_bare & (codes == _CODES["polyhedron"])] = _CODES["convex_point_set"]

    def lists(sizes: Indices, entries: Indices) -> Any:
        return pyvista.CellArray.from_arrays(offsets_of(sizes), entries, deep=True)

    grid = pyvista.UnstructuredGrid()
    grid.points = points
    types = pyvista.convert_array(codes, deep=True)
    nodes = lists(sizes, _reordered(codes, offsets_of(sizes), cells.nodes[is_kept]))
    if len((faces := cells.faces).cells):
        own = lists(np.bincount(faces.cells, minlength=len(cells)), np.arange(len(faces.cells)))
        grid.SetPolyhedralCells(types, nodes, own, lists(faces.sizes, faces.nodes))
    else:
        grid.SetCells(types, nodes)
    return grid

"""Reading XDMF, as DOLFINx, FEniCS and meshio lay it out.

VTK's reader crashes the process on DOLFINx's files, and meshio's sees only their last function.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, final
from xml.etree.ElementTree import Element, parse

import attrs
import h5py
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.files.meshes.cells import Cells, node_count
from surrogate.files.meshes.frames import (
    Frame,
    Label,
    Loader,
    MeshError,
    Series,
    overlaid,
    refusal,
    side_by_side,
)

XDMF_SUFFIXES = (".xdmf", ".xmf")
# XDMF's name of each type, and its code in a mixed topology.
TOPOLOGIES = {
    "vertex": ("Polyvertex", 1), "line": ("Polyline", 2), "polygon": ("Polygon", 3),
    "triangle": ("Triangle", 4), "quad": ("Quadrilateral", 5), "tetra": ("Tetrahedron", 6),
    "pyramid": ("Pyramid", 7), "wedge": ("Wedge", 8), "hexahedron": ("Hexahedron", 9),
    "line3": ("Edge_3", 34), "quad9": ("Quadrilateral_9", 35), "triangle6": ("Triangle_6", 36),
    "quad8": ("Quadrilateral_8", 37), "tetra10": ("Tetrahedron_10", 38),
    "pyramid13": ("Pyramid_13", 39), "wedge15": ("Wedge_15", 40), "wedge18": ("Wedge_18", 41),
    "hexahedron20": ("Hexahedron_20", 48), "hexahedron24": ("Hexahedron_24", 49),
    "hexahedron27": ("Hexahedron_27", 50),
}  # fmt: skip
COUNTED = ("vertex", "line", "polygon")  # in a mixed topology, their number of nodes comes first
_SHAPES = {name.lower(): kind for kind, (name, _) in TOPOLOGIES.items() if "_" not in name} | {
    "edge": "line", "tri": "triangle", "quad": "quad", "tet": "tetra", "hex": "hexahedron",
}  # fmt: skip
_NUMBERS = {"Float": "f", "Int": "i", "UInt": "u", "Char": "i", "UChar": "u"}


def companion(path: Path) -> Path | None:
    """The file in which an XDMF file keeps its arrays."""
    return path.with_suffix(".h5") if path.suffix.lower() in XDMF_SUFFIXES else None


def read_xdmf(path: Path, requests: Sequence[str] | None, resources: ExitStack) -> Series:
    document = _Document(path, resources)
    grids = document.root.iterfind("Domain/Grid")
    views = [(_labels(grid), document.series(grid)) for grid in grids]
    if requests is not None:
        return overlaid(views, requests)
    unread = {
        label: refusal("it was opened without its fields") for own, _ in views for label in own
    }
    return Series((), lambda step: attrs.evolve(views[0][1].frame(0), arrays=unread))


def _label(attribute: Element) -> Label:
    location = "point" if attribute.get("Center", "Node") == "Node" else "cell"
    return Label(location, attribute.get("Name", ""))


def _labels(grid: Element) -> list[Label]:
    return list(dict.fromkeys(map(_label, grid.iter("Attribute"))))


@final
class _Document:
    def __init__(self, path: Path, resources: ExitStack) -> None:
        self.root = parse(path).getroot()
        self._folder, self._resources = path.resolve().parent, resources
        self._files: dict[str, Any] = {}
        self._meshes: dict[tuple[Element, Element], tuple[Array, Cells]] = {}

    def series(self, grid: Element) -> Series:
        if grid.get("CollectionType") != "Temporal":
            return Series((), lambda step: self._frame(grid))
        steps = grid.findall("Grid")
        if (listed := grid.find("Time[@TimeType='List']/DataItem")) is not None:
            times = self._array(listed).ravel().tolist()
        else:
            stamps = [step.find(".//Time[@Value]") for step in steps]
            times = [k if t is None else t.attrib["Value"] for k, t in enumerate(stamps)]
        return Series(tuple(map(float, times)), lambda step: self._frame(steps[step]))

    def _frame(self, grid: Element) -> Frame:
        if pieces := grid.findall("Grid"):
            return side_by_side([self._frame(piece) for piece in pieces])
        parts = self._part(grid, "Geometry"), self._part(grid, "Topology")
        if parts not in self._meshes:
            cells = self._cells(parts[1])
            self._meshes = {parts: (self._points(parts[0]), cells)}
        arrays: dict[Label, Loader] = {
            _label(attribute): partial(self._values, attribute)
            for attribute in grid.iterfind("Attribute")
        }
        return Frame(*self._meshes[parts], arrays)

    def _part(self, grid: Element, tag: str) -> Element:
        """A grid's Topology or Geometry: its own, the file's only one, or the one it includes."""
        if (own := grid.find(tag)) is not None:
            return self._referent(own)
        if len(candidates := list(self.root.iter(tag))) == 1:
            return candidates[0]
        for include in grid.iterfind("{*}include"):
            path = include.get("xpointer", "").removeprefix("xpointer(").removesuffix(")")
            found = self._find(re.sub(r"\*\[self::.*\]$", tag, path))
            if found is not None and found.tag == tag:
                return found
        raise MeshError(f"the grid '{grid.get('Name')}' has no {tag}")

    def _find(self, xpath: str) -> Element | None:
        """The first match. ElementTree would apply [1] before the condition in front of it."""
        return self.root.find("." + xpath.strip().removeprefix("/Xdmf").replace("][1]", "]"))

    def _referent(self, element: Element) -> Element:
        if (reference := element.get("Reference")) is None:
            return element
        xpath = (element.text or "") if reference == "XML" else reference
        if (found := self._find(xpath)) is None:
            raise MeshError(f"it refers to {xpath.strip()}, which it lacks")
        return found

    def _points(self, geometry: Element) -> Array:
        kind = geometry.get("GeometryType") or geometry.get("Type", "XYZ")
        if kind not in ("XY", "XYZ", "X_Y", "X_Y_Z"):
            raise MeshError(f"its geometry is {kind}, which is not read. Save it as .vtu")
        columns = [self._array(item).ravel() for item in geometry.iterfind("DataItem")]
        return np.column_stack(columns).reshape(-1, len(kind.replace("_", ""))).astype(float)

    def _cells(self, topology: Element) -> Cells:
        name = topology.get("TopologyType") or topology.get("Type", "")
        shape, _, order = name.lower().partition("_")
        if shape != "mixed" and shape not in _SHAPES:
            raise MeshError(f"its topology is {name}, which is not read. Save it as .vtu")
        nodes = self._array(topology.findall("DataItem")[0]).astype(np.intp)
        nodes -= int(topology.get("BaseOffset", 0))
        if shape == "mixed":
            cells = groupby(_mixed(nodes.ravel().tolist()), lambda cell: (cell[0], len(cell[1])))
            return Cells.of((kind, [own for _, own in group]) for (kind, _), group in cells)
        kind = _SHAPES[shape] + order
        width = int(topology.get("NodesPerElement", 0)) if kind in COUNTED else 0
        return Cells.of([(kind, nodes.reshape(-1, width or node_count(kind)))])

    def _values(self, attribute: Element) -> NDArray[Any]:
        items = attribute.findall("DataItem")
        if attribute.get("Center", "Node") not in ("Node", "Cell") or len(items) != 1:
            raise MeshError(
                f"'{attribute.get('Name')}' is not one value for each node or cell. In FEniCS, "
                "save it with write, not write_checkpoint"
            )
        return self._array(items[0])

    def _array(self, item: Element) -> NDArray[Any]:
        item = self._referent(item)
        if (kind := item.get("ItemType", "Uniform")) != "Uniform":
            raise MeshError(f"it has a {kind} item, which is not read. Save it as .vtu")
        text, storage = (item.text or "").strip(), item.get("Format", "XML")
        if storage == "HDF":
            name, _, dataset = text.rpartition(":")
            if name not in self._files:
                self._files[name] = self._resources.enter_context(h5py.File(self._folder / name))
            return np.asarray(self._files[name][dataset][()])
        shape = [int(length) for length in item.attrib["Dimensions"].split()]
        if storage == "XML":
            return np.fromstring(text, sep=" ").reshape(shape)
        number = item.get("NumberType") or item.get("DataType", "Float")
        order = {"Big": ">", "Little": "<"}.get(item.get("Endian", ""), "=")
        dtype = order + _NUMBERS[number] + item.get("Precision", "1" if "Char" in number else "4")
        start, count = int(item.get("Seek", 0)), int(np.prod(shape))
        return np.fromfile(self._folder / text, dtype, count, offset=start).reshape(shape)


def _mixed(entries: list[int]) -> Iterator[tuple[str, list[int]]]:
    """Each cell's type and nodes."""
    kinds, place = {code: kind for kind, (_, code) in TOPOLOGIES.items()}, 0
    widths = {kind: node_count(kind) for kind in TOPOLOGIES if kind not in COUNTED}
    while place < len(entries):
        if (kind := kinds.get(entries[place])) is None:
            raise MeshError(f"its cells of type {entries[place]} are not read. Save it as .vtu")
        start = place + 1 + (kind in COUNTED)
        place = start + (widths.get(kind) or max(entries[start - 1], 0))
        if place > len(entries):
            raise MeshError("its list of cells is cut short")
        yield kind, entries[start:place]

"""Writing fields onto a mesh."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import h5py
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.errors import FileFormatError
from surrogate.files.meshes.cells import CORNERS, Cells, linear_type
from surrogate.files.meshes.choices import plain_name
from surrogate.files.meshes.frames import Label, MeshError
from surrogate.files.meshes.grids import complaints_raised, grid_of, vtk
from surrogate.files.meshes.mesh import POINTS, Mesh, in_space
from surrogate.files.meshes.xdmf import COUNTED, TOPOLOGIES

MESH_SUFFIXES = (".vtu", ".vtk", ".xdmf")
_ATTRIBUTE_TYPES = {1: "Scalar", 2: "Vector", 3: "Vector", 6: "Tensor6", 9: "Tensor"}


def write_mesh(path: Path, mesh: Mesh, fields: Mapping[str, tuple[str, Array]]) -> None:
    """Write one run. Each field comes with its location; a series gives an array for each time."""
    points, arrays = mesh.points, {}
    for name, (location, values) in fields.items():
        if name == POINTS:
            points = values
            continue
        steps = zip(mesh.times, values, strict=True) if mesh.times else [(None, values)]
        for time, step in steps:
            title = plain_name(name, location) + ("" if time is None else f"@{time!r}")
            flat = step.reshape(len(step), -1) if step.ndim > 2 else step
            arrays[Label(location, re.sub(r"[\s<>&\"']", "_", title))] = flat
    write = _write_xdmf if path.suffix.lower() == ".xdmf" else _write_vtk
    try:
        write(path, in_space(points), Cells.of(mesh.cells, mesh.faces), arrays)
    except MeshError as error:
        raise FileFormatError(f"Could not write {path.name}: {error}.") from error


def _write_vtk(path: Path, points: Array, cells: Cells, arrays: Mapping[Label, Array]) -> None:
    grid = grid_of(points, cells)
    for (location, name), values in arrays.items():
        (grid.point_data if location == "point" else grid.cell_data).set_array(values, name)
    if is_legacy := path.suffix.lower() == ".vtk":
        writer = vtk("vtkIOLegacy").vtkUnstructuredGridWriter()
        writer.SetFileTypeToBinary()
    else:
        writer = vtk("vtkIOXML").vtkXMLUnstructuredGridWriter()
        writer.SetDataModeToBinary()
    writer.SetInputData(grid)
    writer.SetWriteToOutputString(True)  # VTK aborts the process when a disk is full
    with complaints_raised():
        writer.Write()
    content = writer.GetOutputStdString() if is_legacy else writer.GetOutputString()
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _write_xdmf(path: Path, points: Array, cells: Cells, arrays: Mapping[Label, Array]) -> None:
    root = Element("Xdmf", Version="3.0")
    grid = SubElement(SubElement(root, "Domain"), "Grid", Name="Grid")
    heavy, datasets = path.with_suffix(".h5"), dict[str, NDArray[Any]]()

    def add(tag: str, values: NDArray[Any], **attributes: str) -> None:
        datasets[name := f"data{len(datasets)}"] = values
        description = {
            "DataType": "Float" if values.dtype.kind == "f" else "Int",
            "Precision": str(values.itemsize),
            "Dimensions": " ".join(map(str, values.shape)),
            "Format": "HDF",
        }
        item = SubElement(SubElement(grid, tag, attributes), "DataItem", description)
        item.text = f"{heavy.name}:/{name}"

    add("Geometry", points, GeometryType="XYZ")
    nodes, attributes = _topology(cells)
    add("Topology", nodes, NumberOfElements=str(len(cells)), **attributes)
    for (location, name), values in arrays.items():
        kind = _ATTRIBUTE_TYPES.get(values[0].size, "Matrix")
        centre = "Node" if location == "point" else "Cell"
        add("Attribute", values, Name=name, AttributeType=kind, Center=centre)
    # Built in memory, since HDF5 may crash the process when a write fails.
    with h5py.File(heavy, "w", driver="core", backing_store=False) as file:
        file.update(datasets)
        file.flush()
        heavy.write_bytes(file.id.get_file_image())
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _topology(cells: Cells) -> tuple[NDArray[Any], dict[str, str]]:
    """The nodes of all cells, and the attributes that say how to read them."""
    blocks = []
    for kind, nodes in cells.blocks():
        if kind not in TOPOLOGIES:
            if (kind := linear_type(kind)) not in CORNERS:
                raise MeshError(f"cells of the type {kind} need a .vtu file")
            nodes = nodes[:, : CORNERS[kind]]
        blocks.append((kind, nodes))
    if len({(kind, nodes.shape[1]) for kind, nodes in blocks}) == 1:
        table = np.vstack([nodes for _, nodes in blocks])
        name = TOPOLOGIES[blocks[0][0]][0]
        return table, {"TopologyType": name, "NodesPerElement": str(table.shape[1])}
    rows = [np.empty(0, np.intp)]
    for kind, nodes in blocks:
        heading = [TOPOLOGIES[kind][1], nodes.shape[1]][: 1 + (kind in COUNTED)]
        rows.append(np.hstack([np.tile(heading, (len(nodes), 1)), nodes]).ravel())
    return np.concatenate(rows), {"TopologyType": "Mixed"}

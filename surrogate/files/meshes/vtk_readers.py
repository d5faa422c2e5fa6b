"""The formats that VTK reads: its own, CGNS and OpenFOAM's."""

import re
import struct
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from surrogate.core.errors import require
from surrogate.files.meshes.frames import (
    Frame,
    Label,
    Loader,
    MeshError,
    Series,
    matches,
    side_by_side,
)
from surrogate.files.meshes.grids import complaints_raised, frame_of, leaves, vtk


def _open_reader(path: Path) -> Any:
    """The VTK reader that PyVista chooses and sets up."""
    with complaints_raised():
        return require("pyvista", "meshes").get_reader(path).reader


def times_of(reader: Any) -> tuple[float, ...]:
    steps = vtk("vtkCommonExecutionModel").vtkStreamingDemandDrivenPipeline.TIME_STEPS()
    return tuple(reader.GetOutputInformation(0).Get(steps) or ())


def read_vtk(path: Path) -> Series:
    return series_of(_open_reader(path))


def read_vtu(path: Path, requests: Sequence[str] = ()) -> Series:
    """Decodes only the requested arrays. PyVista would add a third to the time of a small file."""
    reader = vtk("vtkIOXML").vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    with complaints_raised():
        reader.UpdateInformation()
    lists = {
        "point": reader.GetPointDataArraySelection(),
        "cell": reader.GetCellDataArraySelection(),
    }
    labels = [
        Label(location, names.GetArrayName(place))
        for location, names in lists.items()
        for place in range(names.GetNumberOfArrays())
    ]
    wanted = [matches(request, labels) for request in requests]
    if wanted and all(wanted):  # else the error will list them all
        for label in set(labels).difference(*wanted):
            lists[label.location].DisableArray(label.name)
    frame = _updated(reader)
    return Series(times_of(reader)[:1], lambda step: frame)


def read_legacy(path: Path) -> Series:
    with path.open("rb") as file:
        head, readers = file.read(512).upper(), vtk("vtkIOLegacy")
    is_unstructured = b"\nDATASET UNSTRUCTURED_GRID" in head  # spares a second opening
    reader = readers.vtkUnstructuredGridReader() if is_unstructured else readers.vtkDataSetReader()
    for kind in "Scalars", "ColorScalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields":
        getattr(reader, f"SetReadAll{kind}")(True)
    if (
        re.search(rb"^\s*ASCII\s*$", head, re.M)
        and not (content := path.read_bytes())[-1:].isspace()
    ):
        reader.SetReadFromInputString(True)
        reader.SetInputString(content + b"\n")  # or VTK would not notice that values are missing
    else:
        reader.SetFileName(str(path))
    frame = _updated(reader)

    def shaped(name: str, load: Loader) -> NDArray[Any]:
        """What the file calls TENSORS is 3 x 3, which VTK flattens."""
        values, heading = load(), rb"\nTENSORS\s+%s\s" % re.escape(name.encode())
        is_tensor = values.shape[1:] == (9,) and re.search(heading, path.read_bytes())
        return values.reshape(-1, 3, 3) if is_tensor else values

    frame.arrays.update({key: partial(shaped, key.name, one) for key, one in frame.arrays.items()})
    return Series((), lambda step: frame)


def read_cgns(path: Path) -> Series:
    """All zones of all bases. Boundary patches only repeat their values."""
    _check_adf_length(path)
    reader = _open_reader(path)
    reader.EnableAllBases()
    reader.SetLoadBndPatch(False)
    return series_of(reader)


def _check_adf_length(path: Path) -> None:
    """CGNS's older container crashes the process if it ends before its header says."""
    with path.open("rb") as file:
        header = file.read(158)
    if header[4:24] == b"ADF Database Version":
        end, order = header[146:], "<" if header[100:101] == b"L" else ">"
        is_text = header[25:26] == b"A"
        block, offset = (
            (int(end[:8], 16), int(end[8:], 16)) if is_text else struct.unpack(f"{order}QI", end)
        )
        if path.stat().st_size <= 4096 * block + offset:
            raise MeshError("it is cut short")


def read_openfoam(path: Path) -> Series:
    """The cells of all regions, from a case's folder or the .foam file in it.

    The processors' folders are read if they reach a later time than the reconstructed case.
    """
    case = path if path.is_dir() else path.parent
    layouts = [True, False] if any(case.glob("processor*")) else [True]
    series = [_openfoam_series(case, is_reconstructed) for is_reconstructed in layouts]
    return max(series, key=lambda one: one.times[-1:])


def _openfoam_series(case: Path, is_reconstructed: bool) -> Series:
    reader = vtk("vtkIOParallel").vtkPOpenFOAMReader()
    reader.SetFileName(str(case.absolute() / "case.foam"))  # only its folder is looked at
    reader.SetCaseType(int(is_reconstructed))
    reader.SetCreateCellToPoint(False)
    with complaints_raised():
        reader.UpdateInformation()
    for name in map(reader.GetPatchArrayName, range(reader.GetNumberOfPatchArrays())):
        reader.SetPatchArrayStatus(name, name.endswith("internalMesh"))
    return series_of(reader)


def series_of(reader: Any) -> Series:
    times = times_of(reader)
    return Series(times, lambda step: _updated(reader, times[step] if times else None))


def _updated(reader: Any, time: float | None = None) -> Frame:
    with complaints_raised():
        if time is None:
            reader.Update()
        else:
            reader.UpdateTimeStep(time)
    return side_by_side([frame_of(leaf) for leaf in leaves(reader.GetOutputDataObject(0))])

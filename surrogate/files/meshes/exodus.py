"""Exodus II, through VTK: all element blocks, on the file's own numbering of the nodes."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import require
from surrogate.files.meshes.cells import Cells
from surrogate.files.meshes.frames import Frame, Label, Loader, MeshError, Series, gathered
from surrogate.files.meshes.grids import complaints_raised, frame_of, leaves, vtk
from surrogate.files.meshes.others import read_by_meshio
from surrogate.files.meshes.vtk_readers import times_of
from surrogate.files.table import warn

# VTK joins variables like disp_x, disp_y and disp_z into one array.
_ENDINGS = {2: ["x", "y"], 3: ["x", "y", "z"], 6: ["xx", "yy", "zz", "xy", "yz", "zx"]}


def read_exodus(path: Path) -> Series:
    if _lacks_layout_flag(path):
        return _read_single_step(path)
    if (sequel := Path(f"{path}-s002")).exists():
        warn(f"{path} goes on in {sequel.name}, on another mesh. Those steps are not read.")
    reader = vtk("vtkIOExodus").vtkExodusIIReader()
    reader.SetFileName(str(path))
    with complaints_raised():
        reader.UpdateInformation()
    reader.SetSqueezePoints(False)  # or each block would number its nodes anew
    reader.SetApplyDisplacements(False)
    reader.SetGenerateObjectIdCellArray(False)
    for kind in reader.NODAL, reader.ELEM_BLOCK:
        reader.SetAllArrayStatus(kind, 1)

    def frame(step: int) -> Frame:
        reader.SetTimeStep(step)
        with complaints_raised():
            reader.Update()
        return _merged([frame_of(block) for block in leaves(reader.GetOutput())])

    return Series(times_of(reader), frame)


def _lacks_layout_flag(path: Path) -> bool:
    """Whether nodal variables are stored one by one without `file_size` saying so.

    meshio writes such files, and VTK returns uninitialised memory for their values.
    """
    from scipy.io import netcdf_file

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return "vals_nod_var1" in file and not np.any(file.attrs.get("file_size", 0))
    with path.open("rb") as stream:
        if stream.read(4) == b"CDF\5":  # which SciPy does not read
            return False
        stream.seek(0)
        try:  # SciPy also notices a file cut short, where netCDF would read zeros
            with netcdf_file(stream, mmap=True) as file:
                return "vals_nod_var1" in file.variables and not getattr(file, "file_size", 0)
        except (ValueError, IndexError, TypeError) as error:
            raise MeshError("it is cut short, or is no Exodus file") from error


def _read_single_step(path: Path) -> Series:
    with require("netCDF4", "meshes").Dataset(path) as file:
        if len(file["vals_nod_var1"]) > 1:
            raise MeshError("it lacks Exodus's attribute file_size = 1. Add it, as with ncatted")
    return read_by_meshio(path)


def _merged(blocks: list[Frame]) -> Frame:
    """Each block has all nodes and their values, but its own cells."""
    if not blocks:
        raise MeshError("it holds no mesh")

    def load(label: Label) -> NDArray[Any]:
        if label.location == "point":
            return blocks[0].values(label)
        parts = [(len(b.cells), b.values(label) if label in b.arrays else None) for b in blocks]
        return gathered(label, parts)

    def component(label: Label, place: int) -> NDArray[Any]:
        return load(label)[:, place]

    arrays: dict[Label, Loader] = {}
    components: dict[Label, Loader] = {}
    samples = {label: one for block in blocks for label, one in block.arrays.items()}
    for label, sample in samples.items():
        values = sample()
        endings = _ENDINGS.get(values.shape[1], []) if values.ndim == 2 else []
        stem = label.name.rstrip("_") if endings else label.name
        short = label._replace(name=stem)
        arrays[label if short in samples else short] = partial(load, label)
        components[label] = partial(load, label)
        for place, ending in enumerate(endings):
            for joint, letters in product(("", "_"), (ending, ending.upper())):
                name = stem + joint + letters
                components[label._replace(name=name)] = partial(component, label, place)
    cells = Cells.joined([block.cells for block in blocks], [0] * len(blocks))
    return Frame(blocks[0].points, cells, arrays, components)

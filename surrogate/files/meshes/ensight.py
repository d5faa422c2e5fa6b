"""EnSight Gold, through VTK: all parts of a case."""

import glob
import re
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.files.meshes.frames import Frame, Label, MeshError, Series
from surrogate.files.meshes.grids import complaints_raised, vtk
from surrogate.files.meshes.vtk_readers import series_of

_VARIABLE = re.compile(r"^\w[\w ]* per (?:node|element):[ \t\d]*[ \t](\S+)[ \t]+(\S+)\s*$", re.M)


def read_ensight(path: Path) -> Series:
    series, patterns = _open(path), dict(_VARIABLE.findall(path.read_text("latin-1")))

    def checked(frame: Frame, label: Label, step: int) -> NDArray[Any]:
        values = frame.values(label)
        pattern = glob.escape(patterns.get(label.name, "").strip('"')).replace("[*]", "[0-9]")
        files = sorted(path.parent.glob(pattern)) if pattern else []
        for file in files[step : step + 1] if len(files) == len(series.times) else files:
            _check_length(file, int(np.isfinite(values).sum()))
        return values

    def frame(step: int) -> Frame:
        found = _open(path).frame(step)  # a reader fails at its second step
        arrays = {label: partial(checked, found, label, step) for label in found.arrays}
        return attrs.evolve(found, arrays=dict(arrays))

    return Series(series.times, frame)


def _open(path: Path) -> Series:
    """PyVista would take the older reader, which crashes the process on a file cut short."""
    reader = vtk("vtkIOEnSight").vtkEnSightGoldCombinedReader()
    reader.SetCaseFileName(str(path.absolute()))
    with complaints_raised():
        reader.UpdateInformation()
    return series_of(reader)


def _check_length(file: Path, count: int) -> None:
    """VTK makes up the values that a text file lacks. Each is written as %12.5e, on a line."""
    content = file.read_bytes()
    is_text = b"\0" not in content
    if is_text and (content.count(b".") < count or not content.endswith(b"\n")):
        raise MeshError(f"{file} is cut short")

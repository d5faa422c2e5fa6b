"""The formats that only meshio reads, such as MED."""

import io
import threading
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

from surrogate.core.errors import require
from surrogate.files.meshes.cells import Cells
from surrogate.files.meshes.frames import Frame, Label, Loader, MeshError, Series
from surrogate.files.table import warn

_STANDARD_STREAMS = threading.Lock()  # all threads share them


def read_by_meshio(path: Path) -> Series:
    """meshio prints what it skips and, on a file that it cannot read, exits the process."""
    meshio, printed = require("meshio", "meshes"), io.StringIO()
    try:
        with _STANDARD_STREAMS, redirect_stdout(printed), redirect_stderr(printed):
            mesh = meshio.read(path)
    except SystemExit:
        raise MeshError(" ".join(printed.getvalue().split())) from None
    if remarks := " ".join(printed.getvalue().split()):
        warn(f"Reading {path}, meshio says: {remarks}")
    arrays: dict[Label, Loader] = {
        **{Label("point", name): partial(np.asarray, v) for name, v in mesh.point_data.items()},
        **{Label("cell", name): partial(np.concatenate, v) for name, v in mesh.cell_data.items()},
    }
    cells = Cells.of((block.type, block.data) for block in mesh.cells)
    return Series((), lambda step: Frame(np.asarray(mesh.points, dtype=float), cells, arrays))

"""Which reader opens which file."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.etree import ElementTree

from surrogate.core.errors import FileFormatError, MissingExtraError
from surrogate.files.meshes.decks import read_deck
from surrogate.files.meshes.ensight import read_ensight
from surrogate.files.meshes.exodus import read_exodus
from surrogate.files.meshes.frames import (
    Frame,
    MeshError,
    Series,
    side_by_side,
)
from surrogate.files.meshes.frd import read_frd
from surrogate.files.meshes.gmsh import read_gmsh
from surrogate.files.meshes.others import read_by_meshio
from surrogate.files.meshes.vtk_readers import (
    read_cgns,
    read_legacy,
    read_openfoam,
    read_vtk,
    read_vtu,
)
from surrogate.files.meshes.xdmf import XDMF_SUFFIXES, read_xdmf

_VTK_READERS: dict[str, Callable[[Path], Series]] = {
    ".vtu": read_vtu,
    ".vtk": read_legacy,
    **dict.fromkeys((".vtp", ".vts", ".vtr", ".vti", ".vtm", ".vtkhdf"), read_vtk),
    **dict.fromkeys((".pvtu", ".pvtr", ".pvti"), read_vtk),
    **dict.fromkeys((".e", ".exo", ".ex2", ".exii"), read_exodus),
    ".case": read_ensight,
    ".cgns": read_cgns,
    ".foam": read_openfoam,
    ".frd": read_frd,
}
_COLLECTIONS = (".pvd", ".series")


def is_mesh(path: str | Path) -> bool:
    """Whether the name is that of a mesh, and could not be a table's."""
    suffixes = (*_VTK_READERS, *_COLLECTIONS, *XDMF_SUFFIXES, ".msh", ".med")
    return Path(path).suffix.lower() in suffixes


@contextmanager
def opened(path: Path, requests: Sequence[str] | None) -> Iterator[Series]:
    """The time steps of the requested fields, or for None of any. A failure names the file."""
    path.stat()  # so that a missing file is reported as such
    try:
        with ExitStack() as resources:
            yield _series(path, requests, resources)
    except (MissingExtraError, MemoryError, Warning):
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, MeshError | OSError) else repr(error)
        raise FileFormatError(f"Could not read {path}: {cause.rstrip('.!')}.") from error


def _series(path: Path, requests: Sequence[str] | None, resources: ExitStack) -> Series:
    suffix = path.suffix.lower()
    if suffix not in _VTK_READERS and path.is_dir():
        if not (path / "system" / "controlDict").exists():
            raise MeshError("it is a folder, but no OpenFOAM case. Name the file in it")
        return read_openfoam(path)
    if suffix in _COLLECTIONS:
        return _read_collection(path)
    if suffix in XDMF_SUFFIXES:
        return read_xdmf(path, requests, resources)
    if suffix == ".vtu":
        return read_vtu(path, requests or ())
    if suffix == ".inp":
        return read_deck(path)
    if suffix == ".msh":
        return read_gmsh(path, requests)
    return _VTK_READERS.get(suffix, read_by_meshio)(path)


def _read_collection(path: Path) -> Series:
    """ParaView's lists of files by time. Those of one time are the pieces of a mesh."""
    if path.suffix.lower() == ".pvd":
        datasets = ElementTree.parse(path).iterfind("Collection/DataSet")
        entries = [(one.get("timestep") or 0, one.attrib["file"]) for one in datasets]
    else:
        entries = [(one["time"], one["name"]) for one in json.loads(path.read_bytes())["files"]]
    pieces: dict[float, list[Path]] = {}
    for time, name in dict.fromkeys(entries):
        pieces.setdefault(float(time), []).append(path.parent / name)
    if not (times := tuple(sorted(pieces))):
        raise MeshError("it lists no files")

    def piece(file: Path) -> Frame:
        file.stat()
        return _VTK_READERS.get(file.suffix.lower(), read_vtk)(file).frame(0)

    return Series(times, lambda step: side_by_side([piece(file) for file in pieces[times[step]]]))

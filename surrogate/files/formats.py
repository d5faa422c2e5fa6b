"""Choosing the reader for a file."""

import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from surrogate.core.errors import FileFormatError, MissingExtraError
from surrogate.core.wording import listed
from surrogate.files import arrays
from surrogate.files.parquet import read_parquet
from surrogate.files.table import Table, width
from surrogate.files.text import read_text
from surrogate.files.views import read_rows
from surrogate.files.workbook import read_workbook

HELD_VALUES = 2**22  # a larger HDF5 or Parquet file stays on disk
_ARRAY_READERS = {
    ".npz": arrays.read_npz,
    ".mat": arrays.read_matlab,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), arrays.read_hdf5),
}
_REFUSALS = {
    (".xls", ".xlsb", ".ods"): "is a kind of workbook that is not read. Save it as .xlsx or .csv",
    (".pkl", ".pickle", ".joblib", ".pt"): "is a pickle, which could run code. Save it as .npz",
    (".npy",): "holds one array without a name. Use numpy.savez(file, X=X, Y=Y)",
    (".gz", ".zip", ".bz2", ".xz"): "is compressed. Unpack it first",
    (".json",): "is JSON, which is not read. Save it as .csv",
    (".vtk", ".vtu", ".pvtu", ".pvd", ".xdmf", ".xmf", ".msh", ".e", ".exo", ".cgns", ".foam"): (
        "is a mesh. Give a table of the runs' inputs, and the meshes with --snapshots"
    ),
}


def read_table(
    path: str | os.PathLike[str], *, sheet: str | None = None, decimal: str | None = None
) -> Table:
    """Read runs from a text table, or from an xlsx, Parquet, npz, HDF5 or .mat file.

    Args:
        sheet: Which sheet of a workbook; by default the first with numbers.
        decimal: "." or ",", for text that does not show which is its decimal mark.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    for suffixes, cause in _REFUSALS.items():
        if suffix in suffixes:
            raise FileFormatError(f"{path} {cause}.")
    with _reading(path):
        if suffix in (".xlsx", ".xlsm"):
            return read_workbook(path, sheet, decimal)
        if suffix in (".parquet", ".pq"):
            return _held_if_small(read_parquet(path))
        if suffix in _ARRAY_READERS:
            return _held_if_small(arrays.tabulate(str(path), _ARRAY_READERS[suffix](path)))
    return read_text(path, decimal)


def read_matrix(path: Path) -> Any:
    """The one matrix or vector in a file: Matrix Market, SciPy's sparse npz, npy, .mat or text."""
    from scipy import io, sparse

    suffix = path.suffix.lower()
    with _reading(path):
        if suffix == ".mtx":
            return io.mmread(path, spmatrix=False)
        if suffix == ".npy":
            return np.load(path, allow_pickle=False)
        if suffix == ".npz" and "format.npy" in _members(path):
            return sparse.load_npz(path)
        if suffix not in _ARRAY_READERS:
            with warnings.catch_warnings(action="ignore"):  # a matrix needs no header
                columns = read_text(path).columns.values()
            return np.column_stack([column[:] for column in columns]).squeeze()
        found = _ARRAY_READERS[suffix](path)
    if len(found) != 1:
        raise FileFormatError(f"{path} should hold one array, but has: {listed(found)}.")
    (matrix,) = found.values()
    return matrix if sparse.issparse(matrix) else matrix[:]


def _members(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


def _held_if_small(table: Table) -> Table:
    if len(table) * width(table.columns.values()) > HELD_VALUES:
        return table
    values = read_rows(table.columns.values(), slice(None))
    return attrs.evolve(table, columns=dict(zip(table.columns, values, strict=True)))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """On a damaged file, each library raises errors of its own."""
    path.stat()
    try:
        yield
    except (FileFormatError, MissingExtraError, MemoryError, PermissionError, BlockingIOError):
        raise
    except Exception as error:
        raise FileFormatError(
            f"{path} is damaged, or is no {path.suffix} file: {str(error).rstrip('.')}."
        ) from error

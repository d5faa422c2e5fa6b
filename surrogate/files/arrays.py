"""Files of named arrays: npz, HDF5 and MATLAB's. Nothing in them is unpickled."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from operator import methodcaller
from pathlib import Path
from typing import Any, final

import attrs
import h5py
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import FileFormatError
from surrogate.core.wording import listed
from surrogate.files.cells import label
from surrogate.files.table import Column, Table, is_text, warn, width
from surrogate.files.views import Mapped, Part
from surrogate.storage.hdf5 import FORMAT, check_unlocked

_OBJECT = object()  # stands for a MATLAB table, string, date or the like


def read_npz(path: Path) -> dict[str, Any]:
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                warn(
                    f"Passing over '{name}' in {path}: it holds Python objects, and loading those "
                    "could run code. Save it with .astype(str) or .astype(float)."
                )
    return arrays


def is_model(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    check_unlocked(path)
    with h5py.File(path, "r") as file:
        return [label(file.attrs.get(name)) for name in ("format", "content")] == [FORMAT, "model"]


def read_hdf5(path: Path) -> dict[str, Any]:
    """The datasets by their paths, still on disk. MATLAB's files of version 7.3 are HDF5 too."""
    if is_model(path):
        raise FileFormatError(f"{path} is a model. Give a file of runs here.")
    file, arrays = h5py.File(path, "r"), {}

    def visit(name: str, item: Any) -> None:
        if name.startswith("#") or "MATLAB_sparse" in item.parent.attrs:
            return
        if "MATLAB_sparse" in item.attrs:
            arrays[name] = _matlab_sparse(item)
        elif "MATLAB_object_decode" in item.attrs:
            arrays[name] = _OBJECT
        elif isinstance(item, h5py.Dataset) and item.shape:
            arrays[name] = _matlab_dataset(item) if "MATLAB_class" in item.attrs else item

    file.visititems(visit)
    return _without_objects(path, {n: array for n, array in arrays.items() if array is not None})


def read_matlab(path: Path) -> dict[str, Any]:
    if h5py.is_hdf5(path):
        return read_hdf5(path)
    from scipy.io import loadmat

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", 'Duplicate variable name "None"')  # objects have none
        variables = {k: v for k, v in loadmat(file, spmatrix=False).items() if k[:2] != "__"}
    return _without_objects(path, dict(_matlab_variables(variables)))


def _without_objects(path: Path, variables: Mapping[str, Any]) -> dict[str, Any]:
    if objects := [name for name, value in variables.items() if value is _OBJECT]:
        warn(
            f"{path}: passing over MATLAB's objects, such as {listed(objects, 3)}. To use a table, "
            "save it with writetable; to use strings, convert them with cellstr."
        )
    return {name: value for name, value in variables.items() if value is not _OBJECT}


def _matlab_variables(variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque

    for name, value in variables.items():
        if isinstance(value, MatlabOpaque | MatlabFunction | MatlabObject):
            yield label(value.item()[0]) if name == "None" else name, _OBJECT
        elif not isinstance(value, np.ndarray):
            yield name, value  # a sparse matrix
        elif value.dtype.names and value.size == 1:
            yield from _matlab_variables(
                {f"{name}/{f}": value[f].item() for f in value.dtype.names}
            )
        elif value.dtype == object:
            if all(np.size(cell) == 1 and is_text(cell) for cell in value.flat):
                yield name, np.array([cell.item() for cell in value.flat])
        elif not value.dtype.names:
            yield name, value.ravel() if _is_vector(name, value.shape) else value


def _is_vector(name: str, shape: tuple[int, ...]) -> bool:
    """MATLAB has only matrices. An X of one row is one run."""
    return len(shape) == 2 and 1 in shape and name != "X"


def _matlab_sparse(group: Any) -> Any:
    """Compressed columns. A matrix of zeros has only `jc`, the starts of the columns."""
    from scipy.sparse import csc_array

    starts = group["jc"][:].astype(np.intp)
    values = _Transposed(group["data"])[:] if "data" in group else np.empty(0)
    rows = np.asarray(group.get("ir", []), np.intp)
    shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
    matrix = csc_array((values, rows, starts), shape)
    matrix.check_format()  # SciPy would follow a damaged index out of bounds
    return matrix


def _matlab_dataset(dataset: Any) -> Any:
    kind = label(dataset.attrs["MATLAB_class"])
    if kind == "cell":
        cells = [dataset.file[reference] for reference in dataset[()].flat]
        if all(label(cell.attrs.get("MATLAB_class")) == "char" for cell in cells):
            return np.array(["".join(map(chr, cell[()].flat)) for cell in cells])
    if kind == "char":
        return np.array(["".join(map(chr, row.flat)) for row in dataset[()].T])
    numeric = kind in ("double", "single", "logical") or "int" in kind
    if not numeric or dataset.attrs.get("MATLAB_empty"):
        return None
    array = _Transposed(dataset)
    return array[:].ravel() if _is_vector(dataset.name[1:], dataset.shape) else array


@final
@attrs.frozen(eq=False)
class _Transposed:
    """MATLAB stores its axes in reverse, and complex numbers as records."""

    dataset: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dataset.shape[::-1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(complex if self.dataset.dtype.names else self.dataset.dtype)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        block = self.dataset[..., rows].T
        return np.asarray(block["real"] + 1j * block["imag"] if block.dtype.names else block)


def tabulate(source: str, arrays: Mapping[str, Any]) -> Table:
    """The arrays with an entry for each run: X holds the inputs, and Y or y the outputs."""
    usable = dict(_columns(arrays))
    if not usable:
        raise FileFormatError(f"{source} holds no dense arrays of numbers.")
    matrix = next((n for n in ("X", "x") if n in usable and len(usable[n].shape) > 1), None)
    output = next((name for name in ("Y", "y") if name in usable), None)
    if matrix is None and "X" in usable and set(usable) <= {"X", output, "names"}:
        matrix = "X"
    if matrix is None:
        rows = Counter(column.shape[0] for column in usable.values()).most_common(1)[0][0]
        if others := [name for name, column in usable.items() if column.shape[0] != rows]:
            warn(f"{source}: passing over {listed(others, 6)}, which do not have {rows} rows.")
        return Table(source, {n: c for n, c in usable.items() if c.shape[0] == rows})

    X = usable.pop(matrix)
    if output and usable[output].shape[0] != X.shape[0]:
        if X.shape[0] != 1 or len(usable[output].shape) > 1:
            raise FileFormatError(
                f"In {source}, {matrix} has the shape {X.shape} and {output} has "
                f"{usable[output].shape}. Both need one row for each run: transpose one?"
            )
        usable[output] = usable[output][:][None]
    names = _input_names(source, usable.pop("names", None), width([X]))
    inputs = {name: Part(X, place) for place, name in enumerate(names)}
    renamed = {name: f"{name} (array)" if name in inputs else name for name in usable}
    rest = {renamed[n]: column for n, column in usable.items() if column.shape[0] == X.shape[0]}
    outputs = (renamed[output],) if output else ()
    titled = "names" in arrays
    return Table(source, {**inputs, **rest}, titled=titled, inputs=tuple(inputs), outputs=outputs)


def _columns(arrays: Mapping[str, Any]) -> Iterator[tuple[str, Column]]:
    for name, array in arrays.items():
        if not array.shape or 0 in array.shape:
            continue
        if hasattr(array, "tocsr"):
            if name in ("X", "Y", "y"):  # any other is an operator, such as a mass matrix
                yield name, Mapped(array.tocsr(), methodcaller("toarray"), array.dtype)
        elif array.dtype.names:  # records, as in a table
            yield from _columns({part: _record_part(array, part) for part in array.dtype.names})
        elif array.dtype.kind in "biufc":
            yield name, array
        elif array.dtype.kind in "SU" or h5py.check_string_dtype(array.dtype):
            yield name, Mapped(array, np.frompyfunc(label, 1, 1), np.dtype(object))


def _record_part(array: Any, name: str) -> Any:
    kind = array.dtype[name]
    return array[name] if kind.shape else Mapped(array, lambda rows: rows[name], kind)


def _input_names(source: str, names: Column | None, count: int) -> list[str]:
    if names is None:
        return [f"x{number}" for number in range(1, count + 1)]
    found = [label(name) for name in names[:].flat]
    if len(found) != count or len(set(found)) != count:
        raise FileFormatError(
            f"In {source}, X has {count} columns, so 'names' needs as many different names. It "
            f"holds {listed(found)}."
        )
    return found

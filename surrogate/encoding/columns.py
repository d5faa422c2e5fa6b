"""Reading what users pass as X or y: arrays, lists, tables and dicts of columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.runtime.blocks import is_lazy

Categories: TypeAlias = tuple[tuple[str, ...] | None, ...]
CATEGORICAL_TYPES = ("category", "Categorical", "Enum", "dictionary")  # pandas, Polars, Arrow


def as_frame(data: Any, wanted: Sequence[str] = ()) -> Any:
    """An Arrow table or an xarray matrix with named columns, as a dict. Other data stays as it is.

    xarray's columns lie along the last axis, unless the first has the `wanted` names or variables.
    """
    if hasattr(type(data), "column_names"):
        # A chunked column gives NumPy some label in place of a null category.
        whole = (c.combine_chunks() if hasattr(c, "chunks") else c for c in data.columns)
        return dict(zip(_distinct(data.column_names), whole, strict=True))
    if not hasattr(type(data), "coords") or len(getattr(data, "shape", ())) != 2:
        return data
    first, last = (_names_along(data, dim) for dim in data.dims)
    if first and (data.dims[0] == "variable" or (wanted and set(wanted) <= set(first))):
        return dict(zip(_distinct(first), data.to_numpy(), strict=True))
    return dict(zip(_distinct(last), data.to_numpy().T, strict=True)) if last else data


def _names_along(array: Any, dim: str) -> list[str]:
    """The dimension's own coordinate if it is text, else another one that is."""
    along = (key for key, coordinate in array.coords.items() if coordinate.dims == (dim,))
    found = (array[key].values.tolist() for key in sorted(along, key=lambda key: key != dim))
    return next(filter(_is_text, found), [])


def keys_of(frame: Any) -> list[Any]:
    return list(frame if isinstance(frame, Mapping) else frame.columns)


def column_names(data: Any) -> tuple[str, ...] | None:
    """The names of the columns, where all of them are text."""
    if isinstance(data := as_frame(data), Mapping) or hasattr(data, "columns"):
        names = keys_of(data)
    else:
        is_series = hasattr(data, "to_numpy") and getattr(data, "shape", ())[1:] in ((), (1,))
        names = [getattr(data, "name", None)] if is_series else []
    if not names or not all(isinstance(name, str) for name in names):
        return None
    return _distinct(names)


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Two columns are called {repeated[0]!r}. Rename or drop one.")
    return tuple(map(str, names))


def is_frame(data: Any) -> bool:
    """Does it hold its columns apart, each with a type of its own?"""
    if isinstance(data, Mapping):
        return not hasattr(data, "tocsr")  # one of SciPy's sparse formats is a dict
    return hasattr(data, "columns") and not is_lazy(data)


def declared_categories(data: Any) -> Categories | None:
    """A lazy table may list each column's sorted labels, and hold their numbers as its values."""
    declared = getattr(data, "categories", None) if is_lazy(data) else None
    return None if declared is None else tuple(tuple(each) if each else None for each in declared)


def labelled(block: Any, names: Sequence[str] | None, categories: Categories | None) -> Any:
    """Rows of a lazy table, with the names and labels that it declares."""
    values = np.asarray(block)
    if not (names or categories):
        return values
    columns = [
        column if labels is None else np.array(labels)[column.astype(np.intp)]
        for column, labels in zip(values.T, categories or [None] * values.shape[1], strict=True)
    ]
    return dict(zip(names or range(len(columns)), columns, strict=True))


def as_array(data: Any, what: str) -> Any:
    """A numeric array. Large ones are neither read nor copied."""
    if hasattr(data, "tocsr"):
        raise TypeError(f"{what} is a sparse matrix. Sparse data is not supported: use .toarray().")
    if is_lazy(data):
        if data.dtype.kind not in "biufc":
            raise TypeError(f"{what} holds {data.dtype}. Give an array of numbers.")
        if np.isnan(data.shape).any():
            raise ValueError(
                f"{what} is a Dask array of unknown shape {data.shape}. Call its "
                "compute_chunk_sizes(), or to_dask_array(lengths=True) on its DataFrame."
            )
        return data
    if isinstance(data := as_frame(data), Mapping):
        data = stack_columns({key: as_array(data[key], f"{what}[{key!r}]") for key in data}, what)
    if isinstance(data, np.ma.MaskedArray):
        data = (data * 1.0).filled(np.nan)
    try:
        array = np.asarray(data)
        if array.dtype == object and hasattr(data, "iloc"):  # pandas has a NaN of its own
            array = data.to_numpy(dtype=object, na_value=np.nan)
        if array.dtype.kind not in "biufcmMV":
            array = array.astype(float)
    except ValueError as error:
        raise ValueError(f"{what} must be a rectangular array of numbers: {error}.") from error
    if array.dtype.kind in "mM":  # as numbers they would depend on how they are stored
        raise ValueError(f"{what} holds dates or durations. Give numbers, such as elapsed seconds.")
    if array.dtype.kind == "V":
        raise ValueError(f"{what} is a record array. Give a DataFrame or a dict of its columns.")
    return array


def stack_columns(columns: Mapping[Any, Any], what: str) -> NDArray[Any]:
    """(n, columns)."""
    if not columns:
        raise ValueError(f"{what} has no columns. Give at least one.")
    for key, column in columns.items():
        if np.shape(column)[1:] not in ((), (1,)):
            raise ValueError(
                f"Column {key!r} of {what} has shape {np.shape(column)}. Give one number for each "
                "row, or give the whole as one array."
            )
    if len(lengths := {np.size(column) for column in columns.values()}) > 1:
        raise ValueError(f"The columns of {what} have {sorted(lengths)} rows. Give all as many.")
    return np.column_stack(list(columns.values()))


def labels_of(column: Any, name: str) -> NDArray[np.str_] | None:
    """A categorical column as text; None for a column of numbers."""
    values = np.asarray(column)
    kind = str(getattr(column, "dtype", getattr(column, "type", "")))
    if not kind.startswith(CATEGORICAL_TYPES):
        if values.dtype.kind not in "OSUT":
            return None
        if _is_text(entries := values.tolist()) and not any(map(_is_number, set(entries))):
            return as_text(values, name)
        numeric = np.array([_is_number(value) for value in entries])
        if numeric.all():
            return None
        if not all(isinstance(value, str | bytes) for value in values[~numeric]):
            as_text(values, name)
            return None  # converting it to numbers will name what it holds
        if numeric.mean() > 0.5:
            row = int(np.argmin(numeric))
            raise ValueError(
                f"Input {name!r} holds numbers, but row {row} has {entries[row]!r}. Correct it, "
                "or make the column categorical with .astype('category')."
            )
    return as_text(values, name)


def as_text(column: Any, name: str) -> NDArray[np.str_]:
    """Labels as text, with 2.0 the same label as 2."""
    array = np.atleast_1d(np.asarray(column))
    if array.dtype.kind == "U":
        return array
    if _is_text(values := array.tolist()):
        return np.array(values, dtype=np.str_)
    for row, value in enumerate(values):
        if not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT"):
            raise ValueError(
                f"Input {name!r} is missing (NaN) in row {row}. Fill it in or drop the row."
            )
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return np.array([str(value) for value in whole], dtype=np.str_)


def _is_text(values: list[Any]) -> bool:
    return set(map(type, values)) == {str}


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def check_finite(
    block: Array, what: str, rows: range | Indices, columns: Sequence[str] | range | None = None
) -> None:
    """Name the first NaN or infinity of a 2-D block by its place in the user's array."""
    finite = np.isfinite(block)
    if finite.all():
        return
    row, column = np.argwhere(~finite)[0]
    value = "NaN" if np.isnan(block[row, column]) else "infinity"
    place = "" if columns is None else f", column {columns[column]!r}"
    raise ValueError(
        f"{what} contains {value} in row {rows[row]}{place} (counting from 0). "
        "Correct the value or drop the row."
    )

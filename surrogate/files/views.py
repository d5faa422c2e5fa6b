"""Columns made from other columns, which read nothing until they are sliced."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Indices
from surrogate.files.table import Column, width


@final
@attrs.frozen(eq=False)
class Part:
    """One value from each row of a field or a matrix."""

    whole: Column
    place: int  # in C order

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole.shape[:1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.whole.dtype

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return read_rows([self], rows)[0]


@final
@attrs.frozen(eq=False)
class Mapped:
    """A column whose values pass through a function."""

    column: Column
    function: Callable[[NDArray[Any]], NDArray[Any]]
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.column.shape

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return self.function(self.column[rows])


@final
@attrs.frozen(eq=False)
class Stack:
    """Columns and fields side by side, less the rows `without`: what `Surrogate.fit` takes.

    A row has the shape `row_shape`. `columns` names its values, if each is a column of its own.
    """

    parts: Sequence[Column]
    row_shape: tuple[int, ...]
    without: Indices = attrs.Factory(lambda: np.empty(0, dtype=np.intp))  # rising
    columns: tuple[str, ...] = ()
    categories: tuple[tuple[str, ...] | None, ...] | None = None  # what its numbers stand for

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.parts[0].shape[0] - len(self.without), *self.row_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{part.dtype for part in self.parts}, np.float32)

    def __getitem__(self, index: slice | tuple[slice, slice]) -> NDArray[Any]:
        rows, *across = index if isinstance(index, tuple) else (index,)
        start, stop = rows.indices(self.shape[0])[:2]
        first, last = self.source_rows(np.array([start, stop - 1])).tolist()
        span = slice(first, last + 1)
        only: Any = self.parts[0]
        if len(self.parts) == 1 and only.shape[1:] == self.row_shape and across:
            block = only[span, across[0]] if _cuts_columns(only) else only[span][:, across[0]]
        else:
            block = self._join(span)[:, *across]
        gaps = self.without[slice(*np.searchsorted(self.without, [first, last]))]
        return np.delete(block, gaps - first, axis=0) if len(gaps) else np.asarray(block)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def source_rows(self, rows: Indices) -> Indices:
        """Where these rows stand in the parts."""
        return rows + np.searchsorted(self.without - np.arange(len(self.without)), rows, "right")

    def _join(self, rows: slice) -> NDArray[Any]:
        whole = getattr(self.parts[0], "whole", None)
        if whole is not None and width([whole]) == len(self.parts):
            places = [
                p.place if isinstance(p, Part) and p.whole is whole else -1 for p in self.parts
            ]
            if places == list(range(len(places))):
                return np.asarray(whole[rows]).reshape(-1, *self.row_shape)
        blocks = [b.reshape(len(b), prod(b.shape[1:])) for b in read_rows(self.parts, rows)]
        joined = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
        return joined.reshape(-1, *self.row_shape)


def _cuts_columns(column: Column) -> bool:
    """Arrays and HDF5 datasets do, so that a wide field need not be read whole."""
    return hasattr(column, "ndim")


def read_rows(columns: Iterable[Column], rows: slice) -> list[NDArray[Any]]:
    """The same rows of several columns. A matrix that holds some of them is read once."""
    wholes: dict[int, NDArray[Any]] = {}

    def read(column: Column) -> NDArray[Any]:
        if not isinstance(column, Part):
            return np.asarray(column[rows])
        if id(column.whole) not in wholes:
            wholes[id(column.whole)] = column.whole[rows].reshape(-1, width([column.whole]))
        return wholes[id(column.whole)][:, column.place]

    return [read(column) for column in columns]


def scalar_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """A name for each value of a field, counting from 1: U_1_1, U_1_2, ..."""
    return [name + "".join(f"_{i + 1}" for i in index) for index in np.ndindex(shape)]


def scalar_columns(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Each field taken apart into columns."""
    return {
        title: Part(column, place) if column.shape[1:] else column
        for name, column in columns.items()
        for place, title in enumerate(scalar_names(name, column.shape[1:]))
    }

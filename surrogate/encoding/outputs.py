"""What the user's outputs are: their shape, their names, and the quantities that they hold."""

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.wording import listed
from surrogate.encoding.columns import as_array, as_frame, column_names, is_frame
from surrogate.encoding.snapshots import count_outputs, flat_rows
from surrogate.runtime import blocks
from surrogate.storage.flatten import stored_as


@stored_as("quantity")
@final
@attrs.frozen(eq=False)
class Quantity:
    """A number, a curve or a field in one unit."""

    name: str
    shape: tuple[int, ...]  # in one run; () for a number
    columns: Indices  # rising: its places in a flat row

    @property
    def size(self) -> int:
        """How many real or complex outputs it has."""
        return math.prod(self.shape)

    def rms(self, flat: Array) -> float:
        """Of a value for each flat column, the root mean square over its own that are not NaN."""
        own = flat[self.columns]
        known = np.count_nonzero(~np.isnan(own)) * self.size / len(own)
        return math.sqrt(np.nansum(own**2) / known) if known else math.nan


@stored_as("output_layout")
@final
@attrs.frozen(eq=False)
class OutputLayout:
    """A *flat* row has m real numbers: the outputs in C order, a complex one's parts in turn."""

    shape: tuple[int, ...]  # of one row of the user's y
    is_complex: bool
    names: tuple[str, ...] | None  # of the columns, if each output has one
    quantities: tuple[Quantity, ...]
    from_dict: bool = False  # are the quantities its entries, side by side?

    @property
    def size(self) -> int:
        """m."""
        return math.prod(self.shape) * (2 if self.is_complex else 1)

    def flatten(self, Y: Any) -> Array:
        """The user's (n, ...) -> (n, m). Named columns and quantities are matched by name."""
        Y = as_frame(Y, self.names or ())
        if is_frame(Y) and (given := column_names(Y)):
            names = self.names or [quantity.name for quantity in self.quantities]
            missing = [name for name in names if name not in given]
            if missing and (self.names or len(missing) < len(names)):
                raise ValueError(f"Y lacks the output columns {listed(missing)}.")
            Y = Y if missing else {name: Y[name] for name in names}
        values = np.asarray(read_outputs(Y, "Y")[0])
        if math.prod(values.shape[1:]) != math.prod(self.shape):
            raise ValueError(
                f"Y has shape {values.shape}, but the model's rows have shape {self.shape}. "
                "Give one row for each run."
            )
        if values.dtype.kind == "c" and not self.is_complex:
            raise ValueError("Y is complex, but the model was fitted on real outputs.")
        return flat_rows(values + 0j if self.is_complex else values)

    def restore(self, flat: Array) -> NDArray[Any]:
        """(..., m) -> (..., *shape), complex where the user's outputs were."""
        values = np.ascontiguousarray(flat).view(complex) if self.is_complex else flat
        return values.reshape(flat.shape[:-1] + self.shape)

    def columns_of(self, output: str | int) -> Indices:
        """The flat columns of a quantity or a column by its name, or of an output by its number."""
        for quantity in self.quantities:
            if output == quantity.name:
                return quantity.columns
        number = self.names.index(output) if self.names and output in self.names else output
        if number not in range(math.prod(self.shape)):
            names = listed(self.names or [quantity.name for quantity in self.quantities])
            raise ValueError(f"There is no output {output!r}. Give a number from 0, or: {names}.")
        return flat_columns(np.array([number]), self.is_complex)

    def labels(self) -> Indices:
        """(m,): the number of each flat column's quantity."""
        labels = np.zeros(self.size, dtype=np.intp)
        for number, quantity in enumerate(self.quantities):
            labels[quantity.columns] = number
        return labels

    def check(self) -> None:
        """Raise if the parts do not fit together."""
        sound = self.names is None or len(self.names) == math.prod(self.shape)
        if not sound or sum(len(quantity.columns) for quantity in self.quantities) != self.size:
            raise ValueError("its arrays disagree on the number of outputs")


def flat_columns(outputs: Indices, is_complex: bool) -> Indices:
    """The places in a flat row of outputs with these numbers."""
    return np.column_stack([2 * outputs, 2 * outputs + 1]).ravel() if is_complex else outputs


def read_outputs(y: Any, what: str = "y") -> tuple[Any, dict[str, tuple[int, ...]]]:
    """One array, which is not read if it is large; and for a dict with fields, their shapes."""
    if isinstance(y, Mapping) and is_frame(y):
        parts = {str(key): as_array(y[key], f"{what}[{key!r}]") for key in y}
        if any(part.shape[1:] not in ((), (1,)) for part in parts.values()):
            if len(lengths := {part.shape[:1] for part in parts.values()}) > 1:
                raise ValueError(f"The parts of {what} have {sorted(lengths)} rows. Give as many.")
            shapes = {name: tuple(part.shape[1:]) for name, part in parts.items()}
            return _side_by_side(list(parts.values())), shapes
    outputs = as_array(y, what)
    if not outputs.shape or not count_outputs(outputs):
        raise ValueError(
            f"{what} has shape {outputs.shape}. Give a row of at least one output for each run."
        )
    return outputs, {}


def _side_by_side(parts: list[Any]) -> Any:
    if not any(map(blocks.is_dask, parts)):
        return _SideBySide(parts)
    from dask import array

    return array.concatenate([array.asarray(part).reshape(part.shape[0], -1) for part in parts], 1)


@final
@attrs.frozen(eq=False)
class _SideBySide:
    """Arrays (n, ...) as one (n, m), with no copy of the whole."""

    parts: list[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(math.prod(part.shape[1:]) for part in self.parts)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*(part.dtype for part in self.parts), np.float32)

    def __getitem__(self, index: slice | tuple[slice, slice]) -> NDArray[Any]:
        rows, across = index if isinstance(index, tuple) else (index, slice(None))
        start, stop, step = across.indices(self.shape[1])
        edges = accumulate((math.prod(part.shape[1:]) for part in self.parts), initial=0)
        pieces = [
            _flat_range(part, rows, max(start - first, 0), min(stop, last) - first)
            for part, (first, last) in zip(self.parts, pairwise(edges), strict=True)
            if first < stop and start < last
        ]
        return np.concatenate(pieces, axis=1, dtype=self.dtype)[:, ::step]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


def _flat_range(part: Any, rows: slice, start: int, stop: int) -> NDArray[Any]:
    """Some rows of an array, between two places in their flat order."""
    if len(part.shape) == 1:
        return np.asarray(part[rows])[:, None]
    depth = math.prod(part.shape[2:])
    block = np.asarray(part[rows, start // depth : -(-stop // depth)])
    skipped = start % depth
    flat = block.reshape(len(block), math.prod(block.shape[1:]))
    return flat[:, skipped : skipped + stop - start]

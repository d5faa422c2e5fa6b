"""The user's gradients: read like `Surrogate.gradient`'s, and taken to the encoded units."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.wording import listed
from surrogate.encoding.columns import as_array, as_frame, column_names, is_frame
from surrogate.encoding.completion import complete
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.modes import with_light_rows
from surrogate.encoding.outputs import OutputLayout
from surrogate.encoding.placement import Placement
from surrogate.encoding.rows import Rows
from surrogate.encoding.selection import Source
from surrogate.encoding.snapshots import SnapshotMatrix, blanked
from surrogate.encoding.value_maps import Logarithm, ValueMap

LARGEST = 1e100  # beyond it a value is a mark, and could not be squared
MOST_TANGENTS, TANGENT_VALUES = 600, 1 << 25
TANGENT_STEP = 0.2  # in widths of the box


def read_gradients(
    given: Any,
    source: Source,
    layout: OutputLayout,
    placements: Sequence[Placement],
    marks: list[float],
) -> Array:
    """(n, m, d): of the flat outputs, with NaN where they are missing."""
    inputs, count = source.inputs, source.table.shape[0]
    by_output = isinstance(given, Mapping) and not _are_inputs(given, inputs, layout)
    if moved := [
        p.name for p in placements if not p.is_common and (not by_output or p.name in given)
    ]:
        raise ValueError(
            f"Got gradients of {listed(moved)}, whose points differ from run to run, so that a "
            "derivative at a point has no one meaning. Give a dict with those of other outputs."
        )
    if by_output:
        flat = np.full((count, layout.size, len(inputs.names)), np.nan)
        for name, entry in given.items():
            columns = layout.columns_of(name)
            shape = next((q.shape for q in layout.quantities if q.name == name), ())
            what = f"gradients[{name!r}]"
            flat[:, columns] = _flat(_by_input(entry, what, count, shape, inputs), layout)
    else:
        flat = _flat(_by_input(given, "gradients", count, layout.shape, inputs), layout)
    flat = blanked(flat, marks)
    flat[~(np.abs(flat) < LARGEST)] = np.nan
    return flat


def _are_inputs(given: Mapping[Any, Any], inputs: InputCodec, layout: OutputLayout) -> bool:
    """Are the keys those of inputs, and not of outputs?"""
    outputs = {*(layout.names or ()), *(quantity.name for quantity in layout.quantities)}
    return not outputs & set(given) and bool(set(inputs.names) & set(given))


def _by_input(
    given: Any, what: str, count: int, shape: tuple[int, ...], inputs: InputCodec
) -> NDArray[Any]:
    """(n, outputs, d), from an array, a list with None for some runs, or a column by input."""
    width, size = len(inputs.names), math.prod(shape)
    given = as_frame(given, inputs.names)
    names = column_names(given) if is_frame(given) else None
    if names and (inputs.named or isinstance(given, Mapping)):
        if unknown := [name for name in names if name not in inputs.names]:
            raise ValueError(
                f"{what} has the columns {listed(unknown)}, which are no inputs. Name them "
                f"{listed(inputs.names)}, or give an array with those in its last axis."
            )
        absent = np.full((count, *shape), np.nan)
        parts = [given[name] if name in names else absent for name in inputs.names]
        checked = [_shaped(part, what, count, shape) for part in parts]
        return np.stack(checked, axis=-1).reshape(count, size, width)
    if isinstance(given, list | tuple) and any(each is not None for each in given):
        absent = np.full(np.shape(next(each for each in given if each is not None)), np.nan)
        given = [absent if each is None else each for each in given]
    return _shaped(given, what, count, (*shape, width)).reshape(count, size, width)


def _shaped(given: Any, what: str, count: int, shape: tuple[int, ...]) -> NDArray[Any]:
    """Axes of length 1 may be left out, and those of the outputs may be flat."""
    values = np.asarray(as_array(given, what))
    forms = shape, (math.prod(shape[:-1]), *shape[-1:])
    own, *allowed = ([size for size in each if size != 1] for each in (values.shape[1:], *forms))
    if values.shape[:1] != (count,) or own not in allowed:
        raise ValueError(
            f"{what} has shape {values.shape}, but must have {(count, *shape)}: the shape of y, "
            "then an axis for the inputs. Write NaN for those that are missing."
        )
    return values.reshape(count, *shape)


def _flat(values: NDArray[Any], layout: OutputLayout) -> Array:
    """A new array, with the parts of a complex output in turn."""
    if not layout.is_complex:
        if values.dtype.kind == "c":
            raise ValueError("gradients are complex, but y is real. Give real gradients.")
        return values.astype(float)
    parts = np.stack([values.real, values.imag], axis=2).astype(float)
    return parts.reshape(len(values), -1, values.shape[2])


def known_gradients(rows: Rows, columns: Indices) -> bytes:
    """Equal for outputs whose gradients are known for the same runs and inputs."""
    if (given := rows.source.gradients) is None:
        return b""
    known = np.zeros((len(rows), given.shape[2]), dtype=bool)
    for column in columns[:: len(columns) // 64 + 1]:
        known |= ~np.isnan(given[rows.numbers, column])
    return known.tobytes()


def learned_gradients(
    rows: Rows, columns: Indices, read: Callable[[], Array], value_map: ValueMap | None
) -> Array | None:
    """(n, m, d): of the mapped values by the columns of x. None if there are none.

    `read` gives the rows' values in those `columns`. A derivative is known for all of them or for
    none, so gaps among them are filled.
    """
    given, inputs = rows.source.gradients, rows.source.inputs
    if given is None:
        return None
    gradients: Array = given[np.ix_(rows.numbers, columns, inputs.origin)]
    gradients *= np.where(inputs.gain[inputs.origin] > 0, inputs.span, np.nan)
    is_known = ~np.isnan(gradients).all(axis=1)
    y = read()
    gradients[~np.isfinite(y)] = np.nan
    if isinstance(value_map, Logarithm):
        gradients /= np.where(y == 0, np.inf, y)[:, :, None]
    gradients[:, np.fmin.reduce(y) == np.fmax.reduce(y)] = 0
    tangents = gradients.mT[is_known]
    if np.isnan(tangents).all(axis=0).any():
        return None
    gradients[:] = np.nan
    gradients.mT[is_known] = complete(tangents) if np.isnan(tangents).any() else tangents
    return gradients


def with_tangents(
    snapshots: SnapshotMatrix, weights: Array, gradients: Array | None
) -> tuple[SnapshotMatrix, Array]:
    """Snapshots for the modes of a field: the runs', then light ones along their gradients.

    Otherwise the modes would span only the runs, and what a new run has beside them would neither
    be predicted nor be missed in validation.
    """
    if gradients is None or snapshots.width < len(weights):
        return snapshots, weights
    most = min(MOST_TANGENTS, TANGENT_VALUES // snapshots.width + 1)
    rows, columns = (each[:most] for each in np.nonzero(~np.isnan(gradients[:, 0])))
    y = snapshots.read()
    return with_light_rows(y, weights, y[rows] + TANGENT_STEP * gradients[rows, :, columns])

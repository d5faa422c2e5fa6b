"""Dividing the outputs into quantities: as the user declared them, by name, or by their values."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from surrogate.core.arrays import Indices
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.encoding.boundaries import Variation, are_numbers, end_to_end, slice_ranges
from surrogate.encoding.outputs import OutputLayout, Quantity, flat_columns
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.runtime import blocks

SURVEYED_ROWS = 8, 64  # the fewest and the most
MOST_STACKED = 6  # on an axis other than the last, which holds the components of a vector
MOST_INTERLEAVED = 9

Part = tuple[str, tuple[int, ...], Indices]  # a quantity's name, its shape and its outputs


def divide(
    snapshots: SnapshotMatrix,
    names: tuple[str, ...] | None,
    shapes: Mapping[str, tuple[int, ...]],
    groups: Any,
) -> OutputLayout:
    """`names` are those of single columns, and `shapes` those of the entries of a dict."""
    shape, is_complex = tuple(snapshots.outputs.shape[1:]), snapshots.outputs.dtype.kind == "c"
    size, names = math.prod(shape), None if shapes else names
    if groups is not None:
        found = _by_labels(groups, shape, names)
    elif shapes:
        found = _by_entries(shapes)
    elif names or size <= SEPARATE_OUTPUTS:
        found = by_names(names, shape)
    else:
        found = _by_values(snapshots, shape)
    quantities = (Quantity(name, own, flat_columns(at, is_complex)) for name, own, at in found)
    return OutputLayout(
        shape, is_complex, names, tuple(quantities), bool(shapes) and groups is None
    )


def _by_entries(shapes: Mapping[str, tuple[int, ...]]) -> Iterator[Part]:
    edges = pairwise(accumulate(map(math.prod, shapes.values()), initial=0))
    for (name, shape), (start, stop) in zip(shapes.items(), edges, strict=True):
        yield name, shape, np.arange(start, stop)


def _by_labels(
    groups: Any, shape: tuple[int, ...], names: tuple[str, ...] | None
) -> Iterator[Part]:
    labels = np.asarray(groups)
    try:
        if labels.size != math.prod(shape):
            labels = np.broadcast_to(labels, shape)
    except ValueError:
        raise ValueError(
            f"groups has shape {labels.shape}, but a row of y has shape {shape}. "
            "Give a label for each output, or labels that broadcast to that shape."
        ) from None
    labels = (labels.astype(str) if labels.dtype == object else labels).ravel()
    for first in np.sort(np.unique(labels, return_index=True)[1]):
        outputs = np.flatnonzero(labels == labels[first])
        name, own, _ = _unnamed(outputs, shape, names)
        yield str(labels[first]) if labels.dtype.kind == "U" else name, own, outputs


def by_names(names: tuple[str, ...] | None, shape: tuple[int, ...]) -> Iterator[Part]:
    """Each output alone, except that many of one stem, such as T_1 to T_40, make a field."""
    stems: dict[str, list[int]] = {}
    for number in range(math.prod(shape)):
        stem = re.sub(r"[-+]?[\d.]+(e[-+]?\d+)?", "", names[number]) if names else ""
        stems.setdefault(stem, []).append(number)
    parts = [part for numbers in stems.values() for part in _whole_or_each(np.array(numbers))]
    return (_unnamed(part, shape, names) for part in sorted(parts, key=lambda part: part[0]))


def _whole_or_each(outputs: Indices) -> list[Indices]:
    return [outputs] if len(outputs) > SEPARATE_OUTPUTS else list(outputs[:, None])


def _unnamed(
    outputs: Indices, shape: tuple[int, ...], names: tuple[str, ...] | None = None
) -> Part:
    """A name and a shape for some of the outputs."""
    first, last, count = int(outputs[0]), int(outputs[-1]), len(outputs)
    own = () if count == 1 else shape if count == math.prod(shape) else (count,)
    if names:
        return names[first] if count == 1 else f"{names[first]}..{names[last]}", own, outputs
    if count == math.prod(shape):
        return "Y" if shape else "y", own, outputs
    steps = np.unique(np.diff(outputs))
    if len(steps) > 1:  # some components of interleaved fields
        return f"Y[{', '.join(map(str, outputs[:4]))}, ...]", own, outputs
    step = f":{steps[0]}" if last - first >= count else ""
    return f"y{first + 1}" if count == 1 else f"Y[{first}:{last + 1}{step}]", own, outputs


def _by_values(snapshots: SnapshotMatrix, shape: tuple[int, ...]) -> Iterator[Part]:
    """Fields that are stacked on a short axis, interleaved, or laid end to end."""
    count = int(np.clip(blocks.READ_VALUES // 4 // snapshots.width, *SURVEYED_ROWS))
    y = snapshots.take(rows=snapshots.rows[:count]).read()
    y = np.abs(y.view(complex)) if snapshots.outputs.dtype.kind == "c" else y
    y = y[np.fmin.reduce(y, axis=1) < np.fmax.reduce(y, axis=1)]  # less the marks of failure
    outputs = np.arange(y.shape[1])
    if len(y) < 3:
        return iter([_unnamed(outputs, shape)])
    if sum(length > 1 for length in shape) > 1:
        return _stacked(Variation.of(y), outputs.reshape(shape))
    parts = sorted(_in_one_row(Variation.of(y), outputs), key=lambda part: part[0])
    return (_unnamed(part, shape) for part in parts)


def _stacked(variation: Variation, outputs: Indices) -> Iterator[Part]:
    """Divided along the first short axis whose slices differ."""
    for axis, length in enumerate(outputs.shape):
        if not 1 < length <= SEPARATE_OUTPUTS:
            continue
        slices = np.moveaxis(outputs, axis, 0).reshape(length, -1)
        are_stacked = axis < outputs.ndim - 1 and length <= MOST_STACKED
        if len(ranges := slice_ranges(variation, slices, are_stacked)) > 1:
            for each in ranges:
                part = outputs.take(each if len(each) > 1 else each.start, axis)
                index = f"{each.start}:{each.stop}" if len(each) > 1 else each.start
                yield f"Y[{':, ' * axis}{index}]", part.shape, part.ravel()
            return
    yield _unnamed(outputs.ravel(), outputs.shape)


def _in_one_row(variation: Variation, outputs: Indices) -> Iterator[Indices]:
    if len(outputs) <= SEPARATE_OUTPUTS:
        yield from outputs[:, None]
    elif len(parts := _interleaved(variation, outputs)) > 1:
        for part in parts:
            yield from _in_one_row(variation, part)
    else:
        for part in end_to_end(variation, outputs):
            yield from part[:, None] if are_numbers(variation, part) else _whole_or_each(part)


def _interleaved(variation: Variation, outputs: Indices) -> list[Indices]:
    """Divided by the fewest values for each node among which some differ."""
    for count in range(2, MOST_INTERLEAVED + 1):
        if len(outputs) % count == 0 and len(outputs) > SEPARATE_OUTPUTS * count:
            nodes = outputs.reshape(-1, count)
            if len(ranges := slice_ranges(variation, nodes.T, are_stacked=False)) > 1:
                return [nodes[:, each].ravel() for each in ranges]
    return [outputs]

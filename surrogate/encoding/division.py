"""Dividing the outputs into quantities: as the user declared them, by name, or by their values."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.encoding.outputs import OutputLayout, Quantity, flat_columns
from surrogate.encoding.snapshots import SnapshotMatrix

SURVEYED_VALUES = 1 << 22
SURVEYED_ROWS = 8, 64  # the fewest and the most
UNLIKE = 8.0  # a ratio of sizes that no field has between neighbours
WINDOW = 8  # columns
MOST_STACKED = 6  # on an axis other than the last, which holds the components of a vector
MOST_CUTS = 7  # more are the lines of a structured mesh

Named = Iterator[tuple[str, tuple[int, ...], Indices]]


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
        edges = pairwise(accumulate(map(math.prod, shapes.values()), initial=0))
        found = ((n, s, np.arange(*e)) for (n, s), e in zip(shapes.items(), edges, strict=True))
    elif names or size <= SEPARATE_OUTPUTS:
        found = by_names(names, shape)
    else:
        found = _by_values(snapshots, shape)
    quantities = (Quantity(name, own, flat_columns(at, is_complex)) for name, own, at in found)
    return OutputLayout(
        shape, is_complex, names, tuple(quantities), bool(shapes) and groups is None
    )


def _by_labels(groups: Any, shape: tuple[int, ...], names: tuple[str, ...] | None) -> Named:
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


def by_names(names: tuple[str, ...] | None, shape: tuple[int, ...]) -> Named:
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
) -> tuple[str, tuple[int, ...], Indices]:
    """A name and a shape for some of the outputs."""
    first, last, count = int(outputs[0]), int(outputs[-1]), len(outputs)
    own = () if count == 1 else shape if count == math.prod(shape) else (count,)
    if names:
        return names[first] if count == 1 else f"{names[first]}..{names[last]}", own, outputs
    if count == math.prod(shape):
        return "Y" if shape else "y", own, outputs
    step = f":{outputs[1] - first}" if last - first >= count else ""
    return f"y{first + 1}" if count == 1 else f"Y[{first}:{last + 1}{step}]", own, outputs


def _by_values(snapshots: SnapshotMatrix, shape: tuple[int, ...]) -> Named:
    """Fields that are stacked on a short axis, interleaved, or laid end to end."""
    count = int(np.clip(SURVEYED_VALUES // snapshots.width, *SURVEYED_ROWS))
    y = snapshots.take(rows=snapshots.rows[:count]).read()
    y = np.abs(y.view(complex)) if snapshots.outputs.dtype.kind == "c" else y
    y = y[np.fmin.reduce(y, axis=1) < np.fmax.reduce(y, axis=1)]  # less the marks of failure
    mean, std = _moments(y)
    numbers = np.arange(len(std))
    if len(y) < 3 or not std.any():
        return iter([_unnamed(numbers, shape)])

    interleaved = [(len(std) // k, k) for k in range(2, 10) if len(shape) == 1 and not len(std) % k]
    for axes in [shape, *interleaved]:
        for axis in (a for a, length in enumerate(axes) if 1 < length <= SEPARATE_OUTPUTS):
            places = numbers.reshape(axes)
            slices = np.moveaxis(places, axis, 0).reshape(axes[axis], -1)
            stacked = axis < len(axes) - 1 and len(slices) <= MOST_STACKED
            starts = [
                after
                for before, after in pairwise(np.flatnonzero(std[slices].any(axis=1)).tolist())
                if _unlike(mean, std, slices[before], slices[after])
                or (stacked and _unrelated(y, mean, slices[before], slices[after]))
            ]
            if starts:
                ranges = pairwise([0, *starts, len(slices)])
                return (_on_axis(places, axis, *each, shape) for each in ranges)
    cuts = _cuts(y, mean, std) if len(shape) == 1 else []
    return (_unnamed(p, shape) for part in np.split(numbers, cuts) for p in _whole_or_each(part))


def _on_axis(
    places: Indices, axis: int, start: int, stop: int, shape: tuple[int, ...]
) -> tuple[str, tuple[int, ...], Indices]:
    alone = stop == start + 1
    part = places.take(start if alone else range(start, stop), axis)
    if places.shape != shape:
        return _unnamed(part.ravel(), shape)
    return f"Y[{':, ' * axis}{start if alone else f'{start}:{stop}'}]", part.shape, part.ravel()


def _moments(y: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of each column's finite values, which it fills in."""
    gaps = ~np.isfinite(y)
    counts = np.maximum(len(y) - gaps.sum(axis=0), 1)
    y[gaps] = 0
    with np.errstate(over="ignore", invalid="ignore"):
        mean = y.sum(axis=0) / counts
        np.copyto(y, mean, where=gaps)
        std = np.sqrt(np.square(y - mean).sum(axis=0) / counts)
    return mean, np.where((std > 1e-14 * np.abs(mean)) & (std < np.inf), std, 0)


def _unlike(mean: Array, std: Array, first: Indices, second: Indices) -> bool:
    """Do two sets of columns differ widely in how much they vary, or in where their values lie?"""
    sets = [each[std[each] > 0] for each in (first, second)]
    sizes = [np.sqrt(np.mean(std[each] ** 2)) for each in sets]
    reach = max(np.std(mean[each]) + size for each, size in zip(sets, sizes, strict=True))
    apart = abs(mean[sets[0]].mean() - mean[sets[1]].mean())
    return bool(max(sizes) > UNLIKE * min(sizes) or apart > UNLIKE * reach)


def _unrelated(y: Array, mean: Array, first: Indices, second: Indices) -> bool:
    """Do two sets of columns vary in other ways, unlike neighbouring steps of one field?"""
    a, b = (y[:, each] - mean[each] for each in (first, second))
    return bool(np.vdot(a, b) < 0.5 * np.linalg.norm(a) * np.linalg.norm(b))


def _cuts(y: Array, mean: Array, std: Array) -> list[int]:
    """Where one field ends and the next begins.

    Along a curve, that is a step between columns far larger than those around it. Among nodes
    in no order, it is an abrupt change in size.
    """
    varying = np.flatnonzero(std)
    steps = np.linalg.norm(np.diff(y, axis=1), axis=0)
    padded, around = np.pad(steps, WINDOW), np.zeros(len(steps))
    for shift in {*range(2 * WINDOW + 1)} - {WINDOW}:
        np.maximum(around, padded[shift : shift + len(steps)], out=around)
    cuts = (1 + np.flatnonzero((steps > UNLIKE * around) & (std[1:] > 0) & (std[:-1] > 0))).tolist()
    if len(cuts) > MOST_CUTS:
        cuts = []
    parts = np.split(varying, np.searchsorted(varying, cuts))
    return sorted({*cuts, *(cut for part in parts for cut in _changes_in_size(mean, std, part))})


def _changes_in_size(mean: Array, std: Array, columns: Indices, depth: int = 3) -> list[int]:
    """Binary segmentation, at the greatest cumulative sum of the logarithms of the sizes."""
    if len(columns) <= SEPARATE_OUTPUTS or not depth:
        return []
    left = np.arange(1, len(columns))
    for sizes in (std[columns], np.hypot(mean[columns], std[columns])):
        logs = np.log(sizes)
        contrast = np.abs(np.cumsum(logs - logs.mean())[:-1]) / np.sqrt(left * left[::-1])
        at = 1 + int(contrast.argmax())
        near = np.median(logs[max(at - WINDOW, 0) : at]) - np.median(logs[at : at + WINDOW])
        abrupt = min(abs(near), 2 * abs(logs[at] - logs[at - 1])) > np.log(UNLIKE)
        if abrupt and _unlike(mean, std, columns[:at], columns[at:]):
            sides = (_changes_in_size(mean, std, s, depth - 1) for s in np.split(columns, [at]))
            return [int(columns[at]), *(cut for side in sides for cut in side)]
    return []

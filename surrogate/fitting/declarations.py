"""What the user says of the outputs: their `limits`, and the values that mean `missing`."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from surrogate.core.arrays import Array
from surrogate.encoding.outputs import OutputLayout
from surrogate.encoding.snapshots import SnapshotMatrix, blanked


def declared_limits(given: Any, layout: OutputLayout) -> Array | None:
    """(2, m), from `(low, high)` or a dict of those by output."""
    if given is None:
        return None
    if layout.is_complex:
        raise ValueError("Got limits, but y is complex. Fit its magnitude, or leave limits out.")
    if not isinstance(given, Mapping):
        return np.broadcast_to(_interval(given), (2, layout.size))
    limits = np.outer([-np.inf, np.inf], np.ones(layout.size))
    for output, pair in given.items():
        limits[:, layout.columns_of(output)] = _interval(pair)
    return limits


def _interval(pair: Any) -> Array:
    """(2, 1)."""
    match list(pair) if np.iterable(pair) else pair:
        case [Real() | None as low, Real() | None as high]:
            ends = np.array([-np.inf if low is None else low, np.inf if high is None else high])
            if ends[0] < ends[1]:
                return ends.astype(float)[:, None]
    raise ValueError(
        f"Got {pair!r} as limits. Give (low, high) with low < high and None for no limit, "
        "or a dict of those by output."
    )


def without_marks(snapshots: SnapshotMatrix, marks: Any) -> SnapshotMatrix:
    """With NaN in place of a value or of several."""
    if not declared_marks(marks):
        return snapshots
    if snapshots.outputs.dtype.kind == "c":
        raise ValueError(f"Got missing={marks!r}, but y is complex. Put NaN in those places.")
    return snapshots.mapped(partial(blanked, marks=declared_marks(marks)))


def declared_marks(given: Any) -> list[float]:
    """From None, a value or several."""
    try:
        marks: list[float] = np.array([] if given is None else given, dtype=float).ravel().tolist()
    except (TypeError, ValueError):
        raise ValueError(
            f"Got missing={given!r}. Give a number, such as -999, or a list of numbers."
        ) from None
    return marks

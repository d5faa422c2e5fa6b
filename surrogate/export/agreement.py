"""How far an export is from Python's own predictions."""

from collections.abc import Sequence

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.inputs import InputCodec
from surrogate.export.graph import Function
from surrogate.export.interpreter import operations

ROWS = 8, 512  # the fewest and the most
OPERATIONS, VALUES = 2e8, 2e6  # for all of them together
BEYOND = 0.5  # widths of the box


def probes(inputs: InputCodec, function: Function) -> Array:
    """A table with its even rows in the box of the fit, and its odd rows in a wider one."""
    affordable = min(OPERATIONS / (operations(function) + 1), VALUES / function.output.size)
    count = int(np.clip(affordable, *ROWS))
    shares = np.random.default_rng(0).random((count, len(inputs.names)))
    wider = shares + BEYOND * (2 * shares - 1) * (np.arange(count) % 2)[:, None]
    table: Array = inputs.low + wider * (inputs.high - inputs.low)
    for number, labels in enumerate(inputs.categories):
        if labels:
            table[:, number] = np.floor(shares[:, number] * len(labels))
    return table


def deviation(found: Array, expected: Array, quantities: Sequence[Indices | slice]) -> float:
    """The greatest difference, (n, m), over its quantity's range in the even rows.

    A value far beyond that range counts relative to itself, and so does a constant.
    """
    worst = 0.0
    for columns in quantities:
        ours, theirs = found[:, columns], expected[:, columns]
        if (known := np.isfinite(theirs))[::2].any():
            inside, ours, theirs = theirs[::2][known[::2]], ours[known], theirs[known]
            scale = np.maximum(np.abs(theirs - inside.mean()), np.ptp(inside))
            scale = np.maximum(scale, 1e-6 * np.abs(theirs) + 1e-300)
            worst = max(worst, np.nan_to_num(np.abs(ours - theirs) / scale, nan=np.inf).max())
    return float(worst)

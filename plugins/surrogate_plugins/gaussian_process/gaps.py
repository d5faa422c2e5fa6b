"""Gaps between rows, into which a sharp warp has put a step.

The warp was tuned to pass between the rows, so none of them tests where in the gap the step is.
"""

from collections.abc import Callable

import numpy as np

from surrogate import Array
from surrogate_plugins.warped import InputWarp


def find(warp: InputWarp, x: Array) -> Array:
    """(k, 4): the input, the gap's two ends, and the share of it that the step leaves empty."""
    gaps = []
    for values, column, (_, centre, log_width) in zip(
        x.T[warp.columns], warp.columns, warp.parameters.T, strict=True
    ):
        if values.min() < centre < values.max():
            low, high = values[values < centre].max(), values[values >= centre].min()
            gaps.append((column, low, high, 1 - np.exp(log_width) / (high - low)))
    return np.array([gap for gap in gaps if gap[-1] > 0]).reshape(-1, 4)


def doubt(gaps: Array, predict: Callable[[Array], Array], x: Array) -> Array:
    """(n,): share × √p ‖f(high) − f(low)‖, with the step anywhere in the gap alike."""
    errors = np.zeros(len(x))
    for column, low, high, share in gaps.tolist():
        places = (x[:, int(column)] - low) / (high - low)
        if (rows := (places > 0) & (places < 1)).any():
            is_column = np.arange(x.shape[1]) == column
            before, after = (predict(np.where(is_column, end, x[rows])) for end in (low, high))
            chances = np.minimum(places, 1 - places)[rows]
            sizes = share * np.sqrt(chances) * np.linalg.norm(after - before, axis=1)
            errors[rows] = np.maximum(errors[rows], sizes)
    return errors

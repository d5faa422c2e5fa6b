"""What signals do between their samples."""

import numpy as np

from surrogate.core.arrays import Array


def interpolate(new: Array, times: Array, signals: Array) -> Array:
    """Signals, (t, p), at `new` times, on their chords."""
    return np.array([np.interp(new, times, u) for u in signals.T]).reshape(-1, len(new)).T


def divide(signals: Array, steps: Array, parts: int, smooth: bool) -> Array:
    """Signals, (t, p), with each of the `steps`, (t - 1,), in so many equal parts."""
    if parts == 1:
        return signals
    shares, change = np.arange(parts)[:, None] / parts, np.diff(signals, axis=0)
    fine = signals[:-1, None] + shares * change[:, None]
    if smooth and len(steps) > 2:
        fine += shares * (shares - 1) * bends(change, steps[:, None])[:, None]
    return np.vstack([fine.reshape(len(steps) * parts, signals.shape[1]), signals[-1]])


def bends(change: Array, h: Array) -> Array:
    """h² u'' / 2 in each step: the harmonic mean of that at its ends, or 0 if their signs differ.

    This is van Leer's limiter. It keeps jumps and ramps straight, where a spline would ring.
    """
    inner = np.diff(change / h, axis=0) / (h[1:] + h[:-1])
    ends = np.pad(inner, [(1, 1), (0, 0)], mode="reflect")
    product, total = np.maximum(ends[:-1] * ends[1:], 0), ends[:-1] + ends[1:]
    limited: Array = 2 * h**2 * product / np.where(product > 0, total, 1)
    return limited

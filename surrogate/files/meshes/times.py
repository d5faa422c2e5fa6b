"""Time series whose steps differ from run to run, as under automatic increments."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from surrogate.core.arrays import Array
from surrogate.encoding.interpolation import along_curve
from surrogate.files.table import warn

Times: TypeAlias = tuple[float, ...]


def same_times(first: Times, second: Times) -> bool:
    return first == second or (len(first) == len(second) and np.allclose(first, second, atol=0))


def usual_times(series: Iterable[Times]) -> Times:
    """Those of over half of the runs. Failing that, the most steps among runs that end last."""
    counts = Counter(series)
    latest = max(max(times, default=0) for times in counts)

    def rank(times: Times) -> tuple[bool, bool, int]:
        return 2 * counts[times] > counts.total(), same_times(times[-1:], (latest,)), len(times)

    return max(counts, key=rank)


def at_times(values: Array, own: Times, wanted: Times) -> Array:
    """(own steps, ...) -> (wanted steps, ...), with NaN outside the run's own span."""
    if same_times(own, wanted):
        return values
    times, steps = np.unique(own, return_index=True)
    flat = np.reshape(values[steps], (len(steps), -1))
    known, result = np.isfinite(flat).all(axis=0), np.full((len(wanted), flat.shape[1]), np.nan)
    result[:, known] = along_curve(times, flat[:, known], np.array(wanted))
    return result.reshape(len(wanted), *values.shape[1:])


def warn_of_unequal_times(files: Sequence[object], times: Sequence[float]) -> None:
    """A run that broke off ends early. So does a steady one that converged, so it is no error."""
    early, late = int(np.argmin(times)), int(np.argmax(times))
    if not same_times((times[early],), (times[late],)):
        warn(
            f"The runs are taken at different times: {files[early]} at t={times[early]:g}, but "
            f"{files[late]} at t={times[late]:g}. If they are transient, give --step t=TIME."
        )

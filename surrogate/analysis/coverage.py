"""Whether the intervals hold, for each quantity and in groups of runs."""

from collections.abc import Iterator, Mapping
from typing import final

import attrs
import numpy as np

from surrogate.analysis.comparison import Comparison, known_mean
from surrogate.core.arrays import Array, Indices, Mask

FEWEST_IN_GROUP = 5


@final
@attrs.frozen
class GroupCoverage:
    """The share of true values that the intervals held, in a group of runs or outputs."""

    label: str
    share: float
    runs: int
    promised: float
    calibration_runs: float  # that sized the intervals; infinite if these are the same runs

    @property
    def chance(self) -> float:
        """How far chance moves the share: two standard errors, if a run's outputs miss together."""
        variance = self.promised * (1 - self.promised) * (1 / self.runs + 1 / self.calibration_runs)
        return float(2 * np.sqrt(variance))

    @property
    def falls_short(self) -> bool:
        return self.share < self.promised - max(1.25 * self.chance, 0.05)


def shares_inside(runs: Comparison, samples: Mapping[str, Indices], level: float) -> Array:
    """(fair runs, quantities): the share of their sampled columns that lie in their intervals."""
    shares = [known_mean(runs.inside(columns, level), axis=1) for columns in samples.values()]
    return np.column_stack(shares)[: runs.fair]


def coverage_by_group(
    runs: Comparison, samples: Mapping[str, Indices], level: float
) -> list[GroupCoverage]:
    """Of all values, then of each quantity and of each group of runs that is large enough."""
    inside, groups = shares_inside(runs, samples, level), []
    sizes = (each.validation.calibration.runs for each in runs.emulator.submodels)
    others = min(sizes) if runs.kind == "test" else np.inf

    def add(label: str, members: Mask | bool, fewest: int = 1) -> None:
        known = members & ~np.isnan(inside)
        if (count := int(known.any(axis=1).sum())) >= fewest:
            share = float(inside[known].mean())
            groups.append(GroupCoverage(label, share, count, level, others))

    add("All values", True)
    for number, name in enumerate(samples if len(samples) > 1 else ()):
        add(name, np.arange(len(samples)) == number)
    for label, members in _groups(runs, samples, level):
        add(label, members[: runs.fair], FEWEST_IN_GROUP)
    return groups


def _groups(
    runs: Comparison, samples: Mapping[str, Indices], level: float
) -> Iterator[tuple[str, Mask]]:
    """Groups that are known before the truth is, so that each should keep the promise."""
    codec, mean = runs.emulator.inputs, runs.emulator.mean
    offsets = (runs.table - (codec.low + codec.high) / 2) * codec.gain
    measures = {
        ("Central inputs", "Outer inputs"): [offsets],
        ("Ordinary predictions", "Extreme predictions"): (
            runs.values(columns)[1] - mean[columns] for columns in samples.values()
        ),
        ("Narrow intervals", "Wide intervals"): (
            np.subtract(*runs.bounds(level, columns)) for columns in samples.values()
        ),
    }
    for (lowest, highest), vectors in measures.items():
        sizes = np.column_stack([np.sqrt(known_mean(each**2, axis=1)) for each in vectors])
        low, high = np.nanquantile(sizes[: runs.fair], [1 / 3, 2 / 3], axis=0)
        yield lowest, (sizes <= low) & (high > 1.01 * low)
        yield highest, (sizes >= high) & (high > 1.01 * low)
    if runs.kind == "test":
        yield "Unlike the training runs", runs.untested[:, None]
        yield "Outside the training range", runs.outside[:, None]

"""One quantity's errors on any number of test runs, gathered a chunk of runs at a time."""

import math
from typing import final

import attrs
import numpy as np

from surrogate.analysis.comparison import Comparison, ratio
from surrogate.analysis.quantities import is_complex, is_slow
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.snapshots import as_range
from surrogate.runtime import blocks

CHECKED_VALUES = 4096  # in each run, of a field whose intervals are slow


@final
@attrs.define
class Score:
    """Running sums over the values that are not missing."""

    quantity: Quantity
    coverage: float | None  # of the intervals to check
    runs: int = 0
    values: float = 0.0
    squares: float = 0.0
    covered: float = 0.0
    checked: float = 0.0  # the values that have an interval
    worst: tuple[float, int] = (-1.0, 0)  # the error, and the number of its run
    peak_squares: float = 0.0
    peaks: tuple[float, float] = (0.0, 0.0)  # true and predicted, over all runs

    def add(self, runs: Comparison) -> None:
        errors = runs.errors[self.quantity]
        if not errors.counts.any():
            return
        self.runs += int(np.count_nonzero(errors.counts))
        self.values += errors.counts.sum()
        self.squares += errors.squares.sum()
        run = np.where(errors.counts > 0, errors.largest, -1).argmax()
        if errors.largest[run] > self.worst[0]:
            self.worst = float(errors.largest[run]), int(runs.numbers[run])

        peaks = np.zeros((2, len(runs)))
        for _, *pair in runs.blocks(self.quantity):
            sizes = np.array([runs.magnitudes(values) for values in pair])
            known = ~np.isnan(sizes).any(axis=0)
            peaks = np.maximum(peaks, sizes.max(axis=2, where=known, initial=0))
        if self.coverage:
            self._check_intervals(runs, self.coverage)
        self.peak_squares += float(np.sum((peaks[1] - peaks[0]) ** 2))
        self.peaks = max(self.peaks[0], peaks[0].max()), max(self.peaks[1], peaks[1].max())

    def _check_intervals(self, runs: Comparison, coverage: float) -> None:
        """Of a slow field, at a random sample of its values that counts for them all."""
        parts = 1 + is_complex(runs.emulator, self.quantity)
        every = columns = self.quantity.columns[:: (1 + runs.emulator.outputs.is_complex) // parts]
        if is_slow(runs.emulator, self.quantity):
            columns = np.sort(np.random.default_rng(self.runs).permutation(every)[:CHECKED_VALUES])
        weight = len(every) / len(columns) / parts
        for block in blocks.ranges(len(columns), 2 * blocks.CACHED_VALUES // len(runs)):
            inside = runs.inside(as_range(columns[block]), coverage)
            self.covered += weight * float(np.nansum(inside))
            self.checked += weight * float(np.sum(~np.isnan(inside)))

    @property
    def rmse(self) -> float:
        return math.sqrt(ratio(self.squares, self.values))

    @property
    def share_covered(self) -> float:
        return float(ratio(self.covered, self.checked))

    @property
    def peak_error(self) -> float:
        """Of a field, the RMS error of each run's largest magnitude; of a number, that of all."""
        if self.quantity.shape:
            return math.sqrt(ratio(self.peak_squares, self.runs))
        return abs(self.peaks[1] - self.peaks[0])

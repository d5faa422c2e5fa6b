"""How large the error is at a query: a local scale for each output, and conformal quantiles."""

import math
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.migrations import added
from surrogate.encoding.modes import ModalCodec
from surrogate.storage.flatten import stored_as
from surrogate.validation.neighbours import Neighbours

MEAN_OVER_RMS = math.sqrt(2 / math.pi)  # of a Gaussian's size
TAIL, HIGHEST_BY_TAIL = 0.9, 0.95


@stored_as("calibration", added(neighbours=None, reach=math.inf, rms_score=1.0))
@final
@attrs.frozen(eq=False)
class Calibration:
    """Cross-conformal intervals, of half-width quantile × deviation.

    deviation = spread(x) × steepness × (the output's scale + its neighbours' residuals).
    A score is a held-out residual over its deviation, and all outputs pool theirs.
    """

    scale: Array  # (m,)
    floor: Array  # (m,): rounding and compression, which no residual shows
    quantiles: Array  # of the scores, at even steps from 0 to 1
    runs: int
    neighbours: Neighbours | None
    reach: float  # the outputs' range in standard deviations, which no half-width passes
    rms_score: float  # the RMS error over the deviation
    # Go on by Student's t, where too few runs vouch for a coverage? Fine runs are few by design.
    has_tail: bool = False
    growth: float = 0.0  # of an interval, where the prediction leaves the range of the outputs
    power: float = 1.0  # of the spread: files of format 1 have others

    def for_runs(self, labels: Indices, has_tail: bool) -> Self:
        """Vouched for by the runs of those labels. A tail needs a variance, and so three runs."""
        runs = int(np.count_nonzero(np.bincount(labels)))
        return attrs.evolve(self, runs=runs, has_tail=has_tail and runs > 2)

    @property
    def highest_coverage(self) -> float:
        """The most that this many runs can vouch for."""
        if self.runs < 2:
            return 0.0
        return max(self.runs / (self.runs + 1), HIGHEST_BY_TAIL * self.has_tail)

    def check_coverage(self, coverage: float) -> None:
        if not 0 < coverage < 1:
            raise ValueError(f"Got coverage={coverage}. Give a share between 0 and 1, such as 0.9.")
        if coverage > self.highest_coverage + 1e-12:
            needed = max(math.ceil(coverage / (1 - coverage) - 1e-9), 2)
            raise ValueError(
                f"Too few rows for coverage={coverage}: it takes {needed} distinct runs, and the "
                f"model was fitted on {self.runs}. Add runs, or ask for less coverage."
            )

    def quantile(self, coverage: Any, for_draws: bool = False) -> Any:
        """Of the scores, at the level c (n + 1) / n, for a coverage c.

        That reaches the worst score of all outputs before c is 1. One draw in n would get it, and
        so nearly every draw of a field's peak. So the level of draws goes straight from 90% to 1.
        """
        stretch = (self.runs + 1) / self.runs
        level = coverage * stretch
        if for_draws and (start := TAIL * stretch) < 1:
            level = np.minimum(level, start + (1 - start) * (coverage - TAIL).clip(0) / (1 - TAIL))
        score = np.interp(level, np.linspace(0, 1, len(self.quantiles)), self.quantiles)
        return score * self._beyond_the_runs(coverage) if self.has_tail else score

    def _beyond_the_runs(self, coverage: Any) -> Any:
        from scipy.special import stdtrit

        most = self.runs / (self.runs + 1)
        asked = np.clip(coverage, most, self.highest_coverage)
        return stdtrit(self.runs - 1, 0.5 + asked / 2) / stdtrit(self.runs - 1, 0.5 + most / 2)

    def turned(self, axes: Array, codec: ModalCodec) -> Self:
        """For the coordinates z @ axes. What the neighbours' residuals lose joins the scale."""
        if (old := self.neighbours) is None:
            return self
        new = old.turned(axes)

        def rms(rows: Array) -> Array:
            flat = rows.reshape(-1, len(axes))
            squares: Array = codec.quadratic_form(flat.T @ flat / len(rows)).clip(0)
            return np.sqrt(squares)

        lost = MEAN_OVER_RMS * (rms(old.residuals) - rms(new.residuals @ axes.T)).clip(0)
        if old.steepness is not None and old.rises is not None:
            lost /= 1 + rms(old.rises) / old.steepness.typical
        return attrs.evolve(self, neighbours=new, scale=self.scale + lost)

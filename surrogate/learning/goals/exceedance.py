"""Spending the runs on a limit state, however far out in the tails it lies."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, final

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import special

from surrogate.core.arrays import Array
from surrogate.decisions.minimize import Output, as_output
from surrogate.learning import sampling
from surrogate.learning.bounds import Bounds
from surrogate.learning.goals.base import Evidence, Goal
from surrogate.learning.goals.kriging import Kriging
from surrogate.learning.goals.weighing import informative_runs, relevant_rows

START_RADIUS = 4.0  # in standard normal deviates
CAUTION = (1.0, 1.0, 1.0, 3.0)  # on the deviation, in turn: the last looks for other regions


def _finite(given: Any) -> float:
    if not (isinstance(given, Real) and np.isfinite(float(given))):
        raise ValueError(f"Got limit={given!r}. Give one finite number.")
    return float(given)


@final
@attrs.frozen
class Exceedance(Goal):
    """The chance that an output is above a limit, or below it, as a goal of `learn` and `suggest`.

    Read it from the model: `model.propagate(inputs).exceedance(limit)`.

    Attributes:
        output: A number, by its name or its place from 0. For a field, derive its peak.
        limit: In the output's unit.
    """

    # Runs that crowd on the limit flatter a polynomial's validation, though it errs between them.
    refiner: ClassVar[str] = "gaussian_process"

    output: Output = attrs.field(converter=as_output)
    limit: float = attrs.field(converter=_finite)

    @property
    def outputs(self) -> tuple[Output]:
        """All that it names."""
        return (self.output,)

    def propose(self, evidence: Evidence, count: int) -> Iterator[NDArray[Any]]:
        """The doubt at an input is p (1 − p), for the chance p that its output is above."""
        y = self._values(evidence)
        if len(rows := relevant_rows(np.abs(y - self.limit)[:, 0], evidence.rng)) < 3:
            return iter(())
        process = Kriging.fit(evidence.bounds.features(evidence.points[rows]), y[rows], self.limit)
        caution = CAUTION[len(y) % len(CAUTION)]

        def log_doubt(mean: Array, deviation: Array) -> Array:
            t = ((mean - process.warp(self.limit)) / (caution * deviation))[:, 0].clip(-1e6, 1e6)
            logs: Array = special.log_ndtr(t) + special.log_ndtr(-t)
            return logs

        return informative_runs(evidence, np.isfinite(y[:, 0]), process, log_doubt, count)

    def start_size(self, freedom: int) -> int:
        return min(4 * freedom + 1, 2 * freedom + 6)

    def start(self, bounds: Bounds, count: int, rng: np.random.Generator) -> Array:
        """Distributions are stretched onto a sphere, since failure lies far from their middles."""
        points = sampling.scatter(bounds, count, rng)
        stretched = np.array([axis.is_unbounded for axis in bounds.axes])
        u = special.ndtri(points.clip(1e-9, 1 - 1e-9))
        radii = np.where(np.arange(len(u)) > 0, START_RADIUS, 0)[:, None]
        u[:, stretched] *= radii / (np.linalg.norm(u[:, stretched], axis=1)[:, None] + 1e-300)
        far = bounds.from_normal(u)
        return np.where(bounds.permits(far)[:, None], far, points)

    def best(self, evidence: Evidence) -> None:
        self._values(evidence)

    def _values(self, evidence: Evidence) -> Array:
        if (y := evidence.values(self.output)).shape[1] != 1:
            raise ValueError(
                f"The output {self.output!r} has {y.shape[1]} values. Name one real number, such "
                "as its peak as a derived output, or one value by its number."
            )
        return y

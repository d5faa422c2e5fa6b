"""Spending the runs on the inputs that could explain the measurements of a `Match`."""

from collections.abc import Iterator
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.numerics import principal_axes
from surrogate.decisions.match import Match
from surrogate.files.cells import spelled
from surrogate.learning.goals.base import Evidence, Goal, side_by_side
from surrogate.learning.goals.kriging import Kriging
from surrogate.learning.goals.weighing import informative_runs, relevant_rows
from surrogate.learning.run import Run
from surrogate.uncertainty.distributions import is_labelled

COORDINATES = "x", "y", "z"
MOST_COMPONENTS = 32
RUNS_PER_COMPONENT = 2  # of those that the kernel is fitted to
LEAST_VARIANCE = 1e-3  # of a component over the runs, in variances of the noise
CAUTION = (0.2, 1.0, 3.0)  # on the deviation, in turn: from the best guess to other modes


@final
@attrs.frozen
class Matching(Goal):
    match: Match

    def propose(self, evidence: Evidence, count: int) -> Iterator[NDArray[Any]]:
        """The doubt at an input is its likelihood, with the process's error added to the noise."""
        residuals = self._residuals(evidence)
        misfits = np.sum(residuals**2, axis=1)
        if len(rows := relevant_rows(misfits, evidence.rng)) < 3:
            return iter(())
        variances, axes = principal_axes(residuals[rows] - residuals[rows].mean(axis=0))
        rank = np.clip(np.sum(variances > LEAST_VARIANCE * len(rows)), 1, MOST_COMPONENTS)
        x = evidence.bounds.features(evidence.points[rows])
        scores = residuals[rows] @ axes[:, :rank]
        # All the scores of n runs are uncorrelated by construction, and would look like pure noise.
        leading = scores[:, : max(len(rows) // RUNS_PER_COMPONENT, 2)]
        process = Kriging.fit(x, leading, 0.0).of_outputs(scores)
        caution = CAUTION[len(misfits) % len(CAUTION)]

        def log_doubt(mean: Array, deviation: Array) -> Array:
            zero = process.warp(0.0)
            noise = np.abs(process.warp(process.warp.sign or 1.0) - zero)  # as the warp maps it
            errors = (caution * deviation) ** 2 + process.noise**2
            variances = noise**2 + errors
            logs: Array = -np.sum((mean - zero) ** 2 / variances + np.log(variances), axis=1) / 2
            logs += np.log(np.log1p(errors / noise**2).sum(axis=1) + 1e-300)
            return logs

        return informative_runs(evidence, np.isfinite(misfits), process, log_doubt, count)

    def best(self, evidence: Evidence) -> Run | None:
        """The likeliest run."""
        misfits = np.sum(self._residuals(evidence) ** 2, axis=1)
        rows = np.flatnonzero(evidence.eligible & np.isfinite(misfits))
        return evidence.runs[rows[np.argmin(misfits[rows])]] if len(rows) else None

    def _residuals(self, evidence: Evidence) -> Array:
        """(n, k), in standard deviations of the noise."""
        if self.match.outputs is None:
            y = evidence.rows()
            return self.match.resolve(evidence.columns_of, y.shape[1]).residuals(y)
        observed, noise = dict(self.match.observed), self.match.noise
        positions, placed = _take_positions(observed, evidence), evidence.runs.points or {}
        if is_labelled(noise):  # positions have none
            taken = set(self.match.outputs) - set(observed)
            noise = {output: size for output, size in dict(noise).items() if output not in taken}

        def values(output: str | int) -> Array:
            output = evidence.spelled(output)
            if positions is not None and output in placed:
                return evidence.values_at(str(output), positions)
            if output in evidence.ragged:
                raise ValueError(
                    f"Each run gives {output!r} at points of its own. Say where it was measured, "
                    f"by an entry or a column {evidence.axis or 'for each of x, y and z'}."
                )
            return evidence.values(output)

        named = [*observed, *(noise if is_labelled(noise) else ())]
        y, columns_of = side_by_side({output: values(output) for output in named})
        return Match(observed, noise).resolve(columns_of, y.shape[1]).residuals(y)


def _take_positions(observed: dict[Any, Any], evidence: Evidence) -> Array | None:
    """(p, dimension): removes the entries that say where the others were measured."""
    names = [evidence.axis] if evidence.axis else COORDINATES if evidence.runs.points else ()
    found = [spelled(name, list(map(str, observed))) for name in names]
    columns = [observed.pop(name) for name in found if name and name not in evidence.runs.fields]
    if not columns:
        return None
    if not np.isfinite(positions := np.column_stack(columns).astype(float)).all():
        raise ValueError("A measurement has no position. Give one for each, or leave it out.")
    return positions

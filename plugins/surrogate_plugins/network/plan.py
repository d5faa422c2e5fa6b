"""How large the networks are and how long they train, from the number of rows."""

import math
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate import FOLDS, Samples

TABLE_RATE, FIELD_RATE, FASTEST_RATE, WARM_UP = 0.04, 0.012, 0.08, 0.02
LEAST_TRAVEL = 8.0  # the peak rate times the steps: a short schedule needs a higher rate
STAGES = 8
LEAST_STEPS, MOST_TABLE_STEPS, MOST_FIELD_STEPS = 48, 1200, 6400
FEW_ROWS = 200
MOST_WORTH = 8  # of a row with its gradient, in rows without
PROCESS_STEPS = 200  # in a stage: fewer are not worth sending to another process


@final
@attrs.frozen
class Plan:
    """The shape of an ensemble, and its schedule."""

    held: tuple[tuple[int, ...], ...]  # the folds that each member holds out
    held_stages: int  # for how long
    width: int
    depth: int
    batch: int
    stage_steps: int
    rate: float

    @classmethod
    def of(cls, samples: Samples, effort: float) -> Self:
        """A step for each row of a field. A table gets 13 √n, since more would learn its noise.

        A field's work goes to two deep members. They hold out the same runs, which so test their
        disagreement as a measure of error.
        """
        rows, folds = len(samples), tuple(np.unique(samples.folds).tolist())
        worth = worth_in_rows(samples)
        if samples.layout.positions:
            held: Any = (folds[: 2 if len(folds) == FOLDS else 1],) * 2
            stages, depth, batch, rate = 4, 5, 512, FIELD_RATE
            steps = min(max(worth, LEAST_STEPS), MOST_FIELD_STEPS)
        else:
            held = tuple((fold,) for fold in folds)
            stages, depth, batch, rate = 5, 3, 256, TABLE_RATE
            steps = min(13 * math.isqrt(samples.observations), MOST_TABLE_STEPS)
        width, depth = (11, 2) if worth < FEW_ROWS else (31, depth)
        stage_steps = math.ceil(effort * steps / STAGES)
        return cls(held, stages, width, depth, min(batch, 2 * rows), stage_steps, rate)

    @property
    def is_long(self) -> bool:
        return self.stage_steps >= PROCESS_STEPS

    def rates(self, stage: int) -> list[float]:
        """A short warm-up, and then a linear decay to zero."""
        done = (stage + (np.arange(self.stage_steps) + 0.5) / self.stage_steps) / STAGES
        peak = np.clip(LEAST_TRAVEL / (STAGES * self.stage_steps), self.rate, FASTEST_RATE)
        rates: list[float] = (peak * np.minimum(done / WARM_UP, 1 - done)).tolist()
        return rates


def worth_in_rows(samples: Samples) -> int:
    """How many rows without gradients would tell about as much."""
    return min(samples.observations, MOST_WORTH * len(samples))

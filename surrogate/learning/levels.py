"""`learn` with a solver for each fidelity: a study for each, and one budget of cost."""

import math
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, final

import attrs
import numpy as np

from surrogate.core.errors import SurrogateWarning
from surrogate.learning.runs import Runs

if TYPE_CHECKING:
    from surrogate.estimators.regressor import Surrogate
    from surrogate.learning.planner import Planner

FEWEST_RUNS = 3
START_SHARE = 0.4  # of the budget, in equal parts for the levels
GROWTH = 0.5  # of a level's runs, in one round
HELPS = 0.8  # the error with a coarser level over that without, below which that level counts
OWN_SHARE = 0.25  # of a level's squared error that is put down to its own runs, at least


def read_costs(levels: Sequence[Any], budget: Any) -> list[float]:
    """From pairs of a solver and the cost of its runs."""
    costs = [each[1] if isinstance(each, tuple | list) and len(each) == 2 else 0 for each in levels]
    if len(costs) < 2 or not all(isinstance(cost, Real) and float(cost) > 0 for cost in costs):
        raise ValueError(
            "Give two or more solvers as pairs with the cost of a run, from the coarsest to the "
            "finest: [(coarse, 1), (fine, 20)]."
        )
    if costs != sorted(costs):
        raise ValueError(f"Got the costs {costs}. List the solvers from the cheapest up.")
    if not (isinstance(budget, Real) and FEWEST_RUNS * sum(costs) <= float(budget) < math.inf):
        raise ValueError(
            f"Got budget={budget!r}, but {FEWEST_RUNS} runs of each solver cost "
            f"{FEWEST_RUNS * sum(costs):g}. Give a budget of at least that, in the costs' unit."
        )
    return list(map(float, costs))


@final
@attrs.frozen
class LevelledStudy:
    """Each round grows the level with the most squared error for each unit that it has cost."""

    learn_level: Callable[[int, int, Path], "Surrogate"]  # from the level, its runs and its file
    costs: list[float]
    planner: "Planner"

    def pursue(self, budget: float, checkpoint: str | os.PathLike[str] | None) -> "Surrogate":
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", SurrogateWarning)  # of models that are not returned
            finest = Path(checkpoint or Path(folder) / "study.h5")
            files = [
                finest.with_stem(f"{finest.stem}-level{n}") for n in range(len(self.costs) - 1)
            ]
            model, notices = self._rounds(budget, [*files, finest])
        for notice in notices:
            warnings.warn(notice, stacklevel=3)
        return model

    def _rounds(self, budget: float, files: list[Path]) -> tuple["Surrogate", list[Warning]]:
        costs = np.array(self.costs)
        spare = START_SHARE * (budget - FEWEST_RUNS * costs.sum()) / len(costs)
        counts = np.minimum(FEWEST_RUNS + spare // costs, 2 * self.planner.start_size).astype(int)
        alone = [self.learn_level(n, int(count), files[n]) for n, count in enumerate(counts)]
        exhausted = np.zeros(len(costs), dtype=bool)
        while True:
            runs: list[Runs] = [each.runs_ for each in alone]
            fits = [self.planner.fit_levels(runs[:n]) for n in range(2, len(runs) + 1)]
            counts = np.array([sum(run.number is not None for run in each) for each in runs])
            affordable = (budget - counts @ costs + 1e-9) // costs * ~exhausted
            if not (affordable > 0).any():
                return fits[-1]
            shares = _error_shares(alone, [alone[0], *(model for model, _ in fits)])
            level = int(np.argmax(np.where(affordable > 0, shares / (counts * costs), -1)))
            wanted = int(counts[level] + min(math.ceil(GROWTH * counts[level]), affordable[level]))
            alone[level] = self.learn_level(level, wanted, files[level])
            exhausted[level] = len(alone[level].runs_) == len(runs[level])


def _error_shares(alone: Sequence["Surrogate"], linked: Sequence["Surrogate"]) -> Any:
    """What each level adds to the squared error of the finest. A level passes its own upward."""
    without, within = (np.array([m.emulator.relative_error for m in ms]) for ms in (alone, linked))
    helps = np.append(within[1:] < HELPS * without[1:], True)
    passed = np.minimum.accumulate((helps * within**2)[::-1])[::-1]
    return np.maximum(np.diff(passed, prepend=0), OWN_SHARE * passed)

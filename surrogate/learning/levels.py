"""`learn` with a solver for each fidelity: a study for each, and one budget of cost."""

import math
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.encoding.levels import FEWEST_RUNS
from surrogate.learning.learned import Learned
from surrogate.learning.run import Run
from surrogate.learning.runs import Runs

if TYPE_CHECKING:
    from surrogate.learning.planner import Planner

Fitted = tuple[Learned, list[Warning]]

START_SHARE = 0.4  # of the budget, in equal parts for the levels
GROWTH = 0.5  # of a level's runs, in one round
HELPS = 0.8  # the error with a coarser level over that without, below which that level counts
OWN_SHARE = 0.25  # of a level's squared error that is put down to its own runs, at least


@final
@attrs.define
class LevelledStudy:
    """Each round grows the level with the most squared error for each unit that it has cost."""

    solvers: list[Any]  # from the coarsest up
    costs: Array
    study: Callable[[Any, int, Path, list[Run]], Fitted]  # of one solver, to that many runs
    planner: "Planner"
    given: list[Run]  # of the finest level
    alone: dict[int, Learned] = attrs.Factory(dict)  # by level, of its own runs so far
    runs: dict[int, Runs] = attrs.Factory(dict)  # by level

    @classmethod
    def of(cls, pairs: Sequence[Any], study: Any, planner: "Planner", given: list[Run]) -> Self:
        costs = [p[1] if isinstance(p, tuple | list) and len(p) == 2 else 0 for p in pairs]
        if len(costs) < 2 or not all(isinstance(cost, Real) and float(cost) > 0 for cost in costs):
            raise ValueError(
                "Give two or more solvers as pairs with the cost of a run, from the coarsest to "
                "the finest: [(coarse, 1), (fine, 20)]."
            )
        if costs != sorted(costs):
            raise ValueError(f"Got the costs {costs}. List the solvers from the cheapest up.")
        return cls([pair[0] for pair in pairs], np.array(costs, float), study, planner, given)

    def pursue(self, budget: Any, checkpoint: str | os.PathLike[str] | None) -> Fitted:
        least = FEWEST_RUNS * self.costs.sum()
        if not (isinstance(budget, Real) and least <= float(budget) < math.inf):
            raise ValueError(
                f"Got budget={budget!r}, but {FEWEST_RUNS} runs of each solver cost {least:g}. "
                "Give a budget of at least that, in the costs' unit."
            )
        with tempfile.TemporaryDirectory() as folder:
            file = Path(checkpoint or Path(folder) / "study.h5")
            try:
                self._start(float(budget), file)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", SurrogateWarning)  # the start has given them
                    return self._rounds(float(budget), file)
            except BaseException as error:
                vars(error)["levels"] = tuple(self.runs.values())
                vars(error).setdefault("runs", self.runs.get(len(self.costs) - 1))
                raise

    def _start(self, budget: float, file: Path) -> None:
        spare = START_SHARE * (budget - FEWEST_RUNS * self.costs.sum()) / len(self.costs)
        counts = np.minimum(FEWEST_RUNS + spare // self.costs, 2 * self.planner.start_size)
        for level, count in enumerate(counts):
            self._grow(level, int(count), file)

    def _rounds(self, budget: float, file: Path) -> Fitted:
        exhausted = np.zeros(len(self.costs), dtype=bool)
        while True:
            alone, runs = list(self.alone.values()), list(self.runs.values())
            counts = np.array([sum(run.number is not None for run in each) for each in runs])
            affordable = (budget - counts @ self.costs + 1e-9) // self.costs * ~exhausted
            short = [n for n, each in enumerate(runs) if n and len(each.succeeded) < FEWEST_RUNS]
            if short:  # make up for those that failed
                level, more = short[-1], 1
                if affordable[level] < 1:
                    raise ValueError(
                        f"Only {len(runs[level].succeeded)} of {len(runs[level])} runs of solver "
                        f"{level + 1} succeeded within budget={budget:g}, and it takes "
                        f"{FEWEST_RUNS}. Raise the budget."
                    )
            else:
                fits = [self.planner.fit_levels(runs[:n]) for n in range(2, len(runs) + 1)]
                if not (affordable > 0).any():
                    return fits[-1]
                shares = _error_shares(alone, [alone[0], *(model for model, _ in fits)])
                level = int(np.argmax(np.where(affordable > 0, shares / (counts * self.costs), -1)))
                more = min(math.ceil(GROWTH * counts[level]), affordable[level])
            self._grow(level, int(counts[level] + more), file)
            exhausted[level] = len(self.runs[level]) == len(runs[level])

    def _grow(self, level: int, count: int, file: Path) -> None:
        is_finest = level == len(self.costs) - 1
        own = file if is_finest else file.with_stem(f"{file.stem}-level{level}")
        try:
            model, _ = self.study(self.solvers[level], count, own, self.given * is_finest)
        except BaseException as error:
            error.add_note(f"That was solver {level + 1} of {len(self.costs)}.")
            if "runs" in vars(error):
                self.runs[level] = vars(error)["runs"]
            raise
        self.alone[level], self.runs[level] = model, model.runs_


def _error_shares(alone: Sequence[Learned], linked: Sequence[Learned]) -> Any:
    """What each level adds to the squared error of the finest. A level passes its own upward."""
    without, within = (np.array([m.emulator.relative_error for m in ms]) for ms in (alone, linked))
    helps = np.append(within[1:] < HELPS * without[1:], True)
    passed = np.minimum.accumulate((helps * within**2)[::-1])[::-1]
    return np.maximum(np.diff(passed, prepend=0), OWN_SHARE * passed)

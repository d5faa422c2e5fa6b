"""Telling the user of each run as it ends, and of outputs that never vary."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import final

import numpy as np
from tqdm import tqdm

from surrogate.core.wording import listed
from surrogate.files.table import warn
from surrogate.learning.run import Run, places
from surrogate.learning.runs import Runs

DELAY_SECONDS = 2.0
TELLING_RUNS = 5  # an output that is the same in so many is suspect
LONGEST_LIST = 8  # more unnamed values are a curve or a field, which may well have fixed ends


@contextmanager
def reporting(
    callback: Callable[[Run], object] | None, done: int, budget: int
) -> Iterator[Callable[[Run], None]]:
    """Pass runs to the callback one at a time; without one, draw a bar where somebody looks."""
    lock = threading.Lock()
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    options = {"initial": done, "total": budget, "delay": DELAY_SECONDS, "leave": False}
    with tqdm(
        desc="Solving", unit=" runs", disable=bool(callback) or not watched, **options
    ) as bar:

        def report(run: Run) -> None:
            with lock:
                bar.update()
                if callback:
                    callback(run)

        yield report


@final
class Watch:
    """Warns once of outputs that never vary, as soon as there are enough runs to tell."""

    def __init__(self, earlier: Iterable[Run]) -> None:
        self._solved = [run for run in earlier if run.y is not None]
        self._lock, self._has_looked = threading.Lock(), False

    def add(self, run: Run) -> int:
        """How many runs have succeeded."""
        with self._lock:
            self._solved += [run] * (run.y is not None)
            if len(self._solved) >= TELLING_RUNS:
                self.close()
            return len(self._solved)

    def close(self) -> None:
        """Look now, if that has not been done."""
        if self._has_looked:
            return
        self._has_looked, runs = True, Runs.of(self._solved, None)
        if len(runs.succeeded) > 1 and (constant := _constant_outputs(runs)):
            warn(
                f"The same in all {len(runs.succeeded):,} runs so far: {listed(constant)}. An "
                "output that never varies is often the wrong number, or the inputs do not reach "
                "the solver."
            )


def _constant_outputs(runs: Runs) -> list[str]:
    Y = runs.Y.reshape(len(runs.succeeded), -1)
    parts = places(runs.fields) or {"the output": range(Y.shape[1])}
    if not runs.fields and runs.Y.ndim == 2 and 1 < Y.shape[1] <= LONGEST_LIST:
        parts = {f"output {i + 1}": range(i, i + 1) for i in range(Y.shape[1])}
    return [
        f"{name} = {Y[0, part[0]]:g}" if len(part) == 1 else name
        for name, part in parts.items()
        if all(np.array_equal(y[part], Y[0, part], equal_nan=True) for y in Y)
        and np.isfinite(Y[0, part]).any()
    ]

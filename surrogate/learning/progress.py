"""Telling the user of each run as it ends."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from surrogate.learning.runs import Run

DELAY_SECONDS = 2.0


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

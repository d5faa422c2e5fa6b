"""A progress bar for long fits, in a terminal or a notebook."""

import os
import sys
import threading
from typing import Any

from surrogate import Step, hookimpl

DELAY_SECONDS = 2.0
_lock = threading.Lock()
_bars: dict[tuple[str, ...], Any] = {}  # by the path of the outermost loop, which owns the bar
if hasattr(os, "register_at_fork"):  # so that no child inherits the lock taken
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@hookimpl
def surrogate_step(step: Step) -> None:
    in_notebook = "ipykernel" in sys.modules
    if not (in_notebook or (sys.stderr is not None and sys.stderr.isatty())):
        return
    with _lock:
        if step.done:
            if step.path in _bars:
                _bars.pop(step.path).close()
            return
        if not _bars:
            from tqdm import tqdm

            _bars[step.path] = tqdm(desc="Fitting", unit=" steps", delay=DELAY_SECONDS, leave=False)
        bar = next(iter(_bars.values()))
        bar.set_postfix_str(type(step.refiner).__name__, refresh=False)
        bar.update()

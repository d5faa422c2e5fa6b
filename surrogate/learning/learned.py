"""What `learn` adds to a model, and how the best runs are kept in its file."""

from typing import Any, TypeAlias

from surrogate.learning.run import Run
from surrogate.learning.runs import Runs

Learned: TypeAlias = Any
"""An estimator of the template's class, with `runs_`, `best_` and perhaps `levels_`."""

KEPT = ("number", "x", "y", "reason", "seconds", "fields", "points", "time", "gradients")


def best_attachment(best: Run | Runs | None) -> dict[str, Any]:
    """As plain data, without meshes."""
    if isinstance(best, Runs):
        return {"best": {"front": tuple(map(_plain, best)), "inputs": best.input_names}}
    return {"best": _plain(best) if isinstance(best, Run) else None}


def saved_best(attachments: dict[str, Any]) -> Run | Runs | None:
    best = attachments["best"]
    if best and "front" in best:
        return Runs(tuple(Run(**each) for each in best["front"]), best["inputs"])
    return Run(**best) if best else None


def _plain(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in KEPT}

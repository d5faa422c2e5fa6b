"""What made a study's runs, and what happens when that changes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from surrogate.core.errors import FileFormatError
from surrogate.core.wording import counted, listed
from surrogate.files.table import warn
from surrogate.learning.code import code_digest
from surrogate.learning.program import DIGEST, Program
from surrogate.learning.run import Run
from surrogate.learning.runs import absent
from surrogate.learning.store import Store

READING = ("--outputs", "--result", "--step")


def origin_of(solver: Any) -> dict[str, str]:
    """Each thing that decides the solver's answers, by its name in messages."""
    if isinstance(solver, Program):
        return {"the kind of solver": "a program"} | solver.origin()
    return {"the kind of solver": "Python", "the solver's code": DIGEST + code_digest(solver)}


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """In words, by name. A file that only one side has is as a rule one that the program writes."""
    return {
        name: name if was.startswith(DIGEST) else f"{name} (was: {was or 'not given'})"
        for name, was in old.items()
        if new.get(name, was) != was
    }


def reconcile(store: Store, solver: Any, origin: dict[str, str], keep_runs: bool) -> None:
    """Let the solver go on with the stored runs if it made them, or if the user vouches for it."""
    changed = changes(store.origin, origin)
    solved = [run for run in store.runs if run.y is not None]
    if solved and not store.origin and isinstance(solver, Program):  # from release 0.1.0
        if _reads_otherwise(solver, solved[-1]):
            changed = {READING[0]: "what is read from their folders"}
        elif not keep_runs:
            warn(
                f"{store.file} does not say what made its runs. They are taken for this program's."
            )
    if not solved:
        _retry(store, solver, changed, holds=keep_runs or changed.keys() <= set(READING))
    elif changed and not keep_runs:
        news = (
            f"Changed since the {counted(len(store.ended), 'run')} in {store.file}: "
            f"{listed(changed.values())}."
        )
        if isinstance(solver, Program):
            raise FileFormatError(
                f"{news} To start anew, name another --folder (and --checkpoint, if you gave one). "
                "To keep them, add --keep-runs."
            )
        warn(
            f"{news} They are used all the same. If the answers have changed, start anew with "
            "another checkpoint. If not, pass keep_runs=True once."
        )
        return
    elif isinstance(solver, Program):
        again = _read_again(solver, solved) if changed.keys() & READING else []
        for run in [*again, *_recovered(store, solver, bool(again))]:
            store.keep(run)
    if changed or not store.origin:
        store.origin = origin
    store.save()


def _retry(store: Store, solver: Any, changed: Mapping[str, str], holds: bool) -> None:
    """None has succeeded. If their folders still hold, read those. Otherwise solve them again."""
    unread = [run for run in store.runs if run.is_unread and holds]
    again = list(map(solver.read_again, unread)) if isinstance(solver, Program) else []
    if any(run.y is not None for run in again):
        for run in again:
            store.keep(run)
    elif again and changed.keys() & READING:
        raise FileFormatError(
            f"Run {again[0].number} is solved, but {str(again[0].reason).rstrip('.')}. Correct "
            "--result or --outputs. To solve it again, name another --folder."
        )
    else:
        for run in store.runs:
            if run.number and (changed or run.is_unread):
                store.forget(run.number)


def _recovered(store: Store, program: Program, is_renewed: bool) -> Iterator[Run]:
    """Runs that could not be read, and those that an older release kept without their meshes."""
    has_mesh = not is_renewed and any(source.is_mesh for source in program.results.sources)
    for run in store.runs:
        if run.is_unread:
            yield program.read_again(run)
        elif has_mesh and run.y is not None and run.mesh is None:
            again = program.read_again(run)
            if again.y is not None and np.array_equal(again.y, run.y, equal_nan=True):
                yield again


def _reads_otherwise(program: Program, run: Run) -> bool:
    again = program.read_again(run)
    if again.y is None or run.y is None:  # which says nothing if its files were cleared away
        return program.has_results(run)
    return not np.array_equal(again.y.ravel(), run.y.ravel())


def _read_again(program: Program, runs: list[Run]) -> list[Run]:
    renewed = []
    for run in map(program.read_again, runs):
        if run.reason:
            raise FileFormatError(
                f"The runs cannot be kept, since run {run.number} does not give the new outputs: "
                f"{run.reason.rstrip('.')}. Give the old options, or another --folder."
            )
        renewed.append(run)
    if lacking := absent(renewed, program.results.names):
        raise FileFormatError(
            f"The runs cannot be kept, since none gives '{lacking[0]}'. Correct --outputs, or give "
            "another --folder."
        )
    return renewed

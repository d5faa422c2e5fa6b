"""The runs of a study, on disk from the moment that each ends.

Appending to an HDF5 file does not survive a kill. So each piece of news is a small atomic file
in a folder beside the checkpoint, and those are gathered into the checkpoint at the end.
"""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import FileFormatError
from surrogate.files.meshes.mesh import as_plain_data, from_plain_data
from surrogate.learning.bounds import Bounds
from surrogate.learning.run import Run
from surrogate.learning.runs import Runs
from surrogate.storage import hdf5
from surrogate.storage.atomic import locked

CONTENT = "learn checkpoint"


@final
@attrs.define(eq=False)
class Store:
    """The inputs that were planned, and the runs that have ended. Run k has `plan[k - 1]`."""

    file: Path | None
    names: tuple[str, ...] | None
    quantiles: Array  # of the bounds
    plan: Array  # (n, d)
    ended: dict[int, Run] = attrs.Factory(dict)
    origin: dict[str, str] = attrs.Factory(dict)  # what made the runs; empty from release 0.1.0
    discrete: dict[str, str] = attrs.Factory(dict)  # of the bounds
    goal: str = "None"  # that the waiting runs were planned for
    # Names the folder, so that a new study does not adopt the parts of a deleted one.
    study: str = attrs.Factory(lambda: uuid.uuid4().hex[:8])

    @classmethod
    def read(cls, file: Path) -> Self:
        saved = hdf5.read(file, CONTENT)
        try:
            runs = saved.pop("runs")
            store = cls(file, **saved)
            for run in runs:
                store.keep(_unpacked(run))
            if not store.study.isalnum() or store.plan.shape[1] != store.quantiles.shape[1]:
                raise ValueError("its parts do not fit together")
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise hdf5.damaged(file, error) from error
        store.read_parts()
        return store

    @property
    def folder(self) -> Path:
        assert self.file is not None
        return self.file.with_name(f"{self.file.name}.{self.study}.parts")

    @property
    def runs(self) -> list[Run]:
        return [self.ended[number] for number in sorted(self.ended)]

    def waiting(self) -> list[tuple[int, Array]]:
        """The number and the inputs of each run that is planned and has not ended."""
        return [(k, x) for k, x in enumerate(self.plan, 1) if k not in self.ended]

    def extend_plan(self, X: Array) -> None:
        self.plan = np.vstack([self.plan, X])
        self._write_part("plan", self.plan)

    def aim_at(self, goal: str) -> None:
        """Drop what was planned for another goal, from after the last run that has ended."""
        if goal != self.goal:
            self.goal, self.plan = goal, self.plan[: max(self.ended, default=0)]
            self._write_part("plan", self.plan)
            self.save()

    def add(self, run: Run) -> None:
        self.keep(run)
        self._write_part(f"run-{run.number}", _packed([run])[0])

    def keep(self, run: Run) -> None:
        """Until the next `save`. Runs on one mesh share it, in memory and in the file."""
        number = run.number
        assert number is not None
        if run.mesh:
            known = next((each.mesh for each in list(self.ended.values()) if each.mesh), None)
            run = attrs.evolve(run, mesh=known) if known and known.equals(run.mesh) else run
        self.ended[number] = run

    def forget(self, number: int) -> None:
        """Make a run wait again."""
        del self.ended[number]
        if self.file is not None:
            (self.folder / f"run-{number}.h5").unlink(missing_ok=True)

    def read_parts(self) -> None:
        for path in self.folder.glob("run-*.h5"):
            with suppress(FileNotFoundError):  # the study has just gathered it
                self.keep(_unpacked(hdf5.read(path, CONTENT)))
        with suppress(FileNotFoundError):
            self.plan = hdf5.read(self.folder / "plan.h5", CONTENT)

    def save(self) -> None:
        """Gather the runs into the checkpoint, and only once that is on disk delete their parts."""
        if self.file is None:
            return
        keys = ("names", "quantiles", "plan", "origin", "discrete", "goal", "study")
        saved = {key: getattr(self, key) for key in keys}
        hdf5.write(self.file, CONTENT, saved | {"runs": _packed(self.runs)})
        for part in self.folder.glob("run-*.h5"):
            part.unlink()

    def _write_part(self, name: str, value: Any) -> None:
        if self.file is not None:
            hdf5.write(self.folder / f"{name}.h5", CONTENT, value)


def _packed(runs: Sequence[Run]) -> tuple[Run, ...]:
    """With their meshes as plain data."""
    plain: dict[Any, Any] = {mesh: mesh and as_plain_data(mesh) for mesh in {r.mesh for r in runs}}
    return tuple(attrs.evolve(run, mesh=plain[run.mesh]) for run in runs)


def _unpacked(run: Any) -> Run:
    unpacked: Run = attrs.evolve(run, mesh=run.mesh and from_plain_data(run.mesh))
    return unpacked


@contextmanager
def storing(checkpoint: str | os.PathLike[str] | None, bounds: Bounds) -> Iterator[Store]:
    """Open or begin a study, and gather its runs into one file however the block ends."""
    # Resolved now, because solvers change the working directory.
    file = None if checkpoint is None else Path(checkpoint).resolve()
    store = Store(file, bounds.names, bounds.quantiles(), np.empty((0, len(bounds))))
    store.discrete = bounds.discrete()
    if file is None:
        yield store
        return
    if not file.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {checkpoint}: there is no folder {file.parent}.")
    refusal = f"Another process or thread is learning into {file}. Wait for it, or stop it."
    with locked(file.with_name(f".{file.name}.lock"), refusal):
        if file.exists() and file.stat().st_size and _resumable(saved := Store.read(file), store):
            store = saved
        store.folder.mkdir(exist_ok=True)
        store.save()  # which also puts the new folder's name on disk
        try:
            yield store
        finally:
            store.save()
            shutil.rmtree(store.folder, ignore_errors=True)


def _resumable(saved: Store, new: Store) -> bool:
    old, span = saved.quantiles, np.ptp(new.quantiles, axis=0)
    alike = saved.names == new.names and saved.discrete == new.discrete
    if (
        alike
        and old.shape == new.quantiles.shape
        and np.all(np.abs(old - new.quantiles) <= 1e-9 * span)
    ):
        return True
    if not saved.ended and not saved.folder.exists():
        return False  # nothing is lost by starting again
    names = saved.names or [f"x{number}" for number in range(1, old.shape[1] + 1)]
    ranges = (
        f"{n} {saved.discrete.get(n) or f'from {q[0]:g} by {q[4]:g} to {q[-1]:g}'}"
        for n, q in zip(names, old.T, strict=True)
    )
    raise FileFormatError(
        f"The checkpoint {saved.file} holds runs for other bounds: {', '.join(ranges)}. "
        "Give those bounds to resume it, or name another checkpoint."
    )


def read_runs(checkpoint: str | os.PathLike[str]) -> Runs:
    """The runs in a checkpoint of `learn`, also after a kill or while it is still going."""
    file = Path(checkpoint).resolve()
    while True:
        version, store = file.stat().st_mtime_ns, Store.read(file)
        if file.stat().st_mtime_ns == version:  # else it was gathered meanwhile, and its parts went
            return Runs.of(store.runs, store.names)

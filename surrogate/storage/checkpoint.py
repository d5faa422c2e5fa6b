"""The states of a fit's refinement loops, kept in one file so that a killed fit can resume."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.context import Memory
from surrogate.core.errors import FileFormatError
from surrogate.storage import hdf5
from surrogate.storage.flatten import flatten

WRITING_SHARE = 0.1  # of the time, at most, goes into writing


def fingerprint(job: object) -> str:
    """A digest of all that decides a fit: data, settings and seed."""
    data, arrays = flatten(job, "settings")
    digest = hashlib.sha256(json.dumps([data, [array.shape for array in arrays]]).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@final
class Checkpoint:
    """Values by path in the tree of components. A value replaces all that lie below it."""

    def __init__(self, file: str | os.PathLike[str], job: str) -> None:
        self._file, self._job = file, job
        self._entries: dict[tuple[str, ...], Any] = {}
        self._lock = threading.Lock()
        self._next_write = 0.0
        if Path(file).exists() and Path(file).stat().st_size:
            saved = hdf5.read(file, "checkpoint")
            try:
                other, finished, entries = saved["job"], saved["finished"], dict(saved["entries"])
            except (KeyError, TypeError, ValueError) as error:
                raise hdf5.damaged(file, error) from error
            if other == job:
                self._entries = entries
            elif entries and not finished:
                raise FileFormatError(
                    f"The checkpoint {file} holds an unfinished fit of other data or settings. "
                    "Repeat that fit to resume it, delete the file, or name another one."
                )

    def get(self, path: tuple[str, ...]) -> Any:
        return self._entries.get(path)

    def put(self, path: tuple[str, ...], value: object) -> None:
        with self._lock:
            kept = {p: v for p, v in self._entries.items() if p[: len(path)] != path}
            self._entries = kept | {path: value}
            if time.monotonic() >= self._next_write:
                self.write(finished=False)

    def write(self, *, finished: bool) -> None:
        began = time.monotonic()
        entries = tuple(self._entries.items())
        saved = {"job": self._job, "finished": finished, "entries": entries}
        hdf5.write(self._file, "checkpoint", saved)
        if entries:
            self._next_write = began + (time.monotonic() - began) / WRITING_SHARE


@final
@attrs.frozen
class Section:
    """A part of a checkpoint, for a further fit of other data."""

    whole: Memory
    name: str

    @classmethod
    def of(cls, whole: Memory, data: object) -> Self:
        return cls(whole, fingerprint(data))

    def get(self, path: tuple[str, ...]) -> Any:
        return self.whole.get((self.name, *path))

    def put(self, path: tuple[str, ...], value: object) -> None:
        self.whole.put((self.name, *path), value)


@contextmanager
def checkpointing(file: str | os.PathLike[str] | None, job: object) -> Iterator[Checkpoint | None]:
    """Open the checkpoint of `job`, and bring the file up to date however the block ends."""
    if file is None:
        yield None
        return
    checkpoint = Checkpoint(file, fingerprint(job))
    checkpoint.write(finished=False)  # a path that cannot be written fails now, not after the fit
    try:
        yield checkpoint
    except BaseException:
        with suppress(OSError, TypeError):  # the first error is the one to tell
            checkpoint.write(finished=False)
        raise
    checkpoint.write(finished=True)

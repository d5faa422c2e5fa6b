"""What a command may overwrite: only what the program made, and nobody has changed since.

A model says what it is in its header. Predictions, reports and logs are in formats that cannot,
and a table of true runs looks just like one of predictions. So a hidden file in their folder
lists the SHA-256 digest of each as it was written.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from surrogate.storage.atomic import replacing

LEDGER = ".surrogate-written"


def check_target(target: Path, *sources: Path | None) -> None:
    """Refuse a target that has no folder, is write-protected, or is a file that is being read."""
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {target}: there is no folder {target.parent}.")
    for source in filter(None, sources):
        if _same_file(target, source):
            raise FileExistsError(
                f"Writing {target} would overwrite {source}. Choose another name."
            )
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise FileExistsError(
            f"{target} is write-protected or no file, so it is not overwritten. "
            "Choose another name."
        )


def check_model_target(target: Path, *sources: Path | None) -> None:
    """As `check_target`. A model replaces only a model."""
    from surrogate.files.arrays import is_model

    check_target(target, *sources)
    if target.exists() and target.stat().st_size and not is_model(target):
        raise FileExistsError(
            f"{target} is not a model, so it is not overwritten. Choose another name."
        )


@contextmanager
def publishing(target: Path, *sources: Path | None, grows: bool = False) -> Iterator[Path]:
    """A path like `target` in a scratch folder, whose files then move beside `target`.

    So the rule also covers numbered files and those that a writer adds, such as XDMF's arrays.
    If any of them may not take its place, none does, and FileExistsError says why. A log
    `grows`: it may also replace any file that it continues.
    """
    check_target(target, *sources)
    scratch = None
    try:
        scratch = Path(mkdtemp(prefix=".partial-", dir=target.parent))
        yield scratch / target.name
        places = {draft: target.with_name(draft.name) for draft in sorted(scratch.iterdir())}
        for draft, place in places.items():
            check_target(place, *sources)
            _check_expendable(place, draft, grows)
        for draft, place in places.items():
            _enter_in_ledger(place, draft)
            with replacing(place) as beside:
                shutil.move(draft, beside)  # a link may lead to another file system
    except OSError as error:
        if ".partial-" not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)


def _check_expendable(place: Path, draft: Path, grows: bool) -> None:
    if not place.exists() or not (size := place.stat().st_size):
        return
    is_repeated = (grows or size == draft.stat().st_size) and _begins_with(draft, place)
    if not is_repeated and _entry(place, place) not in _ledger(place):
        raise FileExistsError(
            f"{place} is not a result that surrogate wrote here, or has been changed since, so it "
            "is not overwritten. Choose another name, or move or delete it."
        )


def _enter_in_ledger(place: Path, draft: Path) -> None:
    """Appending lets commands run side by side. A missing entry only ever causes a refusal."""
    if (entry := _entry(place, draft)) not in _ledger(place):
        with suppress(PermissionError), place.resolve().with_name(LEDGER).open("ab") as ledger:
            ledger.write(entry)


def _ledger(place: Path) -> bytes:
    try:
        return place.resolve().with_name(LEDGER).read_bytes()
    except (FileNotFoundError, PermissionError):
        return b""


def _entry(place: Path, content: Path) -> bytes:
    with content.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return os.fsencode(f"{digest}  {place.resolve().name}\n")


def _begins_with(whole: Path, start: Path) -> bool:
    with whole.open("rb") as new, start.open("rb") as old:
        return all(new.read(len(block)) == block for block in iter(lambda: old.read(1 << 20), b""))


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()

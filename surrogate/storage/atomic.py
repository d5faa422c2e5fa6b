"""Writing a file so that a crash, a full disk or a second writer leaves it whole."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path with the same suffix, which becomes `path` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    scratch = target.with_name(f".partial-{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
        sync_folder(target.parent)
    except (OSError, SystemError) as raised:
        # From Python 3.13, h5py's next call to a file that has failed gives a SystemError.
        error = raised.__cause__ if isinstance(raised, SystemError) else raised
        if not isinstance(error, OSError):
            raise
        if error.errno is None or error.filename not in (None, str(scratch)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Put a folder's entries on disk. Until then, a power cut can undo a rename in it."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folders
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):  # not on this system
            raise
    finally:
        os.close(descriptor)


@contextmanager
def locked(file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock file against other processes and threads, or raise OSError(refusal).

    The system lifts the lock even after a kill, so a file that is left behind does no harm.
    """
    while True:
        with file.open("ab") as lock:
            try:
                _lock(lock.fileno())
            except (BlockingIOError, PermissionError):
                raise OSError(refusal) from None
            except OSError:
                pass  # some clusters' file systems have no locks
            if not _is_at(file, lock.fileno()):  # the last holder has deleted it meanwhile
                continue
            try:
                yield
                return
            finally:
                with suppress(OSError):  # Windows deletes no open file
                    file.unlink()


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # lockf would let threads in


def _is_at(file: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(file.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False

"""The file format: a JSON manifest, and one flat dataset for all arrays of each number type.

Few datasets keep a tree of thousands of small arrays quick, and each has a checksum.
docs/file-format.md is the specification.
"""

import errno
import json
import math
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import FileFormatError, PluginError
from surrogate.storage.atomic import replacing
from surrogate.storage.flatten import flatten, rebuild

FORMAT_VERSION = 2
FORMAT = "surrogate"
SMALL_ARRAY = 1 << 16  # values: such arrays are joined and written in one call


def write(path: str | os.PathLike[str], content: str, tree: object) -> None:
    """Save `tree` atomically. `content` says what it is: "model", "checkpoint" and so on."""
    data, arrays = flatten(tree, content)
    pools: dict[str, list[NDArray[Any]]] = defaultdict(list)
    ends: dict[str, int] = defaultdict(int)
    places = []
    for array in arrays:
        order: Any = "F" if array.flags.fnc else "C"  # kept, since BLAS rounds by layout
        pool = array.dtype.name
        pools[pool].append(array.ravel(order).astype(pool, copy=False))
        places.append([pool, ends[pool], array.shape, order])
        ends[pool] += array.size
    manifest = json.dumps({"tree": data, "arrays": places}, separators=(",", ":")).encode()
    pools["manifest"].append(np.frombuffer(manifest, np.uint8))
    # Through a Python file, a full disk is an ordinary OSError. Version 1.8 checksums metadata.
    with (
        replacing(path) as scratch,
        scratch.open("wb+") as stream,
        h5py.File(stream, "w", libver=("v108", "v108")) as file,
    ):
        file.attrs["format"] = np.bytes_(FORMAT)
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["content"] = np.bytes_(content)
        for name, pieces in pools.items():
            _write_pool(file, name, pieces)


def _write_pool(file: Any, name: str, pieces: list[NDArray[Any]]) -> None:
    dataset = file.create_dataset(name, (sum(map(len, pieces)),), pieces[0].dtype)
    start = checksum = 0
    for piece in _joined(pieces):
        dataset[start : start + len(piece)] = piece
        start, checksum = start + len(piece), zlib.crc32(piece.data, checksum)
    dataset.attrs["crc32"] = checksum


def _joined(pieces: list[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    waiting = [pieces[0][:0]]
    for piece in pieces:
        if len(piece) < SMALL_ARRAY:
            waiting.append(piece)
        else:
            yield from (np.concatenate(waiting), piece)
            del waiting[1:]
    yield np.concatenate(waiting)


def read(path: str | os.PathLike[str], content: str) -> Any:
    """What `write` saved. The file is only read, and never more of it than is on disk."""
    with Path(path).open("rb") as stream, _refusing(path), h5py.File(stream, "r") as file:
        _check_header(file, path, content)
        datasets = {name: _plain_dataset(file, name) for name in file}
        if sum(dataset.nbytes for dataset in datasets.values()) > os.fstat(stream.fileno()).st_size:
            raise ValueError("it declares more data than it holds")
        pools = {name: _read_pool(dataset) for name, dataset in datasets.items()}
        manifest = json.loads(pools["manifest"].tobytes())
        arrays = [
            pools[pool][start : start + math.prod(shape)].reshape(shape, order=order)
            for pool, start, shape, order in manifest["arrays"]
        ]
        return rebuild(manifest["tree"], arrays)


@contextmanager
def _refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except FileFormatError:
        raise
    except PluginError as error:
        raise PluginError(f"Cannot read {path}. {error}") from error
    except Exception as error:
        check_unlocked(path)  # a file that is still being written looks damaged
        raise damaged(path, error) from error


def check_unlocked(path: str | os.PathLike[str]) -> None:
    """Raise `BlockingIOError` if a program has this HDF5 file open for writing."""
    try:
        h5py.File(path, "r").close()
    except OSError as error:
        if "unable to lock file" in str(error) or "already open for write" in str(error):
            cause = "The file is locked by a program that writes it. Close it there, or wait"
            raise BlockingIOError(errno.EAGAIN, cause, os.fspath(path)) from error


def damaged(path: object, cause: object) -> FileFormatError:
    """The error for a file that cannot be what it claims."""
    return FileFormatError(
        f"{path} is damaged, cut off or not a surrogate file ({cause}). "
        "Restore it from a copy, or make it again."
    )


def _check_header(file: Any, path: object, content: str) -> None:
    if file.attrs.get("format") != FORMAT.encode():
        raise FileFormatError(
            f"{path} is an HDF5 file, but not one that surrogate wrote. Give a {content} file."
        )
    version = int(file.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade surrogate."
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    if (found := file.attrs["content"].decode()) != content:
        raise FileFormatError(f"{path} is a {found} file. Give a {content} file.")


def _plain_dataset(file: Any, name: str) -> Any:
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"'{name}' is a link")
    dataset = file[name]
    if dataset.is_virtual or dataset.external:
        raise ValueError(f"'{name}' is stored in another file")
    if dataset.chunks or dataset.ndim != 1 or dataset.dtype.kind not in "biufc":
        raise ValueError(f"'{name}' is not a flat, uncompressed list of numbers")
    return dataset


def _read_pool(dataset: Any) -> NDArray[Any]:
    pool: NDArray[Any] = dataset[...]
    if zlib.crc32(pool.data) != dataset.attrs["crc32"]:
        raise ValueError(f"'{dataset.name[1:]}' fails its checksum")
    return pool

"""Writing tables, a chunk of rows at a time, so that a file is either whole or not there."""

import errno
import io
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import require
from surrogate.files.cells import as_text
from surrogate.files.table import is_text
from surrogate.files.views import scalar_columns, scalar_names
from surrogate.storage.atomic import replacing

Chunk: TypeAlias = Mapping[str, NDArray[Any]]
SHEET_ROWS, SHEET_COLUMNS = 2**20, 2**14  # Excel's limits


def write_table(path: Path, chunks: Iterable[Chunk]) -> None:
    """Write chunks of named columns or fields in the format that the suffix stands for."""
    with replacing(path) as scratch:
        WRITERS[path.suffix.lower()](scratch, chunks)


def write_csv(
    file: TextIO, chunks: Iterable[Chunk], separator: str = ",", decimal: str = "."
) -> None:
    """A header, then every digit of every number."""
    for number, chunk in enumerate(chunks):
        if number == 0:
            names = (scalar_names(name, values.shape[1:]) for name, values in chunk.items())
            titles = (_quoted(title, separator) for title in chain.from_iterable(names))
            file.write(separator.join(titles) + "\n")
        columns = [_cells(values, separator, decimal) for values in chunk.values()]
        file.writelines(separator.join(row) + "\n" for row in zip(*columns, strict=True))


def _cells(values: NDArray[Any], separator: str, decimal: str) -> Iterable[str]:
    """The text of each row. Joining it here takes half the time of the csv module."""
    if is_text(values):
        return map(cache(partial(_quoted, separator=separator)), values.tolist())
    plain = _complex if values.dtype.kind == "c" else repr

    def marked(value: Any) -> str:
        text = plain(value).replace(".", decimal)
        return f'"{text}"' if separator == decimal else text

    spell = plain if decimal == "." else marked
    if values.ndim == 1:
        return map(spell, values.tolist())
    return (separator.join(map(spell, row.ravel().tolist())) for row in values)


def _complex(value: Any) -> str:
    return "nan" if np.isnan(value) else f"{value.real!r}{value.imag:+}j"


def _quoted(text: str, separator: str) -> str:
    """A cell as RFC 4180 has it, which no spreadsheet splits and no reader takes for a comment."""
    text = as_text(text)
    plain = text and not set(text) & {separator, *',;\t"\r\n'} and text[0] not in "#%!/"
    return text if plain else '"' + text.replace('"', '""') + '"'


def _write_text(path: Path, chunks: Iterable[Chunk], separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, chunks, separator)


def _write_hdf5(path: Path, chunks: Iterable[Chunk]) -> None:
    # HDF5 crashes if the disk fills while it closes a dataset. Through a Python file and with no
    # cache of chunks, that happens in the write, as an ordinary OSError.
    with (
        path.open("wb+") as stream,
        h5py.File(stream, "w", track_order=True, rdcc_nbytes=0) as file,
    ):
        for chunk in chunks:
            for title, values in chunk.items():
                name, shape, text = title.replace("/", "_"), values.shape[1:], is_text(values)
                if name not in file:
                    kind = h5py.string_dtype() if text else values.dtype
                    block = (min(len(values), max(2**17 // values[:1].size, 1)), *shape)
                    file.create_dataset(
                        name, (0, *shape), kind, maxshape=(None, *shape), chunks=block
                    )
                dataset = file[name]
                dataset.resize(len(dataset) + len(values), axis=0)
                dataset[-len(values) :] = values.astype(object) if text else values


def _write_parquet(path: Path, chunks: Iterable[Chunk]) -> None:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            if any(values.dtype.kind == "c" for values in chunk.values()):
                raise ValueError("Parquet cannot hold complex numbers. Write .npz or .h5.")
            table = arrow.table({name: part[:] for name, part in scalar_columns(chunk).items()})
            if writer is None:
                opened = parquet.ParquetWriter(path, table.schema, use_dictionary=False)
                writer = stack.enter_context(opened)
            writer.write_table(table)


def _write_workbook(path: Path, chunks: Iterable[Chunk]) -> None:
    openpyxl = require("openpyxl", "tables")
    book = openpyxl.Workbook(write_only=True)
    sheet, rows = book.create_sheet("Predictions"), 1

    def cell(value: Any) -> Any:
        """Left to itself, openpyxl would take =1+1 for a formula, and write only 16 digits."""
        if isinstance(value, complex):
            value = _complex(value)
        is_number = not isinstance(value, str) and math.isfinite(value)
        text = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub(" ", str(value))
        made = openpyxl.cell.WriteOnlyCell(sheet, repr(value + 0) if is_number else text)
        made.data_type = "n" if is_number else "s"
        return made

    with _as_os_errors(), closing(sheet):  # else a refusal leaves its scratch file open
        for number, chunk in enumerate(chunks):
            columns = {name: part[:].tolist() for name, part in scalar_columns(chunk).items()}
            rows += len(next(iter(columns.values())))
            if rows > SHEET_ROWS or len(columns) > SHEET_COLUMNS:
                raise ValueError(
                    f"A sheet holds at most {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. "
                    "Write .csv, .parquet or .h5."
                )
            for row in chain([columns] * (number == 0), zip(*columns.values(), strict=True)):
                sheet.append(list(map(cell, row)))
    packed = io.BytesIO()  # openpyxl does not close its archive when the disk is full
    book.save(packed)
    path.write_bytes(packed.getbuffer())


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Where lxml is installed, openpyxl writes with it, and a full disk is its "IO_ENOSPC"."""
    try:
        yield
    except Exception as error:
        if (code := getattr(errno, str(error).removeprefix("IO_") or "?", None)) is None:
            raise
        raise OSError(code, os.strerror(code)) from error


def _gather(chunks: Iterable[Chunk]) -> dict[str, NDArray[Any]]:
    parts = list(chunks)
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {name: array.astype(str) if is_text(array) else array for name, array in arrays.items()}


def _write_npz(path: Path, chunks: Iterable[Chunk]) -> None:
    with zipfile.ZipFile(path, "w") as archive:  # np.savez cannot name an array "file"
        for name, array in _gather(chunks).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _write_matlab(path: Path, chunks: Iterable[Chunk]) -> None:
    from scipy.io import savemat

    arrays = _gather(chunks)
    names = [re.sub(r"^(?=[\d_])", "x", re.sub(r"\W", "_", n, flags=re.ASCII)) for n in arrays]
    if len(set(names)) < len(names):
        raise ValueError("MATLAB could not tell these columns' names apart. Write .csv or .h5.")
    savemat(path, dict(zip(names, arrays.values(), strict=True)), False, oned_as="column")


TABLE_WRITERS: dict[str, Callable[[Path, Iterable[Chunk]], None]] = {
    ".csv": partial(_write_text, separator=","),
    ".tsv": partial(_write_text, separator="\t"),
    ".txt": partial(_write_text, separator="\t"),
    ".dat": partial(_write_text, separator=" "),
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
ARRAY_WRITERS = {
    ".npz": _write_npz,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".mat": _write_matlab,
}
WRITERS = TABLE_WRITERS | ARRAY_WRITERS

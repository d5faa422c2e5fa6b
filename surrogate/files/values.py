"""A table's columns as numbers or as categories, with errors that name the cell."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from surrogate.core.arrays import Indices
from surrogate.core.wording import listed
from surrogate.encoding.snapshots import blanked
from surrogate.files.cells import is_number, is_word, key, label, number
from surrogate.files.table import Column, Table, chunks, is_text, width
from surrogate.files.views import Mapped, read_rows

_QUANTITY = re.compile(r"[~<>≈$€£]?\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*([^\d\s_:/-][^_]{0,9}|\[.*\])")
_FLAGS = {"false": 0.0, "true": 1.0}  # words in text files, and numbers in the others


def numbers(table: Table, name: str, remedy: str = "") -> Column:
    """The column as numbers. A word among them is an error."""
    column = table.columns[name]
    if not is_text(column):
        return column
    cells = [cell.strip() for cell in column[:].flat]
    flags = all(cell.lower() in _FLAGS for cell in set(cells))
    values = {cell: _FLAGS[cell.lower()] if flags else number(cell) for cell in set(cells)}
    if None not in values.values():
        return np.array([values[cell] for cell in cells]).reshape(column.shape)
    strays = [row for row, cell in enumerate(cells) if values[cell] is None]
    if (row := next((row for row in strays if is_word(cells[row])), None)) is None:
        raise ValueError(
            f"{table.place(strays[0], name)}: '{cells[strays[0]]}' has a decimal comma, where "
            "other numbers have a point. Write them alike."
        )
    raise ValueError(
        f"{table.place(row // width([column]), name)}: '{cells[row][:60]}' is not a number. "
        f"Correct it{remedy}."
    )


def looks_numeric(cells: Sequence[str]) -> bool:
    """Whether text is meant as numbers: some of it is, or most is like '12 mm'."""
    distinct = set(cells)
    quantities = sum(_QUANTITY.fullmatch(cell) is not None for cell in distinct)
    return any(map(is_number, distinct)) or 2 * quantities > len(distinct)


def find_labels(column: Column) -> dict[str, int]:
    """The categories in a column, in order, and the first row of each."""
    firsts: dict[object, int] = {}
    for rows in chunks(column.shape[0]):
        values = column[rows].tolist()
        firsts = dict(zip(values[::-1], range(rows.stop - 1, -1, -1), strict=False)) | firsts
    found = {label(value): row for value, row in sorted(firsts.items(), key=lambda f: -f[1])}
    return dict(sorted(found.items()))


def label_numbers(table: Table, name: str, labels: Sequence[str]) -> Column:
    """Each row's place among the model's `labels`, whatever its case and padding."""
    places = {key(text): place for place, text in enumerate(labels)}
    if set(places) <= set(_FLAGS):
        places |= {label(_FLAGS[word]): place for word, place in places.items()}
    places |= {label(text): place for place, text in enumerate(labels)}
    codes = {}
    for text, row in find_labels(table.columns[name]).items():
        codes[text] = places.get(text, places.get(key(text)))
        if codes[text] is None:
            raise ValueError(
                f"{table.place(row, name)}: the model has not seen '{text}'. It knows "
                f"{listed(labels)}."
            )
    return coded(table.columns[name], codes)


def coded(column: Column, codes: Mapping[str, int | None]) -> Column:
    """A column of categories as their numbers, with NaN for any other label."""
    places = np.empty(column.shape, dtype=np.float32)
    for rows in chunks(len(places)):
        cells = column[rows].tolist()
        known = {cell: codes.get(label(cell)) for cell in set(cells)}
        places[rows] = list(map(known.get, cells))
    return places


def without_marks(columns: Mapping[str, Column], marks: Sequence[float]) -> dict[str, Column]:
    """The same columns, `blanked` as they are read."""
    return {
        name: Mapped(
            column, lambda values: blanked(values, marks), np.result_type(column.dtype, 1.0)
        )
        if len(marks)
        else column
        for name, column in columns.items()
    }


def rows_without(quantifier: Callable[..., Any], columns: Sequence[Column]) -> Indices:
    """The rows that do not have `np.all`, or `np.any`, of their values finite."""
    found = []
    for rows in chunks(columns[0].shape[0], width(columns)):
        finite = (np.isfinite(block).reshape(len(block), -1) for block in read_rows(columns, rows))
        sound = quantifier([quantifier(each, axis=1) for each in finite], axis=0)
        found.append(rows.start + np.flatnonzero(~sound))
    return np.concatenate(found)


def check_filled(
    table: Table, columns: Mapping[str, Column], skipped: Indices, remedy: str = ""
) -> None:
    """Refuse a gap in these columns, unless its row is left out anyway."""
    if len(rows := np.setdiff1d(rows_without(np.all, list(columns.values())), skipped)):
        row = int(rows[0])
        name = next(n for n, c in columns.items() if not np.isfinite(c[row : row + 1]).all())
        raise ValueError(
            f"{table.place(row, name)}: the value is missing or infinite. Fill it in, or delete "
            f"the row{remedy}."
        )

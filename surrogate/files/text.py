"""CSV and other text tables, as spreadsheets and solvers write them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import attrs
import numpy as np
from charset_normalizer import from_path

from surrogate.core.errors import FileFormatError
from surrogate.core.wording import counted, listed
from surrogate.files import ansys, comsol
from surrogate.files.cells import SPREADSHEET_ERROR, is_number, is_word
from surrogate.files.grid import (
    HEAD_ROWS,
    Heading,
    Row,
    find_heading,
    is_summary,
    is_units,
    tabulate,
)
from surrogate.files.table import Table, warn

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # UTF-16 and 32 need a byte-order mark
SPACES = " "
_COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})(#+|%|//|!|```|sep=.$)")
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_GAP = re.compile(r"\s{2,}|\t")  # between titles that have spaces in them
_BRACKETS = str.maketrans("()", "  ")


def read_text(path: Path, decimal: str | None = None) -> Table:
    """Read a table whose separator, header and decimal mark are found from its contents."""
    lines = _lines(path)
    if comsol.is_nodal_export(lines):
        return comsol.read(str(path), lines)
    if ansys.is_log(lines):
        lines, aliases = ansys.last_block(str(path), lines)
        return attrs.evolve(_parse(str(path), lines, decimal), aliases=aliases)
    return _parse(str(path), lines, decimal)


def _lines(path: Path) -> list[str]:
    # Judged by one character, the first encoding that fits wins: a table is not prose.
    decoded = from_path(
        path, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=ENCODINGS
    ).best()
    if decoded is None:
        raise FileFormatError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    text = str(decoded).replace("\0", "").rstrip("\x1a")  # what old programs pad and end with
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _parse(source: str, lines: list[str], decimal: str | None) -> Table:
    try:
        separator = _separator(lines)
        head = list(islice(_rows(lines, separator), HEAD_ROWS))
        heading = find_heading(source, head, partial(_commented_header, lines, separator))
        if separator == SPACES and heading.width > head[-1].reach:
            heading = _aligned(heading, lines, head)
        if len(head) == HEAD_ROWS and decimal != ",":
            table = _plain_table(source, heading, lines, separator, head[-20:])
            if table is not None:
                return table
        rows = list(_rows(lines, separator))
        _check_quotes(source, rows, separator, heading.width)
        _warn_of_commented_runs(source, lines, separator, heading)
        return tabulate(source, heading, rows, decimal)
    except csv.Error as error:
        raise FileFormatError(f"{source} is not a text table: {error}.") from error


def _check_quotes(source: str, rows: Iterable[Row], separator: str, width: int) -> None:
    """A cell may span lines, but a quotation mark that is left open swallows the next runs."""
    for row in rows:
        for cell in row.cells:
            if "\n" in cell and _runs_among(cell.split("\n")[1:], separator, width):
                raise FileFormatError(
                    f"{source}, row {row.line}: a quotation mark is not closed. Remove it."
                )


def _warn_of_commented_runs(
    source: str, lines: Sequence[str], separator: str, heading: Heading
) -> None:
    """A run that is called #12 or //server/case looks like a comment."""
    comments = [line[m.end() :] if (m := _COMMENT.match(line)) else "" for line in lines]
    if runs := _runs_among(comments, separator, heading.width):
        warn(
            f"{source}: passing over {counted(len(runs), 'row')} marked as comments "
            f"({listed(runs, 10)}). To use such a run, put its first cell in quotes."
        )


def _runs_among(lines: Sequence[str], separator: str, width: int) -> list[int]:
    """The numbers of the lines that have a cell for each column, and mostly numbers."""
    rows = (Row(n, _cells(line, separator)) for n, line in enumerate(lines, 1) if line)
    full = (row for row in rows if len(row.cells) == width)
    return [row.line for row in full if 2 * sum(map(is_number, row.cells)) > width]


def _cells(line: str, separator: str) -> list[str]:
    return next(_rows([line], separator), Row(0, [])).cells


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are neither comments nor empty."""
    kept = ("" if _COMMENT.match(line) else line for line in lines)
    split = _spaced(kept) if separator == SPACES else _delimited(kept, separator)
    return (row for row in split if any(row.cells))


def _spaced(lines: Iterable[str]) -> Iterator[Row]:
    return (Row(number, _words(line)) for number, line in enumerate(lines, 1))


def _delimited(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    start = 1
    for cells in reader:
        yield Row(start, [cell.strip() for cell in cells])
        start = reader.line_num + 1


def _words(line: str) -> list[str]:
    if "(" in line and all(map(is_number, numbers := line.translate(_BRACKETS).split())):
        return numbers  # OpenFOAM puts brackets around vectors
    if line.startswith('("'):  # and Fluent around the header
        line = line.strip().removeprefix("(").removesuffix(")")
    return [quoted or bare for quoted, bare in _WORD.findall(line)]


def _separator(lines: Sequence[str]) -> str:
    """The first that splits most rows, and leaves no cell with several numbers in it."""
    sample = list(islice((s for s in lines if s.strip() and not _COMMENT.match(s)), HEAD_ROWS))
    title, *values = [line.strip() for line in sample] or [""]
    if values and is_word(title) and not set(title) & set(";\t|,") and _lone_numbers(values):
        return ";"  # a single column, in which any comma is a decimal mark
    for separator in (";", "\t", "|", ",", SPACES):
        try:
            rows = list(_rows(sample[-20:], separator))
        except csv.Error:  # it left a long line in one piece
            continue
        rows = [row for row in rows if row.has_numbers] or rows
        clean = [row for row in rows if len(row.cells) > 1 and not any(map(_crowded, row.cells))]
        if 2 * len(clean) > len(rows) and (
            any(row.has_numbers for row in clean) or not any(map(is_number, _words(sample[-1])))
        ):
            return separator
    return ","


def _lone_numbers(lines: Iterable[str]) -> bool:
    return all(is_number(line) and " " not in line for line in lines)


def _crowded(cell: str) -> bool:
    words = _words(cell)
    return len(words) > 1 and all(map(is_number, words)) and not is_number(cell)


def _commented_header(
    lines: Sequence[str], separator: str, first_line: int, width: int
) -> list[str] | None:
    """The nearest comment above the runs that has a title for each column, units apart."""
    comments = [line[m.end() :] for line in lines[: first_line - 1] if (m := _COMMENT.match(line))]
    found = []
    for comment in [text for text in reversed(comments) if text.strip(" \t-=")][:3]:
        row = Row(0, _cells(comment, separator))
        for titles in (row.cells[: row.reach], _GAP.split(comment.strip())):
            if len(titles) == width and not all(map(is_number, titles)):
                found.append(titles)
    return min(found, key=is_units, default=None)


def _aligned(heading: Heading, lines: Sequence[str], head: Sequence[Row]) -> Heading:
    """A header with more words than columns may be aligned by wider gaps."""
    line = next((lines[row.line - 1] for row in head if row.cells == heading.titles), "")
    titles = _GAP.split(line.strip())
    fits = len(titles) == head[-1].reach > 1
    return Heading(titles, len(titles), heading.first_line) if fits else heading


def _plain_table(
    source: str, heading: Heading, lines: list[str], separator: str, examples: Sequence[Row]
) -> Table | None:
    """A long table of plain numbers and labels, read five times as fast; None for any other."""
    by_column = zip(*(row.cells for row in examples), strict=False)
    kinds = [float if any(map(is_number, cells)) else object for cells in by_column]
    if len(kinds) != heading.width or float not in kinds:
        return None
    body = lines[heading.first_line - 1 :]
    while not body[-1].strip():
        body.pop()
    if separator != SPACES:
        body = [_fill_gaps(line, separator) for line in body]
    try:
        records = np.loadtxt(
            body,
            dtype=[("", kind) for kind in kinds],
            delimiter=None if separator == SPACES else separator,
            comments=None,
            quotechar='"',
        )
    except ValueError:
        return None
    columns = dict(zip(heading.names, (records[f] for f in records.dtype.names or ()), strict=True))
    for name, column in columns.items():
        if column.dtype == object:
            column = columns[name] = np.array([cell.strip() for cell in column], dtype=object)
            if any(
                cell in ("", "nan") or is_number(cell) or _COMMENT.match(cell)
                for cell in set(column)
            ):
                return None
    if len(records) != len(body) or is_summary(Row(0, _cells(body[-1], separator))):
        return None
    numbers = range(heading.first_line, heading.first_line + len(body))
    return Table(source, columns, numbers, titled=heading.titles is not None)


def _fill_gaps(line: str, separator: str) -> str:
    """Failed runs leave empty cells, which NumPy refuses."""
    if not (line.endswith(separator) or 2 * separator in line):
        return line
    gap = rf'"[^"]*"|(?<=[{separator}])(?=[{separator}]|$)'
    return re.sub(gap, lambda match: match[0] or "nan", line)

"""CSV and other text tables, as spreadsheets and solvers write them.

NumPy parses a table of plain numbers and labels. The `csv` module splits any other into cells.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import attrs
import numpy as np
from charset_normalizer import from_path

from surrogate.core.errors import FileFormatError
from surrogate.core.wording import counted, listed
from surrogate.files import ansys, comsol, openfoam
from surrogate.files.cells import SPREADSHEET_ERROR, is_number, is_word
from surrogate.files.grid import HEAD_ROWS, Header, Row, summary_title, tabulate
from surrogate.files.header import find_header
from surrogate.files.table import Table, warn

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # UTF-16 and 32 need a byte-order mark
SPACES = " "
_COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})(#+|%|//|!|```|sep=.$|\x1a)")
_WORD = re.compile(r'^\s*\((?=")|(?<=")\)\s*$|"([^"]*)"|(\S+)')  # Fluent brackets its header
_GAP = re.compile(r"\s{2,}|\t")  # between titles that have spaces in them


def read_text(path: Path, decimal: str | None = None) -> Table:
    """Read a table whose separator, header and decimal mark are found from its contents."""
    # These settings take the first encoding that fits: a table is not prose.
    text = from_path(path, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=ENCODINGS).best()
    if text is None:
        raise FileFormatError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    source, lines = str(path), str(text).splitlines()
    if comsol.is_nodal_export(lines):
        return comsol.read(source, lines)
    lines, aliases = ansys.last_block(source, lines) if ansys.is_log(lines) else (lines, {})
    try:
        return attrs.evolve(_parse(source, openfoam.flattened(lines), decimal), aliases=aliases)
    except csv.Error as error:
        raise FileFormatError(f"{source} is not a text table: {error}.") from error


def _parse(source: str, lines: list[str], decimal: str | None) -> Table:
    separator = _separator(lines)
    head = list(islice(_rows(lines, separator), HEAD_ROWS))
    header = find_header(source, head, _other_readings(lines, separator))
    is_long = len(head) == HEAD_ROWS and head[-1].has_numbers and decimal != ","
    if is_long and (table := _plain_table(source, header, lines, separator, head[-1])):
        _warn_of_commented_runs(source, lines[: header.first_line], separator, header)
        return table
    rows = list(_rows(lines, separator))
    for row in rows:  # a cell may span lines, but an open quotation mark swallows the next runs
        for line in "".join(row.cells).splitlines()[1:]:
            if _is_run(line, separator, header.width):
                raise FileFormatError(
                    f"{source}, row {row.line}: a quotation mark is not closed. Remove it."
                )
    _warn_of_commented_runs(source, lines, separator, header)
    return tabulate(source, header, rows, decimal, separator)


def _plain_table(
    source: str, header: Header, lines: list[str], separator: str, example: Row
) -> Table | None:
    """The table, if each line is a run that has numbers and labels where `example` has."""
    body, gap = lines[header.first_line - 1 :], 2 * separator
    while not body[-1].strip():
        body.pop()
    kinds = [("", object if is_word(cell) else float) for cell in example.cells]
    if len(kinds) != header.width or summary_title(_cells(body[-1], separator)):
        return None
    if separator != SPACES:  # failed runs leave empty cells, which NumPy refuses
        empty = re.compile(rf'"[^"]*"|(?<=[{separator}])(?![^{separator}])')
        body = [
            empty.sub(lambda quoted: quoted[0] or "nan", line)
            if line.endswith(separator) or gap in line
            else line
            for line in body
        ]
    try:
        delimiter = None if separator == SPACES else separator
        records = np.loadtxt(body, kinds, comments=None, delimiter=delimiter, quotechar='"')
    except ValueError:
        return None
    columns = [records[name] for name in records.dtype.names or ()]
    labels = {cell.strip() for column in columns if column.dtype == object for cell in set(column)}
    if len(records) < len(body) or any(not is_word(s) or _COMMENT.match(s) for s in labels):
        return None
    columns = [np.frompyfunc(str.strip, 1, 1)(c) if c.dtype == object else c for c in columns]
    numbers = range(header.first_line, header.first_line + len(body))
    named = dict(zip(header.names, columns, strict=True))
    return Table(source, named, numbers, bool(header.titles), separator=separator, decimal=".")


def _separator(lines: Sequence[str]) -> str:
    """The first that splits most rows, and leaves no cell with several numbers in it."""
    sample = list(islice((s for s in lines if s.strip() and not _COMMENT.match(s)), HEAD_ROWS))
    title, *values = [line.strip() for line in sample] or [""]
    alone = values and all(is_number(line) and SPACES not in line for line in values)
    if alone and is_word(title) and not set(title) & set(";\t|,"):
        return ";"  # a single column, in which any comma is a decimal mark
    for separator in (";", "\t", "|", ",", SPACES):
        rows = [Row(0, _cells(line, separator)) for line in sample[-20:]]
        rows = [row for row in rows if row.has_numbers] or rows
        clean = [row for row in rows if len(row.cells) > 1 and not any(map(_crowded, row.cells))]
        if 2 * len(clean) > len(rows) and (
            any(row.has_numbers for row in clean) or not any(map(is_number, sample[-1].split()))
        ):
            return separator
    return ","


def _crowded(cell: str) -> bool:
    return len(words := cell.split()) > 1 and all(map(is_number, words)) and not is_number(cell)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are neither comments nor empty."""
    kept = ("" if _COMMENT.match(line) else f"{line}\n" for line in lines)
    if separator == SPACES:
        rows = (Row(number, _cells(line, SPACES)) for number, line in enumerate(kept, 1))
        yield from (row for row in rows if any(row.cells))
        return
    reader, start = csv.reader(kept, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(start, cells)
        start = reader.line_num + 1


def _cells(line: str, separator: str) -> list[str]:
    """One line on its own."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(None if separator == SPACES else separator)]
    if separator == SPACES:
        return [word[1] or word[2] or "" for word in _WORD.finditer(line) if word.lastindex]
    try:
        return next(_rows([line], separator), Row(0, [])).cells
    except csv.Error:  # a wrong separator leaves a long line in one piece
        return [line]


def _other_readings(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """What else could be the header: comments, and lines cut at their wider gaps."""
    for number, line in enumerate(lines, 1):
        if mark := _COMMENT.match(line):
            yield Row(number, _cells(line[mark.end() :], separator), commented=True)
            yield Row(number, _GAP.split(line[mark.end() :].strip()), commented=True)
        elif separator == SPACES:
            yield Row(number, _GAP.split(line.strip()))


def _warn_of_commented_runs(source: str, lines: list[str], separator: str, header: Header) -> None:
    """A run that is called #12 or //server/case looks like a comment."""
    comments = {n: s[m.end() :] for n, s in enumerate(lines, 1) if (m := _COMMENT.match(s))}
    comments.pop(header.line, None)
    if runs := [n for n, line in comments.items() if _is_run(line, separator, header.width)]:
        warn(
            f"{source}: passing over {counted(len(runs), 'row')} marked as comments "
            f"({listed(runs, 10)}). To use such a run, put its first cell in quotes."
        )


def _is_run(line: str, separator: str, width: int) -> bool:
    """Whether it has a cell for each column, and mostly numbers."""
    cells = _cells(line, separator)
    return len(cells) == width and 2 * sum(map(is_number, cells)) > width

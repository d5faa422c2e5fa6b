"""Finding the table among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import FileFormatError
from surrogate.core.wording import counted, listed
from surrogate.files import cells
from surrogate.files.cells import is_number, is_word, key
from surrogate.files.table import Table, warn

HEAD_ROWS = 200  # the layout is judged from these
_UNIT = re.compile(
    r"|-+|1|[\[(].*[\])]|.*[/^°²³%].*|[kMGmµμnc]?(m|s|g|N|Pa|J|W|Hz|V|A|Nm)|K|C|deg|rad|bar|rpm"
    r"|psi|ksi|in|inch|ft|lb[fms]?|min|h|dB|deg ?[CF]|degrees?|sec|[kM]?N[ .*·-]?m{1,2}|kts?|knots"
)
_AVERAGE = re.compile(
    r"mean|average|avg|median|sum|total|std( ?dev)?|standard deviation|mittelwert"
)
_SUMMARY = re.compile(rf"{_AVERAGE.pattern}|min(imum)?|max(imum)?|count|range|[27]5%|50%")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """How many cells there are up to the last one that is filled."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


@final
@attrs.frozen
class Heading:
    """The titles of the columns, if there are any, and the line where the runs begin."""

    titles: list[str] | None
    width: int
    first_line: int

    @property
    def names(self) -> list[str]:
        """The titles, made distinct. A column without one is named by its place."""
        titles = [cells.tidy(title) for title in self.titles or [""] * self.width]
        nameless = "column{}" if self.titles is None else "unnamed{}"
        names = [title or nameless.format(i) for i, title in enumerate(titles, 1)]
        counts = Counter(names)
        return [n if counts[n] == 1 else f"{n} (column {i})" for i, n in enumerate(names, 1)]


def find_heading(
    source: str, rows: Sequence[Row], commented: Callable[[int, int], list[str] | None] | None
) -> Heading:
    """Tell the header from titles above it, units below it, and the runs.

    `commented(line, width)` gives the header from the comments above `line`, if one is there.
    """
    if not rows:
        raise FileFormatError(f"{source} holds no table: it is empty, or all comments.")
    body = [row for row in rows if row.has_numbers][-20:] or list(rows[1:])
    if not body:
        raise FileFormatError(f"{source} has a header and no rows under it.")
    width = Counter(row.reach for row in reversed(body)).most_common(1)[0][0]
    body = [row for row in body if row.reach == width]
    numeric = {i for i in range(width) if 2 * sum(is_number(r.cells[i]) for r in body) >= len(body)}
    cells_in_body = ((i, row.cells[i]) for row in body for i in range(width) if i not in numeric)
    labels = {(i, cell) for i, cell in cells_in_body if is_word(cell)}

    def is_run(row: Row) -> bool:
        if row.reach < width:
            return False
        if row != rows[0] and any((i, cell) in labels for i, cell in enumerate(row.cells)):
            return True
        values = [row.cells[i] for i in numeric]
        return any(map(is_number, values)) and not any(map(is_word, values))

    start = next((i for i, row in enumerate(rows) if is_run(row)), 1)
    above, first = rows[:start], rows[start]
    wide = [row for row in above if row.reach >= width]
    if not wide and commented and (titles := commented(first.line, width)):
        return Heading(titles, len(titles), next(r.line for r in rows if r.has_numbers))
    if not wide:
        return _without_header(source, rows, start, width)
    wordy = [row for row in wide if not row.has_numbers] or wide[:1]
    header = wordy[-1]
    if len(wordy) > 1 and is_units(header.cells):
        header = wordy[-2]
    earlier = [r.line for r in above if r.line < header.line and _only_numbers(r)]
    if earlier:
        warn(f"{source}: passing over the numbers above the header, in row {listed(earlier, 10)}.")
    below = [row for row in rows if row.line > header.line]
    if below[0].line < first.line and is_units(below[0].cells):
        below = below[1:]
    return Heading(header.cells[: header.reach], header.reach, below[0].line)


def _only_numbers(row: Row) -> bool:
    return sum(map(is_number, row.cells)) > 1 and not any(map(is_word, row.cells[1:]))


def is_units(row: Sequence[str]) -> bool:
    numbers = set(filter(is_number, row))
    if numbers - {"1"} or (numbers and not any(map(is_word, row))):
        return False
    return 2 * sum(_UNIT.fullmatch(cell) is not None for cell in row) > len(row)


def _without_header(source: str, rows: Sequence[Row], start: int, width: int) -> Heading:
    first = rows[start]
    places = [cell for cell in first.cells if cell]
    if len(places) > 1 and places == [str(i) for i in range(len(places))] and rows[start + 1 :]:
        warn(f"Row {first.line} of {source} counts 0, 1, ...: it is taken for the header.")
        return Heading(first.cells[:width], width, rows[start + 1].line)
    if start and not rows[start - 1].has_numbers:
        header = rows[start - 1]
        raise FileFormatError(
            f"{source}: row {header.line} names {counted(header.reach, 'column')}, but row "
            f"{first.line} has {width} values. Name every column; with decimal commas, separate "
            "the values by semicolons."
        )
    warn(
        f"{source} has no header that names its {counted(width, 'column')}, so they are called "
        "column1, column2, ..."
    )
    return Heading(None, width, rows[0].line)


def tabulate(source: str, heading: Heading, rows: Sequence[Row], decimal: str | None) -> Table:
    """The table of the rows under `heading`. A header that is repeated is passed over."""
    width = heading.width
    rows = [r for r in rows if r.line >= heading.first_line and r.cells[:width] != heading.titles]
    rows = _without_summary(source, rows)
    for row in rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise FileFormatError(
                f"{source}, row {row.line} has {counted(row.reach, 'value')}, but the table has "
                f"{counted(width, 'column')}. Each run needs one row, with a cell for each column."
            )
    texts = dict(zip(heading.names, zip(*(r.cells for r in rows), strict=False), strict=False))
    table = Table(source, {}, [row.line for row in rows], titled=heading.titles is not None)
    return attrs.evolve(table, columns=_convert(table, texts, decimal))


def is_summary(row: Row) -> bool:
    return _SUMMARY.fullmatch(_title(row)) is not None


def _title(row: Row) -> str:
    return key(next(filter(None, row.cells), "")).rstrip(":")


def _without_summary(source: str, rows: list[Row]) -> list[Row]:
    """Sheets often end in rows of means and totals. Min and max alone may be load cases."""
    titles = list(map(_title, takewhile(is_summary, reversed(rows))))
    runs, summary = rows[: len(rows) - len(titles)], rows[len(rows) - len(titles) :]
    if not any(map(_AVERAGE.fullmatch, titles)) or len(set(titles)) < len(titles):
        return rows
    if not runs or not set(titles).isdisjoint(map(_title, runs)):
        return rows
    lines = listed(row.line for row in summary)
    warn(f"{source}: passing over the summary in row {lines} ({listed(titles[::-1])}).")
    return runs


def _convert(
    table: Table, texts: Mapping[str, Sequence[str]], decimal: str | None
) -> dict[str, NDArray[Any]]:
    """Numbers where a whole column reads as such, else text."""
    plain = {name: cells.plain_numbers(column) for name, column in texts.items()}
    if decimal != "," and all(values is not None for values in plain.values()):
        return plain  # type: ignore[return-value]
    proven = {name: cells.decimal_marks(column[:HEAD_ROWS]) for name, column in texts.items()}
    in_file = set().union(*proven.values())
    columns = {}
    for name, column in texts.items():
        marks = {decimal} if decimal else proven[name] or in_file
        mark = min(marks) if len(marks) == 1 else _open_mark(table, name, column, "," in marks)
        if mark == "." and (values := plain[name]) is not None:
            columns[name] = values
            continue
        numbers = {cell: cells.number(cell, mark) for cell in set(column)}
        if None in numbers.values():
            columns[name] = np.array(column, dtype=object)
        else:
            columns[name] = np.array([numbers[cell] for cell in column])
    return columns


def _open_mark(table: Table, name: str, column: Sequence[str], commas_seen: bool) -> str:
    """The decimal mark of a column that its first rows and its neighbours leave open."""
    if proven := cells.decimal_marks(column):
        return "." if "." in proven else ","
    for row, cell in enumerate(column):
        if ("," in cell or (commas_seen and "." in cell)) and is_number(cell):
            raise FileFormatError(
                f"{table.place(row, name)}: the mark in '{cell}' could be for decimals or for "
                "thousands. Give --decimal comma or --decimal point."
            )
    return "."

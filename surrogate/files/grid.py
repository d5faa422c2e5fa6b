"""From the cells of a text file or a sheet to a table."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import attrs
import numpy as np

from surrogate.core.errors import FileFormatError
from surrogate.core.wording import counted, listed
from surrogate.files.cells import decimal_mark, is_number, key, parse_column, tidy
from surrogate.files.table import NoRowsError, Table, warn

HEAD_ROWS = 200  # the layout is judged from these
_AVERAGE = re.compile(
    r"mean|average|avg|median|sum|total|std( ?dev)?|standard deviation|mittelwert"
)
_SUMMARY = re.compile(rf"{_AVERAGE.pattern}|min(imum)?|max(imum)?|count|range|[27]5%|50%")


class Row(NamedTuple):
    line: int
    cells: list[str]
    commented: bool = False

    @property
    def reach(self) -> int:
        """How many cells there are up to the last one that is filled."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


class Header(NamedTuple):
    titles: list[str]  # none, if the file does not name its columns
    width: int
    line: int
    first_line: int  # of the runs

    @property
    def names(self) -> list[str]:
        """The titles, made distinct. A column without one is named by its place."""
        names = [tidy(title) or f"unnamed{i}" for i, title in enumerate(self.titles, 1)]
        counts = Counter(names)
        names = [n if counts[n] == 1 else f"{n} (column {i})" for i, n in enumerate(names, 1)]
        return names or [f"column{i + 1}" for i in range(self.width)]


def tabulate(
    source: str,
    header: Header,
    rows: Sequence[Row],
    decimal: str | None,
    separator: str | None = None,
) -> Table:
    """The table of the rows under `header`. A header that is repeated is passed over."""
    width = header.width
    rows = [r for r in rows if r.line >= header.first_line and r.cells[:width] != header.titles]
    rows = _without_summary(source, rows)
    for row in rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise FileFormatError(
                f"{source}, row {row.line} has {counted(row.reach, 'value')}, but the table has "
                f"{counted(width, 'column')}. Each run needs one row, with a cell for each column."
            )
    table = Table(
        source, {}, [row.line for row in rows], titled=bool(header.titles), separator=separator
    )
    if not rows:
        error = NoRowsError(f"{source} has a header and no rows under it.")
        error.table = attrs.evolve(table, columns=dict.fromkeys(header.names, np.empty(0)))
        raise error
    texts = dict(zip(header.names, zip(*(r.cells for r in rows), strict=False), strict=False))
    marks = {name: decimal or decimal_mark(cells) for name, cells in texts.items()}
    in_file = set(filter(None, marks.values()))
    columns = {
        name: parse_column(cells, marks[name] or _open_mark(table, name, cells, in_file))
        for name, cells in texts.items()
    }
    return attrs.evolve(table, columns=columns, decimal=max(in_file, default=None))


def _open_mark(table: Table, name: str, cells: Sequence[str], in_file: set[str]) -> str:
    """The decimal mark of a column that proves none: that of the others, or else a point."""
    if len(in_file) == 1:
        return min(in_file)
    for row, cell in enumerate(cells):
        if ("," in cell or (in_file and "." in cell)) and is_number(cell):
            raise FileFormatError(
                f"{table.place(row, name)}: the mark in '{cell}' could be for decimals or for "
                "thousands. Give --decimal comma or --decimal point."
            )
    return "."


def summary_title(cells: Sequence[str]) -> str | None:
    """The title of a row such as "Mean" or "Total:"; None for any other row."""
    title = key(next(filter(None, cells), "")).rstrip(":")
    return title if _SUMMARY.fullmatch(title) else None


def _without_summary(source: str, rows: list[Row]) -> list[Row]:
    """Sheets often end in rows of means and totals. Min and max alone may be load cases."""
    titles = [str(t) for t in takewhile(bool, (summary_title(r.cells) for r in reversed(rows)))]
    runs = rows[: len(rows) - len(titles)]
    if not runs or not any(map(_AVERAGE.fullmatch, titles)) or len(set(titles)) < len(titles):
        return rows
    if any(summary_title(row.cells) in titles for row in runs):
        return rows
    lines = listed(row.line for row in rows[len(runs) :])
    warn(f"{source}: passing over the summary in row {lines} ({listed(titles[::-1])}).")
    return runs

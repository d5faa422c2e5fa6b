"""Excel workbooks."""

import warnings
from pathlib import Path
from typing import Any

from surrogate.core.errors import FileFormatError, require
from surrogate.core.wording import listed
from surrogate.files.cells import decimal_mark, key
from surrogate.files.grid import HEAD_ROWS, Row, tabulate
from surrogate.files.header import find_header
from surrogate.files.table import Table, warn


def read_workbook(path: Path, sheet: str | None = None, decimal: str | None = None) -> Table:
    """Read the named sheet, or else the first that holds numbers. Formulas give their results."""
    openpyxl = require("openpyxl", "tables")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        titles = [title for title in sheets if sheet is None or key(title) == key(sheet)]
        if not titles:
            raise FileFormatError(f"{path} has no sheet '{sheet}'. Its sheets: {listed(sheets)}.")
        grids = {title: _rows(sheets[title], decimal) for title in titles}
    tables = [title for title in titles if any(r.has_numbers for r in grids[title][0])] or titles
    if len(tables) > 1:
        warn(f"Reading the sheet '{tables[0]}' of {path}. --sheet chooses among {listed(tables)}.")
    rows, decimal = grids[tables[0]]
    return tabulate(str(path), find_header(str(path), rows[:HEAD_ROWS]), rows, decimal)


def _rows(sheet: Any, decimal: str | None) -> tuple[list[Row], str]:
    """The filled rows as text, from the first filled column on, and the decimal mark in it."""
    sheet.reset_dimensions()  # the size that a file states is often wrong
    values = list(enumerate(sheet.iter_rows(values_only=True), 1))
    typed = (cell for _, cells in values[:HEAD_ROWS] for cell in cells if isinstance(cell, str))
    decimal = decimal or decimal_mark(typed) or "."
    rows = [Row(line, [_text(value, decimal) for value in cells]) for line, cells in values]
    rows = [row for row in rows if any(row.cells) and not row.cells[0].startswith("# ")]
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    width = max((row.reach for row in rows), default=0)
    return [Row(row.line, (row.cells + [""] * width)[margin:width]) for row in rows], decimal


def _text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else str(value).strip()

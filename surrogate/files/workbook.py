"""Excel workbooks."""

import warnings
from pathlib import Path
from typing import Any

from surrogate.errors import FileFormatError, require
from surrogate.files.cells import key
from surrogate.files.grid import HEAD_ROWS, Row, find_heading, tabulate
from surrogate.files.table import Table, listing, warn


def read_workbook(path: Path, sheet: str | None = None, decimal: str = ".") -> Table:
    """Read the named sheet, or else the first that holds numbers. Formulas give their results."""
    openpyxl = require("openpyxl", "tables")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        titles = [title for title in sheets if sheet is None or key(title) == key(sheet)]
        if not titles:
            raise FileFormatError(f"{path} has no sheet '{sheet}'. Its sheets: {listing(sheets)}.")
        grids = {title: _rows(sheets[title], decimal) for title in titles}
    tables = [title for title in titles if any(row.has_numbers for row in grids[title])] or titles
    if len(tables) > 1:
        warn(f"Reading the sheet '{tables[0]}' of {path}. --sheet chooses among {listing(tables)}.")
    rows = grids[tables[0]]
    return tabulate(str(path), find_heading(str(path), rows[:HEAD_ROWS], None), rows, decimal)


def _rows(sheet: Any, decimal: str) -> list[Row]:
    """The filled rows, from the first filled column on and all of one length."""
    sheet.reset_dimensions()  # the size that a file states is often wrong
    values = enumerate(sheet.iter_rows(values_only=True), 1)
    rows = [Row(line, [_text(value, decimal) for value in cells]) for line, cells in values]
    rows = [row for row in rows if any(row.cells) and not row.cells[0].startswith("# ")]
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    width = max((row.reach for row in rows), default=0)
    return [Row(row.line, (row.cells + [""] * width)[margin:width]) for row in rows]


def _text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else str(value).strip()

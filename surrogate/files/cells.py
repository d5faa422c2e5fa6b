"""Numbers and names as people and their programs spell them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]{3,}[!?])")  # such as #DIV/0! and #NAME?
_MISSING = {"", "-", "--", "nan", "na", "n/a", "null", "none", "<na>", "-nan(ind)"}
_MISSING |= {sign + text for sign in ("", "-") for text in ("1.#qnan", "1.#ind", "1.#inf")}  # MSVC
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SYMBOLS = str.maketrans({"−": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "d": "e", "D": "e"})
_THOUSANDS = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}([ '{other}]\d{{3}})+([{decimal}]\d*)?")
    for decimal, other in (".,", ",.")
}
_BARE_EXPONENT = re.compile(r"([-+]?\d*\.\d+)([-+]\d{3})")  # Fortran drops the letter past 1E99
_COMPLEX = re.compile(r"\(?(.*\d[-+].*\d)[ij]\)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def key(name: str) -> str:
    """What is left of a name when case, padding and the way of typing it are ignored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def as_text(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula. `tidy` undoes it."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def tidy(text: str) -> str:
    """A name or a label without its padding."""
    text = unicodedata.normalize("NFC", text).strip("\0").strip()
    return text[1:] if text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS) else text


def label(value: object) -> str:
    """The name of a category, such that 304, 304.0 and "304" are the same one."""
    text = tidy(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    if re.fullmatch(r"-?\d+\.0*", text):
        return text.partition(".")[0]
    return text


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING or SPREADSHEET_ERROR.fullmatch(cell) is not None


def spelled(name: str, names: Collection[str]) -> str | None:
    """That one of the names or, failing it, the first with the same `key`."""
    return name if name in names else next((n for n in names if key(n) == key(name)), None)


def number(cell: str, decimal: str = ".") -> complex | None:
    """The value of a cell, correctly rounded: NaN if it is missing, None if it is a word."""
    if is_missing(cell):
        return np.nan
    text = unicodedata.normalize("NFKC", cell).translate(_SYMBOLS)
    if _THOUSANDS[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    if "_" in text or text.endswith(",") or (decimal == "," and "." in text):
        return None
    text = text.replace(decimal, ".")
    with suppress(ValueError):
        return float(text)
    if match := _BARE_EXPONENT.fullmatch(text):
        return float("e".join(match.groups()))
    with suppress(ValueError):
        if match := _COMPLEX.fullmatch(text.replace(" ", "")):
            return complex(match[1] + "j")
    return None


def is_number(cell: str) -> bool:
    """Whether it is one with either decimal mark."""
    return not is_missing(cell) and any(number(cell, mark) is not None for mark in ".,")


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_number(cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The first that a cell proves: 1,5 proves a comma, while 1,500 proves neither mark."""
    for cell in cells:
        if ("." in cell or "," in cell) and not _EITHER_WAY.fullmatch(cell):
            marks = [mark for mark in ".," if number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def parse_column(cells: Sequence[str], decimal: str) -> NDArray[Any]:
    """Numbers if all the cells read as such, else text."""
    joined = "".join(cells)
    if "_" not in joined and (decimal == "." or "." not in joined):  # NumPy reads 1_2 as 12
        with suppress(ValueError):
            return np.array([cell.replace(decimal, ".") or "nan" for cell in cells], dtype=float)
    numbers = {cell: number(cell, decimal) for cell in set(cells)}
    if None in numbers.values():
        return np.array(cells, dtype=object)
    return np.array([numbers[cell] for cell in cells])

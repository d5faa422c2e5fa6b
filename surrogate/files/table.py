"""Runs as any reader returns them: named columns of equal length."""

import difflib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from math import prod
from typing import Any, Protocol, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import FileFormatError, SurrogateWarning
from surrogate.core.wording import listed
from surrogate.files.cells import key

CHUNK_VALUES = 2**21


class Column(Protocol):
    """An array with one entry for each run, which may stay on disk until it is sliced."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> NDArray[Any]: ...


@final
@attrs.frozen(eq=False)
class Table:
    """Columns of numbers or text, each (n,), or of whole fields, each (n, ...).

    A column with a word among its numbers is text here. That is an error only if it is used.
    """

    source: str
    columns: Mapping[str, Column]
    lines: Sequence[int] | None = None  # where each row stands in a text file or a sheet
    titled: bool = True  # False if the file does not name its columns
    aliases: Mapping[str, str] = attrs.Factory(dict)  # other names of the columns
    inputs: tuple[str, ...] = ()  # where the file itself tells inputs from outputs
    outputs: tuple[str, ...] = ()
    separator: str | None = None  # of a text file
    decimal: str | None = None  # the mark that its cells show; a point if they show both

    def __len__(self) -> int:
        return next(iter(self.columns.values())).shape[0]

    def find(self, name: str) -> str | None:
        """The column of that name, whatever its case and padding."""
        if name in self.columns:
            return name
        found = self._spellings.get(key(name), [])
        if len(set(found)) > 1:
            raise ValueError(
                f"In {self.source}, '{name}' could be any of {listed(found)}. Match its case."
            )
        return found[0] if found else None

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for spelling, column in [*self.aliases.items(), *((name, name) for name in self.columns)]:
            spellings.setdefault(key(spelling), []).append(column)
        return spellings

    def name(self, name: str) -> str:
        """As `find`, for a column that has to be there."""
        if (found := self.find(name)) is not None:
            return found
        close = difflib.get_close_matches(name, list(self.columns), 1)
        guess = f" Did you mean '{close[0]}'?" if close else ""
        raise ValueError(
            f"{self.source} has no column '{name}'.{guess} Its columns: {listed(self.columns, 24)}."
        )

    def select(self, requests: Iterable[str]) -> list[str]:
        """Columns from comma-separated names, patterns (`p_*`) and ranges (`P7..P12`)."""
        chosen: list[str] = []
        for request in requests:
            for part in [request] if self.find(request) else filter(None, request.split(",")):
                chosen += self._expand(part.strip())
        return list(dict.fromkeys(chosen))

    def _expand(self, part: str) -> list[str]:
        if (found := self.find(part)) is not None:
            return [found]
        names = list(self.columns)
        if ".." in part:
            first, last = sorted(names.index(self.name(end)) for end in part.split("..", 1))
            return names[first : last + 1]
        return [name for name in names if fnmatchcase(key(name), key(part))] or [self.name(part)]

    def place(self, row: int, name: str) -> str:
        """Where a cell is, as the user would look for it."""
        return f"{self.source}, row {self.line(row)}, column '{name}'"

    def line(self, row: int) -> int:
        return row + 1 if self.lines is None else self.lines[row]


class NoRowsError(FileFormatError):
    """A header stands alone. For a study that has yet to begin, its empty `table` will do."""

    table: Table


def is_text(column: Column) -> bool:
    return column.dtype.kind in "OSUT"


def chunks(rows: int, width: int = 1) -> Iterator[slice]:
    """Slices of rows that hold a bounded number of values."""
    step = max(CHUNK_VALUES // max(width, 8), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def width(columns: Iterable[Column]) -> int:
    """How many values a row of these columns holds."""
    return sum(prod(column.shape[1:]) for column in columns)


def warn(message: str) -> None:
    warnings.warn(message, SurrogateWarning, stacklevel=2)

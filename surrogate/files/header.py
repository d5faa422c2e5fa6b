"""Telling a table's header from the titles and remarks around it, its units, and its runs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from surrogate.core.errors import FileFormatError
from surrogate.core.wording import counted, listed
from surrogate.files.cells import is_number, is_word
from surrogate.files.grid import Header, Row
from surrogate.files.table import warn

_UNIT = re.compile(
    r"|-+|1|[\[(].*[\])]|.*[/^°²³%].*|[kMGmµμnc]?(m|s|g|N|Pa|J|W|Hz|V|A|Nm)|K|C|deg|rad|bar|rpm"
    r"|psi|ksi|in|inch|ft|lb[fms]?|min|h|dB|deg ?[CF]|degrees?|sec|[kM]?N[ .*·-]?m{1,2}|kts?|knots"
)
_LINK = re.compile(r"is|are|was|were|of|the|for|with|and|in|on|at|to|from|=")


def find_header(source: str, rows: Sequence[Row], others: Iterable[Row] = ()) -> Header:
    """The likeliest row above the first run. Equally likely ones are named in a warning.

    `others` are comments and other ways to cut the rows, in order of their lines.
    """
    if len(rows) == 1 and not rows[0].has_numbers:
        (row,) = rows
        return Header(row.cells[: row.reach], row.reach, row.line, row.line + 1)
    start, width = _first_run(source, rows)
    first = rows[start]
    others = takewhile(lambda row: row.line < first.line, others)
    fitting = [row for row in others if row.reach == width and any(map(is_word, row.cells))]
    # A row with more titles than a run has cells is a candidate only for want of a later one.
    wide = [row for row in rows[:start] if row.reach >= width]
    candidates = [row for row in wide if row.reach <= len(first.cells)]
    candidates += [row for row in fitting if not (row.commented and _is_prose(row))]
    if wide and all(row.line < wide[-1].line for row in candidates):
        candidates.append(wide[-1])
    if not candidates:
        return _without_header(source, rows, start, width)

    header = min(candidates, key=_unlikeliness)
    rivals = {row.line for row in candidates if _rivals(row, header)}
    if rivals:
        warn(
            f"{source}: taking row {header.line} for the header, though row "
            f"{listed(sorted(rivals))} could be it too. Delete the one that is not."
        )
    if earlier := [row.line for row in rows if row.line < header.line and _only_numbers(row)]:
        warn(f"{source}: passing over the numbers above the header, in row {listed(earlier, 10)}.")
    below = [row for row in rows if row.line > header.line]
    if header.commented:
        below = [row for row in below if row.has_numbers or row is first]
    elif below[0] is not first and (_is_units(below[0]) or _is_prose(below[0])):
        below = below[1:]
    return Header(header.cells[: header.reach], header.reach, header.line, below[0].line)


def _first_run(source: str, rows: Sequence[Row]) -> tuple[int, int]:
    """The place of the first row that looks like the last ones, and their width."""
    if not rows:
        raise FileFormatError(f"{source} holds no table: it is empty, or all comments.")
    body = [row for row in rows if row.has_numbers][-20:] or list(rows[1:])
    width = Counter(row.reach for row in reversed(body)).most_common(1)[0][0]
    columns = list(zip(*(row.cells[:width] for row in body if row.reach == width), strict=True))
    numeric = {i for i, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) >= len(cells)}
    labels = {(i, s) for i in set(range(width)) - numeric for s in columns[i] if is_word(s)}

    def is_run(row: Row) -> bool:
        if row is not rows[0] and not labels.isdisjoint(enumerate(row.cells)):
            return True
        values = [row.cells[i] for i in numeric]
        return any(map(is_number, values)) and not any(map(is_word, values))

    return next((i for i, r in enumerate(rows) if r.reach >= width and is_run(r)), 1), width


def _unlikeliness(row: Row) -> tuple[bool, bool, bool, bool, int]:
    """Of rows of words the lowest is the header; of rows with numbers, the rest are failed runs."""
    is_odd = _is_prose(row) or is_number(row.cells[0])
    place = row.line if row.has_numbers else -row.line
    return is_odd, row.commented, row.has_numbers, _is_units(row), place


def _rivals(row: Row, header: Row) -> bool:
    """Whether only its place speaks against `row` as the header."""
    titles = row.cells[: row.reach]
    if titles == header.cells[: header.reach] or row.line == header.line or not all(titles):
        return False
    if row.commented > header.commented and row.line < header.line:
        return False
    symbols = all(len(title) == 1 and title.isalpha() for title in titles)  # m, g and V, say
    return all(map(is_word, titles)) and not _is_prose(row) and (symbols or not _is_units(row))


def _is_prose(row: Row) -> bool:
    """Whether its cells are the words of a phrase, as in "mesh is coarse" or "Mesh: coarse"."""
    words = row.cells[: row.reach]
    return any(map(_LINK.fullmatch, words[1:-1])) or any(w.endswith(":") for w in words[:-1])


def _is_units(row: Row) -> bool:
    numbers = set(filter(is_number, row.cells))
    if numbers - {"1"} or (numbers and not any(map(is_word, row.cells))):
        return False
    return 2 * sum(_UNIT.fullmatch(cell) is not None for cell in row.cells) > len(row.cells)


def _only_numbers(row: Row) -> bool:
    return sum(map(is_number, row.cells)) > 1 and not any(map(is_word, row.cells[1:]))


def _without_header(source: str, rows: Sequence[Row], start: int, width: int) -> Header:
    first = rows[start]
    places = [cell for cell in first.cells if cell]
    if len(places) > 1 and places == [str(i) for i in range(len(places))] and rows[start + 1 :]:
        warn(f"Row {first.line} of {source} counts 0, 1, ...: it is taken for the header.")
        return Header(first.cells[:width], width, first.line, rows[start + 1].line)
    if start and not (above := rows[start - 1]).has_numbers:
        raise FileFormatError(
            f"{source}: row {above.line} names {counted(above.reach, 'column')}, but row "
            f"{first.line} has {width} values. Name every column; with decimal commas, separate "
            "the values by semicolons."
        )
    warn(
        f"{source} has no header that names its {counted(width, 'column')}, so they are called "
        "column1, column2, ..."
    )
    return Header([], width, 0, rows[0].line)

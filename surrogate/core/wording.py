"""Phrases that messages and descriptions share."""

from collections.abc import Iterable, Sequence


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message or a description, cut short after the first `most`."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned(grid: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, from the cells of each row."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in grid]

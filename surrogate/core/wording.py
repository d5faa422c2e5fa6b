"""Phrases that messages and descriptions share."""

from collections.abc import Sequence


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names for a message or a description, cut short after the first `most`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more

"""`{name}` and `{name:.6e}` in a command and its templates, which are bytes in any encoding."""

import re
from collections.abc import Collection, Iterable, Mapping
from os import fsdecode, fsencode

from surrogate.files.table import warn
from surrogate.learning.rounding import spelled

_BRACES = re.compile(rb"(?<!\$)\{([^{}\r\n]+)\}")  # ${name} belongs to scripts and decks
_NUMBER_FORMAT = re.compile(  # but not {a:1} or {a:0.5}, which may be a script's dict
    r"[<>^]?[-+ ]?#?\d*(d|(\.\d+)?[eEfFgG])|\.\d+|[<>^]?(1[6-9]|[2-9]\d)"
)
_CODE = re.compile(r"""\w\s+\w|[;="'$]|:\s""")  # as in {print a}, {nu 1e-5;} or {"a": 1}


def fill(text: bytes, values: Mapping[str, float | str]) -> bytes:
    """Braces that are no placeholder stay as they are."""

    def filled(match: re.Match[bytes]) -> bytes:
        if (placeholder := _parse(fsdecode(match[1]), values)) is None:
            return match[0]
        value, spec = values[placeholder[0]], placeholder[1]
        if isinstance(value, str):
            return match[0] if spec else fsencode(value)
        return (spelled(value, spec) if spec or isinstance(value, float) else str(value)).encode()

    return _BRACES.sub(filled, text)


def formats(texts: Iterable[tuple[str, bytes]], names: Collection[str]) -> dict[str, set[str]]:
    """The formats in which each input is written, with "" for a plain placeholder.

    Each text comes with its title, by which braces are named that mention an input and cannot
    be filled: in an error if their format is wrong, else in a warning, since they may be code.
    """
    found: dict[str, set[str]] = {}
    for title, text in texts:
        for content in dict.fromkeys(map(fsdecode, _BRACES.findall(text))):
            if placeholder := _parse(content, names):
                found.setdefault(placeholder[0], set()).add(placeholder[1])
            elif name := _mentioned(content, names):
                message = (
                    f"{{{content}}} in {title} mentions the input '{name}', but cannot be filled. "
                    f"Write {{{name}}}, or a format like {{{name}:.6e}}."
                )
                if content.startswith(f"{name}:"):
                    raise ValueError(f"{message} If it is no placeholder, put a space after ':'.")
                warn(message)
    return found


def _parse(content: str, names: Collection[str]) -> tuple[str, str] | None:
    """The name and the format."""
    if content in names:
        return content, ""
    name, _, spec = content.rpartition(":")
    return (name, spec) if name in names and _NUMBER_FORMAT.fullmatch(spec) else None


def _mentioned(content: str, names: Collection[str]) -> str | None:
    if _CODE.search(content):
        return None
    for name in names:
        misspelt = content.strip().casefold() == name.casefold()
        if misspelt or re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", content):
            return name
    return None

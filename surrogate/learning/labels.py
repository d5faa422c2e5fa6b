"""Finding `name = value` in what a program printed."""

import re
from itertools import takewhile
from typing import final

import attrs

from surrogate.core.wording import listed
from surrogate.files.cells import number

_COMPOUND = re.compile(r"[\w)\]]([-+.\\]|\s*[/*^]\s*)$")  # lift/drag, lift / drag, lift-to-drag
_BOUNDARY = re.compile(r"[,;:=|\t>(\[\]]|\s{2}")
_VALUE = r"[ \t]*[=:][ \t]*((?:[^\s;,]|,(?=\d))+)"  # a comma before a digit is part of it
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@final
@attrs.frozen
class Labelled:
    """The value that was taken for a name, and where it stood."""

    label: str
    words: tuple[str, ...]  # each that followed the label; the last is taken
    line: int
    quote: str  # of that line
    rivals: tuple[str, ...]  # other labels that end in the name
    doubts: tuple[str, ...]  # why it may not be the value that the user means

    @property
    def value(self) -> complex | None:
        """None for a word, or Fortran's ****."""
        return number(self.words[-1])


def find_labelled(text: str, name: str) -> Labelled | None:
    """The last value whose whole label is `name`; or else of the one label like "final name"."""
    found: dict[str, list[re.Match[str]]] = {}
    for match in re.finditer(rf"(?<![\w.]){re.escape(name)}{_VALUE}", text):
        before = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        if not _COMPOUND.search(before):
            found.setdefault(" ".join([*_last_words(before), name]), []).append(match)
    if name not in found and len(found) > 1:
        raise ValueError(
            f"'{name}' is ambiguous: it could be {listed(map(repr, found))}. "
            "Give the whole label in --outputs"
        )
    label = name if name in found else next(iter(found), None)
    if label is None:
        return None
    words = [_unwrapped(match[1]) for match in found[label]]
    if _EITHER_MARK.fullmatch(words[-1]):
        raise ValueError(f"the comma in '{label} = {words[-1]}' could be a decimal mark or not")
    doubts = []
    if label != name:
        doubts.append(f"No label is just '{name}', so '{label}' is taken for it.")
    if len(set(words)) > 1:
        doubts.append(
            f"'{label}' is ambiguous: it appears {len(words):,} times, with values from "
            f"{words[0]} to {words[-1]}. The last is taken."
        )
    line = text.count("\n", 0, found[label][-1].start())
    rivals = tuple(other for other in found if other != label)
    quote = text.split("\n")[line].strip()
    return Labelled(label, tuple(words), line + 1, quote, rivals, tuple(doubts))


def _last_words(text: str) -> list[str]:
    """Those after the last punctuation or number."""
    words = reversed(_BOUNDARY.split(text)[-1].split())
    taken = list(takewhile(lambda word: word[0].isalpha() or word in "+-", words))
    return " ".join(reversed(taken)).lstrip("+- ").split()


def _unwrapped(word: str) -> str:
    return word if word.startswith("(") else word.rstrip(".)]}")

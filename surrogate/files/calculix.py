"""The tables that CalculiX prints in its `.dat` file."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.wording import listed
from surrogate.files.cells import number, spelled
from surrogate.files.meshes.choices import choose_steps, parse_step
from surrogate.files.meshes.frames import MeshError

TIME = "time"
_PRINTED = (
    r"^ *(?P<title>[a-z][a-z -]*?) *(?:\((?P<parts>[^)]*)\).*?)? ?for "
    r"(?:set (?P<set>\S+)|all contact elements) and time +(?P<time>\S+) *$"
)
_HEADING = re.compile(rf"{_PRINTED}|^ *(?P<spaced>(?:[A-Z] +){{8,}}[A-Z])\b.*$", re.MULTILINE)
_ROW = re.compile(r"^ *(?:[-+\d*]|NaN|Infinity).*$", re.MULTILINE)
_LEADING_NUMBERS = re.compile(r"^(?: *\d+(?= ))*")  # of a node, a mode, or an element and its point
_BUCKLING = "BUCKLINGFACTOROUTPUT"
_BY_MODE: dict[str, dict[str, int | slice]] = {
    "EIGENVALUEOUTPUT": {"eigenvalue": 0, "frequency": -2},
    "PARTICIPATIONFACTORS": {"participation_factor": slice(None)},
    "EFFECTIVEMODALMASS": {"effective_mass": slice(None)},
    _BUCKLING: {"buckling_factor": 0},
}
_MODE_SHAPES = ("EIGENVALUENUMBER", "IMAGINARYPART")


class _Printed(NamedTuple):
    """What a *NODE PRINT or *EL PRINT gives at one time."""

    name: str
    parts: list[str]
    time: float
    body: str
    is_base_state: bool = False  # of a buckling step, which is no increment


def is_calculix(text: str) -> bool:
    return any(h["time"] or _spaced(h) in _BY_MODE for h in _HEADING.finditer(text))


@final
@attrs.frozen
class Tables:
    """Outputs by name: frequency, frequency_2, TIP_displacements, TIP_displacements_vy, time."""

    text: str
    step: str | None = None  # as for mesh files; "all" puts the times on the first axis

    def find(self, request: str) -> str | None:
        return spelled(request, self._names)

    def read(self, requests: Sequence[str]) -> dict[str, NDArray[Any]]:
        if not self.text.rstrip(" ").endswith("\n"):
            raise ValueError("it breaks off within a line")
        lacking = [name for name in requests if not self.find(name)]
        if lacking or not requests:
            wanted = f"it has no '{lacking[0]}'" if lacking else "say with --outputs what to take"
            raise ValueError(f"{wanted}. Its outputs: {self.offer()}")
        names = [str(self.find(request)) for request in requests]
        histories = [self._histories[self._names[n][0]] for n in names if self._is_printed(n)]
        times = self._times(histories or list(self._histories.values()))
        return {
            request: np.squeeze(np.array(times) if name == TIME else self._values(name, times))
            for request, name in zip(requests, names, strict=True)
        }

    def offer(self) -> str:
        """Each table's name, and that of one part of it."""
        parts = {table: name for name, (table, _) in self._names.items()}
        return listed((t if t == p else f"{t} (or a part, like {p})" for t, p in parts.items()), 24)

    def _is_printed(self, name: str) -> bool:
        return self._names[name][0] in self._histories

    def _times(self, histories: Sequence[dict[float, list[_Printed]]]) -> list[float]:
        times = sorted({time for history in histories for time in history})
        try:
            steps = choose_steps(times, parse_step(self.step or "last")) if times else []
        except MeshError as error:
            raise ValueError(str(error)) from None
        return [times[step] for step in steps]

    def _values(self, name: str, times: Sequence[float]) -> NDArray[Any]:
        table, part = self._names[name]
        if table in self._modes:
            return np.asarray(self._modes[table][part])
        history, is_harmonic = self._histories[table], "F O R   F R E Q U E N C Y" in self.text
        if lacking := [time for time in times if time not in history]:
            raise ValueError(f"{table} is not printed at t={lacking[0]:g}. Choose with --step")
        steps = []
        for *earlier, last in map(history.__getitem__, times):  # steps may share a time
            values = _numbers(last.body)
            steps.append(
                _numbers(earlier[-1].body) + 1j * values if is_harmonic and earlier else values
            )
        return np.array(steps)[..., part]

    @cached_property
    def _names(self) -> dict[str, tuple[str, Any]]:
        """The table that each stands for, and the part of it."""
        names: dict[str, tuple[str, Any]] = {TIME: (TIME, None)} if self._histories else {}
        for table, values in self._modes.items():
            names[table] = table, slice(None)
            names |= {f"{table}_{mode + 1}": (table, mode) for mode in range(len(values))}
        for table, history in self._histories.items():
            first = next(iter(history.values()))[0]
            names[table], width = (table, slice(None)), _numbers(first.body, most=1).shape[1]
            if 1 < width <= len(first.parts):
                names |= {f"{table}_{p}": (table, k) for k, p in enumerate(first.parts[-width:])}
        return names

    @cached_property
    def _modes(self) -> dict[str, NDArray[Any]]:
        return {
            name: _numbers(body)[:, columns]
            for heading, body in self._sections()
            for name, columns in _BY_MODE.get(_spaced(heading), {}).items()
            if name != "eigenvalue" or "EIGENVALUE" in body  # a complex frequency has none
        }

    @cached_property
    def _histories(self) -> dict[str, dict[float, list[_Printed]]]:
        """By name and time. A base state counts only for a table that no increment has."""
        tables, histories = self._without_modes(), dict[str, dict[float, list[_Printed]]]()
        incremental = {each.name for each in tables if not each.is_base_state}
        for each in tables:
            if not (each.is_base_state and each.name in incremental):
                histories.setdefault(each.name, {}).setdefault(each.time, []).append(each)
        return histories

    def _without_modes(self) -> list[_Printed]:
        """No line says where the last mode shape ends: a repeat shows it."""
        tables: list[_Printed] = []
        mode: list[_Printed] | None = None
        size = None  # the number of tables that a mode has
        before = title = ""
        for heading, body in self._sections():
            if not heading["time"]:
                before, title = title, _spaced(heading)
                is_mode = title in _MODE_SHAPES
                size, mode = len(mode) if is_mode and mode else None, [] if is_mode else None
                continue
            name = "_".join([heading["set"] or "", *heading["title"].split()]).lstrip("_")
            parts = [part.strip() for part in (heading["parts"] or "").split(",")]
            printed = _Printed(name, parts, float(heading["time"]), body)
            if mode and (
                len(mode) == size or any(p.name == name or p.time != printed.time for p in mode)
            ):
                mode = None
            if mode is None:
                tables += [printed] * bool(_ROW.search(body))
                continue
            mode.append(printed)
            if before == _BUCKLING:  # its base state has the tables of its first mode
                for place in [k for k, each in enumerate(tables) if each.name == name][-1:]:
                    tables[place] = tables[place]._replace(is_base_state=True)
        return tables

    def _sections(self) -> Iterator[tuple[re.Match[str], str]]:
        headings = list(_HEADING.finditer(self.text))
        ends = [*(heading.start() for heading in headings[1:]), len(self.text)]
        return ((h, self.text[h.end() : end]) for h, end in zip(headings, ends, strict=True))


def _spaced(heading: re.Match[str]) -> str:
    return (heading["spaced"] or "").replace(" ", "")


def _numbers(body: str, most: int | None = None) -> NDArray[Any]:
    """(rows, columns), from the first rows that follow each other. A last L marks local axes."""
    start = _ROW.search(body)
    lines = re.split(r"\n *(?:\n|TOTAL)", body[start.start() if start else 0 :])[0].splitlines()
    rows = [_LEADING_NUMBERS.sub("", line).rstrip(" LG").split() for line in lines[:most]]
    values = [[number(cell) for cell in row] for row in rows]
    for line, row in zip(lines, values, strict=False):
        if None in row or not 0 < len(row) == len(values[0]):
            raise ValueError(f"the line '{line.strip()}' is no row of its table")
    return np.array(values)

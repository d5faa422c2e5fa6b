"""Reading the outputs that an external program has left in a run's folder."""

import json
import re
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.wording import listed
from surrogate.files import Mesh, meshes, read_table
from surrogate.files.calculix import Tables, is_calculix
from surrogate.files.cells import number
from surrogate.files.meshes.frames import matches
from surrogate.files.meshes.snapshots import field_labels
from surrogate.files.table import warn
from surrogate.files.values import numbers
from surrogate.learning.labels import Labelled, find_labelled

STDOUT = "stdout.txt"
_SEPARATORS = re.compile(r"[\s,;\[\]()]+")


@final
@attrs.frozen
class Reading:
    """The outputs of one run, and where they stood."""

    outputs: Any  # a number, an array, or a dict of those, with None for one that is absent
    source: str
    labelled: dict[str, Labelled] = attrs.Factory(dict)
    file: str | None = None
    mesh: Mesh | None = None
    time: float | None = None  # of the fields, if the file has several


@final
@attrs.frozen
class Result:
    """One place where a program leaves outputs, and which of them are wanted."""

    file: str | None  # relative to the run's folder; None for standard output
    names: tuple[str, ...] = ()
    step: str | None = None  # the time step, in a mesh file or CalculiX's tables
    axis: str | None = None  # if it is among the names, those tables give all their times
    _earlier: dict[str, Labelled] = attrs.field(factory=dict, init=False, eq=False)  # by name
    _unlabelled: set[str] = attrs.field(factory=set, init=False, eq=False)  # in earlier runs

    def read(self, folder: Path) -> Reading:
        """ValueError also if a bare number would stand in for a label that earlier runs had."""
        reading = attrs.evolve(self._read(folder), file=self.file)
        for name in self.names:
            if found := reading.labelled.get(name):
                if name in self._unlabelled:
                    label = _pattern(found.label)
                    warn(
                        f"The runs before {folder.name} lack '{label} = ...'. Check what they gave."
                    )
                self._earlier[name] = found
                self._unlabelled.discard(name)
            elif reading.outputs.get(name) is not None:
                if usual := self._earlier.get(name):
                    raise ValueError(f"it lacks '{usual.label} = ...', which earlier runs have")
                self._unlabelled.add(name)
        return reading

    def path(self, folder: Path) -> Path:
        return folder / (self.file or STDOUT)

    @property
    def is_mesh(self) -> bool:
        return meshes.is_mesh(self.file or "")

    @property
    def title(self) -> str:
        return self.file or "standard output"

    def find(self, folder: Path, name: str) -> str | None:
        """How an output of that name is spelt here, if there is one."""
        path = self.path(folder)
        if self.is_mesh:
            return next((each.name for each in matches(name, field_labels(path, self.step))), None)
        if tables := self._calculix(path):
            return tables.find(name)
        if path.suffix.lower() == ".npy":
            return None
        as_entry = re.escape(json.dumps(name, ensure_ascii=False)) + r"\s*:"
        if re.search(as_entry, text := _text(path)) or find_labelled(text, name):
            return name
        if self.file is None or path.suffix.lower() == ".json":
            return None
        try:
            return table.select([name])[0] if (table := read_table(path)).titled else None
        except ValueError:
            return None

    def may_lack_names(self, folder: Path) -> bool:
        """Whether it can give an output that has no name in it, or leave one out."""
        return not (self.is_mesh or self._calculix(self.path(folder)))

    def offer(self, folder: Path) -> str:
        """The names in a file that does not lack any."""
        tables = self._calculix(path := self.path(folder))
        return (
            tables.offer()
            if tables
            else listed((each.name for each in field_labels(path, self.step)), 24)
        )

    def _calculix(self, path: Path) -> Tables | None:
        if path.suffix.lower() != ".dat" or not is_calculix(text := _text(path)):
            return None
        return Tables(text, "all" if self.axis in self.names else self.step)

    def _read(self, folder: Path) -> Reading:
        path, source = self.path(folder), self.title
        if self.is_mesh:
            mesh, fields, time = meshes.read_run(path, self.names, self.step)
            return Reading(fields, source, mesh=mesh, time=time)
        if tables := self._calculix(path):
            try:
                return Reading(tables.read(self.names), source)
            except ValueError as error:
                raise ValueError(f"{source}: {error}") from error
        if path.suffix.lower() == ".json":
            return Reading(self._chosen(json.loads(path.read_bytes())), source)
        if path.suffix.lower() == ".npy":
            return Reading(self._named(np.load(path, allow_pickle=False)), source)
        text = _text(path)
        labelled = {name: found for name in self.names if (found := self._find(text, name))}
        values = {name: labelled[name].value if name in labelled else None for name in self.names}
        missing = [name for name, value in values.items() if value is None]
        if values and not missing:
            return Reading(values, source, labelled)
        try:
            return self._read_unlabelled(path, text, bare=not labelled)
        except ValueError as error:
            if len(missing) < len(values) and self._has_finished(text, labelled):
                return Reading(values, source, labelled)
            if not missing:
                raise
            wanted = " and ".join(f"'{name} = <number>'" for name in missing)
            raise ValueError(f"{source} lacks {wanted}, and {error}") from error

    def _find(self, text: str, name: str) -> Labelled | None:
        """No other label stands in for the one that earlier runs had."""
        found, usual = find_labelled(text, name), self._earlier.get(name)
        if found and usual and _pattern(found.label) not in map(_pattern, (usual.label, name)):
            return None
        if found and usual and _pattern(found.label) != _pattern(usual.label):
            self._unlabelled.add(name)
        return found

    def _has_finished(self, text: str, labelled: dict[str, Labelled]) -> bool:
        """Whether its values are final, although some are absent.

        They may not be if the text breaks off in a line, a number overflowed its format, or they
        are iterates, which the program prints again and again.
        """
        seen = [*labelled.values(), *(self._earlier.get(name) for name in labelled)]
        iterates = any(len(set(found.words)) > 1 for found in seen if found)
        overflows = any("*" in found.words[-1] for found in labelled.values())
        return text.endswith("\n") and not (iterates or overflows)

    def _read_unlabelled(self, path: Path, text: str, bare: bool) -> Reading:
        if self.file is None:
            if reading := self._last_line(text, bare):
                return reading
            hint = "" if self.names else ". Give the labels of its values in --outputs"
            raise ValueError(f"it has no line of numbers{hint}" if bare else "may have broken off")
        try:
            return Reading(self._tabulated(path), f"the table in {self.file}")
        except ValueError as error:
            raise ValueError(f"as a table: {error}") from error

    def _last_line(self, text: str, bare: bool) -> Reading | None:
        """The last that is a JSON object or, if `bare` numbers will do, all numbers."""
        for place, line in reversed(list(enumerate(map(str.strip, text.split("\n")), 1))):
            if line.startswith('{"'):
                return Reading(self._chosen(json.loads(line)), f"line {place} of standard output")
            words = [word for word in _SEPARATORS.split(line) if word]
            values = [number(word) for word in words]
            if bare and None not in values and any(word.strip("-") for word in words):
                source = f"line {place} of standard output, the last that is all numbers"
                return Reading(self._named(np.squeeze(np.array(values))), source)
        return None

    def _tabulated(self, path: Path) -> Any:
        """Columns by name: single numbers if there is one row, else curves."""
        table = read_table(path)
        chosen = (table.titled and table.select(self.names)) or list(table.columns)
        columns = {name: np.squeeze(numbers(table, name)[:]) for name in chosen}
        if table.titled:
            return columns
        return self._named(np.squeeze(np.stack(list(columns.values()), axis=-1)))

    def _chosen(self, data: Any) -> Any:
        if not isinstance(data, dict):
            return self._named(np.array(data, dtype=float))
        if self.names and data.keys().isdisjoint(self.names):
            raise ValueError(f"it has no '{self.names[0]}', only {', '.join(data)}")
        return {name: data.get(name) for name in self.names or data}

    def _named(self, values: Any) -> Any:
        """Values without names take ours: one name for all, or one for each along the last axis."""
        if len(self.names) < 2:
            return {self.names[0]: values} if self.names else values
        if values.shape[-1:] != (len(self.names),):
            raise ValueError(f"it has {values.size} values for the {len(self.names)} outputs")
        return dict(zip(self.names, np.moveaxis(values, -1, 0), strict=True))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _pattern(label: str) -> str:
    """A label may hold the number of a run or a step."""
    return re.sub(r"\d+", "#", label)

"""Reading the outputs that an external program has left in a run's folder."""

import json
import re
import threading
from pathlib import Path
from typing import Any, final

import attrs
import numpy as np

from surrogate.files import Mesh, read_snapshots, read_table
from surrogate.files.cells import number
from surrogate.files.values import numbers
from surrogate.learning.program import STDOUT

MESH_SUFFIXES = (".vtk", ".vtu", ".xdmf", ".xmf", ".msh", ".med", ".exo", ".e")
_SEPARATORS = re.compile(r"[\s,;\[\]()]+")
_MESH_READER = threading.Lock()  # it redirects standard output, which all threads share


@final
@attrs.frozen
class Result:
    """Where a program leaves its outputs, and which of them are wanted."""

    file: str | None  # relative to the run's folder; None for standard output
    names: tuple[str, ...] = ()

    def __call__(self, folder: Path) -> Any:
        """A number, an array, or a dict of those."""
        if self.file is None:
            return self._printed((folder / STDOUT).read_text(errors="replace"))
        path = folder / self.file
        if self.is_mesh:
            return self.on_mesh(folder)[1]
        if path.suffix.lower() == ".json":
            return self._chosen(json.loads(path.read_bytes()))
        if path.suffix.lower() == ".npy":
            return self._named(np.load(path, allow_pickle=False))
        return self._labelled(path.read_text(errors="replace")) or self._tabulated(path)

    @property
    def is_mesh(self) -> bool:
        return Path(self.file or "").suffix.lower() in MESH_SUFFIXES

    def on_mesh(self, folder: Path) -> tuple[Mesh, dict[str, Any]]:
        with _MESH_READER:  # a file that is given once has its time steps taken for runs
            snapshots = read_snapshots([folder / str(self.file)] * 2, self.names)
        return snapshots.mesh, {name: values[0] for name, values in snapshots.fields.items()}

    def _printed(self, text: str) -> Any:
        """The wanted `name = value`s, or else the last line that is numbers or a JSON object."""
        if labelled := self._labelled(text):
            return labelled
        for line in map(str.strip, reversed(text.splitlines())):
            if line.startswith('{"'):
                return self._chosen(json.loads(line))
            words = [word for word in _SEPARATORS.split(line) if word]
            values = [number(word) for word in words]
            if None not in values and any(word.strip("-") for word in words):
                return self._named(np.squeeze(np.array(values)))
        wanted = (
            " or ".join(f"'{name} = ...'" for name in self.names) or "'name = ...' of --outputs"
        )
        raise ValueError(f"standard output has no line of numbers, and lacks {wanted}")

    def _labelled(self, text: str) -> dict[str, complex] | None:
        """The last value after each name, if all the names are there."""
        found = {}
        for name in self.names:
            words = re.findall(rf"(?<![\w.]){re.escape(name)}[ \t]*[=:][ \t]*([^\s;]+)", text)
            if not words or (value := number(words[-1].rstrip(",."))) is None:
                return None
            found[name] = value
        return found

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
        if missing := [name for name in self.names if name not in data]:
            raise ValueError(f"it has no '{missing[0]}', only {', '.join(data)}")
        return {name: data[name] for name in self.names or data}

    def _named(self, values: Any) -> Any:
        """Values without names take ours: one name for all, or one for each along the last axis."""
        if len(self.names) < 2:
            return {self.names[0]: values} if self.names else values
        if values.shape[-1:] != (len(self.names),):
            raise ValueError(f"it has {values.size} values for the {len(self.names)} outputs")
        return dict(zip(self.names, np.moveaxis(values, -1, 0), strict=True))

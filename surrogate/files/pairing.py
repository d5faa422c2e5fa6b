"""Pairing mesh files with the rows of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.wording import counted
from surrogate.files.cells import is_missing, label
from surrogate.files.meshes import POINTS, Mesh, Snapshots, find_snapshots, read_snapshots
from surrogate.files.meshes.choices import field_requests
from surrogate.files.roles import head, is_identifier
from surrogate.files.table import Table, is_text


@final
@attrs.frozen(eq=False)
class Pairing:
    """A file for each row, or None for a failed run, and the column that decided, if one did."""

    table: Table
    by_row: Sequence[Path | None]
    column: str | None = None

    @classmethod
    def of(cls, table: Table, snapshots: str) -> Self:
        """`snapshots` is a column of file names, or a pattern.

        Files that match a pattern pair with the rows in natural order, unless a column holds their
        names, their folders or their numbers.
        """
        if (name := table.find(snapshots)) is not None:
            return cls(table, _listed(table, name), name)
        files = find_snapshots(snapshots)
        known = _by_name(files)
        for name, column in table.columns.items():
            if is_text(column) and any(_look_up(cell, known) for cell in head(column).flat):
                return cls(table, _named(table, name, known, snapshots), name)
        if len(files) not in (len(table), 1):  # the steps of one file may be the runs
            odd = files[len(table) :]
            raise ValueError(
                f"{table.source} has {counted(len(table), 'row')}, but '{snapshots}' matches "
                f"{counted(len(files), 'file')} "
                f"({f'{odd[0]} has no row' if odd else f'the last is {files[-1]}'}). Give one for "
                "each row, or add a column of file names."
            )
        numbered = _by_number(files)
        for name in table.columns:
            cells = _cells(table, name) if is_identifier(table, name) else []
            if cells and sorted(cells) == sorted(numbered):
                return cls(table, [numbered[cell] for cell in cells], name)
        return cls(table, files)

    @property
    def files(self) -> list[Path]:
        return [path for path in self.by_row if path]

    def read(
        self,
        fields: Sequence[str],
        moving: bool = False,
        step: int | str | None = None,
        times: Sequence[float] = (),
    ) -> Snapshots:
        """The fields of each row. Those of a failed run are NaN."""
        table, files = self.table, self.files
        if not files:
            raise ValueError(f"In {table.source}, '{self.column}' names no file.")
        snapshots = read_snapshots(files, fields, moving=moving, step=step, times=times)
        failed = np.flatnonzero([path is None for path in self.by_row])
        if (runs := len(next(iter(snapshots.fields.values())))) + len(failed) != len(table):
            raise ValueError(
                f"{table.source} has {counted(len(table), 'row')}, but {files[0]} holds "
                f"{counted(runs, 'snapshot')}. Give one for each row or, if its time steps are "
                "the runs, --step all."
            )
        if len(failed):
            for name, values in snapshots.fields.items():
                snapshots.fields[name] = np.insert(values, failed - range(len(failed)), np.nan, 0)
        if not snapshots.meshes:
            return snapshots
        own = iter(snapshots.meshes)
        meshes = tuple(next(own) if path else snapshots.mesh for path in self.by_row)
        return attrs.evolve(snapshots, meshes=meshes)

    def read_on(self, mesh: Mesh, step: str | None = None) -> dict[str, Array]:
        """The fields of a model's mesh, by default at the time step that it was fitted on."""
        moving = POINTS in mesh.locations
        chosen = mesh.step if step is None else step
        found = self.read(field_requests(mesh), moving, chosen, mesh.times)
        own = found.mesh
        if not moving and "cell" not in mesh.locations.values():
            own = attrs.evolve(own, cells=mesh.cells)  # the nodes' positions suffice to tell
        if found.meshes:
            raise ValueError(
                f"{self.files[0]} and the rest differ in their meshes. The model has one."
            )
        if difference := own.differs_from(mesh):
            raise ValueError(f"{self.files[0]} does not match the model's mesh: {difference}.")
        if not moving and (POINTS in found.fields or not own.lies_at(mesh.points)):
            raise ValueError(
                f"The nodes of {self.files[0]} and the rest do not lie where the model's do."
            )
        return dict(zip(mesh.locations, found.fields.values(), strict=True))

    def __str__(self) -> str:
        how = f"by '{self.column}'" if self.column else "in natural order"
        files = self.files
        return f"{counted(len(files), 'file')}, paired {how}, from {files[0]} to {files[-1]}"


def _cells(table: Table, name: str) -> list[str]:
    return [label(cell).replace("\\", "/") for cell in table.columns[name][:].tolist()]


def _listed(table: Table, name: str) -> list[Path | None]:
    folder = Path(table.source).parent
    files = [None if is_missing(cell) else folder / cell for cell in _cells(table, name)]
    for row, path in enumerate(files):
        if path and not path.exists():
            raise FileNotFoundError(f"{table.place(row, name)}: there is no file {path}.")
    return files


def _named(table: Table, name: str, known: dict[str, Path], pattern: str) -> list[Path | None]:
    cells = _cells(table, name)
    files = [_look_up(cell, known) for cell in cells]
    firsts: dict[Path, int] = {}
    for row, (cell, path) in enumerate(zip(cells, files, strict=True)):
        if path is None and not is_missing(cell):
            raise FileNotFoundError(
                f"{table.place(row, name)}: '{cell}' is not among the files '{pattern}'. Correct "
                "it, or leave a failed run's empty."
            )
        if path and (first := firsts.setdefault(path, row)) != row:
            raise ValueError(
                f"{table.place(row, name)} stands for {path}, as row {table.line(first)} does. "
                "Give each row a file of its own."
            )
    return files


def _endings(path: str) -> list[str]:
    """a/b/c, b/c and c."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _by_name(files: Sequence[Path]) -> dict[str, Path]:
    """The names that fit only one file each: its stem, a folder, or an ending of its path."""
    names = [
        (name, path)
        for path in files
        for name in {path.stem, *path.parts, *_endings(path.as_posix())}
    ]
    counts = Counter(name for name, _ in names)
    return {name: path for name, path in names if counts[name] == 1}


def _look_up(cell: str, known: dict[str, Path]) -> Path | None:
    return next((known[ending] for ending in _endings(cell) if ending in known), None)


def _by_number(files: Sequence[Path]) -> dict[str, Path]:
    """The files by the first number in their paths that tells them apart."""
    numbers = ([str(int(n)) for n in re.findall(r"\d+", str(path))] for path in files)
    for found in zip(*numbers, strict=False):
        if len(set(found)) == len(files):
            return dict(zip(found, files, strict=True))
    return {}

"""Pairing mesh files with the rows of a table."""

from collections.abc import Sequence
from pathlib import Path

from surrogate.files.cells import label
from surrogate.files.meshes import Snapshots, companion, find_snapshots, read_snapshots
from surrogate.files.roles import head
from surrogate.files.table import Table, counted, is_text


def pair_files(table: Table, snapshots: str) -> tuple[list[Path], str | None]:
    """A file for each row, and the column that names them, if one does.

    `snapshots` is that column's name or a pattern. Files that match a pattern pair with the rows
    in natural order, unless a column holds their names.
    """
    if (name := table.find(snapshots)) is not None:
        folder = Path(table.source).parent
        files = [folder / cell for cell in _file_names(table, name)]
        for row, path in enumerate(files):
            if not path.is_file():
                raise FileNotFoundError(f"{table.place(row, name)}: there is no file {path}.")
        return files, name
    files = find_snapshots(snapshots)
    known = {text: path for path in files for text in (path.stem, path.name)}
    distinct = len({path.name for path in files}) == len(files)
    for name, column in table.columns.items():
        if distinct and is_text(column) and any(_base(v) in known for v in head(column).flat):
            cells = _file_names(table, name)
            for row, cell in enumerate(cells):
                if _base(cell) not in known:
                    raise FileNotFoundError(
                        f"{table.place(row, name)}: '{cell}' is not among the files '{snapshots}'."
                    )
            return [known[_base(cell)] for cell in cells], name
    if len(files) != len(table) and not (len(files) == 1 and companion(files[0])):
        odd = (
            f"{files[len(table)]} has no row" if files[len(table) :] else f"the last is {files[-1]}"
        )
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')}, but '{snapshots}' matches "
            f"{counted(len(files), 'file')} ({odd}). Give one for each row, or add a column of "
            "file names."
        )
    return files, None


def read_paired(
    table: Table, files: Sequence[Path], fields: Sequence[str], moving: bool = False
) -> Snapshots:
    """Read the files, whose runs must be as many as the rows."""
    snapshots = read_snapshots(files, fields, moving=moving)
    if (runs := len(next(iter(snapshots.fields.values())))) != len(table):
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')}, but {files[0]} holds "
            f"{counted(runs, 'snapshot')}. Give one for each row."
        )
    return snapshots


def _file_names(table: Table, name: str) -> list[str]:
    return [label(cell).replace("\\", "/") for cell in table.columns[name][:].tolist()]


def _base(cell: str) -> str:
    return cell.replace("\\", "/").rpartition("/")[2]

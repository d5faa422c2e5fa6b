"""Fields on a finite-element mesh, read and written through meshio."""

import glob
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import FileFormatError, require
from surrogate.core.wording import listed
from surrogate.files.cells import key
from surrogate.files.table import warn

MESH_SUFFIXES = (".vtu", ".vtk", ".xdmf")  # for writing
XDMF_SUFFIXES = (".xdmf", ".xmf")
POINTS = "Points"  # the field that holds the coordinates of a mesh that moves
Fields: TypeAlias = dict[str, Array]
_WHOLE = re.compile(r"(\d+)")
_DECIMAL = re.compile(r"((?:(?<=[_=])-)?\d+(?:\.\d+)?)")


@final
@attrs.frozen(eq=False)
class Mesh:
    """Nodes and cells, and where each field lives on them."""

    points: Array  # (nodes, 2 or 3)
    cells: tuple[tuple[str, Indices], ...]  # blocks of meshio's cell type and (cells, corners)
    locations: dict[str, str]  # "point" or "cell", by field; cell values run through the blocks
    times: tuple[float, ...] = ()  # if each run is a time series: the first axis of every field

    def differs_from(self, other: "Mesh") -> str | None:
        """In words, why values on this mesh do not belong on the other; None if they do."""
        if self.points.shape != other.points.shape:
            return f"it has {len(self.points)} nodes, not {len(other.points)}"
        blocks = zip(self.cells, other.cells, strict=False)
        if len(self.cells) != len(other.cells) or not all(
            mine[0] == theirs[0] and np.array_equal(mine[1], theirs[1]) for mine, theirs in blocks
        ):
            return "its cells differ, or are numbered otherwise"
        if len(self.times) != len(other.times) or not np.allclose(self.times, other.times, atol=0):
            return "its time steps differ"
        return None

    def lies_at(self, points: Array) -> bool:
        """Whether the nodes are these, but for the rounding of a text file."""
        return points is self.points or bool(
            np.abs(self.points - points).max() <= 1e-5 * np.ptp(points, axis=0).max()
        )


@final
@attrs.frozen(eq=False)
class Snapshots:
    """The fields of many runs on one mesh, each (runs, [times,] nodes or cells, [components])."""

    mesh: Mesh
    fields: Fields


def find_snapshots(pattern: str) -> list[Path]:
    """The files that match, in natural order: run_2 before run_10."""
    paths = glob.glob(pattern, recursive=True) or [pattern] * Path(pattern).is_file()  # noqa: PTH207
    if not paths:
        raise FileNotFoundError(f"No file matches '{pattern}'.")
    # 0.05 comes before 0.1, unless there is a 0.10 too: then the point only parts two counters.
    decimals = {path: _natural(path, _DECIMAL) for path in paths}
    order = (
        decimals
        if len(set(decimals.values())) == len(paths)
        else {p: _natural(p, _WHOLE) for p in paths}
    )
    return [Path(path) for path in sorted(sorted(paths), key=order.__getitem__)]


def _natural(path: str, number: re.Pattern[str]) -> tuple[str | float, ...]:
    parts = number.split(path.lower())
    return tuple(float(part) if place % 2 else part for place, part in enumerate(parts))


def companion(path: Path) -> Path | None:
    """The file in which an XDMF file keeps its arrays."""
    return path.with_suffix(".h5") if path.suffix.lower() in XDMF_SUFFIXES else None


def read_snapshots(
    paths: str | Iterable[str | Path], fields: Sequence[str] = (), *, moving: bool = False
) -> Snapshots:
    """Read point or cell data from one file for each run, given as a list or a pattern.

    `fields` may be left out if there is only one. The steps of a single XDMF time series count
    as runs. Nodes that move from run to run, as in a shape study, are one more field, "Points".
    If only a few files have theirs elsewhere, that is an error unless `moving` is set.
    """
    files = find_snapshots(paths) if isinstance(paths, str) else [Path(path) for path in paths]
    mesh, first = _read(files[0], fields)
    if len(files) == 1 and mesh.times:
        return Snapshots(attrs.evolve(mesh, times=()), first)
    stacks: Fields = {name: np.empty((len(files), *one.shape)) for name, one in first.items()}
    shapes = [mesh.points]  # runs on the same nodes share one array
    for run, path in enumerate(files):
        other, found = _read(path, list(first)) if run else (mesh, first)
        if difference := other.differs_from(mesh):
            raise FileFormatError(f"{path} does not match {files[0]}: {difference}.")
        for name, values in zip(first, found.values(), strict=True):
            if values.shape != first[name].shape:
                raise FileFormatError(
                    f"In {path}, {name} has the shape {values.shape}, but in {files[0]} it has "
                    f"{first[name].shape}."
                )
            stacks[name][run] = values
        shapes.append(next(filter(other.lies_at, (mesh.points, shapes[-1], other.points))))
    if moving or _nodes_move(files, shapes[1:]):
        stacks[POINTS] = np.stack(shapes[1:])
        mesh = attrs.evolve(mesh, locations=mesh.locations | {POINTS: "point"})
    return Snapshots(mesh, stacks)


def _nodes_move(files: Sequence[Path], shapes: Sequence[Array]) -> bool:
    usual, count = Counter(map(id, shapes)).most_common(1)[0]
    if count < len(files) < 2 * count:
        odd = next(path for path, nodes in zip(files, shapes, strict=True) if id(nodes) != usual)
        raise FileFormatError(
            f"{odd} has its nodes elsewhere than most of the files. Use one mesh or, if the shape "
            "is meant to vary, give --moving-mesh."
        )
    if count < len(files):
        warn(f"The nodes move from run to run, so their positions are a field too: {POINTS}.")
    return count < len(files)


def _read(path: Path, wanted: Sequence[str]) -> tuple[Mesh, Fields]:
    times, steps = _steps(path)
    first = steps[0]
    offered = dict.fromkeys(first.cell_data, "cell") | dict.fromkeys(first.point_data, "point")
    locations = {name: offered[name] for name in _choose(path, wanted, offered)}

    def values(step: Any, name: str) -> Array:
        on_points = locations[name] == "point"
        data = step.point_data[name] if on_points else np.concatenate(step.cell_data[name])
        return np.asarray(data[:, 0] if data.shape[1:] == (1,) else data, dtype=float)

    series = {name: np.stack([values(step, name) for step in steps]) for name in locations}
    cells = tuple((block.type, np.asarray(block.data)) for block in first.cells)
    mesh = Mesh(np.asarray(first.points, dtype=float), cells, locations, times)
    return mesh, series if times else {name: stack[0] for name, stack in series.items()}


def _choose(path: Path, wanted: Sequence[str], offered: Mapping[str, str]) -> list[str]:
    choices = f"Its fields: {listed(offered, 24) or 'none'}."
    if not wanted and len(offered) != 1:
        raise FileFormatError(f"Say with --field which data to take from {path}. {choices}")
    spellings = {key(name): name for name in offered}
    for name in wanted:
        if key(name) not in spellings:
            raise FileFormatError(f"{path} has no field '{name}'. {choices}")
    chosen = (name if name in offered else spellings[key(name)] for name in wanted or offered)
    return list(dict.fromkeys(chosen))


def _steps(path: Path) -> tuple[tuple[float, ...], list[Any]]:
    """The times of a series, if the file holds one, and a meshio mesh for each step."""
    meshio = require("meshio", "meshes")
    path.stat()  # so that a missing file is reported as such
    with _contained(f"Could not read {path} as a mesh"):
        if path.suffix.lower() in XDMF_SUFFIXES and b"Temporal" in path.read_bytes():
            with meshio.xdmf.TimeSeriesReader(path) as reader:
                points, cells = reader.read_points_cells()
                data = [reader.read_data(step) for step in range(reader.num_steps)]
            steps = [meshio.Mesh(points, cells, *fields) for _, *fields in data]
            return tuple(float(time) for time, *_ in data), steps
        mesh = meshio.read(path)
    if any(block.type.startswith("polyhedron") for block in mesh.cells):
        raise FileFormatError(f"{path} has polyhedral cells. Export it with standard ones.")
    return (), [mesh]


def write_mesh(path: Path, mesh: Mesh, fields: Mapping[str, tuple[str, Array]]) -> None:
    """Write one run. Each field comes with its location; a series gives an array for each time."""
    meshio = require("meshio", "meshes")
    points, point_data, cell_data = mesh.points, {}, {}
    ends = np.cumsum([len(block) for _, block in mesh.cells])
    for name, (location, values) in fields.items():
        if name == POINTS:
            points = values
            continue
        steps = zip(mesh.times, values, strict=True) if mesh.times else [(None, values)]
        for time, step in steps:
            title = re.sub(r"[\s<>&\"']", "_", name if time is None else f"{name}@{time!r}")
            flat = step.reshape(len(step), -1) if step.ndim > 2 else step
            if location == "point":
                point_data[title] = flat
            else:
                cell_data[title] = np.split(flat, ends[:-1])
    points = np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
    # Some formats make a second file that the first one names, so both are made aside.
    with TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        with _contained(f"Could not write {path}"):
            meshio.Mesh(points, list(mesh.cells), point_data, cell_data).write(
                Path(folder, path.name)
            )
        for made in Path(folder).iterdir():
            made.replace(path.with_name(made.name))


@contextmanager
def _contained(failure: str) -> Iterator[None]:
    """meshio prints its complaints and, on a file that it cannot read, exits the process."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            yield
    except (Exception, SystemExit) as error:
        cause = printed.getvalue() if isinstance(error, SystemExit) else repr(error)
        raise FileFormatError(
            f"{failure}: {' '.join(cause.split()).removeprefix('Error: ')}"
        ) from error

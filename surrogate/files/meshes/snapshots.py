"""The fields of many runs, from a mesh file for each."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import FileFormatError
from surrogate.core.wording import counted
from surrogate.files.meshes.cells import Cells
from surrogate.files.meshes.choices import choose_fields, choose_steps, find_field, parse_step
from surrogate.files.meshes.formats import opened
from surrogate.files.meshes.frames import Label, MeshError
from surrogate.files.meshes.mesh import POINTS, Mesh, Snapshots, padded, same_points
from surrogate.files.meshes.search import find_snapshots
from surrogate.files.meshes.times import (
    Times,
    at_times,
    same_times,
    usual_times,
    warn_of_unequal_times,
)
from surrogate.files.meshes.xdmf import XDMF_SUFFIXES
from surrogate.files.table import warn


class _Run(NamedTuple):
    points: Array
    cells: Cells
    labels: dict[str, Label]
    values: list[Array]  # for each label
    times: tuple[float, ...]  # of the first axis of the values, if that is time
    all_times: tuple[float, ...]

    def mesh(self, step: int | str | None) -> Mesh:
        locations = {name: label.location for name, label in self.labels.items()}
        step = step if step is None else str(step)
        return Mesh(self.points, self.cells.blocks(), locations, self.times, step, self.cells.faces)

    def at(self, times: Times) -> "_Run":
        """A series, interpolated to those times if there are any."""
        if not (times and self.times):
            return self
        values = [at_times(each, self.times, times) for each in self.values]
        return self._replace(values=values, times=times)


def read_snapshots(
    paths: str | Iterable[str | Path],
    fields: Sequence[str] = (),
    *,
    moving: bool = False,
    step: int | str | None = None,
    times: Sequence[float] = (),
) -> Snapshots:
    """Read point or cell data from one file for each run, given as a list or a pattern.

    Args:
        fields: Their names, which may be left out if there is only one. Write "point:T" or
            "cell:T" where both kinds of data have that name.
        moving: Nodes that move from run to run, as in a shape study, are one more field, "Points".
            If the cells differ too, each run keeps its own mesh. If only a few files differ from
            the rest in either way, that is an error unless this is set.
        step: "first", "last", a step's number from 0, a time like "t=0.5", or "all". By default
            all steps of an XDMF time series, and the last of any other file. All steps of a
            single file count as runs, unless `times` is given.
        times: At which to take whole series. By default those of most runs, or else the most
            steps that any has. A run with other steps is interpolated, and is NaN beyond its ends.
    """
    files = find_snapshots(paths) if isinstance(paths, str) else [Path(path) for path in paths]
    snapshots = read_runs(files, fields, moving=moving, step=step, times=tuple(times))
    if len(files) > 1 or len(times) or not (count := len(snapshots.mesh.times)):
        return snapshots
    steps = {
        name: np.repeat(values, count, axis=0) if name == POINTS and moving else values[0]
        for name, values in snapshots.fields.items()
    }
    return Snapshots(attrs.evolve(snapshots.mesh, times=()), steps)


def read_runs(
    files: Sequence[Path],
    fields: Sequence[str],
    *,
    moving: bool = False,
    step: int | str | None = None,
    times: Times = (),
) -> Snapshots:
    """As `read_snapshots`, but each file is one run, even if it is the only one."""
    if not files:
        raise ValueError("Got no mesh files. Give one for each run.")
    chosen = _chosen(files[0], step)
    first = _read(files[0], fields, chosen)
    _check_cells(files[0], first)
    requests = [str(label) for label in first.labels.values()]
    if first.times and not times:
        times = usual_times(_times(path, requests) for path in files)
    first = first.at(times)
    stacks = [np.empty((len(files), *values.shape)) for values in first.values]
    runs: list[_Run] = []  # those on the same nodes or cells share them
    for number, path in enumerate(files):
        run = _read(path, requests, chosen).at(times) if number else first
        if difference := _difference(run, first):
            raise FileFormatError(f"{path} does not match {files[0]}: {difference}.")
        if _mesh_difference(run, first):
            _check_cells(path, run)
        else:
            for stack, values in zip(stacks, run.values, strict=True):
                stack[number] = values
            known = (each.points for each in (first, *runs[-1:], run))
            points = next(points for points in known if same_points(run.points, points))
            run = run._replace(points=points, cells=first.cells, values=[s[number] for s in stacks])
        runs.append(run)
    if isinstance(chosen, int) and max(len(run.all_times) for run in runs) > 1:
        if step is None:
            warn("Of several time steps in a file, the last is taken. Choose with --step.")
        warn_of_unequal_times(files, [r.all_times[chosen] if r.all_times else 0.0 for r in runs])
    elif first.times and (
        odd := [n for n, r in enumerate(runs) if not same_times(r.all_times, times)]
    ):
        warn(
            f"The time steps differ in {counted(len(odd), 'file')}, such as {files[odd[0]]}. They "
            f"are interpolated to {len(times)} steps up to t={times[-1]:g}."
        )

    if any(run.cells is not first.cells for run in runs):
        if not moving:
            _check_remeshed(files, runs)
        meshes = tuple(run.mesh(step) for run in runs)
        own = map(_padded_stack, zip(*(run.values for run in runs), strict=True))
        return Snapshots(meshes[0], dict(zip(first.labels, own, strict=True)), meshes)
    found: dict[str, Array] = dict(zip(first.labels, stacks, strict=True))
    mesh, shapes = first.mesh(step), [run.points for run in runs]
    if moving or _nodes_move(files, shapes):
        found[POINTS], mesh.locations[POINTS] = np.stack(shapes), "point"
    return Snapshots(mesh, found)


def read_run(
    path: Path, fields: Sequence[str], step: int | str | None = None, times: Times = ()
) -> tuple[Mesh, dict[str, Array], float | None]:
    """One file's mesh and fields, and the time of the step if it was chosen among several."""
    run = _read(path, fields, chosen := _chosen(path, step)).at(times)
    _check_cells(path, run)
    is_chosen = isinstance(chosen, int) and len(run.all_times) > 1
    values = {name: np.array(own, float) for name, own in zip(run.labels, run.values, strict=True)}
    return run.mesh(step), values, run.all_times[int(chosen or 0)] if is_chosen else None


def read_mesh(path: str | Path) -> Mesh:
    """The nodes and cells of a file, which need have no fields."""
    with opened(Path(path), None) as series:
        frame = series.frame(0)
    run = _Run(frame.points, frame.cells, {}, [], (), ())
    _check_cells(Path(path), run)
    return run.mesh(None)


def field_labels(path: Path, step: int | str | None) -> list[Label]:
    with opened(path, None) as series:
        frame = series.frame(
            choose_steps(series.times, _chosen(path, step))[0] if series.times else 0
        )
    return [*frame.arrays, *frame.components]


def _chosen(path: Path, step: int | str | None) -> int | float | None:
    by_default = "all" if path.suffix.lower() in XDMF_SUFFIXES else "last"
    return parse_step(by_default if step is None else step)


def _times(path: Path, requests: Sequence[str]) -> Times:
    with opened(path, requests) as series:
        return series.times


def _read(path: Path, requests: Sequence[str], step: int | float | None) -> _Run:
    with opened(path, requests) as series:
        start, *later = choose_steps(series.times, step)
        first = series.frame(start)
        labels = choose_fields(first, requests)
        values = [first.values(label) for label in labels.values()]
        if step is not None or not series.times:
            return _Run(first.points, first.cells, labels, values, (), series.times)
        steps = [[np.array(one)] for one in values]  # a reader may reuse its arrays
        for frame in map(series.frame, later):
            if len(frame.points) != len(first.points) or not frame.cells.match(first.cells):
                raise MeshError("its mesh changes with time. Choose one step with --step")
            if not same_points(frame.points, first.points):
                warn("The nodes move with time. Their positions at the first step are kept.")
            for own, label in zip(steps, labels.values(), strict=True):
                own.append(np.array(frame.values(find_field(frame, str(label)))))
        values = [np.stack(own) for own in steps]
        return _Run(first.points, first.cells, labels, values, series.times, series.times)


def _check_cells(path: Path, run: _Run) -> None:
    for nodes in run.cells.nodes, run.cells.faces.nodes:
        if len(nodes) and not 0 <= nodes.min() <= nodes.max() < len(run.points):
            raise FileFormatError(f"Could not read {path}: its cells use nodes that it lacks.")


def _difference(run: _Run, first: _Run) -> str | None:
    """One that no other mesh explains."""
    if bool(run.times) != bool(first.times):
        return "only one of them is a time series"
    start = 1 + bool(run.times)
    for name, own, usual in zip(first.labels, run.values, first.values, strict=True):
        if own.shape[start:] != usual.shape[start:]:
            return f"its {name} has the shape {own.shape}, not {usual.shape}"
    return None


def _mesh_difference(run: _Run, first: _Run) -> str | None:
    if len(run.points) != len(first.points):
        return f"it has {len(run.points)} nodes, not {len(first.points)}"
    return None if run.cells.match(first.cells) else "its cells differ, or are numbered otherwise"


def _check_remeshed(files: Sequence[Path], runs: Sequence[_Run]) -> None:
    """A few files on another mesh than the rest are more likely from another study."""
    keys = [(len(run.points), zlib.crc32(run.cells.nodes.tobytes())) for run in runs]
    usual, count = Counter(keys).most_common(1)[0]
    if count < len(files) < 2 * count:
        like, odd = keys.index(usual), next(k for k, key in enumerate(keys) if key != usual)
        raise FileFormatError(
            f"{files[odd]} does not match {files[like]}: "
            f"{_mesh_difference(runs[odd], runs[like]) or 'its cells differ'}. Most of the files "
            "have one mesh. If it is meant to vary, give --moving-mesh."
        )


def _padded_stack(arrays: Sequence[Array]) -> Array:
    stack = np.empty((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for row, array in zip(stack, arrays, strict=True):
        row[:] = padded(array, row.shape)
    return stack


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

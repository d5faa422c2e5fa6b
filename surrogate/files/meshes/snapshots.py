"""The fields of many runs, from a mesh file for each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import FileFormatError
from surrogate.files.meshes.cells import Cells
from surrogate.files.meshes.choices import choose_fields, choose_steps, find_field, parse_step
from surrogate.files.meshes.formats import opened
from surrogate.files.meshes.frames import Label, MeshError
from surrogate.files.meshes.mesh import POINTS, Mesh, Snapshots, same_points, same_times
from surrogate.files.meshes.search import find_snapshots
from surrogate.files.meshes.xdmf import XDMF_SUFFIXES
from surrogate.files.table import warn


class _Run(NamedTuple):
    points: Array
    cells: Cells
    labels: dict[str, Label]
    values: list[Array]  # for each label
    times: tuple[float, ...]  # of the first axis of the values, if that is time
    all_times: tuple[float, ...]


def read_snapshots(
    paths: str | Iterable[str | Path],
    fields: Sequence[str] = (),
    *,
    moving: bool = False,
    step: int | str | None = None,
) -> Snapshots:
    """Read point or cell data from one file for each run, given as a list or a pattern.

    Args:
        fields: Their names, which may be left out if there is only one. Write "point:T" or
            "cell:T" where both kinds of data have that name.
        moving: Nodes that move from run to run, as in a shape study, are one more field, "Points".
            If only a few files have theirs elsewhere, that is an error unless this is set.
        step: "first", "last", a step's number from 0, a time like "t=0.5", or "all". By default
            all steps of an XDMF time series, and the last of any other file. All steps of a
            single file count as runs.
    """
    files = find_snapshots(paths) if isinstance(paths, str) else [Path(path) for path in paths]
    snapshots = read_runs(files, fields, moving=moving, step=step)
    if len(files) > 1 or not (count := len(snapshots.mesh.times)):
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
) -> Snapshots:
    """As `read_snapshots`, but each file is one run, even if it is the only one."""
    if not files:
        raise ValueError("Got no mesh files. Give one for each run.")
    by_default = "all" if files[0].suffix.lower() in XDMF_SUFFIXES else "last"
    chosen = parse_step(by_default if step is None else step)
    first = _read(files[0], fields, chosen)
    _check_cells(files[0], first)
    requests = [str(label) for label in first.labels.values()]
    stacks = [np.empty((len(files), *values.shape)) for values in first.values]
    shapes, histories = [first.points], []  # runs on the same nodes share one array
    for number, path in enumerate(files):
        run = _read(path, requests, chosen) if number else first
        if difference := _difference(run, first):
            raise FileFormatError(f"{path} does not match {files[0]}: {difference}.")
        for stack, values in zip(stacks, run.values, strict=True):
            stack[number] = values
        known = (first.points, shapes[-1], run.points)
        shapes.append(next(points for points in known if same_points(run.points, points)))
        histories.append(run.all_times)
    if isinstance(chosen, int) and max(map(len, histories)) > 1:
        if step is None:
            warn("Of several time steps in a file, the last is taken. Choose with --step.")
        _warn_of_unequal_times(files, [times[chosen] if times else 0.0 for times in histories])

    found: dict[str, Array] = dict(zip(first.labels, stacks, strict=True))
    locations = {name: label.location for name, label in first.labels.items()}
    if moving or _nodes_move(files, shapes[1:]):
        found[POINTS], locations[POINTS] = np.stack(shapes[1:]), "point"
    step = step if step is None else str(step)
    cells = first.cells
    return Snapshots(
        Mesh(first.points, cells.blocks(), locations, first.times, step, cells.faces), found
    )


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
    if len(run.points) != len(first.points):
        return f"it has {len(run.points)} nodes, not {len(first.points)}"
    if not run.cells.match(first.cells):
        return "its cells differ, or are numbered otherwise"
    if not same_times(run.times, first.times):
        return "its time steps differ"
    for name, own, usual in zip(first.labels, run.values, first.values, strict=True):
        if own.shape != usual.shape:
            return f"its {name} has the shape {own.shape}, not {usual.shape}"
    return None


def _warn_of_unequal_times(files: Sequence[Path], times: Sequence[float]) -> None:
    """A run that broke off ends early. So does a steady one that converged, so it is no error."""
    early, late = int(np.argmin(times)), int(np.argmax(times))
    if not same_times((times[early],), (times[late],)):
        warn(
            f"The runs are taken at different times: {files[early]} at t={times[early]:g}, but "
            f"{files[late]} at t={times[late]:g}. If they are transient, give --step t=TIME."
        )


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

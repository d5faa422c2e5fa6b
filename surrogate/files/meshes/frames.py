"""What every reader gives: a series of time steps, each a frame of nodes, cells and arrays."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, final
from urllib.parse import unquote

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.wording import listed
from surrogate.files.cells import key
from surrogate.files.meshes.cells import Cells, offsets_of
from surrogate.files.table import warn

Loader: TypeAlias = Callable[[], NDArray[Any]]  # so that only the chosen arrays are converted
LOCATIONS = ("point", "cell")


class MeshError(Exception):
    """What is wrong with a file. The caller adds which file it is."""


class Label(NamedTuple):
    """Which array of a file: a point array and a cell array may have one name."""

    location: str
    name: str

    def __str__(self) -> str:
        return f"{self.location}:{self.name}"


@final
@attrs.frozen(eq=False)
class Frame:
    points: Array
    cells: Cells
    arrays: dict[Label, Loader]
    components: dict[Label, Loader] = attrs.Factory(dict)  # of the arrays, under their own names

    def size(self, location: str) -> int:
        return len(self.points if location == "point" else self.cells)

    def values(self, label: Label) -> NDArray[Any]:
        """(nodes or cells, [components])."""
        values = (self.arrays.get(label) or self.components[label])()
        if len(values) != (size := self.size(label.location)):
            raise MeshError(f"'{label.name}' has {len(values)} values for {size} {label.location}s")
        return values[:, 0] if values.shape[1:] == (1,) else values


@final
@attrs.frozen
class Series:
    times: tuple[float, ...]  # empty if the file holds one state, without a time
    frame: Callable[[int], Frame]  # of a step, from 0


def matches(request: str, labels: Iterable[Label]) -> list[Label]:
    """What 'T' or 'cell:T' may mean, point data first. Case counts only where it decides."""
    labels = sorted(labels, key=lambda label: label.location == "cell")
    return [label for label in labels if request in (label.name, str(label))] or [
        label for label in labels if key(unquote(request)) in (key(label.name), key(str(label)))
    ]


def offer(labels: Iterable[Label]) -> str:
    return f"Its fields: {listed(dict.fromkeys(label.name for label in labels), 24) or 'none'}"


def refusal(reason: str) -> Loader:
    """For an array that cannot be read, which matters only if it is chosen."""

    def refuse() -> NDArray[Any]:
        raise MeshError(reason)

    return refuse


def warn_of_gaps(label: Label) -> None:
    warn(f"'{label.name}' is given on a part of the mesh only. Elsewhere it is NaN.")


def gathered(label: Label, parts: Sequence[tuple[int, NDArray[Any] | None]]) -> NDArray[Any]:
    """The values of several parts of a mesh, each with its size. NaN where a part has none."""
    shape = next(values.shape[1:] for _, values in parts if values is not None)
    if any(size and values is None for size, values in parts):
        warn_of_gaps(label)
    return np.concatenate([np.full((n, *shape), np.nan) if v is None else v for n, v in parts])


def side_by_side(pieces: Sequence[Frame]) -> Frame:
    """The pieces of a mesh as one. Nodes that two of them share stay two nodes."""
    if len(pieces) == 1:
        return pieces[0]
    if not pieces:
        raise MeshError("it holds no mesh")

    def load(label: Label) -> NDArray[Any]:
        own = [piece.values(label) if label in piece.arrays else None for piece in pieces]
        sizes = [piece.size(label.location) for piece in pieces]
        return gathered(label, list(zip(sizes, own, strict=True)))

    first_nodes = offsets_of(np.array([len(piece.points) for piece in pieces]))[:-1]
    return Frame(
        np.vstack([piece.points for piece in pieces]),
        Cells.joined([piece.cells for piece in pieces], first_nodes),
        {label: partial(load, label) for piece in pieces for label in piece.arrays},
    )


def overlaid(views: Sequence[tuple[Sequence[Label], Series]], requests: Sequence[str]) -> Series:
    """One series from a file in which each field has time steps of its own.

    The steps are those of the requested field that has most. A field with one step holds always.
    """
    labels = [label for own, _ in views for label in own]
    wanted = {label for request in requests for label in matches(request, labels)[:1]}
    for request in requests:
        if not matches(request, labels):
            raise MeshError(f"it has no field '{request}'. {offer(labels)}")
    if len(set(labels)) > 1 and not requests:
        raise MeshError(f"say with --field which data to take. {offer(labels)}")
    if not labels:
        raise MeshError("it has a mesh, but no fields")
    chosen = [series for own, series in views if wanted.intersection(own) or (own and not wanted)]
    times = max((series.times for series in chosen), key=len)

    def own_step(series: Series, step: int) -> int:
        if series.times == times or len(series.times) < 2:
            return step if series.times == times else 0
        if times[step] not in series.times:
            raise MeshError(f"not all of the fields are given at t={times[step]:g}")
        return series.times.index(times[step])

    def frame(step: int) -> Frame:
        first, *others = frames = [series.frame(own_step(series, step)) for series in chosen]
        if not all(first.cells.match(other.cells) for other in others):
            raise MeshError(f"{listed(requests)} lie on different meshes")
        arrays = {label: load for one in frames for label, load in one.arrays.items()}
        if len(arrays.keys() & wanted) < sum(len(one.arrays.keys() & wanted) for one in frames):
            raise MeshError(f"several of its grids have a field among {listed(requests)}")
        return attrs.evolve(first, arrays=arrays)

    return Series(times, frame)

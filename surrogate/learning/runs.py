"""The record of each call of the solver, and of all of them."""

import math
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.migrations import added
from surrogate.encoding.columns import as_array
from surrogate.encoding.snapshots import blanked
from surrogate.files.cells import key
from surrogate.files.meshes.mesh import POINTS, Mesh, own_points, padded, same_times
from surrogate.storage.flatten import stored_as

Fields: TypeAlias = dict[str, tuple[int, ...]]
"""The shape of each named output. If there are several, y holds them flat, side by side."""


class SolverError(RuntimeError):
    """The first runs all failed, so the fault is likely the solver's and not the inputs'."""


class RunFailedError(Exception):
    """A failure whose message says it all, with no traceback worth showing."""


@stored_as("run", added(points=None), added(mesh=None, time=None, is_unread=False))
@final
@attrs.frozen(eq=False)
class Run:
    """One call of the solver. It has either `y` or the `reason` why not."""

    number: int | None  # counts from 1; None for a run that the user gave
    x: Array  # (d,)
    y: NDArray[Any] | None = None
    reason: str | None = None
    seconds: float = 0.0
    traceback: str = attrs.field(default="", repr=False)
    fields: Fields = attrs.field(factory=dict, repr=False)
    points: Array | None = attrs.field(default=None, repr=False)  # of its curves, along an `axis`
    mesh: Mesh | None = attrs.field(default=None, repr=False)  # of its fields
    time: float | None = attrs.field(default=None, repr=False)  # of those, if it had several
    is_unread: bool = attrs.field(
        default=False, repr=False
    )  # its program ended well, yet it failed

    @classmethod
    def attempt(cls, number: int | None, x: Array, solver: Callable[[Array], Any]) -> Self:
        """Call the solver. Only Ctrl-C gets through."""
        began = time.perf_counter()
        try:
            y, fields = _outputs(by_name(solver(x.copy())))
        except RunFailedError as error:
            return cls(number, x, None, str(error), time.perf_counter() - began)
        except (Exception, SystemExit) as error:
            reason, seconds = f"{type(error).__name__}: {error}", time.perf_counter() - began
            return cls(number, x, None, reason, seconds, traceback.format_exc())
        return cls(number, x, y, None, time.perf_counter() - began, fields=fields).screened()

    def screened(self, marks: Sequence[float] = ()) -> Self:
        """With NaN in place of the marks of failure. It has failed if no value is left."""
        if self.y is None:
            return self
        if np.isfinite(y := blanked(self.y, marks)).any():
            return attrs.evolve(self, y=y)
        first = self.y.flat[0]
        value = "NaN" if np.isnan(first) else "infinity" if np.isinf(first) else f"{first:g}"
        verb = "was given with" if self.number is None else "returned"
        return attrs.evolve(self, y=None, reason=f"it {verb} {value}", fields={})

    def along(self, axis: str | None) -> Self:
        """With the output of that name as the `points` of the others that are as long."""
        if axis is None or self.y is None or self.points is not None:
            return self
        parts = self.outputs
        points = parts.pop(next((name for name in parts if key(name) == key(axis)), ""), None)
        if (
            points is None
            or points.ndim != 1
            or not any(len(points) in y.shape[:1] for y in parts.values())
        ):
            reason = f"it gave no curve along '{axis}'. Its outputs have the shapes {self.fields}"
            return attrs.evolve(self, y=None, reason=reason, fields={})
        return self.giving(parts, points=np.asarray(points.real, dtype=float))

    @property
    def outputs(self) -> dict[str, NDArray[Any]]:
        """By name, each in its own shape; empty if they have no names."""
        flat, at = np.ravel([] if self.y is None else self.y), places(self.fields)
        return {n: flat[at[n].start : at[n].stop].reshape(self.fields[n]) for n in at}

    def giving(self, outputs: Mapping[str, Any], **changes: Any) -> Self:
        y, fields = _outputs(outputs)
        return attrs.evolve(self, y=y, fields=fields, **changes)


def _curves(runs: Sequence[Run]) -> list[str]:
    """The outputs that are as long as the axis wherever they are given, and are on no mesh."""
    votes = Counter[str]()
    for run in runs:
        if run.y is not None and run.points is not None:
            for name in run.fields.keys() - (run.mesh.locations if run.mesh else ()):
                if shape := run.fields[name]:
                    votes[name] += 1 if shape[0] == len(run.points) else -1
    return sorted(name for name, count in votes.items() if count > 0)


def _along_one_axis(runs: Sequence[Run]) -> list[Run]:
    """With NaN after the ends of each run's points and curves."""
    names = _curves(runs)
    steps = max((len(run.points) for run in runs if run.points is not None), default=0)

    def pad(run: Run) -> Run:
        if run.points is None or run.y is None or len(run.points) == steps:
            return run
        own = {
            n: y for n, y in run.outputs.items() if n in names and len(run.points) in y.shape[:1]
        }
        longer = {name: padded(y, (steps, *y.shape[1:])) for name, y in own.items()}
        return run.giving(run.outputs | longer, points=padded(run.points, [steps]))

    return list(map(pad, runs))


def _on_one_mesh(runs: Sequence[Run]) -> list[Run]:
    """Nodes that move become an output. Fields on meshes that differ are padded with NaN."""
    if not (meshes := _meshes(runs)):
        return list(runs)
    times = Counter(mesh.times for mesh in meshes).most_common(1)[0][0]
    runs = [
        attrs.evolve(run, y=None, reason="its time steps differ from those of most runs")
        if run.y is not None and run.mesh and not same_times(run.mesh.times, times)
        else run
        for run in runs
    ]
    first = (meshes := _meshes(runs))[0]
    if _are_remeshed(meshes):
        sizes = {where: max(mesh.size(where) for mesh in meshes) for where in ("point", "cell")}
        return [_resized(run, sizes) for run in runs]
    if all(mesh.lies_at(first.points) for mesh in meshes):
        return list(runs)
    return [
        run.giving(run.outputs | {POINTS: run.mesh.points})
        if run.mesh and run.fields and run.y is not None
        else run
        for run in runs
    ]


def _meshes(runs: Iterable[Run]) -> list[Mesh]:
    return [run.mesh for run in runs if run.mesh and run.y is not None]


def _are_remeshed(meshes: Sequence[Mesh]) -> bool:
    return any(mesh is not meshes[0] and mesh.differs_from(meshes[0]) for mesh in meshes)


def _resized(run: Run, sizes: Mapping[str, int]) -> Run:
    if run.y is None:
        return run
    if run.mesh is None:
        return attrs.evolve(run, y=None, reason="its mesh is not known, and each run has its own")
    parts, axis = run.outputs, int(bool(run.mesh.times))
    for name, location in run.mesh.locations.items():
        values, shape = parts[name], list(run.fields[name])
        shape[axis] = sizes[location]
        parts[name] = padded(values[tuple(map(slice, shape))], shape)
    return run.giving(parts)


def by_name(data: Any) -> Any:
    """A Series whose labels are all text as a dict, and anything else as it is."""
    if getattr(data, "ndim", None) == 1 and hasattr(data, "items"):
        named = dict(data.items())
        if len(named) == len(data) and all(isinstance(name, str) for name in named):
            return named
    return data


def places(fields: Fields) -> dict[str, range]:
    """Where each output stands in a flat y."""
    ends = pairwise(accumulate(map(math.prod, fields.values()), initial=0))
    return {name: range(*pair) for name, pair in zip(fields, ends, strict=True)}


def _outputs(result: Any) -> tuple[NDArray[Any], Fields]:
    """A copy of what the solver returned, since it may use the same array again."""
    if isinstance(result, Mapping) and result:
        parts = {str(k): _values(np.nan if v is None else v) for k, v in result.items()}
        arrays = list(parts.values())
        y = arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=None)
        return y, {name: part.shape for name, part in parts.items()}
    return _values(result), {}


def _values(result: Any) -> NDArray[Any]:
    if result is None:
        raise RunFailedError("it returned None")
    y = np.array(as_array(result, "The solver's result"))
    if not y.size:
        raise RunFailedError("it returned no values")
    return y


@final
@attrs.frozen(eq=False, repr=False)
class Runs:
    """A sequence of every `Run`: those that the user gave, then the solver's in their order."""

    _all: tuple[Run, ...]
    input_names: tuple[str, ...] | None

    @classmethod
    def of(cls, runs: Sequence[Run], input_names: tuple[str, ...] | None) -> Self:
        """Runs fail here if their outputs differ in form from those of most others.

        The first run cannot set the form, since it may be the one that was cut short. A named
        output that a run lacks is NaN there. Curves and fields are padded to the longest.
        """
        runs = _on_one_mesh(_along_one_axis(runs))
        solved = [run for run in runs if run.y is not None]
        voters = [run for run in solved if run.number is None] or solved
        forms = [(r.y.shape, frozenset(r.fields.items())) for r in voters if r.y is not None]
        for form, _ in Counter(forms).most_common(1):
            usual = voters[forms.index(form)].fields
            fields = _all_fields([r for r in solved if r.fields.keys() & usual.keys()], voters)
            runs = [
                _conformed(run, flat_shape(fields) if fields else form[0], fields) for run in runs
            ]
        return cls(tuple(runs), input_names)

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._all)

    def __getitem__(self, index: int) -> Run:
        return self._all[index]

    def __repr__(self) -> str:
        return f"<{len(self)} runs, of which {len(self.failed)} failed>"

    @property
    def succeeded(self) -> tuple[Run, ...]:
        """The runs that have a `y`."""
        return tuple(run for run in self if run.y is not None)

    @property
    def failed(self) -> tuple[Run, ...]:
        """The runs that have a `reason` instead."""
        return tuple(run for run in self if run.y is None)

    @property
    def X(self) -> Array:
        """(n, d): the inputs of the runs that succeeded."""
        return np.array([run.x for run in self.succeeded])

    @property
    def Y(self) -> NDArray[Any]:
        """(n, ...): their outputs."""
        return np.array([run.y for run in self.succeeded])

    @property
    def points(self) -> dict[str, Any] | None:
        """Of the curves and fields, as `Surrogate.fit` takes them. A run's are padded like `Y`."""
        own = [run.points for run in self.succeeded if run.points is not None]
        points: dict[str, Any] = dict.fromkeys(_curves(self.succeeded), own)
        if mesh := self.mesh:
            points |= own_points(meshes) if (meshes := self.meshes) else mesh.field_points()
        return points or None

    @property
    def mesh(self) -> Mesh | None:
        """That of the first run that succeeded, if the results were mesh files."""
        mesh = next(iter(_meshes(self)), None)
        if mesh is None or POINTS not in self.fields:
            return mesh
        return attrs.evolve(mesh, locations=mesh.locations | {POINTS: "point"})

    @property
    def meshes(self) -> list[Mesh]:
        """That of each run that succeeded, if their cells differ. Otherwise none."""
        meshes = _meshes(self)
        return meshes if _are_remeshed(meshes) else []

    @property
    def fields(self) -> Fields:
        """The outputs' names and shapes, if the solver gave names."""
        return next((run.fields for run in self.succeeded if run.fields), {})


def absent(runs: Sequence[Run], names: Iterable[str]) -> list[str]:
    """Those of the named outputs that are missing in every run."""
    named = {name for run in runs for name in run.fields}
    lacking = named.difference(*map(_parts, runs))
    return [name for name in names if name in lacking]


def _parts(run: Run) -> dict[str, NDArray[Any]]:
    """The named outputs, less any lone NaN, which says nothing of the shape that it stands for."""
    flat = np.empty(0) if run.y is None else run.y.ravel()
    parts = {name: flat[at.start : at.stop] for name, at in places(run.fields).items()}
    return {name: y for name, y in parts.items() if len(y) > 1 or np.isfinite(y).any()}


def _all_fields(runs: Sequence[Run], voters: Sequence[Run]) -> Fields:
    """The names in any of the runs, each with the shape that most voters, or else runs, give it."""
    fullest_first = sorted(runs, key=lambda run: -len(run.fields))
    fields = {name: shape for run in fullest_first for name, shape in run.fields.items()}
    if all(run.fields == fields for run in runs):
        return fields
    for electorate in (runs, voters):
        votes = Counter((name, run.fields[name]) for run in electorate for name in _parts(run))
        fields |= {name: shape for (name, shape), _ in votes.most_common()[::-1] if name in fields}
    return fields


def flat_shape(fields: Fields) -> tuple[int, ...]:
    """That of a run's y."""
    shapes = list(fields.values())
    return shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),)


def _conformed(run: Run, shape: tuple[int, ...], fields: Fields) -> Run:
    if run.y is None or (run.y.shape == shape and [*run.fields.items()] == [*fields.items()]):
        return run
    if fields and run.fields:
        parts = _parts(run)
        if any(fields.get(name) != run.fields[name] for name in parts):
            reason = f"its outputs have the shapes {run.fields}, but other runs have {fields}"
            return attrs.evolve(run, y=None, reason=reason)
        y = [parts.get(name, np.full(math.prod(own), np.nan)) for name, own in fields.items()]
        return attrs.evolve(run, y=np.concatenate(y).reshape(shape), fields=fields)
    if run.y.shape == shape or run.y.size == math.prod(shape) == 1:
        return attrs.evolve(run, y=run.y.reshape(shape))
    reason = f"it returned the shape {run.y.shape}, but other runs have {shape}"
    return attrs.evolve(run, y=None, reason=reason)

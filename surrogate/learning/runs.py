"""All the runs of a study, in one form."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.files.meshes.mesh import POINTS, Mesh, own_points
from surrogate.learning.alignment import (
    along_one_axis,
    are_remeshed,
    curves,
    meshes_of,
    on_one_mesh,
)
from surrogate.learning.run import Fields, Run, places

_AXIS_HINT = ". If the steps of its curves vary, name their axis (--axis) and it is kept"


class SolverError(RuntimeError):
    """The first runs all failed, so the fault is likely the solver's and not the inputs'."""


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
        runs = on_one_mesh(along_one_axis(runs))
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
    def gradients(self) -> Any:
        """As `Surrogate.fit` takes them, with NaN where a run has none; None if no run has any.

        Curves and fields whose points differ from run to run have none.
        """
        runs, fields, found = self.succeeded, self.fields, {}
        if not any(run.gradients for run in runs):
            return None
        steps = {run.points.tobytes() for run in runs if run.points is not None}
        moving = (self.points or {}) if len(steps) > 1 or self.meshes else {}
        for name, shape in (fields or {"": self.Y.shape[1:]}).items():
            given = [(run.gradients or {}).get(name, np.empty(0)) for run in runs]
            gap = np.full((math.prod(shape), len(runs[0].x)), np.nan)
            if name not in moving:
                found[name] = np.array([each if each.shape == gap.shape else gap for each in given])
        return found if len(fields) > 1 else next(iter(found.values()), None)

    @property
    def points(self) -> dict[str, Any] | None:
        """Of the curves and fields, as `Surrogate.fit` takes them. A run's are padded like `Y`."""
        own = [run.points for run in self.succeeded if run.points is not None]
        points: dict[str, Any] = dict.fromkeys(curves(self.succeeded), own)
        if mesh := self.mesh:
            points |= own_points(meshes) if (meshes := self.meshes) else mesh.field_points()
        return points or None

    @property
    def mesh(self) -> Mesh | None:
        """That of the first run that succeeded, if the results were mesh files."""
        mesh = next(iter(meshes_of(self)), None)
        if mesh is None or POINTS not in self.fields:
            return mesh
        return attrs.evolve(mesh, locations=mesh.locations | {POINTS: "point"})

    @property
    def meshes(self) -> list[Mesh]:
        """That of each run that succeeded, if their cells differ. Otherwise none."""
        meshes = meshes_of(self)
        return meshes if are_remeshed(meshes) else []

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
            return attrs.evolve(run, y=None, reason=reason + _AXIS_HINT)
        y = [parts.get(name, np.full(math.prod(own), np.nan)) for name, own in fields.items()]
        return attrs.evolve(run, y=np.concatenate(y).reshape(shape), fields=fields)
    if run.y.shape == shape or run.y.size == math.prod(shape) == 1:
        return attrs.evolve(run, y=run.y.reshape(shape))
    reason = f"it returned the shape {run.y.shape}, but other runs have {shape}"
    return attrs.evolve(run, y=None, reason=reason)

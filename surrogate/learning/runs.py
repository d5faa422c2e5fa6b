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
from surrogate.storage.flatten import stored_as

Fields: TypeAlias = dict[str, tuple[int, ...]]
"""The shape of each named output. If there are several, y holds them flat, side by side."""


class SolverError(RuntimeError):
    """The first runs all failed, so the fault is likely the solver's and not the inputs'."""


class RunFailedError(Exception):
    """A failure whose message says it all, with no traceback worth showing."""


@stored_as("run", added(points=None))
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
        parts = _arrays(self)
        points = parts.pop(next((name for name in parts if key(name) == key(axis)), ""), None)
        if points is None or points.ndim != 1 or not curves(_outputs(parts or 0)[1], len(points)):
            reason = f"it gave no curve along '{axis}'. Its outputs have the shapes {self.fields}"
            return attrs.evolve(self, y=None, reason=reason, fields={})
        y, fields = _outputs(parts)
        return attrs.evolve(self, y=y, fields=fields, points=np.asarray(points.real, dtype=float))


def curves(fields: Fields, steps: int) -> list[str]:
    return [name for name, shape in fields.items() if shape[:1] == (steps,)]


def _arrays(run: Run) -> dict[str, NDArray[Any]]:
    flat = np.ravel(run.y if run.y is not None else [])
    return {
        n: flat[at.start : at.stop].reshape(run.fields[n]) for n, at in places(run.fields).items()
    }


def _padded(run: Run, steps: int) -> Run:
    """With NaN after the ends of its points and curves."""
    if run.points is None or run.y is None or len(run.points) == steps:
        return run

    def pad(y: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([y, np.full((steps - len(y), *y.shape[1:]), np.nan)])

    parts = _arrays(run)
    y, fields = _outputs(parts | {n: pad(parts[n]) for n in curves(run.fields, len(run.points))})
    return attrs.evolve(run, y=y, fields=fields, points=pad(run.points))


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
        output that a run lacks is NaN there. Curves along an axis are padded to the longest.
        """
        steps = max((len(run.points) for run in runs if run.points is not None), default=0)
        runs = [_padded(run, steps) for run in runs]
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
    def points(self) -> dict[str, list[Array]] | None:
        """With an `axis`, the points of each curve in each of those runs, padded like `Y`."""
        own = [run.points for run in self.succeeded if run.points is not None]
        return dict.fromkeys(curves(self.fields, len(own[0])), own) if own else None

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

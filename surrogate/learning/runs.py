"""The record of each call of the solver, and of all of them."""

import math
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.arrays import Array
from surrogate.encoding.columns import as_array, column_names
from surrogate.storage.flatten import stored_as


class SolverError(RuntimeError):
    """The first runs all failed, so the fault is likely the solver's and not the inputs'."""


class RunFailedError(Exception):
    """A failure whose message says it all, with no traceback worth showing."""


@stored_as("run")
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
    names: tuple[str, ...] | None = attrs.field(default=None, repr=False)  # of the outputs

    @classmethod
    def attempt(cls, number: int | None, x: Array, solver: Callable[[Array], Any]) -> Self:
        """Call the solver. Only Ctrl-C gets through."""
        began = time.perf_counter()
        try:
            y, names = _outputs(solver(x.copy()))
        except RunFailedError as error:
            return cls(number, x, None, str(error), time.perf_counter() - began)
        except (Exception, SystemExit) as error:
            reason, seconds = f"{type(error).__name__}: {error}", time.perf_counter() - began
            return cls(number, x, None, reason, seconds, traceback.format_exc())
        return cls(number, x, y, None, time.perf_counter() - began, names=names)


def _outputs(result: Any) -> tuple[NDArray[Any], tuple[str, ...] | None]:
    """A copy of what the solver returned, since it may use the same array again."""
    names = None
    if isinstance(result, Mapping):
        if any(np.ndim(value) for value in result.values()):
            raise RunFailedError("it returned a dict of arrays; give one array, or single numbers")
        names, result = tuple(map(str, result)), list(result.values())
    if result is None:
        raise RunFailedError("it returned None")
    y = np.array(as_array(result, "The solver's result"))
    if not y.size:
        raise RunFailedError("it returned no values")
    if not np.isfinite(y).all():
        raise RunFailedError(f"it returned {'NaN' if np.isnan(y).any() else 'infinity'}")
    return y, names


@final
@attrs.frozen(eq=False, repr=False)
class Runs:
    """A sequence of every `Run`: those that the user gave, then the solver's in their order."""

    _all: tuple[Run, ...]
    input_names: tuple[str, ...] | None

    @classmethod
    def of(cls, runs: Sequence[Run], input_names: tuple[str, ...] | None) -> Self:
        """Runs fail here if their outputs differ in form from those of most others.

        The first run cannot set the form, since it may be the one that was cut short.
        """
        solved = [run for run in runs if run.y is not None]
        voters = [run for run in solved if run.number is None] or solved
        forms = [(r.y.shape, frozenset(r.names or ())) for r in voters if r.y is not None]
        for form, _ in Counter(forms).most_common(1):
            runs = [_conformed(run, form[0], voters[forms.index(form)].names) for run in runs]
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
        return tuple(run for run in self if run.y is not None)

    @property
    def failed(self) -> tuple[Run, ...]:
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
    def output_names(self) -> tuple[str, ...] | None:
        return next((run.names for run in self.succeeded if run.names), None)


def _conformed(run: Run, shape: tuple[int, ...], names: tuple[str, ...] | None) -> Run:
    if run.y is None or (run.y.shape, run.names) == (shape, names):
        return run
    if names and run.names:
        if set(names) != set(run.names):
            reason = f"it returned {', '.join(run.names)}, but other runs {', '.join(names)}"
            return attrs.evolve(run, y=None, reason=reason)
        return attrs.evolve(run, y=run.y[[run.names.index(name) for name in names]], names=names)
    if run.y.shape == shape or run.y.size == math.prod(shape) == 1:
        return attrs.evolve(run, y=run.y.reshape(shape))
    reason = f"it returned the shape {run.y.shape}, but other runs have {shape}"
    return attrs.evolve(run, y=None, reason=reason)


def given_runs(runs: Any, width: int, names: tuple[str, ...] | None) -> list[Run]:
    """The user's `(X, Y)`, or the `Runs` of an earlier call. A row of Y with NaN has failed."""
    if runs is None:
        return []
    if isinstance(runs, Runs):
        given = [attrs.evolve(run, number=None) for run in runs]
        _check_inputs(np.array([run.x for run in given] or np.empty((0, width))), width)
        return given
    if not isinstance(runs, tuple | list) or len(runs) != 2:
        raise ValueError(f"Got a {type(runs).__name__} for runs. Give the pair (X, Y).")
    X, Y = runs
    if names and (columns := column_names(X)):
        if missing := [name for name in names if name not in columns]:
            raise ValueError(f"The given runs lack the input {missing[0]!r}. They have {columns}.")
        X = {name: X[name] for name in names}
    X, outputs = np.array(as_array(X, "X"), dtype=float), np.asarray(as_array(Y, "Y"))
    _check_inputs(X, width)
    if outputs.shape[:1] != X.shape[:1]:
        raise ValueError(f"The given X has {len(X)} rows, but Y has shape {outputs.shape}.")
    labels = column_names(Y) if outputs.ndim == 2 else None
    return [
        Run(None, x, np.asarray(y), names=labels)
        if np.isfinite(y).all()
        else Run(None, x, reason="it was given with NaN or infinity")
        for x, y in zip(X, outputs, strict=True)
    ]


def _check_inputs(X: Array, width: int) -> None:
    if X.shape[1:] != (width,) or not np.isfinite(X).all():
        raise ValueError(
            f"The given runs' X has shape {X.shape}, or holds NaN. Give a row of {width} finite "
            "numbers for each run, in the order of the bounds."
        )

"""Reading what users pass as states, times and signals: a history for each run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.wording import counted
from surrogate.encoding.columns import as_array


def column_order(tables: Any) -> tuple[str, ...]:
    """The names of the columns of a DataFrame, or of the first in a list."""
    first = tables[0] if isinstance(tables, list | tuple) and tables else tables
    names = tuple(getattr(first, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def in_order(tables: Any, names: tuple[str, ...]) -> Any:
    """A DataFrame, or a list of them, with its columns in the order of `names` if it has those."""
    if names and isinstance(tables, list | tuple):
        return [in_order(table, names) for table in tables]
    own = column_order(tables) if names else ()
    return tables[list(names)] if own != names and set(own) == set(names) else tables


def read_states(Y: Any) -> tuple[list[Array], tuple[int, ...]]:
    """Each run's states, (t, m), with no copy, and the shape of one state."""
    if isinstance(Y, Mapping):
        raise TypeError("Y is a dict. Give one array, with the quantities side by side in a state.")
    Y = in_order(Y, column_order(Y))
    runs = [_numbers(y, "Y") for y in (Y if isinstance(Y, list | tuple) else _numbers(Y, "Y"))]
    if not runs or any(y.ndim == 0 for y in runs):
        raise ValueError("Y needs the shape (runs, times, outputs). For one run, give [Y].")
    if len(shapes := {y.shape[1:] for y in runs}) > 1:
        raise ValueError(
            f"The states in Y have the shapes {sorted(shapes)}. Give all runs on one mesh."
        )
    if not all(y.size for y in runs):
        raise ValueError("A run in Y is empty. Drop it.")
    flat = [y.reshape(len(y), -1) for y in runs]
    _check_finite(flat, "Y")
    return flat, shapes.pop()


def read_times(times: Any, count: int) -> list[Array]:
    """The rising times of each of `count` runs."""
    runs = [_numbers(t, "times").astype(float) for t in _by_run(times, count, "times", 1)]
    if any(t.ndim != 1 or not len(t) for t in runs):
        raise ValueError("Give times as one list of numbers, or as one such list for each run.")
    _check_finite(runs, "times")
    for number, t in enumerate(runs):
        if len(back := np.flatnonzero(np.diff(t) <= 0)):
            raise ValueError(
                f"times must rise, but in run {number}, {t[back[0] + 1]:g} follows "
                f"{t[back[0]]:g}. Sort them, and drop a time that is repeated."
            )
    return runs


def read_signals(signals: Any, times: list[Array], wanted: int | None = None) -> list[Array]:
    """Each run's signals, (t, p), where p is the number `wanted`, if that is known."""
    if signals is None:
        signals = [np.zeros((len(t), 0)) for t in times]
    if callable(signals) or isinstance(signals, Mapping):
        raise TypeError(
            f"signals is a {type(signals).__name__}. Give their values at the times, in an array "
            "of shape (runs, times) or (runs, times, signals)."
        )
    if not _depth(signals):
        signals = [np.full(len(t), signals) for t in times]
    axes = _shared_axes(signals, len(times[0]))
    if axes == 2 and wanted is None and np.shape(signals)[1] == len(times) > 1:
        axes = 1  # more likely a column for each run, than so many signals that all runs share
    given = _by_run(signals, len(times), "signals", axes)
    runs = [_numbers(u, "signals").astype(float) for u in given]
    for number, (u, t) in enumerate(zip(runs, times, strict=True)):
        if u.ndim not in (1, 2) or len(u) != len(t) or u.shape[1:] != runs[0].shape[1:]:
            raise ValueError(
                f"The signals of run {number} have shape {u.shape}, but it has {len(t)} times. "
                "Give signals the shape (runs, times) or (runs, times, signals)."
            )
    _check_finite(runs, "signals")
    runs = [u[:, None] if u.ndim == 1 else u for u in runs]
    if wanted not in (None, runs[0].shape[1]):
        raise ValueError(
            f"Got {counted(runs[0].shape[1], 'signal')}, but the model was fitted with {wanted}. "
            "Give signals as in the fit."
        )
    return runs


def read_snapshots(value: Any, what: str, shape: tuple[int, ...], count: int) -> Array:
    """(count, m), from a number, one state, or a state for each run."""
    array = _numbers(value, what)
    if array.shape not in ((), shape, (1, *shape), (count, *shape)):
        raise ValueError(
            f"{what} has shape {array.shape}. Give a number, one state of shape {shape}, or one "
            f"for each run, {(count, *shape)}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{what} contains NaN or infinity. Give a value for every output.")
    return np.broadcast_to(array, (count, *shape)).reshape(count, -1)


def count_runs(times: Any, signals: Any, starts: list[Any], shape: tuple[int, ...]) -> int:
    """How many runs the arguments of a prediction speak of, leaving the inputs aside."""
    counts = [len(start) for start in starts if np.ndim(start) > len(shape)]
    if _depth(times) > 1:
        counts.append(len(times))
        times = times[0]
    if _depth(signals) > _shared_axes(signals, np.size(times)):
        counts.append(len(signals))
    return max(counts, default=1)


def _shared_axes(signals: Any, times: int) -> int:
    """The axes of signals that all runs share. A square array has a row for each run."""
    is_table = _depth(signals) == 2 and len(signals) == times != len(_rows(signals)[0])
    return 2 if is_table else 1


def _by_run(value: Any, count: int, what: str, shared_axes: int) -> list[Any]:
    if _depth(value) <= shared_axes:
        return [value] * count
    if len(value) not in (1, count):
        raise ValueError(
            f"There are {what} for {counted(len(value), 'run')}, but the other arguments have "
            f"{count}. The first axis of {what} must be that of the runs."
        )
    return list(_rows(value)) * (count // len(value))


def _rows(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else np.asarray(value)


def _depth(value: Any) -> int:
    """The number of axes, even of a list whose items differ in length."""
    return 1 + _depth(value[0]) if isinstance(value, list | tuple) and value else np.ndim(value)


def _numbers(value: Any, what: str) -> Array:
    array: Array = np.asarray(as_array(value, what))
    if array.dtype.kind == "c":
        raise ValueError(f"{what} is complex. Give the real and imaginary parts side by side.")
    return array


def _check_finite(runs: list[Array], what: str) -> None:
    for number, values in enumerate(runs):
        if not np.isfinite(values).all():
            time = np.argwhere(~np.isfinite(values))[0, 0]
            raise ValueError(
                f"{what} contains NaN or infinity in run {number}, at time number {time} (counting "
                "from 0). Drop that time or that run: runs may differ in their times."
            )

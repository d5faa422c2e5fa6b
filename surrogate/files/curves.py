"""Curves along an axis, such as time, in a table: a row for each step, or a row for each run."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Indices
from surrogate.files.training import Training
from surrogate.files.values import check_filled, numbers
from surrogate.files.views import Stack


def along_axis(training: Training, axis: str) -> Training:
    """With a row for each run, and the column `axis` as the points of its curves."""
    table, skipped = training.table, training.X.without
    column = numbers(table, axis)
    positions = np.delete(column[:], skipped, axis=0)
    if positions.ndim > 1:
        fields = [name for name, y in training.outputs.items() if len(y.row_shape)]
        if not fields:
            raise ValueError(f"'{axis}' has many values in a row, but no output does.")
        return attrs.evolve(training, axis=axis, points=dict.fromkeys(fields, positions))

    check_filled(table, {axis: column}, skipped)
    steps = _steps(training, positions, axis)
    rows = training.X.source_rows(steps[:, 0])
    others = np.delete(np.arange(len(table)), rows)
    outputs, curves = {}, []
    for name, stack in training.outputs.items():
        y = padded_steps(stack[:], steps)
        if np.all((y == y[:, :1]) | np.isnan(y)):  # a number, repeated at each step
            y = y[:, 0]
        else:
            curves.append(name)
        outputs[name] = Stack([y], y.shape[1:])
    if not curves:
        raise ValueError(f"No output changes along '{axis}'. Check --outputs, or leave --axis out.")
    derivatives = {}
    for (name, by), stack in training.derivatives.items():
        slopes = padded_steps(stack[:], steps)
        slopes = slopes if name in curves else slopes[:, 0]
        derivatives[name, by] = Stack([slopes], slopes.shape[1:], columns=stack.columns)
    return attrs.evolve(
        training,
        derivatives=derivatives,
        X=attrs.evolve(training.X, without=others),
        outputs=outputs,
        weights=training.weights and attrs.evolve(training.weights, without=others),
        runs=None if training.runs is None else training.runs[steps[:, 0]],
        fidelity=training.fidelity and (training.fidelity[0], training.fidelity[1][steps[:, 0]]),
        axis=axis,
        points=dict.fromkeys(curves, padded_steps(positions, steps)),
    )


def _steps(training: Training, positions: NDArray[Any], axis: str) -> Indices:
    """Of the rows that share their inputs and their label."""
    keys = np.asarray(training.X[:], dtype=float)
    if training.runs is not None:
        keys = np.column_stack([keys, np.unique(training.runs.astype(str), return_inverse=True)[1]])
    if training.fidelity:
        keys = np.column_stack([keys, training.fidelity[1]])
    if 2 * len(steps := steps_by_run(keys)) > len(positions):
        raise ValueError(
            f"Few rows have the same inputs, so they make no curves along '{axis}'. If a column "
            "changes within a run, give it in --outputs or --ignore."
        )
    return steps


def steps_by_run(keys: NDArray[Any]) -> Indices:
    """(runs, most steps): the rows that share their keys, padded with -1."""
    _, firsts, runs = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    runs = np.argsort(np.argsort(firsts))[runs]  # in the order of the file
    counts, order = np.bincount(runs), np.argsort(runs, kind="stable")
    steps = np.full((len(counts), counts.max()), -1)
    steps[np.arange(counts.max()) < counts[:, None]] = order
    return steps


def padded_steps(values: NDArray[Any], steps: Indices) -> NDArray[Any]:
    padded: NDArray[Any] = values[steps] * 1.0
    padded[steps < 0] = np.nan
    return padded

"""Plots of fields: on the mesh where there is one, else as a curve or an image."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from surrogate.analysis.run_field import RunField
from surrogate.analysis.study import Study
from surrogate.core.arrays import Array
from surrogate.encoding.outputs import Quantity
from surrogate.plots.painting import SIGNED, Canvas
from surrogate.plots.style import ORANGE, Axes, axes, percent, say, spans_decades

RUNS, VIEWS = ("typical", "worst"), ("solver", "prediction", "difference")

_canvases: WeakKeyDictionary[Study | RunField, Canvas] = WeakKeyDictionary()  # the last of each


def mode(model: Any, number: int = 1, output: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """A field's mean (number 0), or one of the three leading patterns by which it varies.

    Those are POD modes, and no modes of vibration.
    """
    study, ax = Study.of(model), axes(ax)
    quantity = study.quantity(output)
    if number == 0:
        return _draw(study, quantity, study.emulator.mean[quantity.columns], "mean", ax)
    modes = study.components(quantity)
    if not 0 < number <= len(modes.shares):
        return say(ax, f"No POD mode {number}")
    title = f"POD mode {number}: {percent(modes.shares[number - 1])} of the variance"
    return _draw(study, quantity, modes.shapes[number - 1], title, ax, SIGNED)


def error_map(model: Any, output: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """The RMSE at each place of a field."""
    study = Study.of(model)
    quantity, runs = study.quantity(output), study.runs
    rmse = runs.rmse_by_column(quantity)
    return _draw(study, quantity, rmse, runs.error_name, axes(ax), "Oranges")


def contours(
    model: Any,
    output: str | int = 0,
    run: str = "worst",
    show: str = "difference",
    *,
    ax: Axes | None = None,
) -> Axes:
    """A field in its "typical" or "worst" `run`: by the "solver", the "prediction", or their
    "difference".

    The first two share their colours, and a ring marks where the last is largest. A curve is drawn
    as one, with its prediction over the solver's.
    """
    if run not in RUNS or show not in VIEWS:
        raise ValueError(f"Got run={run!r} and show={show!r}. Give one of {RUNS}, and of {VIEWS}.")
    study, ax = Study.of(model), axes(ax)
    quantity = study.quantity(output)
    if (field := study.telling_fields(quantity).get(run)) is None:
        return say(ax, "No values")
    canvas, unit = canvas_of(field), study.unit(quantity.name)
    if show == "difference":
        errors = field.predicted - field.true
        canvas.draw(ax, errors, "prediction − solver", SIGNED, unit=unit)
        if canvas.surface and not np.isnan(sizes := canvas.reduce(errors)[0]).all():
            canvas.ring(ax, int(np.nanargmax(np.abs(sizes))))
        return ax
    both = np.array([canvas.reduce(each)[0] for each in (field.true, field.predicted)])
    predicted = "half-trained " * study.is_half_trained(quantity) + "prediction"
    flat, title = field.predicted, predicted
    if show == "solver":
        flat, title = field.true, f"{run} ({study.row} {field.number}): solver"
    in_decades = _in_decades(study, quantity, both)
    canvas.draw(ax, flat, title, unit=unit, in_decades=in_decades, span=both)
    if ax.lines and show == "solver":
        ax.lines[-1].set_label("solver")
        canvas.curve(ax, both[1], linestyle="--", color=ORANGE, label=predicted)
        ax.legend(frameon=False, fontsize="small")
    return ax


def worst_field(
    model: Any, output: str | int = 0, *, error: bool = False, ax: Axes | None = None
) -> Axes:
    """The true field in its worst run, or its `error`. A curve also shows the prediction."""
    return contours(model, output, "worst", "difference" if error else "solver", ax=ax)


def canvas_of(field: RunField) -> Canvas:
    if field not in _canvases:
        errors = field.predicted - field.true
        _canvases[field] = Canvas.of(field.emulator, field.quantity, field.mesh, errors)
    return _canvases[field]


def _draw(
    study: Study, quantity: Quantity, own: Array, title: str, ax: Axes, cmap: str = "viridis"
) -> Axes:
    if (canvas := _canvases.get(study)) is None or canvas.quantity is not quantity:
        canvas = _canvases[study] = Canvas.of(study.emulator, quantity, study.held_out.mesh)
    in_decades = cmap != SIGNED and _in_decades(study, quantity, canvas.reduce(own)[0])
    unit = study.unit(quantity.name) * (cmap != SIGNED)
    return canvas.draw(ax, own, title, cmap, unit=unit, in_decades=in_decades)


def _in_decades(study: Study, quantity: Quantity, values: Array) -> bool:
    return study.is_logarithmic(quantity) and not np.isnan(values).all() and spans_decades(values)

"""Plots of fields: on the mesh where there is one, else as a curve or an image."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from surrogate.analysis.quantities import restore
from surrogate.analysis.study import Study
from surrogate.core.arrays import Array
from surrogate.encoding.outputs import Quantity
from surrogate.plots.style import BLUE, INK, ORANGE, Axes, axes, percent, plain, say, spans_decades
from surrogate.plots.surface import Surface

COMPONENTS = (2, 3, 4, 6, 9)  # a last axis of this length holds a vector or a tensor
MOST_DOTS = 20_000

_surfaces: WeakKeyDictionary[Study, Surface] = WeakKeyDictionary()


def mode(model: Any, number: int = 1, output: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """A field's mean (number 0), or one of the three leading patterns by which it varies."""
    study, ax = Study.of(model), axes(ax)
    quantity = study.quantity(output)
    if number == 0:
        return _draw(study, quantity, study.emulator.mean[quantity.columns], "mean", ax)
    modes = study.components(quantity)
    if not 0 < number <= len(modes.shares):
        return say(ax, f"No mode {number}")
    title = f"mode {number}: {percent(modes.shares[number - 1])} of the variance"
    return _draw(study, quantity, modes.shapes[number - 1], title, ax, "RdBu_r")


def error_map(model: Any, output: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """The RMSE at each place of a field."""
    study = Study.of(model)
    quantity, runs = study.quantity(output), study.runs
    return _draw(
        study, quantity, runs.rmse_by_column(quantity), runs.error_name, axes(ax), "Oranges"
    )


def worst_field(
    model: Any, output: str | int = 0, *, error: bool = False, ax: Axes | None = None
) -> Axes:
    """The true field in its worst run, or its `error`. A curve also shows the prediction."""
    study, ax = Study.of(model), axes(ax)
    quantity, runs = study.quantity(output), study.runs
    run, true, predicted = runs.worst_field(quantity)
    if error:
        return _draw(study, quantity, predicted - true, "its prediction − true", ax, "RdBu_r")
    _draw(study, quantity, true, f"worst run ({runs.numbers[run]}): true", ax)
    if ax.lines:
        ax.lines[-1].set_label("true")
        ax.plot(_reduce(study, quantity, predicted, 1)[0], "--", color=ORANGE, label="predicted")
        ax.legend(frameon=False, fontsize="small")
    return ax


def _draw(
    study: Study, quantity: Quantity, own: Array, title: str, ax: Axes, cmap: str = "viridis"
) -> Axes:
    values, notes = _reduce(study, quantity, own, 1)
    if study.mesh is not None and study not in _surfaces:
        _surfaces[study] = Surface.of(study.mesh)
    surface = _surfaces.get(study)
    on_mesh = surface is not None and len(values) in (len(surface.points), len(surface.centres))
    if not on_mesh:
        values, notes = _reduce(study, quantity, own, 2)
    ax.set_title(title + (f"\n({', '.join(notes)})" if notes else ""), fontsize="medium")
    if np.isnan(values).all():
        return say(ax, "No values")
    in_decades = cmap != "RdBu_r" and study.is_logarithmic(quantity) and spans_decades(values)
    if values.ndim == 1 and not on_mesh:
        colour = ORANGE if cmap == "Oranges" else BLUE
        ax.plot(values, color=colour, linewidth=1.2, rasterized=len(values) > 2000)
        ax.set(xlabel=f"place in {plain(quantity.name)}", yscale="log" if in_decades else "linear")
        return ax

    limits = float(np.nanmin(values)), float(np.nanmax(values))
    if cmap == "RdBu_r":
        limit = float(np.nanmax(np.abs(values))) or 1.0
        cmap, limits = ("Reds", (0, limit)) if "magnitude" in notes else (cmap, (-limit, limit))
    colours: dict[str, Any] = {
        "cmap": cmap,
        "norm": "log" if in_decades else "linear",
        "vmin": limits[0],
        "vmax": limits[1],
        "rasterized": True,
    }
    image: Any
    if surface is not None and on_mesh:
        in_cells = getattr(study.mesh, "locations", {}).get(quantity.name) == "cell"
        image = _paint(ax, surface, values, in_cells or len(values) != len(surface.points), colours)
    else:
        image = ax.imshow(values, aspect="auto", origin="lower", **colours)
        ax.set(xlabel="last axis", ylabel="axis before it")
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.85)
    bar.ax.set_frame_on(False)
    bar.ax.tick_params(color=INK, labelsize="small")
    return ax


def _reduce(
    study: Study, quantity: Quantity, own: Array, most_axes: int
) -> tuple[NDArray[Any], list[str]]:
    """Real values with few enough axes, and what was done to get them."""
    values, notes = np.atleast_1d(np.squeeze(restore(study.emulator, quantity, own))), []
    if values.ndim > 1 and values.shape[-1] in COMPONENTS:
        values, notes = np.linalg.norm(values, axis=-1), ["magnitude"]
    elif np.iscomplexobj(values):
        values, notes = np.abs(values), ["magnitude"]
    if values.ndim > most_axes:
        values = values[(-1,) * (values.ndim - most_axes)]
        notes.append("last step")
    return values, notes


def _paint(
    ax: Axes, surface: Surface, values: Array, in_cells: bool, colours: dict[str, Any]
) -> Any:
    ax.set_axis_off()
    points, triangles = surface.points, surface.triangles
    if not len(triangles):  # beams, or a cloud of points
        step = -(-len(values) // MOST_DOTS)
        across, up = (surface.centres if in_cells else points)[::step].T
        return ax.scatter(across, up, c=values[::step], s=12, **colours)
    if in_cells:  # each triangle gets corners of its own: matplotlib draws those fastest
        points, values = points[triangles.ravel()], np.repeat(values[surface.owners], 3)
        triangles = np.arange(len(points)).reshape(-1, 3)
    triangles = triangles[~np.isnan(values[triangles]).any(axis=1)]
    if not len(triangles):
        return ax.scatter(points[:, 0], points[:, 1], c=values, s=12, **colours)
    ax.set_aspect("equal")
    ax.margins(0)
    return ax.tripcolor(
        points[:, 0], points[:, 1], values, triangles=triangles, shading="gouraud", **colours
    )

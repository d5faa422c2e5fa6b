"""Runs that each have points of their own: a cloud of each field, and a stand-in on common points.

The stand-in of a curve is a resampling, good enough to be fitted. That of a mesh holds only the
nearest values at a few points, which show failed runs, limits and typical sizes.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.encoding.clouds import Cloud, SizedPoints, points_per_run
from surrogate.encoding.columns import column_names
from surrogate.encoding.interpolation import along_curve, nearest
from surrogate.encoding.outputs import OutputLayout
from surrogate.encoding.placement import Placement, by_name, place
from surrogate.encoding.snapshots import blanked, flat_rows

GRID_POINTS = 256, 2048  # the fewest and the most, for a curve
MESH_POINTS = 512


@final
@attrs.frozen(eq=False)
class OwnPoints:
    """The `y` and the `points` of a fit on common points, and the clouds that they stand in for."""

    y: Any
    points: Any
    clouds: dict[str | None, Cloud]  # by the entry of a dict; None for a bare y

    @classmethod
    def read(cls, y: Any, points: Any, sizes: Any, marks: list[float], seed: int) -> Self:
        """Fields that are on common points already are left as they are."""
        clouds = dict[str | None, Cloud]()

        def resample(name: str, runs: Any, own: Any) -> tuple[Any, Any]:
            values, grid, cloud = _resampled(name, runs, own, sizes, marks, seed)
            if cloud is not None:
                clouds[str(name) if isinstance(y, Mapping) else None] = cloud
            return values, grid

        return cls(*change_own_points(resample, y, points), clouds)

    def labels(self, outputs: Any, entries: Mapping[str, Any]) -> Any:
        """For `groups`: an array with a point for each of its values is one quantity."""
        if self.points is None or entries or column_names(self.y):
            return None
        placed = Placement.fitting("", np.arange(0), outputs.shape[1:], self.points)
        return 0 if placed and not placed.before + placed.after else None

    def placed(self, layout: OutputLayout) -> tuple[tuple[Placement, ...], dict[str, Cloud]]:
        """The placements, and the clouds by their names."""
        placements = () if self.points is None else place(layout, self.points)
        clouds = {name or placements[0].name: cloud for name, cloud in self.clouds.items()}
        return tuple(attrs.evolve(p, is_common=p.name not in clouds) for p in placements), clouds


def change_own_points(
    change: Callable[[str, Any, Any], tuple[Any, Any]], y: Any, points: Any
) -> tuple[Any, Any]:
    """`y` and `points`, after `change(name, runs, points)` of each field on points of its own."""
    if points is None or not isinstance(y, Mapping):
        is_named = isinstance(points, Mapping) and len(points) == 1  # by its label in `groups`
        name, own = next(iter(points.items())) if is_named else ("y", points)
        if are_own(y, own):
            y, own = change(name, y, own)
        return y, {name: own} if is_named else own
    y, changed = dict(y), {}
    for name, own in by_name(points, list(y)).items():
        if are_own(y[name], own):
            y[name], changed[name] = change(name, y[name], own)
    return y, (dict(points) if isinstance(points, Mapping) else {}) | changed or points


def are_own(values: Any, points: Any) -> bool:
    """Are there points for each run, which do not also make sense as those of all?"""
    if isinstance(points, SizedPoints):
        return True
    count = len(values) if _is_list(values) else getattr(values, "shape", (0,))[0]
    if isinstance(points, Mapping) or not hasattr(points, "__len__") or len(points) != count:
        return False
    shapes = {np.shape(run) for run in values} if _is_list(values) else {values.shape[1:]}
    if len(shapes) > 1:
        return True
    shape, first = shapes.pop(), next(iter(points), None)
    fits_all = not isinstance(points, list) and Placement.fitting("", np.arange(0), shape, points)
    fits_one = np.iterable(first) and Placement.fitting("", np.arange(0), shape, first)
    return bool(fits_one) and not fits_all


def _is_list(values: Any) -> bool:
    return isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)


def _resampled(
    name: str, runs: Any, points: Any, sizes: Any, marks: list[float], seed: int
) -> tuple[Any, Any, Cloud | None]:
    """The stand-in, its points and the cloud. Runs that all have the same points need none."""
    if isinstance(points, SizedPoints):  # the user's own weights prevail
        own = points.sizes if sizes is None else sizes
        y, at, sized = _resampled(name, runs, points.points, own, marks, seed)
        return y, at, sized and (sized.counting_alike() if sizes is None else sized)
    runs = runs if _is_list(runs) else np.asarray(runs[:])
    if sizes is not None and not (_is_list(sizes) and len(sizes) == len(runs)):
        raise ValueError(
            "Each run has points of its own, so inner_product must be a list with the weights "
            "of each run's points, such as their cells' sizes."
        )
    first: Placement | None = None
    clouds, curves, are_alike, is_complex = {}, {}, sizes is None, any(map(np.iscomplexobj, runs))
    for number, (run, own) in enumerate(zip(runs, points, strict=True)):
        values: Any = np.ma.filled(np.ma.asarray(run, complex if is_complex else float), np.nan)
        if not np.isfinite(values := blanked(values, marks)).any():
            are_alike = False
            continue
        placed = run_placement(f"Run {number} of {name}", values, own, first)
        first = first or placed
        are_alike = are_alike and placed.points.equals(first.points)
        positions = placed.points[np.arange(len(placed.points))]
        flat: Array = flat_rows(values[None]).reshape(placed.grid).swapaxes(0, 1)
        flat = flat.reshape(len(positions), -1)
        if not np.isfinite(positions).all():  # padding
            flat = np.where(np.isfinite(positions).all(axis=1, keepdims=True), flat, np.nan)
        weights = None if sizes is None else _sizes(sizes[number], number, len(flat))
        cloud = Cloud.of_run(number, positions, flat, weights, points_per_run(runs), seed)
        if len(cloud.runs):
            clouds[number] = cloud
            curves[number] = _curve(positions[:, 0], flat) if positions.shape[1] == 1 else None
    if first is None or not clouds:
        raise ValueError(f"{name} has no value at any point. Give the outputs of finished runs.")
    if are_alike:
        return np.asarray(runs), next(iter(points)), None

    whole = Cloud.joined(clouds.values())
    grid = _grid(whole.positions, len(clouds))
    table: Any = np.full((len(runs), len(grid), whole.values.shape[1]), np.nan)
    for number, curve in curves.items():
        table[number] = along_curve(*curve, grid[:, 0]) if curve else _nearest(clouds[number], grid)
    table = table.reshape(len(runs), len(grid), first.grid[0], -1).swapaxes(1, 2).copy()
    table = table.view(complex) if is_complex else table
    return table.reshape(len(runs), *first.before, len(grid), *first.after), grid, whole


def run_placement(name: str, values: Array, points: Any, first: Placement | None) -> Placement:
    columns = np.arange(values.size * (1 + np.iscomplexobj(values)))
    placed = Placement.fitting(name, columns, values.shape, points)
    if placed is None:
        raise ValueError(
            f"{name} has shape {values.shape}, and its points fit no axis of that. For m values "
            "give (m,) or (m, 2 or 3), or (times, nodes) for a transient field."
        )
    forms = {(p.before, p.points.dimension, p.after) for p in (placed, first or placed)}
    if len(forms) > 1:
        raise ValueError(
            f"{name} has other components, or points of another dimension, than the runs before "
            "it. Only the number of points may differ."
        )
    return placed


def _sizes(given: Any, run: int, count: int) -> Array:
    """A matrix gives its diagonal."""
    sizes = np.asarray(given.diagonal() if np.ndim(given) == 2 else given, dtype=float)
    if sizes.shape != (count,) or not np.all((sizes >= 0) & (sizes < np.inf)):
        raise ValueError(f"inner_product[{run}] must hold {count} weights, none of them negative.")
    return sizes


def _grid(positions: Array, runs: int) -> Array:
    """As dense as the runs' points are, and for a curve from end to end."""
    if positions.shape[1] > 1:
        return np.unique(np.random.default_rng(0).permutation(positions)[:MESH_POINTS], axis=0)
    count = int(np.clip(2 * len(positions) // runs, *GRID_POINTS))
    distinct = np.unique(positions)
    quantiles = np.quantile(distinct, np.linspace(0, 1, count))
    return np.unique(quantiles)[:, None]


def _curve(t: Array, values: Array) -> tuple[Array, Array]:
    """In order, with each position once, and no finer than a grid can show."""
    known = np.flatnonzero(np.isfinite(values).all(axis=1))
    rising = known[np.unique(t[known], return_index=True)[1]]
    kept = rising[np.unique(np.linspace(0, len(rising) - 1, 4 * GRID_POINTS[1]).astype(np.intp))]
    return t[kept], values[kept]


def _nearest(cloud: Cloud, grid: Array) -> Array:
    values: Array = cloud.values[nearest(cloud.positions, grid)]
    return values

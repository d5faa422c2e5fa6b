"""Reading `fidelity`: which runs are of which level, and coarse meshes as the finest one."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import counted
from surrogate.encoding.clouds import SizedPoints
from surrogate.encoding.interpolation import OffPointsError, stencils
from surrogate.encoding.own_points import change_own_points, run_placement
from surrogate.encoding.placement import Placement
from surrogate.encoding.snapshots import blanked

MOST_LEVELS = 10
FEWEST_RUNS = 3  # of a level, for it to be of use


def read_levels(fidelity: Any, weights: Any) -> list[Array]:
    """The rows' weights in each level, from the finest down. Others' rows have a weight of 0."""
    try:
        levels = np.asarray(fidelity, dtype=float)
    except (TypeError, ValueError):
        levels = np.array(np.nan)
    if levels.ndim != 1 or not np.isfinite(levels).all():
        raise ValueError(
            "fidelity must hold a number for each run, such as 0 for coarse and 1 for fine. "
            "The highest is what the model predicts."
        )
    weights = np.ones(len(levels)) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != levels.shape:
        raise ValueError(f"fidelity has {len(levels)} rows, but sample_weight has {weights.size}.")
    distinct = np.unique(levels[weights != 0])[::-1]
    if len(distinct) > MOST_LEVELS:
        raise ValueError(
            f"fidelity has {len(distinct)} distinct values, and the limit is {MOST_LEVELS} levels. "
            "Group them, or give it as an ordinary input."
        )
    by_level = [weights * (levels == level) for level in distinct] or [weights]
    finest, coarsest = (int(np.count_nonzero(by_level[end])) for end in (0, -1))
    if len(distinct) > 1 and finest < FEWEST_RUNS:
        raise ValueError(
            f"Only {counted(finest, 'run')} of the highest fidelity, {distinct[0]:g}, but it takes "
            f"{FEWEST_RUNS} to test a link to the others. Add runs of it, or leave it out."
        )
    if finest > 2 * coarsest:
        message = (
            f"The model predicts the highest fidelity, {distinct[0]:g}, which has {finest} runs, "
            f"while {distinct[-1]:g} has {coarsest}. If these are cell sizes, so that the lowest "
            "is the finest, negate them."
        )
        warnings.warn(message, SurrogateWarning, stacklevel=3)
    return by_level


def on_finest_points(y: Any, points: Any, finest: Mask, marks: list[float]) -> tuple[Any, Any]:
    """`y` and `points`, with coarser runs interpolated wherever the finest share their points."""
    if points is None:
        return y, points
    return change_own_points(partial(_shared, finest=finest, marks=marks), y, points)


def _shared(name: str, runs: Any, points: Any, finest: Mask, marks: list[float]) -> tuple[Any, Any]:
    if isinstance(points, SizedPoints) or len(points) != len(finest):
        return runs, points
    each_run = runs if isinstance(runs, list | tuple) else np.asarray(runs[:])
    values, places = zip(*map(_unpadded, each_run, points), strict=True)
    values = tuple(blanked(run, marks) for run in values)
    placed: dict[int, Placement] = {}
    for number in np.argsort(~finest, kind="stable").tolist():
        if np.isfinite(values[number]).any():
            first = next(iter(placed.values()), None)
            label = f"Run {number} of {name}"
            placed[number] = run_placement(label, values[number], places[number], first)
    fine = [number for number in placed if finest[number]]
    is_padded = any(np.isnan(f).any() for each in placed.values() for f in each.points.factors)
    if (
        is_padded
        or not fine
        or not all(placed[n].points.equals(placed[fine[0]].points) for n in fine)
    ):
        return runs, points
    wanted = placed[fine[0]]
    table = np.full((len(values), *wanted.shape), np.nan, np.result_type(*values))
    last: tuple[Placement, Any] | None = None
    for number, own in placed.items():
        if last is None or not own.points.equals(last[0].points):
            last = own, _stencils(own, wanted)
        if last[1] is not None:
            sources, shares = last[1]
            grid = values[number].reshape(own.grid[0], len(own.points), -1)
            table[number] = np.einsum("bkva,kv->bka", grid[:, sources], shares).reshape(
                wanted.shape
            )
    return table, places[fine[0]]


def _unpadded(run: Any, points: Any) -> tuple[Array, Any]:
    """Curves of unlike lengths come in one array, filled up with steps at NaN."""
    values = np.ma.filled(np.ma.asarray(run) * 1.0, np.nan)
    if isinstance(points, np.ndarray) and points.shape == values.shape[:1]:
        return values[~np.isnan(points)], points[~np.isnan(points)]
    return values, points


def _stencils(own: Placement, wanted: Placement) -> Any:
    """None for a run that does not reach all the points, which then counts as failed."""
    numbers = np.arange(len(wanted.points))
    if own.points.equals(wanted.points):
        return numbers[:, None], np.ones((len(numbers), 1))
    try:
        return stencils(own, wanted.points[numbers])
    except OffPointsError:
        return None

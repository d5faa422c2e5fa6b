"""A glance at a field's snapshots, for what a linear basis cannot follow."""

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import eigenpairs
from surrogate.encoding.placement import Placement
from surrogate.encoding.snapshots import SnapshotMatrix

RUNS, COLUMNS = 200, 1024
FEWEST_POINTS = 32
TAIL = 0.02  # of the spread, that is left after two modes for each input
ALIKE, ALIKE_ON_AXES = 0.15, 0.4  # the correlation of that rest between neighbouring points


def has_moving_features(
    snapshots: SnapshotMatrix, placement: Placement, inputs: int, on_axes: bool
) -> bool:
    """Does its spectrum decay slowly, in modes that are not noise?

    Noise, and values in no spatial order, differ as much between neighbours as anywhere. Indices
    stand for positions only if neighbours are alike along every axis.
    """
    if len(placement.points) < FEWEST_POINTS:
        return False
    y = _centred(snapshots.sample[:RUNS])
    values, axes = eigenpairs(y @ y.T)
    rank = min(max(2 * inputs, 4), len(y) // 3)
    if not values[rank:].sum() > TAIL**2 * values.sum():
        return False
    few = snapshots.take(rows=snapshots.rows[:RUNS])
    columns = np.random.default_rng(0).permutation(few.columns)[:COLUMNS]
    likeness = []
    for number in range(len(placement.points.factors)):
        beside = _neighbours(placement, columns, number)
        pairs = np.array([columns, beside])[:, np.isin(beside, few.columns)]
        read = np.union1d(columns, pairs)
        rest = axes[:, rank:].T @ _centred(few.take(columns=read).read())
        own, other = (rest[:, np.searchsorted(read, each)] for each in pairs)
        likeness.append(2 * np.sum(own * other) / (np.sum(own**2 + other**2) or 1))
    return bool(min(likeness) > ALIKE_ON_AXES if on_axes else max(likeness) > ALIKE)


def _centred(y: Array) -> Array:
    """With gaps at the mean."""
    known = np.isfinite(y)
    y = np.where(known, y, 0).clip(-1e100, 1e100)
    return np.where(known, y - y.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0)


def _neighbours(placement: Placement, columns: Indices, factor: int) -> Indices:
    """The same components at the nearest other point of one factor."""
    from scipy.spatial import KDTree

    points, components = placement.locate(columns)
    positions, lengths = placement.points.factors[factor], list(map(len, placement.points.factors))
    places = list(np.unravel_index(points, lengths))
    tree = KDTree(positions, balanced_tree=False, compact_nodes=False)
    places[factor] = tree.query(positions[places[factor]], [min(2, len(positions))])[1][:, 0]
    return placement.column(np.ravel_multi_index(places, lengths), components)

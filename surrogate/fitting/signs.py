"""A glance at a field's snapshots, for what a linear basis cannot follow."""

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import eigenpairs
from surrogate.encoding.placement import Placement
from surrogate.encoding.snapshots import SnapshotMatrix

RUNS, COLUMNS = 200, 1024
FEWEST_POINTS = 32
TAIL = 0.02  # of the spread, that is left after two modes for each input
ALIKE = 0.4  # the correlation of that rest between neighbouring points


def has_moving_features(snapshots: SnapshotMatrix, placement: Placement, inputs: int) -> bool:
    """Does its spectrum decay slowly, in modes that are not noise?

    Noise, and values in no spatial order, differ as much between neighbours as anywhere.
    """
    if len(placement.points) < FEWEST_POINTS:
        return False
    few = snapshots.take(rows=snapshots.rows[:RUNS])
    columns = np.sort(np.random.default_rng(0).permutation(few.columns)[:COLUMNS])
    y = _centred(few, columns)
    values, axes = eigenpairs(y @ y.T)
    rank = min(max(2 * inputs, 4), len(y) // 3)
    if not values[rank:].sum() > TAIL**2 * values.sum():
        return False
    rest = axes[:, rank:].T @ y
    for number in range(len(placement.points.factors)):
        beside = _neighbours(placement, columns, number)
        known = np.isin(beside, few.columns)
        own, other = rest[:, known], axes[:, rank:].T @ _centred(few, beside[known])
        if not 2 * np.sum(own * other) > ALIKE * np.sum(own**2 + other**2):
            return False
    return True


def _centred(snapshots: SnapshotMatrix, columns: Indices) -> Array:
    """(n, k), with gaps at the mean."""
    if not len(columns):
        return np.empty((len(snapshots.rows), 0))
    distinct, places = np.unique(columns, return_inverse=True)
    y = np.ma.masked_invalid(snapshots.take(columns=distinct).read().clip(-1e100, 1e100))
    centred: Array = (y - y.mean(axis=0)).filled(0)[:, places]
    return centred


def _neighbours(placement: Placement, columns: Indices, factor: int) -> Indices:
    """The same components at the nearest other point of one factor."""
    from scipy.spatial import KDTree

    points, components = placement.locate(columns)
    positions, lengths = placement.points.factors[factor], list(map(len, placement.points.factors))
    places = list(np.unravel_index(points, lengths))
    tree = KDTree(positions, balanced_tree=False, compact_nodes=False)
    places[factor] = tree.query(positions[places[factor]], [min(2, len(positions))])[1][:, 0]
    return placement.column(np.ravel_multi_index(places, lengths), components)

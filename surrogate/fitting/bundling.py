"""Which targets share a model."""

import math
from collections import defaultdict
from collections.abc import Sequence

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import local_jacobians
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.encoding.gradients import known_gradients
from surrogate.encoding.rows import Rows
from surrogate.fitting.pilot import Pilot
from surrogate.fitting.targets import Target

CLUSTERS = 4  # of numbers, if they are many or have very many rows
MOST_UNMIXED = 60  # numbers
MANY_ROWS, VERY_MANY_ROWS = 500, 4000
SURVEYED_ROWS, MOST_INPUTS = 1000, 20
SHARP = 3.0  # the RMS of a number's roughness over its median
RELATED = 0.25  # the correlation of two numbers' roughness


def bundle(targets: Sequence[Target], rows: Rows, jointly: bool) -> list[Target]:
    """Only targets with the same rows and gradients can share: all `jointly`, else numbers."""
    compatible: dict[object, list[Target]] = defaultdict(list)
    for target in targets:
        may_share = jointly or (target.holds_numbers and target.guide is None)
        known = known_gradients(rows, target.snapshots.columns)
        key = (target.status.tobytes(), target.snapshots.maps, known) if may_share else target
        compatible[key].append(target)
    bundles = []
    for group in compatible.values():
        labels = np.zeros(len(group)) if jointly or len(group) == 1 else _cluster(group, rows)
        bundles += [[group[n] for n in np.flatnonzero(labels == own)] for own in np.unique(labels)]
    return sorted(map(_merge, bundles), key=lambda target: target.snapshots.columns[0])


def _cluster(numbers: Sequence[Target], rows: Rows) -> Indices:
    """A label for each number. Each has its own unless that costs too much or gains nothing."""
    regular = numbers[0].regular
    x = rows.x[regular]
    y = np.column_stack([number.snapshots.sample[regular, 0] for number in numbers])
    y = y / np.maximum(y.std(axis=0), 1e-300)
    if len(numbers) > (CLUSTERS if len(x) > VERY_MANY_ROWS else SEPARATE_OUTPUTS):
        return _by_difficulty(x, y)
    if len(x) > MANY_ROWS and x.shape[1] <= MOST_INPUTS:
        return _by_sharp_features(x[:SURVEYED_ROWS], y[:SURVEYED_ROWS])
    return np.arange(len(numbers))


def _by_difficulty(x: Array, y: Array) -> Indices:
    """Ward's clusters of a pilot's error, and of how unevenly the rows share it."""
    from scipy.cluster.hierarchy import fcluster, linkage

    sizes = np.abs(Pilot.of(x).residuals(y)) + 1e-9
    rms = np.sqrt(np.mean(sizes**2, axis=0))
    features = np.column_stack([np.log(rms), 3 * np.log(rms / np.median(sizes, axis=0))])
    features = features.round(6)  # or rounding would part numbers that are multiples of each other
    labels: Indices = fcluster(linkage(features, "ward"), CLUSTERS, "maxclust")
    return labels if len(labels) > MOST_UNMIXED else _in_dozens(labels, features[:, 0])


def _in_dozens(labels: Indices, errors: Array) -> Indices:
    """With large clusters cut up, since a model would mix their numbers like a field's values."""
    pieces = np.zeros_like(labels)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        ranked = members[np.argsort(errors[members], kind="stable")]
        for piece in np.array_split(ranked, math.ceil(len(members) / SEPARATE_OUTPUTS)):
            pieces[piece] = piece[0]
    return pieces


def _by_sharp_features(x: Array, y: Array) -> Indices:
    """Numbers that jump or bend in the same places belong together: each helps to find those."""
    from scipy.sparse.csgraph import connected_components

    roughness = _roughness(x, y)
    is_sharp = np.sqrt(np.mean(roughness**2, axis=0)) > SHARP * np.median(roughness, axis=0) + 1e-3
    scores = (roughness - roughness.mean(axis=0)) / (roughness.std(axis=0) + 1e-300) * is_sharp
    labels: Indices = connected_components(scores.T @ scores > RELATED * len(x))[1]
    return labels


def _roughness(x: Array, y: Array) -> Array:
    """(n, k): the RMS residual of a plane through each row and its neighbours."""
    from scipy.spatial import KDTree

    near = KDTree(x).query(x, 2 * x.shape[1] + 5)[1]
    dx, dy = (each[near] - each[near].mean(axis=1, keepdims=True) for each in (x, y))
    slopes = local_jacobians(dx, dy, np.ones(near.shape), ridge=1e-6)
    roughness: Array = np.sqrt(np.mean((dy - dx @ slopes.swapaxes(1, 2)) ** 2, axis=1))
    return roughness


def _merge(targets: Sequence[Target]) -> Target:
    if len(targets) == 1:
        return targets[0]
    columns: Indices = np.concatenate([target.snapshots.columns for target in targets])
    order = np.argsort(columns)
    return attrs.evolve(
        targets[0],
        quantities=tuple(quantity for target in targets for quantity in target.quantities),
        snapshots=targets[0].snapshots.take(columns=columns[order]),
        apart=tuple(map(any, zip(*(target.apart for target in targets), strict=True))),
        limits=np.hstack([target.limits for target in targets])[:, order],
        guide=next((target.guide for target in targets if target.guide is not None), None),
    )

"""Which targets share a model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.decoder import NO_ATOM
from surrogate.encoding.rows import Rows
from surrogate.fitting.pilot import Pilot
from surrogate.fitting.targets import Target

MOST_MODELS = 4  # for numbers that have the same rows


def bundle(targets: Sequence[Target], rows: Rows, jointly: bool) -> list[Target]:
    """Only targets with the same rows can share: all of those `jointly`, else numbers in bulk."""
    alike: dict[object, list[Target]] = defaultdict(list)
    for target in targets:
        is_number = not target.quantities[0].shape
        may_share = target.guide is None and (jointly or is_number)
        alike[target.status.tobytes() if may_share else id(target)].append(target)
    groups = [g for each in alike.values() for g in ([each] if jointly else _cluster(each, rows))]
    return sorted(map(_merge, groups), key=lambda target: target.snapshots.columns[0])


def _cluster(numbers: list[Target], rows: Rows) -> Iterator[list[Target]]:
    """A model for each of a few numbers. Of many, those that are about as hard share one."""
    if len(numbers) <= MOST_MODELS:
        yield from ([number] for number in numbers)
        return
    from scipy.cluster.hierarchy import fcluster, linkage

    regular = numbers[0].status == NO_ATOM
    y = np.column_stack([number.snapshots.sample[regular, 0] for number in numbers])
    labels = fcluster(linkage(_difficulty(rows.x[regular], y), "ward"), MOST_MODELS, "maxclust")
    for label in np.unique(labels):
        yield [number for number, own in zip(numbers, labels, strict=True) if own == label]


def _difficulty(x: Array, y: Array) -> Array:
    """(k, 2): the logarithms of a pilot's error, and of how unevenly the rows share it."""
    sizes = np.abs(Pilot.of(x).residuals(y)) / np.maximum(y.std(axis=0), 1e-300) + 1e-9
    rms = np.sqrt(np.mean(sizes**2, axis=0))
    return np.column_stack([np.log(rms), 3 * np.log(rms / np.median(sizes, axis=0))])


def _merge(targets: Sequence[Target]) -> Target:
    if len(targets) == 1:
        return targets[0]
    columns: Indices = np.concatenate([target.snapshots.columns for target in targets])
    order = np.argsort(columns)
    limits = np.hstack([np.broadcast_to(t.limits, (2, t.snapshots.width)) for t in targets])
    return attrs.evolve(
        targets[0],
        quantities=tuple(quantity for target in targets for quantity in target.quantities),
        snapshots=targets[0].snapshots.take(columns=columns[order]),
        apart=tuple(map(any, zip(*(target.apart for target in targets), strict=True))),
        limits=limits[:, order],
    )

"""Values that are no samples of a smooth response: floors, caps, plateaus and marks of failure."""

from collections.abc import Iterator
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.encoding.hashing import hash_rows

FEWEST_ROWS = 8
SEVERAL = 3  # runs
MOST_PILES, CANDIDATES = 4, 8
NEIGHBOURING_VALUES = 5
ABSURD = 10.0  # times the range of the other runs
CONCEIVABLE = 100.0  # an absurd value within that many ranges may be a true peak
SURVEYED_ROWS = 256


@final
@attrs.frozen(eq=False)
class Pile:
    """Runs with exactly the same outputs."""

    rows: Mask
    is_apart: bool  # the other runs stay away from it


def find_piles(y: Array, x: Array, runs: Indices) -> Iterator[Pile]:
    """Of one quantity, (n, k), the piles that neither chance nor the design explains."""
    if len(y) < FEWEST_ROWS or not y.size:
        return
    if np.diff(np.sort(keys := hash_rows(y))).all():
        return
    _, labels, counts = np.unique(keys, return_inverse=True, return_counts=True)
    left = np.ones(len(y), bool)
    for _ in range(MOST_PILES):
        values = np.unique(labels[left])
        if len(values) < 2:
            return
        ranked = values[np.argsort(-counts[values], kind="stable")]
        if len(values) == 2 and y.shape[1] == 1:  # an indicator: its rarer value is the pile
            if counts[ranked[0]] > 1 and not _fills_faces(rows := labels == ranked[1], x):
                yield Pile(rows, is_apart=False)
            return
        shared = (labels == label for label in ranked[:CANDIDATES] if counts[label] > 1)
        piles = (_as_pile(rows, left & ~rows, y, x, runs, counts[labels]) for rows in shared)
        if (pile := next(filter(None, piles), None)) is None:
            return
        yield pile
        left &= ~pile.rows


def _as_pile(
    rows: Mask, rest: Mask, y: Array, x: Array, runs: Indices, multiplicity: Indices
) -> Pile | None:
    """Equal `rows` are a pile if inconceivable, or far more than share the values nearby."""
    value, others = y[rows.argmax()], y[rest]
    distances, firsts = np.unique(np.linalg.norm(others - value, axis=1), return_index=True)
    gap, extent = distances[0], float(np.linalg.norm(np.ptp(others, axis=0)))
    if 0 < CONCEIVABLE * extent < gap and len(others) >= SEVERAL:
        return Pile(rows, is_apart=True)

    usual = multiplicity[rest][firsts[:NEIGHBOURING_VALUES]].max()
    stands_out = len(np.unique(runs[rows])) >= SEVERAL and rows.sum() > 2 * usual
    stands_out |= usual == 1 and len(others) >= FEWEST_ROWS and gap > extent  # then two will do
    if not stands_out or _fills_faces(rows, x):
        return None

    is_extreme = not (others.min() < value[0] < others.max() if len(value) == 1 else np.ptp(value))
    if is_extreme and len(others) < FEWEST_ROWS and rows.sum() > 2 * len(others):
        return Pile(rows, is_apart=False)  # the floor of a rare overflow
    is_far = gap > max(np.quantile(distances, 0.25) - gap, extent / 10)
    is_apart = bool(is_far) and not _is_next_on_a_lattice(distances)  # or rounding made the gap
    return Pile(rows, is_apart) if is_apart or is_extreme else None


def _is_next_on_a_lattice(distances: Array) -> bool:
    """Are rising distances whole multiples of one step, and the least no more than two?"""
    near = distances[: 2 * NEIGHBOURING_VALUES]
    gaps = np.diff(near, prepend=0)
    steps = near / gaps.min(where=gaps > 1e-9 * near, initial=np.inf)
    return bool(len(steps) > 1 and steps[0] < 2.5 and np.allclose(steps, np.rint(steps), atol=1e-3))


def _fills_faces(rows: Mask, x: Array) -> bool:
    """Are these just the runs on some faces of the box, as where a load is 0?"""
    faces = np.hstack([x < 1e-9, x > 1 - 1e-9])
    filled = (faces.sum(axis=0) > 1) & ~faces[~rows].any(axis=0)
    return bool(faces[rows][:, filled].any(axis=1).all())


@final
@attrs.frozen(eq=False)
class Stray:
    """A value at some places of a field, which all its other values stay away from."""

    value: float
    rows: Mask
    is_mark: bool  # of failure. Otherwise it may be real, like the state ahead of a shock


def find_strays(y: Array, x: Array) -> Iterator[Stray]:
    """Of a field, (n, k). A stray is a mark if it is inconceivable, or falls at random."""
    y = np.where(np.isfinite(y), y, np.nan)
    lows, highs = np.fmin.reduce(y, axis=1), np.fmax.reduce(y, axis=1)
    y[~(varies := lows < highs)] = np.nan  # whole runs are piles
    if len(y) < FEWEST_ROWS or not varies.any():
        return
    ends = float(lows[varies].min()), float(highs[varies].max())
    for value in sorted(ends, key=abs, reverse=True):
        if _is_approached(value, y[:FEWEST_ROWS]):
            continue
        hits = y == value
        rows = np.any(hits[:, ~(hits | np.isnan(y)).all(axis=0)], axis=1)
        if not rows.any():
            continue
        others = np.where(hits, np.nan, y)
        low, high = float(np.nanmin(others)), float(np.nanmax(others))
        gap, extent = max(low - value, value - high), high - low
        is_inconceivable = gap > CONCEIVABLE * extent and gap > max(-low, high)
        if 0 < extent < 2 * gap and (is_inconceivable or rows.sum() >= SEVERAL):
            yield Stray(value, rows, is_inconceivable or _fall_at_random(hits, x))
            y = others


def _is_approached(extreme: float, few: Array) -> bool:
    """Do even a few of the values come nearer to it than half of their own range?"""
    distances = np.abs(few[np.isfinite(few) & (few != extreme)] - extreme)
    return bool(distances.size and 2 * distances.min() < np.ptp(distances))


def _fall_at_random(hits: Mask, x: Array) -> bool:
    """Are the hits, (n, k), rare in each column, and hardly likelier in the nearest run to one?"""
    hits, x = hits[:SURVEYED_ROWS], x[:SURVEYED_ROWS]
    squares = np.vecdot(x, x) - 2 * x @ x.T
    np.fill_diagonal(squares, np.inf)
    rates = np.mean(hits, axis=0)
    excess = np.sum(hits * (hits[squares.argmin(axis=1)] - rates))
    return bool(rates.max() < 0.5 and excess <= 0.2 * hits.sum())


def find_limits(y: Array, x: Array) -> tuple[float, float]:
    """The floor and the cap at which values of a quantity, (n, k), pile up; infinite for none."""
    varying = y[:, np.fmin.reduce(y) < np.fmax.reduce(y)]
    if len(y) < FEWEST_ROWS or not varying.size:
        return -np.inf, np.inf
    return _floor(varying, x), -_floor(-varying, x)


def _floor(y: Array, x: Array) -> float:
    hits = y == (least := float(np.nanmin(y)))
    if hits.sum(axis=0).max() < SEVERAL:
        return -np.inf
    column = y[:, hits.sum(axis=0).argmax()]
    counts = np.unique(y[y > least], return_counts=True)[1]
    stands_out = len(counts) == 1 or hits.sum() > 2 * counts[:NEIGHBOURING_VALUES].max()
    return least if stands_out and not _fills_faces(column == least, x) else -np.inf


def find_absurd(y: Array, x: Array) -> tuple[Mask, Array]:
    """A few runs far beyond all others; and each run's distance, in ranges of those others.

    The heavier the tail of the others, the further that must be. Neighbouring runs are another
    regime and not absurd, unless they have diverged.
    """
    rows = np.zeros(len(y), bool)
    with np.errstate(all="ignore"):
        distances = np.abs(y - np.median(y[:SURVEYED_ROWS], axis=0)).mean(axis=1)
        ranked = np.sort(distances)
        ranges = 2 * ranked[-max(len(y) // 10, 1) - 1 : -1]
        gaps = np.diff(ranked)[-len(ranges) :] / ranges
        beyond = gaps > ABSURD / 4 * ranges / ranked[len(y) // 2]
    if len(y) < FEWEST_ROWS or not beyond.any():
        return rows, distances
    sizes = distances / ranges[beyond.argmax()]
    rows = sizes > 1
    for row in np.flatnonzero(rows & (sizes < 100 * ABSURD))[:CANDIDATES]:
        if rows[np.argpartition(np.linalg.norm(x - x[row], axis=1), 1)[:2]].all():
            return sizes > 100 * ABSURD, sizes
    return rows, sizes

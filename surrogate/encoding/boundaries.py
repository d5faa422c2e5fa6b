"""Where, in an array that names no quantities, one quantity ends and the next begins."""

from itertools import pairwise
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import ROUNDING
from surrogate.core.samples import SEPARATE_OUTPUTS

UNLIKE = 8.0  # a ratio of sizes or of steps that no field has between neighbours
APART = 4.0  # times the distance between neighbouring nodes
WINDOW = 8  # columns
COMPARED = 768  # columns, each with each
MOST_FIELDS = 8  # more are the lines of a structured mesh
MOST_NUMBERS = 200
ROUND_OFF = 1e-10  # of the largest column's standard deviation
RELATED = 0.7  # a correlation
NEAR, FAR = 0.04, 0.5  # distances between columns


@final
@attrs.frozen(eq=False)
class Variation:
    """How each column varies over some runs. Its methods take columns that do vary."""

    deviations: Array  # (n, m), from the mean
    mean: Array  # (m,)
    std: Array  # (m,); 0 for a constant

    @classmethod
    def of(cls, y: Array) -> Self:
        """With a tenth of the runs winsorized at each end, since they may have failed."""
        gaps = ~np.isfinite(y)
        y = np.where(gaps, np.nan, y).astype(float).clip(-1e100, 1e100)
        ranked, counts = np.sort(y, axis=0), len(y) - gaps.sum(axis=0)
        trimmed = (counts + 5) // 10
        low, high = np.take_along_axis(ranked, np.array([trimmed, counts - 1 - trimmed]), 0)
        y = np.where(gaps, 0, y.clip(low, high))
        mean = y.sum(axis=0) / np.maximum(counts, 1)
        deviations = np.where(gaps, 0, y - mean)
        std = np.sqrt(np.mean(deviations**2, axis=0))
        std[std <= ROUNDING * np.abs(mean)] = 0
        return cls(deviations, mean, std)

    def varying(self, columns: Indices) -> Indices:
        return columns[self.std[columns] > 0]

    def without_round_off(self, columns: Indices) -> Indices:
        """Less a few nodes that are all but 0: noise about it, or the end of a curve's descent."""
        std = self.std[columns]
        beside, largest = np.maximum(np.append(std[1:], 0), np.append(0, std[:-1])), std.max()
        is_zero = (np.abs(self.mean[columns]) < std) | (beside < largest / 10)
        found = is_zero & (std < ROUND_OFF * largest)
        return columns[~found] if 10 * found.sum() < len(std) else columns  # else of a small unit

    def are_unlike(self, first: Indices, second: Indices) -> bool:
        """Do two sets of columns differ widely in how much they vary, or in where they lie?"""
        sizes = [_quantiles(self.std[each], 0.9) for each in (first, second)]
        logs = [np.log(self.std[each]) for each in (first, second)]
        chance = 4 * np.sqrt(sum(each.var() / len(each) for each in logs))  # Welch's test
        if max(sizes) > UNLIKE * min(sizes) and abs(logs[0].mean() - logs[1].mean()) > chance:
            return True
        quartiles = np.array([_quantiles(self.mean[s], [0.25, 0.75]) for s in (first, second)])
        reach = np.max(np.ptp(quartiles, axis=1) + sizes)
        return bool(np.ptp(quartiles.mean(axis=1)) > UNLIKE * reach)

    def correlation(self, first: Indices, second: Indices) -> float:
        """Of two sets of as many columns."""
        a, b = self.deviations[:, first], self.deviations[:, second]
        return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b)))

    def distances(self, first: Indices, second: Indices) -> Array:
        """Between columns: the angle of their deviations, with the log ratios of their sizes."""
        a, b = (self.deviations[:, each] / self.std[each] for each in (first, second))
        squares = 2 - 2 * np.minimum(np.abs(a.T @ b) / len(a), 1)
        for sizes in (self.std, np.hypot(self.mean, self.std)):
            squares += np.subtract.outer(np.log(sizes[first]), np.log(sizes[second])) ** 2 / 2
        distances: Array = np.sqrt(squares)
        return distances


def _quantiles(values: Array, levels: Any) -> Any:
    """The lower ones, in a tenth of the time that NumPy's function takes for a few values."""
    ranks = np.multiply(levels, len(values) - 1).astype(np.intp)
    return np.partition(values, ranks)[ranks]


def are_numbers(variation: Variation, columns: Indices) -> bool:
    """Do most columns resemble no other, not even the next? Those of a field do."""
    varying = variation.varying(columns)
    if not 2 < len(varying) <= MOST_NUMBERS:
        return False
    distances = variation.distances(varying, varying) + np.diag(np.full(len(varying), np.inf))
    is_isolated = np.median(np.partition(distances, 1)[:, 1]) > FAR
    is_ordered = np.mean(np.abs(distances.argmin(axis=1) - np.arange(len(varying))) == 1) > 1 / 3
    bends = np.abs(np.diff(np.log(variation.std[varying]), 2))
    return bool(is_isolated and not is_ordered and np.median(bends) > 1)


@final
@attrs.frozen(eq=False)
class _Neighbourhoods:
    """Some columns, spread evenly but for all those at the ends, and how far apart they are."""

    columns: Indices  # (k,)
    separations: Array  # (k, k): distances, in that to the second nearest neighbour of either

    @classmethod
    def of(cls, variation: Variation, varying: Indices) -> Self:
        ends = np.arange(-SEPARATE_OUTPUTS - 1, SEPARATE_OUTPUTS + 1) % len(varying)
        columns = varying[np.union1d(np.linspace(0, len(varying) - 1, COMPARED).astype(int), ends)]
        distances = variation.distances(columns, columns)
        spacing = np.maximum(np.partition(distances, 2)[:, 2], NEAR)
        return cls(columns, distances / np.minimum.outer(spacing, spacing))

    def gaps(self) -> Indices:
        """The places from which on no column resembles any before. At the ends, one is enough."""
        places = np.arange(len(self.columns))
        linked = self.separations < APART
        end = min(SEPARATE_OUTPUTS, len(places) // 3)
        linked[:end, -end:] = linked[-end:, :end] = False  # numbers may stand at both ends
        lowest, highest = linked.argmax(axis=1), (linked * places).max(axis=1)
        is_gap = np.maximum.accumulate(highest)[:-1] == places[:-1]
        is_gap[:SEPARATE_OUTPUTS] |= (highest == places)[:SEPARATE_OUTPUTS]
        is_gap[-SEPARATE_OUTPUTS:] |= (lowest == places)[-SEPARATE_OUTPUTS:]
        return 1 + np.flatnonzero(is_gap)

    def overlap(self, before: int, start: int, after: int) -> bool:
        """Do most columns between `start` and either limit have a neighbour across `start`?"""
        low, middle, high = np.searchsorted(self.columns, [before, start, after])
        across = self.separations[:middle, middle:] < APART / 2
        sides = np.any(across[low:], axis=1), np.any(across[:, : high - middle], axis=0)
        return any(2 * side.sum() > len(side) for side in sides)


def end_to_end(variation: Variation, columns: Indices) -> list[Indices]:
    """The columns, cut between quantities that follow one another."""
    if len(varying := variation.varying(columns)) <= SEPARATE_OUTPUTS:
        return [columns]
    varying = variation.without_round_off(varying)
    near = _Neighbourhoods.of(variation, varying)
    edges = [0, *_steps(variation, columns), columns[-1] + 1]
    steps = [edges[n] for n in range(1, len(edges) - 1) if not near.overlap(*edges[n - 1 : n + 2])]
    gaps = (_first_after(variation, varying, near.columns, place) for place in near.gaps())
    starts = {*steps, *(varying[n] for n in gaps if not _continues(variation, varying, n))}
    parts = np.split(columns, np.searchsorted(columns, sorted(starts)))
    is_mesh = sum(len(part) > SEPARATE_OUTPUTS for part in parts) > MOST_FIELDS
    return [columns] if is_mesh or len(parts) > MOST_FIELDS + 2 * SEPARATE_OUTPUTS else parts


def _steps(variation: Variation, columns: Indices) -> Indices:
    """Along a curve: the columns after a step that is far larger than those around it.

    Steps that recur with a short period are the ends of the lines of a structured mesh.
    """
    y = variation.deviations[:, columns] + variation.mean[columns]
    steps = np.linalg.norm(np.diff(y, axis=1), axis=0)
    padded, around = np.pad(steps, WINDOW), np.zeros(len(steps))
    for shift in {*range(2 * WINDOW + 1)} - {WINDOW}:
        np.maximum(around, padded[shift : shift + len(steps)], out=around)
    varies = variation.std[columns] > 0
    after = 1 + np.flatnonzero((steps > UNLIKE * around) & varies[1:] & varies[:-1])
    line = np.gcd.reduce(np.diff(after)) if len(after) > 2 else 0
    return columns[:0] if WINDOW < line < len(columns) / MOST_FIELDS else columns[after]


def _first_after(variation: Variation, varying: Indices, sample: Indices, gap: int) -> int:
    """Where among all `varying` columns a gap in a sample of them lies."""
    last, first = np.searchsorted(varying, sample[gap - 1 : gap + 1])
    before, after = np.hsplit(variation.distances(varying[last + 1 : first], sample), [gap])
    leanings = np.sign(after.min(axis=1) - before.min(axis=1))
    return int(last + 1 + np.append(0, np.cumsum(leanings)).argmax())


def _continues(variation: Variation, varying: Indices, start: int) -> bool:
    """Does a field go on across a gap?

    At the edge of a shock's range, the two columns move together in most runs. A quiet corner
    is one column at an end, which follows its neighbour on a smaller scale.
    """
    pair = varying[start - 1 : start + 1]
    step, (left, right) = np.diff(variation.deviations[:, pair], axis=1), variation.std[pair]
    if np.median(np.abs(step - np.median(step))) < min(left, right) / 4:
        return True
    growth = {1: right / left, len(varying) - 1: left / right}.get(start, 0)
    return bool(1 < growth < UNLIKE**2 and variation.correlation(pair[:1], pair[1:]) > RELATED)


def slice_ranges(variation: Variation, slices: Indices, are_stacked: bool) -> list[range]:
    """Of the slices along one axis, (k, nodes), the ranges that hold one quantity each.

    Components of a vector belong together. Stacked fields must also vary in like ways.
    """
    varying = [variation.varying(each) for each in slices]
    starts = [
        after
        for before, after in pairwise(n for n, each in enumerate(varying) if len(each))
        if variation.are_unlike(varying[before], varying[after])
        or (are_stacked and variation.correlation(slices[before], slices[after]) < RELATED)
    ]
    return [range(*ends) for ends in pairwise([0, *starts, len(slices)])]

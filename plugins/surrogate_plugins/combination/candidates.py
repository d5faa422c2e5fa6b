"""The indices that might come next, and the significance at which each is tested.

A candidate is a parent index extended by one level of one more input. The old indices are parents,
which covers Garcke's active set and looks ahead of it. So are a few lines and pairs of lines that
are not old, which find interactions that have no main effects.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices, Mask
from surrogate_plugins.combination.indices import Index, Limits, backward, unknowns

SCREENING_WORK = 2e10  # multiplications in one round
LOOK_AHEAD_ROWS = 8192  # what needs more rows than this to be found is too weak to look ahead for
EARLY_TERMS, MOST_CELLS = 32, 4e5  # past the first rounds, the table of candidates is bounded
MOST_MISSING = 3  # backward neighbours that are not old
SIGNIFICANCE = 0.5  # P(a useless active index is accepted), where they are few
MISSING_FACTOR = 0.03, 0.2  # the range of what each missing backward neighbour multiplies it by
FEW_ROWS = 200  # with more, the significance of a novel index falls as 1 / rows
NOT_OLD, NO_NEIGHBOUR = -2, -1  # the last rows of the tables by old index


@final
@attrs.frozen(eq=False)
class Candidates:
    """The candidates, as a table of parents by extensions. One of order k appears up to k times."""

    parents: list[Index]
    extensions: list[tuple[int, int]]  # (input, level)
    unknowns: tuple[Indices, Indices]  # of each parent, and of each extension
    open: Mask  # allowed, and not all in the model yet
    kinds: Indices  # twice the backward neighbours that are not old, plus 1 if novel
    significance: Array  # for each kind: P(a useless candidate is accepted)

    @classmethod
    def around(
        cls,
        old: Sequence[Index],
        fitted: Sequence[Index],
        limits: Limits,
        sizes: Sequence[int],
        shape: tuple[int, int],
        rows: int,
    ) -> Self:
        """As many candidates as can be screened against residuals of that `shape`.

        `old` is downward closed and sorted by importance; `fitted` has each term's index. A novel
        candidate changes which inputs are used, linear, or interact in pairs.
        """
        used_levels = np.full(len(limits.finest), -1)
        for column, level in (index[0] for index in old if len(index) == 1):
            used_levels[column] = max(used_levels[column], level)
        counts = np.minimum(_last_levels(used_levels, sizes, shape[0]), limits.finest) + 1
        starts, columns = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
        levels = np.arange(len(columns)) - starts[columns]
        affordable = SCREENING_WORK / (math.prod(shape) * len(columns) + 1)
        if len(fitted) > EARLY_TERMS:
            affordable = min(affordable, MOST_CELLS / (len(columns) + 1))
        budget = min(affordable, 2 * len(fitted) + len(counts) + 256) + 16
        parents, widths = _parents(old, limits, sizes, budget, shape[0])

        place = {index: row for row, index in enumerate(old)}
        is_old, is_full = np.zeros((2, len(old) + 2, len(columns)), dtype=bool)
        is_old[_cells(old, place, starts)] = is_old[NO_NEIGHBOUR] = True
        full = [
            index for index, count in Counter(fitted).items() if count == unknowns(index, sizes)
        ]
        is_full[_cells(full, place, starts)] = True

        def not_old(bases: Sequence[Sequence[Index]]) -> Indices:
            """For each parent and extension: how many of the parent's bases, extended, are new."""
            places = [[place.get(index, NOT_OLD) for index in indices] for indices in bases]
            count = np.zeros((len(bases), len(columns)), dtype=np.intp)
            for slot in itertools.zip_longest(*places, fillvalue=NO_NEIGHBOUR):
                count += ~is_old[list(slot)]
            return count

        own = np.array([place.get(parent, NOT_OLD) for parent in parents])
        new_parent = (own == NOT_OLD)[:, None]
        coarser = np.where(levels > 0, np.roll(is_old[own], 1, axis=1), ~new_parent)
        missing = not_old([backward(parent) for parent in parents]) + ~coarser
        new_pairs = not_old([[((column, 0),) for column, _ in parent] for parent in parents])
        novel = (new_pairs[:, starts[columns]] > 0) | new_parent
        novel |= used_levels[columns] < np.minimum(levels, 1)

        allowed = limits.partners(parents)[:, columns] & ~is_full[own] & (missing <= MOST_MISSING)
        kinds = 2 * np.minimum(missing, MOST_MISSING) + novel
        copies = np.array([len(parent) + 1 for parent in parents])[:, None]
        tests = np.bincount(kinds.ravel(), (allowed / copies).ravel(), 2 * MOST_MISSING + 2)
        extensions = list(zip(columns.tolist(), levels.tolist(), strict=True))
        significance = _significance(tests, len(fitted), rows)
        added = widths, np.diff(sizes)[levels]
        return cls(parents, extensions, added, allowed, kinds, significance)

    def factors(self) -> list[Index]:
        """The parents, then the extensions."""
        return [*self.parents, *((extension,) for extension in self.extensions)]

    def index(self, cell: int) -> Index:
        """The candidate at a position in the flattened table."""
        parent, extension = divmod(cell, len(self.extensions))
        return tuple(sorted((*self.parents[parent], self.extensions[extension])))

    def admissible(self) -> Self:
        """Garcke's active set A: the candidates whose backward neighbours are all old."""
        return attrs.evolve(self, open=self.open & (self.kinds < 2))


def _significance(tests: Array | Indices, terms: int, rows: int) -> Array:
    """SIGNIFICANCE clip(s)^missing s^novel (p + 4) / (p + 4 + k), with s = min(FEW_ROWS / rows, 1).

    The last factor is a Bonferroni correction for the k candidates of a kind, against p terms.
    """
    missing, novel = np.divmod(np.arange(len(tests)), 2)
    s = min(FEW_ROWS / rows, 1)
    factor = np.clip(s, *MISSING_FACTOR) ** missing * s**novel
    significance: Array = SIGNIFICANCE * factor * (terms + 4) / (terms + 4 + tests)
    return significance


def _cells(
    indices: Sequence[Index], place: dict[Index, int], starts: Indices
) -> tuple[list[int], list[int]]:
    """Every way to write the indices as an old index and an extension."""
    first = starts.tolist()
    return (
        [place[index[:at] + index[at + 1 :]] for index in indices for at in range(len(index))],
        [first[column] + level for index in indices for column, level in index],
    )


def _last_levels(used_levels: Indices, sizes: Sequence[int], rows: int) -> Indices:
    """The last level of each input that is looked at: further where inputs and rows are few."""
    extra = min(max(32 // len(used_levels), 2), 8) if rows <= LOOK_AHEAD_ROWS else 1
    affordable = np.searchsorted(sizes, 1.3 * np.take(sizes, used_levels + 1) + extra, side="right")
    last: Indices = np.maximum(affordable - 2, used_levels + 1)
    return last


def _parents(
    old: Sequence[Index], limits: Limits, sizes: Sequence[int], budget: float, rows: int
) -> tuple[list[Index], Indices]:
    """The most important old indices and then new ones, up to a budget of terms; their unknowns."""
    lines: list[Index] = []
    if rows <= LOOK_AHEAD_ROWS:
        lines = [((column, 0),) for column in np.flatnonzero(limits.finest >= 0).tolist()]
        if len(lines) ** 2 <= min(rows, 512):
            pairs = np.argwhere(np.triu(limits.partners(lines)[:, limits.finest >= 0]))
            lines += [lines[first] + lines[second] for first, second in pairs.tolist()]
    ranked = list(dict.fromkeys([(), *old, *lines[:rows]]))[: int(budget)]
    widths = np.array([unknowns(index, sizes) for index in ranked])
    count = np.searchsorted(np.cumsum(widths), budget, side="right")
    return ranked[:count], widths[:count]

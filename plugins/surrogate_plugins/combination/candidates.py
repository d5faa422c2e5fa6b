"""The indices that might come next, and how much evidence each of them needs.

A candidate is a parent index extended by one level of one more input. The old indices are parents,
which covers Garcke's active set and looks ahead of it. So are a few scouts that are not old, which
find interactions that have no main effects.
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
SCOUTING_ROWS = 8192  # what needs more rows than this to be found is too weak to scout for
SCOUTING_TERMS, MOST_CELLS = 32, 4e5  # past the first rounds, the table of candidates is bounded
MOST_MISSING = 3  # backward neighbours that are not old
LENIENCY = 0.5  # the chance that a useless active index is let in, where they are few
STEP_AHEAD = 0.03, 0.2  # the range of what each missing backward neighbour multiplies it by
CAREFREE_ROWS = 200  # with more, caution grows in proportion
NOT_OLD, NO_NEIGHBOUR = -2, -1  # the last rows of the tables by old index


@final
@attrs.frozen(eq=False)
class Frontier:
    """The candidates, as a table of parents by extensions. One of order k appears up to k times."""

    parents: list[Index]
    extensions: list[tuple[int, int]]  # (input, level)
    unknowns: tuple[Indices, Indices]  # of each parent, and of each extension
    open: Mask  # allowed, and not all in the model yet
    kinds: Indices  # twice the backward neighbours that are not old, plus 1 if novel
    chances: Array  # with which a candidate of each kind may get in by luck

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
        candidate changes the account of the inputs: which are used, linear, or interact in pairs.
        """
        reached = np.full(len(limits.finest), -1)
        for column, level in (index[0] for index in old if len(index) == 1):
            reached[column] = max(reached[column], level)
        counts = np.minimum(_reach(reached, sizes, shape[0]), limits.finest) + 1
        starts, columns = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
        levels = np.arange(len(columns)) - starts[columns]
        affordable = SCREENING_WORK / (math.prod(shape) * len(columns) + 1)
        if len(fitted) > SCOUTING_TERMS:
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
        scout = (own == NOT_OLD)[:, None]
        coarser = np.where(levels > 0, np.roll(is_old[own], 1, axis=1), ~scout)
        missing = not_old([backward(parent) for parent in parents]) + ~coarser
        new_pairs = not_old([[((column, 0),) for column, _ in parent] for parent in parents])
        novel = (new_pairs[:, starts[columns]] > 0) | scout
        novel |= reached[columns] < np.minimum(levels, 1)

        allowed = limits.partners(parents)[:, columns] & ~is_full[own] & (missing <= MOST_MISSING)
        kinds = 2 * np.minimum(missing, MOST_MISSING) + novel
        copies = np.array([len(parent) + 1 for parent in parents])[:, None]
        crowds = np.bincount(kinds.ravel(), (allowed / copies).ravel(), 2 * MOST_MISSING + 2)
        extensions = list(zip(columns.tolist(), levels.tolist(), strict=True))
        chances = _chances(crowds, len(fitted), rows)
        return cls(parents, extensions, (widths, np.diff(sizes)[levels]), allowed, kinds, chances)

    def factors(self) -> list[Index]:
        """The parents, then the extensions."""
        return [*self.parents, *((extension,) for extension in self.extensions)]

    def index(self, cell: int) -> Index:
        """The candidate at a position in the flattened table."""
        parent, extension = divmod(cell, len(self.extensions))
        return tuple(sorted((*self.parents[parent], self.extensions[extension])))

    def active(self) -> Self:
        """Only the candidates whose backward neighbours are all old."""
        return attrs.evolve(self, open=self.open & (self.kinds < 2))


def _chances(crowds: Array | Indices, terms: int, rows: int) -> Array:
    """Lower for a crowded kind and for a leap ahead; with many rows, novelty must be certain."""
    missing, novel = np.divmod(np.arange(len(crowds)), 2)
    daring = min(CAREFREE_ROWS / rows, 1)
    caution = np.clip(daring, *STEP_AHEAD) ** missing * daring**novel
    chances: Array = LENIENCY * caution * (terms + 4) / (terms + 4 + crowds)
    return chances


def _cells(
    indices: Sequence[Index], place: dict[Index, int], starts: Indices
) -> tuple[list[int], list[int]]:
    """Every way to write the indices as an old index and an extension."""
    first = starts.tolist()
    return (
        [place[index[:at] + index[at + 1 :]] for index in indices for at in range(len(index))],
        [first[column] + level for index in indices for column, level in index],
    )


def _reach(reached: Indices, sizes: Sequence[int], rows: int) -> Indices:
    """The last level of each input that is looked at: further where inputs and rows are few."""
    spare = min(max(32 // len(reached), 2), 8) if rows <= SCOUTING_ROWS else 1
    affordable = np.searchsorted(sizes, 1.3 * np.take(sizes, reached + 1) + spare, side="right")
    last: Indices = np.maximum(affordable - 2, reached + 1)
    return last


def _parents(
    old: Sequence[Index], limits: Limits, sizes: Sequence[int], budget: float, rows: int
) -> tuple[list[Index], Indices]:
    """The most important old indices and then scouts, up to a budget of terms; their unknowns."""
    scouts: list[Index] = []
    if rows <= SCOUTING_ROWS:
        scouts = [((column, 0),) for column in np.flatnonzero(limits.finest >= 0).tolist()]
        if len(scouts) ** 2 <= min(rows, 512):
            pairs = np.argwhere(np.triu(limits.partners(scouts)[:, limits.finest >= 0]))
            scouts += [scouts[first] + scouts[second] for first, second in pairs.tolist()]
    ranked = list(dict.fromkeys([(), *old, *scouts[:rows]]))[: int(budget)]
    widths = np.array([unknowns(index, sizes) for index in ranked])
    count = np.searchsorted(np.cumsum(widths), budget, side="right")
    return ranked[:count], widths[:count]

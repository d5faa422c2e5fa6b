"""The indices that might come next, and how much evidence each of them needs.

A candidate is a parent index times one level of one more input. So the correlations of all
candidates with the residuals are one matrix product, and their terms are never formed. The old
indices are parents, which covers Garcke's active set and looks ahead of it. So are a few scouts
that are not old, which find interactions that have no main effects.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Mask, Samples
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.hierarchies import Hierarchies
from surrogate_plugins.combination.indices import Index, Limits, all_terms, backward, pack, unknowns

SKETCHED_OUTPUTS = 8
SCREENING_WORK = 2e10  # multiplications in one round
SCOUTING_ROWS = 8192  # what more rows are needed to find is too weak to scout for
MOST_MISSING = 3  # backward neighbours that are not old
LENIENCY = 0.5  # the chance that a useless active index is let in, where they are few
STEP_AHEAD = 0.2  # what each missing backward neighbour multiplies that chance by
NOVELTY_ROWS = 200


@final
@attrs.frozen(eq=False)
class Frontier:
    """The candidates, as a table of parents by extensions. One of order k appears up to k times."""

    parents: list[Index]
    extensions: list[tuple[int, int]]  # (input, level)
    open: Mask  # allowed, and not in the model yet
    missing: Indices  # backward neighbours that are not old: none for an active index
    novel: Mask  # brings a new input, a new interaction or an input's finest level so far

    @classmethod
    def around(
        cls,
        old: Sequence[Index],
        fitted: Sequence[Index],
        limits: Limits,
        sizes: Sequence[int],
        samples: Samples,
    ) -> Self:
        """`old` is downward closed and sorted by importance; `fitted` has each term's index."""
        reached = np.full(len(limits.finest), -1)
        for index in old:
            if len(index) == 1:
                reached[index[0][0]] = max(reached[index[0][0]], index[0][1])
        counts = np.minimum(_reach(reached, sizes), limits.finest) + 1
        starts, columns = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
        levels = np.arange(len(columns)) - starts[columns]
        work = len(samples) * max(len(columns), 1) * min(samples.y.shape[1], SKETCHED_OUTPUTS)
        parents = _parents(old, limits, sizes, int(SCREENING_WORK / work) + 16, len(samples))

        # Tables by old index and extension. Their last two rows stand for "not old" and "none".
        place = {index: row for row, index in enumerate(old)}
        is_old, is_full = np.zeros((2, len(old) + 2, len(columns)), dtype=bool)
        is_old[-1] = True
        present, first = Counter(fitted), starts.tolist()
        for index in old:
            full = present[index] == unknowns(index, sizes)
            for at, (column, level) in enumerate(index):
                cell = place[index[:at] + index[at + 1 :]], first[column] + level
                is_old[cell], is_full[cell] = True, full

        own = np.array([place.get(parent, -2) for parent in parents])
        coarser = np.where(levels > 0, np.roll(is_old[own], 1, axis=1), (own >= 0)[:, None])
        neighbours = [[place.get(index, -2) for index in backward(parent)] for parent in parents]
        missing = (~coarser).astype(np.intp)
        for rows in itertools.zip_longest(*neighbours, fillvalue=-1):
            missing += ~is_old[list(rows)]
        linear = [place.get(tuple([(c, 0) for c, _ in parent]), -2) for parent in parents]
        novel = ~is_old[linear][:, starts[columns]] | (levels > reached[columns])
        allowed = limits.partners(parents)[:, columns] & ~is_full[own] & (missing <= MOST_MISSING)
        extensions = list(zip(columns.tolist(), levels.tolist(), strict=True))
        return cls(parents, extensions, allowed, missing, novel)

    def index(self, cell: int) -> Index:
        """The candidate at a position in the flattened table."""
        parent, extension = divmod(cell, len(self.extensions))
        return tuple(sorted((*self.parents[parent], self.extensions[extension])))

    def active(self) -> Self:
        """Without the look-ahead."""
        return attrs.evolve(self, open=self.open & (self.missing == 0))

    def chances(self, terms: int, rows: float) -> tuple[Array, Indices]:
        """The chance of getting in by luck for each kind of candidate, and each one's kind.

        It falls as a kind gets crowded. A novel index changes what the model tells of the inputs,
        so with many rows it has to be beyond doubt.
        """
        kinds = 2 * np.minimum(self.missing, MOST_MISSING) + self.novel
        orders = np.array([len(parent) + 1 for parent in self.parents])[:, None]
        crowds = np.bincount(kinds.ravel(), (self.open / orders).ravel(), 2 * MOST_MISSING + 2)
        missing, novel = np.divmod(np.arange(len(crowds)), 2)
        caution = STEP_AHEAD**missing * min(NOVELTY_ROWS / rows, 1) ** novel
        return LENIENCY * caution * (terms + 4) / (terms + 4 + crowds), kinds

    def gains(
        self, hierarchies: Hierarchies, residuals: Samples, context: Context
    ) -> tuple[Array, Indices]:
        """What each candidate alone would take from the residuals per unknown; and its unknowns."""
        indices = [*self.parents, *((extension,) for extension in self.extensions)]
        counts = np.array([unknowns(index, hierarchies.sizes) for index in indices])
        down, across = counts[: len(self.parents)], counts[len(self.parents) :]
        design = Design.of(hierarchies, pack(all_terms(indices, hierarchies.sizes)))
        rows = max(-(-len(residuals) // 4), 2048)
        sums = residuals.reduce(partial(_correlate, design, down.sum()), context, rows)
        gains = np.sum(sums[1:] ** 2, axis=0) / (sums[0] + 1e-6 * residuals.weights.sum())
        gains = np.add.reduceat(gains, np.cumsum(down) - down, axis=0)
        gains = np.add.reduceat(gains, np.cumsum(across) - across, axis=1)
        return gains / np.outer(down, across), np.outer(down, across)


def _reach(reached: Indices, sizes: Sequence[int]) -> Indices:
    """The last level of each input that is looked at: further ahead when inputs are few."""
    spare = min(max(32 // len(reached), 2), 8)
    affordable = np.searchsorted(sizes, 1.3 * np.take(sizes, reached + 1) + spare, side="right")
    return np.maximum(affordable - 2, reached + 1)


def _parents(
    old: Sequence[Index], limits: Limits, sizes: Sequence[int], budget: int, rows: int
) -> list[Index]:
    """The most important old indices and then the scouts, up to a budget of terms."""
    scouts: list[Index] = []
    if rows <= SCOUTING_ROWS:
        scouts = [((column, 0),) for column in np.flatnonzero(limits.finest >= 0).tolist()]
        if len(scouts) ** 2 <= min(rows, 1024):
            pairs = np.argwhere(np.triu(limits.partners(scouts)[:, limits.finest >= 0]))
            scouts += [scouts[first] + scouts[second] for first, second in pairs.tolist()]
    ranked = list(dict.fromkeys([(), *old, *scouts[:rows]]))
    totals = np.cumsum([unknowns(index, sizes) for index in ranked])
    return ranked[: np.searchsorted(totals, budget, side="right")]


def _correlate(design: Design, parents: int, residuals: Samples) -> Array:
    """(1 + m, parents, extensions): the products' squared norms, then their scalar products."""
    sums = np.zeros((1 + residuals.y.shape[1], parents, len(design) - parents), dtype=np.float32)
    step = max(design.chunk, 512)
    for start in range(0, len(residuals), step):
        rows = slice(start, start + step)
        values = design(residuals.x[rows]).astype(np.float32)  # enough for a ranking
        down, across = values[:parents], values[parents:]
        weighted = across * residuals.weights[rows].astype(np.float32)
        sums[0] += (down * down) @ (across * weighted).T
        for total, column in zip(
            sums[1:], residuals.y[rows].T.astype(np.float32, "C"), strict=True
        ):
            total += down @ (weighted * column).T
    return sums

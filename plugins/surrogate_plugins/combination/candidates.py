"""The indices that might come next, and the significance at which each is tested.

A candidate is a parent index extended by one level of one more input. The old indices are parents,
which covers Garcke's active set and looks ahead of it. So are a few lines and pairs of lines that
are not old, which find interactions that have no main effects.
"""

import itertools
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices, Mask, Samples
from surrogate_plugins.combination.indices import Index, Limits, Sizes, backward, terms_of

SCREENING_WORK = 2e10  # rows times the cells of the table of candidates
EARLY_TERMS, MOST_CELLS = 32, 1e5  # past the first rounds, the table is smaller
LOOK_AHEAD_ROWS = 8192  # what needs more rows than this to be found is too weak to look ahead for
MOST_MISSING = 3  # backward neighbours that are not old
MISSING_FACTORS = 0.07, 0.2  # on the significance, for each of them: with many rows, and with few
TESTING_ROWS = 100  # between those, the factor is this over the rows
AMPLE_ROWS = 150  # per term: with more, the account of the inputs is guarded from novel indices
FALSE_ACCOUNTS = 0.05  # twice the chance, on very many rows, that a round lets a useless one in


@final
@attrs.frozen(eq=False)
class Candidates:
    """The candidates, as a table of parents by extensions. One of order k appears up to k times."""

    parents: list[Index]
    extensions: list[tuple[int, int]]  # (input, level)
    unknowns: tuple[Indices, Indices]  # of each parent, and of each extension
    open: Mask  # allowed, and not all in the model yet
    kinds: Indices  # twice the backward neighbours that are not old, plus 1 if novel
    deviates: Array  # for each kind: the normal quantile at the significance of its test

    @classmethod
    def around(
        cls,
        old: Sequence[Index],
        fitted: Sequence[Index],
        limits: Limits,
        sizes: Sizes,
        samples: Samples,
        rows: int,
    ) -> Self:
        """As many candidates as can be screened on the `samples`, a part of all the `rows`.

        `old` is downward closed and sorted by importance; `fitted` has each term's index. A novel
        candidate changes which inputs are used, linear, or interact in pairs.
        """
        seen, used_levels = len(samples), np.full(len(limits.finest), -1)
        for column, level in sorted(index[0] for index in old if len(index) == 1):
            used_levels[column] = level
        # The next level of each input, and more where inputs and rows are few: a wave needs them.
        reach = min(max(32 // len(used_levels), 2), 8) if seen <= LOOK_AHEAD_ROWS else 2
        dimensions = np.array(sizes)
        near = dimensions.searchsorted(dimensions[used_levels + 1] + reach, side="right") - 2
        counts = np.minimum(np.maximum(near, used_levels + 1), limits.finest) + 1
        starts, columns = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
        levels = np.arange(len(columns)) - starts[columns]
        most = SCREENING_WORK / seen if len(fitted) <= EARLY_TERMS else MOST_CELLS
        parents = _leading([(), *old], sizes, len(fitted) / 2 + 2 * EARLY_TERMS)
        parents = list(dict.fromkeys(parents + _lines(limits, seen)))
        parents = _leading(parents, sizes, EARLY_TERMS + most / (len(columns) + 1))

        # Tables of the old indices by the extensions. One more row stands for any other index.
        place, first = dict(zip(old, itertools.count())), starts.tolist()
        is_new, has_room = np.ones((2, len(old) + 1, len(columns)), dtype=bool)
        cells = [
            place[index[:at] + index[at + 1 :]] * len(columns) + first[column] + level
            for index in old
            for at, (column, level) in enumerate(index)
        ]
        held = Counter(fitted)
        room = np.array([held.get(index, 0) < len(terms_of(index, sizes)) for index in old])
        is_new.put(cells, False)
        has_room.put(cells, room.repeat([len(index) for index in old]))

        def count_new(bases: Sequence[Sequence[Index]]) -> Indices:
            """For each parent and extension: how many of the parent's bases, extended, are new."""
            places = np.array([place.get(b, -1) for b in itertools.chain(*bases)], dtype=np.intp)
            totals = np.zeros((len(places) + 1, len(columns)), dtype=np.int8)
            is_new[places].cumsum(axis=0, dtype=np.int8, out=totals[1:])
            ends = totals[list(itertools.accumulate(map(len, bases), initial=0))]
            return ends[1:] - ends[:-1]

        own = np.array([place.get(parent, -1) for parent in parents])
        new_parent = (own < 0)[:, None]
        coarser = is_new[own].take(np.arange(len(columns)) - 1, axis=1)
        missing = count_new([backward(parent) for parent in parents])
        missing += np.where(levels > 0, coarser, new_parent)
        new_pairs = count_new([[((column, 0),) for column, _ in parent] for parent in parents])
        novel = (new_pairs.take(starts[columns], axis=1) > 0) | new_parent
        novel |= used_levels[columns] < np.minimum(levels, 1)

        allowed = limits.partners(parents).take(columns, axis=1)
        allowed &= has_room[own] & (missing <= MOST_MISSING)
        kinds = 2 * np.minimum(missing, MOST_MISSING) + novel
        copies = np.array([len(parent) + 1 for parent in parents])[:, None]
        tests = np.bincount(kinds.ravel(), (allowed / copies).ravel(), 2 * MOST_MISSING + 2)
        extensions = list(zip(columns.tolist(), levels.tolist(), strict=True))
        deviates = [_deviate(*kind, len(fitted), rows) for kind in enumerate(tests.tolist())]
        widths = np.array([len(terms_of(parent, sizes)) for parent in parents])
        added = widths, dimensions[levels + 1] - dimensions[levels]
        return cls(parents, extensions, added, allowed, kinds, np.array(deviates))

    def factors(self) -> list[Index]:
        """The parents, then the extensions."""
        return [*self.parents, *zip(self.extensions)]

    def index(self, cell: int) -> Index:
        """The candidate at a position in the flattened table."""
        parent, extension = divmod(cell, len(self.extensions))
        return tuple(sorted((*self.parents[parent], self.extensions[extension])))

    def admissible(self) -> Self:
        """Garcke's active set A: the candidates whose backward neighbours are all old."""
        return attrs.evolve(self, open=self.open & (self.kinds < 2))


def _deviate(kind: int, tests: float, terms: int, rows: int) -> float:
    """The normal quantile at the significance ½ f^missing a / (a + k).

    That is a Bonferroni correction for the k `tests` of a kind, which lets about a / 2 useless
    indices pass: a grows with the terms, but for novel indices it falls with the rows per term.
    The factor f is milder on few rows, where even an exact term passes no strict test.
    """
    missing, novel = divmod(kind, 2)
    allowance = terms + 4.0
    if novel:
        allowance = min(allowance, FALSE_ACCOUNTS + (allowance * AMPLE_ROWS / rows) ** 2)
    factor = min(max(TESTING_ROWS / rows, MISSING_FACTORS[0]), MISSING_FACTORS[1])
    significance = factor**missing * allowance / (allowance + tests) / 2
    return -NormalDist().inv_cdf(significance)


def _leading(indices: Sequence[Index], sizes: Sizes, terms: float) -> list[Index]:
    """The first indices, up to that many terms."""
    totals = itertools.accumulate(len(terms_of(index, sizes)) for index in indices)
    return list(indices[: bisect(list(totals), terms)])


def _lines(limits: Limits, rows: int) -> list[Index]:
    """The parents that need not be old: lines, and their products where they are few."""
    if rows > LOOK_AHEAD_ROWS:
        return []
    lines: list[Index] = [((column, 0),) for column in (limits.finest >= 0).nonzero()[0].tolist()]
    if len(lines) ** 2 <= min(rows, 512):
        partners = limits.partners(lines)[:, limits.finest >= 0].tolist()
        pairs = itertools.combinations(range(len(lines)), 2)
        lines += [lines[one] + lines[other] for one, other in pairs if partners[one][other]]
    return lines[:rows]

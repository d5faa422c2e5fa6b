"""Multi-indices, downward closed sets of them, and the terms that they bring.

An index lists only the inputs above level -1, as sorted (input, level) pairs. A term is a product
of one function from each of those inputs' levels. Terms are rows of an array: sorted codes
`input * STRIDE + function`, padded with 0, which is the constant.
"""

import itertools
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias, final

import attrs
import numpy as np

from surrogate import Indices, Mask

Index: TypeAlias = tuple[tuple[int, int], ...]
Term: TypeAlias = tuple[int, ...]
Sizes: TypeAlias = tuple[int, ...]  # sizes[l + 1] is the dimension of V(l)
STRIDE = 256  # part of the file format: saved terms are written in it

_remembered = lru_cache(2**13)  # every round of every fold asks about much the same indices


@_remembered
def backward(index: Index) -> tuple[Index, ...]:
    """The neighbours that are one level coarser in one input."""
    return tuple(
        index[:at] + (((column, level - 1),) if level else ()) + index[at + 1 :]
        for at, (column, level) in enumerate(index)
    )


def ranked_closure(values: Mapping[Index, float]) -> dict[Index, float]:
    """The downward closure, by falling value: an index gets the largest at or above itself."""
    closed: dict[Index, float] = {}
    for start in sorted(values, key=values.__getitem__, reverse=True):
        pending = [start]
        for index in pending:
            if index not in closed:
                closed[index] = values[start]
                pending += backward(index)
    return closed


def closure(indices: Iterable[Index]) -> list[Index]:
    """The least admissible set (Garcke's equation 8) that holds the indices, sorted."""
    return sorted(ranked_closure(dict.fromkeys(indices, 0.0)))


def classical_coefficients(indices: Collection[Index]) -> dict[Index, int]:
    """Inclusion-exclusion: c(k) is the sum of (-1)^|z| over z in {0, 1}^d with k + z in the set."""
    coefficients = dict.fromkeys(indices, 0)
    for index in indices:
        for steps in itertools.product((0, 1), repeat=len(index)):
            lowered = zip(index, steps, strict=True)
            below = tuple((column, level - z) for (column, level), z in lowered if level >= z)
            coefficients[below] += (-1) ** sum(steps)
    return coefficients


@_remembered
def terms_of(index: Index, sizes: Sizes) -> tuple[Term, ...]:
    """The terms that the index adds to those of its ancestors."""
    codes = [range(c * STRIDE + sizes[level], c * STRIDE + sizes[level + 1]) for c, level in index]
    return tuple(itertools.product(*codes))


def all_terms(indices: Iterable[Index], sizes: Sizes) -> list[Term]:
    return [term for index in indices for term in terms_of(index, sizes)]


def indices_of(terms: Indices, sizes: Sizes) -> list[Index]:
    """The index that each term belongs to."""
    return [_index_of(term, sizes) for term in map(tuple, terms.tolist())]


@_remembered
def _index_of(term: Term, sizes: Sizes) -> Index:
    return tuple((code // STRIDE, bisect(sizes, code % STRIDE) - 1) for code in term if code)


def pack(terms: Sequence[Term]) -> Indices:
    """p terms -> (p, highest order)."""
    slots = list(itertools.zip_longest(*terms, fillvalue=0)) or [(0,) * len(terms)]
    return np.array(slots, dtype=np.intp).T


def unpack(terms: Indices) -> list[Term]:
    return [tuple(filter(None, row)) for row in terms.tolist()]


@final
@attrs.frozen(eq=False)
class Limits:
    """Which indices may be used. What they allow is downward closed."""

    finest: Indices  # (d,): the last level of each column
    origin: Indices  # (d,): the user's input behind each column
    max_order: int
    groups: Mask | None  # (g, d): columns may interact only within one of these

    def partners(self, indices: Sequence[Index]) -> Mask:
        """(len(indices), d): the columns that may join each index."""
        members = np.zeros((len(indices), len(self.origin)), dtype=bool)
        taken = np.zeros((len(indices), self.origin.max() + 1), dtype=bool)
        rows = [row for row, index in enumerate(indices) for _ in index]
        columns = [column for index in indices for column, _ in index]
        members[rows, columns] = taken[rows, self.origin[columns]] = True
        orders = members.sum(axis=1, keepdims=True)
        # The columns of one category exclude each other, so their products add nothing.
        allowed: Mask = ~taken[:, self.origin] & (orders < self.max_order) & (self.finest >= 0)
        if self.groups is not None:
            allowed &= (~(members @ ~self.groups.T) @ self.groups) | (orders == 0)
        return allowed

    def regular(self, level: int) -> Iterator[Index]:
        """The regular sparse grid: all indices whose sum of (l + 1) is at most `level`."""
        pending: list[tuple[Index, int]] = [((), level)]
        yield ()
        for index, left in pending:
            partners = np.flatnonzero(self.partners([index])[0])
            for column in partners[partners > (index[-1][0] if index else -1)].tolist():
                for step in range(min(left, self.finest[column] + 1)):
                    yield (extended := (*index, (column, step)))
                    if left > step + 1:
                        pending.append((extended, left - step - 1))

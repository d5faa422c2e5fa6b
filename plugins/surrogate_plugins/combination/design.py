"""Evaluating terms at rows.

Outside the box a term follows its first-order Taylor expansion from the nearest point of the box,
so that it grows no faster than linearly, whatever its order.
"""

import itertools
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices, is_traced
from surrogate_plugins.combination.hierarchies import Hierarchies, UnivariateBasis
from surrogate_plugins.combination.indices import STRIDE

CACHED_VALUES = 2**18  # of one temporary array
SMALL_TABLE = 100  # functions; in a larger table, shallow inputs are not padded to the deep ones


@final
@attrs.frozen(eq=False)
class Design:
    """p terms, as products of the rows of a table of one-dimensional functions."""

    columns: Indices  # (u,): those of x that are used, group by group
    centre: Array  # (u, 1)
    scale: Array  # (u, 1)
    groups: tuple[UnivariateBasis, ...]
    factors: Indices  # (order, p): rows of the table; row 0 is the constant

    @classmethod
    def of(cls, hierarchies: Hierarchies, terms: Indices) -> Self:
        inputs, functions = np.divmod(terms.T, STRIDE)
        last = np.zeros(len(hierarchies.finest), dtype=np.intp)  # of each input's functions
        np.maximum.at(last, inputs.ravel(), functions.ravel())
        used = last.nonzero()[0] if last.any() else np.zeros(1, dtype=np.intp)
        members = [used]
        if len(used) * last.max() > SMALL_TABLE:
            depths = np.frexp(last[used])[1]
            members = [used[depths == depth] for depth in sorted(set(depths.tolist()))]
        groups, first_rows, rows = [], np.zeros(len(last), dtype=np.intp), 0
        for group in members:
            count = int(last[group].max()) + 1
            groups.append(hierarchies.functions.part(group, count))
            first_rows[group] = rows + count * np.arange(len(group))
            rows += count * len(group)
        columns = np.concatenate(members)
        factors = np.ascontiguousarray(np.where(functions > 0, first_rows[inputs] + functions, 0))
        centre, scale = hierarchies.centre[columns, None], hierarchies.scale[columns, None]
        return cls(columns, centre, scale, tuple(groups), factors)

    def __len__(self) -> int:
        return int(self.factors.shape[1])

    @cached_property
    def chunk(self) -> int:
        """How many rows to evaluate at a time."""
        return min(max(4 * CACHED_VALUES // (len(self) + len(self._owners)), 256), 8192)

    def __call__(self, x: Array, precision: type = np.float64) -> Array:
        """(n, d) -> (p, n). Only the products are formed in the given precision."""
        nearest, excess = self._locate(x)
        table = self._table(nearest)
        values = _products(table.astype(precision, copy=False), self.factors)
        if is_traced(x):
            rises = self._table(nearest, slopes=True) * excess[self._owners]
            values += np.where(excess.any(), _expand(table, rises, self.factors)[1], 0)
        elif np.count_nonzero(excess):
            rows = np.flatnonzero(excess.any(axis=0))
            rises = self._table(nearest[:, rows], slopes=True) * excess[:, rows][self._owners]
            values[:, rows] += _expand(table[:, rows], rises, self.factors)[1]
        return values

    def gradient(self, x: Array, coefficients: Array) -> Array:
        """(n, d) and (p, m) -> (n, m, d), of the sum of the terms."""
        nearest, excess = self._locate(x)
        table, slopes = self._table(nearest), self._table(nearest, slopes=True)
        rises = slopes * excess[self._owners]
        gradient = np.zeros((x.shape[1], len(x), coefficients.shape[1]))
        for place, column in enumerate(self.columns):
            slots, terms = np.nonzero((self._owners[self.factors] == place) & (self.factors > 0))
            others = self.factors[:, terms]
            others[slots, np.arange(len(terms))] = 0
            value, rise = _expand(table, rises, others)
            # Where this input is outside, the point of expansion does not move with it.
            partials = slopes[self.factors[slots, terms]] * (value + rise * (excess[place] == 0))
            gradient[column] = self.scale[place] * (partials.T @ coefficients[terms])
        return gradient.transpose(1, 2, 0)

    def partials(self, x: Array) -> tuple[Array, Indices]:
        """Inside the box: each term's derivative by each factor's input, (order, p, n); and the
        columns of x that those are, (order, p), with -1 for the constant factors."""
        t = self._locate(x)[0]
        table, slopes = self._table(t), self._table(t, slopes=True) * self.scale[self._owners]
        partials = slopes[self.factors]
        for slot, other in itertools.permutations(range(len(self.factors)), 2):
            partials[slot] *= table[self.factors[other]]
        return partials, np.where(self.factors > 0, self.columns[self._owners[self.factors]], -1)

    @cached_property
    def _owners(self) -> Indices:
        """For each row of the table, its place among the `columns`."""
        counts = [group.mixing.shape[1] for group in self.groups for _ in group.mixing]
        return np.repeat(np.arange(len(counts)), counts)

    def _locate(self, x: Array) -> tuple[Array, Array]:
        """The nearest points of the box, and the way from them to x: both (u, n), scaled."""
        t = (x.T[self.columns] - self.centre) * self.scale
        nearest = t.clip(-1.0, 1.0)
        return nearest, t - nearest

    def _table(self, t: Array, slopes: bool = False) -> Array:
        parts, start = [], 0
        for group in self.groups:
            own = t[start : (start := start + len(group.mixing))]
            part = group.slopes(own) if slopes else group(own)
            parts.append(part.reshape(part.shape[0] * part.shape[1], -1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _products(table: Array, factors: Indices) -> Array:
    count, rows = factors.shape[1], table.shape[1]
    if rows == 1 or factors.size * rows <= CACHED_VALUES:
        at_once: Array = np.multiply.reduce(table.take(factors, axis=0))
        return at_once
    values, step = np.empty((count, rows), table.dtype), max(CACHED_VALUES // rows, 1)
    for start in range(0, count, step):
        block, (first, *others) = values[start : start + step], factors[:, start : start + step]
        table.take(first, axis=0, out=block, mode="clip")  # the default mode copies twice
        for other in others:
            if other.any():
                block *= table.take(other, axis=0)
    return values


def _expand(table: Array, rises: Array, factors: Indices) -> tuple[Array, Array]:
    """The product of (table + rises) over the factors: its parts of order 0 and 1 in the rises."""
    value, rise = table[factors[0]], rises[factors[0]]
    for other in factors[1:]:
        value, rise = value * table[other], rise * table[other] + value * rises[other]
    return value, rise

"""Adaptive sparse interpolation of an array that is a function of the inputs.

Newton polynomials on Leja points, with one evaluation for each term (Chkifa, Cohen and Schwab,
2014). Functions that are linear or of low degree are found exactly, from few evaluations.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import Self, final

import attrs
import numpy as np
from scipy.stats import qmc

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.inputs import InputCodec
from surrogate.reduction.forms import Numbers

PROBES = 12  # random inputs at which the error is measured
TOLERANCE = 1e-8
HIGHEST_DEGREE = 100
WIDE = 8.0  # the ratio of an input's ends, from which logarithms are tried

Index = tuple[int, ...]  # a degree for each input


@final
@attrs.frozen(eq=False)
class Axes:
    """Maps the box of the runs to [-2, 2]ᵈ, where Newton's polynomials neither grow nor vanish."""

    low: Array  # (d,), of logarithms where those are taken
    span: Array  # (d,): 0 for a constant
    logarithmic: Indices
    levels: Indices  # (d,): how many values a category or a constant takes; 0 for a number

    @classmethod
    def of(cls, inputs: InputCodec, logarithmic: Indices) -> Self:
        low, high = inputs.low.copy(), inputs.high.copy()
        low[logarithmic], high[logarithmic] = np.log([low[logarithmic], high[logarithmic]])
        is_category = np.array([labels is not None for labels in inputs.categories])
        span = np.where(is_category | (inputs.gain > 0), high - low, 0)
        levels = np.where(is_category | (span == 0), span + 1, 0).astype(np.intp)
        return cls(low, span, logarithmic, levels)

    def point(self, row: Array) -> Array:
        if len(self.logarithmic):
            row = row.copy()
            row[self.logarithmic] = np.log(np.maximum(row[self.logarithmic], 1e-300))
        return np.asarray(4 * (row - self.low) / (self.span + (self.span == 0)) - 2)

    def row(self, point: Array) -> Array:
        row = self.low + self.span * (point + 2) / 4
        row[self.logarithmic] = np.exp(row[self.logarithmic])
        return np.asarray(row)

    def nodes(self) -> Array:
        """(d, degrees): each sequence starts off the centre, where many functions vanish."""
        nodes = np.zeros((len(self.low), HIGHEST_DEGREE + 1))
        for axis, levels in enumerate(self.levels):
            grid = np.linspace(-2, 2, levels) if levels else 2 * np.cos(np.linspace(0, np.pi, 2001))
            node, distances = grid[int(len(grid) * (0.44 + 0.012 * (axis % 4)))], np.ones(len(grid))
            for degree in range(HIGHEST_DEGREE + 1):
                nodes[axis, degree] = node
                distances *= abs(grid - node)
                node = grid[distances.argmax()]
        return nodes

    def probes(self) -> Array:
        """(PROBES, d): denser near the faces, where polynomials err most."""
        shares = qmc.LatinHypercube(len(self.low), rng=0).random(PROBES)
        levels = 4 * np.floor(shares * self.levels) / np.maximum(self.levels - 1, 1) - 2
        return np.asarray(np.where(self.levels > 0, levels, 2 * np.cos(np.pi * shares)))


@final
@attrs.frozen(eq=False)
class Polynomials:
    """Products of one Newton polynomial for each input, each 1 at its own node."""

    nodes: Array  # (d, highest degree)
    places: Indices  # (d, n): of each product's factors, in a flat table of degrees
    scales: Array  # (n,)

    @classmethod
    def of(cls, nodes: Array, indices: list[Index]) -> Self:
        degrees = np.array(indices).T
        count, axes = degrees.max() + 1, np.arange(len(nodes))[:, None]
        gaps = nodes[:, :count, None] - nodes[:, None, :count]
        at_own = np.prod(gaps, axis=2, where=np.tri(count, k=-1, dtype=bool))
        scales = 1 / at_own[axes, degrees].prod(axis=0)
        return cls(nodes[:, : count - 1], degrees + count * axes, scales)

    def __call__(self, point: Array) -> Array:
        factors = np.ones((len(point), self.nodes.shape[1] + 1))
        np.cumprod(point[:, None] - self.nodes, axis=1, out=factors[:, 1:])
        return np.asarray(factors.take(self.places).prod(axis=0) * self.scales)


@final
@attrs.frozen(eq=False)
class Interpolant:
    """f(row) ≈ weights(row) @ surpluses."""

    axes: Axes
    polynomials: Polynomials
    surpluses: Numbers  # (n, width)
    misses: Numbers  # (PROBES, width)
    error: float  # at the probes, relative
    frontier: Array  # (n,): the relative sizes of the terms that no higher one corrects

    def weights(self, row: Array) -> Array:
        return self.polynomials(self.axes.point(row))

    def growth(self, row: Array) -> float:
        """How much larger the error is here than within the box, by the last terms' sizes."""
        point = self.axes.point(row)
        if (abs(point[self.axes.span == 0] + 2) > 1e-9).any():  # no assembly varied that input
            return np.inf
        size = np.linalg.norm(self.frontier * self.polynomials(point))
        return max(float(size / (np.linalg.norm(self.frontier) + 1e-300)), 1.0)


def interpolate(
    function: Callable[[Array], Numbers], inputs: InputCodec, judged: int, budget: int
) -> Interpolant:
    """Of a function of a table's row, until its first `judged` values are right at the probes."""
    axes = Axes.of(inputs, _logarithmic(lambda row: function(row)[:judged], inputs))
    nodes, probes = axes.nodes(), axes.probes()
    misses = np.array([function(axes.row(probe)) for probe in probes])
    size = np.linalg.norm(misses[:, :judged]) / np.sqrt(PROBES) + 1e-300
    surpluses = np.empty((budget, misses.shape[1]), misses.dtype)
    sizes: dict[Index, float] = {}
    highest = np.where(axes.levels > 0, axes.levels - 1, HIGHEST_DEGREE).clip(max=HIGHEST_DEGREE)
    for count, index in enumerate(_most_promising(sizes, highest)):
        polynomials = Polynomials.of(nodes, [*sizes, index])
        point = nodes[np.arange(len(index)), index]
        surplus = function(axes.row(point)) - polynomials(point)[:-1] @ surpluses[:count]
        surpluses[count], sizes[index] = surplus, np.linalg.norm(surplus[:judged]) / size
        misses -= np.outer([polynomials(probe)[-1] for probe in probes], surplus)
        error = float(np.linalg.norm(misses[:, :judged]) / np.sqrt(PROBES) / size)
        if error < TOLERANCE or len(sizes) == budget:
            break
    corrected = {lower for index in sizes for lower in _below(index)}
    frontier = np.array([0.0 if index in corrected else each for index, each in sizes.items()])
    return Interpolant(axes, polynomials, surpluses[: len(sizes)], misses, error, frontier)


def _most_promising(sizes: dict[Index, float], highest: Indices) -> Iterator[Index]:
    """Indices whose lower neighbours have a size, by the geometric mean of those sizes.

    The caller enters each one's size. Where all vanish, as on a plateau, low degrees come first.
    """
    queue = [(0.0, (0,) * len(highest))]
    while queue:
        index = heapq.heappop(queue)[1]
        yield index
        for axis in np.flatnonzero(np.array(index) < highest).tolist():
            higher = _shifted(index, axis, 1)
            if all(lower in sizes for lower in _below(higher)):
                floor = TOLERANCE / (100 * sum(higher))
                promise = np.mean([np.log(max(sizes[lower], floor)) for lower in _below(higher)])
                heapq.heappush(queue, (-np.inf if sum(higher) == 1 else -promise, higher))


def _below(index: Index) -> list[Index]:
    return [_shifted(index, axis, -1) for axis, degree in enumerate(index) if degree]


def _shifted(index: Index, axis: int, step: int) -> Index:
    return (*index[:axis], index[axis] + step, *index[axis + 1 :])


def _logarithmic(function: Callable[[Array], Numbers], inputs: InputCodec) -> Indices:
    """The wide inputs along which a parabola fits far better on logarithms, as it does for 1/x."""
    chosen = []
    for axis in np.flatnonzero((inputs.low > 0) & (inputs.high > WIDE * inputs.low)):
        low, high = inputs.low[axis], inputs.high[axis]
        places = np.array([low, np.sqrt(low * high), (low + high) / 2, 0.8 * high, high])
        rows = np.tile(inputs.low + 0.44 * (inputs.high - inputs.low), (len(places), 1))
        rows[:, axis] = places
        if not inputs.categories[axis]:
            values = np.array([function(row) for row in rows])
            plain, logs = (_misfit(each, values) for each in (places / high, np.log(places / high)))
            chosen += [axis] if 2 * logs + TOLERANCE * np.linalg.norm(values) < plain else []
    return np.array(chosen, dtype=np.intp)


def _misfit(places: Array, values: Numbers) -> float:
    others = np.linalg.qr(np.vander(places, 3), mode="complete").Q[:, 3:]
    return float(np.linalg.norm(others.T @ values))

"""Approximations of an array that is a function of the inputs, and can be had at any of them.

First comes adaptive sparse interpolation by Newton polynomials on Leja points (Chkifa, Cohen and
Schwab, 2014). It finds a function of low degree exactly, from as many samples as it has terms. It
amplifies roughness, so where it converges slowly, a Gaussian process gets half of the samples.
"""

import heapq
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.reduction.box import OFF_CENTRE, Box
from surrogate.reduction.forms import Numbers

TOLERANCE = 1e-8
SLOW = 1e-3  # an error that half of the samples leave
FEWEST_REGRESSED = 20
HIGHEST_DEGREE = 100

Index = tuple[int, ...]  # a degree for each input


@final
@attrs.frozen(eq=False)
class Approximation:
    """f(point) ≈ weights(point) @ coefficients."""

    weights: Callable[[Array], Numbers]
    coefficients: Numbers  # (n, width)
    doubt: Callable[[Array], float]  # in proportion to the error at a point


@final
@attrs.frozen(eq=False)
class Sampler:
    function: Callable[[Array], Numbers]  # of a point
    box: Box
    judged: int  # how many of its first values must be right; the others only follow
    budget: int
    _samples: list[tuple[Array, Numbers]] = attrs.field(factory=list, init=False)

    def approximations(self, probes: Array, truths: Numbers) -> Iterator[Approximation]:
        """One or two. The `truths` at the `probes` only say when to stop."""
        interpolant, is_slow = self._interpolate(probes, truths.copy())
        yield interpolant
        if is_slow:
            yield self._regress()

    def _sample(self, point: Array) -> Numbers:
        self._samples.append((point, self.function(point)))
        return self._samples[-1][1]

    def _interpolate(self, probes: Array, misses: Numbers) -> tuple[Approximation, bool]:
        nodes, levels, judged = _leja_nodes(self.box), self.box.levels, self.judged
        size = np.linalg.norm(misses[:, :judged]) + 1e-300
        surpluses = np.empty((self.budget, misses.shape[1]), misses.dtype)
        sizes: dict[Index, float] = {}
        highest = np.where(levels > 0, levels - 1, HIGHEST_DEGREE).clip(max=HIGHEST_DEGREE)
        for count, index in enumerate(_most_promising(sizes, highest)):
            polynomials = Polynomials.of(nodes, [*sizes, index])
            point = nodes[np.arange(len(index)), index]
            surplus = self._sample(point) - polynomials(point)[:-1] @ surpluses[:count]
            surpluses[count], sizes[index] = surplus, float(np.linalg.norm(surplus[:judged]) / size)
            misses -= np.outer([polynomials(probe)[-1] for probe in probes], surplus)
            error = np.linalg.norm(misses[:, :judged]) / size
            is_slow = len(sizes) == self.budget // 2 >= FEWEST_REGRESSED and error > SLOW
            if error < TOLERANCE or is_slow or len(sizes) == self.budget:
                break
        corrected = {lower for index in sizes for lower in _below(index)}
        last = np.array([0.0 if index in corrected else each for index, each in sizes.items()])
        doubt = partial(_size_of_terms, polynomials, last)
        return Approximation(polynomials, surpluses[: len(sizes)], doubt), is_slow

    def _regress(self) -> Approximation:
        """The process predicts the judged values' principal components, and those give all."""
        from surrogate.estimators.plain import PlainSurrogate

        for point in self.box.scatter(self.budget - len(self._samples), seed=1):
            self._sample(point)
        points, values = (np.array(each) for each in zip(*self._samples, strict=True))
        mean = values.mean(axis=0)
        left, sizes = left_singular(values[:, : self.judged] - mean[: self.judged])
        left, sizes = left[:, sizes > SLOW**2 * sizes[0]], sizes[sizes > SLOW**2 * sizes[0]]
        with warnings.catch_warnings(action="ignore", category=SurrogateWarning):
            process = PlainSurrogate("gaussian_process", groups=0, n_jobs=1)
            model = process.fit(points, left * sizes).emulator

        def weights(point: Array) -> Numbers:
            return np.append(1, model.predict(point[None], 1)[0] / sizes)

        def doubt(point: Array) -> float:
            return float(np.linalg.norm(np.subtract(*model.predict_interval(point[None], 0.5, 1))))

        return Approximation(weights, np.vstack([mean, left.conj().T @ (values - mean)]), doubt)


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


def left_singular(rows: Numbers) -> tuple[Numbers, Array]:
    """The left singular vectors and the singular values, without the long right ones."""
    triangle = np.asarray(np.linalg.qr(rows.conj().T, mode="r"))
    return np.linalg.svd(triangle.conj().T, full_matrices=False)[:2]


def _size_of_terms(polynomials: Polynomials, sizes: Array, point: Array) -> float:
    return float(np.linalg.norm(sizes * polynomials(point)))


def _leja_nodes(box: Box) -> Array:
    """(d, degrees): each is as far as can be from those before it, by the product of distances."""
    nodes = np.zeros((len(box.levels), HIGHEST_DEGREE + 1))
    for axis, levels in enumerate(box.levels):
        grid = np.linspace(-2, 2, levels) if levels else 2 * np.cos(np.linspace(0, np.pi, 2001))
        first = int(len(grid) * (OFF_CENTRE + 0.012 * (axis % 4)))
        node, distances = grid[first], np.ones(len(grid))
        for degree in range(HIGHEST_DEGREE + 1):
            nodes[axis, degree] = node
            distances *= abs(grid - node)
            node = grid[distances.argmax()]
    return nodes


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

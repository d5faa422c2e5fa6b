"""Choosing runs in the unit cube: refine where the error stands out, and otherwise fill space.

On a smooth function, chasing residuals does worse than an even design, because most of their
differences are chance. So a run refines only if it promises far more than a typical one.
"""

from typing import final

import numpy as np
from scipy.stats import qmc

from surrogate.core.arrays import Array, Mask
from surrogate.learning.bounds import Bounds
from surrogate.learning.guide import Guide, nearest

CANDIDATES = 1024  # and 8 more for each run of the batch
MOST_TRIED = 1 << 18  # points, in search of those that meet the condition
FILL_EVERY = 4  # at least every fourth run looks for what no run has seen yet
STANDS_OUT = 30.0  # times the gain of a typical run
MOST_DIMENSIONS = 4  # in which a gap counts as a volume; with more, errors would have no say
LEAST_GAP = 1e-7
LEAN = 0.35  # the power with which filling leans toward larger errors
CAUTION = 6  # the power of the chance that a run succeeds


def start_size(width: int) -> int:
    """How many runs fill the space before any is chosen by the outputs."""
    return max(16, 4 * width)


def scatter(bounds: Bounds, count: int, rng: np.random.Generator) -> Array:
    """The first `count` points of a Sobol sequence that may be run; fewer if those are rare."""
    sequence = qmc.Sobol(len(bounds), rng=rng)
    points = np.empty((0, len(bounds)))
    while len(points) < count and sequence.num_generated < MOST_TRIED:
        more = bounds.snapped(
            sequence.random(sequence.num_generated or 1 << (count - 1).bit_length())
        )
        points = np.vstack([points, more[bounds.permits(more)]])
    return points[:count]


def propose(
    bounds: Bounds,
    x: Array,
    solved: Mask,
    z: Array,
    pending: Array,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """The next `count` runs, the most useful first.

    Args:
        bounds: Say which points may be run.
        x: (n, d): every run so far.
        solved: (n,): which of them succeeded.
        z: The outputs of those, one row each.
        pending: (k, d): the runs that are under way.
    """
    guide = Guide.fit(x[solved], z)
    if not len(scattered := scatter(bounds, CANDIDATES + 8 * count, rng)):
        return scattered
    refining, filling = (
        _Refining(guide, x, solved, scattered, bounds),
        _Filling(guide, x, solved, scattered),
    )
    batch = list(pending)
    for turn in range(len(pending) + count):
        if turn >= len(pending):
            point = refining.best() if (len(x) + turn) % FILL_EVERY else None
            batch.append(filling.best() if point is None else point)
        refining.add(batch[turn])
        filling.add(batch[turn])
    return np.array(batch[len(pending) :])


def volumes(bounds: Bounds, x: Array, rng: np.random.Generator) -> Array:
    """(n,): the share of the cube that each run stands for, by quasi-Monte Carlo.

    A point counts for its three nearest runs, which varies less by chance than a Voronoi cell.
    """
    numbers = nearest(x, scatter(bounds, max(8 * len(x), 4096), rng), 3)[1]
    counts = np.bincount(numbers.ravel(), minlength=len(x)) + 0.1
    shares: Array = counts / counts.sum()
    return shares


@final
class _Refining:
    """A midpoint gains its expected squared error, times the volume of the gap around it."""

    def __init__(
        self, guide: Guide, x: Array, solved: Mask, scattered: Array, bounds: Bounds
    ) -> None:
        middles, errors = guide.midpoints()
        inside = np.all(np.abs(middles - 0.5) <= 0.5, axis=1)  # given runs may stray
        points = bounds.snapped(middles[inside])
        allowed = bounds.permits(points)
        self._points, self._errors = points[allowed], errors[inside][allowed]
        self._errors *= safety(x, solved, self._points)
        self._metric, self._placed = guide.metric, self._points @ guide.metric
        self._gaps, scattered_gaps = (
            nearest(x @ guide.metric, points @ guide.metric, 1)[0][:, 0]
            for points in (self._points, scattered)
        )
        self._power = min(bounds.freedom, MOST_DIMENSIONS)
        wide_gap = np.quantile(scattered_gaps, 0.95)
        typical = np.median(guide.errors_around(scattered, 1)) * wide_gap**self._power
        self._least_gain = STANDS_OUT * typical

    def best(self) -> Array | None:
        gains = self._errors * self._gaps**self._power * (self._gaps > LEAST_GAP)
        return self._points[np.argmax(gains)] if np.any(gains > self._least_gain) else None

    def add(self, point: Array) -> None:
        distances = np.linalg.norm(self._placed - point @ self._metric, axis=1)
        self._gaps = np.minimum(self._gaps, distances)


@final
class _Filling:
    """The least crowded point by Σ Π 1 / (δ² + ε²), over runs and inputs, with δ the offset.

    That is the maximum projection criterion of Joseph, Gul and Ba (2015), with ε = 1/n. It keeps
    runs apart in every subset of the inputs, so none is wasted if some inputs do not matter.
    """

    def __init__(self, guide: Guide, x: Array, solved: Mask, scattered: Array) -> None:
        errors = guide.errors_around(scattered, 8) + 1e-300
        self._points, self._softening = scattered, 1 / len(x)
        self._appeal = LEAN * np.log(errors / errors.mean() + 0.1)
        self._appeal += np.log(safety(x, solved, scattered))
        self._crowding = np.full(len(scattered), -np.inf)  # its logarithm
        for point in x:
            self.add(point)

    def best(self) -> Array:
        point: Array = self._points[np.argmax(self._appeal - self._crowding)]
        return point

    def add(self, point: Array) -> None:
        squares = (self._points - point) ** 2
        term = -np.log(squares + self._softening**2).sum(axis=1)
        term[~squares.any(axis=1)] = np.inf  # no run is made twice
        self._crowding = np.logaddexp(self._crowding, term)


def safety(x: Array, solved: Mask, points: Array) -> Array:
    """(p,): near 1 among runs that succeeded, and just above 0 from halfway to one that failed."""
    if solved.all():
        return np.ones(len(points))
    distances, numbers = nearest(x, points, 4)
    closeness = 1 / (distances + 1e-12) ** 2
    safety: Array = np.average(solved[numbers], axis=1, weights=closeness) ** CAUTION + 1e-300
    return safety

"""The weak greedy choice of runs (Binev et al., 2011), as a goal of `learn`."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.learning import sampling
from surrogate.learning.goals.base import Evidence, Goal
from surrogate.learning.guide import nearest
from surrogate.reduction.newton import NoSolutionError
from surrogate.reduction.problem import check_count

FIRST_RUNS = 4
OVERHANG = 0.2  # of a range: candidates beyond its ends move onto them, where errors peak
UNSOLVED = 1e200  # stands for an infinite indicator, so that such inputs can still be ranked


@final
@attrs.frozen
class Greedy(Goal):
    """Each run is made where the error indicator of the reduced model so far is largest.

    Args:
        reduce: Takes the model of the runs so far, and returns a `Galerkin` or anything else.
        indicator: Takes that and the inputs of one run, and returns a number, or an array whose
            norm counts. By default it is `reduced.solve(x).indicator`.
        candidates: How many inputs are compared for each batch. They are drawn anew each time.
    """

    reduce: Callable[[Any], Any] = attrs.field(repr=False)
    indicator: Callable[[Any, Any], Any] | None = attrs.field(default=None, repr=False)
    candidates: int = 256

    def __attrs_post_init__(self) -> None:
        check_count("candidates", self.candidates, 1)
        if not (callable(self.reduce) and (self.indicator is None or callable(self.indicator))):
            raise ValueError(
                "Greedy takes functions, since each run changes the basis: "
                "Greedy(lambda model: Galerkin(model, ...), lambda reduced, x: ...)."
            )

    def start_size(self, freedom: int) -> int:
        return FIRST_RUNS

    def propose(self, evidence: Evidence, count: int) -> Iterator[NDArray[Any]]:
        """A run under way is taken to remove the error at its place, and less of it further off."""
        bounds, points = evidence.bounds, self._candidates(evidence)
        if not len(points):
            return
        with warnings.catch_warnings(action="ignore", category=SurrogateWarning):
            reduced = self.reduce(evidence.fit())
            sizes = np.array([self._size(reduced, x) for x in bounds.inputs(points)])
        gaps = nearest(evidence.points, points, 1)[0][:, 0]
        sizes = np.where(np.isfinite(sizes), sizes, UNSOLVED * gaps)
        sizes *= sampling.safety(evidence.points, evidence.solved, points)
        batch = bounds.to_unit(evidence.pending)
        for _ in range(count):
            apart = nearest(batch, points, 1)[0][:, 0] if len(batch) else gaps
            best = points[[np.argmax(sizes * np.minimum(apart / gaps, 1))]]
            batch = np.vstack([batch, best])
            yield bounds.inputs(best)[0]

    def _candidates(self, evidence: Evidence) -> Array:
        """In the unit cube, and not yet run. The ends of a distribution are too rare to favour."""
        bounds = evidence.bounds
        inner = sampling.scatter(bounds, self.candidates, evidence.rng)
        overhang = OVERHANG * np.array([axis.distribution is None for axis in bounds.axes])
        outer = bounds.snapped(np.clip(inner + overhang * (2 * inner - 1), 0, 1))
        points = np.unique(np.where(bounds.permits(outer)[:, None], outer, inner), axis=0)
        return np.asarray(points[nearest(evidence.points, points, 1)[0][:, 0] > sampling.LEAST_GAP])

    def _size(self, reduced: Any, x: Any) -> float:
        try:
            size = self.indicator(reduced, x) if self.indicator else reduced.solve(x).indicator
        except NoSolutionError:
            return np.inf
        return float(np.linalg.norm(size))

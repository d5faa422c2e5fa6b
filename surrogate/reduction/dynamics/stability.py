"""Whether equations that follow the runs also stay bounded for longer, and at other inputs."""

from collections.abc import Sequence
from itertools import cycle

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.reduction.dynamics.equations import Equations
from surrogate.reduction.dynamics.inference import Run
from surrogate.reduction.dynamics.trials import follow

EXPLOSIVE = 1e12
CORNERS = 24
MARGIN = 0.1  # of an input's range: random runs seldom reach the ends of the user's


def growth(equations: Equations, runs: Sequence[Run], limit: float) -> float:
    """The factor, at least 1, by which an error may grow during a run, even at the inputs' corners.

    Linear equations tell it by their eigenvalues. Of others, we see only whether they blow up.
    """
    moved = _at_corners(runs, equations.polynomials.ends)
    if equations.quadratic is not None:
        followed = follow(equations, moved, runs, equations.order)
        return 1.0 if all(np.abs(z).max() < limit for z in followed) else EXPLOSIVE
    steps = max((run.steps for run in runs), key=len)
    operators = equations.at(np.array([run.x for run in (*runs, *moved)]))
    factor = np.clip(operators.amplification(steps.mean()), 1, EXPLOSIVE ** (1 / len(steps)))
    return float(factor ** len(steps))


def _at_corners(runs: Sequence[Run], ends: Array) -> list[Run]:
    """The runs, with numeric inputs at the corners of a wider box, in which none changes sign."""
    widths = ends[:, 1] - ends[:, 0]
    margins = np.minimum(MARGIN, np.abs(ends.T) / np.where(widths > 0, 2 * widths, 1))
    sides = np.unique(np.random.default_rng(0).random((CORNERS, len(ends))) < 0.5, axis=0)
    corners = np.where(sides, 1 + margins[1], -margins[0])
    return [
        attrs.evolve(run, x=np.where(widths > 0, corner, run.x))
        for corner, run in zip(corners, cycle(runs))
    ]

"""Newton's method for a few unknowns."""

from collections.abc import Callable

import numpy as np

from surrogate.core.arrays import Array

TOLERANCE = 1e-9
ROUNDING = 1e-6  # a step this short may fail because the equations are ill-conditioned
MOST_CALLS = 80


class NoSolutionError(ValueError):
    """The reduced equations have no solution at these inputs, or none that could be found."""


def newton(function: Callable[[Array], tuple[Array, Array]], start: Array, scale: float) -> Array:
    """A root of a function that returns its value and its Jacobian, to a share of `scale`.

    A step is halved until the next one would be shorter (Deuflhard, 2004), which does not depend
    on the units of the equations.
    """
    point, (value, jacobian) = start, function(start)
    step, share, previous = np.linalg.solve(jacobian, -value), 1.0, 0.0
    for _ in range(MOST_CALLS):
        size, reach = float(np.linalg.norm(step)), max(scale, float(np.linalg.norm(point)))
        rate = min(size / previous, 1.0) if previous else 1.0
        if size * rate <= TOLERANCE * reach:  # what the next step would be
            return np.asarray(point + step)
        with np.errstate(all="ignore"):
            value, tangent = function(point + share * step)
            is_better = np.linalg.norm(np.linalg.solve(jacobian, value)) < size  # False for NaN
        if is_better:
            point, jacobian, previous = point + share * step, tangent, size * (share == 1)
            step, share = np.linalg.solve(jacobian, -value), 1.0
        elif size <= ROUNDING * reach:
            return point
        else:
            share /= 2
    raise NoSolutionError

"""Inputs that the runs sample at a few levels only, as a factorial design does.

Every held-out row lies on those levels too, so its residual says nothing of the gaps between.
"""

from collections.abc import Callable

import numpy as np

from surrogate.core.arrays import Array

FEWEST, MOST = 3, 10  # two levels show no curvature at all, and many leave no gaps to speak of


def few_levels(table: Array) -> dict[int, Array]:
    """The columns with a few values that different rows share, and those values."""
    rows = np.unique(table, axis=0)
    most = min(MOST, len(rows) // 2)
    values = enumerate(map(np.unique, rows.T))
    return {column: levels for column, levels in values if FEWEST <= len(levels) <= most}


def gap_error(
    evaluate: Callable[[Array], Array], table: Array, column: int, levels: Array
) -> Array:
    """(n, d) -> (n, r): how far one input's levels leave the function open at each row.

    As in an embedded Runge-Kutta pair, that is its distance from a method of lower order: from
    the closest of the polynomials through its values on the 2, 3 or 4 nearest levels. They stop
    two orders short of all the levels, since symmetry alone can make the last order vanish.
    """
    offsets = levels - table[:, [column]]
    nearest = np.argsort(np.abs(offsets), axis=1, kind="stable")[
        :, : np.clip(len(levels) - 2, 2, 4)
    ]
    moved, here = table.copy(), evaluate(table)
    neville: list[Array] = []  # at place j: the polynomial through the levels from j on
    misses, offsets = [], np.take_along_axis(offsets, nearest, axis=1)
    for last, level in enumerate(levels[nearest].T):
        moved[:, column] = level
        neville.append(evaluate(moved) - here)
        for first in reversed(range(last)):
            near, far = offsets[:, [first]], offsets[:, [last]]
            neville[first] = (far * neville[first] - near * neville[first + 1]) / (far - near)
        misses.append(neville[0])
    candidates = np.array(misses[1:])
    closest = np.vecdot(candidates, candidates).argmin(axis=0)
    errors: Array = candidates[closest, np.arange(len(table))]
    return errors

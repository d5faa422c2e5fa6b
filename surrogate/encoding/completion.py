"""Filling the gaps in a matrix of snapshots, from its low rank."""

from collections import defaultdict
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.numerics import eigenpairs

SHRINK, STEPS = 0.4, 36  # of ε, which so ends at rounding
HIDDEN = 0.03  # of the known values: they show when ε has reached the noise
CG_STEPS = 6
JITTER = 1e-13


def complete(y: Array) -> Array:
    """(n, m) with NaN -> the same without. Every column needs a value.

    The gaps minimise log det(YᵀY + ε I) of the centred matrix, by iteratively reweighted least
    squares with a falling ε (IRLS-0 of Mohan and Fazel, 2012).
    """
    return _complete(y)[0]


@final
@attrs.frozen(eq=False)
class Filler:
    """The same for a field too wide to hold: a sample of its columns shows how the runs relate."""

    precision: Array  # (n, n)

    @classmethod
    def fit(cls, sample: Array) -> Self:
        filled, ridge = _complete(sample)
        return cls(_precision((filled - filled.mean(axis=0)).T, ridge, is_mean_free=True))

    def __call__(self, block: Array) -> Array:
        """Overwrite the gaps of each column y with the values that minimise yᵀ P y."""
        gaps = ~np.isfinite(block)
        alike = defaultdict(list)
        for column in np.flatnonzero(gaps.any(axis=0)):
            alike[gaps[:, column].tobytes()].append(column)
        for columns in alike.values():
            free, y = gaps[:, columns[0]], block[:, columns]
            mean, rows = y[~free].mean(axis=0), self.precision[free]
            system = rows[:, free] + JITTER * np.eye(len(rows))
            y[free] = mean - np.linalg.solve(system, rows[:, ~free] @ (y[~free] - mean))
            block[:, columns] = y
        return block


def _complete(y: Array) -> tuple[Array, float]:
    """The filled matrix, and the ridge under which hidden values were filled best."""
    gaps = ~np.isfinite(y)
    hidden = (np.random.default_rng(0).random(y.shape) < HIDDEN) & ~gaps
    mean = np.mean(y, axis=0, where=~gaps)
    known = np.where(gaps, 0, y - mean)
    filled, free = np.where(hidden, 0, known), gaps | hidden
    best, least, chosen = filled, np.inf, 1.0
    for ridge in SHRINK ** np.arange(1, STEPS + 1):
        filled = _reweighted(filled, free, ridge)
        error = float(np.linalg.norm((filled - known)[hidden]))
        if error > 1.2 * least:
            break
        if error <= least:
            best, least, chosen = filled, error, ridge
    filled = np.where(gaps, best, known)
    for _ in range(3):
        filled = _reweighted(filled, gaps, chosen)
    return np.where(gaps, filled + mean, y), chosen


def _precision(rows: Array, ridge: float, is_mean_free: bool) -> Array:
    """P = ε (YᵀY + ε I)⁻¹, with ε = `ridge` times the top eigenvalue."""
    values, vectors = eigenpairs(rows.T @ rows)
    epsilon = ridge * values[0] + 1e-300
    root = vectors * np.sqrt(epsilon / (values + epsilon))
    if is_mean_free:  # a projection, which keeps P semidefinite through any rounding
        root -= root.mean(axis=0)
    precision: Array = root @ root.T
    return precision


def _reweighted(y: Array, free: Mask, ridge: float) -> Array:
    """Lower y P yᵀ of each row, or each column of a wide Y, by conjugate gradients."""
    mean, wide = y.mean(axis=0), y.shape[1] > len(y)
    rows, free = ((y - mean).T, free.T) if wide else (y - mean, free)
    precision = _precision(rows, ridge, is_mean_free=wide)
    direction = residual = -(rows @ precision) * free
    squares = np.vecdot(residual, residual)[:, None]
    for _ in range(CG_STEPS):
        image = direction @ precision * free
        step = squares / np.maximum(np.vecdot(direction, image)[:, None], 1e-9 * squares + 1e-300)
        rows, residual = rows + step * direction, residual - step * image
        squares, before = np.vecdot(residual, residual)[:, None], squares
        direction = residual + squares / (before + 1e-300) * direction
    completed: Array = (rows.T if wide else rows) + mean
    return completed

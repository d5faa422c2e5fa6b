"""Filling the gaps in a matrix of snapshots, from its low rank."""

import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.numerics import eigenpairs

SHRINK, STEPS = 0.4, 36  # of ε, which so ends at rounding
HIDDEN = 0.03  # of the known values: they show when ε has reached the noise
CG_STEPS = 6


def complete(y: Array) -> Array:
    """(n, m) with NaN -> the same without. Every column needs a value.

    The gaps minimise log det(YᵀY + ε I) of the centred matrix, by iteratively reweighted least
    squares with a falling ε (IRLS-0 of Mohan and Fazel, 2012).
    """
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
    return np.where(gaps, filled + mean, y)


def _reweighted(y: Array, free: Mask, ridge: float) -> Array:
    """Lower y P yᵀ of each row over its `free` entries, by conjugate gradients.

    P = ε (YᵀY + ε I)⁻¹, with ε = `ridge` times the top eigenvalue. A wide Y is transposed.
    """
    mean, wide = y.mean(axis=0), y.shape[1] > len(y)
    rows, free = ((y - mean).T, free.T) if wide else (y - mean, free)
    values, vectors = eigenpairs(rows.T @ rows)
    epsilon = ridge * values[0] + 1e-300
    precision = (vectors * (epsilon / (values + epsilon))) @ vectors.T
    precision -= wide / len(precision)  # a column's mean is free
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

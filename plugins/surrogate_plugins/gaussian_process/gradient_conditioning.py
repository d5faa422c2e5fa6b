"""Conditioning on values and gradients: exactly, or for many inputs by conjugate gradients."""

import numpy as np

from surrogate import FOLDS, Array, Context, Mask, Samples, with_least_jitter
from surrogate_plugins.gaussian_process import triangular
from surrogate_plugins.gaussian_process.conditioning import hold_out
from surrogate_plugins.gaussian_process.iterative import solve
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.observations import Observations
from surrogate_plugins.gaussian_process.posterior import Expansion

MOST_DERIVATIVES = 3000  # in a matrix
MANY_INPUTS, FEW_OUTPUTS = 20, 12
PRECONDITIONER_VALUES = 1 << 24


def is_iterative(samples: Samples) -> bool:
    """Would a matrix hold few of the gradients, while products with it are cheap?"""
    (n, d), outputs = samples.x.shape, samples.y.shape[1]
    affordable = outputs <= FEW_OUTPUTS and n**2 * d <= 16 * PRECONDITIONER_VALUES
    is_large = d >= MANY_INPUTS and samples.observations - n > MOST_DERIVATIVES
    return affordable and is_large and len(np.unique(samples.folds)) == FOLDS


def exact(
    kernel: Kernel, samples: Samples, count: int, context: Context
) -> tuple[Expansion, Array]:
    """On all values, and on the first rows' gradients up to `count` observations in all."""
    order = np.argsort(samples.runs, kind="stable")
    room = min(count - len(samples), MOST_DERIVATIVES)
    seen = _observe(kernel, samples.take(order), room)
    factor = with_least_jitter(
        lambda jitter: triangular.factorize_by_tiles(seen.lower_triangle(jitter, context), context)
    )
    alpha, residuals = triangular.solve(factor, seen.y), np.empty_like(samples.y)
    runs = samples.runs[order][seen.rows]
    residuals[order] = hold_out(factor, alpha, runs, context)[seen.edges[:-1]]
    return seen.expansion(alpha), residuals


def iterative(kernel: Kernel, samples: Samples, context: Context) -> tuple[Expansion, Array]:
    """On as many rows as the preconditioner allows, and again without each fold."""
    count = int(np.sqrt(PRECONDITIONER_VALUES / samples.x.shape[1]))

    def without(fold: int) -> Expansion:
        rows = np.flatnonzero(samples.folds[:count] != fold)
        seen = _observe(kernel, samples.take(rows), samples.observations)
        return seen.expansion(solve(seen))

    *others, whole = context.map(without, range(FOLDS + 1))
    residuals = samples.y.copy()
    for fold, expansion in enumerate(others):
        residuals[samples.folds == fold] -= expansion.predict(samples.x[samples.folds == fold])
    return whole, residuals


def _observe(kernel: Kernel, samples: Samples, room: int) -> Observations:
    gradients = np.full((*samples.x.shape, samples.y.shape[1]), np.nan)
    if samples.gradients is not None:
        kept: Mask = np.cumsum(np.sum(~np.isnan(samples.gradients[:, 0]), axis=1)) <= room
        gradients[kept] = samples.gradients[kept].mT
    return Observations.of(
        kernel, samples.x, samples.y, gradients, samples.weights, np.zeros(len(samples))
    )

"""Conditioning on values and gradients: exactly, or for many inputs by conjugate gradients."""

import numpy as np

from surrogate import FOLDS, Array, Context, Mask, Samples, cholesky, with_least_jitter
from surrogate_plugins.gaussian_process import triangular
from surrogate_plugins.gaussian_process.conditioning import hold_out
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.observations import Observations, Term
from surrogate_plugins.gaussian_process.posterior import Expansion

MOST_DERIVATIVES = 3000  # in a matrix
MANY_INPUTS, FEW_OUTPUTS = 20, 12
PRECONDITIONER_VALUES = 1 << 24
MOST_ITERATIONS, TOLERANCE = 150, 1e-5


def is_iterative(samples: Samples) -> bool:
    """Would a matrix hold few of the gradients, while products with it are cheap?"""
    (n, d), outputs = samples.x.shape, samples.y.shape[1]
    affordable = outputs <= FEW_OUTPUTS and n**2 * d <= 16 * PRECONDITIONER_VALUES
    is_large = d >= MANY_INPUTS and samples.observations - n > MOST_DERIVATIVES
    return affordable and is_large and len(np.unique(samples.folds)) == FOLDS


def exact(
    kernel: Kernel, samples: Samples, outlier_noise: Array, count: int, context: Context
) -> tuple[Expansion, Array]:
    """On all values, and on the first rows' gradients up to `count` observations in all."""
    order = np.argsort(samples.runs, kind="stable")
    room = min(count - len(samples), MOST_DERIVATIVES)
    seen = _observe(kernel, samples.take(order), outlier_noise[order], room)
    factor = with_least_jitter(
        lambda jitter: triangular.factorize_by_tiles(seen.lower_triangle(jitter, context), context)
    )
    alpha, residuals = triangular.solve(factor, seen.y), np.empty_like(samples.y)
    runs = samples.runs[order][seen.rows]
    residuals[order] = hold_out(factor, alpha, runs, context)[seen.edges[:-1]]
    return seen.expansion(alpha), residuals


def iterative(
    kernel: Kernel, samples: Samples, outlier_noise: Array, context: Context
) -> tuple[Expansion, Array]:
    """On as many rows as the preconditioner allows, and again without each fold."""
    count = int(np.sqrt(PRECONDITIONER_VALUES / samples.x.shape[1]))

    def without(fold: int) -> Expansion:
        rows = np.flatnonzero(samples.folds[:count] != fold)
        seen = _observe(kernel, samples.take(rows), outlier_noise[rows], samples.observations)
        return seen.expansion(_solve(seen))

    *others, whole = context.map(without, range(FOLDS + 1))
    residuals = samples.y.copy()
    for fold, expansion in enumerate(others):
        residuals[samples.folds == fold] -= expansion.predict(samples.x[samples.folds == fold])
    return whole, residuals


def _observe(kernel: Kernel, samples: Samples, outlier_noise: Array, room: int) -> Observations:
    gradients = np.full((*samples.x.shape, samples.y.shape[1]), np.nan)
    if samples.gradients is not None:
        kept: Mask = np.cumsum(np.sum(~np.isnan(samples.gradients[:, 0]), axis=1)) <= room
        gradients[kept] = samples.gradients[kept].mT
    return Observations.of(kernel, samples.x, samples.y, gradients, samples.weights, outlier_noise)


def _solve(seen: Observations) -> Array:
    """K⁻¹ y, with the blocks of K that belong to one slot as the preconditioner."""
    from scipy.sparse.linalg import LinearOperator, cg

    terms, shape = seen.terms(), (len(seen), len(seen))
    inverses = np.array([_inverse(seen, terms, slot) for slot in range(seen.known.shape[1])])

    def times(vector: Array) -> Array:
        table = seen.table(vector[:, None])[0]
        product: Array = np.sum([term.times(table) for term in terms], axis=0)[seen.known]
        product += seen.kernel.trend * (seen.linear @ (vector @ seen.linear))
        product += (seen.slots == 0) * table[:, 0].sum() + seen.noise * vector
        return product

    def precondition(vector: Array) -> Array:
        by_slot = seen.table(vector[:, None]).T
        solved: Array = (inverses @ by_slot)[..., 0].T[seen.known]
        return solved

    matrix, inverse = (LinearOperator(shape, each, dtype=float) for each in (times, precondition))
    limits = {"rtol": TOLERANCE, "maxiter": MOST_ITERATIONS}
    return np.column_stack([cg(matrix, y, M=inverse, **limits)[0] for y in seen.y.T])


def _inverse(seen: Observations, terms: list[Term], slot: int) -> Array:
    """(n, n): of the covariance among one slot's observations, and 0 where it has none."""
    rows, own = seen.known[:, slot], seen.slots == slot
    inverse, block = np.zeros((len(rows),) * 2), np.ix_(rows, rows)
    if not rows.any():
        return inverse
    matrix = seen.kernel.trend * seen.linear[own] @ seen.linear[own].T + np.diag(seen.noise[own])
    for term in terms:
        if slot:
            q = np.subtract.outer(*[term.pulled[:, slot - 1]] * 2)
            matrix -= (2 * term.k[1] * term.metric[slot - 1, slot - 1] + 4 * term.k[2] * q**2)[
                block
            ]
        else:
            matrix += term.k[0] + 1 / len(terms)
    root = triangular.invert(cholesky(matrix))
    inverse[block] = root.T @ root
    return inverse

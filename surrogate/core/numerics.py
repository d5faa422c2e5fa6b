"""The linear algebra and statistics that several components share."""

from collections.abc import Callable
from contextlib import suppress
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array

ROUNDING = 1e-14  # relative, of a sum of some products
JITTERS = (1e-11, 1e-8, 1e-5, 1e-2, 1.0)
LEVERAGE_FLOOR = 1e-9  # of 1 - h: below it, a residual is mostly rounding
MOST_NEWTON_STEPS = 50
SERIAL_PRODUCT = 2**18  # multiplications: up to here, OpenBLAS starts no threads


def eigenpairs(gram: Array) -> tuple[Array, Array]:
    """G = V diag(λ) Vᵀ: λ falling and at least 0, each column's largest entry positive."""
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values[::-1], 0), _signed(vectors[:, ::-1])


def gram_root(gram: Array) -> Array:
    """R = V diag(√λ), so that R Rᵀ = G, even where G is singular."""
    values, vectors = eigenpairs(gram)
    root: Array = vectors * np.sqrt(values)
    return root


def principal_axes(rows: Array) -> tuple[Array, Array]:
    """The eigenpairs of AᵀA above rounding, at least one: (n, m) -> (k,), (m, k).

    They come from the smaller of AᵀA and A Aᵀ. Centre and weight the rows first.
    """
    wide = rows.shape[1] > len(rows)
    values, axes = eigenpairs(rows @ rows.T if wide else rows.T @ rows)
    count = max(int(np.sum(values > ROUNDING * values.sum())), 1)
    axes = _signed(np.linalg.qr(rows.T @ axes[:, :count])[0]) if wide else axes[:, :count]
    return values[:count], np.ascontiguousarray(axes)


def _signed(vectors: Array) -> Array:
    if vectors.size:
        # Of entries that tie but for rounding, as between two outputs, take the first.
        largest = np.argmax(np.abs(vectors) > (1 - 1e-6) * np.abs(vectors).max(axis=0), axis=0)
        vectors *= np.sign(vectors[largest, np.arange(len(largest))])
    return vectors


def cholesky(matrix: Array) -> Array:
    """The lower factor of A + ε diag(A), for a semidefinite A, with ε from its rounding up."""
    from scipy.linalg import get_lapack_funcs

    potrf = get_lapack_funcs("potrf", (matrix,))

    def factorize(jitter: float) -> Array:
        shifted = matrix.copy().T  # in Fortran's order, which LAPACK can overwrite
        np.einsum("ii->i", shifted)[:] += jitter * matrix.diagonal() + 1e-200
        factor: Array
        factor, failed = potrf(shifted, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        return factor

    return with_least_jitter(factorize, max(ROUNDING, float(np.finfo(matrix.dtype).eps)))


def with_least_jitter(factorize: Callable[[float], Array], first: float = 0.0) -> Array:
    """`factorize(ε)` for the least ε of `first`, 1e-11, 1e-8, ..., 1 that raises no LinAlgError."""
    for jitter in (first, *JITTERS):
        with suppress(np.linalg.LinAlgError):
            return factorize(jitter)
    raise np.linalg.LinAlgError("A matrix has no Cholesky factor. Check x and y for overflow.")


def leave_one_out(residuals: Array, leverage: Array) -> Array:
    """rᵢ / (1 - hᵢᵢ): a linear smoother's residuals, (n,) or (n, m), each without its own row."""
    held_out: Array = (residuals.T / np.maximum(1 - leverage, LEVERAGE_FLOOR)).T
    return held_out


def noise_variance(squares: Array) -> Array:
    """Of Gaussian noise, by the median of its squares, (n, ...): a few large ones are no noise."""
    variances: Array = np.minimum(np.median(squares, axis=0) / 0.4549, squares.mean(axis=0))
    return variances


def gradient_weights(misses: Array, gradient_misses: Array) -> Array:
    """(d,): what the square of a partial derivative's error counts for, beside that of a value.

    It is the ratio of their variances, from held-out residuals (n, m) and (n, m, d). An input
    that is all but exact gets no more than ten times the weight of the typical one.
    """
    squares = np.sum(gradient_misses**2, axis=1)
    known = np.sum(~np.isnan(squares), axis=0)
    variances: Array = np.nansum(squares, axis=0) / np.maximum(known, 1)
    if not known.any():
        return variances
    floor = 0.1 * np.median(variances[known > 0]) + 1e-6 * variances.max() + 1e-24
    weights: Array = (np.sum(misses**2) / len(misses) + 1e-24) / (variances + floor) * (known > 0)
    return weights


def exponential_reach(error: float) -> float:
    """How many times their range an exponential may take predictions past the runs' outputs.

    `error` is the relative held-out error of the logarithms. An accurate fit follows a steep
    response far, but a rough one would turn its overshoots into spikes.
    """
    return float(np.clip(0.05 / (error + 1e-300), 0.5, 1e6))


def local_jacobians(x: Array, y: Array, weights: Array, ridge: float) -> Array:
    """J of a weighted plane through each of k neighbourhoods of n rows.

    (k, n, d), (k, n, m), (k, n) -> (k, m, d). The penalty on ‖J‖² is `ridge` times the mean
    variance of the neighbourhood's inputs.
    """
    shares = (weights / weights.sum(axis=1, keepdims=True))[..., None]
    x, y = x - x[:, :1], y - y[:, :1]  # so that a constant's mean is exact
    design, rises = np.sqrt(shares) * (x - shares.mT @ x), np.sqrt(shares) * y
    wide = x.shape[2] > x.shape[1]
    gram = design @ design.mT if wide else design.mT @ design
    diagonal = np.einsum("kii->ki", gram)
    diagonal += ridge * diagonal.sum(axis=1, keepdims=True) / x.shape[2] + 1e-30
    solve = np.linalg.solve
    transposed: Array = design.mT @ solve(gram, rises) if wide else solve(gram, design.mT @ rises)
    return transposed.mT


def jacobian_gram(jacobians: Array) -> Array:
    """Σ JᵀJ, (k, m, d) -> (d, d). Its leading eigenvectors span the active subspace."""
    rows = jacobians.reshape(-1, jacobians.shape[-1])
    return rows.T @ rows


@final
@attrs.frozen(eq=False)
class LogisticMode:
    """The maximum of a logistic regression's log posterior, and the curvature there."""

    coefficients: Array  # (k,)
    log_odds: Array  # (n,)
    curvature: Array  # (n,): weight p (1 - p)
    misfit: Array  # (n,): weight (label - p)
    factor: Array  # (k, k): the lower Cholesky factor of the negative Hessian
    log_posterior: float


def logistic_mode(
    design: Array, labels: Array, weights: Array, precisions: Array, start: Array, tolerance: float
) -> LogisticMode:
    """Maximise Σ w (t z - log(1 + eᶻ)) - Σ a c² / 2 over c, where z = c @ design, (k, n).

    The labels t are in [0, 1], and the prior `precisions` a may be 0. Newton's steps are halved
    where they overshoot, and end when the next promises to gain less than `tolerance`.
    """
    from scipy.linalg import lapack

    prior, pull = np.diag(precisions), weights * labels

    def at(mode: Array) -> tuple[Array, Array, float]:
        z = mode @ design
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        return z, softplus, pull @ z - weights @ softplus - 0.5 * (precisions * mode) @ mode

    mode, factor = start, prior
    z, softplus, height = at(mode)
    # Where the start is confident and wrong there is no curvature, and Newton's method crawls.
    while (reached := at(mode / 4))[2] > height:
        mode, (z, softplus, height) = mode / 4, reached
    for remaining in range(MOST_NEWTON_STEPS, -1, -1):
        expected = weights * np.exp(z - softplus)
        curvature, misfit = expected * np.exp(-softplus), pull - expected
        if not len(mode):
            break
        slope = design @ misfit - precisions * mode
        factor = cholesky((design * curvature) @ design.T + prior)
        step = lapack.dpotrs(factor, slope, lower=True)[0]
        if slope @ step < 2 * tolerance or not remaining:
            break
        while (reached := at(mode + step))[2] < height:
            step = step / 2
        mode, (z, softplus, height) = mode + step, reached
    return LogisticMode(mode, z, curvature, misfit, factor, float(height))


def serial_product(a: Array, b: Array) -> Array:
    """a @ b, for (..., m, k) and (..., k, n), in slabs of columns that BLAS does on one thread.

    For the many small products of a prediction. Nothing limits BLAS there, and on a busy machine
    its threads take longer to meet than to multiply.
    """
    (m, k), n = a.shape[-2:], b.shape[-1]
    step = SERIAL_PRODUCT // max(m * k, 1) // 8 * 8
    if not 0 < step < n:
        return a @ b
    product, whole = np.empty((*a.shape[:-1], n), np.result_type(a, b)), n - n % step

    def slabs(matrix: Array) -> Array:
        return matrix[..., :whole].reshape(*matrix.shape[:-1], n // step, step).swapaxes(-2, -3)

    np.matmul(a[..., None, :, :], slabs(b), out=slabs(product))
    np.matmul(a, b[..., whole:], out=product[..., whole:])
    return product

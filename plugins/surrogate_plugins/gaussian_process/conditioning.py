"""From a tuned kernel to the weights of its expansion, and the held-out residuals."""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from surrogate import Array, Context, Indices, Samples, cholesky, leave_one_out, with_least_jitter
from surrogate_plugins.gaussian_process import triangular
from surrogate_plugins.gaussian_process.kernel import Kernel, precision, strips
from surrogate_plugins.gaussian_process.posterior import Expansion
from surrogate_plugins.gaussian_process.tuning import KernelFit

MANY_ROWS = 2048  # from here on, the cube of their number is worth avoiding
CHUNK_ROWS = 1024
SPARSE_WORK = 2 * 10**10  # the rows times the square of the centres
MOST_LEVERAGE = 0.8  # a random estimate of it, summed over a run, can pass 1
PROBES, PROBED_RUN = 128, 8  # so many random sums serve runs of up to so many rows


def condition(
    tuned: KernelFit, samples: Samples, most_rows: int, context: Context
) -> tuple[Expansion, Array]:
    """Exactly, unless noise hides all but a kernel of low rank, or fewer rows are good enough."""
    kernel, variances = tuned.kernel, tuned.held_out[1]
    noise = np.exp(kernel.log_noise[0])
    if len(samples) > min(MANY_ROWS, most_rows) and noise > np.median(variances) / 2:
        centres = _pivots(kernel, samples)
        if len(samples) > most_rows or 4 * len(centres) < len(np.unique(samples.runs)):
            return sparse(kernel, samples, centres, context)
    if tuned.is_within(context.tolerance):
        most_rows = min(most_rows, MANY_ROWS)
    return exact(kernel, samples, most_rows, context)


def exact(
    kernel: Kernel, samples: Samples, count: int, context: Context
) -> tuple[Expansion, Array]:
    """Condition on `count` rows, in one n × n array. Any others are a test set."""
    # Run by run, so that a run is one range, and a test row has no sibling among the centres.
    rows, rest = np.split(np.argsort(samples.runs, kind="stable"), [count])
    used = samples.take(rows)
    u = kernel.inputs(used.x)
    factor = _factor(kernel, u, kernel.noise(used.weights), context)
    expansion = Expansion(kernel, u, triangular.solve(factor, used.y))
    if len(samples) == 2:  # the rows are centred, so each would give the other away
        return expansion, samples.y - samples.y[::-1]
    residuals = np.empty_like(samples.y)
    residuals[rows] = hold_out(factor, expansion.weights, used.runs, context)
    parts = np.array_split(rest, len(rest) // CHUNK_ROWS + 1)
    predicted = context.map(lambda part: expansion.predict(samples.x[part]), parts)
    residuals[rest] = samples.y[rest] - np.concatenate(predicted)
    return expansion, residuals


def hold_out(factor: Array, alpha: Array, runs: Indices, context: Context) -> Array:
    """The residuals of each run I without it: (K⁻¹)_II⁻¹ α_I (Rasmussen and Williams, eq. 5.12).

    K⁻¹ = R Rᵀ, with R = L⁻ᵀ. A row of R is computed for MANY_ROWS columns from its diagonal, and
    random sums of the further ones stand for those (Sidén et al., 2018).
    """
    edges = np.append(np.unique(runs, return_index=True)[1], len(runs))
    cuts = edges[np.searchsorted(edges, np.arange(0, len(runs), triangular.TILE))]
    reach = MANY_ROWS if np.diff(edges).max() <= PROBED_RUN else len(runs)
    shape = len(runs), PROBES * (len(runs) > reach)
    signs = context.rng().choice(np.array([-1, 1], factor.dtype) / PROBES**0.5, shape)
    sums = triangular.routine("trsm", factor)(1.0, factor.T, signs)

    def of_range(start: int, stop: int) -> Array:
        near = slice(start, start + reach)
        corner = factor[near, near]
        root = triangular.forward(corner, np.eye(stop - start, len(corner), dtype=factor.dtype))
        if near.stop < len(runs):
            root = np.hstack([root, sums[start:stop] - root @ signs[near]])
        residuals: Array = alpha[start:stop] / np.vecdot(root, root)[:, None]
        for first, last in pairwise(edges[(start <= edges) & (edges <= stop)] - start):
            if last - first > 1:
                precision = root[first:last] @ root[first:last].T
                residuals[first:last] = np.linalg.solve(precision, alpha[start:stop][first:last])
        return residuals

    ranges = pairwise(np.union1d(cuts, len(runs)).tolist())
    parts: list[Array] = context.map(lambda ends: of_range(*ends), ranges)
    return np.concatenate(parts)


def _factor(kernel: Kernel, u: Array, noise: Array, context: Context) -> Array:
    """With more noise if need be: a kernel tuned on blocks can be singular on all rows."""
    variance = kernel.variance(u)

    def factorize(jitter: float) -> Array:
        dtype = precision(noise, variance.mean()) if len(u) > MANY_ROWS and not jitter else float
        matrix = kernel.lower_triangle(u, noise + jitter * variance, context, dtype)
        return triangular.factorize_by_tiles(matrix, context)

    return with_least_jitter(factorize)


def sparse(
    kernel: Kernel, samples: Samples, centres: Array, context: Context
) -> tuple[Expansion, Array]:
    """Ridge regression of all rows on the kernels at a few (the subset of regressors)."""
    centres = centres[: min(MANY_ROWS // 2, math.isqrt(SPARSE_WORK // len(samples)))]
    jitter = 1e-9 * kernel.variance(centres)
    whiten = triangular.invert(_factor(kernel, centres, jitter, context))
    features = partial(_features, kernel, centres, whiten)

    def moments(rows: Samples) -> Array:
        columns: Array = np.hstack([features(rows.x), rows.y]) * np.sqrt(rows.weights)[:, None]
        return columns.T @ columns

    total, size = samples.reduce(moments, context, CHUNK_ROWS), len(centres)
    factor = cholesky(total[:size, :size] + np.diag(kernel.noise(np.ones(size))))
    coefficients = triangular.solve(factor, total[:size, size:])
    root = triangular.invert(factor)
    # Random signs estimate each row's leverage, which is small, at a fraction of the cost.
    signs = context.rng().choice([-1.0, 1.0], (size, 32)) / np.sqrt(32)
    weights = whiten.T @ np.hstack([coefficients, root.T @ signs])
    probe, width = Expansion(kernel, centres, weights), samples.y.shape[1]
    parts = np.array_split(samples.x, len(samples) // CHUNK_ROWS + 1)
    fitted, probed = np.hsplit(np.concatenate(context.map(probe.predict, parts)), [width])
    leverage = np.bincount(samples.runs, np.vecdot(probed, probed) * samples.weights)[samples.runs]
    residuals = leave_one_out(samples.y - fitted, np.minimum(leverage, MOST_LEVERAGE))
    return Expansion(kernel, centres, weights[:, :width].copy()), residuals


def _features(kernel: Kernel, centres: Array, whiten: Array, x: Array) -> Array:
    u, columns = kernel.inputs(x), kernel.columns(centres)
    parts = [kernel.covariance(u[part], centres, columns) for part in strips(len(u), len(centres))]
    return np.concatenate(parts) @ whiten.T


def _pivots(kernel: Kernel, samples: Samples) -> Array:
    """Centres by pivoted Cholesky, until the variance left is far below what all rows can tell."""
    from scipy.linalg import lapack

    u = kernel.inputs(samples.x[:MANY_ROWS])
    noise = np.exp(kernel.log_noise[0]) * len(u) / len(samples)
    enough = noise / 50 + 1e-8 * kernel.variance(u).max()
    matrix = kernel.lower_triangle(u, np.zeros(len(u))).T
    _, pivots, rank, _ = lapack.dpstrf(matrix, tol=enough, overwrite_a=True)
    centres: Array = u[pivots[: max(rank, 1)] - 1]
    return centres

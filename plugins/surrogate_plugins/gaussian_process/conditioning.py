"""From a tuned kernel to the weights of its expansion, and the held-out residuals."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from surrogate import Array, Context, Indices, Samples
from surrogate_plugins.gaussian_process import lapack
from surrogate_plugins.gaussian_process.kernel import Kernel, strips
from surrogate_plugins.gaussian_process.posterior import Expansion

INDUCING_ROWS = 1024
SPARSE_CHUNK = 1024


def exact(
    kernel: Kernel, samples: Samples, slack: Array, count: int, context: Context
) -> tuple[Expansion, Array]:
    """Condition on the first `count` rows, in one n × n array. The others are a test set.

    The residuals of a run I, held out, are (K⁻¹)_II⁻¹ α_I (Rasmussen and Williams, 2006, 5.12).
    """
    if len(samples) > count:  # whole runs, so that no test row has a sibling among the centres
        order = np.argsort(samples.runs, kind="stable")
        rows, rest = np.sort(order[:count]), np.sort(order[count:])
    else:
        rows, rest = np.arange(len(samples)), np.arange(0)
    used = samples.take(rows)
    u, noise = kernel.inputs(used.x), kernel.noise(used.weights) + slack[rows]
    factor = _factor(kernel, u, noise)
    alpha, root = lapack.solve(factor, used.y), lapack.invert_factor(factor)
    held_out = alpha / np.einsum("ij,ij->j", root, root)[:, None]
    for run in _shared_runs(used.runs):
        held_out[run] = np.linalg.solve(root[:, run].T @ root[:, run], alpha[run])
    expansion, residuals = Expansion(kernel, u, alpha), np.empty_like(samples.y)
    residuals[rows] = held_out
    parts = np.array_split(rest, len(rest) // SPARSE_CHUNK + 1)
    predicted = context.map(lambda part: expansion.predict(samples.x[part]), parts)
    residuals[rest] = samples.y[rest] - np.concatenate(predicted)
    return expansion, residuals


def _factor(kernel: Kernel, u: Array, noise: Array) -> Array:
    """With more noise if need be: a kernel tuned on blocks can be singular on all rows."""
    for jitter in (0, *np.logspace(-10, -2, 5)):
        try:
            return lapack.factorize(kernel.lower_triangle(u, noise + jitter * kernel.variance(u)))
        except np.linalg.LinAlgError:
            continue
    return lapack.factorize(kernel.lower_triangle(u, noise + kernel.variance(u)))


def _shared_runs(runs: Indices) -> Iterator[Indices]:
    """The rows of each run that has several."""
    order = np.argsort(runs, kind="stable")
    _, starts, counts = np.unique(runs[order], return_index=True, return_counts=True)
    for start, count in zip(starts[counts > 1], counts[counts > 1], strict=True):
        yield order[start : start + count]


def sparse(kernel: Kernel, samples: Samples, context: Context) -> tuple[Expansion, Array]:
    """Ridge regression of all rows on the kernels at a few (the subset of regressors)."""
    centres = _pivots(kernel, kernel.inputs(samples.x[: 4 * INDUCING_ROWS]), samples)
    whiten = lapack.invert_factor(_factor(kernel, centres, 1e-9 * kernel.variance(centres)))
    features = partial(_features, kernel, centres, whiten)

    def moments(rows: Samples) -> Array:
        columns = np.hstack([features(rows.x), rows.y]) * np.sqrt(rows.weights)[:, None]
        return columns.T @ columns

    total, size = samples.reduce(moments, context, SPARSE_CHUNK), len(centres)
    factor = lapack.factorize(np.tril(total[:size, :size]) + np.diag(kernel.noise(np.ones(size))))
    coefficients = lapack.solve(factor, total[:size, size:])
    root = lapack.invert_factor(factor)
    # Random signs estimate each row's leverage, which is small, at a fraction of the cost.
    signs = context.rng().choice([-1.0, 1.0], (size, 32)) / np.sqrt(32)
    weights = whiten.T @ np.hstack([coefficients, root.T @ signs])
    probe, width = Expansion(kernel, centres, weights), samples.y.shape[1]
    parts = np.array_split(samples.x, len(samples) // SPARSE_CHUNK + 1)
    fitted, probed = np.hsplit(np.concatenate(context.map(probe.inside, parts)), [width])
    leverage = np.bincount(samples.runs, np.vecdot(probed, probed) * samples.weights)[samples.runs]
    residuals = (samples.y - fitted) / np.maximum(1 - leverage, 0.2)[:, None]
    return Expansion(kernel, centres, weights[:, :width].copy()), residuals


def _features(kernel: Kernel, centres: Array, whiten: Array, x: Array) -> Array:
    u, columns = kernel.inputs(x), kernel.columns(centres)
    parts = [kernel.covariance(u[part], centres, columns) for part in strips(len(u), len(centres))]
    return np.concatenate(parts) @ whiten.T


def _pivots(kernel: Kernel, u: Array, samples: Samples) -> Array:
    """Centres by pivoted Cholesky, until what they leave out is nothing beside the noise."""
    left, columns = kernel.variance(u), kernel.columns(u)
    enough = np.exp(kernel.log_noise[0]) * len(u) / len(samples) / 100 + 1e-8 * left.max()
    factor, chosen = np.empty((INDUCING_ROWS, len(u))), list[int]()
    while len(chosen) < min(INDUCING_ROWS, len(u)) and (not chosen or left.max() > enough):
        pivot, done = int(left.argmax()), factor[: len(chosen)]
        row = kernel.covariance(u[[pivot]], u, columns)[0] - done[:, pivot] @ done
        factor[len(chosen)] = row / np.sqrt(left[pivot])
        left = left - factor[len(chosen)] ** 2
        chosen.append(pivot)
    return u[chosen]

"""Where the outputs are hard to predict, judged from each run's neighbours alone.

The variance of a stationary Gaussian process depends on the inputs only, so it cannot find a
jump. A run's leave-one-out residual can, and among neighbours it costs O(n log n) for all runs.
"""

import numpy as np
from scipy.spatial import KDTree

from surrogate.arrays import Array, Indices

NEIGHBOURS = 16, 64  # the fewest and the most
CHUNK_RUNS = 256
LEAST_STRETCH = 0.2
POWER = 0.5


def nearest(runs: Array, points: Array, count: int) -> tuple[Array, Indices]:
    """The distances and the numbers of up to `count` runs near each point, both (p, count)."""
    distances, numbers = KDTree(runs).query(points, np.arange(1, min(count, len(runs)) + 1))
    return distances, numbers


def survey(x: Array, z: Array) -> tuple[Array, Array]:
    """Each run's squared held-out error, (n,), and a stretch for each input, (d,), at most 1.

    Distances are measured in x × stretch, so that inputs which matter little count little.
    """
    stretch = np.ones(x.shape[1])
    for _ in range(2):
        _, slopes = _leave_one_out(x * stretch, z)
        sizes = (slopes * stretch) ** POWER
        if sizes.max() > 0:
            stretch = np.maximum(sizes / sizes.max(), LEAST_STRETCH)
    return _leave_one_out(x * stretch, z)[0], stretch


def _leave_one_out(x: Array, z: Array) -> tuple[Array, Array]:
    """Kriging from the neighbours: squared errors, (n,), and the RMS slope by input, (d,)."""
    count = int(np.clip(6 * x.shape[1], *NEIGHBOURS))
    neighbours = nearest(x, x, count + 1)[1][:, 1:]
    errors, slopes = [], []
    for start in range(0, len(x), CHUNK_RUNS):
        part = slice(start, start + CHUNK_RUNS)
        offsets = x[neighbours[part]] - x[part, None]
        reach = np.maximum(np.linalg.norm(offsets[:, -1], axis=1), 1e-12)[:, None, None]
        rises = z[neighbours[part]] - z[part, None]
        fitted = _kriging_weights(offsets / reach) @ rises
        errors.append(np.sum(fitted[:, 0] ** 2, axis=1))
        slopes.append(
            np.sum((fitted[:, 1:] / reach) ** 2, axis=2) * reach[:, 0] ** min(x.shape[1], 3)
        )
    return np.concatenate(errors), np.sqrt(np.concatenate(slopes).mean(axis=0))


def _kriging_weights(offsets: Array) -> Array:
    """(n, k, d) -> (n, 1 + d, k): for the value and the gradient at the origin.

    The kernel is Matérn 3/2, (1 + r) exp(-r), plus a nearly free affine trend.
    """
    products = offsets @ offsets.swapaxes(1, 2)
    squares = np.einsum("nkk->nk", products)
    r = np.sqrt(np.maximum(squares[:, :, None] + squares[:, None] - 2 * products, 0))
    kernel = (1 + r) * np.exp(-r) + 100 + products + 1e-5 * np.eye(r.shape[1])
    r = np.sqrt(squares)[..., None]
    at_origin = np.concatenate([(1 + r) * np.exp(-r) + 100, (1 + np.exp(-r)) * offsets], axis=2)
    return np.linalg.solve(kernel, at_origin).swapaxes(1, 2)

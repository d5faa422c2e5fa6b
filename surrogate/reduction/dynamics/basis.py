"""The proper orthogonal decomposition of all snapshots, resolved down to rounding."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from surrogate.core.arrays import Array
from surrogate.core.samples import SEPARATE_OUTPUTS

MOST_MODES = 120
SKETCH = 400  # columns
NEGLIGIBLE = 1e-12  # of the first singular value


def decompose(
    states: Sequence[Array], rng: np.random.Generator
) -> tuple[Array, Array, Array, list[Array]]:
    """The centre, a scale for each output, modes, and each run's z: y ≈ centre + scale (z @ modes).

    The modes are orthonormal, and z has a mean square norm of 1. A few outputs may be in unlike
    units, so each is scaled by its spread. A Gram matrix would lose all below 1e-8 of the spread.
    The centre is the mean or, if all runs start alike, their start: most often a state of rest,
    about which the equations are simplest.
    """
    count, width = sum(map(len, states)), states[0].shape[1]
    centre = np.sum([y.sum(axis=0, dtype=float) for y in states], axis=0) / count
    if len(states) > 1 and all(np.array_equal(y[0], states[0][0]) for y in states):
        centre = states[0][0].astype(float)
    scale, span = np.ones(width), None
    if width <= SEPARATE_OUTPUTS:
        spread = np.vstack(states).std(axis=0, dtype=float)
        scale = np.where(spread > NEGLIGIBLE * np.abs(centre), spread, np.abs(centre) + 1)
    if width > SKETCH:
        span = _row_space(states, centre, rng)
    z = np.vstack([(y - centre) / scale if span is None else (y - centre) @ span for y in states])
    values, axes = _right_singular(z)
    floor = NEGLIGIBLE * max(values[0], 1e-2 * np.sqrt(count) * np.linalg.norm(centre / scale))
    if not values[0] > floor:
        raise ValueError("Y is the same at all times in all runs, so there is nothing to learn.")
    axes = axes[values > floor][:MOST_MODES]
    size = np.linalg.norm(values) / np.sqrt(count)
    coordinates = np.split(z @ axes.T / size, np.cumsum([len(y) for y in states])[:-1])
    return centre, scale * size, axes if span is None else axes @ span.T, coordinates


def _row_space(states: Sequence[Array], centre: Array, rng: np.random.Generator) -> Array:
    """(m, k), orthonormal: the snapshots, combined as the leading modes of a count sketch are."""
    width = len(centre)
    places = np.arange(width), rng.permutation(width) % SKETCH
    sketch = sparse.csr_array((rng.choice([-1.0, 1.0], width), places), shape=(width, SKETCH)).T
    small = np.array([sketch @ (snapshot - centre) for y in states for snapshot in y])
    left, values, _ = linalg.svd(small, full_matrices=False)
    mixes = left[:, values >= NEGLIGIBLE * values[0]][:, :MOST_MODES]
    ends = np.cumsum([len(y) for y in states])
    combined = np.zeros((mixes.shape[1], width))
    for y, mix in zip(states, np.split(mixes, ends[:-1]), strict=True):
        combined += mix.T @ (y - centre)
    span: Array = linalg.qr(combined.T, mode="economic", overwrite_a=True)[0]
    return span


def _right_singular(rows: Array) -> tuple[Array, Array]:
    _, values, axes = linalg.svd(np.linalg.qr(rows, mode="r"), full_matrices=False)
    return values, axes


def principal_rotation(coordinates: Sequence[Array]) -> Array:
    """(k, k): its columns are the modes of some of the runs, in the coordinates of all."""
    z = np.vstack(coordinates)
    padded = np.pad(z, [(0, max(z.shape[1] - len(z), 0)), (0, 0)])
    return _right_singular(padded)[1].T

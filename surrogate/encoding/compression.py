"""Proper orthogonal decomposition of the outputs, dropping next to nothing."""

import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.core.numerics import eigenpairs
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.runtime import blocks

LEFT_OUT = 1e-13  # of the variance: a little above what a Gram matrix can resolve
LEFT_OUT_OF_LARGE = 1e-10  # a little above the rounding of single precision or of six digits
LARGE = 1 << 24  # values in all the modes together
LARGEST = 1 << 28
ROUNDING = 1e-15  # an output whose standard deviation is less, relative to its size, is constant
SKETCHED, SPARE_AXES = 128, 8

Scaling: TypeAlias = Callable[[Array], Array]
"""From the variance of each output to the factor that it gets."""


class GapError(ValueError):
    """The snapshots hold a value that is not finite."""


@final
@attrs.frozen(eq=False)
class Compressed:
    """(y - mean) gain ≈ coordinates @ modes."""

    affine: Array  # (1 + r, m): the mean, then the modes, which are orthonormal
    variances: Array  # (m,)
    gain: Array  # (m,)
    coordinates: Array  # (n, r)
    left_out: float  # a share of the variance


def compress(snapshots: SnapshotMatrix, shares: Array, scaling: Scaling) -> Compressed:
    """By the covariance of few outputs, or by Sirovich's method of snapshots for a wide field."""
    if snapshots.is_wide:
        return _compress_wide(snapshots, shares, scaling)
    y = snapshots.read()
    mean, variances = _centre(y, shares)
    gain = scaling(variances)
    y *= gain
    values, axes = eigenpairs(y.T @ (y * shares[:, None]))
    rank, left_out = _truncate(values, values.sum(), len(mean))
    if len(mean) <= SEPARATE_OUTPUTS and rank == np.count_nonzero(variances):
        axes = np.eye(len(mean))[:, variances > 0]  # mixed, a noisy one would spoil the others
    return Compressed(
        np.vstack([mean, axes.T[:rank]]), variances, gain, y @ axes[:, :rank], left_out
    )


def _compress_wide(snapshots: SnapshotMatrix, shares: Array, scaling: Scaling) -> Compressed:
    """Expand each column in a few *axes*, which are orthonormal combinations of the rows.

    A sample of the columns usually shows all the axes, and then one pass does the work. Where it
    misses some, the Gram matrix of all columns finds them. Rows count alike here, so that one of
    tiny weight is still reproduced.
    """
    axes, width = _pilot_axes(snapshots, shares), snapshots.width
    expansion = _expand(snapshots, shares, axes)
    variances, squares, mean = expansion[:3].copy()
    gain = scaling(variances)
    total = float(squares @ gain**2)
    values, vectors = _principal(expansion[3:], gain)
    rank, left_out = _truncate(values, total, width)
    if rank > len(values):
        del expansion
        values, axes = eigenpairs(snapshots.fold(partial(_gram, mean, gain), operator.add))
        rank, left_out = _truncate(values, values.sum(), width)
        axes, vectors = axes[:, :rank], np.eye(rank)
        expansion = _expand(snapshots, shares, axes)
        expansion[3:] *= gain
    if left_out > 2 * LEFT_OUT_OF_LARGE:
        warnings.warn(
            f"The outputs need more than the {rank} modes that fit in memory. The rest, "
            f"{100 * left_out**0.5:.2g}% of the std. dev., is left out and adds to the error.",
            SurrogateWarning,
            stacklevel=5,
        )
    sizes = np.sqrt(values[:rank])
    mix_rows((vectors[:, :rank] / sizes).T, expansion[3:])
    coordinates = axes @ vectors[:, :rank] * sizes
    return Compressed(expansion[2 : 3 + rank], variances, gain, coordinates, left_out)


def mix_rows(matrix: Array, rows: Array) -> None:
    """Overwrite the first rows with `matrix @ rows`, with no second array of that size."""
    for part in blocks.ranges(rows.shape[1], blocks.BLOCK_VALUES // max(len(rows), 1)):
        rows[: len(matrix), part] = matrix @ rows[:, part]


def _centre(block: Array, shares: Array) -> tuple[Array, Array]:
    """Take away the weighted mean of each column; return it, and the variance."""
    first = block[0].copy()
    with np.errstate(over="ignore", invalid="ignore"):
        block -= first  # so that a constant's mean is exact
        shift = shares @ block
        block -= shift
        mean, variances = first + shift, shares @ block**2
    if not np.isfinite(shift).all():
        raise GapError
    if not variances.max() < 1e280:
        raise ValueError("y varies by over 1e140, too much to be squared. Change its units.")
    return mean, np.where(np.sqrt(variances) > ROUNDING * np.abs(mean), variances, 0)


def _pilot_axes(snapshots: SnapshotMatrix, shares: Array) -> Array:
    """(n, k), by a randomised range finder. There are none where that would save little."""
    rows = len(shares)
    if snapshots.is_sampled or rows > 2 * SKETCHED:
        y = snapshots.sample.copy()
        y *= _centre(y, shares)[1] > 0
        count = rows // 2 + SPARE_AXES if snapshots.is_sampled else SKETCHED
        sketch = y @ np.random.default_rng(0).uniform(-1, 1, (y.shape[1], count))
        axes, sizes, _ = np.linalg.svd(sketch, full_matrices=False)
        rank = _truncate(sizes**2, sizes @ sizes, snapshots.width)[0]
        if rank + SPARE_AXES < count:
            return axes[:, : rank + SPARE_AXES]
    return np.zeros((rows, 0))


def _expand(snapshots: SnapshotMatrix, shares: Array, axes: Array) -> Array:
    """(3 + k, m): each column's variance, sum of squares and mean, then its coefficients."""
    expand = partial(_expand_block, shares, np.ascontiguousarray(axes.T))
    return np.hstack(snapshots.fold(expand, operator.add))


def _expand_block(shares: Array, axes: Array, columns: slice, block: Array) -> list[Array]:
    mean, variances = _centre(block, shares)
    return [np.vstack([variances, np.einsum("nm,nm->m", block, block), mean, axes @ block])]


def _principal(coefficients: Array, gain: Array) -> tuple[Array, Array]:
    """Scale the coefficients, and give the spectrum of their Gram matrix."""
    coefficients *= gain
    return eigenpairs(coefficients @ coefficients.T)


def _gram(mean: Array, gain: Array, columns: slice, block: Array) -> Array:
    block -= mean[columns]
    block *= gain[columns]
    return block @ block.T


def _truncate(values: Array, total: float, width: int) -> tuple[int, float]:
    """How many modes to keep, and the share of `total` that this drops.

    If `values` hold too little of the total, the count is one more than there are.
    """
    if total == 0:
        return 0, 0.0
    tails = np.append(np.cumsum(values[::-1])[::-1], 0)
    dropped = (tails + max(total - values.sum(), 0)) / total
    exact, enough = (int(np.sum(dropped > share)) for share in (LEFT_OUT, LEFT_OUT_OF_LARGE))
    rank = min(exact, max(enough, LARGE // width), max(LARGEST // width, 1))
    return rank, float(dropped[min(rank, len(values))])

"""Proper orthogonal decomposition of the outputs, dropping next to nothing."""

import operator
from functools import partial
from typing import final

import attrs
import numpy as np

from surrogate.arrays import Array
from surrogate.encoding.snapshots import Snapshots

LEFT_OUT = 1e-13  # of the variance: a little above what a Gram matrix can resolve
ROUNDING = 1e-15  # an output whose spread is less, relative to its size, is constant


@final
@attrs.frozen(eq=False)
class Compressed:
    """(y - mean) gain ≈ coordinates @ modes."""

    modes: Array  # (r, m), orthonormal but for the rounding in `overlap`
    overlap: Array  # (r, r): modes @ modes.T
    coordinates: Array  # (n, r)
    left_out: float  # a share of the variance


def moments(snapshots: Snapshots, shares: Array) -> tuple[Array, Array]:
    """The weighted mean and variance of each output."""
    mean, variance = np.hstack(snapshots.fold(partial(_moments, shares), operator.add))
    return mean, np.where(variance > (ROUNDING * mean) ** 2, variance, 0)


def _moments(shares: Array, columns: slice, block: Array) -> list[Array]:
    first = block[0].copy()
    block -= first  # so that a constant's mean is exact
    shift = shares @ block
    block -= shift
    return [np.array([first + shift, shares @ np.square(block, out=block)])]


def compress(snapshots: Snapshots, shares: Array, mean: Array, gain: Array) -> Compressed:
    """By the covariance of few outputs, or by Sirovich's method of snapshots for a wide field."""
    scaled = partial(_scaled, mean, gain)
    roots = np.sqrt(shares)
    if not snapshots.is_wide:
        y = snapshots.fold(scaled, operator.add)
        _, axes, left_out = _leading(y.T @ (y * shares[:, None]))
        return Compressed(axes.T.copy(), np.eye(axes.shape[1]), y @ axes, left_out)

    def gram(columns: slice, block: Array) -> Array:
        y = scaled(columns, block)
        return y @ y.T

    variances, axes, left_out = _leading(
        snapshots.fold(gram, operator.add) * np.outer(roots, roots)
    )
    mixture = (axes * roots[:, None] / np.sqrt(variances)).T

    def expand(columns: slice, block: Array) -> tuple[list[Array], Array]:
        y = scaled(columns, block)
        modes = mixture @ y
        return [modes], np.vstack([modes @ modes.T, y @ modes.T])

    pieces, products = snapshots.fold(expand, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    overlap, projections = np.split(products, [len(mixture)])
    coordinates = np.linalg.solve(overlap, projections.T).T
    return Compressed(np.hstack(pieces), overlap, coordinates, left_out)


def _scaled(mean: Array, gain: Array, columns: slice, block: Array) -> Array:
    block -= mean[columns]
    block *= gain[columns]
    return block


def _leading(gram: Array) -> tuple[Array, Array, float]:
    """Falling eigenvalues, their vectors, and the share of the trace that is dropped."""
    values, vectors = np.linalg.eigh(gram)
    dropped = np.cumsum(np.maximum(values, 0)) / np.trace(gram)
    count = int(np.searchsorted(dropped, LEFT_OUT))
    values, vectors = values[count:][::-1], vectors[:, count:][:, ::-1]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return values, vectors * signs, float(dropped[count - 1]) if count else 0.0

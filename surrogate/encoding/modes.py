"""The `modes` encoding: any number of outputs on one side, a few POD coordinates on the other."""

from functools import cached_property, partial
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Subspace
from surrogate.core.tracing import is_traced
from surrogate.encoding import inner_product
from surrogate.encoding.compression import compress, mix_rows
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.runtime import blocks
from surrogate.storage.flatten import stored_as

WIDE = 1 << 16  # values in all the modes together
ALL = slice(None)
LIGHT_SHARE = 1e-4  # of the weight of the runs


@stored_as("modes")
@final
@attrs.frozen(eq=False)
class ModalCodec:
    """y = mean + z @ modes, where z is Euclidean for the inner product and has total variance 1."""

    affine: Array  # (1 + r, m): the mean, then the modes, so that decoding is one product
    std: Array  # (m,): the standard deviation of each output
    gain: Array  # (m,): one over the scale of its quantity; 0 for a constant
    matrix: Any  # the inner product, sparse (m, m); None for the Euclidean
    left_out: float  # the share of the variance that the modes do not hold

    @classmethod
    def fit(
        cls, snapshots: SnapshotMatrix, weights: Array, groups: Indices, matrix: Any = None
    ) -> tuple[Self, Array]:
        """The codec, and z for the snapshots. Columns of equal `groups`, (m,), share a scale."""
        shares = weights / weights.sum()
        pod = compress(snapshots, shares, partial(_gain, groups))

        affine = pod.affine
        if 0 < np.abs(affine[0]).max() < 1e-140 and pod.variances.max() < 1e-280:
            raise ValueError("y is under 1e-140, too small to be squared. Change its units.")
        if len(affine) > 1:
            metric: Array = np.eye(len(affine) - 1)
            if matrix is not None:
                metric = inner_product.metric_on(matrix, affine[1:], pod.coordinates)
            z, unmix = _whiten(pod.coordinates, metric, shares)
            mix_rows(unmix, affine[1:])
            affine[1:] *= _reciprocal(pod.gain)
        else:  # constant outputs still get a coordinate
            affine, z = np.vstack([affine, np.zeros_like(affine)]), np.zeros((len(shares), 1))
        return cls(affine, np.sqrt(pod.variances), pod.gain, matrix, pod.left_out), z

    @property
    def modes(self) -> Array:
        return self.affine[1:]

    @property
    def mean(self) -> Array:
        mean: Array = self.affine[0]
        return mean

    @cached_property
    def _encoder(self) -> Array:
        """(m, r): least squares on the modes, in the scaled outputs."""
        scaled = self.modes * self.gain
        encoder: Array = (scaled * self.gain).T @ np.linalg.pinv(scaled @ scaled.T)
        return encoder

    def encode(self, flat: Array) -> Array:
        """(n, m) -> z."""
        return (flat - self.mean) @ self._encoder

    def encode_gradients(self, flat: Array) -> Array:
        """(n, m, d) -> (n, r, d)."""
        return self._encoder.T @ flat

    def decode(self, z: Array, columns: Any = ALL) -> Array:
        """z -> (n, m), or some of those columns."""
        count = z.shape[1]
        if self.affine.size >= WIDE and not is_traced(z):  # unused modes, the last, cost nothing
            count = int(np.flatnonzero(z.any(axis=0)).max(initial=-1)) + 1
        extended = np.ones((len(z), 1 + count), like=z)
        extended[:, 1:] = z[:, :count]
        flat: Array = extended @ self.affine[: 1 + count, columns]
        return flat

    def column_blocks(self, rows: int) -> list[slice]:
        """Ranges of the columns, for working on `rows` decoded rows in bounded memory."""
        return blocks.ranges(self.affine.shape[1], blocks.BLOCK_VALUES // max(rows, 1))

    def quadratic_form(self, matrix: Array, columns: Any = ALL) -> Array:
        """(m,): for second moments of z, (r, r), the same moment of each output, or of some."""
        modes = self.modes[:, columns]
        parts = blocks.ranges(modes.shape[1], blocks.BLOCK_VALUES // len(matrix))
        pieces = [modes[:, part] for part in parts]
        return np.concatenate([np.einsum("km,km->m", matrix @ piece, piece) for piece in pieces])

    def lift(self, subspace: Subspace | None) -> Subspace:
        """A patch of z, or all of it, as outputs: orthonormal in the user's inner product."""
        if subspace is None:
            modes = inner_product.orthonormalize(self.matrix, self.modes.T)
            return Subspace(self.mean.copy(), modes)
        modes = inner_product.orthonormalize(self.matrix, self.modes.T @ subspace.modes)
        return Subspace(self.decode(subspace.mean[None])[0], modes)


def with_light_rows(y: Array, weights: Array, more: Array) -> tuple[SnapshotMatrix, Array]:
    """Snapshots whose modes span `more` rows too, which hardly move the mean and the scale."""
    light = np.full(len(more), LIGHT_SHARE * weights.sum() / len(more))
    return SnapshotMatrix.of(np.vstack([y, more])), np.append(weights, light)


def _gain(groups: Indices, variances: Array) -> Array:
    """One over the root mean variance of those columns in each one's group that vary."""
    counts = np.maximum(np.bincount(groups, variances > 0), 1)
    return _reciprocal(np.sqrt(np.bincount(groups, variances) / counts)[groups] * (variances > 0))


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _whiten(coordinates: Array, metric: Array, shares: Array) -> tuple[Array, Array]:
    """z, Euclidean for the metric and of total variance 1, and the matrix that undoes that."""
    values, vectors = np.linalg.eigh(metric)
    z = coordinates @ ((vectors * np.sqrt(values)) @ vectors.T)
    size = np.sqrt(np.sum(shares @ z**2))
    return z / size, (vectors / np.sqrt(values)) @ vectors.T * size

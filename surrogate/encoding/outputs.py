"""The output codec: fields of any shape and unit on one side, a few coordinates on the other."""

import math
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.arrays import Array
from surrogate.encoding import blocks, groups, inner_product
from surrogate.encoding.columns import as_array
from surrogate.encoding.compression import compress, moments
from surrogate.encoding.snapshots import Snapshots, read_snapshots
from surrogate.models import Subspace
from surrogate.storage.flatten import stored_as


@stored_as("outputs")
@final
@attrs.frozen(eq=False)
class OutputCodec:
    """y = mean + z @ modes, where z is Euclidean for the inner product and has total variance 1.

    A *flat* row has m real numbers: the user's outputs in C order, with the two parts of a
    complex one side by side.
    """

    shape: tuple[int, ...]  # of one row of the user's y
    is_complex: bool
    names: tuple[str, ...] | None
    affine: Array  # (r + 1, m): the modes, then the mean, so that decoding is one product
    spread: Array  # (m,): the standard deviation of each output
    gain: Array  # (m,): one over the scale of its group; 0 for a constant
    matrix: Any  # the inner product, sparse (m, m); None for the Euclidean
    left_out: float

    @classmethod
    def fit(
        cls,
        snapshots: Snapshots,
        weights: Array,
        names: tuple[str, ...] | None,
        given_product: Any,
        given_groups: Any,
    ) -> tuple[Self, Array]:
        """The codec, and z for the snapshots."""
        shape, is_complex = snapshots.outputs.shape[1:], snapshots.outputs.dtype.kind == "c"
        matrix = None
        if given_product is not None:
            matrix = inner_product.as_matrix(given_product, shape, is_complex)
        shares = weights / weights.sum()
        mean, variances = moments(snapshots, shares)

        per_output = variances.reshape(math.prod(shape), -1).sum(axis=1)
        if given_groups is not None:
            labels = groups.given_groups(given_groups, shape)
        elif matrix is None:
            labels = groups.guess_groups(per_output, names)
        else:
            labels = np.zeros(len(per_output), dtype=np.intp)
        scale = np.repeat(groups.group_scales(per_output, labels), 2 if is_complex else 1)
        gain = np.divide(1, scale, out=np.zeros_like(scale), where=variances > 0)

        affine, z, left_out = np.vstack([0 * mean, mean]), np.zeros((len(shares), 1)), 0.0
        if variances.any():
            pod = compress(snapshots, shares, mean, gain)
            metric = pod.overlap
            if matrix is not None:
                metric = inner_product.metric_on(matrix, pod.modes, pod.coordinates)
            z, unmix = _whiten(pod.coordinates, metric, shares)
            affine, left_out = np.empty((len(unmix) + 1, len(mean))), pod.left_out
            np.matmul(unmix, pod.modes, out=affine[:-1])
            affine[:-1] *= scale
            affine[-1] = mean
        spread = np.sqrt(variances)
        return cls(tuple(shape), is_complex, names, affine, spread, gain, matrix, left_out), z

    @property
    def modes(self) -> Array:
        return self.affine[:-1]

    @property
    def mean(self) -> Array:
        return self.affine[-1]

    @cached_property
    def _encoder(self) -> Array:
        """(m, r): least squares on the modes, in the scaled outputs."""
        scaled = self.modes * self.gain
        encoder: Array = (scaled * self.gain).T @ np.linalg.pinv(scaled @ scaled.T)
        return encoder

    def encode(self, flat: Array) -> Array:
        """(n, m) -> z."""
        return (flat - self.mean) @ self._encoder

    def decode(self, z: Array) -> Array:
        """z -> (n, m)."""
        extended = np.ones((len(z), len(self.affine)))
        extended[:, :-1] = z
        return extended @ self.affine

    def flatten(self, Y: Any) -> Array:
        """The user's (n, ...) -> (n, m)."""
        values = np.asarray(as_array(Y, "Y"))
        if values.ndim == 0 or math.prod(values.shape[1:]) != math.prod(self.shape):
            raise ValueError(
                f"Y has shape {values.shape}, but the model's rows have shape {self.shape}. "
                "Give one row for each run."
            )
        if values.dtype.kind == "c" and not self.is_complex:
            raise ValueError("Y is complex, but the model was fitted on real outputs.")
        return read_snapshots(values + 0j if self.is_complex else values, range(len(values)))

    def restore(self, flat: Array) -> NDArray[Any]:
        """(..., m) -> (..., *shape), complex where the user's outputs were."""
        values = np.ascontiguousarray(flat).view(complex) if self.is_complex else flat
        return values.reshape(flat.shape[:-1] + self.shape)

    def push_forward(self, gradient: Array) -> NDArray[Any]:
        """Derivatives of z, (n, r, d) -> of the user's outputs, (n, *shape, d)."""
        return np.moveaxis(self.restore(gradient.swapaxes(1, 2) @ self.modes), 1, -1)

    def column_blocks(self, rows: int) -> list[slice]:
        """Ranges of the flat outputs, for working on `rows` decoded rows in bounded memory."""
        return blocks.ranges(self.affine.shape[1], blocks.BLOCK_VALUES // max(rows, 1))

    def quadratic_form(self, matrix: Array) -> Array:
        """(m,): for second moments of z, (r, r), the same moment of each output."""
        pieces = [self.modes[:, part] for part in self.column_blocks(len(matrix))]
        return np.concatenate([np.einsum("km,km->m", matrix @ piece, piece) for piece in pieces])

    def lift(self, subspace: Subspace | None) -> Subspace:
        """A patch of z, or all of it, as flat outputs: orthonormal in the user's inner product."""
        if subspace is None:
            return Subspace(
                self.mean.copy(), inner_product.orthonormalize(self.matrix, self.modes.T)
            )
        modes = inner_product.orthonormalize(self.matrix, self.modes.T @ subspace.modes)
        return Subspace(self.decode(subspace.mean[None])[0], modes)

    def project(self, flat: Array, lifted: Subspace) -> Array:
        """The nearest points of a lifted patch, in the user's inner product."""
        duals = lifted.modes if self.matrix is None else self.matrix @ lifted.modes
        return (flat - lifted.mean) @ duals @ lifted.modes.T + lifted.mean


def _whiten(coordinates: Array, metric: Array, shares: Array) -> tuple[Array, Array]:
    """z, Euclidean for the metric and of total variance 1, and the matrix that undoes that."""
    values, vectors = np.linalg.eigh(metric)
    z = coordinates @ ((vectors * np.sqrt(values)) @ vectors.T)
    size = np.sqrt(np.sum(shares @ z**2))
    return z / size, (vectors / np.sqrt(values)) @ vectors.T * size

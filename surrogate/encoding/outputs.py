"""The output codec: fields of any shape and unit on one side, a few coordinates on the other."""

import math
from functools import cached_property, partial
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Subspace
from surrogate.core.wording import listed
from surrogate.encoding import groups, inner_product
from surrogate.encoding.columns import as_array, as_frame, column_names, is_frame
from surrogate.encoding.compression import compress, mix_rows
from surrogate.encoding.snapshots import Snapshots, read_snapshots
from surrogate.runtime import blocks
from surrogate.storage.flatten import stored_as

WIDE = 1 << 16  # values in all the modes together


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
    affine: Array  # (1 + r, m): the mean, then the modes, so that decoding is one product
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
        shape, is_complex = tuple(snapshots.outputs.shape[1:]), snapshots.outputs.dtype.kind == "c"
        matrix = None
        if given_product is not None:
            matrix = inner_product.as_matrix(given_product, shape, is_complex)
        labels = None if given_groups is None else groups.given_groups(given_groups, shape)
        if labels is None and matrix is not None:
            labels = np.zeros(math.prod(shape), dtype=np.intp)
        shares = weights / weights.sum()
        pod = compress(snapshots, shares, partial(_gain, labels, names, is_complex))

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
        spread = np.sqrt(pod.variances)
        return cls(shape, is_complex, names, affine, spread, pod.gain, matrix, pod.left_out), z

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

    def decode(self, z: Array, out: Array | None = None) -> Array:
        """z -> (n, m)."""
        count = z.shape[1]
        if self.affine.size >= WIDE:  # unused modes come last, and then cost nothing
            count = int(np.flatnonzero(z.any(axis=0)).max(initial=-1)) + 1
        extended = np.ones((len(z), 1 + count))
        extended[:, 1:] = z[:, :count]
        flat: Array = np.matmul(extended, self.affine[: 1 + count], out=out)
        return flat

    def flatten(self, Y: Any) -> Array:
        """The user's (n, ...) -> (n, m). Named columns are matched by name."""
        Y = as_frame(Y, self.names or ())
        if self.names and is_frame(Y) and (given := column_names(Y)):
            if missing := [name for name in self.names if name not in given]:
                raise ValueError(f"Y lacks the output columns {listed(missing)}.")
            Y = {name: Y[name] for name in self.names}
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

    def check(self) -> None:
        """Raise if the parts do not fit together."""
        count = math.prod(self.shape)
        size = 2 * count if self.is_complex else count
        sound = {self.mean.shape, self.spread.shape, self.gain.shape} == {(size,)}
        sound &= self.matrix is None or self.matrix.shape == (size, size)
        if not sound or (self.names is not None and len(self.names) != count):
            raise ValueError("its arrays disagree on the number of outputs")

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


def _gain(
    labels: Indices | None, names: tuple[str, ...] | None, is_complex: bool, variances: Array
) -> Array:
    parts = 2 if is_complex else 1
    per_output = variances.reshape(-1, parts).sum(axis=1)
    if labels is None:
        labels = groups.guess_groups(per_output, names)
    return _reciprocal(np.repeat(groups.group_scales(per_output, labels), parts) * (variances > 0))


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _whiten(coordinates: Array, metric: Array, shares: Array) -> tuple[Array, Array]:
    """z, Euclidean for the metric and of total variance 1, and the matrix that undoes that."""
    values, vectors = np.linalg.eigh(metric)
    z = coordinates @ ((vectors * np.sqrt(values)) @ vectors.T)
    size = np.sqrt(np.sum(shares @ z**2))
    return z / size, (vectors / np.sqrt(values)) @ vectors.T * size

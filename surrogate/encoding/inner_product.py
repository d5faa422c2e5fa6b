"""The user's inner product on the outputs: a mass or stiffness matrix, or nodal weights."""

import math
from typing import Any

import numpy as np

from surrogate.core.arrays import Array
from surrogate.runtime import blocks

ASYMMETRY = 1e-8
NULL = 1e-12  # of the matrix's norm: what rounding leaves of a vector in its null space
NULL_SHARE = 1e-4


def as_matrix(given: Any, shape: tuple[int, ...], is_complex: bool) -> Any:
    """A sparse matrix on a flat row of real outputs. One for an axis is repeated on the others."""
    from scipy import sparse

    matrix = given if sparse.issparse(given) else np.asarray(given)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"inner_product holds {matrix.dtype}. Give a real matrix or real weights.")
    is_square = matrix.shape == matrix.shape[:1] * 2
    is_column = matrix.ndim == 2 and 1 in matrix.shape and not sparse.issparse(matrix)  # M.sum(1)
    if matrix.ndim == 1 or is_column or (matrix.shape == shape and not is_square):
        matrix = sparse.diags_array(matrix.reshape(-1), dtype=float)
    size, outputs = matrix.shape[0] if matrix.ndim else 0, math.prod(shape)
    if matrix.shape != (size, size) or size not in (outputs, *shape):
        raise ValueError(
            f"inner_product has shape {np.shape(given)}, but a row of y has shape {shape}. Give "
            f"a {outputs} x {outputs} matrix or {outputs} weights, or the same for one axis of y."
        )
    matrix = sparse.csr_array(matrix, dtype=float)
    if not np.isfinite(matrix.data).all():
        raise ValueError("inner_product contains NaN or infinity. Check its assembly.")
    if (gap := abs(matrix - matrix.T).max()) > ASYMMETRY * abs(matrix).max():
        raise ValueError(
            f"inner_product is not symmetric: it differs from its transpose by {gap:.3g}. "
            "Give a mass or stiffness matrix from before boundary conditions were imposed."
        )
    before, after = 1, 2 if is_complex else 1
    if size != outputs:
        axis = len(shape) - 1 - shape[::-1].index(size)
        before, after = math.prod(shape[:axis]), after * math.prod(shape[axis + 1 :])
    if before * after > 1:
        matrix = sparse.kron(sparse.eye_array(before), sparse.kron(matrix, sparse.eye_array(after)))
    return sparse.csr_array(matrix)


def _spectrum(matrix: Any, rows: Array) -> tuple[Array, Array, Array]:
    """For orthonormal rows: eigenvalues (0 where null), eigenvectors and their Gram matrix."""
    gram = np.empty((len(rows), len(rows)))
    for part in blocks.ranges(len(rows), 2 * blocks.READ_VALUES // rows.shape[1]):
        gram[:, part] = rows @ (matrix @ rows[part].T)
    values, vectors = np.linalg.eigh(gram)
    # Rounding follows the entries that the rows meet, not a penalty on nodes that stay fixed.
    rounding = NULL * (np.einsum("ij,ij->j", rows, rows) @ abs(matrix).sum(axis=1))
    if values.min(initial=0) < -100 * rounding:
        raise ValueError(
            "inner_product is indefinite: a combination of the snapshots has the squared norm "
            f"{values.min():.3g}. Give a positive semidefinite matrix, such as a mass matrix."
        )
    return np.where(values > rounding, values, 0), vectors, gram


def metric_on(matrix: Any, modes: Array, coordinates: Array) -> Array:
    """(r, r): the inner products of orthonormal `modes`, made definite.

    What the matrix cannot see must still be predicted, so it gets a small share of the energy.
    """
    values, vectors, _ = _spectrum(matrix, modes)
    energies = np.mean((coordinates @ vectors) ** 2, axis=0)
    if not values.any():
        raise ValueError(
            "inner_product is zero on the snapshots. Give one that can tell them apart."
        )
    if (null := values == 0).any():
        share = NULL_SHARE * (values @ energies) / energies[null].sum()
        values[null] = min(share, values.max())
    metric: Array = (vectors * values) @ vectors.T
    return metric


def orthonormalize(matrix: Any, columns: Array) -> Array:
    """(m, q): Gram-Schmidt in the inner product (None is the Euclidean), less its null space."""
    unsigned, triangle = np.linalg.qr(columns[:, columns.any(axis=0)])
    basis: Array = unsigned * np.where(np.diag(triangle) < 0, -1, 1)
    if matrix is None:
        return basis
    values, vectors, gram = _spectrum(matrix, basis.T)
    if not values.all():
        basis = basis @ (vectors[:, values > 0] / np.sqrt(values[values > 0]))
        gram = basis.T @ (matrix @ basis)
    for _ in range(2):  # the second pass removes the first one's rounding
        basis = basis @ np.linalg.inv(np.linalg.cholesky(gram)).T
        gram = basis.T @ (matrix @ basis)
    return basis

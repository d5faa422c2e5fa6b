"""Lower triangular factors, computed so that threads can work side by side.

NumPy's Cholesky factorisation and products release the GIL, and SciPy's LAPACK wrappers hold it.
So large problems are halved into products until little is left for SciPy.
"""

from functools import partial
from typing import Any

import numpy as np

from surrogate import Array, Context

TILE = 512
SMALL = 64


def routine(name: str, like: Array) -> Any:
    """Of BLAS or LAPACK, in the precision of an array."""
    from scipy.linalg import blas, lapack

    typed = ("s" if like.dtype == np.float32 else "d") + name
    return getattr(blas, typed, None) or getattr(lapack, typed)


def factorize_by_tiles(matrix: Array, context: Context) -> Array:
    """Overwrite a lower triangle with its Cholesky factor L, alike on any number of cores."""
    tiles = [slice(start, start + TILE) for start in range(0, len(matrix), TILE)]

    def subtract(own: slice, rows: slice) -> Array:
        matrix[rows, own] -= matrix[rows, : own.start] @ matrix[own, : own.start].T
        return matrix[rows, own]

    for number, own in enumerate(tiles):
        corner, *below = context.map(partial(subtract, own), tiles[number:])
        corner[...] = np.linalg.cholesky(corner)
        context.map(partial(forward, corner), below)
    return matrix


def forward(factor: Array, rows: Array) -> Array:
    """Overwrite each of the `rows` r with L⁻¹ r."""
    if len(factor) <= SMALL:
        rows[...] = routine("trsm", factor)(1.0, factor.T, rows, side=1)
        return rows
    half = len(factor) // 2
    rows[:, half:] -= forward(factor[:half, :half], rows[:, :half]) @ factor[half:, :half].T
    forward(factor[half:, half:], rows[:, half:])
    return rows


def invert(factor: Array) -> Array:
    """L⁻¹."""
    if len(factor) <= 2 * SMALL:
        inverse: Array = routine("trtri", factor)(factor.T)[0].T
        return inverse
    half, inverse = len(factor) // 2, np.zeros(factor.shape, factor.dtype)
    inverse[:half, :half] = invert(factor[:half, :half])
    inverse[half:, half:] = invert(factor[half:, half:])
    coupling = -inverse[:half, :half].T @ factor[half:, :half].T
    inverse[half:, :half] = forward(factor[half:, half:], coupling).T
    return inverse


def solve(factor: Array, right: Array) -> Array:
    """(L Lᵀ)⁻¹ right, for (n, m) right-hand sides."""
    return np.ascontiguousarray(routine("potrs", factor)(factor.T, right)[0], dtype=float)

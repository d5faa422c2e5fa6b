"""Cholesky factors, in place and without the GIL.

SciPy's Python wrappers of LAPACK hold the GIL, so threads would take turns. Its Cython exports,
called through ctypes, do not. LAPACK reads a C-ordered lower triangle as its own upper one.
"""

import ctypes
from functools import cache, partial
from typing import Any

import numpy as np

from surrogate import Array, Context

TILE = 512


@cache
def _routine(name: str) -> Any:
    from scipy.linalg import cython_lapack

    capsule, python = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", python)
    )
    return ctypes.CFUNCTYPE(None)(get_pointer(capsule, get_name(capsule)))


def _call(name: str, *arguments: bytes | int | Array) -> None:
    def pointer(value: bytes | int | Array) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype != np.float64 or (value.size > 1 and _is_strided(value)):
                raise TypeError("LAPACK needs float64 arrays with contiguous rows.")
            return ctypes.c_void_p(value.ctypes.data)
        return value if isinstance(value, bytes) else ctypes.byref(ctypes.c_int(value))

    status = ctypes.c_int()
    _routine(name)(*map(pointer, arguments), ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError(f"{name} stopped at row {status.value}.")


def _is_strided(matrix: Array) -> bool:
    return matrix.shape[1] > 1 and matrix.strides[1] != matrix.itemsize


def _row_step(matrix: Array) -> int:
    return max(matrix.strides[0] // matrix.itemsize, matrix.shape[1])


def factorize(matrix: Array) -> Array:
    """Overwrite the lower triangle with L, where L Lᵀ is the matrix. The rest is not touched."""
    _call("dpotrf", b"U", len(matrix), matrix, _row_step(matrix))
    return matrix


def factorize_by_tiles(matrix: Array, context: Context) -> Array:
    """The same on all cores, with tiles that do not depend on their number. It spoils the rest."""
    tiles = [slice(start, start + TILE) for start in range(0, len(matrix), TILE)]

    def subtract(own: slice, rows: slice) -> Array:
        matrix[rows, own] -= matrix[rows, : own.start] @ matrix[own, : own.start].T
        return matrix[rows, own]

    for number, own in enumerate(tiles):
        corner, *below = context.map(partial(subtract, own), tiles[number:])
        context.map(partial(forward, factorize(corner)), below)
    return matrix


def forward(factor: Array, rows: Array) -> Array:
    """Overwrite each of the `rows` r with L⁻¹ r."""
    sizes = len(factor), len(rows)
    _call("dtrtrs", b"U", b"T", b"N", *sizes, factor, _row_step(factor), rows, _row_step(rows))
    return rows


def invert_factor(factor: Array) -> Array:
    """Overwrite L with L⁻¹."""
    _call("dtrtri", b"U", b"N", len(factor), factor, len(factor))
    return factor


def lower_gram(triangle: Array) -> Array:
    """Overwrite a lower triangle M with the lower triangle of Mᵀ M."""
    _call("dlauum", b"U", len(triangle), triangle, len(triangle))
    return triangle


def solve(factor: Array, right: Array) -> Array:
    """(L Lᵀ)⁻¹ right, for (n, m) right-hand sides."""
    size, columns = len(factor), np.array(right.T, order="C")
    _call("dpotrs", b"U", size, len(columns), factor, size, columns, size)
    return np.ascontiguousarray(columns.T)

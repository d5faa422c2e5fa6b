"""Galerkin projection of an affine linear problem on a model's local bases.

The split into an offline and an online part is that of Hesthaven, Rozza and Stamm (2016). The
residual's norm comes from a QR factorisation (Buhr et al., 2014): the usual expansion of its
square loses half the digits.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from surrogate.core.arrays import Indices
from surrogate.emulator import Emulator
from surrogate.encoding.outputs import flat_columns
from surrogate.runtime import blocks

Numbers: TypeAlias = NDArray[Any]  # real or complex
NEGLIGIBLE = 1e-6  # of a mode or a snapshot: what compression and rounding leave


@final
@attrs.frozen(eq=False)
class Solution:
    """The reduced solution, `basis @ weights`. Only `field` costs more on a finer mesh."""

    leaf: int
    indicator: float  # the norm of the residual on the free unknowns
    weights: Numbers  # (p,)
    basis: Numbers = attrs.field(repr=False)  # (m, p): boundary terms, the mean, the modes
    _shape: tuple[int, ...] = attrs.field(repr=False)

    @property
    def field(self) -> Numbers:
        """All unknowns, shaped like one row of the model's outputs."""
        return (self.basis @ self.weights).reshape(self._shape)


@final
@attrs.frozen(eq=False)
class _Affine:
    """Σ θ_k(x) terms[k]."""

    what: str
    terms: Sequence[Any]
    theta: Callable[[Any], Any]

    @classmethod
    def of(cls, given: Any, what: str, convert: Callable[[Any, str], Any]) -> Self:
        if not (isinstance(given, tuple | list) and len(given) == 2 and callable(given[1])):
            return cls(what, [convert(given, what)], lambda _: (1.0,))
        if sparse.issparse(given[0]) or getattr(given[0], "ndim", None) == 1:
            return cls(what, [convert(given[0], what)], given[1])
        if not len(given[0]):
            raise ValueError(f"Give {what} as (terms, theta), with a list of at least one term.")
        terms = [convert(term, f"Term {k} of {what}") for k, term in enumerate(given[0])]
        return cls(what, terms, given[1])

    def coefficients(self, x: Any) -> Numbers:
        values = np.ravel(self.theta(x))
        if len(values) != len(self.terms) or not _all_finite(values):
            raise ValueError(
                f"The coefficients of {self.what} are {values} at {x}. "
                f"Return one finite number for each of its {len(self.terms)} terms."
            )
        return values


@final
@attrs.frozen(eq=False)
class _Projection:
    """All that the online solve needs of one leaf, with K operators and J loads."""

    basis: Numbers  # (m, p), whose last q columns are the modes
    operators: Numbers  # (q, p, K)
    loads: Numbers  # (q, J)
    residual: Numbers  # the triangular factor of the J + K p vectors that residuals are made of


@final
class Galerkin:
    """Solves A(x) u = f(x) on the basis that x selects, at a cost that is free of the mesh.

    `operator`, `load` and `values` are each a constant, or a pair `(terms, theta)` that stands
    for Σ theta(x)[k] terms[k]. A single term needs no list. Leaves are projected on demand.

    Args:
        model: A `Surrogate` fitted on solutions with all m unknowns, the fixed ones included.
        operator: Sparse (m, m), as assembled, with no Dirichlet conditions imposed.
        load: (m,).
        dirichlet: The numbers of the fixed unknowns, or a mask.
        values: Of the fixed unknowns: a number, one for each, or (m,). By default those that
            all the snapshots share.
        norm: Sparse (m, m), real, symmetric, and definite on the free unknowns. The residual
            is measured in its dual norm. By default the norm is Euclidean.
        rank: Use no more than this many modes of each basis.
    """

    def __init__(
        self,
        model: Any,
        operator: Any,
        load: Any = 0.0,
        *,
        dirichlet: Any = (),
        values: Any = None,
        norm: Any = None,
        rank: int | None = None,
    ) -> None:
        if rank is not None and (not isinstance(rank, int | np.integer) or rank < 1):
            raise ValueError(f"Got rank={rank!r}. Give a whole number from 1, or None for all.")
        self._emulator: Emulator = getattr(model, "emulator", model).underived
        self._size, self._rank = int(np.prod(self._emulator.outputs.shape)), rank
        self._fixed = _unknowns(dirichlet, self._size)
        self._free = np.setdiff1d(np.arange(self._size), self._fixed)
        if len(masked := self._free[np.isnan(self._unflatten(self._emulator.mean)[self._free])]):
            raise ValueError(
                f"Unknown {masked[0]} is missing in every snapshot. Fill it in and fit again, or "
                "list it in `dirichlet`."
            )
        self._operator = _Affine.of(operator, "operator", self._matrix)
        self._load = _Affine.of(load, "load", self._vector)
        values = self._shared_values() if values is None else values
        self._values = _Affine.of(values, "values", self._on_boundary)
        self._norm: Any = None if norm is None else self._matrix(norm, "norm")
        self._projections: dict[int, _Projection] = {}

    def solve(self, x: Any) -> Solution:
        """For the inputs of one run, which each `theta` receives as they are given here."""
        row = x.to_dict() if hasattr(x, "to_dict") and np.ndim(x) == 1 else x
        if not isinstance(row, dict) and np.ndim(row) != 1:
            raise ValueError(f"solve takes the inputs of one run, and got the shape {np.shape(x)}.")
        leaf = int(self._emulator.locate(row if isinstance(row, dict) else [row])[0])
        if leaf not in self._projections:
            self._projections[leaf] = self._project(leaf)
        projection = self._projections[leaf]

        theta, phi = self._operator.coefficients(x), self._load.coefficients(x)
        known = np.append(self._values.coefficients(x), 1.0)
        on_known, on_modes = np.hsplit(projection.operators @ theta, [len(known)])
        try:
            coordinates = np.linalg.solve(on_modes, projection.loads @ phi - on_known @ known)
        except np.linalg.LinAlgError as error:
            raise ValueError(
                f"The reduced operator is singular at {x}. Check its coefficients there, and "
                "that `dirichlet` lists the fixed unknowns."
            ) from error
        weights = np.concatenate([known, coordinates])
        residual = projection.residual @ np.concatenate([phi, -np.outer(theta, weights).ravel()])
        shape = self._emulator.outputs.shape
        return Solution(leaf, float(np.linalg.norm(residual)), weights, projection.basis, shape)

    def _project(self, leaf: int) -> _Projection:
        subspace = self._emulator.subspace(leaf)
        mean = np.nan_to_num(subspace.mean)
        patch = self._unflatten(np.vstack([mean, subspace.modes.T[: self._rank]]))
        patch /= np.append(1, np.linalg.norm(patch[1:], axis=1))[:, None]
        patch -= self._extend(patch[:, self._fixed])
        _, sizes, modes = np.linalg.svd(patch[1:], full_matrices=False)
        modes = modes[sizes > NEGLIGIBLE]
        modes[:, self._fixed] = 0
        basis = np.vstack([self._extend(np.array(self._values.terms)), patch[0], modes]).T

        images = [matrix @ basis for matrix in self._operator.terms]
        loads, tests = np.array(self._load.terms).T, modes.conj()
        operators = np.stack([tests @ image for image in images], axis=-1)
        residual = self._triangle(np.hstack([loads, *images])[self._free])
        return _Projection(basis, operators, tests @ loads, residual)

    def _extend(self, boundary: Numbers) -> Numbers:
        """(k, fixed) -> (k, m): the least combination of snapshots with these boundary values.

        Extending by zero would leave a step one element wide, which no smooth mode can mend.
        """
        directions, extensions = self._extensions
        extended: Numbers = boundary @ directions @ extensions
        extended[:, self._fixed] = boundary
        return extended

    @cached_property
    def _extensions(self) -> tuple[Numbers, Numbers]:
        """The principal boundary values of the snapshots, (fixed, k), and their extensions."""
        kept, outputs = self._emulator.held_out(), self._emulator.outputs

        def snapshots(unknowns: Indices) -> Numbers:
            columns = flat_columns(unknowns, outputs.is_complex)
            flat = kept.true(columns)
            flat = np.nan_to_num(np.where(np.isnan(flat), self._emulator.mean[columns], flat))
            return np.ascontiguousarray(flat).view(complex) if outputs.is_complex else flat

        rising, places = np.unique(self._fixed, return_inverse=True)
        left, sizes, right = np.linalg.svd(snapshots(rising)[:, places], full_matrices=False)
        used = sizes > NEGLIGIBLE * sizes.max(initial=0)
        shares = (left[:, used] / sizes[used]).conj().T
        parts = blocks.ranges(self._size, blocks.BLOCK_VALUES // len(left))
        extensions = [shares @ snapshots(np.arange(part.start, part.stop)) for part in parts]
        return right[used].conj().T, np.hstack(extensions)

    def _triangle(self, columns: Numbers) -> Numbers:
        """R such that |R c| is the norm of columns @ c."""
        if self._norm is None:
            return np.asarray(np.linalg.qr(columns, mode="r"))
        orthonormal, triangle = np.linalg.qr(columns)
        try:
            duals = self._riesz(orthonormal.real)
            if np.iscomplexobj(columns):
                duals = duals + 1j * self._riesz(orthonormal.imag)
            factor: Numbers = np.linalg.cholesky(orthonormal.conj().T @ duals, upper=True)
        except (RuntimeError, np.linalg.LinAlgError) as error:
            raise ValueError(
                "norm is not positive definite on the free unknowns. Give a stiffness matrix, "
                "plus a mass matrix if nothing is fixed."
            ) from error
        return np.asarray(factor @ triangle)

    @cached_property
    def _riesz(self) -> Any:
        free = sparse.csc_array(self._norm[self._free][:, self._free])
        return splu(free, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True}).solve

    def _unflatten(self, flat: Numbers) -> Numbers:
        return self._emulator.outputs.restore(flat).reshape(*flat.shape[:-1], self._size)

    def _shared_values(self) -> Numbers:
        mean, spread = self._unflatten(np.nan_to_num([self._emulator.mean, self._emulator.std]))
        if len(moving := self._fixed[abs(spread[self._fixed]) > NEGLIGIBLE * abs(spread).max()]):
            raise ValueError(
                f"Unknown {moving[0]} is listed in `dirichlet`, but differs between the "
                "snapshots. Give values=(terms, theta), or check the numbering."
            )
        return np.asarray(mean)

    def _matrix(self, given: Any, what: str) -> Any:
        shape = given.shape if hasattr(given, "shape") else type(given).__name__
        if shape != (self._size, self._size):
            raise ValueError(
                f"{what} must be a {self._size} x {self._size} matrix, since the model has as "
                f"many outputs, and got {shape}. Give several as a pair: (terms, theta)."
            )
        matrix = sparse.csr_array(given) * 1.0
        if not _all_finite(matrix.data):
            raise ValueError(f"{what} contains NaN or infinity. Check its assembly.")
        return matrix

    def _vector(self, given: Any, what: str, sizes: tuple[int, ...] = ()) -> Numbers:
        vector = np.ravel(given.toarray() if sparse.issparse(given) else given)
        if np.ndim(given) == 0:
            vector = np.repeat(vector, self._size)
        if len(vector) not in (self._size, *sizes) or not _all_finite(vector):
            allowed = " or ".join(map(str, (self._size, *sizes)))
            raise ValueError(
                f"{what} must hold {allowed} finite numbers, and has the shape {np.shape(given)}. "
                "Give several vectors as a pair: (terms, theta)."
            )
        return vector * 1.0

    def _on_boundary(self, given: Any, what: str) -> Numbers:
        vector = self._vector(given, what, (len(self._fixed),))
        return vector[self._fixed] if len(vector) == self._size else vector


def _unknowns(given: Any, size: int) -> Indices:
    numbers = np.ravel(given)
    if numbers.dtype == bool and len(numbers) == size:
        return np.flatnonzero(numbers)
    if len(numbers) and (
        numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= size
    ):
        raise ValueError(
            f"Got dirichlet={numbers}. Give whole numbers from 0 to {size - 1}, "
            f"or a mask of {size}."
        )
    return numbers.astype(np.intp)


def _all_finite(values: Numbers) -> bool:
    return values.dtype.kind in "biufc" and bool(np.isfinite(values).all())

"""The spaces in which solutions are sought: fields that meet the Dirichlet values, plus modes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, final

import attrs
import numpy as np
from scipy import linalg

from surrogate.core.arrays import Array, Indices
from surrogate.emulator import bases
from surrogate.reduction.forms import Assembler, Form, Numbers, Unknowns
from surrogate.reduction.newton import NoSolutionError
from surrogate.reduction.runs import NEGLIGIBLE, KeptRuns, Pod

BOUNDARY_WEIGHT = 1e-4  # in a fit: the fixed unknowns only settle what the free ones leave open
STRAY_VALUES = 1e-3  # the share of the Dirichlet values that may lie beyond those of the runs


@final
@attrs.frozen(eq=False)
class Space:
    """u = basis @ w. The first weights are known, and the equations give those of the modes."""

    leaf: int
    basis: Numbers  # (m, p): boundary terms, the mean if its weight is held at 1, then the modes
    rank: int
    holds_mean: bool
    _fixed: Indices

    @property
    def known(self) -> int:
        return int(self.basis.shape[1] - self.rank)

    @property
    def modes(self) -> Numbers:
        """(m, q): orthonormal, and zero on the fixed unknowns."""
        return self.basis[:, self.known :]

    def known_weights(self, boundary: Numbers) -> Numbers:
        """(n, known), from the coefficients of the Dirichlet values."""
        weights = np.zeros((len(boundary), self.known), boundary.dtype)
        weights[:, : boundary.shape[1]] = boundary
        if self.holds_mean:
            weights[:, -1] = 1
        return weights

    def image(self, term: Any) -> Numbers:
        """(m, p): a matrix times the basis; (m, 1) for a load."""
        return np.asarray(term[:, None] if term.ndim == 1 else term @ self.basis)

    def project(self, term: Any, sketch: Array) -> tuple[Numbers, Numbers]:
        """Its image, tested with the modes and with the rows of a sketch."""
        image, modes = self.image(term), self.modes
        return (modes.conj() if np.iscomplexobj(modes) else modes).T @ image, sketch @ image

    def fit(self, fields: Numbers) -> Numbers:
        """(n, m) -> (n, p): the weights of the nearest fields."""
        return np.asarray(fields @ self._inverse.T)

    def fit_one(self, field: Any) -> tuple[Numbers, float]:
        """The weights for one field, and the size of what they miss. A number costs nothing."""
        if np.ndim(field) == 0:
            weights, missed = self._uniform
            return field * weights, abs(field) * missed
        weights = self.fit(field)
        misses = self.basis @ weights - field
        misses[self._fixed] = 0
        return weights, float(np.linalg.norm(misses))

    @cached_property
    def _uniform(self) -> tuple[Numbers, float]:
        return self.fit_one(np.ones(len(self.basis)))

    @cached_property
    def _inverse(self) -> Numbers:
        weights = np.ones(len(self.basis))
        weights[self._fixed] = BOUNDARY_WEIGHT
        lengths = np.linalg.norm(self.basis, axis=0) + 1e-300
        scaled = self.basis * weights[:, None] / lengths
        return np.asarray(np.linalg.pinv(scaled, rtol=1e-10) * weights / lengths[:, None])


@final
@attrs.frozen(eq=False)
class Spaces:
    """A `Space` for each leaf of a model, made when it is first asked for.

    Args:
        stiffness: A matrix like the operator, whose energy says which modes of a POD to keep.
        is_global: One POD of all runs, in place of the bases that the model predicts with.
        frees_mean: The mean joins the modes, as it must where states start far from it.
    """

    runs: KeptRuns
    unknowns: Unknowns
    stiffness: Any
    given_values: Any
    rank: int | None
    is_global: bool
    frees_mean: bool
    _made: dict[int, Space] = attrs.field(factory=dict, init=False)

    def __len__(self) -> int:
        parts = () if self.is_global else self.runs.emulator.submodels
        return int(np.prod([part.basis_count for part in parts]))

    def __getitem__(self, leaf: int) -> Space:
        if leaf not in self._made:
            self._made[leaf] = self._make(leaf)
        return self._made[leaf]

    def locate(self, table: Array) -> Indices:
        if self.is_global:
            return np.zeros(len(table), dtype=np.intp)
        return bases.locate(self.runs.emulator.submodels, table)

    def runs_of(self, leaf: int) -> Indices:
        """The kept runs that select a leaf, or all of them if none does."""
        own = np.flatnonzero(self.locate(self.runs.table) == leaf)
        return own if len(own) else np.arange(len(self.runs.table))

    def offsets(self, leaf: int) -> Numbers:
        """(p, k): weights of fields that vary as the runs do."""
        return self[leaf].fit(self._pod.modes if len(self._pod.modes) else self._pod.means).T

    @cached_property
    def values(self) -> Form:
        """The Dirichlet values, with constant terms."""
        form = self._given
        if not form.assemblers:
            return form
        if form.theta is not None:
            raise ValueError("Give values as one function, or as a pair with constant terms.")
        return self._expanded(form.terms[0])

    @cached_property
    def _given(self) -> Form:
        given = self._shared_values() if self.given_values is None else self.given_values
        return Form.of(given, "values", self.unknowns.on_boundary)

    def _make(self, leaf: int) -> Space:
        fixed, from_runs = self.unknowns.fixed, self.is_global or self.runs.frames > 1
        means, modes, spreads = self._from_runs(leaf) if from_runs else self._from_model(leaf)
        known = [self._extend(self._boundaries())]
        modes = modes / (np.linalg.norm(modes, axis=1, keepdims=True) + 1e-300)
        if holds_mean := not (from_runs or self.frees_mean):
            known.append(means - self._extend(means[:, fixed]))
        else:  # a large offset must not hide the part of the mean that the modes lack
            lengths = np.linalg.norm(means, axis=1)
            sizes = np.where(spreads > 0, np.minimum(spreads, lengths), lengths)
            modes = np.vstack([means / (sizes[:, None] + 1e-300), modes])
        modes -= self._extend(modes[:, fixed])
        orthonormal, triangle, _ = linalg.qr(modes.T, mode="economic", pivoting=True)
        orthonormal = orthonormal[:, abs(np.diag(triangle)) > NEGLIGIBLE]
        orthonormal[fixed] = 0
        basis = np.hstack([np.vstack(known).T, orthonormal])
        return Space(leaf, np.ascontiguousarray(basis), orthonormal.shape[1], holds_mean, fixed)

    def _boundaries(self) -> Numbers:
        """The terms of the values. A start may have others of the runs, as before a quench."""
        terms = np.array(self.values.terms)
        if not self.frees_mean:
            return terms
        others = _beyond(self._extensions[0], terms)
        return np.vstack([terms, others[np.linalg.norm(others, axis=1) > STRAY_VALUES]])

    def _from_runs(self, leaf: int) -> Sequence[Numbers]:
        pod = self._pod
        if len(self) > 1:
            pod = self.runs.pod(self.stiffness, self.runs_of(leaf), self.rank)
        return pod.means, pod.modes[: self.rank], pod.spreads

    def _from_model(self, leaf: int) -> Sequence[Numbers]:
        subspace = self.runs.emulator.subspace(leaf)
        flat = np.vstack([np.nan_to_num(subspace.mean), subspace.modes.T[: self.rank]])
        mean, modes = np.vsplit(self.runs.unflatten(flat), [1])
        return mean, modes, np.array([self.runs.scale])

    @cached_property
    def _pod(self) -> Pod:
        return self.runs.pod(self.stiffness, rank=self.rank)

    def _extend(self, boundary: Numbers) -> Numbers:
        """(k, fixed) -> (k, m): the least combination of snapshots with these boundary values.

        Extending by zero would leave a step one element wide, which no smooth mode can mend.
        """
        extended = np.zeros((len(boundary), self.unknowns.size), boundary.dtype)
        if boundary.any():
            directions, extensions = self._extensions
            extended += boundary @ directions.T @ extensions
        extended[:, self.unknowns.fixed] = boundary
        return extended

    @cached_property
    def _extensions(self) -> tuple[Array, Array]:
        """The principal boundary values of the snapshots, (k, fixed), and their extensions.

        Each takes a direction from the modes. So those are left out that are only rounding errors
        or the slack of a penalty: they are not prescribed, and tiny beside their extensions.
        """
        rows = np.vstack([self._pod.means, self._pod.modes])
        left, sizes, right = np.linalg.svd(rows[:, self.unknowns.fixed], full_matrices=False)
        used = sizes > NEGLIGIBLE * sizes.max(initial=0)
        directions, extensions = right[used], (left[:, used] / sizes[used]).T @ rows
        peaks = (abs(each).max(axis=1, initial=0) for each in (directions, extensions))
        used = np.divide(*peaks) > STRAY_VALUES
        if not self._given.assemblers:
            used |= np.linalg.norm(_beyond(directions, np.array(self._given.terms)), axis=1) < 0.5
        return directions[used], extensions[used]

    def _expanded(self, values: Assembler) -> Form:
        """A function of x, in the principal boundary values of the runs."""
        directions = self._extensions[0]
        if not len(directions):
            directions = np.zeros((1, len(self.unknowns.fixed)))

        def theta(x: Any, *time: float) -> Numbers:
            wanted = values(x, *time)
            found: Numbers = directions @ wanted
            if np.linalg.norm(found @ directions - wanted) > STRAY_VALUES * np.linalg.norm(wanted):
                raise NoSolutionError(
                    f"The Dirichlet values at {x} are no combination of those of the runs, which "
                    "is not supported. Add runs like this one, or give values=(terms, theta)."
                )
            return found

        return Form("values", list(directions), theta, values.is_timed)

    def _shared_values(self) -> Numbers:
        spread, fixed = self.runs.spread, self.unknowns.fixed
        if len(moving := fixed[spread[fixed] > NEGLIGIBLE * spread.max()]):
            raise ValueError(
                f"Unknown {moving[0]} is listed in `dirichlet`, but differs between the "
                "snapshots. Give their `values` as numbers or a function, or check the numbering."
            )
        return np.nan_to_num(self.runs.mean)


def _beyond(rows: Numbers, others: Numbers) -> Numbers:
    """The part of each row that is no combination of the others."""
    return np.asarray(rows - rows @ np.linalg.pinv(others) @ others)

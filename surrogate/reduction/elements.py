"""Nonlinear forces, element by element, and their hyper-reduction to a few weighted elements.

The weights are those of energy-conserving sampling and weighting (Farhat et al., 2014). They are
positive, so that a symmetric and definite tangent stays so.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, final

import attrs
import numpy as np
from scipy.optimize import nnls

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import eigenpairs
from surrogate.reduction.runs import as_given
from surrogate.reduction.spaces import Space, Spaces
from surrogate.runtime import blocks

CHUNK = 1 << 14  # elements in one call
CANDIDATES = 3000  # elements among which the few are chosen
MOST_CONDITIONS = 600  # and so the most that are chosen
MOST_STATES, FEWEST_STATES = 100, 40
DIFFERENCE = 1e-7  # of a state's size
TOLERANCES = 1e-7, 1e-3  # the least and the most, about a tenth of the basis's own error


@final
@attrs.frozen(eq=False)
class Elements:
    """N(x, u) = Σ_e function(x, u[dofs[e]], e), each added to its own unknowns."""

    dofs: Indices  # (E, k)
    function: Callable[[Any, Array, Indices], Any]
    size: int

    @classmethod
    def of(cls, given: Any, size: int) -> Self:
        if not (isinstance(given, tuple | list) and len(given) == 2 and callable(given[1])):
            raise ValueError(
                "Give nonlinear as a pair (dofs, function): the unknowns of each element, and "
                "function(x, u, elements), which returns the forces of those elements."
            )
        dofs = np.asarray(given[0])
        is_table = dofs.ndim == 2 and dofs.size and dofs.dtype.kind in "iu"
        if not is_table or dofs.min() < 0 or dofs.max() >= size or dofs.shape[1] > len(dofs):
            raise ValueError(
                f"The dofs of nonlinear have the shape {dofs.shape}. Give a row for each element, "
                f"of whole numbers from 0 to {size - 1}. In scikit-fem, that is element_dofs.T."
            )
        return cls(dofs.astype(np.intp), given[1], size)

    def __call__(self, x: Any, u: Array, elements: Indices) -> Sequence[Array]:
        """The forces, (e, k), and the tangents, (e, k, k), if the function gives them."""
        found = self.function(x, u, elements)
        parts = [np.asarray(each) for each in (found if isinstance(found, tuple) else [found])]
        wanted = [u.shape, (*u.shape, u.shape[1])]
        if [each.shape for each in parts] not in (wanted[:1], wanted):
            raise ValueError(
                f"nonlinear returned {' and '.join(str(each.shape) for each in parts)}. Return "
                f"the forces, {wanted[0]}, or a tuple of them and their tangents, {wanted[1]}."
            )
        if any(map(np.iscomplexobj, parts)):
            raise ValueError("Nonlinear problems that are complex are not supported.")
        return parts

    def forces(self, x: Any, field: Array) -> Array:
        """(E, k), of all elements."""
        numbers = (
            np.arange(part.start, part.stop) for part in blocks.ranges(len(self.dofs), CHUNK)
        )
        return np.vstack([self(x, field[self.dofs[each]], each)[0] for each in numbers])

    def assemble(self, forces: Array) -> Array:
        return np.bincount(self.dofs.ravel(), forces.ravel(), self.size).astype(float)


@final
@attrs.frozen(eq=False)
class Quadrature:
    """The forces on one space, from a few elements."""

    elements: Elements
    chosen: Indices  # (e,)
    trials: Array  # (e, k, p): the basis on them
    tests: Array  # (q, e k): the modes on them, times the weights
    starts: Array  # (n, p): the weights of the kept runs' last states
    places: Array  # (n, columns): their encoded inputs
    scale: float  # of the states' offsets from their mean

    @classmethod
    def train(cls, elements: Elements, spaces: Spaces, space: Space) -> Self:
        runs, own = spaces.runs, spaces.runs_of(space.leaf)
        weights, missed = [], 0.0
        for states in runs.states(own):
            weights.append(space.fit(states))
            missed += np.sum((states - weights[-1] @ space.basis.T) ** 2)
        fitted, scale = np.vstack(weights), runs.scale
        tolerance = np.clip(np.sqrt(missed / len(fitted)) / (10 * scale or 1), *TOLERANCES)
        rows, inputs = np.repeat(runs.table[own], runs.frames, axis=0), runs.emulator.inputs
        samples = [(as_given(inputs, row), w) for row, w in _samples(rows, fitted)]
        chosen, factors = _choose(elements, space, samples, tolerance)
        trials = space.basis[elements.dofs[chosen]]
        tests = (factors[:, None, None] * trials[..., space.known :]).reshape(-1, space.rank).T
        starts = fitted[runs.frames - 1 :: runs.frames]
        return cls(
            elements, chosen, trials, tests.copy(), starts, inputs.encode(runs.table[own]), scale
        )

    def __call__(self, x: Any, weights: Array) -> tuple[Array, Array]:
        """The reduced forces, (q,), and their derivative by the modes' weights, (q, q)."""
        rank = len(self.tests)
        u = (self.trials.reshape(-1, len(weights)) @ weights).reshape(self.trials.shape[:2])
        forces, *given = self.elements(x, u, self.chosen)
        tangents = given[0] if given else self._differences(x, u, forces)
        slopes = (tangents @ self.trials[..., len(weights) - rank :]).reshape(-1, rank)
        return self.tests @ forces.ravel(), self.tests @ slopes

    def nearest_run(self, place: Array) -> Array:
        """The weights of the run whose encoded inputs are nearest."""
        return np.asarray(self.starts[np.linalg.norm(self.places - place, axis=1).argmin()])

    def _differences(self, x: Any, u: Array, forces: Array) -> Array:
        """(e, k, k), from one call in which each element comes k times."""
        count, width = u.shape
        sizes = np.maximum(abs(u).max(axis=0), self.scale / np.sqrt(self.elements.size))
        steps = DIFFERENCE * np.where(sizes > 0, sizes, 1)
        shifted = (u[:, None] + np.diag(steps)).reshape(-1, width)
        moved = self.elements(x, shifted, np.repeat(self.chosen, width))[0]
        return np.asarray((moved.reshape(count, width, width) - forces[:, None]).mT / steps)


def _samples(rows: Array, weights: Array) -> Iterator[tuple[Array, Array]]:
    """States of the runs, and blends of two, which stand for the states that no run met."""
    rng = np.random.default_rng(0)
    for number in rng.permutation(len(rows))[: MOST_STATES // 2]:
        yield rows[number], weights[number]
    for _ in range(np.clip(len(rows), FEWEST_STATES, MOST_STATES) // 2):
        first, second = rng.integers(len(rows), size=2)
        yield rows[first], weights[first] + rng.uniform(0, 0.5) * (weights[second] - weights[first])


def _choose(
    elements: Elements, space: Space, samples: list[tuple[Any, Array]], tolerance: float
) -> tuple[Indices, Array]:
    """Elements and weights ξ ≥ 0 with Σ ξ_e Vᵀ N_e ≈ Vᵀ N at all samples.

    The sums run over the whole mesh. The candidates are drawn by their share of them, and the
    conditions are mixed at random into fewer, so that the rest does not depend on its size.
    """
    rng, count = np.random.default_rng(0), len(elements.dofs)
    reach = np.linalg.norm(space.modes, axis=1)[elements.dofs]
    sums, shares = [], np.zeros(count)
    for x, weights in samples:
        forces = elements.forces(x, space.basis @ weights)
        if not np.isfinite(forces).all():
            raise ValueError(f"nonlinear returned NaN or infinity near the run at {x}.")
        sums.append(elements.assemble(forces) @ space.modes)
        shares += np.vecdot(abs(forces), reach) ** 2
    active = np.flatnonzero(shares)
    if not len(active):
        return np.zeros(1, dtype=np.intp), np.ones(1)
    chances = np.sqrt(shares[active]) + np.sqrt(shares[active]).mean()
    candidates = rng.choice(active, min(CANDIDATES, len(active)), False, chances / chances.sum())
    candidates.sort()

    dofs = elements.dofs[candidates]
    basis, rows = space.basis[dofs], np.zeros((MOST_CONDITIONS, len(candidates) + 1))
    for (x, weights), whole in zip(samples, sums, strict=True):
        forces = elements(x, basis @ weights, candidates)[0]
        own = np.einsum("ek,ekq->qe", forces, basis[..., space.known :])
        rows += rng.standard_normal((len(rows), space.rank)) @ np.column_stack([own, whole])
    factors = _sparse_weights(rows[:, :-1], rows[:, -1], tolerance)
    return candidates[factors > 0], factors[factors > 0]


def _sparse_weights(matrix: Array, target: Array, tolerance: float) -> Array:
    """Non-negative least squares on more and more principal rows, each of which adds a weight."""
    lengths = np.linalg.norm(matrix, axis=0) + 1e-300
    matrix, size = matrix / lengths, np.linalg.norm(target) + 1e-300
    axes = eigenpairs(matrix @ matrix.T)[1]
    rows, goals = axes.T @ matrix, axes.T @ target / size
    tails = np.sqrt(np.cumsum(goals[::-1] ** 2))[::-1]
    count = max(int(np.sum(tails > tolerance)), 1)
    while True:
        weights = nnls(rows[:count], goals[:count], maxiter=30 * len(lengths))[0]
        if count == len(rows) or np.linalg.norm(rows @ weights - goals) <= tolerance:
            return np.asarray(weights * size / lengths)
        count = min(count + count // 3 + 1, len(rows))

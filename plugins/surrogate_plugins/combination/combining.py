"""Three ways from the normal equations on an index set to one vector of coefficients.

In a hierarchical basis, the partial problem of a grid is the sub-block of the terms at or below
its index, so the partial solutions and all their scalar products come from one matrix.
"""

from collections.abc import Callable, Sequence

import numpy as np

from surrogate import Array, Indices
from surrogate_plugins.combination.indices import (
    Index,
    Sizes,
    classical_coefficients,
    closure,
    indices_of,
)
from surrogate_plugins.combination.moments import solve


def joint(system: Array, right: Array, terms: Indices, sizes: Sizes) -> Array:
    """(p, p) and (p, m) -> (p, m): the minimum over the sum of all the grids' spaces."""
    return solve(system, right)


def classical(system: Array, right: Array, terms: Indices, sizes: Sizes) -> Array:
    """The partial solutions, added up by inclusion and exclusion (Garcke's equation 7)."""
    owners = indices_of(terms, sizes)
    signs = {grid: c for grid, c in classical_coefficients(closure(owners)).items() if c}
    combined: Array = partial_solutions(system, right, owners, list(signs)) @ [*signs.values()]
    return combined


def opticom(system: Array, right: Array, terms: Indices, sizes: Sizes) -> Array:
    """The partial solutions, with the coefficients that minimise the functional (equation 9)."""
    owners = indices_of(terms, sizes)
    partials = partial_solutions(system, right, owners, closure(owners))
    combined = np.empty_like(right)
    for output in range(right.shape[1]):
        # Partial solutions are nearly parallel, so we solve in an orthonormal basis of their span.
        span, lengths, _ = np.linalg.svd(partials[:, output], full_matrices=False)
        span = span[:, lengths >= 1e-13 * lengths[0]]
        combined[:, output] = span @ solve(span.T @ system @ span, span.T @ right[:, output])
    return combined


def partial_solutions(
    system: Array, right: Array, owners: Sequence[Index], grids: Sequence[Index]
) -> Array:
    """(p, m, len(grids)), given the index that owns each term."""
    members: dict[Index, list[int]] = {}
    for term, owner in enumerate(owners):
        members.setdefault(owner, []).append(term)
    solutions = np.zeros((*right.shape, len(grids)))
    for place, grid in enumerate(grids):
        block = [term for index in closure([grid]) for term in members.get(index, ())]
        solutions[block, :, place] = solve(system[np.ix_(block, block)], right[block])
    return solutions


COMBINATIONS: dict[str, Callable[[Array, Array, Indices, Sizes], Array]] = {
    "joint": joint,
    "opticom": opticom,
    "classical": classical,
}

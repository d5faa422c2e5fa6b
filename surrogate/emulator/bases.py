"""Linear bases of all the outputs, put together from those of the submodels."""

from collections.abc import Sequence

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Subspace
from surrogate.emulator.part import Part


def locate(submodels: Sequence[Part], table: Array) -> Indices:
    """(n,): one number for each combination of the submodels' bases."""
    numbers = np.zeros(len(table), dtype=np.intp)
    for submodel in submodels:
        numbers = numbers * submodel.basis_count + submodel.locate(table)
    return numbers


def subspace(submodels: Sequence[Part], number: int, size: int) -> Subspace:
    """The direct sum of their bases, with the first mode of each first, and so on."""
    numbers = np.unravel_index(number, [submodel.basis_count for submodel in submodels])
    parts = [submodel.subspace(int(n)) for submodel, n in zip(submodels, numbers, strict=True)]
    if len(parts[0].mean) == size:
        return parts[0]
    ranks = [part.modes.shape[1] for part in parts]
    places = np.argsort(np.argsort(np.concatenate(list(map(np.arange, ranks))), kind="stable"))
    mean, modes = np.full(size, np.nan), np.zeros((size, sum(ranks)))
    own_places = np.split(places, np.cumsum(ranks)[:-1])
    for submodel, part, own in zip(submodels, parts, own_places, strict=True):
        mean[submodel.columns], modes[np.ix_(submodel.columns, own)] = part.mean, part.modes
    return Subspace(mean, modes)


def project(submodel: Part, table: Array, y: Array) -> Array:
    """The nearest point of each row's basis, in the user's inner product. Gaps are left out."""
    located, projected = submodel.locate(table), np.empty_like(y)
    matrix = submodel.decoder.codec.matrix
    for number in np.unique(located):
        rows, basis = np.flatnonzero(located == number), submodel.subspace(number)
        offsets = y[rows] - basis.mean
        coordinates = offsets @ (basis.modes if matrix is None else matrix @ basis.modes)
        for row in np.flatnonzero(~np.isfinite(offsets).all(axis=1)):
            known = np.isfinite(offsets[row])
            coordinates[row] = np.linalg.lstsq(basis.modes[known], offsets[row, known])[0]
        projected[rows] = coordinates @ basis.modes.T + basis.mean
    return projected

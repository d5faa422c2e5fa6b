"""Sobol indices by quasi-Monte Carlo, with bounds that include the model's own error."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator import Emulator
from surrogate.emulator.peaks import with_quick_peaks
from surrogate.emulator.predictions import Predictions
from surrogate.encoding.modes import ALL
from surrogate.runtime import blocks
from surrogate.uncertainty.distributions import Distributions, warn_if_untested

PREDICTIONS, DECODED_VALUES = 1 << 18, 1 << 31
LOG2_POINTS = 10, 14  # the fewest and the most
SCREENED_TOGETHER, DECODED_TOGETHER = 16, 6  # sets of inputs
ERROR_POINTS, ERROR_VALUES = 256, 1 << 22


@final
@attrs.frozen(eq=False)
class Sobol:
    """Shares of the variance: `first` from an input alone, `total` with its interactions.

    The intervals hold the true function's indices, given the model's error and that of sampling.
    """

    names: tuple[str, ...]
    first: Array  # (d,), over all outputs, each weighted by its variance
    total: Array  # (d,)
    first_by_output: Array  # (*shape, d)
    total_by_output: Array  # (*shape, d)
    first_interval: Array  # (2, d): the lower and the upper bounds
    total_interval: Array  # (2, d)
    first_interval_by_output: Array  # (2, *shape, d)
    total_interval_by_output: Array  # (2, *shape, d)


def sobol_indices(
    emulator: Emulator, inputs: Any = None, seed: int = 0, n_jobs: int | None = -1
) -> Sobol:
    width = len(emulator.inputs.names)
    distributions = Distributions.of(emulator.inputs, inputs)
    emulator = with_quick_peaks(emulator, distributions.draw(8, seed)[0])
    a, b = distributions.draw(log2_points(emulator, width), seed, copies=2)
    warn_if_untested(emulator, a, "sobol")
    parts = variance_parts(emulator, a, b, np.arange(width)[:, None].tolist(), n_jobs)
    errors = squared_errors(emulator, a, n_jobs)
    flat = np.column_stack([*parts, errors])
    flat = flat.reshape(-1, 2, flat.shape[1]).sum(axis=1) if emulator.outputs.is_complex else flat

    def indices(rows: Array, shape: tuple[int, ...]) -> list[Array]:
        found = indices_with_bounds(rows, len(a))
        return [each.reshape(*shape, width) for each in found[:2]] + [
            each.reshape(2, *shape, width) for each in found[2:]
        ]

    overall, each = indices(np.nansum(flat, axis=0), ()), indices(flat, emulator.outputs.shape)
    return Sobol(emulator.inputs.names, *overall[:2], *each[:2], *overall[2:], *each[2:])


def indices_with_bounds(rows: Array, points: int) -> list[Array]:
    """First-order and total indices, (..., k), and the bounds of each, (2, ..., k).

    A row holds the `variance_parts` side by side, and last the squared error.
    """
    variance, count = rows[..., :1], rows.shape[-1] // 2 - 1
    flat = np.where(np.isnan(rows[..., 1:]), np.nan, 0.0)
    flat[..., -1] += rows[..., -1] > 0  # a flat model with any error says nothing of the indices
    shares = np.divide(rows[..., 1:], variance, out=flat, where=variance > 0)
    total = shares[..., count:-1].clip(0, 1)
    first, sampling = shares[..., :count].clip(0, total), 2 * np.sqrt(total / points)
    bounds = (_bounds(each, np.sqrt(shares[..., -1:]), sampling) for each in (first, total))
    return [first, total, *bounds]


def log2_points(emulator: Emulator, sets: int) -> int:
    """Fewer for many sets of inputs, and for a wide field that has to be decoded."""
    decoded = sum(each.cost * len(each.columns) for each in emulator.submodels)
    affordable = np.log2(DECODED_VALUES / (sets + 2) / (decoded + 1))
    return int(min(np.clip(np.log2(PREDICTIONS / (sets + 2)), *LOG2_POINTS), max(affordable, 8)))


def variance_parts(
    emulator: Emulator,
    a: Array,
    b: Array,
    sets: list[list[int]],
    n_jobs: int | None = -1,
    columns: Any = ALL,
) -> tuple[Array, Array, Array]:
    """Each flat output's variance, (m,), and the parts of it due to each set of inputs, (m, k).

    With f_i at `a`, but for the set's inputs from `b`, the first-order part is Saltelli's (2010)
    mean of f_b (f_i − f_a), and the total one Jansen's mean of (f_i − f_a)² / 2.
    """
    at_a, at_b = emulator.at(a, n_jobs), emulator.at(b, n_jobs)

    (variance,) = at_a.mean_products(_deviations, at_b, columns=columns)
    rounding = 1e-24 * emulator.std[columns] ** 2 + 1e-30 * emulator.mean[columns] ** 2
    variance[variance < rounding] = 0
    first, total = np.zeros((2, len(variance), len(sets)))
    mixtures = _mixtures(emulator, at_a, b, sets, n_jobs)
    while some := dict(islice(mixtures, DECODED_TOGETHER)):
        products = at_a.mean_products(_changes, at_b, *some.values(), columns=columns)
        first[:, list(some)], total[:, list(some)] = products[::2].T, products[1::2].T / 2
    return variance, first, total


def _deviations(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    both = np.vstack([a, b])
    both -= both.mean(axis=0)
    yield both, both


def _changes(a: Array, b: Array, *mixed: Array) -> Iterator[tuple[Array, Array]]:
    centred = b - b.mean(axis=0)
    for change in (each - a for each in mixed):
        yield from ((change, centred), (change, change))


def _mixtures(
    emulator: Emulator, at_a: Predictions, b: Array, sets: list[list[int]], n_jobs: int | None
) -> Iterator[tuple[int, Predictions]]:
    """Each set's number, and the predictions with its inputs from `b`. Idle ones are skipped."""

    def mixed(columns: list[int]) -> Predictions:
        table = at_a.table.copy()
        table[:, columns] = b[:, columns]
        return emulator.at(table, n_jobs)

    def matters(group: slice) -> bool:
        moved = mixed([column for each in sets[group] for column in each])
        pairs = zip(moved.evaluations, at_a.evaluations, strict=True)
        return any(u.differs_from(v) for u, v in pairs)

    is_varied = (at_a.table != b).any(axis=0)
    for group in blocks.ranges(len(sets), SCREENED_TOGETHER):
        if len(sets) <= SCREENED_TOGETHER or matters(group):
            varied = (n for n in range(len(sets))[group] if is_varied[sets[n]].any())
            yield from ((number, mixed(sets[number])) for number in varied)


def squared_errors(
    emulator: Emulator, table: Array, n_jobs: int | None = -1, columns: Any = ALL
) -> Array:
    """(m,): the mean squared half-width of the 90% intervals, as a bound on the squared error."""
    rmse, coverage = emulator.rmse[columns], min(emulator.highest_coverage, 0.9)
    if not coverage:
        return np.full(len(rmse), np.inf)
    wanted = np.arange(emulator.outputs.size)[columns]
    work = sum(max(p.cost, 1) * np.isin(p.columns, wanted).sum() for p in emulator.submodels)
    count = int(np.clip(ERROR_VALUES // max(work, 1), 16, ERROR_POINTS))
    low, high = emulator.at(table[:count], n_jobs).interval(coverage, columns)
    squares: Array = np.maximum(np.mean((high - low) ** 2, axis=0) / 4, rmse**2)
    return squares


def _bounds(indices: Array, error: Array, sampling: Array) -> Array:
    """An index is sin² θ, for the angle θ of the function to a subspace of L².

    A relative `error` ε turns the function, and so θ, by at most arcsin ε.
    """
    turn, angles = np.arcsin(np.minimum(error, 1)), np.arcsin(np.sqrt(indices))
    low, high = (np.sin(np.clip(angles + sign * turn, 0, np.pi / 2)) ** 2 for sign in (-1, 1))
    return np.array([low - sampling, high + sampling]).clip(0, 1)

"""Where the runs are not: shapes that the outputs could have without any run showing it.

A held-out run lies where the other runs do, so its residual is blind to any function that
vanishes at them all: x (1 − x) on a two-level design, x₁ x₂ on a one-at-a-time design, or
1 − Σ x on shares. In the design of experiments these are *aliases* of zero. They are found as
eigenvectors of the Gram matrix of Legendre polynomials, which is the identity for runs that fill
the box, and their size at a query says how unlike the validated runs it is.
"""

import math
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain, combinations_with_replacement, groupby, islice
from typing import Self, final

import attrs
import numpy as np
from numpy.polynomial.legendre import legvander

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.numerics import leave_one_out
from surrogate.encoding.inputs import InputCodec
from surrogate.runtime import blocks
from surrogate.storage.flatten import stored_as
from surrogate.validation.marginals import Marginals

GRAM_ROWS = 500
MOST_LEVERAGE = 0.8  # or one remote run, as at an optimiser's start, would vouch for all between
MOST_PAIRS, MOST_TERMS = 300, 130
# What a term of degree 1, 2, 3, ... is taken to hold, in standard deviations of the runs' outputs
AMPLITUDES = 2.0, 0.48, *(0.15 * 0.4**higher for higher in range(8))
SMALL = 1e-2  # of the least eigenvalue of a random design
RANDOM_DESIGNS, SIGMAS = 24, 8
ROUNDING = 1e-13


@stored_as("aliases")
@final
@attrs.frozen(eq=False)
class Aliases:
    """For each of v sets of s inputs, k polynomials that nearly vanish at the runs."""

    inputs: Indices  # (v, s)
    degree: int
    coefficients: Array  # (v, terms, k), scaled so that the sum of squares has a mean of 1
    at_runs: Array  # (v,): a little above that sum's greatest value at the runs
    amplitude: float

    def squares(self, u: Array) -> Array:
        """(n, d) in the unit box -> (v, n): the sums of squares."""
        values = _basis(u[:, self.inputs].swapaxes(0, 1), self.degree) @ self.coefficients
        squares: Array = np.vecdot(values, values)
        return squares

    def __call__(self, u: Array) -> Array:
        """(v, n): what each set could add to an output, in its standard deviations."""
        parts = blocks.ranges(len(u), blocks.BLOCK_VALUES // self.coefficients[..., 0].size)
        squares = np.hstack([self.squares(u[part]) for part in parts or [slice(0)]])
        sizes: Array = self.amplitude * np.sqrt(np.maximum(squares - self.at_runs[:, None], 0))
        return sizes


@stored_as("unseen_levels")
@final
@attrs.frozen(eq=False)
class UnseenLevels:
    """Levels of a category that no run has. Their indicators are aliases of unknown size."""

    inputs: Indices  # (1, 1): the coordinate that holds the level's number
    levels: Indices

    def __call__(self, u: Array) -> Array:
        """(1, n)."""
        return np.where(np.isin(u[:, self.inputs[0]].T, self.levels), np.inf, 0.0)


@stored_as("region")
@final
@attrs.frozen(eq=False)
class Region:
    """The part of the input space in which a model was validated."""

    box: InputCodec
    marginals: Marginals
    aliases: tuple[Aliases | UnseenLevels, ...]
    growth: float = 4.0  # of an interval, per width of the box outside it
    ceiling: float = 3.0  # of `untested`

    @classmethod
    def fit(cls, box: InputCodec, table: Array, runs: int) -> Self:
        """From the rows, which belong to that many distinct `runs`."""
        region = cls(box, Marginals.fit(box, table[:GRAM_ROWS]), ())
        unseen = tuple(_unseen_levels(box, table)) if len(table) >= runs else ()
        u, runs = region._coordinates(table[:GRAM_ROWS]), min(runs, GRAM_ROWS)
        found = (_aliases(u, sets, degree, runs) for sets, degree in _input_sets(box))
        return attrs.evolve(region, aliases=(*chain.from_iterable(found), *unseen))

    def untested(self, table: Array) -> Array:
        """(n,): the error that validation could have missed, in the outputs' deviations."""
        if not self.aliases:
            return np.zeros(len(table))
        u = self._coordinates(table)
        sizes: Array = np.max([aliases(u).max(axis=0) for aliases in self.aliases], axis=0)
        return np.minimum(sizes, self.ceiling)

    def widening(self, table: Array) -> Array:
        """(n,): (1 + growth × t)², at a distance t outside the box."""
        factors: Array = (1 + self.growth * self.box.outside(table)) ** 2
        return factors

    @cached_property
    def probes(self) -> Array:
        """(k, d): a table of random points of the box."""
        box, u = self.box, np.random.default_rng(0).random((256, len(self.box.names)))
        table = self.marginals.from_unit(u)
        counts = np.array([len(labels or ()) for labels in box.categories])
        return np.where(counts > 0, np.floor(u * counts), table)

    @property
    def unseen(self) -> list[str]:
        """The levels that no run has, each as name=label."""
        box, found = self.box, (each for each in self.aliases if isinstance(each, UnseenLevels))
        return [
            box.column_names[column]
            for each in found
            for column in np.flatnonzero(box.origin == each.inputs.item() % len(box.names))[
                each.levels
            ]
        ]

    def causes(self, probes: Array, least: float) -> Iterator[tuple[str, ...]]:
        """The sets of inputs whose aliases reach `least` at many probes, the smallest first."""
        named: set[int] = set()
        for aliases in (each for each in self.aliases if isinstance(each, Aliases)):
            matters = np.mean(aliases(self._coordinates(probes)) > least, axis=1) > 0.1
            inputs = aliases.inputs[matters] % len(self.box.names)
            sets = [each for each in inputs.tolist() if named.isdisjoint(each)]
            yield from (tuple(self.box.names[number] for number in each) for each in sets)
            named.update(*sets)

    def suggestions(self, probes: Array, count: int) -> Array:
        """(count, d): the probes that would test most, far from each other."""
        gains, u, chosen = self.untested(probes), self.marginals.to_unit(probes), []
        for _ in range(count):
            chosen.append(int(gains.argmax()))
            gains = gains * np.abs(u - u[chosen[-1]]).mean(axis=1)
        return probes[chosen]

    def _coordinates(self, table: Array) -> Array:
        """(n, 3 d): the inputs in the unit box by their marginals, in proportion, and as given."""
        proportional = (table - self.box.low) * self.box.gain
        return np.hstack([self.marginals.to_unit(table), proportional, table])


def _unseen_levels(box: InputCodec, table: Array) -> Iterator[UnseenLevels]:
    for number, labels in enumerate(box.categories):
        if labels and len(levels := np.setdiff1d(np.arange(len(labels)), table[:, number])):
            yield UnseenLevels(np.array([[number + 2 * len(box.names)]]), levels)


def _input_sets(box: InputCodec) -> Iterator[tuple[Indices, int]]:
    """Sets of coordinates, (v, s), and the highest degree to try in them."""
    inputs = np.flatnonzero(box.gain)
    count = len(inputs)
    pairs = ((i, i + lag) for lag in range(1, count) for i in range(count - lag))
    if count > 0:
        yield inputs[:, None], 10
    if count > 1:
        yield inputs[np.array(list(islice(pairs, MOST_PAIRS)))], 4
        yield inputs[None] + len(box.names), 1  # shares sum to 1 only in their own units
    if count > 2:
        yield inputs[None], 3


def _aliases(u: Array, sets: Indices, highest: int, runs: int) -> Iterator[Aliases]:
    """Of each set, those of the lowest degree. Higher ones are mostly their multiples."""
    size = sets.shape[1]
    terms = {q: math.comb(size + q, q) for q in range(1, highest + 1)}
    terms = {q: count for q, count in terms.items() if count < min(runs, MOST_TERMS)}
    if not terms:
        return
    grams = _grams(u[:, sets].swapaxes(0, 1), max(terms))
    for degree, count in terms.items():
        if not (np.linalg.eigvalsh(grams[:, :count, :count]) < SMALL).any():
            continue
        values, vectors = np.linalg.eigh(grams[:, :count, :count])
        small = values < _chance_levels(runs, size, max(terms))[degree - 1]
        if (found := small.any(axis=1)).any():
            spectrum = values[found], vectors[found], small[found]
            yield from _confirmed(u, sets[found], degree, *spectrum)
            sets, grams = sets[~found], grams[~found]


def _confirmed(
    u: Array, sets: Indices, degree: int, values: Array, vectors: Array, small: Mask
) -> Iterator[Aliases]:
    """Aliases count only beyond the size that they have at runs which did not help to find them.

    That is g(xᵢ) / (1 − hᵢᵢ), with the leverage h of a regression on the other eigenvectors.
    """
    projected = _basis(u[:, sets].swapaxes(0, 1), degree) @ vectors
    leverage = projected**2 @ (~small / np.maximum(values, ROUNDING))[..., None] / len(u)
    shares = small / small.sum(axis=1, keepdims=True)
    sizes = np.sqrt(projected**2 @ shares[..., None])
    held_out = leave_one_out(sizes.ravel(), leverage.ravel().clip(max=MOST_LEVERAGE)).reshape(
        len(sets), -1
    )
    at_runs = held_out.max(axis=1) ** 2 + ROUNDING
    if (kept := at_runs < 1).any():
        coefficients = (vectors * np.sqrt(shares)[:, None])[kept][..., small[kept].any(axis=0)]
        yield Aliases(sets[kept], degree, coefficients, 2 * at_runs[kept], AMPLITUDES[degree - 1])


@cache
def _chance_levels(runs: int, size: int, degree: int) -> Array:
    """For each degree, an eigenvalue that a random design of as many runs stays well above."""
    u = np.random.default_rng(0).random((RANDOM_DESIGNS, runs, size))
    grams = _grams((u - u.min(axis=1, keepdims=True)) / np.ptp(u, axis=1, keepdims=True), degree)
    counts = (math.comb(size + q, q) for q in range(1, degree + 1))
    least = np.array([np.linalg.eigvalsh(grams[:, :count, :count])[:, 0] for count in counts])
    logs = np.log(np.maximum(least, 1e-300))
    levels = np.exp(logs.mean(axis=1) - np.maximum(SIGMAS * logs.std(axis=1), -np.log(SMALL)))
    return np.where(levels > ROUNDING, levels, -np.inf)


def _grams(u: Array, degree: int) -> Array:
    """(v, n, s) -> (v, terms, terms)."""
    parts = blocks.ranges(len(u), 64)
    values = (_basis(u[part], degree) for part in parts)
    return np.concatenate([basis.mT @ basis / u.shape[1] for basis in values])


def _basis(u: Array, degree: int) -> Array:
    """(..., s) -> (..., terms): orthonormal Legendre products, by rising total degree."""
    single = legvander(2 * u - 1, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)
    single = single.reshape(*u.shape[:-1], u.shape[-1] * (degree + 1))
    first, *others = _factors(u.shape[-1], degree)
    return math.prod((single[..., factor] for factor in others), start=single[..., first])


@cache
def _factors(size: int, degree: int) -> Indices:
    """(factors, terms): places in a table of each input's polynomials, whose first entry is 1."""
    terms = [c for q in range(degree + 1) for c in combinations_with_replacement(range(size), q)]
    factors = np.zeros((min(size, degree), len(terms)), dtype=np.intp)
    for column, term in enumerate(terms):
        for row, (number, repeats) in enumerate(groupby(term)):
            factors[row, column] = number * (degree + 1) + len(list(repeats))
    return factors

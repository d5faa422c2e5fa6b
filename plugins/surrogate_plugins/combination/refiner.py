"""The settings, and the loop: grow the index sets, then the rows, until validation stops it."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, final

import attrs
import numpy as np

from surrogate import (
    FOLDS,
    Array,
    Context,
    Fit,
    Refiner,
    Samples,
    at_least,
    beats,
    one_of,
)
from surrogate_plugins.combination.assembly import Assembly
from surrogate_plugins.combination.combining import COMBINATIONS
from surrogate_plugins.combination.hierarchies import FAMILIES, Hierarchies
from surrogate_plugins.combination.indices import Limits, Term, terms_of
from surrogate_plugins.combination.moments import RESOLUTIONS
from surrogate_plugins.combination.penalties import Relevance, Smoothness
from surrogate_plugins.combination.search import AdaptiveAlgorithm, Search, map_folds
from surrogate_plugins.combination.state import GridState

FEW_ROWS, FEW_RUNS = 2500, 50  # up to either, every fold gets a search of its own
PATIENT_ROWS = 500  # so few can hide the gain of a round, so a search ends after two that fail
GROWTH = 4  # of the subsample
CHEAP, COSTLY = 2e8, 1e13  # rows times the square of the terms
LARGEST_GRID = 4000  # unknowns: the folds' Gram matrices then take about 1 GB


def _as_groups(groups: Iterable[Iterable[int]] | None) -> tuple[tuple[int, ...], ...] | None:
    if groups is None:
        return None
    try:
        listed = [tuple(group) for group in groups]
    except TypeError:
        listed = [(-1,)]
    if not all(isinstance(n, Integral) and int(n) >= 0 for group in listed for n in group):
        raise ValueError(
            f"Got interactions={groups!r}. Give groups of input numbers, counted from 0, "
            "such as [(0, 1), (2, 3, 4)]."
        )
    return tuple(tuple(map(int, group)) for group in listed)


def _check_penalty(component: Any, field: Any, value: object) -> None:
    check = one_of("auto", "gradient") if isinstance(value, str) else at_least(0)
    check(component, field, value)


@final
@attrs.frozen
class CombinationRefiner(Refiner[GridState]):
    """Garcke's dimension-adaptive sparse grid combination technique.

    Attributes:
        basis: The hierarchy of each input: "hat" (the paper's), cubic "spline", "legendre", or
            "auto", which is polynomials up to degree 5 followed by cubic splines.
        combine: "joint" solves in the sum of the grids' spaces; "opticom" and "classical" add
            up the solutions on the single grids.
        penalty: "gradient" is the paper's, with its λ tuned; a number fixes that λ. "auto" learns
            a weight for each term where `combine` is "joint", and is "gradient" otherwise.
        level: Use the regular sparse grid whose sums of (l + 1) are at most this, unadapted.
        max_order: The most inputs in one interaction.
        interactions: Groups of input numbers, from 0. Inputs interact only within a group.
        look_ahead: Also try indices whose backward neighbours are not all in the old set.
        tolerance: The share by which a round must lower the held-out error. By default it grows
            with the cost of a round.
    """

    basis: str = attrs.field(default="auto", validator=one_of(*FAMILIES))
    combine: str = attrs.field(default="joint", validator=one_of(*COMBINATIONS))
    penalty: str | float = attrs.field(default="auto", validator=_check_penalty)
    level: int | None = attrs.field(default=None, validator=at_least(0, whole=True, optional=True))
    max_order: int | None = attrs.field(
        default=None, validator=at_least(1, whole=True, optional=True)
    )
    interactions: tuple[tuple[int, ...], ...] | None = attrs.field(
        default=None, converter=_as_groups
    )
    look_ahead: bool = attrs.field(default=True, validator=one_of(True, False))
    tolerance: float | None = attrs.field(default=None, validator=at_least(1e-6, optional=True))

    def start(self, samples: Samples, context: Context) -> GridState:
        hierarchies, rows = Hierarchies.fit(self.basis, samples.x), len(samples)
        terms = self._first_terms(self.algorithm(hierarchies, samples))
        first = Search.of(terms, samples.y.shape[1])
        few = rows <= FEW_ROWS or len(np.unique(samples.runs[:FEW_ROWS])) <= FEW_RUNS
        searches = (first,) * (FOLDS if few else 1)
        while rows > 2 * FEW_ROWS and self.level is None:
            rows = -(-rows // GROWTH)
        return GridState(hierarchies, rows, searches)

    def step(self, state: GridState, samples: Samples, context: Context) -> GridState | None:
        if self.level is not None or np.ptp(samples.folds) == 0:
            return None
        if state.unexplained <= max(context.tolerance**2, RESOLUTIONS[np.float64]):
            return None
        if state.stalled:
            if state.rows == len(samples):
                return None
            state = state.on(min(GROWTH * state.rows, len(samples)))
        return self._round(state, samples, context)

    def finish(self, state: GridState, samples: Samples, context: Context) -> Fit:
        algorithm = self.algorithm(state.hierarchies, samples)
        samples, mean = _standardise(samples)
        algorithm = state.adapt(algorithm, samples.head(state.rows), context)
        assembly = Assembly.of(state.searches, algorithm, self.combine)
        if self.level is not None:
            return assembly.fit(samples, mean, False, context)
        fit, squares = assembly.fit(samples, mean, True, context), np.sum(samples.y**2, axis=1)
        gain = 2 / (samples.weights.sum() + 2)  # Akaike's price of one more parameter
        if beats(fit.squared_errors(), squares, samples.weights, gain=gain, sigmas=0):
            return fit
        constant = Assembly.of([Search.of([()], len(mean))], algorithm, self.combine)
        return constant.fit(samples, mean, False, context)

    def algorithm(self, hierarchies: Hierarchies, samples: Samples) -> AdaptiveAlgorithm:
        """The algorithm with these settings, for these columns."""
        origin, groups = samples.layout.origin, None
        if self.interactions is not None:
            if unknown := [n for group in self.interactions for n in group if n > origin.max()]:
                raise ValueError(
                    f"Got input {unknown[0]} in interactions, but the inputs are numbered from 0 "
                    f"to {origin.max()}."
                )
            groups = np.array([np.isin(origin, group) for group in (*self.interactions, ())])
        limits = Limits(hierarchies.finest, origin, self.max_order or len(origin), groups)
        strength = None if isinstance(self.penalty, str) else self.penalty
        learned = self.penalty == "auto" and self.combine == "joint"
        penalty = Relevance() if learned else Smoothness(hierarchies, strength)
        return AdaptiveAlgorithm(
            hierarchies, limits, penalty, self.look_ahead, samples.observations
        )

    def _round(self, state: GridState, samples: Samples, context: Context) -> GridState:
        head = _standardise(samples.head(state.rows))[0]
        algorithm = state.adapt(self.algorithm(state.hierarchies, samples), head, context)

        def refine(fold: int) -> Search:
            training = head.take((head.folds != fold).nonzero()[0])
            return algorithm.refine(state.searches[fold], training, context.child(fold))

        before = state.validated(head, context) if state.error is None else state
        searches = map_folds(refine, len(state.searches), state.cost, context)
        after = attrs.evolve(state, searches=tuple(searches)).validated(head, context)
        gain = 1 - (after.error or 0) / before.error if before.error else 0
        # Smaller gains are lost in the scatter of the held-out rows, or are not worth their cost.
        tolerance = self.tolerance or max(0.5 / state.rows**0.5, (after.cost / COSTLY) ** 0.5)
        if gain < -tolerance:
            return attrs.evolve(before, stalled=True)
        # The first indices that all the rows reveal may be weak ones, whose neighbours pay. And
        # among dependent inputs, one screening may miss.
        is_first = state.error is None and state.rows == len(samples) and after.cost < CHEAP
        is_open = after.cost > 1.5 * before.cost or searches[0].cancels(head)
        pays = gain >= tolerance or (is_first and is_open)
        is_forgiven = state.paid and len(samples) <= PATIENT_ROWS
        return attrs.evolve(after, paid=pays, stalled=not (pays or is_forgiven))

    def _first_terms(self, algorithm: AdaptiveAlgorithm) -> list[Term]:
        terms: list[Term] = []
        for index in algorithm.limits.regular(self.level or 0):
            terms += terms_of(index, algorithm.hierarchies.sizes)
            if len(terms) > LARGEST_GRID:
                raise ValueError(
                    f"Got level={self.level}, a grid of over {LARGEST_GRID} unknowns, whose Gram "
                    "matrices would take too much memory. Lower level or max_order, or leave "
                    "level out to refine adaptively."
                )
        return terms


def _standardise(samples: Samples) -> tuple[Samples, Array]:
    """The rows with y centred and weights that add up to their effective number; and the mean."""
    largest = samples.weights.max()
    relative = samples.weights / largest
    mean = relative @ samples.y / relative.sum()
    scale = relative.sum() / (relative @ relative)

    def change(rows: Samples) -> Samples:
        return rows.replace(
            y=rows.y - mean, gradients=rows.gradients, weights=rows.weights / largest * scale
        )

    return samples.transform(change), mean

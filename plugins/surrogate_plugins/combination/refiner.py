"""The settings, and the loop: grow the index sets, then the rows, until validation stops it."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, final

import attrs
import numpy as np

from surrogate import FOLDS, Array, Context, Fit, Refiner, Samples, at_least, one_of
from surrogate_plugins.combination.assembly import assemble, spread_out
from surrogate_plugins.combination.combining import COMBINATIONS
from surrogate_plugins.combination.hierarchies import FAMILIES, Hierarchies
from surrogate_plugins.combination.indices import Limits, Term, terms_of
from surrogate_plugins.combination.penalties import Relevance, Smoothness
from surrogate_plugins.combination.search import Rules, Search

FEW_ROWS = 2500  # up to here, every fold gets a search of its own
GROWTH = 4  # of the subsample
ROWS_PER_TERM = 8  # with fewer, the subsample grows
LARGEST_GRID = 4000  # unknowns: the folds' Gram matrices then take about 1 GB
EVIDENCE = 4  # the rows' worth of squared error by which a model must beat the mean
PATIENCE = 2


@final
@attrs.frozen(eq=False)
class Progress:
    """The state between two rounds."""

    hierarchies: Hierarchies
    rows: int  # in the subsample
    searches: tuple[Search, ...]  # the one at place f holds out fold f
    best: tuple[Search, ...]
    error: float = np.inf  # of the best, on the subsample's held-out rows
    stalls: int = 0  # rounds since that error last fell by the tolerance


def _as_groups(groups: Iterable[Iterable[int]] | None) -> tuple[tuple[int, ...], ...] | None:
    if groups is None:
        return None
    listed = [tuple(group) if isinstance(group, Iterable) else (None,) for group in groups]
    if not all(isinstance(n, Integral) and int(n) >= 0 for group in listed for n in group):
        raise ValueError(
            f"Got interactions={groups!r}. Give groups of input numbers, counted from 0, "
            "such as [(0, 1), (2, 3, 4)]."
        )
    return tuple(tuple(int(n or 0) for n in group) for group in listed)


def _check_penalty(component: Any, field: Any, value: object) -> None:
    check = one_of("auto", "gradient") if isinstance(value, str) else at_least(0)
    check(component, field, value)


@final
@attrs.frozen
class CombinationRefiner(Refiner[Progress]):
    """Garcke's dimension-adaptive sparse grid combination technique.

    Attributes:
        basis: The hierarchy of each input: "hat" (the paper's), cubic "spline", "legendre", or
            "auto", which is polynomials followed by splines.
        combine: "joint" solves in the sum of the grids' spaces; "opticom" and "classical" add
            up the solutions on the single grids.
        penalty: "gradient" is the paper's, with its λ tuned; a number fixes that λ. "auto" learns
            a weight for each term where `combine` is "joint", and is "gradient" otherwise.
        level: Use the regular sparse grid whose sums of (l + 1) are at most this, unadapted.
        max_order: The most inputs in one interaction.
        interactions: Groups of input numbers, from 0. Inputs interact only within a group.
        look_ahead: Also try indices whose backward neighbours are not all in the old set.
        tolerance: The share by which a round must lower the held-out squared error.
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
    tolerance: float = attrs.field(default=0.005, validator=at_least(0))

    def start(self, samples: Samples, context: Context) -> Progress:
        hierarchies = Hierarchies.fit(self.basis, samples.x)
        first = Search.of(self._regular_terms(self.rules(hierarchies, samples)), samples.y.shape[1])
        searches, rows = (first,) * (FOLDS if len(samples) <= FEW_ROWS else 1), len(samples)
        while rows > 2 * FEW_ROWS and self.level is None:
            rows = -(-rows // GROWTH)
        return Progress(hierarchies, rows, searches, searches)

    def step(self, state: Progress, samples: Samples, context: Context) -> Progress | None:
        if self.level is not None or len(np.unique(samples.folds[: state.rows])) < 2:
            return None
        stalled = state.stalls >= (PATIENCE if len(state.searches) > 1 else 1)
        crowded = len(state.best[0].terms) * ROWS_PER_TERM > state.rows
        if state.rows < len(samples) and (stalled or crowded):
            rows = min(GROWTH * state.rows, len(samples))
            state = Progress(state.hierarchies, rows, state.best, state.best)
        elif stalled:
            return None

        rules, head = (
            self.rules(state.hierarchies, samples),
            _standardise(samples.head(state.rows))[0],
        )

        def advance(fold: int) -> tuple[Search, float, float]:
            held_out, before = head.take(head.folds == fold), state.searches[fold]
            after = rules.advance(before, head.take(head.folds != fold), context.child(fold))
            return after, *(
                float(
                    held_out.weights @ np.sum(search.residuals(state.hierarchies, held_out) ** 2, 1)
                )
                if search is after or state.error == np.inf
                else 0.0
                for search in (before, after)
            )

        searches, before, after = zip(*spread_out(advance, len(state.searches), head, context))
        least = sum(before) if state.error == np.inf else state.error
        error = sum(after)
        stalls = 0 if error < (1 - self.tolerance) * least else state.stalls + 1
        best = searches if error <= least * (1 + min(20 / state.rows, 1e-3)) else state.best
        return Progress(state.hierarchies, state.rows, searches, best, min(error, least), stalls)

    def finish(self, state: Progress, samples: Samples, context: Context) -> Fit:
        rules, (samples, mean) = self.rules(state.hierarchies, samples), _standardise(samples)
        fit = assemble(state.best, state.rows, rules, self.combine, samples, context)
        rows = samples.weights.sum()
        variance = samples.weights @ np.sum(samples.y**2, axis=1) / rows
        if self.level is None and fit.error(samples) * (1 + EVIDENCE / rows) > variance * (
            1 + 2 / rows
        ):
            constant = [Search.of([()], len(mean))]
            fit = assemble(constant, 0, rules, self.combine, samples, context)
        fit.model.coefficients[0] += mean
        return fit

    def rules(self, hierarchies: Hierarchies, samples: Samples) -> Rules:
        """These settings, for these columns."""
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
        return Rules(hierarchies, limits, penalty, self.look_ahead, len(samples))

    def _regular_terms(self, rules: Rules) -> list[Term]:
        terms: list[Term] = []
        for index in rules.limits.regular(self.level or 0):
            terms += terms_of(index, rules.hierarchies.sizes)
            if len(terms) > LARGEST_GRID:
                raise ValueError(
                    f"Got level={self.level}, a grid of over {LARGEST_GRID} unknowns, whose Gram "
                    "matrices would take too much memory. Lower level or max_order, or leave "
                    "level out to refine adaptively."
                )
        return terms


def _standardise(samples: Samples) -> tuple[Samples, Array]:
    """Centre y, and scale the weights to add up to the effective number of rows; also the mean."""
    largest = samples.weights.max()
    relative = samples.weights / largest
    mean = relative @ samples.y / relative.sum()
    scale = relative.sum() / (relative @ relative)
    return samples.transform(
        lambda rows: rows.replace(y=rows.y - mean, weights=rows.weights / largest * scale)
    ), mean

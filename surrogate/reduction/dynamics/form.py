"""The form of the equations and of their regression, and the changes that a search may make."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Indices
from surrogate.reduction.dynamics.polynomials import Polynomials

Move: TypeAlias = dict[str, Callable[[Any], Any]]
"""For some fields of a form, how the new value follows from the old."""

IMPLICITNESS = (0.5, 1.0, 0.0)
LONGEST_MEMORY = 256
MOST_SUBSTEPS = 9
NO_QUADRATIC = -1, "states", 0, 0
FIRST_CUBIC_RANK = 5


@final
@attrs.frozen
class Penalty:
    """The regularisation."""

    ridge: int = -1  # the decimal logarithm of its weight, relative to the misfit
    quadratic: int = 0  # what is added to that for the quadratic term
    damping: float = 1.0  # a factor on the decay towards which it draws the operators


@final
@attrs.frozen
class Form:
    """All that is chosen by held-out runs. Degrees are those of polynomials in the inputs."""

    rank: int
    maps: tuple[str, ...]  # as in `Polynomials`
    order: int = 1
    implicitness: float = 0.5
    substeps: int = 1  # steps of the equations from one saved state to the next
    smooth_signals: bool = False  # whether the solver saw curves between the signals' samples
    linear_degree: int = 1
    forcing_degree: int = 1
    quadratic_degree: int = -1  # -1 for no quadratic term
    products: str = "states"  # in that term: of "states" alone, with "signals" in them, or "all"
    cubic_rank: int = 0  # the modes in a cubic term, which has the quadratic's degree and penalty
    corrected: bool = False  # whether the linear terms depend on the length of the step
    memory: int = 4  # the equations are summed over about this many steps, which averages noise
    own_rate: bool = False  # for order 2: whether each run is told its own initial velocity
    penalty: Penalty = Penalty()

    @property
    def degree(self) -> int:
        return max(self.linear_degree, self.forcing_degree, self.quadratic_degree)

    @property
    def is_quadratic(self) -> bool:
        return self.quadratic_degree >= 0

    @property
    def decay(self) -> float:
        """The rate, per step, of a mode that the data say nothing of: it is soon gone."""
        return self.penalty.damping * (4 if self.implicitness == 1 else 1) / self.order**2

    @property
    def is_meaningful(self) -> bool:
        """Is each field within its bounds, and at its default where it has no effect?"""
        is_trapezoidal = (self.order, self.implicitness) == (1, 0.5)
        nonlinear = self.quadratic_degree, self.products, self.cubic_rank, self.penalty.quadratic
        return (
            min(self.rank - 1, self.linear_degree, self.forcing_degree) >= 0
            and 1 <= self.memory <= LONGEST_MEMORY
            and 1 <= self.substeps <= (MOST_SUBSTEPS if is_trapezoidal else 1)
            and (self.substeps > 1 or not self.smooth_signals)
            and (self.implicitness == 0.5 if self.order == 2 else not self.own_rate)
            and 0 <= self.cubic_rank <= self.rank
            and (self.is_quadratic or nonlinear == NO_QUADRATIC)
        )

    def blocks(self, polynomials: Polynomials, signals: int) -> list[tuple[int, int]]:
        """For each kind of term: how many polynomials weight it, and how many columns it has.

        The kinds are: linear, forcing, the corrections of those two, feedthrough, quadratic, cubic.
        """
        linear = polynomials.count(self.linear_degree), self.order * self.rank
        forcing = polynomials.count(self.forcing_degree), 1 + 2 * signals
        corrections = [(count * self.corrected, width) for count, width in (linear, forcing)]
        quadratic = polynomials.count(self.quadratic_degree), len(self.pairs(signals)[0])
        cubic = quadratic[0], len(self.triples)
        return [linear, forcing, *corrections, (forcing[0], signals), quadratic, cubic]

    def pairs(self, signals: int) -> tuple[Indices, Indices]:
        """The two factors of each product in the quadratic term, as places in (z, u)."""
        return _pairs(self.rank, signals, self.products)

    @property
    def triples(self) -> Indices:
        """(n, 3): the factors of each product in the cubic term."""
        return _triples(self.cubic_rank)

    def moved(self, move: Move) -> "Form":
        return attrs.evolve(self, **{name: to(getattr(self, name)) for name, to in move.items()})


@cache
def _pairs(rank: int, signals: int, products: str) -> tuple[Indices, Indices]:
    first, second = np.triu_indices(rank + signals)
    kept = {"states": second < rank, "signals": second >= rank, "all": second >= 0}[products]
    return first[kept], second[kept]


@cache
def _triples(rank: int) -> Indices:
    return np.array(list(combinations_with_replacement(range(rank), 3)), np.intp).reshape(-1, 3)


def _penalty(name: str, change: Callable[[Any], Any]) -> Move:
    return {"penalty": lambda old: attrs.evolve(old, **{name: change(getattr(old, name))})}


WEAKER, STRONGER = _penalty("ridge", lambda old: old - 1), _penalty("ridge", lambda old: old + 1)


def moves(maps: list[list[str]], modes: int, has_signals: bool, is_uneven: bool) -> Iterator[Move]:
    """The likeliest gains come first. `maps` lists those that each input may take."""

    def rank(factor: float) -> Move:
        return {"rank": lambda old: min(math.ceil(factor * old - (factor < 1)), modes)}

    def to(value: object) -> Callable[[Any], Any]:
        return lambda _: value

    def by(change: int) -> Callable[[int], int]:
        return lambda old: old + change

    def mapping(column: int, name: str) -> Move:
        return {"maps": lambda old: (*old[:column], name, *old[column + 1 :])}

    cubic: Move = {
        "cubic_rank": lambda old: min(max(old + 2, FIRST_CUBIC_RANK), modes),
        "quadratic_degree": lambda old: max(old, 0),
    }
    higher: Move = {"linear_degree": by(1), "forcing_degree": by(1)}
    yield from (WEAKER, STRONGER, _penalty("quadratic", by(1)), _penalty("quadratic", by(-1)))
    yield cubic  # early, before the other choices bend to make up for its absence
    yield from (mapping(column, name) for column, names in enumerate(maps) for name in names)
    if has_signals:
        curves: Move = {"smooth_signals": lambda old: not old, "substeps": lambda old: max(old, 3)}
        yield curves | {"implicitness": to(0.5)}
    yield {"substeps": lambda old: 3 * old, "implicitness": to(0.5)}
    yield from (rank(1.3), higher)
    if is_uneven:
        yield {"corrected": lambda old: not old}
    yield from ({"memory": lambda old: 4 * old}, {"memory": lambda old: old // 4})
    yield {"own_rate": to(True)}
    for products in ("signals", "all", "states") * has_signals:
        yield {"products": to(products), "quadratic_degree": lambda old: max(old, 0)}
    for name in ("quadratic_degree", "forcing_degree", "linear_degree"):
        yield from ({name: by(1)}, {name: by(-1)})
    yield from ({"implicitness": to(value)} for value in IMPLICITNESS)
    yield _penalty("damping", lambda old: old / 4)
    yield _penalty("damping", lambda old: 3 * old)
    yield from (rank(2), rank(1.5) | WEAKER, rank(0.8), rank(0.5), higher | WEAKER)

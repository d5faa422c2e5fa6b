"""The statement of a design problem, and its terms on rows of outputs."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, TypeAlias, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.wording import listed

Output: TypeAlias = str | int
Lookup: TypeAlias = Callable[[Output], Indices]
"""Gives an output's columns in a flat row, as `OutputLayout.columns_of` does."""


def as_output(given: Any) -> Output:
    if isinstance(given, str):
        return str(given)
    if isinstance(given, Integral) and not isinstance(given, bool):
        return int(given)
    raise ValueError(f"Got {given!r} for an output. Give its name, or its number from 0.")


def _outputs(given: Any) -> tuple[Output, ...]:
    several = np.iterable(given) and not isinstance(given, str | Mapping)
    return tuple(map(as_output, given if several else [given]))


def _limits(given: Any) -> dict[Output, tuple[Array, Array]]:
    if not isinstance(given, Mapping | None):
        raise ValueError(
            f"Got subject_to={given!r}. Give a dict by output, such as {{'stress': (None, 250)}}."
        )
    return {as_output(output): _pair(output, pair) for output, pair in (given or {}).items()}


def _pair(output: Output, given: Any) -> tuple[Array, Array]:
    try:
        low, high = [given] if isinstance(given, str) else given
        low = np.array(-np.inf if low is None else low, float)
        high = np.array(np.inf if high is None else high, float)
        if np.all((low < high) & (low < np.inf)):
            return low, high
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"Got the limits {given!r} for {output!r}. Give (low, high) with low < high, and None for "
        "no limit, such as (None, 250). For a target value, give a narrow range around it."
    )


@final
@attrs.frozen(eq=False, repr=False)
class Minimize:
    """A design problem, for `Surrogate.optimize` and as a goal of `learn` and `suggest`.

    Attributes:
        objective: The output to make least, by name or by number from 0. A list holds several,
            which ask for a Pareto front.
        subject_to: `(low, high)` by output, with None for no limit. The limits of a curve or a
            field hold for each of its values, and may be arrays.
        maximize: Further objectives, to make greatest.
    """

    objective: tuple[Output, ...] = attrs.field(default=(), converter=_outputs)
    subject_to: dict[Output, tuple[Array, Array]] = attrs.field(default=None, converter=_limits)
    maximize: tuple[Output, ...] = attrs.field(default=(), converter=_outputs, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not self.objectives:
            raise ValueError("Got no objective. Name an output to minimize or to maximize.")
        if len(set(self.objectives)) < len(self.objectives):
            raise ValueError(f"The objectives {listed(self.objectives)} repeat. Name each once.")

    def __repr__(self) -> str:
        limits = {
            output: tuple(end.tolist() if np.isfinite(end).any() else None for end in pair)
            for output, pair in self.subject_to.items()
        }
        maximize = f", maximize={list(self.maximize)}" if self.maximize else ""
        return f"Minimize({list(self.objective)}, subject_to={limits}{maximize})"

    @property
    def objectives(self) -> tuple[Output, ...]:
        """Those to minimise, then those to maximise."""
        return self.objective + self.maximize

    @property
    def outputs(self) -> tuple[Output, ...]:
        """All that it names, each once."""
        return tuple(dict.fromkeys([*self.objectives, *self.subject_to]))

    def resolve(self, columns_of: Lookup) -> "Criteria":
        """The problem on flat rows. Raises if an output is unknown or has the wrong size."""
        objectives = [columns_of(output) for output in self.objectives]
        for output, columns in zip(self.objectives, objectives, strict=True):
            if len(columns) != 1:
                raise ValueError(
                    f"The objective {output!r} has {len(columns)} values. Name one real number, "
                    "such as its peak as a derived output, or one value by its number."
                )
        rows = [
            (column, sign, limit, output)
            for output, pair in self.subject_to.items()
            for sign, end in zip((-1.0, 1.0), pair, strict=True)
            for column, limit in _each_limit(output, columns_of(output), end)
            if np.isfinite(limit)
        ]
        limited, sides, limits, owners = zip(*rows, strict=True) if rows else ((),) * 4
        return Criteria(
            np.concatenate(objectives),
            np.repeat([1.0, -1.0], [len(self.objective), len(self.maximize)]),
            np.array(limited, np.intp),
            np.array(sides, float),
            np.array(limits, float),
            owners,
        )


def Maximize(objective: Any, subject_to: Any = None) -> Minimize:
    """The same as `Minimize(maximize=objective, subject_to=subject_to)`."""
    return Minimize((), subject_to, maximize=objective)


def _each_limit(output: Output, columns: Indices, limits: Array) -> list[tuple[int, float]]:
    if limits.size not in (1, len(columns)):
        raise ValueError(
            f"Got {limits.size} limits for {output!r}, which has {len(columns)} values. "
            "Give one for all, or one for each."
        )
    return list(zip(columns.tolist(), np.resize(limits, len(columns)).tolist(), strict=True))


@final
@attrs.frozen(eq=False)
class Criteria:
    """Minimise `costs(y)` subject to `excess(y)` ≤ 0, for flat rows y, (..., m)."""

    objectives: Indices  # (k,): their columns
    signs: Array  # (k,): −1 for one to maximise
    limited: Indices  # (c,): the column of each one-sided constraint
    sides: Array  # (c,): 1 for an upper limit, −1 for a lower one
    limits: Array  # (c,)
    owners: tuple[Output, ...]  # (c,): the output that each constraint was stated for

    def costs(self, y: Array) -> Array:
        """(..., k)."""
        return self.signs * y[..., self.objectives]

    def excess(self, y: Array) -> Array:
        """(..., c): how far each limit is passed, in its output's unit."""
        return self.sides * (y[..., self.limited] - self.limits)

    def feasible(self, y: Array) -> Mask:
        """(...,): the rows that keep every limit, and lack no value that the problem names."""
        return np.asarray((self.excess(y) <= 0).all(-1) & np.isfinite(self.costs(y)).all(-1))

    def best(self, y: Array) -> Indices:
        """The feasible rows of (n, m) that no other dominates: at most one, for one objective."""
        rows = np.flatnonzero(self.feasible(y))
        return rows[non_dominated(self.costs(y[rows]))]


def non_dominated(costs: Array) -> Indices:
    """The Pareto front of (n, k), by rising first cost. Of equal rows, the first."""
    left, front = np.lexsort(costs.T[::-1]), []
    while len(left):
        front.append(left[0])
        left = left[(costs[left] < costs[left[0]]).any(axis=1)]
    return np.array(front, np.intp)

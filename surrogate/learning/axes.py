"""The kinds of input: ranges, distributions, whole numbers, lists, categories and fixed values."""

import math
from collections.abc import Callable, Set
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeAlias, final

import attrs
import numpy as np
from scipy.special import ndtr, ndtri

from surrogate.core.arrays import Array, Mask
from surrogate.encoding.tables import MOST_CATEGORIES

Scalar: TypeAlias = float | str

TAIL = 1e-4  # of a distribution, at either end, is never run, unless a goal lies there
FARTHEST = 7.0  # that a goal goes into a tail, in standard normal deviates
LEAST_RATIO = 1.5  # of a range's ends; with less, its logarithm is nearly linear
LEVELS = np.linspace(0, 1, 9)
FORMS = (
    "(low, high), with 'log' or 'int' after them if need be; a scipy.stats distribution; "
    "a set of values or labels; or a fixed value"
)


@final
@attrs.frozen(slots=False)
class Axis:
    """One input's quantile function, and its inverse. A category is the number of its label."""

    value: Callable[[Array], Array]
    level: Callable[[Array], Array]
    is_whole: bool = False
    choices: tuple[Scalar, ...] = ()  # sorted, if they are listed or fixed
    distribution: Any = None  # if it is continuous
    is_log: bool = False

    @property
    def is_discrete(self) -> bool:
        return self.is_whole or bool(self.choices)

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty, unless it is a category."""
        return tuple(choice for choice in self.choices if isinstance(choice, str))

    @cached_property
    def is_unbounded(self) -> bool:
        return self.distribution is not None and not np.isfinite(self.distribution.support()).all()

    @cached_property
    def ends(self) -> Array:
        """(2,): the least and the greatest value that may be run."""
        if self.distribution is None:
            return self.value(np.array([0.0, 1.0]))
        return self.value(self.from_normal(np.array([-FARTHEST, FARTHEST])))

    def holds(self, x: Array) -> Mask:
        holds: Mask = (self.ends[0] <= x) & (x <= self.ends[1])
        return holds & (self.value(self.level(x)) == x) if self.is_discrete else holds

    def from_normal(self, deviates: Array) -> Array:
        """The levels of equal probability. A distribution's tails lie just outside 0 and 1."""
        shares: Array = ndtr(deviates)
        return shares if self.distribution is None else (shares - TAIL) / (1 - 2 * TAIL)

    def features(self, levels: Array) -> Array:
        """(n, k): of a range near 1, and such that the solver is smooth in them."""
        if self.labels:
            return np.eye(len(self.labels))[self.value(levels).astype(np.intp)] / 2
        if self.is_unbounded:
            shares = np.clip(TAIL + (1 - 2 * TAIL) * levels, 1e-16, 1 - 1e-16)
            levels = ndtri(shares) / FARTHEST
        elif self.distribution is not None or len(self.choices) > 1:
            levels = (self.value(levels) - self.ends[0]) / np.ptp(self.ends)
        return levels[:, None]

    @cached_property
    def zeros(self) -> Array:
        """(k,): the `features` at a value of 0. NaN where a logarithm has nothing to offer."""
        low, high = self.ends
        if self.labels or self.is_unbounded or self.is_log or not 0 < LEAST_RATIO * low < high:
            return np.full(len(self.labels) or 1, np.nan)
        first, last = self.features(self.level(self.ends))
        zeros: Array = first - (last - first) * low / (high - low)
        return zeros

    def __str__(self) -> str:
        if self.choices:
            return f"as {' or '.join(map(str, self.choices))}"
        low, middle, high = self.value(np.array([0, 0.5, 1]))
        return f"{'whole ' * self.is_whole}from {low:g} by {middle:g} to {high:g}"


def axis_of(what: str, entry: Any) -> Axis:
    """From one of the `FORMS`. `what` names the input in errors."""
    if hasattr(entry, "ppf") or hasattr(entry, "icdf"):
        return _distributed(what, entry)
    if isinstance(entry, range) and len(entry) > 1 and entry.step == 1:
        return _ranging(what, (entry[0], entry[-1], "int"))
    if isinstance(entry, str | Real | np.bool_):
        return _listed(what, [entry])
    if not np.iterable(entry):
        raise ValueError(f"Got {entry!r} for {what}. Give {FORMS}.")
    items = list(entry)
    is_list = isinstance(entry, list | np.ndarray) and len(items) != 2
    if isinstance(entry, Set | range) or all(isinstance(i, bool | np.bool_) for i in items):
        return _listed(what, items)
    if all(isinstance(item, str) for item in items):
        if len(items) > 1 and all(map(_is_numeral, items[:2])) and _are_scales(items[2:]):
            raise ValueError(
                f"Got the text {entry!r} for {what}. Give numbers for a range, or a set such as "
                f"{{{items[0]!r}, {items[1]!r}}} for categories."
            )
        return _listed(what, items)
    if is_list and not any(isinstance(item, str) for item in items):
        return _listed(what, items)
    return _ranging(what, entry)


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _are_scales(words: list[Any]) -> bool:
    return words in ([], ["log"], ["int"], ["log", "int"], ["int", "log"])


def _distributed(what: str, entry: Any) -> Axis:
    inverse, core = getattr(entry, "ppf", None) or entry.icdf, 1 - 2 * TAIL
    is_discrete = hasattr(entry, "pmf") and np.all(entry.pmf(inverse(0.5)) > 0)

    def value(u: Array) -> Array:
        return np.asarray(inverse(TAIL + core * u), dtype=float)

    def level(x: Array) -> Array:
        """A value that has a probability of its own stands in the middle of it."""
        share: Array = entry.cdf(x) - (entry.pmf(x) / 2 if is_discrete else 0)
        return (share - TAIL) / core

    values = value(LEVELS)
    if is_discrete and np.all(values % 1 == 0):
        return Axis(value, level, is_whole=True)
    if not np.allclose(level(values), LEVELS, atol=TAIL):
        raise ValueError(f"The distribution of {what} is invalid. Check its parameters.")
    return Axis(value, level, distribution=entry)


def _listed(what: str, items: list[Any]) -> Axis:
    """Each value has an equal part of the unit interval, and stands in its middle."""
    is_text = all(isinstance(item, str) and item.strip() for item in items)
    is_numeric = all(isinstance(item, Real | np.bool_) and math.isfinite(item) for item in items)
    if not items or not (is_text or is_numeric) or len(set(items)) < len(items):
        raise ValueError(
            f"Got {items!r} for {what}. List distinct values: all finite numbers, or all labels."
        )
    if is_text and len(items) > MOST_CATEGORIES:
        raise ValueError(f"Got {len(items)} labels for {what}. The limit is {MOST_CATEGORIES}.")
    is_whole = all(isinstance(item, Integral | np.bool_) for item in items)
    kind: Callable[[Any], Any] = str if is_text else int if is_whole else float
    choices = tuple(sorted(map(kind, items)))
    values = np.array(range(len(choices)) if is_text else choices, dtype=float)
    step = np.ptp(values) / (len(values) - 1) if len(values) > 1 else abs(values[0]) or 1.0

    def value(u: Array) -> Array:
        return values[np.clip(u * len(values), 0, len(values) - 1).astype(np.intp)]

    def level(x: Array) -> Array:
        beyond = (x - np.clip(x, values[0], values[-1])) / step
        place: Array = np.interp(x, values, np.arange(len(values))) + beyond
        return (place + 0.5) / len(values)

    return Axis(value, level, is_whole, choices)


def _ranging(what: str, entry: Any) -> Axis:
    try:
        low, high, *scales = entry
        low, high = float(low), float(high)
    except (TypeError, ValueError):
        raise ValueError(f"Got {entry!r} for {what}. Give {FORMS}.") from None
    if not _are_scales(scales):
        raise ValueError(f"Got {entry!r} for {what}. Give {FORMS}.")
    if not 0 < high - low < np.inf:
        raise ValueError(f"Got {low} to {high} for {what}. Give finite bounds, the lower first.")
    if "log" in scales and low <= 0:
        raise ValueError(f"Got {low} to {high} for {what}. Logarithmic bounds must be positive.")
    if (is_whole := "int" in scales) and (low % 1 or high % 1):
        raise ValueError(f"Got {low} to {high} for {what}. Give whole bounds, or leave out 'int'.")

    def warp(x: Any) -> Any:
        return np.log(np.maximum(x, low / 1e9)) if "log" in scales else x

    start = warp(low - is_whole / 2)
    span = warp(high + is_whole / 2) - start

    def value(u: Array) -> Array:
        """Rounding must neither cross a bound nor stop short of it."""
        exact = np.exp(start + span * u) if "log" in scales else start + span * u
        within = np.minimum(np.floor(exact + 0.5) if is_whole else exact, high)
        return np.where(u == 0, low, np.where(u == 1, high, np.maximum(within, low)))

    return Axis(value, lambda x: (warp(x) - start) / span, is_whole, is_log="log" in scales)

"""The user's inputs as the unit cube, in which equal volumes are equally likely."""

from collections.abc import Callable, Mapping
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.learning.runs import by_name

TAIL = 1e-4  # of a distribution, at either end, is never run
LEVELS = np.linspace(0, 1, 9)
FORMS = "(low, high), (low, high, 'log') or a continuous scipy.stats distribution"


@final
@attrs.frozen
class Axis:
    """One input's quantile function, and its inverse."""

    value: Callable[[Array], Array]
    level: Callable[[Array], Array]


@final
@attrs.frozen
class Bounds:
    """Independent inputs, with their names if the user gave any."""

    axes: tuple[Axis, ...]
    names: tuple[str, ...] | None

    @classmethod
    def of(cls, bounds: Any) -> Self:
        """From a sequence, a dict or a Series with one of the `FORMS` for each input."""
        if not np.iterable(bounds) or not len(bounds := _sized(by_name(bounds))):
            raise ValueError(f"Got bounds={bounds!r}. Give a list with, for each input, {FORMS}.")
        if not isinstance(bounds, Mapping):
            return cls(tuple(_axis(f"bounds[{i}]", entry) for i, entry in enumerate(bounds)), None)
        axes = (_axis(f"input {name!r}", entry) for name, entry in bounds.items())
        return cls(tuple(axes), tuple(map(str, bounds)))

    def __len__(self) -> int:
        return len(self.axes)

    def from_unit(self, points: Array) -> Array:
        """(n, d) in the unit cube -> in the user's units."""
        return np.column_stack([a.value(u) for a, u in zip(self.axes, points.T, strict=True)])

    def to_unit(self, X: Array) -> Array:
        """The inverse. Rows that are out of bounds end up outside the cube."""
        return np.column_stack([a.level(x) for a, x in zip(self.axes, X.T, strict=True)])

    def quantiles(self) -> Array:
        """(9, d): enough to tell other bounds from these."""
        return self.from_unit(np.tile(LEVELS[:, None], len(self)))


def _sized(entries: Any) -> Any:
    return entries if isinstance(entries, Mapping) else list(entries)


def _axis(what: str, entry: Any) -> Axis:
    if inverse := getattr(entry, "ppf", getattr(entry, "icdf", None)):
        core = 1 - 2 * TAIL
        axis = Axis(lambda u: inverse(TAIL + core * u), lambda x: (entry.cdf(x) - TAIL) / core)
        if not np.allclose(axis.level(axis.value(LEVELS)), LEVELS, atol=TAIL):
            raise ValueError(f"The distribution of {what} is discrete or invalid. Give {FORMS}.")
        return axis
    try:
        low, high, *scale = entry
        low, high = float(low), float(high)
    except (TypeError, ValueError):
        raise ValueError(f"Got {entry!r} for {what}. Give {FORMS} for each input.") from None
    if scale not in ([], ["log"]):
        raise ValueError(f"Got {entry!r} for {what}. Give {FORMS}, in one row for each input.")
    if not 0 < high - low < np.inf:
        raise ValueError(f"Got {low} to {high} for {what}. Give finite bounds, the lower first.")
    if not scale:
        return _interval(low, high, np.asarray, np.asarray)
    if low <= 0:
        raise ValueError(f"Got {low} to {high} for {what}. Logarithmic bounds must be positive.")
    return _interval(low, high, lambda x: np.log(np.maximum(x, low / 1e9)), np.exp)


def _interval(low: float, high: float, warp: Callable[..., Any], back: Callable[..., Any]) -> Axis:
    start, span = warp(low), warp(high) - warp(low)

    def value(u: Array) -> Array:
        """Rounding must neither cross a bound nor stop short of it."""
        within = np.clip(back(start + span * u), low, high)
        return np.select([u == 0, u == 1], [low, high], within)

    return Axis(value, lambda x: (warp(x) - start) / span)

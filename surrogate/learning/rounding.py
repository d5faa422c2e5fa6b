"""Inputs that survive being written into a deck, so that the model is told what the solver read."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import product
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.files.table import warn
from surrogate.learning.bounds import Bounds

WIDTH = 16  # characters: Nastran's large field. CalculiX reads 20, and drops the rest in silence
COARSEST_STEP = 1e-4  # in the unit cube, that WIDTH may force on an input
_PULLS = (0.0, *(2.0**-power for power in range(50, -1, -1)))


def shortened(value: float) -> str:
    """As many digits as fit in WIDTH characters."""
    exponential = (f"{value:.{digits}e}" for digits in range(16, -1, -1))
    spellings = (text for exact in exponential for text in (repr(float(exact)), exact))
    return next(text for text in spellings if len(text) <= WIDTH)


def spelled(value: float, spec: str = "") -> str:
    """In a Python format. With none, or just a width: exactly, and if possible within WIDTH."""
    if spec and not spec.lstrip("<>^").isdigit():
        return format(round(value) if spec.endswith("d") else value, spec)
    text = short if float(short := shortened(value)) == value else repr(value)
    return format(text, f">{spec}" if spec.isdigit() else spec)


@final
@attrs.frozen
class _Axis:
    low: float
    high: float
    spellings: tuple[Callable[[float], str], ...]

    def nearest(self, value: float) -> float:
        """Rounded to all the spellings, inward at the bounds. NaN if no such value lies within."""
        for pull in _PULLS:
            rounded = value + pull * ((self.low + self.high) / 2 - value)
            for spell in self.spellings:
                rounded = float(spell(rounded))
            if self.low <= rounded <= self.high:
                return rounded
        return np.nan


@final
@attrs.frozen
class Rounding:
    """Moves each input to a value that WIDTH characters, and each of its formats, hold exactly."""

    axes: tuple[_Axis, ...]

    @classmethod
    def of(cls, bounds: Bounds, formats: Mapping[str, Collection[str]]) -> Self:
        """`formats` are those of each input's placeholders, with "" for a plain one."""
        axes = []
        names = bounds.names or [""] * len(bounds)
        for name, kind in zip(names, bounds.axes, strict=True):
            low, high = kind.value(np.array([0.0, 1.0])).tolist()
            specs = sorted(formats.get(name, ()))
            if kind.is_discrete:
                _check_held(name, kind.choices or (low, low + 1, high - 1, high), specs)
                axes.append(_Axis(low, high, ()))
                continue
            spellings: list[Callable[[float], str]] = [partial(spelled, spec=s) for s in specs if s]
            if _is_resolved(low, high):
                spellings.insert(0, shortened)
            elif "" in specs:
                warn(
                    f"The range of '{name}' is too narrow for {WIDTH} characters, so it is written "
                    "with every digit. Check that the program reads them all."
                )
            axes.append(_Axis(kind.ends[0], kind.ends[1], tuple(spellings)))
            axis = _Axis(low, high, tuple(spellings))
            if any(specs) and not axis.nearest(low) < axis.nearest(high):
                written = " and ".join(f"{{{name}:{spec}}}" for spec in specs if spec)
                raise ValueError(
                    f"Written as {written}, no two values from {low:g} to {high:g} differ. "
                    f"Give more digits, as in {{{name}:.6e}}."
                )
        return cls(tuple(axes))

    def __call__(self, x: Array) -> Array:
        """A row of a table, (d,) -> (d,)."""
        return np.array([axis.nearest(v) for axis, v in zip(self.axes, x.tolist(), strict=True)])


def _check_held(name: str, values: Collection[float | str], specs: Collection[str]) -> None:
    """Discrete values are not rounded, so each format must hold them as they are."""
    for spec, value in product(filter(None, specs), values):
        if isinstance(value, str) or float(spelled(value, spec)) != value:
            raise ValueError(f"{{{name}:{spec}}} cannot hold the value {value}. Write {{{name}}}.")


def _is_resolved(low: float, high: float) -> bool:
    probes = np.linspace(low, high, 8).tolist()  # sevenths have endless digits
    return all(abs(float(shortened(x)) - x) <= COARSEST_STEP * (high - low) for x in probes)

"""What an export tells its user of each input and output."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator import Emulator
from surrogate.encoding.inputs import InputCodec
from surrogate.files.fields import output_fields

_UNIT_IN_NAME = re.compile(r".+?(?:\[(?![\d, ]*\])([^\[\]]+)\]| \((?!\d+\))([^()]+)\))")


@final
@attrs.frozen
class Variable:
    """A number or an array, in a flat row. A complex number is its two parts in turn."""

    name: str
    shape: tuple[int, ...] = ()
    is_complex: bool = False
    labels: tuple[str, ...] = ()  # of a category, which is passed as its number
    range: tuple[float, float] | None = None  # in the fit
    error: float | None = None  # the stated one, as a root mean square over an array
    unit: str = attrs.field()

    @unit.default
    def _unit_in_name(self) -> str:
        match = _UNIT_IN_NAME.fullmatch(self.name)
        return (match[1] or match[2]).strip() if match else ""

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (1 + self.is_complex)

    def element_names(self) -> list[str]:
        """As in Modelica: T[1,2] counts from 1, and z.re is a real part."""
        places = (",".join(str(i + 1) for i in index) for index in np.ndindex(self.shape))
        names = [f"{self.name}[{place}]" if place else self.name for place in places]
        return [f"{n}.{part}" for n in names for part in ("re", "im")] if self.is_complex else names

    def describe(self) -> str:
        """All but its name, in words."""
        facts = [f"in {self.unit}"] * bool(self.unit)
        if self.shape:
            facts.append(f"{' x '.join(map(str, self.shape))} values")
        if self.is_complex:
            facts.append("complex, the real part first")
        if self.labels:
            facts.append(", ".join(f'{n} for "{label}"' for n, label in enumerate(self.labels)))
        elif self.range:
            facts.append("fitted from {!r} to {!r}".format(*self.range))
        if self.error is not None:
            facts.append(f"stated error (RMSE) {self.error:.4g}")
        return "; ".join(facts)


def input_variables(inputs: InputCodec) -> tuple[Variable, ...]:
    each = zip(inputs.names, inputs.categories, inputs.low, inputs.high, strict=True)
    return tuple(
        Variable(name, labels=tuple(map(str, labels or ())), range=(float(low), float(high)))
        for name, labels, low, high in each
    )


def output_variables(emulator: Emulator) -> tuple[Variable, ...]:
    is_complex = emulator.outputs.is_complex
    errors = emulator.rmse.reshape(-1, 1 + is_complex)
    return tuple(
        Variable(field.name, field.shape, is_complex, error=stated_error(errors[field.part]))
        for field in output_fields(emulator)
    )


def stated_error(errors: Array) -> float | None:
    """From that of each value, (k, parts). Outputs with no model, or too few runs, have none."""
    known = errors[np.isfinite(errors).all(axis=1)]
    return float(np.sqrt(np.sum(known**2) / len(known))) if len(known) else None


def with_units(variables: Sequence[Variable], units: Mapping[str, str]) -> tuple[Variable, ...]:
    return tuple(attrs.evolve(v, unit=str(units.get(v.name) or v.unit)) for v in variables)


def with_starts(variables: Sequence[Variable]) -> Iterator[tuple[int, Variable]]:
    """Each with its first place in a flat row."""
    return zip(accumulate((each.size for each in variables), initial=0), variables, strict=False)


def printable(text: str) -> str:
    """On one line, and with nothing that XML forbids or that hides other text."""
    return "".join(each if each.isprintable() else " " for each in text)


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """With a number behind each name that has come before."""
    result, seen = [], set(taken)
    for name in names:
        new, count = name, 1
        while new in seen:
            new = f"{name}_{(count := count + 1)}"
        result.append(new)
        seen.add(new)
    return result

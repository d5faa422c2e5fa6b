"""Which derivative a column holds, by its name: `d_t`, `dmass_dt`, `d(mass)/d(t)` and the like."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surrogate.core.wording import listed

Derivative: TypeAlias = tuple[str, str | None]
"""An output, and the input that it is differentiated by; None for all, along a last axis."""

_UNIT = re.compile(r"\s*\[.*\]$|\s+\(.*\)$")
_WORDS = "d|∂|g|grad|gradient|der|deriv|derivative|sens|sensitivity|partial|adj|adjoint|by|wrt|of"
_FILLER = f"(?i:{_WORDS})"


def identify(
    columns: Mapping[str, tuple[int, ...]],
    outputs: Mapping[str, tuple[int, ...]],
    inputs: Sequence[str],
) -> dict[str, Derivative]:
    """Of the columns that can be told, given with their shapes in a run, like the outputs.

    If no name tells, there must be one for each output and input, in their order.
    """
    whole = [n for n, shape in columns.items() if _has_all_inputs(shape, outputs, len(inputs))]
    found: dict[str, Derivative] = {}
    for name in columns:
        found |= _read(name, tuple(outputs), (None,) if name in whole else tuple(inputs))
    if not found and len(outputs) == 1:  # the output may go by another name, such as J
        ends = {name: _ending(name, inputs) for name in columns}
        found = {name: (next(iter(outputs)), end) for name, end in ends.items() if end}
    if not found:
        expected = list(itertools.product(outputs, [None] if whole else inputs))
        if len(expected) != len(columns):
            raise ValueError(
                f"Cannot tell which derivatives {listed(columns, 6)} are. Name each like "
                f"d_{next(iter(outputs))}_{inputs[0]}, after its output and its input, or give "
                f"all {len(expected)} in their order."
            )
        found = dict(zip(columns, expected, strict=True))
    firsts: dict[Derivative, str] = {}
    for name, (output, by) in found.items():
        if (first := firsts.setdefault((output, by), name)) != name:
            raise ValueError(
                f"Both '{first}' and '{name}' name the same derivative of {output}. Choose one."
            )
    return found


def stacked(
    parts: Mapping[Derivative, NDArray[Any]],
    outputs: Mapping[str, tuple[int, ...]],
    inputs: Sequence[str],
) -> dict[str, NDArray[Any]]:
    """(n, size, d) for each output that has any, from arrays (n, ...). The others are NaN."""
    count, dtype = len(next(iter(parts.values()))), np.result_type(*parts.values(), float)
    shapes = {name: (count, math.prod(outputs[name]), len(inputs)) for name, _ in parts}
    gradients = {name: np.full(shape, np.nan, dtype) for name, shape in shapes.items()}
    for (output, by), values in parts.items():
        place = gradients[output] if by is None else gradients[output][..., inputs.index(by)]
        if values.size != place.size:
            raise ValueError(
                f"The derivatives of {output} have the shape {values.shape[1:]} in a run, but it "
                f"has {outputs[output]}. Give that shape for each input, or with an axis of "
                f"{len(inputs)} after it."
            )
        place[...] = values.reshape(place.shape)
    return gradients


def _has_all_inputs(shape: tuple[int, ...], outputs: Mapping[str, tuple[int, ...]], d: int) -> bool:
    sizes = [math.prod(own) * d for own in outputs.values()]
    return shape[-1:] == (d,) and math.prod(shape) in sizes


@lru_cache(1 << 14)  # a study reads the same names in each run, again and again
def _read(
    name: str, outputs: tuple[str, ...], inputs: tuple[str | None, ...]
) -> dict[str, Derivative]:
    """The longest names win, and letter case counts only where it tells two apart."""
    for case in (str, str.casefold):
        text = case(_bare(name))
        own = [each for each in inputs if case(_bare(each or "")) in text]
        pairs = sorted(itertools.product(outputs, own), key=lambda p: -len(p[0] + (p[1] or "")))
        for output, by in pairs:
            y, x = (re.escape(case(_bare(each or ""))) for each in (output, by))
            forms = [f"{y}{_FILLER}*{x}", f"{x}{_FILLER}*{y}"]
            forms += [f"{_FILLER}{x}", f"{x}{_FILLER}"] * (len(outputs) == 1)
            if re.fullmatch(f"{_FILLER}*({'|'.join(forms)}){_FILLER}*", text):
                return {name: (output, by)}
    return {}


def _ending(name: str, inputs: Sequence[str]) -> str | None:
    text = _bare(name).casefold()
    ends = [each for each in inputs if text.endswith(_bare(each).casefold())]
    return max(ends, key=len, default=None)


def _bare(name: str) -> str:
    return re.sub(r"[^\w∂]|_", "", _UNIT.sub("", name))

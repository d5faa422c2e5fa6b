"""A model's derived outputs together: their points, their true values, and their form in files."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed
from surrogate.emulator.definitions import names_in
from surrogate.emulator.derived import Derived
from surrogate.emulator.deriving import statistics_of
from surrogate.encoding.placement import Placement


def placements(parts: Sequence[Derived], fitted: Sequence[Placement]) -> dict[str, Placement]:
    """By name: the `fitted` ones, and those of the derived fields."""
    found = {each.name: each for each in fitted}
    for part in parts:
        if source := found.get(part.formula.field or ""):
            after = part.formula.shape[len(source.points.shape) :]
            found[part.name] = Placement(
                part.name, part.columns, source.points, (), after, source.is_common
            )
    return found


def completed(parts: Sequence[Derived], fitted: Array, size: int) -> Array:
    """(n, size), from flat rows of the fitted outputs."""
    given, flat = np.arange(fitted.shape[1]), np.full((len(fitted), size), np.nan)
    flat[:, given] = fitted
    for each in parts:
        flat[:, each.place] = each.of_flat(fitted[None], given, each.formula.places)[0]
    return flat


def as_text(parts: Sequence[Derived]) -> dict[str, Any]:
    """By name, the formula and the statistics of each that needs no function in Python."""
    kept: dict[str, Any] = {}
    lost: list[str] = []
    for each in parts:
        if isinstance(text := each.definition, str) and set(lost).isdisjoint(names_in(text)):
            kept[each.name] = text, statistics_of(each)
        else:
            lost.append(each.name)
    if lost:
        warnings.warn(
            f"Saving all but {listed(lost)}: a file cannot hold a Python function, since "
            "loading never runs code. Call derive again after loading.",
            SurrogateWarning,
            stacklevel=5,
        )
    return kept

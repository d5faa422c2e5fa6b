"""The held-out runs of a model whose runs had points of their own, each on its own points."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator import deriving
from surrogate.emulator.definitions import Definition
from surrogate.emulator.derived import Derived
from surrogate.emulator.emulator import Emulator
from surrogate.emulator.pointwise import Pointwise
from surrogate.emulator.predictions import HeldOut
from surrogate.emulator.relocation import relocated


def has_own_points(emulator: Emulator) -> bool:
    return not all(each.is_common for each in emulator.placements)


def held_out_runs(emulator: Emulator) -> Iterator[tuple[Emulator, HeldOut]]:
    """For each run of `held_out()`: the model on the points that were validated, and that run."""
    for number in emulator.held_out().numbers.tolist():
        there = relocated(emulator, _validated_points(emulator, number))
        yield there, there.held_out().of_run(number)


def with_derived(emulator: Emulator, definitions: Mapping[str, Definition]) -> Emulator:
    """As `Emulator.derive`, but a peak is measured on each run's own points, where it lies."""
    derived = emulator.derive(definitions)
    pairs: dict[str, list[Array]] = {each.name: [] for each in derived.derived if each.lacks_mesh}
    for there, run in held_out_runs(derived) if pairs else ():
        for name, found in pairs.items():
            columns = there.outputs.columns_of(name)
            found.append(np.vstack([run.true(columns), run.predictions.values(columns)]))
    known = {each.name: deriving.statistics_of(each) for each in derived.derived}

    def statistics(part: Derived) -> deriving.Statistics:
        if {each.shape[1] for each in pairs.get(part.name, ())} != {len(part.columns)}:
            return known[part.name]
        return deriving.compared(part, [np.stack(pairs[part.name], axis=1)])

    return emulator.derive(definitions, statistics) if pairs else derived


def _validated_points(emulator: Emulator, number: int) -> dict[str, Any]:
    """Of a field that was not validated in this run, the points that stand in for all runs'."""
    points: dict[str, Any] = {
        p.name: p.points.factors for p in emulator.placements if not p.is_common
    }
    for part in emulator.submodels:
        if isinstance(part, Pointwise) and part.placement.name in points:
            held, logarithmic = part.model.held, part.model.logarithmic
            if len(own := held.table[held.numbers == number]):
                points[part.placement.name] = np.exp(own, where=logarithmic, out=own)
    return points

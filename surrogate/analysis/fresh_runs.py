"""The user's test runs, on the model's points or on their own, as a comparison."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from surrogate.analysis.comparison import Comparison
from surrogate.emulator import Emulator, relocated


def comparison_of(emulator: Emulator, test: Any, mesh: Any, points: list[Any] | None) -> Comparison:
    """From the arguments of a `Study`. The commands give a comparison that is ready."""
    if isinstance(test, Comparison):
        runs = test if test.singles else attrs.evolve(test, mesh=mesh)
    elif points is not None:
        runs = _on_own_points(emulator, test, mesh, points)
    elif isinstance(mesh, list) or any(each.lacks_mesh for each in emulator.derived):
        raise ValueError("Each test run has points of its own. Give them, as points=[...].")
    else:
        X, *results = test
        runs = Comparison.tested(emulator, emulator.inputs.table(X), *results)
        runs = attrs.evolve(runs, mesh=mesh)
    if not any(errors.counts.any() for errors in runs.errors.values()):
        raise ValueError("Every output of the test runs is missing. Give their results.")
    return runs


def _on_own_points(emulator: Emulator, test: Any, mesh: Any, points: list[Any]) -> Comparison:
    X, Y, *rest = test
    table, singles = emulator.inputs.table(X), []
    meshes = mesh if isinstance(mesh, list) else [None] * len(table)
    parts = list(Y.values()) if isinstance(Y, Mapping) else [Y]
    if {len(each) for each in (points, meshes, *parts)} != {len(table)}:
        raise ValueError(f"Got {len(table)} test runs. Give the outputs and the points of each.")
    for run, number in enumerate(rest[0] if rest else range(len(table))):
        rows = [np.asarray(part[run])[None] for part in parts]
        y = dict(zip(Y, rows, strict=True)) if isinstance(Y, Mapping) else rows[0]
        single = Comparison.tested(relocated(emulator, points[run]), table[[run]], y, [number])
        singles.append(attrs.evolve(single, mesh=meshes[run]))
    return Comparison.joined(emulator, singles)

"""A model as the arguments `points` and `output` ask for it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import attrs

from surrogate.emulator.emulator import Emulator
from surrogate.emulator.relocation import relocated, selected

Output: TypeAlias = str | int | None


def view(emulator: Emulator, points: Any, output: Output = None) -> Emulator:
    """At the `points`, which only outputs need that had their own in each run."""
    own = [each for each in emulator.placements if not each.is_common]
    if points is None and output is not None:
        name = emulator.field_of(str(output))
        first = emulator.outputs.columns_of(output if name == str(output) else name)[:1]
        own = [each for each in own if each.holds(first)]
    if points is not None or own:
        emulator = relocated(emulator, {} if points is None else points)
    return emulator if output is None else selected(emulator, output)


def ask(
    emulator: Emulator,
    method: Callable[..., Any],
    X: Any,
    points: Any,
    output: Output,
    rows_axis: int = 0,
) -> Any:
    """`method(view, X)`. With points for each row, lists replace the axes up to the rows'."""
    is_list = isinstance(points, list) and len(points) > 0
    if not (is_list and any(each.is_one_run(points[0]) for each in emulator.placements)):
        return method(view(emulator, points, output), X)
    if len(table := emulator.inputs.table(X)) != len(points):
        raise ValueError(f"X has {len(table)} rows, but there are points for {len(points)}.")
    numeric = attrs.evolve(emulator.inputs, categories=(None,) * table.shape[1])
    emulator = attrs.evolve(emulator, inputs=numeric)
    pairs = zip(table, points, strict=True)
    rows = [method(view(emulator, own, output), row[None]) for row, own in pairs]
    if rows_axis:
        return [[y[0] for y in each] for each in zip(*rows, strict=True)]
    return [y[0] for y in rows]

"""A fitted model as graphs in the vocabulary, with all that the back ends say about it."""

import traceback
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.fitted import Features, Gate, Model
from surrogate.emulator.derived import Derived
from surrogate.encoding.inputs import InputCodec
from surrogate.export.graph import Function, without_duplicates
from surrogate.export.tape import Tape
from surrogate.export.traced import Traced, trace
from surrogate.export.variables import Variable


class NotExportable(ValueError):
    """A part of a model does something that cannot be traced."""


@final
@attrs.frozen(eq=False)
class Motion:
    """What a model that steps in time has beyond others. Its functions take a `state`."""

    signals: tuple[Variable, ...]
    needs: tuple[str, ...]  # of "initial" and "velocity": what the inputs do not tell
    step_range: tuple[float, float]
    start_time: float
    duration: float
    centre: tuple[float, ...]  # of the outputs in the fit


@final
@attrs.frozen(eq=False)
class Program:
    """The functions are `outside`, with `predict`, or with those of a `motion`."""

    summary: str
    inputs: tuple[Variable, ...]
    outputs: tuple[Variable, ...]
    functions: dict[str, Function]
    compare: Callable[[], float]
    motion: Motion | None = None

    @cached_property
    def deviation(self) -> float:
        """From Python's results, over their range. It waits, so that a refusal comes quickly."""
        return self.compare()


def traced(function: Callable[..., Any], *sizes: int) -> Function:
    """Its graph, or a refusal that names the innermost fitted object at fault."""
    try:
        return without_duplicates(trace(function, *sizes))
    except Exception as error:  # a library that is handed unknowns may raise anything
        culprit, place = "the model", ""
        for frame, _ in traceback.walk_tb(error.__traceback__):
            owner = frame.f_locals.get("self")
            if isinstance(owner, Derived):
                culprit, place = f"the derived output {owner.name}", ""
            elif isinstance(owner, Model | Gate | Features):
                culprit = f"{type(owner).__name__}, of {type(owner).__module__}"
                place = f"in {frame.f_code.co_name}, "
        raise NotExportable(
            f"Cannot export {culprit}: {place}{str(error).rstrip('.')}. Do without it, or write it "
            'with the NumPy functions that docs/plugins.md lists under "Export".'
        ) from error


def guarded(function: Function, inputs: InputCodec) -> Function:
    """NaN, where Python would refuse the first input: for NaN, infinity or an unknown category."""
    return only_where(function, partial(_is_valid, inputs), 0)


def only_where(function: Function, holds: Callable[[Array], Mask], place: int) -> Function:
    """NaN, unless a condition holds for all of the input at that `place`."""
    tape = Tape()
    x, y = (Traced.of(tape, node) for node in (function.inputs[place], function.output))
    return Function(function.inputs, x.node_of(np.where(holds(x).all(), y, np.nan)))


def outside(inputs: InputCodec) -> Function:
    def is_outside(x: Array) -> Any:
        return ~((inputs.low <= x) & (x <= inputs.high) & _is_valid(inputs, x[0])).all()

    return traced(is_outside, len(inputs.names))


def _is_valid(inputs: InputCodec, x: Array) -> Mask:
    valid: Mask = np.isfinite(x)
    if columns := [number for number, labels in enumerate(inputs.categories) if labels]:
        counts, codes = [len(labels) for labels in inputs.categories if labels], x[columns]
        valid[columns] = (codes == np.floor(codes)) & (codes >= 0) & (codes < counts)
    return valid

"""An FMU's variables, in the order of their values. A value reference is a place in this list."""

from collections.abc import Iterator, Sequence
from typing import final

import attrs

from surrogate.export.program import Program
from surrogate.export.variables import Variable, distinct, printable

GROUPS = ("INPUTS", "SIGNALS", "INITIAL", "VELOCITY", "OUTPUTS", "OUTSIDE", "TIME")


@final
@attrs.frozen
class Port:
    """One variable of the FMU."""

    name: str
    group: str
    causality: str
    of: Variable
    dimensions: tuple[int, ...] = ()
    size: int = 1
    start: Sequence[float] = ()  # of each value, if the importer sets it


def ports_of(program: Program, version: int) -> list[Port]:
    """FMI 3 has arrays. For FMI 2, each of their elements is a variable."""
    ports = []
    for group, causality, each, start in _variables(program):
        if version == 3 and each.shape:
            dimensions = each.shape + (2,) * each.is_complex
            ports.append(Port(each.name, group, causality, each, dimensions, each.size, start))
        else:
            ports += [
                Port(name, group, causality, each, start=start[number : number + 1])
                for number, name in enumerate(each.element_names())
            ]
    names = distinct(printable(port.name).strip() or "_" for port in ports)
    return [attrs.evolve(port, name=name) for port, name in zip(ports, names, strict=True)]


def _variables(program: Program) -> Iterator[tuple[str, str, Variable, Sequence[float]]]:
    motion = program.motion
    for each in program.inputs:
        yield "INPUTS", "parameter" if motion else "input", each, [_middle(each)]
    if motion:
        yield from (("SIGNALS", "input", each, [_middle(each)]) for each in motion.signals)
        for name in sorted(motion.needs):
            start = motion.centre if name == "initial" else [0.0] * len(motion.centre)
            yield name.upper(), "parameter", Variable(name, program.outputs[0].shape), start
    yield from (("OUTPUTS", "output", each, ()) for each in program.outputs)
    yield "OUTSIDE", "local", Variable("outside"), ()
    yield "TIME", "independent", Variable("time"), ()


def _middle(variable: Variable) -> float:
    """Of the range; or the first label."""
    low, high = variable.range or (0.0, 0.0)
    return 0 if variable.labels else low / 2 + high / 2

"""An FMU's variables, in the order of their values. A value reference is a place in this list."""

from collections.abc import Iterator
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

    @property
    def is_set(self) -> bool:
        return self.causality in ("input", "parameter")

    @property
    def start(self) -> float:
        """The first label, or the middle of the range."""
        low, high = self.of.range or (0.0, 0.0)
        return 0 if self.of.labels else low / 2 + high / 2


def ports_of(program: Program, version: int) -> list[Port]:
    """FMI 3 has arrays. For FMI 2, each of their elements is a variable."""
    ports = []
    for group, causality, each in _variables(program):
        if version == 3 and each.shape:
            dimensions = each.shape + (2,) * each.is_complex
            ports.append(Port(each.name, group, causality, each, dimensions, each.size))
        else:
            ports += [Port(name, group, causality, each) for name in each.element_names()]
    names = distinct(printable(port.name).strip() or "_" for port in ports)
    return [attrs.evolve(port, name=name) for port, name in zip(ports, names, strict=True)]


def _variables(program: Program) -> Iterator[tuple[str, str, Variable]]:
    motion = program.motion
    yield from (("INPUTS", "parameter" if motion else "input", each) for each in program.inputs)
    if motion:
        yield from (("SIGNALS", "input", each) for each in motion.signals)
        for name in sorted(motion.needs):
            yield name.upper(), "parameter", Variable(name, program.outputs[0].shape)
    yield from (("OUTPUTS", "output", each) for each in program.outputs)
    yield "OUTSIDE", "local", Variable("outside")
    yield "TIME", "independent", Variable("time")

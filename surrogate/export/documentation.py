"""The text that travels with an export, and templates of C."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from string import Template

from surrogate.export.program import Program
from surrogate.export.variables import Variable, printable, with_starts

MARK = "Written by surrogate export."


def description(program: Program) -> list[str]:
    """Lines on the model and on each of its variables."""
    lines = [f"{MARK} {program.summary}"]
    signals = program.motion.signals if program.motion else ()
    for title, symbol, variables in (
        ("Inputs", "x", program.inputs),
        ("Signals", "u", signals),
        ("Outputs, with arrays in C order", "y", program.outputs),
    ):
        lines += ["", f"{title}:", *_rows(symbol, variables)] if variables else []
    if program.motion:
        lines += [
            "",
            "The equations hold for steps from {!r} to {!r}.".format(*program.motion.step_range),
        ]
        if needs := " and ".join(program.motion.needs):
            lines.append(f"The fitted runs started in unlike ways, so a run needs {needs}.")
    agreement = f"It differed from Python by at most {program.deviation:.1e} of an output's range."
    return [*lines, "", agreement]


def template(name: str, /, **values: object) -> str:
    text = files("surrogate.export").joinpath("templates", name).read_text(encoding="utf-8")
    return Template(text).substitute(values)


def _rows(symbol: str, variables: Sequence[Variable]) -> Iterator[str]:
    for start, each in with_starts(variables):
        places = f"{start}..{start + each.size - 1}" if each.size > 1 else start
        yield printable(f'  {symbol}[{places}] "{each.name}": {each.describe()}'.removesuffix(": "))

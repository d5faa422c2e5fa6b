"""`surrogate learn --fidelity`: one command, with another value of a placeholder at each level."""

from typing import TYPE_CHECKING

import attrs
import click

if TYPE_CHECKING:
    from surrogate.learning.program import Program

fidelity_option = click.option(
    "--fidelity",
    metavar="NAME=VALUE:COST,...",
    help="What {NAME} is at each level, coarsest first, and what a run then costs: h=4:1,1:20. "
    "--budget is then a cost.",
)


def levels_of(program: "Program", text: str) -> list[tuple["Program", float]]:
    """The finest level keeps the program's folder, and each other gets one inside it."""
    name, _, entries = (part.strip() for part in text.partition("="))
    try:
        pairs = (entry.rsplit(":", 1) for entry in entries.split(","))
        levels = [(value.strip(), float(cost)) for value, cost in pairs]
    except ValueError:
        levels = []
    if len(levels) < 2:
        raise click.UsageError(f"Got --fidelity {text}. Write two or more levels like h=4:1,1:20.")
    if name in program.names or not program.fills(name):
        raise click.UsageError(
            f"--fidelity needs {{{name}}} in the command or in a template, and in no --input."
        )
    folders = [*(program.folder / f"level{n}" for n in range(len(levels) - 1)), program.folder]
    return [
        (attrs.evolve(program, folder=folder, constants=((name, value),)), cost)
        for folder, (value, cost) in zip(folders, levels, strict=True)
    ]

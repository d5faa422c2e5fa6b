"""Options and output that several commands have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import click

from surrogate.core.errors import require

Command = TypeVar("Command", bound=Callable[..., None])
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)


def _check_step(context: click.Context, option: click.Parameter, step: str | None) -> str | None:
    """Before any solver is run."""
    if step is not None:
        from surrogate.files.meshes.choices import parse_step

        parse_step(step)
    return step


model_argument = click.argument("model", type=EXISTING_FILE)
seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="The same seed gives the same model.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler."
)
jobs_option = click.option(
    "--jobs", type=int, default=-1, metavar="N", help="How many cores to use.  [default: all]"
)
snapshots_option = click.option(
    "--snapshots",
    metavar="PATTERN",
    help="A mesh file for each row: a quoted pattern like 'run_*.vtu', or a column of file names.",
)
step_option = click.option(
    "--step",
    metavar="STEP",
    callback=_check_step,
    help="The time step in each mesh file: first, last, all, a number from 0, or like t=0.5.",
)


def table_options(command: Command) -> Command:
    """`sheet` and `decimal`, as `read_table` takes them."""
    sheet = click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
    decimal = click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        callback=lambda context, option, mark: {"point": ".", "comma": ","}.get(mark),
        help="The decimal mark, where the file leaves it in doubt.",
    )
    return sheet(decimal(command))


def say(*lines: str) -> None:
    """Print lines that quote users' files, whose control characters must not reach a terminal."""
    for line in lines:
        click.echo(printable(line))


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Connect to a Dask scheduler, if one is given. The library finds the client by itself."""
    if scheduler is None:
        yield
        return
    with require("distributed", "dask").Client(scheduler):
        yield

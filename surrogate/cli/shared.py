"""Options and output that several commands have in common."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from surrogate.core.errors import RowsWarning, require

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


def _read_limits(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """As `Surrogate` takes them: one pair for all outputs, or a dict of pairs."""
    limits = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        try:
            low, high = (end.strip() for end in ends.split(":"))
            limits[name.strip()] = pair = float(low or "-inf"), float(high or "inf")
        except ValueError:
            pair = math.nan, math.nan
        if not pair[0] < pair[1]:
            raise click.BadParameter(f"Got {text}. Write it like yield=0:1, gap=0: or T=:900.")
    if "" in limits and len(texts) > 1:
        raise click.BadParameter(
            "Limits with no name hold for all outputs. Name each, or give one."
        )
    return limits.get("", limits or None)


def read_derived(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    """As `Surrogate.derive` takes them. Their form is checked before any solver is run."""
    definitions: dict[str, str] = {}
    for text in texts:
        from surrogate.emulator.definitions import parse

        name, _, formula = (part.strip() for part in text.partition("="))
        if not name or not formula or "(" in name or name in definitions:
            raise click.BadParameter(f"Got {text}. Give each a name of its own: 'top=peak(T)'.")
        try:
            parse(formula)
        except SyntaxError as error:
            raise click.BadParameter(f"{error.msg}.") from None
        definitions[name] = formula
    return definitions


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
axis_option = click.option(
    "--axis",
    metavar="COLUMN",
    help="The time or frequency of the model's curves.  [default: as in the fit]",
)
step_option = click.option(
    "--step",
    metavar="STEP",
    callback=_check_step,
    help="The time step in each mesh file: first, last, all, a number from 0, or like t=0.5.",
)
missing_option = click.option(
    "--missing",
    type=float,
    metavar="NUMBER",
    multiple=True,
    help="A value that marks a missing output, such as -999.",
)
limits_option = click.option(
    "--limits",
    metavar="NAME=LOW:HIGH",
    multiple=True,
    callback=_read_limits,
    help="What an output cannot pass: yield=0:1, or gap=0: with one end open.",
)
derive_option = click.option(
    "--derive",
    "derived",
    metavar="NAME=FORMULA",
    multiple=True,
    callback=read_derived,
    help="An output to work out from the others: 'mises=von_mises(S)', 'top=peak(magnitude(U))'.",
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
def naming_rows(source: str, lines: Callable[[Sequence[int]], list[int]]) -> Iterator[None]:
    """Show warnings about rows of a fit with the `lines` at which they stand in the user's file."""
    show = warnings.showwarning

    def show_lines(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, RowsWarning):
            message = message.naming(lines(message.rows), f" in {source}")
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_lines
        yield


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Connect to a Dask scheduler, if one is given. The library finds the client by itself."""
    if scheduler is None:
        yield
        return
    with require("distributed", "dask").Client(scheduler):
        yield

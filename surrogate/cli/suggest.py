"""`surrogate suggest`: the next runs, for a solver that someone else starts."""

import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import shared
from surrogate.cli.goals import goal_options
from surrogate.cli.inputs import condition_option, input_option, read_bounds, runs_of
from surrogate.cli.overwriting import publishing

if TYPE_CHECKING:
    from surrogate.files.table import Table


@click.command()
@click.argument("data", type=shared.EXISTING_FILE, required=False)
@input_option
@condition_option
@click.option(
    "-n", "--count", type=click.IntRange(min=1), default=1, show_default=True, help="How many runs."
)
@click.option(
    "-o",
    "--output",
    type=shared.NEW_FILE,
    help="A .csv, .tsv, .xlsx or .parquet file.  [default: CSV on standard output]",
)
@click.option(
    "--outputs",
    metavar="NAMES",
    multiple=True,
    help="Their columns, between commas.  [default: the goal's, or all other numbers]",
)
@goal_options
@shared.derive_option
@shared.missing_option
@shared.seed_option
@shared.table_options
def suggest(
    data: Path | None,
    inputs: tuple[str, ...],
    conditions: tuple[str, ...],
    count: int,
    output: Path | None,
    outputs: tuple[str, ...],
    goal: Any,
    derived: dict[str, str],
    missing: tuple[float, ...],
    seed: int,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Suggest the next runs, given those in DATA, or the first ones without it.

    A row of DATA whose outputs are empty is a pending run. One with inf, or a --missing value, has
    failed. The new rows have the form of DATA: append them, and fill in their outputs.

    \b
        surrogate suggest runs.csv --input t=1:5 --input metal=steel,alu \\
            --minimize mass --subject-to 'stress<=250' -n 4 -o next.csv
    """
    import surrogate
    from surrogate.files.output import WRITERS, write_csv, write_table

    if output and output.suffix.lower() not in WRITERS:
        raise ValueError(f"Cannot write {output}. End its name in one of {', '.join(WRITERS)}.")
    bounds = read_bounds(inputs)
    names = tuple(name.strip() for text in outputs for name in text.split(","))
    table = _read(data, sheet, decimal) if data else None
    names = _needed(names, goal, derived, bounds, table)
    X, Y = runs_of(table, bounds, names) if table else (None, None)
    options: dict[str, Any] = {
        "condition": conditions,
        "derive": derived,
        "missing": missing or None,
    }
    chosen = surrogate.suggest(X, Y, bounds, count, goal, **options, random_state=seed)
    rows = [_new_rows(chosen, bounds, table, names)]
    form = _form(table, decimal)
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # as with -o, so that names read back
        write_csv(sys.stdout, rows, *form)
        return
    with publishing(output, data) as draft:
        if form and data and output.suffix.lower() == data.suffix.lower():
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, rows, *form)
        else:
            write_table(draft, rows)


def _needed(
    names: tuple[str, ...],
    goal: Any,
    derived: dict[str, str],
    bounds: Mapping[str, Any],
    table: "Table | None",
) -> tuple[str, ...]:
    """Those outputs, and all that the goal and the definitions take. Numbers count among all."""
    from surrogate.emulator.definitions import names_in
    from surrogate.files.cells import spelled

    if goal is None or not all(isinstance(name, str) for name in goal.outputs):
        return names
    known = [*derived, *names, *(bounds if table else ())]  # only a table tells t from T
    aims = (n if table and n in table.columns else spelled(n, known) or n for n in goal.outputs)
    taken = [*aims, *(name for text in derived.values() for name in sorted(names_in(text)))]
    others = [name for name in taken if name not in bounds and name not in derived]
    return tuple(dict.fromkeys([*names, *others]))


def _read(data: Path, sheet: str | None, decimal: str | None) -> "Table":
    from surrogate.files import read_table
    from surrogate.files.table import NoRowsError

    try:
        return read_table(data, sheet=sheet, decimal=decimal)
    except NoRowsError as error:
        return error.table


def _form(table: "Table | None", decimal: str | None) -> tuple[str, ...]:
    """The separator and the decimal mark of a text table, so that new rows can be added to it."""
    if table is None or table.separator is None:
        return ()
    # A spreadsheet that writes semicolons would read 1.234567 as a million.
    usual = "," if table.separator == ";" else "."
    return table.separator, decimal or table.decimal or usual


def _new_rows(
    X: Any, bounds: Mapping[str, Any], table: "Table | None", outputs: tuple[str, ...]
) -> dict[str, Any]:
    """In the columns of the table, or else of the inputs and outputs. Only inputs are filled in."""
    import numpy as np

    from surrogate.learning.bounds import Bounds

    inputs = {
        name: column.astype(object if axis.labels else int if axis.is_whole else float)
        for name, axis, column in zip(bounds, Bounds.of(bounds).axes, X.T, strict=True)
    }
    empty = np.full(len(X), "", dtype=object)
    if table is None:
        return inputs | dict.fromkeys(outputs, empty)
    titles = [title for title, column in table.columns.items() if len(column.shape) == 1]
    found = {title: column for name, column in inputs.items() if (title := table.find(name))}
    return dict.fromkeys(titles, empty) | found

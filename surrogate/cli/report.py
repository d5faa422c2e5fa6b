"""`surrogate report`: one page on how far a saved model can be trusted."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from surrogate.cli import shared
from surrogate.cli.overwriting import publishing
from surrogate.cli.record import spelled_units, units_option

if TYPE_CHECKING:
    from surrogate.analysis.comparison import Comparison
    from surrogate.emulator import Emulator
    from surrogate.files.table import Table

MOST_TEST_ROWS = 20_000
MOST_TEST_VALUES = 1 << 26


@click.command()
@shared.model_argument
@click.option("-o", "--output", type=shared.NEW_FILE, help="[default: MODEL, ending in .html]")
@click.option("--test", type=shared.EXISTING_FILE, help="Runs that the model has not seen.")
@click.option("--title", help="[default: the name of MODEL]")
@units_option
@shared.snapshots_option
@shared.step_option
@shared.table_options
def report(
    model: Path,
    output: Path | None,
    test: Path | None,
    title: str | None,
    units: dict[str, str],
    snapshots: str | None,
    step: str | None,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Write a self-contained page on MODEL: its errors, its intervals, and what matters."""
    from surrogate.analysis.study import Study
    from surrogate.emulator import Emulator
    from surrogate.files.formats import read_table
    from surrogate.report import write

    if snapshots and not test:
        raise click.UsageError("--snapshots gives the fields of the runs in --test. Give both.")
    output = output or model.with_suffix(".html")
    with publishing(output, model, test) as draft:
        emulator = Emulator.load(model)
        table = None if test is None else read_table(test, sheet=sheet, decimal=decimal)
        runs = None if table is None else _test_runs(emulator, table, snapshots, step)
        write(
            Study(emulator, runs, units=spelled_units(emulator, units)), draft, title or model.name
        )
    shared.say(f"Wrote {output}")


def _test_runs(
    emulator: "Emulator", table: "Table", snapshots: str | None, step: str | None
) -> "Comparison":
    """As many as fit in memory, each known by its row in the file."""
    import attrs
    import numpy as np

    from surrogate.analysis.comparison import Comparison
    from surrogate.files.fields import saved_mesh
    from surrogate.files.table import warn
    from surrogate.files.trials import Trial, trials

    taken, rows, values = list[Trial](), 0, 0
    for there, X, Y, lines in trials(emulator, table, snapshots, step):
        room = math.ceil((MOST_TEST_VALUES - values) / there.outputs.size)
        if (count := min(len(X), MOST_TEST_ROWS - rows, room)) > 0:
            taken.append(Trial(there, X[:count], Y[:count], lines[:count]))
            rows, values = rows + count, values + count * there.outputs.size
        if count < len(X):
            warn(f"The report takes the first {rows:,} test runs. surrogate validate takes all.")
            break
    if all(each.emulator is emulator for each in taken):
        X, Y, lines = (np.concatenate(parts) for parts in list(zip(*taken, strict=True))[1:])
        return Comparison.tested(emulator, X, Y, lines)
    singles = [attrs.evolve(Comparison.tested(*t), mesh=saved_mesh(t.emulator)) for t in taken]
    return Comparison.joined(emulator, singles)

"""`surrogate report`: one page on how far a saved model can be trusted."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import shared
from surrogate.cli.overwriting import publishing

if TYPE_CHECKING:
    from surrogate.emulator import Emulator
    from surrogate.files.table import Table

MOST_TEST_ROWS = 20_000
MOST_TEST_VALUES = 1 << 26


@click.command()
@shared.model_argument
@click.option("-o", "--output", type=shared.NEW_FILE, help="[default: MODEL, ending in .html]")
@click.option("--test", type=shared.EXISTING_FILE, help="Runs that the model has not seen.")
@click.option("--title", help="[default: the name of MODEL]")
@shared.snapshots_option
@shared.table_options
def report(
    model: Path,
    output: Path | None,
    test: Path | None,
    title: str | None,
    snapshots: str | None,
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
        runs = None if table is None else _test_runs(emulator, table, snapshots)
        write(Study(emulator, runs), draft, title or model.name)
    shared.say(f"Wrote {output}")


def _test_runs(emulator: "Emulator", table: "Table", snapshots: str | None) -> tuple[Any, ...]:
    """Inputs by name, outputs, and each run's row in the file."""
    import numpy as np

    from surrogate.files.matching import match_inputs, match_outputs
    from surrogate.files.table import warn
    from surrogate.files.training import failed_rows, stack_outputs

    outputs = match_outputs(table, emulator, snapshots)
    failed = failed_rows(table, outputs)
    X, Y = match_inputs(table, emulator, failed, outputs), stack_outputs(outputs, failed)
    count = min(X.shape[0], MOST_TEST_ROWS, -(-MOST_TEST_VALUES // emulator.outputs.size))
    if count < X.shape[0]:
        warn(f"The report takes the first {count:,} test runs. surrogate validate takes them all.")
    codec = emulator.inputs
    inputs = {
        name: np.take(labels, column.astype(int)) if labels else column
        for name, labels, column in zip(codec.names, codec.categories, X[:count].T, strict=True)
    }
    rows = [table.line(row) for row in Y.source_rows(np.arange(count)).tolist()]
    return inputs, Y[:count], np.array(rows)

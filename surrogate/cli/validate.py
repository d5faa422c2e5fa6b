"""`surrogate validate`: a saved model's errors on runs that it has not seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from surrogate.cli import shared
from surrogate.core.wording import aligned

if TYPE_CHECKING:
    from surrogate.analysis.scores import Score
    from surrogate.files.table import Table


@click.command()
@shared.model_argument
@click.argument("data", type=shared.EXISTING_FILE)
@click.option(
    "--coverage", type=shared.PROBABILITY, help="Of the intervals to check.  [default: 0.9]"
)
@shared.missing_option
@shared.snapshots_option
@shared.step_option
@shared.jobs_option
@shared.table_options
def validate(
    model: Path,
    data: Path,
    coverage: float | None,
    missing: tuple[float, ...],
    snapshots: str | None,
    step: str | None,
    jobs: int,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Measure a model's errors on the runs in DATA.

    DATA holds inputs and true outputs of runs that MODEL was not fitted on.
    """
    import numpy as np

    from surrogate.analysis.comparison import Comparison
    from surrogate.analysis.scores import Score
    from surrogate.core.wording import counted
    from surrogate.emulator import Emulator
    from surrogate.files.formats import read_table
    from surrogate.files.matching import match_inputs, match_outputs
    from surrogate.files.predictions import usual_coverage
    from surrogate.files.table import chunks, warn
    from surrogate.files.training import failed_rows, stack_outputs

    emulator, table = Emulator.load(model), read_table(data, sheet=sheet, decimal=decimal)
    outputs = match_outputs(table, emulator, snapshots, step, missing)
    failed = failed_rows(table, outputs)
    X, Y = match_inputs(table, emulator, failed, outputs), stack_outputs(outputs, failed)
    coverage = None if emulator.is_basis_only else coverage or usual_coverage(emulator)
    scores = [Score(quantity, coverage) for quantity in emulator.outputs.quantities]
    repeats = strays = 0
    for rows in chunks(X.shape[0], X.shape[1] + emulator.outputs.size):
        numbers = Y.source_rows(np.arange(rows.start, rows.stop))
        runs = Comparison.tested(emulator, np.asarray(X[rows], float), Y[rows], numbers, jobs)
        repeats, strays = repeats + runs.repeats, strays + int(runs.outside.sum())
        for score in scores:
            score.add(runs)
    if strays:
        warn(f"Well outside the training range, and so extrapolated: {counted(strays, 'row')}.")
    if repeats:
        warn(
            f"At least {counted(repeats, 'row')} had the same inputs in training, so these errors "
            "may be too small."
        )
    kind = "Projection errors" if emulator.is_basis_only else "Errors"
    heading = f"{kind} on {counted(Y.shape[0], 'row')} of {table.source}"
    shared.say(heading, *_lines(scores, table, coverage))


def _lines(scores: Sequence["Score"], table: "Table", coverage: float | None) -> list[str]:
    """A table with a row for each quantity."""
    titles = ["Output", "RMSE", "Worst error", "In row", "Peak error"]
    titles += [f"Coverage of {100 * coverage:g}% intervals"] if coverage else []
    grid = [titles]
    for score in scores:
        worst, row = score.worst
        figures = [f"{score.rmse:.4g}", f"{worst:.4g}", str(table.line(row))]
        figures += [
            f"{score.peak_error:.4g}",
            f"{score.share_covered:.1%}" if score.checked else "-",
        ]
        grid.append([score.quantity.name, *(figures if score.runs else ["-"] * 5)][: len(titles)])
    return aligned(grid)

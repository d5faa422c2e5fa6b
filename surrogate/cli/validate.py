"""`surrogate validate`: a saved model's errors on runs that it has not seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from surrogate.cli import shared
from surrogate.core.wording import aligned

if TYPE_CHECKING:
    from surrogate.analysis.scores import Score


@click.command()
@shared.model_argument
@click.argument("data", type=shared.EXISTING_FILE)
@click.option(
    "--coverage", type=shared.PROBABILITY, help="Of the intervals to check.  [default: 0.9]"
)
@shared.missing_option
@shared.snapshots_option
@shared.step_option
@shared.axis_option
@shared.jobs_option
@shared.table_options
def validate(
    model: Path,
    data: Path,
    coverage: float | None,
    missing: tuple[float, ...],
    snapshots: str | None,
    step: str | None,
    axis: str | None,
    jobs: int,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Measure a model's errors on the runs in DATA.

    DATA holds inputs and true outputs of runs that MODEL was not fitted on.
    """
    from surrogate.analysis.comparison import Comparison
    from surrogate.analysis.scores import Score
    from surrogate.core.wording import counted
    from surrogate.emulator import Emulator
    from surrogate.files.formats import read_table
    from surrogate.files.predictions import usual_coverage
    from surrogate.files.shapes import with_axis
    from surrogate.files.table import warn
    from surrogate.files.trials import trials

    emulator, table = Emulator.load(model), read_table(data, sheet=sheet, decimal=decimal)
    emulator = with_axis(emulator, axis and table.name(axis))
    coverage = None if emulator.is_basis_only else coverage or usual_coverage(emulator)
    scores = {each.name: Score(each, coverage) for each in emulator.outputs.quantities}
    count = repeats = strays = 0
    for trial in trials(emulator, table, snapshots, step, missing):
        runs = Comparison.tested(*trial, jobs)
        count += len(runs)
        repeats, strays = repeats + runs.repeats, strays + int(runs.outside.sum())
        for quantity in trial.emulator.outputs.quantities:
            scores[quantity.name].quantity = quantity  # on these runs' points
            scores[quantity.name].add(runs)
    if strays:
        warn(f"Well outside the training range, and so extrapolated: {counted(strays, 'row')}.")
    if repeats:
        warn(
            f"At least {counted(repeats, 'row')} had the same inputs in training, so these errors "
            "may be too small."
        )
    kind = "Projection errors" if emulator.is_basis_only else "Errors"
    noun = "run" if "axis" in emulator.attachments else "row"
    heading = f"{kind} on {counted(count, noun)} of {table.source}"
    shared.say(heading, *_lines([*scores.values()], coverage))


def _lines(scores: Sequence["Score"], coverage: float | None) -> list[str]:
    """A table with a row for each quantity."""
    titles = ["Output", "RMSE", "Worst error", "In row", "Peak error"]
    titles += [f"Coverage of {100 * coverage:g}% intervals"] if coverage else []
    grid = [titles]
    for score in scores:
        worst, row = score.worst
        figures = [f"{score.rmse:.4g}", f"{worst:.4g}", str(row)]
        figures += [
            f"{score.peak_error:.4g}",
            f"{score.share_covered:.1%}" if score.checked else "-",
        ]
        grid.append([score.quantity.name, *(figures if score.runs else ["-"] * 5)][: len(titles)])
    return aligned(grid)

"""`surrogate validate`: a saved model's errors on runs that it has not seen."""

from pathlib import Path

import click

from surrogate.cli import shared


@click.command()
@shared.model_argument
@click.argument("data", type=shared.EXISTING_FILE)
@click.option(
    "--coverage", type=shared.PROBABILITY, help="Of the intervals to check.  [default: 0.9]"
)
@shared.snapshots_option
@shared.step_option
@shared.jobs_option
@shared.table_options
def validate(
    model: Path,
    data: Path,
    coverage: float | None,
    snapshots: str | None,
    step: str | None,
    jobs: int,
    sheet: str | None,
    decimal: str | None,
) -> None:
    """Measure a model's errors on the runs in DATA.

    DATA holds inputs and true outputs of runs that MODEL was not fitted on.
    """
    from surrogate.cli.accounts import related
    from surrogate.cli.scores import Score, score_lines, warn_of_seen_runs
    from surrogate.emulator import Emulator
    from surrogate.files.fields import output_fields
    from surrogate.files.formats import read_table
    from surrogate.files.matching import match_inputs, match_outputs
    from surrogate.files.predictions import batches, usual_coverage
    from surrogate.files.training import failed_rows, stack_outputs

    emulator, table = Emulator.load(model), read_table(data, sheet=sheet, decimal=decimal)
    outputs = match_outputs(table, emulator, snapshots, step)
    failed = failed_rows(table, outputs)
    X, Y = match_inputs(table, emulator, failed, outputs), stack_outputs(outputs, failed)
    coverage = coverage or usual_coverage(emulator)
    scores = [Score(field) for field in related(output_fields(emulator))]
    for batch in batches(emulator, X, coverage, jobs):
        truth = Y[batch.rows]
        for score in scores:
            score.add(batch, truth)
    warn_of_seen_runs(emulator, X)
    shared.say(*score_lines(scores, table, Y, coverage))

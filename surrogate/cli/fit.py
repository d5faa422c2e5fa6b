"""`surrogate fit`: from a file of runs to a saved model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from surrogate.cli import shared
from surrogate.cli.derive import save_derived
from surrogate.cli.overwriting import check_model_target, check_target
from surrogate.cli.recipes import read_refiner
from surrogate.cli.record import keep_runs_to_draw, record, units_option


def _columns(name: str, text: str) -> Callable[[shared.Command], shared.Command]:
    return click.option(name, metavar="COLUMNS", multiple=True, help=text)


@click.command()
@click.argument("data", type=shared.EXISTING_FILE)
@click.option(
    "-o", "--output", type=shared.NEW_FILE, help="Where to save the model.  [default: model.h5]"
)
@_columns("--outputs", "What to predict: names, patterns (p_*) or ranges (a..d), between commas.")
@_columns("--inputs", "What to predict from.  [default: the other columns that vary]")
@_columns("--ignore", "Columns that are not inputs.")
@_columns("--categorical", "Inputs whose numbers are only labels.")
@_columns("--gradients", "Derivatives, each named after its output and input, like d_mass_t.")
@click.option("--weights", metavar="COLUMN", help="How much each row counts.")
@click.option("--runs", metavar="COLUMN", help="Rows that share its value are held out together.")
@click.option("--fidelity", metavar="COLUMN", help="Each run's level. The highest is predicted.")
@click.option(
    "--axis", metavar="COLUMN", help="The time or frequency along which outputs are curves."
)
@shared.missing_option
@shared.limits_option
@shared.derive_option
@units_option
@shared.snapshots_option
@shared.step_option
@click.option("--field", "fields", metavar="NAMES", multiple=True, help="Data in the snapshots.")
@click.option(
    "--moving-mesh", is_flag=True, help="The mesh varies, although most files have the same."
)
@click.option(
    "--refiner",
    default="auto",
    show_default=True,
    help="A name; one with options, like 'auto(time_limit=10, tolerance=1e-3)' or "
    "'tree(max_depth=3)'; or a .toml file.",
)
@click.option("--inner-product", type=shared.EXISTING_FILE, help="A mass matrix or nodal weights.")
@click.option("--checkpoint", type=shared.NEW_FILE, help="Lets an interrupted fit resume.")
@shared.seed_option
@shared.jobs_option
@shared.scheduler_option
@shared.table_options
def fit(
    data: Path,
    output: Path | None,
    axis: str | None,
    limits: Any,
    derived: dict[str, str],
    units: dict[str, str],
    snapshots: str | None,
    step: str | None,
    fields: tuple[str, ...],
    moving_mesh: bool,
    refiner: str,
    inner_product: Path | None,
    checkpoint: Path | None,
    seed: int,
    jobs: int,
    scheduler: str | None,
    sheet: str | None,
    decimal: str | None,
    **columns: Any,
) -> None:
    """Fit a model to the runs in DATA.

    DATA is CSV or another text table, xlsx, Parquet, or an npz, HDF5 or .mat file with the arrays
    X and Y.
    """
    import attrs

    from surrogate.cli.accounts import source_lines
    from surrogate.emulator.failures import note_failures
    from surrogate.emulator.summary import error_lines
    from surrogate.estimators.plain import PlainSurrogate
    from surrogate.files.curves import along_axis
    from surrogate.files.formats import read_matrix, read_table
    from surrogate.files.meshes import companion
    from surrogate.files.pairing import Pairing
    from surrogate.files.training import Choice, Training

    if (fields or moving_mesh or step) and not snapshots:
        raise click.UsageError("--field, --step and --moving-mesh need --snapshots.")
    if axis and snapshots:
        raise click.UsageError("--axis is for tables. Mesh files hold their own times.")
    if output is None and Path("model.h5").exists():
        raise click.UsageError("model.h5 exists. Give -o model.h5 to replace it, or another name.")
    output = output or Path("model.h5")
    component = read_refiner(refiner)
    table, choice = read_table(data, sheet=sheet, decimal=decimal), Choice(**columns)
    pairing = Pairing.of(table, snapshots) if snapshots else None
    files = pairing.files if pairing else []
    sources = [data, inner_product, Path(refiner), *files, *filter(None, map(companion, files))]
    check_model_target(output, checkpoint, *sources)
    if checkpoint:
        check_target(checkpoint, *sources)

    if pairing and pairing.column:
        choice = attrs.evolve(choice, ignore=(*choice.ignore, pairing.column))
    if axis := axis and table.name(axis):
        if axis in table.select([*choice.inputs, *choice.outputs]):
            raise click.UsageError(f"'{axis}' is the axis. Leave it out of --inputs and --outputs.")
        choice = attrs.evolve(choice, ignore=(*choice.ignore, axis))
    names = [name.strip() for request in fields for name in request.split(",")]
    moving_mesh = moving_mesh or bool(choice.fidelity)  # a few fine meshes are no mistake
    training = Training.of(
        table, choice, pairing.read(names, moving_mesh, step) if pairing else None
    )
    training = along_axis(training, axis) if axis else training
    shared.say(*source_lines(training), *[f"Snapshots: {pairing}"] * bool(pairing))

    Y, groups = training.declared_outputs()
    model = PlainSurrogate(
        component,
        inner_product=inner_product and training.inner_product(read_matrix(inner_product)),
        groups=groups,
        limits=training.limits(limits),
        missing=choice.missing or None,
        checkpoint=checkpoint,
        n_jobs=jobs,
        random_state=seed,
    )
    with shared.cluster(scheduler), shared.naming_rows(table.source, training.lines):
        points, levels = training.points or None, training.fidelity and training.fidelity[1]
        model.fit(
            training.X,
            Y,
            training.weights,
            training.runs,
            points=points,
            fidelity=levels,
            gradients=training.gradients(),
        )
    model.emulator.attachments.update(training.attachments(model.emulator))
    note_failures(model.emulator, training.failed_inputs())
    record(model.emulator, units, [*derived])
    keep_runs_to_draw(model.emulator, training.meshes, training.outputs_of, derived)
    check_model_target(output)  # again, since a file may have appeared during the fit
    save_derived(model, derived, output)
    shared.say(f"Fitted on {training.X.shape[0]:,} rows, and saved as {output}")
    shared.say(*error_lines(model.emulator))

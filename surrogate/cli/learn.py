"""`surrogate learn`: from an external program to a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import shared
from surrogate.cli.derive import save_derived
from surrogate.cli.goals import goal_options
from surrogate.cli.inputs import condition_option, input_option, read_bounds, runs_of
from surrogate.cli.levels import fidelity_option, levels_of
from surrogate.cli.overwriting import check_model_target, check_target
from surrogate.cli.recipes import read_refiner
from surrogate.cli.record import keep_runs_to_draw, number_runs, record, units_option

if TYPE_CHECKING:
    from surrogate.learning.gathering import Results

POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.argument("command", nargs=-1, required=True)
@input_option
@condition_option
@goal_options
@fidelity_option
@click.option("--budget", type=click.IntRange(min=1), required=True, help="The most runs to make.")
@click.option(
    "-o", "--output", type=shared.NEW_FILE, help="Where to save the model.  [default: model.h5]"
)
@click.option(
    "--template",
    "templates",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="A file, or a folder's contents, to copy into each run's folder with {NAME} filled in.",
)
@click.option(
    "--result",
    "results",
    metavar="FILE",
    multiple=True,
    help="For each file that the program writes. - is its standard output.  [default: -]",
)
@click.option(
    "--outputs",
    "--field",
    metavar="NAMES",
    multiple=True,
    help="The values, columns or mesh fields to predict, between commas.",
)
@click.option("--axis", metavar="NAME", help="The time or frequency in the result, for its curves.")
@click.option(
    "--gradients",
    metavar="NAMES",
    multiple=True,
    help="Results that are derivatives, each named after its output and input, like d_mass_t.",
)
@shared.step_option
@shared.missing_option
@shared.limits_option
@shared.derive_option
@units_option
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the runs are kept.  [default: model-runs, for model.h5]",
)
@click.option("--checkpoint", type=shared.NEW_FILE, help="[default: checkpoint.h5 in that folder]")
@click.option("--timeout", type=POSITIVE, metavar="SECONDS", help="Kill a run after this long.")
@click.option("--tolerance", type=POSITIVE, help="Stop at this RMSE over the standard deviation.")
@click.option("--runs", type=shared.EXISTING_FILE, help="A table of runs that you have already.")
@click.option(
    "--keep-runs",
    is_flag=True,
    help="Keep the study's runs, although the program, a template or the outputs have changed.",
)
@click.option("--refiner", default="auto", show_default=True, help="As for `surrogate fit`.")
@click.option("--inner-product", type=shared.EXISTING_FILE, help="A mass matrix or nodal weights.")
@click.option("--jobs", default=1, show_default=True, help="How many runs to make at once.")
@shared.seed_option
@shared.scheduler_option
def learn(
    command: tuple[str, ...],
    inputs: tuple[str, ...],
    conditions: tuple[str, ...],
    goal: Any,
    fidelity: str | None,
    budget: int,
    output: Path | None,
    templates: tuple[Path, ...],
    results: tuple[str, ...],
    outputs: tuple[str, ...],
    axis: str | None,
    gradients: tuple[str, ...],
    step: str | None,
    missing: tuple[float, ...],
    limits: Any,
    derived: dict[str, str],
    units: dict[str, str],
    folder: Path | None,
    checkpoint: Path | None,
    timeout: float | None,
    tolerance: float | None,
    runs: Path | None,
    keep_runs: bool,
    refiner: str,
    inner_product: Path | None,
    jobs: int,
    seed: int,
    scheduler: str | None,
) -> None:
    """Run a program where its runs tell the most, and fit a model to the runs.

    COMMAND, in quotes or after --, is run without a shell in a new folder for each run. && joins
    commands, such as a mesher and a solver. {NAME} or {NAME:.6e} stands for an input's value,
    {run} for the run's number and {here} for this folder. The same call resumes after an
    interruption, and a larger budget continues.

    \b
        surrogate learn './beam --load {F} --height {h}' \\
            --input F=1:1e4:log --input h=0.1:0.3 --budget 100 -o beam.h5
    """
    from surrogate import learning
    from surrogate.cli.journal import Announcer, best_lines, write_log
    from surrogate.emulator.summary import error_lines
    from surrogate.estimators.plain import PlainSurrogate
    from surrogate.files.formats import read_matrix, read_table
    from surrogate.files.table import warn
    from surrogate.learning.program import Program, split_command, template_files
    from surrogate.storage.atomic import locked

    target = output or Path("model.h5")
    folder = folder or target.with_name(f"{target.stem}-runs")
    checkpoint = checkpoint or folder / "checkpoint.h5"
    if output is None and target.exists() and not checkpoint.exists():
        raise click.UsageError("model.h5 exists. Give -o model.h5 to replace it, or another name.")
    files = list(template_files(templates))

    bounds = read_bounds(inputs)
    slopes = tuple(name.strip() for text in gradients for name in text.split(","))
    if outputs and any(set(name) & set("*?") for name in slopes):
        raise click.UsageError("With --outputs, list the names in --gradients, not a pattern.")
    reader = _results(results, outputs and (*outputs, *slopes), step, axis)
    local = {*(place for _, place in files), *map(Path, results)}
    words = split_command(command, set(map(str, local)))
    roots = tuple(path.absolute() for path in templates)
    program = Program(words, tuple(bounds), folder.absolute(), reader, roots, timeout)
    levels = levels_of(program, fidelity) if fidelity else []
    sources = [runs, inner_product, Path(refiner), *program.shared_files(), *dict(files)]
    check_model_target(target, checkpoint, *sources)
    product = inner_product and read_matrix(inner_product)
    surrogate = PlainSurrogate(
        read_refiner(refiner),
        inner_product=product,
        limits=limits,
        missing=missing or None,
        random_state=seed,
    )
    given = runs and runs_of(
        read_table(runs), bounds, tuple(n for n in reader.names if n not in slopes)
    )

    folder.mkdir(parents=True, exist_ok=True)
    check_target(checkpoint, *sources)
    if checkpoint.exists() and checkpoint.stat().st_size:
        shared.say(f"Resuming from the {len(learning.read_runs(checkpoint))} runs in {checkpoint}")
    busy = f"Another process is making runs in {folder}. Wait for it, or name another --folder."
    try:
        with locked(folder / ".surrogate-lock", busy), shared.cluster(scheduler):
            model = learning.learn(
                [*levels] or program,
                bounds,
                budget,
                checkpoint,
                tolerance=tolerance,
                goal=goal,
                condition=conditions,
                derive=derived if goal else None,
                runs=given,
                keep_runs=keep_runs,
                axis=axis,
                gradients=slopes,
                n_jobs=jobs,
                surrogate=surrogate,
                random_state=seed,
                callback=Announcer(program),
            )
    except learning.SolverError as error:
        message = f"{str(error).rstrip('.')}. Each ran in its own folder under {folder}."
        if any(run.is_unread for run in vars(error)["runs"]):
            message += " With another --result or --outputs, they are read without solving again."
        raise ValueError(message) from error
    except KeyboardInterrupt:
        shared.say("", f"The finished runs are in {checkpoint}. The same command resumes.")
        raise
    if model.runs_.mesh is None and any(source.is_mesh for source in reader.sources):
        warn("No run's mesh file is left, so the model is saved without its mesh.")
    record(model.emulator, units, [*derived])
    finished = model.runs_.succeeded
    number_runs(model.emulator, [run.number for run in finished])
    keep_runs_to_draw(model.emulator, model.runs_.meshes, lambda n: finished[n].outputs, derived)
    check_model_target(target)  # again, since a file may have appeared during the study
    save_derived(model, derived, target)
    write_log(program, model.runs_, model.emulator, sources)
    for number, (coarser, _) in enumerate(levels[:-1]):
        write_log(coarser, model.levels_[number], model.emulator.underived, sources)
        shared.say(f"Made {len(model.levels_[number]):,} coarser runs in {coarser.folder}")
    shared.say(f"Fitted on {len(model.runs_.succeeded):,} runs, and saved as {target}")
    shared.say(*error_lines(model.emulator), *best_lines(model))


def _results(
    files: tuple[str, ...], outputs: tuple[str, ...], step: str | None, axis: str | None
) -> "Results":
    from surrogate.learning.gathering import Results

    if any(Path(file).is_absolute() or ".." in Path(file).parts for file in files):
        raise click.UsageError("--result must lie in the run's folder, or runs would share it.")
    names = tuple(name.strip() for text in outputs for name in text.split(","))
    names += (axis,) if axis and names and axis not in names else ()
    results = Results(files, names, step, axis)
    are_meshes = [source.is_mesh for source in results.sources]
    if axis and all(are_meshes):
        raise click.UsageError("--axis is for tables. Mesh files hold their own times.")
    if step and not any(are_meshes) and not any(file.lower().endswith(".dat") for file in files):
        raise click.UsageError("--step needs a mesh file, or CalculiX's .dat, as --result.")
    return results

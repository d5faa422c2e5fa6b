"""`surrogate learn`: from an external program to a saved model."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import shared
from surrogate.cli.derive import save_derived
from surrogate.cli.inputs import condition_option, input_option, read_bounds, read_given
from surrogate.cli.overwriting import check_model_target, check_target
from surrogate.cli.recipes import read_refiner

if TYPE_CHECKING:
    from surrogate.files import Mesh
    from surrogate.learning import Runs
    from surrogate.learning.program import Program

POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.argument("command", nargs=-1, required=True)
@input_option
@condition_option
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
@click.option("--result", metavar="FILE", help="What the program writes.  [default: its output]")
@click.option(
    "--outputs",
    "--field",
    metavar="NAMES",
    multiple=True,
    help="The values, columns or mesh fields to predict, between commas.",
)
@click.option("--axis", metavar="NAME", help="The time or frequency in the result, for its curves.")
@shared.step_option
@shared.missing_option
@shared.limits_option
@shared.derive_option
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the runs are kept.  [default: model-runs, for model.h5]",
)
@click.option("--checkpoint", type=shared.NEW_FILE, help="[default: checkpoint.h5 in that folder]")
@click.option("--timeout", type=POSITIVE, metavar="SECONDS", help="Kill a run after this long.")
@click.option("--tolerance", type=POSITIVE, help="Stop at this error, as a share of the spread.")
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
    budget: int,
    output: Path | None,
    templates: tuple[Path, ...],
    result: str | None,
    outputs: tuple[str, ...],
    axis: str | None,
    step: str | None,
    missing: tuple[float, ...],
    limits: Any,
    derived: dict[str, str],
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
    """Run a program where the model is least sure, and fit a model to the runs.

    COMMAND, in quotes or after --, is run without a shell in a new folder for each run. {NAME}
    or {NAME:.6e} stands for an input's value, {run} for the run's number and {here} for this
    folder. The same call resumes after an interruption, and a larger budget continues.

    \b
        surrogate learn './beam --load {F} --height {h}' \\
            --input F=1:1e4:log --input h=0.1:0.3 --budget 100 -o beam.h5
    """
    from surrogate import Surrogate, learning
    from surrogate.cli.journal import Announcer, write_log
    from surrogate.emulator.summary import error_lines
    from surrogate.files.fields import mesh_attachment
    from surrogate.files.formats import read_matrix
    from surrogate.files.table import warn
    from surrogate.learning.program import Program, split_command, template_files
    from surrogate.learning.results import Result
    from surrogate.storage.atomic import locked

    target = output or Path("model.h5")
    folder = folder or target.with_name(f"{target.stem}-runs")
    checkpoint = checkpoint or folder / "checkpoint.h5"
    if output is None and target.exists() and not checkpoint.exists():
        raise click.UsageError("model.h5 exists. Give -o model.h5 to replace it, or another name.")
    files = list(template_files(templates))
    if result and (Path(result).is_absolute() or ".." in Path(result).parts):
        raise click.UsageError("--result must lie in the run's folder, or runs would share it.")

    bounds = read_bounds(inputs)
    names = tuple(name.strip() for text in outputs for name in text.split(","))
    names += (axis,) if axis and names and axis not in names else ()
    reader = Result(result, names, step)
    if axis and reader.is_mesh:
        raise click.UsageError("--axis is for tables. Mesh files hold their own times.")
    if step and not reader.is_mesh:
        raise click.UsageError("--step needs a mesh file as --result.")
    words = split_command(command, {str(place) for _, place in files} | {str(Path(result or ""))})
    roots = tuple(path.absolute() for path in templates)
    program = Program(words, tuple(bounds), folder.absolute(), reader, roots, timeout)
    sources = [runs, inner_product, Path(refiner), *program.shared_files(), *dict(files)]
    check_model_target(target, checkpoint, *sources)
    product = inner_product and read_matrix(inner_product)
    surrogate = Surrogate(
        read_refiner(refiner),
        inner_product=product,
        limits=limits,
        missing=missing or None,
        random_state=seed,
    )
    given = runs and read_given(runs, bounds, reader.names)

    folder.mkdir(parents=True, exist_ok=True)
    check_target(checkpoint, *sources)
    if checkpoint.exists() and checkpoint.stat().st_size:
        shared.say(f"Resuming from the {len(learning.read_runs(checkpoint))} runs in {checkpoint}")
    busy = f"Another process is making runs in {folder}. Wait for it, or name another --folder."
    try:
        with locked(folder / ".surrogate-lock", busy), shared.cluster(scheduler):
            model = learning.learn(
                program,
                bounds,
                budget,
                checkpoint,
                tolerance=tolerance,
                condition=conditions,
                runs=given,
                keep_runs=keep_runs,
                axis=axis,
                points=partial(_points, program=program) if reader.is_mesh else None,
                n_jobs=jobs,
                surrogate=surrogate,
                random_state=seed,
                callback=Announcer(program),
            )
    except learning.SolverError as error:
        raise ValueError(f"{error}. Each ran in its own folder under {folder}.") from error
    except KeyboardInterrupt:
        shared.say("", f"The finished runs are in {checkpoint}. The same command resumes.")
        raise
    if reader.is_mesh:
        if (mesh := _mesh(model.runs_, program)) is None:
            warn(f"No run's {result} is left, so the model is saved without its mesh.")
        model.emulator.attachments.update(mesh_attachment(mesh))
    check_model_target(target)  # again, since a file may have appeared during the study
    save_derived(model, derived, target)
    write_log(folder, model.runs_, sources)
    shared.say(f"Fitted on {len(model.runs_.succeeded):,} runs, and saved as {target}")
    shared.say(*error_lines(model.emulator))


def _mesh(runs: "Runs", program: "Program") -> "Mesh | None":
    """That of the first run whose result is still there."""
    result = program.result
    folders = (program.run_folder(run.number) for run in runs.succeeded if run.number)
    for folder in filter(lambda folder: result.path(folder).exists(), folders):
        return result.on_mesh(folder)[0]
    return None


def _points(runs: "Runs", program: "Program") -> Any:
    from surrogate.files.fields import mesh_points

    mesh = _mesh(runs, program)
    return (mesh and mesh_points(mesh)) or None

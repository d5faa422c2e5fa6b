"""`surrogate learn`: from an external program to a saved model."""

import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import shared
from surrogate.cli.overwriting import check_model_target, check_target, publishing
from surrogate.cli.recipes import read_refiner

if TYPE_CHECKING:
    from surrogate.learning import Run, Runs
    from surrogate.learning.program import Program
    from surrogate.learning.results import Result

POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.argument("command", nargs=-1, required=True)
@click.option(
    "--input",
    "inputs",
    metavar="NAME=RANGE",
    multiple=True,
    required=True,
    help="For each input: nu=0.2:0.4, k=1e-3:10:log, or from scipy.stats, 'E=norm(210,5)'.",
)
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
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the runs are kept.  [default: model-runs, for model.h5]",
)
@click.option("--checkpoint", type=shared.NEW_FILE, help="[default: checkpoint.h5 in that folder]")
@click.option("--timeout", type=POSITIVE, metavar="SECONDS", help="Kill a run after this long.")
@click.option("--tolerance", type=POSITIVE, help="Stop at this error, as a share of the spread.")
@click.option("--runs", type=shared.EXISTING_FILE, help="A table of runs that you have already.")
@click.option("--refiner", default="auto", show_default=True, help="As for `surrogate fit`.")
@click.option("--inner-product", type=shared.EXISTING_FILE, help="A mass matrix or nodal weights.")
@click.option("--jobs", default=1, show_default=True, help="How many runs to make at once.")
@shared.seed_option
@shared.scheduler_option
def learn(
    command: tuple[str, ...],
    inputs: tuple[str, ...],
    budget: int,
    output: Path | None,
    templates: tuple[Path, ...],
    result: str | None,
    outputs: tuple[str, ...],
    folder: Path | None,
    checkpoint: Path | None,
    timeout: float | None,
    tolerance: float | None,
    runs: Path | None,
    refiner: str,
    inner_product: Path | None,
    jobs: int,
    seed: int,
    scheduler: str | None,
) -> None:
    """Run a program where the model is least sure, and fit a model to the runs.

    COMMAND, in quotes or after --, is run without a shell in a new folder for each run. {NAME}
    stands for an input's value, {run} for the run's number and {here} for this folder. The same
    call resumes after an interruption, and a larger budget continues.

    \b
        surrogate learn './beam --load {F} --height {h}' \\
            --input F=1:1e4:log --input h=0.1:0.3 --budget 100 -o beam.h5
    """
    from surrogate import Surrogate, learning
    from surrogate.cli.accounts import error_lines
    from surrogate.files.formats import read_matrix
    from surrogate.learning.program import Program, split_command, template_files
    from surrogate.learning.results import Result

    target = output or Path("model.h5")
    folder = folder or target.with_name(f"{target.stem}-runs")
    checkpoint = checkpoint or folder / "checkpoint.h5"
    if output is None and target.exists() and not checkpoint.exists():
        raise click.UsageError("model.h5 exists. Give -o model.h5 to replace it, or another name.")
    files = list(template_files(templates))
    sources = [runs, inner_product, Path(refiner), *(source for source, _ in files)]
    check_model_target(target, checkpoint, *sources)
    if result and (Path(result).is_absolute() or ".." in Path(result).parts):
        raise click.UsageError("--result must lie in the run's folder, or runs would share it.")

    bounds = _read_bounds(inputs)
    reader = Result(result, tuple(name.strip() for text in outputs for name in text.split(",")))
    words = split_command(command, {str(place) for _, place in files} | {str(Path(result or ""))})
    roots = tuple(path.absolute() for path in templates)
    program = Program(words, tuple(bounds), folder.absolute(), reader, roots, timeout)
    product = inner_product and read_matrix(inner_product)
    surrogate = Surrogate(read_refiner(refiner), inner_product=product, random_state=seed)
    given = runs and _read_given(runs, tuple(bounds), reader.names)

    folder.mkdir(parents=True, exist_ok=True)
    check_target(checkpoint, *sources)
    if checkpoint.exists() and checkpoint.stat().st_size:
        shared.say(f"Resuming from the {len(learning.read_runs(checkpoint))} runs in {checkpoint}")
    try:
        with shared.cluster(scheduler):
            model = learning.learn(
                program,
                bounds,
                budget,
                checkpoint,
                tolerance=tolerance,
                runs=given,
                n_jobs=jobs,
                surrogate=surrogate,
                random_state=seed,
                callback=_announce,
            )
    except learning.SolverError as error:
        raise ValueError(f"{error}. Each ran in its own folder under {folder}.") from error
    except KeyboardInterrupt:
        shared.say("", f"The finished runs are in {checkpoint}. The same command resumes.")
        raise
    model.emulator.attachments.update(_attachments(model.runs_, program, reader))
    check_model_target(target)  # again, since a file may have appeared during the study
    model.save(target)
    _write_log(folder, model.runs_, sources)
    shared.say(f"Fitted on {len(model.runs_.succeeded):,} runs, and saved as {target}")
    shared.say(*error_lines(model.emulator))


def _read_bounds(texts: tuple[str, ...]) -> dict[str, Any]:
    from scipy import stats

    bounds: dict[str, Any] = {}
    for text in texts:
        name, _, entry = (part.strip() for part in text.partition("="))
        if not re.fullmatch(r"[^{}\s]+", name) or name in bounds:
            raise ValueError(f"Got --input {text}. Give each input a name of its own, in one word.")
        call = re.fullmatch(r"(\w+)\((.*)\)", entry)
        family = getattr(stats, call[1], None) if call else None
        try:
            if call and isinstance(family, stats.rv_continuous):
                bounds[name] = family(*map(float, filter(None, call[2].split(","))))
            else:
                low, high, *scale = entry.split(":")
                bounds[name] = (float(low), float(high), *scale)
        except (TypeError, ValueError):
            raise ValueError(
                f"Got --input {text}. Write it like nu=0.2:0.4, k=1e-3:10:log or 'E=norm(210,5)'."
            ) from None
    return bounds


def _read_given(path: Path, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> tuple[Any, Any]:
    import numpy as np

    from surrogate.files import read_table
    from surrogate.files.values import numbers

    table = read_table(path)
    columns = [table.name(name) for name in inputs]
    results = table.select(outputs) or [name for name in table.columns if name not in columns]
    if not results:
        raise ValueError(f"{path} has the inputs only. Add a column for each output.")
    X, Y = ([numbers(table, name)[:] for name in names] for names in (columns, results))
    flat = [values.reshape(len(table), -1) for values in Y]
    return np.column_stack(X), Y[0] if len(Y) == 1 else np.hstack(flat)


def _announce(run: "Run") -> None:
    outcome = f"failed: {run.reason}" if run.reason else f"took {run.seconds:.3g} s"
    shared.say(f"Run {run.number} {outcome}")


def _attachments(runs: "Runs", program: "Program", reader: "Result") -> dict[str, Any]:
    """The fields' names and their mesh, as `surrogate fit` saves them."""
    import numpy as np

    from surrogate.files.fields import attachments, lay_out
    from surrogate.files.table import warn

    if not any(runs.fields.values()):
        return {}
    kind = runs.Y.dtype
    fields = lay_out({name: np.empty((0, *shape), kind) for name, shape in runs.fields.items()})
    if not reader.is_mesh:
        return attachments(fields, None)
    folders = (program.run_folder(run.number) for run in runs.succeeded if run.number)
    for folder in filter(lambda folder: (folder / str(reader.file)).exists(), folders):
        return attachments(fields, reader.on_mesh(folder)[0])
    warn(f"No run's {reader.file} is left, so the model is saved without its mesh.")
    return attachments(fields, None)


def _write_log(folder: Path, runs: "Runs", sources: list[Path | None]) -> None:
    """The inputs of each run that the program made, and what became of it."""
    import numpy as np

    from surrogate.files.output import write_table

    own = [run for run in runs if run.number]
    if not own:
        return
    inputs = dict(zip(runs.input_names or (), np.array([run.x for run in own]).T, strict=True))
    outcomes = {
        "run time (s)": np.array([run.seconds for run in own]),
        "why it failed": np.array([run.reason or "" for run in own], dtype=object),
    }
    log = {"run": np.array([run.number for run in own])} | inputs | outcomes
    for attempt in count(1):
        path = folder / ("log.csv" if attempt == 1 else f"log_{attempt}.csv")
        with suppress(FileExistsError):
            with publishing(path, *sources) as draft:
                write_table(draft, [log])
            break
    if attempt > 1:
        shared.say(f"The log is {path}, since log.csv holds something else.")

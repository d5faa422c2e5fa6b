"""`surrogate optimize`: the best design of a saved model, or its Pareto front."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surrogate.cli import deciding, meshing, shared
from surrogate.cli.goals import read_limits
from surrogate.cli.inputs import condition_option

if TYPE_CHECKING:
    from surrogate.decisions.minimize import Minimize, Output
    from surrogate.decisions.optimum import Optimum
    from surrogate.emulator import Emulator


MOST_VALUES = 12  # of an output in the table; `predict` gives whole fields


@click.command()
@shared.model_argument
@click.option("--minimize", metavar="NAMES", multiple=True, help="Outputs to make least.")
@click.option("--maximize", metavar="NAMES", multiple=True, help="Outputs to make greatest.")
@click.option(
    "--subject-to", metavar="LIMIT", multiple=True, help="Like 'stress<=250' or '90<=f1<=110'."
)
@deciding.input_option("A narrower range, t=1:2; values, metal=steel,alu; or a fixed one, F=500.")
@condition_option
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.9,
    show_default=True,
    help="Limits hold at the ends of intervals of this coverage; with 0, for the prediction.",
)
@click.option(
    "--extrapolate", is_flag=True, help="Also search where runs failed, or tested nothing."
)
@click.option("--count", default=25, show_default=True, help="The most designs on a front.")
@meshing.mesh_option
@meshing.mesher_option
@deciding.output_option
@deciding.plot_option
@deciding.seed_option
def optimize(
    model: Path,
    minimize: tuple[str, ...],
    maximize: tuple[str, ...],
    subject_to: tuple[str, ...],
    inputs: tuple[str, ...],
    conditions: tuple[str, ...],
    coverage: float,
    extrapolate: bool,
    count: int,
    mesh: Path | None,
    mesher: str | None,
    output: Path | None,
    plot: Path | None,
    seed: int,
) -> None:
    """Find the best design of MODEL. Several objectives give a Pareto front.

    Inputs that are not named keep the bounds of the study, or the range of the runs.

    \b
        surrogate optimize plate.h5 --minimize mass --subject-to 'stress<=250' --input F=500
    """
    from surrogate.decisions import optimization
    from surrogate.emulator import Emulator

    if not minimize + maximize:
        raise click.UsageError("Give an objective with --minimize or --maximize.")
    if mesher and not mesh:
        raise click.UsageError("--mesher needs --mesh, the name of the file that it writes.")
    emulator = Emulator.load(model)
    points = mesh and (
        meshing.on_each_mesh(emulator, mesher, mesh) if mesher else meshing.on_mesh(emulator, mesh)
    )
    goal = _goal(emulator, minimize, maximize, subject_to)
    if plot and len(goal.objectives) < 2:
        raise click.UsageError("--plot draws a Pareto front, which takes several objectives.")
    entries = deciding.input_entries(emulator, inputs)
    with deciding.results(output, plot, model, mesh) as write:
        options = conditions, coverage or None, extrapolate, count, points
        best = optimization.optimize(emulator, goal, entries, *options, seed=seed)
        shared.say(*best.summary().splitlines())
        write(_columns(emulator, points, best) if output else {}, partial(_draw, best))


def _goal(
    emulator: "Emulator",
    minimize: tuple[str, ...],
    maximize: tuple[str, ...],
    subject_to: tuple[str, ...],
) -> "Minimize":
    from surrogate.decisions.minimize import Minimize

    named = partial(deciding.output_named, emulator, inputs=emulator.inputs.names)

    def objectives(texts: tuple[str, ...]) -> "list[Output]":
        whole = (*(emulator.outputs.names or ()), *emulator.inputs.names)  # a name may hold a comma
        return [named(w) for text in texts for w in ([text] if text in whole else text.split(","))]

    limits = {named(str(name)): pair for name, pair in read_limits(subject_to).items()}
    if len(limits) < len(read_limits(subject_to)):
        raise click.UsageError("--subject-to spells an output in two ways. Spell it alike.")
    return Minimize(objectives(minimize), limits, maximize=objectives(maximize))


def _columns(emulator: "Emulator", points: Any, best: "Optimum") -> dict[str, Any]:
    """A row for each design: its inputs, and each number with its interval."""
    import numpy as np

    from surrogate.files.fields import output_fields

    X = np.atleast_2d(best.x)
    columns = deciding.input_columns(emulator.inputs.names, X)
    found: dict[str, list[Any]] = defaultdict(list)
    for suffix, rows in (("", best.y), ("_low", best.low), ("_high", best.high)):
        for x, y in zip(X, rows if best.is_front else [rows], strict=True):
            there = points(x) if callable(points) else points or emulator
            for field in output_fields(there):
                if np.prod(field.shape) <= MOST_VALUES:
                    found[field.name + suffix].append(field.of(np.asarray(y)[None])[0])
    return columns | {
        f"{n} (predicted)" if n in columns else n: np.array(y) for n, y in found.items()
    }


def _draw(best: "Optimum", ax: Any) -> None:
    from surrogate.plots import front

    front(best, ax=ax)

"""`surrogate demo`: from a finite-element solver to a fitted model, with every figure measured."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from surrogate.cli.overwriting import check_model_target
from surrogate.cli.shared import NEW_FILE, seed_option

INPUTS = ("T_lower", "T_right", "T_upper", "T_left", *(f"k_{n}" for n in range(100)))
MOST_TEST_RUNS = 1000
COVERAGE = 0.9
Result = TypeVar("Result")


@click.command()
@click.option(
    "--runs",
    type=click.IntRange(20, 100_000),
    default=4000,
    show_default=True,
    help="How many solver runs to learn from.",
)
@click.option("-o", "--output", type=NEW_FILE, help="Save the model, to try the other commands.")
@seed_option
def demo(runs: int, output: Path | None, seed: int) -> None:
    """Solve a heat plate many times, fit a model, and test it on new runs."""
    import numpy as np

    from surrogate import Surrogate
    from surrogate.files.fields import mesh_attachment
    from surrogate.files.meshes import Mesh
    from surrogate.problems import HeatPlate

    if output:
        check_model_target(output)
    plate, tests = HeatPlate(), min(runs // 2, MOST_TEST_RUNS)
    X = plate.draw(runs + tests, np.random.default_rng(seed))
    click.echo("A square plate: 4 edge temperatures and 100 conductivities give 100 temperatures.")

    click.echo(f"Solving it {len(X):,} times with scikit-fem ... ", nl=False)
    Y, solving = _timed(lambda: np.array([plate.solve(x) for x in X]))
    click.echo(f"{solving:.1f} s")

    click.echo(f"Fitting the default model to {runs:,} of the runs ...")
    named = dict(zip(INPUTS, X[:runs].T, strict=True))
    model, fitting = _timed(lambda: Surrogate(groups="T", random_state=seed).fit(named, Y[:runs]))
    click.echo(f"Fitted in {fitting:.1f} s. On the other {tests:,} runs:")

    new, true = X[runs:], Y[runs:]
    low, high = model.predict_interval(new, COVERAGE)
    predicted, together = _timed(lambda: model.predict(new))
    _, singly = _timed(lambda: [model.predict(x[None]) for x in new])
    rmse, spread = np.sqrt(np.mean((predicted - true) ** 2)), np.sqrt(true.var(axis=0).mean())
    held, solve = np.mean((low <= true) & (true <= high)), solving / len(X)
    click.echo(f"  Test RMSE:  {rmse:.3g} ({rmse / spread:.2%} of the spread)")
    click.echo(f"  Intervals:  {held:.1%} of the temperatures lie in the {COVERAGE:.0%} interval")
    click.echo(f"  Solver:     {1e6 * solve:,.0f} us a run")
    for seconds, how in ((together, "in one batch"), (singly, "one at a time")):
        each = seconds / tests
        click.echo(f"  Speed-up:   {solve / each:,.1f} times {how} ({1e6 * each:,.1f} us a run)")
    if output:
        mesh = Mesh(plate.mesh.p.T, (("quad", plate.mesh.t.T),), {"T": "cell"})
        model.emulator.attachments.update(mesh_attachment(mesh))
        model.save(output)
        click.echo(f"Saved {output}. The commands show, report and serve take it.")


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start

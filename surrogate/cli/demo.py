"""`surrogate demo`: from a finite-element solver to a model and its report, all measured."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from surrogate.cli.overwriting import check_model_target, publishing
from surrogate.cli.record import record
from surrogate.cli.shared import NEW_FILE, say, seed_option

if TYPE_CHECKING:
    from surrogate import Array, Surrogate
    from surrogate.cli.blade import CooledBlade

TEST_RUNS = 50
COVERAGE = 0.9
Result = TypeVar("Result")


@click.command()
@click.option(
    "--runs",
    type=click.IntRange(20, 5000),
    default=80,
    show_default=True,
    help="How many solver runs to learn from.",
)
@click.option("-o", "--output", type=NEW_FILE, help="Save the model, to try the other commands.")
@seed_option
def demo(runs: int, output: Path | None, seed: int) -> None:
    """Solve a cooled turbine blade, fit a model, test it on new runs, and write demo.html."""
    import numpy as np

    from surrogate import report
    from surrogate.analysis.study import Study
    from surrogate.cli.blade import CooledBlade
    from surrogate.core.errors import require

    for module in ("matplotlib", "jinja2"):  # before the work that they would report
        require(module, "demo")
    if output:
        check_model_target(output)
    blade = CooledBlade()
    X, new = blade.designs(runs, TEST_RUNS, seed)
    say(f"A cooled turbine blade: {X.shape[1]} inputs, and {blade.mesh.nvertices:,} temperatures.")

    say(f"Solving {runs} training runs and {len(new)} test runs by finite elements ...")
    solved, solving = _timed(lambda: np.array([blade.solve(x) for x in (*X, *new)]))
    say("Fitting the default model ...")
    model, fitting = _timed(lambda: _fitted(blade, X, solved[:runs], seed))

    say(f"Fitted in {fitting:.1f} s. On the test runs:")
    _compare(model, new, solved[runs:], solving / len(solved))
    if output:
        model.save(output)
        say(f"Saved {output}. Try: surrogate show {output}")
    with publishing(page := Path("demo.html"), output) as draft:
        report.write(Study(model, (new, solved[runs:])), draft, "A cooled turbine blade")
    say(f"Open the report in a browser: {page.resolve().as_uri()}")


def _fitted(blade: "CooledBlade", X: "Array", Y: "Array", seed: int) -> "Surrogate":
    from surrogate import Surrogate
    from surrogate.files.fields import mesh_attachment
    from surrogate.files.meshes import Mesh

    inputs = dict(zip(blade.BOUNDS, X.T, strict=True))
    outputs = {"T": Y[:, :-1], "cooling": Y[:, -1]}
    model = Surrogate(random_state=seed).fit(inputs, outputs)
    mesh = Mesh(blade.mesh.p.T, (("triangle", blade.mesh.t.T),), {"T": "point"})
    model.emulator.attachments.update(mesh_attachment(mesh))
    record(model.emulator, blade.units, [])
    return model.derive(T_max="max(T)")


def _compare(model: "Surrogate", new: "Array", true: "Array", solve_time: float) -> None:
    """Print the error of the field T, how often its intervals hold, and the speed-up."""
    import numpy as np

    T = true[:, :-1]
    rmse = np.sqrt(np.mean((model.predict(new, output="T") - T) ** 2))
    low, high = model.predict_interval(new, COVERAGE, output="T")
    covered = np.mean((low <= T) & (high >= T))
    alone = _timed(lambda: [model.predict(x[None]) for x in new])[1] / len(new)
    together = _timed(lambda: model.predict(new))[1] / len(new)
    say(
        f"  Error:       {rmse:.2g} °C RMS, in temperatures of {T.min():.0f} to {T.max():.0f} °C",
        f"  Intervals:   {covered:.0%} of the temperatures lie in their {COVERAGE:.0%} interval",
        f"  Solver:      {1e6 * solve_time:,.0f} µs a run",
        f"  Prediction:  {1e6 * alone:,.0f} µs alone, {1e6 * together:,.0f} µs a run in a batch",
    )


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start

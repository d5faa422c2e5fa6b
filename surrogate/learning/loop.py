"""`learn`: its arguments, a study for each solver, and the warnings at the end."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import attrs

from surrogate.core.errors import SurrogateWarning
from surrogate.files.meshes.times import warn_of_unequal_times
from surrogate.learning.bounds import Bounds
from surrogate.learning.given import given_runs
from surrogate.learning.learned import best_attachment
from surrogate.learning.levels import LevelledStudy
from surrogate.learning.rounding import Rounding
from surrogate.learning.run import Run
from surrogate.learning.runs import Runs
from surrogate.learning.solvers import Function, Solver
from surrogate.learning.study import Setup

if TYPE_CHECKING:
    from surrogate.estimators.regressor import Surrogate


def learn(
    solver: Function | Solver | list[tuple[Function | Solver, float]],
    bounds: Any,
    budget: float,
    checkpoint: str | os.PathLike[str] | None = None,
    *,
    goal: Any = None,
    condition: Any = None,
    derive: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    runs: Any = None,
    keep_runs: bool = False,
    axis: str | None = None,
    points: Any = None,
    gradients: str | Sequence[str] | bool = (),
    timeout: float | None = None,
    n_jobs: int | None = 1,
    surrogate: Any = "auto",
    random_state: Any = 0,
    callback: Callable[[Run], object] | None = None,
) -> "Surrogate":
    """Run a solver where its runs tell the most, and fit a `Surrogate` to the runs.

    Args:
        solver: Takes one run's inputs, (d,), in the order of `bounds`, with labels for
            categories. Returns a number, an array of any shape, or a dict of those. What
            is NaN, masked or left out is missing. A list like `[(coarse, 1), (fine, 20)]` holds a
            solver for each fidelity, with the cost of a run; `budget` is then a cost too.
        bounds: For each input `(low, high)`, `(low, high, "log")`, `(low, high, "int")`, a
            `scipy.stats` distribution, a set of values or labels, or a fixed value: as a list,
            an array (d, 2), or a dict or Series by name.
        budget: The most runs to make. Failed ones count, and so do those in the checkpoint.
        checkpoint: A file that keeps each run as soon as it ends. The same call resumes from it.
        goal: A `Minimize`, `Exceedance`, `Match` or another `Goal` to spend the runs on. Without
            one, they make the model accurate everywhere.
        derive: Definitions of further outputs, as for `Surrogate.derive`. The goal may name them.
        condition: What a design must meet to be run: a function that takes the solver's inputs
            and returns True or False, a comparison such as "2 * r < w", or a list of those.
        tolerance: Stop once each output's RMSE is this share of its standard deviation.
        runs: Those that you have already, as `(X, Y)` or another model's `runs_`. They do not
            count toward the budget. Named inputs and outputs are matched by name.
        keep_runs: Vouch that the checkpoint's runs still hold although the solver's code has
            changed, which ends the warnings about it.
        axis: The output, in the solver's dict, that holds the times or frequencies of its curves.
            Each run may then have other steps.
        points: Where the values of a field sit in all runs, as for `Surrogate.fit`.
        gradients: Names or patterns of outputs, in the solver's dict, that are derivatives of
            the others, like `d_mass_t`. They need no names if the solver returns a pair: its
            outputs, and their gradients in the same form with a last axis for the inputs.
        timeout: Seconds after which a run is killed, and counts as failed.
        n_jobs: How many runs to make at once; -1 is one for each core. With several, or with a
            `timeout`, the solver runs in other processes. With a Dask client, on its workers.
        surrogate: A `Surrogate` whose settings to use, or just its refiner.
        random_state: The seed for the choice of runs.
        callback: Called with each `Run` as it ends, in place of the progress bar.

    Returns:
        The fitted model. Its `runs_` holds every run, and the reason for each that failed.
        Its `best_` is the best feasible `Run` of a `Minimize`, or the `Runs` on the Pareto front
        of several objectives; the likeliest run of a `Match`; or else None.

    Raises:
        SolverError: If the first runs all fail. Like any other exception that ends the study,
            KeyboardInterrupt too, it carries the finished runs as `runs`.
    """
    # Imported here, since worker processes import this package and need no fitting.
    from surrogate.learning.goals.choice import NO_BEST, as_goal
    from surrogate.learning.planner import Planner

    if axis is not None and points is not None:
        raise ValueError("Got both axis and points. Give the one or the other.")
    named = () if isinstance(gradients, bool) else gradients  # True is what SciPy's `jac` takes
    slopes = (named,) if isinstance(named, str) else tuple(named)
    is_several = isinstance(solver, list | tuple)
    if is_several and (goal is not None or tolerance is not None):
        raise ValueError("Several solvers take no goal or tolerance. Optimise the model instead.")
    if goal is not None and tolerance is not None:
        raise ValueError("Got both a goal and a tolerance. A goal spends the whole budget.")
    space = Bounds.of(bounds, condition)
    given = given_runs(runs, space)
    planner = Planner.of(space, Rounding.of(space, {}), surrogate, random_state)
    planner = attrs.evolve(planner, axis=axis, points=points, goal=as_goal(goal), gradients=slopes)
    setup = Setup(planner, tolerance, keep_runs, timeout, n_jobs, callback)
    if isinstance(solver, list | tuple):
        levels = LevelledStudy.of(solver, setup.study, planner, given)
        model, notices = levels.pursue(budget, checkpoint)
        model.best_ = None
        model = model.derive(**derive) if derive else model
    else:
        model, notices = setup.study(solver, budget, checkpoint, given, derive)

    model.emulator.attachments.update(best_attachment(model.best_))
    for notice in notices:
        warnings.warn(notice, stacklevel=2)
    if model.best_ is None and (cause := NO_BEST.get(type(goal))):
        warnings.warn(f"There is no best run, since {cause}", SurrogateWarning, stacklevel=2)
    made = model.levels_ if is_several else [model.runs_]
    for each in made:
        _warn_of_failures(each)
    if gradients and not any(run.gradients for each in made for run in each):
        message = "No run gave gradients. Check their names, or return the pair (y, gradients)."
        warnings.warn(message, SurrogateWarning, stacklevel=2)
    if timed := [run for run in model.runs_.succeeded if run.time is not None]:
        warn_of_unequal_times([f"run {run.number}" for run in timed], [r.time or 0 for r in timed])
    return cast("Surrogate", model)


def _warn_of_failures(runs: Runs) -> None:
    if failed := [run for run in runs.failed if run.number is not None]:
        message = (
            f"{len(failed)} of {len(runs)} runs failed, and the model knows nothing of where they "
            f"did. The first was run {failed[0].number}: {failed[0].reason}"
        )
        warnings.warn(message, SurrogateWarning, stacklevel=3)

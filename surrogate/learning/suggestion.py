"""`suggest`: one batch of `learn`, for a solver that someone else starts."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.errors import SurrogateWarning
from surrogate.estimators.plain import PlainSurrogate
from surrogate.learning.bounds import Bounds
from surrogate.learning.given import given_runs
from surrogate.learning.goals.choice import as_goal
from surrogate.learning.planner import Planner
from surrogate.learning.rounding import Rounding
from surrogate.learning.runs import Runs


def suggest(
    X: Any,
    Y: Any,
    bounds: Any,
    count: int = 1,
    goal: Any = None,
    *,
    condition: Any = None,
    derive: Mapping[str, Any] | None = None,
    missing: Any = None,
    random_state: Any = 0,
) -> NDArray[Any]:
    """The inputs of the next runs, (count, d), in the order of `bounds`, the most useful first.

    Args:
        X: (n, d): the inputs of the runs so far, finished or pending. None if there are none.
        Y: (n, ...): their outputs, as for `Surrogate.fit`. A row of NaN is a pending run. One of
            infinity, or of a `missing` value, has failed.
        bounds: As for `learn`, and so are `goal`, `condition` and `derive`.
        count: How many runs to suggest.
        missing: A value that marks a failure, such as -999, or a list of them.
        random_state: The seed. Keep it from call to call, so that the first runs spread evenly.
    """
    if not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"Got count={count!r}. Give a whole number of runs, at least 1.")
    space = Bounds.of(bounds, condition)
    planner = Planner.of(
        space, Rounding.of(space, {}), PlainSurrogate(missing=missing), random_state
    )
    planner = attrs.evolve(planner, goal=as_goal(goal), derived=dict(derive or {}))
    given = [] if X is None or not len(X) else given_runs((X, Y), space)
    waits = [run.y is not None and bool(np.isnan(run.y).all()) for run in given]
    ended = [planner.screen(run) for run, wait in zip(given, waits, strict=True) if not wait]
    pending = [run.x for run, wait in zip(given, waits, strict=True) if wait]
    if (runs := Runs.of(ended, space.names)).succeeded:
        planner.best(runs)  # refuses a misspelt output
    chosen = planner.choose(runs, count, np.reshape(pending, (-1, len(space))))
    if len(chosen) < count:
        message = f"The bounds and the condition leave only {len(chosen)} other designs to run."
        warnings.warn(message, SurrogateWarning, stacklevel=2)
    return chosen

"""`Dynamics`: the user's face of operator inference."""

import warnings
from numbers import Integral
from typing import Any, Self, final

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import counted, listed
from surrogate.encoding.inputs import InputCodec
from surrogate.estimators.base import as_seed
from surrogate.estimators.conventions import Estimator
from surrogate.reduction.dynamics import histories
from surrogate.reduction.dynamics.fitted import STEP_TOLERANCE, FittedDynamics
from surrogate.reduction.dynamics.fitting import Study, fit_dynamics
from surrogate.reduction.dynamics.summary import model_lines, title
from surrogate.reduction.dynamics.trials import FEWEST_RUNS
from surrogate.runtime.executor import Executor, serial_blas

FEWEST_TIMES, FEWEST_TIMES_ALONE = 3, 16  # in a run; in one of which stretches are held out
POOR = 0.3  # of the spread


@final
class Dynamics(Estimator):
    """Equations of motion, learned from the trajectories of a solver that gives no matrices.

    On a basis of the states, dz/dt = A z + H(z, z) + B u + c for signals u, or the like of second
    order, where each operator depends on the inputs. A cubic term may join H. Whatever is left as
    None, and the regularisation, is chosen by rolling out held-out runs.

    Args:
        rank: The number of modes, if the states have as many.
        order: 1, or 2 for a vibration whose states hold no velocities.
        quadratic: Whether the equations have a quadratic term. False also rules out a cubic one.
        random_state: Seeds the compression of large states.
    """

    _saved_name = "dynamics"

    def __init__(
        self,
        *,
        rank: int | None = None,
        order: int | None = None,
        quadratic: bool | None = None,
        random_state: Any = 0,
    ) -> None:
        self.rank = rank
        self.order = order
        self.quadratic = quadratic
        self.random_state = random_state

    def fit(self, X: Any, Y: Any, times: Any, signals: Any = None) -> Self:
        """Learn from n runs.

        Args:
            X: The inputs, which are constant in a run, (n, d), as for `Surrogate`. None if there
                are none.
            Y: The states, (n, times, ...), or a list of runs that differ in length.
            times: Rising and not necessarily even: one list for all runs, or one for each.
            signals: What drives the runs, such as a load, at those times: (n, times) or
                (n, times, signals), or a list like Y.
        """
        fixed = self._fixed()
        states, shape = histories.read_states(Y)
        if X is None:
            inputs = InputCodec((), False, (), np.zeros(0), np.zeros(0))
            table = np.zeros((len(states), 0))
        else:
            inputs, table = InputCodec.fit(X, None, Executor(1))
        if len(table) != len(states):
            raise ValueError(
                f"X has {counted(len(table), 'row')}, but Y has {counted(len(states), 'run')}. "
                "Give Y the shape (runs, times, outputs)."
            )
        times = histories.read_times(times, len(states))
        _check_lengths(states, times)
        names = histories.column_order(signals)
        signals = histories.read_signals(histories.in_order(signals, names), times)
        study = Study(inputs, np.asarray(table, dtype=float), shape, states, times, signals, names)
        with serial_blas():
            self.fitted_ = fit_dynamics(study, fixed, as_seed(self.random_state))
        if (error := self.fitted_.relative_error) > POOR:
            warnings.warn(
                f"The equations miss held-out runs by {error:.0%} of their std. dev. Check that Y "
                "holds the whole state and signals all that drives it, or add runs. A Surrogate "
                "of whole trajectories needs neither.",
                SurrogateWarning,
                stacklevel=2,
            )
        return self

    def predict(
        self, X: Any, times: Any, signals: Any = None, initial: Any = None, velocity: Any = None
    ) -> Any:
        """The states, (n, times, ...), or a list if the runs differ in length.

        `X`, `times` and `signals` are as in `fit`. Any of them may be given once for all runs.

        Args:
            initial: The state at the first time: a number, one state, or one for each run. By
                default, runs start when and as the fitted ones did at such inputs.
            velocity: Likewise its rate of change, for equations of second order.

        Raises:
            ValueError: If a run diverges. One that only strays far from the fitted runs warns.
        """
        fitted: FittedDynamics = self._fitted
        starts = {"initial": initial, "velocity": velocity}
        signals = histories.in_order(signals, fitted.signal_names)
        count = histories.count_runs(times, signals, list(starts.values()), fitted.shape)
        table = _table(fitted.inputs, X, count)
        times = histories.read_times(times, len(table))
        signals = histories.read_signals(signals, times, len(fitted.signal_mean))
        _check_start(fitted, times, starts)
        initial, velocity = (
            None
            if value is None
            else histories.read_snapshots(value, name, fitted.shape, len(table))
            for name, value in starts.items()
        )
        followed = fitted.predict(table, times, signals, initial, velocity)
        if len({len(z) for z in followed}) > 1:
            return [fitted.decode(z) for z in followed]
        return fitted.decode(np.array(followed))

    @property
    def rmse_(self) -> Array:
        """The stated error, shaped like a state: that of held-out runs, over all their times."""
        rmse: Array = self._fitted.rmse.reshape(self._fitted.shape).copy()[()]
        return rmse

    def summary(self) -> str:
        """The equations that were chosen, and their validated error, in words."""
        names = self._fitted.inputs.names
        inputs = [f"Inputs ({len(names)}): {listed(names)}"] * bool(names)
        return "\n".join([title(self._fitted), *inputs, *model_lines(self._fitted)])

    def _fixed(self) -> dict[str, Any]:
        if not (self.rank is None or (isinstance(self.rank, Integral) and self.rank > 0)):
            raise ValueError(f"Got rank={self.rank!r}. Give a positive whole number, or None.")
        if self.order not in (None, 1, 2):
            raise ValueError(f"Got order={self.order!r}. Give 1, 2 or None.")
        if self.quadratic not in (None, True, False):
            raise ValueError(f"Got quadratic={self.quadratic!r}. Give True, False or None.")
        settings = {"rank": self.rank, "order": self.order, "quadratic": self.quadratic}
        return {name: value for name, value in settings.items() if value is not None}


def _check_lengths(states: list[Array], times: list[Array]) -> None:
    fewest = FEWEST_TIMES if len(states) >= FEWEST_RUNS else FEWEST_TIMES_ALONE
    for number, (y, t) in enumerate(zip(states, times, strict=True)):
        if len(y) != len(t):
            raise ValueError(
                f"Run {number} has {counted(len(y), 'state')} in Y, but {counted(len(t), 'time')}. "
                "Give Y the shape (runs, times, outputs), even for one run."
            )
        if len(t) < fewest:
            raise ValueError(
                f"Run {number} has {counted(len(t), 'time')}. With {counted(len(states), 'run')}, "
                f"each needs at least {fewest}."
            )


def _table(inputs: InputCodec, X: Any, count: int) -> Array:
    """The checked inputs. A single row stands for all `count` runs."""
    if (X is None) != (not inputs.names):
        remedy = f"the inputs {listed(inputs.names)}" if inputs.names else "X=None"
        raise ValueError(f"The model was fitted with {remedy}. Give the same here.")
    table = np.zeros((1, 0)) if X is None else inputs.table(X)
    if not len(table):
        raise ValueError("X has no rows. Give the inputs of at least one run.")
    return np.repeat(table, count, axis=0) if len(table) == 1 else table


def _check_start(fitted: FittedDynamics, times: list[Array], starts: dict[str, Any]) -> None:
    if missing := [name for name in fitted.needs if starts[name] is None]:
        raise ValueError(
            "The fitted runs start in ways that their inputs do not explain. "
            f"Give {' and '.join(f'{name}=' for name in missing)} for the first time."
        )
    if starts["velocity"] is not None and fitted.equations.order == 1:
        raise ValueError(
            "The equations are of first order, so the state sets its own velocity. Leave "
            "velocity out, or fit Dynamics(order=2)."
        )
    if starts["initial"] is None and (start := fitted.start_time) is not None:
        for t in times:
            if abs(t[0] - start) > STEP_TOLERANCE * fitted.step_range[1]:
                raise ValueError(
                    f"The times begin at {t[0]:g}, but the fitted runs began at {start:g}. Begin "
                    "there too, or give the state at the first time as initial=."
                )

"""What `Dynamics.fit` produces: the equations, and the way from the user's units and back."""

import math
import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.core.wording import listed
from surrogate.encoding.inputs import InputCodec
from surrogate.reduction.dynamics.equations import Equations, roll_out
from surrogate.reduction.dynamics.signals import interpolate
from surrogate.reduction.dynamics.start import Start
from surrogate.storage.flatten import stored_as

STEP_TOLERANCE = 1e-3  # times that were written with few digits are not quite even
UNCHANGED = 1e-6  # of the scale of a signal that was constant
MOST_STEPS = 10_000_000
NOTABLE = 0.05  # of the spread
STRAYED, DIVERGED = 3.0, 30.0  # times as far as the runs went
FAR_OUTSIDE = 0.25  # widths of the box


@stored_as("dynamics")
@final
@attrs.frozen(eq=False)
class FittedDynamics:
    """y = centre + scale (z @ modes), where z follows the `equations`.

    They take the encoded inputs, (signals - signal_mean) / signal_scale, and time / time_unit.
    """

    inputs: InputCodec
    shape: tuple[int, ...]  # of a state, which has m values
    centre: Array  # (m,)
    scale: Array  # (m,)
    modes: Array  # (r, m), orthonormal
    signal_mean: Array  # (p,)
    signal_scale: Array  # (p,)
    time_unit: float
    step_range: tuple[float, float]  # the lengths of step for which the equations hold
    equations: Equations
    start: Start
    start_time: float | None  # where all runs had the same
    needs: tuple[str, ...]  # of "initial" and "velocity": what `start` does not tell well enough
    reach: Array  # (r,): the greatest |z| of the runs
    signal_reach: Array  # (p,): the same of the scaled signals; 0 for one that was constant
    signal_names: tuple[str, ...]  # if they came in DataFrames
    signal_ties: Array  # (k, 1 + p): combinations of 1 and the scaled signals that were always 0
    input_ties: Array  # the same of the encoded inputs
    duration: float  # of the longest run
    runs: int
    held_out_runs: bool  # whole ones, and not just stretches of them
    rmse: Array  # (m,)
    spread: float  # the root mean square of y less its mean

    @property
    def relative_error(self) -> float:
        return float(np.sqrt(np.mean(self.rmse**2)) / self.spread)

    def predict(
        self,
        table: Array,
        times: Sequence[Array],
        signals: Sequence[Array],
        initial: Array | None,
        velocity: Array | None,
    ) -> list[Array]:
        """z of each run at its times, (t, r). `initial` and `velocity` are (n, m)."""
        x, rank = self.inputs.encode(table), self.equations.rank
        scaled = [(u - self.signal_mean) / self.signal_scale for u in signals]
        grids = [self._grid(t) for t in times]
        sampled = [interpolate(*each) for each in zip(grids, times, scaled, strict=True)]
        steps = [np.diff(grid) / self.time_unit for grid in grids]
        self._check_inputs(table, x)
        self._check_signals(times, scaled, grids, sampled)
        with np.errstate(invalid="ignore", divide="ignore"):  # the logarithm of a stray input
            state = self.start(x, np.array([u[0] for u in sampled]))
            if initial is not None:
                state[:, :rank] = self._project(initial - self.centre, "initial")
            if velocity is not None:
                rates = np.array(
                    [(u[1] - u[0]) / h[0] for u, h in zip(sampled, steps, strict=True)]
                )
                direct = np.einsum("nrp,np->nr", self.equations.at(x).feedthrough, rates)
                state[:, rank:] = self._project(velocity * self.time_unit, "velocity") - direct
            followed = roll_out(self.equations, x, state, sampled, steps)
        self._check_bounded(followed, grids, sampled, state)
        return [_resample(*each) for each in zip(times, grids, followed, strict=True)]

    def decode(self, z: Array) -> Array:
        """(..., r) -> (..., *shape)."""
        rows = z.reshape(-1, z.shape[-1])
        y: Array = np.hstack([rows, np.ones((len(rows), 1))]) @ self._affine
        return y.reshape((*z.shape[:-1], *self.shape))

    def check(self) -> None:
        """Raise if the parts do not fit together."""
        self.inputs.check()
        x, u = self.inputs.encode(self.inputs.low[None]), self.signal_mean[None] * self.signal_reach
        state = self.equations.at(x).step(
            self.start(x, u), u, u / self.signal_scale, np.ones((1, 1))
        )
        _untied(self.input_ties, x)
        _untied(self.signal_ties, u)
        self.decode(state[:, : self.equations.rank] * self.reach) + self.rmse.reshape(self.shape)

    @cached_property
    def _affine(self) -> Array:
        return np.vstack([self.modes * self.scale, self.centre])

    def _grid(self, times: Array) -> Array:
        """The times to step through: these, with long steps divided, or else even ones."""
        (shortest, longest), gaps = self.step_range, np.diff(times)
        if (count := (times[-1] - times[0]) / longest) > MOST_STEPS:
            raise ValueError(
                f"These times span {count:.3g} of the runs' steps, which were at most {longest:g} "
                "long. Check their unit."
            )
        parts = np.ceil(gaps / longest * (1 - STEP_TOLERANCE))
        if len(gaps) and np.all(gaps / parts >= shortest * (1 - STEP_TOLERANCE)):
            ends = np.append(0, np.cumsum(parts))
            return np.interp(np.arange(ends[-1] + 1), ends, times)
        return float(times[0]) + longest * np.arange(max(math.ceil(count - STEP_TOLERANCE), 1) + 1)

    def _project(self, fields: Array, what: str) -> Array:
        scaled = fields / self.scale
        z: Array = scaled @ self.modes.T
        lost = np.linalg.norm(scaled - z @ self.modes, axis=1).max()
        if lost > max(NOTABLE, 3 * self.relative_error):
            _warn(
                f"{what} is unlike the runs' states: a part of it, {lost:.0%} of their std. dev., "
                "lies outside the basis and is dropped. Add runs that start like this."
            )
        return z

    def _check_inputs(self, table: Array, x: Array) -> None:
        inputs = self.inputs
        moved = (inputs.low == inputs.high) & ~np.isclose(table, inputs.low, atol=0).all(axis=0)
        moved[inputs.origin[_untied(self.input_ties, x)]] = True
        if moved.any():
            _warn(
                f"The runs did not vary {listed(compress(inputs.names, moved))} independently, so "
                "the effect of these values is unknown. Add runs like this one."
            )
        if len(far := np.flatnonzero(self.inputs.outside(table) > FAR_OUTSIDE)):
            _warn(
                f"The inputs of run {listed(far)} lie far outside those of the fit, where the "
                "stated error does not hold."
            )

    def _check_signals(
        self,
        times: Sequence[Array],
        signals: Sequence[Array],
        grids: Sequence[Array],
        sampled: Sequence[Array],
    ) -> None:
        peaks = np.abs(np.vstack(signals)).max(axis=0)
        if len(unseen := np.flatnonzero((self.signal_reach == 0) & (peaks > UNCHANGED))):
            raise ValueError(
                f"Signal {unseen[0]} was {self.signal_mean[unseen[0]]:g} throughout the fit, so "
                "the effect of another value is unknown. Add runs in which it varies."
            )
        if len(tied := _untied(self.signal_ties, np.vstack(signals))):
            raise ValueError(
                f"Signals {listed(tied)} moved together throughout the fit, so the effect of each "
                "alone is unknown. Add runs in which they vary independently."
            )
        for t, u, grid, seen in zip(times, signals, grids, sampled, strict=True):
            lost = np.linalg.norm(interpolate(t, grid, seen) - u, axis=0)
            if np.any(lost > NOTABLE * np.linalg.norm(u - u.mean(axis=0), axis=0) + 1e-9):
                _warn(
                    f"A signal changes faster than the runs' step of {self.step_range[1]:g} "
                    "resolves, and that detail is lost. Fit on runs with shorter steps."
                )
                break

    def _check_bounded(
        self, followed: list[Array], grids: list[Array], signals: list[Array], states: Array
    ) -> None:
        """Hold each run against the reach of the fitted ones, allowing for a stronger drive."""
        whole, strayed = np.linalg.norm(self.reach), []
        for number, (z, grid, u) in enumerate(zip(followed, grids, signals, strict=True)):
            stronger = np.max(np.abs(u) / np.maximum(self.signal_reach, 1), initial=1)
            drive = max(stronger, np.linalg.norm(states[number]) / whole)
            longer = max((grid[-1] - grid[0]) / self.duration, 1)
            is_bounded = np.abs(z).max(axis=1) < DIVERGED * whole * drive * longer
            if not is_bounded.all():
                raise ValueError(
                    f"Run {number} diverged at time {grid[np.argmin(is_bounded)]:g}: the learned "
                    "equations do not hold for its inputs, signals or length. Add runs like it."
                )
            allowed = STRAYED * self.reach * (drive if self.equations.quadratic is None else 1)
            if np.linalg.norm(np.maximum(np.abs(z).max(axis=0) - allowed, 0)) > NOTABLE:
                strayed.append(number)
        if strayed:
            _warn(
                f"Run {listed(strayed)} goes far beyond the states of the fit, and may be "
                "diverging. The stated error does not hold there. Add runs like it."
            )


def _untied(ties: Array, rows: Array) -> Indices:
    """The columns that depart from the ties which bound them in the fit."""
    departures = (ties[:, 0] + rows @ ties[:, 1:].T) @ ties[:, 1:]
    return np.flatnonzero(np.abs(departures).max(axis=0) > NOTABLE / 2)


def _resample(times: Array, grid: Array, z: Array) -> Array:
    places = np.minimum(np.searchsorted(grid, times), len(grid) - 1)
    if np.array_equal(grid[places], times):
        return z[places]
    from scipy.interpolate import CubicSpline

    return np.asarray(CubicSpline(grid, z)(times))


def _warn(message: str) -> None:
    warnings.warn(message, SurrogateWarning, stacklevel=5)

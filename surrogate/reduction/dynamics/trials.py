"""Holding runs out, and rolling them out with equations that were fitted to the others."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Mask
from surrogate.core.samples import FOLDS
from surrogate.reduction.dynamics.basis import principal_rotation
from surrogate.reduction.dynamics.equations import Equations, roll_out
from surrogate.reduction.dynamics.form import Form, Penalty
from surrogate.reduction.dynamics.inference import Regression, Run
from surrogate.reduction.dynamics.polynomials import Polynomials
from surrogate.reduction.dynamics.start import Start

FEWEST_RUNS = 3  # to hold whole ones out
MOST_HELD_OUT = 8  # runs in a fold
SQUARES = 0.05  # their weight in an error
ROUNDING = 1e-16


@final
@attrs.frozen(eq=False)
class Fold:
    """Runs in the modes of the `training` runs alone, so that the basis is put to the test too."""

    training: list[Run]
    held_out: list[Run]
    places: list[tuple[int, int]]  # of each held-out one: the user's run, and its first time there
    rotation: Array  # z @ rotation.T is in the modes of all runs
    _recent: dict[Form, Regression] = attrs.Factory(dict)

    @classmethod
    def of(cls, training: list[Run], held_out: list[Run], places: list[tuple[int, int]]) -> Self:
        rotation = principal_rotation([run.z for run in training])
        training, held_out = (
            [attrs.evolve(run, z=run.z @ rotation) for run in runs] for runs in (training, held_out)
        )
        return cls(training, held_out, places, rotation)

    def infer(self, form: Form, polynomials: Polynomials) -> Equations:
        """The last two regressions are kept, as a search returns to them with other penalties."""
        key = attrs.evolve(form, penalty=Penalty(), own_rate=False)
        regression = self._recent.pop(key, None) or Regression.of(form, polynomials, self.training)
        self._recent[key] = regression
        if len(self._recent) > 2:
            del self._recent[next(iter(self._recent))]
        return regression.solve(form)

    def follow(self, equations: Equations, form: Form, told: int = 2) -> list[Array]:
        """z of the held-out runs, which are `told` so many derivatives of their start."""
        is_under_way = any(first > 0 for _, first in self.places)
        told = 2 if is_under_way else min(told, 1 + form.own_rate)
        return follow(equations, self.held_out, self.training, told)

    def at_edge(self) -> Mask:
        """Which held-out runs lie beyond the others, but by less than half their range.

        What counts is the inputs, and the greatest size of the state.
        """
        x, others = (
            np.array([[*run.x, np.linalg.norm(run.z, axis=1).max()] for run in runs])
            for runs in (self.held_out, self.training)
        )
        beyond = np.maximum(others.min(axis=0) - x, x - others.max(axis=0))
        is_near = (beyond <= np.ptp(others, axis=0) / 2).all(axis=1)
        return np.asarray(is_near & (beyond > 0).any(axis=1))


def make_folds(runs: list[Run], numeric: Mask) -> list[Fold]:
    """Whole runs are held out, with all others of the same numeric inputs if enough remain."""
    if len(runs) < FEWEST_RUNS:
        return _folds_in_time(runs)
    x = np.array([run.x for run in runs])
    groups = np.unique(x[:, numeric], axis=0, return_inverse=True)[1].ravel()
    if groups.max() + 1 < FOLDS - 1 or groups.max() + 1 == len(runs):
        groups = np.argsort(np.lexsort([groups, *x[:, ~numeric].T]))
    folds = []
    for fold in range(min(FOLDS, groups.max() + 1)):
        inside = np.flatnonzero(groups % FOLDS == fold)
        rolled = inside[:: -(-len(inside) // MOST_HELD_OUT)]
        training = [run for number, run in enumerate(runs) if number not in inside]
        folds.append(Fold.of(training, [runs[n] for n in rolled], [(int(n), 0) for n in rolled]))
    return folds


def _folds_in_time(runs: list[Run]) -> list[Fold]:
    """Each holds out a stretch of every run. The first is kept: nothing later tells of it."""
    cuts = [np.linspace(0, len(run.steps), FOLDS + 1).astype(int).tolist() for run in runs]
    folds = []
    for spans in list(zip(*map(pairwise, cuts), strict=True))[1:]:
        pieces = [
            (run.during(0, start), run.during(start, stop), run.during(stop, len(run.steps)))
            for run, (start, stop) in zip(runs, spans, strict=True)
        ]
        training = [part for piece in pieces for part in piece[::2] if len(part.steps)]
        places = [(number, start) for number, (start, _) in enumerate(spans)]
        folds.append(Fold.of(training, [piece[1] for piece in pieces], places))
    return folds


def first_states(equations: Equations, runs: Sequence[Run]) -> Array:
    """(n, o r): the states from which the runs start."""
    z = np.array([run.z[:2, : equations.rank] for run in runs])
    if equations.order == 1:
        return z[:, 0]
    u, h = np.array([run.signals[:2] for run in runs]), np.array([run.steps[:1] for run in runs])
    operators = equations.at(np.array([run.x for run in runs]))
    return np.hstack([z[:, 0], operators.rate_towards(z[:, 0], z[:, 1], u[:, 0], u[:, 1], h)])


def fit_start(equations: Equations, runs: Sequence[Run]) -> Start:
    x, signals = np.array([run.x for run in runs]), np.array([run.signals[0] for run in runs])
    return Start.fit(x, signals, first_states(equations, runs), equations.polynomials)


def follow(
    equations: Equations, runs: Sequence[Run], others: Sequence[Run], told: int
) -> list[Array]:
    """Roll out `runs`, `told` so many derivatives of their start. `others` give the rest."""
    x, state = np.array([run.x for run in runs]), first_states(equations, runs)
    if told < equations.order:
        guessed = slice(told * equations.rank, None)
        signals = np.array([run.signals[0] for run in runs])
        state[:, guessed] = fit_start(equations, others)(x, signals)[:, guessed]
    return roll_out(equations, x, state, [run.signals for run in runs], [run.steps for run in runs])


def misfit(followed: Sequence[Array], runs: Sequence[Run], limit: float) -> float:
    """The mean of the runs' errors; infinite if a coordinate passes the `limit`.

    An error is an RMSE in which most squares are products of successive residuals. Noise in the
    runs drops out of those, and so does not hide the difference between two models.
    """
    total = ROUNDING
    for z, run in zip(followed, runs, strict=True):
        if not np.abs(z).max() < limit:
            return math.inf
        residuals = run.z.copy()
        residuals[:, : z.shape[1]] -= z
        lasting, whole = np.vdot(residuals[1:], residuals[:-1]), np.vdot(residuals, residuals)
        total += math.sqrt(((1 - SQUARES) * abs(lasting) + SQUARES * whole) / len(z))
    return total / len(runs)

"""The inputs that matter to an answer, and the run that tells the most about them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.learning import sampling
from surrogate.learning.axes import FARTHEST
from surrogate.learning.goals.base import Evidence
from surrogate.learning.goals.kriging import MOST_RUNS, Kriging

PARTICLES, MOVES, MOST_STAGES = 512, 4, 30
KEPT = 0.4  # the effective share of the particles after each stage


def informative_runs(
    evidence: Evidence,
    usable: Mask,
    process: Kriging,
    log_doubt: Callable[[Array, Array], Array],
    count: int,
) -> Iterator[NDArray[Any]]:
    """Each run removes the most of the process's deviation at inputs of density ∝ prior × doubt.

    That is stepwise uncertainty reduction (Bect and others, 2012). `log_doubt` takes the process's
    means and deviations, (p, r), and gives (p,). Runs keep away from those that are not `usable`.
    """
    bounds, pending = evidence.bounds, evidence.bounds.to_unit(evidence.pending)

    def log_weights(u: Array) -> Array:
        points = bounds.from_normal(u)
        logs = log_doubt(*process.predict(bounds.features(points)))
        logs += np.log(sampling.safety(evidence.points, usable, points))
        return np.where(bounds.permits(points), logs, -np.inf)

    for _ in range(count):
        process = process.believing(bounds.features(pending))
        points = bounds.from_normal(annealed(log_weights, len(bounds), evidence.rng))
        gains = np.sum(1 - np.sqrt(1 - process.explained(bounds.features(points))), axis=1)
        pending = points[[np.argmax(gains)]]
        yield bounds.inputs(pending)[0]


def annealed(log_weights: Callable[[Array], Array], width: int, rng: np.random.Generator) -> Array:
    """(PARTICLES, width): draws of density ∝ φ(u) w(u), by sequential Monte Carlo.

    The power of w rises from 0 to 1, so it reaches far tails and narrow peaks. The moves are steps
    of differential evolution (ter Braak, 2006), which fit any shape and jump between modes.
    """
    u = rng.standard_normal((PARTICLES, width))
    logs, left = log_weights(u), 1.0
    for _ in range(MOST_STAGES):
        if not left or not np.isfinite(logs).any():
            break
        left -= (rise := _rise(logs, left))
        shares = np.cumsum(special.softmax(rise * logs))
        comb = (np.arange(PARTICLES) + rng.random()) / PARTICLES  # systematic resampling
        kept = np.searchsorted(shares, comb * shares[-1])
        u, logs = u[kept], logs[kept]
        for _ in range(MOVES):
            steps = rng.permutation(u) - rng.permutation(u) + 1e-3 * rng.standard_normal(u.shape)
            moved = u + rng.choice([1, 0.3, 0.1], (PARTICLES, 1)) * steps
            after = log_weights(moved.clip(-FARTHEST, FARTHEST))
            after[np.abs(moved).max(axis=1) >= FARTHEST] = -np.inf
            odds = (1 - left) * (after - logs) + np.sum(u**2 - moved**2, axis=1) / 2
            accepted = np.log(rng.random(PARTICLES)) < odds
            u[accepted], logs[accepted] = moved[accepted], after[accepted]
    return u


def _rise(logs: Array, left: float) -> float:
    """Of the power: as much of what is `left` as keeps enough of the particles."""
    logs = logs[np.isfinite(logs)]

    def surplus(log_rise: float) -> float:
        return float(1 / np.sum(special.softmax(np.exp(log_rise) * logs) ** 2) - KEPT * len(logs))

    if surplus(np.log(left)) >= 0 or surplus(-200) <= 0:
        return left
    return min(float(np.exp(optimize.brentq(surplus, -200, np.log(left), xtol=0.05))), left)


def relevant_rows(misses: Array, rng: np.random.Generator) -> Indices:
    """As many rows as a process takes: half with the least misses, and half at random."""
    order, half = np.argsort(misses, kind="stable")[: np.isfinite(misses).sum()], MOST_RUNS // 2
    return np.concatenate([order[:half], rng.permutation(order[half:])[:half]])

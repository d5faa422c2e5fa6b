"""Small probabilities by subset simulation (Au and Beck, 2001), and importance sampling."""

from collections.abc import Callable

import numpy as np

from surrogate.core.arrays import Array

CHAIN = 8  # states in each; so every level is about 8 times rarer than the one before
LEAST = 1e-10  # a smaller probability is given as 0
ACCEPTANCE = 0.44
CORRELATION = 3.0  # 1 + γ: how much the chains and the levels raise the variance of a count
MOST_INPUTS = 16  # for importance sampling
CENTRES, CHUNK = 256, 2048  # of its density; points weighed at once


def rare_chance(
    margin: Callable[[Array], Array], width: int, count: int, rng: np.random.Generator
) -> tuple[float, float, Array]:
    """As `subset_simulation`, but sharpened by importance sampling around the points it found.

    Among few inputs, that has a fraction of the error. Among many its weights degenerate, and
    their variance is underestimated, so it counts only if it is clearly the better.
    """
    chance, variation, failures = subset_simulation(margin, width, count, rng)
    if not chance or width > MOST_INPUTS:
        return chance, variation, failures
    centres = failures[rng.integers(len(failures), size=CENTRES)]
    count += -count % CENTRES  # each has an equal share
    u = np.resize(centres, (count, width)) + rng.standard_normal((count, width))
    weights = np.zeros(count)
    for rows in np.array_split(np.flatnonzero(margin(u) > 0), count // CHUNK + 1):
        ratios = np.exp(u[rows] @ centres.T - np.vecdot(centres, centres) / 2)  # N(c, I) / N(0, I)
        weights[rows] = 1 / ratios.mean(axis=1)
    if (error := weights.std() / np.sqrt(count)) < variation * weights.mean() / 2:
        chance, variation = float(weights.mean()), float(error / weights.mean())
    return chance, variation, failures


def subset_simulation(
    margin: Callable[[Array], Array], width: int, count: int, rng: np.random.Generator
) -> tuple[float, float, Array]:
    """P(margin(u) > 0) for standard normal u, its coefficient of variation, and such points u.

    P = Π P(margin > bₖ | margin > bₖ₋₁), for rising bₖ. Each level is filled by `count` states of
    preconditioned Crank-Nicolson chains with an adapted step (Papaioannou and others, 2015).
    Their seeds share themselves out among all regions of failure.
    """
    u = rng.standard_normal((count, width))
    values, probability, variance, step = margin(u), 1.0, 0.0, 0.6
    while probability > LEAST:
        level = min(float(np.quantile(values, 1 - 1 / CHAIN)), 0.0)
        if not (above := values > level).any():
            break
        share = float(above.mean())
        probability, variance = probability * share, variance + (1 / share - 1) / len(values)
        if level == 0:
            return probability, float(np.sqrt(CORRELATION * variance)), u[above]
        seeds = np.resize(rng.permutation(np.flatnonzero(above)), count // CHAIN)
        states = [(u[seeds], values[seeds])]
        for _ in range(CHAIN):
            here, before = states[-1]
            proposed = np.sqrt(1 - step**2) * here + step * rng.standard_normal(here.shape)
            accepted = (after := margin(proposed)) > level
            states.append(
                (np.where(accepted[:, None], proposed, here), np.where(accepted, after, before))
            )
            step = min(step * float(np.exp(accepted.mean() - ACCEPTANCE)), 1.0)
        u, values = map(np.concatenate, zip(*states[1:], strict=True))
    return 0.0, 0.0, u[:0]

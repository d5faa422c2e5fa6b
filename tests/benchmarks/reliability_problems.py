"""Limit states with small, known probabilities. A run fails where its output is above the limit."""

import numpy as np
from scipy import stats

NORMAL = stats.norm()


def four_branch(x):
    """The four-branch series system, with k = 7."""
    a, b = x
    bend, across, along = 3 + (a - b) ** 2 / 10, (a + b) / np.sqrt(2), a - b
    return -np.minimum(bend - abs(across), 7 / np.sqrt(2) - abs(along))


def tighter_four_branch(x):
    """With k = 6."""
    return np.maximum(four_branch(x), abs(x[0] - x[1]) - 6 / np.sqrt(2))


def bending_stress(x):
    load, width, height = x
    return 6e3 * load / (width * height**2)


def paraboloid(x):
    return x[0] - 0.15 * x[1] ** 2 + 0.08 * x[2] ** 2


def two_sided(x):
    return x[0] * x[1] + 0.5 * x[2]


def wavy(x):
    return x[0] + 0.6 * np.sin(1.5 * x[1]) + 0.2 * x[1] * x[2]


def resonance(x):
    stiffness, mass, load = x
    ratio = 0.55 * mass / stiffness
    return load / stiffness / np.hypot(1 - ratio, 0.2 * np.sqrt(ratio))


def weakest_link(x):
    return np.maximum(x[0] + 0.3 * x[1], 0.9 * x[2] - 0.5 * x[1])


BEAM = [stats.gumbel_r(900, 120), stats.norm(30, 1.5), stats.lognorm(0.04, scale=50)]
OSCILLATOR = [stats.lognorm(0.07), stats.norm(1, 0.05), stats.weibull_min(6)]
RARE = {  # the solver, its inputs, and the limit
    "Bending stress": (bending_stress, BEAM, 200),
    "Paraboloid": (paraboloid, [NORMAL] * 3, 4.5),
    "Two-sided": (two_sided, [NORMAL] * 3, 9),
    "Wavy": (wavy, [NORMAL] * 3, 5),
    "Resonance": (resonance, OSCILLATOR, 5.3),
    "Weakest link": (weakest_link, [NORMAL] * 3, 4.4),
}
SERIES = {
    "Four branches, k = 7": (four_branch, [NORMAL] * 2, 0),
    "Four branches, k = 6": (tighter_four_branch, [NORMAL] * 2, 0),
}


def true_chance(solver, inputs, limit):
    """By importance sampling of the solver, from 2²¹ Sobol points of a wider normal density."""
    wide = stats.norm(0, 2.2)
    u = wide.ppf(stats.qmc.Sobol(len(inputs), rng=0).random(2**21)).T.clip(-8, 8)
    x = [each.isf(NORMAL.sf(row)) for each, row in zip(inputs, u, strict=True)]
    return np.mean((solver(x) > limit) * np.prod(NORMAL.pdf(u) / wide.pdf(u), axis=0))

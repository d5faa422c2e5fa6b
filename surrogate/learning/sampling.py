"""Choosing the next runs."""

import numpy as np
from scipy.stats import qmc

from surrogate.arrays import Array, Mask
from surrogate.learning.guide import nearest, survey

EXPLORE = 4
Q = 4
K = 3
WALL = 0.0
GROWTH = 0.12
START = 4


def start_size(width: int) -> int:
    return max(16, START * width)


def sobol(count: int, width: int, rng: np.random.Generator) -> Array:
    points: Array = qmc.Sobol(width, rng=rng).random_base2(int(np.ceil(np.log2(count))))[:count]
    return points


def propose(x: Array, solved: Mask, z: Array, count: int, rng: np.random.Generator) -> Array:
    width = x.shape[1]
    good = x[solved]
    errors, stretch = survey(good, z)
    errors += 1e-20
    q = min(width, Q)
    spacing = nearest(good * stretch, good * stretch, 4)[0][:, -1]
    mass = errors * spacing**q
    size = 1024 + 16 * count
    parents = rng.choice(len(good), size, p=mass / mass.sum())
    local = good[parents] + rng.normal(size=(size, width)) * spacing[
        parents, None
    ] / stretch / np.sqrt(width)
    local = np.abs((local + 1) % 2 - 1)
    candidates = np.vstack([sobol(size, width, rng), local])
    scaled = candidates * stretch
    distances, numbers = nearest(good * stretch, scaled, K)
    expected = np.average(errors[numbers], weights=1 / (distances + 1e-12) ** 2, axis=1)
    distances, numbers = nearest(x * stretch, scaled, 4)
    safety = np.average(solved[numbers], weights=1 / (distances + 1e-12) ** 2, axis=1) ** 6 + 1e-30
    gaps = distances[:, 0]
    if WALL:
        gaps = np.minimum(
            gaps, WALL * np.min(np.minimum(candidates, 1 - candidates) * stretch, axis=1)
        )
    appeal = [safety ** (1 / q), (safety * expected) ** (1 / q)]
    chosen = []
    for turn in range(len(x), len(x) + count):
        best = np.argmax(gaps * appeal[turn % EXPLORE > 0])
        chosen.append(best)
        gaps = np.minimum(gaps, np.linalg.norm(scaled - scaled[best], axis=1))
    return candidates[chosen]


def volumes(x: Array, rng: np.random.Generator) -> Array:
    """(n,): the share of the unit cube that lies nearest to each run, by quasi-Monte Carlo."""
    numbers = nearest(x, sobol(max(16 * len(x), 4096), x.shape[1], rng), 3)[1]
    counts = np.bincount(numbers.ravel(), minlength=len(x)) + 0.1
    return counts / counts.sum()

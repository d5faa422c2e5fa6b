"""Weighing links by a few held-out runs."""

import numpy as np

from surrogate import Array, Indices

DRAWS = 400
LEAST_WEIGHT = 0.1
ODDS, TEMPER, MOST_RUNS = 20.0, 1.0, 20


def weigh(errors: Array, weights: Array, runs: Indices) -> Array:
    """(k, n, m) -> (k,). The first candidate does without the coarse runs."""
    runs = np.unique(runs, return_inverse=True)[1]
    losses = np.array([np.bincount(runs, weights * np.vecdot(each, each)) for each in errors])
    count = losses.shape[1]
    draws = np.random.default_rng(0).dirichlet(np.ones(count), DRAWS)
    scores = -TEMPER * min(count - 1, MOST_RUNS) / 2 * np.log(draws @ losses.T + 1e-300)
    scores[:, 0] += np.log(ODDS)
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Array = np.mean(chances / chances.sum(axis=1, keepdims=True), axis=0)
    shares[shares < LEAST_WEIGHT] = 0
    return shares / shares.sum()

"""Weighing links by a few held-out runs."""

import numpy as np

from surrogate import Array, Indices

DRAWS = 400
LEAST_WEIGHT = 0.25  # of the greatest
DOUBT = 2.0  # the true error of a simple model may be that many times the held-out one
ODDS, SIMPLE_ODDS = 60.0, 3.0  # a priori: on the fine runs alone, and on a constant link
MOST_RUNS = 20  # that count as evidence, so that close rivals are still averaged


def credible(errors: Array, predictions: Array, simple: Indices) -> Array:
    """Held-out errors, (k, n, m), raised to what the predictions at other inputs prove.

    A flexible model may suit a few runs by luck, and a `simple` one hardly. By the triangle
    inequality, a model errs at least by its distance from a simple one, less the error of that.
    """
    sizes = np.sqrt(np.vecdot(errors, errors).mean(axis=1)) + 1e-300
    trusted = simple[sizes[simple].argmin()]
    gaps = predictions - predictions[trusted]
    least = np.sqrt(np.vecdot(gaps, gaps).mean(axis=1)) - DOUBT * sizes[trusted]
    raised: Array = errors * np.maximum(least / sizes, 1)[:, None, None]
    return raised


def weigh(errors: Array, weights: Array, runs: Indices, simple: Indices) -> Array:
    """(k, n, m) -> (k,). The first candidate does without the coarse runs.

    A weight is in proportion to (mean squared error)^(−(n − 1) / 2), the likelihood of Gaussian
    errors of unknown size. It is averaged over a Bayesian bootstrap of the runs (Yao et al. 2018).
    """
    runs = np.unique(runs, return_inverse=True)[1]
    losses = np.array([np.bincount(runs, weights * np.vecdot(each, each)) for each in errors])
    count = losses.shape[1]
    draws = np.random.default_rng(0).dirichlet(np.ones(count), DRAWS)
    scores = -min(count - 1, MOST_RUNS) / 2 * np.log(draws @ losses.T + 1e-300)
    scores[:, 0] += np.log(ODDS)
    scores[:, simple] += np.log(SIMPLE_ODDS)
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Array = np.mean(chances / chances.sum(axis=1, keepdims=True), axis=0)
    shares[0] *= shares[0] >= LEAST_WEIGHT * shares[1:].sum()  # the links stand against it as one
    shares[shares < LEAST_WEIGHT * shares.max()] = 0
    shares /= shares.sum()
    return shares

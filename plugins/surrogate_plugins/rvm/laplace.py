"""Laplace's approximation for logistic regression with soft labels, weights and a normal prior."""

from typing import final

import attrs
import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from surrogate import Array, Indices

MOST_NEWTON_STEPS = 50
NEWTON_GAIN = 1e-2


@final
@attrs.frozen(eq=False)
class Problem:
    """Soft labels with weights, and the candidate columns."""

    design: Array  # (k, n), a row for each candidate
    labels: Array  # (n,)
    weights: Array  # (n,)


@final
@attrs.frozen(eq=False)
class Posterior:
    """Laplace's approximation for one choice of prior variances."""

    active: Indices  # (m,): the candidates that are not pruned
    variances: Array  # (m,), of the prior
    mode: Array  # (m,)
    log_odds: Array  # (n,), at the mode
    curvature: Array  # (n,): weight p (1 - p)
    misfit: Array  # (n,): weight (label - p)
    factor: Array  # (m, m): the lower Cholesky factor of the precision
    log_evidence: float


def laplace(problem: Problem, active: Indices, variances: Array, start: Array) -> Posterior:
    """Find the mode by Newton's method, halving any step that overshoots."""
    design, labels, weights = problem.design[active], problem.labels, problem.weights
    precisions = 1 / variances
    prior, pull = np.diag(precisions), weights * labels

    def at(mode: Array) -> tuple[Array, Array, float]:
        z = mode @ design
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        return z, softplus, pull @ z - weights @ softplus - 0.5 * (precisions * mode) @ mode

    mode, factor = start, prior
    z, softplus, height = at(mode)
    # Where the start is confident and wrong there is no curvature, and Newton's method crawls.
    while (reached := at(mode / 4))[2] > height:
        mode, (z, softplus, height) = mode / 4, reached
    for remaining in range(MOST_NEWTON_STEPS, -1, -1):
        expected = weights * np.exp(z - softplus)
        curvature, misfit = expected * np.exp(-softplus), pull - expected
        if not len(active):
            break
        slope = design @ misfit - precisions * mode
        factor, failed = dpotrf((design * curvature) @ design.T + prior, lower=1)
        if failed:
            return Posterior(active, variances, mode, z, curvature, misfit, factor, -np.inf)
        step = dpotrs(factor, slope, lower=1)[0]
        if slope @ step < 2 * NEWTON_GAIN or not remaining:
            break
        while (reached := at(mode + step))[2] < height:
            step = step / 2
        mode, (z, softplus, height) = mode + step, reached
    log_evidence = height - 0.5 * np.log(factor.diagonal() ** 2 * variances).sum()
    return Posterior(active, variances, mode, z, curvature, misfit, factor, float(log_evidence))

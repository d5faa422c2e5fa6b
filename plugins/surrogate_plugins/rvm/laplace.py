"""Laplace's approximation for logistic regression with soft labels, weights and a normal prior."""

from typing import final

import attrs
import numpy as np

from surrogate import Array, Indices, LogisticMode, logistic_mode

NEWTON_GAIN = 1e-2


@final
@attrs.frozen(eq=False)
class LogisticProblem:
    """Soft labels with weights, and the candidate columns."""

    design: Array  # (k, n), a row for each candidate
    labels: Array  # (n,)
    weights: Array  # (n,)


@final
@attrs.frozen(eq=False)
class LaplacePosterior:
    """Laplace's approximation for one choice of prior variances."""

    active: Indices  # (m,): the candidates that are not pruned
    variances: Array  # (m,), of the prior
    mode: LogisticMode
    log_evidence: float


def laplace(
    problem: LogisticProblem, active: Indices, variances: Array, start: Array
) -> LaplacePosterior:
    """log evidence = log P(labels | w) - Σ w² / 2a - log det(H diag(a)) / 2, at the mode w.

    H is the negative Hessian there, and `a` are the `variances`.
    """
    design, labels, weights = problem.design[active], problem.labels, problem.weights
    mode = logistic_mode(design, labels, weights, 1 / variances, start, NEWTON_GAIN)
    log_occam = -0.5 * np.log(mode.factor.diagonal() ** 2 * variances).sum()
    return LaplacePosterior(active, variances, mode, float(mode.log_posterior + log_occam))

"""Sparse Bayesian logistic regression: Tipping and Faul's (2003) sequential algorithm.

Weight j has the prior N(0, a_j), and a_j = 0 prunes it. The variances `a` maximise Laplace's
approximation to the evidence. Their algorithm finds the posterior mode again after every change
of one a_j. Here the Gaussian approximation serves for many changes, and the evidence at the new
mode decides whether they stand.
"""

from typing import final

import attrs
import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from surrogate import Array, Indices

STEP_GAIN = 0.1  # in log evidence: what a change of one variance must promise
ROUND_GAIN = 0.3  # and what a round of changes must bring for another to follow
MOST_ROUNDS = 50
MOST_NEWTON_STEPS = 50
NEWTON_GAIN = 1e-2
COLLINEAR = 1e-9  # of a column's squared norm: less than this outside the model is rounding
DOUBT = 0.03  # the most weight that the rows left out of a round may hold together
SMALL = 20_000  # entries of a design too small for leaving rows out to pay
LARGE = 2**20  # entries of a design that is read from memory, not from the cache
MATRIX_SPEEDUP = 32  # of one product with many rows, over as many products with one
BLOCK = 64  # candidates at a time, so that their squares stay in the cache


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


def maximise_evidence(problem: Problem) -> Posterior:
    """The posterior at a local maximum of the evidence, reached from the empty model."""
    nothing = np.zeros(0)
    best = laplace(problem, nothing.astype(np.intp), nothing, nothing)
    steps = 8
    for _ in range(MOST_ROUNDS):
        variances, mean, taken = revise_priors(problem, best, steps)
        if not taken:
            break
        active = np.flatnonzero(variances)
        trial = laplace(problem, active, variances[active], mean[active])
        gain = trial.log_evidence - best.log_evidence
        if gain > 0:
            best, steps = trial, max(steps, 2 * taken)
            if gain < ROUND_GAIN:
                break
        elif taken > 1 and gain < -ROUND_GAIN:  # the approximation was trusted too far
            steps = max(taken // 4, 1)
        else:
            break
    return best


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


def revise_priors(problem: Problem, posterior: Posterior, steps: int) -> tuple[Array, Array, int]:
    """Add, delete or re-estimate up to `steps` times, with the curvature B held fixed.

    With C = B⁻¹ + Φ diag(a) Φᵀ, candidate j has sparsity S = φᵀ C⁻¹ φ and quality Q = φᵀ C⁻¹ t.
    Adding δ to its variance gains (δ Q² / (1 + δ S) - log(1 + δ S)) / 2, which is greatest at
    δ = (Q² - S) / S², and takes one rank-one term from Φᵀ C⁻¹ Φ. That covers all three moves.

    Returns the variances (k,), the posterior mean that they promise (k,), and the steps taken.
    """
    design, curvature, misfit = _undecided_rows(problem, posterior)
    active, size = posterior.active, len(posterior.active)
    crossed = np.concatenate([design[active] * curvature, misfit[None]]) @ design.T
    gram = dict(zip(active.tolist(), crossed, strict=False))  # rows of Φᵀ B Φ, as they are needed
    norms = np.concatenate(
        [np.square(design[j : j + BLOCK]) @ curvature for j in range(0, len(design), BLOCK)]
    )
    variances = np.zeros(len(design))
    variances[active] = posterior.variances

    # Φᵀ C⁻¹ Φ = Φᵀ B Φ - termsᵀ diag(scales) terms
    terms, scales = np.empty((size + steps, len(design))), np.ones(size + steps)
    sparsity, quality, floor = norms.copy(), crossed[size].copy(), COLLINEAR * norms + 1e-100
    if size:
        inverse = dtrtri(posterior.factor, lower=1)[0]
        terms[:size] = inverse @ crossed[:size]
        sparsity -= np.einsum("mk,mk->k", terms[:size], terms[:size])
        slope = quality[active] - posterior.mode / posterior.variances  # left by Newton's method
        quality -= (inverse @ slope) @ terms[:size]

    for row in range(size, size + steps):
        safe = np.maximum(sparsity, floor)
        ratio = quality * quality / safe
        growth = np.maximum(np.maximum(ratio, 1e-12) - 1, -variances * safe)  # δ S
        gains = ratio * growth / (1 + growth) - np.log1p(growth)
        j = int(gains.argmax())
        if gains[j] < 2 * STEP_GAIN:
            return variances, variances * quality, row - size
        if j not in gram:
            many = len(design) <= MATRIX_SPEEDUP * (len(gram) - size) and design.size > LARGE
            missing = [i for i in range(len(design)) if i not in gram] if many else [j]
            gram.update(zip(missing, (design[missing] * curvature) @ design.T, strict=True))
        term = terms[row] = gram[j] - (scales[:row] * terms[:row, j]) @ terms[:row]
        change = max((ratio[j] - 1) / safe[j], -variances[j])
        scale = scales[row] = change / (1 + growth[j])
        variances[j] += change
        quality -= scale * quality[j] * term
        sparsity -= scale * term * term
    return variances, variances * quality, steps


def _undecided_rows(problem: Problem, posterior: Posterior) -> tuple[Array, Array, Array]:
    """Design, curvature and misfit without the rows that are fitted beyond doubt, if many are."""
    curvature, misfit = posterior.curvature, posterior.misfit
    if problem.design.size > SMALL:
        rows = np.flatnonzero(curvature + np.abs(misfit) > DOUBT / len(misfit))
        if 2 * len(rows) < len(misfit):
            return problem.design.take(rows, axis=1), curvature[rows], misfit[rows]
    return problem.design, curvature, misfit

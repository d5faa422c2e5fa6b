"""A sharp polynomial boundary, at the mean of all those that agree with the labels.

That is the Bayes point machine, by expectation propagation (Minka, 2001). Where a few hundred
rows are separable, it misroutes fewer new ones than a logistic fit, which ends at any of them.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import final

import attrs
import numpy as np

from surrogate import Array, Classifier, Context, Description, Gate, Indices, Samples, cholesky
from surrogate_plugins.tree.scales import Scales

MOST_TERMS, HIGHEST_DEGREE = 100, 3
DECAY = 0.1  # of the prior variance from one degree to the next, until the evidence has set it
BLUR = 0.003  # of the boundary, in prior standard deviations of the polynomial
ROUNDS, SWEEPS = 8, 5
PROBIT_SLOPE = 1.7  # Φ(t) ≈ σ(1.7 t)


@final
@attrs.frozen(eq=False)
class PolynomialGate(Gate):
    """Positive on the high side. The coefficients have the posterior N(mean, root rootᵀ)."""

    scales: Scales
    factors: Indices  # (k, degree): columns of u, where d stands for the number 1
    mean: Array  # (k,)
    root: Array  # (k, k)

    def log_odds(self, x: Array) -> Array:
        return self.mean @ _monomials(self.scales(x), self.factors)

    def calibrated_log_odds(self, x: Array) -> Array:
        terms = _monomials(self.scales(x), self.factors)
        variances = np.sum((self.root.T @ terms) ** 2, axis=0) + 1e-30  # 0 if no input varies
        z: Array = PROBIT_SLOPE * (self.mean @ terms) / np.sqrt(variances)
        return z

    def describe(self, names: Sequence[str]) -> Description:
        line = f"Polynomial boundary of degree {self.factors.shape[1]}"
        return {"kind": "tree.boundary", "lines": [line], "parts": []}


@final
@attrs.frozen(eq=False)
class Boundary(Classifier):
    """A term's prior variance has a factor for each of its inputs, and one for each degree.

    MacKay's updates set the factors, so that inputs and curvature which the labels do not need
    cost no accuracy.
    """

    relevance: Array  # (d,): if the inputs are too many, those with the most are taken

    def fit(self, samples: Samples, labels: Array, context: Context) -> PolynomialGate:
        from scipy.special import factorial

        steepest = np.argsort(-self.relevance, kind="stable")
        inputs = sum(comb(d + 3, 2) <= MOST_TERMS for d in range(len(steepest)))
        degree = sum(comb(inputs + p + 1, inputs) <= MOST_TERMS for p in range(HIGHEST_DEGREE))
        scales = Scales.of(samples.x, steepest[:inputs])
        factors = np.array(list(combinations_with_replacement(range(inputs + 1), degree)))
        powers = np.sum(factors[:, :, None] == np.arange(inputs), axis=1)
        groups = np.column_stack([powers > 0, np.maximum(powers.sum(axis=1) - 1, 0)])
        terms = _monomials(scales(samples.x), factors).T

        shares, sites = np.append(np.full(inputs, 1 / inputs), DECAY), np.zeros((2, len(labels)))
        for _ in range(ROUNDS):
            prior = np.sqrt(np.prod(shares**groups, axis=1) / factorial(powers).prod(axis=1))
            mean, root = propagate(terms * prior, labels, sites)
            determined = np.maximum(1 - np.sum(root**2, axis=1), 1e-12)
            growth = (mean**2 + 1e-12) @ groups / (determined @ groups)
            shares[:-1] *= growth[:-1] / (shares[:-1] @ growth[:-1])
            shares[-1] = min(shares[-1] * np.sqrt(growth[-1]), 1)
        root -= np.outer(mean, mean @ root) / (mean @ mean or 1)  # a factor moves no boundary
        return PolynomialGate(scales, factors, prior * mean, prior[:, None] * root)


def _monomials(u: Array, factors: Indices) -> Array:
    """(n, d) -> (k, n)."""
    padded = np.concatenate([u.T, np.ones((1, len(u)))])
    terms = padded[factors[:, 0]]
    for columns in factors.T[1:]:
        terms = terms * padded[columns]
    return terms


def propagate(design: Array, labels: Array, sites: Array) -> tuple[Array, Array]:
    """The posterior's mean and covariance root, for coefficients w with the prior N(0, I).

    A row with the label c has the likelihood c Φ(z) + (1 - c) Φ(-z), where z = design w / BLUR.
    Its site stands for that by a Gaussian. `sites`, (2, n), holds their precisions and the
    products of those with their means, and is updated in place, half a step at a time.
    """
    from scipy.linalg import lapack
    from scipy.special import log_ndtr

    with np.errstate(divide="ignore"):
        log_high, log_low = np.log(labels), np.log1p(-labels)
    precisions, shifts = sites
    for _ in range(SWEEPS):
        hessian = (design.T * precisions) @ design + np.eye(design.shape[1])
        root = lapack.dtrtri(cholesky(hessian), lower=True)[0].T
        whitened = design @ root
        pull = shifts @ whitened
        mean, variance = whitened @ pull, np.einsum("nk,nk->n", whitened, whitened)

        variance /= np.maximum(1 - precisions * variance, 1e-9)  # the cavity's: without the site
        mean += variance * (precisions * mean - shifts)
        deviation = np.sqrt(variance + BLUR**2)
        t = mean / deviation
        evidence = np.logaddexp(log_high + log_ndtr(t), log_low + log_ndtr(-t))
        slope = (2 * labels - 1) * np.exp(-t * t / 2 - evidence) / np.sqrt(2 * np.pi)
        bend = np.clip(slope * (t + slope), 0, 1) / deviation**2
        precision = bend / (1 - bend * variance)
        shift = precision * mean + slope / deviation * (1 + precision * variance)
        sites += (np.array([precision, shift]) - sites) / 2
    return root @ pull, root

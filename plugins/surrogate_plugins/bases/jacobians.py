"""Jacobians of the outputs from local linear fits, and the directions that they share.

The iteration is the outer-product-of-gradients estimate of Xia, Tong, Li and Zhu: neighbours are
chosen in the mean of JᵀJ, so that they reach far along directions in which nothing changes.
"""

import numpy as np

from surrogate import Array, gram_root, jacobian_gram, local_jacobians

ROUNDS = 5
ANCHORS = 64
RIDGE = 1e-3
ROWS_PER_UNKNOWN = 4
CHUNK_ENTRIES = 2**21


def mean_metric(u: Array, y: Array, weights: Array) -> Array:
    """The mean of JᵀJ, (d, d) with trace 1, for standardised inputs `u` (n, d)."""
    inputs = u.shape[1]
    isotropic = np.eye(inputs) / inputs
    trend = local_jacobians(u[None], y[None], weights[None], RIDGE)
    metric = _unit_trace(jacobian_gram(trend), isotropic)
    for number in range(ROUNDS):
        near = u @ gram_root(metric + isotropic / 4**number)
        slopes = jacobians_at(u, y, weights, near, near[:ANCHORS])
        metric = _unit_trace(jacobian_gram(slopes), metric)
    return metric


def jacobians_at(u: Array, y: Array, weights: Array, near: Array, anchors: Array) -> Array:
    """J (k, m, d) at each of the `anchors` (k, r), from its neighbours among `near` (n, r)."""
    inputs = u.shape[1]
    count = min(max(ROWS_PER_UNKNOWN * (inputs + 1), int(len(u) ** 0.5)), len(u))
    stride = max(CHUNK_ENTRIES // max(len(u), (count + inputs) * (inputs + y.shape[1])), 1)
    lengths, slopes = np.einsum("nr,nr->n", near, near), []
    for start in range(0, len(anchors), stride):
        distances = lengths - 2 * anchors[start : start + stride] @ near.T
        rows = np.argpartition(distances, count - 1, axis=1)[:, :count]
        slopes.append(local_jacobians(u[rows], y[rows], weights[rows], RIDGE))
    return np.concatenate(slopes)


def _unit_trace(metric: Array, fallback: Array) -> Array:
    trace = float(np.trace(metric))
    return metric / trace if trace > 0 else fallback

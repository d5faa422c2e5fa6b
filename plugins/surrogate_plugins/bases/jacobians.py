"""Jacobians of the outputs from local linear fits, and the directions that they share.

The iteration is the outer-product-of-gradients estimate of Xia, Tong, Li and Zhu: neighbours are
chosen in the mean of JᵀJ, so that they reach far along directions in which nothing changes.
"""

import numpy as np

from surrogate import Array

ROUNDS = 5
ANCHORS = 64
SETTLED = 0.01  # a change of the metric, whose trace is 1
RIDGE = 1e-3
ROWS_PER_UNKNOWN = 4
CHUNK_ENTRIES = 2**21


def mean_metric(u: Array, y: Array, weights: Array) -> Array:
    """The mean of JᵀJ, (d, d) with trace 1, for standardised inputs `u` (n, d)."""
    inputs = u.shape[1]
    isotropic = np.eye(inputs) / inputs
    trend = _slopes(u[None], y[None], weights[None])[0]
    metric = _unit_trace(trend @ trend.T, isotropic)
    for number in range(ROUNDS):
        variances, axes = np.linalg.eigh(metric + isotropic / 4**number)
        near = u @ (axes * np.sqrt(variances.clip(0)))
        slopes = local_slopes(u, y, weights, near, near[:ANCHORS])
        previous, metric = (
            metric,
            _unit_trace(np.tensordot(slopes, slopes, ((0, 2), (0, 2))), metric),
        )
        if np.linalg.norm(metric - previous) < SETTLED:
            break
    return metric


def local_slopes(u: Array, y: Array, weights: Array, near: Array, anchors: Array) -> Array:
    """Jᵀ (k, d, m) at each of the `anchors` (k, r), from its neighbours among `near` (n, r)."""
    inputs = u.shape[1]
    count = min(max(ROWS_PER_UNKNOWN * (inputs + 1), int(len(u) ** 0.5)), len(u))
    stride = max(CHUNK_ENTRIES // max(len(u), (count + inputs) * (inputs + y.shape[1])), 1)
    lengths, slopes = np.einsum("nr,nr->n", near, near), []
    for start in range(0, len(anchors), stride):
        distances = lengths - 2 * anchors[start : start + stride] @ near.T
        rows = np.argpartition(distances, count - 1, axis=1)[:, :count]
        slopes.append(_slopes(u[rows], y[rows], weights[rows]))
    return np.concatenate(slopes)


def _slopes(u: Array, y: Array, weights: Array) -> Array:
    """Weighted ridge regressions with an intercept: (k, n, d), (k, n, m), (k, n) -> (k, d, m)."""
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    centred = u - shares @ u
    weighted = centred.mT * shares
    gram = weighted @ centred
    inputs = u.shape[2]
    ridge = RIDGE * np.trace(gram, axis1=1, axis2=2) / inputs + 1e-30
    gram += ridge[:, None, None] * np.eye(inputs)
    slopes: Array = np.linalg.solve(gram, weighted @ (y - y[:, :1]))
    return slopes


def _unit_trace(metric: Array, fallback: Array) -> Array:
    trace = float(np.trace(metric))
    return metric / trace if trace > 0 else fallback

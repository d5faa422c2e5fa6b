"""Scaling outputs by group: different units must not drown each other, nor quiet nodes blow up."""

import math
import re
from typing import Any

import numpy as np

from surrogate.core.arrays import Array, Indices

FEW_OUTPUTS = 8
JUMP = 100.0  # between sorted spreads: a change of units, since a field's spreads are a continuum
ROUNDING = 1e-12


def given_groups(groups: Any, shape: tuple[int, ...]) -> Indices:
    """The user's labels, one for each output or broadcast to their shape, as flat numbers."""
    labels = np.asarray(groups)
    try:
        if labels.size != math.prod(shape):
            labels = np.broadcast_to(labels, shape)
    except ValueError:
        raise ValueError(
            f"groups has shape {labels.shape}, but a row of y has shape {shape}. "
            "Give a label for each output, or labels that broadcast to that shape."
        ) from None
    labels = labels.astype(str) if labels.dtype == object else labels
    return np.unique(labels.ravel(), return_inverse=True)[1]


def guess_groups(variances: Array, names: tuple[str, ...] | None) -> Indices:
    """Each of a few outputs alone; else by name, with T_1 and T_2 alike; and by jumps in spread."""
    if len(variances) <= FEW_OUTPUTS:
        return np.arange(len(variances))
    by_size = _groups_by_size(np.sqrt(variances))
    if names is None:
        return by_size
    stems = [re.sub(r"[-+]?[\d.]+(e[-+]?\d+)?", "", name) for name in names]
    return np.unique(stems, return_inverse=True)[1] * (int(by_size.max()) + 1) + by_size


def _groups_by_size(spreads: Array) -> Indices:
    ranked = np.sort(spreads[spreads > 0])
    edges = ranked[1:][ranked[1:] > JUMP * ranked[:-1]]
    # A few nodes at the level of rounding are a field's zeros, not a quantity of their own.
    zeros = np.searchsorted(ranked, ROUNDING * spreads.max())
    if 0 < zeros < len(ranked) / 4:
        edges = edges[edges > ranked[zeros]]
    return np.searchsorted(edges, spreads, side="right")


def group_scales(variances: Array, groups: Indices) -> Array:
    """(m,): for each output, the root mean variance of those in its group that vary."""
    counts = np.maximum(np.bincount(groups, variances > 0), 1)
    scales: Array = np.sqrt(np.bincount(groups, variances) / counts)[groups]
    return scales

"""From values at some points to values at others."""

from typing import Any

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.placement import Placement

REACH = 0.05  # of a curve's length, that it may be continued beyond its ends
SPACINGS = 1.0  # a point is off a mesh if it is farther from a node than that node's neighbours


class OffPointsError(ValueError):
    """A position is too far from the points to be interpolated."""


def stencils(placement: Placement, positions: Array) -> tuple[Indices, Array]:
    """For each position, (k, v): some of the placement's points, and their weights.

    They are exact for linear functions of each factor. Raises for a position off the points.
    """
    sources, weights = np.zeros((len(positions), 1), np.intp), np.ones((len(positions), 1))
    factors = placement.points.factors
    parts = np.hsplit(positions, np.cumsum([factor.shape[1] for factor in factors])[:-1])
    for factor, wanted in zip(factors, parts, strict=True):
        near, shares, is_off = stencil(factor, wanted)
        if is_off.any():
            raise OffPointsError(
                f"{placement.name} is interpolated between the points of the fit, and "
                f"{positions[is_off.argmax()].tolist()} lies off them. Ask for points among "
                "those, or add runs that reach there."
            )
        sources = (sources[:, :, None] * len(factor) + near[:, None]).reshape(len(near), -1)
        weights = (weights[:, :, None] * shares[:, None]).reshape(len(near), -1)
    return sources, weights


def stencil(known: Array, wanted: Array) -> tuple[Indices, Array, Any]:
    """The same among scattered points, (m, dimension), and which positions lie off them."""
    return (_on_line if known.shape[1] == 1 else _in_space)(known, wanted)


def _on_line(known: Array, wanted: Array) -> tuple[Indices, Array, Any]:
    t, numbers = np.unique(known, return_index=True)
    left = (np.searchsorted(t, wanted[:, 0]) - 1).clip(0, max(len(t) - 2, 0))
    right = np.minimum(left + 1, len(t) - 1)
    share = (wanted[:, 0] - t[left]) / np.where(right > left, t[right] - t[left], np.inf)
    is_off = np.abs(wanted - wanted.clip(t[0], t[-1]))[:, 0] > REACH * np.ptp(t)
    return numbers[np.c_[left, right]], np.c_[1 - share, share], is_off


def _in_space(known: Array, wanted: Array) -> tuple[Indices, Array, Any]:
    """A plane through the nearest points, weighted by distance⁻⁴ (moving least squares)."""
    from scipy.spatial import KDTree

    tree, ranks = KDTree(known), np.arange(min(4 * known.shape[1], len(known))) + 1
    distances, near = tree.query(wanted, ranks)
    is_off = distances[:, 0] > SPACINGS * tree.query(known[near[:, 0]], ranks[-1:])[0][:, 0]
    radii = distances[:, -1:] + 1e-300
    shares = (distances / radii + 1e-9) ** -4
    shares /= shares.sum(axis=1, keepdims=True)
    offsets = (known[near] - wanted[:, None]) / radii[..., None]
    centre = shares[:, None] @ offsets
    weighted = shares[..., None] * (offsets - centre)
    inverse = np.linalg.pinv(weighted.mT @ (offsets - centre), rcond=1e-4, hermitian=True)
    weights = shares - (weighted @ inverse @ centre.mT)[..., 0]
    return near, np.where(distances[:, :1] > 0, weights, ranks == 1), is_off


def nearest(known: Array, wanted: Array) -> Any:
    """For each wanted position, the number of the nearest known one, with axes of like length."""
    from scipy.spatial import KDTree

    spans = np.where(np.ptp(known, axis=0) > 0, np.ptp(known, axis=0), 1)
    return KDTree(known / spans, balanced_tree=False).query(wanted / spans)[1]


def along_curve(t: Array, values: Array, grid: Array) -> Array:
    """By Akima's spline, which does not ring at a kink. NaN beyond a quarter step past its ends."""
    from scipy.interpolate import Akima1DInterpolator

    if len(t) < 2:
        return np.where(grid[:, None] == t, values[:1], np.nan)
    spline = Akima1DInterpolator(t, values, method="makima")
    inside = (t[0] - (t[1] - t[0]) / 4 <= grid) & (grid <= t[-1] + (t[-1] - t[-2]) / 4)
    return np.where(inside[:, None], spline(grid, extrapolate=True), np.nan)

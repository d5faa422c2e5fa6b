"""Matérn correlations as functions of the squared distance, and squared distances."""

import math

import numpy as np

from surrogate import Array

SMOOTHNESSES = (0.5, 1.5, 2.5, 4.5, math.inf)
# exp(-r) times these polynomials in r (Rasmussen and Williams, 2006, eq. 4.16), highest power first
_VALUES = {1.5: (1, 1), 2.5: (1 / 3, 1, 1), 4.5: (1 / 105, 2 / 21, 3 / 7, 1, 1)}
_SLOPES = {1.5: (-1 / 2,), 2.5: (-1 / 6, -1 / 6), 4.5: (-1 / 210, -1 / 35, -1 / 14, -1 / 14)}
# The second and third derivatives by r², as such a polynomial over a power of r
_HIGHER = {
    1.5: (((1 / 4,), 1), ((-1 / 8, -1 / 8), 3)),
    2.5: (((1 / 12,), 0), ((-1 / 24,), 1)),
    4.5: (((1 / 420, 1 / 140, 1 / 140), 0), ((-1 / 840, -1 / 840), 0)),
}
# Rates at which each has fallen about equally far at distance 1
UNIT_RATE = {0.5: 0.5, 1.5: 1.7, 2.5: 2.2, 4.5: 3.0, math.inf: 0.7}
# exp(-r) is nothing here, and keeps products clear of slow denormal numbers
FAR = {np.float64: 100.0, np.float32: 30.0}


def extend_rows(points: Array) -> Array:
    """(..., n, k) -> (..., n, k + 2), whose product with `extend_columns` is |a - b|²."""
    extended = np.ones((*points.shape[:-1], points.shape[-1] + 2), points.dtype, like=points)
    extended[..., :-2] = points
    extended[..., -2] = np.vecdot(points, points)
    return extended


def extend_columns(points: Array) -> Array:
    """(..., n, k) -> (..., k + 2, n)."""
    extended = extend_rows(points)
    extended[..., :-2] *= -2
    extended[..., -2:] = extended[..., :-3:-1].copy()
    return np.ascontiguousarray(extended.swapaxes(-1, -2))


def correlation(smoothness: float, squares: Array) -> Array:
    """k(r²). The squared distances are overwritten."""
    distance, decay = _decay(smoothness, squares)
    if smoothness in _VALUES:
        decay *= _polynomial(_VALUES[smoothness], distance)
    return decay


def correlation_and_slope(smoothness: float, squares: Array) -> tuple[Array, Array]:
    """k(r²) and dk/dr². The squared distances are overwritten."""
    distance, decay = _decay(smoothness, squares)
    if smoothness == math.inf:
        return decay, -decay
    if smoothness == 0.5:  # its peak is a kink, where the two sides' slopes cancel
        return decay, decay / np.where(distance > 1e-7, -2 * distance, np.inf)
    slope = _polynomial(_SLOPES[smoothness], distance)
    slope *= decay
    decay *= _polynomial(_VALUES[smoothness], distance)
    return decay, slope


def derivatives(smoothness: float, squares: Array, order: int) -> Array:
    """k(r²) and its first `order` derivatives, stacked. The squared distances are overwritten.

    One that is singular at r = 0 is given as 0 there, where it multiplies a higher power of r.
    """
    r, decay = _decay(smoothness, squares)
    if smoothness == math.inf:
        return np.multiply.outer([1.0, -1.0, 1.0, -1.0][: order + 1], decay)
    forms = ((_VALUES[smoothness], 0), (_SLOPES[smoothness], 0), *_HIGHER[smoothness])[: order + 1]
    apart = np.where(r > 1e-6, r, np.inf)
    return np.array([_polynomial(form, r) * decay / apart**power for form, power in forms])


def _decay(smoothness: float, squares: Array) -> tuple[Array, Array]:
    distance = np.abs(squares, out=squares)  # rounding can make a zero negative
    if smoothness != math.inf:
        np.sqrt(distance, out=distance)
    decay = -np.minimum(distance, FAR[distance.dtype.type], out=distance)
    return distance, np.exp(decay, out=decay)


def _polynomial(coefficients: tuple[float, ...], r: Array) -> Array | float:
    if len(coefficients) == 1:
        return coefficients[0]
    value = r * coefficients[0]
    for coefficient in coefficients[1:-1]:
        value += coefficient
        value *= r
    value += coefficients[-1]
    return value

"""The nested spaces V(-1) ⊂ V(0) ⊂ V(1) ⊂ … of one input, which start with constants and lines.

Every family is spanned by polynomials followed by truncated powers (t - knot)₊^degree, so a level
only appends functions. Gram-Schmidt then makes them orthonormal under the input's own
distribution. That leaves the spaces as they are, and makes their products nearly uncorrelated.
"""

from functools import cache
from typing import NamedTuple, Self, final

import attrs
import numpy as np

from surrogate import Array, Indices, is_traced, serial_product

SAMPLED_ROWS = 4096  # enough to know one input's distribution
MIXING_ENTRIES = 2**18  # over all inputs: many inputs get fewer levels each
UNIFORM_SHARE = 0.03  # of the measure, so that functions stay bounded between the data


class Family(NamedTuple):
    """A kind of hierarchy."""

    polynomials: int  # how many come before the first knot
    degree: int  # of the truncated powers
    sizes: tuple[int, ...]  # the dimensions of V(-1), V(0), V(1), …


FAMILIES = {
    "hat": Family(2, 1, (1, 2, 3, 5, 9, 17, 33, 65, 129)),
    "spline": Family(4, 3, (1, 2, 3, 4, 5, 7, 11, 19, 35, 67)),
    "legendre": Family(49, 0, tuple(range(1, 50))),
    "auto": Family(6, 3, (1, 2, 3, 4, 5, 6, 7, 9, 13, 21, 37, 69)),
}


@final
@attrs.frozen(eq=False)
class UnivariateBasis:
    """The first k functions of several inputs, each scaled to t in [-1, 1]."""

    mixing: Array  # (d, k, k), lower triangular: from the raw functions to the orthonormal ones
    knots: Array  # (d, k - polynomials, 1)
    degree: int

    def __call__(self, t: Array) -> Array:
        """(d, n) -> (d, k, n)."""
        return serial_product(self.mixing, _raw(t, self.mixing.shape[1], self.knots, self.degree))

    def slopes(self, t: Array) -> Array:
        """(d, n) -> (d, k, n): the derivatives by t."""
        count = self.mixing.shape[1] - self.knots.shape[1]
        beyond = t[:, None] - self.knots
        powers = self.degree * (beyond > 0) * beyond ** max(self.degree - 1, 0)
        polynomials = _chebyshev_derivative(count) @ _raw(t, count, self.knots[:, :0], 0)
        slopes: Array = self.mixing @ np.concatenate([polynomials, powers], axis=1)
        return slopes

    def part(self, inputs: Indices, count: int) -> Self:
        """The first `count` functions of some of the inputs."""
        polynomials = self.mixing.shape[1] - self.knots.shape[1]
        knots = self.knots[inputs, : max(count - polynomials, 0)]
        return type(self)(self.mixing[inputs, :count, :count], knots, self.degree)


@final
@attrs.frozen(eq=False)
class Hierarchies:
    """One hierarchy for each column of x, over the range that the column covers."""

    family: str
    sizes: tuple[int, ...]  # sizes[l + 1] is the dimension of V(l)
    centre: Array  # (d,)
    scale: Array  # (d,): t = (x - centre) * scale
    finest: Indices  # (d,): the last level with no more functions than the column has values
    functions: UnivariateBasis

    @classmethod
    def fit(cls, family: str, x: Array) -> Self:
        polynomials, degree, sizes = FAMILIES[family]
        columns = np.ascontiguousarray(x.T)  # NumPy reduces short rows slowly
        low, high = columns.min(axis=1), columns.max(axis=1)
        centre, span = (low + high) / 2, np.where(high - low > 1e-12, high - low, np.inf)
        if family != "hat":  # new rows fall a few spacings outside, and deserve the full order
            span = span * (1 + min(8 / len(x), 0.04))
        scale = (2 - 1e-13) / span  # so that rounding leaves the extreme rows inside
        sampled = np.sort(np.column_stack([columns[:, :SAMPLED_ROWS], low, high]))
        t = ((sampled - centre[:, None]) * scale[:, None]).clip(-1, 1)
        is_new = np.diff(t, prepend=-2) > 1e-9
        most = np.minimum(is_new.sum(axis=1), max(int(np.sqrt(MIXING_ENTRIES / len(t))), 5))
        finest = np.searchsorted(sizes, most, side="right") - 2
        count = sizes[finest.max() + 1]

        fractions = _dyadic(max(count - polynomials, 0))
        knots = np.tile(2 * fractions - 1, (len(t), 1))
        if family != "hat" and len(fractions):  # only the paper's grids ignore the data
            for row, values in zip(knots, map(np.compress, is_new, t), strict=True):
                ranks = np.linspace(0, 1, len(values))
                row[:] = 0.2 * row + 0.8 * np.interp(fractions, ranks, values)
        mixing = _orthonormalise(t, count, knots[..., None], degree)
        functions = UnivariateBasis(mixing, knots[..., None], degree)
        return cls(family, sizes, centre, scale, finest, functions)

    def integrals(self, column: int, count: int) -> tuple[Array, Array]:
        """The mass and stiffness matrices, (count, count), with the range scaled to [0, 1]."""
        functions = self.functions.part(np.array([column]), count)
        edges = np.sort(np.append(functions.knots, [-1, 1]))
        exact = max(count - functions.knots.shape[1], functions.degree + 1)
        nodes, weights = np.polynomial.legendre.leggauss(exact)
        halves = np.diff(edges)[:, None] / 2
        t = (edges[:-1, None] + halves * (nodes + 1)).reshape(1, -1)
        weights = (halves * weights).ravel() / 2
        values, slopes = functions(t)[0], 2 * functions.slopes(t)[0]
        return (values * weights) @ values.T, (slopes * weights) @ slopes.T


def _orthonormalise(ordered: Array, count: int, knots: Array, degree: int) -> Array:
    """Gram-Schmidt by QR, under each input's quantiles and a little of the uniform measure."""
    inputs, rows = ordered.shape
    points = 3 * count + min(rows, 128)
    quantiles = ordered[:, ((np.arange(points) + 0.5) * rows / points).astype(int)]
    angles = (np.arange(2 * count + 2) + 0.5) * np.pi / (2 * count + 2)
    share = UNIFORM_SHARE + 1 / rows
    uniform = share * np.sin(angles) / np.sin(angles).sum()
    weights = np.concatenate([np.full(points, (1 - share) / points), uniform])
    t = np.hstack([quantiles, np.tile(np.cos(angles), (inputs, 1))])
    raw = _raw(t, count, knots, degree) * np.sqrt(weights)
    # A ridge at the level of rounding, for knots so crowded that no point lies between them.
    ridge = np.broadcast_to(1e-10 * np.eye(count), (inputs, count, count))
    triangle = np.linalg.qr(np.concatenate([raw.mT, ridge], axis=1), mode="r")
    triangle *= np.sign(np.diagonal(triangle, axis1=1, axis2=2))[..., None]
    return np.ascontiguousarray(np.linalg.inv(triangle).mT)


def _raw(t: Array, count: int, knots: Array, degree: int) -> Array:
    """(d, n) -> (d, count, n): Chebyshev polynomials, then the truncated powers."""
    values, polynomials = np.empty((count, *t.shape), like=t), count - knots.shape[1]
    if t.size < 128 and not is_traced(t):  # the fewest calls; the recurrence has less arithmetic
        np.cos(np.arange(polynomials)[:, None, None] * np.arccos(t), out=values[:polynomials])
    else:
        values[0], values[1:2], twice = 1, t, 2 * t
        for k in range(2, polynomials):
            np.multiply(twice, values[k - 1], out=values[k])
            values[k] -= values[k - 2]
    if polynomials < count:
        powers = np.subtract(t, knots.swapaxes(0, 1), out=values[polynomials:])
        powers.clip(0, 2, out=powers)
        if degree == 3:
            powers *= powers * powers
    return values.swapaxes(0, 1)


@cache
def _chebyshev_derivative(count: int) -> Array:
    """Row k expands the derivative of the k-th polynomial."""
    return np.polynomial.chebyshev.chebder(np.eye(count + 1, count)).T


def _dyadic(count: int) -> Array:
    """1/2, 1/4, 3/4, 1/8, 3/8, …"""
    numbers = np.arange(1, count + 1)
    cells = 2 ** np.floor(np.log2(numbers))
    fractions: Array = (numbers - cells + 0.5) / cells
    return fractions

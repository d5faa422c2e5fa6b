"""The normal equations of weighted least squares, summed over the rows, and their solution."""

from functools import partial
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Samples, cholesky
from surrogate_plugins.combination.design import Design

LIGHT_TERMS = 80  # with fewer, threads only queue for the interpreter
HEAVY_TERMS = 1400  # with more, each thread's partial sum takes much memory
RESOLUTION = 1e-15  # of a sum of squares: a residual below this is rounding


@final
@attrs.frozen(eq=False)
class Moments:
    """Weighted sums over rows, with B the (p, n) values of the terms. Term 0 is the constant.

    A partial derivative counts like one more row, of the terms' derivatives.
    """

    gram: Array  # (p, p): B W Bᵀ
    right: Array  # (p, m): B W y
    squares: Array  # (m,): the diagonal of yᵀ W y
    derivatives: float = 0.0  # how many are in the sums, weighted like their rows

    @classmethod
    def of(
        cls, design: Design, samples: Samples, context: Context, trust: Array | None = None
    ) -> Self:
        """One pass over all rows, wherever they are. `trust`, (d,), weighs their gradients."""
        count = len(design)
        sums = samples.reduce(partial(_sums, design, trust), context, task_rows(design, samples))
        return cls(sums[:count, :count], sums[:count, count:], sums[count, count:], sums[count, 0])

    @property
    def rows(self) -> float:
        return float(self.gram[0, 0])

    @property
    def observations(self) -> float:
        return self.rows + self.derivatives

    @property
    def floor(self) -> float:
        """The least sum of squared residuals that can be told from zero."""
        return max(RESOLUTION * float(self.squares.sum()), 1e-150)

    def __add__(self, other: Self) -> Self:
        pairs = zip(*(attrs.astuple(each, recurse=False) for each in (self, other)), strict=True)
        return type(self)(*(own + others for own, others in pairs))

    def terms(self, kept: Indices) -> Self:
        gram = self.gram.take(kept, axis=0).take(kept, axis=1)
        return type(self)(gram, self.right[kept], self.squares, self.derivatives)

    def outputs(self, kept: Indices) -> Self:
        return type(self)(self.gram, self.right[:, kept], self.squares[kept], self.derivatives)


def task_rows(design: Design, samples: Samples) -> int:
    """How many rows one thread takes of a pass. It must not depend on the number of jobs."""
    tasks = 1 if len(design) < LIGHT_TERMS else 4 if len(design) < HEAVY_TERMS else 2
    return max(-(-len(samples) // tasks), 2048)


def _sums(design: Design, trust: Array | None, samples: Samples) -> Array:
    count = len(design)
    sums = np.zeros((count + 1, count + samples.y.shape[1]))
    step = max(design.chunk, min(2 * count, 2048))  # a large matrix is worth adding to only rarely
    for start in range(0, len(samples), step):
        rows = slice(start, start + step)
        values, y, weights = design(samples.x[rows]), samples.y[rows], samples.weights[rows]
        if np.any(weights != 1):
            values *= np.sqrt(weights)
            y = y * np.sqrt(weights)[:, None]
        sums[:count, :count] += values @ values.T
        sums[:count, count:] += values @ y
        sums[count, count:] += np.einsum("nm,nm->m", y, y)
        if trust is not None:
            _add_derivatives(sums, design, trust, samples.take(rows))
    return sums


def weighted_derivatives(samples: Samples, trust: Array) -> tuple[Array, Array]:
    """The gradients as (d, n, m), and their weights, (d, n). Both are 0 for the missing."""
    assert samples.gradients is not None
    gradients = samples.gradients.transpose(2, 0, 1)
    return np.nan_to_num(gradients), ~np.isnan(gradients[..., 0]) * np.outer(trust, samples.weights)


def _add_derivatives(sums: Array, design: Design, trust: Array, samples: Samples) -> None:
    """Input by input, since few terms hold any one of them."""
    if samples.gradients is None:
        return
    (partials, columns), count = design.partials(samples.x), len(design)
    gradients, weights = weighted_derivatives(samples, trust)
    gradients *= np.sqrt(weights)[..., None]
    for column in np.unique(columns[columns >= 0]):
        slots, terms = np.nonzero(columns == column)
        values = partials[slots, terms] * np.sqrt(weights[column])
        sums[np.ix_(terms, terms)] += values @ values.T
        sums[terms, count:] += values @ gradients[column]
    sums[count, count:] += np.einsum("dnm,dnm->m", gradients, gradients)
    sums[count, 0] += np.count_nonzero(weights, axis=0) @ samples.weights


def whitener(matrix: Array) -> Array:
    """L⁻¹, with L the Cholesky factor: the inverse of the matrix is L⁻ᵀ L⁻¹."""
    from scipy.linalg.lapack import dtrtri

    inverse: Array = dtrtri(cholesky(matrix), lower=True, overwrite_c=True)[0]
    return inverse


def solve(matrix: Array, right: Array) -> Array:
    from scipy.linalg.lapack import dpotrs

    solution: Array = dpotrs(cholesky(matrix), right, lower=True)[0]
    return solution

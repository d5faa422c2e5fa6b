"""The normal equations of weighted least squares, summed over the rows, and their solution."""

from functools import partial
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Samples, cholesky
from surrogate_plugins.combination.design import Design

HEAVY = 5e6  # rows times the square of the terms: with less, the time goes to the interpreter
LIGHT_TERMS = 80  # with fewer, threads only queue for the interpreter
RESOLUTIONS: dict[type, float] = {np.float64: 1e-13, np.float32: 1e-6}  # of a sum of squares


@final
@attrs.frozen(eq=False)
class Moments:
    """Weighted sums over rows, with B the (p, n) values of the terms. Term 0 is the constant.

    A partial derivative counts like one more row, of the terms' derivatives. The `gram` matrix and
    `right` are in single precision where that is enough, and all that is solved with them follows.
    """

    gram: Array  # (p, p): B W Bᵀ
    right: Array  # (p, m): B W y
    squares: Array  # (m,): the diagonal of yᵀ W y
    derivatives: float  # how many are in the sums, weighted like their rows

    @classmethod
    def of(
        cls,
        design: Design,
        samples: Samples,
        context: Context,
        trust: Array | None = None,
        precision: type = np.float64,
        known: Array | None = None,
    ) -> Self:
        """One pass over all rows, wherever they are. `trust`, (d,), weighs their gradients.

        The Gram matrix of the first terms may be `known`, on these rows and in this precision.
        """
        p, k = len(design), 0 if known is None else len(known)
        add_up = partial(_sums, design, trust, precision, k)
        sums = samples.reduce(add_up, context, task_rows(design, samples))
        gram: Array = np.empty((p, p), precision)
        gram[:, k:], gram[k:, :k] = sums[:p, : p - k], sums[:k, : p - k].T
        if known is not None:
            gram[:k, :k] = known
        right: Array = sums[:p, p - k :].astype(precision)
        return cls(gram, right, sums[p, p - k :].copy(), 0.0 if trust is None else sums[p, 0])

    @property
    def resolution(self) -> float:
        """The relative rounding of the sums."""
        return RESOLUTIONS[self.gram.dtype.type]

    @property
    def rows(self) -> float:
        return float(self.gram[0, 0])

    @property
    def observations(self) -> float:
        return self.rows + self.derivatives

    @property
    def floor(self) -> float:
        """The least sum of squared residuals that can be told from zero."""
        return max(self.resolution * float(self.squares.sum()), 1e-150)

    def __add__(self, other: Self) -> Self:
        sums = self.gram + other.gram, self.right + other.right, self.squares + other.squares
        return type(self)(*sums, self.derivatives + other.derivatives)

    def terms(self, kept: Indices) -> Self:
        gram = self.gram.take(kept, axis=0).take(kept, axis=1)
        return attrs.evolve(self, gram=gram, right=self.right[kept])

    def outputs(self, kept: Indices) -> Self:
        return attrs.evolve(self, right=self.right[:, kept], squares=self.squares[kept])


def task_rows(design: Design, samples: Samples) -> int:
    """How many rows one thread takes of a pass. It must not depend on the number of jobs."""
    tasks = 1 if len(design) < LIGHT_TERMS else 4
    return max(-(-len(samples) // tasks), 2 * len(design), design.chunk)


def _sums(
    design: Design, trust: Array | None, precision: type, known: int, samples: Samples
) -> Array:
    """The Gram matrix's new columns, then B W y. A last row has the `derivatives` and `squares`."""
    count, new = len(design), len(design) - known
    sums = np.zeros((count + 1, new + samples.y.shape[1]))
    step = max(design.chunk, 2 * count)  # a large matrix is worth adding to only rarely
    for start in range(0, len(samples), step):
        rows = slice(start, start + step)
        values, y = design(samples.x[rows], precision), samples.y[rows]
        if ((weights := samples.weights[rows]) != 1).any():
            values *= np.sqrt(weights)
            y = y * np.sqrt(weights)[:, None]
        sums[:known, :new] += values[:known] @ values[known:].T
        sums[known:count, :new] += values[known:] @ values[known:].T
        sums[:count, new:] += values @ y.astype(precision, copy=False)
        sums[count, new:] += np.einsum("nm,nm->m", y, y)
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
    from scipy.linalg import get_lapack_funcs

    trtri = get_lapack_funcs("trtri", (matrix,))
    inverse: Array = trtri(cholesky(matrix), lower=True, overwrite_c=True)[0]
    return inverse


def solve(matrix: Array, right: Array) -> Array:
    from scipy.linalg import get_lapack_funcs

    solution: Array = get_lapack_funcs("potrs", (matrix,))(cholesky(matrix), right, lower=True)[0]
    return solution


def squared_norm(array: Array) -> float:
    """Summed in double precision."""
    return float(np.square(array, dtype=float).sum())

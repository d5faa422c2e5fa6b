"""Kriging with nothing to tune: the cheap stand-in for a flexible local model."""

from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices, Mask, cholesky

LENGTH = 3.0  # in RMS distances of the rows from their mean: so long that it acts as a spline
NUGGET = 1e-7
DEGREES = 4  # of freedom of the errors, whose tails are heavier than a normal distribution's
TINY = 1e-30  # the variance of outputs that are all alike


def matern(a: Array, b: Array) -> Array:
    """(n, d), (k, d) -> (n, k): (1 + r + r² / 3) exp(-r), with r = distance / LENGTH."""
    squares = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T
    r = np.sqrt(np.maximum(squares, 0)) / LENGTH
    kernel: Array = (1 + r * (1 + r / 3)) * np.exp(-r)
    return kernel


@final
@attrs.frozen(eq=False)
class Misses:
    """How kriging does on rows that it has not seen."""

    squares: Array  # (n,), of the errors
    variances: Array  # (n,), of the predictions, for a process of variance 1
    amplitude: float  # the process's variance

    def log_density(self) -> Array:
        """(n,): Student's t, but for a constant."""
        expected = self.amplitude * self.variances
        tails = (DEGREES + 1) * np.log1p(self.squares / expected / DEGREES)
        density: Array = -(np.log(expected) + tails) / 2
        return density


@final
@attrs.frozen(eq=False)
class Kriging:
    """A Gaussian process over some rows, to be conditioned on any part of them."""

    u: Array  # (n, d), of total variance 1
    y: Array  # (n, m)
    covariance: Array  # (n, n)

    @classmethod
    def of(cls, u: Array, y: Array) -> Self:
        return cls(u, y, matern(u, u) + NUGGET * np.eye(len(u)))

    def misses(self, members: Mask, u: Array, y: Array) -> Misses:
        """Of a fit to the `members`: on the new rows (u, y), after all its own, each left out."""
        from scipy.linalg import lapack

        root = lapack.dtrtri(cholesky(self.covariance[members][:, members]), lower=True)[0]
        whitened, precisions = root @ self.y[members], np.einsum("kn,kn->n", root, root)
        others = np.append(~members, np.ones(len(u), dtype=bool))
        crossed = (
            root @ np.hstack([self.covariance[members], matern(self.u[members], u)])[:, others]
        )
        squares, variances = np.empty((2, len(others)))
        squares[others] = np.sum((np.vstack([self.y, y])[others] - crossed.T @ whitened) ** 2, 1)
        variances[others] = np.maximum(1 - np.einsum("kn,kn->n", crossed, crossed), 0) + NUGGET
        squares[~others] = np.sum((root.T @ whitened) ** 2, axis=1) / precisions**2
        variances[~others] = 1 / precisions
        return Misses(squares, variances, float(np.mean(squares[~others] * precisions)) + TINY)

    def held_out(self, members: Mask) -> Misses:
        """On its own rows alone."""
        return self.misses(members, self.u[:0], self.y[:0])

    def change_point(self, order: Indices, min_rows: int) -> tuple[float, Mask]:
        """The likeliest cut of an order into two independent pieces: log likelihood and sides."""
        before, after = (self._log_likelihoods(each) for each in (order, order[::-1]))
        counts = np.arange(min_rows, len(order) - min_rows + 1)
        heights = before[counts - 1] + after[len(order) - counts - 1]
        return float(heights.max()), np.argsort(order) >= counts[heights.argmax()]

    def forward_search(self, whole: Misses) -> Indices:
        """The rows in the order in which they join one fit, after Atkinson and Riani (2000).

        Next is always the row of the least squared error plus variance, given those before it.
        So a smooth piece of the function is used up before any row beyond a jump or a kink.
        The start and the amplitude come from the `whole` fit, whose typical row is on one piece.
        """
        count, amplitude = len(self.y), np.median(whole.squares / whole.variances) + TINY
        factor, order = np.empty((count, count)), np.empty(count, dtype=np.intp)
        residuals, variances = self.y.T.copy(), self.covariance.diagonal().copy()
        costs = whole.squares + amplitude * whole.variances
        for k in range(count):
            row = order[k] = costs.argmin()
            deviation = max(variances[row], NUGGET) ** 0.5
            column = factor[k] = (self.covariance[row] - factor[:k, row] @ factor[:k]) / deviation
            residuals -= residuals[:, row, None] / deviation * column
            variances -= column * column
            variances[row] = np.inf
            costs = np.einsum("mn,mn->n", residuals, residuals) + amplitude * variances
        return order

    def _log_likelihoods(self, order: Indices) -> Array:
        """(n,): of the first k = 1, 2, ..., n rows in this `order`, each at its best amplitude.

        One Cholesky factor L serves for all: -Σ log Lᵢᵢ - k log(Σ zᵢ² / k) / 2, with L z = y.
        """
        from scipy.linalg import lapack

        factor, counts = cholesky(self.covariance[order][:, order]), np.arange(1, len(order) + 1)
        whitened = lapack.dtrtrs(factor, self.y[order], lower=True)[0]
        amplitudes = np.cumsum(np.sum(whitened**2, axis=1)) / counts + TINY
        heights: Array = -np.cumsum(np.log(factor.diagonal())) - counts * np.log(amplitudes) / 2
        return heights

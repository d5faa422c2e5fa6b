"""How unsure the process is, from the rows nearest to a point.

The exact posterior variance needs an n × n factor, too large to keep, and it is blind to where
the model has been seen to be wrong. So the variance is that given the nearest rows alone, and it
is scaled by the held-out errors of those rows.
"""

from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Samples
from surrogate_plugins.gaussian_process.kernel import Kernel, strips

MOST_ROWS = 4096
OWN_ROWS = 8192  # later ones take the spread of the nearest among the LENDERS, far more quickly
LENDERS, CHUNK_ROWS = 512, 2048


@final
@attrs.frozen(eq=False)
class LocalSpread:
    """spread(x) = σ(x | the nearest centres) × (the mean of their `errors`) ** `exponent`."""

    kernel: Kernel
    centres: Array  # (c, d), in u
    errors: Array  # (c,): held-out, over the standard deviation expected there; 1 on average
    nearest: int = 20
    exponent: float = 0.8  # under 1, since the mean of a few errors is noisy
    jitter: float = 1e-10  # relative to the variance
    tie_break: float = (
        1e-3  # later centres count as this much further, or rounding decides on a grid
    )

    @classmethod
    def fit(
        cls, kernel: Kernel, samples: Samples, residuals: Array, context: Context
    ) -> tuple[Self, Array]:
        """The model of the spread, and each row's spread with its own run held out."""
        u, runs = kernel.inputs(samples.x), samples.runs
        unscaled = cls(kernel, u[:MOST_ROWS], np.ones(0))

        def of_chunk(start: int) -> tuple[Indices, Array]:
            rows = slice(start, start + CHUNK_ROWS)
            return unscaled._condition(u[rows], runs[rows], runs[:MOST_ROWS])

        parts = context.map(of_chunk, range(0, min(len(u), OWN_ROWS), CHUNK_ROWS))
        nearest, deviations = map(np.concatenate, zip(*parts, strict=True))
        errors = np.linalg.norm(residuals[:MOST_ROWS], axis=1) / deviations[:MOST_ROWS] + 1e-150
        fitted = cls(kernel, unscaled.centres, errors / errors.mean())
        spread, later = deviations * fitted._local_error(nearest), u[OWN_ROWS:]
        closest = context.map(fitted._closest, np.array_split(later, len(later) // CHUNK_ROWS + 1))
        return fitted, np.concatenate([spread, *(spread[each] for each in closest)])

    def spread(self, x: Array) -> Array:
        nearest, deviations = self._condition(self.kernel.inputs(x))
        return deviations * self._local_error(nearest)

    @cached_property
    def _columns(self) -> Array:
        return self.kernel.columns(self.centres)[0]

    def _closest(self, u: Array) -> Indices:
        closest = np.empty(len(u), np.intp)
        for part in strips(len(u), LENDERS):
            closest[part] = self.kernel.squares(u[part], self._columns[:, :LENDERS], 0).argmin(1)
        return closest

    def _local_error(self, nearest: Indices) -> Array:
        local: Array = self.errors[nearest].mean(axis=1) ** self.exponent
        return local

    def _condition(
        self, u: Array, runs: Indices | None = None, own_runs: Indices | None = None
    ) -> tuple[Indices, Array]:
        """The nearest centres (n, k) from other runs, and the standard deviation given them."""
        kernel, count = self.kernel, max(min(self.nearest, len(self.centres) - 1), 1)
        nearest, deviations = np.empty((len(u), count), np.intp), np.empty(len(u))
        noise = kernel.noise(np.ones(1))[0]
        tie_breaks = np.linspace(1, 1 + self.tie_break, len(self.centres))
        for part in strips(len(u), max(len(self.centres) // 4, count**2)):
            squares = kernel.squares(u[part], self._columns, 0)
            squares *= tie_breaks
            if runs is not None:
                squares[runs[part, None] == own_runs] = np.inf
            nearest[part] = np.argpartition(squares, count - 1, axis=1)[:, :count]
            points = np.concatenate([self.centres[nearest[part]], u[part, None]], axis=1)
            joint = kernel.covariance(points, points)
            diagonal = np.einsum("nii->ni", joint)
            diagonal[...] = kernel.variance(points) * (1 + self.jitter) + noise
            diagonal[:, :-1] += 1e9 * np.isinf(np.take_along_axis(squares, nearest[part], axis=1))
            weights = np.linalg.solve(joint[:, :-1, :-1], joint[:, :-1, -1:])[..., 0]
            variances = diagonal[:, -1] - np.vecdot(weights, joint[:, -1, :-1])
            deviations[part] = np.sqrt(np.maximum(variances, noise))
        return nearest, deviations

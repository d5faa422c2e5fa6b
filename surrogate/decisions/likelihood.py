"""The likelihood of measurements under a model that errs, and errs alike in neighbouring values."""

from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.decisions.match import Measurements
from surrogate.decisions.responses import Responses
from surrogate.validation.examples import RANDOM

PLACES, DRAWS, FEWEST_DRAWS, DRAWN_VALUES = 16, 256, 16, 1 << 21
UNSEEN = 0.5  # the variance of an error in any one shape, in variances of one held-out run's share
NEGLIGIBLE = 1e-3  # of the noise's variance
INFLATIONS = np.exp(np.arange(6.0))
LOG_SHARES = np.log(INFLATIONS**-2.5 / np.sum(INFLATIONS**-2.5))  # the tail of Student's t₅


@final
@attrs.frozen(eq=False)
class Likelihood:
    """measured − predicted ~ Σₜ shareₜ N(0, noise² + unseen + τₜ C), with τ ≥ 1.

    C is the covariance of the error model's joint draws. Those are sums of n held-out residuals,
    and have no part in most directions, where the data would then count as exact. So each value
    also has an independent error, of UNSEEN k / n times its variance among k related values. That
    gives any direction UNSEEN / n of the total, however densely a curve is measured.

    C is the same for all inputs. If it followed them, its determinant would draw the posterior to
    the runs, with a force that grows with k.
    """

    measured: Array  # (k,)
    deviations: Array  # (k,): of the noise and the unseen error together
    axes: Array  # (k, r): the eigenvectors of C, in those deviations
    variances: Array  # (r,): its eigenvalues
    error: float  # the model's RMS error, in deviations of the noise

    @classmethod
    def around(cls, u: Array, responses: Responses, data: Measurements, seed: int) -> Self:
        """With the model's error as it is, on average, at the first of these points."""
        size = len(data.values)
        count = int(np.clip(DRAWN_VALUES // (PLACES * size), FEWEST_DRAWS, DRAWS))
        errors = np.nan_to_num(responses.errors(u[:PLACES], count, seed).reshape(-1, size))
        squares, unseen = np.mean(errors**2, axis=0), np.zeros(size)
        for part in responses.parts:
            own = np.isin(responses.columns, part.columns)
            related = own.sum() + len(responses.parts) - 1
            unseen[own] = UNSEEN * related / min(part.validation.calibration.runs, RANDOM)
        deviations = np.sqrt(data.noise**2 + unseen * squares)
        _, roots, axes = np.linalg.svd(errors / deviations / len(errors) ** 0.5, False)
        kept = roots**2 > NEGLIGIBLE
        error = float(np.sqrt(np.mean(squares / data.noise**2)))
        return cls(data.values, deviations, axes[kept].T, roots[kept] ** 2, error)

    def __call__(self, y: Array) -> Array:
        """(n,): its logarithm up to a constant, for predictions (n, k)."""
        determinants = np.log1p(np.outer(INFLATIONS, self.variances)).sum(axis=1)
        terms = LOG_SHARES - (self._squared_distances(y) + determinants) / 2
        logs: Array = np.logaddexp.reduce(np.where(np.isnan(terms), -np.inf, terms), axis=1)
        return logs

    def p_value(self, y: Array) -> float:
        """The chance of a misfit at least as large as that of one prediction, (k,)."""
        from scipy.special import chdtrc

        return float(np.exp(LOG_SHARES) @ chdtrc(len(y), self._squared_distances(y[None])[0]))

    def _squared_distances(self, y: Array) -> Array:
        """(n, inflations): Mahalanobis's."""
        residuals = (self.measured - y) / self.deviations
        along = (residuals @ self.axes) ** 2
        across = np.vecdot(residuals, residuals) - along.sum(axis=1)
        shrinkage = 1 / (1 + np.outer(self.variances, INFLATIONS))
        squares: Array = across.clip(0)[:, None] + along @ shrinkage
        return squares

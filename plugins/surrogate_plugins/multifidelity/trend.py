"""y = ρ c + b + βᵀ x from a few runs, with ρ and β found together."""

import numpy as np

from surrogate import Array

NOISES = 10.0 ** np.arange(-6, 2)  # variances, over that of the trend
LEADING = 0.999  # of the trend's variance, where one input is taken to matter most


def linear_trend(x: Array, coarse: Array, y: Array, weights: Array) -> tuple[float, Array]:
    """The posterior means of ρ and of β, (d, m).

    β is Gaussian, with all inputs alike or with one that leads. Those priors and the `NOISES`
    are weighed by their restricted likelihood, with b, ρ and the variance integrated out.
    """
    (n, d), x = x.shape, x - x.mean(axis=0)
    shares = np.vstack([np.zeros(d), LEADING * np.eye(d)])
    variances = (shares + (1 - shares.sum(axis=1, keepdims=True)) / d) / (x.var(axis=0).mean() or 1)
    kernels = (x * variances[:, None]) @ x.T
    inverses = np.linalg.inv(kernels + NOISES[:, None, None, None] * np.diag(1 / weights))
    sums = inverses.sum(axis=-1)
    totals = sums.sum(axis=-1)
    centring = inverses - sums[..., None] * sums[..., None, :] / totals[..., None, None]
    squares = np.maximum(np.sum(coarse * (centring @ coarse), axis=(2, 3)), 1e-100)
    slopes = np.sum(coarse * (centring @ y), axis=(2, 3)) / squares
    rests = y - slopes[..., None, None] * coarse
    pulls = centring @ rests
    misfits = np.maximum(np.sum(rests * pulls, axis=(2, 3)), 1e-100)
    scores = np.linalg.slogdet(inverses)[1] - np.log(totals * squares) - (n - 2) * np.log(misfits)
    chances = np.exp((scores - scores.max()) / 2) * np.append(d, np.ones(d))
    chances /= chances.sum()
    trend = np.einsum("gp,pd,nd,gpnm->dm", chances, variances, x, pulls, optimize=True)
    return float(np.sum(chances * slopes)), trend

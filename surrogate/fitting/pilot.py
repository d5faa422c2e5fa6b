"""A kernel ridge regression of a few rows: a glance at the outputs, before any costly fit."""

from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.numerics import eigenpairs, leave_one_out

ROWS = 200
RATES = (0.1, 0.5, 2.5)  # inverse squared lengths, over the mean squared distance
RIDGES = (1e-10, 1e-7, 1e-4, 1e-2, 1.0)


@final
@attrs.frozen(eq=False)
class Pilot:
    """The eigenpairs of Gaussian kernels with a linear trend, on the first rows."""

    spectra: list[tuple[Array, Array]]

    @classmethod
    def of(cls, x: Array) -> Self:
        u = x[:ROWS] - x[:ROWS].mean(axis=0)
        products = u @ u.T / (2 * u.var(axis=0).sum() or 1)
        squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
        return cls([eigenpairs(1 + products + np.exp(-rate * squares)) for rate in RATES])

    def residuals(self, y: Array) -> Array:
        """(n, k): leave-one-out, for each column by the kernel and the ridge that suit it best."""
        centred, trials = y[:ROWS] - y[:ROWS].mean(axis=0), []
        for values, vectors in self.spectra:
            for ridge in RIDGES:
                damping = ridge / (values + ridge)
                damping /= damping.max()
                missed = (vectors * damping) @ (vectors.T @ centred)
                trials.append(leave_one_out(missed, 1 - vectors**2 @ damping))
        best = np.abs(trials).mean(axis=1).argmin(axis=0)
        residuals: Array = np.array(trials)[best, :, np.arange(y.shape[1])].T
        return residuals

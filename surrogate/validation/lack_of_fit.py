"""How much of a fit's held-out error is not noise, by the residuals of neighbouring rows."""

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples

FEWEST_ROWS, ROWS_PER_INPUT = 20_000, 3  # with fewer, neighbours are too far apart to tell
SIGMAS = 3.0


def reducible_share(fit: Fit, samples: Samples) -> float:
    """The share of the squared error that a better model might remove; 1 if the rows cannot tell.

    It is p / n, the scatter of p parameters, plus the lack of fit: the greatest correlation of
    the residuals within the cells of a k-d tree, at any depth and in any output.
    """
    count, inputs = samples.x.shape
    if count < max(FEWEST_ROWS, ROWS_PER_INPUT**inputs) or samples.layout.is_field or fit.projects:
        return 1.0
    from scipy.spatial import KDTree

    order = KDTree(samples.x, leafsize=2, compact_nodes=False).indices
    residuals = (fit.residuals * np.sqrt(samples.weights)[:, None])[order]
    residuals /= np.abs(residuals).max(axis=0) + 1e-300
    depths = range(count.bit_length() - 2, 0, -2)
    lack = max(_correlation(residuals, 2**depth) for depth in depths)
    return min(fit.effective_parameters / count + max(lack, 0), 1)


def _correlation(residuals: Array, cells: int) -> float:
    """The mean of rᵢ rⱼ over pairs in one cell, less SIGMAS standard errors, over the mean rᵢ²."""
    count, squares = len(residuals), residuals**2
    starts = np.arange(cells) * count // cells

    def over_pairs(values: Array) -> Array:
        sums: Array = np.sum(np.add.reduceat(values, starts) ** 2, axis=0) - np.sum(values**2, 0)
        return sums

    excess = over_pairs(residuals) - SIGMAS * np.sqrt(2 * over_pairs(squares).clip(0))
    return float(np.max(excess / ((count / cells - 1) * squares.sum(axis=0) + 1e-300)))

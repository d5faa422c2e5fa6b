"""Where the rows lie: a leaf's fill only a small and often thin part of the unit box."""

import numpy as np

from surrogate import Array, Context, Samples, at_least

CENTERS = 500
ROUNDING = 1e-13  # an input that varies by less than this share of its size is constant
LEAST_SHARE = 1e-14  # so that powers stay finite at a far row of next to no weight

valid_centers = at_least(1, whole=True, optional=True)


def standardise(samples: Samples) -> tuple[Array, Array]:
    """The mean (d,) and the factors (d,) that give each input variance 1, or 0 if constant."""
    shares = samples.weights / samples.weights.sum()
    mean = shares @ samples.x
    deviation = np.sqrt((shares + LEAST_SHARE) @ (samples.x - mean) ** 2)
    return mean, 1 / np.where(deviation > ROUNDING * np.abs(mean), deviation, np.inf)


def draw_centers(samples: Samples, count: int | None, context: Context) -> Array:
    """The inputs of `count` rows, drawn by weight without replacement; of all rows for None."""
    if count is None or count >= len(samples):
        return samples.x
    arrivals = np.log(context.rng().exponential(size=len(samples))) - np.log(samples.weights)
    return samples.x[np.argpartition(arrivals, count)[:count]]

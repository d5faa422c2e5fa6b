"""From the held-out errors of a pointwise fit to those of its finished model on new runs.

The held-out errors may be those of a rougher model, such as a network that was part trained.
"""

import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Fit, Model
from surrogate.core.samples import CHUNK_ROWS, Samples
from surrogate.encoding.interpolation import nearest
from surrogate.encoding.rows import Rows
from surrogate.fitting.expected_error import new_inputs
from surrogate.validation.comparison import optimism
from surrogate.validation.region import Region

FASTER_FALL = 0.25  # training on more runs lowers the error as spread^(1 + this)
MOST_GAIN = 2.0
PROBES = 8192  # few of them fall on a moving feature
UNSEEN = 1.2  # the least that a new run's errors exceed those of a training run, for their spread


def spreads_on_new_runs(
    model: Model, runs: Rows, shares: Array, pairs: Rows, own: Indices, importance: Array
) -> tuple[Array, Array] | None:
    """With their weights. Each is at a point of the nearest run, since the shape may change."""
    region = Region.fit(runs.source.inputs, runs.table, len(np.unique(runs.runs)))
    if (table := new_inputs(runs.table, shares, region, PROBES)) is None:
        return None
    present, counts = np.unique(own, return_counts=True)
    near = nearest(runs.x[present], runs.source.inputs.encode(table))
    offsets = (np.cumsum(counts) - counts)[near] + np.random.default_rng(0).integers(counts[near])
    rows = np.argsort(own, kind="stable")[offsets]
    x = pairs.source.inputs.encode(np.hstack([table, pairs.table[rows, table.shape[1] :]]))
    return model.spread(x), (importance[rows] + 1e-300) * counts[near] / shares[own[rows]]


def spread_gain(
    new: tuple[Array, Array] | None, held: tuple[Array, Array], is_common: bool
) -> float:
    """The RMS spread on new runs over the held-out one.

    Where shapes differ, a few probes fall into holes. The geometric mean hardly feels those.
    """

    def size(spreads: Array, weights: Array) -> float:
        if is_common:
            return float(np.sqrt(np.average(spreads**2, weights=weights)))
        return float(np.exp(np.average(np.log(spreads + 1e-60), weights=weights)))

    return 1.0 if new is None else min(size(*new) / size(*held), MOST_GAIN)


def score_factor(fit: Fit, samples: Samples, gain: float) -> float:
    """The error for each unit of spread on new runs, over the held-out one.

    Away from a moving feature, a finished model errs about as much on the runs that it has seen.
    """
    few = samples.head(4 * CHUNK_ROWS)
    held = np.linalg.norm(fit.residuals, axis=1) / (fit.held_out_spread(samples) + 1e-60)
    seen = np.linalg.norm(few.y - fit.model.predict(few.x), axis=1)
    seen /= fit.model.spread(few.x) + 1e-60
    least = UNSEEN * np.quantile(seen, 0.9) / (np.quantile(held, 0.9) + 1e-300)
    return max(optimism(fit, samples) * min(gain, 1) ** FASTER_FALL, min(float(least), MOST_GAIN))

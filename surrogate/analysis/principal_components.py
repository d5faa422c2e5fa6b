"""The leading patterns by which a field varies, in the user's units."""

from typing import Self, final

import attrs
import numpy as np

from surrogate.analysis.comparison import Comparison
from surrogate.analysis.quantities import variance_sample
from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import principal_axes
from surrogate.emulator.predictions import Predictions
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.snapshots import as_range
from surrogate.runtime import blocks

MODES = 3


@final
@attrs.frozen(eq=False)
class PrincipalComponents:
    """A field is about its mean plus `amplitudes @ shapes`."""

    shapes: Array  # (k, its columns), each 1 where it is largest, so that amplitudes have its unit
    shares: Array  # (k,), of its variance
    columns: Indices  # (s,): the flat ones that amplitudes are read from
    mean: Array  # (s,)
    readout: Array  # (s, k)

    @classmethod
    def of(cls, runs: Comparison, quantity: Quantity) -> Self:
        """The scores come from a sample of the columns, and all columns are regressed on them."""
        columns, weights = variance_sample(runs.emulator, quantity)
        true = runs.true(columns)
        rows = np.flatnonzero(~np.isnan(true[: runs.fair]).any(axis=1))
        if len(rows) < 2 or not np.ptp(true[rows], axis=0).any():
            none = np.empty((0, len(quantity.columns)))
            return cls(none, np.empty(0), columns, true[0], np.empty((len(columns), 0)))
        mean = true[rows].mean(axis=0)
        weighted = (true[rows] - mean) * np.sqrt(weights)
        variances, axes = principal_axes(weighted)
        count = min(MODES, int(np.sum(variances > 1e-12 * variances[0])))
        mixtures = (weighted @ axes[:, :count] / variances[:count]).T
        parts = blocks.ranges(len(quantity.columns), blocks.CACHED_VALUES // len(runs))
        shapes = np.hstack(
            [mixtures @ runs.true(as_range(quantity.columns[part]))[rows] for part in parts]
        )
        peaks = shapes[np.arange(count), np.nanargmax(np.abs(shapes), axis=1)]
        readout = np.sqrt(weights)[:, None] * axes[:, :count] * peaks
        shares = variances[:count] / variances.sum()
        return cls(shapes / peaks[:, None], shares, columns, mean, readout)

    def amplitudes(self, predictions: Predictions) -> Array:
        """(n, k)."""
        return (predictions.values(self.columns) - self.mean) @ self.readout

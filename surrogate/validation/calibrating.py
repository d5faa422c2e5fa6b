"""Fitting a `Calibration` to held-out residuals."""

import numpy as np

from surrogate.core.arrays import Array
from surrogate.encoding.modes import ModalCodec
from surrogate.validation.calibration import Calibration, rounding_floor, weighted_quantiles
from surrogate.validation.examples import Examples


def calibrate(
    held: Examples, inputs, model, importance: Array, codec: ModalCodec, optimism: float
) -> Calibration:
    residuals, spread = held.residuals * optimism, held.spread
    count, weights = len(residuals), (importance / importance.mean())[:, None]
    relative = residuals / spread[:, None]
    squares = np.maximum(codec.quadratic_form(relative.T @ (weights * relative)), 0)
    scored = np.random.default_rng(0).permutation(np.flatnonzero(squares > 0))[:256]
    own = (relative @ codec.modes[:, scored]) ** 2
    others = np.maximum(squares[scored] - weights * own, 1e-6 * squares[scored])
    others /= np.maximum(count - weights, 1)
    quantiles = weighted_quantiles(np.sqrt(own / others), weights[:, 0])
    return Calibration(
        np.sqrt(squares / count),
        rounding_floor(codec),
        quantiles,
        1.0,
        len(np.unique(held.runs)),
        None,
        np.inf,
    )

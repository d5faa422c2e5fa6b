"""Fitting a `Calibration` to held-out residuals."""

import math

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Model
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.modes import ModalCodec
from surrogate.validation.calibration import Calibration, Neighbours
from surrogate.validation.examples import RANDOM, Examples

SCORED_ROWS, MOST_SCORES = 20_000, 1 << 19
QUANTILES = 2001
NEIGHBOURS = 20
LOCAL_SHARES = (0.0, 0.5, 0.9, 0.97)
MARGIN = 1.0  # standard error of the coverage: residuals also chose the model and its scales
MEAN_OVER_RMS = math.sqrt(2 / math.pi)  # of a Gaussian's size
ROUNDING = 1e-14


def calibrate(
    held: Examples,
    inputs: InputCodec,
    model: Model,
    importance: Array,
    codec: ModalCodec,
    optimism: float,
) -> Calibration:
    """`importance`, (n,), is how much of the inputs' distribution each row stands for.

    A new row has no part in its own deviation, so neither may a scored one.
    """
    held = held.take(slice(SCORED_ROWS))
    count, weights = len(held), importance[: len(held)] / importance[: len(held)].mean()
    relative = held.residuals / held.spread[:, None]
    squares = np.maximum(codec.quadratic_form(relative.T @ (weights[:, None] * relative)), 0)
    scored = np.random.default_rng(0).permutation(np.flatnonzero(squares))
    modes = codec.modes[:, scored := scored[: max(MOST_SCORES // count, 32)]]
    sizes = np.abs(relative @ modes)
    others = np.maximum(squares[scored] - weights[:, None] * sizes**2, 1e-6 * squares[scored])
    deviations = MEAN_OVER_RMS * np.sqrt(others / np.maximum(count - weights, 1)[:, None])

    share, neighbours = 0.0, _neighbours(held, inputs, model, relative)
    if neighbours is not None and sizes.size:
        x = inputs.encode(held.table)
        local = neighbours.sizes(neighbours.weights(x, held.predicted, held.runs), modes)
        mixtures = {a: (1 - a) * deviations + a * local for a in LOCAL_SHARES}
        share = min(mixtures, key=lambda a: _laplace_loss(sizes, mixtures[a], weights))
        deviations = mixtures[share]
    ranges = np.ptp(held.z @ modes, axis=0) / np.maximum(codec.std[scored], 1e-300)
    return Calibration(
        scale=optimism * (1 - share) * MEAN_OVER_RMS * np.sqrt(squares / count),
        floor=_rounding_floor(codec),
        quantiles=_weighted_quantiles(sizes / deviations, weights),
        power=1.0,
        runs=len(np.unique(held.runs)),
        neighbours=neighbours.scaled(optimism * share) if neighbours and share else None,
        reach=float(ranges.max(initial=4)),
        margin=MARGIN,
    )


def _neighbours(
    held: Examples, inputs: InputCodec, model: Model, relative: Array
) -> Neighbours | None:
    """Inputs weigh by the root of the model's RMS slope, and in all as much as the prediction."""
    few = held.take(slice(RANDOM))
    count = min(NEIGHBOURS, len(few) - int(np.unique(few.runs, return_counts=True)[1].max()) - 1)
    if count < 3:
        return None
    x = inputs.encode(few.table)
    rows = int(np.clip((1 << 18) // (x.shape[1] * few.z.shape[1]), 2, 32))
    metric = np.sum(model.gradient(x[:rows]) ** 2, axis=(0, 1)) ** 0.25
    metric /= math.sqrt(x.var(axis=0) @ metric**2) or 1
    return Neighbours(metric, count, x, few.predicted, relative[:RANDOM], few.runs)


def _laplace_loss(sizes: Array, deviations: Array, weights: Array) -> float:
    """The negative log likelihood of Laplace errors, with their common scale maximised out."""
    scores = weights @ np.mean(sizes / deviations, axis=1) / len(weights)
    return float(weights @ np.log(deviations).mean(axis=1) / len(weights) + np.log(scores))


def _rounding_floor(codec: ModalCodec) -> Array:
    """(m,). Compression drops about as much from every output of a quantity, loud or quiet."""
    unit = np.divide(1, codec.gain, out=np.zeros_like(codec.gain), where=codec.gain > 0)
    floor: Array = ROUNDING * np.abs(codec.mean) * (codec.std > 0)
    return floor + (ROUNDING + 1.5 * math.sqrt(codec.left_out)) * unit


def _weighted_quantiles(scores: Array, weights: Array) -> Array:
    """Of all the scores, (n, k), each with the weight of its row, (n,), at even steps."""
    if not scores.size:
        return np.zeros(1)
    order = np.argsort(scores, axis=None)
    totals = np.cumsum(weights[order // scores.shape[1]])
    steps = np.linspace(totals[0], totals[-1], min(len(order), QUANTILES))
    return scores.ravel()[order[np.searchsorted(totals, steps)]]

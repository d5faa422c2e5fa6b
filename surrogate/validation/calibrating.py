"""Fitting a `Calibration` to held-out residuals."""

import math
from collections.abc import Iterator

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Model
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.modes import ModalCodec
from surrogate.validation.calibration import Calibration, Neighbours
from surrogate.validation.comparison import beats
from surrogate.validation.examples import RANDOM, Examples

SCORED_ROWS, MOST_SCORES = 20_000, 1 << 19
QUANTILES = 2001
NEIGHBOURHOODS = (20, 0.5, 1.0), (10, 1.0, 0.0), (5, 1.5, 0.0)  # count, power of slopes, z's weight
SHARES = 0.5, 0.9, 0.97  # of the deviation, that the neighbours decide
# The residuals also chose the model and its scales. Among a few runs, that is outweighed by those
# which had to be extrapolated to.
MARGIN, FEW_RUNS = 0.8, 25
GROWTH = 2.0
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

    share, neighbours, losses = 0.0, None, _laplace_losses(sizes, deviations, weights)
    x, usual = inputs.encode(held.table), deviations
    for candidate in _neighbourhoods(held, x, model, relative) if sizes.size else ():
        local = candidate.sizes(candidate.weights(x, held.predicted, held.runs), modes)
        trials = {a: _laplace_losses(sizes, (1 - a) * usual + a * local, weights) for a in SHARES}
        best = min(trials, key=lambda a: float(weights @ trials[a]))
        if beats(trials[best], losses, weights, sigmas=0 if neighbours is None else 2):
            share, neighbours, losses = best, candidate, trials[best]
            deviations = (1 - best) * usual + best * local
    by_row = np.linalg.norm(sizes, axis=1) / (np.linalg.norm(deviations, axis=1) + 1e-300)
    by_row = by_row.clip(max=np.quantile(by_row, 0.995))  # or the rarest would decide its mean
    runs = len(np.unique(held.runs))
    ranges = np.ptp(held.z @ modes, axis=0) / np.maximum(codec.std[scored], 1e-300)
    return Calibration(
        scale=optimism * (1 - share) * MEAN_OVER_RMS * np.sqrt(squares / count),
        floor=_rounding_floor(codec),
        quantiles=_weighted_quantiles(sizes / deviations, weights),
        power=1.0,
        runs=runs,
        neighbours=neighbours and neighbours.scaled(optimism * share),
        reach=float(ranges.max(initial=4)),
        margin=MARGIN * max(1 - FEW_RUNS / runs, 0),
        rms_score=math.sqrt(weights @ by_row**2 / count),
        growth=GROWTH,
    )


def _neighbourhoods(
    held: Examples, x: Array, model: Model, relative: Array
) -> Iterator[Neighbours]:
    """A wide one, in the inputs and the prediction; then narrow ones, along the steepest inputs.

    Those find the runs that have a moving feature in the same place.
    """
    few, x = held.take(slice(RANDOM)), x[:RANDOM]
    available = len(few) - int(np.unique(few.runs, return_counts=True)[1].max()) - 1
    rows = int(np.clip((1 << 18) // (x.shape[1] * few.z.shape[1]), 2, 64))
    slopes = np.sqrt(np.sum(model.gradient(x[:rows]) ** 2, axis=(0, 1)))
    for count, power, of_z in NEIGHBOURHOODS if available >= 3 else ():
        metric = slopes**power / (math.sqrt(x.var(axis=0) @ slopes ** (2 * power)) or 1)
        residuals, count = relative[:RANDOM], min(count, available)
        yield Neighbours(np.append(metric, of_z), count, x, few.predicted, residuals, few.runs)


def _laplace_losses(sizes: Array, deviations: Array, weights: Array) -> Array:
    """(n,): the negative log likelihood of Laplace errors, at their likeliest common scale."""
    if not sizes.size:
        return np.zeros(len(sizes))
    scores = np.mean(sizes / deviations, axis=1)
    scale = weights @ scores / len(weights)
    losses: Array = np.log(scale * deviations).mean(axis=1) + scores / scale
    return losses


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

"""Fitting a `Calibration` to held-out residuals."""

import math
from collections.abc import Iterator, Sequence
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Model
from surrogate.core.numerics import eigenpairs, jacobian_gram
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.encoding.modes import ModalCodec
from surrogate.validation.calibration import MEAN_OVER_RMS, Calibration
from surrogate.validation.examples import RANDOM, Examples
from surrogate.validation.neighbours import Neighbours, Steepness

SCORED_ROWS, SCORED_FIELDS, MOST_SCORES = 20_000, 2000, 1 << 16
QUANTILES = 2001
NEIGHBOURS = 20  # the residuals of fewer are too correlated with that of a scored row
SHARES = 0.5, 0.9, 0.97  # of the deviation, that the neighbours decide
TYPICAL_RISES = 2.0, 0.5  # of a value's mean rise
EVEN = 0.6  # the mean rise over the RMS one, above which no feature moves through a value
DIRECTIONS, STEP, MOST_INPUTS = 3, 1e-4, 500
# The residuals also chose the model and its scales. Among a few runs, that is outweighed by those
# which had to be extrapolated to.
MARGIN, FEW_RUNS = 0.7, 25
GROWTH = 2.0
ROUNDING = 1e-14


@final
@attrs.frozen(eq=False)
class _Trial:
    """One way to predict the sizes of the held-out residuals, and how likely it makes them."""

    deviations: Array  # (n, k)
    loss: float
    neighbours: Neighbours | None = None
    share: float = 0.0  # of the deviations, from the neighbours
    usual_share: float = 1.0  # from each output's usual size


def calibrate(
    held: Examples,
    x: Array,
    model: Model,
    importance: Array,
    codec: ModalCodec,
    optimism: float,
    shares: Sequence[float] = SHARES,
) -> Calibration:
    """`importance`, (n,), is how much of the inputs' distribution each row stands for.

    A new row has no part in its own deviation, so neither may a scored one.
    """
    is_field = len(codec.mean) > SEPARATE_OUTPUTS
    held = held.take(slice(SCORED_FIELDS if is_field else SCORED_ROWS))
    rounded = np.copysign(np.maximum(np.abs(held.residuals), ROUNDING), held.residuals)
    held = attrs.evolve(held, residuals=rounded)  # or exact leaves would hide their gate's doubt
    count, weights = len(held), importance[: len(held)] / importance[: len(held)].mean()
    relative = held.residuals / held.spread[:, None]
    squares = np.maximum(codec.quadratic_form(relative.T @ (weights[:, None] * relative)), 0)
    scored = np.random.default_rng(0).permutation(np.flatnonzero(squares))
    scored = scored[: max(MOST_SCORES // count, 64)]
    sizes = np.abs(relative @ codec.modes[:, scored])
    others = np.maximum(squares[scored] - weights[:, None] * sizes**2, 1e-6 * squares[scored])
    usual = MEAN_OVER_RMS * np.sqrt(others / np.maximum(count - weights, 1)[:, None])

    trials = [_Trial(usual, _laplace_loss(sizes, usual, weights))]
    if len(scored):
        local = list(_trials(held, x[:count], model, codec, scored, sizes, usual, weights, shares))
        has_steepness = any(each.neighbours and each.neighbours.steepness for each in local)
        trials = local if has_steepness else trials + local
    best = min(trials, key=lambda trial: trial.loss)
    neighbours = best.neighbours
    if neighbours is not None:
        residuals = optimism * best.share * neighbours.residuals
        neighbours = attrs.evolve(neighbours, residuals=residuals)

    by_row = np.linalg.norm(sizes, axis=1) / (np.linalg.norm(best.deviations, axis=1) + 1e-300)
    by_row = by_row.clip(max=np.quantile(by_row, 0.995))  # or the rarest would decide its mean
    ranges = np.ptp(held.z @ codec.modes[:, scored], axis=0) / (codec.std[scored] + 1e-300)
    runs = len(np.unique(held.runs))
    return Calibration(
        scale=optimism * best.usual_share * MEAN_OVER_RMS * np.sqrt(squares / count),
        floor=_rounding_floor(codec),
        quantiles=_weighted_quantiles(sizes / best.deviations, weights),
        power=1.0,
        runs=runs,
        neighbours=neighbours,
        reach=float(ranges.max(initial=4)),
        margin=MARGIN * max(1 - FEW_RUNS / runs, 0),
        rms_score=math.sqrt(weights @ by_row**2 / count),
        growth=GROWTH,
    )


def _trials(
    held: Examples,
    x: Array,
    model: Model,
    codec: ModalCodec,
    scored: Indices,
    sizes: Array,
    usual: Array,
    weights: Array,
    shares: Sequence[float],
) -> Iterator[_Trial]:
    """With the neighbours deciding each of the `shares`, under each steepness."""
    rows = int(np.clip((1 << 18) // (x.shape[1] * held.z.shape[1]), 2, 64))
    jacobians, modes = model.gradient(x[:rows]), codec.modes[:, scored]
    plain = _neighbours(held.take(slice(RANDOM)), x[:RANDOM], jacobians)
    if plain is None:
        return
    nearness = plain.weights(x, held.predicted, held.runs)
    for steepness, rises in _steepnesses(model, x, jacobians, codec, modes):
        factors: Array = np.ones(1)
        neighbours = plain
        if steepness is not None and rises is not None:
            neighbours = attrs.evolve(plain, steepness=steepness, rises=rises[:RANDOM])
            factors = steepness.factors(rises, modes, scored)
        local = neighbours.sizes(nearness, modes, scored)
        for share in shares:
            rest = (1 - share) / float(factors.mean())
            deviations = factors * (rest * usual + share * local)
            loss = _laplace_loss(sizes, deviations, weights)
            yield _Trial(deviations, loss, neighbours, share, rest)


def _neighbours(few: Examples, x: Array, jacobians: Array) -> Neighbours | None:
    """Inputs weigh by the root of the model's RMS slope, and in all as much as the prediction."""
    count = min(NEIGHBOURS, len(few) - int(np.unique(few.runs, return_counts=True)[1].max()) - 1)
    if count < 3:
        return None
    # A constant model has no slopes, and its held-out predictions alone would betray the residuals.
    slopes = np.linalg.norm(jacobians, axis=(0, 1)) + 1e-100
    metric = np.sqrt(slopes / (x.var(axis=0) @ slopes or 1))
    residuals = few.residuals / few.spread[:, None]
    return Neighbours(metric, count, x, few.predicted, residuals, few.runs)


def _steepnesses(
    model: Model, x: Array, jacobians: Array, codec: ModalCodec, modes: Array
) -> list[tuple[Steepness | None, Array | None]]:
    """For a field with a moving feature, a mild and a strong one, with the rises at the rows.

    Likelihood would not ask for it: that goes by the many quiet values, and not by the few
    where the error is large.
    """
    if len(codec.mean) <= SEPARATE_OUTPUTS or x.shape[1] > MOST_INPUTS:
        return [(None, None)]
    steps = STEP * eigenpairs(jacobian_gram(jacobians))[1].T[:DIRECTIONS]
    rises = Steepness(steps, codec.std).rises(model.predict, x)
    sizes = np.linalg.norm(rises @ modes, axis=1)
    evenness = sizes.mean() / (np.sqrt(np.mean(sizes**2, axis=0)).mean() + 1e-300)
    if not 0 < evenness < EVEN:
        return [(None, None)]
    flat = rises.reshape(-1, rises.shape[2])
    means = evenness * np.sqrt(np.maximum(codec.quadratic_form(flat.T @ flat / len(x)), 0))
    return [
        (Steepness(steps, share * means + 1e-9 * means.max()), rises) for share in TYPICAL_RISES
    ]


def _laplace_loss(sizes: Array, deviations: Array, weights: Array) -> float:
    """The negative log likelihood of Laplace errors, at their likeliest common scale."""
    if not sizes.size:
        return 0.0
    scale = np.average(np.mean(sizes / deviations, axis=1), weights=weights)
    return float(np.average(np.log(scale * deviations + 1e-300).mean(axis=1), weights=weights))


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

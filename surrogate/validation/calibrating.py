"""Fitting a `Calibration` to held-out residuals."""

import math
from functools import partial

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.fitted import Model
from surrogate.core.numerics import ROUNDING, eigenpairs, jacobian_gram
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.encoding.modes import ModalCodec
from surrogate.validation.calibration import MEAN_OVER_RMS, Calibration
from surrogate.validation.examples import RANDOM, Examples
from surrogate.validation.neighbours import Neighbours, Steepness

SCORED_ROWS, SCORED_FIELDS, MOST_SCORES = 8192, 2000, 1 << 16
QUANTILES = 2001
NEIGHBOURS = 20  # the residuals of fewer are too correlated with that of a scored row
SHARE = 0.8  # of the deviation, that the neighbours decide
EVEN = 0.6  # the mean rise over the RMS one, above which no feature moves through a value
DIRECTIONS, STEP, MOST_INPUTS = 3, 1e-4, 500
GROWTH = 1.0  # or a steep response, which errs most beyond its runs, would state too little


def calibrate(
    held: Examples,
    x: Array,
    model: Model,
    importance: Array,
    codec: ModalCodec,
    optimism: float,
    share: float = SHARE,
) -> Calibration:
    """`importance`, (n,), is how much of the inputs' distribution each row stands for.

    A new row has no part in its own deviation, so neither may a scored one.
    """
    is_field = len(codec.mean) > SEPARATE_OUTPUTS
    held = held.take(slice(SCORED_FIELDS if is_field else SCORED_ROWS))
    rounded = np.copysign(np.maximum(np.abs(held.residuals), ROUNDING), held.residuals)
    held = attrs.evolve(held, residuals=rounded)  # or exact leaves would hide their gate's doubt
    count, weights = len(held), importance[: len(held)] / importance[: len(held)].mean()
    x, relative = x[:count], held.residuals / held.spread[:, None]
    squares = np.maximum(codec.quadratic_form(relative.T @ (weights[:, None] * relative)), 0)
    scored = np.random.default_rng(0).permutation(np.flatnonzero(squares))
    scored = scored[: max(MOST_SCORES // count, 64)]
    sizes = np.abs(relative @ (modes := codec.modes[:, scored]))
    others = np.maximum(squares[scored] - weights[:, None] * sizes**2, 1e-6 * squares[scored])
    deviations = MEAN_OVER_RMS * np.sqrt(others / np.maximum(count - weights, 1)[:, None])

    neighbours, usual_share = None, 1.0
    if len(scored) and (near := _neighbours(held.take(slice(RANDOM)), x[:RANDOM])):
        factors: Array = np.ones(1)
        if is_field and x.shape[1] <= MOST_INPUTS and (found := _steepness(model, x, codec, modes)):
            steepness, rises = found
            near = attrs.evolve(near, steepness=steepness, rises=rises[:RANDOM])
            factors = steepness.factors(rises, modes, scored)
        rest = (1 - share) / float(factors.mean())

        def local(rows: slice) -> Array:
            nearest = near.nearest(x[rows], held.predicted[rows], held.runs[rows])
            both: Array = rest * deviations[rows] + share * near.sizes(nearest, modes, scored)
            return both * (factors[rows] if near.steepness else 1)

        few = slice(SCORED_FIELDS)
        first, loss = local(few), partial(_loss, sizes[few], weights=weights[few])
        # Likelihood goes by a field's many quiet values, and would not ask for steepness.
        if near.steepness or loss(first) < loss(deviations[few]):
            deviations, usual_share = np.vstack([first, local(slice(few.stop, None))]), rest
            neighbours = attrs.evolve(near, residuals=optimism * share * near.residuals)

    by_row = np.linalg.norm(sizes, axis=1) / (np.linalg.norm(deviations, axis=1) + 1e-300)
    ranges = np.ptp(held.z @ modes, axis=0) / (codec.std[scored] + 1e-300)
    return Calibration(
        scale=optimism * usual_share * MEAN_OVER_RMS * np.sqrt(squares / count),
        floor=_rounding_floor(codec),
        quantiles=_weighted_quantiles(sizes / deviations, weights),
        runs=len(np.unique(held.runs)),
        neighbours=neighbours,
        reach=float(ranges.max(initial=4)),
        rms_score=math.sqrt(weights @ by_row**2 / count),
        growth=GROWTH,
    )


def _neighbours(few: Examples, x: Array) -> Neighbours | None:
    """The inputs together weigh as much in the distance as the prediction does."""
    count = min(NEIGHBOURS, len(few) - int(np.unique(few.runs, return_counts=True)[1].max()) - 1)
    if count < 3:
        return None
    metric = np.full(x.shape[1], (x.var(axis=0).sum() or 1) ** -0.5)
    residuals = few.residuals / few.spread[:, None]
    return Neighbours(metric, count, x, few.predicted, residuals, few.runs)


def _steepness(
    model: Model, x: Array, codec: ModalCodec, modes: Array
) -> tuple[Steepness, Array] | None:
    """For a field with a moving feature, with the rises at the rows."""
    rows = int(np.clip((1 << 18) // (x.shape[1] * len(modes)), 2, 64))
    steps = STEP * eigenpairs(jacobian_gram(model.gradient(x[:rows])))[1].T[:DIRECTIONS]
    rises = Steepness(steps, codec.std).rises(model.predict, x)
    sizes = np.linalg.norm(rises @ modes, axis=1)
    evenness = sizes.mean() / (np.sqrt(np.mean(sizes**2, axis=0)).mean() + 1e-300)
    if not 0 < evenness < EVEN:
        return None
    flat = rises.reshape(-1, rises.shape[2])
    means = evenness * np.sqrt(np.maximum(codec.quadratic_form(flat.T @ flat / len(x)), 0))
    return Steepness(steps, means + 1e-9 * means.max()), rises


def _loss(sizes: Array, deviations: Array, weights: Array) -> float:
    """The negative log likelihood of Laplace errors, at their likeliest common scale."""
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

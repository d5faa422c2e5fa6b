"""Fitting a `Calibration` to held-out residuals."""

import math
from collections.abc import Iterator
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Model
from surrogate.core.numerics import eigenpairs, jacobian_gram
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.encoding.modes import ModalCodec
from surrogate.validation.calibration import Calibration
from surrogate.validation.comparison import beats
from surrogate.validation.examples import RANDOM, Examples
from surrogate.validation.neighbours import Neighbours, Steepness

SCORED_ROWS, SCORED_FIELDS, MOST_SCORES = 20_000, 2000, 1 << 16
QUANTILES = 2001
NEIGHBOURHOODS = (20, 0.5, 1.0), (10, 1.0, 0.0)  # rows, the power of the slopes, the weight of z
SHARES = 0.5, 0.9, 0.97  # of the deviation, that the neighbours decide
TYPICAL_RISES = 0.4, 0.12  # of a value's RMS rise
DIRECTIONS, STEP = 3, 1e-4
# The residuals also chose the model and its scales. Among a few runs, that is outweighed by those
# which had to be extrapolated to.
MARGIN, FEW_RUNS = 0.8, 25
GROWTH = 2.0
MEAN_OVER_RMS = math.sqrt(2 / math.pi)  # of a Gaussian's size
ROUNDING = 1e-14


@final
@attrs.frozen(eq=False)
class _Trial:
    """One way to predict the sizes of the held-out residuals, and how likely it makes them."""

    deviations: Array  # (n, k)
    losses: Array  # (n,)
    neighbours: Neighbours | None = None
    share: float = 0.0  # of the deviations, from the neighbours
    usual_share: float = 1.0  # from each output's usual size


def calibrate(
    held: Examples, x: Array, model: Model, importance: Array, codec: ModalCodec, optimism: float
) -> Calibration:
    """`importance`, (n,), is how much of the inputs' distribution each row stands for.

    A new row has no part in its own deviation, so neither may a scored one.
    """
    is_field = len(codec.mean) > SEPARATE_OUTPUTS
    held = held.take(slice(SCORED_FIELDS if is_field else SCORED_ROWS))
    count, weights = len(held), importance[: len(held)] / importance[: len(held)].mean()
    relative = held.residuals / held.spread[:, None]
    squares = np.maximum(codec.quadratic_form(relative.T @ (weights[:, None] * relative)), 0)
    scored = np.random.default_rng(0).permutation(np.flatnonzero(squares))
    scored = scored[: max(MOST_SCORES // count, 64)]
    sizes = np.abs(relative @ codec.modes[:, scored])
    others = np.maximum(squares[scored] - weights[:, None] * sizes**2, 1e-6 * squares[scored])
    usual = MEAN_OVER_RMS * np.sqrt(others / np.maximum(count - weights, 1)[:, None])

    best = _Trial(usual, _laplace_losses(sizes, usual, weights))
    if len(scored):
        for trial in _trials(held, x[:count], model, codec, scored, sizes, usual, weights):
            if beats(trial.losses, best.losses, weights, sigmas=2 if best.neighbours else 0):
                best = trial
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
) -> Iterator[_Trial]:
    """For each kind of neighbours, with and without steepness, the likeliest of their shares."""
    rows = int(np.clip((1 << 18) // (x.shape[1] * held.z.shape[1]), 2, 64))
    jacobians, modes = model.gradient(x[:rows]), codec.modes[:, scored]
    neighbourhoods = [
        (neighbours, neighbours.weights(x, held.predicted, held.runs))
        for neighbours in _neighbourhoods(held, x, np.linalg.norm(jacobians, axis=(0, 1)))
    ]
    for steepness, rises in _steepnesses(model, x, jacobians, codec):
        factors = (
            np.ones(1)
            if rises is None or steepness is None
            else steepness.factors(rises, modes, scored)
        )
        for plain, nearness in neighbourhoods:
            own = None if rises is None else rises[:RANDOM]
            neighbours = attrs.evolve(plain, steepness=steepness, rises=own)
            local, trials = neighbours.sizes(nearness, modes, scored), []
            for share in SHARES:
                rest = (1 - share) / float(factors.mean())
                deviations = factors * (rest * usual + share * local)
                losses = _laplace_losses(sizes, deviations, weights)
                trials.append(_Trial(deviations, losses, neighbours, share, rest))
            yield min(trials, key=lambda trial: float(weights @ trial.losses))


def _neighbourhoods(held: Examples, x: Array, slopes: Array) -> Iterator[Neighbours]:
    """A wide one in the inputs and the prediction, and a narrow one along the steepest inputs."""
    few, x = held.take(slice(RANDOM)), x[:RANDOM]
    available = len(few) - int(np.unique(few.runs, return_counts=True)[1].max()) - 1
    residuals = few.residuals / few.spread[:, None]
    for count, power, of_z in NEIGHBOURHOODS if available >= 3 else ():
        metric = slopes**power / (math.sqrt(x.var(axis=0) @ slopes ** (2 * power)) or 1)
        count = min(count, available)
        yield Neighbours(np.append(metric, of_z), count, x, few.predicted, residuals, few.runs)


def _steepnesses(
    model: Model, x: Array, jacobians: Array, codec: ModalCodec
) -> Iterator[tuple[Steepness | None, Array | None]]:
    """None, and for a field a mild and a strong one, each with the rises at the rows."""
    yield None, None
    if len(codec.mean) <= SEPARATE_OUTPUTS or x.shape[1] > 500 or not jacobians.any():
        return
    steps = STEP * eigenpairs(jacobian_gram(jacobians))[1].T[:DIRECTIONS]
    rises = Steepness(steps, codec.std).rises(model.predict, x)
    flat = rises.reshape(-1, rises.shape[2])
    rms = np.sqrt(np.maximum(codec.quadratic_form(flat.T @ flat / len(x)), 0))
    for typical in TYPICAL_RISES:
        yield Steepness(steps, typical * rms + 1e-9 * rms.max() + 1e-300), rises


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

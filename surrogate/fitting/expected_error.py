"""The stated error as the error model's mean over new inputs.

The mean over a few held-out runs would do less well. They seldom hit a small region of large
errors, and those at the edge of the box overstate the rest.
"""

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.emulator.submodel import Evaluation, Submodel
from surrogate.encoding.decoder import Decoder
from surrogate.validation.examples import Examples
from surrogate.validation.region import Region

PROBES, SCORED_PROBES, EXTREME_PROBES = 8192, 256, 64
WORK = 1 << 19  # probes times runs times coordinates
PROBED_COLUMNS = 64
SLACK = 1.5  # times the held-out error, that the error model may expect at the same runs


def with_expected_error(submodel: Submodel, held: Examples, shares: Array) -> Submodel:
    """For new inputs that are drawn like the `held` rows, with those `shares`."""
    validation, codec = submodel.validation, submodel.decoder.codec
    work = max(len(held) * len(codec.modes), held.table.shape[1])
    count = int(np.clip(WORK // work, SCORED_PROBES, PROBES))
    if (probes := new_inputs(held.table, shares, validation.region, count)) is None:
        return submodel
    evaluation, weights = _stratified(submodel.at(probes, 1))
    weights *= validation.region.untested(evaluation.table) == 0
    varying = np.flatnonzero(submodel.std)
    columns = np.sort(np.random.default_rng(0).permutation(varying)[:PROBED_COLUMNS])
    is_field = len(validation.rmse) > SEPARATE_OUTPUTS or codec.matrix is not None

    def sizes(squares: Array) -> Array:
        return np.sqrt(squares @ codec.gain[columns, None] ** 2 if is_field else squares)

    seen = sizes(validation.rmse[columns] ** 2)
    at_runs = sizes(shares @ submodel.held_out(held).squared_errors(columns))
    # Lower the regression's error where far less was seen, but not by much: that may be luck.
    factors = np.clip(SLACK * seen / (at_runs + 1e-300), 1 / SLACK, 1)
    squares = evaluation.squared_errors(columns, factors)
    if submodel.decoder.limits is not None:
        squares = np.maximum(squares, _of_an_indicator(evaluation, held, columns))
    expected = sizes(np.average(squares, 0, weights))

    rmse = validation.rmse.copy()
    if is_field:  # it keeps the pattern of its held-out error
        factor = float(expected[0] / seen[0]) if seen[0] else 1.0
        rmse, relative = factor * rmse, factor * validation.relative
    else:
        rmse[columns] = expected
        relative = relative_error(submodel.decoder, rmse, submodel.std)
    return attrs.evolve(submodel, validation=attrs.evolve(validation, rmse=rmse, relative=relative))


def relative_error(decoder: Decoder, rmse: Array, std: Array) -> float:
    """The error over the standard deviation, with the quantities scaled alike."""
    gain = decoder.codec.gain if decoder.value_map is None and decoder.codec.gain.any() else std > 0
    return float(np.linalg.norm(rmse * gain) / (np.linalg.norm(std * gain) or 1))


def new_inputs(table: Array, shares: Array, region: Region, count: int) -> Array | None:
    """A Latin hypercube, with each input distributed as it is among the runs.

    None if the inputs are not independent, so that only the runs are like the runs.
    """
    rng, probes = np.random.default_rng(0), np.empty((count, table.shape[1]))
    for number, (values, labels) in enumerate(zip(table.T, region.box.categories, strict=True)):
        order = np.argsort(values, kind="stable")
        places = np.cumsum(shares[order]) - shares[order] / 2
        levels = places[0] + np.ptp(places) * (rng.permutation(count) + 0.5) / count
        quantiles = np.interp(levels, places, values[order])
        probes[:, number] = np.rint(quantiles) if labels else quantiles
    return None if np.mean(region.untested(probes[:SCORED_PROBES]) > 0) > 0.5 else probes


def _of_an_indicator(evaluation: Evaluation, held: Examples, columns: Indices) -> Array | float:
    """(f − a)(b − f): the squared error of a mean f, if the runs have no values but a and b."""
    values = np.unique(evaluation.submodel.decoder.restore(held.z, held.atoms, columns), axis=0)
    if len(values) != 2:
        return 0.0
    predicted = evaluation.values(columns)
    return np.asarray((predicted - values[0]) * (values[1] - predicted))


def _stratified(evaluation: Evaluation) -> tuple[Evaluation, Array]:
    """Weighted rows: all the extreme ones, which can hold most of the error, and some others."""
    sizes, doubts = np.vecdot(evaluation.z, evaluation.z), evaluation.doubt
    doubtful = np.argsort(-doubts)[: min(np.count_nonzero(doubts), SCORED_PROBES // 2)]
    extreme = np.union1d(np.argsort(-sizes)[:EXTREME_PROBES], doubtful)
    others = np.setdiff1d(np.arange(SCORED_PROBES), extreme)
    weights = np.full(len(extreme) + len(others), (len(evaluation.z) - len(extreme)) / len(others))
    weights[: len(extreme)] = 1
    return evaluation.take(np.append(extreme, others)), weights

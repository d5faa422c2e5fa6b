"""Putting a regression and its error model together, and stating its error."""

import numpy as np

from surrogate.core.arrays import Array
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.decoder import NO_ATOM, Decoder
from surrogate.encoding.rows import Rows
from surrogate.fitting.expected_error import relative_error, with_expected_error
from surrogate.fitting.regression import Regression
from surrogate.fitting.targets import Target
from surrogate.validation.calibrating import calibrate
from surrogate.validation.comparison import beats, optimism
from surrogate.validation.examples import Examples
from surrogate.validation.region import Region
from surrogate.validation.validation import Validation

DECODED_VALUES = 1 << 26
LEAST_GAIN = 0.03  # of the error, for a model to have learned something
PROBED_RUNS = range(10, 500)  # fewer cannot calibrate the error model, and more need no probes


def validated(
    target: Target,
    regression: Regression,
    decoder: Decoder,
    held: Examples,
    rows: Rows,
    importance: Array,
    has_tail: bool = False,
) -> Submodel:
    """`held` and `importance` follow the `rows`, which include those at predicted atoms."""
    fit, inputs, codec = regression.fit, regression.rows.source.inputs, decoder.codec
    factor, regular = optimism(fit, regression.samples), held.atoms == NO_ATOM
    scored = held if regular.all() else held.take(regular)
    calibration = calibrate(
        scored, inputs.encode(scored.table), fit.model, importance[regular], codec, factor
    )
    calibration = calibration.for_runs(held.runs, has_tail)
    runs = calibration.runs
    weights = rows.winsorized().weights * importance
    shares = weights / weights.sum()

    if decoder.is_linear and target.guide is None:
        residuals = _projection_residuals(regression) if fit.projects else held.residuals * factor
        moments = residuals.T @ (residuals * shares[:, None])
        mean, std = codec.mean, codec.std
        rmse = np.sqrt(np.maximum(codec.quadratic_form(moments), 0))
        losses = [np.linalg.norm(each, axis=1) for each in (residuals, held.z)]
        relative = float(np.sqrt(np.trace(moments)))
    else:
        (mean, std, rmse), losses = _decoded(target, decoder, held, shares, factor)
        relative = relative_error(decoder, rmse, std)
    learned = not std.any() or _beats_the_mean(
        losses[0], losses[1], shares, runs, len(inputs.names)
    )
    region = Region.fit(rows.source.inputs, held.table, runs)
    validation = Validation(rmse, relative, learned, fit.projects, calibration, region, held.few())
    columns = target.snapshots.columns
    submodel = Submodel(target.name, columns, inputs, decoder, mean, std, validation, fit.model)
    if fit.projects or target.guide is not None or runs not in PROBED_RUNS or not std.any():
        return submodel
    return with_expected_error(submodel, held, shares)


def _beats_the_mean(errors: Array, distances: Array, shares: Array, runs: int, inputs: int) -> bool:
    """By more than a choice among the inputs gains on pure noise: a factor (2 + d)^(−2 / n)."""
    gain = max(1 - (2 + inputs) ** (-2 / runs), LEAST_GAIN)
    from_others = distances * runs / max(runs - 1, 1)
    return beats(errors, from_others, shares[: len(errors)], gain=gain, sigmas=1.5)


def _projection_residuals(regression: Regression) -> Array:
    """(n, r): what each row's basis leaves of it, stretched to its held-out length."""
    fit, samples = regression.fit, regression.samples
    residuals: Array = samples.y.copy()
    located = fit.model.locate(samples.x)
    for number, subspace in enumerate(fit.model.subspaces()):
        offsets = samples.y[located == number] - subspace.mean
        residuals[located == number] = offsets - offsets @ subspace.modes @ subspace.modes.T
    lengths = np.linalg.norm(residuals, axis=1) + 1e-300
    stretched: Array = residuals * (np.sqrt(fit.squared_errors()) / lengths)[:, None]
    return stretched


def _decoded(
    target: Target, decoder: Decoder, held: Examples, shares: Array, optimism: float
) -> tuple[Array, list[Array]]:
    """From the user's values: each output's mean, deviation and RMSE; and two losses of each row.

    Those are the sizes of its held-out error and of its distance from the mean.
    """
    count = min(len(held), max(DECODED_VALUES // target.snapshots.width, 64))
    held, row_shares = held.take(slice(count)), shares[:count, None]
    z = held.z - optimism * held.residuals

    def of_block(columns: slice, true: Array) -> tuple[list[Array], Array]:
        errors: Array = decoder.predict(z, held.log_odds, columns) - true
        if decoder.value_map is not None:
            errors = decoder.value_map.shortest(errors)
        known = np.isfinite(true)
        weights = row_shares * known / np.maximum(row_shares.T @ known, 1e-300)
        true, errors = np.where(known, true, 0), np.where(known, errors, 0)
        first = true[known.argmax(axis=0), np.arange(true.shape[1])]  # a constant's mean is exact
        mean = first + np.sum(weights * (true - first), axis=0)
        squares = np.array([errors, (true - mean) * known]) ** 2
        moments = np.sqrt(np.sum(weights * squares, axis=1))
        return [np.array([mean, moments[1], moments[0]])], squares.sum(axis=2)

    snapshots = target.snapshots.take(rows=held.numbers)
    statistics, squares = snapshots.fold(of_block, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return np.hstack(statistics), list(np.sqrt(squares))

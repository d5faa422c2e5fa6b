"""Choosing a target's value map: a pilot proposes one, and held-out runs decide."""

from collections.abc import Iterator

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.encoding.completion import complete
from surrogate.encoding.modes import ALL
from surrogate.encoding.value_maps import Angle, Logarithm, ValueMap, log_magnitude
from surrogate.fitting import pilot
from surrogate.fitting.pilot import Pilot
from surrogate.fitting.regression import Regression, Regressor
from surrogate.fitting.targets import Target
from surrogate.validation.comparison import beats

DECADES = 1.3  # that a quantity must span, for its logarithm to be tried
FEWEST_ROWS, TRIAL_ROWS, TRIAL_COLUMNS = 10, 1500, 256
TIE, RELATIVE, DECISIVE = -0.15, 0.2, 0.5  # gains: in the error, the relative one, and a pilot's
LEVELS_TIE = -0.5  # meshes differ by a share of the value, so logarithms are easier to link


def best_regression(regressor: Regressor) -> Regression:
    """Under the identity, unless another map has the lower held-out error."""
    target = regressor.target
    x, y = regressor.rows.x[target.regular], target.snapshots.sample[target.regular]
    if len(x) < FEWEST_ROWS and regressor.levels:
        return _as_the_coarser_level_suggests(regressor)
    value_map, is_decisive = next(_proposals(target, x, y), (None, True))
    if value_map is None or is_decisive:
        return regressor.regress(value_map)

    plain, mapped = (regressor.regress(each, TRIAL_ROWS) for each in (None, value_map))
    snapshots, columns = target.snapshots, _spread(target.snapshots.width)
    y = snapshots.take(snapshots.rows[np.sort(plain.places)], snapshots.columns[columns]).read()
    without, within = (_losses(value_map, y, each.held_out(columns)) for each in (plain, mapped))
    weights = plain.rows.weights[np.argsort(plain.places)]
    pays = _pays(value_map, y, within, without, weights, sigmas=0.5)
    if len(y) == target.regular.sum():
        return mapped if pays else plain
    return regressor.regress(value_map if pays else None)


def _as_the_coarser_level_suggests(regressor: Regressor) -> Regression:
    """For too few runs to judge a map. A level that they cannot be linked to has no say."""
    target = regressor.target
    if level := regressor.levels[0].learned(target.snapshots.columns, None):
        for value_map, _ in _proposals(target, level.rows.x, level.values, LEVELS_TIE):
            if isinstance(value_map, Logarithm):
                mapped = regressor.regress(value_map)
                if mapped.fit.is_linked:
                    return mapped
    return regressor.regress()


def _proposals(
    target: Target, x: Array, y: Array, gain: float = 0.0
) -> Iterator[tuple[ValueMap, bool]]:
    """The maps under which a pilot has at least that `gain`, and whether it is far better."""
    x = x[: pilot.ROWS]
    y[np.isinf(y)] = np.nan
    y = y[:, np.fmin.reduce(y[: len(x)]) < np.fmax.reduce(y[: len(x)])]
    if len(x) < FEWEST_ROWS or not y.size:
        return
    few, alike = y[: len(x), _spread(y.shape[1])], np.ones(len(x))
    for value_map, image in _candidates(x, y, few):
        glance, t = Pilot.of(x), complete(image) if np.isnan(image).any() else image
        filled = value_map.expected(t, ALL)
        plain = filled - glance.residuals(filled)
        mapped = value_map.expected(t - glance.residuals(t), ALL)
        without, within = (_losses(value_map, few, each) for each in (plain, mapped))
        is_promising = _pays(value_map, few, within, (1 - gain) * without, alike, sigmas=0)
        if is_promising and (whole := _for_all_columns(value_map, target)):
            yield whole, beats(within, without, alike, gain=DECISIVE, sigmas=0)


def _pays(
    value_map: ValueMap, y: Array, within: Array, without: Array, weights: Array, sigmas: float
) -> bool:
    """Are the losses lower with the map? For a logarithm, about equal ones may do.

    Noise that grows with the output hides what it gains, except in the relative errors.
    """
    if beats(within, without, weights, sigmas=sigmas):
        return True
    ties = isinstance(value_map, Logarithm) and beats(within, without, weights, gain=TIE, sigmas=0)
    return ties and beats(within, without, weights / np.nanmean(np.abs(y), axis=1), gain=RELATIVE)


def _candidates(x: Array, y: Array, few: Array) -> Iterator[tuple[ValueMap, Array]]:
    """The maps that the values `y` allow, each with its image of a `few` of them."""
    if (angle := Angle.candidate(y)) and (np.abs((t := angle.unwrap(x, few)) - few) > 1).any():
        yield angle, t
    low, high = np.nanmin(y), np.nanmax(y)
    if (low > 0 or high < 0) and np.ptp(np.log10(np.abs([low, high]))) > DECADES:
        signs = np.full(few.shape[1], np.sign(low))
        yield Logarithm(signs, np.zeros_like(signs)), log_magnitude(few)


def _for_all_columns(value_map: ValueMap, target: Target) -> ValueMap | None:
    """A logarithm needs every column to keep one sign, or to be 0 throughout."""
    if not isinstance(value_map, Logarithm):
        return value_map
    low, high = np.sign(extent := target.regular_snapshots().extent)
    highest = float(np.log(np.abs(extent).max()))
    return attrs.evolve(value_map, signs=low, ceiling=highest) if (low == high).all() else None


def _losses(value_map: ValueMap, y: Array, predicted: Array) -> Array:
    """(n,): each run's error, as it is judged when this map is on trial.

    That of a field on logarithms adds its relative error, or its small values would have no say.
    """
    known = np.isfinite(y)
    errors, variance = np.where(known, predicted - y, 0), np.var(y, axis=0, where=known).mean()
    losses: Array = np.sqrt(np.mean(errors**2, axis=1) / variance)
    if isinstance(value_map, Logarithm) and y.shape[1] > 1:
        losses += np.abs(errors / np.fmax(np.abs(y), 1e-300)).mean(axis=1)
    return losses


def _spread(width: int) -> slice:
    return slice(None, None, width // TRIAL_COLUMNS + 1)

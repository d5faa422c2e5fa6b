"""Fitting a field point by point, with whole runs held out."""

from collections.abc import Callable, Iterator
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.samples import CHUNK_ROWS
from surrogate.emulator.pointwise import PointModel, Pointwise, coordinates
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.clouds import Cloud
from surrogate.encoding.completion import complete
from surrogate.encoding.decoder import NO_ATOM, Decoder
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.interpolation import nearest
from surrogate.encoding.modes import ModalCodec
from surrogate.encoding.placement import Placement
from surrogate.encoding.rows import Rows
from surrogate.encoding.selection import Source
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.encoding.value_maps import Logarithm, log_magnitude
from surrogate.fitting.levels import Level, spanning, with_coarser
from surrogate.fitting.point_errors import score_factor, spread_gain, spreads_on_new_runs
from surrogate.fitting.power_laws import with_power_law
from surrogate.fitting.submodels import SubmodelFitter
from surrogate.fitting.targets import Target
from surrogate.validation.calibrating import calibrate
from surrogate.validation.comparison import beats
from surrogate.validation.examples import RANDOM, Examples
from surrogate.validation.region import Region
from surrogate.validation.validation import Validation

BASIS_VALUES = 1 << 24  # in the runs of which the linear basis is made
ERROR_POINTS = 2048  # at which the stated error is resolved
NEAR_SHARE = 0.5  # of a deviation, that nearby residuals decide: they are of a rougher model
DECADES = 1.5  # that an axis must span, to be taken on logarithms
SKEW = 2.0  # the most that its median may then be, over the geometric mean of its ends


@final
@attrs.frozen(eq=False)
class PointFit:
    """A model of one point, and its errors in the user's units at the points that were held out."""

    model: PointModel
    held: Cloud
    errors: Array  # (n, c), as they are to be expected of new runs
    factor: float  # of those, over the held-out ones
    noise: float  # the mean square that the model leaves of points that it has seen


@final
@attrs.frozen(eq=False)
class PointwiseFitter:
    fitter: SubmodelFitter
    target: Target  # whose regular rows are the runs
    placement: Placement
    components: Indices

    def fit(self, whole: Cloud, on_logarithms: bool) -> PointFit:
        """`whole` has the runs of every level."""
        runs, places = self.fitter.rows.subset(self.target.regular)
        cloud = self._shuffled(whole, runs)
        own = _places(runs.numbers, cloud.runs)
        logarithmic = _spans_decades(self.placement)
        positions = coordinates(cloud.positions, logarithmic)
        rows = _pairs(runs.winsorized(), own, positions, cloud.weights)

        if levels := list(self._levels(whole, logarithmic, on_logarithms)):
            rows = spanning(rows, levels)
        value_map, learned = None, cloud.values
        if on_logarithms:
            signs, learned = np.sign(learned.sum(axis=0)), log_magnitude(learned)
            value_map = Logarithm(signs, np.zeros_like(signs), float(learned.max()) + 1)
        codec, z = ModalCodec.fit(SnapshotMatrix.of(learned), rows.weights, self._groups)
        samples = rows.samples(z, np.asarray, learned.shape[1], codec.left_out)
        layout = attrs.evolve(samples.layout, positions=positions.shape[1])
        samples = attrs.evolve(samples, layout=layout)
        inputs, refit = rows.source.inputs, self.fitter.fit_component
        fit = refit(with_coarser(samples, levels, inputs, codec), rows)
        if not (self.placement.is_common or on_logarithms):
            zero = codec.encode(np.zeros(learned.shape[1]))
            fit = with_power_law(fit, samples, inputs, zero, lambda s: refit(s, rows))

        shares = runs.weights * self.fitter.importance[places]
        cloud = attrs.evolve(cloud, importance=cloud.importance * shares[own])
        on_new_runs = spreads_on_new_runs(fit.model, runs, shares, rows, own, cloud.importance)
        kept: Any = slice(None) if fit.validated is None else fit.validated
        fit, samples = fit.on_validated_rows(samples)
        cloud, own = cloud.take(kept), own[kept]
        held = Examples.of(fit, samples, cloud.runs, rows.table[kept])
        importance = cloud.importance + 1e-300
        gain = spread_gain(on_new_runs, (held.spread, importance), self.placement.is_common)
        factor = score_factor(fit, samples, gain)
        decoder = Decoder(codec, value_map, self._component_limits())
        expected = held.z - gain * factor * held.residuals
        errors = decoder.predict(expected, held.log_odds) - cloud.values

        calibration = calibrate(held, samples.x, fit.model, importance, codec, factor, NEAR_SHARE)
        calibration = calibration.for_runs(runs.runs, has_tail=bool(self.fitter.levels))
        rmse = np.sqrt(np.average(errors**2, 0, importance))
        region = _region(runs, inputs)
        validation = Validation(rmse, 0.0, True, False, calibration, region, held.few())
        mean, std = cloud.values.mean(axis=0), cloud.values.std(axis=0)
        columns = np.arange(len(mean))
        inner = Submodel(
            self.target.name, columns, inputs, decoder, mean, std, validation, fit.model
        )
        is_example = own <= np.unique(own)[:RANDOM][-1]
        held = attrs.evolve(held, table=positions[kept]).take(is_example)
        model = PointModel(inner, self.components, logarithmic, held)
        few = slice(CHUNK_ROWS)
        squares = (inner.predict(rows.table[kept][few], 1) - cloud.values[few]) ** 2
        noise = float(np.average(squares.mean(axis=1), weights=importance[few]))
        return PointFit(model, cloud, errors, gain * factor, noise)

    def part(self, fit: PointFit) -> Pointwise:
        """On the points of the placement."""
        target, runs = self.target, self.fitter.rows.subset(self.target.regular)[0]
        snapshots, inputs = target.snapshots.take(rows=runs.numbers), runs.source.inputs
        mean, std = snapshots.by_column(_moments(runs.winsorized().weights))
        fixed = (std == 0) & self.placement.is_common  # as at a clamped edge
        limits = np.where(fixed, mean, target.limits)
        rmse, codec = self._rmse(fit) * ~fixed, self._basis(snapshots, runs.weights)

        components = np.searchsorted(self.components, self.placement.locate(snapshots.columns)[1])
        variances = np.bincount(components, std**2) / np.bincount(components)
        gains = 1 / np.maximum(np.bincount(self._groups, variances)[self._groups], 1e-300)
        losses, weights = run_losses(fit, gains)[1:]
        spread = np.full(len(losses), np.sqrt(variances @ gains))
        relative = float(np.sqrt(np.average(losses**2, weights=weights)) / (spread[0] or 1))
        learned = beats(losses, spread, weights) or not std.any()

        own = np.flatnonzero(np.isin(runs.numbers, fit.model.held.numbers))
        none, plain = np.empty((len(own), 0)), np.full(len(own), NO_ATOM)
        examples = Examples(
            runs.numbers[own], runs.table[own], none, none, np.ones(len(own)), plain, none,
            runs.runs[own], len(own),
        )  # fmt: skip
        calibration = fit.model.submodel.validation.calibration
        region = Region.fit(inputs, runs.table, calibration.runs)
        validation = Validation(rmse, relative, learned, False, calibration, region, examples)
        fields = inputs, Decoder(codec, limits=limits), mean, std, validation
        return Pointwise(target.name, snapshots.columns, *fields, fit.model, self.placement)

    def _shuffled(self, whole: Cloud, runs: Rows) -> Cloud:
        own = np.flatnonzero(np.isin(whole.runs, runs.numbers))
        return whole.take(own[self.fitter.context.rng().permutation(len(own))])

    def _levels(self, whole: Cloud, logarithmic: Mask, on_logarithms: bool) -> Iterator[Level]:
        """Those of lower fidelity, with a row for each run and position."""
        for level in self.fitter.levels:
            if (present := level.learned(self.target.snapshots.columns, None)) is not None:
                cloud = self._shuffled(whole, present.rows)
                own = _places(present.rows.numbers, cloud.runs)
                positions = coordinates(cloud.positions, logarithmic)
                values = log_magnitude(cloud.values) if on_logarithms else cloud.values
                yield Level(_pairs(present.rows, own, positions, cloud.weights), values)

    @property
    def _groups(self) -> Indices:
        """(c,): components of equal label share a scale."""
        columns = self.placement.column(np.zeros(1, np.intp), self.components)
        return np.unique(self.fitter.groups[columns], return_inverse=True)[1]

    def _component_limits(self) -> Array | None:
        """(2, c): the widest that any of a component's points has."""
        components = self.placement.locate(self.target.snapshots.columns)[1]
        each = (self.target.limits[:, components == number] for number in self.components)
        limits = np.array([[low.min(), high.max()] for low, high in each]).T
        return None if np.isinf(limits).all() else limits

    def _rmse(self, fit: PointFit) -> Array:
        """(m,): over the held-out points that share their nearest among a few of the field's."""
        points, components = self.placement.locate(self.target.snapshots.columns)
        distinct, points = np.unique(points, return_inverse=True)
        positions, held = self.placement.points[distinct], fit.held
        anchors = np.random.default_rng(0).permutation(positions)[:ERROR_POINTS]
        used, cells = np.unique(nearest(anchors, held.positions), return_inverse=True)
        weights = held.importance + 1e-300
        sums = np.array([np.bincount(cells, weights * each**2) for each in fit.errors.T])
        errors: Array = np.sqrt(sums / np.bincount(cells, weights))
        cell = nearest(anchors[used], positions)[points]
        return np.asarray(errors[np.searchsorted(self.components, components), cell])

    def _basis(self, snapshots: SnapshotMatrix, weights: Array) -> ModalCodec:
        count, columns = max(BASIS_VALUES // snapshots.width, 2), snapshots.columns
        few = snapshots.take(rows=snapshots.rows[:count])
        if self.target.guide is not None:
            y = few.read()
            y[:, ~np.isfinite(y).any(axis=0)] = 0
            few = SnapshotMatrix.of(complete(y))
        groups, matrix = self.fitter.groups[columns], self.fitter.matrix_on(columns)
        return ModalCodec.fit(few, weights[:count], groups, matrix)[0]


def run_losses(fit: PointFit, gains: Array) -> tuple[Indices, Array, Array]:
    """The held-out runs, the RMS error of each with `gains` on its squares, and their weights."""
    numbers, runs = np.unique(fit.held.runs, return_inverse=True)
    weights = np.bincount(runs, fit.held.importance) + 1e-300
    squares = np.bincount(runs, fit.held.importance * (fit.errors**2 @ gains))
    return numbers, np.sqrt(squares / weights), weights


def _places(numbers: Indices, wanted: Indices) -> Indices:
    order = np.argsort(numbers)
    return order[np.searchsorted(numbers, wanted, sorter=order)]


def _spans_decades(placement: Placement) -> Mask:
    """(p,): axes, such as of frequencies, that are spaced more evenly on logarithms."""

    def of(factor: Array) -> Mask:
        low, middle, high = np.quantile(factor, [0, 0.5, 1], axis=0)
        is_wide: Mask = (low > 0) & (low * 10**DECADES < high) & (factor.shape[1] == 1)
        return np.asarray(is_wide & (middle**2 < SKEW**2 * low * high))

    return np.concatenate([of(factor) for factor in placement.points.factors])


def _pairs(runs: Rows, own: Indices, positions: Array, weights: Array) -> Rows:
    """A row for each of the positions, in the fold of its `own` run."""
    box, count = runs.source.inputs, positions.shape[1]
    names = (f"position {n + 1}" if count > 1 else "position" for n in range(count))
    low, high = (
        np.append(box.low, positions.min(axis=0)),
        np.append(box.high, positions.max(axis=0)),
    )
    inputs = InputCodec((*box.names, *names), False, box.categories + (None,) * count, low, high)
    table, weights = np.hstack([runs.table[own], positions]), weights * runs.weights[own]
    source, numbers = Source(inputs, table, positions, None, None), np.arange(len(table))
    x = inputs.encode(table)
    return Rows(source, numbers, table, x, weights, runs.folds[own], runs.runs[own], None, 0)


def _region(runs: Rows, inputs: InputCodec) -> Region:
    """Only the inputs can be untested: a shape need not fill the box of its positions."""
    width = runs.table.shape[1]
    at_one_point = attrs.evolve(inputs, high=np.append(inputs.high[:width], inputs.low[width:]))
    table = np.hstack([runs.table, np.tile(inputs.low[width:], (len(runs), 1))])
    return attrs.evolve(Region.fit(at_one_point, table, len(np.unique(runs.runs))), box=inputs)


def _moments(weights: Array) -> Callable[[Array], Array]:
    def of_block(y: Array) -> Array:
        """(2, k): the mean and the standard deviation of the values that are there."""
        known = np.isfinite(y)
        first = y[known.argmax(axis=0), np.arange(y.shape[1])]  # a constant's mean is exact
        y, totals = np.where(known, y - first, 0), weights @ known
        shift = weights @ y / totals
        return np.array([first + shift, np.sqrt(np.maximum(weights @ y**2 / totals - shift**2, 0))])

    return of_block

"""Choosing a field's encoding: cheap signs propose `pointwise`, and held-out runs decide."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import RowsWarning
from surrogate.emulator.part import Part
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.clouds import FEWEST_POINTS, MOST_ROWS, Cloud, points_per_run
from surrogate.encoding.decoder import NO_ATOM
from surrogate.encoding.placement import Placement
from surrogate.encoding.value_maps import Angle, Logarithm, log_magnitude
from surrogate.fitting.pointwise import PointFit, PointwiseFitter, run_losses
from surrogate.fitting.signs import has_moving_features
from surrogate.fitting.submodels import SubmodelFitter
from surrogate.fitting.targets import ABSENT, Target
from surrogate.runtime import blocks
from surrogate.validation.comparison import beats

FEWEST_RUNS, MOST_INPUTS = 10, 16
LARGE_ERROR = 0.01  # of the standard deviation
GRADIENT_GAIN = 10.0  # what gradients give the modes must not cost the points their trial
LARGE_VALUES, TRIAL_COLUMNS = 1 << 24, 4096  # a larger field is judged on some of its columns
LOG_SPREAD = 2.0  # the greatest standard deviation of logarithms that are learned
GAIN, QUICK_VALUES = 0.1, 1000  # the gain asked for, and again for each tenfold of that width


@final
@attrs.frozen(eq=False)
class EncodingChooser:
    fitter: SubmodelFitter
    placements: Sequence[Placement]  # as the user gave them
    clouds: Mapping[str, Cloud]  # by placement, of runs with points of their own
    is_free: bool  # may fields on common points be fitted pointwise?

    def fit(self, targets: Sequence[Target]) -> Iterator[Part]:
        """Targets that hold the same quantity, such as its complete columns, go together."""
        firsts = {id(target.quantities[0]): n for n, target in reversed(list(enumerate(targets)))}
        ordered = sorted(targets, key=lambda target: firsts[id(target.quantities[0])])
        for _, group in groupby(ordered, lambda target: target.quantities):
            yield from self._fit_quantity(list(group))

    def _fit_quantity(self, targets: list[Target]) -> Sequence[Part]:
        whole = _united(targets)
        given = next((p for p in self.placements if p.holds(whole.snapshots.columns)), None)
        cloud = self.clouds.get(given.name) if given else None
        if given and cloud and given.points.dimension > 1:
            self._note_plateaus(targets[0])
            fitter = self._pointwise(whole, given)
            return [fitter.part(_fit(fitter, cloud, keeps_sign=False))]
        placement = given or self._on_axes(whole)
        if not (placement and self._may_win(targets[0], placement, cloud is not None)):
            return list(map(self.fitter.fit, targets))

        width, trial = whole.snapshots.width, attrs.evolve(self.fitter, notices=[])
        is_large = width > TRIAL_COLUMNS and width * len(trial.rows) > LARGE_VALUES
        modal = [trial.fit(_thinned(target, width) if is_large else target) for target in targets]
        maps = {type(each.decoder.value_map) for each in modal}
        error = _error(modal) * (1 if trial.rows.source.gradients is None else GRADIENT_GAIN)
        if Angle not in maps and error > LARGE_ERROR:
            keeps_sign = maps == {Logarithm}
            fitter = self._pointwise(_of_one_sign(whole) if keeps_sign else whole, placement)
            fit = _fit(fitter, cloud or self._sampled(fitter), keeps_sign)
            if self._wins(fit, modal, whole):
                return [fitter.part(fit)]
        if is_large:
            return list(map(self.fitter.fit, targets))
        self.fitter.notices.extend(trial.notices)
        return modal

    def _on_axes(self, target: Target) -> Placement | None:
        quantity, *others = target.quantities
        if others or self.fitter.matrix is not None:
            return None
        return Placement.on_axes(quantity.name, quantity.columns, quantity.shape)

    def _may_win(self, first: Target, placement: Placement, is_own: bool) -> bool:
        rows = self.fitter.rows
        count = first.regular.sum() + sum(len(level.rows) for level in self.fitter.levels)
        if any(first.apart) or first.holds_numbers or count < FEWEST_RUNS:
            return False
        if is_own or not self.is_free or rows.x.shape[1] > MOST_INPUTS:
            return is_own
        on_axes = placement not in self.placements
        return has_moving_features(first.regular_snapshots(), placement, rows.x.shape[1], on_axes)

    def _pointwise(self, target: Target, placement: Placement) -> PointwiseFitter:
        components = np.unique(placement.locate(target.snapshots.columns)[1])
        return PointwiseFitter(self.fitter, target, placement, components)

    def _sampled(self, fitter: PointwiseFitter) -> Cloud:
        """Of a field on common points. A few runs are in memory at a time."""
        snapshots, placement = fitter.target.regular_snapshots(), fitter.placement
        runs = np.sort(snapshots.rows[: MOST_ROWS // FEWEST_POINTS])
        points, components = placement.locate(snapshots.columns)
        places = points * len(fitter.components) + np.searchsorted(fitter.components, components)
        values, sizes = np.full((len(placement.points), len(fitter.components)), np.nan), None
        if (weights := self._sizes(snapshots.columns)) is not None:
            sizes = np.bincount(points, weights, len(values)).astype(float)
        seed, clouds = self.fitter.context.seed, []

        def add(numbers: Indices, rows: Array, count: int) -> None:
            for run, row in zip(numbers.tolist(), rows, strict=True):
                values.ravel()[places] = row
                clouds.append(Cloud.of_run(run, placement.points, values, sizes, count, seed))

        for part in blocks.ranges(len(runs), blocks.READ_VALUES // snapshots.width):
            add(runs[part], snapshots.take(rows=runs[part]).read(), points_per_run(runs))
        for level in self.fitter.levels:
            numbers = level.rows.numbers[: MOST_ROWS // FEWEST_POINTS]
            add(numbers, level.values[: len(numbers), snapshots.columns], points_per_run(numbers))
        return Cloud.joined(clouds)

    def _sizes(self, columns: Indices) -> Array | None:
        """The diagonal of a mass matrix goes by the cells' sizes, and is never negative."""
        return None if self.fitter.matrix is None else self.fitter.matrix.diagonal()[columns]

    def _wins(self, fit: PointFit, modal: list[Submodel], target: Target) -> bool:
        """By each run's RMS error. A wide field must gain more, since it is slow to predict."""
        components = fit.errors.shape[1]
        numbers, losses, weights = run_losses(fit, np.full(components, 1 / components))
        losses /= max(fit.factor, 1)  # a margin that the modes' errors on these runs lack
        squares, totals = np.zeros((2, len(numbers)))
        for each in modal:
            examples, sizes = each.validation.examples, self._sizes(each.columns)
            _, own, theirs = np.intersect1d(
                numbers, examples.numbers[: examples.random], return_indices=True
            )
            if len(own):
                true = target.snapshots.take(numbers[own], each.columns).read()
                errors = each.held_out().take(theirs).values() - true
                shares = np.isfinite(errors) * (1.0 if sizes is None else sizes)
                squares[own] += np.nansum(shares * errors**2, axis=1)
                totals[own] += shares.sum(axis=1)
        gain = GAIN * (1 + max(math.log10(target.snapshots.width / QUICK_VALUES), 0))
        if not (both := totals > 0).any():
            return False
        others = np.sqrt(squares[both] / totals[both])
        gain *= max(1 - fit.noise / (np.mean(others**2) + 1e-300), 0)  # no model removes noise
        return beats(losses[both], others, weights[both], gain=gain, sigmas=1)

    def _note_plateaus(self, target: Target) -> None:
        if (rows := np.isin(target.status, np.flatnonzero(target.apart))).any():
            template = f"Set aside {{rows}} as failed: {target.name} has the same values in each."
            numbers = self.fitter.rows.numbers[rows].tolist()
            self.fitter.notices.append(RowsWarning(template, numbers))


def _fit(fitter: PointwiseFitter, cloud: Cloud, keeps_sign: bool) -> PointFit:
    """To the target's runs and components.

    Its error is about the same share of the spread with or without logarithms, so on those of many
    decades it would miss the peaks.
    """
    if cloud.values.shape[1] > len(fitter.components):
        cloud = attrs.evolve(cloud, values=cloud.values[:, fitter.components])
    values = cloud.values[np.isin(cloud.runs, fitter.target.regular_snapshots().rows)]
    if not (keeps_sign and np.all(values * values[0] > 0)):
        return fitter.fit(cloud, on_logarithms=False)
    return fitter.fit(cloud, log_magnitude(values).std(axis=0).max() < LOG_SPREAD)


def _united(targets: Sequence[Target]) -> Target:
    """All their columns. Runs at a limit count as regular, and those on a plateau as absent."""
    first, columns = targets[0], np.concatenate([each.snapshots.columns for each in targets])
    is_out = np.isin(first.status, [ABSENT, *np.flatnonzero(first.apart)])
    first = attrs.evolve(first, status=np.where(is_out, ABSENT, NO_ATOM), apart=())
    if len(targets) == 1:
        return first
    order = np.argsort(columns)
    limits = np.hstack([each.limits for each in targets])[:, order]
    snapshots = first.snapshots.take(columns=columns[order])
    return attrs.evolve(first, snapshots=snapshots, limits=limits, guide=np.empty((len(is_out), 0)))


def _of_one_sign(target: Target) -> Target:
    """Limited to the side of 0 on which each column lies."""
    low, high = target.regular_snapshots().extent
    sides = np.where([low >= 0, high <= 0], 0.0, [[-np.inf], [np.inf]])
    return attrs.evolve(target, limits=target.limits.clip(*sides))


def _thinned(target: Target, width: int) -> Target:
    kept = np.random.default_rng(0).random(target.snapshots.width) < TRIAL_COLUMNS / width
    kept[0] = True
    return target.part(kept)


def _error(modal: Sequence[Submodel]) -> float:
    """Over the spread."""
    errors = sum(np.sum(each.validation.rmse**2) for each in modal)
    return math.sqrt(errors / (sum(np.sum(each.std**2) for each in modal) or 1))

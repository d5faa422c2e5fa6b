"""The distribution of the outputs, for uncertain inputs."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from surrogate.core.arrays import Array
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.emulator import Emulator
from surrogate.emulator.derived import Derived
from surrogate.emulator.part import Evaluated, Part
from surrogate.emulator.peaks import with_quick_peaks
from surrogate.emulator.predictions import Predictions
from surrogate.emulator.submodel import Evaluation
from surrogate.encoding.columns import is_frame
from surrogate.encoding.outputs import OutputLayout
from surrogate.uncertainty.distributions import Distributions, is_labelled, warn_if_untested
from surrogate.uncertainty.rare_events import CHAIN, rare_chance, subset_simulation

LOG2_POINTS, DECODED_VALUES = 14, 1 << 31
ENOUGH_HITS = 200  # fewer leave a probability rougher than 7%
STATES, PILOT_STATES, DRAWN_VALUES = 1 << 16, 1 << 10, 1 << 21  # in a level of subset simulation
LEVELS = 4  # that share the work of a typical one
REFINED_IN_FIELD = 3
FEWEST_ROWS, DRAWN_EFFORT = 256, 16  # the latter of an interval from draws, against a value
DRAWN_COST = 32  # the most of a number whose interval is drawn for every sample
ANCHORS = 32  # rows near the limit, at which a costly interval is drawn

Reader = Callable[[Evaluated, Any], Array]
"""Gives values, or one bound of their intervals, in some columns."""


@final
@attrs.frozen(eq=False)
class Propagation:
    """The distribution of the outputs. Each result is shaped like one row of y.

    The two parts of a complex output are treated separately.
    """

    _emulator: Emulator = attrs.field(repr=False)
    _points: Predictions = attrs.field(repr=False)
    _distributions: Distributions | None = attrs.field(repr=False)  # None for given samples
    _seed: int = attrs.field(repr=False)
    _known: dict[bytes, Array] = attrs.field(factory=dict, init=False, repr=False)
    _visited: dict[tuple[str, bytes], Array] = attrs.field(factory=dict, init=False, repr=False)

    @property
    def mean(self) -> NDArray[Any]:
        """The expected value."""
        return self._restore(self._points.per_output(lambda each: each.mean()))

    @property
    def spread(self) -> NDArray[Any]:
        """The standard deviation."""
        return self._restore(np.sqrt(self._points.per_output(lambda each: each.variance())))

    def quantiles(self, levels: ArrayLike = (0.05, 0.5, 0.95)) -> NDArray[Any]:
        """With a leading axis for several levels."""
        shares = np.asarray(levels, float)
        return self._restore(self._points.per_output(lambda each: each.quantiles(shares)))

    def exceedance(self, limit: Any) -> NDArray[Any]:
        """The chance that each output is above `limit`, one number or one for each output.

        Chances near 0 or 1 are found by subset simulation, down to 10⁻¹⁰: for each number, and
        for the three values of a field that come nearest. That needs distributions, not samples.
        """
        return self._restore(self._exceedance(limit).copy())

    def exceedance_interval(
        self, limit: Any, coverage: float = 0.9
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Bounds on that chance, which include the model's error and that of sampling.

        They are the chances that the lower and the upper end of the prediction's interval is above.
        """
        vouching = attrs.evolve(self, points=self._points.vouching(coverage))
        limits = _flat_limits(self._emulator.outputs, limit)
        reaches = {
            each.submodel.name: self._reach(each, limits[each.submodel.columns[0]], coverage)
            for each in vouching._points.evaluations
            if self._distributions is not None and _has_costly_interval(each.submodel)
        }

        def bound(side: int) -> Array:
            chance, error = vouching._chances(
                limit,
                lambda each, columns: each.interval(coverage, columns)[side],
                STATES // 16,  # an interval costs ten predictions
                {name: reach[side] for name, reach in reaches.items()},
            )
            bounds: Array = chance * np.exp((2 if side else -2) * error / (chance + 1e-300))
            return bounds

        middle = self._exceedance(limit)
        low, high = np.minimum(bound(0), middle), np.maximum(bound(1), middle).clip(max=1)
        return self._restore(low), self._restore(high)

    def _exceedance(self, limit: Any) -> Array:
        """(m,). The last is remembered, since its bounds need it too."""
        if (key := _flat_limits(self._emulator.outputs, limit).tobytes()) not in self._known:
            self._known.clear()
            self._known[key] = self._chances(limit, _values, STATES, {})[0]
        return self._known[key]

    def _reach(self, each: Evaluated, limit: float, coverage: float) -> Array:
        """(2,): the mean offsets of a number's interval from its value, where it nears a limit."""
        part, values = each.submodel, each.values()[:, 0]
        table = each.table[np.argsort(np.abs(values - limit))[:ANCHORS]]
        if min(above := int(np.sum(values > limit)), len(values) - above) < ANCHORS // 2:
            sign = 1 if 2 * above < len(values) else -1
            margin = partial(self._margin, part, _values, 0, limit, sign)
            rng = np.random.default_rng(self._seed)
            if len(beyond := subset_simulation(margin, table.shape[1], FEWEST_ROWS, rng)[2]):
                table = self._table(rng.permutation(beyond)[:ANCHORS])
        near = part.at(table)
        reach: Array = np.mean(np.subtract(near.interval(coverage), near.values()), axis=(1, 2))
        return reach

    def _chances(self, limit: Any, reader: Reader, states: int, shifts: dict[str, float]) -> Array:
        """(2, m): the probabilities, and their standard errors.

        A part that is named in `shifts` is read as its values plus that shift.
        """
        limits = _flat_limits(self._emulator.outputs, limit)

        def of(each: Evaluated) -> Array:
            part = each.submodel
            read = _values if part.name in shifts else reader
            effort = DRAWN_EFFORT if isinstance(part, Derived) and read is not _values else 1
            work = effort * max(part.cost, 1)
            if effort > 1 and self._distributions is not None:
                rows = _affordable(work * len(part.columns), len(each.table))
                each = each.take(np.arange(rows))
            own, count = limits[part.place] - shifts.get(part.name, 0), len(each.table)
            parts = part.decoder.codec.column_blocks(count)
            chances, distances = np.hstack([_tally(read(each, p) - own[p]) for p in parts])
            if (bare := _unclipped(each)) is not each:  # flat values do not show what is near
                distances = np.hstack([_tally(read(bare, p) - own[p])[1] for p in parts])
                distances = np.nan_to_num(distances, nan=1e300, posinf=1e300)
            found = np.array([chances, np.sqrt(chances * (1 - chances) / count)])
            in_level = _affordable(LEVELS * work, states)
            enough = min(ENOUGH_HITS, min(count, in_level) / CHAIN)
            rare = np.minimum(chances, 1 - chances) * count < enough
            rare = np.flatnonzero(rare & (distances < np.inf) & (self._distributions is not None))
            most = REFINED_IN_FIELD if len(own) > SEPARATE_OUTPUTS else None
            for column in rare[np.argsort(distances[rare], kind="stable")][:most]:
                sign = 1 if chances[column] < 0.5 else -1
                margin = partial(self._margin, part, read, column, own[column], sign)
                chance, error = self._rare(margin, in_level)
                found[:, column] = chance if sign > 0 else 1 - chance, error
            return found

        return self._points.per_output(of)

    def _rare(self, margin: Callable[[Array], Array], states: int) -> tuple[float, float]:
        """A few states tell first whether the limit is within reach at all."""
        width, rng = self._points.table.shape[1], np.random.default_rng(self._seed)
        if states > 2 * PILOT_STATES and not subset_simulation(margin, width, PILOT_STATES, rng)[0]:
            return 0.0, 0.0
        count = max(min(states, DRAWN_VALUES // width), states // 8)
        chance, variation, failures = rare_chance(margin, width, count, rng)
        if chance:
            warn_if_untested(
                self._emulator, self._table(rng.permutation(failures)), "A small chance"
            )
        return chance, chance * variation

    def _margin(
        self, submodel: Part, read: Reader, column: int, limit: float, sign: int, u: Array
    ) -> Array:
        """Positive where the output is above the limit; for a `sign` of −1, where it is not.

        A floor or a plateau is flat, so outside the event the margin follows the unclipped
        regression and the gates' log-odds, which rise towards it.
        """

        def margin(values: Array) -> Array:
            return values - limit if sign > 0 else np.nextafter(limit - values, np.inf)

        if _has_costly_interval(submodel):
            return margin(self._costly_values(submodel, u))
        evaluation, own = submodel.at(self._table(u)), slice(column, column + 1)
        margins = margin(read(evaluation, own)[:, 0])
        if (bare := _unclipped(evaluation)) is evaluation:
            return margins
        distance = np.logaddexp(0, -margin(read(bare, own)[:, 0]) / (submodel.std[column] or 1))
        if (atoms := submodel.decoder.atoms) is not None and isinstance(evaluation, Evaluation):
            leads, wanted = (
                evaluation.log_odds - atoms.thresholds,
                margin(atoms.values[:, column]) > 0,
            )
            distance = np.column_stack([distance, np.logaddexp(0, -leads[:, wanted])]).min(axis=1)
            distance += np.logaddexp(0, leads[:, ~wanted]).sum(axis=1)
        return np.where(margins > 0, margins, -distance)

    def _costly_values(self, number: Part, u: Array) -> Array:
        """(n,). The simulations of a chance and its bounds differ only in their last levels."""
        if (key := (number.name, hashlib.sha256(u.tobytes()).digest())) not in self._visited:
            self._visited[key] = number.predict(self._table(u))[:, 0]
        return self._visited[key]

    def _table(self, u: Array) -> Array:
        from scipy.special import ndtr

        assert self._distributions is not None
        return self._distributions.quantiles(ndtr(u))

    def _restore(self, flat: Array) -> NDArray[Any]:
        return self._emulator.outputs.restore(flat)[()]


def _affordable(work: int, most: int) -> int:
    """How many rows to predict, if each takes that much `work` in the unit of `Part.cost`."""
    return min(max(DECODED_VALUES // work, FEWEST_ROWS), most)


def _has_costly_interval(part: Part) -> bool:
    """Is it one number, such as a field's peak, with too many draws for each sample?"""
    return isinstance(part, Derived) and len(part.columns) == 1 and part.cost > DRAWN_COST


def _flat_limits(outputs: OutputLayout, limit: Any) -> Array:
    """(m,). Named limits are matched by name, and one number serves a whole field."""
    if is_labelled(limit):
        shapes = {quantity.name: quantity.shape for quantity in outputs.quantities}
        limit = {k: np.broadcast_to(v, (1, *shapes.get(k, ()))) for k, v in limit.items()}
    elif not is_frame(limit) or len(limit) != 1:
        limit = np.broadcast_to(limit, (1, *outputs.shape))
    limits: Array = outputs.flatten(limit)[0]
    return limits


def _unclipped(evaluation: Evaluated) -> Evaluated:
    """Without its limits and atoms; itself if it has none."""
    if not isinstance(evaluation, Evaluation):
        return evaluation
    submodel, decoder = evaluation.submodel, evaluation.submodel.decoder
    if decoder.limits is None and decoder.atoms is None:
        return evaluation
    bare = attrs.evolve(decoder, limits=None, atoms=None)
    return attrs.evolve(evaluation, submodel=attrs.evolve(submodel, decoder=bare))


def _values(evaluation: Evaluated, columns: Any) -> Array:
    return evaluation.values(columns)


def _tally(excess: Array) -> Array:
    """(2, k): the share above 0, and the mean's distance from 0 in standard deviations."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array(
            [np.mean(excess > 0, axis=0), np.abs(excess.mean(axis=0)) / excess.std(axis=0)]
        )


def propagate(
    emulator: Emulator, inputs: Any, seed: int = 0, n_jobs: int | None = -1
) -> Propagation:
    """Push distributions through the model, or samples: anything that `predict` takes."""
    distributions = None
    if _are_samples(inputs):
        if not len(table := emulator.inputs.table(inputs)):
            raise ValueError("Got no samples to propagate. Give rows of inputs, or distributions.")
    else:
        distributions = Distributions.of(emulator.inputs, inputs)
        emulator = with_quick_peaks(emulator, distributions.draw(8, seed)[0])
        cost = sum(each.cost * len(each.columns) for each in emulator.submodels)
        affordable = int(np.log2(DECODED_VALUES / (cost + 1)))
        (table,) = distributions.draw(min(max(affordable, 10), LOG2_POINTS), seed)
    warn_if_untested(emulator, table[:: len(table) // 1024 | 1], "propagate")
    return Propagation(emulator, emulator.at(table, n_jobs), distributions, seed)


def _are_samples(inputs: Any) -> bool:
    """A matrix or a table holds samples, and so do lists or a dict of nothing but columns."""
    if len(getattr(inputs, "shape", ())) > 1 or hasattr(inputs, "data_vars"):
        return True
    entries = list(dict(inputs).values()) if is_labelled(inputs) else inputs
    entries = list(entries) if np.iterable(entries) else []
    return bool(entries) and all(np.iterable(e) and not isinstance(e, str) for e in entries)

"""Fitting the component to a target's regular rows, under the value map that validates best."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.fitted import Fit
from surrogate.core.samples import Samples
from surrogate.encoding.completion import complete
from surrogate.encoding.decoder import NO_ATOM, Decoder
from surrogate.encoding.modes import ModalCodec
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix, as_range
from surrogate.encoding.value_maps import Angle, Logarithm, ValueMap, log_magnitude
from surrogate.fitting import pilot
from surrogate.fitting.pilot import Pilot
from surrogate.fitting.targets import Target
from surrogate.validation.comparison import beats

DECADES = 1.3  # that a quantity must span, for its logarithm to be tried
TRIAL_ROWS, TRIAL_COLUMNS = 1500, 256
ABSURD = 1000.0  # times the norm of any row in memory


@final
@attrs.frozen(eq=False)
class Regression:
    """A fit, with all that is needed to read it."""

    rows: Rows
    places: Indices  # of those among the rows of the whole fit
    samples: Samples
    decoder: Decoder
    fit: Fit

    def held_out(self, columns: Any) -> Array:
        """(n, k): the held-out predictions in the user's units, in the order of the whole fit."""
        z = (self.samples.y - self.fit.residuals)[np.argsort(self.places)]
        return self.decoder.predict(z, z[:, :0], columns)


@final
@attrs.frozen(eq=False)
class Regressor:
    target: Target
    rows: Rows
    groups: Indices  # (m,): columns of equal label share a scale
    matrix: Any  # the inner product
    fit_component: Callable[[Samples, Rows], Fit]

    def regress(self, value_map: ValueMap | None = None, most: int | None = None) -> Regression:
        """On the regular rows, or on the first `most` of them."""
        kept, whole = self._regular, self.rows
        if most is not None and most < kept.sum():
            kept, whole = kept & (np.cumsum(kept) <= most), whole.in_memory()
        rows, places = (whole.in_memory() if isinstance(value_map, Angle) else whole).subset(kept)
        rows = rows.winsorized()
        snapshots = self._mapped(self.target.snapshots.take(rows.numbers), value_map, rows, places)
        codec, z = ModalCodec.fit(snapshots, rows.weights, self.groups, self.matrix)
        encode = _Encoder.of(self.target, value_map, codec, z) if rows.last_key else np.asarray
        samples = rows.samples(z, encode, snapshots.width, codec.left_out)
        fit = self.fit_component(samples, rows)
        if isinstance(value_map, Logarithm):
            value_map = attrs.evolve(value_map, variances=_noise_variances(fit, samples, codec))
        return Regression(rows, places, samples, Decoder(codec, value_map), fit)

    def best(self) -> Regression:
        """Under the identity, unless a pilot and then the component itself prefer another map."""
        for value_map in self._promising_maps():
            plain, mapped = (self.regress(each, TRIAL_ROWS) for each in (None, value_map))
            y, weights = (
                self._trial[: len(plain.rows)],
                plain.rows.weights[np.argsort(plain.places)],
            )
            predictions = (each.held_out(self._trial_columns) for each in (plain, mapped))
            without, within = (_losses(value_map, y, each) for each in predictions)
            pays = beats(within, without, weights, sigmas=0.5)
            if len(plain.rows) == self._regular.sum():
                return mapped if pays else plain
            return self.regress(value_map if pays else None)
        return self.regress()

    @cached_property
    def _regular(self) -> Mask:
        regular: Mask = self.target.status == NO_ATOM
        return regular

    @cached_property
    def _trial_columns(self) -> slice:
        return slice(None, None, self.target.snapshots.width // TRIAL_COLUMNS + 1)

    @cached_property
    def _trial(self) -> Array:
        """The true values on which maps are compared."""
        snapshots = self.target.snapshots
        rows = snapshots.rows[self._regular][:TRIAL_ROWS]
        return snapshots.take(rows, snapshots.columns[self._trial_columns]).read()

    def _promising_maps(self) -> Iterator[ValueMap]:
        snapshots, x = self.target.snapshots, self.rows.x[self._regular][: pilot.ROWS]
        y = snapshots.sample[self._regular]
        y = y[:, np.isfinite(y).all(axis=0)] if np.isfinite(y).all(axis=0).any() else complete(y)
        y = y[:, np.ptp(y, axis=0) > 0]
        if len(x) < 10 or not y.size:
            return
        few = y[: pilot.ROWS, :: y.shape[1] // TRIAL_COLUMNS + 1]
        candidates: list[tuple[ValueMap, Array]] = []
        if (y.min() > 0 or y.max() < 0) and np.ptp(np.log10(np.abs(y))) > DECADES:
            signs = np.full(snapshots.width, np.sign(y[0, 0]))
            candidates.append((Logarithm(signs, np.zeros(len(signs))), log_magnitude(few)))
        if (angle := Angle.candidate(y)) and np.abs((t := angle.unwrap(x, few)) - few).max() > 1:
            candidates.append((angle, t))
        glance = Pilot.of(x) if candidates else None
        for value_map, t in candidates:
            assert glance is not None
            plain = few - glance.residuals(few)
            mapped = value_map.expected(t - glance.residuals(t), slice(few.shape[1]))
            without, within = (_losses(value_map, few, each) for each in (plain, mapped))
            if beats(within, without, np.ones(len(few)), gain=-0.2, sigmas=0):
                yield from self._checked(value_map)

    def _checked(self, value_map: ValueMap) -> Iterator[ValueMap]:
        """A logarithm needs every column to keep one sign, or to be 0 throughout."""
        if not isinstance(value_map, Logarithm):
            yield value_map
            return
        snapshots = self.target.snapshots
        low, high = np.sign(snapshots.take(rows=snapshots.rows[self._regular]).extent)
        if np.array_equal(low, high):
            yield attrs.evolve(value_map, signs=low)

    def _mapped(
        self, snapshots: SnapshotMatrix, value_map: ValueMap | None, rows: Rows, places: Indices
    ) -> SnapshotMatrix:
        guide = None if self.target.guide is None else self.target.guide[places]
        if isinstance(value_map, Logarithm):
            snapshots, guide = (
                snapshots.mapped(log_magnitude),
                guide if guide is None else log_magnitude(guide),
            )
        if guide is None and not isinstance(value_map, Angle):
            return snapshots
        y = snapshots.read()
        if guide is not None:
            y = complete(np.hstack([y, guide]))[:, : snapshots.width]
        return SnapshotMatrix.of(value_map.unwrap(rows.x, y) if isinstance(value_map, Angle) else y)


def _losses(value_map: ValueMap, y: Array, predicted: Array) -> Array:
    """(n,): each run's error, as it is judged when this map is on trial.

    That of a field on logarithms adds its relative error, or its small values would have no say.
    """
    errors = np.where(np.isfinite(y), predicted - y, 0)
    losses: Array = np.sqrt(np.mean(errors**2, axis=1) / np.nanvar(y, axis=0).mean())
    if isinstance(value_map, Logarithm) and y.shape[1] > 1:
        losses += np.abs(errors / np.fmax(np.abs(y), 1e-300)).mean(axis=1)
    return losses


def _noise_variances(fit: Fit, samples: Samples, codec: ModalCodec) -> Array:
    """(m,): of the held-out residuals, by their median size: a few large ones are not noise."""
    squares = np.sum(fit.residuals**2, axis=1)
    typical = min(np.median(squares) / 0.455 / (squares.mean() or 1), 1.0)  # the median of χ²(1)
    variances: Array = typical * codec.quadratic_form(
        fit.residuals.T @ fit.residuals / len(samples)
    )
    return np.maximum(variances, 0)


@final
@attrs.frozen(eq=False)
class _Encoder:
    """Encodes rows that memory does not hold. It gives NaN for those that are not regular."""

    columns: Any
    maps: tuple[Callable[[Array], Array], ...]
    atoms: Array  # (k, m)
    signs: Array | None
    codec: ModalCodec
    largest: float

    @classmethod
    def of(
        cls, target: Target, value_map: ValueMap | None, codec: ModalCodec, z: Array
    ) -> "_Encoder":
        snapshots, signs = target.snapshots, getattr(value_map, "signs", None)
        largest = ABSURD * float(np.abs(z).max())
        return cls(
            as_range(snapshots.columns), snapshots.maps, target.atoms(), signs, codec, largest
        )

    def __call__(self, flat: Array) -> Array:
        y = flat[:, self.columns]
        for function in self.maps:
            y = function(y)
        irregular = (y[:, None] == self.atoms).all(axis=2).any(axis=1)
        if self.signs is not None:
            irregular |= (np.sign(y) != self.signs).any(axis=1)
            y = log_magnitude(y)
        with np.errstate(invalid="ignore", over="ignore"):
            z = self.codec.encode(y)
        z[irregular | (np.abs(z) > self.largest).any(axis=1)] = np.nan
        return z

"""Fitting the component to a target's regular rows, under a value map."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.core.fitted import Fit
from surrogate.core.numerics import exponential_reach, noise_variance
from surrogate.core.samples import Samples
from surrogate.encoding.completion import Filler, complete
from surrogate.encoding.decoder import Decoder
from surrogate.encoding.gradients import learned_gradients, with_tangents
from surrogate.encoding.modes import ModalCodec
from surrogate.encoding.rows import Rows
from surrogate.encoding.snapshots import SnapshotMatrix, as_range
from surrogate.encoding.value_maps import Angle, Logarithm, ValueMap, log_magnitude
from surrogate.fitting.disagreement import find_suspects
from surrogate.fitting.levels import Level, shared_codec, spanning, with_coarser
from surrogate.fitting.targets import Target
from surrogate.validation.comparison import beats, optimism

EXACT, HARM = 1e-4, 0.2  # a squared error that clears gradients; the gain that condemns them
ABSURD = 20.0  # times the largest coordinate of the thousands of rows in memory


@final
@attrs.frozen(eq=False)
class Regression:
    """A fit, with all that is needed to read it."""

    rows: Rows
    places: Indices  # of those among the rows of the whole fit
    samples: Samples
    decoder: Decoder
    fit: Fit
    notices: tuple[Warning, ...] = ()

    @property
    def losses(self) -> Array:
        """(n,): the size of the error to be expected at each row."""
        return optimism(self.fit, self.samples) * np.sqrt(self.fit.squared_errors())

    def held_out(self, columns: Any) -> Array:
        """(n, k): the held-out predictions in the user's units, in the order of the whole fit."""
        expected = optimism(self.fit, self.samples) * self.fit.residuals
        z = (self.samples.y - expected)[np.argsort(self.places)]
        return self.decoder.predict(z, z[:, :0], columns)


@final
@attrs.frozen(eq=False)
class Regressor:
    target: Target
    rows: Rows
    groups: Indices  # (m,): columns of equal label share a scale
    matrix: Any  # the inner product
    fit_component: Callable[[Samples, Rows], Fit]
    levels: Sequence[Level]

    def regress(self, value_map: ValueMap | None = None, most: int | None = None) -> Regression:
        """On the regular rows, or on the first `most` of them."""
        kept, whole = self.target.regular, self.rows
        if most is not None and most < kept.sum():
            kept, whole = kept & (np.cumsum(kept) <= most), whole.in_memory()
        if isinstance(value_map, Angle):  # rows that overflow cannot be unwrapped
            whole = whole.in_memory()
        rows, places = whole.subset(kept)
        rows = rows.winsorized()
        snapshots = self._learned_values(value_map, rows, places)
        regress = partial(self._regress, value_map, rows, places, snapshots)
        own = self.target.snapshots
        gradients = learned_gradients(rows, own.columns, own.take(rows.numbers).read, value_map)
        if gradients is None:
            return regress(None)
        return self._without_wrong_gradients(regress, rows, snapshots, gradients)

    def _without_wrong_gradients(
        self,
        regress: Callable[[Array | None], Regression],
        rows: Rows,
        snapshots: SnapshotMatrix,
        gradients: Array,
    ) -> Regression:
        """Suspects are left out and named, unless held-out runs prefer them to their correction."""
        target, regression = self.target, regress(gradients)
        columns = target.snapshots.columns
        for each in list(find_suspects(target.quantities, rows, snapshots, gradients, columns)):
            corrected = regress(gradients * each.factors)
            errors = [own.fit.error(own.samples) for own in (regression, corrected)]
            if errors[0] > each.clearance * errors[1]:
                gradients, notices = each.left_out(gradients), (*regression.notices, each.notice)
                regression = attrs.evolve(regress(gradients), notices=notices)
        if regression.samples.gradients is None or regression.fit.error(regression.samples) < EXACT:
            return regression
        alone = regress(None)  # for the faults that are no factor
        if not beats(alone.losses, regression.losses, rows.weights, gain=HARM, sigmas=1.5):
            return regression
        text = (
            f"The gradients of {target.name} disagree with its values, which predict held-out runs "
            "better alone. They were left out. Unless it jumps, check the order of the runs and "
            "the inputs."
        )
        return attrs.evolve(alone, notices=(*regression.notices, SurrogateWarning(text)))

    def _regress(
        self,
        value_map: ValueMap | None,
        rows: Rows,
        places: Indices,
        snapshots: SnapshotMatrix,
        gradients: Array | None,
    ) -> Regression:
        gradients = None if gradients is None or np.isnan(gradients).all() else gradients
        learned = (level.learned(self.target.snapshots.columns, value_map) for level in self.levels)
        if levels := [level for level in learned if level is not None]:
            rows = spanning(rows, levels)
        spanned, weights = with_tangents(snapshots, rows.weights, gradients)
        codec, z = shared_codec(spanned, weights, levels, self.groups, self.matrix)
        encode = _Encoder.of(self.target, value_map, codec, z) if rows.last_key else np.asarray
        samples = rows.samples(z[: len(rows)], encode, snapshots.width, codec.left_out)
        if gradients is not None:
            samples = samples.evolve(gradients=codec.encode_gradients(gradients))
        fit = self.fit_component(with_coarser(samples, levels, rows.source.inputs, codec), rows)
        if isinstance(value_map, Logarithm):
            reach = exponential_reach(np.sqrt(fit.error(samples)))
            variances, ceiling = _noise_variances(fit, samples, codec), value_map.ceiling
            ceiling += np.log1p(reach) + sum(np.ptp(level.values) for level in levels[:1])
            value_map = attrs.evolve(value_map, variances=variances, ceiling=min(ceiling, 300.0))
        return Regression(rows, places, samples, Decoder(codec, value_map), fit)

    def _learned_values(
        self, value_map: ValueMap | None, rows: Rows, places: Indices
    ) -> SnapshotMatrix:
        """The snapshots of these rows, mapped, and with their gaps filled."""
        snapshots = self.target.snapshots.take(rows.numbers)
        guide = None if self.target.guide is None else self.target.guide[places]
        if isinstance(value_map, Angle):
            t = value_map.unwrap(rows.x, snapshots.read())
            return SnapshotMatrix.of(t if guide is None else complete(t))
        if isinstance(value_map, Logarithm):
            snapshots = snapshots.mapped(log_magnitude)
            guide = None if guide is None else log_magnitude(guide)
        if guide is None:
            return snapshots
        y = np.hstack([snapshots.sample, guide])
        if snapshots.is_sampled:
            return snapshots.mapped(Filler.fit(y))
        return SnapshotMatrix.of(complete(y)[:, : snapshots.width])


def _noise_variances(fit: Fit, samples: Samples, codec: ModalCodec) -> Array:
    """(m,): of the held-out residuals, by their median size: a few large ones are not noise."""
    squares = np.sum(fit.residuals**2, axis=1)
    typical = noise_variance(squares) / (squares.mean() or 1)
    moments = fit.residuals.T @ fit.residuals / len(samples)
    variances: Array = np.maximum(typical * codec.quadratic_form(moments), 0)
    return variances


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
    def of(cls, target: Target, value_map: ValueMap | None, codec: ModalCodec, z: Array) -> Self:
        columns, maps = as_range(target.snapshots.columns), target.snapshots.maps
        signs = value_map.signs if isinstance(value_map, Logarithm) else None
        return cls(columns, maps, target.atoms(), signs, codec, ABSURD * float(np.abs(z).max()))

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

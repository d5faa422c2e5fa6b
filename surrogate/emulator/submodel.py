"""One fitted model with the outputs that it predicts, and its evaluation at some rows."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Description, Model, Subspace
from surrogate.core.numerics import principal_axes
from surrogate.emulator.part import Evaluated, Factors, Part
from surrogate.encoding import inner_product
from surrogate.encoding.modes import ALL
from surrogate.encoding.snapshots import as_range
from surrogate.encoding.value_maps import Angle
from surrogate.runtime import blocks
from surrogate.runtime.batching import in_batches
from surrogate.storage.flatten import stored_as
from surrogate.validation.examples import Examples
from surrogate.validation.local_error import LocalError

BATCHED_OUTPUTS = 32  # more are decoded in one product, on BLAS's own threads
MAPPED_COST = 4  # of a value that takes an exponential, against decoding one


@stored_as("submodel")
@final
@attrs.frozen(eq=False)
class Submodel(Part):
    """table → `inputs` → x → `model` → z → `decoder` → the values of some flat `columns`."""

    model: Model

    def batched(self, function: Callable[[Array], Array], table: Array, jobs: int | None) -> Array:
        """Apply a function of x."""
        encode = self.inputs.encode
        if len(table) == 0:
            return function(encode(self.inputs.low[None]))[:0]
        return in_batches(lambda rows: function(encode(rows)), table, jobs)

    def at(self, table: Array, n_jobs: int | None = -1) -> "Evaluation":
        z = self.batched(self.model.predict, table, n_jobs)
        return Evaluation(self, table, z, self.decoder.log_odds(table), n_jobs)

    def held_out(self, rows: Examples | None = None) -> "Evaluation":
        """Of training rows, by default its examples, each as predicted without its own run."""
        rows = self.validation.examples if rows is None else rows
        return Evaluation(self, rows.table, rows.predicted, rows.log_odds, 1, rows)

    def predict(self, table: Array, n_jobs: int | None = -1) -> Array:
        """(n, d) -> (n, m)."""
        if len(self.columns) > BATCHED_OUTPUTS or not self.decoder.is_linear:
            return self.at(table, n_jobs).values()
        predict, decode = self.model.predict, self.decoder.codec.decode
        return self.batched(lambda x: decode(predict(x)), table, n_jobs)

    def gradient(self, table: Array, n_jobs: int | None = -1) -> Array:
        encoded, slopes = self._jacobian(table, n_jobs)
        flat: Array = (encoded.swapaxes(1, 2) @ self.decoder.codec.modes).swapaxes(0, 1)
        flat *= slopes
        return flat

    def gradient_factors(self, row: Array) -> tuple[Array, Array, Array]:
        encoded, slopes = self._jacobian(row[None], 1)
        return np.ravel(slopes), self.decoder.codec.modes, encoded[0]

    def squared_slopes(self, table: Array) -> Array:
        jacobians = (self.model.gradient(x[None])[0] for x in self.inputs.encode(table))
        squares = sum(np.sum(j**2, axis=0) for j in jacobians)
        return np.bincount(self.inputs.origin, squares).astype(float)

    @property
    def cost(self) -> int:
        return MAPPED_COST if self.decoder.value_map else int(not self.decoder.is_linear)

    def _jacobian(self, table: Array, n_jobs: int | None = -1) -> tuple[Array, Array | float]:
        """Its factors: dy/dx = slopes[:, :, None] × (modes.T @ J), with J (n, r, d) and slopes."""
        encoded = self.inputs.pull_back(self.batched(self.model.gradient, table, n_jobs))
        if self.decoder.is_linear:
            return encoded, 1.0
        evaluation = self.at(table, n_jobs)
        return encoded, self.decoder.slopes(evaluation.z, evaluation.log_odds)

    def locate(self, table: Array) -> Indices:
        """(n,): the number of the basis that each row selects."""
        if not self._has_own_bases:
            return np.zeros(len(table), dtype=np.intp)
        return self.model.locate(self.inputs.encode(table))

    @property
    def basis_count(self) -> int:
        return len(self.model.subspaces()) if self._has_own_bases else 1

    def subspace(self, number: int) -> Subspace:
        """One of its linear bases, with its atoms. Under a value map, the POD of its examples."""
        codec, atoms = self.decoder.codec, self.decoder.atoms
        if self.decoder.value_map is not None:
            values = self.held_out().true()
            mean = values.mean(axis=0)
            modes = inner_product.orthonormalize(None, principal_axes(values - mean)[1])
            return Subspace(mean, modes)
        basis = codec.lift(self.model.subspaces()[number] if self._has_own_bases else None)
        if atoms is None:
            return basis
        spanning = np.hstack([basis.modes, (atoms.values - basis.mean).T])
        return Subspace(basis.mean, inner_product.orthonormalize(codec.matrix, spanning))

    def describe(self) -> Description:
        """The model's account of itself, under a line for each step that follows it."""
        description, lines = self.model.describe(self.inputs.column_names), self.decoder.describe()
        return {"kind": "decoder", "lines": lines, "parts": [description]} if lines else description

    def check(self) -> None:
        """Raise if the parts do not fit together, as in a file that was tampered with."""
        codec, calibration = self.decoder.codec, self.validation.calibration
        self.inputs.check()
        flat = (codec.mean, codec.std, codec.gain, self.mean, self.std, self.validation.rmse)
        shapes = {array.shape for array in (*flat, calibration.scale, calibration.floor)}
        sound = shapes == {self.columns.shape}
        if not sound or (codec.matrix is not None and codec.matrix.shape != self.columns.shape * 2):
            raise ValueError("its arrays disagree on the number of outputs")
        evaluation = self.at(self.inputs.low[None])
        fits = evaluation.z.shape == (1, len(codec.modes))
        if not (fits and np.isfinite(evaluation.values()).all()):
            raise ValueError("its model does not fit its outputs")

    @cached_property
    def _has_own_bases(self) -> bool:
        return self.decoder.value_map is None and bool(self.model.subspaces())


@final
@attrs.frozen(eq=False)
class Evaluation(Evaluated):
    """A submodel at some rows. It is small: outputs are decoded when asked for, by `columns`."""

    submodel: Submodel
    table: Array
    z: Array
    log_odds: Array
    n_jobs: int | None
    held: Examples | None = None  # the same rows, if they are training rows

    def values(self, columns: Any = ALL) -> Array:
        """(n, k)."""
        return self.submodel.decoder.predict(self.z, self.log_odds, columns)

    def unwrapped(self, columns: Any = ALL) -> Array:
        """(n, k): the `values`, with angles continued across their cut."""
        decoder, values = self.submodel.decoder, self.values(columns)
        if not isinstance(decoder.value_map, Angle):
            return values
        return decoder.value_map.nearest_image(values, decoder.codec.decode(self.z, columns))

    def true(self, columns: Any = ALL) -> Array:
        """(n, k): the outputs of its training rows."""
        assert self.held is not None
        return self.submodel.decoder.restore(self.held.z, self.held.atoms, columns)

    def take(self, rows: Indices) -> Self:
        held = None if self.held is None else self.held.take(rows)
        table, z, log_odds = self.table[rows], self.z[rows], self.log_odds[rows]
        return attrs.evolve(self, table=table, z=z, log_odds=log_odds, held=held)

    def interval(self, coverage: float, columns: Any = ALL) -> tuple[Array, Array]:
        """The lower and the upper bounds, each (n, k)."""
        decoder, validation = self.submodel.decoder, self.submodel.validation
        centre, half = self._centre(columns), self.error.half_widths(coverage, columns)
        low, high = (self._invert(centre + sign * half, centre, columns) for sign in (-1, 1))
        if decoder.value_map is not None:  # which falls, for negative values
            low, high = np.minimum(low, high), np.maximum(low, high)
        if decoder.atoms is not None:
            tail = math.log((1 + coverage) / (1 - coverage))  # minus the log-odds of one
            leads = self.log_odds - decoder.atoms.thresholds
            certain = decoder.atoms.choose(self.log_odds - tail)
            low, high = (decoder.atoms.override(bound, certain, columns) for bound in (low, high))
            _include(low, high, -tail < leads.T, decoder.atoms.values[:, columns])
        if decoder.value_map is not None or decoder.atoms is not None:
            values = self.values(columns)
            low, high = np.minimum(low, values), np.maximum(high, values)
        if (aside := validation.set_aside) is not None and self.held is None:
            _include(low, high, aside.near(self.error.x), aside.values[:, columns])
        return low, high

    def squared_errors(self, columns: Any = ALL, factors: Array | float = 1.0) -> Array:
        """(n, k): as expected in the user's units, with `factors` on the regression's errors."""
        decoder, centre = self.submodel.decoder, self._centre(columns)
        errors = factors * self.error.rms_errors(columns)
        if self.held is None:
            errors = np.maximum(errors, np.outer(self.doubt, decoder.codec.std[columns]))
        low, high = (self._invert(centre + sign * errors, centre, columns) for sign in (-1, 1))
        squares: Array = (high - low) ** 2 / 4
        if decoder.atoms is None:
            return squares
        chances = 0.5 + 0.5 * np.tanh((self.log_odds - decoder.atoms.thresholds) / 2)
        predicted = self.values(columns)
        squares += ((high + low) / 2 - predicted) ** 2
        squares *= 1 - chances.max(axis=1, keepdims=True)
        for chance, value in zip(chances.T, decoder.atoms.values[:, columns], strict=True):
            squares += chance[:, None] * (value - predicted) ** 2
        return squares

    def sample(
        self, count: int, seed: int, columns: Any = ALL, coverage: float | None = None
    ) -> Array:
        """(count, n, k): joint draws."""
        decoder, draws = self.submodel.decoder, self.error.normal_draws(count, seed)
        own = np.arange(len(self.submodel.columns))[columns]
        samples = np.empty((count, len(self.z), len(own)))
        for block in blocks.ranges(len(own), blocks.BLOCK_VALUES // max(count * len(self.z), 1)):
            centre = self._centre(part := as_range(own[block]))
            y = self._invert(centre + self.error.from_normal(draws, part, coverage), centre, part)
            samples[..., block] = y if decoder.value_map is None else decoder.value_map.wrap(y)
        if decoder.atoms is not None:
            shifts = np.random.default_rng(seed).logistic(size=(count, len(decoder.atoms.gates)))
            for y, each in zip(samples, shifts, strict=True):
                decoder.atoms.override(y, decoder.atoms.choose(self.log_odds + each), columns)
        return samples

    def differs_from(self, other: Self) -> bool:
        return bool((self.z != other.z).any() or (self.log_odds != other.log_odds).any())

    def mean(self) -> Array:
        """(m,), over the rows."""
        if self.submodel.decoder.is_linear:
            return self.submodel.decoder.codec.decode(self.z.mean(axis=0)[None]).ravel()
        return self._wrap(super().mean())

    def quantiles(self, levels: Array) -> Array:
        return self._wrap(super().quantiles(levels))

    def mean_products(self, factors: Factors, *others: Self, columns: Any = ALL) -> Array:
        """A linear decoder need decode nothing."""
        if not (decoder := self.submodel.decoder).is_linear:
            return Evaluated.mean_products(self, factors, *others, columns=columns)
        pairs = factors(self.z, *(other.z for other in others))
        return np.array([decoder.codec.quadratic_form(u.T @ v / len(u), columns) for u, v in pairs])

    @cached_property
    def doubt(self) -> Array:
        """(n,), over the outputs' standard deviation."""
        return self.submodel.batched(self.submodel.model.doubt, self.table, self.n_jobs)

    @cached_property
    def error(self) -> LocalError:
        own = self.submodel
        x = own.inputs.encode(self.table)
        if self.held is not None:
            spread, runs = self.held.spread, self.held.runs
        else:
            spread, runs = own.batched(own.model.spread, self.table, self.n_jobs), None
        return LocalError(
            own.validation, own.model, own.decoder.codec, self.table, x, self.z, spread, runs
        )

    def _centre(self, columns: Any) -> Array:
        return self._wrap(self.submodel.decoder.codec.decode(self.z, columns))

    def _wrap(self, y: Array) -> Array:
        value_map = self.submodel.decoder.value_map
        return y if value_map is None else value_map.wrap(y)

    def _invert(self, t: Array, centre: Array, columns: Any) -> Array:
        """A value map may stretch an error, up to the prediction's size plus the runs' range."""
        own = self.submodel
        y = own.decoder.invert(t, columns)
        if own.decoder.value_map is None:
            return y
        middle = own.decoder.invert(centre.copy(), columns)
        reach = min(own.validation.calibration.reach, 1e100)  # a constant's range stays 0
        ranges = reach * np.outer(self.error.widening, own.std[columns])
        ranges += np.abs(middle)
        return np.minimum(np.maximum(y, middle - ranges, out=y), middle + ranges, out=y)


def _include(low: Array, high: Array, rows: Any, values: Array) -> None:
    """Stretch the intervals of each set of `rows`, (k, n), to one of the `values`, (k, m)."""
    for chosen, value in zip(rows, values, strict=True):
        low[chosen], high[chosen] = np.fmin(low[chosen], value), np.fmax(high[chosen], value)

"""Predictions beside true runs: those held out in the fit, or the user's test runs."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self, final

import attrs
import numpy as np

from surrogate.analysis.quantities import spread
from surrogate.core.arrays import Array, Indices, Mask
from surrogate.emulator import Emulator
from surrogate.emulator.predictions import Predictions
from surrogate.encoding.hashing import hash_rows
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.snapshots import as_range
from surrogate.runtime import blocks
from surrogate.validation.validation import OUTSIDE


class RunErrors(NamedTuple):
    """Of one quantity in each of n runs, over the values that are not missing."""

    counts: Array  # (n,): of those values
    squares: Array  # (n,): Σ |error|²
    largest: Array  # (n,): max |error|
    columns: Indices  # (n,): the flat column where that is


@final
@attrs.frozen(eq=False)
class Comparison:
    """Outputs are decoded for a few flat columns at a time, since a field may have millions."""

    emulator: Emulator
    numbers: Indices  # by which the user knows the runs
    fair: int  # how many of the first are a fair sample; the others were kept for being the worst
    predictions: Predictions
    given: Array | None = None  # (n, m): the outputs of test runs
    projected: Array | None = None  # (n, m): their projections, by a model that is only a basis

    @classmethod
    def held_out(cls, emulator: Emulator) -> Self:
        held = emulator.held_out()
        numbers = emulator.attachments.get("example_rows", held.numbers)
        return cls(emulator, numbers, held.fair, held.predictions)

    @classmethod
    def tested(
        cls, emulator: Emulator, table: Array, Y: Any, numbers: Any = None, n_jobs: int | None = -1
    ) -> Self:
        flat = emulator.flatten(Y)
        if not 0 < len(flat) == len(table):
            raise ValueError(
                f"The test runs have {len(table)} rows of inputs and {len(flat)} of outputs. "
                "Give as many of each, and at least one."
            )
        numbers = np.arange(len(table)) if numbers is None else np.asarray(numbers)
        projected = emulator.project_flat(table, flat) if emulator.is_basis_only else None
        return cls(emulator, numbers, len(table), emulator.at(table, n_jobs), flat, projected)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def table(self) -> Array:
        """(n, d)."""
        return self.predictions.table

    @property
    def kind(self) -> str:
        return "held-out" if self.given is None else "test"

    @property
    def error_name(self) -> str:
        return f"{self.kind} {'projection ' * self.emulator.is_basis_only}RMSE"

    def true(self, columns: Any) -> Array:
        """(n, k), with NaN for what is missing."""
        if self.given is None:
            return self.predictions.gather(lambda each, own: each.true(own), columns)
        return np.where(np.isfinite(self.given[:, columns]), self.given[:, columns], np.nan)

    def values(self, columns: Any) -> tuple[Array, Array]:
        """The true and the predicted ones. A true angle is given in the turn of its prediction."""
        predicted = (
            self.predictions.values(columns)
            if self.projected is None
            else self.projected[:, columns]
        )
        return self.predictions.nearest(self.true(columns), predicted, columns), predicted

    def blocks(self, quantity: Quantity) -> Iterator[tuple[Indices, Array, Array]]:
        """Some of its columns at a time, with their `values`. A complex number is never split."""
        step = 2 * max(blocks.CACHED_VALUES // len(self), 1)
        for part in blocks.ranges(len(quantity.columns), step):
            yield quantity.columns[part], *self.values(as_range(quantity.columns[part]))

    def magnitudes(self, values: Array) -> Array:
        """Of each real or complex output in a block."""
        is_complex = self.emulator.outputs.is_complex
        return np.hypot(values[:, ::2], values[:, 1::2]) if is_complex else np.abs(values)

    def inside(self, columns: Any, coverage: float) -> Array:
        """(n, k): 1 where the true value is in its interval, 0 where not, and NaN if missing."""
        (true, _), (low, high) = self.values(columns), self.predictions.interval(coverage, columns)
        return np.where(np.isnan(true + low), np.nan, (low <= true) & (true <= high))

    def rmse(self, quantity: Quantity) -> float:
        """Without test runs it is the stated error, not that of the few runs that are kept."""
        if self.given is None:
            return quantity.rms(self.emulator.rmse)
        errors = self.errors[quantity]
        return float(np.sqrt(ratio(errors.squares.sum(), errors.counts.sum())))

    def rmse_by_column(self, quantity: Quantity) -> Array:
        if self.given is None:
            return self.emulator.rmse[quantity.columns]
        squares = (known_mean((a - b) ** 2, axis=0) for _, a, b in self.blocks(quantity))
        rmse: Array = np.sqrt(np.concatenate(list(squares)))
        return rmse

    def relative_rmse(self, quantity: Quantity) -> float:
        """As a share of the spread; 0 for a constant, and NaN if no run has the quantity."""
        size = spread(self.emulator, quantity)
        return self.rmse(quantity) / size if size else 0.0

    @cached_property
    def errors(self) -> dict[Quantity, RunErrors]:
        return {quantity: self._errors(quantity) for quantity in self.emulator.outputs.quantities}

    @cached_property
    def relative_errors(self) -> Array:
        """(n,): each run's RMS error over the spread, in the quantity where that is largest."""
        squares = [
            ratio(e.squares, e.counts * self._spreads[q] ** 2) for q, e in self.errors.items()
        ]
        errors: Array = np.sqrt(np.fmax.reduce(squares))
        return errors

    @property
    def fair_errors(self) -> Array:
        """The `relative_errors` of the fair sample's runs that have any outputs."""
        errors = self.relative_errors[: self.fair]
        return errors[~np.isnan(errors)]

    def inputs_by_contrast(self) -> Indices:
        """First those whose fifths differ most in their mean error."""
        excess = np.nan_to_num(self.relative_errors - known_mean(self.relative_errors))
        fifths = np.argsort(np.argsort(self.table, 0), 0) * 5 // len(self)
        contrast = sum((excess @ (fifths == fifth)) ** 2 for fifth in range(5))
        codec = self.emulator.inputs
        return np.argsort(-contrast * (codec.high > codec.low), kind="stable")

    def worst(self, count: int) -> Indices:
        """The runs of largest `relative_errors`."""
        order = np.argsort(-self.relative_errors, kind="stable")[:count]
        return order[~np.isnan(self.relative_errors[order])]

    def worst_field(self, quantity: Quantity) -> tuple[int, Array, Array]:
        """The run in which it is worst, and its true and predicted values there."""
        errors = self.errors[quantity]
        run = int(np.nan_to_num(ratio(errors.squares, errors.counts), nan=-1).argmax())
        flat = (None if each is None else each[[run]] for each in (self.given, self.projected))
        alone = Comparison(
            self.emulator, self.numbers[[run]], 1, self.predictions.take(np.array([run])), *flat
        )
        true, predicted = alone.values(as_range(quantity.columns))
        return run, true[0], predicted[0]

    def largest_miss(self, run: int) -> tuple[Quantity, int]:
        """The quantity and the flat column that a run misses most, as a share of the spread."""
        varying = (q for q, e in self.errors.items() if self._spreads[q] and e.counts[run])
        quantity = max(varying, key=lambda q: self.errors[q].largest[run] / self._spreads[q])
        return quantity, int(self.errors[quantity].columns[run])

    @property
    def outside(self) -> Mask:
        """(n,): beyond the training range, by more than a new draw of the same inputs would be."""
        return self.emulator.inputs.outside(self.table) > OUTSIDE

    @property
    def untested(self) -> Mask:
        """(n,): within the training range, but unlike the runs that had the same outputs."""
        unlike = np.zeros(len(self), bool)
        for each in self.emulator.submodels:
            is_known = ~np.isnan(self.true(each.columns[:: len(each.columns) // 64 + 1])).all(
                axis=1
            )
            unlike |= is_known & each.validation.untested(self.table)
        return unlike & ~self.outside

    @property
    def repeats(self) -> int:
        """How many runs have the inputs of one of the few hundred training rows that are kept."""
        kept = np.vstack([each.validation.examples.table for each in self.emulator.submodels])
        return int(np.isin(hash_rows(self.table), hash_rows(kept)).sum())

    @cached_property
    def _spreads(self) -> dict[Quantity, float]:
        return {quantity: spread(self.emulator, quantity) for quantity in self.errors}

    def _errors(self, quantity: Quantity) -> RunErrors:
        rows = np.arange(len(self))
        counts, squares, largest = np.zeros((3, len(self)))
        worst = np.full(len(self), quantity.columns[0])
        for columns, true, predicted in self.blocks(quantity):
            errors = predicted - true
            sizes = self.magnitudes(errors)
            missing = np.isnan(sizes)
            sizes[missing] = 0
            counts += sizes.shape[1] - np.count_nonzero(missing, axis=1)
            squares += np.vecdot(sizes, sizes)
            places = sizes.argmax(axis=1)
            is_new = sizes[rows, places] > largest
            largest[is_new] = sizes[rows, places][is_new]
            if self.emulator.outputs.is_complex:  # the part that is further off
                places = 2 * places + np.abs(errors.reshape(len(rows), -1, 2)[rows, places]).argmax(
                    1
                )
            worst[is_new] = columns[places[is_new]]
        return RunErrors(counts, squares, largest, worst)


def ratio(numerator: Any, denominator: Any) -> Array:
    """NaN where the denominator is 0."""
    quotient: Array = numerator / np.where(denominator > 0, denominator, np.nan)
    return quotient


def known_mean(values: Array, axis: int | None = None) -> Array:
    """`np.nanmean`, without its warning where all are missing."""
    return ratio(np.nansum(values, axis), np.sum(~np.isnan(values), axis))

"""Predictions beside true runs: those held out in the fit, or the user's test runs."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, final

import attrs
import numpy as np

from surrogate.analysis.counterparts import counterpart, nearest_columns
from surrogate.analysis.quantities import SAMPLED_COLUMNS, spread
from surrogate.core.arrays import Array, Indices, Mask
from surrogate.emulator import Emulator
from surrogate.emulator.own_runs import has_own_points, held_out_runs
from surrogate.emulator.pointwise import Pointwise
from surrogate.emulator.predictions import Predictions
from surrogate.encoding.hashing import hash_rows
from surrogate.encoding.modes import ALL
from surrogate.encoding.outputs import Quantity
from surrogate.encoding.snapshots import as_range
from surrogate.files.fields import saved_mesh
from surrogate.runtime import blocks
from surrogate.validation.validation import OUTSIDE


class RunErrors(NamedTuple):
    """Of one quantity in each of n runs, over the values that are not missing."""

    counts: Array  # (n,): of those values
    squares: Array  # (n,): Σ |error|²
    largest: Array  # (n,): max |error|


@final
@attrs.frozen(eq=False)
class Comparison:
    """Outputs are decoded for a few flat columns at a time, since a field may have millions."""

    emulator: Emulator
    numbers: Indices  # by which the user knows the runs
    fair: int  # how many of the first are a fair sample; the others were kept for being the worst
    predictions: Predictions
    given: Array | None = None  # (n, m): the outputs of test runs
    predicted: Array | None = None  # (n, m), if not the `predictions`' values, as for a basis
    singles: Sequence["Comparison"] = ()  # each run alone, if it has points of its own
    is_test: bool = False
    mesh: Any = None  # on which the emulator's fields sit

    @classmethod
    def held_out(cls, emulator: Emulator) -> Self:
        held = emulator.held_out()
        numbers = emulator.attachments.get("example_rows", held.numbers)
        if not has_own_points(emulator):
            return cls(emulator, numbers, held.fair, held.predictions, mesh=saved_mesh(emulator))
        singles = [
            cls(there, np.array([number]), 1, run.predictions, run.true())
            for number, (there, run) in zip(numbers, held_out_runs(emulator), strict=True)
        ]
        return attrs.evolve(cls.joined(emulator, singles), fair=held.fair)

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
        predictions = emulator.at(table, n_jobs)
        return cls(emulator, numbers, len(table), predictions, flat, projected, is_test=True)

    @classmethod
    def joined(cls, emulator: Emulator, singles: Sequence["Comparison"]) -> Self:
        """Of runs on points of their own. Errors count all of those, and plots get the nearest."""
        singles = [attrs.evolve(each, predicted=each.values(ALL)[1]) for each in singles]
        pairs = (
            np.array(each.values(ALL))[..., nearest_columns(emulator, each.emulator)]
            for each in singles
        )
        true, predicted = np.concatenate(list(pairs), axis=1)
        numbers = np.concatenate([each.numbers for each in singles])
        predictions = emulator.at(np.vstack([each.table for each in singles]))
        is_test = singles[0].is_test
        return cls(emulator, numbers, len(singles), predictions, true, predicted, singles, is_test)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def table(self) -> Array:
        """(n, d)."""
        return self.predictions.table

    @property
    def kind(self) -> str:
        return "test" if self.is_test else "held-out"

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
        given = self.predicted
        predicted = self.predictions.values(columns) if given is None else given[:, columns]
        return self.predictions.nearest(self.true(columns), predicted, columns), predicted

    def bounds(self, coverage: float, columns: Any) -> tuple[Array, Array]:
        """Of the intervals. Those of a few columns are remembered, since several plots ask."""
        if isinstance(columns, slice) or len(columns) > SAMPLED_COLUMNS:
            return self.predictions.interval(coverage, columns)
        if (key := (coverage, columns.tobytes())) not in self._bounds:
            found = []
            for each, places in zip(self.singles, self._nearest_columns, strict=True):
                own, inverse = np.unique(places[columns], return_inverse=True)
                found.append(np.array(each.predictions.interval(coverage, own))[..., inverse])
            self._bounds[key] = np.hstack(
                found or [np.array(self.predictions.interval(coverage, columns))]
            )
        low, high = self._bounds[key]
        return low, high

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
        (true, _), (low, high) = self.values(columns), self.bounds(coverage, columns)
        return np.where(np.isnan(true + low), np.nan, (low <= true) & (true <= high))

    def rmse(self, quantity: Quantity) -> float:
        """Without test runs it is the stated error, not that of the few runs that are kept."""
        if not self.is_test:
            return quantity.rms(self.emulator.rmse)
        errors = self.errors[quantity]
        return float(np.sqrt(ratio(errors.squares.sum(), errors.counts.sum())))

    def rmse_by_column(self, quantity: Quantity) -> Array:
        if not self.is_test:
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
            ratio(e.squares, e.counts * self.deviations[q] ** 2) for q, e in self.errors.items()
        ]
        errors: Array = np.sqrt(np.fmax.reduce(squares))
        return errors

    @property
    def fair_errors(self) -> Array:
        """The `relative_errors` of the fair sample's runs that have any outputs.

        A pointwise field is held out in only some runs, and the others would look too good.
        """
        errors = self.relative_errors[: self.fair].copy()
        for each in () if self.is_test else self.emulator.submodels:
            if isinstance(each, Pointwise):
                numbers = self.emulator.held_out().numbers[: self.fair]
                if np.any(
                    is_held := np.isin(numbers, each.validation.examples.numbers) & (errors >= 0)
                ):
                    errors[~is_held] = np.nan
        return errors[~np.isnan(errors)]

    def alone(self, run: int) -> "Comparison":
        """One run, with the model on its points."""
        if self.singles:
            return self.singles[run]
        rows = np.array([run])
        flat = (None if each is None else each[rows] for each in (self.given, self.predicted))
        given, predicted, predictions = *flat, self.predictions.take(rows)
        return attrs.evolve(
            self,
            numbers=self.numbers[rows],
            fair=1,
            predictions=predictions,
            given=given,
            predicted=predicted,
        )

    @property
    def outside(self) -> Mask:
        """(n,): beyond the training range, by more than a new draw of the same inputs would be."""
        return self.emulator.inputs.outside(self.table) > OUTSIDE

    @property
    def untested(self) -> Mask:
        """(n,): within the training range, but unlike the runs that had the same outputs."""
        unlike = np.zeros(len(self), bool)
        for each in self.emulator.submodels:
            some = each.columns[:: len(each.columns) // 64 + 1]
            is_known = ~np.isnan(self.true(some)).all(axis=1)
            unlike |= is_known & each.validation.untested(self.table)
        return unlike & ~self.outside

    @property
    def repeats(self) -> int:
        """How many runs have the inputs of one of the few hundred training rows that are kept."""
        kept = np.vstack([each.validation.examples.table for each in self.emulator.submodels])
        return int(np.isin(hash_rows(self.table), hash_rows(kept)).sum())

    @cached_property
    def deviations(self) -> dict[Quantity, float]:
        """The standard deviation of each quantity."""
        return {quantity: spread(self.emulator, quantity) for quantity in self.errors}

    @cached_property
    def _bounds(self) -> dict[tuple[float, bytes], Array]:
        return {}

    @cached_property
    def _nearest_columns(self) -> list[Indices]:
        return [nearest_columns(self.emulator, each.emulator) for each in self.singles]

    def _errors(self, quantity: Quantity) -> RunErrors:
        if self.singles:
            own = (
                e._errors(counterpart(self.emulator, e.emulator, quantity)) for e in self.singles
            )
            return RunErrors(*np.hstack(list(own)))
        counts, squares, largest = np.zeros((3, len(self)))
        for _, true, predicted in self.blocks(quantity):
            sizes = self.magnitudes(predicted - true)
            missing = np.isnan(sizes)
            sizes[missing] = 0
            counts += sizes.shape[1] - np.count_nonzero(missing, axis=1)
            squares += np.vecdot(sizes, sizes)
            largest = np.maximum(largest, sizes.max(axis=1))
        return RunErrors(counts, squares, largest)


def ratio(numerator: Any, denominator: Any) -> Array:
    """NaN where the denominator is 0."""
    quotient: Array = numerator / np.where(denominator > 0, denominator, np.nan)
    return quotient


def known_mean(values: Array, axis: int | None = None) -> Array:
    """`np.nanmean`, without its warning where all are missing."""
    return ratio(np.nansum(values, axis), np.sum(~np.isnan(values), axis))

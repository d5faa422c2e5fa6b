"""All submodels at the same rows, as flat outputs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.emulator.part import Evaluated, Factors
from surrogate.encoding.modes import ALL
from surrogate.encoding.snapshots import as_range
from surrogate.runtime import blocks


@final
@attrs.frozen(eq=False)
class Predictions:
    """Predictions that are decoded when asked for, so that a wide field can be read in parts.

    `columns` is a slice of a flat row, or rising places in it. What no model predicts is NaN.
    """

    table: Array  # (n, d)
    size: int  # of a flat row
    evaluations: Sequence[Evaluated]
    rows: Sequence[Any]  # for each evaluation, its own among the n

    def values(self, columns: Any = ALL) -> Array:
        """(n, k)."""
        if len(self.evaluations) == 1 and self.rows[0] is ALL:  # a wide field is not copied
            (only,), wanted = self.evaluations, self._wanted(columns)
            if np.array_equal(wanted, only.submodel.columns):
                return only.values(slice(0, len(wanted)))
        return self.gather(lambda each, own: each.values(own), columns)

    def interval(self, coverage: float, columns: Any = ALL) -> tuple[Array, Array]:
        """The lower and the upper bounds, each (n, k); NaN for outputs that have too few runs."""
        vouching = self.vouching(coverage)
        bounds = np.full((2, len(self.table), len(self._wanted(columns))), np.nan)
        for evaluation, rows, places, own in vouching._pieces(columns):
            for bound, values in zip(bounds, evaluation.interval(coverage, own), strict=True):
                bound[_grid(rows, places)] = values
        return bounds[0], bounds[1]

    def sample(
        self, count: int, seed: int, columns: Any = ALL, coverage: float | None = None
    ) -> Array:
        """(count, n, k): joint draws."""
        wanted = self._wanted(columns)
        shared = ((each, *_shared(wanted, each.submodel.columns)) for each in self.evaluations)
        parts = (
            (as_range(places), each.sample(count, seed, as_range(own), coverage))
            for each, places, own in shared
            if len(places)
        )
        return side_by_side(parts, len(wanted))

    def vouching(self, coverage: float) -> Self:
        """With only the submodels that have enough runs for this coverage. Raises if none has."""
        calibrations = [each.submodel.validation.calibration for each in self.evaluations]
        max(calibrations, key=lambda each: each.highest_coverage).check_coverage(coverage)
        kept = [coverage <= each.highest_coverage + 1e-12 for each in calibrations]
        evaluations, rows = (list(compress(each, kept)) for each in (self.evaluations, self.rows))
        return attrs.evolve(self, evaluations=evaluations, rows=rows)

    def gather(self, function: Callable[[Evaluated, Any], Array], columns: Any = ALL) -> Array:
        """(n, k), from `function(evaluation, its own columns)`."""
        values = np.full((len(self.table), len(self._wanted(columns))), np.nan)
        for evaluation, rows, places, own in self._pieces(columns):
            values[_grid(rows, places)] = function(evaluation, own)
        return values

    def take(self, rows: Indices) -> Self:
        """Some of its rows, which are distinct."""
        places, taken, own_rows = np.full(len(self.table), -1), [], []
        places[rows] = np.arange(len(rows))
        for evaluation, own in zip(self.evaluations, self.rows, strict=True):
            if len(kept := np.flatnonzero(places[own] >= 0)):
                kept = kept[np.argsort(places[own][kept])]
                taken.append(evaluation.take(kept))
                own_rows.append(ALL if len(kept) == len(rows) else places[own][kept])
        return type(self)(self.table[rows], self.size, taken, own_rows)

    def nearest(self, values: Array, reference: Array, columns: Any = ALL) -> Array:
        """`values`, (n, k), with angles turned in place to within half a period of `reference`."""
        for evaluation, _, places, _ in self._pieces(columns):
            if (value_map := evaluation.submodel.decoder.value_map) is not None:
                gaps = reference[:, places] - values[:, places]
                values[:, places] += gaps - value_map.shortest(gaps)
        return values

    def mean_products(self, factors: Factors, *others: Self, columns: Any = ALL) -> Array:
        """(p, k): `Evaluated.mean_products`, with other predictions of as many rows."""
        wanted, none = self._wanted(columns), np.zeros((1, 0))
        count = len(list(factors(*[none] * (1 + len(others)))))
        products = np.full((count, len(wanted)), np.nan)
        for own, *rest in zip(self.evaluations, *(e.evaluations for e in others), strict=True):
            places, mine = _shared(wanted, own.submodel.columns)
            if len(places):
                products[:, places] = own.mean_products(factors, *rest, columns=as_range(mine))
        return products

    def per_output(self, statistic: Callable[[Evaluated], Array]) -> Array:
        """(..., m), from a statistic (..., its own m) of each evaluation."""
        parts = ((each.submodel.place, statistic(each)) for each in self.evaluations)
        return side_by_side(parts, self.size)

    def column_blocks(self) -> list[slice]:
        """Ranges of a flat row, whose values fit in memory."""
        return blocks.ranges(self.size, blocks.BLOCK_VALUES // max(len(self.table), 1))

    def _wanted(self, columns: Any) -> Indices:
        return np.arange(*columns.indices(self.size)) if isinstance(columns, slice) else columns

    def _pieces(self, columns: Any) -> Iterator[tuple[Evaluated, Any, Any, Any]]:
        """In bounded blocks: an evaluation, its rows, places among the `columns`, and its own."""
        wanted = self._wanted(columns)
        for evaluation, rows in zip(self.evaluations, self.rows, strict=True):
            places, own = _shared(wanted, evaluation.submodel.columns)
            for part in blocks.ranges(len(places), blocks.BLOCK_VALUES // max(len(self.table), 1)):
                yield evaluation, rows, as_range(places[part]), as_range(own[part])


def _shared(wanted: Indices, offered: Indices) -> tuple[Indices, Indices]:
    """The places in each of the columns that both have."""
    has_gaps = offered[-1] - offered[0] >= len(offered)
    own = np.searchsorted(offered, wanted) if has_gaps else wanted - offered[0]
    own = own.clip(0, len(offered) - 1)
    places = np.flatnonzero(offered[own] == wanted)
    return places, own[places]


def side_by_side(parts: Iterator[tuple[Any, Array]], size: int) -> Array:
    """(..., m), from places in a flat row with their values."""
    place, first = next(parts)
    if first.shape[-1] == size:
        return first
    flat = np.full((*first.shape[:-1], size), np.nan, like=first)
    for where, values in chain([(place, first)], parts):
        flat[..., where] = values
    return flat


def _grid(rows: Any, columns: Any) -> Any:
    is_sliced = isinstance(rows, slice) or isinstance(columns, slice)
    return (rows, columns) if is_sliced else np.ix_(rows, columns)


@final
@attrs.frozen(eq=False)
class HeldOut:
    """The training rows that a model keeps, each predicted without its own run."""

    numbers: Indices  # in the user's arrays
    fair: int  # how many of the first are a fair sample; the others were kept for being the worst
    predictions: Predictions

    def of_run(self, number: int) -> Self:
        rows = np.flatnonzero(self.numbers == number)
        return type(self)(self.numbers[rows], len(rows), self.predictions.take(rows))

    def true(self, columns: Any = ALL) -> Array:
        """(n, k): their outputs, with gaps within a field filled in."""
        return self.predictions.gather(lambda each, own: each.true(own), columns)

"""An output that is a formula of fitted ones, with intervals from their joint draws."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, distinct
from surrogate.core.fitted import Description
from surrogate.core.tracing import is_traced
from surrogate.emulator.definitions import Definition, reader
from surrogate.emulator.formulas import Extreme, Formula, Jet, Reader
from surrogate.emulator.part import Evaluated, Part
from surrogate.emulator.predictions import Predictions, side_by_side
from surrogate.encoding.modes import ALL
from surrogate.encoding.outputs import flat_columns
from surrogate.runtime import blocks

DRAWS_IN_TAILS = 20  # beyond the two ends of an interval
DRAWS = 100, 4000  # the fewest and the most
COLUMNS_AT_ONCE = 2048
CONTENDERS = 128  # for a peak


@final
@attrs.frozen(eq=False)
class Derived(Part):
    """Its `decoder` predicts nothing. Its `validation` is its sources', with errors of its own."""

    definition: Definition
    formula: Formula
    sources: tuple[Part, ...]
    is_complex: bool  # does each output have two flat columns?
    lacks_mesh: str | None  # the field that it is taken over, if each run had points of its own

    @cached_property
    def cost(self) -> int:
        """As if each value were worked out from its sources anew."""
        needed = len(self.formula.needs(self.formula.places))
        return max(needed * max(1, *(each.cost for each in self.sources)) // len(self.columns), 1)

    @cached_property
    def needed(self) -> Indices:
        """The flat columns of its sources that it takes."""
        return self.needed_for(self.formula.places)

    def needed_for(self, places: Indices) -> Indices:
        """Those that some of its values take, rising."""
        return flat_columns(distinct(self.formula.needs(places)), self.is_complex)

    @cached_property
    def is_wide_peak(self) -> bool:
        """Is it worth narrowing down to its contenders? Not if that has been done."""
        formula = self.formula
        return (
            isinstance(formula, Extreme)
            and any(len(own) > 2 * CONTENDERS for _, own in formula.arguments)
            and len(formula.needs(formula.places)) > 8 * CONTENDERS
        )

    @property
    def formula_text(self) -> str:
        return self.definition if isinstance(self.definition, str) else "a function in Python"

    def at(self, table: Array, n_jobs: int | None = -1) -> "Derivation":
        return self.on([each.at(table, n_jobs) for each in self.sources])

    def after(self, earlier: dict[int, Evaluated], table: Array, n_jobs: int | None) -> Evaluated:
        if all(id(each) in earlier for each in self.sources):
            return self.on([earlier[id(each)] for each in self.sources])
        return self.at(table, n_jobs)

    def on(self, evaluations: list[Evaluated], is_held_out: bool = False) -> "Derivation":
        size = max(int(each.columns[-1]) for each in self.sources) + 1
        source = Predictions(evaluations[0].table, size, evaluations, [ALL] * len(evaluations))
        return Derivation(self, source.table, source, is_held_out)

    def held_out(self) -> "Derivation":
        evaluations = []
        for each in self.sources:
            order = np.argsort(numbers := each.validation.examples.numbers)
            rows = order[np.searchsorted(numbers, self.validation.examples.numbers, sorter=order)]
            evaluations.append(each.held_out().take(rows))
        return self.on(evaluations, is_held_out=True)

    def predict(self, table: Array, n_jobs: int | None = -1) -> Array:
        if not is_traced(table):
            return self.at(table, n_jobs).values()
        size = max(int(each.columns[-1]) for each in self.sources) + 1
        flat = side_by_side(((each.place, each.predict(table)) for each in self.sources), size)
        parts = flat.reshape(-1, 1 + self.is_complex).T
        return self.formula.apply(reader(parts), self.formula.places).mT.reshape(1, -1)

    def gradient(self, table: Array, n_jobs: int | None = -1) -> Array:
        def jets(source: Predictions, columns: Indices) -> Jet:
            slopes = source.per_output(lambda each: each.submodel.gradient(source.table, n_jobs))
            return np.concatenate([source.values(columns)[None], slopes[..., columns]])

        return self.at(table, n_jobs).derive(jets, ALL, 1 + table.shape[1])[1:]

    def describe(self) -> Description:
        return {"kind": "derived", "lines": [f"Derived: {self.formula_text}"], "parts": []}

    def check(self) -> None:
        """Files hold only its definition."""

    def reader(self, jet: Jet, given: Indices) -> Reader:
        """Of a `jet` of the rising flat columns that are `given`."""
        outputs = np.ascontiguousarray(jet).view(complex) if self.is_complex else jet
        numbers = given[::2] // 2 if self.is_complex else given

        def read(wanted: Indices) -> Jet:
            is_all = np.array_equal(wanted, numbers)
            return outputs if is_all else outputs[..., np.searchsorted(numbers, wanted)]

        return read

    def of_flat(self, jet: Jet, given: Indices, places: Indices) -> Jet:
        """Its flat columns at some `places`, from the same."""
        result = self.formula.apply(self.reader(jet, given), places)
        if self.is_complex:
            return np.ascontiguousarray(result, complex).view(float)
        if np.iscomplexobj(result):
            raise ValueError(f"{self.name} is complex, but the fitted outputs are real.")
        return result


@final
@attrs.frozen(eq=False)
class Derivation(Evaluated):
    submodel: Derived
    table: Array
    source: Predictions
    is_held_out: bool

    def values(self, columns: Any = ALL) -> Array:
        """A number is always remembered, since it may take a whole field to find."""
        if self.submodel.formula.shape:
            return self.remembered(self._values, columns)
        return self._number[:, columns].copy()

    def true(self, columns: Any = ALL) -> Array:
        def jets(source: Predictions, needed: Indices) -> Jet:
            return source.gather(lambda each, own: each.true(own), needed)[None]

        return np.asarray(self.derive(jets, columns)[0])

    def interval(self, coverage: float, columns: Any = ALL) -> tuple[Array, Array]:
        """From quantiles of its draws."""
        count = int(np.clip(math.ceil(DRAWS_IN_TAILS / (1 - coverage) - 1e-9), *DRAWS))
        ranks = np.rint((count + 1) * (1 + np.array([-coverage, 0, coverage])) / 2 - 1).astype(int)
        values, own = self.values(columns), np.arange(len(self.submodel.columns))[columns]
        bounds = np.empty((2, *values.shape))
        for rows, some in self._blocks(count * min(len(own), COLUMNS_AT_ONCE)):
            for part in blocks.ranges(len(own), COLUMNS_AT_ONCE):
                draws = np.sort(some.sample(count, 0, own[part], coverage), axis=0)
                bounds[:, rows, part] = _around(values[rows, part], draws, ranks.clip(0, count - 1))
        return bounds[0], bounds[1]

    def sample(
        self, count: int, seed: int, columns: Any = ALL, coverage: float | None = None
    ) -> Array:
        """Of the very draws that its sources give for this seed."""

        def jets(source: Predictions, needed: Indices) -> Jet:
            return source.sample(count, seed, needed, coverage).reshape(1, -1, len(needed))

        return self.derive(jets, columns, count)

    def take(self, rows: Indices) -> "Derivation":
        return self.submodel.on([e.take(rows) for e in self.source.evaluations], self.is_held_out)

    def differs_from(self, other: Self) -> bool:
        pairs = zip(self.source.evaluations, other.source.evaluations, strict=True)
        return any(own.differs_from(theirs) for own, theirs in pairs)

    def derive(
        self, jets: Callable[[Predictions, Indices], Jet], columns: Any, depth: int = 1
    ) -> Array:
        """(depth, n, k), from the `jets` of the source's columns, for a few rows at a time."""
        part, count = self.submodel, len(self.table)
        if part.lacks_mesh and not self.is_held_out:
            raise ValueError(
                f"{part.name} is taken over the points of {part.lacks_mesh}, and each run had its "
                "own, so it needs a mesh of the new shape. Give points=nodes, or --mesh new.vtu."
            )
        outputs, halves = np.divmod(np.arange(len(part.columns))[columns], 1 + part.is_complex)
        places, inverse = np.unique(outputs, return_inverse=True)
        is_whole = len(places) == math.prod(part.formula.shape)
        needed = part.needed if is_whole else part.needed_for(places)
        result = np.empty((depth, count, len(outputs)))
        if not result.size:
            return result
        chunks = blocks.ranges(count, 2 * blocks.BLOCK_VALUES // (depth * len(needed)))
        for rows in chunks:
            source = (self if len(chunks) == 1 else self.take(np.arange(count)[rows])).source
            flat = part.of_flat(jets(source, needed), needed, places)
            flat = flat[..., inverse * (1 + part.is_complex) + halves]
            result[:, rows] = flat.reshape(depth, -1, len(outputs))
        return result

    def _blocks(self, width: int) -> Iterator[tuple[slice, "Derivation"]]:
        """A few rows at a time. The peak of a wide field is drawn only where it can lie."""
        numbers, is_wide = np.arange(len(self.table)), self.submodel.is_wide_peak
        step = 1 if is_wide else blocks.BLOCK_VALUES // max(width, 1)
        for rows in blocks.ranges(len(numbers), step):
            some = self if step >= len(numbers) else self.take(numbers[rows])
            yield rows, attrs.evolve(some, submodel=some.near_its_peak()) if is_wide else some

    def near_its_peak(self) -> Derived:
        """Its part, with a peak that is sought only where it lies in these rows, or nearly does."""
        part, formula = self.submodel, self.submodel.formula
        assert isinstance(formula, Extreme)
        read = part.reader(self.source.values(part.needed)[None], part.needed)
        return attrs.evolve(part, formula=formula.near(read, CONTENDERS))

    @cached_property
    def _number(self) -> Array:
        return self._values(ALL)

    def _values(self, columns: Any) -> Array:
        return np.asarray(self.derive(lambda s, needed: s.values(needed)[None], columns)[0])


def _around(values: Array, draws: Array, ranks: Indices) -> tuple[Array, Array]:
    """The outer quantiles of sorted draws, each at least as far from `values` as from the median.

    Noise lengthens a vector, so nearly all draws of a norm or a peak may lie above the prediction,
    though the truth need not. A sign that the prediction and all draws share is kept.
    """
    low, median, high = draws[ranks]
    bias = median - values
    floor = np.where(np.minimum(draws[0], values) >= 0, 0, -np.inf)
    ceiling = np.where(np.maximum(draws[-1], values) <= 0, 0, np.inf)
    low, high = np.minimum(low - np.maximum(bias, 0), values), high - np.minimum(bias, 0)
    return np.maximum(low, floor), np.minimum(np.maximum(high, values), ceiling)

"""From the user's rows to `Samples`: merged, shuffled, dealt into folds, and bounded in memory.

Everything is decided by hashes of the values, so row order, chunking and copies change nothing.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.core.context import Context
from surrogate.core.samples import FOLDS, Layout, Samples
from surrogate.encoding.hashing import Keys, hash_rows
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.repeats import label_runs
from surrogate.encoding.selection import Block, Source, read_weights, select
from surrogate.encoding.snapshots import count_outputs
from surrogate.runtime import blocks
from surrogate.runtime.executor import Executor

MOST_ROWS = 1 << 17
LEAST_ROWS = 1 << 12
MOST_VALUES = 1 << 25
HEAVIEST = 5  # times the 90th percentile of the weights
GRID = 1 << 24  # x is rounded to it, so that a change of units keeps the order


@final
@attrs.frozen(eq=False)
class Rows:
    """The distinct rows that are held in memory, in their shuffled order."""

    source: Source
    numbers: Indices  # in the user's arrays
    table: Array
    x: Array
    weights: Array  # summed over copies
    folds: Indices
    runs: Indices
    last_key: int | None  # rows with greater keys overflow; None if no row does
    digest: int  # of all rows if some overflow, else 0

    @classmethod
    def select(cls, source: Source, executor: Executor) -> Self:
        count = source.table.shape[0]
        width = len(source.inputs.origin) + count_outputs(source.outputs)
        limit = min(max(MOST_VALUES // width, LEAST_ROWS), MOST_ROWS)
        if count <= limit:
            weights = read_weights(source.weights, count)
            numbers: Indices = np.flatnonzero(weights)
            table, keys = _read(source, numbers)
            order = np.argsort(keys)
            if np.diff(keys[order]).all():  # no copies, so the outputs need not be read
                return cls._arrange(source, order, numbers, table, weights[numbers], None, 0)

        chosen = select(source, limit, executor)
        by_number = np.argsort(chosen.numbers)
        numbers, weights = chosen.numbers[by_number], chosen.weights[by_number]
        table, keys = _read(source, numbers)
        order = np.argsort(keys)
        if not np.diff(keys[order]).all():
            order = np.lexsort([by_number, keys])  # equal inputs go by the key of the whole row
        overflow = (None, 0) if chosen.complete else (int(chosen.keys[-1]), chosen.digest)
        return cls._arrange(source, order, numbers, table, weights, *overflow)

    @classmethod
    def _arrange(
        cls,
        source: Source,
        order: Indices,
        numbers: Indices,
        table: Array,
        weights: Array,
        last_key: int | None,
        digest: int,
    ) -> Self:
        numbers, table = numbers[order], table.take(order, axis=0)
        x = source.inputs.encode(table)
        given = None if source.runs is None else source.runs[numbers]
        runs = label_runs(x, given)
        folds: Indices = runs % FOLDS
        if last_key is not None:
            folds = _hashed_folds(source.inputs, table, given)
            if runs.max() + 1 < len(runs):
                folds = folds[np.unique(runs, return_index=True)[1]][runs]
        return cls(source, numbers, table, x, weights[order], folds, runs, last_key, digest)

    def __len__(self) -> int:
        return len(self.numbers)

    def subset(self, kept: Mask) -> tuple[Self, Indices]:
        """Some rows as if the user had given only those, and where each stands among these."""
        places: Indices = np.flatnonzero(kept)
        if kept.all():
            return self, places
        source, table = self.source, self.table[places]
        if self.last_key is None:
            inputs = attrs.evolve(source.inputs, low=table.min(axis=0), high=table.max(axis=0))
            source = attrs.evolve(source, inputs=inputs)
        order = np.argsort(_places(source.inputs, table), kind="stable")
        arrays = self.numbers[places], table, self.weights[places]
        return self._arrange(source, order, *arrays, self.last_key, self.digest), places[order]

    def boxed(self, inputs: InputCodec) -> Self:
        """The same rows, with x on another box."""
        source = attrs.evolve(self.source, inputs=inputs)
        return attrs.evolve(self, source=source, x=inputs.encode(self.table))

    def with_gradients(self, flat: Array) -> Self:
        return attrs.evolve(self, source=attrs.evolve(self.source, gradients=flat))

    def winsorized(self) -> Self:
        """With no weight far above most others: copies of a run do not average out its noise."""
        ceiling = HEAVIEST * np.quantile(self.weights, 0.9, method="lower")
        return attrs.evolve(self, weights=np.minimum(self.weights, ceiling))

    def in_memory(self) -> Self:
        return attrs.evolve(self, last_key=None)

    def samples(
        self, y: Array, encode: Callable[[Array], Array], outputs: int, left_out: float = 0.0
    ) -> Samples:
        """These rows with their encoded outputs `y`.

        The overflow's will go through `encode`, which may give NaN for a row to leave out.
        """
        inputs, unit = self.source.inputs, float(self.weights.mean())
        heaviest = float(self.weights.max()) / unit
        layout = Layout(inputs.origin, inputs.span, outputs, left_out)
        overflow = None
        if self.last_key is not None:
            reader = _OverflowReader(inputs, encode, layout, self.last_key, unit, heaviest)
            overflow = _Overflow(self.source, reader)
        return Samples(self.x, y, self.weights / unit, self.folds, self.runs, layout, overflow)


def _read(source: Source, numbers: Indices) -> tuple[Array, Keys]:
    table = np.asarray(blocks.window(source.table, numbers), dtype=float)
    return table, _places(source.inputs, table)


def _hashed_folds(inputs: InputCodec, table: Array, runs: Indices | None) -> Indices:
    """Folds that need no look at other rows. They are even only for many rows."""
    if runs is not None:
        return runs % FOLDS
    return (_places(inputs, table) % FOLDS).astype(np.intp)


def _places(inputs: InputCodec, table: Array) -> Keys:
    """A key for the inputs of each row that does not depend on their units."""
    gain = np.where([labels is None for labels in inputs.categories], inputs.gain * GRID, 1)
    parts = blocks.ranges(len(table), blocks.CACHED_VALUES // table.shape[1])
    return np.concatenate([hash_rows(np.rint((table[p] - inputs.low) * gain)) for p in parts])


@final
@attrs.frozen(eq=False)
class _OverflowReader:
    """Travels to the workers, so it holds none of the user's arrays."""

    inputs: InputCodec
    encode: Callable[[Array], Array]
    layout: Layout
    last_key: int
    unit_weight: float
    heaviest: float

    def __call__(self, function: Callable[[Samples], Array], *part: Any) -> Any:
        block = Block.read(*part)
        kept = np.flatnonzero(block.keys() > self.last_key)
        y = self.encode(block.outputs.take(kept, axis=0))
        if not np.isfinite(y).all():
            usable = np.isfinite(y).all(axis=1)
            kept, y = kept[usable], y[usable]
        if not len(kept):
            return 0.0
        table, weights = block.table.take(kept, axis=0), block.weights[kept] / self.unit_weight
        x = self.inputs.encode(table)
        given = None if block.runs is None else block.runs[kept]
        runs = block.numbers[kept] if given is None else given
        folds = _hashed_folds(self.inputs, table, given)
        return function(Samples(x, y, np.minimum(weights, self.heaviest), folds, runs, self.layout))


@final
@attrs.frozen(eq=False)
class _Overflow:
    source: Source
    reader: _OverflowReader

    def total(self, function: Callable[[Samples], Array], context: Context) -> Array:
        read = partial(self.reader, function)
        total: Array = blocks.fold(read, operator.add, self.source.parts(), context.executor)
        return total

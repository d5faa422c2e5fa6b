"""From the user's rows to `Samples`: merged, shuffled, dealt into folds, and bounded in memory.

Everything is decided by hashes of the values, so row order, chunking and copies change nothing.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.arrays import Array, Indices
from surrogate.context import Context
from surrogate.encoding import blocks
from surrogate.encoding.hashing import Keys, hash_rows, scramble
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.repeats import label_runs
from surrogate.encoding.snapshots import count_outputs, read_snapshots
from surrogate.executor import Executor
from surrogate.samples import FOLDS, Layout, Samples

MOST_ROWS = 1 << 17
LEAST_ROWS = 1 << 12
MOST_VALUES = 1 << 25
HASHED_COLUMNS = 64  # of the outputs: enough to tell two runs of equal inputs apart
GRID = 1 << 24  # x is rounded to it, so that a change of units keeps the order


@final
@attrs.frozen(eq=False)
class Source:
    """The user's arrays, each of which may be in memory, in a file or on Dask's workers."""

    inputs: InputCodec
    table: Any  # (n, d)
    outputs: Any  # (n, ...)
    weights: Any  # (n,) or None
    runs: Indices | None

    def __attrs_post_init__(self) -> None:
        for name, array in (("y", self.outputs), ("runs", self.runs)):
            if array is not None and array.shape[:1] != self.table.shape[:1]:
                raise ValueError(
                    f"X has {self.table.shape[0]} rows, but {name} has shape {array.shape}. "
                    "Give both one row for each run."
                )

    def parts(self, *, all_outputs: bool) -> list[tuple[Any, ...]]:
        """Blocks of rows: their range, inputs, outputs (all, or those hashed), weights and runs."""
        columns = None if all_outputs else _hashed_columns(self.outputs.shape)
        width = count_outputs(self.outputs)
        if columns is not None:
            width //= columns.step
        window = blocks.window
        return [
            (
                *(part, window(self.table, part), window(self.outputs, part, columns)),
                *(window(self.weights, part), window(self.runs, part)),
            )
            for part in blocks.row_ranges(self.table, self.table.shape[1] + width)
        ]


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
    digest: int  # of all rows, the overflow's too

    @classmethod
    def select(cls, source: Source, executor: Executor) -> Self:
        width = len(source.inputs.origin) + min(count_outputs(source.outputs), 2 * LEAST_ROWS)
        limit = min(max(MOST_VALUES // width, LEAST_ROWS), MOST_ROWS)
        parts = source.parts(all_outputs=False)
        pick, merge = partial(_pick, limit), partial(_merge, limit)
        chosen = blocks.fold(pick, merge, parts, executor)

        table = np.asarray(blocks.window(source.table, chosen.numbers), dtype=float)
        x = source.inputs.encode(table)
        order = np.argsort(hash_rows(np.rint(x * GRID)))
        numbers, x = chosen.numbers[order], x.take(order, axis=0)
        given = None if source.runs is None else source.runs[numbers]
        runs = label_runs(x, given)
        if chosen.complete:
            folds = runs % FOLDS
        else:
            folds = _hashed_folds(x, given)[np.unique(runs, return_index=True)[1]][runs]
        last_key = None if chosen.complete else int(chosen.keys[-1])
        table, weights = table.take(order, axis=0), chosen.weights[order]
        return cls(source, numbers, table, x, weights, folds, runs, last_key, chosen.digest)

    def samples(
        self, y: Array, encode: Callable[[Array], Array], outputs: int, left_out: float = 0.0
    ) -> Samples:
        """These rows with their encoded outputs `y`. The overflow's will go through `encode`."""
        inputs, unit = self.source.inputs, float(self.weights.mean())
        layout = Layout(inputs.origin, inputs.span, outputs, left_out)
        overflow = None
        if self.last_key is not None:
            reader = _OverflowReader(inputs, encode, layout, self.last_key, unit)
            overflow = _Overflow(self.source, reader)
        return Samples(self.x, y, self.weights / unit, self.folds, self.runs, layout, overflow)


@final
@attrs.frozen(eq=False)
class _Chosen:
    keys: Keys  # distinct and rising
    numbers: Indices
    weights: Array
    complete: bool
    digest: int


def _hashed_columns(shape: tuple[int, ...]) -> slice | None:
    step = -(-shape[1] // HASHED_COLUMNS) if len(shape) > 1 else 1
    return slice(0, shape[1], step) if step > 1 else None


def _keys(table: Array, outputs: Any) -> Keys:
    y = read_snapshots(outputs)
    return scramble(hash_rows(table) + scramble(hash_rows(y[:, :: y.shape[1] // 512 + 1])))


def _weights(block: Any, count: int) -> Array:
    return np.ones(count) if block is None else np.asarray(block, dtype=float)


def _pick(limit: int, part: slice, table: Any, outputs: Any, weights: Any, _: Any) -> _Chosen:
    keys = _keys(np.asarray(table), outputs)
    weights = _weights(weights, len(keys))
    digest = int(keys @ scramble(np.ascontiguousarray(weights).view(np.uint64)))
    kept = np.flatnonzero(weights > 0)
    return _smallest(limit, keys[kept], kept + part.start, weights[kept], True, digest)


def _merge(limit: int, first: _Chosen, second: _Chosen) -> _Chosen:
    stop = len(second.keys)
    if not first.complete:
        stop = int(np.searchsorted(second.keys, first.keys[-1], side="right"))
    return _smallest(
        limit,
        np.concatenate([first.keys, second.keys[:stop]]),
        np.concatenate([first.numbers, second.numbers[:stop]]),
        np.concatenate([first.weights, second.weights[:stop]]),
        first.complete and second.complete,
        (first.digest + second.digest) % 2**64,
    )


def _smallest(
    limit: int, keys: Keys, numbers: Indices, weights: Array, complete: bool, digest: int
) -> _Chosen:
    """Merge the rows of equal keys, and keep the first `limit` in the order of the keys."""
    order = np.argsort(keys)
    keys, numbers, weights = keys[order], numbers[order], weights[order]
    if (repeated := keys[1:] == keys[:-1]).any():
        starts = np.flatnonzero(np.append(True, ~repeated))
        keys, numbers = keys[starts], np.minimum.reduceat(numbers, starts)
        weights = np.add.reduceat(weights, starts)
    complete = complete and len(keys) <= limit
    return _Chosen(keys[:limit], numbers[:limit], weights[:limit], complete, digest)


def _hashed_folds(x: Array, runs: Indices | None) -> Indices:
    """Folds that need no look at other rows. They are even only for many rows."""
    if runs is not None:
        return runs % FOLDS
    return (hash_rows(np.rint(x * GRID)) % FOLDS).astype(np.intp)


@final
@attrs.frozen(eq=False)
class _OverflowReader:
    """Travels to the workers, so it holds none of the user's arrays."""

    inputs: InputCodec
    encode: Callable[[Array], Array]
    layout: Layout
    last_key: int
    unit_weight: float

    def __call__(self, function: Callable[[Samples], Array], part: slice, *block: Any) -> Any:
        table, outputs = np.asarray(block[0], dtype=float), np.asarray(block[1])
        columns = _hashed_columns(outputs.shape)
        keys = _keys(table, outputs if columns is None else outputs[:, columns])
        weights = _weights(block[2], len(keys))
        kept = np.flatnonzero((keys > self.last_key) & (weights > 0))
        if not len(kept):
            return 0.0
        x = self.inputs.encode(table.take(kept, axis=0))
        y = self.encode(read_snapshots(outputs, range(part.start, part.stop)).take(kept, axis=0))
        given = None if block[3] is None else block[3][kept]
        runs = kept + part.start if given is None else given
        weights = weights[kept] / self.unit_weight
        return function(Samples(x, y, weights, _hashed_folds(x, given), runs, self.layout))


@final
@attrs.frozen(eq=False)
class _Overflow:
    source: Source
    reader: _OverflowReader

    def total(self, function: Callable[[Samples], Array], context: Context) -> Array:
        parts = self.source.parts(all_outputs=True)
        read = partial(self.reader, function)
        total: Array = blocks.fold(read, operator.add, parts, context.executor)
        return total

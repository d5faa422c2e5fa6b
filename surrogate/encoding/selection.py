"""The user's rows, and which of them to hold in memory: those of the smallest hashes, each once."""

from functools import partial
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.encoding.hashing import Keys, hash_rows, scramble
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.snapshots import count_outputs, flat_rows
from surrogate.runtime import blocks
from surrogate.runtime.executor import Executor


def read_weights(given: Any, count: int) -> Array:
    return np.ones(count) if given is None else np.asarray(given, dtype=float)


@final
@attrs.frozen(eq=False)
class Block:
    """Consecutive rows of a `Source`, read into memory, less those of zero weight."""

    numbers: Indices  # in the user's arrays
    table: Array
    outputs: Array  # (n, m)
    weights: Array
    runs: Indices | None

    @classmethod
    def read(cls, part: slice, table: Any, outputs: Any, weights: Any, runs: Any) -> "Block":
        numbers = np.arange(part.start, part.stop)
        weights = read_weights(weights, len(numbers))
        kept: Any = slice(None) if weights.all() else weights > 0
        table, numbers = np.asarray(table, dtype=float)[kept], numbers[kept]
        outputs = flat_rows(np.asarray(outputs)[kept])
        return cls(numbers, table, outputs, weights[kept], None if runs is None else runs[kept])

    def keys(self) -> Keys:
        """Equal for copies of a row."""
        return scramble(hash_rows(self.table) + scramble(hash_rows(self.outputs)))


@final
@attrs.frozen(eq=False)
class Source:
    """The user's arrays, each of which may be in memory, in a file or on Dask's workers."""

    inputs: InputCodec
    table: Any  # (n, d)
    outputs: Any  # (n, ...)
    weights: Any  # (n,) or None
    runs: Indices | None
    gradients: Array | None = None  # (n, m, d), flat and in memory

    def __attrs_post_init__(self) -> None:
        for name, array in (("y", self.outputs), ("runs", self.runs)):
            if array is None:
                continue
            if (array.shape if name == "runs" else array.shape[:1]) != self.table.shape[:1]:
                raise ValueError(
                    f"X has {self.table.shape[0]} rows, but {name} has shape {array.shape}. "
                    "Give both one row for each run."
                )

    def parts(self) -> list[tuple[Any, ...]]:
        """The arguments of `Block.read`, for each block of rows."""
        arrays = (self.table, self.outputs, self.weights, self.runs)
        return blocks.row_parts(arrays, self.table.shape[1] + count_outputs(self.outputs))


@final
@attrs.frozen(eq=False)
class Selection:
    """Distinct rows. Which they are does not depend on order, chunks or copies."""

    keys: Keys  # rising
    numbers: Indices
    weights: Array  # summed over copies
    complete: bool  # no row was left out
    digest: int  # of all rows, those left out too


def select(source: Source, limit: int, executor: Executor) -> Selection:
    """At most `limit` rows, in one pass over all."""
    pick, merge = partial(_pick, limit), partial(_merge, limit)
    selection: Selection = blocks.fold(pick, merge, source.parts(), executor)
    return selection


def _pick(limit: int, *part: Any) -> Selection:
    block = Block.read(*part)
    keys, weights = block.keys(), np.ascontiguousarray(block.weights)
    bits = scramble(weights.view(np.uint64))
    if block.runs is not None:
        bits += scramble(block.runs.astype(np.uint64))
    everything = Selection(keys, block.numbers, weights, True, int(keys @ bits))
    return _smallest(limit, everything, np.argsort(keys))


def _merge(limit: int, first: Selection, second: Selection) -> Selection:
    stop = len(second.keys)
    if not first.complete:
        stop = int(np.searchsorted(second.keys, first.keys[-1], side="right"))
    both = Selection(
        np.concatenate([first.keys, second.keys[:stop]]),
        np.concatenate([first.numbers, second.numbers[:stop]]),
        np.concatenate([first.weights, second.weights[:stop]]),
        first.complete and second.complete,
        (first.digest + second.digest) % 2**64,
    )
    return _smallest(limit, both, np.argsort(both.keys, kind="stable"))  # quick on sorted halves


def _smallest(limit: int, rows: Selection, order: Indices) -> Selection:
    """Merge the rows of equal keys, and keep the first `limit` in the `order` of the keys."""
    keys, numbers, weights = rows.keys[order], rows.numbers[order], rows.weights[order]
    if (repeated := keys[1:] == keys[:-1]).any():
        starts = np.flatnonzero(np.append(True, ~repeated))
        keys, numbers = keys[starts], np.minimum.reduceat(numbers, starts)
        weights = np.add.reduceat(weights, starts)
    complete = rows.complete and len(keys) <= limit
    return Selection(keys[:limit], numbers[:limit], weights[:limit], complete, rows.digest)

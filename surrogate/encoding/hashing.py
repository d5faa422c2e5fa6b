"""A 64-bit hash of each row of an array, the same on every machine."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surrogate.runtime.blocks import CACHED_VALUES, ranges

Keys: TypeAlias = NDArray[np.uint64]


def scramble(bits: Keys) -> Keys:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), less its last round."""
    bits = bits ^ (bits >> np.uint64(30))
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    return bits


def hash_rows(table: NDArray[Any]) -> Keys:
    """(n, d) -> (n,). Equal numbers hash alike, whatever their type or the sign of a zero."""
    width = table.shape[1]
    factors = scramble(scramble(np.arange(1, width + 1, dtype=np.uint64))) | np.uint64(1)
    keys = np.empty(len(table), dtype=np.uint64)
    for part in ranges(len(table), CACHED_VALUES // width):
        keys[part] = scramble(np.add(table[part], 0.0, dtype=float).view(np.uint64)) @ factors
    return scramble(scramble(keys + factors[0]))

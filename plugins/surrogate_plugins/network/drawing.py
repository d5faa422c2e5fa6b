"""Drawing rows from all that there are, those on disk too, with `Samples.reduce`."""

from functools import partial
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Samples


@final
@attrs.frozen(eq=False)
class _Reservoir:
    """The rows of least key. Adding two keeps those of both, so the order of a sum is free."""

    table: Array  # the key, the weight, the fold, x and y
    size: int

    def __add__(self, other: Self | float) -> Self:
        if not isinstance(other, _Reservoir):  # the zero of an empty part
            return self
        table = np.vstack([self.table, other.table])
        return type(self)(table[np.argsort(table[:, 0], kind="stable")[: self.size]], self.size)

    __radd__ = __add__


def redrawn(samples: Samples, context: Context) -> Samples:
    """As many rows as memory holds, at random. They depend on values, not on order or chunks."""
    if samples.overflow is None:
        return samples
    d = samples.x.shape[1]
    keyed: Any = partial(_keyed, context.rng().uniform(1e5, 1e6, (d,)), len(samples))
    reservoir: Any = samples.reduce(keyed, context, rows=len(samples))
    table = reservoir.table
    x, y, folds = table[:, 3 : 3 + d], table[:, 3 + d :], table[:, 2].astype(np.intp)
    return Samples(x, y, table[:, 1], folds, folds, samples.layout)


def _keyed(multipliers: Array, size: int, rows: Samples) -> _Reservoir:
    keys = np.sum(rows.x * multipliers, axis=1) % 1
    return _Reservoir(np.column_stack([keys, rows.weights, rows.folds, rows.x, rows.y]), size)

"""The rows that a kernel is tuned on: a bounded subsample, cut into blocks of neighbours."""

from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices, Samples
from surrogate_plugins.gaussian_process.kernel import Kernel

MOST_ROWS = 5000
MOST_OUTPUTS = 32
COPY = 1e-4
BLOCK, SMALL_BLOCK = 500, 300


@final
@attrs.frozen(eq=False)
class TuningSet:
    """Rows in blocks. The likelihood is exact in each, and takes different ones as independent."""

    rows: Indices  # among the samples
    x: Array
    y: Array  # centred
    weights: Array
    outlier_noise: Array  # (n,): variance that is added to the kernel's noise
    groups: tuple[Indices, ...]  # the rows of each block

    @classmethod
    def of(cls, samples: Samples) -> Self:
        """As one block, and without copies of rows, which would pass for proof of no noise."""
        rows = samples.head(MOST_ROWS)
        _, firsts, run = np.unique(rows.runs, return_index=True, return_inverse=True)
        both = np.hstack([rows.x, rows.y])
        distinct = np.abs(both - both[firsts[run]]).max(axis=1) > COPY
        distinct[firsts] = True
        rows, count = rows.take(distinct), int(distinct.sum())
        y = rows.y - np.average(rows.y, axis=0, weights=rows.weights)
        return cls(
            np.flatnonzero(distinct), rows.x, y, rows.weights, np.zeros(count), (np.arange(count),)
        )

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Indices | slice) -> Self:
        """Some of the rows, as one block."""
        numbers, x, y, weights, noise = (a[rows] for a in attrs.astuple(self, recurse=False)[:-1])
        return type(self)(numbers, x, y, weights, noise, (np.arange(len(x)),))

    def sketched(self) -> Self:
        """With few outputs of about the same y yᵀ: the first, and random sums of the rest."""
        if self.y.shape[1] <= MOST_OUTPUTS:
            return self
        half = MOST_OUTPUTS // 2
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.y.shape[1] - half, half))
        y = np.hstack([self.y[:, :half], self.y[:, half:] @ signs / np.sqrt(half)])
        return attrs.evolve(self, y=y)

    def cut(self, kernel: Kernel) -> Self:
        """With new blocks, of rows that are close in the kernel's metric."""
        # Rows in few dimensions, or many rows, have their neighbours in a small block.
        size = BLOCK if len(self) <= 2000 and self.x.shape[1] > 3 else SMALL_BLOCK
        return attrs.evolve(self, groups=_bisect(kernel.embed(kernel.inputs(self.x), 0), size))

    @cached_property
    def blocks(self) -> list[Self]:
        return [self.take(rows) for rows in self.groups]


def _bisect(points: Array, size: int) -> tuple[Indices, ...]:
    """Halve along the principal axis until no part has more than `size` rows."""
    count = -(-len(points) // size)
    if count <= 1:
        return (np.arange(len(points)),)
    centred = points - points.mean(axis=0)
    axis = centred[np.vecdot(centred, centred).argmax()]
    for _ in range(8):  # power iteration
        axis = centred.T @ (centred @ axis) / max(np.linalg.norm(axis), 1e-300)
    order = np.argsort(centred @ axis, kind="stable")
    halves = np.split(order, [len(points) * (count // 2) // count])
    return tuple(half[part] for half in halves for part in _bisect(points[half], size))

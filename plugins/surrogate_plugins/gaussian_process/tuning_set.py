"""The rows that a kernel is tuned on: a bounded subsample, cut into blocks of neighbours."""

from collections.abc import Callable
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices, Samples
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.warped import OutputWarp

MOST_ROWS = 5000
MOST_OUTPUTS = 32
COPY, DITHER = 1e-4, 1e-4
BLOCK, GIVEN = 400, 100  # rows in a block, and those of them that all blocks share
GRADIENT_BLOCK, GRADIENT_BLOCK_ROWS = 750, 200  # the first in observations, as are the next
OBSERVATIONS, ENOUGH_ROWS = (2250, 6000), 50  # their range, within which so many rows are taken


@final
@attrs.frozen(eq=False)
class TuningSet:
    """Rows in blocks, which count as independent once a few rows from everywhere are `given`.

    Without those, each block would have a level and a slope of its own, at no cost to the kernel.
    """

    rows: Indices  # among the samples
    x: Array
    y: Array  # centred
    weights: Array
    outlier_noise: Array  # (n,): variance that is added to the kernel's noise
    groups: tuple[Indices, ...]  # the rows of each block
    gradients: Array | None = None  # (n, d, m), with NaN for the missing
    given: int = 0  # how many of the first rows. In a single block, they are not scored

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
        gradients = None
        if samples.gradients is not None:
            gradients = _dithered(samples.gradients[:MOST_ROWS][distinct].mT)
        numbers, block = np.flatnonzero(distinct), np.arange(count)
        data = cls(numbers, rows.x, y, rows.weights, np.zeros(count), (block,), gradients)
        return data.head(count, np.clip(data.counts[:ENOUGH_ROWS].sum(), *OBSERVATIONS))

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def counts(self) -> Indices:
        """(n,): how many observations each row has: its value and its partial derivatives."""
        if self.gradients is None:
            return np.ones(len(self), dtype=np.intp)
        counts: Indices = 1 + np.sum(~np.isnan(self.gradients[..., 0]), axis=1)
        return counts

    @property
    def observations(self) -> int:
        return int(self.counts.sum())

    def take(self, rows: Indices | slice) -> Self:
        """Some of the rows, as one block."""
        numbers, x, y, weights, noise = (a[rows] for a in attrs.astuple(self, recurse=False)[:5])
        gradients = None if self.gradients is None else self.gradients[rows]
        return type(self)(numbers, x, y, weights, noise, (np.arange(len(x)),), gradients)

    def head(self, rows: int, observations: int = GRADIENT_BLOCK) -> Self:
        """The first rows, as one block. With gradients, no more than hold those `observations`."""
        if self.gradients is not None:
            rows = min(rows, max(int(np.sum(np.cumsum(self.counts) <= observations)), 2))
        return self.take(slice(rows))

    def with_outputs(self, source: Self, combine: Callable[[Array], Array] = np.asarray) -> Self:
        """With those of a `source` on the same rows, combined linearly along their last axis."""
        gradients = None if source.gradients is None else combine(source.gradients)
        return attrs.evolve(self, y=combine(source.y), gradients=gradients)

    def warped(self, warp: OutputWarp, y: Array) -> Self:
        """With the image of its outputs, which are `y` where they are not centred."""
        image, old = warp(y), self.gradients
        gradients = None if old is None else old / warp.slopes(y)[:, None]
        return attrs.evolve(self, y=image - image.mean(axis=0), gradients=gradients)

    def sketched(self) -> Self:
        """With few outputs of about the same y yᵀ: the first, and random sums of the rest."""
        if self.y.shape[1] <= MOST_OUTPUTS:
            return self
        half = MOST_OUTPUTS // 2
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.y.shape[1] - half, half))

        def sketch(y: Array) -> Array:
            return np.concatenate([y[..., :half], y[..., half:] @ signs / np.sqrt(half)], axis=-1)

        return self.with_outputs(self, sketch)

    def cut(self, kernel: Kernel) -> Self:
        """With new blocks, of rows that are close in the kernel's metric."""
        size, given = BLOCK, GIVEN * (len(self) > BLOCK)
        if self.gradients is not None:
            size = int(np.clip(GRADIENT_BLOCK / self.counts.mean(), 2, GRADIENT_BLOCK_ROWS))
            given = 0
        points = kernel.embed(kernel.inputs(self.x[given:]), 0)
        first, *rest = (rows + given for rows in _bisect(points, size - given))
        return attrs.evolve(self, groups=(np.append(np.arange(given), first), *rest), given=given)

    @cached_property
    def blocks(self) -> list[Self]:
        first, *rest = self.groups
        others = (self.take(np.append(first[: self.given], rows)) for rows in rest)
        return [self.take(first), *(attrs.evolve(block, given=self.given) for block in others)]


def _dithered(gradients: Array) -> Array:
    """With a trace of noise. Derivatives that are exactly 0, as by an idle input, would be ever
    likelier as the overall scale fell, and would so drive all the lengths to 0."""
    sizes = np.sqrt(np.mean(np.nan_to_num(gradients) ** 2, axis=(0, 1)))
    noisy: Array = gradients + DITHER * sizes * np.random.default_rng(0).normal(
        size=gradients.shape
    )
    return noisy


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

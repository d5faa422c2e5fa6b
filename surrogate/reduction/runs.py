"""The runs that a model keeps, as states of the equations, and their POD in space."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import eigenpairs
from surrogate.emulator import Emulator
from surrogate.emulator.part import Evaluated
from surrogate.emulator.predictions import Predictions
from surrogate.emulator.submodel import Evaluation
from surrogate.encoding.inputs import InputCodec
from surrogate.reduction.forms import Numbers
from surrogate.runtime import blocks

NEGLIGIBLE = 1e-6  # of the spread: what compression and rounding leave
MOST_MODES = 200  # unless the user asks for more
MERGED_STATES = 256  # that a POD takes in at once


@final
class NamedRow(tuple[Any, ...]):
    """Named inputs for the user's functions, which may read x["k"], x.k or x[0]."""

    _named: dict[str, Any]

    def __new__(cls, named: dict[str, Any]) -> Self:
        row = super().__new__(cls, named.values())
        row._named = named
        return row

    def __getitem__(self, key: Any) -> Any:
        return self._named[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        named = vars(self).get("_named", {})
        return named[name] if name in named else getattr(named, name)

    def __repr__(self) -> str:
        return repr(self._named)


def as_given(inputs: InputCodec, row: Array) -> Any:
    """A row of a table, with the user's names and labels."""
    if not (inputs.named or inputs.has_categories):
        return row.copy()
    pairs = zip(inputs.categories, row.tolist(), strict=True)
    values = [labels[round(value)] if labels else value for labels, value in pairs]
    return NamedRow(dict(zip(inputs.names, values, strict=True)))


@final
@attrs.frozen(eq=False)
class Pod:
    """Real fields, each within one quantity. Each mode is as long as its share of the states."""

    means: Array  # (j, m)
    modes: Array  # (k, m): the first of each quantity, then the second, and so on
    spreads: Array  # (j,): the length of a typical state's offset from each mean


@final
@attrs.frozen(eq=False)
class KeptRuns:
    """Each run holds one state of `size` unknowns, or one for each time or frequency."""

    emulator: Emulator
    size: int

    @cached_property
    def frames(self) -> int:
        """States in each run."""
        return math.prod(self.emulator.outputs.shape) // self.size

    @property
    def table(self) -> Array:
        return self._kept.table

    @cached_property
    def mean(self) -> Numbers:
        """(m,): over runs and frames. NaN where a frame has no value in any run."""
        means = self.unflatten(self.emulator.mean)
        return np.asarray(means[0] + np.mean(means - means[0], axis=0))  # exact for a constant

    @cached_property
    def spread(self) -> Array:
        """(m,): the standard deviation over runs and frames."""
        within, between = self.unflatten(self.emulator.std), self.unflatten(self.emulator.mean)
        squares = abs(within) ** 2 + abs(between - self.mean) ** 2
        return np.asarray(np.sqrt(np.nan_to_num(squares).mean(axis=0)))

    @cached_property
    def scale(self) -> float:
        """The length of a typical state's offset from the mean."""
        return float(np.linalg.norm(self.spread))

    @cached_property
    def start(self) -> Any:
        """The first state of the trajectories if they share it, or else 0. A number if uniform."""
        first, spread = (
            self.unflatten(each)[0] for each in (self.emulator.mean, self.emulator.std)
        )
        if self.frames == 1 or np.linalg.norm(np.nan_to_num(spread)) > NEGLIGIBLE * self.scale:
            return 0.0
        first = np.nan_to_num(first)
        return first[0] if (first == first[0]).all() else first

    def unflatten(self, flat: Array) -> Numbers:
        """Flat rows -> (states, m)."""
        return self.emulator.outputs.restore(flat).reshape(-1, self.size)

    def states(self, runs: Indices) -> Iterator[Numbers]:
        """Blocks (states, m) of these runs in turn."""
        emulator, numbers = self.emulator, np.arange(len(self.table))
        for part in blocks.ranges(len(runs), max(blocks.READ_VALUES // emulator.outputs.size, 1)):
            wanted = runs[part]
            flat = np.tile(emulator.mean, (len(wanted), 1))
            for evaluation, own in zip(self._kept.evaluations, self._kept.rows, strict=True):
                _, places, rows = np.intersect1d(numbers[own], wanted, return_indices=True)
                for row, values in zip(rows, _outputs(evaluation.take(places)), strict=True):
                    flat[row, evaluation.submodel.place] = values
            yield self.unflatten(np.nan_to_num(flat, copy=False))

    def pod(self, stiffness: Any, runs: Indices | None = None, rank: int | None = None) -> Pod:
        """Of these runs, or of all. Blocks are merged in turn (Himpe, Leibner and Rave, 2018)."""
        mean, scale, most = np.nan_to_num(self.mean), self._weights, rank or MOST_MODES
        groups = [np.flatnonzero(self._labels == label) for label in np.unique(self._labels)]
        merged: list[Array] = [np.zeros((0, len(group))) for group in groups]
        count = 0
        for block in self._offsets(runs):
            count += len(block)
            block = (_parts(block) if np.iscomplexobj(block) else block) * scale
            for part in blocks.ranges(len(block), MERGED_STATES):
                merged = [
                    _compress(np.vstack([rows, block[part, group]]), most + MOST_MODES // 2)
                    for rows, group in zip(merged, groups, strict=True)
                ]
        means, modes, ranks, spreads = [], [], [], []
        for rows, group in zip(merged, groups, strict=True):
            sizes = np.linalg.norm(rows, axis=1)
            kept = min(int(np.sum(sizes > NEGLIGIBLE * np.linalg.norm(sizes))), most)
            fields = np.zeros((len(rows), self.size))
            fields[:, group] = rows / (scale[group] * math.sqrt(count))
            modes.append(_by_energy(fields, sizes, stiffness)[:kept] @ fields)
            ranks.append(np.arange(kept))
            for each in _parts(mean[None]) if np.iscomplexobj(mean) else mean[None]:
                means.append(each * (self._labels == self._labels[group[0]]))
                spreads.append(np.linalg.norm(modes[-1]))
        order = np.argsort(np.concatenate(ranks), kind="stable")[:most]
        return Pod(np.array(means), np.vstack(modes)[order], np.array(spreads))

    def _offsets(self, runs: Indices | None) -> Iterator[Numbers]:
        """The states less the mean. Where some runs were not kept, the model's modes stand in."""
        mean = np.nan_to_num(self.mean)
        for block in self.states(np.arange(len(self.table)) if runs is None else runs):
            yield block - mean
        for evaluation in self._kept.evaluations if runs is None else ():
            decoder = evaluation.submodel.decoder
            if len(evaluation.table) < self.emulator.rows and decoder.value_map is None:
                sizes = np.linalg.norm(_coordinates(evaluation), axis=0)
                flat = np.zeros((len(sizes), self.emulator.outputs.size))
                flat[:, evaluation.submodel.place] = sizes[:, None] * decoder.codec.modes
                yield self.unflatten(flat)

    @cached_property
    def _kept(self) -> Predictions:
        return self.emulator.held_out().predictions

    @cached_property
    def _labels(self) -> Indices:
        """(m,): the quantity of each unknown."""
        outputs = self.emulator.outputs
        return outputs.labels()[:: 2 if outputs.is_complex else 1][-self.size :]

    @cached_property
    def _weights(self) -> Array:
        """(m,): the root of the inner product's diagonal, so that small cells count for less."""
        weights = np.ones(self.emulator.outputs.size)
        for part in self.emulator.submodels:
            if (matrix := part.decoder.codec.matrix) is not None:
                weights[part.place] = matrix.diagonal()
        weights = self.unflatten(weights).real.mean(axis=0)
        return np.asarray(np.sqrt(np.maximum(weights, NEGLIGIBLE * weights.mean())))


def _outputs(kept: Evaluated) -> Array:
    """A pointwise model holds its runs only at some points, and its linear basis fills them in."""
    if isinstance(kept, Evaluation) or not len(kept.table):
        return kept.true()
    return kept.submodel.decoder.codec.decode(_coordinates(kept))


def _coordinates(kept: Evaluated) -> Array:
    if isinstance(kept, Evaluation):
        return kept.submodel.validation.examples.z
    return kept.submodel.decoder.codec.encode(kept.true())


def _parts(rows: Numbers) -> Array:
    return np.vstack([rows.real, rows.imag])


def _by_energy(fields: Array, sizes: Array, stiffness: Any) -> Array:
    """Combinations of POD modes, in order of their share of the energy plus that of the variance.

    A Galerkin solution is best in energy, so a stiff mode that hardly shows can matter much, as
    in a slender beam. The variance keeps what has no energy, such as a rigid motion.
    """
    if not len(fields):
        return np.zeros((0, 0))
    products = (fields @ (stiffness @ fields.T)).real
    energies, axes = np.linalg.eigh(products + products.T)
    shares = abs(energies) / (abs(energies).sum() + 1e-300)
    return eigenpairs(axes * shares @ axes.T + np.diag(sizes**2 / np.sum(sizes**2)))[1].T


def _compress(rows: Array, most: int) -> Array:
    """Orthogonal rows, the longest first, with the same second moments."""
    is_wide = rows.shape[1] > len(rows)
    values, vectors = eigenpairs(rows @ rows.T if is_wide else rows.T @ rows)
    count = min(int(np.sum(values > (NEGLIGIBLE / 10) ** 2 * values.sum())), most)
    kept = vectors[:, :count].T
    return kept @ rows if is_wide else np.sqrt(values[:count, None]) * kept

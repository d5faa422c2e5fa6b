"""What an `Emulator` asks of the model of some outputs, whatever their encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self, TypeAlias

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Description, Subspace
from surrogate.encoding.decoder import Decoder
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.modes import ALL, ModalCodec
from surrogate.encoding.snapshots import as_range
from surrogate.runtime import blocks
from surrogate.validation.validation import Validation

Factors: TypeAlias = Callable[..., Iterable[tuple[Array, ...]]]
"""Gives pairs of arrays, each linear in its arguments and blind to a shift of them all."""


@attrs.frozen(eq=False)
class Part(ABC):
    """A table of inputs, (n, d) → the values of some flat `columns`, (n, m)."""

    name: str
    columns: Indices  # (m,), rising
    inputs: InputCodec  # over the box of its own runs
    decoder: Decoder
    mean: Array  # (m,), of the runs, in the user's units
    std: Array  # (m,)
    validation: Validation

    @cached_property
    def place(self) -> Any:
        """Its `columns`, as the quickest index."""
        return as_range(self.columns)

    @property
    @abstractmethod
    def cost(self) -> int:
        """Of each value in a statistic over many rows: 1 to decode it, and 0 if none need be."""

    @abstractmethod
    def at(self, table: Array, n_jobs: int | None = -1) -> "Evaluated": ...

    @abstractmethod
    def held_out(self) -> "Evaluated":
        """At the examples of its `validation`, each as predicted without its own run."""

    @abstractmethod
    def gradient(self, table: Array, n_jobs: int | None = -1) -> Array:
        """(d, n, m)."""

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def check(self) -> None:
        """Raise if the parts do not fit together, as in a file that was tampered with."""

    def after(
        self, earlier: "dict[int, Evaluated]", table: Array, n_jobs: int | None
    ) -> "Evaluated":
        """As `at`, given the evaluations of the parts before it, by the `id` of each part."""
        return self.at(table, n_jobs)

    def predict(self, table: Array, n_jobs: int | None = -1) -> Array:
        return self.at(table, n_jobs).values()

    def gradient_factors(self, row: Array) -> tuple[Array, Array, Array]:
        """(m,), (r, m), (r, d): at one row, dy/dx = slopes[:, None] × (modes.T @ J)."""
        return np.ones(1), self.gradient(row[None], 1)[:, 0], np.eye(len(row))

    def squared_slopes(self, table: Array) -> Array:
        """(d,): summed over the rows and the outputs, per width of the box, in any common unit."""
        squares = sum(np.sum(self.gradient(row[None]) ** 2, axis=(1, 2)) for row in table)
        return np.asarray(squares * (self.inputs.high - self.inputs.low) ** 2)

    @property
    def basis_count(self) -> int:
        return 1

    def locate(self, table: Array) -> Indices:
        """(n,): the number of the basis that each row selects."""
        return np.zeros(len(table), dtype=np.intp)

    def subspace(self, number: int) -> Subspace:
        """One of its linear bases."""
        return self.decoder.codec.lift(None)


def stand_in_decoder(mean: Array, std: Array, limits: Array | None = None) -> Decoder:
    """For a part that has no basis."""
    return Decoder(ModalCodec(mean[None], std, np.zeros(len(mean)), None, 0.0), limits=limits)


class Evaluated(ABC):
    """A part at some rows. It is small: outputs are worked out when asked for, by `columns`."""

    submodel: Part
    table: Array

    @abstractmethod
    def values(self, columns: Any = ALL) -> Array:
        """(n, k)."""

    @abstractmethod
    def true(self, columns: Any = ALL) -> Array:
        """(n, k): the outputs of its training rows."""

    @abstractmethod
    def interval(self, coverage: float, columns: Any = ALL) -> tuple[Array, Array]:
        """The lower and the upper bounds, each (n, k)."""

    @abstractmethod
    def sample(
        self, count: int, seed: int, columns: Any = ALL, coverage: float | None = None
    ) -> Array:
        """(count, n, k): joint draws. For a `coverage`, Gaussian ones that match its intervals."""

    @abstractmethod
    def take(self, rows: Indices) -> Self: ...

    def unwrapped(self, columns: Any = ALL) -> Array:
        """(n, k): the `values`, with angles continued across their cut."""
        return self.values(columns)

    def differs_from(self, other: Self) -> bool:
        """False only if the outputs are surely the same."""
        return not np.array_equal(self.table, other.table)

    def mean(self) -> Array:
        """(m,), over the rows."""
        return self.by_column(lambda y, _: y.mean(axis=0))

    def quantiles(self, levels: Array) -> Array:
        """(..., m), over the rows."""
        return self.by_column(lambda y, _: np.quantile(y, levels, axis=0))

    def variance(self) -> Array:
        """(m,), over the rows."""
        return np.maximum(self.mean_products(lambda y: [(y - y.mean(axis=0),) * 2]), 0).ravel()

    def mean_products(self, factors: Factors, *others: Self, columns: Any = ALL) -> Array:
        """(p, k): the mean of u v over the rows, for each (u, v) in factors(y, *others' y)."""

        def of_block(y: Array, part: Any) -> Array:
            pairs = factors(y, *(other.unwrapped(part) for other in others))
            return np.array([np.einsum("nm,nm->m", u, v) / len(u) for u, v in pairs])

        return self.by_column(of_block, columns)

    def by_column(self, statistic: Callable[[Array, Any], Array], columns: Any = ALL) -> Array:
        """`statistic(unwrapped values, columns)` of each block of columns, side by side."""
        own = np.arange(len(self.submodel.columns))[columns]
        ranges = blocks.ranges(len(own), blocks.BLOCK_VALUES // max(len(self.table), 1))
        parts = [as_range(own[each]) for each in ranges]
        return np.concatenate([statistic(self.unwrapped(part), part) for part in parts], axis=-1)

    def remembered(self, values: Callable[[Any], Array], columns: Any) -> Array:
        """Costly `values(columns)`. Statistics ask for the same blocks again, so some are kept."""
        if columns is ALL:
            return values(columns)
        key = self.submodel.columns[columns].tobytes()
        if (y := self._known.get(key)) is None:
            y = values(columns)
            if sum(each.size for each in (y, *self._known.values())) > blocks.READ_VALUES:
                return y
            self._known[key] = y
        return y.copy()

    @cached_property
    def _known(self) -> dict[bytes, Array]:
        return {}

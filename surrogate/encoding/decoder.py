"""From a model's coordinates to the user's values: modes, value map, limits and atoms in turn."""

from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Gate
from surrogate.core.tracing import is_traced
from surrogate.encoding.inputs import InputCodec
from surrogate.encoding.modes import ALL, ModalCodec
from surrogate.encoding.value_maps import ValueMap
from surrogate.runtime import blocks
from surrogate.storage.flatten import stored_as

NO_ATOM = -1


@stored_as("atoms")
@final
@attrs.frozen(eq=False)
class Atoms:
    """Values that runs hit exactly, such as a floor or a plateau, each with a gate for where."""

    inputs: InputCodec
    values: Array  # (k, m)
    gates: tuple[Gate, ...]
    thresholds: Array  # (k,): the log-odds above which an atom is predicted

    def log_odds(self, table: Array) -> Array:
        """(n, d) -> (n, k)."""
        x = self.inputs.encode(table)
        return np.column_stack([gate.calibrated_log_odds(x) for gate in self.gates])

    def choose(self, log_odds: Array) -> Indices:
        """(n,): the likeliest atom above its threshold, or NO_ATOM."""
        leads = log_odds - self.thresholds
        return np.where(leads.max(axis=1) > 0, leads.argmax(axis=1), NO_ATOM)

    def override(self, y: Array, chosen: Indices, columns: Any = ALL) -> Array:
        """`y`, with the rows that have an atom overwritten."""
        if is_traced(chosen):
            for number, value in enumerate(self.values[:, columns]):
                y = np.where(chosen == number, value, y)
            return y
        y[chosen >= 0] = self.values[:, columns][chosen[chosen >= 0]]
        return y


@stored_as("decoder")
@final
@attrs.frozen(eq=False)
class Decoder:
    """y = an atom where its gate says so, and otherwise clip(value_map(mean + z @ modes))."""

    codec: ModalCodec
    value_map: ValueMap | None = None
    limits: Array | None = None  # (2, m)
    atoms: Atoms | None = None

    @property
    def is_linear(self) -> bool:
        return self.value_map is None and self.limits is None and self.atoms is None

    def log_odds(self, table: Array) -> Array:
        """(n, d) -> (n, atoms)."""
        return np.empty((len(table), 0)) if self.atoms is None else self.atoms.log_odds(table)

    def predict(self, z: Array, log_odds: Array, columns: Any = ALL) -> Array:
        """(n, r), (n, atoms) -> (n, m), or some of those columns."""
        y = self.codec.decode(z, columns)
        if self.value_map is not None:
            for rows in blocks.ranges(len(y), blocks.CACHED_VALUES // max(y.shape[1], 1)):
                y[rows] = self.value_map.expected(y[rows], columns)
        y = self.clip(y, columns)
        if self.atoms is None:
            return y
        return self.atoms.override(y, self.atoms.choose(log_odds), columns)

    def restore(self, z: Array, atoms: Indices, columns: Any = ALL) -> Array:
        """The outputs of runs, from their own coordinates and atoms."""
        y = self.invert(self.codec.decode(z, columns), columns)
        y = y if self.value_map is None else self.value_map.wrap(y)
        return y if self.atoms is None else self.atoms.override(y, atoms, columns)

    def invert(self, t: Array, columns: Any = ALL) -> Array:
        """Mapped values, such as the bounds of an interval, in the user's units."""
        return self.clip(
            t if self.value_map is None else self.value_map.invert(t, columns), columns
        )

    def clip(self, y: Array, columns: Any = ALL) -> Array:
        return y if self.limits is None else np.clip(y, *self.limits[:, columns], out=y)

    def describe(self) -> list[str]:
        """A line for each step after the modes."""
        lines = [] if self.value_map is None else [self.value_map.describe()]
        if self.limits is not None:
            ends = {"at least": self.limits[0].min(), "at most": self.limits[1].max()}
            if sides := [f"{side} {end:.6g}" for side, end in ends.items() if np.isfinite(end)]:
                lines.append(f"Limited to {' and '.join(sides)}")
        if self.atoms is not None:
            lines += [f"{y:.6g} where a classifier expects it" for y in self.atoms.values[:, 0]]
        return lines

    def slopes(self, z: Array, log_odds: Array) -> Array:
        """(n, m): each prediction's derivative by its mapped value; 0 at a limit or an atom."""
        y = self.predict(z, log_odds)
        slopes = np.ones_like(y) if self.value_map is None else self.value_map.slopes(y, ALL)
        if self.limits is not None:
            slopes = slopes * ((self.limits[0] < y) & (y < self.limits[1]))
        if self.atoms is not None:
            slopes = slopes * (self.atoms.choose(log_odds) == NO_ATOM)[:, None]
        return slopes

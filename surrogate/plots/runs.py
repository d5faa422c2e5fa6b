"""Runs with a true and a predicted result: those held out in the fit, or the user's test runs."""

from functools import cached_property
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices, Mask
from surrogate.emulator import Emulator

OUTSIDE = 0.05  # widths of the training box


@final
@attrs.frozen(eq=False)
class Misses:
    """Errors, summed in both directions."""

    rmse: Array  # (m,): of each flat column
    relative: Array  # (n,): of each run, over the outputs' spread, with all groups scaled alike
    places: Indices  # (n,): the flat column that each run misses most


@final
@attrs.frozen(eq=False)
class Runs:
    """Outputs are decoded for a few columns at a time, since a field may have millions."""

    emulator: Emulator
    kind: str  # "held-out" or "test"
    numbers: Indices  # by which the user knows them
    table: Array  # (n, d)
    true: Array  # (n, m), flat, for test runs; (n, r), encoded, for held-out ones
    z: Array  # (n, r): the predictions, encoded
    spread: Array  # (n,)
    fair: int  # how many of the first runs are a fair sample; the others were kept for being bad

    @classmethod
    def held_out(cls, emulator: Emulator) -> Self:
        examples = emulator.validation.examples
        numbers = emulator.attachments.get("example_rows", examples.numbers)
        z, spread, fair = examples.z - examples.residuals, examples.spread, examples.random
        return cls(emulator, "held-out", numbers, examples.table, examples.z, z, spread, fair)

    @classmethod
    def tested(cls, emulator: Emulator, X: Any, Y: Any, numbers: Indices | None = None) -> Self:
        outputs, table = emulator.outputs, emulator.inputs.table(X)
        if outputs.shape and outputs.names and set(outputs.names) <= set(getattr(Y, "columns", ())):
            Y = Y[list(outputs.names)]
        flat = outputs.flatten(Y)
        if not 0 < len(flat) == len(table):
            raise ValueError(
                f"The test runs have {len(table)} rows of inputs and {len(flat)} of outputs. "
                "Give as many of each, and at least one."
            )
        numbers = np.arange(len(table)) if numbers is None else numbers
        z, spread = emulator.evaluate(table), emulator.spread(table)
        return cls(emulator, "test", numbers, table, flat, z, spread, len(table))

    def values(self, columns: Any, rows: Any = slice(None)) -> tuple[Array, Array]:
        """The true and the predicted values of some flat columns."""
        modes, mean = self.emulator.outputs.modes[:, columns], self.emulator.outputs.mean[columns]
        true = self.true[rows]
        true = true[..., columns] if self.kind == "test" else true @ modes + mean
        return true, self.z[rows] @ modes + mean

    def half_widths(self, columns: Indices, coverage: float) -> Array:
        whole = self.emulator.validation.calibration
        part = attrs.evolve(whole, scale=whole.scale[columns], floor=whole.floor[columns])
        return part.half_width(self.spread, coverage)

    def inside(self, columns: Indices, coverage: float) -> Mask:
        """(fair, k): which true values lie in their intervals."""
        misses = np.abs(np.subtract(*self.values(columns)))
        return (misses <= self.half_widths(columns, coverage))[: self.fair]

    @cached_property
    def misses(self) -> Misses:
        outputs, rows = self.emulator.outputs, np.arange(len(self.z))
        rmse, squares, largest, places = [], np.zeros(len(rows)), [], []
        for part in outputs.column_blocks(len(rows)):
            misses = np.abs(np.subtract(*self.values(part)))
            rmse.append(np.sqrt(np.mean(misses[: self.fair] ** 2, axis=0)))
            misses *= outputs.gain[part]
            squares += np.sum(misses**2, axis=1)
            largest.append(misses.max(axis=1))
            places.append(part.start + misses.argmax(axis=1))
        relative = np.sqrt(squares) / (np.linalg.norm(outputs.spread * outputs.gain) or 1)
        worst = np.array(places)[np.argmax(largest, axis=0), rows]
        return Misses(np.concatenate(rmse), relative, worst)

    @property
    def rmse(self) -> Array:
        """(m,). The fit knows it for all its runs, of which only a sample is kept."""
        return self.misses.rmse if self.kind == "test" else self.emulator.validation.rmse

    @property
    def outside(self) -> Mask:
        """(n,): beyond the training range, by more than a new draw of the same inputs would be."""
        return self.emulator.inputs.outside(self.table) > OUTSIDE

    def worst(self, count: int) -> Indices:
        return np.argsort(-self.misses.relative, kind="stable")[:count]

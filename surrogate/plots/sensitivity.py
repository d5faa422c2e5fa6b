"""Sobol indices and main effects of whole quantities, at a bounded cost."""

import warnings
from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import uncertainty
from surrogate.core.arrays import Array, Indices
from surrogate.core.errors import SurrogateWarning
from surrogate.core.fitted import Model
from surrogate.emulator import Emulator
from surrogate.encoding.inputs import InputCodec
from surrogate.plots.quantities import Quantity

MOST_INPUTS = 200  # that each get Sobol indices
SINGLED_OUT = 20  # among more than that
SCREENING_ROWS = 64
LOG2_DRAWS, LOG2_BACKGROUNDS = 12, 8
STEPS = 33


@final
@attrs.frozen(eq=False)
class Sensitivity:
    """Shares of a quantity's variance, for inputs uniform over the training range."""

    inputs: Indices  # (k,), by falling total index
    first: Array  # (k,)
    total: Array  # (k,)
    rest: float  # the total index of all other inputs together

    @classmethod
    def of(cls, emulator: Emulator, wanted: Sequence[Quantity]) -> "dict[Quantity, Sensitivity]":
        """A field stands in as its `factor`, which has its variance in far fewer columns."""
        factors = np.hstack([quantity.factor for quantity in wanted])
        outputs = attrs.evolve(
            emulator.outputs,
            shape=factors.shape[1:],
            is_complex=False,
            affine=np.pad(factors, [(1, 0), (0, 0)]),
        )
        (drawn,) = uncertainty.draw(emulator.inputs, None, LOG2_DRAWS, seed=0)
        variances = np.var(emulator.evaluate(drawn) @ factors, axis=0)
        inputs: Indices = np.arange(drawn.shape[1])
        stand_in = attrs.evolve(emulator, outputs=outputs)
        if is_grouped := len(inputs) > MOST_INPUTS:
            inputs = _steepest(emulator, drawn[:SCREENING_ROWS], wanted)
            grouped = _Grouped(emulator, inputs, drawn)
            stand_in = attrs.evolve(stand_in, inputs=grouped.codec, model=grouped)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SurrogateWarning)  # the plot says so itself
            indices = uncertainty.sobol(stand_in)

        owners = np.repeat(np.arange(len(wanted)), [q.factor.shape[1] for q in wanted])
        found: dict[Quantity, Sensitivity] = {}
        for number, quantity in enumerate(wanted):
            weights = variances * (owners == number)
            weights /= weights.sum() or 1
            first, total = weights @ indices.first_by_output, weights @ indices.total_by_output
            order = np.argsort(-total[: len(inputs)], kind="stable")
            rest = float(total[-1]) if is_grouped else 0.0
            found[quantity] = cls(inputs[order], first[order], total[order], rest)
        return found


@final
@attrs.frozen(eq=False)
class _Grouped(Model):
    """A model of a few chosen inputs, and of a last one that picks a draw of all the others."""

    emulator: Emulator
    chosen: Indices
    drawn: Array  # (n, d), a table

    @property
    def codec(self) -> InputCodec:
        ones = np.ones(len(self.chosen) + 1)
        return InputCodec(("",) * len(ones), False, (None,) * len(ones), 0 * ones, ones)

    def predict(self, x: Array) -> Array:
        rows = (x * len(self.drawn)).astype(np.intp)
        table, quantiles = self.drawn[rows[:, -1]], np.sort(self.drawn[:, self.chosen], axis=0)
        table[:, self.chosen] = np.take_along_axis(quantiles, rows[:, :-1], axis=0)
        return self.emulator.evaluate(table, n_jobs=1)


def _steepest(emulator: Emulator, table: Array, wanted: Sequence[Quantity]) -> Indices:
    """Mean squared derivatives bound the total indices (Sobol and Kucherenko, 2009)."""
    codec, slopes = emulator.inputs, np.zeros((len(wanted), len(emulator.inputs.origin)))
    for x in codec.encode(table):
        jacobian = emulator.model.gradient(x[None])[0]
        slopes += [np.sum((quantity.factor.T @ jacobian) ** 2, axis=0) for quantity in wanted]
    slopes /= np.maximum(slopes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.argsort(-np.bincount(codec.origin, slopes.max(axis=0)), kind="stable")[:SINGLED_OUT]


def sweep(emulator: Emulator, number: int) -> tuple[Array, Array]:
    """Values (k,) of one input, and z (k, b, r) at each, for b draws of all the others."""
    codec = emulator.inputs
    labels = codec.categories[number]
    low, high = codec.low[number], codec.high[number]
    values = np.arange(len(labels), dtype=float) if labels else np.linspace(low, high, STEPS)
    (table,) = uncertainty.draw(codec, None, LOG2_BACKGROUNDS, seed=0)
    z = []
    for value in values:
        table[:, number] = value
        z.append(emulator.evaluate(table))
    return values, np.array(z)

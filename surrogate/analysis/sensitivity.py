"""Sobol indices and main effects of whole quantities, at a bounded cost."""

from collections.abc import Sequence
from typing import Self, final

import attrs
import numpy as np

from surrogate.analysis.quantities import variance_sample
from surrogate.core.arrays import Array, Indices
from surrogate.emulator import Emulator
from surrogate.emulator.predictions import Predictions
from surrogate.encoding.outputs import Quantity
from surrogate.uncertainty import sobol
from surrogate.uncertainty.distributions import Distributions

MOST_INPUTS = 200  # that each get Sobol indices
SINGLED_OUT = 20  # among more than that
LOG2_SCREENING_ROWS = 6
VALUES = 1 << 26  # of inputs or decoded outputs, in all predictions
LOG2_BACKGROUNDS, STEPS = (8, 5), (33, 13)  # for a quick output and for a slow one


@final
@attrs.frozen(eq=False)
class Sensitivity:
    """Shares of a quantity's variance, for inputs uniform over the training range."""

    inputs: Indices  # (k,), by falling total index
    first: Array  # (k,)
    total: Array  # (k,)
    total_interval: Array  # (2, k): given the model's error and that of sampling
    rest: float  # the total index of all other inputs together


def sensitivities(emulator: Emulator, wanted: Sequence[Quantity]) -> dict[Quantity, Sensitivity]:
    """From one set of predictions. A wide field stands in as a weighted sample of its columns."""
    samples = {quantity: variance_sample(emulator, quantity) for quantity in wanted}
    columns = np.sort(np.concatenate([own for own, _ in samples.values()]))
    distributions = Distributions.of(emulator.inputs, None)
    every = np.arange(len(emulator.inputs.names))
    inputs: Indices = every
    others = []
    if len(every) > MOST_INPUTS:
        inputs = _steepest(emulator, distributions.draw(LOG2_SCREENING_ROWS, seed=0)[0], columns)
        others = [np.setdiff1d(every, inputs).tolist()]
    sets = inputs[:, None].tolist() + others

    decoded = sum(each.cost * np.isin(columns, each.columns).sum() for each in emulator.submodels)
    points = min(sobol.PREDICTIONS, VALUES / max(decoded, len(every))) / (len(sets) + 2)
    a, b = distributions.draw(int(np.clip(np.log2(points), 8, 14)), seed=0, copies=2)
    parts = sobol.variance_parts(emulator, a, b, sets, columns=columns)
    flat = np.column_stack([*parts, sobol.squared_errors(emulator, a, columns=columns)])

    found = {}
    for quantity, (own, weights) in samples.items():
        sums = np.nansum(weights[:, None] * flat[columns.searchsorted(own)], axis=0)
        first, total, _, bounds = sobol.indices_with_bounds(sums, len(a))
        order, rest = np.argsort(-total[: len(inputs)], kind="stable"), total[len(inputs) :].sum()
        found[quantity] = Sensitivity(
            inputs[order], first[order], total[order], bounds[:, order], rest
        )
    return found


def _steepest(emulator: Emulator, table: Array, columns: Indices) -> Indices:
    """Mean squared derivatives bound the total indices (Sobol and Kucherenko, 2009)."""
    shares = []
    for each in emulator.submodels:
        if np.isin(columns, each.columns).any():
            slopes = each.squared_slopes(table)
            shares.append(slopes / (slopes.sum() or 1))
    largest = np.max(shares or np.zeros((1, table.shape[1])), axis=0)
    return np.argsort(-largest, kind="stable")[:SINGLED_OUT]


@final
@attrs.frozen(eq=False)
class Sweep:
    """Predictions along one input, for the same uniform draws of all the others at each step."""

    values: Array  # (steps,), of that input
    predictions: list[Predictions]

    @classmethod
    def of(cls, emulator: Emulator, number: int, is_slow: bool) -> Self:
        codec, steps = emulator.inputs, STEPS[is_slow]
        labels, low, high = codec.categories[number], codec.low[number], codec.high[number]
        values = np.arange(len(labels), dtype=float) if labels else np.linspace(low, high, steps)
        (table,) = Distributions.of(codec, None).draw(LOG2_BACKGROUNDS[is_slow], seed=0)
        is_swept = np.arange(table.shape[1]) == number
        return cls(values, [emulator.at(np.where(is_swept, value, table)) for value in values])

    def outputs(self, columns: Indices) -> Array:
        """(steps, draws, k). An angle goes on past its cut, so that its mean makes sense."""
        steps: list[Array] = []
        for each in self.predictions:
            y = each.values(columns)
            steps.append(each.nearest(y, steps[-1] if steps else y[:1].copy(), columns))
        return np.array(steps)

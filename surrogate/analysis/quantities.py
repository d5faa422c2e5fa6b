"""What the runs say of one quantity: its size, its parts, and bounded samples of its columns."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.emulator import Emulator
from surrogate.emulator.submodel import MAPPED_COST
from surrogate.encoding.outputs import Quantity

SAMPLED_COLUMNS = 1000
SAMPLED_POINTS = 128  # where each takes a model's evaluation


def spread(emulator: Emulator, quantity: Quantity) -> float:
    """Its standard deviation over the runs; 0 if it is constant or always missing."""
    return float(np.nan_to_num(quantity.rms(emulator.std)))


def magnitude(emulator: Emulator, quantity: Quantity) -> float:
    """Its root mean square over the runs."""
    return math.hypot(quantity.rms(emulator.mean), quantity.rms(emulator.std))


def is_complex(emulator: Emulator, quantity: Quantity) -> bool:
    """A real quantity beside complex ones has imaginary columns too, which hold 0."""
    odd = quantity.columns[1::2]
    return emulator.outputs.is_complex and bool(
        np.any(np.hypot(emulator.mean[odd], emulator.std[odd]) > 0)
    )


def restore(emulator: Emulator, quantity: Quantity, own: Array) -> NDArray[Any]:
    """Values for its columns, in its shape."""
    values = np.ascontiguousarray(own).view(complex) if emulator.outputs.is_complex else own
    return (values if is_complex(emulator, quantity) else values.real).reshape(quantity.shape)


def column_name(emulator: Emulator, quantity: Quantity, column: int) -> str:
    """Of one of its flat columns, such as u[12, 0] or Im y."""
    outputs, name = emulator.outputs, quantity.name
    parts = 1 + outputs.is_complex
    if outputs.names:
        name = outputs.names[column // parts]
    elif quantity.size > 1:
        index = np.unravel_index(quantity.columns.searchsorted(column) // parts, quantity.shape)
        name = f"{name}[{', '.join(map(str, index))}]"
    return f"{('Re', 'Im')[column % 2]} {name}" if is_complex(emulator, quantity) else name


def is_slow(emulator: Emulator, quantity: Quantity) -> bool:
    """Is it predicted point by point, or derived from several values?"""
    return any(
        each.cost > MAPPED_COST and quantity.columns[0] in each.columns
        for each in emulator.submodels
    )


def _sample_size(emulator: Emulator, quantity: Quantity) -> int:
    return SAMPLED_POINTS if is_slow(emulator, quantity) else SAMPLED_COLUMNS


def uniform_sample(emulator: Emulator, quantity: Quantity) -> Indices:
    """Rising flat columns, among those that vary; the first, if none does."""
    varying = quantity.columns[emulator.std[quantity.columns] > 0]
    chosen = np.random.default_rng(0).permutation(varying)[: _sample_size(emulator, quantity)]
    return np.sort(chosen) if len(chosen) else quantity.columns[:1]


def variance_sample(emulator: Emulator, quantity: Quantity) -> tuple[Indices, Array]:
    """Rising flat columns, and weights for which Σ wⱼ fⱼ estimates the sum of f over all columns.

    Of many, K are drawn in strata, with probabilities pⱼ ∝ their variance and weights 1 / (K pⱼ),
    so that a small hot spot is not missed.
    """
    variances = np.nan_to_num(emulator.std[quantity.columns]) ** 2
    if np.count_nonzero(variances) <= (count := _sample_size(emulator, quantity)):
        columns = uniform_sample(emulator, quantity)
        return columns, np.ones(len(columns))
    totals = np.cumsum(variances)
    strata = np.arange(count) + np.random.default_rng(0).random(count)
    step = totals[-1] / count
    drawn, counts = np.unique(totals.searchsorted(step * strata), return_counts=True)
    return quantity.columns[drawn], counts * step / variances[drawn]

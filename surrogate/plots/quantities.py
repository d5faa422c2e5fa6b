"""A model's outputs as the quantities that an engineer would name: scalars and whole fields."""

from functools import cached_property
from math import prod
from typing import Any, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.numerics import gram_root, principal_axes
from surrogate.core.samples import SEPARATE_OUTPUTS
from surrogate.emulator import Emulator
from surrogate.files.fields import Field, output_fields

SAMPLED_COLUMNS = 1000
MOST_SEPARATE = 30  # named columns; more are joined where they are scaled alike
MODES = 3


@final
@attrs.frozen(eq=False)
class Modes:
    """A quantity is about its mean plus `(z @ readout) @ shapes`."""

    shapes: Array  # (k, columns), each 1 where it is largest, so that amplitudes have its unit
    readout: Array  # (r, k)
    shares: Array  # (k,), of its variance


@final
@attrs.frozen(eq=False)
class Quantity:
    """Neighbouring outputs that share a unit."""

    emulator: Emulator
    field: Field

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def size(self) -> int:
        return prod(self.field.shape)

    @property
    def columns(self) -> slice:
        """Its place in a flat row, where a complex output takes two."""
        parts = 2 if self.emulator.outputs.is_complex else 1
        return slice(parts * self.field.part.start, parts * self.field.part.stop)

    @cached_property
    def sampled(self) -> Indices:
        """A bounded choice of the flat columns that vary."""
        varying = self.columns.start + np.flatnonzero(self.emulator.outputs.spread[self.columns])
        return np.sort(np.random.default_rng(0).permutation(varying)[:SAMPLED_COLUMNS])

    @cached_property
    def spread(self) -> float:
        return self.rms(self.emulator.outputs.spread)

    def rms(self, flat: Array) -> float:
        """Over its outputs, of a value for each flat column."""
        return float(np.linalg.norm(flat[self.columns]) / np.sqrt(self.size))

    def relative(self, flat: Array) -> float:
        """`rms` as a share of the spread; 0 for a constant."""
        return self.rms(flat) / self.spread if self.spread else 0.0

    def place(self, column: int) -> str:
        """The name of one flat column, such as u[12, 0]."""
        outputs = self.emulator.outputs
        number, part = divmod(column, 2) if outputs.is_complex else (column, 0)
        index = np.unravel_index(number - self.field.start, self.field.shape or (1,))
        name = f"{self.name}[{', '.join(map(str, index))}]" if self.size > 1 else self.name
        if outputs.names and len(outputs.names) == prod(outputs.shape) > 1:
            name = outputs.names[number]
        return f"{('Re', 'Im')[part]} {name}" if self.field.is_complex else name

    def restore(self, own: Array) -> NDArray[Any]:
        """Values for its own columns, in its shape."""
        values = np.ascontiguousarray(own).view(complex) if len(own) > self.size else own
        return (values if self.field.is_complex else values.real).reshape(self.field.shape)

    @cached_property
    def factor(self) -> Array:
        """(r, k ≤ r): `z @ factor` has the Euclidean norm of its columns."""
        modes = self.emulator.outputs.modes[:, self.columns]
        return modes if modes.shape[1] <= len(modes) else gram_root(modes @ modes.T)

    @cached_property
    def modes(self) -> Modes:
        """Its leading principal components, over the runs that the model keeps as examples."""
        examples = self.emulator.validation.examples
        z = examples.z[: examples.random] - examples.z[: examples.random].mean(axis=0)
        variances, axes = principal_axes(z @ self.factor)
        count = min(MODES, int(np.sum(variances > 1e-12 * variances[0])))
        readout = self.factor @ axes[:, :count]
        mixtures = (z @ readout).T @ z / variances[:count, None]
        shapes = mixtures @ self.emulator.outputs.modes[:, self.columns]
        peaks = shapes[np.arange(count), np.abs(shapes).argmax(axis=1)]
        return Modes(shapes / peaks[:, None], readout * peaks, variances[:count] / variances.sum())


def quantities(emulator: Emulator) -> list[Quantity]:
    """Each named field, each of a few scalars, and runs of many scalars that are scaled alike."""
    fields, is_complex = list(output_fields(emulator)), emulator.outputs.is_complex
    size = fields[-1].part.stop
    if len(fields) == 1 and len(fields[0].shape) == 1 and "mesh" not in emulator.attachments:
        name = fields[0].name
        if size <= SEPARATE_OUTPUTS:
            stem = "y" if name == "Y" else f"{name}_"
            fields = [Field(f"{stem}{i + 1}", (), i, is_complex) for i in range(size)]
        elif 1 < len(runs := _alike(emulator)) <= SEPARATE_OUTPUTS:
            fields = [Field(f"{name}[{a}:{b}]", (b - a,), a, is_complex) for a, b in runs]
    elif len(fields) == size > MOST_SEPARATE:
        fields = [
            Field(f"{fields[a].name}..{fields[b - 1].name}", (b - a,), a, is_complex)
            if b > a + 1
            else fields[a]
            for a, b in _alike(emulator)
        ]
    return [Quantity(emulator, field) for field in fields]


def _alike(emulator: Emulator) -> list[tuple[int, int]]:
    """Ranges of outputs in one group. A constant goes with its neighbours."""
    gain = emulator.outputs.gain.reshape(prod(emulator.outputs.shape), -1).max(axis=1)
    varying = np.flatnonzero(gain)
    edges = varying[1:][np.diff(gain[varying]) != 0].tolist()
    return list(zip([0, *edges], [*edges, len(gain)], strict=True))

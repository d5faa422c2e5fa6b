"""After a fit of a wide field: pay only for the modes that the model uses.

The output codec keeps nearly all of the snapshots, and a model may then predict in a small part of
that space. Turning the coordinates so that this part comes first makes decoding a thin product,
and lets the file drop the rest.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import Description, Model, Subspace
from surrogate.core.numerics import eigenpairs
from surrogate.emulator.submodel import Submodel
from surrogate.encoding.modes import WIDE
from surrogate.storage.flatten import stored_as

SPARE_VALUES = 1 << 22  # in the modes that are kept only to draw the examples' true outputs
# A reduced solve needs them too. Up to so many modes, each of at least that share of the variance,
# may take eight times those values.
FOR_SOLVES, UNPREDICTED = 40, 1e-8
ROUNDING = 1e-11


@stored_as("narrowed")
@final
@attrs.frozen(eq=False)
class Narrowed(Model):
    """A model in turned coordinates, of which it uses the first few."""

    model: Model
    axes: Array  # (r, k), orthonormal columns
    spare: int  # further coordinates, which it leaves at zero

    def predict(self, x: Array) -> Array:
        return self._turn(self.model.predict(x))

    def gradient(self, x: Array) -> Array:
        return self._turn(self.model.gradient(x).swapaxes(1, 2)).swapaxes(1, 2)

    def spread(self, x: Array) -> Array:
        return self.model.spread(x)

    def doubt(self, x: Array) -> Array:
        return self.model.doubt(x)

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        """The model's own. Off the `axes` it has no subspace, so only the distance counts."""
        along, across = np.hsplit(y, [self.axes.shape[1]])
        turned_back = along @ self.axes.T + np.outer(np.linalg.norm(across, axis=1), self._normal)
        return self.model.log_density(x, turned_back, variance)

    def subspaces(self) -> Sequence[Subspace]:
        return [
            Subspace(self._turn(s.mean), self._turn(s.modes.T).T) for s in self.model.subspaces()
        ]

    def locate(self, x: Array) -> Indices:
        return self.model.locate(x)

    def describe(self, names: Sequence[str]) -> Description:
        return self.model.describe(names)

    @cached_property
    def _normal(self) -> Array:
        """(r,): a unit vector that is orthogonal to the `axes`."""
        return np.linalg.qr(self.axes, mode="complete").Q[:, -1].copy()

    def _turn(self, z: Array) -> Array:
        used = self.axes.shape[1]
        turned = np.zeros((*z.shape[:-1], used + self.spare), like=z)
        turned[..., :used] = z @ self.axes
        return turned


def narrow(submodel: Submodel) -> Submodel:
    """The same predictions, intervals and bases, from fewer modes where that is possible."""
    model, codec, validation = submodel.model, submodel.decoder.codec, submodel.validation
    examples = validation.examples
    if codec.affine.size < WIDE or not (subspaces := model.subspaces()):
        return submodel
    spanning = np.hstack([np.column_stack([s.mean, s.modes]) for s in subspaces])
    turn, sizes, _ = np.linalg.svd(spanning, full_matrices=spanning.shape[1] < len(spanning))
    used, unused = np.hsplit(turn, [max(int(np.sum(sizes > ROUNDING)), 1)])
    strays = model.predict(submodel.inputs.encode(examples.table)) @ unused
    if 5 * unused.shape[1] < len(turn) or np.abs(strays).max() > 100 * ROUNDING:
        return submodel

    remainder = examples.z @ unused
    energies, directions = eigenpairs(remainder.T @ remainder / len(remainder))
    needed = min(
        int(np.sum(energies > UNPREDICTED)), FOR_SOLVES, 8 * SPARE_VALUES // codec.mean.size
    )
    spare = unused @ directions[:, : max(SPARE_VALUES // codec.mean.size, needed)]
    kept = np.hstack([used, spare])
    affine = np.empty((1 + kept.shape[1], len(codec.mean)))
    affine[0] = codec.mean
    np.matmul(kept.T, codec.modes, out=affine[1:])
    left_out = codec.left_out + float(energies[spare.shape[1] :].sum())
    codec = attrs.evolve(codec, affine=affine, left_out=left_out)
    examples = attrs.evolve(examples, z=examples.z @ kept, residuals=examples.residuals @ kept)
    calibration = validation.calibration.turned(kept, submodel.decoder.codec)
    return attrs.evolve(
        submodel,
        model=Narrowed(model, np.ascontiguousarray(used), spare.shape[1]),
        decoder=attrs.evolve(submodel.decoder, codec=codec),
        validation=attrs.evolve(validation, calibration=calibration, examples=examples),
    )

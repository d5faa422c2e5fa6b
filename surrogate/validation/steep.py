"""The spread of a pointwise model, raised where its prediction is steep in the inputs."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.context import Context
from surrogate.core.fitted import Description, Fit, MappedModel, Model
from surrogate.core.samples import CHUNK_ROWS, Samples
from surrogate.storage.flatten import stored_as

TYPICAL = 0.5  # times the mean slope, at which the spread is doubled


@stored_as("steep")
@final
@attrs.frozen(eq=False)
class Steep(MappedModel):
    """spread × (1 + ‖∂y/∂inputs‖ / typical): a feature that is misplaced errs by its slope."""

    inner: Model
    inputs: int  # the first columns of x; the others are the position
    typical: float

    def map_inputs(self, x: Array) -> Array:
        return x

    def gradient(self, x: Array) -> Array:
        return self.inner.gradient(x)

    def spread(self, x: Array) -> Array:
        return self.inner.spread(x) * (1 + _slopes(self.inner, self.inputs, x) / self.typical)

    def describe(self, names: Sequence[str]) -> Description:
        return self.inner.describe(names)


def with_steepness(fit: Fit, samples: Samples, context: Context) -> Fit:
    inputs = samples.x.shape[1] - samples.layout.positions
    parts = np.array_split(samples.x, len(samples) // CHUNK_ROWS + 1)
    slopes = np.concatenate(context.map(lambda x: _slopes(fit.model, inputs, x), parts))
    typical = TYPICAL * float(slopes.mean()) or 1.0
    spread = fit.held_out_spread(samples) * (1 + slopes / typical)
    return attrs.evolve(fit, model=Steep(fit.model, inputs, typical), spread=spread)


def _slopes(model: Model, inputs: int, x: Array) -> Array:
    slopes: Array = np.linalg.norm(model.gradient(x)[..., :inputs], axis=(1, 2))
    return slopes

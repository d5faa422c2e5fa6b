"""The fitted model: the mean of a few perceptrons."""

from typing import final

import attrs
import numpy as np

from surrogate import Array, Model
from surrogate_plugins.network.perceptron import Layers, forward, jacobian


@final
@attrs.frozen(eq=False)
class Ensemble(Model):
    members: tuple[Layers, ...]
    centre: Array
    scale: Array

    def predict(self, x: Array) -> Array:
        columns = ((x - self.centre) * self.scale).T
        parts = np.array_split(columns, len(x) // 512 + 1, axis=1)
        means = [np.mean([forward(m, part)[0] for m in self.members], axis=0) for part in parts]
        return np.hstack(means).T

    def gradient(self, x: Array) -> Array:
        columns = ((x - self.centre) * self.scale).T
        return np.mean([jacobian(m, columns) for m in self.members], axis=0) * self.scale

"""The fitted model: the mean of a few perceptrons."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate import Array, Description, Model
from surrogate_plugins.network.perceptron import Perceptron, Tape

TAPE_COLUMNS = 128  # so few that BLAS starts no threads
NUDGE, REACH = 1e-4, 0.03  # in widths of the box


def standardized(x: Array, centre: Array, scale: Array) -> Array:
    """(n, d) -> (n, d + 1): what a perceptron reads."""
    return np.column_stack([(x - centre) * scale, np.ones(len(x))])


@final
@attrs.frozen(eq=False)
class Ensemble(Model):
    """`share` times the mean of the members, plus a plane. Evaluated in double precision."""

    members: tuple[Perceptron, ...]
    centre: Array  # (d,)
    scale: Array  # (d,)
    share: float
    trend: Array  # (d + 1, m), on the standardised inputs
    error: float  # the squared norm that remains where the members agree
    nudge: Array | None = None  # (d,): a small step of x

    def predict(self, x: Array) -> Array:
        inputs = standardized(x, self.centre, self.scale)
        y: Array = self.share * self._predictions(inputs).mean(axis=0) + inputs @ self.trend
        return y

    def spread(self, x: Array) -> Array:
        """√error + ‖δ‖ + REACH ‖∂δ‖, with δ the members' deviations from their mean.

        The slope along the `nudge` tells where the members only happen to cross.
        """
        deviations = self._deviations(x)
        spread: Array = math.sqrt(self.error + 1e-30) + _size(deviations)
        if self.nudge is not None:
            spread += REACH / NUDGE * _size(self._deviations(x + self.nudge) - deviations)
        return spread

    def gradient(self, x: Array) -> Array:
        inputs, outputs = standardized(x, self.centre, self.scale), len(self.members[0].last)
        total = np.zeros((len(x), outputs, x.shape[1]))
        for start in range(0, len(x), TAPE_COLUMNS):
            rows = slice(start, start + TAPE_COLUMNS)
            for net in self._doubles:
                tape = Tape(net, len(inputs[rows]))
                for output, unit in enumerate(np.eye(outputs)):
                    pull = np.ones_like(tape.forward(inputs[rows].T)) * unit[:, None]
                    total[rows, output] += tape.input_gradients(pull).T
        return (total * (self.share / len(self.members)) + self.trend[:-1].T) * self.scale

    def describe(self, names: Sequence[str]) -> Description:
        net = self.members[0]
        shape = f"{len(net.hidden) + 1} layers of {net.width} gated units"
        line = f"Neural network: {shape}, averaged over {len(self.members)} trainings"
        return {"kind": "network", "lines": [line], "parts": []}

    def _deviations(self, x: Array) -> Array:
        predictions = self._predictions(standardized(x, self.centre, self.scale))
        deviations: Array = predictions - predictions.mean(axis=0)
        return deviations

    def _predictions(self, inputs: Array) -> Array:
        return np.stack([net(inputs) for net in self._doubles])

    @cached_property
    def _doubles(self) -> list[Perceptron]:
        return [member.astype(float) for member in self.members]


def _size(deviations: Array) -> Array:
    """(members, n, m) -> (n,)."""
    size: Array = np.sqrt(np.einsum("knm,knm->n", deviations, deviations) / len(deviations))
    return size

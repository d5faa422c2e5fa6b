"""Sobolev training (Czarnecki et al. 2017): the errors of a network's gradient join its loss."""

from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Indices
from surrogate_plugins.network.perceptron import Matrix, Tape

STEP = 0.01  # in the standardised inputs: as short as single precision allows


@final
@attrs.frozen(eq=False)
class Slopes:
    """The rows' gradients by the standardised inputs, and the weight of each derivative."""

    gradients: Matrix  # (n, m, d), with 0 for the missing
    weights: Matrix  # (n, d)

    @classmethod
    def of(cls, gradients: Array, trust: Array, scale: Array) -> Self:
        """From those by x, with their weights `trust`, (d,)."""
        weights = ~np.isnan(gradients[:, 0]) * trust * scale**2
        return cls(np.nan_to_num(gradients / scale).astype(np.float32), weights.astype(np.float32))

    def probes(
        self, tape: Tape, x: Matrix, rows: Indices, shares: Matrix, rng: np.random.Generator
    ) -> tuple[Matrix, Matrix, float]:
        """For a batch x that the `tape` has just passed: points (d + 1, 2 b), pulls, and the loss.

        With the error r of the gradient held fixed, ‖r‖² / 2 changes with the weights as ∇f · r
        does, which is a difference of f at two points. So no second derivative is needed. Several
        outputs are summed with random signs.
        """
        signs = rng.choice(np.array([-1, 1], np.float32), (self.gradients.shape[1], len(rows)))
        misses = tape.input_gradients(signs) - np.einsum("bmd,mb->db", self.gradients[rows], signs)
        weighted = misses * self.weights[rows].T * shares
        lengths = np.linalg.norm(weighted, axis=0) + 1e-20
        step = np.zeros_like(x)
        step[:-1] = STEP * weighted / lengths
        pull = signs * lengths / (2 * STEP)
        points, pulls = np.hstack([x + step, x - step]), np.hstack([pull, -pull])
        return points, pulls, float(np.vdot(weighted, misses))

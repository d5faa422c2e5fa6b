"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbases of Shampoo's factors."""

from typing import Self, final

import attrs
import numpy as np

from surrogate_plugins.network.perceptron import Matrix

MOMENTUM, MEMORY = 0.95, 0.99
REFRESH = 25


@final
@attrs.define(eq=False)
class Moments:
    """What the optimiser knows of one matrix's gradients G."""

    left: Matrix
    right: Matrix
    left_basis: Matrix
    right_basis: Matrix
    mean: Matrix
    square: Matrix

    @classmethod
    def of(cls, layer: Matrix) -> Self:
        left, right = (np.eye(size, dtype=layer.dtype) for size in layer.shape)
        return cls(0 * left, 0 * right, left, right, 0 * layer, 0 * layer)

    def direction(self, gradient: Matrix, step: int) -> Matrix:
        self.left += (1 - MEMORY) * (gradient @ gradient.T - self.left)
        self.right += (1 - MEMORY) * (gradient.T @ gradient - self.right)
        if step % REFRESH == 0:
            mean = self.left_basis @ self.mean @ self.right_basis.T
            self.left_basis = np.linalg.eigh(self.left)[1]
            self.right_basis = np.linalg.eigh(self.right)[1]
            self.mean = self.left_basis.T @ mean @ self.right_basis
        rotated = self.left_basis.T @ gradient @ self.right_basis
        self.mean += (1 - MOMENTUM) * (rotated - self.mean)
        self.square += (1 - MEMORY) * (rotated**2 - self.square)
        unbias = (1 - MEMORY ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        scaled = unbias * self.mean / (np.sqrt(self.square) + 1e-8)
        return self.left_basis @ scaled @ self.right_basis.T

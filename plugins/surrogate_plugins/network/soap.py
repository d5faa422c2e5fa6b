"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbases of Shampoo's factors."""

from typing import Self, final

import attrs
import numpy as np

from surrogate_plugins.network.perceptron import Matrix

MOMENTUM, MEMORY = 0.95, 0.95
STEPS_PER_BASIS = 25
WIDEST = 256  # a longer side of a matrix is not rotated, since its eigenbasis costs too much


@final
@attrs.define(eq=False)
class Moments:
    """Running means of the gradients G of a matrix, or of a stack of them. Updated in place."""

    left: Matrix  # of G Gᵀ
    right: Matrix  # of Gᵀ G
    left_basis: Matrix  # U, the eigenvectors of `left`
    right_basis: Matrix  # V
    mean: Matrix  # of Uᵀ G V
    square: Matrix  # of its squared elements

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        *stack, rows, columns = matrix.shape
        sides = [size if size <= WIDEST else 0 for size in (rows, columns)]
        left, right = (np.zeros((*stack, size, size), matrix.dtype) for size in sides)
        return cls(
            left, right, left.copy(), right.copy(), np.zeros_like(matrix), np.zeros_like(matrix)
        )

    def direction(self, gradient: Matrix, step: int) -> Matrix:
        """Take in a step's gradient, and return the change per unit rate. Steps count from 0."""
        for factor, side in ((self.left, gradient), (self.right, gradient.mT)):
            if factor.size:
                factor *= MEMORY
                factor += side @ side.mT
        if step % STEPS_PER_BASIS == 0:
            mean = _product(self.left_basis, self.mean, self.right_basis.mT)
            self.left_basis = np.linalg.eigh(self.left).eigenvectors
            self.right_basis = np.linalg.eigh(self.right).eigenvectors
            self.mean = _product(self.left_basis.mT, mean, self.right_basis)
        rotated = _product(self.left_basis.mT, gradient, self.right_basis)
        self.mean *= MOMENTUM
        self.mean += rotated
        self.square *= MEMORY
        self.square += rotated**2 + 1e-24
        unbias = _count(MEMORY, step) ** 0.5 / _count(MOMENTUM, step)
        scaled = -unbias * self.mean / np.sqrt(self.square)
        return _product(self.left_basis, scaled, self.right_basis.mT)


def _count(decay: float, step: int) -> float:
    """The sum of the weights in a running sum."""
    return (1 - decay ** (step + 1)) / (1 - decay)


def _product(left: Matrix, middle: Matrix, right: Matrix) -> Matrix:
    """An empty factor stands for the identity."""
    middle = left @ middle if left.size else middle
    return middle @ right if right.size else middle

"""A residual perceptron of gated linear units (Dauphin et al. 2017), and its derivatives.

Samples are columns here, so that each layer's values are contiguous. Every matrix has its biases
as the last column, and every layer's input has a last row of ones.
"""

from typing import Any, Self, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate import serial_product

Matrix: TypeAlias = NDArray[np.floating[Any]]

CACHED_COLUMNS = 768  # with fewer, threads wait for the interpreter
INITIAL_GAIN, INITIAL_OUTPUT_GAIN = 0.6, 0.06


@final
@attrs.frozen(eq=False)
class Perceptron:
    """Each layer adds b ⊙ a / √(1 + a²) to the state h, where (a, b) = W h. The first reads x.

    The gate is bounded, so far from the data the outputs grow at most linearly. It needs no
    exponential, which would take longer than the product with W.
    """

    first: Matrix  # (2 w, d + 1)
    hidden: Matrix  # (depth - 1, 2 w, w + 1)
    last: Matrix  # (m, w + 1)

    @classmethod
    def random(cls, d: int, m: int, width: int, depth: int, rng: np.random.Generator) -> Self:
        def draw(gain: float, *shape: int) -> Matrix:
            return rng.normal(0, gain / np.sqrt(shape[-1]), shape).astype(np.float32)

        first = draw(INITIAL_GAIN, 2 * width, d + 1)
        hidden = draw(INITIAL_GAIN, depth - 1, 2 * width, width + 1)
        return cls(first, hidden, draw(INITIAL_OUTPUT_GAIN, m, width + 1))

    @property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        return self.first, self.hidden, self.last

    @property
    def width(self) -> int:
        return len(self.first) // 2

    def astype(self, dtype: type) -> Self:
        return type(self)(*(matrix.astype(dtype) for matrix in self.matrices))

    def __call__(self, x: Matrix) -> Matrix:
        """(n, d + 1) -> (n, m), in the precision of x."""
        y = np.empty((len(x), len(self.last)), x.dtype, like=x)
        for start in range(0, len(x), CACHED_COLUMNS):
            rows = slice(start, start + CACHED_COLUMNS)
            y[rows] = self._outputs(x[rows].T).T
        return y

    def _outputs(self, x: Any) -> Matrix:
        state = np.zeros((self.width + 1, x.shape[1]), x.dtype, like=x)
        state[-1], norm = 1, np.empty_like(state[:-1])
        layers: list[Any] = [self.first, *self.hidden]
        for layer in layers:
            a, b = serial_product(layer, x).reshape(2, *norm.shape)
            np.square(a, out=norm)
            norm += 1
            a /= np.sqrt(norm, out=norm)
            a *= b
            state[:-1] += a
            x = state
        outputs: Matrix = self.last @ state
        return outputs


@final
class Tape:
    """What backpropagation needs of a pass over n columns, in buffers that serve many passes."""

    def __init__(self, net: Perceptron, n: int) -> None:
        depth, dtype = len(net.hidden) + 1, net.first.dtype
        self._net = net
        self._halves = np.empty((2, net.width, n), dtype)
        self._states = np.ones((depth, net.width + 1, n), dtype)
        self._slopes = np.empty((depth, 2, net.width, n), dtype)  # of each layer's term, by a and b

    def forward(self, x: Matrix) -> Matrix:
        """(d + 1, n) -> (m, n)."""
        self._x, (a, b) = x, self._halves
        for number, layer in enumerate((self._net.first, *self._net.hidden)):
            (by_a, gate), state = self._slopes[number], self._states[number]
            np.matmul(layer, x, out=self._halves.reshape(len(layer), -1))
            np.square(a, out=by_a)
            by_a += 1
            norm = np.sqrt(by_a, out=state[:-1])
            np.divide(a, norm, out=gate)
            by_a *= norm
            np.divide(b, by_a, out=by_a)
            np.multiply(b, gate, out=state[:-1])
            if number:
                state[:-1] += x[:-1]
            x = state
        return self._net.last @ x

    def weight_gradients(self, pull: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """Of Σ pull ⊙ outputs, by each of the `matrices`. Uses up the forward pass."""
        first, hidden = self._backward(pull)
        return first @ self._x.T, hidden @ self._states[:-1].mT, pull @ self._states[-1].T

    def input_gradients(self, pull: Matrix) -> Matrix:
        """(m, n) -> (d, n): of Σ pull ⊙ outputs, by x. Uses up the forward pass."""
        gradients: Matrix = self._net.first[:, :-1].T @ self._backward(pull)[0]
        return gradients

    def _backward(self, pull: Matrix) -> tuple[Matrix, Matrix]:
        """The gradients by (a, b), of the first layer and of the others."""
        depth, _, width, n = self._slopes.shape
        pulls = self._slopes.reshape(depth, 2 * width, n)
        by_state = np.dot(self._net.last[:, :-1].T, pull)  # matmul is slow for one output
        for number in range(depth - 1, 0, -1):
            self._slopes[number] *= by_state
            by_state += self._net.hidden[number - 1, :, :-1].T @ pulls[number]
        self._slopes[0] *= by_state
        return pulls[0], pulls[1:]

"""A multilayer perceptron as a tuple of matrices, each with its biases as the last column.

Samples are columns here, so that every layer's activations are contiguous.
"""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.floating[Any]]
Layers: TypeAlias = tuple[Matrix, ...]


def initial_layers(sizes: list[int], rng: np.random.Generator) -> Layers:
    shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise(sizes)]
    layers = [rng.standard_normal(shape) / np.sqrt(shape[1]) for shape in shapes]
    layers[-1] *= 0
    return tuple(layer.astype(np.float32) for layer in layers)


def forward(layers: Layers, x: Matrix) -> tuple[Matrix, list[Matrix], list[Matrix]]:
    """(d, n) -> the outputs, each layer's inputs, and the slopes of the activations."""
    inputs, slopes = [np.vstack([x, np.ones_like(x[:1])])], []
    for layer in layers[:-1]:
        z = layer @ inputs[-1]
        gate = 0.5 + 0.5 * np.tanh(0.5 * z)
        z *= gate
        inputs.append(np.vstack([z, inputs[0][-1:]]))
        slopes.append(gate + z * (1 - gate))
    return layers[-1] @ inputs[-1], inputs, slopes


def backward(layers: Layers, inputs: list[Matrix], slopes: list[Matrix], pull: Matrix) -> Layers:
    """The loss's gradient by each layer, from `pull`, its gradient by the outputs."""
    gradients = [pull @ inputs[-1].T]
    for number in reversed(range(len(slopes))):
        pull = layers[number + 1][:, :-1].T @ pull
        pull *= slopes[number]
        gradients.append(pull @ inputs[number].T)
    return tuple(reversed(gradients))


def jacobian(layers: Layers, x: Matrix) -> Matrix:
    """(d, n) -> (n, m, d)."""
    rows = layers[-1][:, :-1]
    for layer, slope in zip(layers[-2::-1], reversed(forward(layers, x)[2]), strict=True):
        rows = (rows * slope.T[:, None]) @ layer[:, :-1]
    return rows

"""The learned equations, and their time step."""

from collections.abc import Sequence
from itertools import pairwise
from typing import final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.reduction.dynamics.polynomials import Polynomials
from surrogate.reduction.dynamics.signals import divide
from surrogate.storage.flatten import stored_as


@stored_as("dynamics.equations")
@final
@attrs.frozen(eq=False)
class Equations:
    """(d/dt)ᵒ (z - G u) = A z + C z' + c + B u + H(w, w) + T(y, y, y), for r coordinates z.

    Here u are p signals, w = (z, u), and y are the first q coordinates. The order o is 1 or 2, and
    C is there only for 2. Each operator is a sum of k terms, weighted by the `polynomials` of the
    inputs. The operators hold for the scheme of `Operators.step`, whose errors they make up for.
    Time is counted in a unit of its own.
    """

    polynomials: Polynomials
    order: int
    implicitness: float  # θ: 1/2 is the trapezoidal rule, 1 the backward and 0 the forward Euler
    linear: Array  # (k, r, o r + 1 + 2 p): A, C, c, B, and a matrix for the change of u in a step
    correction: Array | None  # like `linear`, to which it is added h² times, for a step h
    feedthrough: Array  # (k, r, p): G
    quadratic: Array | None  # (j, r + p, r, r + p): H, for the first j ≤ k polynomials
    substeps: int = 1  # of the scheme, in one step of a roll-out
    smooth_signals: bool = False  # whether the substeps see curves between the samples, or chords
    cubic: Array | None = None  # (j, q, q, r, r): T, with zeros beyond q in the last axis

    @property
    def rank(self) -> int:
        return int(self.linear.shape[1])

    def at(self, x: Array) -> "Operators":
        """The operators of n runs, from their inputs in the unit box, (n, d)."""
        weights = self.polynomials(x)
        correction = None if self.correction is None else np.tensordot(weights, self.correction, 1)
        linear, feedthrough = (np.tensordot(weights, a, 1) for a in (self.linear, self.feedthrough))
        return Operators(self, weights, linear, correction, feedthrough)


@final
@attrs.frozen(eq=False)
class Operators:
    """The equations of n runs. A *state* is z and, for order 2, then the rate of z - G u."""

    equations: Equations
    weights: Array
    linear: Array
    correction: Array | None
    feedthrough: Array

    def step(self, state: Array, before: Array, after: Array, h: Array) -> Array:
        """The states, (n, o r), a time h later, (n, 1), as the signals go `before` to `after`.

        This is the θ-method, linearised about the start of the step, so it takes one linear solve.
        For θ = 1/2 that is Kahan's method, of second order, and for order 2 it is Newmark's.
        """
        rank = self.equations.rank
        z, rate = state[:, :rank], state[:, rank:]
        force, jacobian = self._linearised(z, before, after, h)
        direct = _apply(self.feedthrough, after - before) / h
        if self.equations.order == 1:
            return z + h * _solve(np.eye(rank) - jacobian, direct + force)
        slope = _solve(np.eye(rank) - h[..., None] / 2 * jacobian, direct + rate + h / 2 * force)
        return np.concatenate([z + h * slope, 2 * (slope - direct) - rate], axis=-1)

    def rate_towards(self, z: Array, target: Array, before: Array, after: Array, h: Array) -> Array:
        """For order 2: the second half of the state from which one step leads to `target`."""
        force, jacobian = self._linearised(z, before, after, h)
        slope, direct = (target - z) / h, _apply(self.feedthrough, after - before) / h
        return slope - direct - h / 2 * (force + _apply(jacobian, slope))

    def roll_out(self, state: Array, signals: Array, steps: Array) -> Array:
        """z at all times, (n, t, r), for `steps`, (n, t - 1), and `signals` at all substeps.

        A run that diverges may hold infinities or NaN.
        """
        parts, is_linear = self.equations.substeps, self.equations.quadratic is None
        states = np.full((steps.shape[1] + 1, *state.shape), np.nan)
        states[0], h = state, steps / parts
        with np.errstate(all="ignore"):
            if is_linear and h.size and np.allclose(h, h[:, :1], rtol=1e-9, atol=0):
                self._repeat_affine_step(states, signals, h.mean(axis=1, keepdims=True))
            else:
                for k, length in enumerate(h.T[..., None]):
                    for n in range(k * parts, (k + 1) * parts):
                        state = self.step(state, signals[:, n], signals[:, n + 1], length)
                    states[k + 1] = state
        return states[..., : self.equations.rank].swapaxes(0, 1)

    def amplification(self, h: float) -> float:
        """For linear equations: the greatest factor by which a step multiplies a mode of a run."""
        parts = self.equations.substeps
        matrix = self._affine_step(np.full((len(self.weights), 1), h / parts))[0]
        return float(np.abs(np.linalg.eigvals(matrix[:, : matrix.shape[2]])).max() ** parts)

    def _of(self, run: int) -> "Operators":
        one = slice(run, run + 1)
        correction = None if self.correction is None else self.correction[one]
        return Operators(
            self.equations, self.weights[one], self.linear[one], correction, self.feedthrough[one]
        )

    def _linearised(self, z: Array, before: Array, after: Array, h: Array) -> tuple[Array, Array]:
        """f and J, such that the right-hand side over a step is f + J s for the slope s of z."""
        rank, theta, change = z.shape[1], self.equations.implicitness, after - before
        linear, moving = self.linear, self.equations.order * rank
        if self.correction is not None:
            linear = linear + h[..., None] ** 2 * self.correction
        forcing = np.concatenate([np.ones((len(z), 1)), before + theta * change, change], axis=-1)
        jacobian = linear[..., :rank]
        force = _apply(jacobian, z) + _apply(linear[..., moving:], forcing)
        if (quadratic := self.equations.quadratic) is not None:
            w = np.concatenate([z, before], axis=-1)
            half = self._contracted(quadratic, w)
            force += _apply(half, np.concatenate([z, before + 2 * theta * change], axis=-1))
            jacobian = jacobian + 2 * half[..., :rank]
        if (cubic := self.equations.cubic) is not None:
            third = self._contracted(cubic, *[z[:, : cubic.shape[1]]] * 2)
            force, jacobian = force + _apply(third, z), jacobian + 3 * third
        jacobian = theta * h[..., None] * jacobian
        return force, jacobian + linear[..., rank:moving] if moving > rank else jacobian

    def _contracted(self, tensor: Array, *factors: Array) -> Array:
        """A matrix for each run: its first axes summed against the weights and the `factors`."""
        products = self.weights[:, : len(tensor)]
        for factor in factors:
            products = (products[..., None] * factor[:, None]).reshape(len(factor), -1)
        matrices: Array = products @ tensor.reshape(products.shape[1], -1)
        return matrices.reshape(len(products), *tensor.shape[-2:])

    def _affine_step(self, h: Array) -> tuple[Array, Array]:
        """For linear equations: `step` is [state, before, after] @ matrix + constant, by run."""
        size, width = self.equations.order * self.equations.rank, self.feedthrough.shape[2]
        probes = np.eye(size + 2 * width + 1, size + 2 * width)  # the last is zero
        state, before, after = np.split(probes, [size, size + width], axis=1)
        images = np.array([self._of(n).step(state, before, after, h[[n]]) for n in range(len(h))])
        return images[:, :-1] - images[:, -1:], images[:, -1:]

    def _repeat_affine_step(self, states: Array, signals: Array, h: Array) -> None:
        """Fill in `states` by the matrix of `step`, which is the same each time."""
        size, (matrix, constant) = states.shape[2], self._affine_step(h)
        both = np.concatenate([signals[:, :-1], signals[:, 1:]], axis=2)
        pushes, propagator = constant + both @ matrix[:, size:], matrix[:, :size]
        parts = self.equations.substeps
        push = pushes[:, ::parts]
        for n in range(1, parts):
            push = push @ propagator + pushes[:, n::parts]
        states[1:], propagator = push.swapaxes(0, 1), np.linalg.matrix_power(propagator, parts)
        for now, following in pairwise(states[:, :, None]):
            following += now @ propagator


def roll_out(
    equations: Equations, x: Array, state: Array, signals: Sequence[Array], steps: Sequence[Array]
) -> list[Array]:
    """z of runs of any lengths, which take their steps together."""
    longest, parts, smooth = max(map(len, steps)), equations.substeps, equations.smooth_signals
    fine = [divide(u, h, parts, smooth) for u, h in zip(signals, steps, strict=True)]
    padded_signals = np.array(
        [u.take(np.arange(longest * parts + 1), 0, mode="clip") for u in fine]
    )
    padded_steps = np.array([h.take(np.arange(longest), mode="clip") for h in steps])
    z = equations.at(x).roll_out(state, padded_signals, padded_steps)
    return [each[: len(u)] for each, u in zip(z, signals, strict=True)]


def _apply(matrices: Array, vectors: Array) -> Array:
    product: Array = (matrices @ vectors[..., None])[..., 0]
    return product


def _solve(matrices: Array, vectors: Array) -> Array:
    try:
        if len(matrices) == 1:
            return np.linalg.solve(matrices[0], vectors.T).T
        return np.linalg.solve(matrices, vectors[..., None])[..., 0]
    except np.linalg.LinAlgError:
        return np.full_like(vectors, np.nan)

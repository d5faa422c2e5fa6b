"""Collocation methods for z' = J z + b(t) + n(t, z) (Hairer and Wanner, 1996, IV.5)."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.wording import listed
from surrogate.reduction.forms import Numbers
from surrogate.reduction.newton import newton

ALMOST_ONE = 1 - 1e-9  # so that a load which switches at the end of a step acts until then
NODES = {
    "radau": (1 / 3, ALMOST_ONE),
    "gauss": (0.5 - 3**0.5 / 6, 0.5 + 3**0.5 / 6),
    "trapezoidal": (0.0, 1.0),
    "midpoint": (0.5,),
    "euler": (1.0,),
}

Rate = Callable[[int, Numbers], tuple[Numbers, Numbers]]
"""n and its Jacobian, from the number of a stage among those of all steps, and z."""


@final
@attrs.frozen(eq=False)
class Collocation:
    """A Butcher tableau."""

    nodes: Array  # (s,)
    stages: Array  # (s, s)
    weights: Array  # (s,)

    @classmethod
    @cache
    def named(cls, name: str) -> Self:
        if name not in NODES:
            raise ValueError(f"Got scheme={name!r}. Give one of: {listed(list(NODES))}.")
        nodes = np.array(NODES[name])
        powers = np.arange(1, len(nodes) + 1)
        integrals = np.append(nodes, 1)[:, None] ** powers / powers
        table = integrals @ np.linalg.inv(np.vander(nodes, increasing=True))
        return cls(nodes, table[:-1], table[-1])

    def stage_times(self, grid: Array) -> Array:
        """(steps × s,)."""
        return (np.outer(grid[:-1], 1 - self.nodes) + np.outer(grid[1:], self.nodes)).ravel()

    def linear(self, matrix: Numbers, loads: Numbers, start: Numbers, grid: Array) -> Numbers:
        """(len(grid), n), for b at the stage times. Equal steps share one propagator."""
        size, steps = len(start), np.diff(grid)
        loads, identity = loads.reshape(len(steps), -1), np.eye(size)
        states = np.empty((len(grid), size), np.result_type(matrix, loads, start))
        states[0] = start
        coupling, summing = np.kron(self.stages, matrix), np.kron(self.weights, identity)
        changes = np.flatnonzero(np.diff(np.round(np.log(steps / steps[0]), 9))) + 1
        for first, last in pairwise([0, *changes, len(steps)]):
            step = steps[first:last].mean()
            system = np.eye(len(coupling)) - step * coupling
            response = np.linalg.solve(system.T, step * summing.T)
            propagator = identity + response.reshape(-1, size, size).sum(axis=0).T @ matrix
            states[first + 1 : last + 1] = loads[first:last] @ response
            for before, after in pairwise(states[first : last + 1]):
                after += propagator @ before
        return states

    def nonlinear(
        self, matrix: Numbers, loads: Numbers, rest: Rate, start: Numbers, grid: Array, scale: float
    ) -> Numbers:
        """The same, with Newton's method for the stages' slopes times the step."""
        count, states = len(self.nodes), [start]
        guess = np.zeros(count * len(start), np.result_type(matrix, loads, start))

        def equations(first: int, step: float, flat: Numbers) -> tuple[Numbers, Numbers]:
            points = states[-1] + self.stages @ flat.reshape(count, -1)
            found = [rest(first + stage, point) for stage, point in enumerate(points)]
            rates, jacobians = (np.array(each) for each in zip(*found, strict=True))
            rates = rates + points @ matrix.T + loads[first : first + count]
            blocks = self.stages[:, None, :, None] * (jacobians + matrix)[:, :, None]
            jacobian = np.eye(len(flat)) - step * blocks.reshape(len(flat), -1)
            return flat - step * rates.ravel(), jacobian

        for number, step in enumerate(np.diff(grid)):
            reach = max(scale, float(np.linalg.norm(states[-1])))
            increments = newton(partial(equations, number * count, step), guess, reach)
            states.append(states[-1] + self.weights @ increments.reshape(count, -1))
        return np.array(states)

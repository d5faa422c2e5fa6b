"""Test problems with known answers, for the examples, the tests and the benchmarks."""

from typing import final

import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import require


def ishigami(x: Array) -> Array:
    """Ishigami and Homma's function with a = 7 and b = 0.1, on [-π, π]³. (n, 3) -> (n,)."""
    y: Array = np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
    return y


def kraichnan_orszag(x: Array) -> Array:
    """The three-mode problem KO-3, on [0, 1]², singular along x1 = 1/2. (n, 2) -> (n, 3).

    The state at time 10 + 2 x2 of z1' = z1 z3, z2' = -z2 z3, z3' = z2² - z1², starting from
    (1, 0.08 x1 - 0.04, 1).
    """
    from scipy.integrate import solve_ivp

    duration = 10 + 2 * x[:, 1]

    def rates(_: float, state: Array) -> Array:  # in time over duration, so all rows end together
        z1, z2, z3 = state.reshape(3, -1)
        slopes: Array = duration * np.array([z1 * z3, -z2 * z3, z2**2 - z1**2])
        return slopes.ravel()

    initial = np.concatenate([np.ones(len(x)), 0.08 * x[:, 0] - 0.04, np.ones(len(x))])
    solution = solve_ivp(rates, (0, 1), initial, "DOP853", t_eval=[1], rtol=1e-10, atol=1e-12)
    final_state: Array = solution.y.reshape(3, -1).T.copy()
    return final_state


@final
class HeatPlate:
    """Steady conduction in a square of 10 × 10 bilinear elements, solved with scikit-fem.

    The inputs are the temperatures of the lower, right, upper and left edges, then each
    element's conductivity. The outputs are the temperatures at the elements' midpoints.
    """

    def __init__(self) -> None:
        self._fem = require("skfem", "fem")
        ticks = np.linspace(0, 1, 11)
        self.mesh = self._fem.MeshQuad.init_tensor(ticks, ticks)
        self._basis = self._fem.Basis(self.mesh, self._fem.ElementQuad1(), intorder=2)
        self._conduction = self._fem.BilinearForm(
            lambda u, v, w: w.conductivity * np.sum(u.grad * v.grad, axis=0)
        )
        across, up = self.mesh.p
        on_edge = np.array([up == 0, across == 1, up == 1, across == 0], dtype=float)
        self._edge_shares = on_edge / np.maximum(on_edge.sum(axis=0), 1)  # a corner takes the mean
        self._boundary = self.mesh.boundary_nodes()

    @staticmethod
    def draw(count: int, rng: np.random.Generator) -> Array:
        """Random inputs, (count, 104), distributed as in Köstler's slides."""
        conductivities = np.maximum(rng.normal(1, 0.4, (count, 100)), 0.1)
        return np.hstack([rng.uniform(-1, 1, (count, 4)), conductivities])

    def solve(self, x: Array) -> Array:
        """One run: (104,) -> (100,)."""
        per_point = np.broadcast_to(x[4:, None], self._basis.dx.shape)
        matrix = self._conduction.assemble(self._basis, conductivity=per_point)
        fixed = x[:4] @ self._edge_shares
        nodal = self._fem.solve(*self._fem.condense(matrix, x=fixed, D=self._boundary))
        midpoints: Array = nodal[self.mesh.t].mean(axis=0)
        return midpoints

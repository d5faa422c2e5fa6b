"""The reduced equations at one x: M w'' + C w' + A w + N(w) = f, or those of lower order."""

from collections.abc import Callable, Sequence
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.reduction.forms import Numbers
from surrogate.reduction.newton import newton
from surrogate.reduction.projection import ReducedForm
from surrogate.reduction.stepping import Collocation

SINGULAR = 1e14  # the condition of a mass matrix


@final
@attrs.frozen(eq=False)
class Equations:
    """At some times or frequencies. The weights w are the known ones, g, then the modes', c."""

    matrices: Sequence[ReducedForm]  # of w, w' and w'', as far as there are any
    load: ReducedForm
    known: Numbers  # (times or 1, j)
    forces: Callable[[Array], tuple[Array, Array]] | None = None  # N, and its derivative by c

    def steady(self, start: Numbers | None = None, scale: float = 0.0) -> Numbers:
        """(p,). Newton's method takes a `start` for c, and its typical size."""
        matrix, load, known = self.matrices[0].at(), self.load.at()[:, 0], self.known[0]
        forces, on_modes = self.forces, matrix[:, len(known) :]
        load = load - matrix[:, : len(known)] @ known
        if forces is None or start is None:
            return np.concatenate([known, np.linalg.solve(on_modes, load)])

        def residual(coordinates: Array) -> tuple[Array, Array]:
            value, tangent = forces(np.concatenate([known, coordinates]))
            return on_modes @ coordinates + value - load, on_modes + tangent

        return np.concatenate([known, newton(residual, start, scale)])

    def harmonic(self, omegas: Array) -> Numbers:
        """(len(omegas), p): the amplitudes of w exp(iωt)."""
        known, loads = self._sampled(len(omegas))
        constants = [form.at() if form.is_constant else None for form in self.matrices]
        coordinates = np.empty(loads.shape, complex)
        for number, omega in enumerate(omegas):
            matrix = np.array(0j)
            for form, constant in zip(self.matrices[::-1], constants[::-1], strict=True):
                matrix = 1j * omega * matrix + (form.at(number) if constant is None else constant)
            on_known, on_modes = matrix[:, : known.shape[1]], matrix[:, known.shape[1] :]
            coordinates[number] = np.linalg.solve(
                on_modes, loads[number] - on_known @ known[number]
            )
        return np.hstack([known, coordinates])

    def transient(
        self, scheme: Collocation, grid: Array, starts: Sequence[Numbers], scale: float
    ) -> list[Numbers]:
        """w and its derivatives on the grid, from w and w' at its start.

        The equations must be given at the grid's times, followed by those of the stages. With
        w = Z c̃ + G g, where G is orthogonal to the modes in the mass, and with v = c̃' + C G g,
        the steps need no derivative of g.
        """
        times, count = len(grid), len(grid) + len(scheme.nodes) * (len(grid) - 1)
        (known, loads), stiffness = self._sampled(count), self.matrices[0]
        split, rank, mass = known.shape[1], loads.shape[1], self.matrices[-1].at()
        inverse = _inverse(mass[:, split:])
        lift = np.vstack([np.eye(split), -inverse @ mass[:, :split]])
        lifted, constant = known @ lift.T, stiffness.at() * stiffness.is_constant

        # All forces are divided by the mass.
        matrix = -inverse @ constant[:, split:]
        loads = (loads - lifted @ constant.T) @ inverse.T
        start, *speed = (each[split:] - lift[split:] @ each[:split] for each in starts)
        if speed:
            damping = inverse @ self.matrices[1].at()
            shifts, damping = lifted @ damping.T, damping[:, split:]
            # Speeds are scaled like displacements, for Newton's test of convergence.
            unit = np.diff(grid).mean()
            rows = [np.zeros((rank, rank)), np.eye(rank) / unit], [unit * matrix, -damping]
            matrix, start = np.block([*rows]), np.append(start, unit * (speed[0] + shifts[0]))
            loads = np.hstack([-shifts, unit * (loads + shifts @ damping.T)])
            inverse = unit * np.vstack([np.zeros_like(inverse), inverse])

        def rest(time: int, state: Numbers) -> tuple[Numbers, Numbers]:
            """Of the operator if it varies, and of the nonlinear forces."""
            weights = lifted[time] + np.append(np.zeros(split), state[:rank])
            value, tangent = self.forces(weights) if self.forces else (0, 0)
            if not stiffness.is_constant:
                now = stiffness.at(time)
                value, tangent = value + now @ weights, tangent + now[:, split:]
            slopes = np.hstack([-inverse @ tangent, np.zeros((len(state), len(state) - rank))])
            return -inverse @ value, slopes

        if stiffness.is_constant and self.forces is None:
            states = scheme.linear(matrix, loads[times:], start, grid)
            rates = states @ matrix.T + loads[:times]
        else:
            later = (matrix, loads[times:], lambda stage, state: rest(times + stage, state))
            states = scheme.nonlinear(*later, start, grid, scale)
            rates = (
                states @ matrix.T + loads[:times] + [rest(*each)[0] for each in enumerate(states)]
            )

        derivatives, boundary = [states[:, :rank], rates[:, :rank]], [known[:times]]
        for _ in starts:
            boundary.append(_derivative(boundary[-1], grid))
        if speed:
            dragged = boundary[1] @ (inverse[rank:] @ self.matrices[1].at() @ lift).T
            derivatives.append((rates[:, rank:] - dragged) / unit)
        pairs = zip(boundary, derivatives, strict=True)
        return [g @ lift.T + np.pad(c, [(0, 0), (split, 0)]) for g, c in pairs]

    def residuals(self, derivatives: Sequence[Numbers], times: Any) -> Numbers:
        """(n, k): of the linear terms, in the norm's test vectors."""
        pairs = zip(self.matrices, derivatives, strict=True)
        load = self.load.measure(np.ones((1, 1)), times)
        return np.asarray(sum(form.measure(weights, times) for form, weights in pairs) - load)

    def approximation(self, derivatives: Sequence[Numbers], times: Any) -> Array:
        """(n,): what interpolation adds to the residual."""
        pairs = [*zip(self.matrices, derivatives, strict=True)]
        pairs.append((self.load, np.ones((len(derivatives[0]), 1))))
        return np.asarray(sum(form.approximation(weights, times) for form, weights in pairs))

    def _sampled(self, count: int) -> tuple[Numbers, Numbers]:
        """g and f at each time."""
        known = np.broadcast_to(self.known, (count, self.known.shape[1]))
        return known, self.load.times(np.ones((count, 1)))


def _inverse(mass: Numbers) -> Numbers:
    try:
        inverse = np.linalg.inv(mass)
        if np.linalg.norm(mass) * np.linalg.norm(inverse) < SINGULAR:
            return inverse
    except np.linalg.LinAlgError:
        pass
    raise ValueError(
        "The mass is singular on the basis. Equations with algebraic constraints, such as those "
        "of incompressible flow, are not supported: eliminate the constraints, or use Dynamics."
    )


def _derivative(values: Numbers, grid: Array) -> Numbers:
    if (values == values[0]).all():
        return np.zeros_like(values)
    return np.asarray(np.gradient(values, grid, axis=0, edge_order=2 if len(grid) > 2 else 1))

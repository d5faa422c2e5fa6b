"""Transient scikit-fem problems, of which a model sees only the inputs, a signal and the states."""

import numpy as np
import skfem
from scipy.sparse.linalg import splu
from scipy.stats import qmc
from skfem.helpers import dot, grad
from skfem.models import laplace, mass
from skfem.models.elasticity import lame_parameters, linear_elasticity

RUNS, TESTS = 10, 3
TIMES, LONGER = np.linspace(0, 1, 81), np.linspace(0, 1.5, 121)
STEP = TIMES[1]
CONDUCTION = skfem.BilinearForm(lambda u, v, w: w.k * dot(grad(u), grad(v)))


def bump(t, centre, width):
    return np.exp(-(((t - centre) / width) ** 2))


def factorise(matrix):
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


class Heat:
    """A plate of two materials, heated on a spot and cooled at an edge. Backward Euler."""

    low, high = (0.2, 0.2), (1, 1)
    order, quadratic, degree = 1, False, 1  # the form that opinf is told

    def __init__(self, unknowns):
        ticks = np.linspace(0, 1, round(unknowns**0.5))
        mesh = skfem.MeshTri.init_tensor(ticks, ticks)
        self.basis = basis = skfem.Basis(mesh, skfem.ElementTriP1())
        self.free = basis.complement_dofs(basis.get_dofs(lambda p: p[0] == 0))
        self.points = basis.global_coordinates().value
        self.mass = self.inner(mass.assemble(basis))
        self.force = self.mass @ (bump(mesh.p[0], 0.6, 0.1) * bump(mesh.p[1], 0.4, 0.1))[self.free]

    def inner(self, matrix):
        return matrix[self.free][:, self.free]

    def conductivity(self, x):
        return np.where(self.points[1] < 0.5, x[0], x[1])

    def source(self, x, state, signal):
        return signal * self.force

    def solve(self, x, signal):
        stiffness = self.inner(CONDUCTION.assemble(self.basis, k=self.conductivity(x)))
        solve, states = factorise(self.mass + STEP * stiffness), [np.zeros(len(self.free))]
        for value in signal[1:]:
            states.append(solve(self.mass @ states[-1] + STEP * self.source(x, states[-1], value)))
        return np.array(states)


class Inclusion(Heat):
    """The plate with a round inclusion that conducts five times as well. The input is its place."""

    low, high, degree = (0.3,), (0.7,), 4

    def conductivity(self, x):
        distance = np.hypot(self.points[0] - x[0], self.points[1] - 0.5)
        return 0.3 + 0.6 * (1 - np.tanh((distance - 0.2) / 0.05))


class Conduction(Heat):
    """The plate with the conductivity 0.3 (1 + b T), whose second term is taken explicitly."""

    low, high, quadratic = (5,), (15,), True

    def __init__(self, unknowns):
        super().__init__(unknowns)
        self.laplace = self.inner(laplace.assemble(self.basis))

    def conductivity(self, x):
        return np.full(self.points.shape[1:], 0.3)

    def source(self, x, state, signal):
        return signal * self.force - 0.3 * x[0] * (self.laplace @ (state**2 / 2))


class Beam(Heat):
    """A damped cantilever in plane strain, loaded at its tip. Newmark's method; displacements only.

    The inputs are its stiffness and its density.
    """

    low, high, order, degree = (4e5, 0.8), (8e5, 1.2), 2, 2

    def __init__(self, unknowns):
        across = round((unknowns / 20) ** 0.5)
        ticks = np.linspace(0, 10, 10 * across), np.linspace(0, 1, across)
        element = skfem.ElementVector(skfem.ElementQuad1())
        basis = skfem.Basis(skfem.MeshQuad.init_tensor(*ticks), element, intorder=2)
        self.free = basis.complement_dofs(basis.get_dofs(lambda p: p[0] == 0))
        self.stiffness = self.inner(linear_elasticity(*lame_parameters(1, 0.3)).assemble(basis))
        self.mass = self.inner(skfem.BilinearForm(lambda u, v, _: dot(u, v)).assemble(basis))
        load = skfem.LinearForm(lambda v, w: v[1] * bump(w.x[0], 10, 0.5))
        self.force = load.assemble(basis)[self.free]

    def solve(self, x, signal):
        half, stiffness, inertia = STEP / 2, x[0] * self.stiffness, x[1] * self.mass
        solve = factorise((1 + half) * inertia + half**2 * stiffness)
        states, speed = [np.zeros(len(self.free))], np.zeros(len(self.free))
        for value in (signal[1:] + signal[:-1]) / 2:
            middle = solve(inertia @ speed + half * (value * self.force - stiffness @ states[-1]))
            states.append(states[-1] + STEP * middle)
            speed = 2 * middle - speed
        return np.array(states)


PROBLEMS = {"heat": Heat, "inclusion": Inclusion, "conduction": Conduction, "beam": Beam}


def study(name, unknowns):
    """Runs under sums of sines, and longer tests under pulses. Each: inputs, states and signals."""
    problem, rng = PROBLEMS[name](unknowns), np.random.default_rng(0)
    design = qmc.LatinHypercube(len(problem.low), optimization="random-cd", rng=0).random(RUNS)
    phases = TIMES[:, None] * rng.uniform(2, 30, (RUNS, 1, 3)) + rng.uniform(0, 6, (RUNS, 1, 3))
    waves = 1 + 1.5 * np.sin(phases).mean(axis=2)
    pulses = 2 * bump(LONGER, rng.uniform(0.3, 0.8, (TESTS, 1)), 0.08)
    for unit, signals in (design, waves), (rng.random((TESTS, design.shape[1])), pulses):
        X = qmc.scale(unit, problem.low, problem.high)
        yield X, np.array([problem.solve(*run) for run in zip(X, signals, strict=True)]), signals

"""Four scikit-fem problems, each with its full solver and its arguments for `Galerkin`."""

import numpy as np
import skfem
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.stats import qmc
from skfem.helpers import dot, grad
from skfem.models import laplace, mass, unit_load
from skfem.models.elasticity import lame_parameters, linear_elasticity

STEPS, EVERY = 200, 4  # of a transient run; every fourth state is kept


def square(unknowns):
    ticks = np.linspace(0, 1, round(unknowns**0.5))
    return skfem.Basis(skfem.MeshTri.init_tensor(ticks, ticks), skfem.ElementTriP1())


def factorise(matrix, free):
    inner = matrix[free][:, free].tocsc()
    return splu(inner, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve


def by_parts(form, basis, is_first):
    first = is_first(basis.mesh.p[:, basis.mesh.t].mean(axis=1))
    return [form.assemble(basis.with_elements(np.flatnonzero(part))) for part in (first, ~first)]


def bump(t, centre, width):
    return np.exp(-(((t - centre) / width) ** 2))


class Problem:
    times = None

    def hold(self, basis, fixed):
        self.basis, self.size, self.fixed = basis, basis.N, fixed.all()
        self.free = basis.complement_dofs(fixed)


class Heat(Problem):
    """A plate of two materials, heated on a spot. The test has a pulse that no run had."""

    low, high, runs, tests, rank = (0.1, 0.1), (1, 1), 8, 3, 20
    times = np.linspace(0, 1, STEPS + 1)

    def __init__(self, unknowns):
        basis = square(unknowns)
        self.hold(basis, basis.get_dofs(lambda p: p[0] == 0))
        self.terms, self.mass = by_parts(laplace, basis, lambda p: p[1] < 0.5), mass.assemble(basis)
        self.force = self.mass @ (bump(basis.mesh.p[0], 0.6, 0.1) * bump(basis.mesh.p[1], 0.4, 0.1))

    def history(self, t, is_test=True):
        return bump(t, 0.4, 0.05) + 0.5 * bump(t, 0.7, 0.1) if is_test else bump(t, 0.2, 0.07)

    def solve(self, x, is_test):
        """By the implicit midpoint rule."""
        half, free = self.times[1] / 2, self.free
        solve = factorise(self.mass + half * (x[0] * self.terms[0] + x[1] * self.terms[1]), free)
        states = np.zeros((STEPS + 1, self.size))
        for n, t in enumerate(self.times[:-1] + half):
            right = self.mass @ states[n] + half * self.history(t, is_test) * self.force
            states[n + 1, free] = 2 * solve(right[free]) - states[n, free]
        return states[::EVERY].copy()

    def arguments(self):
        load = [self.force], lambda x, t: [self.history(t)]
        return {"operator": (self.terms, lambda x: x), "load": load, "mass": self.mass}


class Beam(Heat):
    """A damped cantilever of two materials in plane strain, struck at its tip."""

    low, high, runs, tests, rank = (0.5, 0.5), (2, 2), 8, 3, 20
    times, damping = np.linspace(0, 600, STEPS + 1), 2e-3

    def __init__(self, unknowns):
        across = round((unknowns / 20) ** 0.5)
        mesh = skfem.MeshQuad.init_tensor(
            np.linspace(0, 10, 10 * across), np.linspace(0, 1, across)
        )
        basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad1()), intorder=2)
        self.hold(basis, basis.get_dofs(lambda p: p[0] == 0))
        elasticity = linear_elasticity(*lame_parameters(1, 0.3))
        self.terms = by_parts(elasticity, basis, lambda p: p[0] < 5)
        self.mass = skfem.BilinearForm(lambda u, v, _: dot(u, v)).assemble(basis)
        self.force = skfem.LinearForm(lambda v, w: v[1] * bump(w.x[0], 10, 0.5)).assemble(basis)

    def history(self, t, is_test=True):
        return bump(t, 80, 12) - bump(t, 250, 25) if is_test else bump(t, 40, 10)

    def solve(self, x, is_test):
        """By the implicit midpoint rule, in the velocities."""
        half, free = self.times[1] / 2, self.free
        stiffness = x[0] * self.terms[0] + x[1] * self.terms[1]
        solve = factorise((1 + half * self.damping) * self.mass + half**2 * stiffness, free)
        states, speed = np.zeros((STEPS + 1, self.size)), np.zeros(self.size)
        for n, t in enumerate(self.times[:-1] + half):
            force = self.history(t, is_test) * self.force - stiffness @ states[n]
            middle = solve((self.mass @ speed + half * force)[free])
            states[n + 1, free] = states[n, free] + 2 * half * middle
            speed[free] = 2 * middle - speed[free]
        return states[::EVERY].copy()

    def arguments(self):
        return super().arguments() | {"damping": self.damping * self.mass}


class Inclusion(Problem):
    """A heated plate with a round inclusion. The inputs are its place and its conductivity."""

    low, high, runs, tests, rank = (0.35, 0.35, 2), (0.65, 0.65, 10), 60, 10, 40
    form = skfem.BilinearForm(lambda u, v, w: w.k * dot(grad(u), grad(v)))

    def __init__(self, unknowns):
        basis = square(unknowns)
        self.hold(basis, basis.get_dofs())
        self.mass, self.force = mass.assemble(basis), unit_load.assemble(basis)
        self.centres = basis.mesh.p[:, basis.mesh.t].mean(axis=1)
        self.one_point = skfem.Basis(
            basis.mesh, basis.elem, quadrature=(np.full((2, 1), 1 / 3), np.array([0.5]))
        )

    def conductivity(self, x, points):
        distance = np.hypot(points[0] - x[0], points[1] - x[1])
        return 1 + (x[2] - 1) * (1 - np.tanh((distance - 0.2) / 0.05)) / 2

    def weighted(self, conductivity):
        return self.form.assemble(self.one_point, k=conductivity[:, None])

    def assemble(self, x):
        return self.weighted(self.conductivity(x, self.centres))

    def solve(self, x, is_test):
        state = np.zeros(self.size)
        state[self.free] = factorise(self.assemble(x), self.free)(self.force[self.free])
        return state

    def arguments(self):
        return {"operator": self.assemble, "load": self.force}


class Conduction(Problem):
    """A heated plate whose conductivity is exp(a u) in one half, and 1 + b u² in the other."""

    low, high, runs, tests, rank = (0, 0, 5), (2, 5, 30), 24, 5, 14

    def __init__(self, unknowns):
        basis = square(unknowns)
        self.hold(basis, basis.get_dofs())
        self.mass, self.force = mass.assemble(basis), unit_load.assemble(basis)
        self.stiffness, self.dofs = laplace.assemble(basis), basis.element_dofs.T
        slopes = np.array([each[0].grad[..., 0] for each in basis.basis])
        self.local = np.einsum("ide,jde,e->eij", slopes, slopes, basis.dx.sum(axis=1))
        self.is_left = basis.mesh.p[0, basis.mesh.t].mean(axis=0) < 0.5

    def forces(self, x, u, elements):
        """What the conductivity beyond 1 adds, and its tangents."""
        local, is_left, mean = self.local[elements], self.is_left[elements], u.sum(axis=1) / 3
        flux, growth = np.einsum("eij,ej->ei", local, u), np.exp(x[0] * mean)
        excess = np.where(is_left, growth - 1, x[1] * mean**2)[:, None]
        slope = np.where(is_left, x[0] * growth, 2 * x[1] * mean)[:, None]
        return excess * flux, excess[..., None] * local + (slope * flux / 3)[..., None]

    def assemble(self, x, state):
        forces, tangents = self.forces(x, state[self.dofs], slice(None))
        places = np.repeat(self.dofs, 3, axis=1).ravel(), np.tile(self.dofs, 3).ravel()
        vector = np.bincount(self.dofs.ravel(), forces.ravel())
        return vector, sparse.csr_array((tangents.ravel(), places))

    def solve(self, x, is_test):
        """By Newton's method."""
        state = np.zeros(self.size)
        while True:
            vector, tangent = self.assemble(x, state)
            residual = x[2] * self.force - vector - self.stiffness @ state
            step = factorise(self.stiffness + tangent, self.free)(residual[self.free])
            state[self.free] += step
            if np.linalg.norm(step) < 1e-5 * np.linalg.norm(state):  # so the next would be 1e-10
                return state

    def arguments(self):
        load = self.force, lambda x: x[2]
        return {"operator": self.stiffness, "load": load, "nonlinear": (self.dofs, self.forces)}


PROBLEMS = {"heat": Heat, "inclusion": Inclusion, "conduction": Conduction, "beam": Beam}


def full_runs(name, unknowns):
    problem = PROBLEMS[name](unknowns)
    design = qmc.LatinHypercube(len(problem.low), optimization="random-cd", rng=0)
    X = qmc.scale(design.random(problem.runs), problem.low, problem.high)
    X_test = np.random.default_rng(1).uniform(
        problem.low, problem.high, (problem.tests, X.shape[1])
    )
    Y_test = np.array([problem.solve(x, True) for x in X_test])
    Y = np.array([problem.solve(x, False) for x in X])
    return X, Y, X_test, Y_test

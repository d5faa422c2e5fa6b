"""pyMOR's reduced models of the same problems, on its own POD of the same runs.

Each function yields ever larger models, from a `rank` on, as functions from x to the
reduced coordinates.
"""

import numpy as np
from pymor.algorithms.ei import deim, ei_greedy
from pymor.algorithms.pod import pod
from pymor.algorithms.projection import project
from pymor.algorithms.timestepping import ImplicitMidpointTimeStepper
from pymor.core.logger import set_log_levels
from pymor.models.basic import InstationaryModel, StationaryModel
from pymor.operators.constructions import LincombOperator, VectorOperator
from pymor.operators.ei import EmpiricalInterpolatedOperator
from pymor.operators.interface import Operator
from pymor.operators.numpy import NumpyMatrixOperator
from pymor.parameters.functionals import GenericParameterFunctional, ProjectionParameterFunctional
from pymor.solvers.newton import NewtonSolver
from pymor.vectorarrays.numpy import NumpyVectorSpace
from reduction_problems import EVERY, STEPS
from scipy.linalg import block_diag, solve_triangular
from scipy.stats import qmc

set_log_levels({"pymor": "ERROR"})


def vectors(rows):
    return NumpyVectorSpace.from_numpy(np.asarray(rows).T)


def basis(problem, Y, rank):
    snapshots = vectors(Y.reshape(-1, problem.size))
    return pod(snapshots, NumpyMatrixOperator(problem.mass), modes=rank, rtol=1e-9)[0]


def reduced(matrix, modes):
    return project(NumpyMatrixOperator(matrix), modes, modes).matrix


def stepped(problem, mass, constant, terms, force):
    factors = [1.0, *(ProjectionParameterFunctional("x", 2, k) for k in range(2))]
    operator = LincombOperator([NumpyMatrixOperator(each) for each in (constant, *terms)], factors)
    history = GenericParameterFunctional(lambda mu: problem.history(mu["t"][0]), {"t": 1})
    model = InstationaryModel(
        problem.times[-1],
        operator.source.zeros(),
        operator,
        LincombOperator([NumpyMatrixOperator(force[:, None])], [history]),
        NumpyMatrixOperator(mass),
        ImplicitMidpointTimeStepper(STEPS),
    )
    return lambda x: model.solve({"x": x}).to_numpy().T[::EVERY]


def heat(problem, modes, rank, X, Y):
    for some in (modes[:count] for count in range(rank, len(modes) + 1)):
        mass, *terms = (reduced(each, some) for each in (problem.mass, *problem.terms))
        yield stepped(problem, mass, 0 * mass, terms, problem.force @ some.to_numpy())


def beam(problem, modes, rank, X, Y):
    """In displacements and velocities, since pyMOR steps only equations of first order."""
    for some in (modes[:count] for count in range(rank, len(modes) + 1)):
        mass, *terms = (reduced(each, some) for each in (problem.mass, *problem.terms))
        one, zero, force = np.eye(len(mass)), 0 * mass, problem.force @ some.to_numpy()
        constant = np.block([[zero, -one], [zero, problem.damping * mass]])
        terms = [np.block([[zero, zero], [term, zero]]) for term in terms]
        load = np.append(0 * force, force)
        solve = stepped(problem, block_diag(one, mass), constant, terms, load)
        yield lambda x, solve=solve: np.hsplit(solve(x), 2)[0]


def coefficients(problem, triangle, points):
    """pyMOR asks for one at a time, so those of the latest x are kept."""
    places, latest = problem.centres[:, points], {}

    def theta(*x):
        if x not in latest:
            latest.clear()
            latest[x] = solve_triangular(triangle, problem.conductivity(x, places), lower=True)
        return latest[x]

    return theta


def inclusion(problem, modes, rank, X, Y):
    """With empirical interpolation of the conductivity, which it evaluates at single points."""
    modes = modes[:rank]
    rows = qmc.scale(qmc.Halton(3, rng=2).random(300), problem.low, problem.high)
    fields = vectors([problem.conductivity(x, problem.centres) for x in rows])
    points, collateral, _ = ei_greedy(fields, max_interpolation_dofs=160, copy=False)
    terms = [reduced(problem.weighted(each), modes) for each in collateral.to_numpy().T]
    load = VectorOperator(vectors([problem.force @ modes.to_numpy()]))
    for count in (20, 30, 45, 70, 100, 160):
        theta = coefficients(problem, collateral[:count].dofs(points[:count]), points[:count])
        factors = [
            GenericParameterFunctional(lambda mu, k=k, f=theta: f(*mu["x"])[k], {"x": 3})
            for k in range(count)
        ]
        operator = LincombOperator([NumpyMatrixOperator(each) for each in terms[:count]], factors)
        model = StationaryModel(operator, load)
        yield lambda x, model=model: model.solve({"x": x}).to_numpy()[:, 0]


class Forces(Operator):
    """Some rows of the nonlinear forces, from the unknowns of the elements that touch them."""

    linear = False

    def __init__(self, problem, rows):
        self.problem, self.rows, self.parameters_own = problem, rows, {"x": 3}
        self.elements = np.flatnonzero(np.isin(problem.dofs, rows).any(axis=1))
        self.columns, self.local = np.unique(problem.dofs[self.elements], return_inverse=True)
        self.source, self.range = NumpyVectorSpace(len(self.columns)), NumpyVectorSpace(len(rows))
        self.wanted = np.searchsorted(self.columns, rows)

    def evaluate(self, U, mu):
        return self.problem.forces(mu["x"], U.to_numpy()[self.local, 0], self.elements)

    def apply(self, U, mu=None):
        return vectors(
            [np.bincount(self.local.ravel(), self.evaluate(U, mu)[0].ravel())[self.wanted]]
        )

    def jacobian(self, U, mu=None):
        size = len(self.columns)
        places = (self.local[:, :, None] * size + self.local[:, None]).ravel()
        matrix = np.bincount(places, self.evaluate(U, mu)[1].ravel(), size**2).reshape(size, size)
        return NumpyMatrixOperator(matrix[self.wanted])

    def restricted(self, dofs):
        part = Forces(self.problem, dofs)
        return part, part.columns


def conduction(problem, modes, rank, X, Y):
    """With DEIM on the runs and on blends of them, and Newton's method from the nearest run."""
    modes = modes[:rank]
    whole, rng = Forces(problem, np.arange(problem.size)), np.random.default_rng(0)
    pairs = rng.integers(len(X), size=(2 * len(X), 2))
    samples = [*zip(X, Y, strict=True), *((X[i], 0.75 * Y[i] + 0.25 * Y[j]) for i, j in pairs)]
    forces = np.array([problem.assemble(x, y)[0] for x, y in samples])
    forces[:, problem.fixed] = 0
    points, collateral, _ = deim(vectors(forces), rtol=1e-9)
    linear = NumpyMatrixOperator(reduced(problem.stiffness, modes))
    starts, force = Y @ (problem.mass @ modes.to_numpy()), problem.force @ modes.to_numpy()
    solver = NewtonSolver(relax=1.0, rtol=1e-5)
    for count in (15, 20, 30, 45, len(points)):
        interpolated = EmpiricalInterpolatedOperator(
            whole, points[:count], collateral[:count], False
        )
        operator = linear + project(interpolated, modes, modes)

        def solve(x, operator=operator):
            nearest = np.linalg.norm((X - x) / np.ptp(X, axis=0), axis=1).argmin()
            mu, start = operator.parameters.parse({"x": x}), vectors([starts[nearest]])
            found = solver.solve(operator, vectors([x[2] * force]), mu=mu, initial_guess=start)
            return found.to_numpy()[:, 0]

        yield solve

"""Hyper-reduced solves against SciPy's, on a rod whose conductivity or stiffness depends on u."""

import attrs
import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.integrate import solve_ivp

from surrogate import Galerkin, Surrogate, create

X, NEW = np.split(np.random.default_rng(0).uniform([0.2, 2], [2, 10], (34, 2)), [30])
PAIR = np.array([-1.0, 1.0])


@attrs.frozen
class Rod:
    """-(exp(a u) u')' = b s, with u = 0 at both ends."""

    size: int = 200
    seen: list = attrs.Factory(list)

    @property
    def dofs(self):
        return np.arange(self.size - 1)[:, None] + [0, 1]

    @property
    def source(self):
        return (1 + np.sin(np.linspace(0, 5, self.size))) / self.size

    def forces(self, x, u, elements):
        self.seen.append(len(elements))
        k = np.exp(x[0] * u.mean(axis=1, keepdims=True)) * self.size
        flux = k * (u @ PAIR)[:, None]
        return flux * PAIR, PAIR[:, None] * (k * PAIR + x[0] * flux / 2)[:, None]

    def residual(self, x, u):
        forces, tangents = self.forces(x, u[self.dofs], self.dofs)
        return np.bincount(self.dofs.ravel(), forces.ravel()) - x[1] * self.source, tangents

    def solve(self, x):
        u = np.zeros(self.size)
        for _ in range(12):
            residual, t = self.residual(x, u)
            bands = [t[:-1, 0, 1], t[:-1, 1, 1] + t[1:, 0, 0], t[1:, 1, 0]]
            u[1:-1] -= linalg.solve_banded((1, 1), bands, residual[1:-1])
        return u

    def fit(self, refiner=None):
        refiner = refiner or create("ppca", rank=8, coordinates=None)
        return Surrogate(refiner, n_jobs=1).fit(X, [self.solve(x) for x in X])

    def reduce(self, model, **options):
        settings = {"load": (self.source, lambda x: x[1]), "nonlinear": (self.dofs, self.forces)}
        return Galerkin(model, dirichlet=[0, self.size - 1], **settings | options)


ROD = Rod()
TRUE = np.array([ROD.solve(x) for x in NEW])


@pytest.fixture(scope="module")
def model():
    return ROD.fit()


def test_the_error_falls_with_the_rank_and_stays_near_the_projection(model):
    errors = []
    for rank in (2, 4, 6):
        reduced = ROD.reduce(model, rank=rank)
        solutions = [reduced.solve(x) for x in NEW]
        mean, modes = model.basis(NEW[0])
        nearest = mean + (TRUE - mean) @ modes[:, :rank] @ modes[:, :rank].T
        errors.append(np.linalg.norm([each.field for each in solutions] - TRUE))
        assert errors[-1] < 3 * np.linalg.norm(nearest - TRUE)
        residual = ROD.residual(NEW[0], solutions[0].field)[0][1:-1]
        assert solutions[0].indicator == pytest.approx(np.linalg.norm(residual), rel=0.35)
    assert errors[2] < errors[1] / 5 < errors[0] / 25


def test_a_solve_visits_as_few_elements_on_ten_times_the_mesh():
    visited = []
    for rod in (Rod(200), Rod(2000)):
        reduced = rod.reduce(rod.fit(), rank=4)
        reduced.solve(NEW[0])
        rod.seen.clear()
        reduced.solve(NEW[1])
        visited.append(max(rod.seen))
    assert visited[0] < 50 and visited[1] < 1.5 * visited[0]


def test_tangents_may_be_left_out(model):
    forces = ROD.dofs, lambda *arguments: ROD.forces(*arguments)[0]
    plain, given = ROD.reduce(model, nonlinear=forces, rank=3), ROD.reduce(model, rank=3)
    np.testing.assert_allclose(plain.solve(NEW[0]).field, given.solve(NEW[0]).field, atol=1e-8)


def test_local_bases_beat_one_of_the_same_rank(model):
    local = ROD.fit(create("tree", local_model=create("ppca", rank=1, coordinates=None)))
    reduced = ROD.reduce(local), ROD.reduce(model, rank=1)
    new = np.random.default_rng(0).uniform([0.2, 2], [2, 10], (70, 2))[len(X) :]
    true = np.array([ROD.solve(x) for x in new])
    errors = [np.linalg.norm([each.solve(x).field for x in new] - true) for each in reduced]
    assert errors[0] < errors[1] / 1.5


def test_heat_flow_follows_the_full_solver_under_a_new_history():
    rod, times = Rod(30), np.linspace(0, 0.5, 21)

    def run(x, wave):
        def rate(t, u):
            residual = rod.residual([x[0], x[1] * np.sin(wave * t)], np.pad(u, 1))[0]
            return -residual[1:-1] * rod.size

        found = solve_ivp(rate, (0, 0.5), np.zeros(28), "LSODA", times, lband=1, uband=1, rtol=1e-6)
        return np.pad(found.y.T, [(0, 0), (1, 1)])

    model = Surrogate(create("ppca", rank=1), n_jobs=1).fit(X[:6], [run(x, 9) for x in X[:6]])
    load, mass = (rod.source, lambda x, t: x[1] * np.sin(6 * t)), sparse.eye_array(30) / 30
    solution = rod.reduce(model, load=load, mass=mass, rank=8).simulate(NEW[0], times)
    true = run(NEW[0], 6)
    assert np.linalg.norm(solution.field - true) < 1e-3 * np.linalg.norm(true)


def test_a_hardening_spring_keeps_its_energy():
    def forces(x, u, elements):
        return x[0] * (u @ PAIR)[:, None] ** 3 * PAIR

    slopes, dofs = np.diff(np.eye(5), axis=0), Rod(5).dofs
    Y = np.random.default_rng(0).standard_normal((8, 4, 5)) * [0, 1, 1, 1, 1]
    model = Surrogate(create("ppca", rank=1), n_jobs=1).fit(X[:8], Y)
    options = {"mass": np.eye(5), "damping": 0, "nonlinear": (dofs, forces), "dirichlet": [0]}
    reduced, drifts = Galerkin(model, slopes.T @ slopes, **options), []
    for substeps in (1, 2):
        found = reduced.simulate([1, 5], np.linspace(0, 6, 41), np.arange(5) / 2, substeps=substeps)
        strains = found.field @ slopes.T
        energy = np.sum(found.velocity**2, 1) / 2 + np.sum(strains**2 / 2 + strains**4 / 4, 1)
        drifts.append(np.ptp(energy) / energy[0])
    assert drifts[1] < drifts[0] / 12 < 1e-5


MISTAKES = {
    "as a pair": ROD.forces,
    r"element_dofs\.T": (ROD.dofs.T, ROD.forces),
    r"returned \(199,\)": (ROD.dofs, lambda x, u, elements: u[:, 0]),
    "NaN or infinity": (ROD.dofs, lambda x, u, elements: u * np.nan),
    "complex are not supported": (ROD.dofs, lambda x, u, elements: 1j * u),
    "did not converge": (ROD.dofs, lambda x, u, elements: -10 * np.exp(u) / 200 + ROD.forces(
        [0], u, elements)[0]),
}  # fmt: skip


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ROD.reduce(model, nonlinear=MISTAKES[message], rank=2).solve(NEW[0])


def test_a_sweep_is_refused(model):
    with pytest.raises(ValueError, match="nonlinear problem is not supported"):
        ROD.reduce(model).sweep(NEW[0], [1, 2])

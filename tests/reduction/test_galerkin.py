"""Galerkin solves against dense linear algebra, on -(κ u')' + b u' + c u = f in one dimension."""

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

from surrogate import Galerkin, Surrogate, create
from surrogate.emulator import Emulator


@attrs.define
class Rod:
    ends: object
    size: int = 60
    reaction: complex = 1.0

    @property
    def operators(self):
        h, shape = 1 / (self.size - 1), (self.size, self.size)
        stencils = [-1 / h, 2 / h, -1 / h], [-0.5, 0, 0.5], [h / 6, 4 * h / 6, h / 6]
        return [sparse.diags_array(row, offsets=[-1, 0, 1], shape=shape) for row in stencils]

    @property
    def loads(self):
        return np.array([np.ones(self.size), np.sin(np.linspace(0, 9, self.size))]) / self.size

    @property
    def fixed(self):
        return [0, self.size - 1]

    def theta(self, x):
        return 0.05 + 0.3 * x[0], 2 * x[1] - 1, self.reaction

    def phi(self, x):
        return 1, 10 * x[2]

    def system(self, x):
        matrix = sum(c * term for c, term in zip(self.theta(x), self.operators, strict=True))
        return matrix.toarray(), self.phi(x) @ self.loads

    def solve(self, x):
        matrix, load = self.system(x)
        matrix[self.fixed] = np.eye(self.size)[self.fixed]
        load[self.fixed] = self.ends(x)
        return np.linalg.solve(matrix, load)

    def residual(self, x, field):
        matrix, load = self.system(x)
        return (load - matrix @ field)[1:-1]

    def fit(self, refiner, **options):
        return Surrogate(refiner, n_jobs=1, **options).fit(X, np.array([self.solve(x) for x in X]))

    def reduce(self, model, **options):
        operator, load = (self.operators, self.theta), (self.loads, self.phi)
        return Galerkin(model, operator, load, **{"dirichlet": self.fixed} | options)


X, NEW = np.split(np.random.default_rng(0).random((130, 3)), [120])


def patch(rank):
    return create("ppca", rank=rank, coordinates=None)


def fixed_ends(**settings):
    return Rod(ends=lambda x: (2.0, -1.0), **settings)


def moving_ends(**settings):
    return Rod(ends=lambda x: (1 + x[2], np.cos(3 * x[0])), **settings)


@pytest.mark.parametrize("reaction", [1.0, 1 + 3j])
@pytest.mark.parametrize("local", [False, True])
def test_it_is_the_dense_projection_on_the_basis_that_x_selects(reaction, local):
    rod = fixed_ends(reaction=reaction)
    refiner = create("tree", local_model=patch(3), max_depth=3) if local else patch(3)
    model = rod.fit(refiner, inner_product=rod.operators[2])
    reduced = rod.reduce(model)
    for x in NEW:
        (mean, modes), (matrix, load) = model.basis(x), rod.system(x)
        tests = modes.conj().T
        dense = mean + modes @ np.linalg.solve(
            tests @ matrix @ modes, tests @ (load - matrix @ mean)
        )
        solution = reduced.solve(x)
        np.testing.assert_allclose(solution.field, dense, atol=1e-9)
        assert solution.indicator == pytest.approx(np.linalg.norm(rod.residual(x, dense)))
    assert (len({reduced.solve(x).leaf for x in NEW}) > 1) == local


@pytest.mark.parametrize("reaction", [1.0, 1 + 3j])
def test_the_indicator_is_the_dual_norm(reaction):
    rod = moving_ends(reaction=reaction)
    stiffness = rod.operators[0]
    reduced = rod.reduce(rod.fit(patch(4)), values=(np.eye(2), rod.ends), norm=stiffness)
    root = np.linalg.cholesky(stiffness.toarray()[1:-1, 1:-1])
    for x in NEW:
        solution = reduced.solve(x)
        dual = linalg.solve_triangular(root, rod.residual(x, solution.field), lower=True)
        assert solution.indicator == pytest.approx(np.linalg.norm(dual))


def test_the_indicator_sees_a_residual_far_below_the_root_of_rounding():
    rod = fixed_ends()
    rod_matrix, _ = rod.system(X[0])
    model = Surrogate(patch(1)).fit(X, [rod.solve([*X[0, :2], x[2]]) for x in X])
    stray = np.cos(np.arange(rod.size) ** 2)
    for size in (1e-7, 1e-9, 1e-11):
        load = ([*rod.loads, stray], lambda x, size=size: (*rod.phi(x), size))
        solution = Galerkin(model, rod_matrix, load, dirichlet=rod.fixed).solve(NEW[0])
        assert solution.indicator == pytest.approx(size * np.linalg.norm(stray[1:-1]), rel=0.1)


def test_moving_boundary_values_are_met_and_the_error_falls_with_the_rank_on_any_mesh():
    errors = {}
    for size in (60, 240):
        rod = moving_ends(size=size)
        model, true = rod.fit(patch(12)), np.array([rod.solve(x) for x in NEW])
        for rank in (1, 4, 12):
            reduced = rod.reduce(model, values=(np.eye(2), rod.ends), rank=rank)
            fields = np.array([reduced.solve(x).field for x in NEW])
            np.testing.assert_allclose(fields[:, rod.fixed], true[:, rod.fixed], atol=1e-14)
            errors[size, rank] = np.sqrt(np.mean((fields - true) ** 2))
    assert errors[60, 12] < errors[60, 4] / 100 < errors[60, 1] / 200
    assert all(errors[240, rank] < 1.5 * errors[60, rank] for rank in (1, 4, 12))


def test_a_solution_that_the_boundary_alone_decides_is_exact():
    line, rod = np.linspace(0, 1, 60), fixed_ends()
    model = Surrogate(patch(2)).fit(X, X[:, :2] @ [1 - line, line])
    values = ([line == 0, line == 1], lambda x: x[:2])
    reduced = Galerkin(model, rod.operators[0], dirichlet=(line == 0) | (line == 1), values=values)
    np.testing.assert_allclose(reduced.solve([5, 7, 0]).field, 5 + 2 * line)


def test_a_leaf_is_projected_once_and_only_when_needed(monkeypatch):
    rod, asked, subspace = fixed_ends(), [], Emulator.subspace
    model = rod.fit(create("tree", local_model=patch(2), max_depth=3))
    monkeypatch.setattr(Emulator, "subspace", lambda e, n: asked.append(n) or subspace(e, n))
    reduced = rod.reduce(model)
    assert not asked
    leaves = [reduced.solve(x).leaf for x in [*NEW, *NEW]]
    assert asked == list(dict.fromkeys(leaves))


def test_named_inputs_reach_theta_and_fields_keep_their_shape():
    rod, frame = fixed_ends(), pd.DataFrame(X, columns=["k", "b", "f"])
    model = Surrogate(patch(3)).fit(frame, np.array([rod.solve(x) for x in X]).reshape(-1, 30, 2))
    operator = (rod.operators, lambda x: rod.theta([x["k"], x["b"]]))
    reduced = Galerkin(model, operator, (rod.loads, lambda x: (1, 10 * x["f"])), dirichlet=[0, 59])
    expected = rod.reduce(model).solve(X[5]).field
    assert expected.shape == (30, 2)
    for row in (frame.iloc[5], frame.iloc[5, ::-1].to_dict()):
        np.testing.assert_allclose(reduced.solve(row).field, expected)


ROD = fixed_ends()
MISTAKES = {
    "60 x 60 matrix": {"operator": sparse.eye_array(58)},
    r"pair: \(terms, theta\)": {"operator": ROD.operators},
    "Term 1 of operator contains NaN": {"operator": ([np.eye(60), np.eye(60) * np.nan], ROD.phi)},
    "each of its 3 terms": {"operator": (ROD.operators, ROD.phi)},
    "finite number for each": {"load": (ROD.loads, lambda x: (1, np.nan))},
    "at least one term": {"load": ([], ROD.phi)},
    "load must hold 60 finite": {"load": np.ones(58)},
    "60 or 2 finite": {"values": [1, 2, 3]},
    "from 0 to 59": {"dirichlet": [1, 60]},
    "Unknown 1 .* differs between the snapshots": {"dirichlet": [0, 1]},
    "singular": {"operator": 0 * ROD.operators[0]},
    "not positive definite": {"norm": -ROD.operators[0]},
    "norm is not": {"norm": 0 * ROD.operators[0]},
    "rank=0": {"rank": 0},
}


@pytest.fixture(scope="module")
def model():
    return ROD.fit(patch(3))


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(model, message):
    arguments = {"operator": ROD.operators[0], "dirichlet": ROD.fixed} | MISTAKES[message]
    with pytest.raises(ValueError, match=message):
        Galerkin(model, **arguments).solve(NEW[0])


def test_several_runs_at_once_are_refused(model):
    with pytest.raises(ValueError, match="one run"):
        ROD.reduce(model).solve(NEW)


def test_a_single_term_needs_no_list():
    model, load = ROD.fit(patch(3)), ROD.loads[1]
    fields = [
        Galerkin(model, (matrix, lambda x: x[0]), (vector, lambda x: x[1]), dirichlet=ROD.fixed)
        .solve(NEW[0])
        .field
        for matrix, vector in ((ROD.operators[0], load), (ROD.operators[:1], [load]))
    ]
    np.testing.assert_array_equal(*fields)

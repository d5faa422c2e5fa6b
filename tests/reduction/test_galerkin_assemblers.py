"""Operators and loads as plain functions of x, against solves that assemble each time."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from surrogate import Galerkin, Surrogate, SurrogateWarning, create

SIZE = 80
NODES, ENDS = np.linspace(0, 1, SIZE), [0, SIZE - 1]
CENTRES, SLOPES = (NODES[1:] + NODES[:-1]) / 2, np.diff(np.eye(SIZE), axis=0)
X, NEW = np.split(np.random.default_rng(0).uniform([0.3, 1], [0.7, 4], (46, 2)), [40])
NEW = NEW.clip(X.min(axis=0), X.max(axis=0))


def conducting(conductivity):
    return SLOPES.T * conductivity @ SLOPES * SIZE


def inclusion(x):
    return conducting(1 + x[1] * np.exp(-30 * (CENTRES - x[0]) ** 2))


def source(x):
    return np.exp(-20 * (NODES - 1 + x[0]) ** 2) / SIZE


def solve(x, operator=inclusion):
    return np.pad(np.linalg.solve(operator(x)[1:-1, 1:-1], source(x)[1:-1]), 1)


def fit(refiner=None, X=X, operator=inclusion):
    refiner = refiner or create("ppca", rank=10, coordinates=None)
    return Surrogate(refiner, n_jobs=1).fit(X, [solve(x, operator) for x in np.asarray(X)])


def counted(function):
    def counting(x):
        counting.calls += 1
        return function(x)

    counting.calls = 0
    return counting


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.mark.parametrize("local", [False, True])
def test_a_solve_assembles_nothing_and_is_near_the_projection(model, local):
    if local:
        model = fit(create("tree", local_model=create("ppca", rank=4, coordinates=None)))
    operator, load = counted(inclusion), counted(source)
    reduced = Galerkin(model, operator, load, dirichlet=ENDS)
    operator.calls = load.calls = 0
    solutions, true = [reduced.solve(x) for x in NEW], np.array([solve(x) for x in NEW])
    missed = np.linalg.norm([each.field for each in solutions] - true)
    assert missed < 3 * np.linalg.norm(model.project(NEW, true) - true)
    for x, each in zip(NEW, solutions, strict=True):
        residual = np.linalg.norm((source(x) - inclusion(x) @ each.field)[1:-1])
        assert each.indicator == pytest.approx(residual, rel=0.35)
    assert operator.calls == load.calls == 0
    assert (len({each.leaf for each in solutions}) > 1) == local


def test_an_affine_assembler_is_found_exactly_from_few_assemblies(model):
    terms = [conducting(CENTRES**power) for power in range(3)]

    def theta(x):
        return 1, x[0], x[0] * x[1]

    operator = counted(lambda x: np.tensordot(theta(x), terms, 1))
    found = Galerkin(model, operator, source(X[0]), dirichlet=ENDS)
    given = Galerkin(model, (terms, theta), source(X[0]), dirichlet=ENDS)
    assert operator.calls < 25
    for x in NEW:
        np.testing.assert_allclose(found.solve(x).field, given.solve(x).field, atol=1e-12)


def test_the_indicator_says_what_interpolation_adds(model):
    load, added = source(X[0]), []
    exact = Galerkin(model, inclusion, load, dirichlet=ENDS, assemblies=0)
    assert exact.solve(NEW[0]).approximation == 0
    for assemblies in (16, 30):
        reduced = Galerkin(model, inclusion, load, dirichlet=ENDS, assemblies=assemblies)
        solutions = [reduced.solve(x) for x in NEW]
        added.append(np.linalg.norm([each.approximation for each in solutions]))
        changes = [
            (inclusion(x) @ (each.field - exact.solve(x).field))[1:-1]
            for x, each in zip(NEW, solutions, strict=True)
        ]
        assert added[-1] / 10 < np.linalg.norm(changes) < 2 * added[-1]
    assert added[1] < added[0] / 10


def test_far_beyond_the_runs_it_assembles_and_does_not_extrapolate(model):
    reduced, exact = (
        Galerkin(model, inclusion, source, dirichlet=ENDS, assemblies=n) for n in (30, 0)
    )
    np.testing.assert_allclose(reduced.solve([1.2, 2]).field, exact.solve([1.2, 2]).field)


def test_an_assembler_with_steps_is_regressed():
    def sharp(x):
        return conducting(1 + x[1] * (abs(CENTRES - x[0]) < 0.15))

    reduced = Galerkin(fit(operator=sharp), sharp, source, dirichlet=ENDS, assemblies=80)
    true = np.array([solve(x, sharp) for x in NEW])
    missed = np.linalg.norm([reduced.solve(x).field for x in NEW] - true)
    assert missed < 0.03 * np.linalg.norm(true)
    assert reduced.solve(NEW[0]).approximation > 0


def test_an_assembler_that_is_too_rough_is_called_in_each_solve(model):
    def rough(x):
        return inclusion(x) * (2 + np.sin(1e4 * x[0]))

    with pytest.warns(SurrogateWarning, match="too rough"):
        reduced = Galerkin(model, rough, source, dirichlet=ENDS, assemblies=20)
    exact = Galerkin(model, rough, source, dirichlet=ENDS, assemblies=0)
    np.testing.assert_allclose(reduced.solve(NEW[0]).field, exact.solve(NEW[0]).field, atol=1e-5)


def test_assemblers_get_names_and_labels():
    def operator(x):
        return inclusion([x["place"], {"steel": 1, "copper": 4}[x["metal"]]])

    def load(x):
        return source([x["place"]])

    frame = pd.DataFrame({"place": X[:, 0], "metal": np.resize(["steel", "copper"], len(X))})
    Y = [solve([place, 1 + 3 * (metal == "copper")]) for place, metal in frame.to_numpy()]
    model = Surrogate(create("ppca", rank=12, coordinates=None), n_jobs=1).fit(frame, Y)
    solution = Galerkin(model, operator, load, dirichlet=ENDS).solve(
        {"metal": "copper", "place": 0.5}
    )
    np.testing.assert_allclose(solution.field, solve([0.5, 4]), atol=1e-6)


def test_a_failing_assembler_says_why_it_was_called(model):
    def failing(x):
        return source(x) if x[1] < 3 else 1 / 0

    with pytest.raises(ZeroDivisionError, match="to find its affine terms"):
        Galerkin(model, inclusion(X[0]), failing, dirichlet=ENDS)


def test_operators_without_entries_and_saddle_points_are_named(model):
    with pytest.raises(ValueError, match="give no entries are not supported"):
        Galerkin(model, aslinearoperator(inclusion(X[0])))
    with pytest.warns(SurrogateWarning, match="saddle-point"):
        Galerkin(model, sparse.diags_array(1.0 * (NODES < 0.8)), dirichlet=ENDS)


def test_runs_on_meshes_of_their_own_are_named():
    points = [np.linspace(0, 1, 5 + n) for n in range(8)]
    model = Surrogate(create("ppca", rank=1), n_jobs=1).fit(X[:8], points, points=points)
    with pytest.raises(ValueError, match="meshes of their own are not supported"):
        Galerkin(model, inclusion)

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


@pytest.fixture(scope="module")
def warm():
    return Surrogate(n_jobs=1).fit(X[:12], [20 + solve(x) for x in X[:12]])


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


@pytest.mark.parametrize("refiner", ["auto", create("ppca", rank=10, coordinates=None)])
def test_rounding_errors_on_the_boundary_cost_no_modes(refiner):
    fixed, rng = np.arange(0, SIZE, 6), np.random.default_rng(0)
    free = np.setdiff1d(np.arange(SIZE), fixed)

    def penalised(x):
        springs = np.bincount(fixed, rng.uniform(1e11, 1e12, len(fixed)), SIZE)
        return np.linalg.solve(inclusion(x) + np.diag(springs), source(x))

    model = Surrogate(refiner, n_jobs=1).fit(X[:12], [penalised(x) for x in X[:12]])
    found = Galerkin(model, inclusion, source, dirichlet=fixed, assemblies=0).solve(NEW[0]).field
    assert np.linalg.norm((found - penalised(NEW[0]))[free]) < 0.01 * np.linalg.norm(found)


def test_an_assembler_sees_named_inputs_alike_however_they_are_given():
    table = pd.DataFrame(X, columns=["place", "height"])
    load = lambda x: source([x["place"]])  # noqa: E731
    reduced = Galerkin(fit(X=table), lambda x: inclusion([*x]), load, dirichlet=ENDS, assemblies=0)
    backwards = table[["height", "place"]]
    for x in list(X[0]), backwards.iloc[0], dict(backwards.iloc[0]), backwards[:1]:
        assert np.allclose(reduced.solve(x).field, solve(X[0]), atol=1e-3 * solve(X[0]).max())


@pytest.mark.parametrize("dirichlet", [set(ENDS), np.isin(range(SIZE), ENDS) * 1, None])
def test_fixed_unknowns_may_be_a_set_a_mask_of_ones_or_left_to_the_snapshots(warm, dirichlet):
    found = Galerkin(warm, inclusion, source, dirichlet=dirichlet, assemblies=0).solve(NEW[0]).field
    assert np.allclose(found - 20, solve(NEW[0]), atol=0.01 * solve(NEW[0]).max())


def test_what_is_left_out_is_asked_for(warm):
    with pytest.raises(ValueError, match="no `dirichlet`"):
        Galerkin(warm, inclusion, source, values=20)
    with pytest.raises(ValueError, match="Unknown 0 is 20 in every snapshot"):
        Galerkin(warm, inclusion, source, mass=np.eye(SIZE))
    with pytest.raises(ValueError, match="diags_array"):
        Galerkin(warm, inclusion, source, mass=np.ones(SIZE), dirichlet=ENDS)
    with pytest.raises(ValueError, match="not fitted"):
        Galerkin(Surrogate(), inclusion, source)

"""`simulate` and `sweep` against matrix exponentials and dense solves, on a rod held at one end."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.integrate import solve_ivp

from surrogate import Galerkin, Surrogate, SurrogateWarning, create

SIZE, H = 25, 1 / 24
NODES, TIMES = np.linspace(0, 1, SIZE), np.linspace(0, 1, 41)
X, NEW = np.linspace(0.3, 1, 8)[:, None], np.array([0.57])


def assembled(local, factors=1.0):
    matrix = np.zeros((SIZE, SIZE))
    for e, factor in enumerate(np.broadcast_to(factors, SIZE - 1)):
        matrix[e : e + 2, e : e + 2] += factor * np.array(local)
    return matrix


LEFT, RIGHT = (assembled([[1, -1], [-1, 1]], f / H) for f in (NODES[1:] < 0.5, NODES[1:] >= 0.5))
M = assembled([[2, 1], [1, 2]], H / 6)
F, SHAPE = M @ np.exp(-20 * (NODES - 0.7) ** 2), np.sin(np.pi * NODES / 2)
OPERATOR = [sparse.csr_array(LEFT), sparse.csr_array(RIGHT)], lambda x: (x[0], 1)


def stiffness(x):
    return x[0] * LEFT + RIGHT


def exact(x, damping, wave, times=TIMES, start=0 * NODES, force=F, end=0.0):
    """For the load force sin(wave t), and end (1 - cos(wave t)) at the fixed node."""
    n, inverse, K = SIZE - 1, np.linalg.inv(M[1:, 1:]), stiffness(x)
    g = end * np.array([[0, -1, 1], [wave, 0, 0], [0, wave**2, 0]])  # of (sin, cos, 1)
    matrices = [K, M] if damping is None else [K, damping, M]
    drive = np.outer(force[1:], [1, 0, 0]) - sum(
        np.outer(each[1:, 0], g[order]) for order, each in enumerate(matrices)
    )
    size = n * (len(matrices) - 1)
    system = np.eye(size + 3, k=n)
    system[size - n : size] = inverse @ np.hstack([*(-a[1:, 1:] for a in matrices[:-1]), drive])
    system[size:] = 0
    system[size, size + 1], system[size + 1, size] = wave, -wave
    first = np.r_[start[1:], np.zeros(size - n), 0, 1, 1]
    states = np.array([linalg.expm(system * t) @ first for t in times])
    return np.column_stack([states[:, size:] @ g[0], states[:, :n]])


def fit(Y, refiner=None):
    return Surrogate(refiner or create("ppca", rank=1, coordinates=None), n_jobs=1).fit(X, Y)


@pytest.fixture(scope="module")
def complete():
    """Its basis spans all unknowns, so only the steps in time cause an error."""
    return fit(np.random.default_rng(0).standard_normal((len(X), 5, SIZE)))


@cache
def trained(is_second_order):
    return fit([exact(x, 0.1 * M if is_second_order else None, 5.0) for x in X])


def reduce(model, wave=3.0, **options):
    load = [F], lambda x, t: [np.sin(wave * t)]
    settings = {"operator": OPERATOR, "load": load, "mass": M, "dirichlet": [0], "values": 0}
    return Galerkin(model, **settings | options)


def error(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)


ORDERS = {"euler": 1, "midpoint": 2, "trapezoidal": 2, "radau": 3, "gauss": 4}


@pytest.mark.parametrize("scheme", ORDERS)
@pytest.mark.parametrize("damping", [None, 0.3 * M + 0.01 * RIGHT], ids=["heat", "waves"])
def test_each_scheme_converges_at_its_order_on_uneven_steps(complete, scheme, damping):
    times = np.array([0, 0.1, 0.3, 0.35, 0.6, 1])
    reduced, true = reduce(complete, damping=damping), exact(NEW, damping, 3.0, times)
    coarse, fine = (
        error(reduced.simulate(NEW, times, scheme=scheme, substeps=n).field, true) for n in (16, 32)
    )
    assert np.log2(coarse / fine) == pytest.approx(ORDERS[scheme], abs=0.3)


@pytest.mark.parametrize("damping", [None, 0.1 * M], ids=["heat", "waves"])
def test_a_new_load_history_converges_with_the_rank_near_the_projection(damping):
    true, errors, indicators = exact(NEW, damping, 8.0), [], []
    for rank in (2, 5, 10):
        reduced = reduce(trained(damping is not None), 8.0, damping=damping, rank=rank)
        solution = reduced.simulate(NEW, TIMES, substeps=8)
        nearest = solution.basis @ np.linalg.lstsq(solution.basis, true.T)[0]
        errors.append(error(solution.field, true))
        indicators.append(np.linalg.norm(solution.indicator))
        assert errors[-1] < 3 * error(nearest.T, true)
    assert errors[2] < errors[1] / 5 < errors[0] / 25
    assert indicators == sorted(indicators, reverse=True)


def test_a_stiff_mode_that_hardly_shows_is_kept_before_a_soft_one():
    soft, stiff = np.sin(1.5 * np.pi * NODES), np.sin(15.5 * np.pi * NODES)
    weights = np.random.default_rng(0).standard_normal((len(X), 20, 3)) * [1, 0.02, 0.01]
    weights -= weights.mean(axis=(0, 1))
    model = fit(weights @ [SHAPE, soft, stiff] + SHAPE**9)
    basis = reduce(model, rank=2).simulate(NEW, TIMES).basis
    missed = [error(basis @ np.linalg.lstsq(basis, each)[0], each) for each in (stiff, soft)]
    assert missed[0] < 0.1 and missed[1] > 0.3


def test_energy_is_conserved_without_damping_over_long_steps():
    reduced = reduce(trained(True), load=0, damping=0, rank=6)
    start = exact(NEW, 0.1 * M, 5.0, [0.5])[0]
    solution = reduced.simulate(NEW, np.linspace(0, 500, 1001), start, velocity=2 * start)
    u, v = solution.field, solution.velocity
    energy = np.vecdot(u @ stiffness(NEW), u) + np.vecdot(v @ M, v)
    np.testing.assert_allclose(energy, energy[0], rtol=1e-9)
    assert error(u[0], start) < 0.01 and error(v[0], 2 * start) < 0.01


@pytest.mark.parametrize("damping", [None, 0.3 * M + 0.01 * LEFT], ids=["heat", "waves"])
@pytest.mark.parametrize("as_pair", [True, False])
def test_boundary_values_may_move(complete, damping, as_pair):
    def end(x, t):
        return [0.5 * (1 - np.cos(3 * t))]

    reduced = reduce(complete, damping=damping, values=([[1]], end) if as_pair else end)
    true = exact(NEW, damping, 3.0, start=SHAPE, end=0.5)
    assert error(reduced.simulate(NEW, TIMES, SHAPE, substeps=16).field, true) < 1e-4


def test_a_large_offset_costs_no_accuracy():
    model = fit([293 + exact(x, None, 5.0) for x in X])
    solution = reduce(model, values=None).simulate(NEW, TIMES, initial=293, substeps=4)
    assert error(solution.field - 293, exact(NEW, None, 3.0)) < 1e-4


def test_the_operator_and_the_load_may_be_any_functions_of_time(complete):
    def operator(x, t):
        return stiffness(x) * (1 + t)

    def load(x, t):
        return M @ np.exp(-20 * (NODES - t) ** 2)

    def rate(t, u):
        return np.linalg.solve(M[1:, 1:], load(NEW, t)[1:] - operator(NEW, t)[1:, 1:] @ u)

    true = solve_ivp(rate, (0, 1), np.zeros(SIZE - 1), "LSODA", TIMES, rtol=1e-7, atol=1e-10).y.T
    for given in (operator, (OPERATOR[0], lambda x, t: (x[0] * (1 + t), 1 + t))):
        solution = reduce(complete, operator=given, load=load).simulate(NEW, TIMES)
        assert error(solution.field[:, 1:], true) < 1e-3


def test_the_indicator_is_the_residual_at_each_time():
    solution = reduce(trained(False), rank=3).simulate(NEW, TIMES)
    inner = solution.velocity @ M + solution.field @ stiffness(NEW)
    residuals = (np.outer(np.sin(3 * TIMES), F) - inner)[:, 1:]
    np.testing.assert_allclose(solution.indicator, np.linalg.norm(residuals, axis=1), atol=1e-12)
    copy = pickle.loads(pickle.dumps(solution))
    np.testing.assert_array_equal(copy.indicator, solution.indicator)


def test_a_tree_gives_local_bases_of_trajectories():
    leaf = create("ppca", rank=1, coordinates=None)
    many = np.geomspace(0.01, 3, 24)[:, None]
    Y = [exact(x, None, 5.0, TIMES[::4]) for x in many]
    model = Surrogate(create("tree", local_model=leaf, max_depth=2), n_jobs=1).fit(many, Y)
    found = {x: reduce(model).simulate([x], TIMES) for x in (0.02, 2)}
    assert found[0.02].leaf != found[2].leaf
    assert all(error(each.field, exact([x], None, 3.0)) < 1e-3 for x, each in found.items())


def amplitudes(x, omegas):
    matrices = (stiffness(x) * (1 + 0.02j) + (0.1j * w - w**2) * M for w in omegas)
    return np.array([np.r_[0, np.linalg.solve(each[1:, 1:], F[1:])] for each in matrices])


@pytest.mark.parametrize("source", ["trajectories", "sweeps"])
def test_a_sweep_finds_the_resonances(source):
    coarse, omegas = np.linspace(0, 6, 7), np.linspace(0, 6, 100)
    model = fit([amplitudes(x, coarse) for x in X]) if source == "sweeps" else trained(True)
    operator = OPERATOR[0], lambda x: np.array([x[0], 1]) * (1 + 0.02j)
    solution = reduce(model, operator=operator, load=F, damping=0.1 * M).sweep(NEW, omegas)
    assert error(solution.field, amplitudes(NEW, omegas)) < 1e-4
    matrices = [stiffness(NEW) * (1 + 0.02j) + (0.1j * w - w**2) * M for w in omegas]
    residuals = [(F - a @ u)[1:] for a, u in zip(matrices, solution.field, strict=True)]
    np.testing.assert_allclose(solution.indicator, np.linalg.norm(residuals, axis=1), atol=1e-10)


def test_a_start_beyond_the_basis_is_reported():
    with pytest.warns(SurrogateWarning, match="misses .* of `initial`"):
        reduce(trained(False), rank=3).simulate(NEW, TIMES, np.sin(40 * NODES))


MISTAKES = {
    "needs the mass": ({"mass": None}, {}),
    "damping needs a mass": ({"mass": None, "damping": M}, {}),
    "give Galerkin.*damping=0": ({}, {"velocity": 1.0}),
    "mass that changes in time is not supported": ({"mass": (M, lambda x, t: 1 + t)}, {}),
    "algebraic constraints.* not supported": ({"mass": np.diag(NODES < 0.5) * 1.0}, {}),
    "rising": ({}, {"times": [0, 2, 1]}),
    "finite real": ({}, {"times": [0, np.nan]}),
    "scheme='rk4'": ({}, {"scheme": "rk4"}),
    "substeps=0": ({}, {"substeps": 0}),
    "initial must hold 25": ({}, {"initial": np.ones(3)}),
    r"load are \[nan\] at .* and 0.5": ({"load": (F, lambda x, t: np.nan if t == 0.5 else 1)}, {}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(complete, message):
    settings, call = MISTAKES[message]
    with pytest.raises(ValueError, match=message):
        reduce(complete, **settings).simulate(NEW, **{"times": TIMES} | call)


LAYOUTS = {
    "times first": lambda Y: Y.swapaxes(1, 2),
    r"reshape.* \(runs, 5, 25\)": lambda Y: Y.reshape(len(Y), -1),
    "holds T, peak.* states alone": lambda Y: {"T": Y, "peak": Y.max(axis=(1, 2))},
}


@pytest.mark.parametrize("message", LAYOUTS)
def test_trajectories_in_another_layout_are_named(message):
    Y = np.random.default_rng(0).standard_normal((len(X), 5, SIZE))
    with pytest.raises(ValueError, match=message):
        reduce(fit(LAYOUTS[message](Y)))


def test_trajectories_may_be_the_one_entry_of_a_dict():
    model = fit({"T": [exact(x, None, 5.0, TIMES[::8]) for x in X]})
    assert error(reduce(model).simulate(NEW, TIMES).field, exact(NEW, None, 3.0)) < 1e-3


def test_a_wide_model_keeps_the_shapes_that_it_cannot_predict(monkeypatch):
    Y = np.array([exact(x, None, 5.0, TIMES[::8]) for x in X])
    Y[3] += 0.1 * Y.std() * (ripple := np.sin(40 * NODES))
    monkeypatch.setattr("surrogate.emulator.narrowing.WIDE", 0)
    monkeypatch.setattr("surrogate.emulator.narrowing.SPARE_VALUES", Y[0].size - 1)
    basis = reduce(fit(Y)).simulate(NEW, TIMES).basis
    assert error(basis @ np.linalg.lstsq(basis, ripple)[0], ripple) < 1e-3


def test_a_steady_solve_refuses_a_load_history(complete):
    with pytest.raises(ValueError, match="Call simulate"):
        reduce(complete).solve(NEW)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first_wall", [300, 20])
def test_a_quench_starts_as_its_runs_did(first_wall):
    ends, values, free = [0, SIZE - 1], [20, 300], slice(1, -1)

    def quench(x):
        states, matrix = [np.r_[first_wall, [300.0] * (SIZE - 1)]], M + TIMES[1] * stiffness(x)
        for _ in TIMES[1:]:
            right = M @ states[-1] - matrix[:, ends] @ values
            states.append(np.r_[20, np.linalg.solve(matrix[free, free], right[free]), 300])
        return np.array(states)

    reduced = reduce(fit(list(map(quench, X))), load=0, dirichlet=ends, values=values)
    for initial in 300, None:
        found = reduced.simulate(NEW, TIMES, initial, scheme="euler").field
        assert np.allclose(found, quench(NEW), rtol=0, atol=0.01)


def test_a_load_of_the_time_alone_is_not_given_the_inputs(complete):
    with pytest.raises(ValueError, match="lambda x, t"):
        reduce(complete, load=([F], lambda t: [np.sin(t)]))

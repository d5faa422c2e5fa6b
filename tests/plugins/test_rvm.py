import tracemalloc

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import trapezoid
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import multivariate_normal, norm
from sklearn.linear_model import LogisticRegression

from surrogate import Basis, Context, Features, Gate, PluginError, Samples, create
from surrogate_plugins.rvm import evidence, laplace, moves, pruning

BASES = {
    "linear": "linear",
    "linear kernels": {"name": "linear", "kernel": True},
    "polynomial": {"name": "polynomial", "degree": 3},
    "polynomial kernels": {"name": "polynomial", "kernel": True},
    "gaussian": "gaussian",
    "gaussian of one width": {"name": "gaussian", "width": 0.4},
    "adapted": "adapted_gaussian",
    "adapted of one width": {"name": "adapted_gaussian", "width": 0.4},
    "joined": ["linear", "gaussian"],
}
every_basis = pytest.mark.parametrize("basis", BASES.values(), ids=BASES)


def fit(x, labels, basis="gaussian", weights=None):
    return create("rvm", basis=basis).fit(Samples.of(x, labels, weights), labels, Context())


def wave(rows, seed=0):
    x = np.random.default_rng(seed).random((rows, 2))
    return x, 1.0 * (x[:, 1] > 0.5 + 0.3 * np.sin(7 * x[:, 0]))


def error_rate(gate, x, labels):
    return np.mean((gate.log_odds(x) > 0) != labels)


def soft_problem(rows=120, candidates=12):
    rng = np.random.default_rng(1)
    design = rng.normal(size=(candidates, rows))
    labels = expit(2 * design[0] - design[1] + rng.normal(size=rows))
    return laplace.LogisticProblem(design, labels, rng.uniform(0.5, 3, rows))


def log_likelihood(problem, z):
    return (problem.labels * log_expit(z) + (1 - problem.labels) * log_expit(-z)) @ problem.weights


def test_evidence_agrees_with_a_direct_laplace_approximation():
    problem = soft_problem()
    found = evidence.maximise_evidence(problem)
    design, deviations = problem.design[found.active], np.sqrt(found.variances)

    def cost(w):
        return -log_likelihood(problem, w @ design) - norm.logpdf(w, scale=deviations).sum()

    best = minimize(cost, np.zeros(len(design)))
    p = expit(best.x @ design)
    hessian = (design * problem.weights * p * (1 - p)) @ design.T + np.diag(deviations**-2)
    direct = -best.fun - 0.5 * np.linalg.slogdet(hessian / (2 * np.pi))[1]
    assert found.log_evidence == pytest.approx(direct, abs=0.05)
    np.testing.assert_allclose(found.mode.coefficients, best.x, atol=0.03)


def test_evidence_agrees_with_quadrature():
    problem = soft_problem(candidates=2)
    found = evidence.maximise_evidence(problem)
    ticks = np.linspace(-4, 4, 161)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    prior = norm.pdf(grid, scale=np.sqrt(found.variances)).prod(axis=-1)
    joint = np.exp(log_likelihood(problem, grid @ problem.design)) * prior
    integral = trapezoid(trapezoid(joint, ticks), ticks)
    assert found.log_evidence == pytest.approx(np.log(integral), abs=0.05)


def test_rank_one_steps_climb_the_gaussian_evidence_to_its_maximum(monkeypatch):
    monkeypatch.setattr(moves, "STEP_GAIN", 1e-10)
    monkeypatch.setattr(moves, "SIZE_PENALTY", 1e-10)
    problem = soft_problem()
    start = laplace.laplace(problem, np.array([0, 5]), np.array([0.1, 9.0]), np.zeros(2))
    targets, design = start.mode.log_odds + start.mode.misfit / start.mode.curvature, problem.design

    def covariance(variances):
        return np.diag(1 / start.mode.curvature) + (design.T * variances) @ design

    def height(variances):
        return multivariate_normal.logpdf(targets, cov=covariance(variances))

    def after(steps):
        state = moves.Moves(problem, start, steps)
        state.make()
        return state.variances, state.mean

    climb = [height(after(steps)[0]) for steps in range(5)]
    assert np.all(np.diff(climb) > 0)
    variances, mean = after(200)
    expected = variances * (design @ np.linalg.solve(covariance(variances), targets))
    np.testing.assert_allclose(mean, expected, atol=1e-8)
    for nudge in np.vstack([np.eye(12), -np.eye(12)]) * 1e-3:
        assert height(np.maximum(variances + nudge, 0)) <= height(variances) + 1e-9


def test_shortlists_find_the_few_useful_candidates_among_thousands():
    design = np.random.default_rng(0).normal(size=(3000, 300))
    useful = [17, 1501, 2998]
    problem = laplace.LogisticProblem(design, expit(design[useful].sum(axis=0)), np.ones(300))
    assert evidence.maximise_evidence(problem).active.tolist() == useful


def test_many_rows_give_the_weights_of_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.random((5000, 3))
    labels = 1.0 * (rng.random(5000) < expit(x @ [6, -4, 3] - 1))
    gate, peer = fit(x, labels, "linear"), LogisticRegression(C=1e9).fit(x, labels)
    np.testing.assert_allclose(gate.log_odds(x), peer.decision_function(x), atol=0.1)


def test_irrelevant_inputs_are_pruned_and_forgotten():
    x = np.random.default_rng(0).random((500, 40))
    gate = fit(x, expit(8 * (x[:, 3] - x[:, 7])), "linear")
    assert gate.size == len(gate.features[0].factors) == 2
    assert gate.describe([f"x{i}" for i in range(40)])["lines"] == ["RVM: x3, x7"]


def test_a_soft_label_counts_as_two_weighted_rows():
    rng = np.random.default_rng(0)
    x, weights = rng.random((80, 3)), rng.uniform(1, 3, 80)
    soft = expit(9 * (x[:, 0] - x[:, 1]))
    shared = np.concatenate([weights * soft, weights * (1 - soft)])
    doubled = fit(np.vstack([x, x]), np.repeat([1.0, 0.0], 80), "linear", shared)
    np.testing.assert_allclose(fit(x, soft, "linear", weights).log_odds(x), doubled.log_odds(x))


def test_swapping_the_labels_flips_the_log_odds():
    x, labels = wave(150)
    swapped = fit(x, 1 - labels).log_odds(x)
    np.testing.assert_allclose(fit(x, labels).log_odds(x), -swapped, atol=1e-5)


def test_errors_fall_with_more_rows_while_the_gate_stays_small():
    gates = [fit(*wave(rows)) for rows in (100, 2000)]
    few, many = (error_rate(gate, *wave(5000, seed=1)) for gate in gates)
    assert many < min(few / 4, 0.01)
    assert gates[1].size == len(gates[1].features[0].centers) < 30


@pytest.mark.parametrize("basis", ["linear", "polynomial", "gaussian", "adapted_gaussian"])
def test_a_thin_leaf_is_fitted_like_the_whole_box(basis):
    x, labels = wave(200)
    thin = 0.5 + x * [1e-6, 1e-2]
    in_leaf = fit(thin, labels, basis).log_odds(thin)
    np.testing.assert_allclose(in_leaf, fit(x, labels, basis).log_odds(x), atol=1e-3)


@every_basis
def test_gradients_agree_with_differences(basis):
    x, labels = wave(150)
    gate = fit(x, labels, basis)
    assert gate.size
    np.testing.assert_allclose(gate.gradient(x), Gate.gradient(gate, x), rtol=1e-4, atol=1e-4)


@every_basis
@given(
    rows=st.sampled_from([1, 2, 3, 30]),
    inputs=st.sampled_from([1, 2, 8]),
    spread=st.sampled_from([0, 1e-15, 1]),
    kind=st.sampled_from(["zeros", "ones", "halves", "separable"]),
    lightest=st.sampled_from([1e-300, 1e-9, 1, 1e9]),
)
def test_degenerate_rows_give_a_valid_gate(basis, rows, inputs, spread, kind, lightest):
    x = 0.3 + spread * np.random.default_rng(0).random((rows, inputs))
    x[:, 1:2] = 0
    same = {"zeros": 0, "ones": 1, "halves": 0.5}
    labels = np.full(rows, 1.0) * same.get(kind, x[:, 0] > np.median(x[:, 0]))
    weights = np.geomspace(lightest, 1, rows)
    x.flags.writeable = labels.flags.writeable = weights.flags.writeable = False
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        gate = fit(x, labels, basis, weights)
        far = np.vstack([x, 100 * x - 70])
        assert np.isfinite(gate.log_odds(far)).all() and np.isfinite(gate.gradient(far)).all()


@every_basis
def test_one_class_is_predicted_everywhere(basis):
    x, _ = wave(50)
    assert np.all(expit(fit(x, np.ones(50), basis).log_odds(3 * x - 1)) > 0.95)


def test_labels_that_say_nothing_prune_everything():
    x, _ = wave(50)
    gate = fit(x, np.full(50, 0.5))
    assert gate.features == () and not gate.log_odds(x).any()
    assert gate.describe(["a", "b"])["lines"] == ["RVM: a constant"]


def test_no_basis_leaves_the_bias():
    x, _ = wave(1000)
    np.testing.assert_allclose(expit(fit(x, np.full(1000, 0.8), []).log_odds(x)), 0.8, atol=0.01)


def test_joined_bases_each_contribute():
    x = np.random.default_rng(0).random((400, 2))
    z = 6 * (x[:, 0] - 0.5) + 5 * np.exp(-np.sum((x - x[0]) ** 2, axis=1) / 0.2**2)
    gate = fit(x, expit(z), ("linear", create("gaussian", width=0.2)), np.full(400, 20.0))
    assert len(gate.features) == 2
    np.testing.assert_allclose(gate.log_odds(x), z, atol=0.3)


@attrs.frozen
class Waves(Basis, Features):
    def fit(self, samples, context):
        return self

    def __call__(self, x):
        return np.sin(np.outer(x[:, 0], [3, 7, 11]))


def test_plain_features_serve_too():
    x, labels = wave(400)
    gate = fit(x, labels, ["linear", Waves()])
    assert error_rate(gate, x, labels) < 0.02
    assert "of Waves" in gate.describe(["a", "b"])["lines"][0]
    np.testing.assert_allclose(gate.gradient(x), Gate.gradient(gate, x), atol=1e-4)


def test_a_rare_class_among_many_rows_is_found_in_bounded_memory():
    x = np.random.default_rng(0).random((100_000, 2))
    labels = 1.0 * (np.linalg.norm(x - 0.3, axis=1) < 0.02)
    tracemalloc.start()
    gate = fit(x, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert error_rate(gate, x, labels) < 0.15 * labels.mean()


def test_drawing_rows_leaves_the_odds_unbiased(monkeypatch):
    monkeypatch.setattr(pruning, "USUAL_ENTRIES", 1)
    rng = np.random.default_rng(0)
    x = rng.random((40_000, 2))
    z = 3 * x[:, 0] - 5
    gate = fit(x, 1.0 * (rng.random(len(x)) < expit(z)), "linear")
    np.testing.assert_allclose(gate.log_odds(x), z, atol=0.3)


def test_a_kernel_on_each_of_very_many_rows_is_refused():
    with pytest.raises(ValueError, match=r"100,000 basis functions.*centers=1000"):
        fit(*wave(100_000), create("gaussian", centers=None))


def test_a_basis_must_be_one():
    with pytest.raises(PluginError, match="where a Basis is needed"):
        create("rvm", basis=["linear", "rvm"])

import numpy as np
import pytest
from scipy import stats
from scipy.stats import qmc

from surrogate import Surrogate, learn
from surrogate.learning.bounds import Bounds
from surrogate.learning.guide import Guide
from surrogate.learning.sampling import volumes

SQUARE = [(0, 1), (0, 1)]
RANDOM = np.random.default_rng(0).random((20_000, 2))


def height(X):
    """Above a curve."""
    return X[..., 1] - 0.5 - 0.2 * np.sin(4 * X[..., 0])


def jump(X):
    return np.where(height(X) > 0, 2 + X[..., 0] ** 2, X[..., 1])


def smooth(X):
    return np.sin(5 * X[..., 0]) * np.cos(3 * X[..., 1])


def rmse(model, function):
    return np.sqrt(np.mean((model.predict(RANDOM) - function(RANDOM)) ** 2))


def hypercube_rmse(function, count, refiner):
    designs = (qmc.LatinHypercube(2, rng=seed).random(count) for seed in range(3))
    return np.mean([rmse(Surrogate(refiner).fit(X, function(X)), function) for X in designs])


def test_runs_close_in_on_a_jump_and_beat_a_hypercube():
    model = learn(jump, SQUARE, 250, surrogate="tree")
    assert np.mean(np.abs(height(model.runs_.X)) < 0.01) > 0.25  # by chance, 0.02
    assert np.histogram2d(*model.runs_.X.T, bins=5, range=SQUARE)[0].min() >= 1
    assert rmse(model, jump) < 0.6 * hypercube_rmse(jump, 250, "tree")


def test_a_smooth_function_does_no_worse_than_on_a_hypercube():
    model = learn(smooth, SQUARE, 60, surrogate="gaussian_process")
    assert rmse(model, smooth) < hypercube_rmse(smooth, 60, "gaussian_process")


def test_validation_speaks_of_random_inputs_and_not_of_the_chosen_runs():
    model = learn(jump, SQUARE, 300, surrogate="combination")
    naive = Surrogate("combination").fit(model.runs_.X, model.runs_.Y)
    np.testing.assert_array_equal(model.predict(RANDOM), naive.predict(RANDOM))
    ratios = [each.rmse_ / rmse(model, jump) for each in (model, naive)]
    assert 0.7 < ratios[0] < 1.5
    assert ratios[1] > 1.15 * ratios[0]
    low, high = model.predict_interval(RANDOM, 0.9)
    assert np.mean((low <= jump(RANDOM)) & (jump(RANDOM) <= high)) > 0.85
    assert np.mean(high - low) < 2 * 1.645 * 1.1 * rmse(model, jump)  # a Gaussian's, of that error


@pytest.mark.filterwarnings("ignore:.*runs failed")
@pytest.mark.parametrize("width", [2, 5])
def test_sampling_steers_away_from_failures(quick_learn, width):
    def solver(x):
        return np.nan if x[0] > 0.6 else smooth(x)

    runs = quick_learn(solver, [(0, 1)] * width, 120).runs_
    assert sum(run.y is None for run in list(runs)[20:]) < 20  # by chance, 40


def test_runs_follow_logarithmic_bounds_and_distributions(quick_learn):
    entries = [(1e-6, 1, "log"), stats.norm(3, 2)]
    runs = quick_learn(lambda x: 1.0, entries, 64).runs_
    levels = Bounds.of(entries).to_unit(runs.X)
    assert all(stats.kstest(column, "uniform").statistic < 0.15 for column in levels.T)


def test_one_input_is_bisected_without_repeating_a_run(quick_learn):
    X = quick_learn(lambda x: float(x[0] > 0.3), [(0, 1)], 300).runs_.X[:, 0]
    assert len(np.unique(X)) == 300
    assert np.abs(X - 0.3).min() < 1e-6


def test_the_metric_finds_the_direction_that_matters():
    x, direction = np.random.default_rng(1).random((200, 4)), np.array([0.6, -0.8, 0, 0])
    metric = Guide.fit(x, np.tanh(5 * x @ direction)[:, None]).metric
    np.testing.assert_allclose(metric @ metric.T, np.outer(direction, direction), atol=0.03)


def test_volumes_undo_a_biased_sample():
    x = qmc.Sobol(2, rng=0).random(512) ** 2
    np.testing.assert_allclose(
        volumes(Bounds.of(SQUARE), x, np.random.default_rng(0)) @ x, 0.5, atol=0.02
    )


@pytest.mark.parametrize("seed", range(2))
def test_the_tolerance_holds_on_random_inputs_at_a_jump(seed):
    model = learn(jump, SQUARE, 400, tolerance=0.2, surrogate="tree", random_state=seed)
    assert len(model.runs_) < 400
    assert rmse(model, jump) < 1.1 * 0.2 * jump(RANDOM).std()

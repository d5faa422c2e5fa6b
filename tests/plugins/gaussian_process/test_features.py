"""Each feature must pay on the kind of problem that it is for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surrogate import Context, Samples, Surrogate, create
from surrogate_plugins.warped import InputWarp, OutputWarp

PLAIN = dict.fromkeys(["warp", "rotate", "detail", "outliers", "bands"], False)


def error(refiner, function, inputs, rows, spoil=lambda y, rng: y):
    rng = np.random.default_rng(0)
    x = rng.random((rows + 1000, inputs))
    x[:2] = [[0], [1]]  # so that no test row is outside the box
    y = function(x)
    model = Surrogate(refiner, n_jobs=1).fit(x[:rows], spoil(y[:rows].copy(), rng))
    return np.sqrt(np.mean((model.predict(x[rows:]) - y[rows:]) ** 2, axis=0)) / y.std(axis=0)


def process(**options):
    return create("gaussian_process", **{"smoothness": 2.5} | PLAIN | options)


def few_bad_runs(y, rng):
    y[:4] += 3 * y.std()
    return y


def second_noisy(y, rng):
    y[:, 1] += 0.3 * rng.standard_normal(len(y))
    return y


@pytest.mark.parametrize(
    ("feature", "problem"),
    [
        ({"warp": True}, (lambda x: np.sin(np.log(x[:, 0] + 0.003)) + x[:, 1], 2, 120)),
        ({"logarithms": True}, (lambda x: np.exp(np.sin(2 * x).sum(axis=1)), 6, 60)),
        ({"rotate": True}, (lambda x: np.sin(3 * x @ np.cos(np.arange(6))), 6, 120)),
        ({"detail": True}, (lambda x: np.sin(25 * x[:, 0]) + np.sin(3 * x[:, 1:]).prod(1), 3, 150)),
        ({"smoothness": None}, (lambda x: np.sin(3 * x).prod(axis=1), 2, 80)),
        ({"outliers": True}, (lambda x: np.sin(3 * x).sum(axis=1), 3, 150, few_bad_runs)),
        ({"bands": True}, (lambda x: np.sin(4 * x), 2, 100, second_noisy)),
    ],
)
def test_a_feature_cuts_the_error_to_a_third(feature, problem):
    assert np.min(error(process(**feature), *problem) / error(process(), *problem)) < 1 / 3


def test_matern_three_halves_converges_at_second_order_or_better():
    errors = [
        error(process(smoothness=1.5), lambda x: np.sin(6 * x[:, 0]), 1, n) for n in (30, 120)
    ]
    assert errors[1] < errors[0] / 4**2


def test_a_power_law_is_learned_from_few_runs():
    def law(x):
        return np.prod((0.5 + x) ** np.array([2, -1, 1.5, -2]), axis=1)

    assert error(create("gaussian_process", logarithms=True), law, 4, 40) < 0.01


def test_a_kernel_serves_more_rows_than_it_was_tuned_on():
    x = np.random.default_rng(0).random((200, 2))
    samples, refiner = Samples.of(x, np.exp(np.sin(3 * x) + x[:, ::-1])), process(bands=True)
    state = refiner.start(samples.head(30), Context())
    few, many = (refiner.finish(state, samples.head(n), Context()) for n in (30, 200))
    assert many.error(samples) < few.error(samples.head(30)) / 100


@pytest.mark.filterwarnings("ignore:The model of y does not follow")
def test_failed_runs_that_happen_to_be_neighbours_are_not_taken_for_a_jump():
    x = np.random.default_rng(0).random((100, 2))
    x[1] = x[0] + 0.01
    y = np.sin(3 * x).sum(axis=1)
    failures = np.pad([2, -1.5, 1, -2, 1.5], (0, 95))
    model = Surrogate(process(outliers=True)).fit(x, y + failures)
    assert np.std(model.predict(x) - y) < 0.01


def test_a_step_that_a_warp_hides_in_a_gap_counts_in_the_stated_error():
    def step(x):
        return (x[:, 0] > 0.4) + x[:, 1] ** 2

    x, new = np.split(np.random.default_rng(0).random((20_000, 2)), [60])
    model = Surrogate(process(warp=True)).fit(x, step(x))
    assert 1 / 3 < model.rmse_ / np.std(model.predict(new) - step(new)) < 3


def test_outliers_are_found_past_the_rows_that_the_kernel_was_tuned_on():
    x = np.random.default_rng(0).random((400, 2))
    y = np.sin(3 * x).sum(axis=1)
    samples, refiner = Samples.of(x, y + 2 * (np.arange(400) % 50 == 7)), process(outliers=True)
    state = refiner.step(refiner.start(samples.head(150), Context()), samples, Context())
    assert np.std(refiner.finish(state, samples, Context()).model.predict(x)[:, 0] - y) < 0.01


def test_the_search_ends_at_the_tolerance():
    x = np.random.default_rng(0).random((60, 2))
    samples, refiner = Samples.of(x, np.sin(3 * x).prod(axis=1)), create("gaussian_process")
    state = refiner.start(samples, Context())
    assert refiner.step(state, samples, Context(tolerance=0.1)) is None
    assert refiner.step(state, samples, Context(tolerance=1e-6)) is not None


def test_the_noise_is_learned():
    rng = np.random.default_rng(0)
    x = rng.random((300, 2))
    model = Surrogate("gaussian_process").fit(x, np.sin(4 * x[:, 0]) + rng.normal(0, 0.1, 300))
    assert model.rmse_ == pytest.approx(0.1, rel=0.15)


def test_past_the_row_limit_noisy_rows_all_count_and_exact_ones_are_subsampled():
    def function(x):
        return np.sin(4 * x[:, 0]) * x[:, 1]

    def noisy(y, rng):
        return y + 0.2 * rng.standard_normal(len(y))

    limited = process(max_rows=100)
    assert error(limited, function, 2, 1500, noisy) < error(limited, function, 2, 100, noisy) / 2
    assert error(limited, function, 2, 400) < 5e-3


def test_an_input_that_acts_linearly_does_not_block_the_warps_of_others():
    problem = (lambda x: (0.1 + x[:, 0]) / (0.3 + x[:, 0] + x[:, 1]) + x[:, 2], 4, 80)
    plain = create("gaussian_process", warp=False)
    assert error("gaussian_process", *problem) < error(plain, *problem) / 5


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_rows_that_crowd_at_a_singularity_resolve_it(seed):
    rng = np.random.default_rng(seed)
    offsets = rng.choice([-1, 1], 700) * 0.35 * 10 ** rng.uniform(-4, 0, 700)
    x = np.column_stack([0.37 + offsets, rng.random(700)])
    y = np.sin(np.arcsinh(offsets / 1e-4) + 2 * x[:, 1])
    model = Surrogate("gaussian_process").fit(x[:200], y[:200])
    assert np.std(model.predict(x[200:]) - y[200:]) < 0.01


def test_warps_serve_the_sparse_grid_too():
    problem = (lambda x: np.sin(2 * np.arcsinh((x[:, 0] - 0.4) / 0.03)) * (1 + x[:, 1]), 2, 150)
    assert error("warped", *problem) < error("combination", *problem) / 3


def test_a_product_is_fitted_on_a_logarithmic_scale():
    problem = (lambda x: np.exp(np.sin(2 * x).sum(axis=1)), 6, 60)
    logarithmic = create("warped", inputs=False, outputs=True)
    assert error(logarithmic, *problem) < error("combination", *problem) / 2


@given(st.floats(-5, 8), st.floats(-0.5, 1.5), st.floats(-8, 2))
def test_an_input_warp_rises_keeps_the_ends_and_goes_on_straight(share, centre, width):
    warp = InputWarp(np.array([0]), np.array([[share], [centre], [width]]))
    assert (np.diff(warp(np.linspace(-2, 3, 501)[:, None])[:, 0]) > 0).all()
    np.testing.assert_allclose(warp(np.array([[0.0], [1.0]]))[:, 0], [0, 1], atol=1e-9)
    assert np.diff(warp(np.array([[2.0], [3.0], [4.0]]))[:, 0], 2) == pytest.approx(0, abs=1e-6)


@given(st.sampled_from([0.03, 0.5, -0.2, -2.0, 1e9]), st.floats(-50, 50))
def test_an_output_warp_is_inverted_everywhere(gap, value):
    warp = OutputWarp.of(np.array([[-1.0], [2.0]]), np.array([gap]))
    assert warp.invert(warp(np.array([[value]])))[0, 0] == pytest.approx(value, abs=1e-9)

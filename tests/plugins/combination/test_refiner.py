"""What a user of the refiner can count on."""

import pickle

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from surrogate import Context, Model, Samples, Surrogate, create, load
from surrogate.problems import ishigami
from surrogate.runtime.executor import Executor
from surrogate_plugins.combination import CombinationRefiner

SETTINGS = [
    {},
    {"basis": "legendre"},
    {"basis": "spline", "penalty": "gradient"},
    {"basis": "hat", "combine": "opticom"},
    {"basis": "hat", "combine": "classical", "level": 2},
]


def uniform(n, d, seed=0):
    return np.random.default_rng(seed).random((n, d))


def noise(n, seed=0):
    return np.random.default_rng([seed, 1]).standard_normal(n)


def fit(x, y, weights=None, **options):
    return CombinationRefiner(**options).fit(Samples.of(x, y, weights), Context())


def friedman(x):
    wave = 10 * np.sin(np.pi * x[:, 0] * x[:, 1])
    return wave + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]


def curves(x):
    return np.column_stack([np.sin(3 * x[:, 0] * x[:, 1]), x[:, 0] * x[:, 1] * np.exp(x[:, 2])])


def three_way(x):
    return np.prod(2 * x[:, [1, 4, 6]] - 1, axis=1)


def five_of_many(x):
    return np.exp(x[:, 3] * x[:, 77]) + np.sin(3 * x[:, 120] + x[:, 199]) / (1 + x[:, 40])


def levels(model, d):
    indices = model.describe([str(column) for column in range(d)])["indices"]
    return [{int(name): level for name, level in index["levels"].items()} for index in indices]


def relative_error(model, function, d):
    x = uniform(2000, d, seed=99)
    return np.sqrt(np.mean((model.predict(x)[:, 0] - function(x)) ** 2)) / function(x).std()


@pytest.mark.parametrize(
    ("function", "n", "d"),
    [
        (lambda x: ishigami(np.pi * (2 * x - 1)), 2000, 3),
        (three_way, 2000, 8),
        (lambda x: np.sin(16 * x[:, 0]) + 3 * x[:, 1] * x[:, 2], 300, 5),
        (five_of_many, 5000, 200),
    ],
)
def test_without_noise_the_error_is_under_one_percent(function, n, d):
    x = uniform(n, d)
    assert relative_error(fit(x, function(x)).model, function, d) < 0.01


def test_refinement_ends_at_the_tolerance_of_the_context():
    x = uniform(600, 5)
    samples = Samples.of(x, friedman(x) / friedman(x).std())
    fit = CombinationRefiner().fit(samples, Context(tolerance=1e-2))
    assert 1e-5 < np.sqrt(fit.error(samples)) < 1e-2


def test_single_precision_does_not_limit_an_exact_fit():
    x, states = uniform(6000, 8), []
    y = np.prod(1 + 0.7 * x[:, :7], axis=1)  # 128 terms
    model = CombinationRefiner().fit(Samples.of(x, y), Context(observer=states.append)).model
    assert any(step.state.searches[0].coefficients.dtype == np.float32 for step in states)
    np.testing.assert_allclose(model.predict(x)[:, 0], y, atol=1e-7)


def test_strict_greedy_growth_misses_what_look_ahead_finds():
    x = uniform(3000, 8)
    assert relative_error(fit(x, three_way(x), look_ahead=False).model, three_way, 8) > 0.5


@pytest.mark.parametrize("options", [{}, {"basis": "hat", "combine": "opticom"}])
def test_the_account_of_friedman_1(options):
    x = uniform(20_000, 10)
    model = fit(x, friedman(x) + noise(len(x)), **options).model
    account = model.describe([f"x{k}" for k in range(1, 11)])
    assert account["lines"][2:4] == ["linear: x4, x5", "unused: x6, x7, x8, x9, x10"]
    assert account["lines"][4].startswith("interacting: x1 × x2 (")
    assert sum(index["share"] for index in account["indices"]) == pytest.approx(1)
    line = next(index for index in account["indices"] if index["levels"] == {"x4": 0})
    assert line["share"] == pytest.approx(100 / 12 / friedman(x).var(), rel=0.05)


@pytest.mark.parametrize(("n", "d"), [(40, 3), (300, 30), (6000, 5)])
def test_pure_noise_gives_the_mean(n, d):
    means = 0
    for seed in range(5):
        y = 3 + noise(n, seed)
        means += np.allclose(fit(uniform(n, d, seed), y).model.predict(uniform(9, d)), y.mean())
    assert means >= 4


@pytest.mark.parametrize("n", [300, 4000])
def test_residuals_are_as_large_as_the_errors_on_new_rows(n):
    new, ratios = uniform(5000, 40, seed=99), []
    for seed in range(5):  # one draw scatters by a tenth
        x, errors = uniform(n, 40, seed), noise(n, seed)
        result = fit(x, friedman(x) + errors)
        excess = np.mean((result.model.predict(new)[:, 0] - friedman(new)) ** 2)
        ratios.append(np.mean(result.residuals**2) / (np.mean(errors**2) + excess))
    assert 0.93 < np.mean(ratios) < 1.25


@pytest.mark.parametrize("steps", [10, 150])
def test_runs_are_held_out_whole(steps):
    runs = np.tile(np.arange(20), steps)
    x = np.column_stack([uniform(20, 1)[runs], uniform(len(runs), 1, seed=1)])
    y = noise(20)[runs]  # known from a run's other rows, and from nothing else
    samples = attrs.evolve(Samples.of(x, y), runs=runs, folds=runs % 5)
    assert CombinationRefiner().fit(samples, Context()).error(samples) > 0.7 * y.var()


def test_limits_on_interactions():
    x = uniform(500, 4)
    y = np.prod(1 + x, axis=1)
    assert max(map(len, levels(fit(x, y, max_order=2).model, 4))) == 2
    used = levels(fit(x, y, interactions=[(0, 1), [1, 2]]).model, 4)
    assert {tuple(index) for index in used} == {(), (0,), (1,), (2,), (3,), (0, 1), (1, 2)}


def test_interactions_count_the_users_inputs_and_a_category_does_not_meet_itself():
    t, category = uniform(400, 2), np.arange(400) % 3
    x = np.column_stack([np.eye(3)[category], t])
    samples = Samples.of(x, np.exp(t[:, 0] * category) * (1 + t[:, 1]))
    layout = attrs.evolve(samples.layout, origin=np.array([0, 0, 0, 1, 2]))
    refiner = CombinationRefiner(interactions=[(0, 1)])
    used = levels(refiner.fit(attrs.evolve(samples, layout=layout), Context()).model, 5)
    pairs = {tuple(index) for index in used if len(index) > 1}
    assert pairs and pairs <= {(0, 3), (1, 3), (2, 3)}


@pytest.mark.parametrize("options", [{}, {"basis": "hat", "level": 5}])
def test_few_values_get_few_levels(options):
    x = np.column_stack(
        [np.arange(300) % 2, np.arange(300) % 3 / 2, np.zeros(300), uniform(300, 1)]
    )
    used = levels(fit(x, np.exp(x[:, 0] + 3 * x[:, 1] * x[:, 3]), **options).model, 4)
    assert [max(index.get(column, -1) for index in used) for column in range(3)] == [0, 1, -1]


@pytest.mark.parametrize("options", SETTINGS)
def test_the_gradient_is_that_of_the_prediction_inside_and_outside(options):
    x = uniform(200, 4)
    model, new = fit(x, curves(x), **options).model, 2 * uniform(60, 4, seed=1) - 0.5
    np.testing.assert_allclose(model.gradient(new), Model.gradient(model, new), atol=1e-5)
    one_by_one = np.vstack([model.predict(row[None]) for row in new])
    np.testing.assert_allclose(model.predict(new), one_by_one, atol=1e-9)


def test_outside_the_box_the_model_follows_its_tangent_plane():
    x = np.vstack([np.zeros(3), np.ones(3), uniform(400, 3)])
    model, corner = fit(x, curves(x)).model, np.full((1, 3), 1 + 4 / len(x))  # padded
    way = np.array([3.0, 10.0, 100.0])
    expected = model.predict(corner) + model.gradient(corner) @ way
    np.testing.assert_allclose(model.predict(corner + way), expected, rtol=1e-8)


def test_the_spread_grows_in_a_gap_and_outside():
    t = uniform(150, 1)
    x = np.where(t < 0.5, 0.6 * t, 0.4 + 0.6 * t)
    model = fit(x, np.sin(9 * x[:, 0]) + 0.01 * noise(150)).model
    among, gap, outside = model.spread(np.array([[0.15], [0.5], [1.5]]))
    assert 1 <= among < 1.1
    assert min(gap, outside) > 1.2 * among


@pytest.mark.parametrize("options", SETTINGS)
@given(
    n=st.integers(1, 9),
    d=st.sampled_from([1, 2, 12]),
    values=st.sampled_from([1, 2, 1000]),
    size=st.sampled_from([0, 1e-30, 1]),
    weight=st.sampled_from([1e-200, 1e-8, 1]),
)
def test_degenerate_rows_give_a_finite_model(options, n, d, values, size, weight):
    x = np.floor(values * uniform(n, d)) / values
    y, weights = size * uniform(n, 2, seed=1), np.where(np.arange(n) % 2, 1, weight)
    for array in (x, y, weights):
        array.flags.writeable = False
    result, new = fit(x, y, weights, **options), 3 * uniform(5, d) - 1
    assert np.all(np.abs(result.model.predict(new)) <= 1e3 * size)
    for array in (result.residuals, result.spread, result.model.gradient(new)):
        assert np.isfinite(array).all()
    assert result.model.predict(new[:0]).shape == (0, 2)


def test_three_rows_give_their_line():
    x = np.array([[0.0], [0.4], [1.0]])
    np.testing.assert_allclose(fit(x, 2 * x + 1).model.predict(x + 1), 2 * x + 3, atol=1e-3)


def test_rows_of_tiny_weight_count_for_nothing():
    x = uniform(200, 2)
    weights = np.where(np.arange(200) % 2, 1, 1e-12)
    model = fit(x, x[:, 0] * x[:, 1] + 5 * (weights < 1), weights).model
    np.testing.assert_allclose(model.predict(x)[:, 0], x[:, 0] * x[:, 1], atol=1e-4)


def test_nearly_equal_inputs_are_told_apart():
    u = uniform(4000, 7)
    x = np.column_stack([u[:, 0], u[:, :1] + 1e-3 * u[:, 1:]])
    y = (u[:, 1] - u[:, 2]) * (1 + u[:, 0]) + np.sin(4 * u[:, 0])
    assert np.std(fit(x, y).residuals) < 0.01 * y.std()


def test_samples_of_one_smooth_curve_serve_as_inputs():
    shapes = np.cos(np.outer(np.arange(1, 5), np.linspace(0, 3, 8))) / np.c_[[1, 3, 6, 10]]
    x = uniform(3000, 4) @ shapes + 1e-3 * uniform(3000, 8, seed=1)
    y = np.sin(10 * (x[:, 2] - 2 * x[:, 3] + x[:, 4])) + x[:, 0] * x[:, 5]
    assert np.std(fit(x, y).residuals) < 0.003 * y.std()


@attrs.frozen
class Elsewhere:
    """An overflow that, like Dask, gets its function by pickle."""

    rows: Samples

    def total(self, function, context):
        cloudpickle = pytest.importorskip("cloudpickle")
        return pickle.loads(cloudpickle.dumps(function))(self.rows)


def test_the_final_solve_sees_the_overflow():
    x = uniform(3000, 3)
    samples = Samples.of(x, friedman(np.hstack([x, x])) + noise(3000))
    split = attrs.evolve(samples.head(500), overflow=Elsewhere(samples.take(slice(500, None))))
    refiner = CombinationRefiner(level=3, penalty=1e-4)
    whole, parted = (refiner.fit(rows, Context()).model for rows in (samples, split))
    np.testing.assert_allclose(parted.predict(x[:500]), whole.predict(x[:500]), atol=0.05)
    assert (
        np.std(refiner.fit(samples.head(500), Context()).model.predict(x) - whole.predict(x)) > 0.1
    )


@pytest.mark.parametrize("n", [600, 12_000])
def test_threads_change_no_bit(n):
    x = uniform(n, 5)
    samples = Samples.of(x, friedman(x) + 0.1 * noise(n))
    with threadpool_limits(1):
        one, two = (create("combination").fit(samples, Context(0, Executor(k))) for k in (1, 2))
    np.testing.assert_array_equal(one.model.predict(x), two.model.predict(x))
    np.testing.assert_array_equal(one.residuals, two.residuals)


@pytest.mark.parametrize("options", [*SETTINGS, {"interactions": [(0, 1)], "penalty": 1e-5}])
def test_saving_changes_no_prediction(options, tmp_path):
    x = uniform(100, 3)
    model = Surrogate(create("combination", **options), n_jobs=1).fit(x, curves(x))
    model.save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.predict(2 * x), model.predict(2 * x))
    np.testing.assert_array_equal(loaded.predict_interval(x), model.predict_interval(x))


def test_every_state_resumes_to_the_same_model():
    x = uniform(6000, 5)
    samples, states = Samples.of(x, friedman(x) + noise(6000)), []
    refiner = CombinationRefiner()
    whole = refiner.fit(samples, Context(observer=states.append))

    @attrs.frozen
    class Interrupted:
        step: object

        def get(self, path):
            return self.step.number, self.step.state

        def put(self, path, value):
            pass

    for step in states[::3]:
        resumed = refiner.fit(samples, Context(checkpoint=Interrupted(step)))
        np.testing.assert_array_equal(resumed.model.predict(x), whole.model.predict(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": "wavelet"}, "Choose from 'hat'"),
        ({"penalty": -1}, "at least 0"),
        ({"penalty": "ridge"}, "Choose from 'auto'"),
        ({"interactions": [0, 1]}, "groups of input numbers"),
        ({"interactions": [("a", "b")]}, "groups of input numbers"),
        ({"interactions": [(0, 50)]}, "from 0 to 49"),
        ({"level": 30}, "Lower level or max_order"),
    ],
)
def test_bad_settings_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        fit(uniform(30, 50), noise(30), **options)


def test_runs_on_two_slices_do_not_bring_in_terms_that_cancel_only_there():
    def f(x):
        return np.exp(x[:, 0] + x[:, 2]) / (1 + x[:, 1]) + x[:, 3] ** 2

    errors = []
    for rng in map(np.random.default_rng, range(5)):
        x, new = np.full((90, 4), 0.5), rng.random((300, 4))
        x[:45, :2], x[45:, 2:] = rng.random((2, 45, 2))
        fit = CombinationRefiner().fit(Samples.of(x, f(x)[:, None]), Context())
        errors.append(np.std(fit.model.predict(new)[:, 0] - f(new)) / np.std(f(new)))
    assert max(errors) < 1, errors


def test_few_exact_rows_reveal_terms_that_lack_their_lower_orders():
    new, errors = np.pi * (2 * uniform(1000, 3, seed=99) - 1), []
    for seed in range(9):
        x = np.pi * (2 * uniform(45, 3, seed) - 1)
        misses = Surrogate("combination").fit(x, ishigami(x)).predict(new) - ishigami(new)
        errors.append(misses.std() / ishigami(new).std())
    assert np.median(errors) < 1 / 3

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from surrogate import Surrogate, SurrogateWarning
from surrogate.problems import ishigami


@pytest.fixture(scope="module")
def linear():
    """y1 = a + 2 b and y2 = 3 b, so that every answer has a closed form."""
    a, b, c = np.random.default_rng(0).uniform(-4, 4, (3, 60))
    return Surrogate("combination").fit({"a": a, "b": b, "c": c}, np.array([a + 2 * b, 3 * b]).T)


def test_ishigami_from_500_rows():
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (500, 3))
    indices = Surrogate().fit(x, ishigami(x)).sobol([stats.uniform(-np.pi, 2 * np.pi)] * 3)
    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 8 * 0.01 * np.pi**8 / 225
    variance = first + second + joint
    np.testing.assert_allclose(indices.first, np.array([first, second, 0]) / variance, atol=0.01)
    totals = np.array([first + joint, second, joint]) / variance
    np.testing.assert_allclose(indices.total, totals, atol=0.01)


def test_indices_per_output_and_weighted_by_variance(linear):
    indices = linear.sobol({"a": stats.norm(0, 1), "b": stats.Normal(mu=1, sigma=0.5), "c": 2.0})
    np.testing.assert_allclose(indices.first_by_output, [[0.5, 0.5, 0], [0, 1, 0]], atol=0.005)
    np.testing.assert_allclose(indices.total, np.array([1, 3.25, 0]) / 4.25, atol=0.005)
    assert indices.names == ("a", "b", "c")


def test_a_constant_output_owes_nothing_to_any_input():
    x = np.random.default_rng(0).random((20, 2))
    alone = Surrogate().fit(x, np.full(20, 0.1)).sobol()
    assert not alone.first.any()
    assert not alone.total.any()
    beside = Surrogate("combination").fit(x, np.column_stack([x[:, 0], np.full(20, 0.1)])).sobol()
    np.testing.assert_allclose(beside.total_by_output, [[1, 0], [0, 0]], atol=1e-3)


def test_a_category_is_one_input():
    rng = np.random.default_rng(0)
    x, material = rng.random(90), np.tile(["steel", "wood", "glass"], 30)
    model = Surrogate("combination").fit({"x": x, "material": material}, x + (material == "wood"))
    shares = np.array([1 / 12, 2 / 9])
    indices = model.sobol({"x": stats.uniform()})
    np.testing.assert_allclose(indices.first, shares / shares.sum(), atol=0.005)
    assert model.propagate([stats.uniform(), "wood"]).mean == pytest.approx(1.5, abs=1e-3)


def test_correlated_training_inputs_are_reported():
    a, b = np.random.default_rng(0).random((2, 100))
    with pytest.warns(SurrogateWarning, match=r"do not vary \(x1, x2\) independently"):
        model = Surrogate("combination").fit(np.column_stack([a, a + 0.2 * b]), a)
    with pytest.warns(SurrogateWarning, match="did not test"):
        model.sobol()


def test_propagation_of_normal_inputs(linear):
    result = linear.propagate([stats.norm(1, 1), stats.norm(0, 0.5), None])
    exact = stats.norm([1, 0], [np.sqrt(2), 1.5])
    np.testing.assert_allclose(result.mean, exact.mean(), atol=0.005)
    np.testing.assert_allclose(result.spread, exact.std(), atol=0.005)
    np.testing.assert_allclose(result.quantiles([0.1, 0.9]), exact.ppf([[0.1], [0.9]]), atol=0.02)
    np.testing.assert_allclose(result.exceedance([2, 1]), exact.sf([2, 1]), atol=0.003)


def test_propagation_of_samples(linear):
    samples = np.random.default_rng(1).normal(size=(50, 3))
    predicted = linear.predict(samples)
    for given in (samples, samples.tolist(), dict(zip("abc", samples.T, strict=True))):
        result = linear.propagate(given)
        np.testing.assert_allclose(result.quantiles(0.5), np.median(predicted, axis=0))
        np.testing.assert_allclose(result.exceedance(0), np.mean(predicted > 0, axis=0))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([stats.norm()] * 2, "2 distributions for 3 inputs"),
        ({"d": stats.norm()}, "No input is called 'd'"),
        ({"a": stats.norm(0, -1)}, "valid parameters"),
        ({"a": "normal"}, "Got 'normal' for 'a'"),
        (np.zeros((0, 3)), "no samples"),
    ],
)
def test_bad_distributions_are_named(linear, inputs, message):
    with pytest.raises(ValueError, match=message):
        linear.propagate(inputs)


def test_a_numpy_boolean_is_a_fixed_value(linear):
    np.testing.assert_allclose(linear.propagate({"a": np.True_, "b": 2}).mean, [5, 6], atol=1e-6)


def test_labelled_and_vector_distributions_go_to_their_inputs(linear):
    series = pd.Series({"c": 0.0, "b": stats.norm(1, 0.5), "a": stats.norm(-1, 1)})
    for inputs in (series, stats.norm([-1, 1, 0], [1, 0.5, 1])):
        np.testing.assert_allclose(linear.propagate(inputs).mean, [1, 3], atol=0.005)
        np.testing.assert_allclose(
            linear.sobol(inputs).first_by_output[0], [0.5, 0.5, 0], atol=0.01
        )
    with pytest.raises(ValueError, match=r"shape \(2,\) for 3 inputs"):
        linear.sobol(stats.norm([0, 1]))
    with pytest.raises(ValueError, match="one value of each"):
        linear.sobol({"a": stats.norm([0, 1])})


@pytest.mark.filterwarnings("ignore:A small chance")
@pytest.mark.parametrize("chance", [1e-3, 1e-6])
def test_small_chances_in_either_tail(linear, chance):
    z = stats.norm.isf(chance)
    found = linear.propagate([stats.norm(0, 0.5)] * 3).exceedance([z * np.sqrt(1.25), -1.5 * z])
    np.testing.assert_allclose([found[0], 1 - found[1]], chance, rtol=0.05)


def test_a_small_chance_with_four_regions_of_failure():
    x = np.random.default_rng(0).uniform(-6, 6, (80, 2))
    model = Surrogate("combination").fit(x, (x[:, 0] * x[:, 1]) ** 2)
    # The product of two standard normal variables has the density K₀(|t|) / π.
    exact = 2 * integrate.quad(special.k0, 11, np.inf)[0] / np.pi
    assert model.propagate(stats.norm()).exceedance(11**2) == pytest.approx(exact, rel=0.2)


def test_a_limit_out_of_reach_is_never_exceeded(linear):
    assert linear.propagate({}).exceedance([13, -13]).tolist() == [0, 1]


@pytest.mark.parametrize(("runs", "widest"), [(25, 0.6), (150, 0.06)])
def test_bounds_hold_the_true_values_and_close_in_with_more_runs(runs, widest):
    def solve(x):
        return np.sin(2 * np.pi * x[:, 0]) + 2 * x[:, 1] + 0.02 * np.sin(40 * x[:, 2])

    rng, uniform = np.random.default_rng(0), [stats.uniform()] * 3
    model = Surrogate().fit(x := rng.random((runs, 3)), solve(x))
    low, high = model.propagate(uniform).exceedance_interval(2.0)
    assert low < np.mean(solve(rng.random((200_000, 3))) > 2) < high < low + widest
    indices, shares = model.sobol(uniform), np.array([1 / 2, 1 / 3, 2e-4]) / (5 / 6 + 2e-4)
    for low, high in (indices.first_interval, indices.total_interval_by_output):
        assert np.all((low <= shares) & (shares <= high) & (high < low + 2 * widest))

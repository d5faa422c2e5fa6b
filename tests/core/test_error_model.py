"""The stated error, the intervals and the samples, against errors on new runs."""

import attrs
import numpy as np
import pytest
from scipy import integrate, stats

from surrogate import Context, Fit, Samples, Surrogate, SurrogateWarning, beats, create, optimism

NODES = np.linspace(0, 1, 120)


def draw(inputs, runs, seed=0, new=1500):
    rng = np.random.default_rng(seed)
    x = rng.random((runs, inputs))
    return x, rng.uniform(x.min(axis=0), x.max(axis=0), (new, inputs)), rng


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def inside(model, x, y, coverage=0.9):
    low, high = model.predict_interval(x, coverage)
    return (low <= y) & (y <= high)


def test_the_paired_test_is_students():
    rng = np.random.default_rng(0)
    losses, others = rng.random(400), rng.random(400) + 0.03
    t = stats.ttest_rel(others, losses).statistic
    assert beats(losses, others, np.ones(400), sigmas=0.99 * t)
    assert not beats(losses, others, np.ones(400), sigmas=1.01 * t)
    assert not beats(0.95 * others, others, np.ones(400), gain=0.1, sigmas=0)


@pytest.mark.parametrize("name", ["gaussian_process", "warped"])
def test_residuals_are_literal(name):
    """Those of a linear smoother whose settings are fixed follow from moving one output."""
    x, _, rng = draw(2, 200)
    samples = Samples.of(x, np.sin(3 * x[:, 0]) + x[:, 1] + 0.1 * rng.normal(size=200))
    fit = create(name, **({"local_model": "gaussian_process"} if name == "warped" else {})).fit(
        samples, Context()
    )
    (band,) = getattr(fit.model, "inner", fit.model).bands
    kernel = band.kernel.covariance(band.centres, band.centres)
    precision = np.linalg.inv(kernel + np.diag(band.kernel.noise(np.ones(200))))
    np.testing.assert_allclose(fit.residuals, band.weights / precision.diagonal()[:, None], 1e-4)
    assert 1 < fit.effective_parameters < 20


def test_only_an_error_that_is_not_noise_falls_with_the_held_out_share():
    x, _, rng = draw(3, 80)
    y = np.sin(2 * x[:, 0] + x[:, 1]) * np.exp(x[:, 2])
    exact, noisy = (Samples.of(x, y + noise * rng.normal(size=80)) for noise in (0, 0.05))
    fits = [create("combination").fit(samples, Context()) for samples in (exact, noisy)]
    assert optimism(fits[0], exact) < 0.9 < optimism(fits[1], noisy) <= 1
    plain = Fit(fits[1].model, fits[1].residuals)
    assert optimism(plain, noisy) == 1
    assert optimism(attrs.evolve(plain, effective_parameters=8), noisy) > np.exp(8 / 80)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.cos(2 * x[:, 0]) + 2 * (x[:, 1] > 0.3 + 0.4 * x[:, 0]),
        lambda x: np.abs(x[:, 0] - x[:, 1] ** 2),
        lambda x: np.sin(np.outer(1 + 3 * x[:, 0], NODES)) * (1 + x[:, 1:]),
    ],
    ids=["jump", "kink", "curve"],
)
def test_the_stated_error_is_near_the_true_one(function):
    x, new, _ = draw(2, 60)
    model = Surrogate().fit(x, function(x))
    assert np.shape(model.rmse_) == function(x).shape[1:]
    assert 1 / 3 < rms(model.rmse_) / rms(model.predict(new) - function(new)) < 3


def test_a_steep_response_goes_on_far_past_the_runs():
    x, _, _ = draw(4, 60)
    y, corner = np.exp(-3 * x.sum(axis=1) + x[:, 0] * x[:, 1]), np.full((1, 4), 0.03)
    assert np.exp(-0.36) > 3 * y.max()
    assert Surrogate().fit(x, y).predict(corner) == pytest.approx(np.exp(-0.3591), rel=0.01)


@pytest.mark.parametrize("refiner", ["auto", create("warped", outputs=True)])
def test_a_logarithm_predicts_the_mean_under_noise(refiner):
    x, new, rng = draw(2, 600)
    y = np.exp(x @ [4, 2] + 0.6 * rng.normal(size=600) - 0.18)
    ratios = Surrogate(refiner).fit(x, y).predict(new) / np.exp(new @ [4, 2])
    assert np.average(ratios, weights=np.exp(new @ [4, 2])) == pytest.approx(1, abs=0.12)


def test_intervals_hold_at_a_moving_front():
    def front(x):
        return (2 - x[:, 1:]) * np.tanh((NODES - 0.2 - 0.5 * x[:, :1]) / 0.015)

    x, new, _ = draw(2, 70, new=400)
    hits = inside(Surrogate("ppca").fit(x, front(x)), new, front(new))
    assert hits[np.abs(NODES - 0.2 - 0.5 * new[:, :1]) < 0.015].mean() > 0.75


def test_intervals_follow_noise_that_grows_with_an_input():
    x, new, rng = draw(2, 300)
    y, true = (u[:, 1] + (0.01 + 0.2 * u[:, 0] ** 2) * rng.normal(size=len(u)) for u in (x, new))
    hits = inside(Surrogate().fit(x, y), new, true)
    assert hits[new[:, 0] > 0.75].mean() > 0.78
    assert hits[new[:, 0] < 0.25].mean() < 0.995


def test_intervals_do_not_explode_at_a_kink():
    x, new, _ = draw(3, 80)
    y = np.minimum(np.sin(3 * x[:, 0]) + x[:, 2], 1.5 - x[:, 1] ** 2)
    assert np.ptp(Surrogate().fit(x, y).predict_interval(new), axis=0).max() <= 3 * np.ptp(y)


@pytest.mark.parametrize("height", [3, 40])
def test_a_run_that_is_set_aside_is_named_and_inside_its_interval(height):
    x, new, _ = draw(2, 120)
    y = np.sin(x[:, 0] + 2 * x[:, 1]) + height * (np.arange(120) == 77)
    with pytest.warns(SurrogateWarning, match=r"rows? \(.*\b77\b"):
        model = Surrogate().fit(x, y)
    assert inside(model, x[[77]], y[77]).all()
    assert np.median(np.ptp(model.predict_interval(new), axis=0)) < 0.1


def test_one_heavy_weight_spoils_neither_the_fit_nor_its_stated_error():
    x, new, rng = draw(2, 80)
    y, true = (np.cos(3 * u[:, 0]) * u[:, 1] + 0.05 * rng.normal(size=len(u)) for u in (x, new))
    plain, heavy = (Surrogate().fit(x, y, np.r_[w, np.ones(79)]) for w in (1, 1e6))
    error = rms(heavy.predict(new) - true)
    assert error < 1.1 * rms(plain.predict(new) - true)
    assert heavy.rmse_ > 0.75 * error


@pytest.mark.parametrize(("runs", "inputs"), [(8, 2), (14, 40), (30, 6), (400, 3)])
def test_pure_noise_is_called_nothing_at_any_size(runs, inputs):
    for seed in range(3):
        x, _, rng = draw(inputs, runs, seed)
        assert "learned nothing" in Surrogate().fit(x, rng.normal(size=runs)).summary()


def test_a_basis_states_its_projection_error():
    def bump(x):
        return np.exp(-20 * (NODES - x[:, :1]) ** 2) * (1 + x[:, 1:])

    x, new, _ = draw(2, 150)
    model = Surrogate(create("ppca", rank=4, coordinates=None)).fit(x, bump(x))
    assert rms(model.rmse_) == pytest.approx(rms(model.project(new, bump(new)) - bump(new)), 0.2)
    assert "projection RMSE" in model.summary()
    assert "learned nothing" not in model.summary()


@pytest.fixture(scope="module")
def correlated():
    """Three outputs; the first two share most of their noise."""
    x, _, rng = draw(2, 250)
    noise = 0.1 * rng.normal(size=(250, 3)) @ [[1, -2, 0], [0, 0.4, 0], [0, 0, 1]]
    return Surrogate().fit(x, np.c_[x[:, 0], x[:, 1] ** 2, x.sum(axis=1)] + noise)


def test_samples_have_the_intervals_for_marginals(correlated):
    new = np.array([[0.2, 0.7], [0.6, 0.4]])
    samples = correlated.sample(new, 3000)
    assert samples.shape == (3000, 2, 3)
    for coverage in (0.5, 0.9):
        shares = inside(correlated, new, samples, coverage).mean(axis=0)
        np.testing.assert_allclose(shares, coverage, atol=0.03)
    np.testing.assert_array_equal(samples[:5], correlated.sample(new, 5))


def test_samples_are_joint_over_outputs_and_nearby_inputs(correlated):
    samples = correlated.sample([[0.5, 0.5], [0.501, 0.5], [0.1, 0.9]], 1000)
    outputs, inputs = np.corrcoef(samples[:, 0].T), np.corrcoef(samples[:, :, 0].T)
    assert outputs[0, 1] < -0.9 and abs(outputs[0, 2]) < 0.2
    assert inputs[0, 1] > 0.99 and abs(inputs[0, 2]) < 0.15


@pytest.mark.parametrize("scale", [1, 1e3])
@pytest.mark.parametrize("rate", [0, 14], ids=["plain", "logarithm"])
def test_the_density_is_in_the_users_units(scale, rate):
    x, _, rng = draw(1, 150)
    noise = 0.1 * rng.normal(size=150)
    model = Surrogate().fit(x, scale * (np.exp(rate * x[:, 0] + noise) + x[:, 0] * (rate == 0)))
    y = model.predict([[0.5]]) * np.linspace(0.2, 2.5, 2000)
    density = np.exp(model.log_density(np.full((2000, 1), 0.5), y))
    assert integrate.trapezoid(density, y) == pytest.approx(1, abs=0.01)


def test_an_exact_leaf_does_not_widen_the_intervals_at_a_jump():
    x, new, _ = draw(2, 160)
    model = Surrogate().fit(x, np.where(x.sum(axis=1) > 1, 2 + np.sin(2 * x[:, 0]), x[:, 1]))
    low, high = model.predict_interval(new)
    assert np.quantile(high - low, 0.95) < 2  # the size of the jump

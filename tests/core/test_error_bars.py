"""Intervals, gradients, and what happens outside the training box."""

import math

import numpy as np
import pytest

from surrogate import Surrogate, create

NODES = np.linspace(0, 1, 40)


def scalar(x):
    return np.exp(np.sin(4 * x[:, 0]) * x[:, 1]) + np.sqrt(0.1 + x[:, 2])


def field(x):
    return np.tanh((NODES - 0.2 - 0.5 * x[:, :1]) * (4 + 4 * x[:, 1:2])) * (1 + x[:, 2:])


def data(function, rows, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 3))
    y = function(x)
    return x, y + noise * rng.standard_normal(y.shape)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("function", [scalar, field])
def test_intervals_cover_what_they_promise(function, noise):
    shares = []
    for seed in range(2):
        x, y = data(function, 1200, noise, seed)
        low, high = Surrogate().fit(x[:200], y[:200]).predict_interval(x[200:], coverage=0.9)
        shares.append(np.mean((low <= y[200:]) & (y[200:] <= high)))
    assert 0.85 <= np.mean(shares) <= 0.95


def test_intervals_cover_where_few_rows_must_settle_many_hyperparameters():
    shares = []
    for seed in range(6):
        x = np.random.default_rng(seed).random((540, 7))
        y = np.sqrt((1 + x[:, 0]) / (0.3 + x[:, 1] * x[:, 2])) + np.sin(x[:, 3] * x[:, 4] + x[:, 5])
        low, high = Surrogate("gaussian_process").fit(x[:40], y[:40]).predict_interval(x[40:])
        shares.append(np.mean((low <= y[40:]) & (y[40:] <= high)))
    assert 0.85 <= np.mean(shares) <= 0.95


def test_intervals_widen_in_a_gap_and_outside_the_box():
    x, y = data(scalar, 200)
    kept = np.abs(x[:, 0] - 0.5) > 0.2
    model = Surrogate().fit(x[kept], y[kept])
    low, high = model.predict_interval([[a, 0.5, 0.5] for a in (0.15, 0.5, 1.5, 3.0)])
    assert (np.diff(high - low) > 0).all()


def test_too_few_rows_for_the_coverage_are_named():
    x, y = data(scalar, 8)
    model = Surrogate().fit(x, y)
    with pytest.raises(ValueError, match=r"Too few rows for coverage=0.9: it takes 9 distinct"):
        model.predict_interval(x, 0.9)
    low, high = model.predict_interval(x, 0.8)
    assert (low < high).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(x, 90)


@pytest.mark.parametrize("function", [scalar, field])
@pytest.mark.parametrize(
    "refiner",
    [
        "auto",
        "blend",
        create("warped", outputs=True),
        *(create("gaussian_process", smoothness=nu) for nu in (0.5, 1.5, 2.5, 4.5, math.inf)),
    ],
)
def test_gradients_match_finite_differences_inside_and_outside(refiner, function):
    units = np.array([1e3, 1, 1e-2])
    x, y = data(function, 60, noise=1e-3)
    model = Surrogate(refiner).fit(x * units, 50 * y)
    points = np.random.default_rng(1).uniform(-0.4, 1.4, (30, 3)) * units
    rises = [model.predict(points + h) - model.predict(points - h) for h in 1e-5 * np.diag(units)]
    expected = np.stack(rises, axis=-1) / 2e-5
    tolerance = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(model.gradient(points) * units, expected, atol=tolerance)


@pytest.mark.parametrize("refiner", ["auto", "gaussian_process", "warped"])
def test_outside_the_box_the_trend_goes_on(refiner):
    x = np.random.default_rng(0).random((80, 2))
    model = Surrogate(refiner).fit(x, 2 * x[:, 0] + 0.2 * np.sin(3 * x[:, 0]) + x[:, 1] ** 2)
    along = np.linspace(0.9, 6, 511)
    slopes = np.diff(model.predict(np.column_stack([along, np.full(511, 0.5)]))) / 0.01
    assert slopes.min() > 0.7
    assert slopes.max() < 3
    assert np.abs(np.diff(slopes)).max() < 0.05

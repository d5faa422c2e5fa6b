"""Real values that could be mistaken for marks of failure, or for the wrap of an angle."""

import itertools
import warnings

import numpy as np
import pytest

from surrogate import Surrogate


def fit(x, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = Surrogate(n_jobs=1).fit(x, y)
    return model, " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("events", [2, 4])
def test_a_rare_overflow_keeps_the_runs_at_its_floor(events, seed):
    x = np.random.default_rng(seed).random((60, 2))
    load = x.sum(axis=1)
    y = np.maximum(load - np.sort(load)[-events - 1] - 1e-3, 0)
    model, said = fit(x, y)
    assert "as failed" not in said
    assert 0 <= model.predict([[0.2, 0.2]])[0] < 0.1 * y.max()
    assert model.rmse_ > 0


@pytest.mark.parametrize("events", [1, 2, 3])
def test_a_rare_event_is_not_erased(events):
    x = np.random.default_rng(0).random((60, 2))
    y = 1.0 * (x[:, 0] >= np.sort(x[:, 0])[-events])
    model, _ = fit(x, y)
    assert model.rmse_ > 0.02
    assert model.predict_interval(x[y == 1])[1].min() > 0.5
    predicted = model.predict(np.linspace([0, 0.5], [1.02, 0.5], 500))
    assert 0 <= predicted.min() <= predicted.max() <= 1


def test_a_constant_shares_the_marks_of_another_output():
    x = np.random.default_rng(0).random((40, 2))
    y = np.column_stack([x.sum(axis=1), np.full(40, 5.0)])
    y[:4] = -999
    np.testing.assert_allclose(fit(x, y)[0].predict(x)[:, 1], 5)


@pytest.mark.parametrize("inputs", [3, 4])
def test_a_factorial_design_keeps_its_highest_corner(inputs):
    x = np.array(list(itertools.product([0.0, 1.0], repeat=inputs)))
    y = np.exp(3 * x[:, 0] + 4 * x[:, 1])
    np.testing.assert_allclose(fit(x, y)[0].predict(x), y, rtol=0.05, atol=1)


def test_a_jump_of_most_of_a_turn_is_no_angle():
    x = np.random.default_rng(0).random((60, 2))
    model, _ = fit(x, 20 + 30 * x[:, 1] + 290 * (x[:, 0] > 0.5))
    assert "angle" not in model.summary()
    assert model.predict([[0.8, 0.5]])[0] == pytest.approx(325, abs=1)

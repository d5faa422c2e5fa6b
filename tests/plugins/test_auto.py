import numpy as np
import pytest
from scipy import optimize

from surrogate import Context, Surrogate, create
from surrogate_plugins import blend


def draw(rows, inputs, seed=0):
    return np.random.default_rng(seed).random((rows, inputs))


def test_stacking_finds_the_least_error_on_the_simplex():
    rng = np.random.default_rng(0)
    residuals = np.sign(rng.normal(size=(3, 4000, 1))) * np.array([1, 1.2, 1.4])[:, None, None]
    best = optimize.minimize(
        lambda w: np.mean(np.tensordot(w, residuals, 1) ** 2),
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    np.testing.assert_allclose(
        blend.stack(residuals, np.ones(len(residuals)), np.ones(4000)), best.x, atol=1e-3
    )


def test_a_model_that_adds_next_to_nothing_is_dropped():
    residuals = np.random.default_rng(0).normal(size=(2, 4000, 1)) * np.array([1, 8])[:, None, None]
    assert blend.stack(residuals, np.ones(2), np.ones(4000)).tolist() == [1, 0]


def test_failed_runs_do_not_count_against_the_more_tuned_model():
    residuals = np.random.default_rng(0).normal(0, [[[0.1]], [[0.002]]], (2, 250, 1))
    residuals[:, :8] += 2
    assert blend.stack(residuals, np.array([1, 1.5]), np.ones(250)).tolist() == [0, 1]


def test_with_many_rows_a_hopeless_model_is_only_tried_on_a_few(monkeypatch):
    monkeypatch.setattr(blend, "RACED_ROWS", 240)
    monkeypatch.setattr(blend, "TRIALS", [(60, 4)])
    x = draw(300, 4)
    model = Surrogate("blend").fit(x, x[:, 0] * x[:, 1] ** 3 + x[:, 2])
    assert "gaussian process passed over" in model.summary()


def test_auto_takes_the_sparse_grid_for_a_polynomial_and_says_so():
    x = draw(400, 5)
    y = x[:, 0] * x[:, 1] ** 3 + x[:, 2]
    model = Surrogate().fit(x[:100], y[:100])
    assert np.abs(model.predict(x[100:]) - y[100:]).mean() < 1e-5
    assert "Sparse grid" in model.summary()


def test_a_loose_tolerance_is_met_without_the_process():
    x = draw(1200, 3)
    y = np.exp(x[:, 0] * x[:, 1]) + np.sin(3 * x[:, 2])
    loose, tight = (
        Surrogate(create("auto", tolerance=each)).fit(x[:200], y[:200]) for each in (0.02, 0)
    )
    assert "gaussian process passed over" in loose.summary()
    assert "passed over" not in tight.summary()
    assert np.std(loose.predict(x[200:]) - y[200:]) < 0.02 * y.std()


@pytest.mark.parametrize("outputs", [1, 2, 30])
def test_with_no_time_at_all_there_is_still_a_model_that_states_its_error(outputs):
    x = draw(1300, 3)
    y = np.sin(np.outer(x @ [1, 2, 0.5], np.linspace(1, 2, outputs)))
    model = Surrogate(create("auto", time_limit=0)).fit(x[:300], y[:300])
    error = np.sqrt(np.mean((model.predict(x[300:]) - y[300:]) ** 2))
    assert "Gaussian process on" not in model.summary()
    assert np.sqrt(np.mean(model.rmse_**2)) == pytest.approx(error, rel=0.3)


def test_a_time_limit_that_is_not_reached_changes_nothing():
    x = draw(60, 2)
    y = np.sin(4 * x[:, 0] * x[:, 1])
    fits = (Surrogate(create("auto", time_limit=each)).fit(x[:30], y[:30]) for each in (None, 1e6))
    np.testing.assert_array_equal(*(model.predict(x[30:]) for model in fits))


def test_quantities_share_the_time_limit(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 103.0)
    assert Context(started=100, share=1 / 4).within(8).deadline == 105
    assert Context(started=100, share=1 / 2).within(4).deadline == 104
    assert Context(started=100).within(2).is_late


def test_auto_takes_the_process_for_a_ridge_and_says_so():
    x = draw(500, 6)
    y = np.sin(3 * x @ np.cos(np.arange(6)))
    model = Surrogate().fit(x[:120], y[:120])
    assert model.score(x[120:], y[120:]) > 0.99
    assert "oblique directions" in model.summary()


def test_auto_splits_a_field_at_a_jump():
    errors, splits = [], 0
    for seed in range(3):  # on some draws a process separates the rows as well as a gate does
        x, s = draw(800, 2, seed), np.linspace(0, 1, 30)
        beyond = (x[:, 1] > 0.3 + 0.4 * x[:, 0] ** 2)[:, None]
        y = np.where(beyond, np.sin(3 * s + x[:, :1]), x[:, 1:] * s - 2)
        model = Surrogate().fit(x[:200], y[:200])
        errors.append(np.quantile(np.abs(model.predict(x[200:]) - y[200:]), 0.9))
        splits += "by the split" in model.summary()
    assert splits >= 2
    assert np.median(errors) < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_the_validated_error_admits_that_a_step_lies_somewhere_between_two_rows(seed):
    x = draw(60, 2, seed)
    validation = Surrogate().fit(x, 1.0 * (x[:, 0] > 0.5)).emulator.submodels[0].validation
    assert validation.rmse[0] > 0.5 / np.sqrt(60)


def test_a_noisy_output_does_not_spoil_a_clean_one():
    x = draw(400, 2)
    y = np.column_stack([np.sin(3 * x[:, 0]) * x[:, 1], x[:, 0] + draw(400, 1, seed=1)[:, 0]])
    predicted = Surrogate().fit(x[:100], y[:100]).predict(x[100:])
    assert np.abs(predicted - y[100:])[:, 0].mean() < 1e-3


def test_among_many_inputs_the_process_gets_those_that_matter():
    x = draw(700, 60)
    y = np.sin(4 * (x[:, 7] - x[:, 20] * x[:, 55]))
    model = Surrogate().fit(x[:200], y[:200])
    assert model.score(x[200:], y[200:]) > 0.9999
    assert "of the 60 inputs" in model.summary()
    assert np.flatnonzero(model.sobol().total > 0.01).tolist() == [7, 20, 55]


@pytest.mark.parametrize("refiner", ["auto", "gaussian_process"])
def test_two_rows_do_not_validate_each_other(refiner):
    assert Surrogate(refiner).fit(draw(2, 2), [0.0, 1.0]).rmse_ >= 0.5


def test_a_blend_needs_a_list():
    with pytest.raises(ValueError, match="Give a list"):
        create("blend", models="combination")

"""Outputs as solvers give them: unlike, bounded, partly missing, or marked as failed."""

import warnings

import numpy as np
import pytest
from scipy import sparse, stats

from surrogate import Galerkin, Surrogate, create, load
from surrogate.encoding import rows, snapshots
from surrogate.server import Bridge
from surrogate_plugins import auto

RNG = np.random.default_rng(1)
X, NEW, S = RNG.random((70, 3)), RNG.uniform(0.05, 0.95, (200, 3)), np.linspace(0, 1, 40)
DROPPED = RNG.random((70, 40)) < 0.05
FACTORIAL = np.indices((4, 4, 4)).reshape(3, -1).T / 3


@pytest.fixture(autouse=True)
def quick_recipe(monkeypatch):
    """All that is tested here happens around the component, so a cheap one will do."""
    monkeypatch.setattr(auto, "recipe", lambda _: create("combination"))


def number(x):
    return 3 + np.cos(2 * x[:, 0] + x[:, 1]) + x[:, 2] ** 2


def curve(x, s=S):
    return 5 + x[:, :1] * np.sin(3 * s + x[:, 1:2]) + x[:, 2:] * s**2


def spectrum(x):
    return -S * (1 + x[:, 2:]) * np.exp(-12 * S * (0.5 + x[:, :1]))


def heading(x):
    return (330 + 50 * x[:, 0] + 10 * x[:, 1] ** 2) % 360


def phase(x):
    return np.angle(np.exp(-1j * (9 * S * (1 + 0.4 * x[:, :1]) + x[:, 1:2])))


def fit(y, x=X, **settings):
    """The model, and its warnings as one text."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("error")
        warnings.simplefilter("always", UserWarning)
        model = Surrogate(n_jobs=1, **settings).fit(x, y)
    return model, " ".join(str(each.message) for each in heard)


def changed(y, where, value):
    y = y.copy()
    y[where] = value
    return y


def error(model, function):
    return np.sqrt(np.mean((model.predict(NEW) - function(NEW)) ** 2))


def test_each_quantity_is_predicted_as_if_it_were_alone():
    parts = {"a": number(X), "b": 1e6 * np.abs(X[:, 0] - 0.4), "field": curve(X)}
    alone = np.column_stack([fit(part)[0].predict(NEW) for part in parts.values()])
    for y in (parts, np.column_stack(list(parts.values()))):
        np.testing.assert_allclose(fit(y)[0].predict(NEW), alone, rtol=1e-9)


def test_many_numbers_share_a_few_models_in_which_noise_spoils_no_clean_one():
    rng = np.random.default_rng(0)
    slopes, noisy = rng.normal(size=(3, 26)), np.arange(26) % 2 == 1
    y = X @ slopes + noisy * rng.normal(size=(70, 26))
    model = fit(dict(zip("abcdefghijklmnopqrstuvwxyz", y.T, strict=True)))[0]
    assert len(model.emulator.submodels) <= 6
    np.testing.assert_allclose(model.predict(NEW)[:, ~noisy], NEW @ slopes[:, ~noisy], atol=1e-5)


def test_numbers_of_many_rows_share_a_model_only_if_they_jump_together(monkeypatch):
    monkeypatch.setattr(auto, "recipe", lambda _: create("combination", level=1))
    a, b = (x := np.random.default_rng(0).random((600, 2))).T
    y = np.column_stack([(a > 0.5) + b, np.sin(a + b), (a > 0.5) * 2 + a, (b > 0.3) + a])
    submodels = fit(y, x)[0].emulator.submodels
    assert [each.columns.tolist() for each in submodels] == [[0, 2], [1], [3]]


@pytest.mark.parametrize(
    ("y", "settings", "said"),
    [
        (changed(curve(X), DROPPED, np.nan), {}, f"lacks {DROPPED.sum()} values"),
        (np.ma.array(curve(X), mask=DROPPED), {}, f"lacks {DROPPED.sum()} values"),
        (changed(curve(X), DROPPED, 5.0), {"missing": 5}, f"lacks {DROPPED.sum()} values"),
        (changed(curve(X), DROPPED, 0), {}, "is 0 at some places"),
        (changed(curve(X), (4, 7), -9999), {}, "is -9999 at some places in 1 row (4,"),
        (changed(curve(X), [2, 6], np.inf), {}, "2 rows (2, 6, counting from 0) as failed"),
        (changed(curve(X), [1, 5, 7], 0), {}, "is 0 in 3 rows (1, 5, 7,"),
        (changed(curve(X), [1, 5], -1.797e308), {}, "in 2 rows (1, 5,"),
        (changed(curve(X), 4, 1e12 * np.sin(99 * S)), {}, "Set aside 1 row (4,"),
    ],
    ids=["NaN", "masked", "declared", "zeros", "cell", "failed", "zeroed", "huge", "diverged"],
)
def test_missing_and_marked_values_of_a_field_cost_only_themselves(y, settings, said):
    model, heard = fit(y, **settings)
    assert said in heard
    assert error(model, curve) < 3 * error(fit(curve(X))[0], curve)


@pytest.mark.parametrize("filler", [np.nan, -999])
def test_curves_that_stop_early_are_predicted_as_far_as_they_go(filler):
    model = fit(changed(curve(X), 0.5 + 0.7 * X[:, :1] < S, filler))[0]
    errors = np.abs(model.predict(NEW) - curve(NEW))
    assert errors[:, :20].max() < 2e-3
    assert np.quantile(errors[0.5 + 0.7 * NEW[:, :1] > S], 0.95) < 0.01


def test_a_field_that_is_read_in_blocks_has_its_gaps_filled(monkeypatch):
    monkeypatch.setattr(snapshots, "SAMPLED_COLUMNS", 100)
    s = np.linspace(0, 1, 2000)
    gaps = np.random.default_rng(0).random((70, 2000)) < 0.03
    model = fit(changed(curve(X, s), gaps, np.nan))[0]
    assert error(model, lambda x: curve(x, s)) < 1e-5


def test_an_output_with_one_run_takes_no_interval_from_the_others():
    model = fit({"a": number(X), "b": changed(np.full(70, np.nan), 5, 2)})[0]
    alone = fit(number(X))[0].predict_interval(NEW)
    bounds = np.array(model.predict_interval(NEW))
    np.testing.assert_allclose(bounds[..., 0], alone)
    assert np.isnan(bounds[..., 1]).all() and "RMSE of b: unknown" in model.summary()


def test_two_marks_in_one_number_are_both_named():
    model, heard = fit(changed(changed(number(X), [1, 5, 8], -999), [2, 30], 1e20))
    assert "is -999 in 3 rows (1, 5, 8," in heard and "is 1e+20 in 2 rows (2, 30," in heard
    assert error(model, number) < 0.01


def test_a_plateau_behind_a_jump_is_predicted():
    model = fit(np.where(X[:, 0] > 0.6, 10, number(X)))[0]
    predicted = model.predict(NEW)
    assert np.all(predicted[NEW[:, 0] > 0.7] == 10)
    assert np.abs(predicted - number(NEW))[NEW[:, 0] < 0.5].max() < 0.01


def test_the_state_ahead_of_a_shock_is_not_taken_for_a_mark():
    y = np.where(0.3 + 0.4 * X[:, :1] < S, 3, 0.5 + 0.1 * X[:, 1:2])
    np.testing.assert_allclose(fit(y)[0].predict(NEW)[:, -1], 3)


@pytest.mark.parametrize(
    ("y", "settings", "low", "high"),
    [
        (number(X).clip(3, 4), {}, 3, 4),
        (1.0 * (number(X) > 3.5), {}, 0, 1),
        (np.maximum(curve(X) - 5.3, 0), {}, 0, np.inf),
        (np.maximum(X[:, :1] - 0.3, 0) * curve(X), {}, 0, np.inf),
        (np.tanh(9 * (number(X) - 3.5)), {"limits": (-1, 1)}, -1, 1),
        ({"a": X[:, 0], "b": X[:, 1]}, {"limits": {"a": (0, 1), 1: (0, 1)}}, 0, 1),
    ],
    ids=["floor and cap", "indicator", "contact", "unloaded field", "declared", "by output"],
)
def test_no_prediction_interval_or_sample_passes_a_limit(y, settings, low, high):
    model, x = fit(y, **settings)[0], 1.4 * NEW - 0.2
    for values in (model.predict(x), *model.predict_interval(x, 0.95), model.sample(x, 5)):
        assert low <= values.min() and values.max() <= high


@pytest.mark.parametrize("limits", [(1, 0), 0, (0, 1, 2), ("0", 1), {"z": (0, 1)}])
def test_wrong_limits_are_explained(limits):
    with pytest.raises(ValueError, match=r"as limits|no output 'z'"):
        fit(number(X), limits=limits)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, 4 - X.sum(axis=1)),
        (FACTORIAL, FACTORIAL[:, 0] * (1 + FACTORIAL[:, 1])),
        (FACTORIAL, np.exp(2 * FACTORIAL[:, 0])),
        (X, np.round(number(X), 1)),
        (X, np.round(6 * X[:, 0] + X[:, 1])),
        (X[:12], np.array([21.0, 22, 23, 23, 23, 23, 23, 24, 24, 25, 22, 26])),
        (X, X[:, :1] * np.sin(3 * S * (1 + X[:, 1:2]))),
        (X, np.exp(9 * X[:, 0] * X[:, 1] + 3 * X[:, 2])),
    ],
    ids=[
        "margin",
        "unloaded face",
        "levels",
        "rounded",
        "counts",
        "few counts",
        "from zero",
        "heavy tail",
    ],
)
def test_ordinary_outputs_get_no_limit_and_lose_no_run(x, y):
    model, heard = fit(y, x)
    (submodel,) = model.emulator.submodels
    assert submodel.decoder.limits is None and submodel.decoder.atoms is None
    assert len(submodel.validation.examples) == len(x) and "stay away" not in heard


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("function", [spectrum, phase])
def test_spectra_and_phases_are_accurate_throughout(function, gaps):
    model = fit(changed(function(X), DROPPED & gaps, np.nan))[0]
    np.testing.assert_allclose(model.predict(NEW), function(NEW), rtol=0.01)


def test_an_angle_is_predicted_across_its_cut():
    np.testing.assert_allclose(fit(heading(X))[0].predict(NEW), heading(NEW), atol=1e-6)


def mixed(x):
    field = np.where(S > 0.9, np.nan, curve(x))
    return {"gap": np.maximum(number(x), 3.4), "T": field, "P": spectrum(x), "turn": heading(x)}


def test_everything_works_on_all_kinds_at_once(tmp_path):
    fit(mixed(X))[0].save(tmp_path / "model.h5")
    model, x = load(tmp_path / "model.h5"), NEW[:20]
    true = np.column_stack(list(mixed(x).values()))
    np.testing.assert_allclose(model.predict(x), true, rtol=0.02)
    np.testing.assert_allclose(model.project(x, mixed(x)), true, atol=1e-4)
    assert model.score(x, mixed(x)) > 0.999
    assert np.all(model.log_density(x, true) > model.log_density(x, true + 0.5))

    step = np.array([1e-6, 0, 0])
    differences = (model.predict(x + step) - model.predict(x - step)) / 2e-6
    np.testing.assert_allclose(model.gradient(x)[..., 0], differences, rtol=1e-4, atol=1e-6)
    for values in (*model.predict_interval(x), *model.sample(x, 2)):
        np.testing.assert_array_equal(np.isnan(values), np.isnan(true))

    draws = np.column_stack(list(mixed(NEW).values()))
    means = [*draws[:, :-1].mean(axis=0), stats.circmean(draws[:, -1], high=360)]
    np.testing.assert_allclose(model.propagate(NEW).mean, means, rtol=0.01)
    assert all(f"RMSE of {name}:" in model.summary() for name in mixed(x))


def test_the_server_differentiates_all_kinds_and_skips_what_is_masked():
    model = fit(mixed(X))[0]
    bridge, jacobian = Bridge(model.emulator), model.gradient(NEW[:1])[0]
    request = {"name": "forward", "input": NEW[:1].tolist(), "inWrt": 0, "outWrt": 0}
    request |= {"sens": [1.0] * len(jacobian), "vec": [1.0, 2, 3]}
    for endpoint, expected in [
        ("Evaluate", model.predict(NEW[:1])),
        ("Gradient", np.nansum(jacobian, axis=0)),
        ("ApplyJacobian", jacobian @ [1, 2, 3]),
    ]:
        np.testing.assert_allclose(bridge.answer(endpoint, request)["output"], expected)


ROD = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(40, 40)).tocsr()


def rod(x):
    """-u'' + c u = 0 between two given ends. It falls by decades towards the right."""
    matrix = (ROD + (0.05 + 0.1 * x[0]) * sparse.eye_array(40)).toarray()
    matrix[[0, -1]] = np.eye(40)[[0, -1]]
    return np.linalg.solve(matrix, np.r_[1 + x[1], np.zeros(38), 1e-6])


@pytest.mark.parametrize("kind", ["logarithm", "two quantities", "gaps", "masked end", "floor"])
def test_galerkin_solves_on_the_basis_of_any_outputs(kind):
    y = np.array([rod(x) for x in X])
    y = {
        "two quantities": {"left": y[:, :20], "right": y[:, 20:]},
        "gaps": changed(y, DROPPED & (S > 0.5), np.nan),
        "masked end": changed(y, (slice(None), -1), np.nan),
        "floor": changed(y, X[:, 2] < 0.2, 0),
    }.get(kind, y)
    operator = [ROD, sparse.eye_array(40)], lambda x: (1, 0.05 + 0.1 * x[0])
    values = [[1, 0], [0, 1]], lambda x: (1 + x[1], 1e-6)
    reduced = Galerkin(fit(y)[0], operator, dirichlet=[0, 39], values=values)
    np.testing.assert_allclose(reduced.solve(NEW[0]).field, rod(NEW[0]), atol=1e-5)


def test_a_field_with_gaps_keeps_one_basis_in_its_inner_product():
    mass = 4 * sparse.eye_array(40) - ROD
    model = fit(changed(curve(X), DROPPED & (S > 0.5), np.nan), inner_product=mass)[0]
    modes = model.basis(NEW[0])[1]
    np.testing.assert_allclose(modes.T @ mass @ modes, np.eye(modes.shape[1]), atol=1e-9)


def test_sobol_indices_are_those_of_the_values_and_not_of_their_logarithms():
    """For exp(a x₁ + b x₂), each factor's variance over its squared mean is (a/2) coth(a/2) − 1."""
    model = fit({"growth": np.exp(6 * X[:, 0] + 3 * X[:, 1]), "T": mixed(X)["T"]})[0]
    first, second = (a / 2 / np.tanh(a / 2) - 1 for a in (6, 3))
    expected = np.array([first, second, 0]) / (first + second + first * second)
    indices = model.sobol([stats.uniform()] * 3)
    np.testing.assert_allclose(indices.first_by_output[0], expected, atol=0.02)


def test_a_complex_value_is_missing_in_both_parts():
    waves = np.exp(3j * S * X[:, :1]) * (1 + X[:, 1:2])
    model, heard = fit(changed(changed(waves, (3, 5), np.nan), 7, -999))
    assert "Set aside 1 row (7," in heard
    np.testing.assert_allclose(model.predict(X), waves, atol=1e-3)


def test_marks_in_rows_that_overflow_memory_are_left_out(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 100)
    x = np.random.default_rng(0).random((1500, 3))
    model = fit(changed(number(x), slice(None, None, 300), -999), x)[0]
    assert error(model, number) < 1e-3

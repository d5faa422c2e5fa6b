import pickle
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.stats import qmc

import surrogate
from surrogate import Surrogate, SurrogateWarning
from surrogate.cli import main
from surrogate.emulator.definitions import derive_run
from surrogate.uncertainty import propagation

NODES = np.linspace(0, 1, 25)
X, NEW = np.random.default_rng(0).random((2, 60, 2))
ROUGH = surrogate.create("combination", level=3)


def stress(X, t=NODES):
    a, b = X.T[:, :, None]
    return np.stack([2 + np.sin(3 * a + 2 * t), b * t - np.exp(a * b), np.cos(2 * b + t) * a], -1)


def plane_von_mises(s):
    xx, yy, xy = np.moveaxis(s, -1, 0)
    return np.sqrt(xx**2 - xx * yy + yy**2 + 3 * xy**2)


def fitted():
    outputs = {"S": stress(X), "mass": 1 + X[:, 0] ** 2}
    return Surrogate(ROUGH).fit(X, outputs, points=NODES)


@pytest.fixture(scope="module")
def model():
    return fitted().derive(mises="von_mises(S)", peak="peak(mises)")


@pytest.mark.parametrize(
    ("formula", "places"),
    [
        ("von_mises(S)", [0, 4, 8, 1, 5, 2]),
        ("von_mises(S)", [0, 4, 8, 5, 2, 1]),
        ("von_mises(S)", range(9)),
        ("von_mises(S)", np.arange(9).reshape(3, 3)),
        ("von_mises(S, order='xx xy xz yy yz zz')", [0, 1, 2, 4, 5, 8]),
    ],
)
def test_von_mises_agrees_with_the_principal_stresses(formula, places):
    tensors = np.random.default_rng(0).normal(size=(20, 3, 3))
    tensors += tensors.swapaxes(1, 2).copy()
    principal = np.linalg.eigvalsh(tensors)
    expected = np.sqrt(np.sum((principal - np.roll(principal, 1, axis=1)) ** 2, axis=1) / 2)
    run = {"S": tensors.reshape(20, 9)[:, np.array(places)]}
    assert np.allclose(derive_run({"m": formula}, run)["m"], expected)


def test_formulas_of_a_true_run():
    s = stress(X)[0]
    run = {"S": s, "square": s[:, [[0, 2], [2, 1]]], "strain": np.insert(s, 2, 0, 1), "a b": s.T}
    texts = ["von_mises(S)", "von_mises(square)", "von_mises(strain)", "von_mises('a b')"]
    for text in [*texts, "von_mises(S[0], S[1], S[2])"]:
        assert np.allclose(derive_run({"m": text}, run)["m"], plane_von_mises(s))
    found = derive_run({"a": "peak(S[1])", "b": "max(S[1])", "c": "min(magnitude(S))"}, run)
    expected = np.abs(s[:, 1]).max(), s[:, 1].max(), np.linalg.norm(s, axis=1).min()
    assert np.allclose(list(found.values()), expected)


def test_derived_outputs_follow_the_fitted_ones(model):
    flat, s = model.predict(NEW), model.predict(NEW, output="S")
    assert np.array_equal(flat[:, :76], fitted().predict(NEW))
    assert np.allclose(flat[:, 76:-1], plane_von_mises(s))
    assert np.allclose(model.predict(NEW, output="peak"), plane_von_mises(s).max(axis=1))
    assert model.predict(NEW[:0]).shape == (0, 102)
    assert model.score(NEW, {"S": stress(NEW), "mass": 1 + NEW[:, 0] ** 2}) > 0.9
    assert "RMSE of peak" in model.summary()


def test_draws_are_joint(model):
    draws = model.sample(NEW[:3], 5)
    assert np.allclose(
        draws[..., -1], plane_von_mises(draws[..., :75].reshape(5, 3, 25, 3)).max(-1)
    )
    assert np.allclose(model.sample(NEW[:3], 5, output="peak"), draws[..., -1])


@pytest.mark.parametrize("name", ["mises", "peak"])
def test_stated_errors_and_intervals_hold(model, name):
    new = np.random.default_rng(1).random((400, 2))
    true = plane_von_mises(stress(new))
    true = true.max(axis=1) if name == "peak" else true
    low, high = model.predict_interval(new, 0.9, output=name)
    assert 0.8 < np.mean((low <= true) & (true <= high)) < 0.995
    stated = model.rmse_[model.emulator.outputs.columns_of(name)]
    ratio = np.mean((model.predict(new, output=name) - true) ** 2) / np.mean(stated**2)
    assert 0.6 < np.sqrt(ratio) < 1.5


def test_gradients_match_differences():
    model = fitted().derive(
        size="magnitude(S)", peak="peak(von_mises(S))", ratio=lambda peak, mass: peak / mass
    )
    steps = 1e-6 * np.eye(2)
    slopes = [(model.predict(NEW[:4] + h) - model.predict(NEW[:4] - h)) / 2e-6 for h in steps]
    assert np.allclose(model.gradient(NEW[:4]), np.stack(slopes, -1), atol=1e-6)


def test_propagation_and_sobol_indices(model):
    peaks = model.predict(np.random.default_rng(1).random((4000, 2)), output="peak")
    spread = model.propagate([stats.uniform()] * 2, output="peak")
    assert spread.mean == pytest.approx(peaks.mean(), rel=0.01)
    assert spread.exceedance(np.quantile(peaks, 0.8)) == pytest.approx(0.2, abs=0.03)
    doubled = fitted().derive(double=lambda mass: 2 * mass)
    assert np.allclose(doubled.sobol(output="double").total, [1, 0], atol=0.01)


def test_formulas_are_saved_and_functions_are_not(model, tmp_path):
    model.save(tmp_path / "a.h5")
    loaded = surrogate.load(tmp_path / "a.h5")
    assert np.array_equal(loaded.predict_interval(NEW[:2]), model.predict_interval(NEW[:2]))
    assert np.array_equal(loaded.rmse_, pickle.loads(pickle.dumps(model)).rmse_)

    loaded.derive(twice=lambda mises: 2 * mises, top="max(twice)", low="min(mises)")
    with pytest.warns(SurrogateWarning, match="all but twice, top: a file cannot hold"):
        loaded.save(tmp_path / "b.h5")
    assert list(surrogate.load(tmp_path / "b.h5").emulator.definitions) == ["mises", "peak", "low"]
    assert loaded.predict(NEW, output="top").shape == (60,)


def test_a_peak_on_own_points_needs_them():
    grids = [np.random.default_rng(n).random((30 + n, 2)) for n in range(24)]
    fields = [x[0] + p * [1, x[1]] for x, p in zip(X, grids, strict=False)]
    model = Surrogate(ROUGH).fit(X[:24], {"U": fields, "m": X[:24, 0]}, points={"U": grids})
    model.derive(size="magnitude(U)", peak="peak(size)")
    with pytest.raises(ValueError, match="needs a mesh"):
        model.predict(NEW, output="peak")
    assert np.allclose(model.predict(NEW, output="m"), NEW[:, 0])
    u, peaks = (model.predict(NEW[:2], points=grids[:2], output=name) for name in ("U", "peak"))
    assert np.allclose(peaks, [np.linalg.norm(each, axis=1).max() for each in u])
    low, high = model.predict_interval(NEW[:2], points=grids[0], output="size")
    assert low.shape == (2, 30) and (low < high).all()
    assert 0 < model.rmse_[-1] < 0.5


def test_a_few_runs_do_not_deny_what_was_learned_of_the_ingredients(monkeypatch):
    monkeypatch.setattr("surrogate.emulator.deriving.beats", lambda *losses: False)
    model = fitted().derive(mises="von_mises(S)")
    assert "learned nothing" not in model.summary()


def test_draws_on_own_points_are_as_wide_as_the_intervals():
    grids = [np.random.default_rng(n).random((30 + n, 2)) for n in range(24)]
    offsets = np.random.default_rng(0).normal(size=24)  # all points of a run err together
    fields = [9 + p[:, 0] + e for e, p in zip(offsets, grids, strict=True)]
    model = Surrogate(ROUGH).fit(X[:24], {"T": fields}, points=grids).derive(same="magnitude(T)")
    own, drawn = (
        np.ptp(model.predict_interval(NEW[:9], 0.8, points=grids[0], output=name), axis=0).mean()
        for name in ("T", "same")
    )
    assert drawn == pytest.approx(own, rel=0.15)


def test_the_peak_of_a_wide_field_is_drawn_where_it_lies():
    nodes = np.linspace(0, 1, 400)
    model = (
        Surrogate(ROUGH)
        .fit(X, {"S": stress(X, nodes)})
        .derive(peak="peak(von_mises(S))", plain=lambda S: plane_von_mises(S).max())
    )
    quick, plain = (model.predict_interval(NEW[:3], output=name) for name in ("peak", "plain"))
    assert np.allclose(quick, plain, rtol=1e-4)
    peaks = model.predict(new := np.random.default_rng(1).random((4000, 2)), output="peak")
    spread = model.propagate([stats.uniform()] * new.shape[1], output="peak")
    assert spread.exceedance(np.quantile(peaks, 0.95)) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("level", [0.7, 0.995])
def test_a_costly_interval_is_drawn_only_near_the_limit(model, level, monkeypatch):
    limit = np.quantile(
        model.predict(new := qmc.Sobol(2, rng=0).random(1024), output="peak"), level
    )
    ends = model.predict_interval(new, output="peak")
    monkeypatch.setattr(propagation, "_has_costly_interval", lambda part: True)
    found = model.propagate([stats.uniform()] * 2, output="peak").exceedance_interval(limit)
    assert found == pytest.approx([np.mean(end > limit) for end in ends], rel=0.2, abs=0.004)


def test_the_commands_derive_and_a_mistake_does_not_lose_the_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("runs.npz", X=X, S=stress(X))

    def run(line):
        return CliRunner().invoke(main, line.split(), catch_exceptions=False)

    fit = "fit runs.npz --outputs S --refiner combination --derive"
    assert "not understood" in run(f"{fit} a=open(S)").output and not Path("model.h5").exists()
    assert "add them with surrogate derive" in run(f"{fit} mises=von_mises(s)").output
    assert "RMSE of top" in run("derive model.h5 mises=von_mises(S) top=max(mises)").output
    predicted = surrogate.load("model.h5").predict(NEW, output="top")
    assert np.allclose(predicted, plane_von_mises(stress(NEW)).max(axis=1), rtol=0.02)


def test_the_magnitude_of_a_complex_response():
    response = (1 + X[:, :1]) * np.exp(1j * NODES) + X[:, 1:]
    model = Surrogate(ROUGH).fit(X, response).derive(gain="magnitude(Y)", top=np.sum)
    assert np.allclose(model.predict(X, output="gain"), np.abs(response))
    assert np.allclose(model.predict(X, output="top"), response.sum(axis=1))


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        ({"a": "von_mises(s)"}, "no output 's'. Give one of: S, mass"),
        ({"a": "von_mises(mass)"}, "1 component at each point"),
        ({"a": "mises(S)"}, "not understood"),
        ({"a": "print('hello').real"}, "not understood"),
        ({"a": "peak(S"}, "no formula"),
        ({"a": "S[3]"}, "Give 0 to 2"),
        ({"a": "magnitude(S, mass)"}, "the same ones"),
        ({"mass": "peak(S)"}, "new name"),
        ({"a": lambda stress: stress}, "no output 'stress'"),
        ({"a": lambda S: None}, "Return a number"),
        ({"a": 3}, "or a function"),
    ],
)
def test_mistakes_are_named_and_change_nothing(model, definitions, message):
    with pytest.raises(ValueError, match=message):
        model.derive(**definitions)
    assert list(model.emulator.definitions) == ["mises", "peak"]


@pytest.mark.parametrize("name", ["size", "mises", "margin"])
def test_a_wide_interval_of_a_norm_reaches_to_both_sides(name):
    rng = np.random.default_rng(0)
    rates, phases = rng.normal(size=(2, 10, 6)), rng.uniform(0, 7, (10, 6))
    S, new = (np.sin(4 * np.tensordot(x, rates, 1) + phases) for x in (X[:12], NEW))
    definitions = {"size": "magnitude(S)", "mises": "von_mises(S)", "margin": lambda size: -size}
    model = Surrogate(ROUGH).fit(X[:12], {"S": S}).derive(**definitions)
    true = np.array([derive_run(definitions, {"S": each})[name] for each in new])
    low, high = model.predict_interval(NEW, 0.9, output=name)
    predicted = model.predict(NEW, output=name)
    assert np.mean((low <= true) & (true <= high)) > 0.85
    assert np.all((low < predicted) & (predicted < high))
    assert np.all(low * high >= 0)

"""Fields at `points`: pointwise models, runs on points of their own, and interpolation."""

import warnings

import numpy as np
import pytest

from surrogate import Surrogate, create, learn, load
from surrogate.emulator.pointwise import Pointwise
from surrogate.encoding.clouds import Cloud
from surrogate.encoding.placement import Placement
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.fitting.signs import has_moving_features
from surrogate.server import Bridge
from surrogate_plugins import auto

RNG = np.random.default_rng(0)
X, NEW = RNG.random((20, 2)), RNG.uniform(0.2, 0.8, (5, 2))
MESHES = [RNG.random((30 + run, 2)) for run in range(len(X))]
NODES, LINE = RNG.uniform(0.2, 0.8, (7, 2)), np.linspace(0, 1, 100)
QUICK = create("combination", level=2)


def flow(x, p):
    return np.stack([x[0] * p[:, 0] + p[:, 1], 2 - x[1] * p[:, 1]], axis=1)


def flows(rows, p):
    return np.array([flow(x, p) for x in rows])


def front(rows, s=LINE):
    return (1 + rows[:, 1:]) * np.tanh((s - 0.2 - 0.6 * rows[:, :1]) / 0.02)


def remeshed(**settings):
    values = [flow(x, p) for x, p in zip(X, MESHES, strict=True)]
    return Surrogate(QUICK, n_jobs=1, **settings).fit(X, values, points=MESHES)


@pytest.fixture(scope="module")
def on_meshes():
    return remeshed()


@pytest.fixture(scope="module")
def on_front():
    runs = np.random.default_rng(1).random((25, 2))
    Y = front(runs)
    Y[:, 0] = -1.5
    return Surrogate().fit(runs, {"mass": runs.sum(axis=1), "T": Y}, points=LINE), runs, Y


def test_a_vector_field_on_meshes_of_its_own(on_meshes):
    np.testing.assert_allclose(on_meshes.predict(NEW, points=NODES), flows(NEW, NODES), atol=1e-6)
    slopes = on_meshes.gradient(NEW, points=NODES)
    assert slopes.shape == (5, 7, 2, 2)
    np.testing.assert_allclose(slopes[0, :, 0, 0], NODES[:, 0], atol=1e-5)
    assert on_meshes.sample(NEW, 3, points=NODES).shape == (3, 5, 7, 2)
    assert on_meshes.predict_interval(NEW, points=NODES)[0].shape == (5, 7, 2)
    assert on_meshes.predict(NEW[:0], points=NODES).shape == (0, 7, 2)
    assert on_meshes.score(NEW, flows(NEW, NODES), points=NODES) == pytest.approx(1)
    mean = on_meshes.propagate([None, 0.5], points=NODES).mean
    np.testing.assert_allclose(mean[:, 1], 2 - NODES[:, 1] / 2, atol=1e-5)


def test_each_row_on_points_of_its_own(on_meshes):
    predicted = on_meshes.predict(X[:3], points=MESHES[:3])
    low, high = on_meshes.predict_interval(X[:3], points=MESHES[:3])
    for x, nodes, *found in zip(X, MESHES, predicted, low, high, strict=False):
        np.testing.assert_allclose(found, [flow(x, nodes)] * 3, atol=1e-4)
    assert on_meshes.predict(X[:3], points=NODES[:3].tolist()).shape == (3, 3, 2)
    with pytest.raises(ValueError, match="points for 3"):
        on_meshes.predict(X, points=MESHES[:3])


def test_without_common_points_it_says_what_to_give(on_meshes):
    with pytest.raises(ValueError, match=r"points=nodes"):
        on_meshes.predict(NEW)
    with pytest.raises(ValueError, match=r"\(m, 2\)"):
        on_meshes.predict(NEW, points=LINE)
    with pytest.raises(ValueError, match="fitted without"):
        Surrogate(QUICK).fit(X, X).predict(NEW, points=LINE)
    with pytest.raises(ValueError, match="fit no axis"):
        Surrogate(QUICK).fit(X, front(X), points=LINE[1:])
    with pytest.raises(ValueError, match="Run 1 of y"):
        Surrogate(QUICK).fit(X[:2], [np.ones(30), np.ones(32)], points=MESHES[:2])


def test_it_is_saved(on_meshes, tmp_path):
    on_meshes.save(tmp_path / "m.h5")
    intervals = (
        m.predict_interval(NEW, points=NODES) for m in (on_meshes, load(tmp_path / "m.h5"))
    )
    np.testing.assert_array_equal(*intervals)


def test_limits_and_cell_sizes_on_own_points():
    with pytest.warns(UserWarning, match="passes its limits"):
        model = remeshed(limits=(None, 1.7), inner_product=[1 + p[:, 0] for p in MESHES])
    expected = flows(NEW, NODES).clip(max=1.7)
    np.testing.assert_allclose(model.predict(NEW, points=NODES), expected, atol=1e-6)


def test_time_beside_the_nodes():
    def field(x, times, p):
        return x[0] * times[:, None] + p[:, 0] * x[1]

    points = [(np.linspace(0, 1, 3 + run % 3), p) for run, p in enumerate(MESHES)]
    values = [field(x, *own) for x, own in zip(X, points, strict=True)]
    values[3] = np.nan
    with pytest.warns(UserWarning, match="T is missing in"):
        model = Surrogate(QUICK).fit(X, {"m": X[:, 0], "T": values}, points={"T": points})
    times = np.array([0.1, 0.7])
    expected = np.append(NEW[0, 0], field(NEW[0], times, NODES))
    np.testing.assert_allclose(model.predict(NEW, points=(times, NODES))[0], expected, atol=1e-6)


def test_smooth_curves_on_their_own_grids_are_resampled():
    grids = [np.linspace(0, 1 + x[1] / 5, 15 + run) for run, x in enumerate(X)]
    curves = [(1 + x[0]) * np.exp(1j * t) for x, t in zip(X, grids, strict=True)]
    with warnings.catch_warnings(action="error"):
        model = Surrogate().fit(X, curves, points=grids)
    assert "Point by point" not in model.summary()
    expected = (1 + NEW[:, :1]) * np.exp(1j * LINE)
    np.testing.assert_allclose(model.predict(NEW, points=LINE), expected, atol=1e-3)


def test_modes_are_interpolated_only_among_their_points():
    model = Surrogate(QUICK).fit(X, flows(X, MESHES[-1]), points=MESHES[-1])
    np.testing.assert_allclose(model.predict(NEW, points=NODES), flows(NEW, NODES), atol=1e-6)
    np.testing.assert_array_equal(model.predict(NEW, points=MESHES[-1]), model.predict(NEW))
    np.testing.assert_allclose(
        model.gradient(NEW, points=NODES)[0, :, 0, 0], NODES[:, 0], atol=1e-5
    )
    assert model.sample(NEW, 2, points=NODES).shape == (2, 5, 7, 2)
    with pytest.raises(ValueError, match="lies off"):
        model.predict(NEW, points=[[3, 3]])


def test_a_subsample_keeps_the_peak_and_the_mean():
    s = np.linspace(0, 1, 100_000)[:, None]
    y = s + 50 * np.exp(-(((s - 0.3) / 1e-4) ** 2))
    cloud = Cloud.of_run(0, s, y, None, 500, seed=0)
    assert len(cloud.runs) <= 500
    assert cloud.values.max() > 0.99 * y.max()
    assert cloud.importance @ cloud.values == pytest.approx(y.mean(), rel=0.01)


def test_only_moving_features_in_order_are_worth_a_network():
    def sign(Y):
        placement = Placement.on_axes("Y", np.arange(100), (100,))
        return has_moving_features(SnapshotMatrix.of(Y), placement, 2, on_axes=True)

    rng = np.random.default_rng(0)
    smooth = np.sin(X[:, :1] + (1 + X[:, 1:]) * LINE)
    assert sign(front(X))
    assert not sign(smooth)
    assert not sign(smooth + rng.normal(0, 0.1, smooth.shape))
    assert not sign(rng.permutation(front(X), axis=1))


def test_auto_follows_a_front_point_by_point(on_front):
    model, new = on_front[0], np.random.default_rng(2).uniform(0.05, 0.95, (100, 2))
    assert [isinstance(each, Pointwise) for each in model.emulator.submodels] == [False, True]
    s = np.linspace(0.05, 0.95, 150)
    predicted, true = model.predict(new, points=s), front(new, s)
    np.testing.assert_allclose(predicted[:, 0], new.sum(axis=1), atol=1e-6)
    assert np.std(predicted[:, 1:] - true) < 0.02
    assert np.all(model.predict(new)[:, 1] == -1.5)
    low, high = (bound[:, 1:] for bound in model.predict_interval(new, points=s))
    assert np.mean((low <= true) & (true <= high)) > 0.8


def test_noise_does_not_hide_what_the_points_gain(monkeypatch):
    modes, points = create("combination"), create("network", effort=0.5)
    monkeypatch.setattr(auto, "recipe", lambda rows: points if rows.layout.positions else modes)
    rng = np.random.default_rng(0)
    runs = rng.random((80, 2))
    model = Surrogate(n_jobs=1).fit(runs, rng.normal(front(runs), 0.2), points=LINE)
    assert np.std(model.predict(NEW) - front(NEW)) < 0.05


def test_intervals_allow_for_noise_that_a_whole_run_shares():
    rng = np.random.default_rng(3)
    runs = rng.random((140, 2))
    Y = front(runs, LINE[::3]) * rng.normal(1, 0.03, (140, 1))
    grids = [LINE[::3, None] * [1, 1 + 1e-9 * run] for run in range(40)]
    model = Surrogate(create("network", effort=0.7), n_jobs=1).fit(
        runs[:40], list(Y[:40]), points=grids
    )
    low, high = model.predict_interval(runs[40:], points=grids[0])
    assert np.mean((low <= Y[40:]) & (Y[40:] <= high)) > 0.8


def test_a_pointwise_field_serves_like_any_other(on_front, tmp_path):
    model, runs, Y = on_front
    outputs = {"mass": runs.sum(axis=1), "T": Y}
    np.testing.assert_allclose(model.project(runs, outputs)[:, 1:], Y, atol=1e-5)
    assert np.isfinite(model.log_density(runs, outputs)).all()
    held = model.emulator.held_out()
    known = np.isfinite(held.true()[:, 1])
    np.testing.assert_allclose(held.true()[known, 1:], Y[held.numbers[known]], atol=1e-9)
    step = np.array([1e-6, 0])
    rise = (model.predict(NEW + step) - model.predict(NEW - step)) / 2e-6
    np.testing.assert_allclose(model.gradient(NEW)[..., 0], rise, atol=1e-4)
    request = {"input": [NEW[0].tolist()], "vec": [1, 0], "inWrt": 0, "outWrt": 0}
    image = Bridge(model.emulator)._apply_jacobian(request)
    np.testing.assert_allclose(image, rise[0], atol=1e-4)


def test_learn_keeps_runs_with_other_steps():
    def solver(x):
        t = np.linspace(0, 1, 12 + int(8 * x[0]))
        return {"t": t, "F": (1 + x[0]) * t**2, "end": 1 + x[0]}

    model = learn(solver, [(0, 1)], 40, axis="t", tolerance=0.01, callback=id)
    assert not model.runs_.failed
    assert len(model.runs_) < 40
    assert model.predict([[0.5]], points=[0.5, 1])[0] == pytest.approx([0.375, 1.5, 1.5], abs=2e-3)

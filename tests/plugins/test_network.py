import attrs
import numpy as np
import pytest

from surrogate import Context, Samples, Surrogate, check_refiner, create, load
from surrogate.runtime.executor import Executor
from surrogate_plugins import auto
from surrogate_plugins.network import plan
from surrogate_plugins.network.drawing import redrawn
from surrogate_plugins.network.perceptron import Perceptron, Tape
from surrogate_plugins.network.soap import Moments


def draw(rows, inputs, seed=0):
    return np.random.default_rng(seed).random((rows, inputs))


def front(runs, points=100, seed=0):
    where, s = np.repeat(draw(runs, 1, seed), points), np.tile(np.linspace(0, 1, points), runs)
    rows = Samples.of(np.column_stack([where, s]), np.tanh((s - 0.2 - 0.6 * where) / 0.02))
    labels, layout = np.arange(len(s)) // points, attrs.evolve(rows.layout, positions=1)
    return rows.replace(runs=labels, folds=labels % 5, layout=layout)


def test_the_contract_is_kept():
    check_refiner("network")


def test_backpropagation_matches_differences():
    rng = np.random.default_rng(0)
    net = Perceptron.random(3, 2, 5, 3, rng).astype(float)
    x, pull, tape = rng.normal(size=(7, 4)), rng.normal(size=(2, 7)), Tape(net, 7)
    np.testing.assert_allclose(tape.forward(x.T).T, net(x))
    for matrix, gradient in zip(net.matrices, tape.weight_gradients(pull), strict=True):
        change, before = 1e-7 * rng.normal(size=matrix.shape), net(x)
        matrix += change
        rise = np.vdot(pull.T, net(x) - before)
        assert rise == pytest.approx(np.vdot(gradient, change), rel=1e-4)


def test_soap_does_not_depend_on_the_axes():
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(2, 4, 4))).Q
    plain, turned = Moments.of(left), Moments.of(left)
    for step, gradient in enumerate(rng.normal(size=(60, 4, 4))):
        expected = left @ plain.direction(gradient, step) @ right
        actual = turned.direction(left @ gradient @ right, step)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_a_moving_front_is_followed_and_two_folds_are_validated():
    rows, new = front(20), front(30, seed=1)
    fit = create("network", effort=0.35).fit(rows, Context())
    assert np.std(fit.model.predict(new.x) - new.y) < 0.03
    np.testing.assert_array_equal(fit.validated, rows.folds < 2)
    part, held = fit.on_validated_rows(rows)
    assert part.error(held) < 0.1**2


def test_the_held_out_prediction_of_a_row_has_not_seen_it():
    """On so few rows the weight decay is at its limit, so nothing is tuned."""
    rows = front(10, 6)
    changed = rows.replace(y=rows.y + (np.arange(60) == 7)[:, None])
    first, second = (s.y - create("network").fit(s, Context()).residuals for s in (rows, changed))
    np.testing.assert_allclose(first[rows.folds == 1], second[rows.folds == 1], atol=1e-12)


def test_processes_give_the_same_model(monkeypatch):
    monkeypatch.setattr(plan, "PROCESS_STEPS", 1)
    rows = front(6, 10)
    one, two = (create("network").fit(rows, Context(executor=Executor(n))) for n in (1, 2))
    np.testing.assert_array_equal(one.model.predict(rows.x), two.model.predict(rows.x))


def test_weights_give_the_weighted_mean():
    x, y = np.tile(draw(100, 1), (2, 1)), np.repeat([0.0, 1.0], 100)
    fit = create("network").fit(Samples.of(x, y, 0.4 + 1.2 * y), Context())
    assert fit.model.predict(x).mean() == pytest.approx(0.8, abs=0.03)


def test_far_away_it_grows_linearly_and_the_spread_widens():
    x = draw(80, 2)
    model = create("network").fit(Samples.of(x, np.sin(4 * x[:, 0]) + x[:, 1]), Context()).model
    assert np.abs(model.predict(1e6 * (x - 0.5))).max() < 1e8
    assert model.spread(x + 10).min() > 2 * model.spread(x).max()


def test_rows_on_disk_are_drawn_as_often_as_those_in_memory():
    x = draw(4000, 2)
    rows = Samples.of(x, np.arange(4000.0))

    class Disk:
        def total(self, function, context):
            return 0.0 + function(rows.take(slice(1000, None))) + 0.0

    drawn = redrawn(attrs.evolve(rows.head(1000), overflow=Disk()), Context())
    numbers = drawn.y[:, 0].astype(int)
    np.testing.assert_array_equal(drawn.x, x[numbers])
    np.testing.assert_array_equal(drawn.folds, rows.folds[numbers])
    assert len(set(numbers)) == 1000
    assert np.mean(numbers >= 1000) == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize(("noise", "tried"), [(0, False), (0.3, True)])
def test_auto_tries_it_only_on_a_large_error(noise, tried, monkeypatch, tmp_path):
    monkeypatch.setattr(auto, "NETWORK_ROWS", 50)
    x = draw(60, 3)
    model = Surrogate().fit(x[:, :2], x[:, 0] * x[:, 1] + noise * x[:, 2])
    model.save(tmp_path / "model.h5")
    assert ("network" in load(tmp_path / "model.h5").summary()) == tried

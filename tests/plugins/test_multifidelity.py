"""`fidelity=`: coarse runs help a few fine ones, and never decide what the model states."""

import numpy as np
import pytest

from surrogate import Surrogate, SurrogateWarning, create, learn, load

pytestmark = pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
X, NEW = np.random.default_rng(0).random((2, 40, 2))
PROCESS = "gaussian_process"


def coarse(x):
    return 3 + np.sin(7 * x[..., 0]) + np.cos(5 * x[..., 1])


def fine(x):
    return coarse(x) * (1.2 + 0.3 * x[..., 0])


def fit(levels, refiner=PROCESS, **settings):
    """From pairs of inputs and outputs, the coarsest first."""
    rows, outputs = (np.concatenate(each) for each in zip(*levels, strict=True))
    fidelity = np.repeat(np.arange(len(levels)), [len(x) for x, _ in levels])
    return Surrogate(refiner, n_jobs=1, **settings).fit(rows, outputs, fidelity=fidelity)


def error(model, true=fine, **options):
    return np.sqrt(np.mean((model.predict(NEW, **options) - true(NEW)) ** 2))


@pytest.fixture(scope="module")
def nested():
    return fit([(X, coarse(X)), (X[:7], fine(X[:7]))])


def test_a_ratio_is_found_and_its_error_is_stated(nested):
    assert error(nested) < 0.05 * error(Surrogate(PROCESS).fit(X[:7], fine(X[:7])))
    assert 0.2 < nested.rmse_ / error(nested) < 5
    low, high = nested.predict_interval(NEW, 0.9)
    assert np.mean((low <= fine(NEW)) & (fine(NEW) <= high)) >= 0.8
    assert set(nested.emulator.held_out().numbers) == set(range(40, 47))
    assert "rests on 7 runs of the finest level" in nested.summary()
    np.testing.assert_array_equal(nested.emulator.inputs.low, X.min(axis=0))


def test_it_has_gradients_and_is_saved(nested, tmp_path):
    steps = 1e-5 * np.eye(2)
    slopes = [(nested.predict(NEW + step) - nested.predict(NEW - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(nested.gradient(NEW), np.transpose(slopes), atol=1e-3)
    nested.save(tmp_path / "model.h5")
    intervals = (each.predict_interval(NEW) for each in (nested, load(tmp_path / "model.h5")))
    np.testing.assert_array_equal(*intervals)
    assert nested.export(tmp_path / "model.onnx").deviation < 1e-7


def test_six_runs_find_a_scale_and_a_trend():
    def tilted(x):
        return 1.2 * coarse(x) + x[:, 0]

    assert error(fit([(X, coarse(X)), (X[:6], tilted(X[:6]))], "combination"), tilted) < 0.1


def test_coarse_runs_show_that_logarithms_pay_beyond_the_fine_ones():
    def steep(x):
        return np.exp(6 * x[:, 0] + x[:, 1] ** 2)

    few = X[np.argsort(steep(X))[:24:6]]
    model = fit([(X[:25], steep(X[:25])), (few, 2 * steep(few) ** 1.1)], "auto")
    np.testing.assert_allclose(model.predict(X[25:]), 2 * steep(X[25:]) ** 1.1, rtol=0.02)


def test_a_useless_level_changes_nothing():
    junk, own = 1e6 * np.sin(1e4 * X.sum(axis=1)), X[:12]
    linked, alone = fit([(X, junk), (own, own @ [1, 2])]), Surrogate(PROCESS).fit(own, own @ [1, 2])
    np.testing.assert_array_equal(linked.predict(NEW), alone.predict(NEW))


def test_three_levels_that_are_not_nested_with_three_fine_runs():
    middle, few = NEW[:10] ** 1.1, np.array([[0.1, 0.5], [0.5, 0.5], [0.9, 0.5]])
    model = fit([(X, coarse(X)), (middle, fine(middle)), (few, fine(few) + 1)])
    assert error(model, lambda x: fine(x) + 1) < 0.15 * fine(NEW).std()


def test_a_useless_middle_level_does_not_hide_the_coarsest(nested):
    junk = np.sin(1e4 * NEW[:12].sum(axis=1))
    model = fit([(X, coarse(X)), (NEW[:12], junk), (X[:7], fine(X[:7]))])
    assert error(model) < 1.1 * error(nested)


def test_levels_that_look_like_cell_sizes_are_questioned():
    with pytest.warns(SurrogateWarning, match="0.5, which has 36 runs, while 0.1 has 4"):
        Surrogate(PROCESS).fit(X, coarse(X), fidelity=[0.5] * 36 + [0.1] * 4)


def test_failed_coarse_runs_are_left_out():
    y = np.where(np.arange(40) < 3, -999.0, coarse(X))
    with pytest.warns(SurrogateWarning, match="as failed"):
        model = fit([(X, y), (X[5:12], fine(X[5:12]))], missing=-999)
    assert error(model) < 0.1 * fine(NEW).std()


def test_a_level_whose_runs_all_failed_is_named():
    with pytest.warns(SurrogateWarning, match="coarser level with 0 usable runs"):
        fit([(X, np.full(40, np.nan)), (X[:7], fine(X[:7]))])


def field(x, s):
    return np.sin(3 * s * (1 + x[..., :1])) + np.exp(-4 * s * x[..., 1:])


def test_a_coarse_mesh_gives_the_shapes_that_four_fine_runs_lack():
    few, many = np.linspace(0, 1, 25), np.linspace(0, 1, 60)
    y = [*(0.9 * field(X, few) + few), *field(X[:4], many)]
    model = Surrogate(create("combination", level=3), n_jobs=1).fit(
        np.vstack([X, X[:4]]), y, points=[few] * 40 + [many] * 4, fidelity=[0] * 40 + [1] * 4
    )
    assert model.predict(NEW).shape == (40, 60)
    assert error(model, lambda x: field(x, many)) < 0.05 * field(NEW, many).std(axis=0).mean()


def test_every_run_on_a_mesh_of_its_own():
    def plane(x, p):
        return x[0] ** 2 * p[:, 0] + x[1] ** 2 * p[:, 1]

    rng, rows = np.random.default_rng(1), np.vstack([X[:20], X[:3]])
    meshes, levels = [rng.random((20 + n, 2)) for n in range(23)], np.repeat([0, 1], [20, 3])
    y = [(1 + level) * plane(x, p) for x, p, level in zip(rows, meshes, levels, strict=True)]
    model = Surrogate(create("combination", level=3), n_jobs=1)
    model.fit(rows, y, points=meshes, fidelity=levels)
    expected = [2 * plane(x, meshes[0]) for x in NEW]
    np.testing.assert_allclose(model.predict(NEW, points=meshes[0]), expected, atol=0.05)


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (["low"] * 40, "a number for each run"),
        ([0, 1, 1, 1], "4 rows, but y has 40"),
        ([0] * 38 + [1, 1], "Only 2 runs"),
        (X[:, 0], "limit"),
    ],
)
def test_bad_levels_are_refused(levels, message):
    with pytest.raises(ValueError, match=message):
        Surrogate().fit(X, coarse(X), fidelity=levels)


def test_learn_spends_a_budget_of_cost_and_resumes(tmp_path):
    calls = []

    def solver(function, cost):
        return lambda x: calls.append(cost) or function(x), cost

    def study():
        solvers, file = [solver(coarse, 1), solver(fine, 20)], tmp_path / "study.h5"
        return learn(solvers, [(0, 1)] * 2, 130, file, surrogate=PROCESS, callback=id)

    model = study()
    assert sum(calls) == 130
    assert [len(each) for each in model.levels_] == [calls.count(1), calls.count(20)]
    assert error(model) < 0.2 * fine(NEW).std()
    np.testing.assert_array_equal(study().predict(NEW), model.predict(NEW))
    assert sum(calls) == 130
    with pytest.raises(ValueError, match="3 runs of each solver cost 63"):
        learn([(coarse, 1), (fine, 20)], [(0, 1)] * 2, 50)


def study(solvers, budget, checkpoint=None, **options):
    return learn(
        solvers, [(0, 1)] * 2, budget, checkpoint, surrogate=PROCESS, callback=id, **options
    )


def test_learn_makes_up_for_failed_fine_runs_and_loses_none():
    solvers = [(coarse, 4), (lambda x: np.nan if x[0] > 0.5 else fine(x), 20)]
    with pytest.raises(ValueError, match="of 3 runs of solver 2 succeeded") as caught:
        study(solvers, 75)
    assert [len(each) for each in caught.value.levels] == [3, 3]
    assert caught.value.runs is caught.value.levels[1]
    assert len(study(solvers, 170).runs_.succeeded) >= 3


def test_learn_notices_another_solver_at_a_level(tmp_path):
    study([(coarse, 1), (fine, 20)], 63, tmp_path / "study.h5")
    with pytest.warns(SurrogateWarning, match="Changed since the 3 runs in .*study.h5"):
        study([(coarse, 1), (lambda x: -fine(x), 20)], 63, tmp_path / "study.h5")


def test_learn_predicts_curves_at_the_steps_of_the_finest_solver():
    def solver(steps):
        return lambda x: {"t": (t := np.linspace(0, 1, steps)), "u": field(x, t)}

    model = study([(solver(8), 1), (solver(20), 20)], 70, axis="t")
    assert model.predict(NEW).shape == (40, 20)

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from surrogate import (
    Exceedance,
    Goal,
    Match,
    Maximize,
    Minimize,
    SurrogateWarning,
    learn,
    load,
    suggest,
)
from surrogate.learning.goals.kriging import Kriging, Warp, _Likelihood

SQUARE = [(0, 1), (0, 1)]
PLATE = {"w": (0.5, 4), "t": (0.5, 4)}
LIGHTEST = Minimize("mass", subject_to={"stress": (None, 1)})


def plate(x):
    """Under the limit, the least mass is 4, at w = 2 and t = 1."""
    w, t = x[:2]
    return {"mass": w + 2 * t, "stress": 2 / (w * t)}


def test_the_best_run_is_feasible_and_at_the_optimum(quick_learn):
    model = quick_learn(plate, PLATE, 16, goal=LIGHTEST)
    assert model.best_ in list(model.runs_)
    assert plate(model.best_.x)["stress"] <= 1
    assert plate(model.best_.x)["mass"] == pytest.approx(4, rel=1e-3)


def test_a_power_law_of_many_sizes_takes_few_runs(quick_learn):
    """By Hölder's inequality, the least Σ x under Σ c / x² ≤ 1 is (Σ ∛c)^(3/2)."""
    c, goal = np.arange(1, 5), Minimize(0, subject_to={1: (None, 1)})
    best = quick_learn(lambda x: [x.sum(), c @ x**-2], [(1, 20)] * 4, 26, goal=goal).best_
    assert best.y[0] == pytest.approx(np.cbrt(c).sum() ** 1.5, rel=2e-3)


def test_a_study_resumes_exactly_and_goes_on_with_another_goal(quick_learn, tmp_path):
    whole = quick_learn(plate, PLATE, 8, goal=LIGHTEST).runs_.X
    for budget in (3, 7, 8):
        parts = quick_learn(plate, PLATE, budget, tmp_path / "runs.h5", goal=LIGHTEST).runs_.X
    np.testing.assert_array_equal(parts, whole)
    heaviest = quick_learn(plate, PLATE, 10, tmp_path / "runs.h5", goal=Maximize("mass"))
    assert heaviest.best_.x.tolist() == [4, 4]


def test_runs_that_were_planned_for_no_goal_give_way(quick_learn, tmp_path):
    quick_learn(plate, PLATE, 6, tmp_path / "runs.h5")
    model = quick_learn(plate, PLATE, 9, tmp_path / "runs.h5", goal=Maximize("mass"))
    assert model.best_.x.tolist() == [4, 4]


@pytest.mark.filterwarnings("ignore:.*runs failed")
def test_discrete_inputs_a_condition_and_failures_are_respected(quick_learn):
    def solver(x):
        metal, ribs, t = x
        return np.nan if t < 0.3 else {"steel": 1, "alu": 0}[metal] + (ribs - 5.2) ** 2 / 9 + t

    bounds = {"metal": ["steel", "alu"], "ribs": range(9), "t": (0, 1)}
    best = quick_learn(solver, bounds, 24, goal=Minimize(0), condition="ribs < 5").best_
    assert best.x.tolist() == ["alu", 4, pytest.approx(0.35, abs=0.05)]


def test_a_limit_holds_for_a_whole_curve_or_its_derived_peak(quick_learn):
    def solver(x):
        return {"cost": -x[0], "u": x[0] * np.sin(np.linspace(0, np.pi, 21))}

    for output in ("u", "top"):
        goal = Minimize("cost", subject_to={output: (None, 0.5)})
        model = quick_learn(solver, [(0, 1)], 7, goal=goal, derive={"top": "peak(u)"})
        assert 0.495 < model.best_.x[0] <= 0.5
    assert model.predict([[0.5]], output="top") == pytest.approx(0.5, abs=0.01)


def test_several_objectives_give_runs_along_the_front(quick_learn):
    front = quick_learn(lambda x: [x[0], 1 - x[0] + x[1]], SQUARE, 14, goal=Minimize([0, 1])).best_
    on_it = front.X[front.X[:, 1] < 0.01, 0]
    assert np.diff(np.sort([0, *on_it, 1])).max() < 0.4


@pytest.mark.parametrize("goal", [LIGHTEST, Minimize(["mass", "stress"]), None])
def test_the_best_runs_are_saved_with_the_model(quick_learn, tmp_path, goal):
    def facts(best):
        runs = [best] if hasattr(best, "x") else best or []
        return type(best), [(run.number, run.x.tolist(), run.outputs) for run in runs]

    model = quick_learn(plate, PLATE | {"metal": {"alu", "steel"}}, 8, goal=goal)
    model.save(tmp_path / "model.h5")
    assert facts(load(tmp_path / "model.h5").best_) == facts(model.best_)
    assert bool(facts(model.best_)[1]) == bool(goal)


def test_no_run_is_best_unless_it_is_feasible_and_within_bounds(quick_learn):
    given = [[9, 9]], {"mass": [1], "stress": [0]}
    with pytest.warns(SurrogateWarning, match="no best run"):
        model = quick_learn(plate, [(0.5, 1)] * 2, 7, goal=LIGHTEST, runs=given)
    assert model.best_ is None


@pytest.mark.parametrize("goal", [Minimize("mas"), Exceedance("mas", 1), Match({"mas": 1}, 1)])
def test_a_misspelt_output_costs_one_run(goal):
    with pytest.raises(ValueError, match="no output 'mas'") as caught:
        learn(plate, PLATE, 30, goal=goal)
    assert len(caught.value.runs) == 1


def test_a_chance_far_out_in_the_tail_is_read_from_the_model():
    inputs = [stats.lognorm(0.3), stats.lognorm(0.4)]
    limit = stats.lognorm(0.5).isf(1e-7)
    model = learn(np.prod, inputs, 18, goal=Exceedance(0, limit), surrogate="gaussian_process")
    assert np.median(np.abs(model.runs_.Y[9:] / limit - 1)) < 0.05
    assert model.propagate(inputs).exceedance(limit) == pytest.approx(1e-7, rel=0.15)


def test_a_limit_state_is_fitted_by_a_process_unless_another_model_is_asked_for():
    def refiner(**options):
        return learn(np.sum, [(0, 1)], 5, goal=Exceedance(0, 0.5), **options).refiner

    assert (refiner(), refiner(surrogate="combination")) == ("gaussian_process", "combination")


def test_the_limit_state_of_a_single_input_is_found(quick_learn):
    runs = quick_learn(lambda x: np.exp(x[0]), [stats.norm()], 14, goal=Exceedance(0, 99)).runs_
    assert len(runs) == 14
    assert np.abs(runs.X - np.log(99)).min() < 0.01


def test_runs_gather_in_both_modes_of_a_posterior(quick_learn):
    goal = Match([0.25, 0.7], noise=0.01)
    model = quick_learn(lambda x: [x[0] ** 2, np.exp(x[1]) - 1], [(-1, 1), (0, 1)], 18, goal=goal)
    for mode in ([-0.5, np.log(1.7)], [0.5, np.log(1.7)]):
        assert np.sum(np.linalg.norm(model.runs_.X - mode, axis=1) < 0.05) >= 2
    np.testing.assert_allclose(model.best_.y, [0.25, 0.7], atol=0.02)


def test_a_narrow_pulse_is_found_although_its_curves_have_little_in_common():
    def pulse(x):
        return x[2] * np.exp(-(((np.linspace(1, 10, 40) - x[0]) / x[1]) ** 2))

    bounds, truth = [(1, 10), (0.3, 2), (0.5, 2)], [6.2, 0.6, 1.3]
    X = suggest(None, None, bounds, 8)
    for _ in range(16):
        X = np.vstack([X, suggest(X, list(map(pulse, X)), bounds, 1, Match(pulse(truth), 0.03))])
    assert np.abs(X - truth).max(axis=1).min() < 0.1


def test_a_curve_is_matched_at_the_times_of_its_measurements(quick_learn):
    def decay(x):
        t = np.linspace(0, 1, 30 + int(20 * x[0]))
        return {"t": t, "u": np.exp(-x[0] * t)}

    def study(observed, budget):
        return quick_learn(decay, [(0, 2)], budget, goal=Match(observed, 0.002), axis="t")

    times = np.array([0.15, 0.4, 0.95])
    measured = {"u": np.exp(-0.7 * times)}
    assert study(measured | {"t": times}, 7).best_.x == pytest.approx(0.7, abs=0.01)
    with pytest.warns(SurrogateWarning, match="where they were taken"):
        study(measured | {"t": 1000 * times}, 2)
    with pytest.raises(ValueError, match="Say where it was measured"):
        study(measured, 3)


def test_an_input_can_be_the_objective(quick_learn):
    goal = Minimize("t", subject_to={"stress": (None, 1), "w": (None, 2.5)})
    assert quick_learn(plate, PLATE, 12, goal=goal).best_.x == pytest.approx([2.5, 0.8], rel=0.02)


def test_a_goal_of_ones_own_is_held_to_the_condition():
    class Highest(Goal):
        def propose(self, evidence, count):
            X = evidence.candidates(64)
            return [[1, 1], *X[np.argsort(-evidence.fit().predict(X))]]

    X = learn(
        np.sum, SQUARE, 8, goal=Highest(), condition="x1 + x2 < 1", surrogate="gaussian_process"
    ).runs_.X
    assert np.all(np.abs(X[6:].sum(axis=1) - 0.95) < 0.05)


def test_suggestions_lead_to_the_optimum_and_avoid_pending_runs():
    X = suggest(None, None, PLATE, 8, LIGHTEST)
    for _ in range(4):
        Y = {name: [plate(x)[name] for x in X] for name in ("mass", "stress")}
        first = suggest(X, Y, PLATE, 1, LIGHTEST)
        waiting = {name: [*values, np.nan] for name, values in Y.items()}
        second = suggest(np.vstack([X, first]), waiting, PLATE, 1, LIGHTEST)
        assert not np.allclose(first, second)
        X = np.vstack([X, first, second])
    assert min(y["mass"] for y in map(plate, X) if y["stress"] <= 1) < 4.04


def test_a_batch_is_not_spent_on_one_design_however_sure_its_optimum_is():
    X = np.random.default_rng(0).random((12, 2))
    batch = suggest(X, np.sum((X - 0.4) ** 2, axis=1), SQUARE, 6, Minimize(0))
    assert batch[0] == pytest.approx(0.4, abs=0.01)
    assert pdist(batch).min() > 0.005 and np.median(pdist(batch)) > 0.05


def test_the_runs_of_a_single_input_may_be_a_plain_list():
    x = [0, 0.2, 0.5, 0.7, 1]
    assert suggest(x, x, [(0, 1)], 1, Match(0.6, 0.01)) == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("finished", [0, 4, 20])
def test_without_a_goal_suggestions_keep_apart_from_rounded_and_pending_runs(finished):
    X = suggest(None, None, SQUARE, finished + 4).round(3)
    Y = np.where(np.arange(len(X)) < finished, np.sin(3 * X).sum(axis=1), np.nan)
    new = suggest(X, Y, SQUARE, 4)
    assert np.linalg.norm(new[:, None] - X, axis=2).min() > 0.03


def test_the_likelihood_has_its_gradient():
    rng = np.random.default_rng(0)
    x, logs = rng.random((12, 2)), np.array([0.3, -0.2, -1, 0.5, -5])
    likelihood = _Likelihood(x, rng.normal(size=(1, 12, 3)), [Warp()])
    slopes = [(likelihood(logs + h)[0] - likelihood(logs - h)[0]) / 2e-6 for h in 1e-6 * np.eye(5)]
    np.testing.assert_allclose(likelihood(logs)[1], slopes, rtol=1e-4)


def test_a_believed_run_removes_the_variance_that_it_explains():
    x, new = np.random.default_rng(0).random((2, 8, 2))
    process = Kriging.fit(x, np.sin(5 * x[:, :1]) + x[:, 1:])
    (mean, before), (same, after) = process.predict(new), process.believing(new[:1]).predict(new)
    np.testing.assert_allclose(same, mean, atol=1e-6)
    np.testing.assert_allclose(
        1 - (after / before)[:, 0] ** 2, process.explained(new)[0], atol=1e-4
    )

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from surrogate import Maximize, Minimize, Surrogate, SurrogateWarning, create, learn, load
from surrogate.decisions.caution import Caution
from surrogate.decisions.polishing import Aim, polish
from surrogate.decisions.problem import Problem
from surrogate.decisions.responses import Responses
from surrogate.decisions.space import Space

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BOX = {"x1": (0, 1), "x2": (0, 1)}
S = np.linspace(0, 1, 15)


def design(count, width=2):
    return stats.qmc.LatinHypercube(width, rng=0).random(count)


def fitted(X, Y, level=3, **options):
    """A sparse grid of low level is quick, and exact for the polynomials here."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SurrogateWarning)
        return Surrogate(create("combination", level=level), n_jobs=1).fit(X, Y, **options)


@pytest.fixture(scope="module")
def exact():
    a, b = (X := design(60)).T
    Y = {"sum": a + b, "ring": a**2 + b**2, "a": a, "T": np.outer(a, S) + np.outer(b, 1 - S)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SurrogateWarning)
        model = Surrogate("gaussian_process", n_jobs=1).fit(X, Y, points={"T": S})
    return model.derive(peak="max(T)", product=lambda a, sum: a * (sum - a))


@pytest.mark.parametrize(
    ("goal", "options", "expected"),
    [
        (Maximize("sum", {"ring": (None, 0.5)}), {}, [0.5, 0.5]),
        (Minimize("ring", {0: (1, 1.5)}), {"inputs": {"x1": 0.3}}, [0.3, 0.7]),
        (Maximize("sum", {"T": (None, 0.4 + 0.3 * S)}), {}, [0.7, 0.4]),
        (Maximize("sum", {"peak": (None, 0.6)}), {}, [0.6, 0.6]),
        (Minimize("sum", {"product": (0.16, None)}), {}, [0.4, 0.4]),
        (Minimize("x2", {"ring": (1, None), "x1": (None, 0.8)}), {}, [0.8, 0.6]),
        (Maximize("sum"), {"condition": "x1^2 + x2^2 < 0.5"}, [0.5, 0.5]),
        (Minimize("ring"), {"condition": lambda x: x[0] + 2 * x[1] > 1}, [0.2, 0.4]),
    ],
)
def test_the_optimum_is_that_of_the_closed_form(exact, goal, options, expected):
    best = exact.optimize(goal, **options)
    assert best.x == pytest.approx(expected, abs=0.01)
    np.testing.assert_allclose(best.y, exact.predict([best.x])[0], atol=1e-6)


def test_a_concave_front_is_found_evenly(exact):
    front = exact.optimize(Minimize(["a", "x2"], {"ring": (0.64, None)}), BOX, count=6)
    assert np.hypot(*front.x.T) == pytest.approx([0.8] * 6, abs=0.01)
    steps = np.linalg.norm(np.diff(front.x, axis=0), axis=1)
    assert steps.max() < 1.5 * steps.min() and front.x[0, 0] < 0.02


def test_the_limit_of_a_dense_field_follows_its_moving_peak():
    """a cos s + b sin s has the peak √(a² + b²), at a place that the design decides."""
    a, b = (X := design(20)).T
    s = np.linspace(0, np.pi / 2, 5000)
    model = fitted(X, {"gain": 3 * a + 4 * b, "S": X @ [np.cos(s), np.sin(s)]}, 1)
    goal = Maximize("gain", {"S": (None, 0.5)})
    responses = Responses(model.emulator, Space.of(model.emulator, BOX), goal.outputs)
    problem = Problem(responses, goal.resolve(responses.places), None, {})
    end = polish(problem, Aim(np.zeros(1), np.ones(1)), np.array([0.4, 0.05]), np.zeros(5000), None)
    assert end == pytest.approx([0.3, 0.4], abs=1e-3) and np.hypot(*end) < 0.5 + 1e-7


def test_points_may_follow_the_design(exact):
    goal = Maximize("sum", {"T": (None, 0.5)})
    best = exact.optimize(goal, {"x2": 0.25}, points=lambda x: [x[0], x[0] / 2])
    a = best.x[0]
    assert a * a + 0.25 * (1 - a) == pytest.approx(0.5, abs=0.005)


def test_a_design_that_is_tried_again_takes_no_new_mesh(exact):
    meshed = []
    goal = Maximize("sum", {"T": (None, 0.5)})
    space = Space.of(exact.emulator, BOX)
    responses = Responses(exact.emulator, space, goal.outputs, lambda x: meshed.append(x) or [x[0]])
    problem, u = Problem(responses, goal.resolve(responses.places), None, {}), design(8)
    first = problem.rows(u[:5])
    meshed.clear()
    assert np.array_equal(problem.rows(u[::-1])[3:], first[::-1]) and len(meshed) == 3


def test_a_limit_holds_at_the_end_of_the_interval():
    X = design(60)
    noise = 0.05 * np.random.default_rng(0).normal(size=60)
    model = fitted(X, {"mass": X.sum(axis=1), "stress": 2 - 2 * X[:, 0] - X[:, 1] + noise}, 1)
    goal = Minimize("mass", {"stress": (None, 1)})
    safe, bare = model.optimize(goal), model.optimize(goal, coverage=None)
    assert 0.97 < model.predict_interval([safe.x])[1][0, 1] <= 1
    assert bare.outputs["stress"] == pytest.approx(1, abs=1e-4) and safe.outputs["stress"] < 0.95
    with pytest.raises(ValueError, match="Add runs, or lower the coverage"):
        model.optimize(Minimize("mass", {"stress": (0.99, 1.01)}))


@pytest.mark.parametrize(("noise", "factor"), [(0, 7 / 3), (0.1, 1)])
def test_margins_grow_towards_a_corner_unless_the_error_is_noise(noise, factor):
    """The corner of a square has z² = 3 in either input."""
    X, rng = design(150 if noise else 20), np.random.default_rng(0)
    y = np.exp(X @ [1, 2]) / 10 + noise * rng.normal(size=len(X))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SurrogateWarning)
        model = Surrogate("gaussian_process", n_jobs=1).fit(X, y)
    middle, corner = Caution.of(model.emulator.submodels[0])(np.array([[0.5, 0.5], [1, 1]]))
    assert middle == 1 and corner == pytest.approx(factor, abs=0.35)
    best = model.optimize(Maximize("x1", {0: (None, 1.5)}), {"x2": 1})
    assert best.y + best.caution * (best.high - best.y) == pytest.approx(1.5, abs=2e-3)
    assert best.y + best.caution * (best.high - best.y) <= 1.5


@pytest.mark.parametrize("mark", [np.nan, -999])
def test_the_optimum_stays_away_from_failed_runs(mark, tmp_path):
    X = design(100, 3)
    y = np.where(X @ [1, 1, 1] < 1, mark, X @ [1, 1.1, 1.2])
    fitted(X, y, 1).save(tmp_path / "model.h5")
    with pytest.warns(SurrogateWarning, match="better designs where runs failed"):
        best = load(tmp_path / "model.h5").optimize(Minimize(0))
    assert 1 < best.x.sum() < 1.4


def test_the_optimum_stays_among_the_runs_unless_allowed():
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 60)
    shares = shares.round(3)  # or 1 + 3 x3 would fit as well, and promise nothing off the plane
    model = fitted(shares, shares @ [1, 1, 4], 1)
    with pytest.warns(SurrogateWarning, match="better designs where the runs have not tested"):
        best = model.optimize(Minimize(0))
    assert best.x.sum() == pytest.approx(1, abs=0.02) and best.y < 1.2
    with pytest.warns(SurrogateWarning, match="optimum lies where the runs have not tested"):
        assert model.optimize(Minimize(0), extrapolate=True).y < 0.9
    with pytest.raises(ValueError, match="not tested"):
        model.optimize(Minimize(0), {"x1": 3})


def test_a_saved_study_keeps_its_kinds_of_input_and_its_condition(tmp_path):
    bounds = {"t": {1.0, 1.5, 2.5}, "n": (10, 40, "int"), "r": (0, 1), "F": 7}
    settings = {"condition": "r + t > 1.7", "surrogate": create("combination", level=1)}
    learn(lambda x: x[0] + x[1] + x[2] / 2, bounds, 16, **settings).save(tmp_path / "model.h5")
    best = load(tmp_path / "model.h5").optimize(Minimize(0), {"n": (12.5, 30)}, extrapolate=True)
    assert best.x == pytest.approx([1, 13, 0.7, 7], abs=1e-3)


@pytest.mark.parametrize(
    ("values", "entry", "expected"),
    [([1, 2, 3, 4], None, 3), ([1, 2, 3, 4], (1, 4, "real"), 2.5), ([1, 3, 5], None, 2.5)],
)
def test_counts_are_whole_and_levels_are_not(values, entry, expected):
    X = pd.DataFrame({"n": np.resize(values, 24)})
    goal = Minimize("n", {0: (2.5, None)})
    best = fitted(X, X.n * 1.0, 1).optimize(goal, [entry], coverage=None, extrapolate=True)
    assert best.inputs["n"] == pytest.approx(expected, abs=1e-4)
    assert ("Kept whole: n" in best.summary()) == (expected == 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"goal": "sum"}, "Give a problem"),
        ({"goal": Minimize("x1")}, "only inputs"),
        ({"inputs": {"x3": 1}}, "No input is called 'x3'"),
        ({"inputs": [None]}, "1 entries for the 2 inputs"),
        ({"inputs": {"x1": "steel"}}, "Give numbers"),
        ({"condition": "x1 > 5"}, "meets the conditions"),
        ({"coverage": 90}, "coverage=90"),
        ({"coverage": 0.999}, "Too few rows"),
    ],
)
def test_mistakes_are_explained(exact, arguments, message):
    with pytest.raises(ValueError, match=message):
        exact.optimize(**{"goal": Minimize("sum", {"ring": (0.5, None)})} | arguments)

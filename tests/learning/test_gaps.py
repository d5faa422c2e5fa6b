"""Solvers whose outputs are unlike, partly missing, or marked as failed."""

import warnings

import numpy as np
import pytest

from surrogate import Surrogate, SurrogateWarning, create, learn
from surrogate.learning import SolverError, read_runs
from surrogate.learning.results import Result

SQUARE = [(0, 1), (0, 1)]
NODES = np.linspace(0, 1, 30)
pytestmark = pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")


def quick(**settings):
    return Surrogate(create("combination", basis="hat"), n_jobs=1, **settings)


def said(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SurrogateWarning)
        model = learn(*arguments, **options)
    return model, [str(each.message) for each in caught]


@pytest.mark.parametrize("undefined", [{}, {"energy": None}, {"energy": np.nan}])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_an_undefined_output_costs_only_itself(quick_learn, undefined, shape):
    def solver(x):
        return ({"energy": np.full(shape, x[1])} if x[0] > 0.6 else undefined) | {"charge": x[0]}

    runs = quick_learn(solver, SQUARE, 20).runs_
    assert not runs.failed
    assert list(runs.fields.items()) == [("energy", shape), ("charge", ())]
    np.testing.assert_array_equal(runs.Y[:, -1], runs.X[:, 0])
    np.testing.assert_array_equal(runs.Y[:, 0], np.where(runs.X[:, 0] > 0.6, runs.X[:, 1], np.nan))


def test_a_dict_of_other_names_or_shapes_is_a_failed_run(quick_learn):
    odd = iter([{"error": 3}, {"a": 1, "u": [1]}])
    runs = quick_learn(lambda x: next(odd, {"a": x[0], "u": x}), SQUARE, 8).runs_
    assert [run.number for run in runs.failed] == [1, 2]
    assert runs.fields == {"a": (), "u": (2,)}


def test_masked_nodes_are_predicted_as_nan_and_do_not_hold_up_the_tolerance():
    def solver(x):
        return np.ma.masked_where(NODES > 0.8, x[0] + x[1] * NODES)

    model, messages = said(solver, SQUARE, 100, tolerance=0.01, surrogate=quick())
    assert len(model.runs_.succeeded) == len(model.runs_) < 45
    expected = solver([0.3, 0.6]).filled(np.nan)
    np.testing.assert_allclose(model.predict([[0.3, 0.6]])[0], expected, atol=1e-3)
    assert ["predicted as NaN" in text for text in messages] == [True]


def test_given_runs_keep_the_outputs_that_they_have(quick_learn):
    X = np.array([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]])
    Y = {"a": [0.1, np.nan, np.nan], "b": [0.2, 0.4, np.nan]}
    with pytest.warns(SurrogateWarning, match=r"a is missing in 1 run \(given 2\)"):
        runs = quick_learn(lambda x: {"a": x[0], "b": x[1]}, SQUARE, 9, runs=(X, Y)).runs_
    assert [run.y is None for run in runs][:3] == [False, False, True]


def test_warnings_give_the_numbers_of_runs(quick_learn):
    odd = iter([None, None, {"a": 0.5}])
    with pytest.warns(SurrogateWarning, match=r"b is missing in 1 run \(3\)"):
        quick_learn(lambda x: next(odd, {"a": x[0], "b": x[1]}), SQUARE, 12)


def test_a_declared_mark_fails_its_run_even_in_an_earlier_checkpoint(tmp_path):
    def solver(x):
        return -999 if x[0] > 0.75 else x[0] + x[1]

    learn(solver, SQUARE, 16, tmp_path / "runs.h5", surrogate=quick())
    model = learn(solver, SQUARE, 16, tmp_path / "runs.h5", surrogate=quick(missing=-999))
    assert [run.reason for run in model.runs_.failed] == ["it returned -999"] * 4
    assert model.predict([[0.7, 0.2]]) == pytest.approx(0.9, abs=0.01)
    assert read_runs(tmp_path / "runs.h5").Y.min() == -999
    with pytest.raises(SolverError, match="returned -999"):
        learn(lambda x: -999, SQUARE, 16, surrogate=quick(missing=-999))


def test_an_undeclared_mark_does_not_hide_a_jump_from_the_guide(quick_learn):
    def solver(x):
        return -999 if x[1] > 0.85 else 0.2 * x[1] + (x[0] > 0.4)

    X = quick_learn(solver, SQUARE, 90).runs_.X
    at_jump, at_mark = (np.sum(np.abs(X[:, k] - edge) < 0.03) for k, edge in enumerate([0.4, 0.85]))
    assert at_jump > 2 * max(at_mark, 0.06 * len(X))


def test_a_plateau_behind_a_large_jump_is_no_mark(quick_learn):
    X = quick_learn(lambda x: (x[0] > 0.4) * (50 + x[1]), SQUARE, 60).runs_.X
    assert np.sum(np.abs(X[:, 0] - 0.4) < 0.03) > 3 * 0.06 * len(X)


def test_one_absurd_run_does_not_loosen_the_tolerance(quick_learn):
    odd = iter([1e9])
    model = quick_learn(lambda x: next(odd, np.sin(20 * x[0] * x[1])), SQUARE, 42, tolerance=0.01)
    assert len(model.runs_) == 42


@pytest.mark.parametrize("weights", [None, np.ones(31)])
def test_a_large_quantity_does_not_hide_a_poor_one_from_the_tolerance(weights):
    def solver(x):
        return {"T": 1e6 * (x[0] + x[1] * NODES), "f": np.sin(20 * x[0] * x[1])}

    model = learn(solver, SQUARE, 42, tolerance=0.05, surrogate=quick(inner_product=weights))
    assert len(model.runs_) == 42


def test_a_lone_named_field_keeps_its_shape_and_is_one_quantity(quick_learn):
    model = quick_learn(lambda x: {"u": np.outer(1 + NODES, x * [1, 1e4])}, SQUARE, 16)
    assert model.predict([[0.5, 0.5]]).shape == (1, 30, 2)
    assert [(q.name, q.shape) for q in model.emulator.outputs.quantities] == [("u", (30, 2))]


def test_only_the_users_own_design_is_warned_of():
    def solver(x):
        return np.log(x).sum()

    bounds = [(1e-4, 1, "log")] * 3
    assert not said(solver, bounds, 24, surrogate=quick())[1]
    X = np.linspace(0.1, 1, 30)[:, None].repeat(3, axis=1)
    messages = said(solver, [(0.1, 1)] * 3, 1, runs=(X, list(map(solver, X))), surrogate=quick())[1]
    assert any("untested" in text for text in messages)


@pytest.mark.parametrize("settings", [{"limits": {"y": (1, 0)}}, {"missing": "none"}])
def test_wrong_settings_are_refused_before_any_run(settings):
    with pytest.raises(ValueError, match="Give"):
        learn(lambda x: pytest.fail("it ran"), SQUARE, 9, surrogate=quick(**settings))


@pytest.mark.parametrize(
    "text",
    ["drag = 4\n", "drag = 4\nlift = undefined\n", "drag = 4\nskin lift = 9\n", '{"drag": 4}'],
)
def test_a_program_may_leave_out_an_output(tmp_path, text):
    result = Result(None, ("drag", "lift"))
    (tmp_path / "stdout.txt").write_text(
        '{"drag": 1, "lift": 2}' if "{" in text else "drag=1 lift=2"
    )
    result.read(tmp_path)
    (tmp_path / "stdout.txt").write_text(text)
    assert result.read(tmp_path).outputs == {"drag": 4, "lift": None}


@pytest.mark.parametrize(
    ("earlier", "text"),
    [
        ("drag = 1", "drag = 4"),
        ("drag = 1", "drag = 4\nlift = *****\n"),
        ("drag = 1", "drag = 9\ndrag = 5\n"),
        ("drag = 3\ndrag = 1", "drag = 9\n"),
    ],
)
def test_a_program_that_may_have_broken_off_gives_nothing(tmp_path, earlier, text):
    result = Result(None, ("drag", "lift"))
    (tmp_path / "stdout.txt").write_text(f"{earlier}\nlift = 2\n")
    result.read(tmp_path)
    (tmp_path / "stdout.txt").write_text(text)
    with pytest.raises(ValueError, match=r"lacks 'lift = .* broken off"):
        result.read(tmp_path)

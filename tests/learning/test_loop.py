import os
import threading

import numpy as np
import pandas as pd
import pytest

from surrogate import Surrogate, SurrogateWarning, learn, load
from surrogate.learning import SolverError

SQUARE = [(0, 1), (0, 1)]


def smooth(x):
    return np.sin(3 * x[0]) + x[1] ** 2


class Counted:
    """A solver that remembers its calls, and answers some of them in a special way."""

    def __init__(self, special=None, solver=smooth):
        self.calls, self.special, self.solver = [], special or {}, solver

    def __call__(self, x):
        self.calls.append(tuple(x))
        answer = self.special.get(len(self.calls), self.solver(x))
        if isinstance(answer, BaseException):
            raise answer
        return answer


def test_by_default_the_solver_runs_here_as_often_as_the_budget_says(tmp_path):
    places, lock = [], threading.Lock()

    def solver(x):
        with lock:  # which could not be pickled
            places.append((os.getpid(), threading.get_ident()))
        return smooth(x)

    model = learn(solver, np.array(SQUARE), 37)
    assert places == [(os.getpid(), threading.get_ident())] * 37
    assert [run.number for run in model.runs_] == list(range(1, 38))
    X = np.random.default_rng(0).random((200, 2))
    np.testing.assert_allclose(model.predict(X), smooth(X.T), atol=0.02)
    model.save(tmp_path / "model.h5")
    np.testing.assert_array_equal(load(tmp_path / "model.h5").predict(X), model.predict(X))


@pytest.mark.parametrize("budget", [1, 2, 5])
def test_a_tiny_budget_gives_a_model(quick_learn, budget):
    assert len(quick_learn(smooth, SQUARE, budget).runs_) == budget


def test_each_kind_of_failure_is_recorded_and_counts(quick_learn):
    special = {
        1: [1.0, 2.0],  # the first run must not set the shape
        2: ZeroDivisionError("singular matrix"),
        4: np.nan,
        5: None,
        6: np.inf,
        9: SystemExit(3),
        20: "converged",
        21: [],
    }
    solver = Counted(special)
    with pytest.warns(SurrogateWarning, match="8 of 30 runs failed"):
        runs = quick_learn(solver, SQUARE, 30).runs_
    assert len(solver.calls) == 30
    assert runs.X.shape == (22, 2)
    words = [
        "shape (2,)",
        "singular matrix",
        "NaN",
        "None",
        "infinity",
        "3",
        "numbers",
        "no values",
    ]
    assert [run.number for run in runs.failed] == list(special)
    assert all(word in run.reason for word, run in zip(words, runs.failed, strict=True))
    assert "raise answer" in runs[1].traceback


def test_a_solver_may_overwrite_its_input_and_reuse_its_output(quick_learn):
    buffer = np.zeros((2, 3), complex)

    def solver(x):
        buffer[:] = x[0] + 1j * x[1]
        x[:] = -1
        return buffer

    model = quick_learn(solver, SQUARE, 20)
    np.testing.assert_array_equal(model.runs_.Y[:, 0, 0], model.runs_.X @ [1, 1j])
    np.testing.assert_allclose(model.predict([[0.2, 0.7]]), np.full((1, 2, 3), 0.2 + 0.7j), 1e-4)


def test_names_reach_the_model(quick_learn):
    def solver(x):
        outputs = {"sum": x[0] + x[1], "twice": 2 * x[0]}
        return outputs if x[1] < 5.5 else dict(reversed(outputs.items()))

    model = quick_learn(solver, {"a": (0, 1), "b": (5, 6)}, 20)
    predicted = model.predict({"b": [5.9], "a": [0.3]})[0]
    named = dict(zip(model.emulator.outputs.names, predicted, strict=True))
    assert named == pytest.approx({"sum": 6.2, "twice": 0.6}, 1e-4)


@pytest.mark.parametrize(("budget", "calls"), [(100, 8), (3, 3)])
@pytest.mark.parametrize("given", [None, ([[0.5, 0.5]], [1.0])])
def test_a_broken_solver_stops_early_with_its_own_error(quick_learn, budget, calls, given):
    solver = Counted(solver=lambda x: KeyError("no licence"))
    with pytest.raises(SolverError, match="no licence") as caught:
        quick_learn(solver, SQUARE, budget, runs=given)
    assert len(solver.calls) == len(caught.value.runs.failed) == calls
    assert isinstance(caught.value.__cause__, KeyError)


def test_ctrl_c_propagates_with_the_finished_runs(quick_learn):
    with pytest.raises(KeyboardInterrupt) as caught:
        quick_learn(Counted({19: KeyboardInterrupt()}), SQUARE, 40)
    assert len(caught.value.runs.succeeded) == 18
    solver = Counted()
    assert len(quick_learn(solver, SQUARE, 5, runs=caught.value.runs).runs_) == 23
    assert not set(solver.calls) & set(map(tuple, caught.value.runs.X))


def test_given_runs_are_used_and_not_repeated(quick_learn):
    X = quick_learn(smooth, SQUARE, 10).runs_.X
    Y = smooth(X.T)
    Y[3] = np.nan
    frame, solver = pd.DataFrame({"b": X[:, 1], "a": X[:, 0]}), Counted()
    model = quick_learn(solver, {"a": (0, 1), "b": (0, 1)}, 12, runs=(frame, Y))
    assert len(solver.calls) == 12
    assert not set(solver.calls) & set(map(tuple, X))
    assert model.emulator.rows == 21
    np.testing.assert_array_equal(model.runs_[0].x, X[0])


def test_given_runs_may_be_repeats_or_out_of_bounds(quick_learn):
    X = np.vstack([np.full((20, 2), 0.5), [[-3, 7], [2, 2]]])
    runs = quick_learn(smooth, [(0.1, 1, "log"), (0, 1)], 10, runs=(X, smooth(X.T))).runs_
    assert len(np.unique(runs.X[22:], axis=0)) == 10
    assert np.all((runs.X[22:] >= [0.1, 0]) & (runs.X[22:] <= 1))


def test_given_runs_may_all_be_one_and_the_same(quick_learn):
    given = np.full((20, 2), 0.5), np.arange(20.0)
    assert len(np.unique(quick_learn(smooth, SQUARE, 6, runs=given).runs_.X, axis=0)) == 7


def test_a_constant_output_still_fills_the_space(quick_learn):
    with pytest.warns(SurrogateWarning, match="all 5 runs so far: the output = 4"):
        X = quick_learn(lambda x: 4.0, SQUARE, 40).runs_.X
    assert np.histogram2d(*X.T, bins=3, range=SQUARE)[0].min() >= 2


def test_the_tolerance_stops_early_and_holds_on_random_inputs():
    model = learn(smooth, SQUARE, 10_000, tolerance=0.01)
    X = np.random.default_rng(0).random((2000, 2))
    assert len(model.runs_) < 60
    assert np.sqrt(np.mean((model.predict(X) - smooth(X.T)) ** 2)) < 0.01 * smooth(X.T).std()


def test_a_tolerance_that_is_not_reached_is_reported(quick_learn):
    with pytest.warns(SurrogateWarning, match="budget ran out"):
        quick_learn(smooth, SQUARE, 18, tolerance=1e-12)


def test_the_seed_decides_the_runs(quick_learn):
    first, again, other = (quick_learn(smooth, SQUARE, 24, random_state=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.runs_.X, again.runs_.X)
    assert not np.isin(first.runs_.X, other.runs_.X).any()


def test_the_given_surrogate_lends_its_settings_and_stays_unfitted():
    template = Surrogate("combination", inner_product=np.array([1.0, 2.0]), n_jobs=1)
    model = learn(lambda x: x**2, SQUARE, 20, surrogate=template)
    modes = model.basis([0.5, 0.5])[1]
    np.testing.assert_allclose(modes.T * [1, 2] @ modes, np.eye(2), atol=1e-9)
    assert not hasattr(template, "fitted_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": 2.5}, "budget"),
        ({"tolerance": -1}, "tolerance"),
        ({"timeout": 0}, "timeout"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"surrogate": "krigging"}, "krigging"),
        ({"runs": np.zeros((5, 2))}, "pair"),
        ({"runs": (np.zeros((5, 3)), np.zeros(5))}, "row of 2"),
        ({"runs": (np.zeros((5, 2)), np.zeros(4))}, "5 rows"),
        ({"checkpoint": "no/such/folder/runs.h5"}, "no folder"),
    ],
)
def test_mistakes_are_refused_before_any_run(options, message):
    solver = Counted()
    with pytest.raises((ValueError, OSError), match=message):
        learn(solver, SQUARE, **{"budget": 10} | options)
    assert not solver.calls


def test_named_arrays_are_scaled_each_on_its_own(quick_learn):
    model = quick_learn(lambda x: {"u": np.full((5, 2), x[0]), "p": 30 * x[1]}, SQUARE, 18)
    assert model.runs_.fields == {"u": (5, 2), "p": ()}
    assert {q.name: q.shape for q in model.emulator.outputs.quantities} == model.runs_.fields
    np.testing.assert_allclose(model.predict([[0.4, 0.5]]), [[0.4] * 10 + [15]], 1e-4)

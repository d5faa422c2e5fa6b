import numpy as np
import pandas as pd
import pytest

BOUNDS = {"a": (0, 1), "b": (2, 3)}
A, B = np.array([0.1, 0.5, 0.8]), np.array([2.9, 2.2, 2.4])


def solver(x):
    return {"drag": x[0], "lift": x[1]}


@pytest.mark.parametrize("wrap", [dict, pd.Series])
@pytest.mark.parametrize(
    "Y", [{"lift": B, "drag": A}, pd.DataFrame({"mass": np.nan, "Lift": B, "drag": A}), np.c_[A, B]]
)
def test_outputs_follow_the_solver(quick_learn, wrap, Y):
    model = quick_learn(lambda x: wrap(solver(x)), wrap(BOUNDS), 3, runs=({"b": B, "a": A}, Y))
    assert model.emulator.outputs.names == ("drag", "lift")
    assert len(model.runs_.succeeded) == 6
    np.testing.assert_array_equal(model.runs_.Y, model.runs_.X)


def test_the_runs_of_a_study_with_its_inputs_in_another_order(quick_learn):
    earlier = quick_learn(lambda x: solver(x[::-1]), dict(reversed(BOUNDS.items())), 3).runs_
    runs = quick_learn(solver, BOUNDS, 3, runs=earlier).runs_
    np.testing.assert_array_equal(runs.Y, runs.X)
    with pytest.raises(ValueError, match="lack the input 'c'"):
        quick_learn(solver, {"a": (0, 1), "c": (2, 3)}, 3, runs=earlier)


@pytest.mark.parametrize("Y", [{"p": A, "U": np.c_[A, B]}, {"U_2": B, "p": A, "U_1": A}])
def test_arrays_are_matched_whole_or_by_column(quick_learn, Y):
    runs = quick_learn(lambda x: {"U": x, "p": x[0]}, BOUNDS, 3, runs=(np.c_[A, B], Y)).runs_
    assert len(runs.succeeded) == 6
    np.testing.assert_array_equal(runs.Y, runs.X[:, [0, 1, 0]])


def test_a_missing_output_stops_the_study_at_its_first_run(quick_learn):
    with pytest.raises(ValueError, match="lack the solver's output 'lift'") as caught:
        quick_learn(solver, BOUNDS, 20, runs=(np.c_[A, B], {"drag": A, "mass": B}))
    assert len(caught.value.runs.succeeded) == 1


def test_a_first_run_that_is_cut_short_fails_alone(quick_learn):
    sizes = iter([1, 2, 2])
    given = np.c_[A, B], {"U_1": A, "U_2": B}
    with pytest.warns(UserWarning, match="1 of 6 runs failed"):
        quick_learn(lambda x: {"U": x[: next(sizes)]}, BOUNDS, 3, runs=given)

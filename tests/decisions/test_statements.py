import numpy as np
import pytest
from scipy import stats

from surrogate import Match, Maximize, Minimize
from surrogate.decisions.minimize import non_dominated
from surrogate.encoding.outputs import OutputLayout, Quantity

LAYOUT = OutputLayout(
    (5,),
    False,
    None,
    (
        Quantity("mass", (), np.array([0])),
        Quantity("gain", (), np.array([1])),
        Quantity("T", (3,), np.arange(2, 5)),
    ),
    True,
)
ROWS = np.array(
    [[1, 1, 0, 9, 0], [2, 2, 0, 1, 0], [3, 5, 1, 1, 1], [0, 9, 0, np.nan, 0], [4, 4, 0, 0, 0.0]]
)


@pytest.mark.parametrize(
    ("goal", "best"),
    [
        (Minimize("mass"), [3]),
        (Minimize("mass", {"T": (None, 5)}), [1]),
        (Minimize(0, {"T": ([0.5, 0, 0], None)}), [2]),
        (Maximize("gain", {"T": (None, 0.5)}), [4]),
        (Minimize("mass", {"T": (None, 5)}, maximize=1), [1, 2]),
        (Minimize("mass", {"gain": (20, 30)}), []),
    ],
)
def test_the_best_rows_are_feasible_and_undominated(goal, best):
    assert goal.resolve(LAYOUT.columns_of).best(ROWS).tolist() == best


def test_the_front_is_that_of_the_definition():
    costs = np.random.default_rng(0).normal(size=(200, 3))
    beaten = (costs[:, None] < costs).all(axis=2).any(axis=0)
    assert sorted(non_dominated(costs)) == np.flatnonzero(~beaten).tolist()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: Minimize("weight"), "no output 'weight'"),
        (lambda: Minimize("T"), "has 3 values"),
        (lambda: Minimize([]), "no objective"),
        (lambda: Minimize(1.5), "name, or its number"),
        (lambda: Minimize("mass", maximize="mass"), "repeat"),
        (lambda: Minimize(0, {"T": 250}), r"Give \(low, high\)"),
        (lambda: Minimize(0, {"T": (3, 2)}), "low < high"),
        (lambda: Minimize(0, {"T": (None, np.nan)}), "low < high"),
        (lambda: Minimize(0, {"T": (None, [1, 2])}), "2 limits"),
        (lambda: Minimize(0, "T<=2"), "a dict by output"),
    ],
)
def test_a_wrong_problem_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        state().resolve(LAYOUT.columns_of)


def test_the_likelihood_is_normal_and_skips_gaps():
    match = Match({"T": [0.5, np.nan, 0.2], "mass": 2}, {"T": 0.1, "mass": 3})
    found = match.resolve(LAYOUT.columns_of, 5).log_likelihood(ROWS)
    expected = stats.norm(ROWS[:, [2, 4, 0]], [0.1, 0.1, 3]).logpdf([0.5, 0.2, 2]).sum(axis=1)
    np.testing.assert_allclose(found, expected)


def test_repeated_measurements_multiply_their_likelihoods():
    repeats = np.array([[1, 2, np.nan], [1.5, 2.5, 0], [0, np.nan, np.nan]])
    together = Match({"T": repeats}, 0.5).resolve(LAYOUT.columns_of, 5).log_likelihood(ROWS[:3])
    apart = sum(
        Match({"T": each}, 0.5).resolve(LAYOUT.columns_of, 5).log_likelihood(ROWS[:3])
        for each in repeats
    )
    np.testing.assert_allclose(np.diff(together), np.diff(apart))


@pytest.mark.parametrize(
    ("observed", "noise", "message"),
    [
        ([1, 2], 0.1, "has 5 real values"),
        ({"T": [1, 2, 3]}, 0, "not positive"),
        ({"T": [1, 2, 3]}, {"mass": 1}, "noise of 'T' is missing"),
        ({"T": [1, 2, 3]}, [1, 2], "2 values of noise"),
        ({"t": [1, 2, 3]}, 1, "no output 't'"),
        ({"mass": np.nan}, 1, "no number"),
        ({"mass": np.inf}, 1, "infinity"),
        ({"mass": "heavy"}, 1, "Give numbers"),
    ],
)
def test_wrong_measurements_are_refused(observed, noise, message):
    with pytest.raises(ValueError, match=message):
        Match(observed, noise).resolve(LAYOUT.columns_of, 5)

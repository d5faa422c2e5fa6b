"""Runs chosen by the error indicator, for a boundary layer whose width is an input."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse.linalg import spsolve

from surrogate import Galerkin, Greedy, create, learn, suggest
from surrogate.reduction.newton import NoSolutionError

SIZE = 300
K, C = (
    sparse.diags_array(row, offsets=[-1, 0, 1], shape=(SIZE, SIZE)).tocsr()
    for row in ([-1.0 * SIZE, 2 * SIZE, -SIZE], [-0.5, 0, 0.5])
)
F, BOUNDS = np.full(SIZE, 1 / SIZE), [(0.005, 1)]
BASIS = create("ppca", rank=20, coordinates=None)
X = np.array([[0.1], [0.3], [0.6], [0.9]])


def solve(x):
    return spsolve(x[0] * K + C, F)


def reduce(model):
    return Galerkin(model, ([K, C], lambda x: (x[0], 1)), F)


def suggested(indicator, count=1, bounds=BOUNDS, **options):
    goal = Greedy(lambda model: None, lambda _, x: indicator(x[0]))
    return np.ravel(suggest(X, X**2, bounds, count, goal=goal, **options))


@pytest.mark.parametrize("surrogate", [BASIS, "auto"], ids=["ppca", "auto"])
def test_greedy_runs_beat_even_ones_in_the_worst_case(surrogate):
    def worst(model):
        reduced = reduce(model)
        inputs = np.geomspace(*BOUNDS[0], 20)[:, None]
        return max(np.linalg.norm(reduced.solve(x).field - solve(x)) for x in inputs)

    greedy = learn(solve, BOUNDS, 8, goal=Greedy(reduce, candidates=64), surrogate=surrogate)
    assert worst(greedy) < worst(learn(solve, BOUNDS, 8, surrogate=BASIS)) / 10
    assert greedy.runs_.X.min() == BOUNDS[0][0]


def test_the_run_is_where_the_norm_of_the_indicator_is_largest():
    assert suggested(lambda x: [0, np.exp(-abs(x - 0.45))]) == pytest.approx(0.45, abs=0.01)


def test_a_batch_spreads_out():
    assert np.diff(np.sort(suggested(lambda x: 2 - abs(x - 0.45), count=3))).min() > 0.05


def test_inputs_with_no_reduced_solution_come_first():
    def indicator(x):
        if 0.7 < x < 0.8:
            raise NoSolutionError
        return 1 / x

    assert suggested(indicator) == pytest.approx(0.75, abs=0.01)


def test_the_indicator_sees_only_designs_that_meet_the_condition():
    chosen = suggested(lambda x: 1 / int(x < 0.95) * x, condition="x1 < 0.95")
    assert chosen == pytest.approx(0.95, abs=0.01)


def test_the_tails_of_a_distribution_are_not_sought():
    assert 0.7 < suggested(lambda x: x, bounds=[stats.norm(0.5, 0.1)]) < 0.9


def test_it_does_not_spend_the_budget_where_the_solver_fails():
    def failing(x):
        return solve(x) if x[0] > 0.03 else 1 / 0

    with pytest.warns(UserWarning, match="runs failed"):
        model = learn(failing, BOUNDS, 12, goal=Greedy(reduce, candidates=64), surrogate=BASIS)
    assert len(model.runs_.failed) <= 4


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="Greedy takes functions"):
        Greedy(object())
    with pytest.raises(ValueError, match="candidates=0"):
        Greedy(reduce, candidates=0)

import numpy as np
import pytest

from surrogate import SurrogateWarning, create, learn
from surrogate.learning import SolverError, read_runs

QUICK = create("gaussian_process", smoothness=4.5, warp=False, rotate=False, detail=False)
BOUNDS = {"a": (0, 1), "b": (1, 10, "log")}


def pair(x):
    a, b = x
    return np.sin(4 * a) * np.log(b), np.array([4 * np.cos(4 * a) * np.log(b), np.sin(4 * a) / b])


def dicts(x):
    f, slopes = pair(x)
    return {"f": f, "mass": x.sum()}, {"f": slopes} if x[0] > 0.2 else None


def named(x):
    f, slopes = pair(x)
    return {"df/db": slopes[1], "f": f, "df/da": slopes[0]}


@pytest.mark.parametrize(("solver", "names"), [(pair, ()), (dicts, ()), (named, "df/*")])
def test_a_solver_may_return_them(solver, names, tmp_path):
    model = learn(solver, BOUNDS, 8, tmp_path / "study.h5", gradients=names, surrogate=QUICK)
    X = model.runs_.X[model.runs_.X[:, 0] > 0.2]
    expected = [pair(x)[1] for x in X]
    np.testing.assert_allclose(model.gradient(X).reshape(len(X), -1)[:, :2], expected, atol=0.1)

    resumed = learn(solver, BOUNDS, 8, tmp_path / "study.h5", gradients=names, surrogate=QUICK)
    np.testing.assert_array_equal(resumed.predict(X / 2 + 0.5), model.predict(X / 2 + 0.5))
    assert len(read_runs(tmp_path / "study.h5")) == 8


def test_a_pair_of_numbers_is_two_outputs():
    with pytest.warns(SurrogateWarning, match="No run gave gradients"):
        model = learn(lambda x: (x[0], x[1]), BOUNDS, 4, gradients=True, surrogate=QUICK)
    assert model.runs_.Y.shape == (4, 2) and model.runs_.gradients is None


def test_a_wrong_shape_is_named():
    with pytest.raises(SolverError, match=r"gradients of shape \(3,\), and not \(2,\)"):
        learn(lambda x: (1.0, np.ones(3)), BOUNDS, 8)

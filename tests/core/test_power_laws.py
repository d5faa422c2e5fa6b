"""Inputs that only scale a field on changing meshes are divided out."""

import numpy as np
import pytest

from surrogate import Surrogate, load

RNG = np.random.default_rng(0)
X = RNG.uniform([-1, 2, -3, 5], [1, 3, -2, 6], (30, 4))  # a shape, a thickness, a load, and junk
MESHES = [RNG.random((10 + run % 3, 2)) for run in range(len(X))]
NODES, NEW = RNG.uniform(0.2, 0.8, (7, 2)), np.array([[0.3, 9, 2, 20], [0.6, 0.5, 0, 5]])


def stress(x, p):
    return x[2] / x[1] ** 2 * np.stack([2 + x[0] * p[:, 0], p[:, 1] - x[0]], axis=1)


def fitted(field):
    values = [field(x, p) for x, p in zip(X, MESHES, strict=True)]
    return Surrogate("combination", n_jobs=1).fit(X, values, points=MESHES)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted(stress).save(path := tmp_path_factory.mktemp("law") / "model.h5")
    return load(path)


def test_the_law_holds_far_from_the_runs(model):
    assert "x2^-2 x3^1 x4^0" in model.summary()
    expected = [stress(x, NODES) for x in NEW]
    np.testing.assert_allclose(model.predict(NEW, points=NODES), expected, atol=1e-4)


def test_gradients_match_differences(model):
    steps = 1e-6 * np.eye(4)
    rises = [
        model.predict(NEW + s, points=NODES) - model.predict(NEW - s, points=NODES) for s in steps
    ]
    expected = np.stack(rises, axis=-1) / 2e-6
    np.testing.assert_allclose(model.gradient(NEW, points=NODES), expected, atol=1e-5)


def test_a_law_that_is_only_near_is_not_imposed():
    def bent(x, p):
        return (x[1] + 0.1 * p[:, 0]) * (2 + x[0] * p[:, 1])

    near = fitted(bent)
    assert "x2^" not in near.summary()
    np.testing.assert_allclose(near.predict(X[:1], points=NODES)[0], bent(X[0], NODES), rtol=2e-3)

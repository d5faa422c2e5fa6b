import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import surrogate


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("shape", [(30, 6), (6, 30)])
def test_principal_axes_are_the_right_singular_vectors(shape):
    rows = normal(shape[0], 4) @ normal(4, shape[1], seed=1)
    values, axes = surrogate.principal_axes(rows)
    _, sizes, directions = np.linalg.svd(rows)
    np.testing.assert_allclose(values, sizes[:4] ** 2)
    np.testing.assert_allclose(np.abs(directions[:4] @ axes), np.eye(4), atol=1e-10)
    assert (axes.max(axis=0) > -axes.min(axis=0)).all()


def test_a_singular_matrix_has_a_root_and_a_factor():
    gram = normal(8, 3) @ normal(8, 3).T
    before, root, factor = gram.copy(), surrogate.gram_root(gram), surrogate.cholesky(gram)
    np.testing.assert_allclose(root @ root.T, before, atol=1e-12)
    np.testing.assert_allclose(factor @ factor.T, before, atol=1e-10)
    assert not np.triu(factor, 1).any()
    np.testing.assert_array_equal(gram, before)


def test_jitter_grows_only_as_far_as_needed():
    factor = surrogate.cholesky(np.array([[1, 1 + 1e-9], [1 + 1e-9, 1]]))
    assert factor[0, 0] ** 2 - 1 == pytest.approx(1e-8, rel=1e-3)
    with pytest.raises(np.linalg.LinAlgError, match="no Cholesky factor"):
        surrogate.cholesky(-np.eye(2))


def test_leave_one_out_equals_refitting():
    x, y = normal(12, 3), normal(12, 2, seed=1)
    hat = x @ np.linalg.pinv(x)
    others = ~np.eye(12, dtype=bool)
    refitted = [y[i] - x[i] @ np.linalg.lstsq(x[o], y[o])[0] for i, o in enumerate(others)]
    np.testing.assert_allclose(surrogate.leave_one_out(y - hat @ y, hat.diagonal()), refitted)
    assert surrogate.leave_one_out(np.zeros(1), np.ones(1)) == 0


@pytest.mark.parametrize("inputs", [3, 20])
def test_local_jacobians_are_ridge_regressions(inputs):
    x, y, weights = normal(4, 10, inputs), normal(4, 10, 2, seed=1), np.exp(normal(4, 10))
    expected = []
    for u, v, w in zip(x, y, weights, strict=True):
        penalty = 0.3 * np.cov(u.T, aweights=w, bias=True).diagonal().mean()
        expected.append(Ridge(penalty).fit(u, v, w / w.sum()).coef_)
    jacobians = surrogate.local_jacobians(x, y, weights, 0.3)
    np.testing.assert_allclose(jacobians, expected)
    np.testing.assert_allclose(surrogate.jacobian_gram(jacobians), sum(j.T @ j for j in expected))


@pytest.mark.parametrize("precision", [0, 2])
@pytest.mark.parametrize("start", [0, -500])
def test_the_logistic_mode_is_scikit_learns(precision, start):
    x, weights = normal(60, 3), np.exp(normal(60, seed=1))
    labels = x[:, 0] + normal(60, seed=2) > 0
    oracle = LogisticRegression(C=1 / (precision or 1e-12), fit_intercept=False, tol=1e-10)
    mode = surrogate.logistic_mode(
        x.T, 1.0 * labels, weights, np.full(3, precision), np.full(3, start), 1e-14
    )
    np.testing.assert_allclose(mode.coefficients, oracle.fit(x, labels, weights).coef_[0], 1e-5)
    p = oracle.predict_proba(x)[:, 1]
    hessian = (x.T * weights * p * (1 - p)) @ x + precision * np.eye(3)
    np.testing.assert_allclose(mode.factor @ mode.factor.T, hessian, 1e-4)


@pytest.mark.parametrize("columns", [0, 5, 112, 301])
@pytest.mark.parametrize("shape", [(68, 68), (2, 68, 60), (0, 9), (200, 200)])
def test_a_product_in_slabs_is_the_product(shape, columns):
    a, b = normal(*shape), normal(*shape[:-2], columns, shape[-1], seed=1).mT
    np.testing.assert_allclose(surrogate.serial_product(a, b), a @ b, atol=1e-12)

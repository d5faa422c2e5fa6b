"""A model that holds others hands on their densities and subspaces."""

import re

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from surrogate import Context, ModelAverage, Samples, Surrogate, create
from surrogate.checks.wrappers import lost_methods
from surrogate.emulator.narrowing import Narrowed
from surrogate_plugins.blend import _least_on_simplex

X = np.random.default_rng(0).random((40, 2))
Y = np.sin(np.outer(1 + X[:, 0], np.linspace(0, 3, 8))) * (1 + X[:, 1:])
ROWS = Samples.of(X, Y - Y.mean(axis=0))


@pytest.fixture(scope="module")
def patches():
    return tuple(create("ppca", rank=rank).fit(ROWS, Context()).model for rank in (2, 3))


def average(members, weights):
    return ModelAverage(members, np.array(weights), np.ones(len(members)), "average", "", 0)


def test_a_blend_of_one_patch_has_its_basis():
    patch = create("ppca", rank=2)
    alone, blended = (Surrogate(m).fit(X, Y) for m in (patch, create("blend", models=[patch])))
    np.testing.assert_allclose(blended.basis(X[0])[1], alone.basis(X[0])[1])


def test_an_average_of_nested_patches_has_the_larger_basis(patches):
    (subspace,) = average(patches, [[0.3], [0.7]]).subspaces()
    np.testing.assert_allclose(np.abs(subspace.modes.T @ patches[1].modes), np.eye(3), atol=1e-9)


def test_an_average_with_weights_by_output_predicts_in_its_subspace(patches):
    model = average(patches, [np.linspace(0, 1, 8), np.linspace(1, 0, 8)])
    (subspace,) = model.subspaces()
    offsets = model.predict(X) - subspace.mean
    assert subspace.modes.shape[1] < 8
    np.testing.assert_allclose(offsets @ subspace.modes @ subspace.modes.T, offsets, atol=1e-10)


def test_an_average_of_gaussians_is_a_gaussian_about_the_average(patches):
    model = average(tuple(patch.coordinates for patch in patches[:1] * 2), [[0.3], [0.7]])
    y = ROWS.y[:, :2]
    expected = stats.norm(model.predict(X), 0.5).logpdf(y).sum(axis=1)
    np.testing.assert_allclose(model.log_density(X, y, 0.25), expected)


def test_a_narrowed_patch_has_the_same_density(patches):
    patch = patches[0]
    turn = np.linalg.svd(np.column_stack([patch.mean, patch.modes])).U
    narrowed = Narrowed(patch, turn[:, :3], 5)
    expected = patch.log_density(X, ROWS.y, 1.0)
    np.testing.assert_allclose(narrowed.log_density(X, ROWS.y @ turn, 1.0), expected)
    assert lost_methods(narrowed, X) == []


def test_the_density_of_a_warped_output_is_skewed_and_integrates_to_one():
    rng = np.random.default_rng(0)
    x = rng.random((60, 6))
    y = np.exp(np.sin(2 * x).sum(axis=1))
    rows = Samples.of(x, (y - y.mean()) / y.std())
    model = create("warped", inputs=False, outputs=True).fit(rows, Context()).model
    grid = np.linspace(-10, 20, 6001)
    density = np.exp(model.log_density(np.tile(x[0], (len(grid), 1)), grid[:, None], 0.1))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-4)
    assert integrate.trapezoid(density * grid, grid) > model.predict(x[:1])[0, 0] + 1e-3
    assert lost_methods(model, x) == []


def test_in_a_blend_warped_borrows_the_warps_of_a_process(monkeypatch):
    monkeypatch.delattr(type(create("gaussian_process")), "learn_warps")
    x = np.random.default_rng(0).random((150, 3))
    y = np.log(x + 0.01).prod(axis=1)
    models = ["combination", "gaussian_process", create("warped", borrow=True)]
    heading = create("blend", models=models).fit(Samples.of(x, y), Context()).model.describe("abc")
    plain, _, warped = map(float, re.findall(r"\((\S+)% error", heading["lines"][0]))
    assert warped < plain / 2


def test_the_weights_of_a_blend_are_those_of_constrained_least_squares():
    rng = np.random.default_rng(0)
    for _ in range(200):
        residuals = rng.normal(size=(50, 4)) * rng.uniform(0.2, 2, 4) + rng.normal(size=(50, 1))
        weights = _least_on_simplex(residuals.T @ residuals, np.ones(4, bool))
        best = optimize.nnls(np.vstack([residuals, np.ones(4)]), np.eye(51)[-1])[0]
        np.testing.assert_allclose(weights, best / best.sum(), atol=1e-9)

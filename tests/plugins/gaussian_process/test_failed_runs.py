"""Runs that did not converge, and are wrong by amounts that other runs could have."""

import numpy as np
import pytest

from surrogate import Context, Samples, Surrogate, SurrogateWarning, create

NEW = np.random.default_rng(9).uniform(0.05, 0.95, (1000, 4))


def law(x):
    return np.prod((0.5 + x) ** np.array([2, -1, 1.5, -2]), axis=1)


def spoiled(seed, failures):
    rng = np.random.default_rng(seed)
    x = rng.random((120, 4))
    y = law(x)
    y[:failures] += y.std() * np.resize([-2.5, 1.5, -1, 3, 0.6], failures)
    return x, y


def error(model):
    return np.sqrt(np.mean((model.predict(NEW) - law(NEW)) ** 2))


@pytest.mark.parametrize("seed", range(3))
def test_they_cost_little_although_they_forbid_a_logarithm(seed):
    x, y = spoiled(seed, 5)
    assert y.min() < 0
    with pytest.warns(SurrogateWarning, match=r"\(0, 1, 2, 3, 4,.*median held-out error is 0.0"):
        model = Surrogate().fit(x, y)
    assert error(model) < 1e-3 * law(NEW).std()


def test_they_count_in_the_stated_error_since_a_narrow_ridge_looks_alike():
    def ridge(x):
        return x.sum(axis=1) + 3 * (np.abs(x[:, 2] - 0.5) < 0.012)

    x = np.random.default_rng(0).random((200, 4))
    model = Surrogate().fit(x, ridge(x))
    assert model.rmse_ > np.std(model.predict(NEW) - ridge(NEW)) / 3


def test_their_residuals_are_their_faults():
    x, y = spoiled(0, 5)
    fit = create("gaussian_process", logarithms=True).fit(Samples.of(x, y), Context())
    np.testing.assert_allclose(fit.residuals[:5, 0], (y - law(x))[:5], rtol=0.02)

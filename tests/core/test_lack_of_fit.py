"""The share of an error that is not noise, and the work that it spares."""

import numpy as np
import pytest

from surrogate import Fit, Samples, Surrogate, reducible_share

RNG = np.random.default_rng(0)
X, NOISE = RNG.random((40_000, 4)), RNG.standard_normal(40_000)


def share(residuals, rows=None, parameters=0):
    samples = Samples.of(X[:rows], residuals[:rows])
    return reducible_share(Fit(None, samples.y, effective_parameters=parameters), samples)


@pytest.mark.parametrize("sizes", [1, 0.1 + X[:, 0] ** 4])
def test_noise_leaves_only_the_scatter_of_the_parameters(sizes):
    assert share(sizes * NOISE, parameters=40) == pytest.approx(1e-3)


@pytest.mark.parametrize("true", [0.02, 0.5])
def test_a_smooth_rest_is_found_at_about_its_share(true):
    wave = np.sqrt(2 * true) * np.sin(2 * np.pi * X[:, 0])
    assert true / 2 < share(wave + np.sqrt(1 - true) * NOISE) < 1.1 * true


def test_a_rest_in_one_quiet_output_counts():
    assert share(np.column_stack([NOISE, 1e-6 * np.sin(6 * X[:, 1])])) > 0.5


def test_rows_of_little_weight_hide_nothing():
    is_rough = np.arange(len(X)) % 2 == 0
    residuals = (np.sin(6 * X[:, 0]) + np.where(is_rough, 100, 0.1) * NOISE)[:, None]
    samples = Samples.of(X, residuals, np.where(is_rough, 1e-6, 1))
    assert reducible_share(Fit(None, residuals), samples) > 0.3


def test_few_rows_cannot_tell():
    assert share(NOISE, rows=5000) == 1


def test_the_default_stops_at_the_noise_but_not_before_a_small_bump():
    plane, is_inside = X @ [1, 2, 3, 4], np.linalg.norm(X - 0.5, axis=1) < 0.17
    assert "gaussian process passed over" in Surrogate().fit(X, plane + 0.1 * NOISE).summary()
    bump = Surrogate().fit(X, plane + is_inside + 0.1 * NOISE).predict([[0.5] * 4]) - 5
    assert bump > 0.5

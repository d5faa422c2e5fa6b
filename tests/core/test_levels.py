"""Factorial designs, whose held-out rows say nothing of the gaps between their levels."""

import itertools

import numpy as np
import pytest
from surrogate.validation.levels import few_levels, gap_error

from surrogate import Surrogate


def additive(x):
    return np.sin(3 * x[:, 0]) + x[:, 1] ** 2


def factorial(levels):
    return np.array(list(itertools.product(np.linspace(0, 1, levels), repeat=3)))


@pytest.mark.parametrize("levels", [3, 4, 5])
def test_intervals_hold_between_the_levels_and_stay_narrow_on_them(levels):
    x, new = factorial(levels), np.random.default_rng(0).random((300, 3))
    model = Surrogate().fit(x, additive(x))
    low, high = model.predict_interval(new)
    assert np.mean((low <= additive(new)) & (additive(new) <= high)) > 0.85
    assert np.median(high - low) < additive(new).std()
    assert np.ptp(model.predict_interval(x), axis=0).max() < 1e-5
    assert "few tested values of x1, x2, x3" in model.summary()


def test_few_runs_are_no_levels_even_when_repeated():
    assert few_levels(np.repeat(np.random.default_rng(0).random((6, 2)), 5, axis=0)) == {}


def test_the_gap_error_is_the_remainder_of_the_interpolation():
    x, levels = np.array([[0.4], [1.9]]), np.arange(3.0)
    np.testing.assert_allclose(gap_error(np.square, x, 0, levels), [[0.4 * 0.6], [0.9 * 0.1]])
    np.testing.assert_allclose(gap_error(lambda t: t**3, x, 0, np.arange(6.0)), 0, atol=1e-12)


def test_the_report_warns_of_the_gaps():
    from surrogate.plots import Study
    from surrogate.report.verdict import cautions

    x = factorial(3)
    study = Study(Surrogate("combination").fit(x, additive(x)))
    assert any("few tested values of x1, x2, x3" in line for line in cautions(study))

import numpy as np
import pytest
from scipy import stats

from surrogate.learning.bounds import Bounds

LEVELS = np.linspace(0.01, 0.99, 7)


@pytest.mark.parametrize(
    ("entry", "oracle"),
    [
        ((-2, 6), stats.uniform(-2, 8)),
        ((1e-6, 1e3, "log"), stats.loguniform(1e-6, 1e3)),
        (stats.lognorm(0.5), stats.lognorm(0.5)),
        (stats.Normal(mu=3, sigma=2), stats.norm(3, 2)),
    ],
)
def test_the_unit_cube_holds_quantiles(entry, oracle):
    bounds = Bounds.of([entry])
    values = bounds.from_unit(LEVELS[:, None])
    np.testing.assert_allclose(values[:, 0], oracle.ppf(LEVELS), rtol=5e-3)
    np.testing.assert_allclose(bounds.to_unit(values)[:, 0], LEVELS)


def test_the_corners_are_finite_and_within_bounds():
    low, high = Bounds.of([(0.1, 0.3), (3e-7, 0.7, "log"), stats.norm()]).quantiles()[[0, -1]]
    assert np.all(low >= [0.1, 3e-7, -4])
    assert np.all(high <= [0.3, 0.7, 4])


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ([], "Give a list"),
        (3, "Give a list"),
        ((0, 1), "for each input"),
        ([(1, 0)], "the lower first"),
        ([(1, 1)], "the lower first"),
        ([(0, np.inf)], "finite"),
        ({"E": (0, np.nan)}, "input 'E'"),
        ([(0, 1, "log")], "must be positive"),
        ([(1, 2, "ln")], "'log'"),
        (np.array([[0, 0, 0], [1, 1, 1]]), "one row for each input"),
        ([[0, 1, 2], [1, 3, 5]], "one row for each input"),
        ([(0, 1, 0.1)], "a set of values"),
        ([(0.5, 4, "int")], "whole bounds"),
        ([[1, 2, 2]], "distinct"),
        ([{1, "steel"}], "all labels"),
        ([set()], "distinct"),
        ([["304", "316"]], "a set such as"),
        ([(0, 1), np.nan], "finite"),
        ([stats.norm(0, -1)], "invalid"),
    ],
)
def test_bad_bounds_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        Bounds.of(bounds)

"""Intervals, densities and probabilities at floors, gaps, angles and unseen categories."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from surrogate import Surrogate
from surrogate.analysis.comparison import Comparison
from surrogate.analysis.scores import Score
from surrogate.core.errors import UntestedWarning

X = np.random.default_rng(0).random((60, 2))


def fit(x, y, **settings):
    return Surrogate(n_jobs=1, **settings).fit(x, y)


def test_named_limits_are_matched_by_name():
    outputs = fit(X, pd.DataFrame({"a": X[:, 0], "b": 100 * X[:, 1]})).propagate({})
    limits = {"b": 90, "a": 0.5}
    for given in (limits, pd.Series(limits), pd.DataFrame([limits])):
        np.testing.assert_allclose(outputs.exceedance(given), [0.5, 0.1], atol=0.02)
    with pytest.raises(ValueError, match="lacks"):
        outputs.exceedance({"a": 0.5})


def test_one_named_limit_serves_a_whole_field():
    outputs = fit(X, {"a": X[:, 0], "f": np.outer(X[:, 1], [1, 2, 4])}).propagate({})
    chances = outputs.exceedance({"f": 0.5, "a": 0.9})
    np.testing.assert_allclose(chances, [0.1, 0.5, 0.75, 0.875], atol=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_small_chance_of_leaving_a_floor_or_a_cap(sign):
    model = fit(X, sign * np.maximum(X.sum(axis=1) - 1.2, 0))
    outputs = model.propagate([stats.norm(0.3, 0.09)] * 2)
    above = outputs.exceedance(0 if sign > 0 else -1e-12)
    truth = stats.norm.sf(1.2, 0.6, 0.09 * np.sqrt(2))
    assert truth / 2 < (above if sign > 0 else 1 - above) < 2 * truth


@pytest.mark.filterwarnings("ignore::surrogate.core.errors.RowsWarning")
@pytest.mark.parametrize(("level", "alone"), [("c", True), ("b", False)])
def test_a_level_without_usable_runs_is_untested(level, alone, tmp_path):
    runs = pd.DataFrame({"x": X[:, 0], "c": list("abc") * 20})
    y = np.where(runs.c == level, np.nan, 10 * runs.x**2 + 50 * (runs.c == "a"))
    with pytest.warns(UntestedWarning, match=f"no usable run with c={level}"):
        model = fit(runs, {"y": y} if alone else {"y": y, "whole": X[:, 0]})
    model.save(tmp_path / "model.h5")
    emulator = type(model.emulator).load(tmp_path / "model.h5")
    low, high = emulator.predict_interval({"x": [0.5, 0.5], "c": [level, "a"]})
    widths = (high - low).ravel("F")
    assert widths[0] > 50
    assert np.all(widths[1:] < 1)


def test_the_density_of_partial_and_impossible_rows():
    y = {"a": X[:, 0], "f": np.outer(X[:, 1], np.arange(1, 41))}
    model = fit(X, y, limits={"a": (0, 1)})
    rows = {name: values[:4].copy() for name, values in y.items()}
    rows["f"][1, 3], rows["f"][2], rows["a"][3] = np.nan, np.nan, 1.001
    whole, partial, missing, beyond = model.log_density(X[:4], rows)
    assert np.isfinite([whole, missing]).all()
    assert np.isnan(partial)
    assert beyond == -np.inf


@pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
def test_two_runs_do_not_bound_sobol_indices():
    bounds = fit(X[:2], X[:2, 0]).sobol().total_interval
    np.testing.assert_allclose(bounds, [[0, 0], [1, 1]], atol=1e-12)


@pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
def test_a_scarce_quantity_alone_has_no_intervals():
    model = fit(X, {"a": X[:, 0], "b": np.where(np.arange(60) < 6, X[:, 1], np.nan)})
    low, high = model.propagate({}).exceedance_interval(0.5)
    assert 0.45 < low[0] < high[0] < 0.55
    assert np.isnan([low[1], high[1]]).all()
    score = Score(model.emulator.outputs.quantities[1], 0.9)
    score.add(Comparison.tested(model.emulator, X, X))
    assert np.isnan(score.share_covered)


def test_angles_are_summarised_on_the_circle():
    def direction(x):
        return (300 + 120 * x[:, 0] + 20 * x[:, 1] ** 2) % 360

    model = fit(X, direction(X))
    outputs = model.propagate([stats.norm(0.46, 0.02), 0.5])
    assert outputs.mean == pytest.approx(0.2, abs=0.1)
    assert outputs.spread == pytest.approx(2.4, abs=0.1)
    np.testing.assert_allclose(outputs.quantiles([0.05, 0.95]), [356.25, 4.15], atol=0.2)
    turned = direction(X) - 360
    assert model.score(X, turned) > 0.999
    np.testing.assert_array_equal(turned, direction(X) - 360)


@pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
def test_a_gap_keeps_the_correlation_of_draws():
    y = X + np.random.default_rng(1).normal(0, 0.1, (60, 1))
    y[3, 1] = np.nan
    draws = fit(X, y).sample([[0.5, 0.5]], 600)[:, 0]
    assert np.corrcoef(draws.T)[0, 1] > 0.8

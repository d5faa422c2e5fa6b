"""The numbers behind the report, against the public methods and closed forms."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.stats import qmc

from surrogate import Surrogate
from surrogate.analysis import quantities
from surrogate.analysis.comparison import Comparison
from surrogate.analysis.highlights import least_accurate
from surrogate.analysis.scores import Score
from surrogate.analysis.study import Study

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::surrogate.SurrogateWarning"
)
LINE = np.linspace(0, 1, 30)


def inputs(rows, seed=0):
    return np.random.default_rng(seed).random((rows, 2))


def unlike(X):
    """A capped number, and a spectrum that spans decades and has a masked place."""
    a, b = X.T
    spectrum = np.exp(np.outer(8 * a, LINE) + 3 * b[:, None])
    spectrum[:, 4] = np.nan
    return {"yield": np.minimum(1.5 * a + 0.2 * np.sin(9 * b), 1), "spectrum": spectrum}


@pytest.fixture(scope="module")
def model():
    model = Surrogate(n_jobs=1).fit(inputs(50), unlike(inputs(50)))
    assert not any(each.decoder.is_linear for each in model.emulator.submodels)
    return model


def test_the_analysis_needs_no_matplotlib():
    script = "import sys, surrogate.analysis.study; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_scores_in_chunks_and_the_study_agree_with_numpy_where_values_are_missing(model):
    X = inputs(60, seed=1)
    Y = np.column_stack(list(unlike(X).values()))
    Y[:25, 0] = Y[20:30, 20:] = Y[40] = np.nan
    Y[50, 9] *= 1000
    predicted, (low, high) = model.predict(X), model.predict_interval(X, 0.9)
    study = Study(model, test=(X, Y))
    scores = [Score(quantity, 0.9) for quantity in study.quantities]
    for rows in np.split(np.arange(60), 3):
        for score in scores:
            score.add(Comparison.tested(model.emulator, X[rows], Y[rows], rows))

    for score in scores:
        true, mine = Y[:, score.quantity.columns], score.quantity.columns
        errors, known = np.abs(predicted[:, mine] - true), ~np.isnan(true)
        rmse = np.sqrt(np.nanmean(errors**2))
        assert [score.rmse, study.runs.rmse(score.quantity)] == pytest.approx([rmse, rmse])
        assert score.worst == pytest.approx((np.nanmax(errors), np.nanargmax(errors) // len(mine)))
        inside = (low[:, mine] <= true) & (true <= high[:, mine])
        assert score.share_covered == pytest.approx(inside[known].mean())
    peaks = [np.delete(np.where(known, y[:, 1:], 0).max(axis=1), 40) for y in (Y, predicted)]
    assert scores[1].peak_error == pytest.approx(np.sqrt(np.mean(np.subtract(*peaks) ** 2)))
    capped = next(group for group in study.coverages if group.label == "yield")
    assert (capped.share, capped.runs) == pytest.approx((scores[0].share_covered, 34))
    assert (
        40 not in least_accurate(study.runs, 60)
        and study.miss(50, study.quantity(1)).name == "spectrum[8]"
    )


def test_a_slow_fields_coverage_is_estimated_from_a_sample(monkeypatch):
    def field(X):
        return np.sin(9 * X[:, :1, None] * np.linspace(0, 1, 600).reshape(300, 2)) + X[:, 1:, None]

    model = Surrogate("ppca", n_jobs=1).fit(inputs(40), {"U": field(inputs(40))})
    emulator, X = model.derive(size="magnitude(U)").emulator, inputs(4, seed=1)
    true, (low, high) = (
        np.linalg.norm(field(X), axis=2),
        model.predict_interval(X, 0.5, output="size"),
    )
    monkeypatch.setattr("surrogate.analysis.scores.CHECKED_VALUES", 100)
    score = Score(emulator.outputs.quantities[1], 0.5)
    score.add(Comparison.tested(emulator, X, {"U": field(X)}))
    assert score.checked == true.size
    assert score.share_covered == pytest.approx(np.mean((low <= true) & (true <= high)), abs=0.06)


def test_held_out_runs_carry_their_own_true_values(model):
    runs = (study := Study(model)).held_out
    true, predicted = runs.values(slice(None))
    expected = np.column_stack(list(unlike(inputs(50)[runs.numbers]).values()))
    np.testing.assert_allclose(true, expected, rtol=1e-3)
    assert np.nanmax(predicted[:, 0]) == 1
    fields = study.telling_fields(study.quantity("spectrum"))
    order = np.nansum((true - predicted)[:, 1:] ** 2, axis=1).argsort()
    worst = np.nanmax(np.abs(true - predicted)[:, 1:], axis=1).argmax()
    for field, run in ((fields["typical"], order[24]), (fields["worst"], worst)):
        assert field.number == runs.numbers[run]
        expected = true[run, 1:], predicted[run, 1:]
        np.testing.assert_allclose([field.true, field.predicted], expected, rtol=1e-9)


def test_sobol_indices_of_a_sample_of_columns_are_those_of_all(model, monkeypatch):
    X = inputs(50).min(axis=0) + np.ptp(inputs(50), axis=0) * qmc.Sobol(4, rng=0).random(
        4096
    ).reshape(-1, 2, 2)
    fields = [unlike(x)["spectrum"] for x in (X[:, 0], np.c_[X[:, 1, 0], X[:, 0, 1]])]
    expected = (
        np.nansum((fields[0] - fields[1]) ** 2)
        / 2
        / np.nansum((fields[0] - fields[0].mean(0)) ** 2)
    )
    for count in (1000, 10):
        monkeypatch.setattr(quantities, "SAMPLED_COLUMNS", count)
        study = Study(model)
        shares = study.sensitivity(study.quantity("spectrum"))
        assert shares.total[shares.inputs == 0] == pytest.approx(expected, abs=0.03)
        assert (shares.total_interval[0] <= shares.total).all()
        assert (shares.total <= shares.total_interval[1]).all()


def test_principal_components_are_those_of_the_users_values(model):
    study, Y = Study(model), np.delete(unlike(inputs(50))["spectrum"], 4, axis=1)
    _, sizes, axes = np.linalg.svd(Y - Y.mean(axis=0), full_matrices=False)
    found = study.components(study.quantity("spectrum"))
    np.testing.assert_allclose(found.shares, (sizes**2 / np.sum(sizes**2))[:3], rtol=1e-3)
    np.testing.assert_allclose(np.delete(found.shapes[0], 4), axes[0] / axes[0, -1], atol=1e-3)
    assert np.isnan(found.shapes[:, 4]).all()


def test_an_angle_is_compared_and_averaged_across_its_cut():
    def angle(X):
        return (200 + 500 * X[:, 0] + 20 * X[:, 1]) % 360

    model, X = Surrogate(n_jobs=1).fit(inputs(80), angle(inputs(80))), np.array([[0.3, 0.49]])
    study = Study(model, test=(X, [0.3]))  # the prediction is 359.8
    assert study.runs.rmse(study.quantity(0)) == pytest.approx(0.5, abs=0.01)
    for number, slope in enumerate([500, 20]):
        values, curves = study.effects(number, study.quantity(0))
        np.testing.assert_allclose(
            np.diff(curves.mean(axis=1)[:, 0]) / np.diff(values), slope, 0.01
        )


def test_a_wide_field_is_never_decoded_whole_and_its_hot_spot_is_seen():
    X, size = inputs(100), 100_000
    Y = np.outer(X[:, 0], np.ones(size, np.float32))
    Y[:, 777] = np.sqrt(3 * size) * X[:, 1]
    model = Surrogate("ppca", groups=np.zeros(size), n_jobs=1).fit(X, Y)
    tracemalloc.start()
    study = Study(model)
    field = study.quantity(0)
    shares, components = study.sensitivity(field), study.components(field)
    assert study.coverages and len(least_accurate(study.runs, 3)) == 3
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * Y.size / 2
    np.testing.assert_allclose(shares.total, [0.75, 0.25], atol=0.02)
    assert np.abs(components.shapes[0]).argmax() == 777

"""The input codec and the choice of rows, as a component sees them."""

import warnings

import attrs
import numpy as np
import pandas as pd
import pytest

from surrogate import Context, Fit, LocalModel, Surrogate, SurrogateWarning, create, load
from surrogate.encoding import rows
from surrogate.runtime import blocks

RNG = np.random.default_rng(0)
X = RNG.random((200, 3))
Y = X @ [1, 2, 3]
PLANE = create("combination", level=1)


@attrs.frozen
class Spy(LocalModel):
    seen: list = attrs.Factory(list)

    def fit(self, samples, context):
        self.seen.append(samples)
        return PLANE.fit(samples, context)


def samples_of(*data, **options):
    return Surrogate(Spy(), n_jobs=1).fit(*data, **options).refiner.seen[0]


def frame(count=200):
    metals = np.array(["steel", "brass", "tin"])[np.arange(count) % 3]
    return pd.DataFrame({"load": X[:count, 0], "metal": metals, "coated": X[:count, 1] > 0.5})


def strength(table):
    return table["load"] + table["metal"].map({"steel": 3.0, "brass": 1.0, "tin": 0.0})


def test_components_see_the_unit_box_and_unit_variance():
    samples = samples_of(np.column_stack([5 + 3 * X, np.full(200, 7)]), X, 1 + X[:, 0])
    np.testing.assert_allclose([samples.x.min(0), samples.x.max(0)], [[0] * 4, [1, 1, 1, 0]])
    np.testing.assert_allclose(samples.layout.span[:3], 3 * np.ptp(X, axis=0))
    assert samples.weights.mean() == pytest.approx(1)
    np.testing.assert_allclose(samples.weights @ samples.y, 0, atol=1e-12)
    assert samples.weights @ np.sum(samples.y**2, axis=1) == pytest.approx(200)
    assert np.bincount(samples.folds).tolist() == [40] * 5


def test_any_head_of_sorted_or_gridded_rows_is_a_fair_sample():
    grid = np.indices((40, 40)).reshape(2, -1).T
    samples = samples_of(grid, grid.sum(axis=1))
    np.testing.assert_allclose(samples.head(200).x.mean(axis=0), 0.5, atol=0.07)


def test_close_rows_and_rows_of_one_run_share_a_fold():
    twins = np.vstack([X, X + 1e-9])
    samples = samples_of(twins, RNG.random(400))
    order = np.argsort(samples.x[:, 0])
    assert np.array_equal(*samples.folds[order].reshape(-1, 2).T)
    assert len(set(samples.runs)) == 200

    labels = (X[:, 0] * 10).astype(int)
    samples = samples_of(np.column_stack([labels, X]), Y, runs=[f"run {n}" for n in labels])
    assert len(set(zip(samples.x[:, 0], samples.folds, samples.runs, strict=True))) == 10
    assert len(set(samples.folds)) == 5


def test_wide_rows_that_differ_in_one_output_are_not_merged():
    y = np.tile(X[:10, :1], (2, 5000))
    y[10:, 1234] += 1
    assert len(samples_of(np.tile(X[:10], (2, 1)), y)) == 20


@pytest.mark.parametrize("runs", [None, np.arange(200) // 4])
def test_rows_that_overflow_are_summed_once(runs, monkeypatch):
    def sums(part):
        powers = np.column_stack([np.ones(len(part)), part.x, part.x**2])
        return part.weights @ powers

    weights = np.where(X[:, 2] < 0.1, 0, 1 + X[:, 0])
    whole = sums(samples_of(X, Y, weights))
    monkeypatch.setattr(rows, "MOST_ROWS", 50)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 64)
    twice = [np.concatenate([a, a]) for a in (X, np.where(weights > 0, Y, np.nan), weights)]
    samples = samples_of(*twice, runs=None if runs is None else np.tile(runs, 2))
    assert len(samples) == 50
    total = samples.reduce(sums, Context())
    np.testing.assert_allclose(total / total[0], whole / whole[0])
    left = samples.transform(lambda part: part.take(part.x[:, 0] < 0.5)).reduce(sums, Context())
    assert left[1] / left[0] < 0.4


def test_rows_that_overflow_are_dropped_only_on_purpose(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 50)
    samples = samples_of(X, Y)
    with pytest.warns(SurrogateWarning, match=r"in_memory\(\).take"):
        samples.take(slice(10))
    with pytest.warns(SurrogateWarning, match=r"in_memory\(\).replace"):
        samples.replace(y=-samples.y)
    with warnings.catch_warnings(action="error"):
        for some in (samples.in_memory().replace(y=-samples.y), samples.head(99)):
            assert some.reduce(len, Context()) == 50


def test_each_fit_by_folds_gets_its_part_of_the_overflow(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 50)
    counts = []

    def fit(part, context):
        counts.append(part.reduce(lambda chunk: np.bincount(chunk.folds, minlength=5), context))
        return create("ppca", coordinates=None).fit(part, context).model

    Fit.by_folds(fit, samples_of(X, Y), Context())
    assert counts[0].sum() == len(X)
    np.testing.assert_array_equal(counts[1:], counts[0] * (1 - np.eye(5)))


def test_a_gap_in_a_row_that_overflows_leaves_out_that_row_only(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 10)
    samples = samples_of(X, np.where(np.arange(200) == 77, np.nan, Y))
    assert samples.reduce(lambda chunk: np.array(len(chunk)), Context()) == 199


def test_categories_go_by_their_labels(tmp_path):
    Surrogate(PLANE).fit(frame(), strength(frame())).save(tmp_path / "model.h5")
    model, new = load(tmp_path / "model.h5"), frame(5)
    recoded = new.assign(metal=pd.Categorical(new.metal, ["tin", "zinc", "steel", "brass"]))
    for same in (new, recoded, new[new.columns[::-1]], new.to_dict("list"), new.values.tolist()):
        np.testing.assert_allclose(model.predict(same), strength(new), atol=1e-4)
    np.testing.assert_allclose(model.gradient(new), [[1, 0, 0]] * 5, atol=1e-4)
    assert model.predict({"load": 1, "metal": "tin", "coated": 0}) == pytest.approx(1, abs=1e-4)
    assert model.basis(new.iloc[0])[1].shape == (1, 1)


def test_declared_categories_may_be_numbers():
    table = pd.DataFrame({"size": pd.Categorical([10, 2, 7] * 10), "load": X[:30, 0]})
    model = Surrogate(PLANE).fit(table, [5.0, 1.0, -3.0] * 10)
    np.testing.assert_allclose(model.predict(np.array([[7.0, 0], [10, 0]])), [-3, 5], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metal": ["tin", "zinc"]}, "'metal' has the unknown category 'zinc' in row 1"),
        ({"metal": ["tin", None]}, r"'metal' is missing \(NaN\) in row 1"),
        ({"load": [1, np.inf]}, "infinity in row 1, column 'load'"),
        ({"load": pd.array([1, None], "Float64")}, "NaN.* in row 1"),
        ({"load": [1, "heavy"]}, "'load'.*'heavy'"),
    ],
)
def test_a_wrong_entry_is_named(change, message):
    model = Surrogate(PLANE).fit(frame(), strength(frame()))
    with pytest.raises(ValueError, match=message):
        model.predict(frame(2).assign(**change))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, Y[:5]), r"X has 200 rows, but y has shape \(5,\)"),
        ((X, Y, Y[:5]), "sample_weight has shape"),
        ((X, Y, None, X), "runs has shape"),
        ((X, Y, -Y), "cannot be negative"),
        ((X, Y, 0 * Y), "Every sample weight is zero"),
        ((X, 1e200 * Y), "Change its units"),
        ((X, 1e-200 * Y), "Change its units"),
        ((1e308 * (2 * X - 1), Y), "Change its units"),
        ((X, Y, 1j * Y), "sample_weight is complex"),
        ((X, Y, 1e300 * Y), "Scale it down"),
        ((X, Y, None, ["only"] * 200), "same label in runs"),
        (({"day": np.arange(200).astype("M8[D]")}, Y), "'day' holds dates"),
        ((pd.DataFrame(X).to_records(), Y), "record array"),
        (({}, Y), "X has no columns"),
        (({"a": X}, Y), r"'a' of X has shape \(200, 3\)"),
        ((X, {"a": Y, "b": X[:5]}), r"parts of y have .*5.*200.* rows"),
        ((X, {"a": Y, "b": Y[:5]}), r"columns of y have \[5, 200\] rows"),
        ((X[:2], pd.DataFrame({"a": pd.array([None, None], "Int64")})), "only NaN"),
        ((X[:, 0], Y), "Reshape your data"),
        (([[1, 2], [3]], [1, 2]), "rectangular"),
        ((np.zeros((2, 10_001)), [1, 2]), "limit is 10000"),
        (({"name": [f"run {n}" for n in range(201)]}, range(201)), "limit is 200"),
        (({"load": [1, 2, "n/a"]}, [1, 2, 3]), "row 2 has .*'n/a'"),
        ((pd.DataFrame(X, columns=list("aba")), Y), "Two columns are called 'a'"),
    ],
)
def test_unusable_data_is_explained(data, message):
    with pytest.raises(ValueError, match=message):
        Surrogate(PLANE).fit(*data)

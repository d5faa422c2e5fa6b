"""Other libraries' tables give the model that pandas gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from surrogate import Surrogate, SurrogateClassifier, create

X = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["a", "b"])
Y = pd.DataFrame({"drag": X.a + 3 * X.b, "lift": X.a - X.b})
GRADES = np.tile(["304", "316", "1018"], 10)
CONTAINERS = {
    "arrow": pa.table,
    "arrow batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "dataset": xr.Dataset,
    "data array": lambda frame: xr.DataArray(frame, name="runs"),
    "stacked dataset": lambda frame: xr.Dataset(frame).to_dataarray(),
    "second coordinate": lambda f: xr.DataArray(f.to_numpy(), {"name": ("j", list(f))}, ("i", "j")),
}


def fit(X, Y):
    return Surrogate(create("combination", level=1), n_jobs=1).fit(X, Y)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_columns_are_matched_by_name(kind):
    convert, expected = CONTAINERS[kind], fit(X, Y).predict(X)
    model = fit(convert(X), convert(Y))
    assert list(model.feature_names_in_) == ["a", "b"] and "drag, lift" in model.summary()
    np.testing.assert_allclose(model.predict(convert(X[["b", "a"]])), expected, atol=1e-12)
    projected = model.project(convert(X), convert(Y[["lift", "drag"]]))
    np.testing.assert_allclose(projected, Y, atol=1e-9)
    with pytest.raises(ValueError, match="lacks the input columns b"):
        model.predict(convert(X.rename(columns={"b": "c"})))


def test_a_square_data_array_is_read_along_its_names():
    model = fit(X, Y)
    np.testing.assert_allclose(model.predict(xr.DataArray(X[:2]).T), model.predict(X[:2]))


def test_a_data_array_without_column_names_is_a_plain_matrix():
    runs = {"run": [f"case {i}" for i in range(30)]}
    model = fit(xr.DataArray(X.to_numpy(), runs, ("run", "input"), name="X"), Y)
    assert model.n_features_in_ == 2 and not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"grade": pl.Series(GRADES, dtype=pl.Categorical)}),
        pl.DataFrame({"grade": pl.Series(GRADES, dtype=pl.Enum(["316", "304", "1018"]))}),
        pa.table({"grade": pa.array(GRADES).dictionary_encode()}),
        pa.table({"grade": pa.array(GRADES.astype(int)).dictionary_encode()}),
    ],
)
def test_categories_that_look_like_numbers_stay_categories(table):
    strength = np.tile([5.0, 9, 2], 10)
    model = fit(table, strength)
    np.testing.assert_allclose(model.predict(table), strength, atol=1e-3)
    with pytest.raises(ValueError, match="unknown category '310'"):
        model.predict({"grade": [310]})


@pytest.mark.parametrize("values", [["a", "b", None], [304, 316, None]])
def test_a_null_category_is_refused(values):
    with pytest.raises(ValueError, match=r"missing.* in row 2"):
        fit(pa.table({"grade": pa.array(values).dictionary_encode()}), [1, 2, 3])


def test_a_classifier_takes_arrow():
    labels = pa.chunked_array([np.where(X.a > 0.5, "high", "low")])
    model = SurrogateClassifier(n_jobs=1).fit(pa.table(X), labels)
    assert model.predict(pa.table({"b": [0.5], "a": [0.95]})).tolist() == ["high"]

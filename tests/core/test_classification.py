import attrs
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from surrogate import FileFormatError, SurrogateClassifier, create, load

X, Y = make_blobs(300, centers=[(0, 0), (3, 0), (6, 0), (3, 4)], cluster_std=0.7, random_state=0)
CLASSIFIERS = {
    "default": "rvm",
    "joined": {"name": "rvm", "basis": ["linear", {"name": "polynomial", "kernel": True}]},
    "sharp and adapted": {
        "name": "sharpness",
        "classifier": {"name": "rvm", "basis": "adapted_gaussian"},
    },
}


@parametrize_with_checks([SurrogateClassifier()])
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classifier", CLASSIFIERS.values(), ids=CLASSIFIERS)
def test_four_classes_are_learned_saved_and_loaded(classifier, tmp_path):
    model = SurrogateClassifier(classifier).fit(X[:200], Y[:200])
    assert model.score(X[200:], Y[200:]) > 0.9
    np.testing.assert_allclose(model.predict_proba(1e3 * X).sum(axis=1), 1)
    model.save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.summary() == model.summary()
    np.testing.assert_array_equal(loaded.fit(X[:200], Y[:200]).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["laminar", "türbulent"]),
        np.array(["a", "b", "c", "d"], dtype=object),
        np.array([False, True]),
        np.array([-7, 3, 2**60 + 1]),
        np.array([2.0, 5.0]),
        np.array(["2020-01-01", "2021-06-01"], dtype="datetime64[ns]"),
        np.array(["only"]),
    ],
    ids=str,
)
def test_labels_come_back_as_they_were_given(classes, tmp_path):
    y = classes[Y % len(classes)]
    SurrogateClassifier().fit(X, y).save(tmp_path / "model.h5")
    model = load(tmp_path / "model.h5")
    np.testing.assert_array_equal(model.classes_, classes, strict=True)
    assert np.mean(model.predict(X) == y) > 0.9
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict_proba(X[:0]).shape == (0, len(classes))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None, "b"], "label is missing"),
        (pd.Series(["a", None, "b"]), "label is missing"),
        ([0, np.nan, 1], "NaN"),
        ([0.5, 1.2, 3], "continuous"),
        ([0, 1], "3 rows"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        SurrogateClassifier().fit(X[:3], labels)


def test_copies_of_few_distinct_rows_give_their_frequencies():
    frame = pd.DataFrame({"alloy": np.repeat(["brass", "steel", "zinc"], 1000)})
    cracked = np.arange(3000) % 1000 < np.repeat([100, 500, 800], 1000)
    model = SurrogateClassifier().fit(frame, cracked)
    np.testing.assert_allclose(model.predict_proba(frame[::1000])[:, 1], [0.1, 0.5, 0.8], atol=0.02)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["speed", "angle"])
    model = SurrogateClassifier(create("rvm", basis="linear")).fit(frame, pd.Series(Y == 3))
    np.testing.assert_array_equal(model.predict(frame[["angle", "speed"]]), model.predict(X))
    assert "angle" in model.summary()


def test_a_width_is_in_the_users_units():
    def fitted(unit):
        classifier = create("rvm", basis=create("gaussian", width=2 * unit))
        return SurrogateClassifier(classifier).fit(X * unit, Y == 1)

    metres, millimetres = fitted(1), fitted(1000)
    np.testing.assert_allclose(metres.predict_proba(X), millimetres.predict_proba(1000 * X))
    kernels = metres.fitted_.gates[0].features[0]
    x = metres.fitted_.inputs.encode(X)
    centre = X[kernels(x)[:, 0].argmax()]
    expected = np.exp(-np.sum((X - centre) ** 2, axis=1) / 2**2)
    np.testing.assert_allclose(kernels(x)[:, 0], expected)


def test_order_jobs_and_weightless_rows_change_nothing():
    expected = SurrogateClassifier(n_jobs=1).fit(X, Y).predict_proba(X)
    more = np.vstack([X[::-1], [[50, 50]]]), np.append(Y[::-1], -1)
    model = SurrogateClassifier(n_jobs=2).fit(*more, sample_weight=[1] * 300 + [0])
    np.testing.assert_allclose(model.predict_proba(X), expected)


def test_weights_that_sum_to_one_are_scaled_up():
    shares = SurrogateClassifier().fit(X, Y, np.full(300, 1 / 300))
    expected = SurrogateClassifier().fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(shares.predict_proba(X), expected, atol=1e-6)


def test_a_grid_search_reaches_the_width():
    grid = {"classifier__basis__width": [1e-3, 0.7]}
    search = GridSearchCV(SurrogateClassifier(), grid, cv=2)
    search.fit(*make_moons(200, noise=0.1, random_state=0))
    assert search.best_estimator_.classifier.basis.width == 0.7


def test_a_file_whose_gates_do_not_fit_its_classes_is_refused(tmp_path):
    model = SurrogateClassifier().fit(X, Y)
    model.fitted_ = attrs.evolve(model.fitted_, gates=model.fitted_.gates[:3])
    model.save(tmp_path / "model.h5")
    with pytest.raises(FileFormatError, match="do not fit its classes"):
        load(tmp_path / "model.h5")

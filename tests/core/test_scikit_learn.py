import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from surrogate import Surrogate, create


@parametrize_with_checks([Surrogate(n_jobs=1), Surrogate("combination", n_jobs=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def plane(rows=40):
    x = np.random.default_rng(0).random((rows, 2))
    return x, np.column_stack([x[:, 0], x[:, 1], x.sum(axis=1)])


def test_nested_settings_make_changed_copies():
    original = create("ppca", rank=1)
    model = Surrogate(original).set_params(refiner__rank=2, refiner__coordinates__basis="hat")
    assert original.rank == 1
    assert model.get_params()["refiner__rank"] == 2
    assert model.get_params()["refiner__coordinates__basis"] == "hat"
    with pytest.raises(ValueError, match="no setting 'rnak'"):
        model.set_params(refiner__rnak=2)


def test_grid_search_over_a_named_component_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), Surrogate("ppca"))
    search = GridSearchCV(pipeline, {"surrogate__refiner__rank": [1, 2]}, cv=2).fit(*plane())
    assert search.best_params_ == {"surrogate__refiner__rank": 2}
    assert pipeline[-1].refiner == "ppca"


def test_fitting_twice_cloning_and_pickling_give_one_model():
    x, y = plane()
    model = Surrogate("ppca")
    settings = model.get_params()
    expected = model.fit(x, y).predict(x)
    for other in (model.fit(x, y), clone(model).fit(x, y), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(x), expected)
    assert model.get_params() == settings

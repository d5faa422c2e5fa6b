"""Data that has broken other libraries, through `Surrogate` on every regression component."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from surrogate import Surrogate, SurrogateWarning, create, load

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
few = settings(max_examples=3, phases=[Phase.generate])
ROWS = 30
RNG = np.random.default_rng(0)
X, NEW, NOISE = RNG.random((ROWS, 2)), RNG.random((50, 2)), RNG.normal(size=(4 * ROWS, 2))
SCALES = st.lists(st.sampled_from([1e8, 1e-8, 1.0]), min_size=2, max_size=2).map(np.array)


def truth(x):
    return np.column_stack([np.sin(2 * x[:, 0]) + x[:, 1], x[:, 0] * x[:, 1]])


Y = truth(X) + 0.02 * NOISE[:ROWS]


def fit(name, *data, **options):
    return Surrogate(name, n_jobs=1).fit(*data, **options)


@cache
def reference(name):
    return fit(name, X, Y)


def answers(model, x=NEW):
    return np.array([model.predict(x), *model.predict_interval(x)])


def assert_same(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@few
@given(order=st.permutations(range(ROWS)))
def test_row_order_changes_nothing(regressor, order):
    shuffled = fit(regressor, X[order], Y[order])
    np.testing.assert_array_equal(answers(shuffled), answers(reference(regressor)))


@settings(few, max_examples=2)
@given(counts=st.permutations([0, 1, 1, 2, 3] * (ROWS // 5)))
def test_copies_are_weights_and_zero_weights_are_absent(regressor, counts):
    repeated = fit(regressor, X.repeat(counts, axis=0), Y.repeat(counts, axis=0))
    np.testing.assert_array_equal(answers(repeated), answers(fit(regressor, X, Y, counts)))


def test_copying_every_row_does_not_shrink_the_intervals(regressor):
    thrice = fit(regressor, np.tile(X, (3, 1)), np.tile(Y, (3, 1)))
    assert_same(answers(thrice), answers(reference(regressor)))


@pytest.mark.parametrize("jitter", [0, 1e-9, 2e-4])
def test_near_copies_do_not_vouch_for_each_other(regressor, jitter):
    x = np.tile(X, (3, 1)) + jitter * NOISE[:90]
    model = fit(regressor, x, np.tile(NOISE[:ROWS, 0], 3) + 1e-6 * NOISE[:90, 1])
    low, high = model.predict_interval(NEW)
    assert model.emulator.relative_error > 0.8
    assert np.median(high - low) > 2


def test_a_fine_sweep_is_not_taken_for_copies():
    x = np.column_stack([np.tile(np.linspace(0, 1, 3000), 2), np.repeat([0, 1], 3000)])
    model = Surrogate("combination").fit(x, np.sin(3 * x[:, 0]) + x[:, 1])
    assert model.emulator.submodels[0].validation.calibration.runs > 1000
    assert model.emulator.relative_error < 1e-3


def test_equal_inputs_with_different_outputs_are_averaged(regressor):
    model = fit(regressor, np.tile(X, (2, 1)), np.vstack([truth(X) + 0.1, truth(X) - 0.1]))
    assert np.std(model.predict(X) - truth(X)) < 0.05
    low, high = model.predict_interval(X)
    assert np.median(high - low) > 0.15


def test_time_steps_of_one_run_are_held_out_together(regressor):
    runs = np.arange(4 * ROWS) // 4
    x = np.column_stack([X[runs], np.arange(4 * ROWS) % 4])
    model = fit(regressor, x, NOISE[runs, 0] + 0.01 * x[:, 2], runs=runs)
    assert model.emulator.relative_error > 0.8
    assert model.emulator.submodels[0].validation.calibration.runs == ROWS


@few
@given(inputs=SCALES, outputs=SCALES)
def test_predictions_and_intervals_scale_with_the_units(regressor, inputs, outputs):
    scaled = answers(fit(regressor, X * inputs, Y * outputs), NEW * inputs)
    assert_same(scaled / outputs, answers(reference(regressor)), 1e-4)


@pytest.mark.parametrize("groups", [None, [0] * 10 + [1] * 10], ids=["guessed", "given"])
def test_fields_scale_group_by_group(regressor, groups):
    y, units = np.kron(Y, np.linspace(1, 2, 10)), np.repeat([1e-8, 1e8], 10)
    expected = Surrogate(regressor, groups=np.repeat([0, 1], 10), n_jobs=1).fit(X, y)
    scaled = Surrogate(regressor, groups=groups, n_jobs=1).fit(X, y * units)
    assert_same(answers(scaled) / units, answers(expected), 1e-4)


@settings(few, max_examples=5)
@given(cuts=st.lists(st.integers(0, 600), max_size=3))
def test_batching_changes_nothing(regressor, cuts):
    model, x = reference(regressor), np.tile(NEW, (12, 1))
    pieces = [answers(model, piece) for piece in np.split(x, sorted([1, *cuts]))]
    assert_same(np.concatenate(pieces, axis=1), answers(model, x), 1e-7)


@few
@given(x=st.lists(st.tuples(*[st.floats(-3, 3)] * 2), min_size=1, max_size=5))
def test_saving_changes_nothing(regressor, tmp_path, x):
    reference(regressor).save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    np.testing.assert_array_equal(answers(loaded, x), answers(reference(regressor), x))
    np.testing.assert_array_equal(loaded.gradient(x), reference(regressor).gradient(x))


def test_the_kind_of_array_changes_nothing(regressor):
    x = np.column_stack([np.arange(ROWS) * 8, X[:, 0] > 0.5]).astype(float)
    y = np.rint(50 * Y + 10)
    expected = answers(fit(regressor, x, y), x)
    strided = [np.asfortranarray(a.repeat(2, axis=0))[::2] for a in (x, y)]
    for array in strided:
        array.flags.writeable = False
    frame = pd.DataFrame({"count": x[:, 0].astype(int), "flag": x[:, 1].astype(bool)})
    for inputs, outputs in [
        (x.astype(np.uint8), y.astype(np.float32)),
        (x.astype(np.float32), y.tolist()),
        (frame, y.astype(np.int16)),
        strided,
    ]:
        model = fit(regressor, inputs, outputs)
        query = frame[["flag", "count"]] if inputs is frame else inputs
        assert_same(answers(model, query), expected)
        assert_same(answers(model, x.tolist()), expected)


def test_a_column_and_a_vector_give_the_same_numbers(regressor):
    vector, column = (fit(regressor, X, y > 1) for y in (Y[:, 0], Y[:, :1]))
    assert (vector.predict(NEW[:1]).shape, column.predict(NEW[:1]).shape) == ((1,), (1, 1))
    np.testing.assert_array_equal(answers(vector), answers(column)[..., 0])


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_very_few_rows_give_a_sane_model_and_no_false_interval(regressor, rows):
    model = fit(regressor, X[:rows], Y[:rows])
    offsets = np.abs(model.predict(X[:rows]) - Y[:rows].mean(axis=0))
    assert np.all(offsets <= np.ptp(Y[:rows], axis=0))
    assert np.isfinite(model.predict(NEW)).all()
    assert np.isfinite(model.gradient(NEW)).all()
    assert "Validated" in model.summary()
    with pytest.raises(ValueError, match="Too few rows"):
        model.predict_interval(NEW)


def test_more_inputs_than_rows(regressor):
    x = np.random.default_rng(1).random((120, 30))
    y = 5 * x[:, 7]
    model = fit(regressor, x[:20], y[:20])
    assert model.score(x[20:], y[20:]) > 0.5


def test_constant_inputs_and_outputs(regressor):
    def padded(array, value=0.1):
        return np.insert(array, 1, value, axis=1)

    model = fit(regressor, padded(X), padded(Y))
    assert np.all(answers(model, padded(NEW))[..., 1] == 0.1)
    np.testing.assert_array_equal(model.predict(padded(NEW, 9)), model.predict(padded(NEW)))
    assert np.std(model.predict(padded(NEW)) - padded(truth(NEW))) < 0.05
    assert np.all(answers(fit(regressor, X, np.full(ROWS, 0.1))) == 0.1)
    assert_same(fit(regressor, 0 * X, Y).predict(NEW) - Y.mean(axis=0), 0, 1e-3)


def test_snapshots_of_lower_rank_than_asked_for(regressor):
    shape = np.linspace(1, 2, 40)
    model = fit(create("ppca", rank=5, coordinates=regressor), X, np.outer(X[:, 0], shape))
    assert model.basis(NEW[0])[1].shape == (40, 1)
    assert_same(model.predict(NEW), np.outer(NEW[:, 0], shape), 0.02)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_nan_and_infinity_are_named_by_place(regressor, value, word):
    def spoilt(array):
        array = array.copy()
        array[(7, 1)[: array.ndim]] = value
        return array

    for data, place in [
        ((spoilt(X), Y), "X contains {} in row 7, column 1"),
        ((X, Y, spoilt(X[:, 0])), "sample_weight contains {} in row 7"),
    ]:
        with pytest.raises(ValueError, match=place.format(word)):
            fit(regressor, *data)
    with pytest.warns(SurrogateWarning, match=r"y2 is missing in 1 row \(7,"):
        assert np.isfinite(fit(regressor, X, spoilt(Y)).predict(NEW)).all()
    model = reference(regressor)
    for method in (model.predict, model.predict_interval, model.gradient):
        with pytest.raises(ValueError, match=f"{word} in row 7, column 1"):
            method(spoilt(X))


def test_categories_are_learned_and_an_unknown_one_is_named(regressor):
    metal = np.array(["tin", "steel", "brass"])[np.arange(ROWS) % 3]
    table, y = pd.DataFrame({"load": X[:, 0], "metal": metal}), X[:, 0] + (metal == "steel")
    model = fit(regressor, table, y)
    assert_same(model.predict({"metal": ["steel", "tin"], "load": [0.5, 0.5]}), [1.5, 0.5], 0.02)
    with pytest.raises(ValueError, match="'metal' has the unknown category 'zinc' in row 0"):
        model.predict({"metal": ["zinc"], "load": [0.5]})


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_gives_the_mean_and_says_so(regressor, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.random((100, 2)), 5 + rng.normal(size=100)
    model = fit(regressor, x, y)
    assert np.sqrt(np.mean((model.predict(NEW) - y.mean()) ** 2)) < 0.15
    assert "learned nothing" in model.summary()
    assert "learned nothing" not in reference(regressor).summary()


def test_refitting_cloning_and_searching_change_no_setting_or_array(regressor):
    x, y, model = X.copy(), Y.copy(), Surrogate(create(regressor), groups=[0, 1], n_jobs=1)
    before = copy.deepcopy(model.get_params())
    model.fit(x[:5], y[:5] ** 2)
    for other in (model.fit(x, y), clone(model).set_params(n_jobs=2).fit(x, y)):
        np.testing.assert_array_equal(answers(other), answers(reference(regressor)))
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, {"surrogate__random_state": [1]}, cv=2, refit=False)
    assert search.fit(x, y).best_score_ > 0.5
    assert model.get_params() == before
    np.testing.assert_array_equal([x, y], [X, Y])

"""Exports against `predict`: every shipped model, every encoding, and strangers' models."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surrogate
from surrogate import Fit, LocalModel, Model, Surrogate, SurrogateClassifier, create, is_traced
from surrogate.export import agreement
from surrogate.export.writing import program_of

pytestmark = pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
COMPILED = {"adapted_gaussian", "combination", "mesh", "network"}
X = np.random.default_rng(0).random((60, 2))
NEW = np.random.default_rng(1).uniform(-0.3, 1.3, (30, 2))
T = np.linspace(0, 1, 40)
QUICK = create("ppca")


@pytest.fixture(scope="module", autouse=True)
def stranger():
    surrogate.register(plugin := runpy.run_path(str(FIXTURES / "make.py"))["STRANGER"])
    yield
    surrogate.unregister(plugin)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format_*/*.h5")), ids=lambda path: path.stem)
def test_every_saved_model_is_exported(path, assert_exports, monkeypatch):
    monkeypatch.setattr(agreement, "ROWS", (8, 32))
    model = surrogate.load(path)
    if path.stem in COMPILED:
        assert_exports(model, np.pad(NEW, [(0, 0), (0, model.n_features_in_ - 2)]))
    else:
        has_kernels = "Gaussian process" in model.summary()
        assert program_of(model.fitted_).deviation < (1e-6 if has_kernels else 1e-12)


@attrs.frozen
class Separately(LocalModel):
    """As quick as a sparse grid, and like `auto` given one quantity at a time."""

    separates_quantities = True

    def fit(self, samples, context):
        return create("combination").fit(samples, context)


def test_categories_maps_atoms_limits_and_gaps(assert_exports):
    a, b = X.T
    kinds = np.array(["oak", "ash", "elm"])[np.arange(60) % 3]
    outputs = {
        "decades": np.exp(9 * a + 3 * b),
        "floor": np.maximum(a + b - 0.8, 0),
        "plateau": np.where(a > 0.7, 5.0, b + (kinds == "oak")),
        "share": 0.2 + 0.7 * a * b,
        "angle": (200 + 400 * b) % 360,
        "never": np.full(60, np.nan),
    }
    model = Surrogate(Separately(), limits={"share": (0.1, 1)}, n_jobs=1)
    model.fit({"a": a, "kind": kinds, "b": b, "fixed": 0 * a + 2}, outputs)
    for step in ("On logarithms", "As an angle", "Limited to", "where a classifier expects it"):
        assert step in model.summary()
    labels, codes = np.array(model.emulator.inputs.categories[1]), np.arange(30) % 3
    table = np.c_[NEW[:, 0], codes, NEW[:, 1], NEW[:, 0]]
    new = dict(zip(model.feature_names_in_, table.T, strict=True)) | {"kind": labels[codes]}
    code = assert_exports(model, table, new)

    invalid = np.array(
        [[np.nan, 0, 0.5, 2], [0.5, 3, 0.5, 2], [0.5, 0.5, 0.5, 2], [np.inf, 0, 0, 2]]
    )
    assert np.isnan(code.predict(invalid, 6)).all() and np.isnan(code.gradient(invalid, 6)).all()
    alone = assert_exports(model, table, new, output="plateau")  # differentiated in reverse
    assert np.isnan(alone.gradient(invalid, 1)).all()
    rows = [*invalid, [0.5, 0, 1.1, 2], [0.5, 0, 0.5, 3], [a.min(), 2, b.max(), 2]]
    assert [code.call("outside", np.array(row)) for row in rows] == [1] * 6 + [0]


def test_fields_derived_outputs_and_other_points(assert_exports):
    stress = np.sin((X @ [[1, 2, 0], [0, 1, 3]])[:, None] + T[:, None])
    model = Surrogate(QUICK).fit(X, {"S": stress, "mass": X.sum(axis=1)}, points={"S": T})
    model.derive(mises="von_mises(S)", top="peak(mises)", low="min(S[1])")
    model.derive(swing=lambda S, mass: np.ptp(S, axis=0) / (3 + mass))
    assert_exports(model, NEW)
    assert_exports(model, NEW, points={"S": T[:5] + 0.01}, output="top")
    with pytest.raises(surrogate.NotExportable, match=r"the derived output middle: np\.median"):
        program_of(model.derive(middle=lambda S: np.median(S)).fitted_)


def test_derived_outputs_of_complex_ones(assert_exports):
    model = Surrogate(QUICK).fit(X, {"H": np.exp(1j * np.outer(X[:, 0], T)) * X[:, 1:]})
    assert_exports(model.derive(gain="magnitude(H)", top="peak(H)", low="min(H)"), NEW)


def test_a_power_law(assert_exports):
    points, runs = [np.eye(2) + 0.1 * run for run in range(20)], X[:20] + 3
    fields = [(a + p[:, 0]) / b for (a, b), p in zip(runs, points, strict=True)]
    model = Surrogate(QUICK).fit(runs, fields, points=points)
    assert "x2^-1" in model.summary()
    assert_exports(model, NEW + 3, points=points[3])


def test_a_field_whose_runs_have_their_own_points(assert_exports, tmp_path):
    points = [np.linspace(0, 1, 8 + run % 3) for run in range(20)]
    curves = [np.c_[a * t, b + t] for (a, b), t in zip(X, points, strict=False)]
    model = Surrogate(QUICK).fit(X[:20], curves, points=points)
    assert_exports(model, NEW, points=T)
    with pytest.raises(ValueError, match="points of its own"):
        model.export(tmp_path / "model.c")


def test_a_gaussian_process_at_its_centres_too(assert_exports):
    model = Surrogate("gaussian_process", n_jobs=1).fit(X[:12], np.abs(X[:12, 0] - X[:12, 1]))
    assert_exports(model, np.vstack([NEW, X[:12]]))


@pytest.mark.parametrize("classes", [1, 2])
def test_a_classifier_of_few_classes(classes, assert_exports):
    labels = (X[:, 0] * classes).astype(int)
    assert_exports(SurrogateClassifier(create("rvm", basis="linear")).fit(X, labels), NEW)


def test_both_sides_of_a_gate_to_the_last_bit(assert_exports):
    model = surrogate.load(FIXTURES / "format_1" / "tree.h5")
    low, high = np.array([[0.0, 0.4], [1.0, 0.4]])
    for _ in range(60):
        middle = (low + high) / 2
        is_low = np.array_equal(*model.predict([low, middle]))
        low, high = (middle, high) if is_low else (low, middle)
    assert np.ptp(model.predict([low, high]), axis=0).max() > 1 and high[0] - low[0] < 1e-15
    assert_exports(model, np.array([low, high]))


def test_a_kink_behind_a_polynomial_gate(assert_exports):
    y = np.maximum(X[:, 0] ** 2, X[:, 1] - 0.1)
    model = Surrogate(create("tree", local_model="combination", max_depth=2), n_jobs=1).fit(X, y)
    assert "Kink where the sides meet; Polynomial boundary" in model.summary()
    assert_exports(model, np.vstack([NEW, np.c_[T, T**2 + 0.11]]))


LEAVES = st.sampled_from([create("ppca", coordinates=None), create("combination")])
COMPOSITIONS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        inner.map(lambda each: create("ppca", coordinates=each)),
        inner.map(lambda each: create("warped", local_model=each, outputs=True)),
        inner.map(lambda each: create("screened", local_model=each)),
        inner.map(lambda each: create("tree", local_model=each, max_depth=1)),
    ),
    max_leaves=1,
)


@settings(max_examples=4)
@given(COMPOSITIONS)
def test_any_composition(assert_exports, component):
    y = np.c_[np.exp(2 * X[:, 0]), X[:, 1] + 3 * (X[:, 0] > 0.5)]
    assert_exports(Surrogate(component, n_jobs=1).fit(X, y), NEW)


@attrs.frozen(eq=False)
class Nearby(Model):
    x: np.ndarray
    y: np.ndarray
    way: str

    def predict(self, x):
        distances = np.linalg.norm(x[:, None] - self.x, axis=2)
        if self.way == "looks up":
            return self.y[distances.argmin(axis=1)]
        pull = (distances + 1e-3) ** (-2 if self.way == "lies" and is_traced(x) else -4)
        return pull @ self.y / pull.sum(axis=1, keepdims=True)


@attrs.frozen
class Neighbours(LocalModel):
    way: str = "weighs"

    def fit(self, samples, context):
        return Fit.by_folds(lambda rows, _: Nearby(rows.x, rows.y, self.way), samples, context)


@pytest.fixture
def neighbours():
    hook = surrogate.hookimpl(lambda: {"neighbours": Neighbours, "neighbours.fit": Nearby})
    surrogate.register(plugin := SimpleNamespace(surrogate_local_models=hook))
    yield
    surrogate.unregister(plugin)


def test_a_strangers_model_joins_by_using_numpy(neighbours, assert_exports):
    assert_exports(Surrogate(Neighbours()).fit(X, np.sin(3 * X)), NEW)


def test_one_that_has_not_joined_is_refused_by_name(neighbours, tmp_path):
    model = Surrogate(create("ppca", coordinates=Neighbours("looks up"))).fit(X, np.sin(3 * X))
    with pytest.raises(surrogate.NotExportable, match=r"Cannot export Nearby, .* as an index"):
        model.export(tmp_path / "model.c")
    assert not list(tmp_path.iterdir())
    surrogate.check_local_model(Neighbours("looks up"))
    with pytest.raises(AssertionError, match=r"export_agrees: .*Nearby"):
        surrogate.check_local_model(Neighbours("looks up"), must_export=True)


def test_a_wrong_export_is_caught_by_the_checks_and_never_written(neighbours, tmp_path):
    with pytest.raises(AssertionError, match="export_agrees: Its export computes something else"):
        surrogate.check_local_model(Neighbours("lies"))
    with pytest.raises(ValueError, match="differs from predict"):
        Surrogate(Neighbours("lies")).fit(X, np.sin(3 * X)).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())

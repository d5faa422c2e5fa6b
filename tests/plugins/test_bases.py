import attrs
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel
from sklearn.preprocessing import PolynomialFeatures, scale

from surrogate import Context, Samples, create
from surrogate_plugins.bases.jacobians import mean_metric

X = np.random.default_rng(0).random((60, 3))
SPAN = np.array([10.0, 0.5, 2.0])


def place(name, x=X, y=None, weights=None, span=None, seed=0, **options):
    samples = Samples.of(x, x[:, 0] if y is None else y, weights)
    if span is not None:
        samples = attrs.evolve(samples, layout=attrs.evolve(samples.layout, span=span))
    return create(name, **options).fit(samples, Context(seed))


def test_linear_features_are_the_standardised_inputs():
    np.testing.assert_allclose(place("linear")(X), scale(X))


def test_polynomial_features_are_all_the_monomials():
    expected = PolynomialFeatures(3, include_bias=False).fit_transform(scale(X))
    np.testing.assert_allclose(np.sort(place("polynomial", degree=3)(X)), np.sort(expected))


def test_dot_product_kernels_agree_with_scikit_learn():
    np.testing.assert_allclose(place("linear", kernel=True)(X), linear_kernel(scale(X)) / 3)
    cubic = place("polynomial", kernel=True, degree=3)
    np.testing.assert_allclose(cubic(X), polynomial_kernel(scale(X), degree=3))


def test_a_width_is_in_the_users_units():
    expected = np.exp(-cdist(X * SPAN, X * SPAN, "sqeuclidean") / 3**2)
    np.testing.assert_allclose(place("gaussian", span=SPAN, width=3)(X), expected)


@pytest.mark.parametrize("name", ["linear", "polynomial", "gaussian", "adapted_gaussian"])
@pytest.mark.parametrize(("centers", "count"), [(7, 7), (100, 60), (None, 60)])
def test_centers_count_the_kernels(name, centers, count):
    options = {} if "gaussian" in name else {"kernel": True}
    features = place(name, centers=centers, **options)
    assert features(X).shape == (60, count)
    np.testing.assert_allclose(features.select(np.array([5, 2]))(X), features(X)[:, [5, 2]])


@pytest.mark.parametrize("name", ["gaussian", "adapted_gaussian"])
@pytest.mark.parametrize("min_rows", [20, 100])
def test_the_narrowest_default_kernels_span_about_min_rows(name, min_rows):
    x = np.random.default_rng(0).random((2000, 2))
    spanned = place(name, x, x, min_rows=min_rows)(x).sum(axis=0)
    assert min_rows < np.quantile(spanned, 0.125) < 4 * min_rows
    assert spanned.max() > 1500


def test_centers_are_distinct_rows_drawn_by_weight_and_seed():
    weights = np.where(np.arange(60) < 30, 1, 1e-12)

    def rows(seed):
        values = place("gaussian", weights=weights, seed=seed, centers=10)(X)
        np.testing.assert_allclose(values.max(axis=0), 1)
        return set(values.argmax(axis=0))

    assert len(rows(0)) == 10 and max(rows(0)) < 30
    assert rows(0) == rows(0) != rows(1)


def test_adapted_kernels_of_a_linear_function_are_the_slides_example():
    b = np.array([0.06, 0.8, -0.3])
    t = X * SPAN @ b / np.linalg.norm(b)
    features = place("adapted_gaussian", y=t, span=SPAN, width=0.5)
    np.testing.assert_allclose(features(X), np.exp(-((t - t[:, None]) ** 2) / 0.5**2), atol=0.06)
    level = np.array([0.8, -0.06, 0]) / SPAN
    assert features(X + 1000 * level).max() < 1e-6  # they still decay where nothing changes


def test_adapted_kernels_are_narrow_where_the_outputs_change_fast():
    x = np.linspace(0, 1, 200)[:, None]
    covered = place("adapted_gaussian", x, np.tanh(20 * (x - 0.5)), width=0.1)(x).sum(axis=0)
    assert covered[100] < covered[50] / 3


def test_the_mean_metric_finds_the_plane_on_which_outputs_depend():
    rng = np.random.default_rng(0)
    u, plane = rng.normal(size=(800, 8)), np.linalg.qr(rng.normal(size=(8, 2)))[0]
    metric = mean_metric(u, np.cos(u @ plane), np.ones(800))
    assert np.trace(plane.T @ metric @ plane) > 0.99


@pytest.mark.parametrize("source", ["labels", "wide outputs"])
@pytest.mark.parametrize("seed", range(3))
def test_adapted_kernels_make_a_third_of_the_errors_on_an_oblique_boundary(source, seed):
    rng = np.random.default_rng(seed)
    x, b = rng.normal(size=(3000, 10)), rng.normal(size=10)
    t = x @ b / np.linalg.norm(b)
    labels = 1.0 * (np.sin(2 * t) > 0)
    y = labels if source == "labels" else np.sin(np.outer(t, np.linspace(0, 2, 30)))

    def errors(basis):
        samples = Samples.of(x[:600], y[:600])
        gate = create("rvm", basis=basis).fit(samples, labels[:600], Context())
        return np.sum((gate.log_odds(x[600:]) > 0) != labels[600:])

    assert errors("adapted_gaussian") < errors("gaussian") / 3


def test_too_many_monomials_are_refused():
    with pytest.raises(ValueError, match=r"4,598,125 terms.*kernel=True"):
        place("polynomial", np.zeros((5, 100)), degree=4)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("gaussian", "width", 0),
        ("adapted_gaussian", "width", np.nan),
        ("gaussian", "centers", 0),
        ("polynomial", "degree", 1.5),
        ("linear", "kernel", "yes"),
    ],
)
def test_bad_settings_are_named(name, option, value):
    with pytest.raises(ValueError, match=f"Got {option}="):
        create(name, **{option: value})

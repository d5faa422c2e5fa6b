import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA

from surrogate import Context, Fit, Samples, create
from surrogate.core.samples import Layout


def cloud(rows, outputs, rank=3, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(rows, rank)) * np.arange(rank, 0, -1)
    y = 5 + latent @ rng.normal(size=(rank, outputs)) + noise * rng.normal(size=(rows, outputs))
    return rng.random((rows, 2)), y


def project(x, y, rank, weights=None):
    return create("ppca", rank=rank, coordinates=None).fit(Samples.of(x, y, weights), Context())


@pytest.mark.parametrize(("rows", "outputs"), [(200, 8), (15, 40)])
def test_modes_and_variances_are_those_of_scikit_learn(rows, outputs):
    x, y = cloud(rows, outputs)
    patch, pca = project(x, y, 3).model, PCA(3, svd_solver="full").fit(y)
    np.testing.assert_allclose(patch.mean, pca.mean_)
    np.testing.assert_allclose(np.abs(pca.components_ @ patch.modes), np.eye(3), atol=1e-8)
    np.testing.assert_allclose(patch.variances, pca.explained_variance_ * (rows - 1) / rows)


def test_density_is_that_of_scikit_learn():
    x, y = cloud(200, 8)
    covariance = PCA(3).fit(y).get_covariance() * 199 / 200  # maximum likelihood divides by n
    expected = multivariate_normal(y.mean(axis=0), covariance).logpdf(y)
    np.testing.assert_allclose(project(x, y, 3).model.log_density(x, y, 0.0), expected)


def test_a_weight_counts_like_copies():
    x, y = cloud(30, 6)
    counts = np.arange(30) % 3 + 1
    weighted = project(x, y, 2, counts * 1.0).model
    copied = project(x.repeat(counts, axis=0), y.repeat(counts, axis=0), 2).model
    np.testing.assert_allclose(weighted.log_density(x, y, 0.0), copied.log_density(x, y, 0.0))


def test_a_fit_says_whether_it_is_judged_by_projection():
    residuals, losses = np.ones((4, 3)), np.full(4, 0.5)
    assert Fit(None, residuals, None, losses).squared_errors().tolist() == [0.5] * 4
    assert Fit(None, residuals, None, losses, projects=False).squared_errors().tolist() == [3] * 4
    with pytest.raises(ValueError, match="without losses"):
        Fit(None, residuals, projects=True)


def test_projection_losses_are_near_those_of_leaving_each_row_out():
    x, y = cloud(25, 10, noise=0.3)
    exact = []
    for row in range(len(y)):
        pca = PCA(3).fit(np.delete(y, row, axis=0))
        exact.append(np.sum((pca.inverse_transform(pca.transform(y[[row]])) - y[row]) ** 2))
    np.testing.assert_allclose(project(x, y, 3).losses, exact, rtol=0.1)


def test_noise_counts_what_compression_left_out():
    x, y = cloud(100, 12)
    pca = PCA(5).fit(y)
    lost = np.mean(np.sum((pca.inverse_transform(pca.transform(y)) - y) ** 2, axis=1))
    rows = Samples.of(x, pca.transform(y))
    rows = rows.replace(layout=Layout(rows.layout.origin, rows.layout.span, 12, lost))
    compressed = create("ppca", rank=2, coordinates=None).fit(rows, Context()).model
    assert compressed.noise == pytest.approx(project(x, y, 2).model.noise)


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_the_rank_is_found(rank):
    assert project(*cloud(300, 20, rank), None).model.rank == rank


def test_predicted_coordinates_keep_the_modes_that_can_be_predicted():
    rng = np.random.default_rng(0)
    x, shapes = rng.random((400, 2)), np.linalg.qr(rng.normal(size=(30, 2)))[0].T
    truth = np.column_stack([3 * x[:, 0], x[:, 1] ** 2]) @ shapes
    fit = create("ppca").fit(Samples.of(x, truth + 0.01 * rng.normal(size=(400, 30))), Context())
    assert fit.model.rank == 2
    assert np.abs(fit.model.predict(x) - truth).max() < 0.01


def test_a_rank_beyond_the_rows_is_cut():
    assert project(*cloud(3, 10), 5).model.rank == 2

import attrs
import numpy as np
import pytest
from scipy import linalg, stats
from sklearn.gaussian_process.kernels import Matern

from surrogate import Context, Samples
from surrogate.runtime.executor import Executor
from surrogate_plugins.gaussian_process import conditioning, matern, triangular
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.priors import Prior
from surrogate_plugins.gaussian_process.tuning import evaluate
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import InputWarp

FIELDS = ["log_rates", "log_noise", "log_trend", "log_amplitudes", "warp_parameters"]
FIELDS += ["directions", "log_oblique_rates"]


def rich_kernel(smoothness=2.5):
    rng = np.random.default_rng(0)
    warp = InputWarp(np.array([2, 0]), np.array([[0.3, -1], [0.4, -0.1], [-2, -1.5]]))
    rates, frame, directions = (rng.normal(size=shape) for shape in [(2, 3), (3, 3), (3, 2)])
    amplitude, trend, noise = np.array([[-1.0], [-0.5], [-3.0]])
    reaches = np.array([0.1, -0.4])
    return Kernel(
        (smoothness, 1.5), rates, amplitude, trend, noise, warp, frame, directions, reaches
    )


def rows(count=40):
    rng = np.random.default_rng(1)
    x = rng.random((count, 3))
    y = np.column_stack([np.sin(4 * x[:, 0]) * x[:, 1], x[:, 2] ** 2])
    return Samples.of(x, y + 0.05 * rng.normal(size=y.shape), rng.uniform(0.5, 2, count))


def dense_covariance(kernel, x, weights):
    u = kernel.inputs(x)
    total = 1 + kernel.trend * u @ u.T + np.diag(kernel.noise(weights))
    for term, nu in enumerate(kernel.smoothness):
        length = np.sqrt(2 * nu) if np.isfinite(nu) else np.sqrt(0.5)
        total += kernel.amplitudes[term] * Matern(length, nu=nu)(kernel.embed(u, term))
    return total


@pytest.mark.parametrize("smoothness", matern.SMOOTHNESSES)
def test_the_loss_is_a_gaussian_likelihood_with_scikit_learns_kernels(smoothness):
    kernel, data = rich_kernel(smoothness), TuningSet.of(rows())
    tuned, (n, m) = evaluate(kernel, data, Context()), data.y.shape
    scale = tuned.quadratic_forms.sum() / (n * m)
    normal = stats.multivariate_normal(cov=scale * dense_covariance(kernel, data.x, data.weights))
    constant = n / 2 * (1 + np.log(2 * np.pi / (n * m)))
    assert tuned.loss + constant == pytest.approx(-normal.logpdf(data.y.T).mean())


@pytest.mark.parametrize("smoothness", matern.SMOOTHNESSES)
def test_gradient_and_information_match_finite_differences(smoothness):
    kernel, data = rich_kernel(smoothness), TuningSet.of(rows())
    prior, tuned = Prior.around(kernel, FIELDS), evaluate(kernel, data, Context())
    (blocks,) = tuned.blocks
    gradient, gram = blocks.derivatives(FIELDS, len(data) / tuned.quadratic_forms.sum(), np.eye(2))

    slopes, actions, vector = [], [], prior.pack(kernel)
    for step in 1e-5 * np.eye(len(vector)):
        moved = [prior.unpack(vector + sign * step, kernel) for sign in (1, -1)]
        losses = [evaluate(each, data, Context()).loss for each in moved]
        up, down = (dense_covariance(each, data.x, data.weights) for each in moved)
        slopes.append((losses[0] - losses[1]) / 2e-5)
        actions.append((up - down) @ blocks.alpha / 2e-5)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-4, atol=1e-4)
    inverse = np.linalg.inv(dense_covariance(kernel, data.x, data.weights))
    expected = np.einsum("pim,ij,qjm->pq", actions, inverse, actions, optimize=True)
    np.testing.assert_allclose(gram[:-1, :-1], expected, rtol=1e-3, atol=1e-4)


def test_blocks_are_independent_given_the_rows_that_they_share():
    kernel, whole = rich_kernel(), TuningSet.of(rows())
    data = attrs.evolve(whole, groups=(np.arange(25), np.arange(25, 40)), given=10)
    tuned, prior = evaluate(kernel, data, Context()), Prior.around(kernel, FIELDS)

    covariance = dense_covariance(kernel, data.x, data.weights)
    across = covariance[10:25, :10] @ np.linalg.solve(covariance[:10, :10], covariance[:10, 25:])
    covariance[10:25, 25:], covariance[25:, 10:25] = across, across.T
    form = np.vdot(data.y, np.linalg.solve(covariance, data.y))
    assert tuned.loss == pytest.approx(20 * np.log(form) + np.linalg.slogdet(covariance)[1] / 2)

    gradient = sum(part.derivatives(FIELDS, 40 / form, np.eye(2))[0] for part in tuned.blocks)
    for slope, step in zip(gradient, 1e-5 * np.eye(len(gradient)), strict=True):
        moved = (prior.unpack(prior.pack(kernel) + sign * step, kernel) for sign in (1, -1))
        up, down = (evaluate(each, data, Context()).loss for each in moved)
        assert slope == pytest.approx((up - down) / 2e-5, rel=1e-4, abs=1e-4)


def test_tiles_give_scipys_factor_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(triangular, "TILE", 13)
    monkeypatch.setattr(triangular, "SMALL", 3)
    matrix = dense_covariance(rich_kernel(), rows().x, np.ones(40))
    one, two = (
        np.tril(triangular.factorize_by_tiles(matrix.copy(), Context(executor=Executor(jobs))))
        for jobs in (1, 2)
    )
    np.testing.assert_allclose(one, linalg.cholesky(matrix, lower=True), atol=1e-12)
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(triangular.invert(one), linalg.inv(one), atol=1e-11)


def test_held_out_residuals_equal_refits_without_each_run(monkeypatch):
    monkeypatch.setattr(triangular, "TILE", 7)
    runs = np.random.default_rng(2).integers(15, size=40)
    kernel, samples = rich_kernel(), attrs.evolve(rows(), runs=runs)
    _, residuals = conditioning.exact(kernel, samples, 100, Context())
    covariance = dense_covariance(kernel, samples.x, samples.weights)
    for run in np.unique(runs):
        out, kept = runs == run, runs != run
        weights = np.linalg.solve(covariance[np.ix_(kept, kept)], samples.y[kept])
        expected = samples.y[out] - covariance[np.ix_(out, kept)] @ weights
        np.testing.assert_allclose(residuals[out], expected, atol=1e-9)


def test_the_sparse_process_agrees_with_the_exact_one():
    kernel, samples = rich_kernel(4.5), rows(300)
    exact, _ = conditioning.exact(kernel, samples, 300, Context())
    sparse, _ = conditioning.sparse(
        kernel, samples, conditioning._pivots(kernel, samples), Context()
    )
    np.testing.assert_allclose(
        sparse.predict(samples.x), exact.predict(samples.x), atol=5e-3
    )  # noise: 0.05


def test_random_sums_for_the_far_rows_change_the_residuals_little(monkeypatch):
    kernel, samples = rich_kernel(), rows(600)
    exact = conditioning.exact(kernel, samples, 600, Context())[1]
    monkeypatch.setattr(triangular, "TILE", 50)
    monkeypatch.setattr(conditioning, "MANY_ROWS", 150)
    ratios = conditioning.exact(kernel, samples, 600, Context())[1] / exact
    assert 1e-4 < ratios.std() < 0.02
    assert ratios.mean() == pytest.approx(1, abs=2e-3)


def test_single_precision_gives_the_same_loss_and_gradient(monkeypatch):
    kernel, data = rich_kernel(), TuningSet.of(rows(300))

    def derived():
        tuned = evaluate(kernel, data, Context())
        precision = len(data) / tuned.quadratic_forms.sum()
        return tuned, tuned.blocks[0].derivatives(FIELDS, precision, np.eye(2))[0]

    single, gradient = derived()
    monkeypatch.setattr("surrogate_plugins.gaussian_process.kernel.SINGLE_NOISE", np.inf)
    double, expected = derived()
    assert (single.blocks[0].factor.dtype, double.blocks[0].factor.dtype) == (np.float32, float)
    assert single.loss == pytest.approx(double.loss, abs=0.02)
    np.testing.assert_allclose(gradient, expected, atol=0.02)

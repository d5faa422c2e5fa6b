import math

import attrs
import numpy as np
import pytest

from surrogate import Context, Samples, create
from surrogate_plugins.gaussian_process import gradient_conditioning
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.observations import Observations
from surrogate_plugins.gaussian_process.priors import Prior
from surrogate_plugins.gaussian_process.tuning import KernelFit
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import InputWarp

ORDERS = [1.5, 2.5, 4.5, math.inf]


def rich_kernel(smoothness):
    rng = np.random.default_rng(0)
    warp = InputWarp(np.array([2, 0]), np.array([[0.3, -0.5], [0.4, -0.2], [-1.0, -0.5]]))
    return Kernel(
        (smoothness, 2.5),
        rng.normal(0.5, 0.3, (2, 3)),
        np.array([-1.0]),
        np.array([-0.5]),
        np.array([-4.0]),
        warp,
        rng.normal(size=(3, 3)),
        rng.normal(size=(3, 2)),
        np.array([-0.5, -1.0]),
        log_gradient_noise=np.array([-3.0, -2.0, -4.0]),
    )


def rows(count=10):
    rng = np.random.default_rng(1)
    gradients = rng.normal(size=(count, 2, 3))
    gradients[1], gradients[4, :, 1] = np.nan, np.nan
    x, y = rng.random((count, 3)), rng.normal(size=(count, 2))
    return Samples.of(x, y, rng.uniform(0.5, 2, count), gradients)


def observe(kernel, samples):
    arrays = samples.x, samples.y, samples.gradients.mT, samples.weights
    return Observations.of(kernel, *arrays, np.zeros(len(samples)))


@pytest.mark.parametrize("smoothness", ORDERS)
def test_the_covariance_is_that_of_difference_quotients(smoothness):
    kernel = rich_kernel(smoothness)
    seen, step = observe(kernel, rows()), 1e-4
    shifts = step * np.eye(4)[seen.slots, 1:]
    points = np.vstack([seen.u[seen.rows] + shifts, seen.u[seen.rows] - shifts])
    above, below = (np.diag(np.where(seen.slots, sign / step, 1) / 2) for sign in (1, -1))
    quotients = np.hstack([above, below])
    expected = quotients @ kernel.covariance(points, points) @ quotients.T + np.diag(seen.noise)
    np.testing.assert_allclose(seen.lower_triangle(), np.tril(expected), rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("smoothness", ORDERS)
@pytest.mark.parametrize("oblique", ["directions", "log_oblique_rates"])
def test_the_likelihoods_derivatives_match_differences(smoothness, oblique):
    kernel, data = rich_kernel(smoothness), TuningSet.of(rows())
    free = ["log_rates", "log_noise", "log_trend", "log_amplitudes", "warp_parameters", oblique]
    prior = Prior.around(kernel, [*free, "log_gradient_noise"])
    tuned = KernelFit.of(kernel, data, Context())
    (block,), precision = tuned.blocks, data.observations / tuned.quadratic_forms.sum()
    gradient, gram = block.derivatives(prior.free, precision, np.eye(2))

    def at(vector):
        fit = KernelFit.of(prior.unpack(vector, kernel), data, Context())
        root = fit.blocks[0].factor * (fit.blocks[0].seen.stretch / block.seen.stretch)[:, None]
        return np.append(fit.loss, np.linalg.solve(block.factor, root @ root.T @ block.alpha))

    centre = prior.pack(kernel)
    rises = np.array([at(centre + h) - at(centre - h) for h in 1e-5 * np.eye(len(centre))]) / 2e-5
    np.testing.assert_allclose(gradient, rises[:, 0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(gram[:-1, :-1], rises[:, 1:] @ rises[:, 1:].T, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("smoothness", ORDERS)
def test_without_noise_the_mean_has_the_observed_values_and_gradients(smoothness):
    quiet = {"log_noise": np.array([-29.0]), "log_gradient_noise": np.full(3, -29.0)}
    kernel, samples = attrs.evolve(rich_kernel(smoothness), **quiet), rows()
    mean, _ = gradient_conditioning.exact(kernel, samples, 100, Context())
    known = ~np.isnan(samples.gradients)
    np.testing.assert_allclose(mean.predict(samples.x), samples.y, atol=1e-6)
    np.testing.assert_allclose(mean.gradient(samples.x)[known], samples.gradients[known], atol=1e-4)
    x, step = samples.x[:3] * 0.9 + 0.03, 1e-6 * np.eye(3)[0]
    quotient = (mean.predict(x + step) - mean.predict(x - step)) / 2e-6
    np.testing.assert_allclose(mean.gradient(x)[..., 0], quotient, atol=1e-4)


def test_a_held_out_run_takes_its_gradient_with_it():
    kernel, samples = rich_kernel(2.5), rows()
    residuals = gradient_conditioning.exact(kernel, samples, 100, Context())[1]
    others = gradient_conditioning.exact(kernel, samples.take(slice(9)), 100, Context())[0]
    np.testing.assert_allclose(residuals[9:], samples.y[9:] - others.predict(samples.x[9:]))
    data = attrs.evolve(TuningSet.of(samples), y=samples.y, gradients=samples.gradients.mT)
    np.testing.assert_allclose(KernelFit.of(kernel, data, Context()).held_out[0], residuals)


def test_conjugate_gradients_agree_with_the_factorisation():
    kernel, samples = rich_kernel(4.5), rows()
    mean, residuals = gradient_conditioning.iterative(kernel, samples, Context())
    by_folds = attrs.evolve(samples, runs=samples.folds).replace(gradients=samples.gradients)
    exact, expected = gradient_conditioning.exact(kernel, by_folds, 100, Context())
    np.testing.assert_allclose(mean.predict(samples.x / 2), exact.predict(samples.x / 2), atol=1e-3)
    np.testing.assert_allclose(residuals, expected, atol=1e-3)


def test_idle_inputs_do_not_spoil_the_lengths():
    x, new = np.random.default_rng(0).random((2, 12, 12))
    gradients = np.zeros((12, 12))
    gradients[:, 0] = 4 * np.cos(4 * x[:, 0])
    samples = Samples.of(x, np.sin(4 * x[:, 0]), gradients=gradients)
    model = create("gaussian_process", warp=False, detail=False).fit(samples, Context()).model
    assert np.median(np.abs(model.predict(new)[:, 0] - np.sin(4 * new[:, 0]))) < 1e-4

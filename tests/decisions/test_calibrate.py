import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from surrogate import Surrogate, SurrogateWarning, create, plots
from surrogate.decisions import tempering
from surrogate.decisions.likelihood import Likelihood

pytestmark = pytest.mark.filterwarnings("error")
T = np.linspace(0, 1, 20)
BASIS = np.array([np.ones(20), T])


def fitted(X, Y, refiner=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SurrogateWarning)
        return Surrogate(refiner or create("combination", level=1), n_jobs=1).fit(X, Y, **options)


@pytest.fixture(scope="module")
def line():
    X = 4 * stats.qmc.LatinHypercube(2, rng=0).random(30) - 2
    return fitted(X, X @ BASIS, points=T)


def test_a_linear_model_gives_the_conjugate_posterior(line):
    observed = np.where(np.arange(20) % 3, [0.3, -0.2] @ BASIS, np.nan)
    posterior = line.calibrate(observed, 0.2, [stats.norm(0, 0.1), None])
    known = BASIS[:, ~np.isnan(observed)] / 0.2
    covariance = np.linalg.inv(known @ known.T + np.diag([100, 0]))
    assert posterior.mean == pytest.approx(covariance @ known @ known.T @ [0.3, -0.2], abs=0.015)
    np.testing.assert_allclose(np.cov(posterior.samples.T), covariance, rtol=0.15)
    assert posterior.converged and len(posterior.modes) == 1


def test_sensors_sit_anywhere_and_inputs_may_be_known(line):
    posterior = line.calibrate([0.5 + 0.37], 0.01, {"x1": 0.5}, points=[0.37])
    low, high = posterior.interval(0.9)
    assert [low[1], high[1]] == pytest.approx(stats.norm(1, 0.01 / 0.37).interval(0.9), abs=0.006)
    assert low[0] == high[0] == 0.5
    assert plots.posterior(posterior).get_xlabel() == "x2"


def test_data_that_no_input_explains_is_warned_of(line):
    with pytest.warns(SurrogateWarning, match="No input explains"):
        line.calibrate(0.1 * np.sin(9 * T), 0.02, {"x1": 0})


def test_the_error_of_a_rough_model_widens_the_posterior_as_one_error():
    """The runs have a random offset, which 20 measured values cannot average away."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (200, 1))
    model = fitted(x, (x + 0.2 * rng.normal(size=x.shape)) * (1 + T))
    posterior = model.calibrate(0.4 * (1 + T), 0.001)
    assert posterior.spread[0] == pytest.approx(0.2, rel=0.25)


def test_labels_that_explain_the_data_alike_are_modes():
    X = pd.DataFrame({"a": np.linspace(0, 1, 40), "metal": np.resize(["alu", "steel"], 40)})
    model = fitted(X, X.a * np.where(X.metal == "alu", 1, 3), create("combination", level=2))
    posterior = model.calibrate(0.6, 0.03)
    assert [mode.x[1] for mode in posterior.modes] == ["alu", "steel"]
    assert [mode.weight for mode in posterior.modes] == pytest.approx([0.75, 0.25], abs=0.04)
    assert model.predict(posterior.samples).mean() == pytest.approx(0.6, abs=0.005)


def test_both_roots_are_found_between_whole_levels():
    x = np.arange(21.0)[:, None]
    posterior = fitted(x, (x - 10) ** 2, create("combination", level=3)).calibrate(30.25, 0.5)
    assert sorted(mode.x[0] for mode in posterior.modes) == pytest.approx([4.5, 15.5], abs=0.05)
    assert [mode.weight for mode in posterior.modes] == pytest.approx([0.5, 0.5], abs=0.07)


def test_the_sampler_weighs_narrow_and_wide_modes_rightly():
    modes = [(0.6, 0.2, 0.01), (0.3, 0.8, 0.05), (0.1, 0.5, 0.004)]

    def density(u):
        terms = [np.log(w) + stats.norm.logpdf(u, at, size).sum(axis=1) for w, at, size in modes]
        return np.logaddexp.reduce(terms)

    rng = np.random.default_rng(0)
    u = tempering.temper(rng.random((4096, 2)), lambda u: np.zeros(len(u)), density, rng)
    chains = tempering.converge(u, density, 1000, rng)
    shares = np.histogram(chains.u[..., 0], [0, 0.35, 0.55, 1])[0] / chains.logs.size
    assert shares == pytest.approx([0.6, 0.1, 0.3], abs=0.03)


def test_stuck_walkers_have_not_converged():
    rng = np.random.default_rng(0)
    mixed = rng.normal(size=(30, 200, 1))
    free, stuck = (tempering.Chains(u, u[..., 0]) for u in (mixed, mixed + 3 * mixed[0]))
    assert free.r_hat < 1.01 and free.effective_size > 4500
    assert stuck.r_hat > 2 and stuck.effective_size < 250


def test_the_likelihood_is_a_mixture_of_multivariate_normals():
    from surrogate.decisions.likelihood import INFLATIONS, LOG_SHARES

    rng = np.random.default_rng(0)
    axes, deviations = np.linalg.qr(rng.normal(size=(5, 2)))[0], rng.uniform(1, 2, 5)
    likelihood = Likelihood(np.zeros(5), deviations, axes, np.array([9.0, 2]), 1)
    y, scales = 5 * rng.normal(size=(4, 5)), np.outer(deviations, deviations)
    covariances = (scales * (np.eye(5) + each * axes * [9, 2] @ axes.T) for each in INFLATIONS)
    densities = np.exp(LOG_SHARES) @ [stats.multivariate_normal(cov=c).pdf(y) for c in covariances]
    np.testing.assert_allclose(np.diff(likelihood(y)), np.diff(np.log(densities)))

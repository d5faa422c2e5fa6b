import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit

from surrogate import Classifier, Context, Gate, Samples, create
from surrogate_plugins.sharpness import lambda_max


@attrs.frozen
class FirstInput(Classifier, Gate):
    def fit(self, samples, labels, context):
        return self

    def log_odds(self, x):
        return x[:, 0]


def sharpen(z, labels, weights=None, **options):
    samples = Samples.of(z[:, None], labels, weights)
    return create("sharpness", classifier=FirstInput(), **options).fit(samples, labels, Context())


def noisy(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=200)
    return z, expit(z + rng.normal(size=200)), rng.uniform(0.1, 2, 200)


def objective(alpha, share, z, labels, weights):
    penalty = share * lambda_max(z, labels, weights)
    right, left = log_expit(alpha * z), log_expit(-alpha * z)
    return weights @ ((labels - penalty) * right + (1 - labels - penalty) * left)


@given(seed=st.integers(0, 99), strength=st.floats(0, 0.99))
def test_alpha_maximises_the_penalised_likelihood(seed, strength):
    rows = noisy(seed)
    best = minimize_scalar(lambda alpha: -objective(alpha, strength, *rows), bounds=(0, 100))
    assert sharpen(*rows, strength=strength).alpha == pytest.approx(best.x, rel=1e-4)


def test_alpha_is_finite_just_below_lambda_max_and_unbounded_just_above():
    rows = noisy(0)
    alphas = np.geomspace(1, 1e7, 50)
    below, above = (np.diff([objective(a, s, *rows) for a in alphas]) for s in (0.999, 1.001))
    assert below[0] > 0 > below[-1] and np.all(above > 0)
    assert 10 < sharpen(*rows, strength=0.999, max_alpha=1e7).alpha < 1000
    assert sharpen(*rows, strength=1.001, max_alpha=1e7).alpha == 1e7


def test_separable_labels_reach_the_cap():
    z = noisy(0)[0]
    assert sharpen(z, 1.0 * (z > 0), max_alpha=7).alpha == 7


def test_a_gate_that_knows_nothing_or_is_wrong_is_left_alone():
    z, labels, _ = noisy(0)
    assert sharpen(0 * z, labels).alpha == sharpen(-z, labels).alpha == 1


def test_the_inner_gate_stays_available_as_calibrated():
    z, labels, _ = noisy(0)
    x = z[:, None]
    samples, inner = Samples.of(x, labels), create("rvm", basis="linear")
    plain = inner.fit(samples, labels, Context())
    sharp = create("sharpness", classifier=inner).fit(samples, labels, Context())
    assert 2 < sharp.alpha < 10
    np.testing.assert_allclose(sharp.log_odds(x), sharp.alpha * plain.log_odds(x))
    np.testing.assert_allclose(sharp.gradient(x), sharp.alpha * plain.gradient(x))
    np.testing.assert_allclose(sharp.calibrated_log_odds(x), plain.log_odds(x))
    assert sharp.describe(["x"])["parts"] == [plain.describe(["x"])]

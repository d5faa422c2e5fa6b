"""Least squares on the labels, as a gate."""

import numpy as np
import pytest
from scipy.special import expit

from surrogate import Context, Gate, Samples, SurrogateClassifier, create, load


def fit(x, labels, **options):
    classifier = create("combination_classifier", **options)
    return classifier.fit(Samples.of(x, labels), labels, Context())


@pytest.mark.parametrize("soft", [False, True])
def test_probabilities_are_calibrated(soft):
    rng = np.random.default_rng(0)
    x = rng.random((4000, 3))
    chances = expit(12 * (x[:, 0] - 0.5) * (x[:, 1] - 0.5) - 0.5)
    gate = fit(x, chances if soft else 1.0 * (rng.random(4000) < chances))
    assert np.mean(np.abs(expit(gate.log_odds(x)) - chances)) < 0.025
    np.testing.assert_allclose(gate.gradient(x[:20]), Gate.gradient(gate, x[:20]), atol=1e-5)


@pytest.mark.parametrize("refiner", ["combination", {"name": "combination", "basis": "hat"}])
def test_separable_labels_give_finite_confident_odds(refiner):
    x = np.random.default_rng(0).random((200, 2))
    labels = 1.0 * (x.sum(axis=1) > 1)
    odds = fit(x, labels, refiner=refiner).log_odds(x)
    assert np.mean((odds > 0) == labels) > 0.95
    assert 3 < np.median(np.abs(odds)) < 50


@pytest.mark.parametrize("n", [1, 2, 30])
@pytest.mark.parametrize("label", [0.0, 1.0])
def test_one_class_gives_the_rule_of_succession(n, label):
    x = np.random.default_rng(0).random((n, 2))
    odds = fit(x, np.full(n, label)).log_odds(x + 1)
    np.testing.assert_allclose(odds, (2 * label - 1) * np.log(n + 1))


def test_random_labels_give_their_rate():
    rng = np.random.default_rng(0)
    x, labels = rng.random((500, 4)), 1.0 * (rng.random(500) < 0.3)
    np.testing.assert_allclose(expit(fit(x, labels).log_odds(x)), labels.mean(), atol=0.01)


def test_three_rings_are_learnt_and_saved(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    labels = np.digitize(np.hypot(*x.T), [0.55, 0.9])
    model = SurrogateClassifier("combination_classifier", n_jobs=1).fit(x[:400], labels[:400])
    assert model.score(x[400:], labels[400:]) > 0.9
    model.save(tmp_path / "rings.h5")
    loaded = load(tmp_path / "rings.h5")
    np.testing.assert_array_equal(loaded.predict_proba(x), model.predict_proba(x))

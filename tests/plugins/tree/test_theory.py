"""The mathematics of a split, against independent computations."""

from typing import final

import attrs
import numpy as np
import pytest
from scipy.special import log_expit, logsumexp
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from surrogate import Classifier, Context, Gate, Samples, create
from surrogate_plugins.tree import Leaf
from surrogate_plugins.tree.boundary import propagate
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.em import Mixture
from surrogate_plugins.tree.kriging import Kriging
from surrogate_plugins.tree.scales import Scales
from surrogate_plugins.tree.statistics import mcr_bound


@final
@attrs.frozen(eq=False)
class Slopes(Gate):
    slopes: np.ndarray
    bias: float

    def log_odds(self, x):
        return x @ self.slopes + self.bias


@final
@attrs.frozen
class Logistic(Classifier):
    """A gate whose slopes have the fixed prior N(0, 10)."""

    def fit(self, samples, labels, context):
        weights = np.concatenate([samples.weights * (1 - labels), samples.weights * labels])
        classes = np.repeat([0, 1], len(samples))
        fitted = LogisticRegression(C=10, tol=1e-10, solver="newton-cholesky")
        fitted.fit(np.vstack([samples.x, samples.x]), classes, weights)
        return Slopes(fitted.coef_[0], fitted.intercept_[0])


def leaves(tree):
    return [tree] if isinstance(tree, Leaf) else leaves(tree.low) + leaves(tree.high)


def gaussian(patch):
    along = patch.modes * (patch.variances - patch.noise) @ patch.modes.T
    return multivariate_normal(patch.mean, along + patch.noise * np.eye(len(patch.mean)))


@pytest.mark.parametrize("seed", range(3))
def test_em_does_not_lower_the_penalised_likelihood(seed, arc, lines):
    rng = np.random.default_rng(seed)
    samples = arc(200, seed, noise=0.1).replace(weights=rng.uniform(0.5, 1.5, 200))
    mixture, labels, heights = Mixture(samples, lines, Logistic(), False, 3), samples.x[:, 1], []
    for _ in range(25):
        low, high = (gaussian(each.fit.model) for each in mixture.fit_children(labels, Context()))
        trial = mixture.step("", labels, Context())
        z, labels = trial.gate.log_odds(samples.x), trial.labels
        joint = [log_expit(-z) + low.logpdf(samples.y), log_expit(z) + high.logpdf(samples.y)]
        heights.append(samples.weights @ logsumexp(joint, axis=0) - sum(trial.gate.slopes**2) / 20)
    assert np.diff(heights).min() > -1e-4
    assert heights[-1] > heights[0] + 10


@pytest.fixture(scope="module")
def tree(arc, lines):
    refiner = create("tree", local_model=lines, classifier="sharpness", max_depth=4)
    return refiner.fit(arc(400, noise=0.01), Context()).model


def test_leaf_probabilities_sum_to_one(tree):
    probabilities = tree.leaf_probabilities(np.random.default_rng(1).uniform(-3, 4, (500, 2)))
    assert probabilities.shape == (500, len(leaves(tree)))
    assert len(leaves(tree)) > 4
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_density_is_the_mixture_of_the_leaves(tree, arc):
    new = arc(100, seed=1, noise=0.01)
    densities = np.column_stack([gaussian(leaf.model).pdf(new.y) for leaf in leaves(tree)])
    expected = np.sum(tree.leaf_probabilities(new.x) * densities, axis=1)
    np.testing.assert_allclose(np.exp(tree.log_density(new.x, new.y, 0.0)), expected, rtol=1e-6)


def test_mcr_bound_is_the_slides_formula_in_their_case():
    """Rank 1, equal noise and equal |w|, and the means' difference normal to both w."""
    rng, count, outputs = np.random.default_rng(0), 100_000, 6
    noise, length, angle, distance = 0.3, 2.0, 0.7, 1.5
    axes = np.eye(outputs)
    w = length * np.array([axes[0], np.cos(angle) * axes[0] + np.sin(angle) * axes[1]])
    side = np.arange(count) % 2
    y = rng.normal(size=(count, 1)) * w[side] + distance * side[:, None] * axes[2]
    y += noise * rng.normal(size=y.shape)

    def patch(rows):
        lines = create("ppca", rank=1, coordinates=None)
        return lines.fit(Samples.of(np.zeros((len(rows), 1)), rows), Context()).model

    def error(fitted, rows):
        offset = rows - fitted.mean
        return np.mean(np.sum(offset**2, axis=1) - (offset @ fitted.modes)[:, 0] ** 2)

    parent, children = patch(y), [patch(y[side == k]) for k in (0, 1)]
    right = np.mean([error(children[k], y[side == k]) for k in (0, 1)])
    wrong = np.mean([error(children[k], y[side != k]) for k in (0, 1)])
    slides = (outputs - 1) * (parent.noise - noise**2)
    slides /= distance**2 + (1 - np.cos(angle) ** 2) * length**2
    assert mcr_bound(error(parent, y), right, wrong) == pytest.approx(slides, rel=0.01)


def test_each_level_quarters_the_distance_from_an_arc(arc, lines):
    trees = (create("tree", local_model=lines, max_depth=depth) for depth in (2, 3, 4))
    rows = arc(1500)
    errors = [np.sqrt(tree.fit(rows, Context()).error(rows)) for tree in trees]
    np.testing.assert_allclose(np.diff(np.log2(errors)), -2, atol=0.4)


def test_a_cut_is_the_best_of_all_thresholds():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(0, 12, (60, 70)) / 11, rng.random(60)
    labels = (x[:, 66] + 0.1 * rng.normal(size=60) < 0.4) * 1.0
    gate = Cut().fit(Samples.of(x, labels, weights), labels, Context())
    wrong = [weights @ ((column > t) != labels) for column in x.T for t in np.unique(column)[:-1]]
    least = min(min(wrong), weights.sum() - max(wrong))
    assert weights @ ((gate.log_odds(x) > 0) != labels) == pytest.approx(least)


def test_kriging_leaves_each_row_out():
    rng = np.random.default_rng(0)
    kriging, members = (
        Kriging.of(rng.normal(size=(30, 3)), rng.normal(size=(30, 2))),
        np.arange(30) < 20,
    )
    misses, k = kriging.misses(members, kriging.u[25:], kriging.y[25:]), kriging.covariance
    for place, row in [(3, 3), (22, 22), (31, 26)]:
        others = members & (np.arange(30) != row)
        weights = np.linalg.solve(k[others][:, others], k[others, row])
        miss = kriging.y[row] - weights @ kriging.y[others]
        assert misses.squares[place] == pytest.approx(miss @ miss)
        assert misses.variances[place] == pytest.approx(k[row, row] - weights @ k[others, row])


def test_the_change_point_has_the_highest_likelihood():
    rng = np.random.default_rng(0)
    kriging, order = (
        Kriging.of(rng.normal(size=(16, 3)), rng.normal(size=(16, 1))),
        rng.permutation(16),
    )

    def height(rows):
        k, y = kriging.covariance[rows][:, rows], kriging.y[rows, 0]
        return multivariate_normal(cov=k * (y @ np.linalg.solve(k, y)) / len(y)).logpdf(y)

    heights = {count: height(order[:count]) + height(order[count:]) for count in range(3, 14)}
    (found, sides), best = kriging.change_point(order, 3), max(heights, key=heights.get)
    assert found - 8 * np.log(2 * np.pi * np.e) == pytest.approx(heights[best])
    assert set(sides.nonzero()[0]) == set(order[best:])


def test_the_forward_search_uncovers_a_jump_that_is_smaller_than_the_trend():
    x = np.random.default_rng(0).random((300, 2))
    beyond = x[:, 1] > 0.5 + 0.2 * np.sin(5 * x[:, 0])
    y = np.sin(6 * x[:, :1]) + 2 * x[:, 1:] ** 2 + 0.3 * beyond[:, None]
    kriging = Kriging.of(x / np.linalg.norm(x.std(axis=0)), y)
    order = kriging.forward_search(kriging.held_out(np.ones(300, dtype=bool)))
    assert np.count_nonzero(np.diff(beyond[order])) == 1


def test_the_bayes_point_is_the_mean_of_the_planes_that_agree_with_the_labels():
    rng = np.random.default_rng(0)
    design, planes = rng.normal(size=(12, 3)), rng.normal(size=(100_000, 3))
    labels, sites = design @ [1, -2, 0.5] > 0, np.zeros((2, 12))
    agreeing = planes[((planes @ design.T > 0) == labels).all(axis=1)]
    mean, root = [propagate(design, labels * 1.0, sites) for _ in range(4)][-1]
    np.testing.assert_allclose(mean, agreeing.mean(axis=0), atol=0.05)
    np.testing.assert_allclose(np.linalg.norm(root, axis=1), agreeing.std(axis=0), rtol=0.25)


def test_an_input_drawn_in_decades_is_scaled_to_its_logarithm():
    even = np.linspace(0, 3, 101)
    u = Scales.of(x := np.column_stack([10**even, even]), np.arange(2))(x)
    np.testing.assert_allclose(u.T, [(even - 1.5) / even.std()] * 2, atol=1e-5)

"""The paper's linear algebra, against independent computations."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_lsq_spline
from scipy.stats import chi2, norm

from surrogate import Context, Samples
from surrogate_plugins.combination import CombinationRefiner
from surrogate_plugins.combination.combining import partial_solutions
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.hierarchies import Hierarchies
from surrogate_plugins.combination.indices import all_terms, closure, indices_of, pack
from surrogate_plugins.combination.moments import Moments
from surrogate_plugins.combination.penalties import Smoothness
from surrogate_plugins.combination.selection import critical_value


def rows(n, d, seed=0):
    """Noisy rows that span the unit box."""
    rng = np.random.default_rng(seed)
    x = np.vstack([np.zeros(d), np.ones(d), rng.random((n - 2, d))])
    return x, np.sin(4 * x[:, 0] * x[:, -1]) + x[:, 0] ** 2 + 0.1 * rng.standard_normal(n)


def fit(x, y, **options):
    return CombinationRefiner(**options).fit(Samples.of(x, y), Context()).model


def nodal_line(t, level):
    """Values, mass and stiffness of the nodal hats of one level."""
    if level < 0:
        return np.ones((len(t), 1)), np.ones((1, 1)), np.zeros((1, 1))
    cells = 2**level
    mass, stiffness = np.zeros((2, cells + 1, cells + 1))
    for cell in range(cells):
        mass[cell : cell + 2, cell : cell + 2] += np.array([[2, 1], [1, 2]]) / (6 * cells)
        stiffness[cell : cell + 2, cell : cell + 2] += np.array([[1, -1], [-1, 1]]) * cells
    return np.maximum(1 - np.abs(t[:, None] * cells - np.arange(cells + 1)), 0), mass, stiffness


def nodal_solution(x, y, levels, strength):
    """Garcke's equation 3 on one full grid, at the training rows."""
    values, masses, stiffnesses = zip(*map(nodal_line, x.T, levels), strict=True)
    basis = np.array([functools.reduce(np.kron, row) for row in zip(*values, strict=True)])
    penalty = sum(
        functools.reduce(np.kron, (*masses[:axis], stiffness, *masses[axis + 1 :]))
        for axis, stiffness in enumerate(stiffnesses)
    )
    return basis @ np.linalg.solve(basis.T @ basis + len(x) * strength * penalty, basis.T @ y)


@pytest.mark.parametrize("levels", [(2, 1, 0), (3, -1, 1), (-1, -1, 4), (-1, -1, -1)])
def test_a_partial_solution_is_the_nodal_finite_element_solution(levels):
    x, y = rows(200, 3)
    hierarchies = Hierarchies.fit("hat", x)
    grid = tuple((column, level) for column, level in enumerate(levels) if level >= 0)
    terms = pack(all_terms(closure([grid, ((0, 1), (1, 3))]), hierarchies.sizes))
    design = Design.of(hierarchies, terms)
    moments = Moments.of(design, Samples.of(x, y), Context())
    system = Smoothness(hierarchies, 1e-3).system(moments, terms, np.zeros(len(terms)))
    owners = indices_of(terms, hierarchies.sizes)
    solution = partial_solutions(system, moments.right, owners, [grid])[:, 0, 0]
    np.testing.assert_allclose(solution @ design(x), nodal_solution(x, y, levels, 1e-3), atol=1e-9)


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-3)])
@pytest.mark.parametrize("known", [0, 4, 9])
def test_a_gram_matrix_is_extended_to_the_whole(known, precision, tolerance):
    (x, y), weights = rows(200, 2), np.linspace(0.5, 1.5, 200)
    hierarchies = Hierarchies.fit("auto", x)
    terms = pack(all_terms(closure([((0, 1), (1, 1))]), hierarchies.sizes))
    design = Design.of(hierarchies, terms)
    gram = design(x) * weights @ design(x).T
    samples = Samples.of(x, y, weights)
    moments = Moments.of(design, samples, Context(), None, precision, gram[:known, :known])
    np.testing.assert_allclose(moments.gram, gram, atol=tolerance)
    np.testing.assert_allclose(moments.right[:, 0], design(x) @ (weights * y), atol=tolerance)
    assert moments.observations == pytest.approx(200)


def test_critical_values_are_near_the_quantiles_of_chi_squared():
    significance, dof = np.meshgrid([0.4, 0.05, 1e-4], [1, 2.5, 40])
    expected = chi2.isf(significance, dof) / dof
    np.testing.assert_allclose(critical_value(norm.isf(significance), dof), expected, rtol=0.08)


def test_the_classical_combination_adds_up_nodal_solutions():
    x, y = rows(200, 2)
    model = fit(x, y, basis="hat", combine="classical", level=4, penalty=1e-3)
    signs = {2: 1, 1: -1}  # by the sum of the levels
    grids = [g for g in itertools.product(range(-1, 4), repeat=2) if sum(g) in signs]
    expected = sum(signs[sum(grid)] * nodal_solution(x, y, grid, 1e-3) for grid in grids)
    np.testing.assert_allclose(model.predict(x)[:, 0], expected, atol=1e-9)


def test_opticom_is_least_squares_over_the_nodal_solutions():
    x, y = rows(300, 2)
    model = fit(x, y, basis="hat", combine="opticom", level=4, penalty=0)
    grids = [grid for grid in itertools.product(range(-1, 4), repeat=2) if sum(grid) <= 2]
    partials = np.column_stack([nodal_solution(x, y, grid, 0) for grid in grids])
    expected = partials @ np.linalg.lstsq(partials, y)[0]
    np.testing.assert_allclose(model.predict(x)[:, 0], expected, atol=1e-8)


@given(
    st.sampled_from(["hat", "spline", "legendre"]),
    st.integers(1, 4),
    st.sampled_from([1e-6, 1e-3, 0.1]),
    st.integers(0, 100),
)
def test_the_functional_orders_joint_opticom_classical(basis, level, strength, seed):
    x, y = rows(80, 3, seed)

    def functional(combine):
        model = fit(x, y, basis=basis, level=level, penalty=strength, combine=combine)
        stiffness = Smoothness(Hierarchies.fit(basis, x), strength).stiffness(model.terms)
        c = model.coefficients[:, 0]
        return np.mean((model.predict(x)[:, 0] - y) ** 2) + strength * c @ stiffness @ c

    joint, opticom, classical = map(functional, ["joint", "opticom", "classical"])
    assert joint <= opticom + 1e-12 <= classical + 2e-12


@pytest.mark.parametrize(
    ("basis", "levels", "order"), [("hat", (4, 5, 6), 2), ("spline", (7, 8), 4)]
)
def test_convergence_order(basis, levels, order):
    x = np.linspace(0, 1, 3000)[:, None]
    y = np.sin(5 * x)
    errors = [np.std(fit(x, y, basis=basis, level=k, penalty=0).predict(x) - y) for k in levels]
    np.testing.assert_allclose(-np.diff(np.log2(errors)), order, atol=0.2)


def test_polynomials_and_splines_agree_with_numpy_and_scipy():
    t = np.linspace(0, 1, 200)
    x, y = t[:, None], np.exp(np.sin(7 * t))
    legendre = fit(x, y, basis="legendre", level=9, penalty=0).predict(x)[:, 0]
    np.testing.assert_allclose(legendre, np.polynomial.Legendre.fit(t, y, 9)(t), atol=1e-9)
    # A fifth of a knot's place comes from an even grid on the range, which is padded by 2% a side.
    inner = 0.8 * np.linspace(0, 1, 5) + 0.2 * np.linspace(-0.02, 1.02, 5)
    knots = [0, 0, 0, 0, *inner[1:-1], 1, 1, 1, 1]
    spline = fit(x, y, basis="spline", level=5, penalty=0).predict(x)[:, 0]
    np.testing.assert_allclose(spline, make_lsq_spline(t, y, knots)(t), atol=1e-9)

"""The index sets, against their definitions."""

import functools
import itertools
import math

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from surrogate import Context, Samples
from surrogate_plugins.combination import CombinationRefiner
from surrogate_plugins.combination.indices import (
    Limits,
    all_terms,
    classical_coefficients,
    closure,
    indices_of,
    pack,
    unpack,
)

indices = st.dictionaries(st.integers(0, 4), st.integers(0, 3), max_size=3).map(
    lambda levels: tuple(sorted(levels.items()))
)


@functools.cache
def below(index):
    """All indices at or below this one, by the definition."""
    ranges = [[(column, lower) for lower in range(-1, level + 1)] for column, level in index]
    return {tuple(pair for pair in pairs if pair[1] >= 0) for pairs in itertools.product(*ranges)}


@given(st.lists(indices, min_size=1, max_size=4))
def test_the_closure_is_all_that_lies_below(tops):
    assert set(closure(tops)) == set().union(*map(below, tops))


@given(st.lists(indices, min_size=1, max_size=4))
def test_classical_coefficients_count_every_subspace_once(tops):
    coefficients = classical_coefficients(closure(tops))
    assert sum(coefficients.values()) == 1
    for index in coefficients:
        assert sum(c for grid, c in coefficients.items() if index in below(grid)) == 1


@pytest.mark.parametrize(("d", "level"), [(2, 4), (3, 3), (4, 4)])
def test_a_regular_grid_has_the_binomial_coefficients(d, level):
    grid = list(Limits(np.full(d, 9), np.arange(d), d, None).regular(level))
    assert len(grid) == len(set(grid)) == math.comb(level + d, d)
    for index, coefficient in classical_coefficients(grid).items():
        q = level - sum(own + 1 for _, own in index)
        assert coefficient == (-1) ** q * math.comb(d - 1, q)


@given(st.lists(indices, min_size=1, max_size=4, unique=True))
def test_terms_know_their_indices(chosen):
    sizes = (1, 2, 3, 5, 9)
    terms = all_terms(chosen, sizes)
    assert unpack(pack(terms)) == terms
    assert list(dict.fromkeys(indices_of(pack(terms), sizes))) == chosen


def is_admissible(index_set):
    """Garcke's equation 8."""
    return all(below(index) <= index_set for index in index_set)


def offered(algorithm, search, samples):
    """All the candidates of the next round, and the active set among them."""
    table = algorithm.candidates(search.old_set(algorithm.hierarchies.sizes), search, samples)
    return [{t.index(cell) for cell in np.flatnonzero(t.open)} for t in (table, table.admissible())]


def check_sets(algorithm, search, samples):
    sizes = algorithm.hierarchies.sizes
    old, fitted = set(search.old_set(sizes)), set(indices_of(search.terms, sizes))
    terms, (_, active) = unpack(search.terms), offered(algorithm, search, samples)
    assert terms[0] == () and len(set(terms)) == len(terms)
    assert is_admissible(old) and is_admissible(old | active)
    assert old == set().union(*map(below, fitted))
    assert all(below(index) - {index} <= old for index in active)
    assert not any(set(all_terms([index], sizes)) <= set(terms) for index in active)
    assert max(map(len, old | active)) <= algorithm.limits.max_order
    if algorithm.penalty.whole_grids:  # the learned penalty may zero an ancestor's terms
        assert set(terms) == set(all_terms(old, sizes))
        assert not active & old


@settings(max_examples=60)
@given(
    st.integers(20, 160),
    st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1, max_size=3),
    st.sampled_from([0, 0.01, 0.3]),
)
def test_the_default_has_admissible_sets_after_every_step(rows, monomials, noise):
    rng, refiner, steps = np.random.default_rng(rows), CombinationRefiner(), []
    x = rng.random((rows, 4))
    y = sum(np.prod((2 * x - 1) ** np.array(powers), axis=1) for powers in monomials)
    samples = Samples.of(x, y + noise * rng.normal(size=rows))
    model = refiner.fit(samples, Context(observer=steps.append)).model

    assert steps[-1].number >= 1
    algorithm = refiner.algorithm(steps[0].state.hierarchies, samples)
    for search in {search for step in steps for search in step.state.searches}:
        check_sets(algorithm, search, samples)
    described = model.describe("0123")["indices"]
    assert is_admissible({tuple(index["levels"].items()) for index in described})
    assert sum(index["unknowns"] for index in described) == len(model.terms)


class Refinement(RuleBasedStateMachine):
    """Rounds against ever different targets, with and without look-ahead."""

    @initialize(
        basis=st.sampled_from(["auto", "hat", "legendre"]),
        penalty=st.sampled_from(["auto", "gradient"]),
        max_order=st.integers(1, 3),
    )
    def begin(self, basis, penalty, max_order):
        self.x = np.random.default_rng(0).random((150, 4))
        self.samples = Samples.of(self.x, self.x[:, 0])
        refiner = CombinationRefiner(basis=basis, penalty=penalty, max_order=max_order)
        state = refiner.start(self.samples, Context())
        self.algorithm = refiner.algorithm(state.hierarchies, self.samples)
        self.search = state.searches[0]

    def move_to(self, search, look_ahead):
        """New indices come from the active set or, looking ahead, from below a candidate."""
        sizes = self.algorithm.hierarchies.sizes
        candidates, active = offered(self.algorithm, self.search, self.samples)
        allowed = set().union(*map(below, candidates)) if look_ahead else active
        assert set(search.old_set(sizes)) - set(self.search.old_set(sizes)) <= allowed
        check_sets(self.algorithm, search, self.samples)
        self.search = search

    @rule(powers=st.tuples(*[st.integers(0, 2)] * 4), look_ahead=st.booleans())
    def refine(self, powers, look_ahead):
        y = np.prod((2 * self.x - 1) ** np.array(powers), axis=1)
        samples = Samples.of(self.x, y - y.mean())
        algorithm = attrs.evolve(self.algorithm, look_ahead=look_ahead)
        if len(self.search.terms) == 1:  # a round from the constant makes two moves
            self.move_to(algorithm.add_significant_lines(self.search, samples, Context()), False)
        self.move_to(algorithm.refine(self.search, samples, Context()), look_ahead)


TestRefinement = Refinement.TestCase
TestRefinement.settings = settings(max_examples=60, stateful_step_count=6)

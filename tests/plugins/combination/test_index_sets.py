"""The index sets, against their definitions."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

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


class Refinement(RuleBasedStateMachine):
    """Rounds against ever different targets, with and without look-ahead."""

    @initialize(
        basis=st.sampled_from(["hat", "auto", "legendre"]),
        penalty=st.sampled_from(["gradient", "auto"]),
        max_order=st.integers(1, 3),
    )
    def begin(self, basis, penalty, max_order):
        self.options = {"basis": basis, "penalty": penalty, "max_order": max_order}
        self.x = np.random.default_rng(0).random((150, 4))
        self.samples = Samples.of(self.x, self.x[:, 0])
        state = CombinationRefiner(**self.options).start(self.samples, Context())
        self.hierarchies, self.search = state.hierarchies, state.searches[0]

    def rules_for(self, look_ahead):
        refiner = CombinationRefiner(**self.options, look_ahead=look_ahead)
        return refiner.rules(self.hierarchies, self.samples)

    def fitted(self):
        return indices_of(self.search.terms, self.hierarchies.sizes)

    def candidates(self, look_ahead):
        frontier = self.rules_for(look_ahead).frontier(self.search, self.samples)
        return {frontier.index(cell) for cell in np.flatnonzero(frontier.open)}

    @rule(powers=st.tuples(*[st.integers(0, 2)] * 4), look_ahead=st.booleans())
    def refine(self, powers, look_ahead):
        y = np.prod((2 * self.x - 1) ** np.array(powers), axis=1)
        offered, before = self.candidates(look_ahead), set(self.fitted())
        samples = Samples.of(self.x, y - y.mean())
        self.search = self.rules_for(look_ahead).advance(self.search, samples, Context())
        assert set(self.fitted()) <= set(closure(offered | before)) or before == {()}

    @invariant()
    def the_old_set_is_admissible_and_within_the_limits(self):
        fitted, terms = set(self.fitted()), unpack(self.search.terms)
        assert terms[0] == ()
        assert len(set(terms)) == len(terms)
        assert max(map(len, fitted)) <= self.options["max_order"]
        if self.options["penalty"] == "gradient":  # the other penalty drops an ancestor's terms
            assert all(below(index) <= fitted for index in fitted)
            assert set(terms) == set(all_terms(fitted, self.hierarchies.sizes))

    @invariant()
    def the_active_set_borders_on_the_old_set(self):
        old = set().union(*map(below, self.fitted()))
        active, terms = self.candidates(look_ahead=False), set(unpack(self.search.terms))
        assert all(below(index) - {index} <= old for index in active)
        assert active <= self.candidates(look_ahead=True)
        assert not any(set(all_terms([index], self.hierarchies.sizes)) <= terms for index in active)
        if self.options["penalty"] == "gradient":
            assert not active & old


TestRefinement = Refinement.TestCase

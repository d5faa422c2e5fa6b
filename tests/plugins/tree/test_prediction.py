"""Trees whose leaves predict."""

from typing import final

import attrs
import numpy as np
import pytest

from surrogate import Context, LocalModel, Model, Samples, Surrogate, create, load
from surrogate_plugins.tree import Fork, Leaf, TreeRefiner
from surrogate_plugins.tree.boundary import Boundary
from surrogate_plugins.tree.pieces import find_pieces


@final
@attrs.frozen(eq=False)
class Counted(LocalModel):
    model: LocalModel
    calls: list = attrs.Factory(list)

    def fit(self, samples, context):
        self.calls.append(len(samples))
        return self.model.fit(samples, context)


def draw(function, rows, seed=0, inputs=2):
    x = np.random.default_rng(seed).random((rows, inputs))
    return Samples.of(x, function(x))


def in_disc(x):
    return (x[:, 0] - 0.3) ** 2 + (x[:, 1] - 0.4) ** 2 < 0.3


def trend(x):
    return np.sin(4 * x[:, 0]) + x[:, 1] ** 2


def jump(x):
    return trend(x) + 0.5 * in_disc(x)


@pytest.fixture(scope="module")
def jump_fit():
    counted = Counted(create("combination"))
    return TreeRefiner(counted, max_depth=3).fit(draw(jump, 500), Context()), counted.calls


def test_a_curved_jump_is_split_with_few_fits(jump_fit):
    fit, calls = jump_fit
    new = draw(jump, 4000, seed=1)
    errors = np.abs(fit.model.predict(new.x) - new.y)
    assert fit.model.describe("ab")["leaves"] == 2
    assert len(calls) == 3
    assert np.mean(errors < 0.01) > 0.98


def test_nothing_is_averaged_across_a_jump(jump_fit):
    x = draw(jump, 4000, seed=1).x
    heights = jump_fit[0].model.predict(x)[:, 0] - trend(x)
    assert np.minimum(np.abs(heights), np.abs(heights - 0.5)).max() < 0.05


def test_spread_warns_of_misrouting(jump_fit):
    model, new = jump_fit[0].model, draw(jump, 4000, seed=1)
    misrouted, spread = np.abs(model.predict(new.x) - new.y)[:, 0] > 0.25, model.spread(new.x)
    assert np.median(spread[misrouted]) > 0.1
    assert np.median(spread) < 0.01


def test_held_out_errors_count_misrouting(planes):
    held_out, true = [], []
    new = draw(in_disc, 4000, seed=99)
    for seed in range(6):
        rows = draw(lambda x: in_disc(x) * 1.0, 200, seed)
        fit = TreeRefiner(planes, max_depth=2).fit(rows, Context())
        held_out.append(fit.error(rows))
        true.append(np.mean((fit.model.predict(new.x) - new.y) ** 2))
    assert 0.7 < np.mean(held_out) / np.mean(true) < 2


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_smooth_problem_costs_one_fit(noise):
    counted, rng = Counted(create("combination")), np.random.default_rng(1)
    rows = draw(lambda x: trend(x) + noise * rng.normal(size=len(x)), 300, inputs=4)
    assert isinstance(TreeRefiner(counted, tolerance=0).fit(rows, Context()).model, Leaf)
    assert counted.calls == [300]


@pytest.mark.parametrize("seed", range(3))
def test_pieces_far_worse_than_the_local_model_cost_no_fit(seed):
    counted = Counted(create("gaussian_process"))  # it finds the direction, and kriging cannot
    rows = draw(lambda x: np.tanh(4 * (x.sum(axis=1) - 4)), 200, inputs=8, seed=seed)
    assert isinstance(TreeRefiner(counted, tolerance=0).fit(rows, Context()).model, Leaf)
    assert counted.calls == [200]


def test_two_levels_that_no_input_tells_apart_cost_one_fit():
    counted, rng = Counted(create("combination")), np.random.default_rng(1)
    rows = draw(lambda x: trend(x) + 3 * (rng.random(len(x)) < 0.3), 150)
    assert isinstance(TreeRefiner(counted).fit(rows, Context()).model, Leaf)
    assert counted.calls == [150]


def test_a_leaf_within_the_tolerance_of_the_context_stays_whole(planes):
    assert isinstance(TreeRefiner(planes).fit(draw(jump, 99), Context(tolerance=1)).model, Leaf)


def test_a_kink_is_located_where_the_sides_cross(tmp_path):
    x = np.random.default_rng(0).random((3100, 3))
    y = np.maximum(x @ [1, 2, 0], 3 * x[:, 2] + 0.2)
    Surrogate(TreeRefiner("combination"), n_jobs=1).fit(x[:100], y[:100]).save(tmp_path / "m.h5")
    np.testing.assert_allclose(load(tmp_path / "m.h5").predict(x), y, atol=1e-4)


def test_a_small_jump_is_found_in_inputs_and_outputs_that_span_decades(planes):
    x = np.random.default_rng(0).random((200, 3))
    reynolds = 300 * 30 ** x[:, 0] * 10 ** x[:, 1]
    y = np.where(reynolds < 2300, 64 / reynolds, 0.316 / reynolds**0.25) * (1 + 0.2 * x[:, 2])
    x = (np.array([30, 10, 2]) ** x - 1) / [29, 9, 1]
    rows = Samples.of(x, y / y.std())
    pieces = find_pieces(rows, planes.fit(rows, Context()), np.ones(3), ["responsibility"], 10)
    sides = pieces.propose(rows, Boundary(np.ones(3)), Context()).sides
    assert len(set(sides ^ (reynolds < 2300))) == 1
    assert pieces.gain > 0.9


def test_of_many_rows_each_reaches_its_side(planes):
    rows = draw(lambda x: x[:, 0] + in_disc(x), 1200)
    tree = TreeRefiner(planes, max_depth=2).fit(rows, Context()).model
    assert in_disc(rows.x).sum() in (tree.low.rows, tree.high.rows)
    assert len(planes.calls) == 3


def test_a_step_in_one_input_is_cut_between_its_nearest_rows(planes):
    rows = draw(lambda x: x.sum(axis=1) + (x[:, 3] > 0.37), 200, inputs=6)
    tree, column = TreeRefiner(planes).fit(rows, Context()).model, rows.x[:, 3]
    assert column[column < 0.37].max() < tree.gate.position < column[column > 0.37].min()
    assert tree.describe("abcdef")["nodes"][0]["input_weights"] == {"d": 1.0}


def test_without_rivals_the_gate_is_the_classifiers(planes):
    rows = draw(lambda x: x.sum(axis=1) + (x[:, 1] > 0.37), 200)
    tree = TreeRefiner(planes, rivals=False).fit(rows, Context()).model
    assert tree.gate.describe("ab")["kind"] == "rvm"


@pytest.mark.parametrize("start", ["kmeans", "responsibility", "inputs"])
def test_each_start_finds_a_plain_step(start, planes):
    rows = draw(lambda x: x[:, 0] + 3 * (x[:, 1] > 0.6), 200)
    tree = TreeRefiner(planes, starts=start, max_depth=2).fit(rows, Context()).model
    assert tree.record.start == start
    np.testing.assert_allclose(tree.predict(rows.x), rows.y, atol=1e-9)


@pytest.mark.parametrize("scouts_itself", [False, True])
def test_a_stiff_model_is_split_and_blended_on_a_smooth_problem(scouts_itself, planes):
    rows, new = draw(trend, 600), draw(trend, 2000, seed=1)

    def error(**options):
        tree = TreeRefiner(planes, scout=planes if scouts_itself else None, **options)
        return np.std(tree.fit(rows, Context()).model.predict(new.x) - new.y)

    assert error(max_depth=4) < error(max_depth=4, blend=False) < error(max_depth=1) / 4


def test_gradient_of_a_blend_matches_differences(planes):
    tree = TreeRefiner(planes, max_depth=3, blend=True).fit(draw(trend, 400), Context()).model
    x = draw(trend, 20_000, seed=1).x
    x = np.vstack([x[np.abs(tree.gate.log_odds(x)) < tree.half_width][:50], x[:200]])
    assert len(x) > 210
    np.testing.assert_allclose(tree.gradient(x), Model.gradient(tree, x), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(np.vstack([tree.predict(row[None]) for row in x]), tree.predict(x))


def test_a_model_short_of_modes_gets_more_leaves(arc, planes):
    rows, new = arc(400), arc(500, seed=1)
    trees = (TreeRefiner(create("ppca", rank=1, coordinates=planes), max_depth=k) for k in (1, 4))
    whole, split = (np.std(t.fit(rows, Context()).model.predict(new.x) - new.y) for t in trees)
    assert split < whole / 5


def test_a_leaf_without_a_basis_stands_for_the_whole_space(arc, lines, planes):
    rows = arc(100)
    fork = TreeRefiner(lines, max_depth=2).fit(rows, Context()).model
    mixed = attrs.evolve(fork, low=TreeRefiner(planes, max_depth=1).fit(rows, Context()).model)
    assert isinstance(mixed, Fork)
    assert [subspace.modes.shape for subspace in mixed.subspaces()] == [(2, 2), (2, 1)]
    np.testing.assert_array_equal(mixed.locate(rows.x), fork.gate.log_odds(rows.x) > 0)


def test_intervals_cover_and_each_leaf_has_its_own_level():
    rng = np.random.default_rng(0)
    x = rng.random((4600, 2))
    y = jump(x) + np.where(in_disc(x), 0.002, 0.03) * rng.normal(size=len(x))
    model = Surrogate(create("tree", max_depth=2), n_jobs=1).fit(x[:600], y[:600])
    low, high = model.predict_interval(x[600:])
    assert 0.86 < np.mean((low <= y[600:]) & (y[600:] <= high)) < 0.94
    covered = (low <= y[600:]) & (y[600:] <= high)
    assert min(covered[in_disc(x[600:])].mean(), covered[~in_disc(x[600:])].mean()) > 0.85
    spread, quiet = model.emulator.submodels[0].at(x[600:]).error.spread, in_disc(x[600:])
    assert np.median(spread[~quiet]) / np.median(spread[quiet]) == pytest.approx(15, rel=0.25)


def test_a_fork_keeps_the_threshold_on_which_its_spread_depends(planes):
    x = np.random.default_rng(0).random((300, 2))
    rows = Samples.of(x, 1.0 * (x.sum(axis=1) > 1))
    fork = TreeRefiner(planes, max_depth=2).fit(rows, Context()).model
    sure = attrs.evolve(fork, negligible_probability=0.5)
    assert fork.spread(x).max() > 10 * sure.spread(x).max()


def test_rows_beyond_memory_reach_their_own_leaf_in_its_own_box(planes):
    def step(x):
        return x[:, 0] + 3 * (x[:, 1] > 0.6)

    class Rest:
        def total(self, function, context):
            return function(draw(step, 5000, seed=1))

    class Streaming(LocalModel):
        def fit(self, samples, context):
            sums = samples.reduce(lambda r: np.array([len(r), r.y.sum(), r.x[:, 1].sum()]), context)
            seen.append((sums[0], *sums[1:] / sums[0]))
            return planes.fit(samples, context)

    seen = []
    rows = attrs.evolve(draw(step, 300), overflow=Rest())
    TreeRefiner(Streaming(), max_depth=2).fit(rows, Context())
    root, *sides = np.array(seen)
    assert root[0] == sides[0][0] + sides[1][0] == 5300
    np.testing.assert_allclose(sorted(side[1] for side in sides), [0.5, 3.5], atol=0.1)
    np.testing.assert_allclose([side[2] for side in sides], 0.5, atol=0.03)

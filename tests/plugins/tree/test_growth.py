"""How a tree grows, stops, resumes and accounts for itself."""

import json

import numpy as np
import pytest

from surrogate import Context, Samples, Surrogate, create, hookimpl, load, register, unregister
from surrogate.problems import kraichnan_orszag
from surrogate.runtime.executor import Executor
from surrogate_plugins.tree import Leaf, TreeRefiner, refiner


def nodes(tree, rows, context=None):
    return tree.fit(rows, context or Context()).model.describe("ab")["nodes"]


def test_ko3_beats_the_slides(lines):
    errors = []
    for seed in range(3):
        x = np.random.default_rng(seed).random((10_750, 2))
        y = kraichnan_orszag(x)
        model = Surrogate(TreeRefiner(lines, max_depth=7), n_jobs=1).fit(x[:750], y[:750])
        errors.append(np.sqrt(np.mean((model.project(x[750:], y[750:]) - y[750:]) ** 2)))
    assert np.median(errors) < 0.030


def test_the_worst_leaf_is_split_first(arc, lines):
    rows = arc(400)
    rows = rows.replace(y=rows.y * (1 + 3 * rows.x[:, :1] ** 2))
    _, *children = nodes(TreeRefiner(lines, max_leaves=2), rows)
    three = [node for node in nodes(TreeRefiner(lines, max_leaves=3), rows) if node["depth"] == 2]
    worst = np.argmax([node["rows"] * node["sigma"] ** 2 for node in children])
    assert [node["leaf"] for node in three] == [side != worst for side in (0, 1)]


def test_growth_stops_at_the_tolerance(arc, lines):
    grown = nodes(TreeRefiner(lines, tolerance=0.03), arc(500))
    assert len(grown) > 3
    assert all((node["sigma"] <= 0.03) == node["leaf"] for node in grown)


def test_noise_about_a_line_is_not_split(lines):
    rng = np.random.default_rng(0)
    x = rng.random((500, 2))
    y = x[:, :1] * np.ones(8) + 0.02 * rng.normal(size=(500, 8))
    assert len(nodes(TreeRefiner(lines), Samples.of(x, y))) == 1


@pytest.mark.parametrize("classifier", ["sharpness", "combination_classifier"])
def test_any_classifier_is_a_gate(classifier, arc, lines):
    root, *_ = nodes(TreeRefiner(lines, classifier, max_depth=2), arc(300))
    assert root["gate"]["kind"].startswith(classifier)
    assert root["sigma_ratio"] < 0.4
    assert root["mcr"] < root["mcr_bound"]


def test_a_leaf_may_be_a_tree(arc, lines):
    rows, inner = arc(300), TreeRefiner(lines, max_depth=2)
    fit = TreeRefiner(inner, max_depth=2, em_steps=1, starts="kmeans").fit(rows, Context())
    patches = [fit.model.subspaces()[number] for number in fit.model.locate(rows.x)]
    assert len(fit.model.subspaces()) == 4
    assert np.linalg.norm(rows.y - [patch.mean for patch in patches], axis=1).mean() < 0.25


def test_the_tree_is_the_same_on_any_number_of_jobs(arc, lines, monkeypatch):
    monkeypatch.setattr(refiner, "SPLITS_FOR_PROCESSES", 0)
    rows, tree = arc(1100), TreeRefiner(lines, max_depth=5)
    one, two = (tree.fit(rows, Context(executor=Executor(jobs))) for jobs in (1, 2))
    assert one.model.describe("ab")["leaves"] > refiner.SUBTREES
    assert one.model.describe("ab") == two.model.describe("ab")
    np.testing.assert_array_equal(one.residuals, two.residuals)


def test_a_small_tree_starts_no_process(arc, lines, monkeypatch):
    monkeypatch.delattr(Executor, "distribute")
    assert len(nodes(TreeRefiner(lines, max_depth=5), arc(300))) > 2 * refiner.SUBTREES


class Watcher:
    def __init__(self):
        self.numbers, self.stop_at = [], 2

    @hookimpl
    def surrogate_step(self, step):
        if not step.done:
            self.numbers.append(step.number)
            if step.number == self.stop_at:
                raise KeyboardInterrupt


def test_a_fit_resumes_from_its_checkpoint_and_is_saved(arc, lines, tmp_path):
    rows, tree = arc(200), TreeRefiner(lines, max_depth=4)
    whole = Surrogate(tree, n_jobs=1).fit(rows.x, rows.y)
    resumed, watcher = Surrogate(tree, checkpoint=tmp_path / "fit.h5", n_jobs=1), Watcher()
    register(watcher)
    try:
        with pytest.raises(KeyboardInterrupt):
            resumed.fit(rows.x, rows.y)
        watcher.stop_at = None
        resumed.fit(rows.x, rows.y).save(tmp_path / "model.h5")
    finally:
        unregister(watcher)
    assert watcher.numbers == [0, 1, 2, 2, 3]
    loaded = load(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.project(rows.x, rows.y), whole.project(rows.x, rows.y))


def awkward():
    x = np.random.default_rng(0).random((80, 2))
    curve = np.column_stack([x[:, 0], x[:, 0] ** 2, x[:, 1] ** 3])
    return {
        "one row": (x[:1], curve[:1]),
        "three rows": (x[:3], curve[:3]),
        "one-row cluster": (x, curve + 100 * (np.arange(80) == 7)[:, None]),
        "identical outputs": (x, np.ones((80, 3))),
        "a leaf of identical outputs": (x, curve * (x[:, :1] > 0.5)),
        "three points": (x, np.eye(3)[(3 * x[:, 0]).astype(int)]),
        "constant inputs": (np.zeros((80, 2)), curve),
        "inputs that tell nothing": (x, curve[::-1]),
        "one output": (x, curve[:, :1] > 0.5),
    }


@pytest.mark.parametrize("case", awkward())
@pytest.mark.parametrize("predicts", [False, True])
def test_degenerate_rows_give_a_valid_model(case, predicts, lines, planes):
    x, y = awkward()[case]
    rows = Samples.of(x, y * 1.0)
    fit = TreeRefiner(planes if predicts else lines, tolerance=0, min_rows=1).fit(rows, Context())
    model, new = fit.model, np.array([[0.2, 0.9], [-5.0, 7.0]])
    values = model.predict(new), model.gradient(new), model.log_density(x, rows.y, 0.0)
    assert all(np.isfinite(each).all() for each in (*values, fit.residuals, fit.spread))
    assert min(model.spread(new).min(), fit.spread.min()) > 0
    json.dumps(model.describe("ab"), allow_nan=False)


def test_a_gate_that_prunes_everything_leaves_one_leaf(arc, lines):
    tree = TreeRefiner(lines, create("rvm", basis=[]))
    assert isinstance(tree.fit(arc(100), Context()).model, Leaf)


def test_a_large_tree_prints_its_top_and_lists_every_node(arc, lines):
    model = TreeRefiner(lines, max_depth=8, tolerance=0).fit(arc(900), Context()).model
    described = model.describe(["speed", "load"])
    listed, text = described["nodes"], "\n".join(described["lines"])
    assert sum(node["leaf"] for node in listed) == described["leaves"] == len(model.subspaces())
    assert all(listed[node["parent"]]["depth"] == node["depth"] - 1 for node in listed[1:])
    assert f"Not shown: {len(listed) - text.count(' rows, σ')} nodes" in text
    assert len(described["lines"]) < 140
    assert listed[0]["input_weights"]["speed"] > listed[0]["input_weights"]["load"]


@pytest.mark.parametrize(
    "options",
    [{"max_depth": 0}, {"max_depth": 51}, {"starts": []}, {"starts": "random"}, {"min_gain": 1}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        TreeRefiner(**options)

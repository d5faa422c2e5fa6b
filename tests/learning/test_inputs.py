import numpy as np
import pytest
from scipy import stats

from surrogate import FileFormatError, SurrogateWarning
from surrogate.cli.inputs import read_bounds
from surrogate.learning import read_runs
from surrogate.learning.bounds import Bounds
from surrogate.learning.rounding import Rounding

DENSITY = {"304": 8.0, "6061": 2.7, "7075": 2.8}
MIXED = {"metal": set(DENSITY), "ribs": range(2, 9), "t": [1, 1.5, 4], "w": (10, 30), "F": 5}


def mass(x):
    metal, ribs, t, w, load = x
    assert (type(ribs), load) == (int, 5)
    return DENSITY[metal] + ribs * t + w


def test_every_kind_reaches_the_solver_the_checkpoint_and_the_model(quick_learn, tmp_path):
    file = tmp_path / "runs.h5"
    quick_learn(mass, MIXED, 10, file, condition="ribs * t < w")
    model = quick_learn(mass, MIXED, 40, file, condition="ribs * t < w")
    X = model.runs_.X
    assert X.tolist() == read_runs(file).X.tolist()
    assert len({tuple(x) for x in X}) == 40
    assert [set(column) for column in X.T[:3]] == [set(DENSITY), set(range(2, 9)), {1, 1.5, 4}]
    assert np.all(X[:, 1] * X[:, 2] < X[:, 3])
    assert model.emulator.inputs.categories[0] == tuple(DENSITY)
    np.testing.assert_allclose(model.predict(X), model.runs_.Y, rtol=0.05)
    again = quick_learn(mass, MIXED, 2, runs=model.runs_).runs_
    assert len({tuple(x) for x in again.X}) == 42
    with pytest.raises(FileFormatError, match="metal as 304 or 6061 or 7075"):
        quick_learn(mass, MIXED | {"metal": {"a", "b", "c"}}, 41, file)
    with pytest.raises(ValueError, match="'brass' for metal"):
        quick_learn(mass, MIXED, 1, runs=([["brass", 2, 1, 10, 5]], [1.0]))


def test_a_finite_space_is_run_once_and_whole(quick_learn):
    with pytest.warns(SurrogateWarning, match="no other inputs"):
        model = quick_learn(lambda x: x[0] * len(x[1]), [(1, 13, "int"), ["a", "bb"]], 40)
    assert sorted(map(tuple, model.runs_.X)) == [(n, s) for n in range(1, 14) for s in ("a", "bb")]
    assert model.predict([[3, "bb"]]) == pytest.approx(6, abs=0.5)


def test_a_new_condition_also_holds_for_runs_that_were_planned(quick_learn, tmp_path):
    study = np.sum, [(0, 1)] * 2
    quick_learn(*study, 4, tmp_path / "runs.h5")
    X = quick_learn(*study, 20, tmp_path / "runs.h5", condition=lambda x: x[0] < 0.05).runs_.X
    assert len(X) == 20
    assert X[4:, 0].max() < 0.05
    with pytest.raises(ValueError, match="no design"):
        quick_learn(*study, 4, condition="x1 + x2 > 2")


@pytest.mark.parametrize(
    ("entry", "oracle"), [((2, 5, "int"), stats.randint(2, 6)), (stats.poisson(2),) * 2]
)
def test_whole_numbers_have_their_probabilities(entry, oracle):
    bounds, points = Bounds.of([entry]), np.linspace(0, 1, 4001)[:, None]
    values, counts = np.unique(bounds.from_unit(points), return_counts=True)
    np.testing.assert_allclose(counts / 4001, oracle.pmf(values), atol=1e-3)
    assert np.array_equal(bounds.from_unit(bounds.snapped(points)), bounds.from_unit(points))


@pytest.mark.parametrize(
    ("text", "oracle"),
    [
        ("2*lambda^2 + 1 < web.t", lambda a, t, m: 2 * a**2 + 1 < t),
        ("-0.5 <= lambda < min(web.t, 1) / 2", lambda a, t, m: -0.5 <= a < min(t, 1) / 2),
        ("m == alu or not sqrt(web.t) > 1e0", lambda a, t, m: m == "alu" or t <= 1),
        ("m != 'm' and abs(lambda) < pi / 6", lambda a, t, m: m != "m" and abs(a) < np.pi / 6),
    ],
)
def test_a_condition_means_what_it_does_in_python(text, oracle):
    bounds = Bounds.of({"lambda": (-1, 1), "web.t": (0, 3), "m": ["alu", "m"]}, text)
    table = bounds.from_unit(np.random.default_rng(0).random((200, 3)))
    assert bounds.allows(table).tolist() == [oracle(*x) for x in bounds.labelled(table)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r + 1", "must be a comparison"),
        ("R < 1", "No input is called 'R'"),
        ("r = 1", "=="),
        ("m == stel", "alu"),
        ("m < alu", "== or !="),
        ("2 * m < 1", "numeric inputs"),
        ("print(r) < 1", "functions"),
        ("r.real < 1", "functions"),
        (3, "Give a function"),
    ],
)
def test_a_bad_condition_is_refused_at_once(text, message):
    with pytest.raises(ValueError, match=message):
        Bounds.of({"r": (0, 1), "m": ["alu", "steel"]}, text)


@pytest.mark.parametrize(("entry", "spec"), [([1, 1.25, 2], ".1f"), (["a", "b"], "d")])
def test_a_format_must_hold_the_listed_values(entry, spec):
    with pytest.raises(ValueError, match="cannot hold"):
        Rounding.of(Bounds.of({"t": entry}), {"t": [spec]})


def test_the_command_line_has_each_kind():
    texts = ("n=2:8:int", "t=1,2.5", "m=316L, alu", 'g="304","316"', "F=5e2", "k=3", "s=steel")
    assert list(read_bounds(texts).values()) == [
        *[(2, 8, "int"), {1, 2.5}, {"316L", "alu"}, {"304", "316"}, 500, 3, "steel"]
    ]
    assert read_bounds(("E=lognorm(0.1, scale=210)",))["E"].median() == pytest.approx(210)
    for entry in ("0.2-0.4", "0.2..0.4", "0,2:0,4", "nrom(0,1)", "[1,2]", "a,", ""):
        with pytest.raises(ValueError, match="Write it like"):
            read_bounds((f"x={entry}",))


@pytest.mark.parametrize("known", [0, 20])
def test_nothing_between_the_levels_of_a_study_counts_as_untested(quick_learn, known, recwarn):
    def solver(x):
        return x[0] * x[1] + x[2]

    bounds = {"ribs": range(2, 5), "t": {1, 2.5}, "w": (0, 1)}
    X = np.random.default_rng(0).uniform([2, 0, 0], [5, 2, 1], (known, 3))
    X[:, 0], X[:, 1] = X[:, 0] // 1, 1 + 1.5 * (X[:, 1] // 1)
    model = quick_learn(
        solver, bounds, 1 if known else 24, runs=(X, solver(X.T)) if known else None
    )
    assert "untested" not in model.summary() + "".join(str(each.message) for each in recwarn)
    plain = quick_learn.keywords["surrogate"].fit(model.runs_.X.astype(float), model.runs_.Y)
    assert "of their box untested" in plain.summary()


def test_a_level_that_a_study_never_ran_is_untested(quick_learn):
    X = np.column_stack([np.tile([1, 9], 12), np.linspace(0, 1, 24)])
    with pytest.warns(SurrogateWarning, match=r"untested.*such as \(t=[2-8]\), \(t=[2-8]\)"):
        model = quick_learn(np.sum, {"t": range(1, 10), "w": (0, 1)}, 1, runs=(X, X.sum(axis=1)))
    assert "of their box untested" in model.summary()

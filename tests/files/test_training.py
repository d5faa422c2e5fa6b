import numpy as np
import pytest

from surrogate import SurrogateWarning
from surrogate.files import read_table
from surrogate.files.training import Choice, Training


@pytest.fixture
def prepare(tmp_path):
    def prepare(columns, **choice):
        rows = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / "runs.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        return Training.of(read_table(tmp_path / "runs.csv"), Choice(**choice))

    return prepare


GAP, DRAG, COUNT = [0.3, 0.1, 0.4, 0.2, 0.5], [2.0, 7.0, 1.0, 8.0, 3.0], [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Run", COUNT),
        ("eval_id", COUNT),
        ("Case No.", [7, 3, 9, 12, 4]),
        ("", [4, 0, 2, 1, 3]),
        ("Unnamed: 0", COUNT),
        ("folder", [f"out/{i}" for i in COUNT]),
        ("when", [f"2024-01-0{i}" for i in COUNT]),
        ("Name", ["DP 0", "DP 0", "DP 1", "DP 2", "DP 2"]),
        ("mesh", ["fine"] * 5),
        ("g", [9.81] * 5),
        ("note", [""] * 5),
    ],
)
def test_identifiers_and_constants_are_not_inputs(prepare, name, values):
    assert prepare({name: values, "gap": GAP, "y": DRAG}).X.columns == ("gap",)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("time", COUNT),
        ("blades", COUNT),
        ("n", COUNT),
        ("index", [1.33, 1.5, 1.4, 1.0, 1.7]),
        ("material_id", [1, 2, 1, 2, 1]),
        ("case", ["hot", "cold", "hot", "cold", "hot"]),
    ],
)
def test_parameters_are_inputs_even_if_they_count(prepare, name, values):
    assert prepare({name: values, "gap": GAP, "y": DRAG}).X.columns == (name, "gap")


def test_under_numbered_titles_a_leading_counter_names_the_runs(prepare):
    with pytest.warns(SurrogateWarning, match="taken for the header"):
        training = prepare({"0": range(501, 506), "1": COUNT, "2": DRAG}, outputs=["2"])
    assert training.X.columns == ("1",)


def test_outputs_are_not_guessed(prepare):
    columns = {"gap": GAP, "drag": DRAG, "lift": COUNT}
    with pytest.raises(ValueError, match=r"--outputs.*gap, drag, lift"):
        prepare(columns)
    assert list(prepare(columns, inputs=[" GAP"]).outputs) == ["drag", "lift"]
    with pytest.warns(SurrogateWarning, match="Taking lift for inputs"):
        prepare(columns, outputs=["drag"])


def test_patterns_and_ranges(prepare):
    columns = {"gap": GAP, "p_1": DRAG, "p_2": DRAG, "T [K]": DRAG}
    assert list(prepare(columns, outputs=["P_*,t [k]"]).outputs) == ["p_1", "p_2", "T [K]"]
    assert prepare(columns, outputs=["p_2..T [K]"], ignore=["p_1"]).X.columns == ("gap",)


def test_failed_runs_are_left_out_with_their_gaps_and_categories(prepare):
    columns = {
        "gap": [0.3, "", 0.4, 0.2, 0.5],
        "kind": ["a", "odd", "b", "a", "b"],
        "y": [2, "", "NaN", 8, 3],
    }
    with pytest.warns(SurrogateWarning, match=r"2 rows of 5 .* row 3, 4\."):
        training = prepare(columns)
    assert training.X[:].tolist() == [[0.3, 0], [0.2, 0], [0.5, 1]]
    assert training.X.categories == (None, ("a", "b"))
    assert training.outputs["y"][:].tolist() == [2, 8, 3]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ([1, 2, "oops", 4, 5], "row 4, column 'a': 'oops' is not a number"),
        (["x", "x", "x", 4, "x"], "row 2, column 'a': 'x' is not a number"),
        ([f"{i} mm" for i in COUNT], "row 2, column 'a': '1 mm' is not a number"),
        ([1, 2, "", 4, 5], "row 4, column 'a': the value is missing"),
        (["x", "z", "", "x", "z"], "row 4, column 'a': the value is missing"),
        (["alu", "iron", "Alu", "alu", "iron"], "row 4, column 'a': 'Alu' is nearly 'alu'"),
    ],
)
def test_a_flawed_cell_is_named(prepare, values, complaint):
    with pytest.raises(ValueError, match=complaint):
        prepare({"a": values, "gap": GAP, "y": DRAG})


def test_declared_roles(prepare):
    columns = {"grade": [304, "316L", 304.0, 316, 316], "w": GAP, "job": [1, 1, 2, 2, 3], "y": DRAG}
    training = prepare(columns, categorical=["grade"], weights="W", runs="job")
    assert training.X.categories == (("304", "316", "316L"),)
    assert training.X[:].ravel().tolist() == [0, 2, 0, 1, 1]
    assert training.weights[:].tolist() == GAP
    np.testing.assert_array_equal(training.runs, [1, 1, 2, 2, 3])

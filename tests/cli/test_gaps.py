"""The commands on outputs that are partly missing, marked as failed, or bounded."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from commands import run
from surrogate import load
from surrogate.cli import main
from surrogate.files import output_fields, read_snapshots, read_table
from surrogate.files.meshes import Mesh, write_mesh
from surrogate.learning import read_runs

QUICK = ("--refiner", "combination(level=2)", "--jobs", "1")
FIT = ("fit", "runs.csv", "--outputs", "p,q", "-o", "m.h5", *QUICK)
LEARN = ("learn", "sh solve.sh {run} {a} {b}", "--input", "a=0:1", "--input", "b=0:1", *QUICK)


def draw(seed, count=30):
    runs = pd.DataFrame(np.random.default_rng(seed).random((count, 2)), columns=["a", "b"])
    return runs.assign(p=runs.a + runs.b, q=runs.a - runs.b)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text("a,b\n0.5,0.25\n")


@pytest.mark.parametrize(
    ("gaps", "options"), [([np.nan] * 2, ()), ([-999, 1e30], ("--missing=-999", "--missing=1e30"))]
)
def test_only_a_row_with_no_outputs_fails_and_rows_are_named_by_their_lines(gaps, options):
    for seed, name in enumerate(["runs.csv", "test.csv"]):
        runs = draw(seed)
        runs.loc[1, ["a", "p", "q"]] = [np.nan, *gaps]
        runs.loc[[4, 7], "q"] = gaps
        runs.to_csv(name, index=False)
    said = run(*FIT, *options)
    assert "1 row of 30 with no outputs, as failed runs: row 3." in said
    assert "q is missing in 2 rows (6, 9 in runs.csv)" in said
    assert "Fitted on 29 rows" in said
    lines = run("validate", "m.h5", "test.csv").splitlines()
    assert "Errors on 29 rows of test.csv" in lines
    assert [float(line.split()[1]) < 0.01 for line in lines[-2:]] == [True, True]


def test_validate_takes_marks_of_its_own():
    draw(0).to_csv("runs.csv", index=False)
    draw(1).mask(draw(1) > 1.2, -5).to_csv("test.csv", index=False)
    run(*FIT)
    assert float(run("validate", "m.h5", "test.csv").splitlines()[-2].split()[1]) > 1
    said = run("validate", "m.h5", "test.csv", "--missing", "-5")
    assert float(said.splitlines()[-2].split()[1]) < 1e-3


@pytest.mark.parametrize(
    ("limits", "expected"),
    [(["P=:2.5", "q=-1:"], [2.5, -1]), (["-1.5:2"], [2, -1.5]), (["*=-1:3"], [3, -1])],
)
def test_predictions_keep_within_limits(limits, expected):
    draw(0).to_csv("runs.csv", index=False)
    run(*FIT, *(word for text in limits for word in ("--limits", text)))
    low, high = load("m.h5").predict_interval({"a": [1], "b": [9]}, 0.5)
    assert [high[0, 0], low[0, 1]] == expected


@pytest.mark.parametrize(
    ("limits", "message"),
    [("p=1", "yield=0:1"), ("p=1:0", "yield=0:1"), ("p=a:", "yield=0:1"), ("r=0:", "p, q")],
)
def test_wrong_limits_are_refused(limits, message):
    draw(0).to_csv("runs.csv", index=False)
    result = CliRunner().invoke(main, [*FIT, "--limits", limits])
    assert result.exit_code
    assert message in result.output


@pytest.mark.parametrize(
    ("suffix", "unit"), [("parquet", 1), *product(["csv", "xlsx", "npz", "h5", "mat"], [1, 1j])]
)
def test_nan_is_written_so_that_it_reads_back(suffix, unit):
    for module in {"xlsx": ["openpyxl"], "parquet": ["pyarrow"]}.get(suffix, []):
        pytest.importorskip(module)
    runs = draw(0, 12)
    np.savez("runs.npz", a=runs.a, b=runs.b, p=runs.p, u=unit * np.c_[runs.q, runs.q * np.nan])
    run("fit", "runs.npz", "--outputs", "p,u", *QUICK)
    runs[["a", "b"]].to_csv("new.csv", index=False)
    run("predict", "model.h5", "new.csv", "--coverage", "0.5", "-o", f"out.{suffix}")
    columns = read_table(f"out.{suffix}").columns
    u = columns["u"][:] if "u" in columns else np.c_[columns["u_1"][:], columns["u_2"][:]]
    np.testing.assert_allclose(u[:, 0], unit * runs.q, atol=1e-3)
    assert np.isnan(u[:, 1]).all()
    assert columns["p"].dtype == float


@pytest.mark.parametrize("suffix", ["vtu", "vtk", "xdmf"])
def test_a_mesh_field_with_gaps_is_one_quantity(suffix):
    pytest.importorskip("pyvista")
    s = np.linspace(0, 1, 24)
    mesh = Mesh(np.c_[s, s**2, s**3], (("triangle", np.arange(24).reshape(8, 3)),), {"U": "point"})

    def field(a, b):
        return np.outer(np.where(s < 0.9, 1 + s, np.nan), [a, 1e4 * b, a + b])

    runs = draw(0, 12)[["a", "b"]]
    runs.to_csv("runs.csv", index=False)
    for number, (a, b) in enumerate(runs.to_numpy()):
        write_mesh(Path(f"run_{number}.vtu"), mesh, {"U": ("point", field(a, b))})
    said = run("fit", "runs.csv", "--snapshots", "run_*.vtu", *QUICK)
    assert said.count("Validated RMSE") == said.count("Validated RMSE of U:") == 1
    assert load("model.h5").predict([[0.5, 0.25]]).shape == (1, 24, 3)
    run("predict", "model.h5", "new.csv", "--coverage", "0.5", "-o", f"out.{suffix}")
    written = read_snapshots([f"out.{suffix}"], ["U"]).fields["U"][0]
    np.testing.assert_allclose(written, field(0.5, 0.25), 1e-3)


@pytest.mark.parametrize("name", ["Y", "y"])
def test_a_bare_array_keeps_its_name_however_it_is_divided(name):
    runs = draw(0, 12)
    np.savez("runs.npz", X=runs[["a", "b"]], **{name: runs[["p", "q"]]})
    run("fit", "runs.npz", *QUICK)
    assert [(f.name, f.shape) for f in output_fields(load("model.h5").emulator)] == [(name, (2,))]


def test_learn_keeps_what_a_run_has():
    Path("solve.sh").write_text(
        'case $1 in 2) echo "p = -9 q = -9";; 3) echo "p = $2";; 5) echo "p = $2 q = -9";;'
        '*) echo "p = $2 q = $3";; esac'
    )
    said = run(*LEARN, "--budget=12", "--outputs=p,q", "--missing=-9", "--limits", "q=0:1")
    assert "Run 2 failed: it returned -9" in said
    assert "q is missing in 2 runs (3, 5)" in said
    model = load("model.h5")
    assert model.missing == (-9,)
    assert model.predict({"a": [0.5], "b": [3]})[0] == pytest.approx([0.5, 1], abs=0.01)


@pytest.mark.parametrize("typo", [["--outputs=p,qq"], ["--outputs=p,q", "--limits", "qq=0:"]])
def test_a_misspelt_output_stops_learn_early_and_loses_no_run(typo):
    Path("solve.sh").write_text('echo "p = $2 q = $3"')
    assert "'qq'" in run(*LEARN, "--budget=50", *typo, status=1)
    assert "Run 8 " not in run(*LEARN, "--budget=9", "--outputs=p,q", "--keep-runs")
    runs = read_runs("model-runs/checkpoint.h5")
    np.testing.assert_array_equal(runs.Y, runs.X)

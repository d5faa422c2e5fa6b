import csv
import io
from pathlib import Path

import pytest
from click.testing import CliRunner

from commands import run
from surrogate import load
from surrogate.cli import main
from surrogate.cli.goals import read_limits
from surrogate.files import read_table
from surrogate.learning import read_runs

INPUTS = ["--input", "t=0.5:4", "--input", "metal=steel,alu"]
LIGHTEST = ["--minimize", "mass", "--subject-to", "stress<=1"]
ECHO = ["learn", "echo y = {a}", "--input=a=0:1", "--outputs=y", "--refiner=combination"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solved(row):
    density, strength = {"steel": (8, 1), "alu": (3, 2)}[row["metal"]]
    return row | {"mass": density * float(row["t"]), "stress": strength / float(row["t"])}


def save(rows):
    with Path("runs.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def test_suggested_rows_go_back_into_the_table_and_into_fit():
    def suggested(*words):
        return list(csv.DictReader(io.StringIO(run("suggest", *words, *INPUTS, *LIGHTEST))))

    rows = [{"note": "first"} | solved(row) for row in suggested("-n", "8")]
    for _ in range(4):
        save(rows)
        rows += map(solved, suggested("runs.csv", "-n", "2"))
    assert min(row["mass"] for row in rows if row["stress"] <= 1) == pytest.approx(6, rel=0.02)
    save(rows)
    run("suggest", "runs.csv", *INPUTS, "-o", "next.csv")
    header, pending = Path("next.csv").read_text().splitlines()
    assert header == "note,t,metal,mass,stress"
    Path("runs.csv").write_text(Path("runs.csv").read_text() + pending + "\n")
    assert pending not in run("suggest", "runs.csv", *INPUTS)
    run("fit", "runs.csv", "--inputs=t,metal", "--outputs=mass,stress", "--refiner=combination")
    assert load("model.h5").emulator.inputs.categories == (None, ("alu", "steel"))
    assert "runs.csv" in run("suggest", "runs.csv", *INPUTS, "-o", "runs.csv", status=1)


@pytest.mark.parametrize(("separator", "mark"), [(";", ","), (";", "."), ("\t", ","), (",", ".")])
def test_a_study_starts_from_a_header_and_new_rows_take_the_tables_form(separator, mark):
    table = Path("runs.csv")
    table.write_text(separator.join(["t", "metal", "mass", "stress"]) + "\n")
    first = "--decimal=point" if mark == "." else "--decimal=comma"
    for options in ([first, "-n", "7"], ["-n", "2"]):
        run("suggest", "runs.csv", *INPUTS, *LIGHTEST, *options, "-o", "next.csv")
        for row in csv.DictReader(Path("next.csv").read_text().splitlines(), delimiter=separator):
            assert mark in row["t"]
            cells = solved(row | {"t": row["t"].replace(mark, ".")}).values()
            line = separator.join(str(cell).replace(".", mark) for cell in cells)
            table.write_text(f"{table.read_text()}{line}\n")
    assert len(read_table(table).columns["t"][:].astype(float)) == 9


@pytest.mark.parametrize(
    "goal",
    [
        ["--maximize=a", "--subject-to=T<=1"],
        ["--exceedance=top>1", "--derive=top=max(T)"],
        ["--match=T=0.5,1", "--noise=0.01"],
    ],
)
def test_a_goal_takes_numbered_columns_for_one_curve(goal):
    save([{"a": a, "T_10": 2 * a, "T_9": a} for a in (0.1, 0.2, 0.3, 0.7, 0.8, 1)])
    row = run("suggest", "runs.csv", "--input=a=0:1", *goal).splitlines()[1]
    assert float(row.split(",")[0]) == pytest.approx(0.5, abs=0.03)


def test_a_program_is_led_to_each_goal_in_turn():
    def last_input(*options):
        output = run(*ECHO, *options)
        return output, read_runs("model-runs/checkpoint.h5").X[-2:, 0]

    output, _ = last_input("--budget=6", "--maximize=y", "--subject-to", "y <= 0.7")
    assert "The best run:\n  Run" in output
    assert "gave y = 0.69" in output or "gave y = 0.7\n" in output
    assert last_input("--budget=8", "--exceedance=y<0.2")[1] == pytest.approx(0.2, abs=0.05)
    matching = "--match=y=0.45", "--noise=0.01"
    assert last_input("--budget=10", *matching)[1] == pytest.approx(0.45, abs=0.05)


def test_measurements_come_from_a_table_and_a_gap_in_the_inputs_is_named():
    rows = [{"a": a, "y": a**2} for a in (0.1, 0.3, 0.6, 0.8, 1)]
    save(rows)
    Path("test.csv").write_text("specimen,y\nA,0.24\nB,0.26\n")
    words = "suggest", "runs.csv", "--input=a=0:1", "--match=test.csv", "--noise=0.01"
    assert float(run(*words).splitlines()[1].split(",")[0]) == pytest.approx(0.5, abs=0.03)
    save([*rows, {"a": "", "y": 1}])
    assert "row 7, column 'a'" in run(*words, status=1)


def test_limits_are_read_either_way_round_and_the_tightest_holds():
    texts = ("a b <= 2e2", "300>=a b", "a b>-1", "90<f<=110", "5 >= g ≥ 1")
    assert read_limits(texts) == {"a b": [-1, 200], "f": [90, 110], "g": [1, 5]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--subject-to=y<1"], "needs --minimize"),
        (["--minimize=y", "--subject-to=y=1"], "Write it like"),
        (["--minimize=y", "--exceedance=y>1"], "one goal"),
        (["--exceedance=0<y<1"], "one limit"),
        (["--match=y=1"], "need each other"),
        (["--match=absent.csv", "--noise=1"], "Give a file"),
        (["--minimize=y", "--tolerance=0.1"], "whole budget"),
    ],
)
def test_a_goal_that_makes_no_sense_costs_no_run(options, message):
    assert message in CliRunner().invoke(main, [*ECHO, "--budget=5", *options]).output
    assert not list(Path().glob("*/run_*"))


@pytest.mark.parametrize(
    "goal",
    [
        "--minimize=Y --subject-to=A>=0.1",
        "--maximize=TOP --derive=top=peak(y) --subject-to=Y<=0.9",
        "--exceedance=Y>0.5",
        "--match=Y=0.5 --noise=y=0.1",
    ],
)
def test_a_goal_ignores_letter_case(goal):
    said = run(*ECHO, "--budget=4", *goal.split())
    assert ("The best run" in said) != ("exceedance" in goal)
    save([{"a": a, "y": a} for a in (0.0, 0.3, 0.6, 1.0)])
    assert run("suggest", "runs.csv", "--input=a=0:1", *goal.split()).startswith("a,y\n")

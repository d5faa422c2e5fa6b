"""`surrogate learn` learns the numbers that were meant, from runs that belong together."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from commands import run
from surrogate import load
from surrogate.learning import read_runs
from surrogate.storage import hdf5
from surrogate.storage.atomic import locked

CHECKPOINT = "model-runs/checkpoint.h5"
STUDY = ("./solver {here}/data.txt", "--template", "deck.txt", "--outputs", "drag")
# A steel rod of 100 mm in 20 bricks, which can only move along its axis.
ROD = "\n".join(
    [
        "*NODE,NSET=NALL",
        *(f"{n + 1},{n // 4 * 5},{(0, 1, 1, 0)[n % 4]},{n % 4 // 2}" for n in range(84)),
        "*ELEMENT,TYPE=C3D8,ELSET=EALL",
        *(",".join(map(str, [e + 1, *range(4 * e + 1, 4 * e + 9)])) for e in range(20)),
        "*BOUNDARY\nNALL,2,3\n1,1\n2,1\n3,1\n4,1",
        "*MATERIAL,NAME=STEEL\n*ELASTIC\n210000,0\n*DENSITY\n{rho}",
        "*SOLID SECTION,ELSET=EALL,MATERIAL=STEEL\n*STEP\n*FREQUENCY\n1\n*END STEP\n",
    ]
)


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")
    Path("solver").write_text("#!/bin/sh\ncat deck.txt\n")
    Path("solver").chmod(0o755)
    Path("deck.txt").write_text("drag = {a}\nlift = -{a}\nlift/drag = -1\n{here}/mesh.msh\n")
    Path("data.txt").write_text("1")
    Path("mesh.msh").write_text("1")


def learn(*words, budget=3, inputs="a=1:2", code=0):
    options = ["--budget", str(budget), "--input", inputs, "--refiner", "combination"]
    return run("learn", *words, *options, status=code)


def test_the_first_run_shows_what_was_read():
    said = learn(*STUDY).splitlines()
    (a,) = read_runs(CHECKPOINT).X[0].tolist()
    assert said[1] == f'  Read drag = {a:.7g} from line 1 of standard output: "drag = {a}"'
    assert not any("Read" in line or "Warning" in line for line in said[2:])


def test_an_output_that_never_varies_is_named_early():
    said = learn(*STUDY, "--outputs", "lift/drag", budget=8)
    assert said.index("runs so far: lift/drag = -1.") < said.index("Run 6")
    assert said.count("never varies") == 1


@pytest.mark.parametrize("edited", ["solver", "deck.txt", "data.txt", "mesh.msh"])
def test_an_edited_file_is_named_and_the_runs_can_be_kept(edited):
    learn(*STUDY)
    Path(edited).write_text(Path(edited).read_text() + "\n")
    refusal = learn(*STUDY, budget=4, code=1)
    assert f" {edited}. To start anew" in refusal
    assert len(read_runs(CHECKPOINT)) == 3
    assert "Run 1 " in learn(*STUDY, "-o", "anew.h5")
    assert "Run 1 " not in learn(*STUDY, "--keep-runs", budget=4)
    assert "Run 5 " in learn(*STUDY, budget=5)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (("./solver --fine", *STUDY[1:]), "the command (was: solver '{here}/data.txt')"),
        ((*STUDY, "--template", "data.txt"), "the set of templates (was: deck.txt)"),
        ((*STUDY, "--result", "deck.txt"), "--result (was: not given)"),
        ((*STUDY[:-1], "lift"), "--outputs (was: drag)"),
        ((*STUDY, "--result", "out.vtu", "--step", "1"), "--step (was: not given)"),
    ],
)
def test_a_changed_call_is_named(words, named):
    learn(*STUDY)
    assert named in learn(*words, code=1)


def test_kept_runs_are_read_again_for_other_outputs():
    learn(*STUDY)
    assert "none gives 'mass'" in learn(*STUDY, "--outputs", "mass", "--keep-runs", code=1)
    assert "Run 1 " not in learn(*STUDY, "--outputs", "lift", "--keep-runs")
    runs = read_runs(CHECKPOINT)
    np.testing.assert_array_equal(runs.Y, runs.X * [1, -1])


def test_a_study_can_move(tmp_path, monkeypatch):
    learn(*STUDY)
    monkeypatch.chdir(shutil.copytree(tmp_path / "study", tmp_path / "moved"))
    assert "Run 4 " in learn(*STUDY, budget=4)


@pytest.mark.parametrize(("outputs", "code"), [("drag", 0), ("lift", 1), ("mass", 1)])
def test_a_study_that_does_not_say_what_made_it_is_checked_against_its_folders(outputs, code):
    learn(*STUDY)
    saved = hdf5.read(CHECKPOINT, "learn checkpoint")
    del saved["origin"]
    hdf5.write(CHECKPOINT, "learn checkpoint", saved)
    said = learn(*STUDY[:-1], outputs, budget=4, code=code)
    assert ("what is read from their folders" if code else "does not say what made") in said


def test_two_studies_do_not_share_a_folder():
    Path("model-runs").mkdir()
    with locked(Path("model-runs/.surrogate-lock"), ""):
        assert "Another process" in learn(*STUDY, "--checkpoint", "other.h5", code=1)


def test_a_table_of_runs_is_matched_by_name():
    Path("old.csv").write_text("run,Lift,a,notes,drag\n1,-1.5,1.5,fine,1.5\n2,-1.1,1.1,,1.1\n")
    Path("deck.txt").write_text('{"drag": {a}, "lift": -{a}}')
    assert "Fitted on 5 runs" in learn(*STUDY[:-2], "--runs", "old.csv")
    np.testing.assert_allclose(load("model.h5").predict({"a": [1.3]}), [[1.3, -1.3]], rtol=1e-3)


@pytest.mark.parametrize("placeholder", ["{rho}", "{rho:.3e}"])
def test_the_model_is_told_what_a_field_of_16_characters_holds(placeholder):
    learn(f"printf %.16s {placeholder}", inputs="rho=-8e-9:-7e-9", budget=18)
    runs = read_runs(CHECKPOINT)
    assert runs.Y.tolist() == runs.X[:, 0].tolist()


def test_whole_numbers_are_run_once_each():
    assert "no other inputs" in learn("echo {n:d}", inputs="n=1:5", budget=9)
    assert sorted(read_runs(CHECKPOINT).Y) == [1, 2, 3, 4, 5]


@pytest.mark.skipif(not shutil.which("ccx"), reason="needs CalculiX")
def test_calculix_gives_the_frequency_of_a_rod():
    Path("rod.inp").write_text(ROD)
    Path("solve.sh").write_text("ccx rod > log && awk '$1 == 1 {print \"f =\", $4; exit}' rod.dat")
    learn(
        "sh solve.sh", "--template", "rod.inp", "--outputs", "f", inputs="rho=7e-9:9e-9", budget=8
    )
    rho = np.array([7.3e-9, 7.85e-9, 8.6e-9])
    exact = np.sqrt(210_000 / rho) / (4 * 100)
    np.testing.assert_allclose(np.ravel(load("model.h5").predict({"rho": rho})), exact, rtol=2e-3)

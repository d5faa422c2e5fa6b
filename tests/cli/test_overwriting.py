"""No command destroys a file that the program did not make, or that was changed since."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import meshio
import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner

from commands import run
from surrogate import Surrogate, create
from surrogate.cli import main
from surrogate.files import Mesh, output, read_table
from surrogate.files.fields import mesh_attachment

TRUE_RUNS = "a,y\n0.25,0.251\n0.5,0.499\n"
LEARN = ("learn", "sh solve.sh {a}", "--input", "a=0:1", "--refiner", "combination", "-o", "m.h5")


def save_model(slope, name="a", on_mesh=False):
    a = np.linspace(0, 1, 12)
    y = slope * (np.outer(a, [1, 2, 3]) if on_mesh else a)
    model = Surrogate(create("combination", level=1), n_jobs=1)
    model.fit({name: a}, {"T": y} if on_mesh else y)
    if on_mesh:
        mesh = Mesh(np.eye(3), (("triangle", np.array([[0, 1, 2]])),), {"T": "point"})
        model.emulator.attachments.update(mesh_attachment(mesh))
    model.save("m.h5")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(*arguments):
    before = contents()
    assert "overwrit" in run(*arguments, status=1)
    assert contents() == before


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text("a\n0.25\n0.5\n")
    Path("solve.sh").write_text("echo $1")
    save_model(1)


@pytest.mark.parametrize("suffix", output.WRITERS)
def test_predictions_are_replaced_until_they_are_edited(suffix):
    predict = ("predict", "m.h5", "new.csv", "-o", f"out{suffix}")
    run(*predict)
    save_model(4)
    run(*predict)
    np.testing.assert_allclose(read_table(predict[-1]).columns["y"][:], [1, 2], rtol=1e-3)
    output.write_table(Path(predict[-1]), [{"a": np.array([0.25, 0.5]), "y": np.array([1.1, 2])}])
    assert_refused(*predict)


@pytest.mark.parametrize(
    ("target", "victim"),
    [("out.vtu", "out_2.vtu"), ("out.xdmf", "out_2.xdmf"), ("out.xdmf", "out_2.h5")],
)
def test_each_file_of_a_series_of_meshes_is_guarded(target, victim):
    predict = ("predict", "m.h5", "new.csv", "--coverage", "0.5", "-o", target)
    for slope in (1, 4):
        save_model(slope, on_mesh=True)
        run(*predict)
    written = meshio.read(target.replace(".", "_2.")).point_data["T"]
    np.testing.assert_allclose(written, [2, 4, 6], rtol=1e-3)
    Path(victim).write_text("a solver's own result")
    save_model(5, on_mesh=True)
    assert_refused(*predict)


def test_predictions_from_which_rows_were_deleted_are_kept():
    run("predict", "m.h5", "new.csv", "-o", "out.csv")
    Path("out.csv").write_text("".join(Path("out.csv").read_text().splitlines(True)[:-1]))
    assert_refused("predict", "m.h5", "new.csv", "-o", "out.csv")


def test_a_model_that_the_program_reads_is_kept():
    assert_refused("learn", "sh solve.sh {a} {here}/m.h5", *LEARN[2:], "--budget", "3")


def test_a_report_replaces_only_an_unchanged_report():
    run("report", "m.h5")
    run("report", "m.h5", "--title", "Again")
    Path("m.html").write_bytes(Path("m.html").read_bytes() + b"<p>Approved</p>")
    assert_refused("report", "m.h5")


def test_an_empty_file_is_filled_and_a_link_is_followed():
    Path("elsewhere").mkdir()
    Path("elsewhere/real.csv").touch()
    Path("out.csv").symlink_to("elsewhere/real.csv")
    for slope in (1, 4):
        save_model(slope)
        run("predict", "m.h5", "new.csv", "-o", "out.csv")
    assert Path("out.csv").is_symlink()
    assert read_table("elsewhere/real.csv").columns["y"][1] == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("victim", ["true.csv", "data.h5", "m-runs/checkpoint.h5"])
def test_no_command_replaces_runs(victim):
    Path("true.csv").write_text(TRUE_RUNS)
    shutil.copy("true.csv", "training.csv")
    with h5py.File("data.h5", "w") as file:
        file["y"] = [1.0]
    run(*LEARN, "--budget", "3")
    for command in [
        ("predict", "m.h5", "new.csv"),
        ("report", "m.h5"),
        ("fit", "training.csv"),
        ("demo",),
        (*LEARN, "--budget", "3"),
    ]:
        assert_refused(*command, "-o", victim)


def test_the_log_grows_but_yields_to_a_table_of_its_name():
    run(*LEARN, "--budget", "2")
    Path("m-runs/.surrogate-written").unlink()  # as in a study of release 0.1.0
    run(*LEARN, "--budget", "3")
    assert len(Path("m-runs/log.csv").read_text().splitlines()) == 1 + 3
    Path("m-runs/log.csv").write_text(TRUE_RUNS)
    for budget in "45":
        assert "log_2.csv" in run(*LEARN, "--budget", budget, "--runs", "m-runs/log.csv")
    assert Path("m-runs/log.csv").read_text() == TRUE_RUNS
    assert len(Path("m-runs/log_2.csv").read_text().splitlines()) == 1 + 5


def test_text_in_a_workbook_stays_text():
    texts = ["=1+1", "#N/A", "007"]
    output.write_table(Path("out.xlsx"), [{"=A1": np.array(texts), "y": np.array([0.1 + 0.2] * 3)}])
    words, numbers = openpyxl.load_workbook("out.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in words] == [(t, "s") for t in ["=A1", *texts]]
    assert numbers[1].value == 0.1 + 0.2


def test_a_table_that_is_too_wide_for_a_sheet_is_refused():
    with pytest.raises(ValueError, match="16,384 columns"):
        output.write_table(Path("out.xlsx"), [{"y": np.zeros((1, 16_385))}])


@pytest.mark.parametrize("target", ["out.h5", "out.xlsx"])
def test_a_file_that_cannot_grow_gives_one_line(target):
    np.savetxt("new.csv", np.linspace(0, 1, 20_000), header="a", comments="")
    before = contents()
    limited = ["sh", "-c", 'ulimit -f 50; exec "$@"', "sh", sys.executable, "-B", "-m", "surrogate"]
    done = subprocess.run(
        [*limited, "predict", "m.h5", "new.csv", "-o", target], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, f"Error: {target}: File too large.\n")
    assert contents() == before


def test_a_name_that_the_console_cannot_spell():
    save_model(1, "α")
    Path("new.csv").write_text("α\n0.5\n", encoding="utf-8")
    western = CliRunner(charset="cp1252")
    assert rb"\u03b1" in western.invoke(main, ["show", "m.h5"]).stdout_bytes
    assert western.invoke(main, ["predict", "m.h5", "new.csv"]).stdout_bytes.decode()[:3] == "α,y"


def test_patterns_are_not_expanded_on_windows(monkeypatch):
    monkeypatch.setattr("click.core.os", type("Windows", (), vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["surrogate", "show", "m*.h5"])
    with pytest.raises(Exception, match=r"'m\*.h5' does not exist"):
        main(standalone_mode=False)

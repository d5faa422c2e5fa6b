import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from commands import run
from surrogate import load
from surrogate.cli import main
from surrogate.learning import read_runs

SQUARE = ["--input", "a=0:1", "--input", "b=1:100:log", "--refiner", "combination"]
CHECKPOINT = "model-runs/checkpoint.h5"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learn(command, budget, *options, code=0):
    return run("learn", command, "--budget", str(budget), *SQUARE, *options, status=code)


def script(text, name="solver"):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)


def ends(pid):
    for _ in range(500):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.02)
    return False


def test_values_arrive_exactly_and_the_same_call_continues():
    script('echo "iteration 1 of 1"; echo "$1, $2"; echo done; echo warning >&2')
    learn("./solver {a} {b}", 18, "--outputs", "p,q", "--jobs", "2")
    assert "Resuming from the 18 runs" in learn("./solver {a} {b}", 20, "--outputs", "p,q")
    runs = read_runs(CHECKPOINT)
    np.testing.assert_array_equal(runs.Y, runs.X)
    assert len(list(Path("model-runs").glob("*run_*"))) == len(runs) == 20
    assert Path("model-runs/run_0020/stderr.txt").read_text() == "warning\n"
    model = load("model.h5")
    assert model.emulator.outputs.names == ("p", "q")
    np.testing.assert_allclose(model.predict({"b": [30], "a": [0.5]}), [[0.5, 30]], 1e-4)


def test_there_is_no_shell():
    script('printf "%s\\n" "$@" > arguments; echo 1')
    output = learn("./solver {a} '{b} $(touch x)' ; touch {x} * ${a}", 1)
    a, b = read_runs(CHECKPOINT).X[0].tolist()
    words = Path("model-runs/run_0001/arguments").read_text().splitlines()
    assert words == [repr(a), f"{b!r} $(touch x)", ";", "touch", "{x}", "*", "${a}"]
    assert "no shell" in output


def test_templates_are_filled_and_a_script_is_found_from_the_runs_folder():
    Path("case/system").mkdir(parents=True)
    Path("case/system/dict").write_bytes(b"flow { speed {a}; } \xb5 {run}\r\n")
    Path("case/mesh.bin").write_bytes(b"\0{a}")
    Path("deck.txt.template").write_text("{b}")
    Path("solve.sh").write_text("cat deck.txt")
    learn("sh solve.sh", 2, "--template", "case", "--template", "deck.txt.template")
    run, folder = read_runs(CHECKPOINT)[1], Path("model-runs/run_0002")
    a, b = run.x.tolist()
    assert run.y == b
    assert (folder / "system/dict").read_bytes() == b"flow { speed %r; } \xb5 2\r\n" % a
    assert (folder / "mesh.bin").read_bytes() == b"\0{a}"
    assert json.loads((folder / "inputs.json").read_text()) == {"a": a, "b": b}


@pytest.mark.parametrize(
    ("text", "options", "fields", "y"),
    [
        ("0.5", "", {}, 0.5),
        ("1 2\n[3. 4.]\n---", "", {}, [3, 4]),
        ("u = 9\nnu = 7\nv: 1.5D+01 m, u=2.", "--outputs u,v", {"u": (), "v": ()}, [2, 15]),
        ('{"u": 1, "v": [2, 3]}', "", {"u": (), "v": (2,)}, [1, 2, 3]),
        ("0.5", "--result out.txt", {}, 0.5),
        ("1 2 3", "--result out.txt", {}, [1, 2, 3]),
        ("1\n2\n3", "--result out.dat --outputs T", {"T": (3,)}, [1, 2, 3]),
        ("u = 1", "--result out.log --outputs u", {"u": ()}, 1),
        ("u;v;ok\n1,5;2;yes", "--result out.csv --outputs v,u", {"v": (), "u": ()}, [2, 1.5]),
        ("t,u\n0,5\n1,6", "--result out.csv --outputs u", {"u": (2,)}, [5, 6]),
        ('{"u": 1, "v": "x"}', "--result out.json --outputs u", {"u": ()}, 1),
    ],
)
def test_outputs_are_read(text, options, fields, y):
    Path("answer").write_text(text + "\n")
    script(f'tee {options.split()[1] if "--result" in options else ""} < "$1"')
    learn("./solver {here}/answer {a} {b}", 1, *options.split())
    runs = read_runs(CHECKPOINT)
    assert runs.fields == fields
    assert runs[0].y.tolist() == y


def test_a_model_of_mesh_fields_predicts_onto_the_mesh():
    meshio = pytest.importorskip("meshio")
    points, cells = np.eye(3), [("triangle", [[0, 1, 2]])]
    data = {"T": [111.0, 2, 3], "u": 222 * np.eye(3)}
    meshio.Mesh(points, cells, data).write("out.vtk", binary=False)
    Path("out.vtk").write_text(Path("out.vtk").read_text().replace("111.0", "{a}"))
    learn("true {b}", 8, "--template", "out.vtk", "--result", "out.vtk", "--field", "T,u")
    Path("new.csv").write_text("a,b\n0.25,10\n")
    words = ["predict", "model.h5", "new.csv", "-o", "new.vtu", "--coverage", "0.5"]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output
    np.testing.assert_allclose(meshio.read("new.vtu").point_data["T"], [0.25, 2, 3], 1e-4)


def test_failures_are_logged_and_a_time_out_kills_the_programs_children():
    script(
        """case $1 in
        2) trap "" TERM; sleep 600 & echo $! > ../child; wait;;
        3) echo 1; echo "=mesh is tangled" >&2; exit 4;;
        4) echo converged;;
        5) echo 1; echo nan;;
        6) echo 1 2;;
        7) sleep 600 & echo $! > ../straggler; echo 1;;
        *) echo $2;;
        esac"""
    )
    assert "5 of 9 runs failed" in learn("./solver {run} {a} {b}", 9, "--timeout", "1")
    with Path("model-runs/log.csv").open() as log:
        reasons = [row["why it failed"] for row in csv.DictReader(log)]
    words = ["timed out", "status 4: =mesh is tangled", "no line of numbers", "NaN", "shape (2,)"]
    assert all(word in reason for word, reason in zip(words, reasons[1:6], strict=True))
    assert all(
        ends(Path("model-runs", name).read_text().strip()) for name in ("child", "straggler")
    )


def test_a_broken_program_stops_early_and_its_old_results_are_not_read():
    script("echo 5 > out.txt; echo 'no licence' >&2; exit 1")
    assert "no licence" in learn("./solver {a} {b}", 50, "--result", "out.txt", code=1)
    assert len(list(Path("model-runs").glob("run_*"))) == 8
    assert "out.txt" in learn("true {a} {b}", 50, "--result", "out.txt", code=1)
    assert "no-such-program" in learn("no-such-program {a} {b}", 50, code=1)
    assert not Path("model.h5").exists()


def test_given_runs_and_distributions():
    Path("old.csv").write_text("c,b,a,y\n5,2,0.5,0.5\n5.1,3,0.25,0.25\n")
    options = ["--input", "c=norm(5, 0.1)", "--runs", "old.csv", "--outputs", "y"]
    assert "Fitted on 18 runs" in learn("echo y = {a} {b} {c}", 16, *options)
    assert abs(read_runs(CHECKPOINT).X[:, 2].mean() - 5) < 0.03


def test_labels_and_whole_numbers_reach_the_program_and_the_log():
    Path("old.csv").write_text("a,b,n,metal,y\n0.5,2,3,Steel,3\n")
    kinds = [f"--input={text}" for text in ("n=2:4:int", "metal=steel,316L", "F=5")]
    options = [*kinds, "--condition", "n > 2 or metal == '316L'", "--runs", "old.csv"]
    assert "Fitted on 13 runs" in learn(
        "echo y = {n} {metal} {F} {a} {b}", 12, *options, "--outputs=y"
    )
    with Path("model-runs/log.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        words = Path(f"model-runs/run_{row['run']:0>4}/stdout.txt").read_text().split()
        assert words[2:5] == [row["n"], row["metal"], "5"]
    assert {row["metal"] for row in rows if row["n"] == "2"} == {"316L"}
    assert load("model.h5").emulator.inputs.categories[3] == ("316L", "steel")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_command_takes_its_programs_along_and_resumes(blow):
    script(
        "echo $1 >> ../calls; [ $1 = 4 -a ! -e ../pid ] && echo $$ > ../pid && sleep 600; echo $2"
    )
    words = [sys.executable, "-m", "surrogate", "learn", "--budget", "6", *SQUARE]
    with subprocess.Popen(
        [*words, "--", "./solver", "{run}", "{a}", "{b}"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        pid = Path("model-runs/pid")
        while process.poll() is None and not (pid.exists() and pid.read_text()):
            time.sleep(0.02)
        os.kill(process.pid, blow)
    assert ends(pid.read_text().strip())
    learn("./solver {run} {a} {b}", 6)
    assert Path("model-runs/calls").read_text().split() == list("1234456")


def test_programs_run_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    script("echo $PPID")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        learn("./solver {a} {b}", 4, "--scheduler", cluster.scheduler_address)
        assert read_runs(CHECKPOINT).Y.tolist() == [cluster.workers[0].pid] * 4


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("echo {a} {B}", [], "never see the input 'b'"),
        ("echo '{a} {b}", [], "Cannot split"),
        ("", [], "empty"),
        ("echo {a} {b} {c}", ["--input", "c=5-6"], "Write it like"),
        ("echo {a} {b}", ["--condition", "a < B"], "No input is called"),
        ("echo {a} {b} {c}", ["--input", "c=describe(1)"], "Write it like"),
        ("echo {a} {b} {c}", ["--input", "c=2:1"], "the lower first"),
        ("echo {a} {b}", ["--input", "a=1:2"], "a name of its own"),
        ("echo {a} {b} {run}", ["--input", "run=1:2"], "Rename"),
        ("echo {a} {b}", ["--result", "../out.txt"], "share"),
        ("echo {a} {b}", ["--template", "."], "land in the template"),
        ("echo {a} {b}", ["-o", "same.h5", "--checkpoint", "same.h5"], "overwrite"),
    ],
)
def test_mistakes_are_refused_before_any_run(command, options, message):
    result = CliRunner().invoke(main, ["learn", command, "--budget", "5", *SQUARE, *options])
    assert result.exit_code
    assert message in result.output
    assert not list(Path().glob("*/run_*"))


def test_a_placeholder_sets_the_fidelity(tmp_path, monkeypatch):
    def learn_with(levels):
        words = [
            "learn",
            "awk 'BEGIN { print \"y =\", sin(5 * {a}) + {h} * {a} }'",
            "--input=a=0:1",
        ]
        words += [
            "--budget=60",
            "--outputs=y",
            "--refiner=gaussian_process",
            f"--fidelity={levels}",
        ]
        return CliRunner().invoke(main, words).output

    monkeypatch.chdir(tmp_path)
    assert "needs {size} in the command" in learn_with("size=2:1,1:8")
    assert "two or more levels" in learn_with("h=2,1")
    assert "coarser runs in" in learn_with("h=2:1,0.5:8")
    coarse, fine = (pd.read_csv(f"model-runs/{each}log.csv") for each in ("level0/", ""))
    assert len(coarse) + 8 * len(fine) == 60
    np.testing.assert_allclose(coarse.y, np.sin(5 * coarse.a) + 2 * coarse.a, atol=1e-5)
    assert load("model.h5").predict([[0.3]]).item() == pytest.approx(np.sin(1.5) + 0.15, abs=0.01)
    assert "{h}" in learn_with("h=3:1,0.5:8")

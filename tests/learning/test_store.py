import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from surrogate import FileFormatError
from surrogate.learning import SolverError, read_runs
from surrogate.storage import hdf5

SQUARE = [(0, 1), (0, 1)]
# No main guard, on purpose. Each run leaves a line; those after the 20th hang.
SCRIPT = """
import os, sys, time
from surrogate import learn

def solver(x):
    with open("calls.txt", "a") as log:
        log.write(f"{os.getpid()}\\n")
    if len(open("calls.txt").readlines()) > 20:
        time.sleep(600)
    return x[0] * x[1]

learn(solver, [(0, 1), (0, 1)], 60, checkpoint="runs.h5", n_jobs=int(sys.argv[1]))
"""


def recording(calls, stop_at=None):
    def solver(x):
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        calls.append(tuple(x))
        return np.nan if x[0] > 0.9 else np.abs(x - 0.3)

    return solver


@pytest.mark.filterwarnings("ignore:.*runs failed")
@pytest.mark.parametrize("stop_at", [0, 5, 16, 21])
def test_a_resumed_study_makes_the_runs_of_an_uninterrupted_one(quick_learn, tmp_path, stop_at):
    straight, resumed, file = [], [], tmp_path / "runs.h5"
    quick_learn(recording(straight), SQUARE, 30)
    with pytest.raises(KeyboardInterrupt):
        quick_learn(recording(resumed, stop_at), SQUARE, 40, checkpoint=file)
    assert len(read_runs(file)) == stop_at
    for budget in (23, 30, 30, 10):
        runs = quick_learn(recording(resumed), SQUARE, budget, file, keep_runs=True).runs_
    assert resumed == straight == [tuple(run.x) for run in runs]
    assert {run.reason for run in runs.failed} == {"it returned NaN"}
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("jobs", "blow"), [(1, signal.SIGKILL), (2, signal.SIGKILL), (2, signal.SIGINT)]
)
def test_a_killed_process_loses_no_run_and_leaves_no_worker(
    quick_learn, wait_until, alive, tmp_path, jobs, blow
):
    (tmp_path / "study.py").write_text(SCRIPT)
    log, file = tmp_path / "calls.txt", tmp_path / "runs.h5"
    log.touch()
    with subprocess.Popen(
        [sys.executable, "study.py", str(jobs)],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: len(log.read_text().split()) > 20)
            with pytest.raises(OSError, match="Another process"):
                quick_learn(sum, SQUARE, 60, checkpoint=file)
            wait_until(lambda: len(read_runs(file)) >= len(log.read_text().split()) - jobs)
            process.send_signal(blow)
            assert process.wait(60) == -blow
        finally:
            process.kill()
    wait_until(lambda: not any(map(alive, set(log.read_text().split()))))

    before, calls = read_runs(file), []
    assert len(before) == len(before.succeeded) >= 19
    model = quick_learn(
        lambda x: calls.append(tuple(x)) or x[0] * x[1], SQUARE, 30, file, keep_runs=True
    )
    assert len(calls) == 30 - len(before)
    assert set(map(tuple, model.runs_.X)) == set(calls) | set(map(tuple, before.X))
    assert len(np.unique(model.runs_.X, axis=0)) == 30


@pytest.mark.parametrize(
    "other",
    [
        [(1, 2), (1, 3)],
        [(1, 2), (1, 2, "log")],
        [(1, 2), stats.triang(0.5, 1, 1)],
        [(1, 2)] * 3,
        {"b": (1, 2), "a": (1, 2)},
    ],
)
def test_a_checkpoint_for_other_bounds_is_left_intact(quick_learn, tmp_path, other):
    file = tmp_path / "runs.h5"
    quick_learn(sum, [(1, 2), (1, 2)], 3, checkpoint=file)
    content = file.read_bytes()
    with pytest.raises(FileFormatError, match="other bounds"):
        quick_learn(sum, other, 10, checkpoint=file)
    assert file.read_bytes() == content


def test_a_file_that_is_no_checkpoint_is_left_intact(quick_learn, tmp_path):
    quick_learn(sum, SQUARE, 3, checkpoint=tmp_path / "cut.h5").save(tmp_path / "model.h5")
    (tmp_path / "cut.h5").write_bytes((tmp_path / "cut.h5").read_bytes()[:900])
    (tmp_path / "thesis.tex").write_text("Chapter 1")
    contents = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for file in contents:
        with pytest.raises(FileFormatError, match=file.name):
            quick_learn(sum, SQUARE, 10, checkpoint=file)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == contents


@pytest.mark.parametrize("finished", [0, 20])
def test_a_mended_solver_gets_the_whole_budget(quick_learn, tmp_path, finished):
    file = tmp_path / "runs.h5"
    if finished:
        quick_learn(sum, SQUARE, finished, checkpoint=file)
    with pytest.raises(SolverError, match="NameError"):
        quick_learn(lambda x: eval("typo"), SQUARE, 40, file, keep_runs=True)
    assert len(quick_learn(sum, SQUARE, 40, file, keep_runs=True).runs_.succeeded) == 40


def test_a_solver_may_change_the_working_directory(quick_learn, tmp_path, monkeypatch):
    (tmp_path / "case").mkdir()
    monkeypatch.chdir(tmp_path)
    quick_learn(lambda x: monkeypatch.chdir(tmp_path / "case") or x[0], SQUARE, 4, "runs.h5")
    assert len(read_runs(tmp_path / "runs.h5")) == 4


def test_of_two_studies_that_start_at_once_one_is_refused(quick_learn, tmp_path):
    file, start, refused = tmp_path / "runs.h5", threading.Barrier(2), threading.Event()

    def study(_):
        start.wait()
        try:
            return quick_learn(lambda x: refused.wait(30) * x[0], SQUARE, 4, checkpoint=file)
        except OSError as error:
            refused.set()
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        model, refusal = sorted(pool.map(study, range(2)), key=lambda r: isinstance(r, str))
    assert "Another process or thread" in refusal
    np.testing.assert_array_equal(read_runs(file).X, model.runs_.X)


def test_the_gathered_file_is_on_disk_before_its_parts_go(quick_learn, tmp_path, monkeypatch):
    file, fsync, safe = tmp_path / "runs.h5", os.fsync, []

    def watched(descriptor):
        fsync(descriptor)
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            gathered = hdf5.read(file, "learn checkpoint")["runs"]
            safe.append((len(gathered), len(list(tmp_path.glob("*.parts/run-*")))))

    monkeypatch.setattr(os, "fsync", watched)
    quick_learn(sum, SQUARE, 3, checkpoint=file)
    assert safe[-1] == (3, 3)

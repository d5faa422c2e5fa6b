import os
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

from surrogate.learning import SolverError

SQUARE = [(0, 1), (0, 1)]
pytestmark = pytest.mark.filterwarnings("ignore:.*runs failed")


def product(x):
    return x[0] * x[1]


def test_two_jobs_run_at_once_in_two_processes(quick_learn, alive, tmp_path):
    def solver(x):
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return [product(x), os.getpid()]

    runs = quick_learn(solver, SQUARE, 21, n_jobs=2).runs_
    np.testing.assert_array_equal(runs.Y[:, 0], product(runs.X.T))
    workers = set(runs.Y[:, 1].astype(int))
    assert len(runs.succeeded) == 21
    assert len(workers - {os.getpid()}) == 2
    assert not any(map(alive, workers))


def test_hangs_and_crashes_fail_alone_and_leave_no_process(
    quick_learn, alive, wait_until, tmp_path
):
    def solver(x):  # the first 16 runs have one in each sixteenth
        if x[0] < 1 / 16:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            child = subprocess.Popen(["sleep", "600"])
            (tmp_path / "pids").write_text(f"{os.getpid()} {child.pid}")
            child.wait()
        if x[0] < 2 / 16:
            os._exit(7)
        if x[0] < 3 / 16:
            os.kill(os.getpid(), signal.SIGKILL)
        if x[0] < 4 / 16:
            raise ArithmeticError("diverged")
        return product(x)

    runs = quick_learn(solver, SQUARE, 16, timeout=1.5).runs_
    assert [run.reason[:36] for run in sorted(runs.failed, key=lambda run: run.x[0])] == [
        "it timed out after 1.5 s",
        "its process exited with status 7",
        "its process was killed by signal 9 (",
        "ArithmeticError: diverged",
    ]
    wait_until(lambda: not any(map(alive, (tmp_path / "pids").read_text().split())))


def test_the_error_of_a_broken_solver_comes_back_from_its_process(quick_learn):
    with pytest.raises(SolverError, match="IndexError") as caught:
        quick_learn(lambda x: x[5], SQUARE, 50, timeout=60)
    assert "in <lambda>" in caught.value.__notes__[0]


def test_a_solver_that_cannot_travel_is_refused(quick_learn):
    lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent"):
        quick_learn(lambda x: lock.locked(), SQUARE, 5, n_jobs=2)


def test_a_run_that_crashes_dask_workers_fails_alone(quick_learn):
    distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}

    def solver(x):
        if x[0] >= 0.75:
            time.sleep(1)  # Dask may not replace a worker that dies while it is starting
            os._exit(1)
        return x[0]

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.Client(host="127.0.0.1", silence_logs=50, **options),
    ):
        runs = quick_learn(solver, SQUARE, 4).runs_
    assert [run.x[0] >= 0.75 and "crashed" in run.reason for run in runs.failed] == [True]


def test_runs_go_to_the_workers_of_a_dask_client(quick_learn, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}

    def solver(x):
        if x[0] < 1 / 16:
            raise ArithmeticError("diverged")
        return [product(x), os.getpid()]

    with distributed.Client(host="127.0.0.1", **options) as client:
        workers = set(client.run(os.getpid).values())
        runs = quick_learn(solver, SQUARE, 16, checkpoint=tmp_path / "runs.h5").runs_
        assert set(runs.Y[:, 1]) == workers
        assert [run.reason for run in runs.failed] == ["ArithmeticError: diverged"]

        runs = quick_learn(
            lambda x: time.sleep(600 * (x[0] < 0.5)) or 1, SQUARE, 2, timeout=1
        ).runs_
        assert [run.reason for run in runs.failed] == ["it timed out after 1 s"]

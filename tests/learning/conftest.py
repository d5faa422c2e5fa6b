import subprocess
import time
from functools import partial

import pytest

from surrogate import Surrogate, create, learn


@pytest.fixture
def quick_learn():
    """`learn` with a final fit that takes no time, for tests of everything else."""
    return partial(learn, surrogate=Surrogate(create("combination", basis="hat"), n_jobs=1))


@pytest.fixture
def wait_until():
    def wait(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)

    return wait


@pytest.fixture
def alive():
    def is_alive(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        return bool(state.strip()) and not state.strip().startswith(b"Z")

    return is_alive

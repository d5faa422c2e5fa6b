"""Shape studies in CalculiX: python tests/benchmarks/studies.py plate|bracket FOLDER.

The runs stay in FOLDER, so a second call only fits again. The bracket needs Gmsh.
"""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from surrogate.learning.gathering import Results
from surrogate.learning.program import Program, split_command

HERE = Path(__file__).resolve().parent
STUDIES = {  # the folder, the mesher's arguments, the inputs, the numbers, and the counts of runs
    "plate": (
        HERE.parents[1] / "docs" / "examples" / "plate",
        "{r}",
        {"r": (4, 11), "t": (2.5, 7), "E": (190e3, 220e3), "Fx": (0, 8000), "Fy": (-600, 600)},
        ("frequency_1", "frequency_2", "frequency_3"),
        (60, 20),
    ),
    "bracket": (
        HERE / "bracket",
        "{hole} {t} {fillet}",
        {"hole": (4, 9), "t": (6, 10), "fillet": (4, 9), "sway": (0, 0.1)},
        ("END_total_force_fz",),
        (30, 8),
    ),
}


def surrogate(*words):
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "surrogate", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    seconds, megabytes = time.perf_counter() - began, usage.ru_maxrss / 1024
    print(f"{words[0]}: {seconds:.1f} s, {megabytes:.0f} MB in the largest process", flush=True)
    assert not status


def make_test_runs(program, bounds, count):
    """At uniformly random inputs."""
    X = np.random.default_rng(1).uniform(*np.transpose([*bounds.values()]), (count, len(bounds)))
    runs = [program.run(number, x.round(4)) for number, x in enumerate(X, 1)]
    rows = [dict(zip(bounds, run.x, strict=True)) | run.outputs for run in runs]
    pd.DataFrame(rows).astype(float).to_csv("test.csv", index=False)


def main(name, folder):
    source, arguments, bounds, numbers, (budget, tests) = STUDIES[name]
    Path(folder).mkdir(exist_ok=True)
    os.chdir(folder)
    mesher, deck = shlex.join([sys.executable, str(source / "mesh.py")]), source / f"{name}.inp"
    command = f"{mesher} {arguments} && ccx {name}"
    if not Path("test.csv").exists():
        results, words = Results((f"{name}.dat",), numbers), split_command([command], ())
        program = Program(words, tuple(bounds), Path("test").absolute(), results, (deck,))
        make_test_runs(program, bounds, tests)
    surrogate(
        *("learn", command, "--template", deck, "--budget", budget, "--jobs", 2, "-o", "model.h5"),
        *(f"--input={each}={low}:{high}" for each, (low, high) in bounds.items()),
        *("--result", f"{name}.frd", "--result", f"{name}.dat", "--keep-runs"),
        *("--outputs", ",".join(["DISP", "STRESS", *numbers])),
        *("--derive", "mises=von_mises(STRESS)", "--derive", "peak=peak(mises)"),
    )
    surrogate("validate", "model.h5", "test.csv", "--snapshots", f"test/*/{name}.frd")
    pd.read_csv("test.csv")[:1].to_csv("new.csv", index=False)
    surrogate("predict", "model.h5", "new.csv", "--mesh", "test/run_0001/mesh.inp", "-o", "new.vtu")


if __name__ == "__main__":
    main(*sys.argv[1:])

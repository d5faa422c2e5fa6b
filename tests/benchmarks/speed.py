"""The speed targets beside their peers, then every feature through every interface.

    python tests/benchmarks/speed.py [SECTION ...]

The sections are the functions in SECTIONS. It needs the extra `benchmarks`, Linux, 5 GB of
scratch space and, for EZyRB, 20 GB of memory.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import features
import generated
import h5py
import large
import numpy as np
import tree
from features import duration, seconds

from surrogate import Surrogate


def row(work, ours, peer, theirs, target):
    cells = (work, duration(ours), f"{peer}: {duration(theirs)}", f"{ours / theirs:.2f}", target)
    print("| " + " | ".join(cells) + " |", flush=True)


def lightgbm():
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1)


def friedman(rows):
    rng = np.random.default_rng(0)
    x = rng.random((rows, 10))
    return x, large.friedman1(x) + rng.normal(size=rows)


def one_row():
    rng = np.random.default_rng(0)
    arm = rng.random((2000, 8))
    cases = [
        ("`combination`", "combination", friedman(2000), "0.25"),
        ("default, Friedman 1", "auto", friedman(2000), "0.5"),
        ("default, robot arm", "auto", (arm, generated.robot_arm(arm)), "0.5"),
    ]
    for name, refiner, (x, y), target in cases:
        models = Surrogate(refiner).fit(x, y), lightgbm().fit(x, y)
        ours, theirs = (seconds(model.predict, x[7:8]) for model in models)
        row(f"One row, {name}, fitted on 2,000", ours, "LightGBM", theirs, target)


def many_rows():
    Surrogate("combination").fit(*friedman(100))
    tenth, data = seconds(Surrogate("combination").fit, *friedman(100_000)), friedman(1_000_000)
    ours = seconds(Surrogate("combination").fit, *data, patience=3)
    work = "Fit a million rows, `combination`"
    row(work, ours, "LightGBM", seconds(lightgbm().fit, *data, patience=3), "0.5")
    row(work, ours, "100,000 rows", tenth, "11")


def few_rows():
    from smt.surrogate_models import KRG

    def kriging(x, y):
        model = KRG(print_global=False)
        model.set_training_values(x, y)
        model.train()

    Surrogate().fit(*friedman(30))
    for name in ("borehole, 200 runs", "robot arm"):
        x, y = (array[:200] for array in generated.make(name)[:2])
        ours, theirs = seconds(Surrogate().fit, x, y, patience=3), seconds(kriging, x, y)
        row(f"Default fit, 200 runs of {name.split(',')[0]}", ours, "SMT kriging", theirs, "0.2")


def snapshots():
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(path := Path(folder, "runs.h5"), "w") as file:
            large.write_snapshots(file, 1)
        ours, _, error, memory = large.isolated(large.fit_ours, path, "auto")
        methods = ("correlation_matrix", "randomized_svd")
        theirs, their_error, their_memory = min(
            large.isolated(large.fit_ezyrb, path, m) for m in methods
        )
    work = f"Fit 500 × 1,000,000 from HDF5 ({memory:.1f} GB, error {error:.2g})"
    peer = f"EZyRB ({their_memory:.0f} GB, error {their_error:.2g})"
    row(work, ours, peer, theirs, "0.5, and 2 GB")


def wide_field():
    x = np.random.default_rng(0).random((1200, 4))
    for width in (20_000, 200_000):
        nodes = np.linspace(0, 1, width)
        y = np.exp(-((nodes - x[:200, :1]) ** 2) / (0.02 + x[:200, 1:2])) * (1 + x[:200, 2:3])
        model = Surrogate().fit(x[:200], y - 0.5)  # of both signs, so that its decoder is linear
        modes = np.ascontiguousarray(model.basis(x[0])[1].T)
        product = seconds(np.matmul, np.ones((1000, len(modes))), modes, patience=2)
        ours = seconds(model.predict, x[200:], patience=2)
        row(f"Predict 1,000 fields of {width:,} values", ours, "The product", product, "1.5")


def out_of_core():
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(path := Path(folder, "runs.h5"), "w") as file:
            large.write_rows(file, 1)
        for refiner in ("combination", "auto"):
            fitting, predicting, _, memory = large.isolated(large.fit_ours, path, refiner)
            work = f"Fit and predict 10 million rows from HDF5, `{refiner}`"
            times = f"{duration(fitting)} + {duration(predicting)}"
            print(f"| {work} | {times} | | {memory:.2f} GB | 1 GB |", flush=True)


def two_cores():
    case = "Plate, 20,000 rows"
    one, cold, warm = (tree.fit_time(case, jobs) for jobs in (1, 2, 2))
    row("A tree of 255 leaves, `n_jobs=2`, first fit", cold, "One core", one, "0.63")
    row("The same, with the workers running", warm, "One core", one, "0.63")


def start_up():
    def run(*command):
        subprocess.run(command, check=True, capture_output=True)

    ours = seconds(run, features.COMMAND, "--help")
    theirs = seconds(run, sys.executable, "-c", "import numpy")
    row("`surrogate --help`", ours, "`import numpy`", theirs, "3")


TARGETS = [one_row, many_rows, few_rows, snapshots, wide_field, out_of_core, two_cores, start_up]
SECTIONS = {section.__name__: section for section in [*TARGETS, features.interfaces]}

if __name__ == "__main__":
    print("| Work | Time | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
        time.sleep(0.5)  # BLAS and OpenMP threads spin for a while after their last job

"""The time of default fits, and of predictions and commands beside their peers.

python tests/benchmarks/speed.py [SECTION ...]

The sections are the functions in SECTIONS. It needs the extra `benchmarks`.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import generated
import numpy as np
from feature_cases import inputs, waves, write_csv
from large import friedman, friedman1, lightgbm
from timing import command, duration, header, row, seconds

from surrogate import Surrogate

TEST_ROWS = 10_000


def fits():
    header("Default fit", "Time", "Test error")
    Surrogate().fit(*friedman(30))
    for name, function, rows, count, noise in (
        ("exact rows of waves, 3 inputs", waves, 60, 3, 0),
        ("exact rows of the robot arm, 8 inputs", generated.robot_arm, 60, 8, 0),
        ("noisy rows of Friedman 1, 10 inputs", friedman1, 60, 10, 1),
        ("exact rows of Friedman 1, 10 inputs", friedman1, 2000, 10, 0),
        ("exact rows of Friedman 1, 10 inputs", friedman1, 200_000, 10, 0),
        ("exact rows of waves, 10 inputs", waves, 2000, 10, 0),
    ):
        x, new, model = inputs(rows, count), inputs(TEST_ROWS, count, seed=2), Surrogate()
        y, true = function(x) + noise * np.random.default_rng(0).normal(size=rows), function(new)
        taken = seconds(model.fit, x, y, patience=1.5)
        error = np.sqrt(np.mean((model.predict(new) - true) ** 2) / true.var())
        row(f"{rows:,} {name}", duration(taken), f"{error:.1e}")


def commands():
    header("Whole process", "Time")
    importing = [sys.executable, "-c", "import numpy"]
    row('`python -c "import numpy"`', duration(seconds(subprocess.check_call, importing)))
    with tempfile.TemporaryDirectory() as folder:
        y = waves(x := inputs(20, 2))
        np.savez(Path(folder, "runs.npz"), X=x, Y=y)
        write_csv(Path(folder, "runs.csv"), {"a": x[:, 0], "b": x[:, 1], "y": y})
        for title, line in (
            ("`surrogate --help`", "--help"),
            ("`surrogate fit`, 20 rows of 2 inputs in npz", "fit runs.npz -o model.h5"),
            ("`surrogate fit`, the same in CSV", "fit runs.csv --outputs y -o model.h5"),
            ("`surrogate predict`, those rows", "predict model.h5 runs.csv"),
        ):
            row(title, duration(seconds(command, folder, line, patience=1.5)))


def beside(work, ours, peer, theirs):
    row(work, duration(ours), f"{peer}: {duration(theirs)}", f"{ours / theirs:.2f}")


def kriging(x, y):
    from smt.surrogate_models import KRG

    model = KRG(print_global=False)
    model.set_training_values(x, y)
    model.train()


def peers():
    header("Work", "Time", "Peer", "Ratio")
    x, y = generated.make("borehole, 200 runs")[:2]
    ours, theirs = seconds(Surrogate().fit, x, y, patience=2), seconds(kriging, x, y)
    beside("Default fit, 200 runs of the borehole", ours, "SMT kriging", theirs)

    arm = inputs(2000, 8, seed=0)
    for name, refiner, (x, y) in (
        ("`combination`, Friedman 1", "combination", friedman(2000)),
        ("default, Friedman 1", "auto", friedman(2000)),
        ("default, robot arm", "auto", (arm, generated.robot_arm(arm))),
    ):
        models = Surrogate(refiner).fit(x, y), lightgbm().fit(x, y)
        ours, theirs = (seconds(model.predict, x[7:8]) for model in models)
        beside(f"Predict one row: {name}, fitted on 2,000", ours, "LightGBM", theirs)


SECTIONS = {each.__name__: each for each in (fits, commands, peers)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

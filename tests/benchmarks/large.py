"""Time and memory of fits on large data.

python tests/benchmarks/large.py [SECTION ...]

The sections are the functions in SECTIONS. It needs the extra `benchmarks`, Linux, 2 GB of scratch
space and 6 GB of memory.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from timing import duration, header, row, seconds


def write_snapshots(file):
    """500 runs of 4 inputs; 400,000 values each, of rank 50."""
    rng, ranks = np.random.default_rng(0), np.arange(1, 51)
    x, waves = rng.random((510, 4)), rng.normal(size=(4, 50))
    coordinates = np.sin(1.5 * x @ waves + ranks) * 0.85**ranks
    nodes = np.linspace(0, np.pi, 400_000)
    file["X"], file["X_new"] = x[:500], x[500:]
    y = file.create_dataset("Y", (500, len(nodes)), float)
    y_new = file.create_dataset("Y_new", (10, len(nodes)), float)
    for start in range(0, len(nodes), 50_000):
        part = slice(start, start + 50_000)
        y[:, part], y_new[:, part] = np.split(
            coordinates @ np.sin(np.outer(ranks, nodes[part])), [500]
        )


def friedman1(x):
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]


def friedman(rows):
    rng = np.random.default_rng(0)
    x = rng.random((rows, 10))
    return x, friedman1(x) + rng.normal(size=rows)


def lightgbm():
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1)


def write_rows(file):
    """10 million noisy rows of Friedman 1."""
    rng, rows = np.random.default_rng(0), 10_000_000
    file.create_dataset("X", (rows, 10), float)
    file.create_dataset("Y", (rows,), float)
    for start in range(0, rows, 100_000):
        x = rng.random((min(100_000, rows - start), 10))
        file["X"][start : start + len(x)] = x
        file["Y"][start : start + len(x)] = friedman1(x) + rng.normal(size=len(x))
    file["X_new"] = rng.random((10_000, 10))
    file["Y_new"] = friedman1(file["X_new"][...])


@contextmanager
def written(write):
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(path := Path(folder, "runs.h5"), "w") as file:
            write(file)
        yield path


def isolated(function, *arguments):
    """The result of a call in a new process, then that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    # Linux only. The figure from getrusage would include the parent's peak.
    kibibytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return *result, int(kibibytes) * 1024 / 1e9


def fit_ours(path, refiner):
    """The seconds to fit, and the error on new runs."""
    from surrogate import Surrogate

    with h5py.File(path) as file:
        began = time.perf_counter()
        model = Surrogate(refiner).fit(file["X"], file["Y"])
        return time.perf_counter() - began, _error(model.predict, file)


def fit_pod(path):
    """The same for a randomised POD of rank 50, with radial basis functions."""
    from scipy.interpolate import RBFInterpolator
    from sklearn.decomposition import PCA

    with h5py.File(path) as file:
        began, pod = (
            time.perf_counter(),
            PCA(50, copy=False, svd_solver="randomized", iterated_power=1),
        )
        radial = RBFInterpolator(file["X"][...], pod.fit_transform(file["Y"][...]))
        return time.perf_counter() - began, _error(lambda x: pod.inverse_transform(radial(x)), file)


def _error(predict, file):
    true = file["Y_new"][...]
    return np.sqrt(np.mean((predict(file["X_new"][...]) - true) ** 2) / true.var(axis=0).mean())


def report(data, model, function, *arguments):
    taken, error, memory = isolated(function, *arguments)
    row(data, model, duration(taken), f"{error:.1e}", f"{memory:.2f} GB")


def in_memory():
    from surrogate import Surrogate

    (x, y), new = friedman(1_000_000), np.random.default_rng(1).random((10_000, 10))
    Surrogate("combination").fit(x[:100], y[:100])
    for name, model in (("`combination`", Surrogate("combination")), ("LightGBM", lightgbm())):
        taken = seconds(model.fit, x, y, patience=2)
        error = np.sqrt(np.mean((model.predict(new) - friedman1(new)) ** 2) / friedman1(new).var())
        row("A million noisy rows of 10 inputs", name, duration(taken), f"{error:.1e}", "")


def many_rows():
    with written(write_rows) as path:
        for refiner in ("combination", "auto"):
            report("10 million, from HDF5 (0.9 GB)", f"`{refiner}`", fit_ours, path, refiner)


def wide_field():
    with written(write_snapshots) as path:
        data = "500 runs of 400,000 values, from HDF5 (1.6 GB)"
        report(data, "`auto`", fit_ours, path, "auto")
        report(data, "POD and radial basis functions", fit_pod, path)


def two_cores():
    import tree

    for jobs in (1, 2):
        taken = tree.fit_time("Plate, 20,000 rows", jobs)
        row(
            "20,000 runs of a plate",
            f"A tree of 255 leaves, `n_jobs={jobs}`",
            duration(taken),
            "",
            "",
        )


SECTIONS = {each.__name__: each for each in (in_memory, many_rows, wide_field, two_cores)}

if __name__ == "__main__":
    header("Data", "Model", "Fit", "Error", "Peak memory")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

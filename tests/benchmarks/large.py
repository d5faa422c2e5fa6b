"""Data sets too large to hold twice, and fits of them in processes of their own."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np


def write_snapshots(file, scale):
    """500 runs of 4 inputs; a million values each, of rank 50."""
    rng, ranks = np.random.default_rng(0), np.arange(1, 51)
    x, waves = rng.random((510, 4)), rng.normal(size=(4, 50))
    coordinates = np.sin(1.5 * x @ waves + ranks) * 0.85**ranks
    nodes = np.linspace(0, np.pi, int(1e6 * scale))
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


def write_rows(file, scale):
    """10 million noisy rows of Friedman 1."""
    rng, rows = np.random.default_rng(0), int(1e7 * scale)
    file.create_dataset("X", (rows, 10), float)
    file.create_dataset("Y", (rows,), float)
    for start in range(0, rows, 100_000):
        x = rng.random((min(100_000, rows - start), 10))
        file["X"][start : start + len(x)] = x
        file["Y"][start : start + len(x)] = friedman1(x) + rng.normal(size=len(x))
    file["X_new"] = rng.random((10_000, 10))
    file["Y_new"] = friedman1(file["X_new"][...])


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
    """Seconds to fit, seconds to predict the rows (ten of a field), and the error on new ones."""
    from surrogate import Surrogate

    with h5py.File(path) as file:
        began = time.perf_counter()
        model = Surrogate(refiner).fit(file["X"], file["Y"])
        fitted = time.perf_counter()
        model.predict(file["X"] if file["Y"].ndim == 1 else file["X"][:10])
        return fitted - began, time.perf_counter() - fitted, _error(model.predict, file)


def fit_ezyrb(path, method):
    from ezyrb import POD, RBF, Database, ReducedOrderModel

    with h5py.File(path) as file:
        began = time.perf_counter()
        runs = Database(file["X"][...], file["Y"][...])
        model = ReducedOrderModel(runs, POD(method, rank=50), RBF()).fit()
        return time.perf_counter() - began, _error(model.predict, file)


def _error(predict, file):
    true = file["Y_new"][...]
    return np.sqrt(np.mean((predict(file["X_new"][...]) - true) ** 2) / true.var(axis=0).mean())

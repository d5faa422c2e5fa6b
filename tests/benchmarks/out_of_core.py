"""Time and peak memory of fits from HDF5, beside a plain read of the same file.

    python tests/benchmarks/out_of_core.py [SCALE]

At SCALE 1 it writes 5 GB of scratch files. Each fit runs in a process of its own.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from surrogate import Surrogate


def write_snapshots(file, scale):
    """500 runs of 4 inputs; a million values each, of rank 50."""
    rng, ranks = np.random.default_rng(0), np.arange(1, 51)
    x = file.create_dataset("X", data=rng.random((500, 4)))[...]
    coordinates = np.sin(1.5 * x @ rng.normal(size=(4, 50)) + ranks) * 0.85**ranks
    nodes = np.linspace(0, np.pi, int(1e6 * scale))
    y = file.create_dataset("Y", (500, len(nodes)), float)
    for start in range(0, len(nodes), 50_000):
        part = slice(start, start + 50_000)
        y[:, part] = coordinates @ np.sin(np.outer(ranks, nodes[part]))


def write_rows(file, scale):
    """10 million noisy rows of Friedman 1."""
    rng, rows = np.random.default_rng(0), int(1e7 * scale)
    file.create_dataset("X", (rows, 10), float)
    file.create_dataset("Y", (rows,), float)
    for start in range(0, rows, 100_000):
        x = rng.random((min(100_000, rows - start), 10))
        y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
        file["X"][start : start + len(x)] = x
        file["Y"][start : start + len(x)] = y + rng.normal(size=len(x))


def measure(path, refiner):
    with h5py.File(path) as file:
        x, y = file["X"], file["Y"]
        began = time.perf_counter()
        for array in (x, y):
            step = max(len(array) * 2**22 // array.size, 1)
            for start in range(0, len(array), step):
                array[start : start + step]
        read = time.perf_counter()
        model = Surrogate(refiner).fit(x, y)
        fitted = time.perf_counter()
        model.predict(x if y.ndim == 1 else x[:10])
        predicted = time.perf_counter()
        model.save(saved := path.with_name("model.h5"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts KiB
        print(
            f"| {x.shape} to {y.shape} | {refiner} | {read - began:.1f} | {fitted - read:.1f} "
            f"| {predicted - fitted:.2f} | {peak:.0f} | {saved.stat().st_size / 2**20:.2f} "
            f"| {model.emulator.validation.relative:.2g} |",
            flush=True,
        )


if __name__ == "__main__":
    print("| Data | Refiner | Read, s | Fit, s | Predict, s | Peak, MB | File, MB | Error |")
    print("|---" * 8 + "|", flush=True)
    for write in (write_snapshots, write_rows):
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(path := Path(folder, "runs.h5"), "w") as file:
                write(file, float(sys.argv[1]) if len(sys.argv) > 1 else 1.0)
            for refiner in ("auto", "ppca" if write is write_snapshots else "combination"):
                job = multiprocessing.get_context("spawn").Process(
                    None, measure, args=(path, refiner)
                )
                job.start()
                job.join()

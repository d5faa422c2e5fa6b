"""The time of every feature of the default model, through every interface, at several sizes."""

import socket
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import orjson
from scipy import stats

from surrogate import Surrogate, learn, load, report

COMMAND = Path(sys.executable).with_name("surrogate")
SIZES = [(20, 1, 1), (2000, 10, 1), (1_000_000, 10, 1), (2000, 1000, 1), (200, 4, 1_000_000)]
BATCH = 100


def seconds(function, *arguments, patience=0.5):
    """The median time of as many calls as fit in `patience` seconds."""
    times = []
    while sum(times) < patience:
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return np.median(times)


def duration(time):
    scale, unit = (1, "s") if time >= 1 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
    return f"{time * scale:.{int(time * scale < 10)}f} {unit}"


def simulate(x, outputs):
    phase = 3 * x[:, 0] + np.sin(2 * x[:, :5] @ np.cos(np.arange(min(x.shape[1], 5))))
    waves = np.sin(np.outer(phase, np.arange(1, 9) / 4)) / np.arange(1, 9)
    if outputs == 1:
        return waves.sum(axis=1)
    return waves @ np.sin(np.outer(np.arange(1, 9), np.linspace(0, 3, outputs)))


def run(folder, *arguments):
    subprocess.run([COMMAND, *arguments], cwd=folder, check=True, capture_output=True)


@contextmanager
def served(path):
    """A function that posts to a server of the model, on this machine."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [COMMAND, "serve", path, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            server.stdout.readline()  # it names its address once it listens
            connection = HTTPConnection("127.0.0.1", port)

            def post(route, body):
                connection.request("POST", route, body, {"Content-Type": "application/json"})
                answer = connection.getresponse()
                assert answer.read()
                assert answer.status == 200

            yield post
        finally:
            server.terminate()


def column(rows, inputs, outputs, folder):
    x = np.random.default_rng(1).random((rows + BATCH, inputs))
    y, path, model = simulate(x, outputs), folder / "model.h5", Surrogate()
    (x, new), (y, true) = np.split(x, [rows]), np.split(y, [rows])
    np.savez(folder / "runs.npz", X=x, Y=y)
    np.savez(folder / "new.npz", X=new, Y=true)
    yield "fit", seconds(model.fit, x, y)
    yield "predict, one row", seconds(model.predict, new[:1])
    yield f"predict, {BATCH} rows", seconds(model.predict, new)
    yield f"intervals, {BATCH} rows", seconds(model.predict_interval, new)
    yield "gradient, one row", seconds(model.gradient, new[:1])
    yield "Sobol indices", seconds(model.sobol)
    yield "propagate, mean", seconds(lambda: model.propagate([stats.uniform()] * inputs).mean)
    yield f"project, {BATCH} rows", seconds(model.project, new, true)
    yield "save", seconds(model.save, path)
    yield "load", seconds(load, path)
    yield "report", seconds(report.write, model, folder / "page.html")
    if inputs <= 10:
        solver, bounds = lambda point: simulate(point[None], outputs)[0], [(0, 1)] * inputs
        yield "learn, 40 runs", seconds(learn, solver, bounds, 40)
    for arguments in (
        ("fit", "runs.npz", "-o", "again.h5"),
        ("predict", "model.h5", "new.npz", "-o", "out.npz"),
        ("validate", "model.h5", "new.npz"),
        ("show", "model.h5"),
        ("report", "model.h5", "-o", "again.html"),
    ):
        yield f"`surrogate {arguments[0]}`", seconds(run, folder, *arguments)
    request = {"name": "forward", "input": new[:1].tolist(), "config": {}, "inWrt": 0, "outWrt": 0}
    with served(path) as post:
        yield "server, evaluate", seconds(post, "/Evaluate", orjson.dumps(request))
        body = orjson.dumps(request | {"sens": [1.0] * outputs})
        yield "server, gradient", seconds(post, "/Gradient", body)


def interfaces():
    warnings.simplefilter("ignore")
    columns = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(dict(column(*size, Path(folder))))
    titles = (" × ".join(f"{count:,}" for count in size) for size in SIZES)
    print(
        f"\n| Rows × inputs × outputs | {' | '.join(titles)} |\n" + "|---" * (len(SIZES) + 1) + "|"
    )
    for feature in columns[0]:
        cells = (duration(times[feature]) if feature in times else "" for times in columns)
        print(f"| {feature} | {' | '.join(cells)} |")

"""Exports against `predict`, and their speed.

    python tests/benchmarks/export.py [SECTION ...]

The sections are the functions in SECTIONS. It needs the extra `benchmarks`, and `cc`.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import generated
import large
import numpy as np
import onnxruntime
from feature_cases import waves
from large import friedman, lightgbm
from timing import duration, header, row, seconds

from surrogate import Dynamics, Surrogate, SurrogateWarning
from surrogate.export.interpreter import evaluate
from surrogate.export.writing import program_of

FLAGS = ["-O2", "-shared", "-fPIC"]
ROWS = 1000
TREES_LOOP = """
#include "header.h"
void trees(long n, const double *x, double *y)
{
    for (long i = 0; i < n; ++i) {
        union Entry row[10];
        for (int j = 0; j < 10; ++j) row[j].fvalue = x[10 * i + j];
        y[i] = 0;
        predict(row, 0, y + i);
    }
}
"""
MOTION_LOOP = """
#include "m.h"
void whole_run(const double *x, const double *u, double h, double *y)
{
    m_run run;
    m_start(&run, x, u, 0, 0);
    for (int i = 0; i <= 200; ++i) {
        m_step(&run, i ? h : 0, u + i);
        m_outputs(&run, y + i * M_OUTPUTS);
    }
}
"""
GRADIENT_LOOP = """
#include "m.h"
void gradients(long n, const double *x, double *g)
{
    for (long i = 0; i < n; ++i) m_gradient(x + i * M_INPUTS, g + i * M_INPUTS);
}
"""


def fitted(refiner, x, y):
    return Surrogate(refiner).fit(x, y)


def library(*sources):
    binary = Path(tempfile.mkdtemp(dir=sources[0].parent), "model.so")
    subprocess.run(["cc", *FLAGS, *sources, "-o", binary, "-lm"], check=True)
    return ctypes.CDLL(str(binary))


def on_rows(function, x, outputs):
    y = np.empty((len(x), outputs))
    function(ctypes.c_long(len(x)), x.ctypes, y.ctypes)
    return y


def session(model, folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runner = onnxruntime.InferenceSession(model.export(folder / "m.onnx").files[0], options)
    return lambda x: runner.run(["y"], {"x": x})[0]


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def agreement(folder):
    header(
        "Problem", "Reported", "C, inside", "C, around", "ONNX, inside", "ONNX, around", "Python"
    )
    for name in generated.PROBLEMS:
        x, y, *_ = generated.make(name)
        model, shares = fitted("auto", x, y), np.random.default_rng(1).random((ROWS, x.shape[1]))
        written = model.export(folder / "m.c")
        batch, onnx = library(written.files[0]).m_predict_batch, session(model, folder)
        found = np.zeros((3, 2))
        for side, reach in enumerate((0, 0.5)):
            new = x.min(axis=0) + (shares + reach * (2 * shares - 1)) * np.ptp(x, axis=0)
            expected = model.predict(new).reshape(ROWS, -1)
            span = np.ptp(expected, axis=None if "field" in name else 0)
            singly = np.array([model.predict(each[None]).ravel() for each in new])
            for way, values in enumerate((on_rows(batch, new, y[0].size), onnx(new), singly)):
                found[way, side] = np.max(np.abs(values - expected) / span)
        cells = written.deviation, *found[:2].ravel(), found[2].max()
        row(name, *(f"{each:.0e}" for each in cells))


def compiled_trees(booster, folder):
    """Seconds for a row of LightGBM's model, as C from TL2cgen."""
    import tl2cgen
    import treelite

    tl2cgen.generate_c_code(treelite.frontend.from_lightgbm(booster), folder, params={})
    (folder / "loop.c").write_text(TREES_LOOP)
    trees, x = library(*folder.glob("*.c")).trees, np.random.default_rng(1).random((ROWS, 10))
    np.testing.assert_allclose(on_rows(trees, x, 1)[:, 0], booster.predict(x))
    return seconds(on_rows, trees, x, 1) / ROWS


def one_row(folder):
    x, y = friedman(2000)
    arm = np.random.default_rng(0).random((2000, 8))
    peer = lightgbm().fit(x, y)
    print(f"\nLightGBM on Friedman 1, in Python: {duration(seconds(peer.predict, x[7:8]))}")
    print(f"The same, compiled: {1e6 * compiled_trees(peer.booster_, folder / 'trees'):.2f} µs")
    (folder / "loop.c").write_text(GRADIENT_LOOP)
    header("Model", "Python", "C", "C, gradient", "ONNX", "ONNX, in a batch", "Interpreted")
    for name, model in {
        "Friedman 1": fitted("auto", x, y),
        "Friedman 1, no noise": fitted("auto", x, large.friedman1(x)),
        "Robot arm, Gaussian process": fitted("gaussian_process", arm, generated.robot_arm(arm)),
        "Robot arm, network": fitted("network", arm, generated.robot_arm(arm)),
    }.items():
        new = np.random.default_rng(1).random((ROWS, model.n_features_in_))
        written, graph = (
            model.export(folder / "m.c"),
            program_of(model.fitted_).functions["predict"],
        )
        code, onnx = library(written.files[0], folder / "loop.c"), session(model, folder)
        in_c = seconds(on_rows, code.m_predict_batch, new, 1) / ROWS
        slopes = seconds(on_rows, code.gradients, new, new.shape[1]) / ROWS
        times = seconds(model.predict, new[:1]), in_c, slopes, seconds(onnx, new[:1])
        cells = (f"{1e6 * each:.3g} µs" for each in (*times, seconds(onnx, new) / ROWS))
        row(name, *cells, duration(seconds(evaluate, graph, new[:1])))


def fields(folder):
    header("Field", "Source", "Exporting", "Compiling", "Python", "C")
    x = np.random.default_rng(0).random((100, 3))
    s = np.linspace(0, 1, 10_000)
    front = np.tanh((s - 0.3 - 0.4 * x[:, :1]) / (0.02 + 0.05 * x[:, 1:2])) * (1 + x[:, 2:])
    for name, y in {
        "1,000 values, smooth": waves(x, 1000),
        "10,000 values, smooth": waves(x, 10_000),
        "100,000 values, smooth": waves(x, 100_000),
        "10,000 values, a moving front": front,
    }.items():
        model = fitted("auto", x, y)
        written, exporting = timed(model.export, folder / "m.c")
        code, compiling = timed(library, written.files[0])
        in_c = seconds(on_rows, code.m_predict_batch, x[:10], y.shape[1]) / 10
        times = exporting, compiling, seconds(model.predict, x[:1]), in_c
        row(name, f"{written.files[0].stat().st_size / 1e6:.1f} MB", *map(duration, times))


def motion(folder):
    """A rod of 200 nodes, heated at one end, whose conductivity is an input."""
    rng, times = np.random.default_rng(0), np.linspace(0, 1, 201)
    x, orders = 1 + rng.random((12, 1)), np.arange(1, 11)
    u = np.sin(rng.uniform(2, 30, (12, 1)) * times)
    decay, z = np.exp(-x * orders**2 * times[1]), np.zeros((12, len(times), len(orders)))
    for step in range(1, len(times)):
        z[:, step] = decay * z[:, step - 1] + (1 - decay) * u[:, step, None] / (x * orders**2)
    model = Dynamics().fit(x, z @ np.cos(np.outer(orders, np.linspace(0, 3, 200))), times, u)
    (folder / "loop.c").write_text(MOTION_LOOP)
    run = library(model.export(folder / "m.c").files[0], folder / "loop.c").whole_run
    found, expected = np.empty((len(times), 200)), model.predict(x[:1], times, u[:1])[0]
    in_c = seconds(run, x.ctypes, u.ctypes, ctypes.c_double(times[1]), found.ctypes)
    header("Modes", "Difference", "Python, a step", "C, a step")
    row(
        str(len(model.fitted_.modes)),
        f"{np.abs(found - expected).max() / np.ptp(expected):.0e}",
        *(duration(each / 200) for each in (seconds(model.predict, x[:1], times, u[:1]), in_c)),
    )


SECTIONS = {section.__name__: section for section in (agreement, one_row, fields, motion)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", SurrogateWarning)
    for name in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder))

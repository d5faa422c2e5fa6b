"""The time of every feature of the default model, through every interface, at several sizes.

python tests/benchmarks/features.py [WORD ...]

With words, only the rows that hold one of them are timed.
"""

import sys
import tempfile
import warnings
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import feature_studies
import mesher
import numpy as np
import orjson
from feature_cases import NEW, Arrays, Meshes, names
from timing import command, duration, header, row, seconds, served

from surrogate import Maximize, Surrogate, load, report

CASES = [
    partial(Arrays, rows=20, count=2, outputs=1),
    partial(Arrays, rows=2000, count=10, outputs=1),
    partial(Arrays, rows=500, count=100, outputs=1),
    partial(Arrays, rows=200, count=4, outputs=100_000),
    partial(Meshes, rows=40),
]
UNKNOWNS = 4  # of a calibration; the other inputs are known
PATIENCE = 0.1


def known_inputs(case):
    pairs = list(zip(names(case.x.shape[1]), case.new[0].tolist(), strict=True))
    return dict(pairs[UNKNOWNS:] if case.points is None else pairs[:1])


def in_python(case):
    """Pairs of a title and a function to time. All but the fit use the command's model."""
    folder, new, at = case.folder, case.new, {"points": case.points}
    model, peaked, number = load(folder / "model.h5"), load(folder / "model.h5"), 0
    field = model.emulator.outputs.quantities[0].name
    derive = partial(peaked.derive, peak=f"peak({field})")
    if case.is_field:
        derive().save(folder / "peaked.h5")
        number = "peak"
    chance = partial(peaked.propagate, None, output=number, **at)
    lightest = Maximize("x1", subject_to={number: (None, case.limit)})
    meshed = None if case.points is None else lambda x: np.array(mesher.plate(x[0])[0])
    measured = case.observed.squeeze(), 0.01, known_inputs(case)

    yield "predict, one row", partial(model.predict, new[:1], **at)
    yield f"predict, {NEW} rows", partial(model.predict, new, **at)
    yield f"intervals, {NEW} rows", partial(model.predict_interval, new, **at)
    yield "sample, 100 draws of one row", partial(model.sample, new[:1], **at)
    yield "gradient, one row", partial(model.gradient, new[:1], **at)
    if case.is_field:
        yield "derive a peak", derive
        yield (
            f"its intervals, {NEW} rows",
            partial(peaked.predict_interval, new, output="peak", **at),
        )
    yield "Sobol indices", partial(model.sobol, **at)
    yield "propagate, mean", lambda: model.propagate(None, **at).mean
    yield "exceedance, with bounds", lambda: chance().exceedance_interval(case.highest)
    yield "optimize", partial(peaked.optimize, lightest, points=meshed)
    yield "calibrate", partial(model.calibrate, *measured, points=case.sensors)
    for suffix, title in (("c", "C"), ("onnx", "ONNX"), ("fmu", "FMU")):
        yield f"export, {title}", partial(model.export, folder / f"model.{suffix}", **at)
    yield "save", partial(model.save, folder / "again.h5")
    yield "load", partial(load, folder / "model.h5")
    yield "report", partial(report.write, model, folder / "page.html")


def on_the_command_line(case):
    field = "Y" if case.points is None else "T"
    number, model = ("peak", "peaked.h5") if case.is_field else (field, "model.h5")
    meshing = "--mesh", "plate.vtk", "--mesher", f"{sys.executable} -S {mesher.__file__} {{x1}}"
    known = " ".join(f"--input {name}={value}" for name, value in known_inputs(case).items())
    lines = {
        "predict": f"model.h5 {case.rows} --coverage 0.9",
        "validate": f"model.h5 {case.tests}",
        "derive": f"model.h5 peak=peak({field}) -o derived.h5",
        "propagate": f"{model} --outputs {number} {case.mesh}",
        "optimize": f"{model} --maximize x1 --subject-to {number}<={case.limit}",
        "calibrate": f"model.h5 {case.measured} --noise 0.01 {known}",
        "export": f"model.h5 -o again.c {case.mesh}",
        "report": "model.h5 -o again.html",
    }
    for name, line in lines.items():
        more = meshing if name == "optimize" and case.mesh else ()
        if case.is_field or name != "derive":
            yield f"`surrogate {name}`", partial(command, case.folder, f"{name} {line}", *more)


def on_the_server(case, stack):
    post = cache(lambda: stack.enter_context(served(case.folder, f"model.h5 {case.mesh}")))
    request = {"name": "forward", "input": case.new[:1].tolist(), "inWrt": 0, "outWrt": 0}
    outputs = case.y[0].size if case.points is None else len(case.points)
    for title, route, more in (
        ("evaluate", "/Evaluate", {}),
        ("with intervals", "/Evaluate", {"config": {"coverage": 0.9}}),
        ("gradient", "/Gradient", {"sens": [1.0] * outputs}),
    ):
        if is_wanted(title := f"server, {title}"):
            post()(route, body := orjson.dumps(request | more))
            yield title, partial(post(), route, body)


def is_wanted(title):
    return not sys.argv[1:] or any(word in title for word in sys.argv[1:])


def timed(jobs):
    return {
        title: duration(seconds(job, patience=PATIENCE)) for title, job in jobs if is_wanted(title)
    }


def column(make):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        case = make(folder)
        cells = timed([("fit", lambda: case.fit(Surrogate()))])
        fitting = seconds(command, folder, f"fit {case.runs} -o model.h5", patience=PATIENCE)
        cells |= timed(in_python(case)) | {"`surrogate fit`": duration(fitting)}
        cells |= timed(on_the_command_line(case)) | timed(on_the_server(case, stack))
        cells["The model's file"] = f"{Path(folder, 'model.h5').stat().st_size / 1e6:.2g} MB"
    return case.title, cells


def table(corner, columns):
    header(corner, *columns)
    for title in max(columns.values(), key=len):
        row(title, *(cells.get(title, "") for cells in columns.values()))


def study_column(is_large):
    with tempfile.TemporaryDirectory() as folder:
        return timed(feature_studies.jobs(Path(folder), is_large))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:  # so that no cell holds the time of an import
        first = CASES[0](folder)
        first.fit(Surrogate()).save(first.folder / "model.h5")
        timed(in_python(first))
    table("Runs × inputs × outputs", dict(map(column, CASES)))
    table("Work", {"Small": study_column(False), "Large": study_column(True)})

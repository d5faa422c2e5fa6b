"""The manual's examples run, its links lead somewhere, and its reference is current."""

import doctest
import importlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from functools import partialmethod
from pathlib import Path
from types import ModuleType
from unittest import mock

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import surrogate
from surrogate.cli import main
from surrogate.learning.program import Program

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
STUDY, DECISIONS = DOCS / "shape-study.md", DOCS / "decisions.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SMALLER = {"demo": ["--runs", "20"], "learn": ["--budget", "6"]}  # the last value counts

BEAM = "import sys\nprint(float(sys.argv[2]) / float(sys.argv[4]) ** 3)\n"
SOLVE = """
import sys, meshio
E, nu = map(float, open(sys.argv[1]).read().split())
fields = {"T": [0, nu, 1], "u": [0, 1 / E, 2 / E]}
meshio.Mesh([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]], {"triangle": [[0, 1, 2]]}, fields).write("out.vtu")
"""


def blocks(page, *languages):
    """Each fenced block, padded so that its line numbers are those of the page."""
    text = page.read_text(encoding="utf-8")
    found = [block for block in FENCE.finditer(text) if block[1] in languages]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in found]


def commands(page):
    """The arguments of each `surrogate` command in the page's shell blocks."""
    text = "\n".join(blocks(page, "sh", "console", "bash", "")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|^\$ |&& \.venv/bin/)surrogate (.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def each(name, paths):
    return pytest.mark.parametrize(name, paths, ids=lambda path: path.relative_to(ROOT).as_posix())


def run(arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"surrogate {shlex.join(arguments)}\n{result.output}"
    return result.output


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """A folder with all that the commands of the manual read."""
    folder, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    points = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, stem, count in (("runs", "run", 30), ("test", "test", 12)):
            X = pd.DataFrame({"angle": 8 * rng.random(count), "Mach": rng.random(count)})
            X["flap"] = np.resize(["landing", "takeoff", "up"], count)
            Y = pd.DataFrame({"lift": X.angle * (1 + X.Mach), "drag": X.Mach + (X.flap == "up")})
            X.join(Y).to_csv(f"{name}.csv", index=False)
            X.to_csv("designs.csv" if name == "runs" else "new.csv", index=False)
            np.savez(f"{name}.npz", X=X[["angle", "Mach"]], Y=np.outer(Y.lift, [1, 2, 3]))
            for number, (lift, drag) in enumerate(Y.to_numpy()):
                fields = {"T": lift * points[:, 0], "U": drag * points}
                mesh = meshio.Mesh(points, {"triangle": [[0, 1, 2], [1, 3, 2]]}, fields)
                mesh.write(f"{stem}_{number}.vtu")
        for fit in (
            "runs.csv --outputs lift,drag -o model.h5",
            "designs.csv --snapshots run_*.vtu --field T,U -o plate.h5",
        ):
            run(["fit", *fit.split(), "--refiner", "combination"])
        shutil.copy("model.h5", "wing.h5")
        Path("beam").write_text(f"#!/usr/bin/env python\n{BEAM}")
        Path("beam").chmod(0o755)
        Path("solve.py").write_text(SOLVE)
        Path("deck.inp").write_text("{E} {nu}\n")
    return folder


@pytest.fixture
def example_plugin(monkeypatch):
    monkeypatch.syspath_prepend(DOCS / "examples" / "plugin")
    surrogate.register(plugin := importlib.import_module("surrogate_ridge"))
    yield
    surrogate.unregister(plugin)


@each("page", [page for page in PAGES if blocks(page, "python")])
def test_python_blocks_run(page, monkeypatch):
    module = ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # so that its classes can be pickled
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), vars(module))


@each("page", [page for page in PAGES if commands(page) and page not in (STUDY, DECISIONS)])
def test_commands_run(page, users_files, example_plugin, tmp_path, monkeypatch):
    shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for block in blocks(page, "toml"):
        Path("tree.toml").write_text(block)
    for arguments in commands(page):
        if arguments[0] == "serve":
            assert all(line in page.read_text(encoding="utf-8") for line in serve(arguments))
        else:
            run([*arguments, *SMALLER.get(arguments[0], [])])


def mesh_in_process(program, execute, commands, folder):
    """Starting Python for each mesh would take longer than all the rest."""
    (_, *arguments), *others = commands
    with chdir(folder), mock.patch.object(sys, "argv", arguments):
        runpy.run_path(arguments[0])
    execute(program, others, folder)


@pytest.mark.skipif(not shutil.which("ccx"), reason="needs CalculiX")
def test_a_small_shape_study_runs(tmp_path, monkeypatch, rough_reports):
    """The page's commands with a coarse mesh, a short training, 12 runs and 2 test runs."""
    shutil.copytree(DOCS / "examples" / "plate", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    study, test, *uses = (
        [word.replace("{r}", "{r} 5") for word in words] for words in commands(STUDY)
    )
    with monkeypatch.context() as patch:
        patch.setattr(Program, "_execute", partialmethod(mesh_in_process, Program._execute))
        run([*study, "--budget", "12", "--refiner", "network(effort=0.1)"])
    run([*test, "--budget", "2", "--refiner", "combination"])
    subprocess.run([sys.executable, "mesh.py", "8.5", "5"], check=True)
    said = [run([word.replace("0.9", "0.8") for word in words]) for words in uses]

    log = pd.read_csv("plate-runs/log.csv")
    beam = 1.875**2 / (2 * np.pi * 120**2) * log.t * np.sqrt(log.E / (12 * 7.85e-9))
    np.testing.assert_allclose(log.frequency_1, beam, rtol=0.2)
    errors = {row[0]: row[1] for row in map(str.split, said[0].splitlines())}
    assert float(errors["peak"]) < 0.5 * log.peak.std()
    assert float(errors["frequency_1"]) < 0.5 * log.frequency_1.std()
    new = meshio.read("new.vtu")
    at_peak = new.points[new.point_data["mises"].argmax()]
    assert np.linalg.norm(at_peak - [40, -8.5, 0]) < 3  # the rim's side that bending stretches


@pytest.mark.skipif(not shutil.which("ccx"), reason="needs CalculiX")
def test_the_lightest_plate_keeps_its_limit_in_the_solver(tmp_path, monkeypatch, capsys):
    """The study is cut short, and the other commands take the log of the whole one."""
    shutil.copytree(DOCS / "examples" / "plate", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    study, *uses = commands(DECISIONS)
    study = [word.replace("{r}", "{r} 3") for word in study]
    run([*study, "--budget", "2", "--refiner", "combination(level=1)"])
    log = pd.read_csv(ROOT / "tests" / "fixtures" / "calculix" / "plate_log.csv")
    assert set(log) <= set(pd.read_csv("plate-runs/log.csv"))
    log.to_csv("plate-runs/log.csv", index=False)
    for words in uses:
        run([word.replace("12", "3") for word in words])
    monkeypatch.setattr(sys, "argv", ["check.py", "best.csv"])
    runpy.run_path("check.py")
    assert 245 < float(capsys.readouterr().out) <= 250


def serve(arguments):
    """Start a server on a free local port, stop it, and return what it said before its address."""
    command = [sys.executable, "-m", "surrogate", *arguments, "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = []
            for line in server.stdout:
                if "http://127.0.0.1:" in line:
                    return lines
                lines.append(line)
        finally:
            server.terminate()
    pytest.fail(f"The server ended after {lines}.")


@each("script", sorted((DOCS / "examples").glob("*.py")))
def test_example_scripts_run(script, monkeypatch, capsys):
    quick = ["--quick"] if "--quick" in script.read_text(encoding="utf-8") else []
    monkeypatch.setattr(sys, "argv", [str(script), *quick])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_docstring_examples_run():
    attempted = 0
    for root, package in ((ROOT, "surrogate"), (ROOT / "plugins", "surrogate_plugins")):
        for file in (root / package).rglob("*.py"):
            if ">>> " in file.read_text(encoding="utf-8"):
                name = ".".join(file.relative_to(root).with_suffix("").parts)
                results = doctest.testmod(importlib.import_module(name.removesuffix(".__init__")))
                assert not results.failed, name
                attempted += results.attempted
    assert attempted


def without_code(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each relative link."""
    text = re.sub(r"`[^`\n]*`", "code", without_code(page))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    titles = re.findall(r"^#+ (.*)", without_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_every_page_and_picture_is_linked():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert {path.resolve() for path in (*PAGES, *DOCS.glob("images/*"))} - linked == set()


def test_the_reference_is_current_and_complete():
    pages = runpy.run_path(str(DOCS / "reference" / "build.py"))["pages"]()
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "Run python docs/reference/build.py"
    headings = re.findall(r"^### `(.*)`", "".join(pages.values()), re.MULTILINE)
    assert {*surrogate.__all__, "auto", "tree", "rvm", "gaussian"} <= set(headings)

"""The package builds offline into a whole wheel, which runs outside the checkout without extras."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PACKAGES = ROOT / "surrogate", ROOT / "plugins" / "surrogate_plugins"
EXTRAS = (
    "aiohttp dask distributed jinja2 matplotlib meshio netCDF4 openpyxl orjson pandas pyarrow "
    "pyvista skfem vtkmodules"
)
WITHOUT_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS!r}.split()))\n"
COMMAND = "from surrogate.cli import main; main()"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that a file which either leaves out is missed."""
    folder = tmp_path_factory.mktemp("build")
    litter = shutil.ignore_patterns(".*", "build", "dist", "*venv*", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=litter)

    def build(kind, cwd):
        script = f"from setuptools import build_meta; build_meta.build_{kind}({str(folder)!r})"
        subprocess.run([sys.executable, "-c", script], cwd=cwd, check=True)

    build("sdist", source)
    subprocess.run(["tar", "xf", *folder.glob("*.tar.gz")], cwd=folder, check=True)
    build("wheel", folder / f"surrogate_kit-{PROJECT['version']}")
    return next(folder.glob("*.whl"))


@pytest.fixture
def python(wheel, tmp_path):
    """Run a script on the unpacked wheel, where no extra can be imported."""
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}

    def run(script, *arguments, status=0):
        command = [sys.executable, "-c", WITHOUT_EXTRAS + script, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def test_the_wheel_holds_the_packages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
        entry_points = archive.read(
            f"surrogate_kit-{PROJECT['version']}.dist-info/entry_points.txt"
        )
    sources = {
        file.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for file in package.rglob("*.*")
        if file.suffix != ".pyc"
    }
    assert packed == sources
    plugins = {path.stem for path in PACKAGES[1].glob("[a-z]*") if path.name != "py.typed"}
    assert set(re.findall(r"= surrogate_plugins\.(\w+)", entry_points.decode())) == plugins


def test_the_python_interface_runs_without_extras(python):
    python("""
import numpy as np, surrogate, surrogate_plugins
assert all("site" in module.__file__.split("/") for module in (surrogate, surrogate_plugins))
model = surrogate.learn(lambda x: x[0] * x[1], [(0, 1), (0, 1)], budget=20)
model.save("model.h5")
low, high = surrogate.load("model.h5").predict_interval([[0.5, 0.5]])
assert 0.24 < low[0] <= model.predict([[0.5, 0.5]])[0] <= high[0] < 0.26
""")


def test_commands_run_without_extras_or_name_the_one_they_need(python, tmp_path):
    X = np.random.default_rng(0).random((30, 2))
    table = np.column_stack([X, X[:, 0] + 2 * X[:, 1]])
    np.savetxt(tmp_path / "runs.csv", table, delimiter=",", header="a,b,y", comments="")
    np.savez(tmp_path / "new.npz", X=[[0.5, 0.25]])
    python(COMMAND, "fit", "runs.csv", "-o", "model.h5")
    printed = python(COMMAND, "predict", "model.h5", "new.npz").stdout
    assert float(printed.rpartition(",")[2]) == pytest.approx(1, abs=1e-3)
    for extra, command in {
        "demo": "demo",
        "plots": "report model.h5",
        "server": "serve model.h5 --port 0",
        "tables": "predict model.h5 new.npz -o out.parquet",
    }.items():
        assert f"extra '{extra}'" in python(COMMAND, *command.split(), status=1).stderr


def imported(files):
    """The distributions that these files import, by a statement or by `require`."""
    modules = set()
    for file in files:
        source = file.read_text(encoding="utf-8")
        modules.update(re.findall(r'require\("([\w.]+)"', source))
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module or "surrogate")
    tops = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    tops -= {file.stem for file in files if file.parent.name in ("benchmarks", "support")}  # ours
    owners = packages_distributions()
    return {plain(owners.get(top, [top])[0]) for top in tops if not top.startswith("surrogate")}


def declared(*extras):
    """The distributions that an installation with these extras asks for."""
    names = set(map(plain, PROJECT["dependencies"]))
    for extra in extras:
        for requirement in PROJECT["optional-dependencies"][extra]:
            inner = re.fullmatch(r"surrogate-kit\[(.*)\]", requirement)
            names |= declared(*inner[1].split(",")) if inner else {plain(requirement)}
    return names | {"distributed"} if "dask" in names else names


def plain(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_every_import_is_declared():
    benchmarks = set((ROOT / "tests" / "benchmarks").rglob("*.py"))
    tests = {*(ROOT / "tests").rglob("*.py"), *(ROOT / "docs").rglob("*.py")} - benchmarks
    assert imported([file for p in PACKAGES for file in p.rglob("*.py")]) <= declared("all")
    assert imported(tests) <= declared("test")
    assert imported(benchmarks) <= declared("benchmarks")

import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from surrogate import hookimpl, register, unregister
from surrogate.registry import installed


def pytest_generate_tests(metafunc):
    """A test that takes `regressor` runs on the name of every refiner and local model."""
    if "regressor" in metafunc.fixturenames:
        offers = installed().offers.items()
        names = [name for name, offer in offers if offer.kind in ("refiner", "local model")]
        names.remove("multifidelity")  # without levels it only calls `auto`
        metafunc.parametrize("regressor", names)


@pytest.fixture
def offer():
    """Register classes by name, or a watcher of steps, until the test ends."""
    plugins = []

    def add(*classes, watch=None):
        named = {f"test.{cls.__name__}": cls for cls in classes}
        plugin = SimpleNamespace(surrogate_local_models=hookimpl(lambda: named))
        if watch:
            plugin.surrogate_step = hookimpl(lambda step: watch(step))
        register(plugin)
        plugins.append(plugin)
        return plugin

    yield add
    for plugin in filter(installed().manager.is_registered, plugins):
        unregister(plugin)


@pytest.fixture
def python(tmp_path):
    """Run a script in a new interpreter, in the test's folder."""

    def run(script, *arguments, path=None, status=0):
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        if path:
            environment["PYTHONPATH"] = str(path)
        command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        return done

    return run

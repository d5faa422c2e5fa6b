"""Strangers' plugins: the example package, and faulty ones."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from surrogate import PluginError, as_classifier, create, hookimpl, load, register, unregister

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "plugin"
COMMAND = "from surrogate.cli import main; main()"
HOOK = "from surrogate import hookimpl\n@hookimpl\ndef "
FAULTS = {
    "crash": ("import absent_library", "failed to import.*absent_library"),
    "quitter": ("raise SystemExit(3)", "failed to import"),
    "clash": (HOOK + "surrogate_bases(): return {'ppca': int}", "'ppca' belongs to.*surrogate-kit"),
    "typo": (HOOK + "surrogate_local_model(): return {}", "unknown hook 'surrogate_local_model'"),
    "arguments": (HOOK + "surrogate_step(stpe): pass", "was left out"),
    "unmarked": ("def surrogate_bases(): return {}", "implements no hook"),
    "plain": (HOOK + "surrogate_bases(): return {'plain': int}", "not an attrs class"),
    "reserved": (HOOK + "surrogate_bases(): return {'core.fit': int}", "cannot be a name"),
    "raising": (HOOK + "surrogate_bases(): return 1 / 0", "division by zero"),
}


def install_by_hand(folder, name, source):
    (folder / f"plugin_{name}.py").write_text(source)
    info = folder / f"package_{name}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: package-{name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[surrogate]\nppca = plugin_{name}\n")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed the example package."""
    folder = tmp_path_factory.mktemp("example")
    shutil.copytree(EXAMPLE, folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    command = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "install"]
    subprocess.run([*command, *offline, "--target", folder / "site", folder / "source"], check=True)
    return folder / "site"


def test_the_example_works_by_name_inside_a_tree_and_from_a_file(site, python, tmp_path):
    script = """
        import numpy as np
        from surrogate import Surrogate, check_local_model, create, load

        check_local_model("ridge")
        x = np.random.default_rng(0).random((300, 2))
        y = np.abs(x[:, 0] - 0.5)
        tree = Surrogate(create("tree", local_model="ridge"), n_jobs=1).fit(x, y)
        tree.save("tree.h5")
        assert np.array_equal(load("tree.h5").predict(x), tree.predict(x))
        print(Surrogate("ridge").fit(x, y).score(x, y), tree.score(x, y))
    """
    alone, in_tree = map(float, python(script, path=site).stdout.split())
    assert alone < 0.1
    assert in_tree > 0.98
    with pytest.raises(PluginError, match="'ridge', which no installed plugin offers"):
        load(tmp_path / "tree.h5")


def test_the_example_works_on_the_command_line(site, python, tmp_path):
    x = np.random.default_rng(0).random((20, 2))
    table = np.column_stack([x, x @ [2, -3]])
    np.savetxt(tmp_path / "runs.csv", table, delimiter=",", header="a,b,y", comments="")
    (tmp_path / "new.csv").write_text("a,b\n1,1\n")
    assert "surrogate-ridge" in python(COMMAND, "plugins", path=site).stdout
    python(
        COMMAND,
        *["fit", "runs.csv", "--outputs", "y", "--refiner", "ridge", "-o", "m.h5"],
        path=site,
    )
    printed = python(COMMAND, "predict", "m.h5", "new.csv", path=site).stdout
    assert float(printed.split(",")[-1]) == pytest.approx(-1, abs=1e-3)


def test_faulty_plugins_are_named_and_the_others_work(python, tmp_path):
    for name, (source, _) in FAULTS.items():
        install_by_hand(tmp_path, name, source)
    eager = "import surrogate\nDEFAULT = surrogate.create('rvm')\n"
    install_by_hand(tmp_path, "sound", eager + (EXAMPLE / "surrogate_ridge.py").read_text())
    script = """
        import warnings, surrogate
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", surrogate.SurrogateWarning)
            print(surrogate.create("ridge"), type(surrogate.create("ppca")).__name__)
        for warning in caught:
            print(*str(warning.message).split())
    """
    working, *problems = python(script, path=tmp_path).stdout.splitlines()
    assert working == "Ridge(penalty=1e-06) PPCA"
    assert len(problems) == len(FAULTS)
    for name, (_, message) in FAULTS.items():
        assert any(re.search(f"package-{name}.*{message}", line) for line in problems), name


def test_registering_twice_is_refused_and_harms_nothing():
    plugin = SimpleNamespace(surrogate_step=hookimpl(lambda step: None))
    register(plugin)
    with pytest.raises(PluginError, match="registered already"):
        register(plugin)
    unregister(plugin)
    with pytest.raises(PluginError, match="not registered"):
        unregister(plugin)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: create("pcpa"), "Did you mean 'ppca'"),
        (lambda: create("ppca.patch"), "No component is called"),
        (lambda: create("ppca", rnak=2), "no option 'rnak'. Its options: rank"),
        (lambda: create("ppca", rank=0.5), "rank=0.5. Give a whole number of at least 1"),
        (lambda: create("combination", basis="cap"), "basis='cap'. Choose from"),
        (lambda: as_classifier("ppca"), "where a Classifier is needed.*rvm"),
    ],
)
def test_mistakes_in_a_recipe_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()

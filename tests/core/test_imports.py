import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import surrogate
import surrogate_plugins
from surrogate_plugins import warped

CORE = Path(surrogate.__file__).parent
PLUGINS = Path(surrogate_plugins.__file__).parent
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "plugin"
WARPS = {
    f"surrogate_plugins.warped.{name}" for name in warped.__all__
}  # the process's kernel has one


def imports(file):
    """Each imported name in full, such as surrogate.Model."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_core_names_no_plugin():
    files = list(CORE.rglob("*.py"))
    assert len(files) > 20
    assert [file for file in files if "surrogate_plugins" in file.read_text(encoding="utf-8")] == []


@pytest.mark.parametrize("folder", [PLUGINS, EXAMPLE])
def test_plugins_import_only_public_names_and_their_own_folder(folder):
    public = {f"surrogate.{name}" for name in surrogate.__all__}
    found = [(file, name) for file in folder.rglob("*.py") for name in imports(file)]
    assert found
    for file, name in found:
        own = f"surrogate_plugins.{file.relative_to(folder).parts[0]}."
        allowed = public | (WARPS if own == "surrogate_plugins.gaussian_process." else set())
        assert not name.startswith("surrogate") or name in allowed or name.startswith(own), file


def test_every_public_name_exists():
    assert len(surrogate.__all__) > 30
    assert all(getattr(surrogate, name) is not None for name in surrogate.__all__)


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(file.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for top in (CORE, PLUGINS)
        for file in top.rglob("*.py")
    }
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports(file)}
        for module, file in files.items()
    }
    assert list(TopologicalSorter(graph).static_order())  # raises CycleError, naming the circle


def test_loading_all_plugins_imports_nothing_heavy(python):
    script = """
        import sys, surrogate
        assert "numpy" not in sys.modules
        surrogate.create("auto")
        print(*sys.modules)
    """
    heavy = {"sklearn", "pandas", "numba", "dask", "scipy.stats", "scipy.optimize", "matplotlib"}
    assert not heavy & set(python(script).stdout.split())


def test_warped_is_also_offered_by_its_pilot():
    from surrogate_plugins.gaussian_process import Warped

    assert Warped is warped.Warped

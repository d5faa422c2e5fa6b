"""A plugin's stored class changes from release to release, and its files go on opening."""

from contextlib import contextmanager
from types import SimpleNamespace

import attrs
import pytest

from surrogate import PluginError, added, hookimpl, register, renamed, unregister
from surrogate.storage import hdf5

First = attrs.make_class("First", ["k"])
Second = attrs.make_class("Second", ["slope"])
Third = attrs.make_class("Third", ["slope", "offset"])
STEPS = [renamed(k="slope"), added(offset=0.5)]


@contextmanager
def release(classes, steps):
    plugin = SimpleNamespace(
        surrogate_local_models=hookimpl(lambda: classes),
        surrogate_migrations=hookimpl(lambda: {"line": steps}),
    )
    register(plugin)
    try:
        yield
    finally:
        unregister(plugin)


@pytest.mark.parametrize(("changes", "saved"), [(0, First(2)), (1, Second(2)), (2, Third(2, 0.5))])
def test_a_file_of_each_release_gets_only_the_steps_that_it_lacks(changes, saved, tmp_path):
    with release({"line": type(saved)}, STEPS[:changes]):
        hdf5.write(tmp_path / "f.h5", "test", {"nested": (saved,)})
    with release({"line": Third}, [None] * changes + STEPS[changes:]):
        assert hdf5.read(tmp_path / "f.h5", "test") == {"nested": (Third(2, 0.5),)}


def test_a_class_that_is_gone_gives_way_to_another(tmp_path):
    with release({"line": First}, []):
        hdf5.write(tmp_path / "f.h5", "test", First(First(3)))
    with release({"plane": Third}, [lambda fields: Third(fields["k"], 1)]):
        assert hdf5.read(tmp_path / "f.h5", "test") == Third(Third(3, 1), 1)


def test_a_file_of_a_newer_plugin_asks_for_an_upgrade(tmp_path):
    with release({"line": Third}, STEPS):
        hdf5.write(tmp_path / "f.h5", "test", Third(2, 0))
    with release({"line": Second}, STEPS[:1]), pytest.raises(PluginError, match="Upgrade"):
        hdf5.read(tmp_path / "f.h5", "test")

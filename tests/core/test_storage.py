import json
import sys
import zlib

import attrs
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from surrogate import (
    FileFormatError,
    PluginError,
    Subspace,
    Surrogate,
    create,
    load,
    unregister,
)
from surrogate.storage import hdf5

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
X = np.random.default_rng(0).random((30, 2))
Y = np.column_stack([X[:, 0], X[:, 1] ** 2, X.sum(axis=1)])


@attrs.frozen(eq=False)
class Box:
    _content: object


@pytest.fixture(scope="module")
def model():
    return Surrogate("ppca", inner_product=[1, 2, 3], n_jobs=1).fit(X, Y)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.h5")
    return tmp_path / "model.h5"


def round_trip(value, folder):
    hdf5.write(folder / "value.h5", "value", value)
    return hdf5.read(folder / "value.h5", "value")


def assert_refused(path, message, error=FileFormatError):
    before = path.read_bytes()
    with pytest.raises(error, match=message) as caught:
        load(path)
    assert path.name in str(caught.value)
    assert path.read_bytes() == before


def submodel(parts):
    return parts["submodels"][0]["fields"]


def codec(parts):
    return submodel(parts)["decoder"]["fields"]["codec"]["fields"]


def edit_manifest(path, change):
    """Change the manifest and mend its checksum, as a faulty writer might."""
    with h5py.File(path, "r+") as file:
        manifest = json.loads(file["manifest"][...].tobytes())
        change(manifest, manifest["tree"]["dict"]["fitted"]["fields"])
        text = json.dumps(manifest).encode()
        del file["manifest"]
        file["manifest"] = np.frombuffer(text, np.uint8)
        file["manifest"].attrs["crc32"] = zlib.crc32(text)


numeric = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
    arrays.complex_number_dtypes(),
)
some_arrays = arrays.arrays(numeric, arrays.array_shapes(min_dims=0, min_side=0))
words = st.text('a/"é\0\n', max_size=4)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | words
trees = st.recursive(
    scalars, lambda inner: st.lists(inner).map(tuple) | st.dictionaries(words, inner), max_leaves=8
)


@given(trees, st.lists(some_arrays, min_size=1, max_size=3))
def test_plain_values_and_arrays_come_back(tmp_path, tree, listed):
    views = [view for a in listed for view in (a, a.T, a[::-2] if a.ndim else a)]
    loaded, copies = round_trip((tree, tuple(views)), tmp_path)
    assert repr(loaded) == repr(tree)
    for copy, view in zip(copies, views, strict=True):
        assert (copy.shape, copy.dtype.name) == (view.shape, view.dtype.name)
        np.testing.assert_array_equal(copy, view)


def test_sparse_matrices_classes_and_shared_arrays_come_back(tmp_path, offer):
    offer(Box)
    large, matrix = np.arange(1e5), sparse.random_array((4, 6), density=0.4, rng=0)
    kinds = tuple(matrix.asformat(kind) for kind in ("coo", "csc", "dok", "lil"))
    tree = Box((kinds, np.float32(0.5), Subspace(large, np.ones(2)), large))
    loaded, half, subspace, again = round_trip(tree, tmp_path)._content
    assert all((copy != matrix).nnz == 0 for copy in loaded)
    assert half == 0.5
    assert subspace.mean is again
    np.testing.assert_array_equal(again, large)
    assert (tmp_path / "value.h5").stat().st_size < 1.1 * large.nbytes


@pytest.mark.parametrize("value", [[1], {1}, {1.5: 2}, len, b"x", np.array([None])])
def test_other_values_are_refused_by_field_name(tmp_path, offer, value):
    offer(Box)
    with pytest.raises(TypeError, match=r"Cannot save value\['box'\]\._content\[1\]"):
        round_trip({"box": Box((0, value))}, tmp_path)
    assert not list(tmp_path.iterdir())


def test_limits_by_number_are_saved(tmp_path):
    limits = {1: (0, None), np.int64(2): (None, 5)}
    Surrogate("ppca", limits=limits).fit(X, Y).save(tmp_path / "model.h5")
    assert load(tmp_path / "model.h5").limits == limits


def test_a_loaded_model_has_its_settings_and_can_be_refitted(tmp_path):
    refiner = create("ppca", rank=2, coordinates={"name": "combination", "basis": "hat"})
    model = Surrogate(refiner, groups=["a", "a", "b"], checkpoint=tmp_path / "c.h5", random_state=4)
    model.fit(X, Y).save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    assert (loaded.refiner, loaded.random_state, loaded.checkpoint) == (refiner, 4, None)
    assert loaded.summary() == model.summary()
    np.testing.assert_array_equal(loaded.fit(X, Y).predict(X), model.predict(X))
    assert b"surrogate_plugins" not in (tmp_path / "model.h5").read_bytes()


def test_a_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for rows in (3000, 60_000):
        x = np.random.default_rng(0).random((rows, 2))
        Surrogate(create("combination", level=2)).fit(x, x @ [1, 2]).save(tmp_path / "model.h5")
        sizes.append((tmp_path / "model.h5").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0] < 100_000


def test_a_cut_off_file_is_refused(saved):
    whole = saved.read_bytes()
    for length in (0, 7, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        assert_refused(saved, "cut off")


def test_a_flipped_bit_is_refused_or_harmless(saved, model):
    whole, refused = saved.read_bytes(), 0
    places = range(0, len(whole), len(whole) // 100)
    for place in places:
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(load(saved).predict(X), model.predict(X))
        except FileFormatError:
            refused += 1
    assert refused > len(places) / 2


def test_foreign_and_newer_files_are_refused(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["format_version"] = 3
    assert_refused(saved, "version 3, newer")
    with h5py.File(saved, "w") as file:
        file["X"] = X
    assert_refused(saved, "not one that surrogate wrote")
    saved.write_text("x,y\n1,2\n")
    assert_refused(saved, "not a surrogate file")
    hdf5.write(saved, "checkpoint", {})
    assert_refused(saved, "is a checkpoint file")


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest, _: manifest["arrays"].pop(),
        lambda manifest, _: manifest["arrays"][0].__setitem__(2, [10**12]),
        lambda manifest, _: manifest["tree"]["dict"].update(estimator="os.system"),
        lambda _, parts: submodel(parts).pop("validation"),
        lambda _, parts: submodel(parts).update(model=3),
        lambda _, parts: parts["inputs"]["fields"].update(names=["a"]),
        lambda _, parts: parts["inputs"]["fields"].update(categories=[None]),
        lambda _, parts: parts["outputs"]["fields"].update(shape=[10**6, 10**6]),
        lambda _, parts: parts["outputs"]["fields"].update(names=["a"]),
        lambda _, parts: codec(parts)["matrix"].update(shape=[3, 2]),
        lambda _, parts: codec(parts)["matrix"].update(shape=[3, 10**12]),
        lambda _, parts: codec(parts).update(gain=parts["inputs"]["fields"]["low"]),
    ],
)
def test_an_inconsistent_file_is_refused(saved, change):
    edit_manifest(saved, change)
    assert_refused(saved, "damaged")


@pytest.mark.parametrize("link", ["external", "soft", "raw", "virtual"])
def test_links_to_other_files_are_not_followed(saved, link):
    other = saved.with_name("other.h5")
    other.write_bytes(saved.read_bytes())
    with h5py.File(saved, "r+") as file:
        shape = file["float64"].shape
        del file["float64"]
        if link == "raw":
            file.create_dataset("float64", (8,), float, external=[(str(other), 0, 64)])
        elif link == "virtual":
            layout = h5py.VirtualLayout(shape, float)
            layout[:] = h5py.VirtualSource(str(other), "float64", shape)
            file.create_virtual_dataset("float64", layout)
        elif link == "soft":
            file["float64"] = h5py.SoftLink("/manifest")
        else:
            file["float64"] = h5py.ExternalLink(str(other), "float64")
    assert_refused(saved, "is a link|in another file")


def test_a_missing_plugin_is_named(tmp_path, offer, model):
    plugin = offer(Box)
    model.emulator.attachments["box"] = Box(1)
    model.save(tmp_path / "model.h5")
    model.emulator.attachments.clear()
    unregister(plugin)
    assert_refused(tmp_path / "model.h5", "'test.Box', which no installed plugin", PluginError)


@linux_only
def test_huge_declared_arrays_are_refused_under_a_memory_cap(saved, python):
    for name, options in {"flat": {}, "packed": {"chunks": (1024,), "compression": 1}}.items():
        saved.with_name(name).write_bytes(saved.read_bytes())
        with h5py.File(saved.with_name(name), "r+") as file:
            del file["float64"]
            file.create_dataset("float64", (10**9,), float, **options)
    script = """
        import resource, sys
        from surrogate.emulator import Emulator
        Emulator.load("model.h5")
        assert "sklearn" not in sys.modules
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
        for name in ("flat", "packed"):
            try:
                Emulator.load(name)
            except ValueError as error:
                print(error)
    """
    flat, packed = python(script).stdout.splitlines()
    assert "declares more data than it holds" in flat
    assert "not a flat, uncompressed list" in packed


@linux_only
def test_a_full_disk_leaves_the_old_file_whole(saved, python):
    before = saved.read_bytes()
    script = """
        import errno, os, resource
        from surrogate.storage import hdf5
        from surrogate.emulator.emulator import read_model
        tree, size = read_model("model.h5"), os.path.getsize("model.h5")
        for limit in (0, 100, 3000, size // 2, size - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            try:
                hdf5.write("model.h5", "model", tree)
            except OSError as error:
                print(error.errno == errno.EFBIG and "model.h5" in str(error))
    """
    done = python(script)
    assert (done.stdout.split(), done.stderr) == (["True"] * 5, "")
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_links_and_permissions_and_names_a_bad_path(saved, model):
    saved.chmod(0o600)
    saved.with_name("link.h5").symlink_to(saved)
    model.save(saved.with_name("link.h5"))
    assert saved.with_name("link.h5").is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
    with pytest.raises(OSError, match="no folder"):
        model.save(saved.parent / "absent" / "model.h5")
    with pytest.raises(OSError, match="is a folder"):
        model.save(saved.parent)

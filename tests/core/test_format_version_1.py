"""Files that were saved in format version 1 must go on opening, and predicting the same."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from surrogate import learn, load, register, unregister
from surrogate.files import output_fields, saved_mesh
from surrogate.learning import read_runs
from surrogate.registry import DISTRIBUTION, installed
from surrogate.storage import hdf5

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDER = FIXTURES / "format_1"
MAKER = runpy.run_path(str(FIXTURES / "make.py"))


@pytest.fixture(autouse=True)
def stranger():
    register(MAKER["STRANGER"])
    yield
    unregister(MAKER["STRANGER"])


def test_every_shipped_component_has_a_fixture():
    offers = installed().offers.items()
    shipped = {name for name, offer in offers if offer.kind and DISTRIBUTION in offer.plugin}
    assert shipped <= {path.stem for path in FIXTURES.glob("format_*/*.h5")}


@pytest.mark.parametrize("results", sorted(FIXTURES.glob("format_2/*.npz")), ids=lambda p: p.stem)
def test_a_model_of_a_later_component_predicts_the_same(results):
    model, saved = load(results.with_name(f"{results.name.split('.')[0]}.h5")), np.load(results)
    np.testing.assert_allclose(model.predict(saved["X"]), saved["predict"], rtol=1e-9)
    np.testing.assert_allclose(model.gradient(saved["X"]), saved["gradient"], rtol=1e-7)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("results", sorted(path.name for path in FOLDER.glob("*.npz")))
def test_a_saved_model_gives_its_saved_results(results, saved_again, tmp_path):
    model = load(FOLDER / f"{results.removesuffix('.npz').removesuffix('.outside')}.h5")
    if saved_again:
        model.save(tmp_path / "again.h5")
        model = load(tmp_path / "again.h5")
    saved = dict(np.load(FOLDER / results))
    x = saved.pop("X")
    if "labels" in saved:
        assert model.predict(x).tolist() == saved.pop("labels").tolist()
    else:  # the spread of a nearly exact process feels the rounding of another BLAS
        (low, high), width = model.predict_interval(x), saved.pop("high") - saved.pop("low")
        np.testing.assert_allclose(high - low, width, rtol=0.01, atol=1e-9)
    for method, expected in saved.items():
        tolerance = 1e-6 * np.abs(expected).max()
        np.testing.assert_allclose(getattr(model, method)(x), expected, atol=tolerance)
    assert model.summary()


def test_a_mesh_model_keeps_its_mesh_and_fields():
    emulator = load(FOLDER / "mesh.h5").emulator
    shapes = {field.name: field.shape for field in output_fields(emulator)}
    assert shapes == {"T": (4,), "u": (4, 3), "stress": (2,)}
    assert saved_mesh(emulator).points.tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]


def test_a_study_keeps_its_runs_and_goes_on(tmp_path):
    checkpoint = shutil.copy(FOLDER / "checkpoints" / "study.h5", tmp_path)
    old = read_runs(checkpoint)
    assert len(old) == 18 and "diverged" in old.failed[0].reason
    np.testing.assert_allclose(old.Y, np.c_[1 + old.X[:, 0] ** 2, np.outer(old.X[:, 1], [0, 1, 2])])
    with pytest.warns(UserWarning, match="failed"):
        model = learn(MAKER["solver"], {"a": (0, 1), "b": (1, 10, "log")}, 20, checkpoint)
    assert len(model.runs_) == 20
    np.testing.assert_array_equal(model.runs_.X[: len(old.X)], old.X)


@pytest.mark.parametrize("name", ["auto", "combination", "gaussian_process"])
def test_the_states_of_an_unfinished_fit_open(name):
    saved = hdf5.read(FOLDER / "checkpoints" / f"{name}.h5", "checkpoint")
    assert not saved["finished"]
    assert dict(saved["entries"])[()][0] == 1

"""HDF5 datasets and Dask arrays give the model that arrays in memory give."""

import os
import signal
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from surrogate import Context, Surrogate, create
from surrogate.encoding import rows, snapshots
from surrogate.runtime import blocks
from surrogate.runtime.executor import Executor
from surrogate.validation import calibrating
from surrogate_plugins.tree import refiner as growth

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "plugin"
RNG = np.random.default_rng(0)
X, NEW, WEIGHTS = RNG.random((3000, 3)), RNG.random((50, 3)), RNG.integers(0, 3, 3000)
Y = np.column_stack([np.sin(3 * X[:, 0]) * X[:, 1], X[:, 2] ** 2]) + 0.1 * RNG.normal(
    size=(3000, 2)
)
FIELD = np.exp(-((np.linspace(0, 1, 4000) - X[:40, :1]) ** 2)) * (1 + X[:40, 1:2])
QUADRATIC = create("ppca", coordinates=create("combination", level=2))
CASES = {
    "tall": (X, Y, WEIGHTS),
    "wide": (X[:40], FIELD, WEIGHTS[:40]),
    "shaped": (X[:40], (FIELD + 1j * FIELD[:, ::-1]).reshape(40, 2, -1), WEIGHTS[:40]),
    "tall and wide": (X[:400], np.tile(Y[:400], 150), WEIGHTS[:400]),
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 200)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 4000)
    monkeypatch.setattr(blocks, "READ_VALUES", 40_000)
    monkeypatch.setattr(snapshots, "SAMPLED_COLUMNS", 100)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes, on which the example plugin is installed."""
    site = tmp_path_factory.mktemp("site")
    (info := site / "surrogate_ridge-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: surrogate-ridge\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[surrogate]\nridge = surrogate_ridge\n")
    (site / "surrogate_ridge.py").write_text((EXAMPLE / "surrogate_ridge.py").read_text())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)  # workers inherit the path
        with distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=site,
            silence_logs=50,
        ) as cluster:
            yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        yield client


def fit(*data, refiner=QUADRATIC):
    return Surrogate(refiner, n_jobs=1).fit(*data)


def assert_alike(model, expected):
    np.testing.assert_allclose(model.predict(NEW), expected.predict(NEW), atol=1e-8)
    np.testing.assert_allclose(
        model.predict_interval(NEW), expected.predict_interval(NEW), atol=1e-7
    )


def on_workers(array, before=lambda: None):
    """A Dask array whose chunks refuse to be made in this process."""
    here = os.getpid()

    def make(chunk):
        assert os.getpid() != here
        before()
        return chunk

    lazy = da.from_array(
        array, chunks=(len(array) // 3 - 1, *(n // 2 + 1 for n in array.shape[1:]))
    )
    return lazy.map_blocks(make, meta=array[:0])


@pytest.mark.parametrize("case", CASES)
def test_hdf5_datasets_are_fitted_and_predicted(case, tmp_path):
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        stored = [
            file.create_dataset(name, data=a) for name, a in zip("XYW", CASES[case], strict=True)
        ]
        model = fit(*stored)
        np.testing.assert_allclose(model.predict(file["X"]), model.predict(CASES[case][0]))
    assert_alike(model, fit(*CASES[case]))


def test_rows_that_overflow_still_improve_the_model():
    model = fit(X, Y, refiner=create("combination", level=1, penalty=0))
    design = np.column_stack([np.ones(len(X)), X])
    np.testing.assert_allclose(model.predict(X), design @ np.linalg.lstsq(design, Y)[0], atol=1e-6)


def test_every_component_takes_more_rows_than_are_held(regressor, tmp_path):
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["X"], file["Y"] = X, Y
        model = Surrogate(regressor, n_jobs=2).fit(file["X"], file["Y"])
    assert model.score(X, Y) > 0.8


@pytest.mark.parametrize("shape", [(100_000, 8), (200, 2, 4000)], ids=["tall", "wide"])
def test_a_file_is_never_in_memory_whole(shape, tmp_path, monkeypatch):
    monkeypatch.setattr(calibrating, "MOST_SCORES", 1000)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 20_000)
    x, plane = np.random.default_rng(0).random((shape[0], 3)), create("combination", level=1)
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["X"], file["Y"] = x, np.multiply.outer(x[:, 0], np.ones(shape[1:]))
        fit(X, Y, refiner=plane)  # for the imports
        tracemalloc.start()
        try:
            fit(file["X"], file["Y"], refiner=plane)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < file["Y"].nbytes / 2


@pytest.mark.parametrize("case", CASES)
def test_dask_arrays_are_fitted_without_being_gathered(case, client, monkeypatch):
    received, gather = [], client.gather

    def counting(*arguments, **options):
        result = gather(*arguments, **options)
        received.append(len(distributed.protocol.pickle.dumps(result)))
        return result

    monkeypatch.setattr(client, "gather", counting)
    x, y, weights = CASES[case]
    assert_alike(fit(*map(on_workers, (x, y, weights))), fit(x, y, weights))
    assert 0 < max(received) < 0.6 * y.nbytes


@pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
@pytest.mark.parametrize("case", ["tall", "wide"])
def test_dicts_with_gaps_and_marks_are_read_from_files_and_workers(case, client, tmp_path):
    x, clean, _ = CASES[case]
    field, number = clean.copy(), 5 + x[:, 0]
    field[::7, 1::3], field[3::13], number[::9] = np.nan, -999, -1
    expected = fit(x, {"field": field, "number": number})
    assert_alike(fit(x, {"field": on_workers(field), "number": number}), expected)
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        stored = file.create_dataset("field", data=field)
        assert_alike(fit(x, {"field": stored, "number": number}), expected)
    predicted = expected.predict(NEW)
    np.testing.assert_allclose(predicted[:, -1], 5 + NEW[:, 0], atol=1e-6)
    np.testing.assert_allclose(predicted[:, :-1], fit(x, clean).predict(NEW), atol=0.06)


def test_inputs_in_memory_or_in_a_file_go_with_outputs_on_dask(client, tmp_path):
    expected = fit(X, Y)
    assert_alike(fit(X, on_workers(Y)), expected)
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        assert_alike(fit(file.create_dataset("X", data=X), on_workers(Y)), expected)


def test_predictions_for_a_dask_array_stay_on_the_workers(client):
    model = fit(*CASES["shaped"])
    predicted = model.predict(on_workers(NEW))
    assert isinstance(predicted, da.Array)
    np.testing.assert_allclose(predicted.compute(), model.predict(NEW), strict=True)
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(on_workers(NEW[:, :2]))


def test_bad_dask_arrays_are_explained(client):
    spoilt = X.copy()
    spoilt[2345, 1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN in row 2345, column 1"):
        fit(on_workers(spoilt), on_workers(Y))
    lazy = da.from_array(X)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fit(lazy[lazy[:, 0] > 0.5], Y)


def test_distributed_work_goes_to_the_workers_with_its_seed_and_plugins(client):
    def task(context):
        return os.getpid(), context.rng().random(), repr(create("ridge"))

    contexts = [Context(seed=3).child(number) for number in range(4)]
    processes, draws, names = zip(*contexts[0].distribute(task, contexts), strict=True)
    assert set(processes) <= set(client.run(os.getpid).values())
    assert list(draws) == [context.rng().random() for context in contexts]
    assert set(names) == {"Ridge(penalty=1e-06)"}


def test_subtrees_of_a_third_party_model_grow_on_the_workers(cluster, monkeypatch):
    import surrogate_ridge

    monkeypatch.setattr(growth, "SUBTREES", 2)
    monkeypatch.setattr(growth, "SPLITS_FOR_PROCESSES", 1)
    tree = create("tree", local_model=surrogate_ridge.Ridge(), max_depth=3)
    x, y = X[:200], np.exp(4 * X[:200, 0])
    expected = fit(x, y, refiner=tree)
    with distributed.Client(cluster) as client:
        submitted, submit = [], client.submit
        monkeypatch.setattr(
            client, "submit", lambda *a, **k: submitted.append(1) or submit(*a, **k)
        )
        model = fit(x, y, refiner=tree)
    assert submitted
    assert_alike(model, expected)
    assert model.score(x, y) > 0.99


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("during", ["a pass over the rows", "a distributed task"])
def test_a_killed_worker_loses_nothing(during, client, tmp_path):
    def die_once():
        try:
            (tmp_path / "killed").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    if during == "a distributed task":
        assert Executor().distribute(lambda n: die_once() or n**2, range(4)) == [0, 1, 4, 9]
    else:
        assert_alike(fit(on_workers(X), on_workers(Y, die_once)), fit(X, Y))
    assert (tmp_path / "killed").exists()

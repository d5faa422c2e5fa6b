"""fit, predict, validate, show and plugins on tables and arrays."""

import io
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from commands import invoke
from surrogate import Surrogate, create, load
from surrogate.cli import main
from surrogate.cli.recipes import read_refiner
from surrogate.estimators.plain import PlainSurrogate
from surrogate.files import formats, table
from surrogate.runtime.executor import dask_client

QUICK = ("--refiner", "combination(level=2)", "--jobs", "1")


def frame_of(text):
    return pd.read_csv(io.StringIO(text), float_precision="round_trip")


def draw(seed, count=60):
    rng = np.random.default_rng(seed)
    runs = pd.DataFrame({"run": range(count), "gap": rng.random(count), "load": rng.random(count)})
    runs["kind"] = rng.choice(["alu", "steel"], count)
    runs["drag"] = runs.gap * runs.load + (runs.kind == "alu") + 0.01 * rng.normal(size=count)
    return runs


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = draw(0)
    runs.to_csv("runs.csv", index=False)
    return runs


@pytest.fixture
def fitted(runs):
    return invoke("fit", "runs.csv", "--outputs", "drag", "-o", "m.h5", *QUICK)


def test_fit_says_what_it_used_and_ends_with_the_error(fitted):
    lines = fitted.stdout.splitlines()
    assert lines[:2] == ["Inputs: gap, load, kind (alu, steel)", "Outputs: drag"]
    assert "run (names the runs)" in lines[2]
    assert lines[-1].startswith("Validated RMSE of drag:")
    assert float(lines[-1].split()[4]) == pytest.approx(0.01, rel=0.5)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_same_seed_gives_the_same_model_as_python(runs, suffix):
    runs.to_parquet("runs.parquet")
    options = ("--refiner", "combination", "--seed", "3", "--jobs", "1")
    invoke("fit", f"runs.{suffix}", "--outputs", "drag", *options)
    X = runs[["gap", "load", "kind"]]
    expected = Surrogate("combination", random_state=3, n_jobs=1).fit(X, runs.drag).predict(X)
    predicted = frame_of(invoke("predict", "model.h5", f"runs.{suffix}").stdout)
    assert list(predicted) == ["run", "gap", "load", "kind", "drag"]
    assert predicted.drag.tolist() == expected.tolist()


def test_columns_and_categories_match_whatever_their_order_and_case(fitted):
    pd.DataFrame({" KIND": ["Steel"] * 2, "other": [1, 2], "Load": 0.5, "gap ": [0.5, 9]}).to_csv(
        "new.csv", index=False, sep=";", decimal=","
    )
    result = invoke("predict", "m.h5", "new.csv", "--coverage", "0.9")
    X = {"gap": [0.5, 9], "load": [0.5] * 2, "kind": ["steel"] * 2}
    low, high = load("m.h5").predict_interval(X, 0.9)
    predicted = frame_of(result.stdout)
    assert predicted.drag_low.tolist() == low.tolist()
    assert predicted.drag_high.tolist() == high.tolist()
    assert "1 of 2 rows outside the training range of gap" in result.stderr


def test_a_constant_that_changes_is_pointed_out(runs):
    runs.assign(g=9.81).to_csv("runs.csv", index=False)
    invoke("fit", "runs.csv", "--outputs", "drag", *QUICK)
    assert "ignores" not in invoke("predict", "model.h5", "runs.csv").stderr
    runs.assign(g=1.62).to_csv("moon.csv", index=False)
    assert "ignores 'g': it was 9.81" in invoke("predict", "model.h5", "moon.csv").stderr


def test_formulas_stay_text_and_can_be_read_again(runs):
    runs.rename(columns={"gap": "=1+1"}).replace("alu", "@x").to_csv("runs.csv", index=False)
    invoke("fit", "runs.csv", "--outputs", "drag", *QUICK)
    invoke("predict", "model.h5", "runs.csv", "-o", "out.csv")
    written = pd.read_csv("out.csv")
    assert "'=1+1" in written
    assert set(written.kind) == {"'@x", "steel"}
    assert invoke("predict", "model.h5", "out.csv").stdout.count("'@x") == sum(runs.kind == "alu")


def test_validate_agrees_with_numpy(fitted):
    unseen = draw(1)
    unseen.assign(drag=unseen.drag.mask(unseen.run == 0)).to_csv("test.csv", index=False)
    unseen, model = unseen[1:], load("m.h5")
    true, predicted = unseen.drag.to_numpy(), model.predict(unseen)
    low, high = model.predict_interval(unseen, 0.9)
    errors = abs(predicted - true)
    result = invoke("validate", "m.h5", "test.csv")
    _, *figures, coverage = result.stdout.splitlines()[-1].split()
    peak = abs(predicted.max() - true.max())
    expected = [np.sqrt(np.mean(errors**2)), errors.max(), errors.argmax() + 3, peak]
    assert list(map(float, figures)) == pytest.approx(expected, rel=1e-3)
    assert coverage == f"{np.mean((low <= true) & (true <= high)):.1%}"
    assert "in training" not in result.stderr
    assert "in training" in invoke("validate", "m.h5", "runs.csv").stderr


def test_complex_fields_keep_their_shape(runs):
    X = runs[["gap", "load"]].to_numpy()
    Y = np.multiply.outer(X[:, 0] + 1j * X[:, 1], np.arange(6).reshape(2, 3))
    np.savez("runs.npz", X=X, Y=Y)
    invoke("fit", "runs.npz", *QUICK)
    invoke("predict", "model.h5", "runs.npz", "-o", "out.npz", "--coverage", "0.8")
    with np.load("out.npz") as out:
        assert list(out) == ["X", "Y", "Y_low", "Y_high"]
        np.testing.assert_allclose(out["Y"], Y, atol=1e-4)
    invoke("predict", "model.h5", "runs.npz", "-o", "out.csv")
    assert float(invoke("validate", "model.h5", "out.csv").stdout.split()[-5]) == 0


def test_a_model_without_names_takes_columns_in_order(runs):
    X = runs[["gap", "load"]]
    model = Surrogate(create("combination", level=2), n_jobs=1).fit(X.to_numpy(), runs.drag.values)
    model.save("m.h5")
    X.to_csv("new.csv", index=False)
    result = invoke("predict", "m.h5", "new.csv")
    assert frame_of(result.stdout).y.tolist() == model.predict(X.to_numpy()).tolist()
    assert "in this order: gap, load" in result.stderr
    assert "takes 2 inputs" in invoke("predict", "m.h5", "runs.csv", status=1).stderr


def test_files_that_stay_on_disk_give_the_same_result(runs, monkeypatch):
    with h5py.File("runs.h5", "w") as file:
        file["X"], file["y"] = runs[["gap", "load"]], runs.drag.mask(runs.run % 7 == 3)
    results = []
    for held, chunk in ((10**6, 10**6), (0, 100)):
        monkeypatch.setattr(formats, "HELD_VALUES", held)
        monkeypatch.setattr(table, "CHUNK_VALUES", chunk)
        assert "Left out 9 rows" in invoke("fit", "runs.h5", "-o", "m.h5", *QUICK).stderr
        invoke("predict", "m.h5", "runs.h5", "-o", "out.h5")
        with h5py.File("out.h5") as file:
            results.append(file["y"][:])
    np.testing.assert_allclose(*results, rtol=1e-12)


def test_weights_runs_and_inner_product_reach_the_fit(runs):
    runs = runs.assign(lift=runs.gap**3, w=runs.run % 3, job=runs.run // 2)
    runs.to_csv("runs.csv", index=False)
    np.save("mass.npy", [1.0, 50.0])
    options = ("--weights", "w", "--runs", "job", "--inner-product", "mass.npy")
    invoke("fit", "runs.csv", "--inputs", "gap,load", "--outputs", "drag,lift", *options, *QUICK)
    model = Surrogate(create("combination", level=2), inner_product=[1.0, 50.0], n_jobs=1)
    model.fit(runs[["gap", "load"]], runs[["drag", "lift"]], runs.w, runs.job)
    assert load("model.h5").summary() == model.summary()


def test_compositions(tmp_path):
    expected = create("ppca", rank=None, coordinates=create("combination", basis="hat", level=2))
    inline = "ppca(rank=None, coordinates=combination(basis=hat, level=2))"
    toml = 'name = "ppca"\nrank = "none"\n[coordinates]\nname = "combination"\n'
    (tmp_path / "r.toml").write_text(toml + 'basis = "hat"\nlevel = 2')
    python = "create('ppca', coordinates=create('combination', basis='hat', level=2))"
    assert read_refiner(inline) == read_refiner("r.toml") == read_refiner(python) == expected


FIT = ("fit", "runs.csv", "--outputs", "drag")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fit", "none.csv"), "does not exist"),
        (("fit", "runs.csv"), "--outputs"),
        (("fit", "runs.csv", "--outputs", "darg"), "Did you mean 'drag'"),
        (("fit", "runs.csv", "--outputs", "kind"), "row 2, column 'kind'"),
        (("fit", "m.h5", "-o", "other.h5"), "is a model"),
        ((*FIT, "--inputs", "gap,drag"), "both"),
        ((*FIT, "-o", "./runs.csv"), "overwrite"),
        ((*FIT, "--checkpoint", "runs.csv"), "overwrite"),
        ((*FIT, "-o", "none/m.h5"), "no folder"),
        ((*FIT, "--refiner", "combinaton"), "Did you mean"),
        ((*FIT, "--refiner", "ppca(rank=-1)"), "rank"),
        ((*FIT, "--refiner", "ppca(rank="), "Write it like"),
        ((*FIT, "--refiner", "ppca(rank=open('made', 'w'))"), "not of the form"),
        ((*FIT, "--refiner", "none.toml"), "none.toml"),
        ((*FIT, "--field", "T"), "--snapshots"),
        (("predict", "runs.csv", "m.h5"), "runs.csv"),
        (("predict", "m.h5", "runs.csv", "-o", "m.h5"), "overwrite"),
        (("predict", "m.h5", "runs.csv", "-o", "runs.csv"), "overwrite"),
        (("predict", "m.h5", "runs.csv", "-o", "out.doc"), ".csv"),
        (("predict", "m.h5", "runs.csv", "-o", "out.vtu"), "no mesh"),
        (("predict", "m.h5", "runs.csv", "--coverage", "90"), "--coverage"),
        (("predict", "m.h5", "runs.csv", "--coverage", "0.999", "-o", "out.csv"), "Too few"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(fitted, tmp_path, arguments, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Warning")]
    assert result.exit_code != 0
    assert cause in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_show_and_plugins(fitted):
    shown = invoke("show", "m.h5").stdout
    assert "kind: alu, steel" in shown
    assert load("m.h5").describe()["lines"][0] in shown
    assert "ppca(rank=None" in invoke("plugins").stdout


@pytest.mark.parametrize(
    ("arguments", "library"),
    [
        (["--help"], "numpy"),
        (["predict", "m.h5", "runs.csv"], "sklearn"),
        (["fit", "runs.csv", "--outputs", "drag", "-o", "m.h5", *QUICK], "sklearn"),
    ],
)
def test_commands_start_without_heavy_imports(fitted, arguments, library):
    command = [sys.executable, "-X", "importtime", "-m", "surrogate", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports
    assert f" {library}\n" not in imports


def test_the_fit_runs_with_a_client_of_the_scheduler(monkeypatch):
    from distributed import LocalCluster

    schedulers, fit = [], PlainSurrogate.fit

    def watched_fit(*arguments, **options):
        schedulers.append(dask_client().scheduler.address)
        return fit(*arguments, **options)

    monkeypatch.setattr(PlainSurrogate, "fit", watched_fit)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        invoke(*FIT, *QUICK, "--scheduler", cluster.scheduler_address)
        assert schedulers == [cluster.scheduler_address]
    assert dask_client() is None

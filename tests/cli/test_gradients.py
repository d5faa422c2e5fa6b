import numpy as np
import pandas as pd
import pytest

from commands import run
from surrogate import load
from surrogate.files.derivatives import identify

QUICK = "--refiner", "gaussian_process(smoothness=4.5, warp=false, rotate=false, detail=false)"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(count=8):
    a, b = np.random.default_rng(0).random((2, count))
    slopes = {"d_f_b": np.sin(5 * a), "d_f_a": 5 * b * np.cos(5 * a)}
    return pd.DataFrame({"a": a, "b": b, "f": b * np.sin(5 * a), "mass": a + b} | slopes)


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("d_mass_t", ("mass", "t")),
        ("dMass/dT", ("mass", "T")),
        ("d(mass)/d(t) [kg/mm]", ("mass", "t")),
        ("∂mass/∂d", ("mass", "d")),
        ("grad mass wrt x10", ("mass", "x10")),
        ("dmass_dx1", ("mass", "x1")),
        ("sens_mass2_p", ("mass2", "p [bar]")),
    ],
)
def test_names_as_solvers_write_them(name, meaning):
    inputs = ["t", "T", "d", "x1", "x10", "p [bar]"]
    found = identify({name: ()}, {"mass2": (), "mass": (), "Mass": ()}, inputs)[name]
    assert (found[0].lower(), found[1]) == meaning


@pytest.mark.parametrize("names", [("d_b", "d_a"), ("dJ/db", "dJ/da"), ("B_grad", "A_grad")])
def test_a_lone_output_need_not_be_named(names):
    found = identify(dict.fromkeys(names, ()), {"f": ()}, ["a", "b"])
    assert list(found.values()) == [("f", "b"), ("f", "a")]


def test_columns_are_matched_by_name_and_gaps_are_missing():
    runs = table()
    runs.assign(d_f_a=runs.d_f_a.where(runs.index > 0)).to_csv("runs.csv", index=False)
    output = run("fit", "runs.csv", "--outputs", "f,mass", "--gradients", "d_*", *QUICK)
    assert "Inputs: a, b\n" in output and "Gradients: d_f_b (f by b), d_f_a (f by a)" in output
    gradients = load("model.h5").gradient(runs[["a", "b"]])[1:, 0]
    np.testing.assert_allclose(gradients, runs[["d_f_a", "d_f_b"]][1:], atol=0.02)


def test_an_array_holds_them_all():
    runs = table()
    X, G = runs[["a", "b"]].to_numpy(), runs[["d_f_a", "d_f_b"]].to_numpy()
    np.savez("runs.npz", X=X, Y=np.outer(runs.f, [1, 2, 3]), G=G[:, None] * np.c_[[1, 2, 3]])
    run("fit", "runs.npz", "--gradients", "G", *QUICK)
    np.testing.assert_allclose(load("model.h5").gradient(X)[:, 1], 2 * G, atol=0.04)


def test_curves_with_a_row_for_each_step():
    runs = table().merge(pd.DataFrame({"t": np.linspace(1, 2, 15)}), how="cross")
    runs[["f", "d_f_a", "d_f_b"]] *= runs[["t"]].to_numpy()
    runs.drop(columns="mass").to_csv("runs.csv", index=False)
    run("fit", "runs.csv", "--outputs", "f", "--axis", "t", "--gradients", "d_*", *QUICK)
    gradients = load("model.h5").gradient(table()[["a", "b"]]).reshape(-1, 2)
    np.testing.assert_allclose(gradients, runs[["d_f_a", "d_f_b"]], atol=0.04)


def test_names_that_tell_nothing_are_refused():
    table().rename(columns={"d_f_a": "u1", "d_f_b": "u2"}).to_csv("runs.csv", index=False)
    output = run("fit", "runs.csv", "--outputs", "f,mass", "--gradients", "u*", status=1)
    assert "Cannot tell which derivatives u2, u1 are. Name each like d_f_a" in output


def test_a_program_prints_them():
    awk = 'BEGIN { print "f =", sin(3 * {a}); print "df_da =", 3 * cos(3 * {a}) }'
    options = "--input", "a=0:1", "--budget", "4", "--outputs", "f", "--gradients", "df_da"
    run("learn", *options, *QUICK, "--", "awk", awk)
    a = np.linspace(0.2, 0.8, 9)
    np.testing.assert_allclose(
        np.ravel(load("model.h5").predict(a[:, None])), np.sin(3 * a), atol=2e-3
    )

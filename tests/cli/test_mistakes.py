"""Slips of the hand and untidy tables, which must cost neither data nor accuracy."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from commands import run

FIT = ("fit", "runs.csv", "--outputs", "drag", "--refiner", "combination(level=2)", "-o", "m.h5")


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gap = np.random.default_rng(0).random(24)
    runs = pd.DataFrame({"gap": gap, "flap": np.arange(24) % 2 == 0, "drag": gap})
    runs["drag"] += runs.flap
    runs.to_csv("runs.csv", index=False)
    return runs


@pytest.mark.parametrize(
    "command",
    [
        ("predict", "m.h5", "new.csv", "-o", "runs.csv"),
        ("predict", "m.h5", "new.csv", "-o", "other.h5"),
        ("report", "m.h5", "-o", "new.csv"),
        (*FIT, "-o", "results.h5"),
        (*FIT, "-o", "new.csv"),
    ],
)
def test_data_and_models_are_not_replaced_by_another_kind_of_file(command):
    run(*FIT)
    shutil.copy("runs.csv", "new.csv")
    shutil.copy("m.h5", "other.h5")
    with h5py.File("results.h5", "w") as file:
        file["Y"] = [1.0]
    before = Path(command[-1]).read_bytes()
    assert "overwrit" in run(*command, status=1)
    assert Path(command[-1]).read_bytes() == before


def test_a_command_may_be_repeated():
    for _ in range(2):
        run(*FIT)
        run("predict", "m.h5", "runs.csv", "-o", "out.h5")


def test_bookkeeping_columns_are_no_inputs(runs):
    for title in ("Unnamed: 0.1", "S.No", "Exp. No.", "DOE point"):
        runs[title] = range(24)
    runs["run"] = [None, *range(23)]
    runs["uuid"] = [f"{7919 * n:x}" for n in range(24)]
    runs["Notes"] = ["rerun"] + [""] * 23
    runs.to_csv("runs.csv", index=False)
    assert "Inputs: gap, flap (False, True)\n" in run(*FIT)


def test_numbers_with_long_units_are_not_taken_for_names(runs):
    runs["gap"] = [f"{value} [kg m^-3 s^-1]" for value in runs.gap]
    runs.to_csv("runs.csv", index=False)
    assert "row 2, column 'gap'" in run(*FIT, status=1)


@pytest.mark.parametrize("files", [("runs.csv", "runs.parquet"), ("runs.parquet", "runs.csv")])
def test_flags_mean_the_same_in_every_format(runs, files):
    runs.to_parquet("runs.parquet")
    run("fit", files[0], *FIT[2:])
    run("predict", "m.h5", files[1], "-o", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").drag, runs.drag, atol=1e-3)


def test_a_name_in_the_wrong_place_is_not_taken_by_its_place():
    X = np.random.default_rng(0).random((12, 2))
    np.savez("runs.npz", X=X, y=X[:, 0])
    run("fit", "runs.npz", *FIT[4:])
    Path("new.csv").write_text("x2,gap\n0.5,0.5\n")
    assert "not in their places" in run("predict", "m.h5", "new.csv", status=1)

"""The commands on curves whose steps differ from run to run."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from commands import run
from surrogate import load


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def steps(values):
    runs = [pd.DataFrame({"a": a, "t": np.linspace(0, 1, 12 + int(8 * a))}) for a in values]
    return pd.concat(runs).eval("F = (1 + a) * t**2").eval("mass = 2 * a")


def test_a_row_for_each_step():
    steps(np.linspace(0, 1, 12)).sample(frac=1, random_state=0).to_csv("runs.csv", index=False)
    assert "12 rows" in run("fit", "runs.csv", "--axis", "T", "--outputs", "F,mass", "-o", "m.h5")
    new = steps([0.33, 0.71])
    new[["a", "t"]].to_csv("new.csv", index=False)
    run("predict", "m.h5", "new.csv", "-o", "out.csv", "--coverage", "0.8")
    np.testing.assert_allclose(pd.read_csv("out.csv")[list(new)], new, atol=2e-3)

    new.assign(F=new.F + 0.5).to_csv("test.csv", index=False)
    heading, _, curve, number = run("validate", "m.h5", "test.csv").splitlines()[-4:]
    assert "2 runs" in heading
    assert [float(row.split()[1]) for row in (curve, number)] == pytest.approx([0.5, 0], abs=2e-3)

    new.rename(columns={"t": "s"}).to_csv("test.csv", index=False)
    curve = run("validate", "m.h5", "test.csv", "--axis", "s").splitlines()[-2]
    assert float(curve.split()[1]) < 2e-3

    new[["a"]].to_csv("new.csv", index=False)
    run("predict", "m.h5", "new.csv", "-o", "out.npz")
    out = np.load("out.npz")
    np.testing.assert_allclose(out["F"][0], 1.33 * out["t"][0] ** 2, atol=2e-3)
    assert "no curves" in run("fit", "runs.csv", "--axis", "t", "--outputs", "mass", status=1)


def test_a_row_for_each_run():
    a = np.linspace(0, 1, 12)[:, None]
    t = np.arange(20) / (12 + np.floor(7 * a))
    t[t > 1] = np.nan
    np.savez("runs.npz", X=a, Y=(1 + a) * t**2, t=t)
    run("fit", "runs.npz", "--axis", "t", "-o", "m.h5")
    assert float(run("validate", "m.h5", "runs.npz").splitlines()[-1].split()[1]) < 2e-3
    assert load("m.h5").predict([[0.5]], points=[0.5])[0] == pytest.approx([0.375], abs=2e-3)


def test_learn_keeps_every_run():
    Path("solve.awk").write_text(
        'BEGIN { n = 12 + int(8 * a); print "t,F,junk" > "curve.csv"\n'
        'for (i = 0; i <= n; i++) print i / n "," (1 + a) * (i / n) ^ 2 ",0" > "curve.csv" }\n'
    )
    words = "--input", "a=0:1", "--budget", "12", "--result", "curve.csv", "--outputs", "F"
    command = "learn", "awk -v a={a} -f {here}/solve.awk", *words
    assert "(--axis)" in run(*command, "--refiner", "combination")
    assert "Fitted on 12 runs" in run(*command, "--axis", "t", "--keep-runs")
    predicted = load("model.h5").predict({"a": [0.5]}, points=[0.5, 1])
    assert predicted[0] == pytest.approx([0.375, 1.5], abs=2e-3)

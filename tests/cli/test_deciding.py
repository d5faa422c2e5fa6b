"""`optimize`, `calibrate` and `propagate`, on a tie rod whose answers are known in closed form."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from commands import run_line
from surrogate.cli import main

QUICK = ("--refiner", "combination(level=3)", "--jobs", "1")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Runs with a + F < 0.3 failed."""
    folder, rng = tmp_path_factory.mktemp("deciding"), np.random.default_rng(0)
    X = pd.DataFrame(stats.qmc.Sobol(2, rng=rng).random(128), columns=["a", "F"])
    X["ribs"], X["metal"] = rng.integers(1, 5, 128), rng.choice(["alu", "steel"], 128)
    mass = X.a + 0.3 * X.ribs + (X.metal == "steel")
    runs = X.assign(mass=mass, Stress=5 + 2 * X.F - 2 * X.a - X.ribs)
    runs.loc[X.a + X.F < 0.3, ["mass", "Stress"]] = np.nan
    runs.to_csv(folder / "runs.csv", index=False)
    run_line(f"fit {folder}/runs.csv --outputs mass,Stress -o {folder}/rod.h5", *QUICK)
    curves = X[["a", "F"]].merge(pd.DataFrame({"t": np.linspace(0, 1, 21)}), how="cross")
    curves.assign(u=curves.a + curves.F * curves.t).to_csv(folder / "curves.csv", index=False)
    run_line(f"fit {folder}/curves.csv --outputs u --axis t -o {folder}/curve.h5", *QUICK)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_best_design_is_whole_and_reads_back():
    said = run_line(
        "optimize rod.h5 --minimize MASS --subject-to stress<=2.5 --input f=0.5 -o best.csv"
    )
    best = pd.read_csv("best.csv").iloc[0]
    assert (best.ribs, best.metal, best.F) == (3, "alu", 0.5)
    assert best.a == pytest.approx(0.25, abs=0.01) and best.Stress_high <= 2.5
    assert "at most 2.5" in said
    run_line("predict rod.h5 best.csv -o again.csv")
    assert pd.read_csv("again.csv").mass[0] == pytest.approx(best.mass)


def test_the_saved_model_knows_where_runs_failed():
    said = run_line("optimize rod.h5 --minimize mass --input F=0.05 -o safe.csv")
    assert "better designs where runs failed" in said
    assert pd.read_csv("safe.csv").a[0] > 0.25


def test_a_front_is_written_and_drawn():
    line = "optimize rod.h5 --minimize mass,stress --input F=0.5 --input ribs=2 --input metal=ALU"
    run_line(f"{line} --count 5 -o front.csv --plot front.png")
    assert np.diff(pd.read_csv("front.csv").a) == pytest.approx([0.25] * 4, abs=0.01)
    assert Path("front.png").read_bytes().startswith(b"\x89PNG")


def test_a_curve_is_calibrated_at_its_own_times():
    t = np.array([0.13, 0.4, 0.55, 0.9])
    measured = pd.DataFrame({"t": t, "u": 0.3 + 0.6 * t, "F": 0.6})
    measured.loc[1, "u"] = np.nan
    measured.to_csv("measured.csv", index=False)
    said = run_line("calibrate curve.h5 measured.csv --noise 0.03 -o post.csv --plot post.svg")
    samples = pd.read_csv("post.csv")
    assert "Converged" in said and set(samples.F) == {0.6}
    assert samples.a.mean() == pytest.approx(0.3, abs=0.003)
    assert samples.a.std() == pytest.approx(0.03 / np.sqrt(3), rel=0.1)
    assert "Mean" in run_line("propagate curve.h5 --samples post.csv")


def test_propagate_agrees_with_the_normal_distribution():
    inputs = "--input a=norm(0.5,0.04) --input F=norm(0.5,0.03) --input ribs=2"
    said = run_line(
        f"propagate rod.h5 {inputs} --exceedance stress<2.6 --outputs stress -o stats.csv"
    )
    found = pd.read_csv("stats.csv").iloc[0]
    expected = [3, 0.1, stats.norm(3, 0.1).ppf(0.95), 0.64, 0.36]
    assert list(found[["Mean", "Deviation", "95%", "first_a", "total_F"]]) == pytest.approx(
        expected, rel=0.02
    )
    chance = float(said.split("Stress < 2.6")[1].split()[0])
    assert chance == pytest.approx(stats.norm.cdf(-4), rel=0.25)
    assert "uniform over the range of the runs: metal" in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimize rod.h5", "Give an objective"),
        ("optimize rod.h5 --minimize weight", "no output 'weight'"),
        ("optimize rod.h5 --minimize mass --subject-to stress=2", "like 'stress<=250'"),
        ("optimize rod.h5 --minimize mass --subject-to stress<=-9", "No design meets"),
        ("optimize rod.h5 --minimize mass --input metal=wood", "no label of metal 'wood'"),
        ("optimize rod.h5 --minimize mass --input b=1", "no input 'b'"),
        ("optimize rod.h5 --minimize mass -o runs.csv", "not overwritten"),
        ("optimize rod.h5 --minimize mass -o best.doc", "End its name"),
        ("optimize curve.h5 --minimize u", "has 21 values"),
        ("calibrate rod.h5 runs.csv --noise 1", "changes between rows"),
        ("propagate rod.h5 --exceedance 1<mass<2", "one limit"),
    ],
)
def test_mistakes_are_explained(line, message):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code and message in result.output

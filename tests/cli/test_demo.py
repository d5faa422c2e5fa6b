import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from surrogate import load
from surrogate.cli import main
from surrogate.cli.blade import CooledBlade


def test_the_demo_measures_its_model_and_leaves_a_report(tmp_path, monkeypatch, rough_reports):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["demo", "--runs", "30", "-o", "blade.h5"])
    assert result.exit_code == 0, result.output
    measured = float(re.search(r"Error: +(\S+) °C", result.output)[1])
    model = load("blade.h5")
    assert model.emulator.rows == 30
    assert 1 / 3 < measured / np.sqrt(np.mean(model.rmse_[:-2] ** 2)) < 3
    assert measured < 15
    assert (tmp_path / "demo.html").as_uri() in result.output
    assert "Measured on 50 test runs" in Path("demo.html").read_text(encoding="utf-8")


def test_a_missing_folder_is_refused_before_any_solving(tmp_path):
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "none" / "blade.h5")])
    assert result.exit_code == 1
    assert "no folder" in result.output
    assert "Solving" not in result.output


def test_a_blade_that_conducts_perfectly_obeys_newtons_law_of_cooling():
    *T, cooling = CooledBlade().solve(np.array([1200, 500, 1000, 2000, 2000, 1e7]))
    radii = np.array([0.05, 0.065, 0.056, 0.038])
    perimeter = 0.06 * 2 * np.pi * radii.sum()  # which the bend keeps, to second order
    assert np.ptp(T) < 0.01
    assert cooling == pytest.approx(2 * perimeter * (T[0] - 500), rel=0.01)

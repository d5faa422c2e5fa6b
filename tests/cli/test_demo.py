import re

from click.testing import CliRunner

from surrogate import load
from surrogate.cli import main


def test_the_demo_measures_its_model_and_saves_it(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--runs", "150", "-o", str(tmp_path / "plate.h5")])
    assert result.exit_code == 0, result.output
    percent = float(re.search(r"Test RMSE: .*\((.*)% of the spread", result.output)[1])
    emulator = load(tmp_path / "plate.h5").emulator
    assert emulator.rows == 150
    assert 0.5 < percent / (100 * emulator.relative_error) < 2
    assert percent < 30
    assert len(re.findall(r"Speed-up: +[\d,.]+ times", result.output)) == 2


def test_a_missing_folder_is_refused_before_any_solving(tmp_path):
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "none" / "plate.h5")])
    assert result.exit_code == 1
    assert "no folder" in result.output
    assert "Solving" not in result.output

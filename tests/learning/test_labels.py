import pytest

from surrogate.learning.labels import find_labelled
from surrogate.learning.results import Result


@pytest.mark.parametrize(
    "other",
    [
        "lift/drag", "lift / drag", "lift-to-drag", "lift - drag", "2*drag", "skin drag",
        "skin_drag", "wing.drag", "L2 drag", "log(drag)", "drag ratio", "dragged",
    ],
)  # fmt: skip
def test_a_longer_label_is_not_taken(other):
    found = find_labelled(f"{other} = 9\ndrag = 1.5\n{other} = 9\n", "drag")
    assert (found.value, found.line, found.doubts) == (1.5, 2, ())
    assert find_labelled(f"drag = 1.5\n{other} = 9\n", other).value == 9


@pytest.mark.parametrize(
    "line",
    [
        "drag=1.5,lift=2", "lift = 2 drag = 1.5", "[INFO] drag: 1.5 N", "12:00:01 - drag = 1.5.",
        "Result(lift=2, drag=1.5)", "# drag = 0.15D+01", "- drag: 1.5", "step 40 drag = 1.5",
    ],
)  # fmt: skip
def test_a_label_is_found_among_other_text(line):
    found = find_labelled(f"skin drag = 9\n{line}\nskin drag = 9", "drag")
    assert (found.value, found.quote, found.rivals) == (1.5, line, ("skin drag",))


def test_doubts_are_told():
    assert find_labelled("lift/drag = 10", "drag") is None
    assert "'Final drag' is taken" in find_labelled("Final drag = 2", "drag").doubts[0]
    modes = find_labelled("mode 1 frequency = 20\nmode 2 frequency = 90", "frequency")
    assert modes.value == 90
    assert "2 times, with values from 20 to 90" in modes.doubts[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("skin drag = 1\nform drag = 2", "'skin drag', 'form drag'"), ("drag = 1,250", "decimal")],
)
def test_what_could_be_either_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        find_labelled(text, "drag")


@pytest.mark.parametrize("diverged", ["17\nskin drag = 3", "17\n"])
def test_a_run_that_lacks_its_label_gives_no_other_number(tmp_path, diverged):
    result = Result(None, ("drag",))
    (tmp_path / "stdout.txt").write_text("17\nskin drag = 3\ndrag = 4")
    assert result.read(tmp_path).outputs == {"drag": 4}
    (tmp_path / "stdout.txt").write_text(diverged)
    with pytest.raises(ValueError, match="lacks 'drag = "):
        result.read(tmp_path)


@pytest.mark.parametrize("text", ["drag = 4", "drag = 4\nlift = ******"])
def test_labelled_outputs_are_not_made_up_from_a_line_of_numbers(tmp_path, text):
    (tmp_path / "stdout.txt").write_text(f"17 0.001\n{text}")
    with pytest.raises(ValueError, match="lacks 'lift = "):
        Result(None, ("drag", "lift")).read(tmp_path)


def test_a_label_that_the_first_run_lacked_is_pointed_out(tmp_path):
    result = Result(None, ("drag",))
    (tmp_path / "stdout.txt").write_text("17")
    result.read(tmp_path)
    (tmp_path / "stdout.txt").write_text("17\ndrag = 4")
    with pytest.warns(UserWarning, match="runs before .* lack 'drag = "):
        assert result.read(tmp_path).outputs == {"drag": 4}

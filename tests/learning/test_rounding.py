import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surrogate import SurrogateWarning
from surrogate.learning import placeholders
from surrogate.learning.bounds import Bounds
from surrogate.learning.rounding import Rounding, shortened, spelled


@settings(max_examples=300)
@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_sixteen_characters_hold_nine_digits_and_read_back(value):
    rounded = float(shortened(value))
    assert rounded == pytest.approx(value, rel=5e-9, abs=0)
    assert len(spelled(rounded)) <= 16
    assert float(spelled(rounded)) == rounded


@pytest.mark.parametrize("specs", [[""], [".1f"], [".2e", ".1f", ""], ["12.3E"], ["d"], [".3g"]])
@pytest.mark.parametrize("entry", [(-np.pi, np.e), (1e-3, 77.77, "log")])
def test_a_rounded_value_is_within_bounds_and_is_written_exactly(specs, entry):
    bounds = Bounds.of({"k": entry})
    rounding = Rounding.of(bounds, {"k": specs})
    for x in bounds.from_unit(np.linspace(0, 1, 40)[:, None]):
        (value,) = rounding(x).tolist()
        assert entry[0] <= value <= entry[1]
        assert abs(value - x[0]) < 1
        assert {float(spelled(value, spec)) for spec in specs} == {value}


def test_a_width_pads_and_the_bounds_themselves_are_reached():
    assert placeholders.fill(b"{k:16}|{k:<16}|", {"k": 2.5}) == b"%16s|%-16s|" % (b"2.5", b"2.5")
    rounding = Rounding.of(Bounds.of({"n": (10, 1000, "log")}), {"n": ["d"]})
    assert [rounding(np.array([n])) for n in (10.2, 999.9)] == [10, 1000]


def test_a_narrow_range_keeps_every_digit():
    with pytest.warns(SurrogateWarning, match="too narrow"):
        rounding = Rounding.of(Bounds.of({"t": (1e9, 1e9 + 1e-3)}), {"t": [""]})
    assert rounding(np.array([1e9 + 1e-3 / 3])) == 1e9 + 1e-3 / 3


def test_a_format_that_hides_an_input_is_refused():
    with pytest.raises(ValueError, match=r"\{rho:.6f\}, no two values"):
        Rounding.of(Bounds.of({"rho": (7e-9, 8e-9)}), {"rho": [".6f"]})


@pytest.mark.parametrize("text", ["{2*rho}", "{ rho }", "{RHO}", "{rho / 1e3}", "{rho!r}"])
def test_an_expression_of_an_input_is_named(text):
    with pytest.warns(SurrogateWarning) as heard:
        assert placeholders.formats([("deck", text.encode())], ["rho"]) == {}
    assert f"{text} in deck" in str(heard[0].message)


@pytest.mark.parametrize("text", ["{rho:.6q}", "{rho:%.6e}", "{rho:,.2f}", "{rho:}"])
def test_a_wrong_format_is_refused(text):
    with pytest.raises(ValueError, match="cannot be filled"):
        placeholders.formats([("deck", text.encode())], ["rho"])


@pytest.mark.filterwarnings("error")
def test_code_in_braces_is_left_alone():
    text = b'{print rho} {rho 1;} {"rho": 1} {rho: 1} ${rho} {rhombus} {{rho:.1e}} {run:03d}'
    assert placeholders.formats([("deck", text)], ["rho"]) == {"rho": {".1e"}}
    assert placeholders.fill(text, {"rho": 2.0, "run": 7}) == text[:-21] + b"{2.0e+00} 007"

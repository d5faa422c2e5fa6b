"""CalculiX 2.20's files for steps.inp: two increments, three modes, buckling, and a static step.

binary.frd has *NODE OUTPUT for *NODE FILE, and tip.frd has NSET=TIP there. harmonic.dat is of a
*STEADY STATE DYNAMICS step on the same two bricks. complex.* are of a static, a frequency and a
*COMPLEX FREQUENCY step, and reset.* of buckling and two static steps, the second with TIME RESET.
unsolved.frd is of shell.inp with *NO ANALYSIS.
"""

from pathlib import Path

import numpy as np
import pytest

from surrogate.core.errors import FileFormatError, SurrogateWarning
from surrogate.files import read_mesh
from surrogate.files.calculix import Tables, is_calculix
from surrogate.files.meshes import read_run

FILES = Path(__file__).parents[1] / "fixtures" / "calculix"
TEXT = (FILES / "steps.dat").read_text()


def table(name, step=None, text=TEXT):
    return Tables(text, step).read([name])[name]


@pytest.mark.parametrize("file", ["steps.frd", "binary.frd"])
def test_the_fields_agree_with_the_tables_at_each_increment(file):
    mesh, fields, _ = read_run(FILES / file, ["DISP", "stress"], "all")
    assert mesh.times == (0.5, 1, 2) == tuple(table("time", "all"))
    assert fields["STRESS"].shape == (3, 12, 6)
    np.testing.assert_allclose(fields["DISP"][:, -1], table("TIP_displacements", "all"), 1e-5)
    np.testing.assert_array_equal(read_run(FILES / file, ["DISP"])[1]["DISP"], fields["DISP"][-1])


def test_modes_of_one_frequency_stay_apart():
    modes = read_run(FILES / "steps.frd", ["DISP_mode1", "DISP_mode2"])[1]
    assert table("frequency_1") == table("frequency_2")
    first, second = (shape / np.linalg.norm(shape) for shape in modes.values())
    assert abs(np.vdot(first, second)) < 1e-4


def test_nodes_outside_a_set_are_missing():
    with pytest.warns(SurrogateWarning, match="part of the mesh"):
        values = read_run(FILES / "tip.frd", ["DISP"])[1]["DISP"]
    assert np.isnan(values).all(axis=1).tolist() == [True] * 11 + [False]


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "a.frd").write_bytes((FILES / "steps.frd").read_bytes()[:-300])
    with pytest.raises(FileFormatError, match="cut short"):
        read_run(tmp_path / "a.frd", ["DISP"])
    with pytest.raises(ValueError, match="breaks off"):
        table("frequency", text=TEXT.rstrip()[:-3])


def test_tables_obey_mechanics():
    np.testing.assert_allclose((2 * np.pi * table("frequency")) ** 2, table("eigenvalue"), 1e-6)
    np.testing.assert_allclose(table("participation_factor") ** 2, table("effective_mass"), 1e-5)
    np.testing.assert_allclose(table("fix_total_force_fx", "all"), [5, 10])
    assert table("FIX_forces_fx", "t=1").sum() == pytest.approx(10)
    assert table("EALL_total_volume", "first") == 10 == table("EALL_volume", "first").sum()
    assert table("EALL_stresses_sxx", "t=1").mean() == pytest.approx(-10, rel=0.02)
    assert table("buckling_factor").tolist() == [421.9444, 493.2735]


def test_complex_modes_have_real_frequencies_and_are_no_increments():
    text = (FILES / "complex.dat").read_text()
    backward, forward = table("frequency", text=text)[:2]
    assert forward - backward == pytest.approx(1e4 / np.pi, rel=0.01)  # twice the rate of spin
    fields = read_run(FILES / "complex.frd", ["DISP", "DISP_mode8"])[1]
    np.testing.assert_allclose(fields["DISP"][-1], table("TIP_displacements", text=text), 1e-5)
    assert np.abs(fields["DISP"]).max() < 1e-4


@pytest.mark.parametrize("step", ["last", "t=1"])
def test_of_steps_that_share_a_time_the_last_counts_and_a_base_state_is_none(step):
    text = (FILES / "reset.dat").read_text()
    assert table("TIP_displacements_vy", step, text) == -3.917320e-02
    assert read_run(FILES / "reset.frd", ["DISP"], step)[1]["DISP"][-1, 1] == -3.91732e-02
    assert table("time", "all", text) == 1


def test_a_deck_that_was_not_solved_gives_its_expanded_mesh():
    mesh, solved = read_mesh(FILES / "unsolved.frd"), read_mesh(FILES / "shell.frd")
    assert mesh.differs_from(solved) is None and mesh.lies_at(solved.points)


def test_a_harmonic_response_is_complex_and_lags():
    response = table("TIP_displacements_vy", "all", (FILES / "harmonic.dat").read_text())
    assert (response.real > 0).all() and (response.imag < 0).all()


def test_other_files_and_names_are_told_apart():
    assert is_calculix(TEXT) and not is_calculix("time force\n0 1\n1 2\n")
    with pytest.raises(ValueError, match=r"no 'frequency_4'.*frequency_3"):
        table("frequency_4")


def test_a_deck_gives_the_mesh_of_its_results(tmp_path):
    (tmp_path / "bricks.inp").write_text((FILES / "steps.inp").read_text().lower())
    (tmp_path / "a.inp").write_text("** note\n*Node\n99, 1., 2.\n*Include, input=bricks.inp\n")
    mesh, solved = read_mesh(tmp_path / "a.inp"), read_mesh(FILES / "steps.frd")
    assert mesh.differs_from(solved) is None and mesh.lies_at(solved.points)

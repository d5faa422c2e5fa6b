"""What is written: headers, FMUs, odd names, refusals, and the command."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import fmpy
import meshio
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

from surrogate import Surrogate, SurrogateWarning, load
from surrogate.cli import main
from surrogate.export.c import source

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
pytestmark = pytest.mark.filterwarnings("ignore:The runs leave")
X = np.random.default_rng(0).random((30, 3))
ODD = ['a */ int b; /* "<&>" ??/', "a\\\n#error\x00\u202e", "größe $x", "time", "1", "%s\\"]


@pytest.fixture(scope="module")
def beam():
    inputs = {
        "length [m]": 1 + X[:, 0],
        "wood": np.where(X[:, 1] > 0.5, "oak", "ash"),
        "F": X[:, 2],
    }
    mass = inputs["length [m]"] * (1 + (inputs["wood"] == "oak"))
    sag = np.einsum("n,ij->nij", X[:, 0] + 2 * X[:, 2], np.arange(6.0).reshape(2, 3))
    return Surrogate("ppca").fit(inputs, {"mass": mass, "sag": sag})


@pytest.fixture(scope="module")
def odd():
    labels = np.array([*ODD[:2], "a b", "a-b", "a\tb"])[np.arange(30) % 5]
    inputs = {name: X[:, number % 3] ** (1 + number // 3) for number, name in enumerate(ODD)}
    return Surrogate("ppca").fit(inputs | {"A int b": labels}, {"time": X[:, 0], "*/": X[:, 1]})


def test_the_header_documents_the_model(beam, tmp_path):
    written = beam.export(tmp_path / "beam.c", units={"mass": "kg"})
    code, header = (file.read_text(encoding="utf-8") for file in written.files)
    for fact in (
        f'x[0] "length [m]": in m; fitted from {1 + X[:, 0].min()} to {1 + X[:, 0].max()}',
        'x[1] "wood": 0 for "ash", 1 for "oak"',
        f'y[0] "mass": in kg; stated error (RMSE) {beam.rmse_[0]:.4g}',
        'y[1..6] "sag": 2 x 3 values',
        "BEAM_X_WOOD_IS_OAK = 1",
        f"at most {written.deviation:.1e}",
        "void beam_predict(const double *x, double *y);",
    ):
        assert fact in header
    included = [line for line in (code + header).splitlines() if line.startswith("#include")]
    assert included == ["#include <math.h>", '#include "beam.h"']


def test_the_code_has_no_state_and_needs_no_library(beam, tmp_path):
    beam.export(tmp_path / "beam.c")
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-fno-stack-protector"]
    subprocess.run(["cc", *flags, "-c", "beam.c"], cwd=tmp_path, check=True)
    listing = subprocess.check_output(["nm", "-P", "beam.o"], cwd=tmp_path, text=True)
    symbols = dict(line.split()[:2] for line in listing.splitlines())
    assert set(symbols.values()) <= set("TtrsU")
    needed = {name.lstrip("_") for name, kind in symbols.items() if kind == "U"}
    assert needed <= {"floor", "memset", "memcpy", "bzero"}  # compilers may turn loops into these


def test_two_models_in_one_program(beam, odd, tmp_path):
    beam.export(tmp_path / "int.c")
    odd.export(tmp_path / "odd.c")
    (tmp_path / "main.c").write_text(
        '#include "int.h"\n#include "odd.h"\n'
        "int main(void) { const double x[ODD_INPUTS] = {1.5}; double y[INT_OUTPUTS];\n"
        "odd_predict(x, y); int_predict(x, y); return (int)(10 * y[INT_Y_MASS]); }\n"
    )
    subprocess.run(["cc", "main.c", "int.c", "odd.c", "-lm"], cwd=tmp_path, check=True)
    expected = int(10 * beam.predict([[1.5, "ash", 0]])[0, 0])
    assert subprocess.run([tmp_path / "a.out"]).returncode == expected


def test_a_large_field_needs_little_stack(tmp_path, compiled):
    field = np.outer(X[:8, 0], np.linspace(1, 2, 50_000))
    model = Surrogate("ppca", limits=(0, None)).fit(X[:8, :1], {"T": field, "mass": X[:8, 0]})
    with pytest.warns(SurrogateWarning, match="no big_gradient or big_derivative.*BIG_WORK"):
        written = model.export(tmp_path / "big.c")
    code = compiled(written.files[0], f"-Wframe-larger-than={2**12}")
    np.testing.assert_allclose(code.predict([[0.5]], 50_001), model.predict([[0.5]]))
    assert not hasattr(code.library, "big_gradient")
    size = re.search(r"BIG_WORK = (\d+)", written.files[1].read_text())[1]
    slopes, work = np.empty(50_001), np.full(int(size) + 1, np.nan)
    code.call("gradient_using", np.array([0.5]), slopes, work)
    np.testing.assert_allclose(slopes, model.gradient([[0.5]]).ravel())
    assert np.isnan(work[-1])


def test_names_stay_text(odd, tmp_path, compiled):
    written = odd.export(tmp_path / "2 ö'd.c")
    assert compiled(written.files[0]).library.model_2_o_d_predict
    path = odd.export(tmp_path / "odd.onnx").files[0]
    metadata = {each.key: json.loads(each.value) for each in onnx.load(path).metadata_props}
    assert [each["name"] for each in metadata["inputs"]][:-1] == ODD


@pytest.mark.parametrize("fmi", [2, 3])
def test_names_stay_text_in_an_fmu(odd, fmi, tmp_path):
    odd.export(path := str(tmp_path / "at.fmu"), fmi=fmi, units={"1": "<\x01>"})
    assert validate_fmu(path) == []
    names = [each.name for each in fmpy.read_model_description(path).modelVariables]
    assert names[0] == ODD[0] and names[2:6] == ODD[2:] and "*/" in names


def test_onnx_takes_any_number_of_rows(beam, tmp_path, run_onnx):
    beam.export(path := tmp_path / "beam.onnx")
    for rows in (0, 1, 5):
        assert run_onnx(path, x=np.ones((rows, 3))).shape == (rows, 7)


@pytest.fixture(scope="module", params=[2, 3])
def fmu(request, beam, tmp_path_factory):
    path = tmp_path_factory.mktemp("fmu") / "beam.fmu"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", "-O0 -pedantic -Wall -Wextra -Werror")
        beam.export(path, fmi=request.param)
    return str(path)


@pytest.mark.parametrize("kind", ["CoSimulation", "ModelExchange"])
def test_an_fmu_is_valid_and_simulates(fmu, beam, kind):
    assert validate_fmu(fmu) == []
    start = {"length [m]": 1.5, "wood": 1, "F": 0.25}
    result = fmpy.simulate_fmu(
        fmu, start_values=start, fmi_type=kind, output_interval=0.5, solver="Euler", step_size=0.5
    )
    found = np.hstack([np.ravel(result[name][-1]) for name in result.dtype.names[1:]])
    np.testing.assert_allclose(found, beam.predict([[1.5, "oak", 0.25]])[0], atol=1e-12)
    assert result.dtype.names[1:3] in (("mass", "sag"), ("mass", "sag[1,1]"))


def test_an_fmus_derivatives_states_and_refusals(fmu, beam, tmp_path):
    description = fmpy.read_model_description(fmu)
    is_old = description.fmiVersion == "2.0"
    unit = fmpy.instantiate_fmu(fmpy.extract(fmu, tmp_path), description, "CoSimulation")
    get, put = (unit.getReal, unit.setReal) if is_old else (unit.getFloat64, unit.setFloat64)
    references = {each.name: each.valueReference for each in description.modelVariables}
    length, mass, outside = ([references[name]] for name in ("length [m]", "mass", "outside"))
    assert description.modelVariables[0].unit == "m" and not unit.getBoolean(outside)[0]
    before, state = get(mass), unit.getFMUState()
    put(length, [5.0])
    assert unit.getBoolean(outside)[0] and get(mass) != before
    expected = 2 * beam.gradient([[5.0, "ash", get([2])[0]]])[0, 0, 0]
    assert unit.getDirectionalDerivative(mass, length, [2.0])[0] == pytest.approx(expected)
    unit.setFMUState(unit.deserializeFMUState(unit.serializeFMUState(state)))
    assert get(mass) == before
    choose = unit.setInteger if is_old else unit.setInt64
    for setter, reference, value in (
        (put, mass, 1),
        (put, [99], 1),
        (put, length, np.nan),
        (choose, [1], 2),
    ):
        with pytest.raises(FMICallException):
            setter(reference, [value])
    unit.freeInstance()


def test_the_entry_points_are_those_of_the_standards_headers(fmu, tmp_path):
    def defined(*options):
        headers = Path(fmpy.__file__).with_name("c-code")
        flags = ["-std=c99", "-c", "-Werror", "-Wmissing-prototypes", "-I", headers, *options]
        subprocess.run(["cc", *flags, "-o", "fmi.o", entry_points], cwd=tmp_path, check=True)
        listing = subprocess.check_output(["nm", "-gP", "fmi.o"], cwd=tmp_path, text=True)
        return {line.split()[0].lstrip("_") for line in listing.splitlines()}

    description = fmpy.read_model_description(fmu)
    version, files = description.fmiVersion[0], description.buildConfigurations[0].sourceFileSets[0]
    entry_points = Path(fmpy.extract(fmu, tmp_path), "sources", f"beam_fmi{version}.c")
    as_fmpy_compiles = (f"-D{each.name}={each.value}" for each in files.preprocessorDefinitions)
    assert f"fmi{version}DoStep" in defined(*as_fmpy_compiles)
    assert version == "2" or "beam_fmi3DoStep" in defined()  # FMPy's FMI 2 header has no prefix


def test_with_no_compiler_an_fmu_has_its_sources(beam, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.warns(SurrogateWarning, match="no binary"):
        beam.export(path := str(tmp_path / "beam.fmu"))
    assert {name.split("/")[0] for name in zipfile.ZipFile(path).namelist()[1:]} == {"sources"}
    assert validate_fmu(path) == []


def test_rounding_beyond_the_usual_is_reported(tmp_path):
    with pytest.warns(SurrogateWarning, match="That is rounding"):
        written = load(FIXTURES / "gaussian_process.h5").export(tmp_path / "model.onnx")
    assert 1e-9 < written.deviation < 1e-6


def test_refusals_write_nothing(beam, tmp_path, monkeypatch):
    for name in ("own.h", "main.c"):
        (tmp_path / name).write_text("int mine;")
    for name, options, message in (
        ("beam.cpp", {}, r"\.c, \.onnx, \.fmu"),
        ("beam.fmu", {"fmi": 1}, "2 or 3"),
        ("beam.c", {"units": {"mas": "kg"}}, "'mas', which is not among"),
        ('a"b.c', {}, "cannot include"),
        ("math.c", {}, "would hide"),
        ("own.c", {}, "not overwritten"),
        ("main.c", {}, "not overwritten"),
        ("no/beam.c", {}, "no folder"),
    ):
        with pytest.raises((ValueError, OSError), match=message):
            beam.export(tmp_path / name, **options)
    monkeypatch.setattr(source, "MOST_NUMBERS", 10)
    with pytest.raises(ValueError, match=r"too large for C.*\.onnx"):
        beam.export(tmp_path / "beam.fmu")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["int mine;"] * 2


def test_the_command(beam, tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(main, ["export", *map(str, arguments)])

    monkeypatch.chdir(tmp_path)
    beam.save("beam.h5")
    for _ in range(2):
        result = run("beam.h5", "-o", "beam.c", "--only", "mass", "--units", "MASS=kg")
        assert "Wrote beam.c and beam.h\nIt differs from predict by at most" in result.output
    assert all(each in Path("beam.h").read_text() for each in ("BEAM_OUTPUTS = 1,", "in kg"))
    Path("beam.c").write_text("edited")
    assert "not overwritten" in run("beam.h5", "-o", "beam.c").output
    beam.save("model.onnx")
    assert "would overwrite" in run("model.onnx", "-o", "model.onnx").output
    assert Path("beam.c").read_text() == "edited" and load("model.onnx")
    assert run(FIXTURES / "linear.h5", "-o", "classes.fmu", "--fmi", 3).exit_code == 0
    assert fmpy.read_model_description("classes.fmu").outputs[0].variable.name == "P(high)"


def test_the_command_on_another_mesh(tmp_path, monkeypatch, compiled):
    monkeypatch.chdir(tmp_path)
    corners, cells = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]), {"triangle": [[0, 1, 2]]}
    np.savetxt("runs.csv", X[:8, 0], header="a", comments="")
    for run, a in enumerate(X[:8, 0]):
        meshio.Mesh(corners, cells, {"T": a * (1 + corners[:, 0])}).write(f"run_{run}.vtu")
    meshio.Mesh(corners / 2, cells).write("part.vtu")
    for command in (
        "fit runs.csv --snapshots run_*.vtu --refiner ppca --units T=K -o model.h5",
        "export model.h5 --mesh part.vtu -o part.c",
    ):
        assert CliRunner().invoke(main, command.split()).exit_code == 0
    assert '"T": in K' in Path("part.h").read_text()
    found = compiled(tmp_path / "part.c").predict([[0.5]], 3)
    np.testing.assert_allclose(found, [[0.5, 0.75, 0.5]], atol=1e-3)

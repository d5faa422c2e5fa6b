"""fit, predict and validate on a mesh file for each run."""

from pathlib import Path

import meshio
import numpy as np
import pytest
import pyvista

from commands import run
from surrogate import load
from surrogate.files import Mesh, output_fields, read_snapshots, read_table, saved_mesh
from surrogate.files.meshes import write_mesh
from surrogate.files.pairing import Pairing
from surrogate.plots.surface import Surface

POINTS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0.5, 0]])
CELLS = [("quad", np.array([[0, 1, 2, 3]])), ("triangle", np.array([[1, 4, 2]]))]
HEAT = np.linspace(1, 2, 12).tolist()
FIT = ("fit", "runs.csv", "--refiner", "combination(level=1)", "--jobs", "1", "-o", "m.h5")


def solve(heat, points=POINTS, cells=CELLS):
    on_points = {"T": 300 + 100 * heat * points[:, 0], "U": 1e-6 * heat * points}
    return meshio.Mesh(points, cells, on_points, {"flux": [[heat], [-2 * heat]]})


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs.csv").write_text("heat\n" + "\n".join(map(str, HEAT)))
    Path("new.csv").write_text("heat\n1.5\n")
    for number, heat in enumerate(HEAT, 1):
        solve(heat).write(f"run_{number}.vtu")


@pytest.mark.parametrize("output", ["out.vtu", "out.vtk", "out.xdmf"])
def test_point_and_cell_fields_come_back_on_the_mesh(output):
    run(*FIT, "--snapshots", "run_*.vtu", "--field", "t,U", "--field", "flux")
    run("predict", "m.h5", "new.csv", "-o", output)
    written, expected = meshio.read(output), solve(1.5)
    np.testing.assert_allclose(written.point_data["T"].ravel(), expected.point_data["T"], rtol=1e-4)
    np.testing.assert_allclose(written.point_data["U"], expected.point_data["U"], rtol=1e-4)
    np.testing.assert_allclose(np.ravel(written.cell_data["flux"]), [1.5, -3], rtol=1e-4)
    assert (written.point_data["T_low"] <= written.point_data["T_high"]).all()


def test_the_layout_is_saved_with_the_model():
    run(*FIT, "--snapshots", "run_*.vtu", "--field", "U,flux")
    model = load("m.h5")
    _, flux = output_fields(model.emulator)
    np.testing.assert_allclose(flux.of(model.predict([[2.0]])), [[2, -4]], rtol=1e-4)
    np.testing.assert_array_equal(saved_mesh(model.emulator).points, POINTS)
    assert saved_mesh(model.emulator).locations == {"U": "point", "flux": "cell"}
    scores = run("validate", "m.h5", "runs.csv", "--snapshots", "run_*.vtu")
    assert float(next(s for s in scores.splitlines() if s.startswith("flux")).split()[1]) < 1e-4
    run("predict", "m.h5", "runs.csv", "-o", "out.vtu")
    assert read_snapshots("out_*.vtu", ["flux"]).fields["flux"][:, 0] == pytest.approx(HEAT, 1e-4)


@pytest.mark.parametrize("snapshots", ["file", "run_*.vtu"])
def test_a_column_of_file_names_decides_the_pairs(snapshots):
    rows = [f"run_{number + 1}.vtu,{HEAT[number]}" for number in (5, 0, 11, 3, 8, 2)]
    Path("runs.csv").write_text("file,heat\n" + "\n".join(rows))
    run(*FIT, "--snapshots", snapshots, "--field", "flux")
    np.testing.assert_allclose(load("m.h5").predict([[1.5]]), [[1.5, -3]], rtol=1e-3)


def assert_paired(*options):
    output = run(*FIT, "--field", "flux", "--snapshots", *options)
    np.testing.assert_allclose(load("m.h5").predict([[1.5]]), [[1.5, -3]], rtol=1e-3)
    return output


@pytest.mark.parametrize(
    ("title", "cell"),
    [("run", "{}"), ("folder", "case{}"), ("file", "C:\\study\\case{}\\result.vtu")],
)
def test_a_sorted_table_still_finds_its_folders(title, cell):
    for number, heat in enumerate(HEAT):
        Path(f"case{number}").mkdir()
        solve(heat).write(f"case{number}/result.vtu")
    rows = [f"{cell.format(n)},{HEAT[n]}" for n in np.random.default_rng(0).permutation(12)]
    Path("runs.csv").write_text(f"{title},heat\n" + "\n".join(rows))
    assert f"paired by '{title}'" in assert_paired("case*/result.vtu")


@pytest.mark.parametrize(
    "names",
    [
        ["-10", "-5", "-0.5", "0.05", "0.1", "0.15", "0.2", "0.25", "1", "1.5", "2", "10"],
        [f"1.{n}" for n in range(12)],
    ],
)
def test_natural_order_knows_decimals_and_signs(names):
    for name, heat in zip(names, HEAT, strict=True):
        solve(heat).write(f"at_{name}.vtu")
    assert "in natural order" in assert_paired("at_*.vtu")


@pytest.mark.parametrize("snapshots", ["file", "run_*.vtu"])
def test_a_row_without_a_file_is_a_failed_run(snapshots):
    rows = [f"{heat},{f'run_{n}.vtu' * (n not in (1, 5))}" for n, heat in enumerate(HEAT, 1)]
    Path("runs.csv").write_text("heat,file\n" + "\n".join(rows))
    assert "failed runs: row 2, 6." in assert_paired(snapshots)


def test_nodal_weights_serve_several_fields():
    weights = np.arange(1.0, 6.0)
    np.save("weights.npy", weights)
    run(*FIT, "--snapshots", "run_*.vtu", "--field", "T,U", "--inner-product", "weights.npy")
    model = load("m.h5")
    _, modes = model.basis([1.5])
    assert np.append(weights, np.repeat(weights, 3)) @ modes[:, 0] ** 2 == pytest.approx(1)
    U = output_fields(model.emulator)[1].of(model.predict([[1.5]]))[0]
    np.testing.assert_allclose(U, solve(1.5).point_data["U"], rtol=1e-4)


def test_two_rows_cannot_share_a_file():
    Path("runs.csv").write_text("heat,file\n1,run_1\n2,run_2\n3,run_1\n")
    assert "as row 2 does" in run(*FIT, "--snapshots", "run_*.vtu", "--field", "T", status=1)


def test_predictions_do_not_replace_the_snapshots():
    assert "RMSE of flux" in assert_paired("run_*.vtu")
    before = Path("run_1.vtu").read_bytes()
    assert "not overwritten" in run("predict", "m.h5", "runs.csv", "-o", "run.vtu", status=1)
    assert Path("run_1.vtu").read_bytes() == before


def test_a_pattern_that_the_shell_expanded_is_explained():
    assert "in quotes" in run(*FIT, "--snapshots", "run_1.vtu", "run_2.vtu", status=2)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda: solve(1, np.vstack([POINTS, [9, 9, 0]])).write("run_7.vtu"),
        lambda: solve(1, cells=[CELLS[0], ("triangle", np.array([[0, 4, 2]]))]).write("run_7.vtu"),
        lambda: solve(1, 2 * POINTS).write("run_7.vtu"),
        lambda: meshio.Mesh(POINTS, CELLS).write("run_7.vtu"),
        lambda: Path("run_7.vtu").write_text("<VTKFile"),
        lambda: Path("runs.csv").write_text("heat\n1\n2\n3\n4\n5\n6"),
    ],
)
def test_a_file_that_does_not_match_is_named(spoil):
    spoil()
    message = run(*FIT, "--snapshots", "run_*.vtu", "--field", "T", status=1).splitlines()[-1]
    assert "run_7.vtu" in message


def test_nodes_that_move_are_predicted():
    for number, heat in enumerate(HEAT, 1):
        solve(heat, heat * POINTS).write(f"run_{number}.vtu")
    assert "nodes move" in run(*FIT, "--snapshots", "run_*.vtu", "--field", "flux")
    run("predict", "m.h5", "new.csv", "-o", "out.vtu")
    np.testing.assert_allclose(meshio.read("out.vtu").points, 1.5 * POINTS, rtol=1e-4)


def write_series(path, times, scale=1):
    with meshio.xdmf.TimeSeriesWriter(path) as writer:
        writer.write_points_cells(POINTS, CELLS[:1])
        for time in times:
            writer.write_data(time, {"T": scale * time * POINTS[:, 0]})


def test_time_series():
    write_series("all.xdmf", HEAT)
    assert "Outputs: T (5 values)" in run(*FIT, "--snapshots", "all.xdmf")
    assert "overwrite" in run(*FIT, "--snapshots", "all.xdmf", "-o", "all.h5", status=1)
    for number, heat in enumerate(HEAT):
        write_series(f"run_{number}.xdmf", [0.5, 1.0], heat)
    assert "Outputs: T (2 x 5 values)" in run(*FIT, "--snapshots", "run_*.xdmf")
    run("predict", "m.h5", "new.csv", "-o", "out.vtu")
    np.testing.assert_allclose(meshio.read("out.vtu").point_data["T@0.5"][1], 0.75, rtol=1e-4)
    assert "overwrite" in run("predict", "m.h5", "new.csv", "-o", "m.xdmf", status=1)


def write_transient(number, heat):
    entries = ""
    for time in 1, 2, 3:
        mesh = solve(time * heat)
        mesh.point_data["flux"] = np.zeros(5)
        mesh.write(name := f"step_{number}_{time}.vtu")
        entries += f'<DataSet timestep="{time}" file="{name}"/>'
    Path(f"run_{number}.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")


def test_the_model_remembers_its_step_and_kind_of_data():
    for number, heat in enumerate(HEAT):
        write_transient(number, heat)
    run(*FIT, "--snapshots", "run_*.pvd", "--field", "cell:flux", "--step", "t=2")
    np.testing.assert_allclose(load("m.h5").predict([[1.5]]), [[3, -6]], rtol=1e-4)

    def error(*options):
        scores = run("validate", "m.h5", "runs.csv", "--snapshots", "run_*.pvd", *options)
        return float(next(s for s in scores.splitlines() if s.startswith("flux")).split()[1])

    assert error() < 1e-4 < 1 < error("--step", "last")
    assert "--step all" in run(*FIT, "--snapshots", "run_1.pvd", "--field", "T", status=1)


def solids():
    """Unit cubes in a row, as polyhedra and hexahedra in turn, and a quadratic wedge on top."""
    row = pyvista.ImageData(dimensions=(5, 2, 2)).to_hexahedra()
    cells = []
    for number, cube in enumerate(row.cell):
        faces = [entry for face in cube.faces for entry in (4, *face.point_ids)]
        cells.append(cube.point_ids if number % 2 else [6, *faces])
    corners = np.array([[0, 0, 2], [1, 0, 2], [0, 1, 2], [0, 0, 3], [1, 0, 3], [0, 1, 3]])
    edges = [[0, 1], [1, 2], [2, 0], [3, 4], [4, 5], [5, 3], [0, 3], [1, 4], [2, 5]]
    points = np.vstack([row.points, corners, corners[edges].mean(axis=1)])
    entries = [entry for cell in (*cells, range(20, 35)) for entry in (len(cell), *cell)]
    return pyvista.UnstructuredGrid(entries, [42, 12, 42, 12, 26], points)


def test_polyhedra_and_quadratic_wedges_are_saved_written_and_drawn():
    grid = solids()
    for number, heat in enumerate(HEAT, 1):
        grid.cell_data["q"] = heat * np.arange(1, 6)
        grid.save(f"run_{number}.vtu")
    run(*FIT, "--snapshots", "run_*.vtu")
    assert "2 polyhedron cells, 2 hexahedron cells, 1 wedge15" in run("show", "m.h5")
    for output in "out.vtu", "out.vtk":
        run("predict", "m.h5", "new.csv", "-o", output)
        written = pyvista.read(output)
        assert written.celltypes.tolist() == [42, 12, 42, 12, 26]
        np.testing.assert_allclose(written["q"], 1.5 * np.arange(1, 6), rtol=1e-4)
        volumes = [one.compute_cell_sizes()["Volume"] for one in (written, grid)]
        np.testing.assert_allclose(*volumes)
    assert "need a .vtu" in run("predict", "m.h5", "new.csv", "-o", "out.xdmf", status=1)
    surface = Surface.of(saved_mesh(load("m.h5").emulator))
    assert np.bincount(surface.owners).tolist() == [10, 8, 8, 10, 2 * 4 + 3 * 6]  # by edge nodes


def test_mixed_quadratic_cells_come_back_from_xdmf():
    cells = (("wedge15", np.c_[:15].T), ("line", np.array([[0, 1]])), ("quad8", np.c_[:8].T))
    mesh = Mesh(np.random.default_rng(0).random((15, 3)), cells, {"q": "cell"})
    write_mesh(Path("a.xdmf"), mesh, {"q": ("cell", np.arange(3.0))})
    found = read_snapshots("a.xdmf")
    assert found.fields["q"].tolist() == [[0, 1, 2]]
    assert [kind for kind, _ in found.mesh.cells] == ["wedge15", "line", "quad8"]
    assert found.mesh.differs_from(mesh) is None


def test_nodal_fields_pair_with_a_saved_mesh_that_lacks_cells():
    """Format 1 kept only the cells of a file's last piece."""
    pairing = Pairing.of(read_table("runs.csv"), "run_*.vtu")
    assert pairing.read_on(Mesh(POINTS, tuple(CELLS[1:]), {"T": "point"}))["T"].shape == (12, 5)
    with pytest.raises(ValueError, match="cells differ"):
        pairing.read_on(Mesh(POINTS, tuple(CELLS[1:]), {"flux": "cell"}))
    with pytest.raises(ValueError, match="do not lie"):
        pairing.read_on(Mesh(POINTS[::-1], tuple(CELLS), {"T": "point"}))


def test_learn_takes_the_step_and_minds_a_change_of_it():
    solve(111.0).write("early.vtk", binary=False)
    Path("early.vtk").write_text(Path("early.vtk").read_text().replace("111.0", "{heat}"))
    entries = '<DataSet timestep="1" file="early.vtk"/><DataSet timestep="2" file="run_1.vtu"/>'
    Path("out.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    words = "learn true --input heat=1:2 --budget 6 --result out.pvd --field cell:flux -o m.h5"
    words += " --template early.vtk --template out.pvd --template run_1.vtu --step"
    run(*words.split(), "first")
    np.testing.assert_allclose(load("m.h5").predict([[1.5]]), [[1.5, -222]], rtol=1e-3)
    assert saved_mesh(load("m.h5").emulator).step == "first"
    assert "--step" in run(*words.split(), "last", status=1)
    assert "like t=0.5" in run(*words.split(), "end", status=1)

"""The commands on runs whose meshes differ, and on results in several files."""

import json
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import pytest

from commands import run_line
from surrogate import load
from surrogate.encoding.own_points import OwnPoints
from surrogate.files import read_snapshots
from surrogate.files.fields import saved_run_meshes
from surrogate.files.meshes import read_run
from surrogate.learning import Run, Runs, read_runs

QUICK = "--refiner combination"
# A strip of length 1 + a in n triangles, with T = a + x. It also gives a curve and a number.
SOLVER = r"""BEGIN {
    if (!n) n = 4 + int(6 * a)
    print "# vtk DataFile Version 3.0\n\nASCII\nDATASET UNSTRUCTURED_GRID" > "out.vtk"
    print "POINTS", n + 2, "double" > "out.vtk"
    for (i = 0; i < n + 2; i++) print x[i] = (1 + a) * i / (n + 1), i % 2, 0 > "out.vtk"
    print "CELLS", n, 4 * n > "out.vtk"
    for (i = 0; i < n; i++) print 3, i, i + 1, i + 2 > "out.vtk"
    print "CELL_TYPES", n > "out.vtk"
    for (i = 0; i < n; i++) print 5 > "out.vtk"
    print "POINT_DATA", n + 2, "\nSCALARS T double\nLOOKUP_TABLE default" > "out.vtk"
    for (i = 0; i < n + 2; i++) print a + x[i] > "out.vtk"
    print "t,F" > "curve.csv"
    for (i = 0; i <= n; i++) print i / n "," (1 + a) * i / n > "curve.csv"
    print "mass =", 2 * a
    print "solved" >> "../calls"
}"""
LEARN = f"learn --input a=0:1 --budget 12 {QUICK} --result out.vtk"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("solve.awk").write_text(SOLVER)


def learn(options, n=0, status=0):
    return run_line(f"{LEARN} {options}", f"awk -v a={{a}} -v n={n} -f ./solve.awk", status=status)


def strip(path, a, count):
    x = np.linspace(0, 1 + a, count + 2)
    points, cells = np.c_[x, np.arange(len(x)) % 2, 0 * x], np.arange(count)[:, None] + [0, 1, 2]
    data = {"point_data": {"T": a + x}, "cell_data": {"q": [a * np.ones(count) + x[cells].mean(1)]}}
    meshio.Mesh(points, {"triangle": cells}, **data).write(path)
    return x


def errors(said):
    rows = map(str.split, said[said.index("Output ") :].splitlines()[1:])
    return {row[0]: float(row[1]) for row in rows}


def test_fit_validate_and_predict_on_meshes_of_their_own():
    values = np.linspace(0, 1, 13)
    for number, a in enumerate(values):
        strip(f"run_{number}.vtu", a, 4 + number)
    files = [f"run_{number}.vtu" * (number != 5) for number in range(13)]
    pd.DataFrame({"a": values, "file": files}).to_csv("runs.csv", index=False)
    run_line(f"fit runs.csv --snapshots file --field T,q {QUICK} --derive top=max(T) --units t=K")
    assert np.isnan(read_snapshots("run_*.vtu", ["T"]).fields["T"][0, 6:]).all()

    Path("new.csv").write_text("a\n0.3\n0.7\n")
    x = [strip("new_1.vtu", 0.3, 9), strip("new_2.vtu", 0.7, 30)]
    assert max(errors(run_line("validate model.h5 new.csv --snapshots new_*.vtu")).values()) < 1e-3
    run_line("predict model.h5 new.csv --mesh new_*.vtu -o out.vtu --coverage 0.5")
    out = meshio.read("out_2.vtu")
    np.testing.assert_allclose(out.point_data["T"], 0.7 + x[1], atol=1e-3)
    assert (out.point_data["T_low"] <= out.point_data["T_high"]).all()
    assert out.cell_data["q"][0].shape == (30,)
    run_line("predict model.h5 new.csv --mesh new_*.vtu -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv"), [[0.3, 1.6], [0.7, 2.4]], atol=1e-3)
    for target in "a.vtu", "a.csv":
        assert "--mesh new.vtu" in run_line(f"predict model.h5 new.csv -o {target}", status=1)
    assert "but not that of design 2" in run_line(
        "predict model.h5 new.csv --mesh new_1.vtu", status=1
    )
    Path("same.csv").write_text("a\n0.3\n0.3\n")
    assert "Warning" not in run_line("predict model.h5 same.csv --mesh new_1.vtu")
    assert "not the whole shape" in run_line("predict model.h5 same.csv --mesh new_2.vtu")
    assert "overwrite" in run_line(
        "predict model.h5 same.csv --mesh out_1.vtu -o out.vtu", status=1
    )

    strip("metres.vtu", 999, 9)
    assert "Check its units" in run_line("predict model.h5 new.csv --mesh metres.vtu -o far.csv")

    emulator = load("model.h5").emulator
    assert emulator.attachments["study"]["units"] == {"T": "K"}
    assert emulator.attachments["study"]["command"].startswith("surrogate fit runs.csv")
    for row, mesh in saved_run_meshes(emulator).items():
        assert mesh.points.max() == pytest.approx(1 + np.delete(values, 5)[row])


def test_a_deck_of_shells_is_refused_for_a_model_of_their_solids():
    files = Path(__file__).parents[1] / "fixtures" / "calculix"
    for number in range(3):
        Path(f"run_{number}.frd").write_bytes((files / "shell.frd").read_bytes())
    Path("runs.csv").write_text("a\n0\n1\n2\n")
    run_line(f"fit runs.csv --snapshots run_*.frd --field STRESS {QUICK} --derive top=peak(STRESS)")
    predict = "predict model.h5 runs.csv -o out.csv --mesh"
    assert "*NO ANALYSIS" in run_line(predict, str(files / "shell.inp"), status=1)
    run_line(predict, str(files / "unsolved.frd"))
    np.testing.assert_allclose(pd.read_csv("out.csv").top, 6 * 10 / (2 * 0.5**2), rtol=1e-3)


def test_cells_weigh_by_their_sizes():
    for number in range(6):
        x = np.r_[np.linspace(0, 0.01, 20 + number), 1]
        cells = {"line": np.arange(len(x) - 1)[:, None] + [0, 1]}
        data = {"q": [1.0 * (x[1:] == 1) + 0.01 * number]}
        meshio.Mesh(np.c_[x, x, x], cells, cell_data=data).write(f"run_{number}.vtu")
    snapshots = read_snapshots("run_*.vtu")
    cloud = OwnPoints.read(snapshots.fields, snapshots.points, None, [], 0).clouds["q"]
    is_large = cloud.values[:, 0] > 0.5
    assert cloud.importance[is_large] == pytest.approx(1 / np.arange(20, 26))
    assert cloud.weights[is_large] == pytest.approx(0.52, abs=0.01)


def series(path, a, steps, end=1):
    """T = (1 + a) t² + x, on one triangle."""
    points, entries = np.eye(3), []
    for number, t in enumerate(np.linspace(0, end, steps)):
        part = f"{Path(path).stem}-{number}.vtu"
        data = {"T": (1 + a) * t**2 + points[0]}
        meshio.Mesh(points, {"triangle": [[0, 1, 2]]}, data).write(Path(path).with_name(part))
        entries.append({"name": part, "time": t})
    Path(path).write_text(json.dumps({"file-series-version": "1.0", "files": entries}))


def test_series_with_steps_of_their_own_are_kept():
    values = np.linspace(0, 1, 7)
    for number, a in enumerate(values):
        series(f"run{number}.vtu.series", a, 5 + number % 3, end=0.5 if number == 2 else 1)
    pd.DataFrame({"a": values}).to_csv("runs.csv", index=False)
    said = run_line(f"fit runs.csv --snapshots run*.series --step all {QUICK}")
    assert "interpolated to 7 steps up to t=1" in said and "Fitted on 7 rows" in said
    Path("new.csv").write_text("a\n0.4\n")
    series("new.vtu.series", 0.4, 9)
    assert errors(run_line("validate model.h5 new.csv --snapshots new*.series"))["T"] < 0.01

    own = [read_run(Path(f"run{number}.vtu.series"), ["T"], "all") for number in range(7)]
    runs = [Run(1, a[None], mesh=m).giving(y) for a, (m, y, _) in zip(values, own, strict=True)]
    expected = (1 + values[:, None]) * np.linspace(0, 1, 7) ** 2
    expected[2, 4:] = np.nan
    np.testing.assert_allclose(Runs.of(runs, None).Y[..., 1], expected, atol=0.01)


def test_one_study_takes_a_field_a_curve_and_a_number():
    said = learn("--result curve.csv --result - --outputs T,F,mass --axis t")
    assert "failed" not in said
    log = pd.read_csv("model-runs/log.csv")
    expected = np.c_[2 * log.a, 1 + log.a, 1 + 2 * log.a]
    np.testing.assert_allclose(log[["mass", "F (max)", "T (max)"]], expected, 1e-5)
    assert (log["mesh file"] == [f"run_{number:04d}/out.vtk" for number in log.run]).all()

    steps = "".join(f"0.4,{t},{1.4 * t},0.8,new.vtu\n" for t in (0.1, 0.55, 1))
    Path("new.csv").write_text(f"a,t,F,mass,file\n{steps}")
    strip("new.vtu", 0.4, 7)
    found = errors(run_line("validate model.h5 new.csv --snapshots file"))
    assert found.keys() == {"T", "F", "mass"} and max(found.values()) < 1e-3
    assert "Left out T" in run_line("predict model.h5 new.csv -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").F, [0.14, 0.77, 1.4], atol=1e-3)


def test_a_tolerance_is_judged_on_each_runs_mesh():
    learn("--field T --tolerance 0.01 --budget 60")
    assert 32 <= len(read_runs("model-runs/checkpoint.h5")) < 40


def test_learn_predicts_nodes_that_move():
    learn("--field T", n=8)
    Path("new.csv").write_text("a\n0.4\n")
    run_line("predict model.h5 new.csv -o out.vtu")
    out = meshio.read("out.vtu")
    np.testing.assert_allclose(out.points[:, 0], np.linspace(0, 1.4, 10), atol=1e-3)
    x = strip("fine.vtu", 0.4, 23)
    run_line("predict model.h5 new.csv -o out.vtu --mesh fine.vtu")
    np.testing.assert_allclose(meshio.read("out.vtu").point_data["T"], 0.4 + x, atol=1e-3)


def test_runs_that_could_not_be_read_are_not_solved_again():
    said = learn("--outputs T,mass", status=1)
    assert said.count("add --result -") == 2 and "Run 2 failed like run 1" in said
    assert "is solved, but" in learn("--outputs Temp", status=1)
    assert "Fitted on 12 runs" in learn("--result - --outputs T,mass")
    assert len(Path("model-runs/calls").read_text().split()) == 12


def test_a_result_that_was_mended_is_read_on_resuming():
    command = "echo v = {a} && sh -c 'test {run} = 3 || cp stdout.txt out.txt' && echo done"
    line = f"learn --input a=0:1 --budget 5 {QUICK} --result out.txt --outputs v"
    assert "Fitted on 4 runs" in run_line(line, command)
    Path("model-runs/run_0003/stdout.txt").rename("model-runs/run_0003/out.txt")
    assert "Run 3" not in run_line(line, command)
    runs = read_runs("model-runs/checkpoint.h5")
    assert runs.Y.tolist() == runs.X[:, 0].tolist() and len(runs.Y) == 5


def test_a_name_in_two_files_needs_its_file():
    command = "sh -c 'echo v = {a}; echo v = -{a} > b.txt'"
    line = f"learn --input a=1:2 --budget 2 {QUICK} --result - --result b.txt --outputs"
    assert "Say which" in run_line(line, "v", command, status=1)
    run_line(line, "b.txt:v,-:v", command)
    runs = read_runs("model-runs/checkpoint.h5")
    assert runs[0].outputs == {"-:v": runs.X[0, 0], "b.txt:v": -runs.X[0, 0]}


def test_fixed_inputs_may_be_left_out_of_new_designs():
    run_line(
        f"learn --input a=0:1 --input b=3 --input c=steel --budget 5 {QUICK}",
        "echo {a} && true {b} {c}",
    )
    Path("new.csv").write_text("a\n0.4\n")
    run_line("predict model.h5 new.csv -o out.csv")
    assert pd.read_csv("out.csv").to_numpy().tolist() == [[0.4, 3, "steel", pytest.approx(0.4)]]


def test_a_command_that_fails_stops_those_after_it():
    said = run_line("learn --input a=0:1 --budget 1", "false {a} && touch reached", status=1)
    assert "false exited" in said and not Path("model-runs/run_0001/reached").exists()


def test_decisions_take_each_design_s_own_mesh():
    """The peak of T is 1 + 2 a, at the far end."""
    learn("--result - --outputs T,mass --derive top=max(T)")
    Path("mesh.awk").write_text(SOLVER.replace("../calls", "calls"))
    search = "optimize model.h5 --maximize mass --subject-to top<=2 -o best.csv"
    assert "with --mesher if the shape varies" in run_line(search, status=1)
    run_line(f"{search} --mesh out.vtk --mesher", "awk -v a={a} -f ./mesh.awk")
    assert pd.read_csv("best.csv").a[0] == pytest.approx(0.5, abs=0.02)
    assert "did not write out.vtk" in run_line(
        f"{search} --mesh out.vtk --mesher", "true {a}", status=1
    )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("surrogate.server.run", lambda bridge, listener: None)
        assert "belong to no mesh" in run_line("serve model.h5 --port 0")
        strip("new.vtu", 0.4, 7)
        said = run_line("serve model.h5 --port 0 --mesh new.vtu")
        assert "T: from 0 on, shape (9,)" in said and "top: from 10 on, max(T)" in said

    Path("sensors.csv").write_text("x;y;T\n0,4;0,5;0,7\n0,9;0,5;1,2\n")
    run_line("calibrate model.h5 sensors.csv --noise 0.02 --count 100 -o posterior.csv")
    assert pd.read_csv("posterior.csv").a.mean() == pytest.approx(0.3, abs=0.01)


def test_curves_of_coarse_steps_help_those_of_fine_ones():
    runs = [(a, 0, 9) for a in np.linspace(0, 1, 15)] + [(a, 1, 20) for a in (0.1, 0.5, 0.8)]
    rows = [(a, n, t, (1 + n) * (a * a * t + a)) for a, n, m in runs for t in np.linspace(0, 1, m)]
    table = pd.DataFrame(rows, columns=["a", "level", "t", "u"])
    table.to_csv("runs.csv", index=False)
    run_line(command := f"fit runs.csv --outputs u --axis t --fidelity level {QUICK}")
    expected = 2 * (0.09 * np.linspace(0, 1, 20) + 0.3)
    np.testing.assert_allclose(load("model.h5").predict([[0.3]])[0], expected, atol=0.02)

    table.assign(u=table.u.where(table.level == 0)).to_csv("runs.csv", index=False)
    assert "no finished run with 'level' at 1" in run_line(f"{command} -o other.h5", status=1)


def test_coarse_meshes_help_a_few_runs_on_a_fine_one():
    def write(name, a, count, bias):
        x = np.linspace(0, 1, count)
        cells = [("line", np.arange(count - 1)[:, None] + [0, 1])]
        data = {"T": bias * (a**2 * x + np.sin(5 * a))}
        meshio.write_points_cells(name, np.c_[x, 0 * x, 0 * x], cells, data)

    a, level = np.r_[np.linspace(0, 1, 15), 0.1, 0.5, 0.8], np.repeat([1, 2], [15, 3])
    for n in range(18):
        write(f"run{n:02}.vtu", a[n], 9 * level[n], 0.5 * level[n])
    pd.DataFrame({"a": a, "level": level}).to_csv("runs.csv", index=False)
    said = run_line(f"fit runs.csv --snapshots run*.vtu --fidelity LEVEL {QUICK}")
    assert "Inputs: a\n" in said
    assert "rests on 3 runs of the finest level" in said
    expected = 0.3**2 * np.linspace(0, 1, 18) + np.sin(1.5)
    np.testing.assert_allclose(load("model.h5").predict([[0.3]])[0], expected, atol=0.02)
    assert "15 rows with 'level' under 2" in run_line(
        "validate model.h5 runs.csv --snapshots run*.vtu", status=1
    )


def test_a_study_of_two_meshes_predicts_on_the_finer():
    Path("solve.awk").write_text(SOLVER.replace("(1 + a) * i / (n + 1)", "i / (n + 1)"))
    options = "--fidelity n=5:1,20:8 --budget 40 --derive top=max(T)"
    run_line(f"{LEARN} {options}", "awk -v a={a} -v n={n} -f ./solve.awk")
    expected = 0.3 + np.r_[np.linspace(0, 1, 22), 1]
    np.testing.assert_allclose(load("model.h5").predict([[0.3]])[0], expected, atol=1e-4)

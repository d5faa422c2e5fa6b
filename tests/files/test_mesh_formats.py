"""Each reader against files whose values are known functions of position and time."""

import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import meshio
import numpy as np
import pytest
import pyvista
from scipy.io import netcdf_file

from surrogate.core.errors import FileFormatError, SurrogateWarning
from surrogate.files import read_snapshots

pytestmark = pytest.mark.filterwarnings("ignore:Of several time steps")
POINTS = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [2, 0, 0], [2, 1, 0]])
TRIANGLES, QUAD = np.array([[0, 1, 2], [1, 3, 2]]), np.array([[1, 4, 5, 3]])
TIMES = [0.0, 0.5, 2.0]


def heat(points, time=0.0):
    return (1 + time) * (1 + points[:, 0] + 10 * points[:, 1])


def lines(*rows):
    return "".join(" ".join(map(str, np.ravel(row))) + "\n" for row in rows)


def grid(time=0.0, shift=0.0):
    made = pyvista.UnstructuredGrid({5: TRIANGLES, 9: QUAD}, POINTS + shift)
    made["T"] = heat(made.points, time)
    return made


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_exodus(path="a.e", nodal=(), is_flagged=True):
    """Two blocks that share nodes. Only the second has the element variable."""
    nodal = {"T": [heat(POINTS, time) for time in TIMES], **dict(nodal)}
    with netcdf_file(path, "w", version=2) as file:

        def add(name, kind, values, **dimensions):
            for dimension, size in dimensions.items():
                if dimension not in file.dimensions:
                    file.createDimension(dimension, size)
            variable = file.createVariable(name, kind, tuple(dimensions))
            variable[:] = values
            return variable

        def add_names(kind, names):
            letters = np.array(names, "S33").view("S1").reshape(-1, 33)
            add(f"name_{kind}_var", "c", letters, **{f"num_{kind}_var": len(names)}, len_name=33)

        file.version = file.api_version = np.float32(5.1)
        file.floating_point_word_size, file.title = 8, "plate"
        if is_flagged:
            file.file_size = 1
        add("time_whole", "d", TIMES, time_step=None)
        file.createDimension("num_dim", 3)
        file.createDimension("num_elem", 3)
        for axis, values in zip("xyz", POINTS.T, strict=True):
            add(f"coord{axis}", "d", values, num_nodes=6)
        add("eb_status", "i", [1, 1], num_el_blk=2)
        add("eb_prop1", "i", [1, 2], num_el_blk=2).name = "ID"
        for k, (kind, cells) in enumerate([("TRI3", TRIANGLES), ("QUAD4", QUAD)], 1):
            sizes = {f"num_el_in_blk{k}": len(cells), f"num_nod_per_el{k}": cells.shape[1]}
            add(f"connect{k}", "i", cells + 1, **sizes).elem_type = kind
        add_names("nod", list(nodal))
        for k, values in enumerate(nodal.values(), 1):
            add(f"vals_nod_var{k}", "d", values, time_step=None, num_nodes=6)
        add_names("elem", ["stress"])
        add("elem_var_tab", "i", [[0], [1]], num_el_blk=2, num_elem_var=1)
        add("vals_elem_var1eb2", "d", np.c_[TIMES], time_step=None, num_el_in_blk2=1)
    return path


def write_pvd():
    entries = ""
    for step, time in enumerate(TIMES):
        for part in 0, 1:
            grid(time, shift=5 * part).save(name := f"a_{step}_{part}.vtu")
            entries += f'<DataSet timestep="{time}" part="{part}" file="{name}"/>'
    Path("a.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    return "a.pvd"


def write_gmsh(version="2.2", is_binary=False):
    """Sparse tags, with each step's values in two partitions and in reverse."""
    tags = np.array([7, 3, 20, 4, 11, 9])

    def row(layout, *values):
        return struct.pack("=" + layout, *values) if is_binary else lines(*values).encode()

    def section(name, *parts):
        return b"$%s\n%s\n$End%s\n" % (name, b"".join(parts), name)

    blocks = [(2, [30, 10], tags[TRIANGLES]), (3, [20], tags[QUAD])]
    if version == "2.2":
        nodes = [b"6\n", *(row("i3d", tag, *p) for tag, p in zip(tags, POINTS, strict=True))]
        elements = [b"3\n"]
        for code, own, cells in blocks:
            elements += [row("3i", code, len(own), 1)] * is_binary
            for tag, cell in zip(own, cells, strict=True):
                entries = [tag, *[code, 1] * (not is_binary), 99, *cell]
                elements.append(row(f"{len(entries)}i", *entries))
    else:
        nodes = [row("4Q3iQ6Q18d", 1, 6, 3, 20, 2, 1, 0, 6, *tags, *POINTS.flat)]
        elements = [row("4Q", 2, 3, 10, 30)]
        for code, own, cells in blocks:
            table = np.column_stack([own, cells])
            elements.append(row(f"3iQ{table.size}Q", 2, 1, code, len(own), *table.flat))

    def data(kind, name, step, pairs):
        heading = lines(1, f'"{name}"', 1, TIMES[step], 3, step, 1, len(pairs)).encode()
        return section(kind, heading, *(row("id", *pair) for pair in pairs))

    form = f"{version} {is_binary:d} 8\n".encode() + row("i", 1) * is_binary
    parts = [section(b"MeshFormat", form), section(b"Nodes", *nodes)]
    parts += [section(b"Elements", *elements)]
    parts += [data(b"ElementData", "tag", 0, [(10, 10.0), (20, 20.0), (30, 30.0)])]
    for step, time in enumerate(TIMES):
        pairs = list(zip(tags, heat(POINTS, time), strict=True))[::-1]
        parts += [data(b"NodeData", "T", step, own) for own in (pairs[:2], pairs[2:])]
    Path("a.msh").write_bytes(b"".join(parts))
    return "a.msh"


def write_dolfinx():
    """A mesh, tags on its facets, and a collection for each function."""
    with h5py.File("a.h5", "w") as file:

        def item(values):
            file[name := str(len(file))] = values
            return f'<DataItem Format="HDF">a.h5:/{name}</DataItem>'

        def function(name, centre, steps):
            mesh = "/Xdmf/Domain/Grid[@GridType='Uniform'][1]/*[self::Topology or self::Geometry]"
            grids = "".join(
                f'<Grid><xi:include xpointer="xpointer({mesh})"/><Time Value="{time}"/>'
                f'<Attribute Name="{name}" Center="{centre}">{item(np.c_[values])}</Attribute>'
                "</Grid>"
                for time, values in steps
            )
            return f'<Grid GridType="Collection" CollectionType="Temporal">{grids}</Grid>'

        Path("a.xdmf").write_text(f"""
            <Xdmf xmlns:xi="https://www.w3.org/2001/XInclude"><Domain>
            <Grid GridType="Uniform"><Topology TopologyType="Triangle">{item(TRIANGLES)}</Topology>
            <Geometry GeometryType="XY">{item(POINTS[:, :2])}</Geometry></Grid>
            <Grid GridType="Uniform"><xi:include xpointer="xpointer(/Xdmf/Domain/Grid/Geometry)"/>
            <Topology TopologyType="PolyLine" NodesPerElement="2">{item([[0, 1]])}</Topology>
            <Attribute Name="facets" Center="Cell">{item([[1]])}</Attribute></Grid>
            {function("T", "Node", [(time, heat(POINTS, time)) for time in TIMES])}
            {function("k", "Cell", [(0, [3.0, 4.0])])}
            </Domain></Xdmf>""")
    return "a.xdmf"


def write_ensight():
    def reals(values):
        return [f"{value:12.5e}" for value in np.ravel(values)]

    def integers(values):
        return "".join(f"{value:10}" for value in np.ravel(values))

    geometry = ["plate", "of two parts", "node id assign", "element id assign"]
    for part in 1, 2:
        geometry += ["part", integers(part), f"part{part}", "coordinates", integers(6)]
        geometry += [*reals((POINTS + part).T), "tria3", integers(2), *map(integers, TRIANGLES + 1)]
    Path("a.geo").write_text(lines(*geometry))
    for step, time in enumerate(TIMES):
        parts = [
            line
            for part in (1, 2)
            for line in ("part", integers(part), "coordinates", *reals(heat(POINTS + part, time)))
        ]
        Path(f"T.{step:02}").write_text(lines("T", *parts))
    Path("a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\nVARIABLE\nscalar per node: 1 T T.**\n"
        "TIME\ntime set: 1\nnumber of steps: 3\nfilename start number: 0\nfilename increment: 1\n"
        f"time values:\n{lines(TIMES)}"
    )
    return "a.case"


def write_openfoam(case, times):
    """One cubic cell, whose pressure is the time."""

    def write(name, kind, body):
        path = Path(case, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        heading = f"version 2.0; format ascii; class {kind}; object {path.name};"
        path.write_text(f"FoamFile\n{{ {heading} }}\n{body}\n")

    write("system/controlDict", "dictionary", "writeControl timeStep; writeInterval 1; deltaT 1;")
    corners = "(0 0 0)(1 0 0)(1 1 0)(0 1 0)(0 0 1)(1 0 1)(1 1 1)(0 1 1)"
    faces = "4(0 3 2 1)4(4 5 6 7)4(0 1 5 4)4(1 2 6 5)4(2 3 7 6)4(3 0 4 7)"
    write("constant/polyMesh/points", "vectorField", f"8({corners})")
    write("constant/polyMesh/faces", "faceList", f"6({faces})")
    write("constant/polyMesh/owner", "labelList", "6(0 0 0 0 0 0)")
    write("constant/polyMesh/neighbour", "labelList", "0()")
    write("constant/polyMesh/boundary", "polyBoundaryMesh", "1(w{type wall;nFaces 6;startFace 0;})")
    for time in times:
        field = f"internalField uniform {time}; boundaryField {{ w {{ type zeroGradient; }} }}"
        write(f"{time}/p", "volScalarField", f"dimensions [0 2 -2 0 0 0 0]; {field}")


SERIES = {
    "exodus": write_exodus,
    "pvd": write_pvd,
    "xdmf": write_dolfinx,
    "ensight": write_ensight,
    "gmsh 2": write_gmsh,
    "gmsh 2, binary": lambda: write_gmsh("2.2", True),
    "gmsh 4": lambda: write_gmsh("4.1"),
    "gmsh 4, binary": lambda: write_gmsh("4.1", True),
}


@pytest.mark.parametrize("kind", SERIES)
def test_each_step_has_its_values_at_the_right_nodes(kind):
    path = SERIES[kind]()
    default = TIMES if kind == "xdmf" else [2]
    choices = {None: default, "all": TIMES, "first": [0], 1: [0.5], -1: [2], "t=0.5": [0.5]}
    for step, times in choices.items():
        found = read_snapshots(path, ["T"], step=step)
        assert len(found.mesh.points) == (12 if kind in ("pvd", "ensight") else 6)
        np.testing.assert_allclose(found.fields["T"], [heat(found.mesh.points, t) for t in times])
    np.testing.assert_array_equal(found.mesh.cells[0][1], TRIANGLES)
    assert read_snapshots([path] * 2, ["T"], step="all").mesh.times == tuple(TIMES)


@pytest.mark.parametrize(
    ("step", "words"), [(3, "3 steps"), ("t=1", "Its times: 0, 0.5, 2"), ("0.5", "like t=0.5")]
)
def test_a_step_that_is_not_there_is_refused(step, words):
    with pytest.raises((FileFormatError, ValueError), match=words):
        read_snapshots(write_exodus(), ["T"], step=step)


def test_steps_that_are_left_out_are_mentioned():
    with pytest.warns(SurrogateWarning, match="the last is taken"):
        read_snapshots(write_exodus(), ["T"])


def test_a_field_that_a_block_lacks_is_nan_there():
    with pytest.warns(SurrogateWarning, match="part of the mesh"):
        found = read_snapshots(write_exodus(), ["stress"])
    np.testing.assert_array_equal(found.fields["stress"], [[np.nan, np.nan, 2]])


def test_exodus_variables_keep_their_own_names_and_do_not_displace_the_nodes():
    names = "disp_x disp_y disp_z VELX VELY VELZ a_x a_y e_xx e_yy e_xy"
    names += " s_xx s_yy s_zz s_xy s_yz s_zx q_xx q_xy q_xz q_yy q_yz q_zz"
    nodal = {name: np.full((3, 6), float(k)) for k, name in enumerate(names.split())}
    found = read_snapshots(write_exodus(nodal=nodal), [*nodal, "disp", "VEL"])
    assert {name: found.fields[name][0, 0] for name in nodal} == {
        name: values[0, 0] for name, values in nodal.items()
    }
    assert found.fields["disp"][0, 0].tolist() == [0, 1, 2]
    assert found.fields["VEL"][0, 0].tolist() == [3, 4, 5]
    np.testing.assert_array_equal(found.mesh.points, POINTS)


def test_exodus_without_its_layout_flag_is_not_misread():
    meshio.Mesh(POINTS, [("triangle", TRIANGLES)], {"T": heat(POINTS)}).write("b.e")
    np.testing.assert_array_equal(read_snapshots("b.e").fields["T"], [heat(POINTS)])
    with pytest.raises(FileFormatError, match="file_size"):
        read_snapshots(write_exodus(is_flagged=False), ["T"])


@pytest.mark.parametrize("version", ["2.2", "4.1"])
def test_gmsh_cell_values_follow_their_tags_and_hold_at_every_step(version):
    found = read_snapshots(write_gmsh(version), ["T", "tag"], step="all")
    assert found.fields["tag"].tolist() == [[30, 10, 20]] * 3


def test_each_function_of_dolfinx_lies_on_its_own_grid():
    path = write_dolfinx()
    assert read_snapshots(path, ["k", "T"]).fields["k"].tolist() == [[3, 4]] * 3
    assert read_snapshots(path, ["facets"]).mesh.cells[0][0] == "line"
    with pytest.raises(FileFormatError, match="different meshes"):
        read_snapshots(path, ["facets", "T"])
    with pytest.raises(FileFormatError, match="facets, T, k"):
        read_snapshots(path, ["p"])


def test_openfoam_is_read_from_the_layout_that_got_furthest():
    write_openfoam("a", [0, 1])
    Path("a/a.foam").touch()
    assert read_snapshots(["a", "a/a.foam"]).fields["p"].tolist() == [[1], [1]]
    write_openfoam("b", [0])
    write_openfoam("b/processor0", [0, 1, 2])
    with pytest.warns(SurrogateWarning, match="a at t=1, but b at t=2"):
        assert read_snapshots(["a", "b"], step="last").fields["p"].tolist() == [[1], [2]]


def test_all_pieces_are_read():
    pieces = [grid(), grid(shift=5)]
    pyvista.MultiBlock(pieces).save("a.vtm")
    texts = []
    for number, piece in enumerate(pieces):
        piece.save(f"{number}.vtu", binary=False)
        texts.append(Path(f"{number}.vtu").read_text())
    second = texts[1][texts[1].index("<Piece") :]
    Path("a.vtu").write_text(texts[0][: texts[0].index("</UnstructuredGrid>")] + second)
    Path("a.pvtu").write_text("""<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid>
        <PPointData><PDataArray type="Float64" Name="T"/></PPointData>
        <PPoints><PDataArray type="Float64" NumberOfComponents="3"/></PPoints>
        <Piece Source="0.vtu"/><Piece Source="1.vtu"/></PUnstructuredGrid></VTKFile>""")
    found = read_snapshots(["a.vtm", "a.vtu", "a.pvtu"])
    np.testing.assert_allclose(found.fields["T"], [heat(np.vstack([POINTS, POINTS + 5]))] * 3)
    np.testing.assert_array_equal(found.mesh.cells[-1][1], QUAD + 6)
    Path("1.vtu").unlink()
    with pytest.raises(FileFormatError, match=r"a\.pvtu"):
        read_snapshots("a.pvtu")


def test_point_and_cell_data_may_share_a_name():
    both = grid()
    both.cell_data["T"] = [7.0, 8, 9]
    both.save("a.vtu")
    with pytest.warns(SurrogateWarning, match="point:T or cell:T"):
        assert read_snapshots("a.vtu", ["T"]).mesh.locations == {"T": "point"}
    assert read_snapshots("a.vtu", ["cell:T"]).fields["T"].tolist() == [[7, 8, 9]]
    assert list(read_snapshots("a.vtu", ["cell:T", "point:T"]).fields) == ["cell:T", "point:T"]


def save(name, **options):
    grid().save(name, **options)
    return name


@pytest.mark.parametrize(
    ("write", "victim"),
    [
        (lambda: save("a.vtu"), "a.vtu"),
        (lambda: save("a.vtk"), "a.vtk"),
        (lambda: save("a.vtk", binary=False), "a.vtk"),
        (write_exodus, "a.e"),
        (write_pvd, "a_2_1.vtu"),
        (write_dolfinx, "a.h5"),
        (write_ensight, "T.02"),
        (write_gmsh, "a.msh"),
    ],
)
@pytest.mark.filterwarnings("error:.*part of the mesh")
def test_a_file_cut_short_is_refused(write, victim, capfd):
    """Cut between two parts, an EnSight variable is a valid one that lacks the second."""
    path = write()
    content = Path(victim).read_bytes()
    for length in *range(0, len(content) - 8, len(content) // 17), len(content) - 8:
        Path(victim).write_bytes(content[:length])
        with pytest.raises((FileFormatError, SurrogateWarning), match=f"{path}|part of the mesh"):
            read_snapshots(path, ["T"])
    assert not capfd.readouterr().err


def test_a_complaint_reaches_the_thread_that_caused_it():
    Path("bad.vtu").write_text(Path(save("good.vtu")).read_text()[:-30])
    with ThreadPoolExecutor(4) as pool:
        reads = [pool.submit(read_snapshots, name) for name in ["good.vtu", "bad.vtu"] * 20]
    assert [read.exception() is None for read in reads] == [True, False] * 20


def test_cells_on_nodes_that_are_not_there_are_refused():
    meshio.Mesh(POINTS, [("triangle", [[0, 1, 6]])], {"T": heat(POINTS)}).write("a.vtu")
    with pytest.raises(FileFormatError, match=r"a\.vtu"):
        read_snapshots("a.vtu")


@pytest.mark.parametrize("path", ["a.vtu", "a.vtk", "a.xdmf", "grid.vtk"])
def test_nodes_and_cells_have_the_order_that_meshio_gives(path):
    """Models of format 1 were fitted in that order."""
    rng = np.random.default_rng(0)
    if path == "grid.vtk":
        Path(path).write_text(
            "# vtk DataFile Version 3.0\n\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 3 4 2\n"
            f"ORIGIN 0 0 0\nSPACING 1 2 3\nPOINT_DATA 24\nTENSORS T double\n{lines(range(216))}"
        )
    else:
        kinds = [("wedge", 6), ("tetra", 4), ("hexahedron", 8), ("wedge", 6), ("pyramid", 5)]
        cells = [(kind, rng.permutation(24)[: 2 * n].reshape(2, n)) for kind, n in kinds]
        meshio.Mesh(rng.random((24, 3)), cells, {"T": rng.random((24, 3))}).write(path)
    found, expected = read_snapshots(path), meshio.read(path)
    np.testing.assert_array_equal(found.mesh.points, expected.points)
    np.testing.assert_array_equal(found.fields["T"][0], expected.point_data["T"])
    assert [(kind, cells.tolist()) for kind, cells in found.mesh.cells] == [
        (block.type, block.data.tolist()) for block in expected.cells
    ]


def test_no_mesh_library_is_imported_before_a_mesh_is_read():
    script = (
        "import sys, surrogate.files; print({'meshio', 'pyvista', 'vtkmodules'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"

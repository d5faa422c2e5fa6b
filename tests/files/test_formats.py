import struct
import subprocess
import sys

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from surrogate import FileFormatError, SurrogateWarning, load
from surrogate.files import formats, parquet, read_table
from surrogate.files.output import WRITERS, write_table
from surrogate.files.views import Part, Stack

RNG = np.random.default_rng(0)
X = RNG.random((7, 2))
Y = RNG.random((7, 3, 4)) + 1j * RNG.random((7, 3, 4))


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array.astype("S") if array.dtype.kind == "U" else array


def save_matlab_73(path, X, Y, names):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"] = X.T
        file["Y"] = np.rec.fromarrays([Y.real.T, Y.imag.T], names="real,imag")
        for name in names:
            file[f"#refs#/{name}"] = np.array([[ord(c)] for c in name], dtype="u2")
            file[f"#refs#/{name}"].attrs["MATLAB_class"] = b"char"
        references = [[file[f"#refs#/{name}"].ref] for name in names]
        file["names"] = np.array(references, dtype=h5py.ref_dtype)
        for name, kind in {"X": b"double", "Y": b"double", "names": b"cell"}.items():
            file[name].attrs["MATLAB_class"] = kind


def save_matlab(path, names, **arrays):
    io.savemat(path, {"names": names.astype(object), **arrays})


@pytest.mark.parametrize("held", [0, 1000])
@pytest.mark.parametrize(
    ("suffix", "save"),
    [(".npz", np.savez), (".h5", save_hdf5), (".mat", save_matlab), (".mat", save_matlab_73)],
)
def test_array_files_keep_names_shapes_and_complex_values(
    tmp_path, monkeypatch, suffix, save, held
):
    monkeypatch.setattr(formats, "HELD_VALUES", held)
    save(tmp_path / f"runs{suffix}", X=X, Y=Y, names=np.array(["gap", "load"]))
    table = read_table(tmp_path / f"runs{suffix}")
    assert (table.inputs, table.outputs) == (("gap", "load"), ("Y",))
    np.testing.assert_array_equal(table.columns["load"][2:5], X[2:5, 1])
    np.testing.assert_array_equal(table.columns["Y"][2:5], Y[2:5])


def matlab_object(name):
    """A variable of the opaque class 17, as MATLAB saves a table. SciPy cannot write one."""

    def element(kind, data):
        return struct.pack("=II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(code, *parts):
        return element(14, element(6, struct.pack("=II", code, 0)) + b"".join(parts))

    shape, reference = element(5, struct.pack("=ii", 1, 1)), element(6, struct.pack("=I", 7))
    texts = (element(1, text) for text in (name, b"MCOS", b"table"))
    return matrix(17, *texts, matrix(13, shape, element(1, b""), reference))


@pytest.mark.parametrize("version", [7, 7.3])
def test_a_matlab_table_is_passed_over_by_name(tmp_path, version):
    path, names = tmp_path / "runs.mat", np.array(["gap", "load"])
    if version == 7:
        save_matlab(path, X=X, Y=Y, names=names)
        path.write_bytes(path.read_bytes() + matlab_object(b"first") + matlab_object(b"log"))
    else:
        save_matlab_73(path, X=X, Y=Y, names=names)
        with h5py.File(path, "r+") as file:
            file["log"] = np.ones((1, 7), "u4")
            file["log"].attrs.update(MATLAB_class=b"table", MATLAB_object_decode=3)
    with pytest.warns(SurrogateWarning, match="log.*writetable") as caught:
        table = read_table(path)
    assert len(caught) == 1 and list(table.columns) == ["gap", "load", "Y"]


@pytest.mark.parametrize("dense", [np.triu(Y[0].real), np.triu(Y[0]), np.zeros((3, 2))])
def test_a_sparse_matrix_of_matlab_73(tmp_path, dense):
    matrix = sparse.csc_array(dense)
    with h5py.File(tmp_path / "mass.mat", "w", userblock_size=512) as file:
        file["M/jc"] = matrix.indptr.astype("u8")
        if matrix.nnz:
            parts = np.rec.fromarrays([matrix.data.real, matrix.data.imag], names="real,imag")
            file["M/data"] = parts if np.iscomplexobj(dense) else matrix.data
            file["M/ir"] = matrix.indices.astype("u8")
        file["M"].attrs.update(MATLAB_class=b"double", MATLAB_sparse=len(dense))
    np.testing.assert_array_equal(formats.read_matrix(tmp_path / "mass.mat").toarray(), dense)


def test_sparse_runs_are_read_and_a_sparse_operator_is_not(tmp_path):
    loads = np.triu(Y[:, 0].real)
    io.savemat(tmp_path / "runs.mat", {"X": X, "Y": sparse.csc_array(loads), "M": sparse.eye(7)})
    table = read_table(tmp_path / "runs.mat")
    assert list(table.columns) == ["x1", "x2", "Y"]
    np.testing.assert_array_equal(table.columns["Y"][:], loads)


def test_a_file_that_is_being_written_is_locked_not_damaged(tmp_path):
    script = "import h5py; f = h5py.File('runs.h5', 'w'); f['a'] = [1, 2]; print(); input()"
    command, pipe = [sys.executable, "-uc", f"{script}; f.close()"], subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe) as writer:
        writer.stdout.readline()
        for read in (read_table, formats.read_matrix, load):
            with pytest.raises(BlockingIOError, match=r"is locked.*runs\.h5"):
                read(tmp_path / "runs.h5")
        writer.communicate(b"\n")
    assert len(read_table(tmp_path / "runs.h5")) == 2


def test_records_are_columns(tmp_path):
    save_hdf5(tmp_path / "runs.h5", runs=np.rec.fromarrays([X[:, 0], [b"alu"] * 7], names="a,kind"))
    columns = read_table(tmp_path / "runs.h5").columns
    assert (columns["a"].tolist(), columns["kind"].tolist()) == (X[:, 0].tolist(), ["alu"] * 7)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "runs.npz", X=X, y=X[:, 0], names=np.array([Marker(tmp_path / "ran")] * 2))
    with pytest.warns(SurrogateWarning, match="Python objects"):
        assert read_table(tmp_path / "runs.npz").inputs == ("x1", "x2")
    assert not (tmp_path / "ran").exists()


def test_transposed_outputs_are_refused(tmp_path):
    np.savez(tmp_path / "runs.npz", X=X, Y=X.T)
    with pytest.raises(FileFormatError, match="transpose"):
        read_table(tmp_path / "runs.npz")


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".mat", ".parquet", ".xlsx", ".pkl", ".csv"])
def test_damaged_files_are_named(tmp_path, suffix):
    (tmp_path / f"runs{suffix}").write_bytes(RNG.bytes(3000))
    with pytest.raises(FileFormatError, match=f"runs{suffix}"):
        read_table(tmp_path / f"runs{suffix}")


def test_parquet_slices_cross_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "HELD_VALUES", 0)
    monkeypatch.setattr(parquet, "BATCH_VALUES", 10)
    columns = {
        "count": [1, 2, 3, None, 5, 6, 7],
        "kind": pa.array(list("abcabca")).dictionary_encode(),
        "curve": [*X[:6].tolist(), None],
    }
    pq.write_table(pa.table(columns), tmp_path / "runs.parquet", row_group_size=3)
    read = read_table(tmp_path / "runs.parquet").columns
    np.testing.assert_array_equal(read["count"][1:6], [2, 3, np.nan, 5, 6])
    assert read["kind"][2:7].tolist() == list("cabca")
    np.testing.assert_array_equal(read["curve"][5:], [X[5], [np.nan] * 2])


def test_a_table_is_found_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Runs")
    for row in [["Title"], [], ["gap", "drag"], [1.234, "2,5"], [], [3, "#DIV/0!"]]:
        sheet.append([None, *row])
    book.save(tmp_path / "runs.xlsx")
    table = read_table(tmp_path / "runs.xlsx")
    np.testing.assert_equal(table.columns, {"gap": [1.234, 3], "drag": [2.5, np.nan]})
    assert table.lines == [4, 6]
    with pytest.raises(FileFormatError, match="Its sheets: Sheet, Runs"):
        read_table(tmp_path / "runs.xlsx", sheet="other")


@pytest.mark.parametrize("suffix", WRITERS)
def test_what_is_written_reads_back_exactly(tmp_path, suffix):
    kinds = np.array(["=1+1", "mild steel"] * 3 + ["é"], dtype=object)
    chunks = [{"kind": kinds[rows], "a": X[rows, 0]} for rows in (slice(4), slice(4, 7))]
    write_table(tmp_path / f"out{suffix}", chunks)
    columns = read_table(tmp_path / f"out{suffix}").columns
    assert columns["a"].tolist() == X[:, 0].tolist()
    assert [kind.lstrip("'") for kind in columns["kind"]] == kinds.tolist()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def chunks():
        yield {"a": X[:, 0]}
        raise ValueError("halfway")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ValueError, match="halfway"):
        write_table(tmp_path / "out.csv", chunks())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_matrices(tmp_path):
    matrix = sparse.csr_array(np.diag([1.0, 2, 3]))
    sparse.save_npz(tmp_path / "m.npz", matrix)
    io.mmwrite(tmp_path / "m.mtx", matrix)
    io.savemat(tmp_path / "m.mat", {"M": matrix})
    for name in ("m.npz", "m.mtx", "m.mat"):
        assert (formats.read_matrix(tmp_path / name) != matrix).nnz == 0
    (tmp_path / "w.txt").write_text("area\n1\n2\n")
    assert formats.read_matrix(tmp_path / "w.txt").tolist() == [1, 2]


@given(st.sets(st.integers(0, 6), max_size=6), st.data())
def test_a_stack_slices_like_the_array_that_it_stands_for(dropped, data):
    without = np.array(sorted(dropped), dtype=np.intp)
    start = data.draw(st.integers(0, 6 - len(dropped)))
    rows = slice(start, data.draw(st.integers(start + 1, 8)))
    cases = [
        (Stack([Y], (3, 4), without), Y),
        (Stack([Part(X, 0), Part(X, 1)], (2,), without), X),
        (Stack([Part(X, 1), Y], (13,), without), np.column_stack([X[:, 1], Y.reshape(7, -1)])),
    ]
    for stack, array in cases:
        expected = np.delete(array, without, axis=0)
        assert stack.shape == expected.shape
        np.testing.assert_array_equal(stack[rows], expected[rows])
        np.testing.assert_array_equal(stack[rows, 1:3], expected[rows, 1:3])

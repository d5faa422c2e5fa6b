import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surrogate import FileFormatError, SurrogateWarning
from surrogate.files import read_table
from surrogate.files.cells import number

CLEAN = {"gap": [1.5, 0.25, -3.0], "load": [2000, 12000, 800], "drag": [1e-5, 1234.5, 7]}
BODY = "1.5,2000,1e-5\n0.25,12000,1234.5\n-3,800,7\n"
CSV = "gap,load,drag\n" + BODY
SAME_TABLE = {
    "clean": CSV,
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", " | "),
    "spaces": CSV.replace(",", "   "),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "decimal commas between spaces": CSV.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'gap,load,drag\n"1,5",2000,1e-5\n"0,25",12000,"1234,5"\n-3,800,7\n',
    "thousands points": "gap;load;drag\n1,5;2.000;1e-5\n0,25;12.000;1.234,5\n-3;800;7\n",
    "thousands commas": CSV.replace("12000", '"12,000"').replace("1234.5", '"1,234.5"'),
    "thousands spaces": CSV.replace("12000", "12\xa0000"),
    "fortran": CSV.replace("1e-5", "0.1D-04").replace("2000,1", "2.0d3,1"),
    "typeset minus": CSV.replace("-3", "−3"),
    "title": "Wing study, second try\n\nExported,2024\n,,\n" + CSV,
    "separator line": "sep=;\n" + CSV.replace(",", ";"),
    "comments": "# made by hand\n" + CSV.replace("\n-3", "\n# coarse, then fine\n\n-3") + "% end\n",
    "commented header": "# Solver 2.1\n#\n# gap load drag\n" + BODY.replace(",", " "),
    "commented header with a rule": "% gap,load,drag\n% -----\n" + BODY,
    "units": "gap,load,drag\nmm,kN,[-]\n" + BODY,
    "group names": "Design,,Result\n" + CSV,
    "padding": " gap , load,drag ,\n" + BODY.replace("\n", ",\n") + ",,,\n",
    "fixed-width name": CSV.replace("drag", "drag\0\0"),
    "joined files": CSV.replace("\n-3", "\ngap,load,drag\n-3"),
    "commented units": "# gap load drag\n# mm kN N\n" + BODY.replace(",", " "),
    "units in words": "gap,load,drag\ninch,lbs,degF\n" + BODY,
    "fluent": '"rfile"\n("gap" "load" "drag")\n' + BODY.replace(",", " "),
    "end of file mark": CSV + "\x1a",
    "remarks": "# gap load drag\n# mesh is coarse\n# Re = 5\n" + BODY.replace(",", " "),
    "remark without a mark": "gap load drag\nvalues in SI\n" + BODY.replace(",", " "),
    "title as wide as the table": "Study of wings\n# gap load drag\n" + BODY.replace(",", " "),
    "long title": "Wing study, second try today\n# gap load drag\n" + BODY.replace(",", " "),
    "comment as wide as the table": "# Wing study results\n" + CSV.replace(",", " "),
    "vectors": "# gap\tload drag\n1.5\t(2000 1e-5)\n0.25\t(12000 1234.5)\n-3\t(800 7)\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "runs.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "runs.csv", **options)

    return read


def contents(table):
    return {name: column.tolist() for name, column in table.columns.items()}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAME_TABLE)
def test_other_forms_give_the_clean_table(read, form):
    assert contents(read(SAME_TABLE[form])) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_encodings(read, encoding):
    assert contents(read("Größe µm;T °C\n1;2\n", encoding)) == {"Größe µm": [1], "T °C": [2]}


@pytest.mark.parametrize("title", ["α", "#gap ±", '"naïve €"'])
def test_utf_8_is_never_taken_for_a_windows_encoding(read, title):
    assert list(read(f"{title};T °C\n1,5;2\n1,5;2\n").columns) == [title.strip('#"'), "T °C"]


def test_one_column_with_decimal_commas(read):
    assert contents(read("speed\n1,5\n2\n3,25\n")) == {"speed": [1.5, 2, 3.25]}


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (CSV.replace("\n-3", "\n#12,5,6\n-3"), r"1 row marked as comments \(4\)"),
        ("a,b\n1,2\n3,4\n\n" + CSV, "above the header, in row 2, 3"),
        (CSV + "Average,4,5\nMax,6,7\n", "summary in row 5, 6"),
    ],
)
def test_numbers_that_are_passed_over_are_announced(read, text, notice):
    with pytest.warns(SurrogateWarning, match=notice):
        assert contents(read(text)) == CLEAN


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("Wing study results\ngap load drag", "gap load drag"),
        ("# Wing study results\n# gap load drag", "gap load drag"),
        ("gap load drag\n# coarse mesh used", "gap load drag"),
        ("mass time force\ng s N", "mass time force"),
    ],
)
def test_two_rows_that_could_be_the_header_are_named(read, head, names):
    with pytest.warns(SurrogateWarning, match="row [12] for the header, though row [12]"):
        table = read(f"{head}\n" + BODY.replace(",", " "))
    assert contents(table) == dict(zip(names.split(), CLEAN.values(), strict=True))


def test_a_title_does_not_make_units_of_short_names(read):
    assert list(read("Study of springs\nm g h\n1 2 3\n4 5 6\n").columns) == ["m", "g", "h"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize(
    ("head", "run", "vectors"),
    [
        ("# CofR : (0 0 0)\n# Time\t(p_x p_y p_z)\t(v_x v_y v_z)", "(1 2 3)\t(4 5 6)", "p v"),
        ("# Time forces(p v)", "((1 2 3) (4 5 6))", "forces_p forces_v"),
        ("# Time\tforces(p, v)", "((1 2 3) (4 5 6))", "forces_p forces_v"),
        ("# Probe 0 (0 0 1)\n#  Probe  0  1\n#  Time", "(1 2 3)  (4 5 6)", "probe0 probe1"),
        ("# Probe 0 (0 0 1)\n# Time  0  1", "(1 2 3)  (4 5 6)", "probe0 probe1"),
    ],
)
def test_openfoam_names_each_component(read, head, run, vectors, rows):
    names = ["Time", *(f"{vector}_{axis}" for vector in vectors.split() for axis in "xyz")]
    table = read(head + f"\n0\t{run}" * rows)
    assert contents(table) == {name: [value] * rows for value, name in enumerate(names)}


def test_openfoam_probes_of_a_scalar(read):
    table = read("# Probe 0 (0 0 1)\n# Probe 1 (0 0 2)\n# Probe 0 1\n# Time\n1 2 3\n4 5 6\n")
    assert contents(table) == {"Time": [1, 4], "probe0": [2, 5], "probe1": [3, 6]}


def test_a_summary_ends_a_long_table_too_but_load_cases_stay(read):
    with pytest.warns(SurrogateWarning, match="summary"):
        assert len(read("case,a\n" + "wing,1\n" * 300 + "Total,300\n")) == 300
    assert len(read("case,a\nnominal,1\nmin,0\nmax,2\n")) == 3
    assert len(read("case,a\nmean,1\ngust,0\nmean,2\n")) == 3


@given(st.floats(allow_nan=False))
def test_every_spelling_of_a_number_is_read_exactly(value):
    assert number(repr(value)) == value
    assert number(f"{value:.17E}".replace("E", "D")) == value
    assert number(repr(value).replace(".", ","), ",") == value


def test_what_is_no_number():
    assert np.isnan([number("1.#QNAN"), number("-1.#IND")]).all()
    assert number("0.1234-100") == 0.1234e-100
    assert number("1e-3-2.5i") == 1e-3 - 2.5j
    assert [number(cell) for cell in ("1_2", "2D", "1,23", "1.2.3", "3-100", "5j")] == [None] * 6


@pytest.mark.parametrize("text", ["a;b\n1,500;2\n", "a;b;c\n1.500;2,5;0.5\n"])
def test_a_mark_that_could_be_either_is_not_guessed(read, text):
    with pytest.raises(FileFormatError, match=r"row 2, column 'a'.*--decimal"):
        read(text)
    values = {read(text, decimal=mark).columns["a"][0] for mark in ".,"}
    assert values == {1.5, 1500}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ('a,b,note\n1,2,x\n3,4,"5 inch\n5,6,y\n7,8,z\n', "row 3: a quotation mark"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3 has 2 values"),
        ("a,b,c\n4,5\n1,2,3\n6,7,8\n", "row 2 has 2 values"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 values"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "decimal commas"),
        ("1 2 3\n4\n1 2 3\n4\n5 6 7\n", "row 2 has 1 value"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no header")
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(FileFormatError, match=cause):
        read(text)


def test_no_run_is_lost_to_the_search_for_the_header(read):
    assert len(read("a,b\n1,failed\n2,3\n4,5\n")) == 3
    assert len(read("a,b\n1,\n2,3\n4,5\n")) == 3
    assert len(read("a,b\n#N/A,1\n2,3\n4,5\n")) == 3
    assert len(read("a,b\nsteel,failed\nalu,3\nsteel,5\n")) == 3
    assert len(read("a,b\nsteel,-\nalu,3\nsteel,5\n")) == 3


def test_titles_may_be_numbers_or_have_spaces(read):
    assert list(read("gap,0.1,0.2\n1,2,3\n4,5,6\n").columns) == ["gap", "0.1", "0.2"]
    assert list(read("wall gap\n1\n2\n").columns) == ["wall gap"]
    assert list(read("# wall gap   peak load\n1 2\n3 4\n").columns) == ["wall gap", "peak load"]
    assert list(read("wall gap   peak load\n1 2\n3 4\n").columns) == ["wall gap", "peak load"]
    assert list(read("a,a\n1,2\n").columns) == ["a (column 1)", "a (column 2)"]


def test_a_table_without_a_header_keeps_its_first_row(read):
    with pytest.warns(SurrogateWarning, match="no header"):
        assert list(contents(read(BODY)).values()) == list(CLEAN.values())


@pytest.mark.parametrize("flaw", ["", "\n", "# note\n"])
def test_long_tables_are_exact_and_know_their_lines(read, flaw):
    values = np.random.default_rng(0).lognormal(0, 30, 500).tolist()
    rows = [f"steel, {value!r}\n" for value in values]
    table = read("kind,a\n" + "".join(rows[:300]) + flaw + "".join(rows[300:]))
    assert contents(table) == {"kind": ["steel"] * 500, "a": values}
    assert table.line(499) == 501 + bool(flaw)


def test_gaps_in_long_and_wide_tables(read):
    table = read("a,b,c\n" + "1,2,3\n" * 300 + "1,,\n")
    np.testing.assert_equal([column[-1] for column in table.columns.values()], [1, np.nan, np.nan])
    rows = [[f"p{i}" for i in range(7000)], ["0.12345678901234567890"] * 7000]
    assert len(read("\n".join(map(",".join, rows))).columns) == 7000


def test_only_the_last_valid_block_of_an_ansys_log_is_used(read):
    notice = "# A non parametric change occurred and invalidated design point results.\n"
    log = (
        "# \n# Values of the Design Points updated by Ansys Workbench.\nName,P1\nDP 0,1\n"
        f"{notice}# ,P1 - span [mm],P2 - tip load [N]\nName,P1,P2\nDP 0,1,2\n"
        f"{notice}DP 0,3,4\nDP 1,5,6\n"
    )
    with pytest.warns(SurrogateWarning, match="last, of 2 rows; the 2 before it"):
        table = read(log)
    assert contents(table) == {"Name": ["DP 0", "DP 1"], "P1": [3, 5], "P2": [4, 6]}
    assert table.select(["tip load,Span"]) == ["P2", "P1"]


@pytest.mark.parametrize("gap", [",", "   "])
def test_a_comsol_sweep_becomes_runs_of_fields(read, gap):
    titles = [f"{name} @ f={f}, k=0.5" for f in (10, 20) for name in ("p (Pa)", "T (K)")]
    lines = [["% x", *titles], ["0", "1+2i", "3", "5-6i", "7"], ["1", "0+0i", "4", "1+1i", "8"]]
    text = "% Dimension,1\n% Nodes,2\n% Expressions,4\n" + "\n".join(map(gap.join, lines))
    assert contents(read(text)) == {
        "f": [10, 20],
        "k": [0.5, 0.5],
        "p (Pa)": [[1 + 2j, 0], [5 - 6j, 1 + 1j]],
        "T (K)": [[3, 4], [7, 8]],
    }
    with pytest.raises(FileFormatError, match="COMSOL"):
        read(text.rpartition("\n")[0])

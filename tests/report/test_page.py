"""The report as a reader gets it: parsed, with the text inside its pictures."""

import base64
from html.parser import HTMLParser
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from surrogate import Surrogate, SurrogateWarning, create, load, report
from surrogate.cli import main
from surrogate.plots import Study
from surrogate.plots.style import percent
from surrogate.report.verdict import cautions, headline

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning", "error:.*(legend|limits)"),
    pytest.mark.usefixtures("rough_reports"),
]
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert "href" not in attributes
        if "src" in attributes:
            kind, data = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            svg = ElementTree.fromstring(base64.b64decode(data))
            self.pictures[attributes["alt"]] = [text.text for text in svg.findall(".//{*}text")]

    def handle_data(self, data):
        self.text += data + "\n"


def fit(X, Y):
    return Surrogate("ppca", n_jobs=1).fit(X, Y)


def inputs(rows, width=2, seed=0):
    return np.random.default_rng(seed).random((rows, width))


def test_names_stay_text_in_the_page_and_in_its_pictures():
    names = ['<script>"</script>', r"$\nope$ 温度", "a\x07b" + "c" * 500]
    x, labels = inputs(40), np.tile(["<b>", "$_$"], 20)
    X = dict(zip(names, [*x.T, labels], strict=True))
    model = fit(X, pd.DataFrame({"$y$ & <i>": x.sum(axis=1) + (labels == "<b>")}))
    page = Page(report.render(model, title="</title><a>"))
    assert not page.tags & {"script", "i", "a", "link"}
    assert all(name in page.text for name in [*names, "</title><a>", "$_$"])
    assert {*names[:2], "$y$ & <i>"} <= set(page.pictures["Sobol indices: $y$ & <i>"])
    assert {"<b>", "$_$"} <= set(page.pictures["Main effects: $y$ & <i>"])
    assert "by construction" in page.text and "Calibration" not in page.pictures


CASES = {
    "one run": (1, 2, lambda X: X[:, 0], "one run cannot be held out"),
    "two runs": (2, 2, lambda X: X[:, 0], "only 2 distinct runs"),
    "one input": (7, 1, lambda X: np.c_[np.sin(X), 0 * X], "80% interval"),
    "constant": (20, 2, lambda X: np.ones((20, 50)), "nothing to learn"),
    "noise": (60, 2, lambda X: inputs(60, seed=1)[:, 0], "no better than the mean"),
    "complex number": (30, 2, lambda X: np.exp(3j * X[:, 0]) + X[:, 1], "Im y|Re y"),
    "complex movie": (
        30,
        2,
        lambda X: np.exp(1j * X[:, :1] * range(70)).reshape(-1, 5, 14),
        "5 × 14",
    ),
    "1000 inputs": (80, 1000, lambda X: X[:, 777], "x778"),
}


@pytest.mark.parametrize("case", CASES)
def test_any_model_gets_a_small_page(case):
    rows, width, function, expected = CASES[case]
    X = inputs(rows, width)
    source = report.render(fit(X, function(X)))
    text = assert_sound(source).text
    assert any(words in text for words in expected.split("|"))
    assert len(source) < 1_000_000


def assert_sound(source):
    page = Page(source)
    words = {*page.text.split(), *" ".join(filter(None, chain(*page.pictures.values()))).split()}
    assert not {"nan", "nan%", "inf", "inf%"} & words
    return page


def solver(X):
    """Outputs of every kind that needs more than a linear basis."""
    a, b = X.T
    curve = np.sin(np.outer(1 + a, np.linspace(0, 3, 20))) + b[:, None]
    curve[:, 3] = curve[b > 0.8, 15:] = np.nan
    return {
        "yield": np.minimum(1.5 * a + 0.1 * b, 1),
        "buckling": np.where(a + b > 1.3, 9, a * b),
        "sometimes": np.where(b < 0.7, a + b**2, np.nan),
        "phase": (200 + 500 * a + 20 * b) % 360,
        "spectrum": np.exp(np.outer(8 * a, np.linspace(0, 1, 20)) + 3 * b[:, None]),
        "curve": curve,
    }


@pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
def test_unlike_quantities_each_get_their_error_and_their_plots():
    X, new = inputs(60), inputs(20, seed=1)
    model, Y = Surrogate(n_jobs=1).fit(X, solver(X)), solver(new)
    held_out = Study(model)
    assert {group.label for group in held_out.coverages} > set(Y)

    Y["sometimes"][:], Y["curve"][:5], Y["yield"][::2] = np.nan, np.nan, np.nan
    page = assert_sound(report.render(Study(model, test=(new, Y))))
    titles = {title for title in page.pictures if title.startswith("Sobol")}
    assert titles == {f"Sobol indices: {name}" for name in Y if name != "sometimes"}
    rmse, values = model.rmse_[1], solver(X)["buckling"]
    shares = (percent(rmse / size) for size in (values.std(), np.sqrt(np.mean(values**2))))
    assert "\n".join([f"{rmse:.3g}", *shares]) in page.text and "n/a" in page.text
    assert "unlike the training runs" not in page.text


def test_a_basis_states_the_error_of_its_projections():
    X, new = inputs(60), inputs(20, seed=1)
    Y, Y_new = (np.sin(np.outer(1 + x[:, 0], np.linspace(0, 3, 40))) + x[:, 1:] for x in (X, new))
    model = Surrogate(create("ppca", rank=2, coordinates=None), n_jobs=1).fit(X, Y)
    page = assert_sound(report.render(model))
    assert "only a basis" in page.text and "Validated projection RMSE" in page.text
    assert not any(title.startswith(("Predicted", "Sobol", "Coverage")) for title in page.pictures)
    rmse = np.sqrt(np.mean((model.project(new, Y_new) - Y_new) ** 2))
    assert f"\n{rmse:.3g}\n" in assert_sound(report.render(Study(model, (new, Y_new)))).text


@pytest.mark.parametrize("name", ["mesh", "core.narrowed"])
def test_a_model_of_format_1_gets_its_page(name):
    page = assert_sound(report.render(load(FORMAT_1 / f"{name}.h5")))
    assert "Errors of the runs" in page.pictures


def test_a_sound_model_gets_no_caution_and_each_fault_its_own():
    X, new, noise = inputs(200), inputs(200, seed=1), np.random.default_rng(2).normal(size=(2, 200))
    model = fit(X, X.sum(axis=1) + 0.01 * noise[0])

    def said(X, noise):
        return " ".join(cautions(Study(model, test=(X, X.sum(axis=1) + noise))))

    assert said(new, 0.01 * noise[1]) == ""
    assert "well above the validated" in said(new, 0.03 * noise[1])
    assert "hold too few values in: All values" in said(new, 0.03 * noise[1])
    assert "uneven" in said(new, np.eye(200)[0])
    assert "outside the training range: 200 test runs" in said(new + 2, 0)
    assert "repeats at least 200 training runs" in said(X, 0.01 * noise[0])
    together = np.c_[X[:, 0], X[:, 0] + 0.1 * X[:, 1]]
    with pytest.warns(SurrogateWarning, match="untested"):
        narrow = fit(together, X[:, 0])
    assert "holds only near the runs" in " ".join(cautions(Study(narrow)))
    assert "unlike the training runs" in " ".join(cautions(Study(narrow, test=(new, new[:, 0]))))


def test_the_headline_follows_the_test_runs_and_does_not_flatter_a_steady_output():
    X, new, noise = inputs(200), inputs(200, seed=1), np.random.default_rng(2).normal(size=200)
    model = fit(X, 100 + X[:, 0] + 0.01 * noise)

    def said(error):
        return headline(Study(model, (new, model.predict(new) + error)))[0]

    assert said(0.04) == "The typical error is 0.04% of the value"
    assert said(0.2) == "Expect trends at best for y"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_validate_and_the_report_give_one_error_and_skip_only_what_is_missing(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    X, new = (pd.DataFrame(inputs(30, seed=seed), columns=["a", "b"]) for seed in (0, 1))
    model = fit(X, pd.DataFrame({"lift": X.a + X.b, "drag": X.a * X.b}))
    model.save("m.h5")
    true = pd.DataFrame({"lift": (new.a + new.b + 0.5).mask(new.a > 0.5), "drag": new.a})
    new.join(true).to_csv("new.csv", index=False)
    expected = np.sqrt(((true - model.predict(new)) ** 2).mean())

    lines = run("validate", "m.h5", "new.csv").stdout.splitlines()[-2:]
    assert [float(line.split()[1]) for line in lines] == pytest.approx(list(expected), rel=1e-3)
    assert run("report", "m.h5", "--test", "new.csv").exit_code == 0
    text = Page(Path("m.html").read_text(encoding="utf-8")).text
    assert all(f"\n{rmse:.3g}\n" in text for rmse in expected)


def test_the_command_draws_on_the_saved_mesh_and_takes_test_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = np.c_[range(20), np.arange(20) % 2, np.zeros(20)]
    for name, rows in (("runs", 24), ("new", 6)):
        table = pd.DataFrame(
            {"load": inputs(rows, 1, rows)[:, 0], "kind": ["p", "q"] * (rows // 2)}
        )
        table.to_csv(f"{name}.csv", index=False)
        for row, (force, kind) in enumerate(table.to_numpy()):
            data = {
                "T": np.sin(force * points[:, 0] / 9) + (kind == "q") + (name == "new") * (row == 3)
            }
            mesh = meshio.Mesh(points, [("triangle", np.c_[0:18, 1:19, 2:20])], data)
            mesh.write(f"{name}_{row}.vtu")
    fitted = run("fit", "runs.csv", "--snapshots", "runs_*.vtu", "--refiner", "ppca", "-o", "m.h5")
    assert fitted.exit_code == 0, fitted.output
    result = run("report", "m.h5", "--test", "new.csv", "--snapshots", "new_*.vtu")
    assert result.exit_code == 0, result.output
    page = Page((tmp_path / "m.html").read_text(encoding="utf-8"))
    assert "6 test runs" in page.text and "Calibration" in page.pictures
    assert "worst (row 5): solver" in page.pictures["The worst run: T"]  # the file's fifth line
    assert "place in T" not in page.pictures["Mode 1: T"]

    before = (tmp_path / "m.h5").read_bytes()
    assert "would overwrite" in run("report", "m.h5", "-o", "m.h5").output
    assert (tmp_path / "m.h5").read_bytes() == before
    assert "Give both" in run("report", "m.h5", "--snapshots", "new_*.vtu").output

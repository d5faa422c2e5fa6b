"""The report on runs that have meshes of their own, also in a real browser."""

import io
import re
import shutil

import meshio
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from surrogate import Surrogate, create, load
from surrogate.cli import main
from surrogate.plots import Study
from surrogate.report import verdict
from surrogate.report.contours import contours

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:.*(layout|legend|limits)")
RADII = np.linspace(0.3, 0.9, 12)
FIT = "fit runs.csv --snapshots run_*.vtu --field U"
DERIVE = "--derive size=magnitude(U) --derive top=peak(size)"


def ring(radius, around):
    """The nodes and the cells between a hole and a circle of radius 2."""
    z = np.outer(np.linspace(radius, 2, 9), np.exp(2j * np.pi * np.arange(around) / around)).ravel()
    numbers = np.arange(len(z)).reshape(9, around)
    turned = np.roll(numbers, -1, axis=1)
    cells = np.stack([numbers[:-1], numbers[1:], turned[1:], turned[:-1]], axis=-1)
    return np.c_[z.real, z.imag, 0 * z.real], [("quad", cells.reshape(-1, 4))]


def solve(radius, nodes):
    return np.c_[3 + radius * nodes[:, 0], radius**2 + nodes[:, 1], 0 * nodes[:, 2]]


def run(line, *more):
    result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The second of three test runs is off by 0.5 at the node (2, 0, 0)."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("rings"))
        for stem, radii in ("run", RADII), ("test", [0.4, 0.5, 0.8]):
            pd.DataFrame({"r": radii}).to_csv(f"{stem}s.csv", index=False)
            for number, radius in enumerate(radii):
                nodes, cells = ring(radius, around := 24 + number)
                U = solve(radius, nodes)
                U[-around, 0] += 0.5 * ((stem, number) == ("test", 1))
                meshio.Mesh(nodes, cells, {"U": U}).write(f"{stem}_{number}.vtu")
        run(f"{FIT} {DERIVE} --refiner combination --units r=mm,u=<b>mm</b>")
        run("report model.h5 --test tests.csv --snapshots test_*.vtu --title <script>a</script>")
    return folder


def test_held_out_runs_are_drawn_on_their_own_whole_meshes(folder):
    study = Study(load(folder / "model.h5"))
    fields = study.telling_fields(study.quantity("size"))
    assert list(fields) == ["typical", "worst"]
    for field in fields.values():
        radius = RADII[field.number - 2]  # the file's first line has the titles
        nodes, _ = ring(radius, 22 + field.number)
        np.testing.assert_allclose(field.mesh.points, nodes, atol=1e-9)
        true = np.linalg.norm(solve(radius, nodes), axis=1)
        np.testing.assert_allclose([field.true, field.predicted], [true, true], rtol=0.05)
    assert not verdict.overview(study).notes[1:]  # a sparse grid is validated when it is whole


def test_inputs_are_ranked_where_every_shape_has_the_field(folder):
    study = Study(load(folder / "model.h5"))
    assert [each.name for each in study.explained] == ["U", "size"]
    placement = study.emulator.all_placements["size"]
    shared = placement.locate(study._explicable(study.quantity("size")).columns)[0]
    nodes = placement.points.factors[0]
    radii = np.linalg.norm(nodes, axis=1)
    assert radii[shared].min() > 0.5 > radii.min() and set(np.flatnonzero(radii > 0.9)) < {*shared}
    values, curves = study.effects(0, study.quantity("size"))
    expected = [np.sqrt(np.sum(solve(r, nodes[shared]) ** 2) / len(shared)) for r in values]
    np.testing.assert_allclose(curves[:, 0, 0], expected, rtol=0.03)
    with pytest.raises(ValueError, match="top needs a mesh of each shape"):
        study.effects(0, study.quantity("top"))


def test_half_trained_networks_are_marked_unless_there_are_test_runs():
    X, nodes = RADII[:, None], [ring(r, 8 + n)[0] for n, r in enumerate(RADII)]
    Y = {"U": list(map(solve, RADII, nodes)), "mass": RADII**2}
    model = Surrogate(create("network", effort=0.05), n_jobs=1).fit(X, Y, points={"U": nodes})
    model.derive(top="peak(U)")
    held_out = Study(model)
    table = verdict.overview(held_out)
    assert [row[4].endswith("*") for row in table.rows] == [True, False, True]
    assert "for U, top were predicted when the neural networks were half" in table.notes[-1]
    assert "half trained" in contours(held_out)[0].notes[0]
    assert len(held_out.runs.fair_errors) < len(X)  # only the runs in which U was held out

    tested = Study(model, (X, Y), points=nodes)
    table, errors = verdict.overview(tested), []
    assert "*" not in str(table)
    for x, own, true in zip(X, nodes, Y["U"], strict=True):
        errors.append(model.predict([x], points=own, output="U")[0] - true)
    assert table.rows[0][2] == f"{np.sqrt(np.mean(np.vstack(errors) ** 2)):.3g}"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(folder):
    from playwright.sync_api import sync_playwright

    address, asked, complaints = (folder / "model.html").as_uri(), [], []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 800}, offline=True)
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        assert [url for url in asked if not url.startswith("data:")] == [address]
        assert not complaints
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        assert page.inner_text("h1") == "<script>a</script>"
        headline = page.locator(".headline")
        assert "3 test runs" in headline.inner_text() and headline.bounding_box()["y"] < 300
        name, _, _, _, largest, share, where = page.inner_text("tr:nth-child(2)").split("\t")
        assert (name, largest, share) == ("U", "0.5 <b>mm</b>", "11%")
        assert where == "row 3, U[0] at (2, 0, 0)"
        assert page.locator("h2").all_inner_texts()[-2:] == ["How was it made?", "What is inside?"]
        assert page.inner_text("pre").startswith("surrogate fit runs.csv --snapshots 'run_*.vtu'")
        assert re.search(r"Fitted on 12 rows on \d{4}-\d\d-\d\d", page.inner_text("body"))

        picture = imread(io.BytesIO(page.get_by_alt_text("The worst run: size").screenshot()))
        solver, predicted, difference = np.array_split(np.ptp(picture[..., :3], axis=2) > 0.2, 3)
        assert solver.mean() == pytest.approx(predicted.mean(), rel=0.05)
        assert solver.mean() > 0.2 > 0.05 > difference.mean() > 0  # which is in one spot

        for width in 1100, 380:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width

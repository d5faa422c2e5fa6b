"""What the plots draw, read back from their axes and compared with closed forms."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.figure import Figure

from surrogate import Surrogate, SurrogateWarning, create, plots
from surrogate.analysis import sensitivity
from surrogate.plots import Study
from surrogate.plots.painting import BANDS
from surrogate.plots.raster import Raster
from surrogate.plots.surface import Surface

LINE = np.linspace(0, 1, 40)
SHAPES = np.array([np.sin(np.pi * LINE), np.sin(2 * np.pi * LINE)])


def rng(seed=0):
    return np.random.default_rng(seed)


def drawn(plot, *arguments, **options):
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax, **options) is ax
    return ax


def fit(X, Y, refiner="combination"):
    return Surrogate(refiner, n_jobs=1).fit(X, Y)


def outputs(X):
    a, b, c = X.to_numpy().T
    return pd.DataFrame({"exact": 3 * a + 4 * b * c, "noisy": c + 0.1 * rng(1).normal(size=len(X))})


@pytest.fixture(scope="module")
def scalars():
    X = pd.DataFrame(rng().uniform(-1, 1, (700, 3)), columns=["a", "b", "c"])
    Y = outputs(X)
    return SimpleNamespace(model=fit(X[:400], Y[:400]), X=X[400:], Y=Y[400:], fitted=Y[:400])


@pytest.fixture(scope="module")
def field():
    X = rng().uniform(-1, 1, (200, 2))
    return fit(X, 5 + (X * [3, 1]) @ SHAPES)


def test_sobol_bars_are_the_closed_form(scalars):
    ax = drawn(plots.sobol, scalars.model, "exact")
    total, first = (np.array([bar.get_width() for bar in bars]) for bars in ax.containers)
    alone, together = 100 * np.array([3, 16 / 9]) / (3 + 16 / 9)
    assert ax.get_yticklabels()[0].get_text() == "a"
    np.testing.assert_allclose(total, [alone, together, together], atol=1.5)
    np.testing.assert_allclose(first, [alone, 0, 0], atol=1.5)


def test_a_fields_indices_are_those_of_the_model(field):
    study = Study(field)
    shares = study.sensitivity(study.quantity("Y"))
    np.testing.assert_allclose(shares.total, field.sobol().total, atol=0.003)


def test_grouping_the_minor_inputs_keeps_the_indices(monkeypatch):
    monkeypatch.setattr(sensitivity, "MOST_INPUTS", 4)
    monkeypatch.setattr(sensitivity, "SINGLED_OUT", 2)
    X, slopes = rng().random((500, 6)), np.array([1, 1, 4, 1, 3, 1])
    study = Study(fit(X, X @ slopes))
    shares = study.sensitivity(study.quantity(0))
    assert shares.inputs.tolist() == [2, 4]
    np.testing.assert_allclose([*shares.first, shares.rest], np.array([16, 9, 4]) / 29, atol=0.015)


def test_a_main_effect_is_the_mean_over_the_other_inputs(scalars):
    for name, slope in (("a", 3), ("b", 0)):
        values, effect = drawn(plots.main_effect, scalars.model, name, "exact").lines[0].get_data()
        np.testing.assert_allclose(effect, slope * values, atol=0.08)


def test_modes_and_amplitudes_are_in_the_fields_unit(field):
    np.testing.assert_allclose(
        drawn(plots.mode, field, 1).lines[0].get_ydata(), SHAPES[0], atol=0.1
    )
    np.testing.assert_allclose(drawn(plots.mode, field, 0).lines[0].get_ydata(), 5, atol=0.4)
    values, amplitude = drawn(plots.main_effect, field, 0).lines[0].get_data()
    assert np.polyfit(values, amplitude, 1)[0] == pytest.approx(3, rel=0.05)


def test_test_runs_give_the_errors_and_coverage_of_the_public_methods(scalars):
    study = Study(scalars.model, test=(scalars.X, scalars.Y[["noisy", "exact"]]))
    true, predicted = scalars.Y.to_numpy(), scalars.model.predict(scalars.X)
    low, high = scalars.model.predict_interval(scalars.X, 0.9)
    inside = (low <= true) & (true <= high)
    held = {group.label: group.share for group in study.coverages}
    assert (held["All values"], held["noisy"]) == pytest.approx(
        (inside.mean(), inside[:, 1].mean())
    )

    good, bad = drawn(plots.predicted_vs_true, study, "noisy").collections
    np.testing.assert_allclose(bad.get_offsets(), np.c_[true[:, 1], predicted[:, 1]][~inside[:, 1]])
    assert len(good.get_offsets()) == inside[:, 1].sum()
    widths = [bar.get_width() for bar in drawn(plots.errors, study).patches]
    rmse = np.sqrt(np.mean((true - predicted) ** 2, axis=0))
    np.testing.assert_allclose(widths, 100 * rmse / scalars.fitted.std(ddof=0), atol=1e-9)
    asked, found = drawn(plots.calibration, study).lines[1].get_data()
    assert found[asked == 90] == pytest.approx(100 * inside.mean())


@pytest.mark.filterwarnings("ignore:The model of y does not follow")
def test_the_worst_run_is_the_one_that_was_spoiled():
    X = rng().random((600, 2))
    y = X.sum(axis=1) + 0.01 * rng(1).normal(size=600)
    y[123] += 1
    ax = drawn(plots.worst_runs, fit(X, y))
    assert ax.get_title().endswith("row 123")
    assert sorted(ax.collections[-1].get_offsets()[0]) == sorted(X[123])


def test_the_tree_divides_each_box_among_its_children():
    X = rng().random((200, 1))
    leaves = create("ppca", rank=1, coordinates=None)
    model = fit(
        X, np.c_[np.cos(6 * X), np.sin(6 * X)], create("tree", local_model=leaves, max_depth=3)
    )
    nodes, boxes = model.describe()["nodes"], drawn(plots.tree, model).collections[0].get_paths()
    widths = np.array([np.ptp(box.vertices[:, 0]) for box in boxes])
    low, high = (number for number, node in enumerate(nodes) if node["parent"] == 1)
    assert widths[low] + widths[high] == pytest.approx(widths[1])
    assert widths[low] / widths[high] == pytest.approx(nodes[low]["rows"] / nodes[high]["rows"])
    assert widths[[node["leaf"] for node in nodes]].sum() == pytest.approx(1)


def test_the_index_set_joins_inputs_that_interact(scalars):
    ax = drawn(plots.index_set, scalars.model)
    names = np.array([label.get_text() for label in ax.get_xticklabels()])
    assert ["b", "c"] in [sorted(names[line.get_xdata()]) for line in ax.lines[:3]]


def test_each_submodel_has_its_own_index_set():
    X = rng().uniform(-1, 1, (100, 3))
    Y = {"first": np.where(X[:, 2] > 0.9, np.nan, X[:, 0] * X[:, 1]), "second": X[:, 1] * X[:, 2]}
    with pytest.warns(SurrogateWarning, match="first"):
        model = fit(X, Y)
    for name, pair in (("first", ["x1", "x2"]), ("second", ["x2", "x3"])):
        ax = drawn(plots.index_set, model, name)
        names = np.array([label.get_text() for label in ax.get_xticklabels()])
        assert name in ax.get_title() and sorted(names[ax.lines[0].get_xdata()]) == pair


def pixels(ax):
    """The colours in the image of a mesh, and the coordinates of each."""
    (image,) = ax.images
    rgba, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
    up, across = ((np.arange(count) + 0.5) / count for count in rgba.shape[:2])
    return rgba, *np.meshgrid(left + (right - left) * across, bottom + (top - bottom) * up)


def colour(ax, values):
    """As the colour bar has it."""
    low, high = ax.figure.axes[-1].get_ylim()
    return colormaps["viridis"].resampled(BANDS)((values - low) / (high - low), bytes=True)


def strip(*cells, count=40):
    return SimpleNamespace(points=np.c_[range(count), 9 * (np.arange(count) % 2)], cells=cells)


TRIANGLES = "triangle", np.c_[0:38, 1:39, 2:40]


@pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
def test_contours_interpolate_the_nodes_and_leave_a_hole_around_a_masked_one():
    X, mesh = rng().uniform(1, 2, (30, 1)), strip(TRIANGLES)
    model = fit(X, X * np.where(np.arange(40) == 9, np.nan, mesh.points @ [1, 2]), "ppca")
    rgba, x, y = pixels(ax := drawn(plots.mode, Study(model, mesh=mesh), 0))
    is_drawn, expected = rgba[..., 3] > 0, colour(ax, X.mean() * (x + 2 * y))
    assert (rgba == expected).all(axis=2)[is_drawn].mean() > 0.97  # the outline is darker
    area = is_drawn.sum() * (x[0, 1] - x[0, 0]) ** 2
    assert area == pytest.approx(35 * 9, rel=0.01) and not is_drawn[np.abs(x - 9) < 0.9].any()


def test_a_solid_is_seen_from_outside_and_from_the_side_that_is_asked_for():
    points = np.array(list(itertools.product(range(3), range(2), range(2))), dtype=float)
    cube = np.array([0, 4, 6, 2, 1, 5, 7, 3])
    mesh = SimpleNamespace(points=points, cells=[("hexahedron", cube + np.c_[[0, 4]])])
    for node in (9, 2):
        raster = Raster.of(surface := Surface.of(mesh, facing=node))
        assert np.bincount(surface.owners).tolist() == [10, 10]
        seen = points[surface.triangles[np.unique(raster.shown)[1:]]]
        assert len(seen) == 10 and (seen == points[node]).all(axis=1).any(axis=1).all()


def test_cells_get_one_colour_each_and_beams_get_dots(field):
    mixed = strip(("quad", np.c_[0:20, 1:21, 3:23, 2:22]), ("line", np.c_[0:20, 1:21]), count=23)
    rgba, x, y = pixels(ax := drawn(plots.mode, Study(field, mesh=mixed), 0))
    ends = rgba[np.abs(y[:, 0] - 4.5).argmin(), np.abs(x[0] - [[0.7], [20.7]]).argmin(axis=1)]
    assert (ends == colour(ax, field.emulator.mean[[0, 19]])).all()
    beams = Study(field, mesh=strip(("line", np.c_[0:39, 1:40])))
    (dots,) = drawn(plots.mode, beams, 0).collections
    assert set(dots.get_array()) == set(field.emulator.mean)


def test_many_named_columns_are_joined_by_unit():
    X = rng().random((30, 2))
    columns = {f"T_{i}": np.sin(X[:, 0] + i / 30) for i in range(35)} | {"drag": 1e-3 * X[:, 1]}
    study = Study(fit(X, pd.DataFrame(columns)))
    assert [quantity.name for quantity in study.quantities] == ["T_0..T_34", "drag"]


def test_mistakes_are_named(scalars):
    with pytest.raises(ValueError, match=r"no output 'lift'.*exact, noisy"):
        drawn(plots.sobol, scalars.model, "lift")
    with pytest.raises(ValueError, match=r"no input 3.*a, b, c"):
        drawn(plots.main_effect, scalars.model, 3)
    with pytest.raises(ValueError, match="by construction"):
        drawn(plots.calibration, scalars.model)
    with pytest.raises(ValueError, match="300 rows of inputs and 5 of outputs"):
        Study(scalars.model, test=(scalars.X, scalars.Y[:5]))

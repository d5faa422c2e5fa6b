import attrs
import numpy as np
import pandas as pd
import pytest

import surrogate
from surrogate import Context, Fit, LocalModel, Model, Samples, Surrogate, SurrogateWarning, create

SPAN, LOW = np.array([2.0, 1000.0, 0.01]), np.array([1.0, -300.0, 0.05])
NAMES = ["a", "b", "c"]


def smooth(X):
    a, b, c = ((X - LOW) / SPAN).T
    return np.sin(2 * a + b) + c * (1 + a) + b**2


def slopes(function, X, span=SPAN):
    steps = 1e-6 * np.diag(span)
    return np.stack([function(X + h) - function(X - h) for h in steps], axis=-1) / (2e-6 * span)


def inputs(count, seed=0):
    return LOW + SPAN * np.random.default_rng(seed).random((count, 3))


def error(model, function):
    true = function(new := inputs(200, 1))
    return np.sqrt(np.mean((model.predict(new) - true) ** 2) / true.var(axis=0).mean())


X = inputs(16)
Y, G = smooth(X), slopes(smooth, X)
QUICK = create(
    "gaussian_process", smoothness=4.5, warp=False, rotate=False, detail=False, outliers=False
)


@attrs.frozen(eq=False)
class Zero(Model):
    width: int

    def predict(self, x):
        return np.zeros((len(x), self.width))


@attrs.frozen(eq=False)
class Spy(LocalModel):
    seen: list = attrs.Factory(list)

    def fit(self, samples, context):
        self.seen.append(samples)
        return Fit(Zero(samples.y.shape[1]), samples.y)


def handed(X, y, gradients):
    Surrogate(spy := Spy()).fit(X, y, gradients=gradients)
    return spy.seen


def test_new_inputs_or_outputs_drop_the_gradients():
    rows = Samples.of(X, Y, gradients=G)
    for changed in (rows.replace(x=2 * X), rows.replace(y=-rows.y), attrs.evolve(rows, x=2 * X)):
        assert changed.gradients is None
    for same in (
        rows.replace(weights=2 * rows.weights),
        rows.transform(lambda r: r),
        rows.head(99),
    ):
        np.testing.assert_array_equal(same.gradients[:, 0], G)
    np.testing.assert_array_equal(rows.take(slice(3, 5)).gradients[:, 0], G[3:5])
    negated = rows.replace(y=-rows.y, gradients=np.negative)
    np.testing.assert_array_equal(negated.gradients[:, 0], -G)
    assert Samples.of(X, Y).replace(y=-rows.y, gradients=np.negative).gradients is None
    with pytest.raises(ValueError, match=r"need \(16, 1, 2\)"):
        rows.replace(x=X[:, :2], gradients=rows.gradients)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda spy: create("warped", local_model=spy, outputs=True),
        lambda spy: create("ppca", coordinates=spy),
        lambda spy: create("screened", local_model=spy),
        lambda spy: create("blend", models=[spy]),
    ],
)
def test_wrappers_hand_on_the_gradients_of_what_they_hand_on(wrap):
    """Each run has a twin, so that their difference checks the gradient in any variables."""
    rng = np.random.default_rng(0)
    x = np.repeat(rng.random((14, 4)), 2, axis=0) + 1e-5 * rng.normal(size=(28, 4))

    def function(x):
        return np.exp(4 * x[:, :1]) / (0.05 + x[:, 1:2]) * [1, -2]

    rows = Samples.of(x, function(x) / 50, gradients=slopes(function, x, np.ones(4)) / 50)
    twins = attrs.evolve(rows, runs=rows.runs // 2, folds=rows.runs // 2 % 5)
    wrap(spy := Spy()).fit(twins.replace(gradients=rows.gradients), Context())
    (seen,) = spy.seen
    rises = (
        (seen.gradients[::2] + seen.gradients[1::2]) / 2 @ (seen.x[1::2] - seen.x[::2])[..., None]
    )
    np.testing.assert_allclose(rises[..., 0], seen.y[1::2] - seen.y[::2], rtol=1e-3, atol=1e-10)


def test_the_leaves_of_a_tree_get_gradients_in_their_own_box():
    def broken(X):
        return smooth(X) + 20 * (X[:, 0] > 2)

    X = inputs(50)
    tree = create("tree", local_model=QUICK, max_depth=2)
    model = Surrogate(tree).fit(X, broken(X), gradients=slopes(smooth, X))
    away = inputs(100, 1)[np.abs(inputs(100, 1)[:, 0] - 2) > 0.3]
    assert np.abs(model.predict(away) - broken(away)).max() < 0.02


@pytest.mark.parametrize("refiner", [QUICK, "combination", "network"])
def test_each_family_gains_and_keeps_its_intervals_honest(refiner):
    model, new = Surrogate(refiner).fit(X, Y, gradients=G), inputs(200, 1)
    assert error(model, smooth) < error(Surrogate(refiner).fit(X, Y), smooth) / 2
    low, high = model.predict_interval(new)
    assert np.mean((low <= smooth(new)) & (smooth(new) <= high)) > 0.8


def test_the_default_learns_logarithms_and_survives_a_file(tmp_path):
    def decades(X):
        return np.exp(4 * smooth(X))

    model = Surrogate().fit(X, decades(X), gradients=slopes(decades, X))
    assert "On logarithms" in model.summary() and error(model, decades) < 0.02
    model.save(tmp_path / "model.h5")
    np.testing.assert_array_equal(
        surrogate.load(tmp_path / "model.h5").predict(X), model.predict(X)
    )


def test_a_process_with_gradients_is_exported(tmp_path):
    def two(X):
        return np.column_stack([smooth(X), smooth(X) ** 2])

    model = Surrogate(QUICK).fit(X[:6], two(X[:6]), gradients=slopes(two, X[:6]))
    assert model.export(tmp_path / "two.c").deviation < 1e-8


def test_the_modes_of_a_field_span_its_gradients():
    def field(X):
        u = (X - LOW) / SPAN
        return np.sin(u @ np.random.default_rng(0).normal(size=(3, 40)))

    few = X[:6]
    model = Surrogate(QUICK).fit(few, field(few), gradients=slopes(field, few))
    centred = field(inputs(200, 1)) - field(few).mean(axis=0)
    beside = centred - centred @ np.linalg.pinv(field(few)) @ field(few)
    assert error(model, field) < 0.7 * np.sqrt(np.mean(beside**2) / centred.var(axis=0).mean())


def test_noisy_gradients_are_not_interpolated():
    noisy = G + 0.1 / SPAN * np.random.default_rng(0).normal(size=G.shape)
    model = Surrogate(QUICK).fit(X, Y, gradients=noisy)
    assert ((model.gradient(X) - G) * SPAN).std() < 0.06
    np.testing.assert_allclose(model.predict(X), Y, atol=5e-3)


def test_every_form_gives_the_same_samples():
    gaps = G.copy()
    gaps[2], gaps[:, 1] = np.nan, np.nan
    table, frame = pd.DataFrame(X, columns=NAMES), pd.DataFrame(gaps, columns=NAMES)
    forms = [
        gaps[:, None],
        np.ma.masked_invalid(gaps),
        np.where(np.isnan(gaps), np.inf, gaps),
        [None if number == 2 else row for number, row in enumerate(gaps)],
        frame[["c", "a"]],
        {"c": gaps[:, 2], "a": gaps[:, 0]},
        {"y": frame},
    ]
    expected = handed(X, Y, gaps)[0]
    assert expected.observations == 16 + 15 * 2
    for form in forms:
        np.testing.assert_array_equal(handed(table, Y, form)[0].gradients, expected.gradients)


def test_outputs_without_gradients_leave_the_others_theirs():
    seen = handed(X, {"lift": Y, "drag": Y**2}, {"drag": 2 * Y[:, None] * G})
    assert [each.observations for each in seen[:2]] == [16, 64]


def test_categories_constants_and_failed_runs_have_none():
    table = pd.DataFrame(X, columns=NAMES).assign(kind=["u", "v"] * 8, fixed=1.0)
    with pytest.warns(SurrogateWarning, match="failed"):
        seen, *_ = handed(table, np.append(np.nan, Y[1:]), np.hstack([G, np.ones((16, 2))]))
    assert np.isnan(seen.gradients[:, 0]).all(axis=0).tolist() == [False] * 3 + [True] * 3


def test_each_level_of_fidelity_learns_from_its_own():
    def fine(X):
        return 1.3 * smooth(X) + (X[:, 0] - 2) ** 2

    few = X[:7]  # elsewhere the coarse model's slopes err, which a link takes for noise
    rows, levels = np.vstack([X, few]), [0] * 16 + [1] * 7
    y, gradients = np.append(Y, fine(few)), np.vstack([G, slopes(fine, few)])
    alone = Surrogate(QUICK).fit(few, y[16:], gradients=gradients[16:])
    model = Surrogate(QUICK).fit(rows, y, fidelity=levels, gradients=gradients)
    assert error(model, fine) < 0.25 * error(alone, fine)
    np.testing.assert_allclose(model.gradient(few) * SPAN, gradients[16:] * SPAN, atol=0.02)


def test_complex_outputs():
    def wave(X):
        return np.exp(1j * smooth(X))

    model = Surrogate(QUICK).fit(X, wave(X), gradients=slopes(wave, X))
    np.testing.assert_allclose(model.gradient(X) * SPAN, slopes(wave, X) * SPAN, atol=0.02)


@pytest.mark.parametrize(
    ("gradients", "message"),
    [
        (G.T, r"shape \(3, 16\), but must have \(16, 3\)"),
        (G[:, :2], r"must have \(16, 3\)"),
        (G * 1j, "complex"),
        ({"lift": G}, "no output 'lift'"),
        ({"x1": G[:, 0], "z": G[:, 1]}, "columns z, which are no inputs"),
    ],
)
def test_bad_gradients_are_refused(gradients, message):
    with pytest.raises(ValueError, match=message):
        Surrogate(QUICK).fit(X, Y, gradients=gradients)


def test_gradients_on_points_that_move_are_refused():
    points = [np.linspace(0, 1 + number, 20) for number in range(16)]
    with pytest.raises(ValueError, match="points differ from run to run"):
        Surrogate(QUICK).fit(X, np.ones((16, 20)), points=points, gradients=np.ones((16, 20, 3)))


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([1, -1, 1], "by b they seem of the wrong sign"),
        ([1, 1, 1e3], r"by c they seem about (9\d0|1[01]00) times too large"),
        ([1, 0, 1], "by b they seem to be 0 by mistake"),
        ((np.arange(16) % 8 > 0)[:, None], r"2 rows \(0, 8, .*where they are all 0"),
        (-1, "by a, b, c they seem of the wrong sign"),
        (SPAN, "by a .* too large; by b .* too large; by c .* too small"),
        (
            np.where(np.arange(16) == 5, -1, 1)[:, None],
            r"1 row \(5, counting from 0\), by their sign",
        ),
    ],
)
def test_gradients_that_disagree_are_named_and_left_out(factors, message):
    table = pd.DataFrame(X, columns=NAMES)
    with pytest.warns(SurrogateWarning, match=f"gradients of lift disagree .*{message}"):
        model = Surrogate(QUICK).fit(table, {"lift": Y}, gradients=G * factors)
    right = np.where(np.broadcast_to(factors, G.shape) == 1, G, np.nan)
    expected = Surrogate(QUICK).fit(table, {"lift": Y}, gradients=right)
    np.testing.assert_array_equal(model.predict(inputs(5, 1)), expected.predict(inputs(5, 1)))


def test_gradients_that_only_do_harm_are_left_out():
    def bowl(X):
        return np.sum(((X - LOW) / SPAN - 0.5) ** 2, axis=1)

    with pytest.warns(SurrogateWarning, match="gradients of y disagree with its values"):
        model = Surrogate("combination").fit(
            inputs(30), bowl(inputs(30)), gradients=slopes(bowl, inputs(30))[::-1]
        )
    assert error(model, bowl) < 0.01


def test_a_checkpoint_is_not_resumed_with_other_gradients(tmp_path):
    model = Surrogate(QUICK, checkpoint=tmp_path / "fit.h5")
    model.fit(X, Y, gradients=G)
    fewer = np.where(np.arange(3) == 0, np.nan, G)
    expected = Surrogate(QUICK).fit(X, Y, gradients=fewer).predict(X / 2)
    np.testing.assert_array_equal(model.fit(X, Y, gradients=fewer).predict(X / 2), expected)

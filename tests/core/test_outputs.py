"""The output codec, against dense linear algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

from surrogate import Surrogate, SurrogateWarning, create, load
from surrogate.emulator import narrowing
from surrogate.encoding import compression, inner_product, snapshots
from surrogate.encoding.division import divide
from surrogate.encoding.modes import ModalCodec
from surrogate.encoding.snapshots import SnapshotMatrix
from surrogate.runtime import blocks

NODES = 30
RNG = np.random.default_rng(0)
X, NEW = RNG.random((40, 2)), RNG.random((5, 2))
CELLS = np.diff(np.linspace(0, 1, NODES) ** 2)
LUMPED = (np.append(CELLS, 0) + np.append(0, CELLS)) / 2
MASS = sparse.diags_array([CELLS / 6, 2 * LUMPED / 3, CELLS / 6], offsets=[-1, 0, 1])
SLOPES = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(NODES - 1, NODES))
STIFFNESS = SLOPES.T @ sparse.diags_array(1 / CELLS) @ SLOPES
PLANE = create("combination", level=1)


def field(x, nodes=NODES):
    s = np.linspace(0, 1, nodes)
    return np.exp(-8 * (s - x[:, :1]) ** 2) + x[:, 1:] * s + x[:, 1:] ** 2


def projector(rank):
    return create("ppca", rank=rank, coordinates=None)


def pod_projection(y, new, metric, rank):
    root = linalg.sqrtm(metric).real
    mean = y.mean(axis=0)
    modes = np.linalg.svd((y - mean) @ root, full_matrices=False)[2][:rank]
    return mean + (new - mean) @ root @ modes.T @ modes @ np.linalg.inv(root)


def encode(y, weights=None, product=None, groups=None, names=None):
    rows = np.random.default_rng(0).permutation(len(y))
    weights = np.ones(len(y)) if weights is None else weights
    shuffled = SnapshotMatrix.of(y).take(rows)
    layout = divide(shuffled, names, {}, groups)
    matrix = None if product is None else inner_product.as_matrix(product, layout.shape, False)
    codec, z = ModalCodec.fit(shuffled, weights[rows], layout.labels(), matrix)
    return codec, z[np.argsort(rows)]


@pytest.mark.parametrize("rows", [12, 40], ids=["wide", "tall"])
@pytest.mark.parametrize(
    ("product", "dense"),
    [(MASS, MASS.toarray()), (MASS.toarray(), MASS.toarray()), (LUMPED, np.diag(LUMPED))],
    ids=["sparse", "dense", "weights"],
)
def test_bases_are_the_pod_in_the_inner_product(product, dense, rows):
    y = field(X[:rows])
    model = Surrogate(projector(3), inner_product=product).fit(X[:rows], y)
    mean, modes = model.basis(NEW[0])
    np.testing.assert_allclose(mean, y.mean(axis=0))
    np.testing.assert_allclose(modes.T @ dense @ modes, np.eye(3), atol=1e-12)
    expected = pod_projection(y, field(NEW), dense, 3)
    np.testing.assert_allclose(model.project(NEW, field(NEW)), expected, atol=1e-6)


def test_a_matrix_for_one_axis_is_repeated_on_the_others():
    y = np.stack([field(X), field(X[:, ::-1])], axis=2)
    for values, full in [
        (y, np.kron(MASS.toarray(), np.eye(2))),
        (y.swapaxes(1, 2), np.kron(np.eye(2), MASS.toarray())),
    ]:
        projected = Surrogate(projector(4), inner_product=MASS).fit(X, values).project(X, values)
        flat = values.reshape(len(X), -1)
        expected = pod_projection(flat, flat, full, 4).reshape(values.shape)
        np.testing.assert_allclose(projected, expected, atol=1e-6)


def test_weights_may_have_the_shape_of_a_row():
    flat = encode(field(X), product=LUMPED)[1]
    shaped = encode(field(X).reshape(-1, 10, 3), product=LUMPED.reshape(10, 3))[1]
    np.testing.assert_array_equal(shaped, flat)


def test_coordinates_are_euclidean_for_the_inner_product_of_scaled_groups():
    y = np.stack([field(X), 1e6 * field(X[:, ::-1])], axis=1)
    codec, z = encode(y, product=MASS, groups=[["u"], ["p"]])
    scaled = (y - y.mean(axis=0)) / np.sqrt(y.var(axis=0).mean(axis=1))[:, None]
    gram = np.einsum("afi,ij,bfj->ab", scaled, MASS.toarray(), scaled)
    np.testing.assert_allclose(z @ z.T, gram * len(y) / np.trace(gram), atol=1e-6)
    modes = codec.lift(None).modes[:, :6]
    full = np.kron(np.eye(2), MASS.toarray())
    np.testing.assert_allclose(modes.T @ full @ modes, np.eye(6), atol=1e-9)


def test_a_semidefinite_product_still_predicts_its_null_space():
    s = np.linspace(0, 1, NODES)
    y, expected = (x[:, :1] + x[:, 1:] * s**2 for x in (X, NEW))
    model = Surrogate(PLANE, inner_product=STIFFNESS).fit(X, y)
    np.testing.assert_allclose(model.predict(NEW), expected, atol=1e-5)
    modes = model.basis(NEW[0])[1]
    np.testing.assert_allclose(modes.T @ STIFFNESS @ modes, [[1]])


def test_the_validated_error_is_measured_in_the_inner_product():
    y = field(X)
    model = Surrogate(PLANE, inner_product=MASS).fit(X, y)
    held = model.emulator.held_out()
    missed = held.true() - held.predictions.values()
    error, spread = (np.sum(v @ MASS * v) for v in (missed, y - y.mean(axis=0)))
    factor = model.emulator.relative_error / np.sqrt(error / spread)  # from held-out to new runs
    assert factor == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(model.rmse_, factor * np.sqrt(np.mean(missed**2, axis=0)))


@pytest.mark.parametrize(
    ("product", "message"),
    [
        (np.ones(NODES + 1), r"shape \(31,\), but a row of y has shape \(30,\)"),
        (np.ones((NODES, 2)), "has shape"),
        (2.0, "has shape"),
        (sparse.triu(MASS), "not symmetric"),
        (np.linspace(-1, 1, NODES), "indefinite"),
        (np.zeros(NODES), "zero on the snapshots"),
        (np.full(NODES, np.nan), "NaN"),
        (1j * MASS, "real matrix"),
    ],
)
def test_a_wrong_inner_product_is_explained(product, message):
    with pytest.raises(ValueError, match=message):
        Surrogate(PLANE, inner_product=product).fit(X, field(X))


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("shape", [(), (1,), (3,), (4, 3), (2, 30, 3)])
def test_outputs_keep_their_shape(shape, kind, monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "READ_VALUES", 400)
    slopes = np.random.default_rng(1).normal(size=(*shape, 2, 2)) @ [
        1,
        1j if kind is complex else 0,
    ]
    y, expected = (np.moveaxis(slopes @ x.T, -1, 0) for x in (X, NEW))
    Surrogate(PLANE).fit(X, y).save(tmp_path / "model.h5")
    model = load(tmp_path / "model.h5")
    for result in (model.predict(NEW), *model.predict_interval(NEW), model.project(NEW, expected)):
        np.testing.assert_allclose(result, expected, atol=1e-4, strict=True)
    gradient = np.broadcast_to(slopes, (5, *shape, 2))
    np.testing.assert_allclose(model.gradient(NEW), gradient, atol=1e-4, strict=True)
    assert model.predict(NEW[:0]).shape == (0, *shape)


def test_complex_intervals_bound_each_part_on_its_own():
    noise = np.random.default_rng(1).normal(size=(40, 2)) @ [0.1, 0.001j]
    low, high = Surrogate(PLANE).fit(X, X @ [1, 1j] + noise).predict_interval(NEW)
    assert np.all((high - low).real > 30 * (high - low).imag)
    assert np.all((high - low).imag > 0)


def test_groups_are_guessed_from_names_and_jumps_but_quiet_nodes_stay_quiet():
    fading = field(X) * np.geomspace(1, 1e-5, NODES)
    assert len(set(encode(fading)[0].gain)) == 1
    assert len(set(encode(np.hstack([field(X), 1e5 * field(X)]))[0].gain)) == 2
    assert len(set(encode(fading[:, :5])[0].gain)) == 5
    names = tuple(f"{quantity}_{node}" for quantity in "Tp" for node in range(15))
    assert len(set(encode(field(X), names=names)[0].gain)) == 2
    with pytest.raises(ValueError, match="groups has shape"):
        encode(fading, groups=[0, 1])


def test_named_outputs_are_projected_by_name():
    y = pd.DataFrame(field(X, 3), columns=["a", "b", "c"])
    model = Surrogate(projector(2)).fit(X, y)
    np.testing.assert_array_equal(model.project(X, y[["c", "a", "b"]]), model.project(X, y))
    with pytest.raises(ValueError, match="Y lacks the output columns c"):
        model.project(X, y.rename(columns={"c": "d"}))


@pytest.mark.parametrize("lone_node", [False, True])
def test_a_very_wide_field_is_reproduced_even_where_the_sample_misses_a_mode(
    lone_node, monkeypatch
):
    monkeypatch.setattr(snapshots, "SAMPLED_COLUMNS", 100)
    passes = []
    fold = SnapshotMatrix.fold
    monkeypatch.setattr(SnapshotMatrix, "fold", lambda *given: passes.append(1) or fold(*given))
    y = field(X, 3000)
    y[:, 1] += lone_node * np.random.default_rng(1).normal(size=40)
    weights = np.geomspace(1e-20, 1, 40)
    codec, z = encode(y, weights)
    assert len(passes) == (3 if lone_node else 1)
    assert z.shape[1] < 20
    np.testing.assert_allclose(codec.decode(z), y, atol=1e-5)
    np.testing.assert_allclose(codec.encode(y), z, atol=1e-6)
    np.testing.assert_allclose(weights @ z, 0, atol=1e-8)
    assert np.average(np.sum(z**2, axis=1), weights=weights) == pytest.approx(1)


def test_large_fields_shed_their_rounding_and_say_when_they_must_shed_more(monkeypatch):
    monkeypatch.setattr(compression, "LARGE", 3000)
    assert encode((field(X, 3000) + 20).astype(np.float32))[1].shape[1] < 15
    monkeypatch.setattr(compression, "LARGEST", 9000)
    with pytest.warns(SurrogateWarning, match="more than the 3 modes"):
        codec, z = encode(y := field(X, 3000))
    missed = np.sum((codec.decode(z) - y) ** 2) / np.sum((y - y.mean(axis=0)) ** 2)
    assert codec.left_out == pytest.approx(missed)


@pytest.mark.parametrize("spare", [0, 10**6])
def test_modes_that_the_model_does_not_use_change_nothing_and_may_go(spare, monkeypatch, tmp_path):
    y = field(X, 3000) + 0.01 * np.random.default_rng(1).normal(size=(40, 3000))
    model = Surrogate(create("ppca", rank=2, coordinates=PLANE))
    results, widths = [], []
    for wide in (10**9, 0):
        monkeypatch.setattr(narrowing, "WIDE", wide)
        monkeypatch.setattr(narrowing, "SPARE_VALUES", spare)
        model.fit(X, y).save(tmp_path / f"{wide}.h5")
        m = load(tmp_path / f"{wide}.h5")
        methods = (m.predict, m.gradient, lambda x, m=m: m.project(x, y[:5]))
        results.append([*(method(NEW) for method in methods), *m.basis(NEW[0])])
        widths.append(np.ptp(m.predict_interval(NEW), axis=0).mean())
    assert widths[1] == pytest.approx(widths[0], rel=0.01 if spare else 0.15)
    for whole, narrowed in zip(*results, strict=True):
        np.testing.assert_allclose(narrowed, whole, atol=1e-10)
    assert not m.emulator.submodels[0].at(NEW).z[:, 3:].any()
    whole, narrowed = ((tmp_path / f"{wide}.h5").stat().st_size for wide in (10**9, 0))
    assert (narrowed < whole / 3) == (spare == 0)


def test_a_lumped_mass_matrix_may_be_a_column():
    rng = np.random.default_rng(0)
    X, weights = rng.random((12, 2)), rng.uniform(1, 9, (5, 1))
    model = Surrogate("combination", inner_product=weights).fit(X, X @ rng.random((2, 5)))
    _, modes = model.basis(X[0])
    np.testing.assert_allclose(modes.T @ (weights * modes), np.eye(2), atol=1e-12)


def test_a_narrowed_model_loads_where_nothing_was_fitted(tmp_path, python):
    y = field(X, 3000) + 0.01 * np.random.default_rng(1).normal(size=(40, 3000))
    model = Surrogate(create("ppca", rank=2, coordinates=PLANE)).fit(X, y)
    assert isinstance(model.emulator.submodels[0].model, narrowing.Narrowed)
    model.save(tmp_path / "model.h5")
    python("from surrogate.emulator import Emulator; Emulator.load('model.h5')")

"""NumPy is the oracle of every operation in every back end, and differences of its derivative."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from surrogate import NotExportable
from surrogate.export import composites, graph
from surrogate.export.adjoint import adjoint
from surrogate.export.c.schedule import Schedule
from surrogate.export.c.source import source_and_header
from surrogate.export.interpreter import evaluate
from surrogate.export.onnx.model import onnx_model
from surrogate.export.program import Program, traced
from surrogate.export.variables import Variable

RNG = np.random.default_rng(0)
X, MATRIX, STACK = RNG.normal(size=(12, 4)), RNG.normal(size=(4, 4)), RNG.normal(size=(2, 3, 2))


def through_a_view(x):
    y = x.copy()
    view = y.reshape(2, 2).T
    view[0] *= 3
    np.exp(view[1], out=view[1])
    return y


UNARY = "negative absolute floor ceil exp sin cos tan tanh square reciprocal sign expm1 arcsinh"
BINARY = "add subtract multiply divide maximum minimum remainder hypot logaddexp vecdot"
TESTS = "less less_equal equal not_equal greater greater_equal"
REDUCTIONS = "sum prod max min mean var std ptp argmax argmin"
CASES = [
    *(getattr(np, name) for name in f"{UNARY} positive isfinite isnan logical_not".split()),
    *(lambda x, f=f: f(abs(x) + 0.1) for f in (np.sqrt, np.log, np.log10, np.log1p)),
    *(lambda x, f=f: 1e9 * f(1e-9 * x) for f in (np.log1p, np.expm1, np.arcsinh)),
    *(lambda x, n=n: getattr(np, n)(x, x[:, ::-1] + 0.3) for n in f"{BINARY} {TESTS}".split()),
    *(lambda x, n=n: getattr(np, n)(np.outer(x, x @ MATRIX), axis=1) for n in REDUCTIONS.split()),
    expit,
    lambda x: np.log(expit(x - 50)),
    lambda x: np.isnan(np.maximum(x, np.sqrt(x))) + 2.0 * np.isnan(np.minimum(x, np.sqrt(x))),
    lambda x: np.clip(np.atleast_2d(x[0]), a_min=0, a_max=1) + x.std(axis=1, keepdims=True),
    lambda x: np.outer(x, np.tile(x, 9)[0, 1:]) @ np.linspace(1, 2, 35),
    through_a_view,
    lambda x: np.tile(x, 7).max(initial=0.5) + np.multiply.reduce(np.repeat(x, 3) / 2),
    lambda x: x**3 + x**0 + abs(x) ** 1.5 + 2**x + x ** np.arange(4),
    lambda x: ~(x > 0) & (x < -1) | (x > 1).any() | (x > -2).all(axis=1, keepdims=True),
    lambda x: np.where(x[0, 1] > 0, np.sqrt(x[:, 1]), x.clip(-1, 0.5).dot(MATRIX)),
    lambda x: STACK @ x.reshape(2, 2) + STACK @ x.reshape(2, 2, 1),
    lambda x: np.einsum("ni,ji,nj->nj", x, MATRIX, x) + np.linalg.norm(x, axis=1),
    lambda x: np.diff(np.pad(x, [(0, 0), (1, 2)], "reflect")),
    lambda x: np.tensordot(x[:, :2], STACK, 1),
    lambda x: np.linalg.solve(MATRIX + np.outer(x, x) + 6 * np.eye(4)[::-1], x[0]),
    lambda x: np.column_stack([np.ones(len(x)), x[:, [3, 0]], np.zeros_like(x)]) @ np.arange(7.0),
    lambda x: np.zeros((1, 0), like=x).sum() + np.full(2, 0.1, like=x),
    lambda x: 1e9 * (x[0, 0] * (1 + 1e-9) - x[0, 0]),  # these three, onnxruntime would round
    lambda x: 1e60 * (1e-60 * x + 1e-60),
    lambda x: 0.1 * (x @ MATRIX) / 0.7,
]


def side_by_side(functions):
    return lambda x: np.concatenate([1.0 * np.ravel(function(x)) for function in functions])


def check_back_ends(function, folder, compiled, run_onnx):
    def plain(rows):
        with np.errstate(invalid="ignore"):
            return np.array([np.ravel(function(row[None])) for row in rows])

    predict, y = traced(function, 4), plain(X)
    functions = {"predict": predict, "outside": traced(lambda x: x[0, 0], 4)}
    variables = (Variable("x"),) * 4, (Variable("y", y.shape[1:]),)
    program = Program("", *variables, functions, lambda: 0.0)
    for name, text in zip(("f.c", "f.h"), source_and_header(program, "f", "f.h"), strict=True):
        (folder / name).write_text(text)
    (folder / "f.onnx").write_bytes(onnx_model(program, "f"))
    code = compiled(folder / "f.c")
    for found in (
        evaluate(predict, X),
        code.predict(X, y.shape[1]),
        run_onnx(folder / "f.onnx", x=X),
    ):
        np.testing.assert_allclose(found, y, rtol=1e-11, atol=1e-12)
    slopes, weights = code.gradient(X, y.shape[1]), np.cos(np.arange(y.size)).reshape(y.shape)
    in_reverse = evaluate(adjoint(predict), X, weights)
    np.testing.assert_allclose(in_reverse, np.einsum("ni,nij->nj", weights, slopes), 1e-9, 1e-6)
    return slopes, plain


def test_every_operation_in_every_back_end(tmp_path, compiled, run_onnx):
    slopes, plain = check_back_ends(side_by_side(CASES), tmp_path, compiled, run_onnx)
    differences = np.stack([plain(X + h) - plain(X - h) for h in 1e-6 * np.eye(4)], axis=2) / 2e-6
    exact = np.arange(slopes.shape[1]) != slopes.shape[1] - 9  # its differences are rounding
    np.testing.assert_allclose(slopes[:, exact], differences[:, exact], rtol=1e-4, atol=1e-5)


def test_the_manual_lists_the_vocabulary(request):
    text = (request.config.rootpath / "docs" / "plugins.md").read_text(encoding="utf-8")
    operators = {"invert", "bitwise_and", "bitwise_or"}
    names = {*graph.ELEMENTWISE, *composites.UFUNCS, *composites.FUNCTIONS} - operators
    assert [name for name in names if f"{name}`" not in text] == []


STEPS = [
    lambda a, b: np.tanh(a * b),
    lambda a, b: a[:, [2, 0, 3, 3]] + b.sum(),
    lambda a, b: np.sin(a @ MATRIX) - b,
    lambda a, b: np.hstack([a[:, 1:], b[:, :1]]),
    lambda a, b: np.where(a[0, 1] > 0.05, a, b),
    lambda a, b: np.where(b.sum() < 0.05, np.cos(a), b / 2),
    lambda a, b: (a.reshape(2, 2) @ b.reshape(2, 2).T / 3).reshape(1, 4),
]
NUMBERS = st.integers(0, 99)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from(STEPS), NUMBERS, NUMBERS), min_size=6, max_size=25))
def test_any_graph_with_shared_nodes_and_branches(tmp_path_factory, compiled, run_onnx, steps):
    def function(x):
        values = [x]
        for step, first, second in steps:
            values.append(step(*(values[-1 - n % 4 % len(values)] for n in (first, second))))
        return values[-1] + values[-2]

    slopes, plain = check_back_ends(function, tmp_path_factory.mktemp("f"), compiled, run_onnx)
    h = 1e-6 * MATRIX[0]
    np.testing.assert_allclose(slopes @ h, (plain(X + h) - plain(X - h)) / 2, 1e-4, 1e-11)


def test_c_computes_only_the_side_that_is_chosen_and_in_the_same_memory():
    def tree(x, depth):
        if not depth:
            return np.exp(x @ RNG.normal(size=(4, 100))).sum()
        return np.where(x[0, depth] > 0, tree(x, depth - 1), tree(x, depth - 1))

    schedule = Schedule.of(function := traced(lambda x: tree(x, 3), 4))
    tested = [len(own) for node, own in schedule.conditions.items() if node.size == 100]
    assert tested == [3] * 8 and schedule.workspace < 220
    backwards = Schedule.of(adjoint(function)).conditions
    assert min(len(own) for node, own in backwards.items() if node.size == 100) == 3


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x.max() > 0 else -x, "branches on the values"),
        (lambda x: x[x > 0], "as a plain array, or as an index"),
        (lambda x: np.asarray(x), "as a plain array"),
        (lambda x: np.add(x, 1, out=np.zeros((1, 4))), "like=x"),
        (lambda x: np.sort(x), "np.sort is not in the vocabulary"),
        (lambda x: np.arctan(x), "arctan is not in the vocabulary"),
        (lambda x: x.astype(np.float32), "only doubles"),
        (lambda x: x * 1j, "complex"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, cause):
    with pytest.raises(NotExportable, match=cause):
        traced(function, 4)

"""Exported `Dynamics` against its `predict`."""

import ctypes
import functools

import attrs
import fmpy
import numpy as np
import pytest
from fmpy.validation import validate_fmu
from scipy.integrate import odeint

from surrogate import Dynamics

pytestmark = pytest.mark.filterwarnings("ignore::surrogate.SurrogateWarning")
RNG = np.random.default_rng(0)
TIMES = np.linspace(0, 3, 31)
X, STARTS = 1 + RNG.random((8, 1)), RNG.normal(size=(8, 2))
U = np.sin(np.outer(1 + 2 * RNG.random(8), TIMES))


def solve(rates):
    def run(k, u, start):
        return odeint(lambda y, t: rates(y, k, np.interp(t, TIMES, u)), start, TIMES, rtol=1e-5)

    return np.array([run(*each) for each in zip(X[:, 0], U, STARTS, strict=True)])


@pytest.fixture(params=["quadratic", "vibration", "free"])
def case(request):
    return fitted(request.param)


@functools.cache
def fitted(kind):
    """A model, the inputs and signals of one run, and how that starts."""
    if kind == "quadratic":
        Y = solve(lambda y, k, u: [u - k * y[0], 0.3 * y[0] ** 2 - y[1]])
        model = Dynamics(rank=2, order=1, quadratic=True).fit(X, Y, TIMES, U)
        return model, X[:1], U[0], {"initial": STARTS[1]}
    if kind == "vibration":
        Y = solve(lambda y, k, u: [y[1], u - 4 * k * y[0] - 0.2 * y[1]])[..., :1]
        model = Dynamics(order=2, quadratic=False).fit(
            X, Y * [1, 2] + U[..., None] * [0, 1], TIMES, U
        )
        return model, X[:1], U[0], {"initial": np.array([0.5, 1]), "velocity": np.array([1.0, 3])}
    Y = np.exp(-np.outer(TIMES, [1, 2]))[None]
    return Dynamics(order=1, quadratic=False).fit(None, Y, TIMES), None, None, {}


def test_c_takes_steps_of_any_length(case, tmp_path, compiled):
    model, x, u, start = case
    written = model.export(tmp_path / "motion.c")
    code = compiled(written.files[0])
    assert written.deviation < 1e-11

    def run(times):
        signals = None if u is None else np.interp(times, TIMES, u)
        at = [None] * len(times) if u is None else signals[:, None]
        memory, y = np.zeros(100), np.empty((len(times), 2))
        code.call("start", memory, x, at[0], start.get("initial"), start.get("velocity"))
        for h, now, outputs in zip(np.diff(times, prepend=0), at, y, strict=True):
            code.call("step", memory, ctypes.c_double(h), now)
            code.call("outputs", memory, outputs)
        return np.abs(y - model.predict(x, times, signals, **start)[0]).max(axis=1)

    assert run(TIMES).max() < 1e-10 and run(TIMES[::3]).max() < 1e-10
    errors = run(np.linspace(0, 3, 121))  # exact at the equations' own steps, and close between
    assert errors[::4].max() < 1e-10 and errors.max() < 0.02
    if start:  # which predict would ask for
        code.call("start", memory := np.zeros(100), x, u, None, None)
        code.call("outputs", memory, y := np.zeros(2))
        assert np.isnan(y).all()


def test_a_signal_that_was_constant_must_stay_so(tmp_path, compiled):
    model = Dynamics(order=1, quadratic=False)
    model.fit(None, np.exp(-np.outer(TIMES, [1, 2]))[None], TIMES, np.full((1, len(TIMES)), 2.0))
    code = compiled(model.export(tmp_path / "smooth.c").files[0])  # a name like one in the code
    code.call("start", memory := np.zeros(100), None, np.array([2.0]), None, None)
    for signal, y in zip((2.0, 2.1), outputs := np.zeros((2, 2)), strict=True):
        code.call("step", memory, ctypes.c_double(0.1), np.array([signal]))
        code.call("outputs", memory, y)
    np.testing.assert_allclose(outputs, [np.exp([-0.1, -0.2]), [np.nan] * 2], rtol=1e-3)


def test_smooth_signals(tmp_path, compiled, run_onnx):
    Y = solve(lambda y, k, u: [u - k * y[0], y[0] - y[1]])
    u, times = np.stack([U, U**2], axis=2), TIMES[:8]
    model = Dynamics(rank=2, order=1, quadratic=False).fit(X, Y, TIMES, u)
    equations = attrs.evolve(model.fitted_.equations, substeps=3, smooth_signals=True)
    model.fitted_ = attrs.evolve(model.fitted_, equations=equations)
    path = tmp_path / "motion.onnx"
    assert model.export(path).deviation < 1e-11
    code, memory, y = compiled(model.export(tmp_path / "m.c").files[0]), np.zeros(100), np.zeros(2)
    code.call("start", memory, X[0], u[0, 0], STARTS[0], None)
    for count in range(2, len(times) + 1):
        given = {"times": times[:count], "signals": u[:2, :count], "initial": STARTS[:2]}
        expected = model.predict(X[:2], **given)
        np.testing.assert_allclose(run_onnx(path, x=X[:2], **given), expected, atol=1e-10)
        code.call("step", memory, ctypes.c_double(0.1), u[0, count - 1])
        code.call("outputs", memory, y)
        np.testing.assert_allclose(y, expected[0, -1], atol=1e-10)


def test_onnx_rolls_out_whole_runs(case, tmp_path, run_onnx):
    model, x, u, start = case
    model.export(path := tmp_path / "motion.onnx")
    inputs = (
        {"x": np.vstack([x, x + 0.1]), "signals": np.stack([u, -u])[..., None]} if start else {}
    )
    given = inputs | {key: np.stack([value, value]) for key, value in start.items()}
    expected = model.predict(inputs.get("x"), TIMES, inputs.get("signals"), **start)
    np.testing.assert_allclose(run_onnx(path, times=TIMES, **given), expected, atol=1e-10)
    assert np.isnan(run_onnx(path, times=2 * TIMES, **given)[:, 1:]).all()


@pytest.mark.parametrize(("kind", "fmi"), [("vibration", 3), ("vibration", 2), ("free", 3)])
def test_an_fmu_steps_in_time(kind, fmi, tmp_path):
    model, x, u, start = fitted(kind)
    model.export(path := str(tmp_path / "motion.fmu"), fmi=fmi)
    assert validate_fmu(path) == []
    values = {key: list(value) for key, value in start.items()}
    if fmi == 2:
        values = {f"{key}[{n}]": v for key in values for n, v in enumerate(values[key], 1)}
    held = None if u is None else np.full(len(TIMES), 0.5)
    result = fmpy.simulate_fmu(
        path, start_values=values | ({"x1": x.item(), "u": 0.5} if start else {})
    )
    found = np.column_stack([result[name] for name in result.dtype.names[1:]])
    np.testing.assert_allclose(found, model.predict(x, TIMES, held, **start)[0], atol=1e-10)


def test_an_fmu_ends_a_step_with_the_signals_that_are_set_after_it(tmp_path):
    model, x, u, start = fitted("quadratic")
    model.export(path := str(tmp_path / "motion.fmu"))
    description = fmpy.read_model_description(path)
    unit = fmpy.instantiate_fmu(fmpy.extract(path, tmp_path / "files"), description)
    outputs = [each.variable.valueReference for each in description.outputs]
    np.testing.assert_allclose(unit.getReal(outputs), model.fitted_.centre)  # a start that it knows
    unit.setReal(range(4), [x.item(), 0, *start["initial"]])
    found = []
    for number, time in enumerate(TIMES):
        unit.getReal(outputs)  # with the old signals, which leaves no trace
        unit.setReal([1], [u[number]])
        found.append(unit.getReal(outputs))
        unit.doStep(time, 0.1)
    unit.freeInstance()
    np.testing.assert_allclose(found, model.predict(x, TIMES, u, **start)[0], atol=1e-10)

import attrs
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import surrogate
from surrogate import Dynamics, FileFormatError, SurrogateWarning
from surrogate.cli import main
from surrogate.reduction.dynamics.basis import decompose
from surrogate.reduction.dynamics.equations import Equations, Operators
from surrogate.reduction.dynamics.inference import Run
from surrogate.reduction.dynamics.polynomials import Polynomials
from surrogate.reduction.dynamics.signals import divide
from surrogate.reduction.dynamics.stability import growth

pytestmark = pytest.mark.filterwarnings("error")

SIZE = 12
NODES = np.arange(1, SIZE + 1) / (SIZE + 1)
LAPLACE = (np.eye(SIZE, k=1) + np.eye(SIZE, k=-1) - 2 * np.eye(SIZE)) / NODES[0] ** 2
SPOT = np.exp(-(((NODES - 0.3) / 0.15) ** 2))
TIMES, LONGER = np.linspace(0, 1, 41), np.linspace(0, 2, 81)
X = np.linspace(0.05, 0.2, 6)[:, None]


def waves(times, count=6):
    rates = np.random.default_rng(0).uniform(1, 15, (count, 3, 1))
    return 1 + np.sin(rates * np.asarray(times)[..., None, :] + rates).mean(axis=1)


def pulse(times):
    return 2 * np.exp(-(((times - 0.6) / 0.15) ** 2))


def march(A, b, times, signal, theta=1.0, start=0.0):
    """The θ-method for y' = A y + b u."""
    states, identity = [start + np.zeros(len(b))], np.eye(len(b))
    for h, before, after in zip(np.diff(times), signal[:-1], signal[1:], strict=True):
        known = states[-1] + h * ((1 - theta) * (A @ states[-1] + b * before) + theta * b * after)
        states.append(np.linalg.solve(identity - theta * h * A, known))
    return np.array(states)


def rod(kappa, times, signal, **options):
    return march(kappa * LAPLACE, SPOT, times, signal, **options)


def rods(kappas=X[:, 0], **options):
    each = zip(kappas, waves(TIMES, len(kappas)), strict=True)
    return np.array([rod(kappa, TIMES, signal, **options) for kappa, signal in each])


def string(tension, times, signal, start=0.0):
    """Undamped, by Newmark's method: the displacements, then the velocities."""
    A = np.block([[0 * LAPLACE, np.eye(SIZE)], [tension * LAPLACE, 0 * LAPLACE]])
    return march(A, np.append(0 * SPOT, SPOT), times, signal, 0.5, start)


def error(predicted, true):
    return np.linalg.norm(predicted - true) / np.linalg.norm(true)


@pytest.fixture(scope="module")
def heat():
    return Dynamics().fit(X, rods(), TIMES, signals=waves(TIMES))


@pytest.fixture(scope="module")
def vibration():
    Y = [string(10 * x, TIMES, u)[:, :SIZE] for x, u in zip(X[:, 0], waves(TIMES), strict=True)]
    return Dynamics().fit(10 * X, Y, TIMES, signals=waves(TIMES))


def test_linear_heat_flow_follows_a_new_pulse_for_longer(heat):
    predicted = heat.predict([[0.13]], LONGER, signals=pulse(LONGER))
    assert predicted.shape == (1, 81, SIZE)
    assert error(predicted[0], rod(0.13, LONGER, pulse(LONGER))) < 1e-7
    assert heat.rmse_.shape == (SIZE,) and heat.rmse_.max() < 1e-8
    assert "Linear equations of first order" in heat.summary()


def test_other_times_are_read_off_the_steps_of_the_fit(heat):
    whole = heat.predict([[0.1]], TIMES, TIMES)[0]
    assert np.allclose(heat.predict([[0.1]], TIMES[::8], TIMES[::8])[0], whole[::8], atol=1e-12)
    fine = np.linspace(0, 1, 121)
    assert np.allclose(heat.predict([[0.1]], fine, fine)[0, ::3], whole, atol=1e-12)
    assert np.allclose(heat.predict([[0.1]], [0.0], [0.0]), 0, atol=1e-9)
    with pytest.warns(SurrogateWarning, match="changes faster"):
        heat.predict([[0.1]], fine, np.arange(121) == 50)


def test_a_prediction_can_be_continued_and_batched(heat):
    signals = np.array([pulse(LONGER), np.ones(81)])
    whole = heat.predict([[0.1]], LONGER, signals)
    rest = heat.predict([[0.1]], LONGER[30:], signals[:, 30:], initial=whole[:, 30])
    assert np.allclose(rest, whole[:, 30:], atol=1e-10)
    long, short = heat.predict([[0.1]], [LONGER, TIMES], [signals[0], signals[1, :41]])
    assert np.allclose(long, whole[0], atol=1e-12) and np.allclose(short, whole[1, :41], atol=1e-12)


def test_a_vibration_is_learned_from_displacements_and_keeps_its_energy(vibration):
    assert "second order" in vibration.summary()
    times = np.linspace(0, 10, 401)
    true = string(1.3, times, pulse(times))[:, :SIZE]
    predicted = vibration.predict([[1.3]], times, pulse(times))[0]
    assert error(predicted, true) < 1e-5
    middle, speed = (predicted[1:] + predicted[:-1]) / 2, np.diff(predicted, axis=0) / times[1]
    energy = np.sum(speed**2 - 1.3 * middle @ LAPLACE * middle, axis=1)[80:]
    assert np.ptp(energy) < 1e-4 * energy[0]


def test_a_vibration_takes_an_initial_velocity(vibration):
    true = string(1.3, LONGER, np.ones(81))[20:]
    start = {"initial": true[0, :SIZE], "velocity": true[0, SIZE:]}
    predicted = vibration.predict([[1.3]], LONGER[20:], np.ones(61), **start)
    assert error(predicted[0], true[:, :SIZE]) < 1e-3


def test_uneven_steps_may_differ_between_runs():
    rng = np.random.default_rng(1)
    times = [np.append(0, np.cumsum(rng.uniform(0.005, 0.05, 30 + n))) for n in range(7)]
    signals = [waves(t, n + 1)[n] for n, t in enumerate(times)]
    Y = [rod(*run, theta=0.5) for run in zip(X[:, 0], times, signals, strict=False)]
    model = Dynamics().fit(X, Y, times[:6], signals[:6])
    for t in times[6], LONGER:
        assert (
            error(model.predict([[0.1]], t, pulse(t))[0], rod(0.1, t, pulse(t), theta=0.5)) < 1e-6
        )


@pytest.mark.parametrize("order", [1, 2])
def test_the_step_is_of_second_order(order):
    rng = np.random.default_rng(0)
    linear, G = rng.normal(size=(2, 2 * order + 3)) / 2, rng.normal(size=(2, 1))
    H = rng.normal(size=(3, 2, 3)) / 8
    H, linear[:, -1] = H + H.T, 0
    constant = Polynomials((), np.zeros((0, 2)), np.zeros((1, 0), int))
    T = np.array([[-1.0, 0], [0.5, 0]]).reshape(1, 1, 1, 2, 2)  # in the first coordinate
    equations = Equations(constant, order, 0.5, linear[None], None, G[None], H[None], cubic=T)

    def slope(t, state):
        z, direct = state[:2], G[:, 0] * np.cos(t)
        w, speed = np.append(z, np.sin(t)), state[2:] + direct[: len(state) - 2]
        force = linear @ [*z, *speed, 1, w[2], 0] + np.einsum("i,irj,j->r", w, H, w)
        force += T[0, 0, 0, :, 0] * z[0] ** 3
        return force + direct if order == 1 else np.append(speed, force)

    start = np.full(2 * order, 0.3)
    exact = solve_ivp(slope, (0, 1), start, rtol=1e-11, atol=1e-13).y[:2, -1]

    def miss(steps):
        times = np.linspace(0, 1, steps + 1)[None] ** 1.5
        operators = equations.at(np.zeros((1, 0)))
        z = operators.roll_out(start[None], np.sin(times)[..., None], np.diff(times))
        return np.linalg.norm(z[0, -1] - exact)

    assert np.log2(miss(20) / miss(40)) == pytest.approx(2, abs=0.1)


def test_an_exact_solver_with_smooth_signals_is_followed_in_substeps():
    def exact(kappa, signal):
        def slope(t, y):
            return kappa * LAPLACE @ y + SPOT * signal(t)

        return solve_ivp(slope, (0, 1), 0 * SPOT, t_eval=TIMES, rtol=1e-7, atol=1e-9).y.T

    signals = [lambda t, rate=rate: np.cos(rate * t + rate) for rate in (9, 3, 12, 5, 14, 7)]
    Y = list(map(exact, X[:, 0], signals))
    model = Dynamics(order=1, quadratic=False).fit(X, Y, TIMES, [u(TIMES) for u in signals])
    assert "parts" in model.summary() and "smooth" in model.summary()
    predicted = model.predict([[0.13]], [TIMES, LONGER], [pulse(TIMES), pulse(LONGER)])[0]
    true, trapezoidal = exact(0.13, pulse), rod(0.13, TIMES, pulse(TIMES), theta=0.5)
    assert error(predicted, true) < error(trapezoidal, true) / 5
    assert np.allclose(model.predict([[0.13]], TIMES, pulse(TIMES))[0], predicted, 0, 1e-12)


def test_smooth_signals_follow_a_parabola_but_do_not_ring_at_jumps_or_kinks():
    times = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 12))
    fine = np.interp(np.arange(34) / 3, np.arange(12), times)
    signals = np.column_stack([times**2, times > 6, np.maximum(times - times[5], 0)])
    curves = divide(signals, np.diff(times), 3, smooth=True)
    assert np.allclose(curves[:, 0], fine**2)
    assert np.allclose(curves[:, 1:], divide(signals, np.diff(times), 3, smooth=False)[:, 1:])


@pytest.mark.parametrize("quadratic", [None, np.zeros((1, 1, 1, 1))])
def test_equations_that_blow_up_only_at_a_corner_count_as_unstable(quadratic):
    plane = Polynomials(("{}", "{}"), np.array([[1.0, 2], [1, 2]]), np.eye(3, 2, -1, int))
    z, steps = np.ones((21, 1)), np.full(20, 0.5)
    runs = [Run(np.full(2, x), z, z[:, :0], steps) for x in (0.0, 1.0)]  # on the diagonal
    for slope, expected in (0.3, True), (0.8, False):
        linear = np.array([[[-1, 0]], [[slope, 0]], [[-slope, 0]]])
        equations = Equations(plane, 1, 0.5, linear, None, np.zeros((3, 1, 0)), quadratic)
        assert (growth(equations, runs, limit=3) == 1) == expected


def test_the_error_falls_with_the_rank():
    true, errors = rod(0.13, TIMES, pulse(TIMES)), []
    for rank in 3, 6, 9:
        model = Dynamics(rank=rank, quadratic=False, order=1).fit(X, rods(), TIMES, waves(TIMES))
        errors.append(error(model.predict([[0.13]], TIMES, pulse(TIMES))[0], true))
        assert f"on {rank} modes" in model.summary()
    assert errors[2] < errors[1] / 10 < errors[0] / 100


def test_a_quadratic_term_is_found_in_outputs_of_unlike_units():
    def populations(rate, start):
        def slope(_, y):
            return [y[0] * (rate - y[1]), y[1] * (y[0] - 1)]

        solution = solve_ivp(slope, (0, 3), start, t_eval=3 * TIMES, rtol=1e-9, atol=1e-9)
        return solution.y.T * [1e6, 1e-3]

    starts = np.random.default_rng(0).uniform(0.5, 2, (6, 2))
    Y = [populations(10 * x, start) for x, start in zip(X[:, 0], starts, strict=True)]
    model, true = Dynamics().fit(10 * X, Y, 3 * TIMES), populations(1.2, [1.5, 0.8])
    assert "Quadratic" in model.summary() and "predict needs initial" in model.summary()
    assert np.allclose(model.predict([[1.2]], 3 * TIMES, initial=true[0])[0], true, 3e-3, 0)
    with pytest.raises(ValueError, match="Give initial="):
        model.predict([[1.2]], TIMES)


def test_a_cubic_term_is_found_saved_and_exported(tmp_path):
    def react(signal):  # by forward Euler
        states = [np.zeros(3)]
        for value in signal[:-1]:
            y = states[-1]
            states.append(y + (np.roll(y, 1) - 2 * y**3 - y.prod() + [value, 0, 0]) / 10)
        return np.array(states)

    model = Dynamics(order=1).fit(None, list(map(react, 2 * waves(TIMES))), TIMES, 2 * waves(TIMES))
    model.save(tmp_path / "cubic.h5")
    predicted = surrogate.load(tmp_path / "cubic.h5").predict(None, LONGER, pulse(LONGER))
    assert "Cubic" in model.summary() and error(predicted[0], react(pulse(LONGER))) < 1e-4
    assert model.export(tmp_path / "cubic.c").deviation < 1e-10


def test_extrapolated_runs_do_not_inflate_the_stated_error():
    def runs(x):  # no polynomial gives this conductivity
        return rods(0.05 + 0.1 * x[:, 0] ** 2 / (0.3 + x[:, 0] ** 2))

    inputs, new = np.linspace(0, 1, 12)[:, None], np.linspace(0.02, 0.98, 12)[:, None]
    model = Dynamics(rank=12, order=1, quadratic=False)
    model.fit(inputs, runs(inputs), TIMES, waves(TIMES, 12))
    missed = model.predict(new, TIMES, waves(TIMES, 12)) - runs(new)
    assert 0.5 < np.sqrt(np.mean(model.rmse_**2) / np.mean(missed**2)) < 3


@pytest.mark.parametrize(
    ("name", "given"), [("1/x1", np.reciprocal), ("10^x1", np.log10), ("exp(x1)", np.log)]
)
def test_an_input_may_enter_through_a_map(name, given):
    model = Dynamics(order=1, quadratic=False).fit(given(X), rods(), TIMES, waves(TIMES))
    predicted = model.predict(given([[0.13]]), TIMES, pulse(TIMES))[0]
    assert name in model.summary() and error(predicted, rod(0.13, TIMES, pulse(TIMES))) < 1e-6


def test_named_inputs_categories_and_shaped_states():
    table = pd.DataFrame({"kappa": np.linspace(0.05, 0.2, 8), "coat": ["no", "yes"] * 4})
    Y = rods(table.kappa + 0.1 * (table.coat == "yes")).reshape(8, 41, 4, 3)
    model = Dynamics().fit(table, Y, TIMES, waves(TIMES, 8))
    predicted = model.predict({"coat": ["yes"], "kappa": [0.1]}, TIMES, pulse(TIMES))
    assert model.rmse_.shape == (4, 3)
    assert error(predicted[0], rod(0.2, TIMES, pulse(TIMES)).reshape(41, 4, 3)) < 1e-6


def test_one_run_with_no_inputs_says_what_its_error_is_worth():
    model = Dynamics().fit(None, [rod(0.1, LONGER, waves(LONGER)[0])], LONGER, waves(LONGER)[0])
    predicted = model.predict(None, TIMES, pulse(TIMES))
    assert error(predicted[0], rod(0.1, TIMES, pulse(TIMES))) < 1e-5
    assert "only stretches" in model.summary()


def test_with_no_signals_the_start_follows_the_inputs():
    def cooling(kappa, heat):
        return np.array([expm(t * kappa * LAPLACE) @ (heat * SPOT + NODES) for t in TIMES])

    inputs = np.random.default_rng(0).uniform([0.05, 0], [0.1, 2], (10, 2))
    model = Dynamics().fit(inputs, [cooling(*x) for x in inputs], TIMES)
    assert error(model.predict([[0.08, 1]], TIMES)[0], cooling(0.08, 1)) < 1e-3


def test_a_start_from_the_steady_state_follows_the_signal():
    steady = np.linalg.solve(-0.1 * LAPLACE, SPOT)
    Y = [rod(0.1, TIMES, u, start=u[0] * steady) for u in waves(TIMES)]
    model = Dynamics().fit(None, Y, TIMES, waves(TIMES))
    assert np.allclose(model.predict(None, TIMES, 1.2), 1.2 * steady, atol=1e-7)


def test_noise_is_averaged_out_and_counted_in_the_stated_error():
    Y = rods()
    noise = 0.03 * Y.std()
    model = Dynamics().fit(X, np.random.default_rng(0).normal(Y, noise), TIMES, waves(TIMES))
    missed = model.predict([[0.13]], TIMES, pulse(TIMES))[0] - rod(0.13, TIMES, pulse(TIMES))
    assert np.sqrt(np.mean(missed**2)) < noise
    assert noise < np.sqrt(np.mean(model.rmse_**2)) < 1.5 * noise


def test_a_hidden_signal_is_not_passed_off_as_learned():
    with pytest.warns(SurrogateWarning, match="miss held-out runs"):
        Dynamics(order=1, quadratic=False).fit(None, rods([0.1] * 6) - rods([0.1] * 6)[::-1], TIMES)


def test_wide_states_are_compressed_down_to_rounding():
    rng = np.random.default_rng(0)
    states = (rng.normal(size=(3, 20, 11)) * 10.0 ** -np.arange(11)) @ rng.normal(size=(11, 900))
    centre, scale, modes, coordinates = decompose(list(states), rng)
    assert np.allclose(modes @ modes.T, np.eye(11))
    assert np.allclose(centre + scale * (coordinates @ modes), states, rtol=0, atol=1e-12)


def test_divergence_is_never_silent():
    starts = np.linspace(0.1, 0.5, 5)[:, None]
    model = Dynamics().fit(None, starts / (1 - starts * TIMES), TIMES)  # y' = y²
    assert np.allclose(model.predict(None, TIMES, initial=0.4), 0.4 / (1 - 0.4 * TIMES))
    with pytest.warns(SurrogateWarning, match="may be diverging"):
        model.predict(None, 2.3 * TIMES, initial=0.4)
    for start in np.linspace(0.4, 0.41, 7):  # wherever the steps fall about the pole
        with pytest.raises(ValueError, match=r"diverged at time 2\.[345]"):
            model.predict(None, 4 * TIMES, initial=start)


def test_a_fit_fails_if_every_model_diverges(monkeypatch):
    monkeypatch.setattr(Operators, "_repeat_affine_step", lambda _, z, *rest: z.fill(np.inf))
    with pytest.raises(ValueError, match="Every model that was tried diverged"):
        Dynamics(order=1, quadratic=False).fit(X, rods(), TIMES, waves(TIMES))


def test_a_model_that_diverges_on_held_out_runs_is_not_returned():
    rates = np.array([[0.0], [1e-3], [2e-3], [1.0]])
    Y = np.exp(np.array([[-3.0], [-2], [-1], [-1]]) * TIMES)
    with pytest.warns(SurrogateWarning, match="miss held-out"):
        model = Dynamics(order=1).fit(rates, Y, TIMES)
    assert model.rmse_ < 1 and np.abs(model.predict(rates, LONGER)).max() < 1.1


def test_a_linear_model_takes_a_far_stronger_signal(heat):
    predicted = heat.predict([[0.1]], TIMES, 1e4 * pulse(TIMES))[0]
    assert error(predicted, rod(0.1, TIMES, 1e4 * pulse(TIMES))) < 1e-6


def test_it_is_saved_shown_and_refused_by_other_commands(heat, tmp_path):
    heat.save(path := tmp_path / "rod.h5")
    loaded, arguments = surrogate.load(path), ([[0.1]], TIMES, pulse(TIMES))
    assert np.array_equal(loaded.predict(*arguments), heat.predict(*arguments))
    assert loaded.summary() == heat.summary()
    shown = CliRunner().invoke(main, ["show", str(path)]).output
    assert "x1: 0.05 to 0.2" in shown and heat.summary().splitlines()[-1] in shown
    refused = CliRunner().invoke(main, ["serve", str(path)])
    assert refused.exit_code == 1 and "a dynamics model" in refused.output
    loaded.fitted_ = attrs.evolve(loaded.fitted_, modes=loaded.fitted_.modes[1:])
    loaded.save(path)
    with pytest.raises(FileFormatError, match="damaged"):
        surrogate.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": X[:5]}, "X has 5 rows, but Y has 6 runs"),
        ({"Y": rods().swapaxes(1, 2)}, "12 states in Y, but 41 times"),
        ({"Y": np.where(TIMES[:, None] == 0.5, np.nan, rods())}, "run 0, at time number 20"),
        ({"Y": 1j * rods()}, "complex"),
        ({"Y": 0 * rods() + 0.1}, "nothing to learn"),
        ({"Y": 0 * rods() + X[..., None]}, "No run changes"),
        ({"Y": [*rods()[:5], rods()[5, :, 1:]]}, "one mesh"),
        ({"times": TIMES.round(1)}, "must rise"),
        ({"signals": waves(TIMES)[:4]}, "signals for 4 runs"),
        ({"signals": waves(LONGER)}, "41 times"),
        ({"signals": waves(TIMES).T}, "first axis"),
    ],
)
def test_mistakes_in_a_fit_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        Dynamics().fit(**{"X": X, "Y": rods(), "times": TIMES, "signals": waves(TIMES)} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": None}, "the inputs x1"),
        ({"signals": None}, "fitted with 1"),
        ({"times": TIMES + 1}, "begin at 1"),
        ({"times": 1e9 * TIMES}, "unit"),
        ({"initial": np.zeros(5)}, r"shape \(12,\)"),
        ({"velocity": 0}, "first order"),
    ],
)
def test_mistakes_in_a_prediction_are_named(heat, change, message):
    with pytest.raises(ValueError, match=message):
        heat.predict(**{"X": [[0.1]], "times": TIMES, "signals": pulse(TIMES)} | change)


def test_what_the_runs_did_not_show_is_named():
    signals = np.stack([waves(TIMES), np.ones((6, 41))], axis=2)
    model = Dynamics().fit(X, np.pad(rods(), [(0, 0), (0, 0), (0, 1)]), TIMES, signals)
    with pytest.raises(ValueError, match="Signal 1 was 1 throughout"):
        model.predict([[0.1]], TIMES, 2 * signals[0])
    with pytest.warns(SurrogateWarning, match="far outside"):
        model.predict([[0.3]], TIMES, signals[0])
    with pytest.warns(SurrogateWarning, match="outside the basis"):
        model.predict([[0.1]], TIMES, signals[0], initial=np.eye(13)[-1])


def test_inputs_and_signals_that_moved_together_are_named():
    table = {"kappa": X[:, 0], "twice": 2 * X[:, 0], "fixed": np.ones(6)}
    signals = waves(TIMES)[..., None] * [1, -2]
    model = Dynamics(order=1, quadratic=False).fit(table, rods(), TIMES, signals)
    x = {"kappa": 0.1, "twice": 0.2, "fixed": 1}
    assert error(model.predict(x, TIMES, signals[0])[0], rod(0.1, TIMES, waves(TIMES)[0])) < 1e-6
    with pytest.raises(ValueError, match="Signals 0, 1 moved together"):
        model.predict(x, TIMES, signals[0] * [1, 0.5])
    for change, names in ({"twice": 0.3}, "kappa, twice"), ({"fixed": 1.01}, "fixed"):
        with pytest.warns(SurrogateWarning, match=f"did not vary {names} independently"):
            model.predict(x | change, TIMES, signals[0])


def test_columns_of_states_and_signals_go_by_name():
    Y = [pd.DataFrame(y).add_prefix("T") for y in rods()]
    signals = [pd.DataFrame({"power": u, "idle": u[::-1]}) for u in waves(TIMES)]
    Y[2], signals[3] = Y[2].iloc[:, ::-1], signals[3].iloc[:, ::-1]
    model = Dynamics(order=1, quadratic=False).fit(X, Y, TIMES, signals)
    predicted = model.predict([[0.1]], TIMES, pd.DataFrame({"idle": TIMES, "power": pulse(TIMES)}))
    assert error(predicted[0], rod(0.1, TIMES, pulse(TIMES))) < 1e-6

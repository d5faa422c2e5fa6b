"""python tests/benchmarks/decisions.py coverage|time|limits: figures of calibrate and optimize."""

import sys
import time
import warnings

import numpy as np
from scipy.optimize import differential_evolution
from scipy.special import exp1
from scipy.stats import qmc

from surrogate import Minimize, Surrogate, SurrogateWarning

T = np.linspace(0, 1, 50)


def resonance(u):
    """The gain of a driven oscillator, by its natural frequency, damping and stiffness."""
    frequency, damping, gain = (np.array([0.8, 0.15, 1]) + u * [0.4, 0.25, 1]).T[..., None]
    ratio = (0.2 + 1.8 * T) / frequency
    return gain / np.hypot(1 - ratio**2, 2 * damping * ratio)


def spill(u):
    """The concentration of a pollutant at one station, after two spills."""
    low, span = np.array([7, 0.02, 0.5, 0.5]), [6, 0.1, 1.5, 1]
    mass, diffusion, place, share = (low + u * span).T[..., None]
    t = 2 + 58 * T
    clouds = np.exp(-(2.5**2) / (4 * diffusion * t))
    clouds += share * np.exp(-((2.5 - place) ** 2) / (4 * diffusion * t))
    return mass * clouds / np.sqrt(4 * np.pi * diffusion * t)


def ringing(u):
    """A step response, by its level, decay, frequency, phase and drift."""
    low, span = np.array([0.8, 1, 8, -0.5, -0.3]), [0.4, 2, 4, 1, 0.6]
    level, decay, frequency, phase, drift = (low + u * span).T[..., None]
    return level * (1 - np.exp(-decay * T) * np.cos(frequency * T + phase)) + drift * T**2


def drawdown(u):
    """The head in a pumped well, by its transmissivity, storage, leakage and a wall's distance."""
    flow, storage, leak, wall = np.exp(np.log([1, 0.02, 0.01, 2]) + u * np.log([4, 8, 20, 3])).T
    t = np.geomspace(0.02, 20, 50)[:, None]
    wells = exp1(storage / (4 * flow * t)) + exp1(storage * wall**2 / (flow * t))
    return (wells / flow / (1 + leak * np.sqrt(t))).T


def tube(u):
    """A tapered cantilever, by its radius, wall, taper and ribs. Its stress has a kink."""
    radius, wall, taper, rib = (np.array([20, 1, 0.5, 0]) + u * [20, 3, 0.5, 10]).T
    inertia = np.pi * radius**3 * wall + wall * rib * (2 * radius + rib) ** 2 / 2
    local = 1 + 0.02 * radius / wall / (1 + 0.3 * rib)
    stress = 8e5 * (radius + rib) / inertia * local / (1 - np.maximum(0.7 - taper, 0))
    mass = 7.85e-3 * wall * (np.pi * radius * (1 + taper) + 2 * rib)
    return mass, stress / 250, 1.3e6 / inertia / taper**0.8 / 12


def girder(u):
    """A welded I-beam, by its depth, width, web and flange: its stress and lateral buckling."""
    h, b, web, flange = (np.array([200, 80, 4, 6]) + u * [400, 170, 8, 19]).T
    inertia = web * h**3 / 12 + b * flange * (h + flange) ** 2 / 2
    stress = np.hypot(1.5e8 * (h / 2 + flange) / inertia, 2.6e5 / (h * web))
    weak, torsion = flange * b**3 / 6, (2 * b * flange**3 + h * web**3) / 3
    critical = 137 * np.sqrt(weak * (torsion + 2.8e-6 * weak * h**2 / 4))
    return h * web + 2 * b * flange, stress / 200, 2.2e8 / critical


def heat_sink(u):
    """By its fins' height, thickness and pitch, its base and the air's speed: its temperature."""
    height, fin, pitch, base, air = (np.array([10, 0.5, 3, 1, 1]) + u * [40, 1.5, 7, 7, 4]).T
    film = 12 * air**0.6 * np.tanh((pitch - fin) / 3)
    slender = height * np.sqrt(film / (1e5 * fin))
    area = 1e-2 * (1 + 2 * height / pitch * np.tanh(slender) / slender)
    return base + height * fin / pitch + 0.4 * air**2, (1 / (film * area) + 0.5 / base) / 0.7


def bracket(u):
    """By its thickness, width and fillet: a peak stress with 1% of noise, as from remeshing."""
    t, width, fillet = (np.array([3, 20, 1]) + u * [7, 40, 9]).T
    noise = 0.014 * np.sin(u @ [12345.6, 23456.7, 34567.8])
    stress = 6e4 / (width * t**2) * (1 + 0.6 * (t / fillet) ** 0.6) * (1 + noise)
    return width * (20 * t + fillet**2) * (1 + width / 60), stress / 120


def fitted(solver, width, runs, seed):
    X = qmc.LatinHypercube(width, rng=seed).random(runs)
    Y = solver(X)
    return Surrogate(n_jobs=1).fit(
        X, dict(zip("abc", Y, strict=False)) if isinstance(Y, tuple) else Y
    )


def coverage():
    """100 experiments on each problem: 10 for each of ten models of 25 runs."""
    for solver, width, noise in (drawdown, 4, 0.005), (resonance, 3, 0.005), (spill, 4, 0.01):
        hits, errors, alarms, converged = [], [], 0, 0
        for seed in range(100, 110):
            model, rng = fitted(solver, width, 25, seed), np.random.default_rng([1, seed])
            for truth in rng.random((10, width)):
                observed = rng.normal(solver(truth[None])[0], noise)
                posterior = model.calibrate(observed, noise, [(0, 1)] * width)
                low, high = posterior.interval(0.9)
                hits.append((low <= truth) & (truth <= high))
                errors.append(posterior.model_error)
                alarms += posterior.p_value < 0.005
                converged += posterior.converged
        print(
            f"{solver.__name__}: {np.mean(hits):.1%}, by input {np.mean(hits, axis=0)}; error over "
            f"noise {np.median(errors):.1f}; {alarms} false alarms; {converged} converged",
            flush=True,
        )


def calibration_time():
    for runs, noise in (25, 0.01), (150, 0.01), (150, 0.001):
        model, rng = fitted(ringing, 5, runs, 0), np.random.default_rng(0)
        seconds, sizes = [], []
        for truth in rng.uniform(0.1, 0.9, (3, 5)):
            observed, start = rng.normal(ringing(truth[None])[0], noise), time.perf_counter()
            sizes.append(round(model.calibrate(observed, noise).effective_size))
            seconds.append(time.perf_counter() - start)
        print(f"{runs} runs, noise {noise}: {np.round(seconds, 2)} s for {sizes}", flush=True)


def least_cost(solver, width):
    def penalised(u):
        cost, *terms = solver(u.T)
        return cost * (1 + 100 * (np.max(terms, axis=0) - 1).clip(0))

    options = {"vectorized": True, "updating": "deferred", "polish": False, "tol": 1e-5, "rng": 0}
    return differential_evolution(penalised, [(0, 1)] * width, **options).fun


def limits():
    """How often the solver confirms the limits: each term after the cost must be at most 1."""
    for solver, width, runs in (tube, 4, 30), (girder, 4, 30), (heat_sink, 5, 40), (bracket, 3, 30):
        least, count = least_cost(solver, width), len(solver(np.zeros((1, width))))
        goal = Minimize(0, dict.fromkeys(range(1, count), (None, 1)))
        models = [fitted(solver, width, runs, seed) for seed in range(100, 115)]
        for share in 0.9, None:
            start = time.process_time()
            X = [model.optimize(goal, [(0, 1)] * width, coverage=share).x for model in models]
            seconds, (cost, *terms) = time.process_time() - start, solver(np.array(X))
            worst = np.max(terms, axis=0)
            print(
                f"{solver.__name__}, coverage {share}: kept {np.sum(worst <= 1)} of {len(X)}; "
                f"worst {worst.max() - 1:+.1%}; median cost {np.median(cost) / least - 1:+.1%}; "
                f"{seconds / len(X):.2f} s each",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", SurrogateWarning)
    {"coverage": coverage, "time": calibration_time, "limits": limits}[sys.argv[1]]()

"""python tests/benchmarks/decisions.py coverage|time|limits: figures of calibrate and optimize."""

import sys
import time
import warnings

import numpy as np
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


def tube(u):
    """The mass, stress and deflection of a cantilever, by its radius, wall, taper and ribs."""
    radius, wall, taper, rib = (np.array([20, 1, 0.5, 0]) + u * [20, 3, 0.5, 10]).T
    inertia = np.pi * radius**3 * wall + wall * rib * (2 * radius + rib) ** 2 / 2
    local = 1 + 0.02 * radius / wall / (1 + 0.3 * rib)
    return {
        "mass": 7.85e-3 * wall * (np.pi * radius * (1 + taper) + 2 * rib),
        "stress": 8e5 * (radius + rib) / inertia * local / (1 - np.maximum(0.7 - taper, 0)),
        "deflection": 1.3e6 / inertia / taper**0.8,
    }


def fitted(solver, width, runs, seed):
    X = qmc.LatinHypercube(width, rng=seed).random(runs)
    return Surrogate(n_jobs=1).fit(X, solver(X))


def coverage():
    """100 experiments on each problem: 20 for each of five models of 25 runs."""
    for solver, width, noise in (resonance, 3, 0.005), (spill, 4, 0.01):
        hits, errors, alarms, converged = [], [], 0, 0
        for seed in range(5):
            model, rng = fitted(solver, width, 25, seed), np.random.default_rng([1, seed])
            for truth in rng.random((20, width)):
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


def limits():
    """How often the solver confirms the limits, over 20 models of 30 runs."""
    goal = Minimize("mass", {"stress": (None, 250), "deflection": (None, 12)})
    found = {0.9: [], None: []}
    for seed in range(20):
        model = fitted(tube, 4, 30, seed)
        for share, rows in found.items():
            start = time.process_time()
            true = tube(model.optimize(goal, coverage=share).x[None])
            rows.append([*np.ravel(list(true.values())), time.process_time() - start])
    for share, rows in found.items():
        mass, stress, deflection, seconds = np.transpose(rows)
        print(
            f"coverage {share}: kept {np.sum((stress <= 250) & (deflection <= 12))} of 20; worst "
            f"stress {stress.max():.1f}, deflection {deflection.max():.2f}; median mass "
            f"{np.median(mass):.3f}, CPU time {np.median(seconds):.2f} s"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", SurrogateWarning)
    {"coverage": coverage, "time": calibration_time, "limits": limits}[sys.argv[1]]()

"""Stated errors against true ones, on problems that the error model was not developed on.

python tests/benchmarks/honesty.py
"""

import time
import warnings

import numpy as np
from scipy import stats

from surrogate import Surrogate

SEEDS, NEW = range(200, 205), 4000
S = np.linspace(0, 1, 80)


def pipe_friction(x):
    reynolds, roughness = 10 ** (4 + 3 * x[:, 0]), 10 ** (-5 + 3 * x[:, 1])
    return (1 + x[:, 2]) / np.log10(6.9 / reynolds + (roughness / 3.7) ** 1.11) ** 2


def clearance(x):
    overlap = np.maximum(x[:, 0] + 0.5 * x[:, 1] - 0.6, 0)
    return x[:, 0] * (1 + x[:, 2]) + 6 * overlap * (1 + x[:, 1])


def rocket(x):
    payload, fuel, exhaust, burn = 1 + 4 * x[:, 0], 10 + 30 * x[:, 1], 2 + x[:, 2], x[:, 3]
    return exhaust * np.log(1 + fuel / (payload + 0.08 * fuel)) - burn * np.sqrt(fuel) / 5


def creep(x):
    return (1 + x[:, 0]) ** 4 * np.exp(-12 / (1 + 0.5 * x[:, 1])) + 1e-4 * x[:, 2]


def stall(x):
    angle, attached = x[:, 0], 1 / (1 + np.exp(20 * (x[:, 0] - 0.5 - 0.25 * x[:, 1])))
    return (2 + x[:, 2]) * angle * attached + (1 - attached) * np.sin(angle)


def gear_train(x):
    return np.sum(np.sin(2 * x[:, :-1] + x[:, 1:]) / np.arange(1, 8), axis=1)


def transition(x):
    turbulent = x[:, 0] * (1 + x[:, 1]) > 0.7
    return np.where(turbulent, 2 * x[:, 0] ** 0.8 * (1 + x[:, 2]), 0.5 + 0.2 * x[:, 2])


def step_response(x):
    damping, t = 0.2 + 0.6 * x[:, :1], 8 * S * (1 + 0.5 * x[:, 1:2])
    return (1 + x[:, 2:]) * (1 - np.exp(-damping * t) * np.cos(t * np.sqrt(1 - damping**2)))


def flame(x):
    place, thickness = 0.25 + 0.5 * x[:, :1] * (1 - 0.3 * x[:, 1:]), 0.02 + 0.03 * x[:, 1:]
    return (3 + x[:, 1:]) / (1 + np.exp((place - S) / thickness))


def nozzle(x):
    shock = 0.35 + 0.5 * x[:, :1] ** 1.3
    return np.where(shock > S, 1 + (1 + x[:, 1:]) * S, 0.7 - 0.3 * S * x[:, 1:])


# name: (function, inputs, runs, noise as a share of the standard deviation)
PROBLEMS = {
    "pipe friction": (pipe_friction, 3, 45, 0),
    "clearance": (clearance, 3, 80, 0),
    "rocket": (rocket, 4, 35, 0),
    "rocket, 10% noise": (rocket, 4, 70, 0.1),
    "creep": (creep, 3, 40, 0),
    "stall": (stall, 3, 80, 0),
    "gear train": (gear_train, 8, 120, 0),
    "gear train, 20% noise": (gear_train, 8, 200, 0.2),
    "transition": (transition, 3, 160, 0),
    "step response (field)": (step_response, 3, 50, 0),
    "flame (field)": (flame, 2, 60, 0),
    "nozzle (field)": (nozzle, 2, 120, 0),
}


def measure(name, seed):
    """The stated error over the true one, the coverage, and the relative interval score."""
    function, width, runs, noise = PROBLEMS[name]
    rng = np.random.default_rng(seed)
    x = rng.random((runs, width))
    new = rng.uniform(x.min(axis=0), x.max(axis=0), (NEW, width))
    std = np.sqrt(function(new).var(axis=0).mean())
    y, true = (rng.normal(function(each), noise * std) for each in (x, new))
    model = Surrogate(n_jobs=1).fit(x, y)
    low, high = model.predict_interval(new, 0.9)
    missed = np.abs(true - true.clip(low, high))
    ratio = np.sqrt(np.mean(model.rmse_**2) / np.mean((model.predict(new) - true) ** 2))
    return ratio, np.mean(missed == 0), np.mean(high - low + 20 * missed) / std


def small_chances():
    """Of |x₁ + x₂ + x₃| above a limit, through its square: two regions of failure."""
    x = np.random.default_rng(0).uniform(-6, 6, (100, 3))
    outcome = Surrogate().fit(x, x.sum(axis=1) ** 2).propagate([stats.norm()] * 3)
    for exact in (1e-4, 1e-6, 1e-8):
        began = time.perf_counter()
        found = outcome.exceedance(3 * stats.chi2.isf(exact, 1))
        print(f"| {exact:.0e} | {found:.3g} | {time.perf_counter() - began:.1f} |")


def main():
    warnings.simplefilter("ignore")
    print("| Problem | Runs | Stated over true | Coverage | Score |\n" + "|---" * 5 + "|")
    ratios = []
    for name, (_, _, runs, _) in PROBLEMS.items():
        ratio, coverage, score = np.transpose([measure(name, seed) for seed in SEEDS])
        ratios.extend(ratio)
        print(
            f"| {name} | {runs} | {ratio.min():.2g} to {ratio.max():.2g} | {coverage.mean():.0%} "
            f"| {stats.gmean(score):.3g} |",
            flush=True,
        )
    print(f"\nOff by over 2: {np.mean(np.abs(np.log2(ratios)) > 1):.0%}")
    print(f"Too low by over 5: {np.mean(np.less(ratios, 0.2)):.0%}\n")


if __name__ == "__main__":
    main()
    small_chances()

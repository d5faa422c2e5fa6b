"""Stated errors against true ones, on problems that the error model was not developed on.

python tests/benchmarks/honesty.py
"""

import time
import warnings

import numpy as np
from scipy import stats

from surrogate import Surrogate

SEEDS, NEW = range(100, 105), 4000
S = np.linspace(0, 1, 80)


def weir(x):
    head = np.maximum(x[:, 0] - 0.3 * x[:, 1], 0)
    return (1 + x[:, 2]) * head**1.5 + 0.2 * x[:, 1]


def buckling(x):
    length, radius, strength = 1 + 2 * x[:, 0], 0.5 + x[:, 1], 1 + x[:, 2]
    return np.minimum(6 * radius**4 / length**2, strength * radius**2)


def heat_exchanger(x):
    units, ratio = 0.3 + 3 * x[:, 0] * (1 + x[:, 1]), 0.1 + 0.8 * x[:, 2]
    decay = np.exp(-units * (1 - ratio))
    return (20 + 30 * x[:, 3]) * (1 - decay) / (1 - ratio * decay)


def fatigue_life(x):
    return ((1 + x[:, 0]) * (1 + 0.3 * x[:, 1]) / (1.5 - 0.4 * x[:, 2])) ** -5.0


def drag_crisis(x):
    return 0.3 + 0.9 / (1 + np.exp(25 * (x[:, 0] + 0.3 * x[:, 1] - 0.7))) + 0.1 * x[:, 2]


def gusts(x):
    return np.cos(x @ np.linspace(2, 0.2, 7)) + x[:, 0] * x[:, 1]


def toll(x):
    return x[:, 0] * x[:, 2] + np.where(x[:, 0] ** 2 + x[:, 1] ** 2 > 0.6, 1 + x[:, 2], 0)


def cooling_fin(x):
    m = 1 + 5 * x[:, :1] * (0.5 + x[:, 1:2])
    return (1 + x[:, 2:]) * np.cosh(m * (1 - S)) / np.cosh(m)


def plume(x):
    width = 0.03 + 0.08 * x[:, 1:2]
    return np.exp(-(((S - 0.2 - 0.6 * x[:, :1]) / width) ** 2)) * 0.05 / width


def water_front(x):
    front = 0.2 + 0.6 * x[:, :1] * (0.6 + 0.4 * x[:, 1:])
    return np.where(front > S, 1 - 0.4 * np.sqrt(S / front), 0.2 * x[:, 1:])


# name: (function, inputs, runs, noise as a share of the spread)
PROBLEMS = {
    "weir": (weir, 3, 50, 0),
    "buckling or yield": (buckling, 3, 90, 0),
    "heat exchanger": (heat_exchanger, 4, 30, 0),
    "heat exchanger, 10% noise": (heat_exchanger, 4, 60, 0.1),
    "fatigue life": (fatigue_life, 3, 40, 0),
    "drag crisis": (drag_crisis, 3, 70, 0),
    "gusts": (gusts, 7, 120, 0),
    "gusts, 20% noise": (gusts, 7, 200, 0.2),
    "curved step": (toll, 3, 200, 0),
    "cooling fin (field)": (cooling_fin, 3, 40, 0),
    "plume (field)": (plume, 2, 70, 0),
    "water front (field)": (water_front, 2, 120, 0),
}


def measure(name, seed):
    """The stated error over the true one, the coverage, and the interval score over the spread."""
    function, width, runs, noise = PROBLEMS[name]
    rng = np.random.default_rng(seed)
    x = rng.random((runs, width))
    new = rng.uniform(x.min(axis=0), x.max(axis=0), (NEW, width))
    spread = np.sqrt(function(new).var(axis=0).mean())
    y, true = (rng.normal(function(each), noise * spread) for each in (x, new))
    model = Surrogate(n_jobs=1).fit(x, y)
    low, high = model.predict_interval(new, 0.9)
    missed = np.abs(true - true.clip(low, high))
    ratio = np.sqrt(np.mean(model.rmse_**2) / np.mean((model.predict(new) - true) ** 2))
    return ratio, np.mean(missed == 0), np.mean(high - low + 20 * missed) / spread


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

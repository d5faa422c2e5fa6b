"""`learn` against a Latin hypercube of equal size, both with the default model.

python tests/benchmarks/learning.py [--seeds 5] [PROBLEM ...]
"""

import argparse
import time

import numpy as np
from scipy.stats import gmean, qmc

from surrogate import Surrogate, learn
from surrogate.problems import ishigami, kraichnan_orszag

NODES = np.linspace(0, 1, 50)
TEST_POINTS = 2**15
INTERVAL_POINTS = 4096


def jumping_field(X):
    """A curve of 50 values that takes another shape inside a ball."""
    first, second, last = X[:, :1], X[:, 1:2], X[:, -1:]
    inside = np.sum((X - 0.35) ** 2, axis=1, keepdims=True) < 0.1 * X.shape[1]
    one = np.sin(np.pi * NODES * (1 + first)) + second * NODES
    return np.where(inside, one, np.cos(2 * np.pi * NODES) * (1 + second / 2) - last * NODES**2)


def wavy_step(X):
    above = X[:, 1] > 0.5 + 0.25 * np.sin(5 * X[:, 0])
    return np.where(above, 2 + X[:, 0] * X[:, -1], np.sin(2 * X[:, 1]))


def branin(X):
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def borehole(X):
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, Tu, Hu, Tl, Hl, L, Kw = (low + X * (high - low)).T
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def travelling_pulse(X):
    centre, width, height = 0.3 + 0.4 * X[:, :1], 0.1 + 0.1 * X[:, 1:2], 1 + X[:, 2:3]
    return height * np.exp(-(((NODES - centre) / width) ** 2)) + X[:, 3:4] * NODES


PROBLEMS = {  # the function, its inputs and the runs
    "KO-3": (kraichnan_orszag, 2, 750),
    "Jumping field": (jumping_field, 2, 400),
    "Jumping field, 3 inputs": (jumping_field, 3, 750),
    "Wavy step": (wavy_step, 4, 400),
    "Branin": (branin, 2, 40),
    "Ishigami": (lambda X: ishigami(np.pi * (2 * X - 1)), 3, 150),
    "Travelling pulse": (travelling_pulse, 4, 100),
    "Central bump": (lambda X: np.exp(-3 * np.sum((X - 0.45) ** 2, axis=1)), 6, 150),
    "Borehole": (borehole, 8, 100),
    "Oscillation": (lambda X: np.cos(1 + X @ np.linspace(0.6, 0.12, 20)), 20, 250),
}


def score(model, X, Y):
    """The RMSE, the share within the 90% intervals, and the validated RMSE over the true one."""
    rmse = np.sqrt(np.mean((model.predict(X) - Y) ** 2))
    X, Y = X[:INTERVAL_POINTS], Y[:INTERVAL_POINTS]
    low, high = model.predict_interval(X, 0.9)
    validated = np.sqrt(np.mean(model.rmse_**2))
    return rmse, np.mean((low <= Y) & (high >= Y)), validated / rmse


def compare(function, width, budget, seeds):
    X = qmc.Sobol(width, rng=1000).random(TEST_POINTS)
    Y = function(X)
    learned, fixed, overheads = [], [], []
    for seed in seeds:
        began = time.perf_counter()
        model = learn(lambda x: function(x[None])[0], [(0, 1)] * width, budget, random_state=seed)
        overheads.append(time.perf_counter() - began - sum(run.seconds for run in model.runs_))
        learned.append(score(model, X, Y))
        design = qmc.LatinHypercube(width, rng=seed).random(budget)
        fixed.append(score(Surrogate().fit(design, function(design)), X, Y))
    (errors, covered, validated), (baseline, covered_too, validated_too) = (
        np.transpose(scores) for scores in (learned, fixed)
    )
    ratios = errors / gmean(baseline)
    return [
        f"{gmean(errors):.3g}",
        f"{gmean(baseline):.3g}",
        f"{gmean(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
        f"{covered.mean():.0%} / {covered_too.mean():.0%}",
        f"{np.median(validated):.1f} / {np.median(validated_too):.1f}",
        f"{np.median(overheads):.1f} s",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    titles = ["Problem", "Inputs", "Runs", "RMSE, `learn`", "RMSE, hypercube", "Ratio (range)"]
    titles += ["Coverage", "Validated over true", "Overhead"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for name in options.problems:
        function, width, budget = PROBLEMS[name]
        cells = compare(function, width, budget, range(100, 100 + options.seeds))
        print("|", " | ".join([name, str(width), str(budget), *cells]), "|", flush=True)

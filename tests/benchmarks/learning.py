"""`learn` against a Latin hypercube of equal size, both with the default model.

python tests/benchmarks/learning.py [--seeds 3] [--error-model] [PROBLEM ...]
"""

import argparse
import time
import warnings
from unittest.mock import patch

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import gmean, qmc

from surrogate import Goal, Surrogate, learn
from surrogate.learning import planner, sampling
from surrogate.problems import ishigami, kraichnan_orszag

NODES = np.linspace(0, 1, 50)
TEST_POINTS = 2**13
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


def central_bump(X):
    return np.exp(-3 * np.sum((X - 0.45) ** 2, axis=1)) - 0.2 * X[:, 0]


def ridge(X):
    return np.tanh(2 * (X - 0.5) @ np.linspace(1, 0.2, 8)) + np.sin(3 * X[:, 0] * X[:, 7])


PROBLEMS = {  # the function, its inputs and the runs
    "Jumping field": (jumping_field, 2, 150),
    "Wavy step": (wavy_step, 4, 150),
    "Kink": (lambda X: np.exp(-np.abs(X - 0.45) @ [3, 2, 1]), 3, 80),
    "Branin": (branin, 2, 40),
    "Ishigami": (lambda X: ishigami(np.pi * (2 * X - 1)), 3, 80),
    "Travelling pulse": (travelling_pulse, 4, 60),
    "Corner peak": (lambda X: (1 + X @ [0.9, 0.6, 0.5, 0.3]) ** -5, 4, 60),
    "Central bump": (central_bump, 6, 100),
    "Borehole": (borehole, 8, 60),
    "Ridge": (ridge, 8, 100),
    "Oscillation": (lambda X: np.cos(1 + X @ np.linspace(0.6, 0.12, 20)), 20, 120),
    "KO-3": (kraichnan_orszag, 2, 400),
}


class LargestError(Goal):
    """The rival: fit the model, and run where its error times the gap to the runs is largest."""

    def start_size(self, freedom):
        return sampling.start_size(freedom)

    def propose(self, evidence, count):
        X = evidence.candidates(4096)
        errors = evidence.fit().emulator.at(X).gather(lambda each, own: each.squared_errors(own))
        gaps = KDTree(evidence.points).query(X)[0]
        for _ in range(count):
            yield (x := X[np.argmax(errors.sum(axis=1) * gaps**2)])
            gaps = np.minimum(gaps, np.linalg.norm(X - x, axis=1))


def score(model, X, Y):
    """The RMSE, the share within the 90% intervals, and the validated RMSE over the true one."""
    rmse = np.sqrt(np.mean((model.predict(X) - Y) ** 2))
    X, Y = X[:INTERVAL_POINTS], Y[:INTERVAL_POINTS]
    low, high = model.predict_interval(X, 0.9)
    validated = np.sqrt(np.mean(model.rmse_**2))
    return rmse, np.mean((low <= Y) & (high >= Y)), validated / rmse


def study(function, width, budget, seed, goal=None):
    """The model, and the processor time that it took."""
    began, bounds = time.process_time(), [(0, 1)] * width
    options = {"goal": goal, "random_state": seed, "surrogate": settings(seed)}
    with patch.object(planner, "GOAL_GROWTH", 0.3):
        model = learn(lambda x: function(x[None])[0], bounds, budget, **options)
    return model, time.process_time() - began


def settings(seed):
    return Surrogate(n_jobs=1, random_state=seed)


def against_hypercube(function, width, budget, seeds, X, Y):
    models, seconds = zip(*(study(function, width, budget, seed) for seed in seeds), strict=True)
    designs = {seed: qmc.LatinHypercube(width, rng=seed).random(budget) for seed in seeds}
    fixed = [settings(seed).fit(design, function(design)) for seed, design in designs.items()]
    (errors, covered, validated), (baseline, covered_too, validated_too) = (
        np.transpose([score(model, X, Y) for model in each]) for each in (models, fixed)
    )
    mean = gmean(baseline)
    return {
        "RMSE, hypercube": f"{mean:.3g}",
        "Ratio": f"{gmean(errors) / mean:.2f}",
        "Worst seed": f"{errors.max() / mean:.2f} / {baseline.max() / mean:.2f}",
        "Coverage": f"{covered.mean():.0%} / {covered_too.mean():.0%}",
        "Validated over true": f"{np.median(validated):.1f} / {np.median(validated_too):.1f}",
        "Time": f"{np.median(seconds):.1f} s",
    }


def against_error_model(function, width, budget, seeds, X, Y):
    def means(goal):
        studies = (study(function, width, budget, seed, goal) for seed in seeds)
        return gmean([(score(model, X, Y)[0], seconds) for model, seconds in studies])

    error, seconds = means(LargestError()) / means(None)
    return {"RMSE": f"{error:.2f}", "Time": f"{seconds:.1f}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--error-model", action="store_true")
    options = parser.parse_args()
    compare = against_error_model if options.error_model else against_hypercube
    warnings.simplefilter("ignore")
    for number, name in enumerate(options.problems):
        function, width, budget = PROBLEMS[name]
        X = qmc.Sobol(width, rng=1000).random(TEST_POINTS)
        cells = {"Problem": name, "Inputs": str(width), "Runs": str(budget)}
        cells |= compare(function, width, budget, range(options.seeds), X, function(X))
        if not number:
            print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
        print("|", " | ".join(cells.values()), "|", flush=True)

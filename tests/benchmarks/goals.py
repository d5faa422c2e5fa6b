"""The goals of `learn`, on problems with known answers.

python tests/benchmarks/goals.py [--seeds 3] [optimum | chance | branches | posterior ...]
"""

import argparse
import time
import warnings

import design_problems
import numpy as np
import reliability_problems as reliability
from scipy import special, stats
from sklearn.base import clone

from surrogate import Exceedance, Match, Minimize, learn

TIMES = np.linspace(0, 1, 20)


def optimum(seeds):
    yield "Problem", "Inputs", "Limits", "Runs", "Regret, median", "Worst", "Time"
    for name, (solver, bounds, budget, least) in design_problems.PROBLEMS.items():
        limits = range(1, len(solver(np.array([entry[1] for entry in bounds]))))
        goal, began = Minimize(0, dict.fromkeys(limits, (None, 0))), time.process_time()
        models = [learn(solver, bounds, budget, goal=goal, random_state=seed) for seed in seeds]
        seconds = (time.process_time() - began) / len(seeds)
        regrets = [abs(model.best_.y[0] / least - 1) for model in models]
        figures = f"{np.median(regrets):.0e}", f"{max(regrets):.0e}", f"{seconds:.1f} s"
        yield name, len(bounds), len(limits), budget, *figures


def chance(seeds):
    yield "Problem", "Probability", "Error, median", "Worst", "Time"
    for name, (solver, inputs, limit) in reliability.RARE.items():
        true, began = reliability.true_chance(solver, inputs, limit), time.process_time()
        goal = Exceedance(0, limit)
        models = [learn(solver, inputs, 50, goal=goal, random_state=seed) for seed in seeds]
        seconds = (time.process_time() - began) / len(seeds)
        errors = [abs(model.propagate(inputs).exceedance(limit) / true - 1) for model in models]
        figures = f"{np.median(errors):.1%}", f"{max(errors):.1%}", f"{seconds:.1f} s"
        yield name, f"{true:.1e}", *figures


def branches(seeds):
    budgets = 30, 40, 50
    yield "Problem", "Probability", *(f"{budget} runs" for budget in budgets)
    for name, (solver, inputs, limit) in reliability.SERIES.items():
        true, errors = reliability.true_chance(solver, inputs, limit), []
        for seed in seeds:
            whole = learn(solver, inputs, 50, goal=Exceedance(0, limit), random_state=seed)
            X, Y = whole.runs_.X, whole.runs_.Y
            models = [*(clone(whole).fit(X[:count], Y[:count]) for count in budgets[:-1]), whole]
            errors.append([abs(m.propagate(inputs).exceedance(limit) / true - 1) for m in models])
        cells = (f"{np.median(each):.1%} / {max(each):.1%}" for each in np.transpose(errors))
        yield name, f"{true:.2e}", *cells


def ringing(x):
    frequency, damping, size = np.transpose(x)[..., None]
    return size * np.exp(-damping * TIMES) * np.cos(frequency * TIMES)


def posterior(seeds):
    """The model's RMS error where the exact posterior lies, over the noise."""
    yield "Runs chosen", "Error over the noise, median", "Worst"
    bounds, truth, noise = [(2, 30), (0, 5), (0.5, 2)], np.array([17, 1.5, 1.2]), 0.02
    observed = ringing(truth) + np.random.default_rng(0).normal(0, noise, len(TIMES))
    near = truth + 0.4 * (2 * stats.qmc.Sobol(3, rng=0).random(2**15) - 1) * [1, 1, 0.25]
    weights = special.softmax(-np.sum((ringing(near) - observed) ** 2, axis=1) / (2 * noise**2))
    draws = np.random.default_rng(0).choice(near, 500, p=weights)
    for title, goal in (("By `Match`", Match(observed, noise)), ("Without a goal", None)):
        models = [learn(ringing, bounds, 30, goal=goal, random_state=seed) for seed in seeds]
        errors = [np.mean((m.predict(draws) - ringing(draws)) ** 2) ** 0.5 / noise for m in models]
        yield title, f"{np.median(errors):.2g}", f"{max(errors):.2g}"


if __name__ == "__main__":
    tables = {table.__name__: table for table in (optimum, chance, branches, posterior)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for table in options.tables:
        for number, cells in enumerate(tables[table](range(100, 100 + options.seeds))):
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            if not number:
                print("|---" * len(cells) + "|")
        print()

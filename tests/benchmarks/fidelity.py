"""Few fine runs with many coarse ones, on problems that the links were not developed on.

python tests/benchmarks/fidelity.py [NAME ...]
"""

import sys
import time
import warnings

import numpy as np
from scipy.stats import qmc
from smt.applications import MFK

from surrogate import Surrogate

SEEDS, NEW = 3, 400


def buckling(U, cells):
    """The critical load of a tapered column on an elastic bed, by finite differences."""
    x, loads = np.arange(1, cells) / cells, []
    second = cells**2 * (2 * np.eye(cells - 1) - np.eye(cells - 1, k=1) - np.eye(cells - 1, k=-1))
    for depth, taper, bulge, bed in U:
        stiffness = ((0.8 + 0.4 * depth) * (1 + 0.5 * taper * x + bulge * x * (1 - x))) ** 3
        matrix = stiffness[:, None] * second + 200 * bed * np.linalg.inv(second)
        loads.append(np.linalg.eigvals(matrix).real.min())
    return np.array(loads)


def overshoot(U, steps):
    """The peak of a hardening spring under a pulse, by the symplectic Euler method."""
    stiffness, hardening, damping, force, length = U.T
    x, v, peak = np.zeros((3, len(U)))
    for t in (np.arange(steps) + 0.5) * 6 / steps:
        pull = (1 + force) * np.exp(-t / (0.5 + 2 * length)) - (0.05 + 0.4 * damping) * v
        v = v + 6 / steps * (pull - (1 + 2 * stiffness) * x - hardening * x**3)
        x = x + 6 / steps * v
        peak = np.maximum(peak, x)
    return peak


def piston(U, gas=1.0):
    low, span = np.array([[30, 5e-3, 2e-3, 1e3, 9e4, 290], [30, 15e-3, 8e-3, 4e3, 2e4, 6]])
    mass, area, volume, spring, pressure, ambient = (low + U * span).T
    load, energy = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume
    energy *= gas * ambient / 350
    swept = area / (2 * spring) * (np.sqrt(load**2 + 4 * spring * energy) - load)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * energy / swept**2))


PROBLEMS = {  # fine, coarse, inputs, runs of each
    "buckling": (lambda U: buckling(U, 40), lambda U: buckling(U, 4), 4, 6, 60),
    "overshoot": (lambda U: overshoot(U, 600), lambda U: overshoot(U, 15), 5, 12, 100),
    "piston": (piston, lambda U: piston(U, 0.6), 6, 10, 100),
    "piston, 3 runs": (piston, lambda U: piston(U, 0.6), 6, 3, 100),
    "piston, wrong inputs": (piston, lambda U: piston(U[:, ::-1]), 6, 10, 100),
}


def peer(coarse, fine, new):
    model = MFK(theta0=[1.0] * new.shape[1], print_global=False)
    model.set_training_values(*coarse, name=0)
    model.set_training_values(*fine)
    model.train()
    return model.predict_values(new).ravel()


def trial(fine, coarse, inputs, few, many, seed):
    X, new = (
        qmc.LatinHypercube(inputs, seed=seed).random(many),
        qmc.Sobol(inputs, seed=9).random(NEW),
    )
    low, high, truth = (X, coarse(X)), (X[:few], fine(X[:few])), fine(new)
    rows, y = (np.concatenate(each) for each in zip(low, high, strict=True))
    start = time.perf_counter()
    model = Surrogate().fit(rows, y, fidelity=np.repeat([0, 1], [many, few]))
    middle = time.perf_counter()
    try:
        theirs = peer(low, high, new)
    except (ValueError, np.linalg.LinAlgError):  # too few runs
        theirs = np.nan
    seconds = middle - start, time.perf_counter() - middle
    predictions = Surrogate().fit(*high).predict(new), theirs, model.predict(new)
    errors = [np.sqrt(np.mean((each - truth) ** 2)) / truth.std() for each in predictions]
    bounds = model.predict_interval(new)
    covered = np.mean((bounds[0] <= truth) & (truth <= bounds[1]))
    return *errors, model.rmse_ / truth.std(), covered, *seconds


def main(names):
    warnings.simplefilter("ignore")
    print("| Problem | Runs | Fine alone | SMT | Linked | Stated | Covered | s | SMT, s |")
    for name, problem in PROBLEMS.items():
        if not names or name in names:
            *shares, own, theirs = np.median([trial(*problem, n) for n in range(SEEDS)], axis=0)
            cells = " | ".join([*(f"{each:.1%}" for each in shares), f"{own:.1f} | {theirs:.1f}"])
            print(f"| {name} | {problem[3]}, {problem[4]} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

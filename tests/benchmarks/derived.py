"""Derived outputs beside direct fits of them: python tests/benchmarks/derived.py [PROBLEM ...]."""

import sys
import warnings

import numpy as np
from scipy.stats import qmc

from surrogate import Surrogate
from surrogate.emulator.definitions import derive_run

STRESSES = {"mises": "von_mises(S)", "peak": "peak(mises)"}
TESTS = 200


def kirsch(x, nodes):
    """The stress around a hole, under a tension that turns and a share of it across."""
    radius, load, turn, across = 0.5 + 0.5 * x[0], 50 + 100 * x[1], 1.2 * x[2], x[3] - 0.5
    z = nodes @ [1, 1j]
    mean, deviator = load * (1 + across) / 2, load * (1 - across) / 2 * np.exp(2j * turn)
    trace = 2 * mean - 4 * radius**2 * (deviator / z**2).real
    # σyy − σxx + 2i σxy, from the potentials of Muskhelishvili
    shear = radius**2 * (4 * deviator * z.conj() / z**3 + 2 * mean / z**2)
    shear -= 2 * deviator.conjugate() + 6 * deviator * radius**4 / z**4
    return np.column_stack([trace - shear.real, trace + shear.real, shear.imag]) / 2


def rings(x, around=32, count=10):
    radii = np.geomspace(0.5 + 0.5 * x[0], 3, count)
    z = np.outer(radii, np.exp(2j * np.pi * np.arange(around) / around)).ravel()
    return np.column_stack([z.real, z.imag])


def hole(x, rng):
    return {"S": kirsch(x, rings(x))}


def noisy_hole(x, rng):
    return {"S": hole(x, rng)["S"] + rng.normal(size=(320, 3))}


def roller(x, rng):
    """A half-plane under a line load with friction (Flamant), which moves."""
    across, depth = np.mgrid[-2:2:25j, 1:2.5:8j].reshape(2, -1)
    across = across - x[0] + 0.5
    radial = -2 * (1 + x[1]) * (depth + 0.5 * x[2] * across) / (across**2 + depth**2) ** 2
    return {"S": 100 * radial[:, None] * np.column_stack([across**2, depth**2, across * depth])}


def response(x, rng):
    """Two resonances, whose difference nearly vanishes between them."""
    w = np.linspace(0.2, 2.6, 120)
    first, second, damping = 0.9 + 0.2 * x[0], 1.7 + 0.3 * x[1], 0.15 + 0.1 * x[2]
    return {"H": sum(1 / (own**2 - w**2 + 1j * damping * w) for own in (first, second))}


def wing(x, rng):
    lift = (1 + x[0]) * np.tanh(3 * x[1] + 0.2) / np.sqrt(1 - 0.6 * x[2] ** 2)
    return {"lift": lift, "drag": 0.02 + 0.04 * lift**2 / (1 + x[3]) + 0.05 * x[2] ** 6}


PROBLEMS = {  # the solver, its inputs and runs, and what is derived
    "hole": (hole, 4, 40, STRESSES),
    "noisy_hole": (noisy_hole, 4, 40, STRESSES),
    "roller": (roller, 3, 30, STRESSES),
    "response": (response, 3, 60, {"gain": "magnitude(H)", "peak": "peak(H)"}),
    "wing": (wing, 4, 40, {"ratio": lambda lift, drag: lift / drag}),
}


def stacked(runs):
    return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def rms(values):
    return np.sqrt(np.mean(np.abs(values) ** 2))


def trial(name, seed):
    """For each derived output: its error, a direct fit's, the stated one, and two coverages."""
    solver, width, count, definitions = PROBLEMS[name]
    rng = np.random.default_rng(seed)
    X, new = qmc.LatinHypercube(width, rng=rng).random(count), rng.random((TESTS, width))
    runs, tests = ([solver(x, rng) for x in each] for each in (X, new))
    model = Surrogate().fit(X, stacked(runs)).derive(**definitions)
    known, true = (stacked([derive_run(definitions, r) for r in each]) for each in (runs, tests))
    for output, y in true.items():
        direct = Surrogate().fit(X, known[output]).predict(new)
        error = rms(model.predict(new, output=output) - y)
        quantities = model.emulator.outputs.quantities
        stated = next(each.rms(model.emulator.rmse) for each in quantities if each.name == output)
        bounds = (np.real(model.predict_interval(new, c, output=output)) for c in (0.5, 0.9))
        covered = [np.mean((low <= y) & (y <= high)) for low, high in bounds]
        yield output, [error / rms(y), rms(direct - y) / error, stated / error, *covered]


def main(names, seeds=3):
    print("| Problem | Output | Error, of value | Direct fit's | Stated | 50% | 90% |")
    for name in names:
        trials = stacked([dict(trial(name, seed)) for seed in range(seeds)])
        for output, rows in trials.items():
            error, direct, stated = np.exp(np.log(rows[:, :3]).mean(axis=0))
            half, most = rows[:, 3:].mean(axis=0)
            print(
                f"| `{name}` | `{output}` | {100 * error:.2g}% | {direct:.1f} × | {stated:.2f} × "
                f"| {half:.0%} | {most:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:] or PROBLEMS)

"""What gradients gain: the error with and without them, the coverage of intervals, and the time.

    python tests/benchmarks/gradients.py [--refiner NAME] [--draws 3] [CASE ...]

Errors are the RMSE over the standard deviation on 1,000 new points: the median of the draws.
"""

import argparse
import resource
import time

import numpy as np
from scipy.stats import qmc

from surrogate import Surrogate


def piston(U):
    low, span = np.array(
        [[30, 0.005, 0.002, 1000, 9e4, 290, 340], [30, 0.015, 0.008, 4000, 2e4, 6, 20]]
    )
    mass, area, volume, spring, pressure, ambient, gas = (low + U * span).T
    force, work = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume / gas
    swept = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * work * ambient) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * work * ambient / swept**2))


def ishigami(U):
    a, b, c = (np.pi * (2 * U - 1)).T
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def rod(U):
    """The temperatures along a cooled rod, with a conductivity for each segment and a source."""
    cells, nodes = np.repeat(np.exp(2 * U[:, 2:]), 60 // (U.shape[1] - 2), axis=1), np.arange(60)
    steps = np.eye(60) - np.eye(60, k=-1)
    matrices = steps.T * cells[:, None] @ steps + 0.02 * (0.1 + U[:, :1, None]) * np.eye(60)
    sources = np.exp(-(((nodes - 15 - 30 * U[:, 1:2]) / 12) ** 2))
    return np.linalg.solve(matrices, sources[..., None])[..., 0]


def frequency(U):
    """Of a chain of unit masses, by Dunkerley's formula with the second trace."""
    flexibility = np.cumsum(1 / (0.5 + U), axis=1)
    return (flexibility**2 @ (2 * np.arange(U.shape[1])[::-1] + 1)) ** -0.25


def waves(U):
    directions = np.random.default_rng(0).normal(size=(U.shape[1], 6)) / np.sqrt(U.shape[1])
    return np.sin(3 * (U - 0.5) @ directions + np.arange(6)).sum(axis=1)


def kink(U):
    return np.abs(U[:, 0] + U[:, 1] ** 2 - 0.8) + np.sin(2 * U[:, 2] * U[:, 3])


def jump(U):
    return (U[:, 0].real + U[:, 1].real > 1.1) + np.sin(2 * U[:, 0] + U[:, 2])


# The function, its inputs and runs; the noise of values and gradients; the share of those missing
CASES = {
    "piston": (piston, 7, 20, 0, 0, 0),
    "piston, 9 runs": (piston, 7, 9, 0, 0, 0),
    "piston, half missing": (piston, 7, 20, 0, 0, 0.5),
    "piston, noisy gradients": (piston, 7, 20, 0, 0.1, 0),
    "piston, noisy values": (piston, 7, 20, 0.1, 0, 0),
    "ishigami": (ishigami, 3, 40, 0, 0, 0),
    "kink": (kink, 4, 40, 0, 0, 0),
    "jump": (jump, 3, 80, 0, 0, 0),
    "rod, a field": (rod, 8, 12, 0, 0, 0),
    "frequency, 100 inputs": (frequency, 100, 200, 0, 0, 0),
    "waves, 100 inputs": (waves, 100, 200, 0, 0, 0),
}


def runs(case, seed):
    function, inputs, count, noise, gradient_noise, missing = case
    X, rng = qmc.LatinHypercube(inputs, seed=seed).random(count), np.random.default_rng(seed)
    rises = [function(X + step) - function(X - step) for step in 1e-6 * np.eye(inputs)]
    y, G = function(X), np.stack(rises, axis=-1) / 2e-6
    G += gradient_noise * np.sqrt(np.mean(G**2, axis=0)) * rng.normal(size=G.shape)
    G[rng.random(G.shape) < missing] = np.nan
    return X, y + noise * y.std() * rng.normal(size=y.shape), G


def measure(case, seed, refiner, with_gradients):
    (X, y, G), start = runs(case, seed), time.perf_counter()
    model = Surrogate(refiner).fit(X, y, gradients=G if with_gradients else None)
    seconds, rng = time.perf_counter() - start, np.random.default_rng(99)
    true = case[0](new := rng.random((1000, X.shape[1])))
    error = np.sqrt(np.mean((model.predict(new) - true) ** 2))
    seen = true + case[3] * true.std() * rng.normal(size=true.shape)
    low, high = model.predict_interval(new)
    stated, covered = np.sqrt(np.mean(model.rmse_**2)), np.mean((low <= seen) & (seen <= high))
    return error / np.sqrt(true.var(axis=0).mean()), stated / error, covered, seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--refiner", default="auto")
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    print("| Case | Values alone | With gradients | Stated over true | Coverage | Seconds |")
    for name in options.cases:
        alone, both = (
            np.array([measure(CASES[name], n, options.refiner, use) for n in range(options.draws)])
            for use in (False, True)
        )
        error, stated, _, seconds = np.median(both, axis=0)
        cells = f"{error:.2g} | {stated:.2f} | {both[:, 2].mean():.0%} | {seconds:.1f}"
        print(f"| {name} | {np.median(alone[:, 0]):.2g} | {cells} |", flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")

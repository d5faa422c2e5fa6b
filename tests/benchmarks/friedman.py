"""The combination refiner against LightGBM on Friedman's three problems, as in Garcke's paper.

Needs lightgbm. Run from the project's folder: python tests/benchmarks/friedman.py
"""

import time
import tracemalloc

import numpy as np
from lightgbm import LGBMRegressor
from sklearn import datasets

from surrogate import Surrogate, create

ROWS, TEST_ROWS, SEEDS, CORES = 100_000, 50_000, range(5), 2
NOISE = {1: 1.0, 2: 125.0, 3: 0.1}  # standard deviations
MODELS = {
    "`combination`": lambda: Surrogate("combination", n_jobs=CORES),
    "hats, opticom": lambda: Surrogate(
        create("combination", basis="hat", combine="opticom"), n_jobs=CORES
    ),
    "LightGBM": lambda: LGBMRegressor(n_jobs=CORES, verbose=-1),
}


def draw(number, rows, seed, noisy=True):
    make = getattr(datasets, f"make_friedman{number}")
    return make(rows, noise=NOISE[number] * noisy, random_state=seed)


def seconds(function, *arguments, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        function(*arguments)
    return (time.perf_counter() - start) / repeats


def measure(model, number, seed):
    """The excess MSE, and the seconds to fit, to predict the test rows and to predict one row."""
    x, truth = draw(number, TEST_ROWS, seed + 1000, noisy=False)
    fitting = seconds(model.fit, *draw(number, ROWS, seed))
    excess = np.mean((model.predict(x) - truth) ** 2)
    one_row = seconds(model.predict, x[:1], repeats=300)
    return excess, fitting, seconds(model.predict, x, repeats=2), one_row


def main():
    for make in MODELS.values():  # imports are not timed
        make().fit(*draw(1, 6000, 0))
    print("| Problem | Model | Excess MSE | Fit, s | Batch, ms | One row, µs |")
    print("|---|---|---|---|---|---|")
    for number in NOISE:
        for name, make in MODELS.items():
            runs = [measure(make(), number, seed) for seed in SEEDS]
            excess, fitting, batch, one_row = np.mean(runs, axis=0)
            print(
                f"| Friedman {number} | {name} | {excess:.3g} | {fitting:.2f} "
                f"| {1e3 * batch:.0f} | {1e6 * one_row:.0f} |",
                flush=True,
            )

    tracemalloc.start()
    MODELS["`combination`"]().fit(*draw(3, ROWS, 0))
    print(
        f"\nPeak of allocations for Friedman 3: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
    )
    tracemalloc.stop()
    print("\n" + MODELS["`combination`"]().fit(*draw(1, ROWS, 0)).summary())


if __name__ == "__main__":
    main()

"""`Galerkin` beside pyMOR, the full solver and direct prediction, on four scikit-fem problems.

python tests/benchmarks/reduction.py [--unknowns 100000] [--cache FOLDER] [PROBLEM ...]
"""

import argparse
import time
from pathlib import Path

import joblib
import numpy as np
import reduction_pymor
from reduction_problems import EVERY, PROBLEMS, full_runs

from surrogate import Galerkin, Surrogate

REPEATS = 15
SPARE_MODES = 6  # that pyMOR may take beyond ours
EQUAL = 1.1  # pyMOR's model is the smallest whose error is within this factor of ours


def seconds(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def solve_time(function, rows):
    """The median over the rows of the best of a few rounds."""
    return np.median(np.min([[seconds(function, x)[1] for x in rows] for _ in range(REPEATS)], 0))


def prepare(name, unknowns, runs):
    """The errors, the offline time, and the functions of x that are to be timed."""
    problem, (X, Y, X_test, Y_test) = PROBLEMS[name](unknowns), runs
    true = Y_test.reshape(-1, problem.size)

    def norm(fields):
        return np.sqrt(np.sum(fields.T * (problem.mass @ fields.T)))

    def error(fields):
        return norm(np.reshape(fields, true.shape) - true) / norm(true)

    def solve(x):
        if problem.times is None:
            return reduced.solve(x)
        return reduced.simulate(x, problem.times[::EVERY], scheme="midpoint", substeps=EVERY)

    model, offline = seconds(Surrogate(n_jobs=1).fit, X, Y)
    arguments = problem.arguments() | {"dirichlet": problem.fixed, "rank": problem.rank}
    reduced, building = seconds(lambda: Galerkin(model, **arguments))
    first, projecting = seconds(solve, X_test[0])
    basis = first.basis[:, first.basis.any(axis=0)]
    weighted, rank = problem.mass @ basis, basis.shape[1]
    best = error(np.linalg.solve(basis.T @ weighted, (true @ weighted).T).T @ basis.T)
    ours = error([solve(x).field for x in X_test])

    modes, found = reduction_pymor.basis(problem, Y, rank + SPARE_MODES), []
    for peer in getattr(reduction_pymor, name)(problem, modes, rank, X, Y):
        coordinates = np.array([peer(x) for x in X_test])
        fields = coordinates @ modes[: coordinates.shape[-1]].to_numpy().T
        found.append((error(fields), len(found), peer))
        if found[-1][0] < EQUAL * ours:
            break
    theirs, _, peer = min(found)
    direct = f"{error(model.predict(X_test)):.1e}" if problem.times is None else ""
    cells = [name, f"{problem.size:,}", rank, direct, *(f"{e:.1e}" for e in (best, ours, theirs))]
    return cells, offline + building + projecting, X_test, solve, peer, problem.solve


def report(cells, offline, X, solve, peer, full):
    times = [1e3 * solve_time(each, X) for each in (solve, peer, lambda x: solve(x).field)]
    times += [1e3 * seconds(full, X[0], True)[1], offline]
    numbers = (f"{float(f'{each:.3g}'):,g}" for each in times)
    print("|", " | ".join(map(str, [*cells, *numbers])), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--unknowns", type=int, default=100_000)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the full runs")
    options = parser.parse_args()
    cached_runs = joblib.Memory(options.cache, verbose=0).cache(full_runs)
    print("| Problem | Unknowns | Modes | Prediction | Projection | Galerkin | pyMOR ", end="")
    print("| Galerkin, ms | pyMOR, ms | With the field, ms | Full, ms | Offline, s |")
    print("|---" * 12 + "|")
    for name in options.problems:
        report(*prepare(name, options.unknowns, cached_runs(name, options.unknowns)))

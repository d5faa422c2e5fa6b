"""`Dynamics` with no settings, beside opinf told the form of the equations and tuned on the test.

python tests/benchmarks/dynamics.py [--unknowns 100000] [--cache FOLDER] [PROBLEM ...]
"""

import argparse
import time
import warnings
from itertools import product

import joblib
import numpy as np
import opinf
from dynamics_problems import LONGER, PROBLEMS, STEP, TIMES, study
from scipy.interpolate import CubicSpline
from sklearn.preprocessing import PolynomialFeatures

from surrogate import Dynamics

RANKS, PENALTIES = (6, 12, 20, 30), (1e-10, 1e-7, 1e-4, 1e-2)


def seconds(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def best_time(function):
    return min(seconds(function)[1] for _ in range(3))


def runs(name, unknowns):
    (training, test), taken = seconds(list, study(name, unknowns))
    return training, test, taken / (len(training[0]) + len(test[0]))


class Peer:
    """One of opinf's models, on coordinates (runs, rank, times).

    It has no model of second order, so there the state is the coordinates now and a step ago.
    `backward` regresses on backward differences, and we step its operators by backward Euler.
    """

    def __init__(self, problem, kind, penalty, X, Z, signals):
        self.problem, self.kind, self.rank = problem, kind, Z.shape[1]
        self.features = PolynomialFeatures(problem.degree).fit(X)
        terms = self.weights, self.features.n_output_features_
        operators = [opinf.operators.AffineLinearOperator(*terms)]
        operators += [opinf.operators.AffineInputOperator(*terms)]
        operators += [opinf.operators.AffineQuadraticOperator(*terms)] * problem.quadratic
        solver = opinf.lstsq.L2Solver(penalty * np.abs(Z).max())
        if problem.order == 2:
            Z = np.concatenate([Z, np.pad(Z, [(0, 0), (0, 0), (1, 0)])[..., :-1]], axis=1)
        if kind == "discrete":
            self.model = opinf.models.ParametricDiscreteModel(operators, solver)
            self.model.fit(X, list(Z[..., :-1]), list(Z[..., 1:]), [*map(self.lagged, signals)])
        else:
            scheme = opinf.ddt.UniformFiniteDifferencer(TIMES, SCHEMES[kind])
            states, slopes, inputs = zip(*map(scheme.estimate, Z, signals[:, None]), strict=True)
            self.model = opinf.models.ParametricContinuousModel(operators, solver)
            self.model.fit(X, states, slopes, inputs)

    def weights(self, x):
        low, high = np.array([self.problem.low, self.problem.high])
        return np.prod(((2 * x - low - high) / (high - low)) ** self.features.powers_, axis=1)

    def lagged(self, signal):
        return np.array([signal[1:], signal[:-1], np.append(-signal[0], signal[:-2])])

    def predict(self, x, signal):
        start = np.zeros(self.model.state_dimension)
        if self.kind == "discrete":
            return self.model.predict(x, start, len(LONGER), self.lagged(signal))[: self.rank]
        if self.kind == "continuous":
            drive, options = CubicSpline(LONGER, signal), {"rtol": 1e-6, "atol": 1e-9}
            return self.model.predict(x, start, LONGER, drive, method="BDF", **options)
        A, B = (operator.entries for operator in self.model.evaluate(x).operators)
        inverse, states = np.linalg.inv(np.eye(len(A)) - STEP * A), [start]
        for value in signal[1:]:
            states.append(inverse @ (states[-1] + STEP * value * B[:, 0]))
        return np.array(states).T


SCHEMES = {"discrete": None, "continuous": "ord4", "backward": "bwd1"}


def tuned_peer(problem, training, test):
    """The best on the test of all kinds of model, ranks and penalties."""
    (X, Y, signals), (X_test, Y_test, pulses) = training, test
    pod = opinf.basis.PODBasis(max(RANKS), max_vectors=max(RANKS), svdsolver="randomized")
    start = time.perf_counter()
    snapshots = Y.reshape(-1, Y.shape[2]).T
    Z = pod.fit(snapshots).compress(snapshots).reshape(-1, *Y.shape[:2]).swapaxes(0, 1)
    compression = time.perf_counter() - start
    true = (Y_test @ pod.entries).swapaxes(1, 2)
    outside = np.sum((Y_test - true.swapaxes(1, 2) @ pod.entries.T) ** 2)
    kinds = list(SCHEMES)[: 1 if problem.order == 2 else 2 if problem.quadratic else 3]
    results, start = [], time.perf_counter()
    for kind, rank, penalty in product(kinds, RANKS, PENALTIES):
        peer, fit = seconds(Peer, problem, kind, penalty, X, Z[:, :rank], signals)
        try:
            predicted = np.array(list(map(peer.predict, X_test, pulses)))
            squares = np.sum((predicted - true[:, :rank]) ** 2) + np.sum(true[:, rank:] ** 2)
        except ValueError:  # the integrator gave up
            squares = np.inf
        error = np.nan_to_num(np.sqrt(squares + outside) / np.linalg.norm(Y_test), nan=np.inf)
        results.append((error, f"{kind}, rank {rank}, {penalty:g}", fit, peer))
    search = time.perf_counter() - start
    error, setting, fit, peer = min(results, key=lambda result: result[0])
    modes = np.ascontiguousarray(pod.entries[:, : peer.rank])
    reduced = best_time(lambda: peer.predict(X_test[0], pulses[0]))
    whole = best_time(lambda: modes @ peer.predict(X_test[0], pulses[0]))
    diverged = sum(result[0] > 1 for result in results)
    print(
        f"  opinf     error {error:.2g} ({setting}; {diverged} of {len(results)} diverged), "
        f"fit {compression + fit:.1f} s, with search {compression + search:.1f} s, "
        f"predict {1e3 * whole:.1f} ms, without the field {1e3 * reduced:.2f} ms"
    )


def ours(training, test):
    (X, Y, signals), (X_test, Y_test, pulses) = training, test
    model, fit = seconds(Dynamics().fit, X, Y, TIMES, signals)
    fitted, size = model.fitted_, np.linalg.norm(Y_test)
    error = np.linalg.norm(model.predict(X_test, LONGER, pulses) - Y_test) / size
    centred = Y_test - fitted.centre
    projection = np.linalg.norm(centred - centred @ fitted.modes.T @ fitted.modes) / size
    stated = np.sqrt(np.mean(model.rmse_**2) * Y_test.size) / size
    one = X_test[:1], [LONGER], [pulses[0][:, None]], None, None
    reduced = best_time(lambda: fitted.predict(*one))
    whole = best_time(lambda: model.predict(X_test[:1], LONGER, pulses[0]))
    print(
        f"  Dynamics  error {error:.2g} (stated {stated:.2g}, projection {projection:.2g}, "
        f"rank {len(fitted.modes)}), fit {fit:.1f} s, predict {1e3 * whole:.1f} ms, "
        f"without the field {1e3 * reduced:.2f} ms",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--unknowns", type=int, default=100_000)
    parser.add_argument("--cache", help="a folder that keeps the full solver's runs")
    options = parser.parse_args()
    for name in options.problems:
        cached = joblib.Memory(options.cache, verbose=0).cache(runs)
        training, test, solve = cached(name, options.unknowns)
        print(f"{name}: {training[1].shape[2]:,} unknowns, full solve {solve:.2f} s")
        ours(training, test)
        with warnings.catch_warnings(action="ignore"):
            tuned_peer(PROBLEMS[name], training, test)

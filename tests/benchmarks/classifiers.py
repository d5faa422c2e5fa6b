"""The RVM against fastrvm, the default widths against fixed ones, and adapted kernels.

Usage: python tests/benchmarks/classifiers.py [ripley.npz]

Needs `pip install fastrvm`. The optional file holds Ripley's data as X, y and is_train.
Times are CPU time on one thread.
"""

import sys
import time
import tracemalloc

import numpy as np
from fastrvm import RVC
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from surrogate import Context, Samples, SurrogateClassifier, create

TEST_ROWS = 10_000


def clusters(rows, rng):
    centres = np.array([[-0.7, 0.3], [-0.3, 0.7], [0.3, 0.3], [0.4, 0.7]])
    cluster = rng.integers(4, size=rows)
    return rng.normal(centres[cluster], 0.17), cluster % 2


def moons(rows, rng):
    return make_moons(rows, noise=0.3, random_state=int(rng.integers(1000)))


def shell(rows, rng):
    X = rng.normal(size=(rows, 5))
    return X, rng.random(rows) < expit(np.sum(X**2, axis=1) - 4.5)


def wave(rows, rng):
    X = rng.random((rows, 2))
    return X, X[:, 1] > 0.5 + 0.3 * np.sin(7 * X[:, 0])


def stripes(rows, rng):
    X = rng.random((rows, 2))
    return X, np.sin(30 * X[:, 0] + 2 * X[:, 1]) > 0


def oblique(rows, rng):
    X, b = rng.normal(size=(rows, 10)), rng.normal(size=10)
    return X, np.sin(2 * X @ b / np.linalg.norm(b)) > 0


def draw(problem, rows, seed):
    X, y = problem(rows + TEST_ROWS, np.random.default_rng(seed))
    return X[:rows], y[:rows].astype(int), X[rows:], y[rows:].astype(int)


def ours(basis="gaussian", **options):
    return SurrogateClassifier(create("rvm", basis=create(basis, **options)), n_jobs=1)


def measure(model, X, y, new_X, new_y):
    """Seconds, error rate, log loss and the number of vectors."""
    began = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - began
    vectors = model.n_relevance_[0] if isinstance(model, RVC) else model.fitted_.gates[0].size
    loss = log_loss(new_y, model.predict_proba(new_X))
    return seconds, 1 - model.score(new_X, new_y), loss, vectors


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def against_fastrvm(cases):
    header("data", "width", "fit, ms", "speed-up", "log loss", "test error", "vectors")
    for name, width, draws in cases:
        models = ours(width=width, centers=None), RVC(gamma=width**-2, fit_intercept=True)
        results = [np.mean([measure(model, *data) for data in draws], axis=0) for model in models]
        seconds, errors, losses, vectors = np.transpose(results)
        row(
            *(name, width, "{:.0f} / {:.0f}".format(*1e3 * seconds)),
            *(f"{seconds[1] / seconds[0]:.0f}", "{:.4f} / {:.4f}".format(*losses)),
            *("{:.1%} / {:.1%}".format(*errors), "{:.0f} / {:.0f}".format(*vectors)),
        )


def default_widths():
    header("data", "default", "best single width", "adapted, default")
    for problem in (clusters, moons, shell, wave, stripes, oblique):
        draws = [draw(problem, 600, seed) for seed in range(5)]
        widths = np.sqrt(draws[0][0].var(axis=0).sum()) * 2.0 ** np.arange(-3, 3)
        models = [ours(), ours("adapted_gaussian"), *(ours(width=width) for width in widths)]
        errors = [np.mean([measure(model, *data)[1] for data in draws]) for model in models]
        row(problem.__name__, *(f"{e:.1%}" for e in (errors[0], min(errors[2:]), errors[1])))


def growth():
    header("rows", "Gaussian, 2 inputs", "its peak memory", "linear, 104 inputs")
    for rows in (12, 100, 1000, 10_000, 100_000):
        rng = np.random.default_rng(0)
        wide = rng.random((rows, 104))
        soft = expit(20 * (wide[:, 0] - wide[:, 1]) + wide[:, 4:24].sum(axis=1) - 10)
        x, labels = wave(rows, rng)
        tracemalloc.start()
        time_gate("gaussian", x, 1.0 * labels, repeats=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        repeats = max(2000 // rows, 1)
        gaussian = time_gate("gaussian", x, 1.0 * labels, repeats)
        row(f"{rows:,}", gaussian, f"{peak / 1e6:.2f} MB", time_gate("linear", wide, soft, repeats))


def time_gate(basis, x, labels, repeats):
    classifier, samples = create("rvm", basis=basis), Samples.of(x, labels)
    began = time.process_time()
    for _ in range(repeats):
        classifier.fit(samples, labels, Context())
    return f"{1e3 * (time.process_time() - began) / repeats:.1f} ms"


def main(files):
    cases = [
        (problem.__name__, width, [draw(problem, 2000, seed) for seed in range(3)])
        for problem, width in ((clusters, 0.5), (moons, 1.0), (shell, 3.0))
    ]
    for file in map(np.load, files):
        X, y, train = file["X"], file["y"], file["is_train"].astype(bool)
        cases.append(("Ripley's, 250 rows", 0.5, [(X[train], y[train], X[~train], y[~train])] * 9))
    with threadpool_limits(1):
        ours().fit(*wave(20, np.random.default_rng(0)))  # imports are not timed
        against_fastrvm(cases)
        default_widths()
        growth()


if __name__ == "__main__":
    main(sys.argv[1:])

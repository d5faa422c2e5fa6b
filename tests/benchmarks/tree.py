"""The tree's figures, as Markdown tables.

python tests/benchmarks/tree.py [slides] [gates] [jumps]
"""

import sys
import time
from functools import cache

import numpy as np

from surrogate import Surrogate, create
from surrogate.problems import HeatPlate, kraichnan_orszag

TEST_ROWS = 10_000
CASES = {  # rows, rank, depth, draws, the basis that the slides use, and their error
    "KO-3, 750 rows": (750, 1, 7, 9, "gaussian", 0.030),
    "KO-3, 5,000 rows": (5000, 1, 11, 3, "gaussian", 0.025),
    "Plate, 20,000 rows": (20_000, 2, 9, 1, "linear", 0.035),
}


@cache
def data(case, seed):
    rows, rng = CASES[case][0], np.random.default_rng(seed)
    if case.startswith("KO-3"):
        X = rng.random((rows + TEST_ROWS, 2))
        Y = kraichnan_orszag(X)
    else:
        plate = HeatPlate()
        X = plate.draw(rows + TEST_ROWS, rng)
        Y = np.array([plate.solve(x) for x in X])
    return X[:rows], Y[:rows], X[rows:], Y[rows:]


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def timed(function, *arguments, clock=time.process_time):
    began = clock()
    return function(*arguments), clock() - began


def projecting_tree(case, classifier, jobs=1):
    _, rank, depth, *_ = CASES[case]
    patches = create("ppca", rank=rank, coordinates=None)
    tree = create("tree", max_depth=depth, local_model=patches, classifier=classifier)
    return Surrogate(tree, n_jobs=jobs)


@cache
def projection(case, classifier):
    """For each draw: the projection's RMSE, the fit's seconds on one core, and the leaves."""
    results = []
    for seed in range(CASES[case][3]):
        X, Y, X_new, Y_new = data(case, seed)
        model, seconds = timed(projecting_tree(case, classifier).fit, X, Y)
        leaves = model.fitted_.describe()["leaves"]
        results.append((rms(model.project(X_new, Y_new) - Y_new), seconds, leaves))
    return np.array(results)


def clustered_pca(case, seed, leaves):
    """The peer, from scikit-learn: k-means on the outputs, a PCA of each, and a forest to route."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.ensemble import ExtraTreesClassifier

    X, Y, X_new, Y_new = data(case, seed)
    began = time.process_time()
    labels = KMeans(leaves, random_state=0).fit_predict(Y)
    kept = np.bincount(labels)[labels] > CASES[case][1]
    patches = {k: PCA(CASES[case][1]).fit(Y[labels == k]) for k in np.unique(labels[kept])}
    forest = ExtraTreesClassifier(30, random_state=0).fit(X[kept], labels[kept])
    seconds, routed, errors = time.process_time() - began, forest.predict(X_new), []
    for k in np.unique(routed):
        rows = Y_new[routed == k]
        errors.append(patches[k].inverse_transform(patches[k].transform(rows)) - rows)
    return rms(np.vstack(errors)), seconds


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def slides():
    def row(case):
        results = projection(case, create("rvm", basis=CASES[case][4]))
        error, seconds, leaves = np.median(results, axis=0)
        peer_error, peer_seconds = min(
            np.median(
                [clustered_pca(case, seed, count) for seed in range(len(results))], 0
            ).tolist()
            for count in {int(leaves), int(leaves) // 4, int(leaves) // 16}
        )
        return (
            *(case, f"{CASES[case][5]:.3f}", f"{error:.4f}"),
            f"{results[:, 0].min():.4f} to {results[:, 0].max():.4f}",
            *(f"{leaves:.0f}", f"{seconds:.1f} s", f"{peer_error:.4f}", f"{peer_seconds:.1f} s"),
        )

    header = ("Case", "Slides", "Tree", "Range", "Leaves", "Fit", "Peer", "Peer's fit")
    table(header, map(row, CASES))


def gates():
    def row(basis, sharp):
        classifier = create("rvm", basis=basis)
        if sharp:
            classifier = create("sharpness", classifier=classifier)
        error, seconds, _ = np.median(projection("KO-3, 750 rows", classifier), axis=0)
        name = " + ".join(basis if isinstance(basis, list) else [basis])
        return name, "yes" * sharp, f"{error:.4f}", f"{seconds:.1f} s"

    joined = ["linear", "gaussian"]
    choices = [(basis, sharp) for basis in ("linear", "gaussian", joined) for sharp in (0, 1)]
    choices.append((["linear", "adapted_gaussian"], 0))
    table(("Basis", "Sharpened", "RMSE", "Fit"), (row(*choice) for choice in choices))


def field_with_a_jump(X):
    t = np.linspace(0, 1, 60)
    beyond = (X[:, :1] - 0.3) ** 2 + (X[:, 1:2] - 0.4) ** 2 + 0.3 * X[:, 3:] > 0.3
    bump = np.exp(-(((t - 0.3 - 0.3 * X[:, :1]) / 0.2) ** 2))
    return np.sin(3 * t * (1 + X[:, :1])) * (1 + X[:, 1:2]) + X[:, 2:3] * t + beyond * bump


def wavy_jump(X):
    return np.sin(6 * X[:, 0]) + 2 * X[:, 1] ** 2 + 0.6 * (X[:, 1] > 0.5 + np.sin(5 * X[:, 0]) / 5)


def column(X):
    """The load at which it buckles or yields, whichever is less."""
    modulus, diameter, length, strength = (X * [1.4e5, 20, 400, 200] + [6e4, 10, 200, 200]).T
    return np.minimum(modulus * (np.pi * diameter / length / 4) ** 2, strength) * diameter**2


def smooth(X):
    return np.sin(6 * X[:, 0] * X[:, 1]) + 2 * (X[:, 2] - 0.5) ** 2 + X[:, 3]


def jumps():
    from sklearn.ensemble import ExtraTreesRegressor

    process = create("ppca", coordinates="gaussian_process")
    tree = create("tree", local_model=process, max_depth=3)
    models = Surrogate(tree, n_jobs=1), Surrogate(process, n_jobs=1), ExtraTreesRegressor()

    def score(model, function, inputs, rows, seed):
        X = np.random.default_rng(seed).random((rows + TEST_ROWS, inputs))
        Y = function(X)
        _, seconds = timed(model.fit, X[:rows], Y[:rows])
        errors = (model.predict(X[rows:]) - Y[rows:]).reshape(TEST_ROWS, -1)
        sizes = np.sqrt(np.mean(errors**2, axis=1) / Y.var(axis=0).mean())
        return rms(sizes), sizes.mean(), seconds

    def row(name, *problem):
        medians = [np.median([score(m, *problem, s) for s in range(3)], axis=0) for m in models]
        return name, *("{:.2g} / {:.2g} ({:.1f} s)".format(*median) for median in medians)

    problems = [
        ("Field with a curved jump, 4 inputs, 600 rows", field_with_a_jump, 4, 600),
        ("Number with a wavy jump, 2 inputs, 400 rows", wavy_jump, 2, 400),
        ("Column that buckles or yields, 4 inputs, 200 rows", column, 4, 200),
        ("KO-3, 750 rows", kraichnan_orszag, 2, 750),
        ("Smooth, 4 inputs, 300 rows", smooth, 4, 300),
    ]
    table(("Case", "Tree", "Gaussian process", "Extra trees"), (row(*each) for each in problems))


def fit_time(case, count):
    X, Y, *_ = data(case, 0)
    model = projecting_tree(case, create("rvm", basis=CASES[case][4]), count)
    return timed(model.fit, X, Y, clock=time.perf_counter)[1]


if __name__ == "__main__":
    for name in sys.argv[1:] or ("slides", "gates", "jumps"):
        {"slides": slides, "gates": gates, "jumps": jumps}[name]()

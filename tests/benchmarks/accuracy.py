"""The default model beside other libraries on the unseen studies, on one core.

python tests/benchmarks/accuracy.py
"""

import time
import warnings
from statistics import geometric_mean

import numpy as np
from engineering import relative_error
from scipy.interpolate import RBFInterpolator
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from smt.surrogate_models import KRG
from threadpoolctl import threadpool_limits
from unseen import STUDIES

from surrogate import Surrogate

SEEDS = (0, 1)
PROCESS_ROWS = 600  # of a larger table, scikit-learn's process gets the first
KRIGING_ROWS, KRIGING_OUTPUTS = 200, 3  # beyond them SMT takes minutes


def process(x, z, new):
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), nu=2.5) + WhiteKernel(1e-3, (1e-12, 1))
    return GaussianProcessRegressor(kernel).fit(x[:PROCESS_ROWS], z[:PROCESS_ROWS]).predict(new)


def kriging(x, z, new):
    def one(column):
        model = KRG(corr="matern52", n_start=1, print_global=False)
        model.set_training_values(x, column)
        model.train()
        return model.predict_values(new)

    if len(x) > KRIGING_ROWS or z.shape[1] > KRIGING_OUTPUTS:
        return np.full((len(new), z.shape[1]), np.nan)
    return np.hstack([one(column) for column in z.T])


def boosting(x, z, new):
    if z.shape[1] > 1:
        return np.full((len(new), z.shape[1]), np.nan)
    return HistGradientBoostingRegressor(random_state=0).fit(x, z[:, 0]).predict(new)


PEERS = {
    "scikit-learn's process": process,
    "SMT's kriging": kriging,
    "SciPy's RBF": lambda x, z, new: RBFInterpolator(x, z, smoothing=1e-8)(new),
    "extra trees": lambda x, z, new: ExtraTreesRegressor(random_state=0).fit(x, z).predict(new),
    "gradient boosting": boosting,
}


def by_peer(peer, x, y, new):
    """With inputs in the unit box, and standardised outputs or a field's principal components."""
    y, low, span = y.reshape(len(y), -1), x.min(axis=0), np.ptp(x, axis=0)
    x, new = (x - low) / span, (new - low) / span
    if y.shape[1] <= KRIGING_OUTPUTS:
        predicted = PEERS[peer](x, (y - y.mean(axis=0)) / y.std(axis=0), new)
        return y.mean(axis=0) + y.std(axis=0) * predicted.reshape(len(new), -1)
    z = (pca := PCA(min(*y.shape, 40), random_state=0)).fit_transform(y)
    return pca.mean_ + z.std() * PEERS[peer](x, z / z.std(), new) @ pca.components_


def score(predict, true):
    began = time.process_time()
    return relative_error(predict().reshape(true.shape), true), time.process_time() - began


def of_peers(name, seed):
    x, y, new, true = STUDIES[name].draw(seed)
    return [score(lambda peer=peer: by_peer(peer, x, y, new), true) for peer in PEERS]


def measure(name, seed):
    """Each method's error and seconds, ours first; and the coverage of our 90% intervals."""
    (x, y, new, true), model = STUDIES[name].draw(seed), Surrogate(n_jobs=1)
    ours = score(lambda: model.fit(x, y).predict(new), true)
    low, high = model.predict_interval(new)
    seen = STUDIES[name].observe(true, np.random.default_rng(seed))
    return [ours, *of_peers(name, seed)], np.mean((low <= seen) & (seen <= high))


def main():
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    print("| Study | Runs | Error | Seconds | Best peer | Error | Seconds | Ratio | Coverage |")
    print("|---" * 9 + "|")
    ratios = []
    for name, study in STUDIES.items():
        scores, coverages = zip(*(measure(name, seed) for seed in SEEDS), strict=True)
        ours, *theirs = np.exp(np.log(scores).mean(axis=0))
        best = np.nanargmin([error for error, _ in theirs])
        ratios.append(ours[0] / theirs[best][0])
        print(
            f"| {name} | {study.runs:,} | {ours[0]:.2g} | {ours[1]:.2f} | {list(PEERS)[best]} "
            f"| {theirs[best][0]:.2g} | {theirs[best][1]:.2f} | {ratios[-1]:.2g} "
            f"| {np.mean(coverages):.0%} |",
            flush=True,
        )
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()

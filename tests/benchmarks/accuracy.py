"""The default model beside other libraries on generated problems, on one core.

python tests/benchmarks/accuracy.py
"""

import time
import warnings
from statistics import geometric_mean

import generated
import numpy as np
from scipy.interpolate import RBFInterpolator
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from smt.surrogate_models import KRG
from threadpoolctl import threadpool_limits

from surrogate import Surrogate

SEEDS = (10, 11, 12)
KRIGING_ROWS, KRIGING_OUTPUTS = 200, 3  # beyond them SMT takes minutes


def process(x, z, new):
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), nu=2.5) + WhiteKernel(1e-3, (1e-12, 1))
    return GaussianProcessRegressor(kernel).fit(x, z).predict(new)


def kriging(x, z, new):
    def one(column):
        model = KRG(corr="matern52", n_start=1, print_global=False)
        model.set_training_values(x, column)
        model.train()
        return model.predict_values(new)

    if len(x) > KRIGING_ROWS or z.shape[1] > KRIGING_OUTPUTS:
        return np.full((len(new), z.shape[1]), np.nan)
    return np.hstack([one(column) for column in z.T])


PEERS = {
    "scikit-learn's process": process,
    "SMT's kriging": kriging,
    "SciPy's RBF": lambda x, z, new: RBFInterpolator(x, z, smoothing=1e-8)(new),
    "extra trees": lambda x, z, new: ExtraTreesRegressor(random_state=0).fit(x, z).predict(new),
}


def by_peer(peer, x, y, new):
    """With inputs in the unit box, and a field reduced to 40 principal components."""
    y, low, span = y.reshape(len(y), -1), x.min(axis=0), np.ptp(x, axis=0)
    pca = PCA(min(y.shape[1], 40))
    z = pca.fit_transform(y) if y.shape[1] > KRIGING_OUTPUTS else y - y.mean(axis=0)
    predicted = PEERS[peer]((x - low) / span, z / z.std(), (new - low) / span) * z.std()
    predicted = predicted.reshape(len(new), -1)
    return y.mean(axis=0) + (predicted @ pca.components_ if z.shape != y.shape else predicted)


def measure(name, seed):
    """Each method's error and seconds, ours first; and the coverage of our 90% intervals."""
    x, y, new, true = generated.make(name, seed)

    def score(predict):
        began = time.process_time()
        misses = predict().reshape(true.shape) - true
        return np.sqrt(np.mean(misses**2) / true.var(axis=0).mean()), time.process_time() - began

    model = Surrogate(n_jobs=1)
    scores = [score(lambda: model.fit(x, y).predict(new))]
    scores += [score(lambda peer=peer: by_peer(peer, x, y, new)) for peer in PEERS]
    low, high = model.predict_interval(new)
    seen = generated.observe(name, true, np.random.default_rng(seed))
    return scores, np.mean((low <= seen) & (seen <= high))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    print("| Problem | Rows | Error | Seconds | Best peer | Error | Seconds | Ratio | Coverage |")
    print("|---" * 9 + "|")
    ratios = []
    for name, (_, _, rows, *_) in generated.PROBLEMS.items():
        scores, coverages = zip(*(measure(name, seed) for seed in SEEDS), strict=True)
        ours, *theirs = np.median(scores, axis=0)
        best = np.nanargmin([error for error, _ in theirs])
        ratios.append(ours[0] / theirs[best][0])
        print(
            f"| {name} | {rows} | {ours[0]:.2g} | {ours[1]:.1f} | {list(PEERS)[best]} "
            f"| {theirs[best][0]:.2g} | {theirs[best][1]:.1f} | {ratios[-1]:.2g} "
            f"| {np.mean(coverages):.0%} |",
            flush=True,
        )
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")

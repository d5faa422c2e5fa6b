"""Fields whose features move. The last four problems had no part in development.

python tests/benchmarks/moving.py [NAME ...]
"""

import sys
import time

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from surrogate import Surrogate

NEW, FEATURE_SHARE = 100, 0.02
LINE, PLANE = np.linspace(0, 1, 600), qmc.Halton(2, seed=1).random(2000)
SPACE = qmc.Halton(3, seed=1).random(3000)


def hydraulic_jump(x, s):
    froude, place = 2 + 3 * x[0], 0.25 + 0.4 * x[1] + 0.1 * x[0]
    upstream = 1 + 0.5 * x[2] * s
    ratio = (np.sqrt(1 + 8 * froude**2) - 1) / 2
    return upstream * (1 + (ratio - 1) / (1 + np.exp((place - s) / 0.004)))


def absorber(x, s):
    """The amplitude of a mass with a tuned absorber."""
    mass, tuning, damping, w = 0.05 + 0.15 * x[0], 0.8 + 0.3 * x[1], 0.02 + 0.04 * x[2], 0.5 + s
    spring = tuning**2 + 2j * damping * tuning * w
    return np.abs(1 / (1 + 0.02j * w - w**2 - mass * w**2 * spring / (spring - w**2)))


def solitons(x, s):
    speeds, starts, t = (1.5 + x[0], 0.5 + 0.5 * x[1]), (0.1, 0.25), 0.1 + 0.2 * x[2]
    waves = zip(speeds, starts, strict=True)
    return sum(c / np.cosh(50 * c**0.5 * (s - at - c * t)) ** 2 for c, at in waves)


def oblique_shock(x, p):
    angle = 0.5 + 0.5 * x[0]
    behind = (p[:, 0] - 0.1 - 0.2 * x[1]) * np.sin(angle) - p[:, 1] * np.cos(angle)
    return 1 + (1 + 2 * x[2]) * np.sin(angle) ** 2 * (1 + np.tanh(behind / 0.01))


def contact(x, p):
    """Hertz's pressure under an ellipsoid."""
    centre, radii = 0.35 + 0.3 * x[:2], 0.2 * (0.5 + x[2]) ** (1 / 3) * np.array([1 + x[3] / 2, 1])
    return np.sqrt(np.maximum(1 - np.sum(((p - centre) / radii) ** 2, axis=1), 0)) * radii[1]


def blast(x, p):
    front, r = 0.3 + 0.25 * x[2], np.linalg.norm(p - [*(0.3 + 0.4 * x[:2]), 0], axis=1)
    return (0.4 + 0.6 * (r / front) ** 4) / (1 + np.exp((r - front) / 0.015)) / front


def buckley_leverett(x, s):
    """A front of water in oil, behind which the saturation falls."""
    front, height = 0.3 + 0.5 * x[0] * (0.6 + 0.4 * x[1]), 0.4 + 0.3 * x[2]
    return (1 - (1 - height) * np.sqrt(s / front)) / (1 + np.exp((s - front) / 0.003))


def echo(x, s):
    """A pulse, and its reflection from a flaw."""
    times, sizes = (0.1, 0.35 + 0.5 * x[0]), (1, 0.2 + 0.5 * x[1])
    waves = zip(times, sizes, strict=True)
    return sum(
        a * np.exp(-(((s - t) / 0.04) ** 2)) * np.sin((90 + 40 * x[2]) * (s - t)) for t, a in waves
    )


def crack(x, p):
    """The stress about a blunted tip."""
    z = (p[:, 0] - 0.3 - 0.4 * x[0] + 1j * (p[:, 1] - 0.4 - 0.2 * x[1])) * np.exp(-0.8j * x[2])
    return (1 + x[3]) * np.cos(np.angle(z) / 2) ** 2 / (np.abs(z) ** 2 + 0.02**2) ** 0.25


def melt_pool(x, p):
    """Temperatures that level off at the melting point."""
    r = np.linalg.norm((p - [0.3 + 0.4 * x[0], 0.5, 0]) * [1 - 0.5 * x[1], 1, 1.5], axis=1)
    heat = (1.5 + x[2]) * np.exp(-((r / 0.35) ** 2))
    return heat - 0.7 * np.clip(heat - 0.8, 0, 0.5)


PROBLEMS = {  # points, inputs, runs
    hydraulic_jump: (LINE, 3, 40),
    absorber: (LINE, 3, 50),
    solitons: (LINE, 3, 80),
    oblique_shock: (PLANE, 3, 30),
    contact: (PLANE, 4, 60),
    blast: (SPACE, 3, 50),
    buckley_leverett: (LINE, 3, 40),
    echo: (LINE, 3, 60),
    crack: (PLANE, 4, 60),
    melt_pool: (SPACE, 3, 30),
}


def at_feature(points, truth):
    """The points of each run between whose neighbours the true field changes most."""
    points = points.reshape(len(points), -1)
    changes = np.ptp(truth[:, KDTree(points).query(points, 5)[1]], axis=2)
    return changes >= np.quantile(changes, 1 - FEATURE_SHARE, axis=1, keepdims=True)


def main(names):
    print("| Problem | Runs | Modes | Default | Stated | Covered | At the feature | Fit, s |")
    for solve, (points, inputs, runs) in PROBLEMS.items():
        if names and solve.__name__ not in names:
            continue
        X = qmc.LatinHypercube(inputs, seed=7).random(runs)
        new = np.random.default_rng(8).random((NEW, inputs))
        Y, truth = (np.array([solve(x, points) for x in rows]) for rows in (X, new))
        start = time.perf_counter()
        model = Surrogate().fit(X, Y, points=points)
        seconds, spread = time.perf_counter() - start, np.sqrt(truth.var(axis=0).mean())
        modes = Surrogate("gaussian_process").fit(X, Y)
        errors = [each.predict(new) - truth for each in (modes, model)] + [model.rmse_]
        low, high = model.predict_interval(new)
        inside = (low <= truth) & (truth <= high)
        cells = [f"{np.sqrt(np.mean(each**2)) / spread:.2%}" for each in errors]
        cells += [f"{inside.mean():.0%}", f"{inside[at_feature(points, truth)].mean():.0%}"]
        print(f"| {solve.__name__} | {runs} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

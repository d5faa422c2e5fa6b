"""What a generated study is: a solver, a design of runs, and the faults of its results."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats


def uniform(count, width, rng):
    return rng.random((count, width))


def hypercube(count, width, rng):
    return stats.qmc.LatinHypercube(width, rng=rng).random(count)


def correlated(count, width, rng):
    """As the operating points of a plant are, which follow its load."""
    shared = rng.standard_normal((count, 2)) @ np.cos(np.outer([1, 2], np.arange(width)))
    return stats.norm.cdf(0.7 * shared + 0.5 * rng.standard_normal((count, width)))


def levels(count, width, rng):
    """As in a campaign of tests: a few settings of each input but the first."""
    x = rng.random((count, width))
    steps = 2 + np.arange(1, width) % 4
    x[:, 1:] = np.round(x[:, 1:] * steps) / steps
    return x


class Study(NamedTuple):
    solve: Callable
    ranges: list  # of each input: (low, high), or (low, high, "log") where it is drawn in decades
    runs: int
    design: Callable = uniform
    noise: float = 0.0  # over the standard deviation of the outputs
    failures: float = 0.0  # the share of runs that did not converge, and are far off

    def inputs(self, count, rng):
        unit = self.design(count, len(self.ranges), rng)
        columns = [
            low * (high / low) ** u if log else low + (high - low) * u
            for u, (low, high, *log) in zip(unit.T, self.ranges, strict=True)
        ]
        return np.column_stack(columns)

    def observe(self, y, rng):
        sizes = np.where(rng.random(len(y)) < self.failures, 2.0, self.noise)
        return y + (sizes * rng.standard_normal(y.shape).T).T * y.std(axis=0)

    def draw(self, seed=0, test_rows=1000):
        """Training inputs and observed outputs, then test inputs and their exact outputs."""
        rng = np.random.default_rng(seed)
        x, new = self.inputs(self.runs, rng), self.inputs(test_rows, rng)
        return x, self.observe(self.solve(x), rng), new, self.solve(new)


def relative_error(predicted, true):
    """The RMSE over the standard deviation. Up to 12 outputs count alike, whatever their units."""
    squares, variances = np.mean((predicted - true) ** 2, axis=0), true.var(axis=0)
    if np.size(variances) <= 12:
        return float(np.sqrt(np.mean(squares / variances)))
    return float(np.sqrt(squares.mean() / variances.mean()))


def integrate(slope, state, step, steps, every=None):
    """Classical Runge-Kutta, for all runs at once: the last state, or one in `every`."""
    kept = []
    for number in range(1, steps + 1):
        a = slope(state)
        b = slope(state + step / 2 * a)
        c = slope(state + step / 2 * b)
        state = state + step / 6 * (a + 2 * b + 2 * c + slope(state + step * c))
        if every and number % every == 0:
            kept.append(state)
    return np.stack(kept, axis=-1) if every else state

"""Growing a kernel one feature at a time, and keeping each only where it pays."""

from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Samples
from surrogate_plugins.gaussian_process import proposals
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.matern import SMOOTHNESSES
from surrogate_plugins.gaussian_process.tuning import Problem, Tuned, evaluate, tune
from surrogate_plugins.gaussian_process.warp import Warp

PILOT_ROWS = 300
TUNING_ROWS = 5000
TUNING_OUTPUTS = 32
LEAST_ROWS = 12  # fewer support nothing but lengths and noise
MARGIN = 1.0  # in log likelihood
BLOCK = 500


def problem_of(samples: Samples, sketched: bool = True) -> Problem:
    """A bounded random part of the rows, without copies, which would pass for proof of no noise."""
    rows = samples.head(TUNING_ROWS)
    _, firsts, run = np.unique(rows.runs, return_index=True, return_inverse=True)
    both = np.hstack([rows.x, rows.y])
    distinct = np.abs(both - both[firsts[run]]).max(axis=1) > 1e-4
    distinct[firsts] = True
    rows, count = rows.take(distinct), int(distinct.sum())
    return Problem(rows.x, sketch(rows.y) if sketched else rows.y, rows.weights, np.zeros(count), [np.arange(count)])


def sketch(y: Array) -> Array:
    """A few columns with about the same y yᵀ: the leading ones, and random sums of the others."""
    if y.shape[1] <= TUNING_OUTPUTS:
        return y
    half = TUNING_OUTPUTS // 2
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (y.shape[1] - half, half))
    return np.hstack([y[:, :half], y[:, half:] @ signs / np.sqrt(half)])


def typical_error(tuned: Tuned) -> float:
    """The mean length of the held-out residuals. Squares would rest on the few worst rows."""
    lengths = np.linalg.norm(tuned.held_out[0], axis=1)
    return float(lengths.mean() * np.exp(tuned.freedom / len(lengths)))


@final
@attrs.frozen
class Search:
    """Which features may be tried."""

    context: Context
    smoothness: float | None = None
    warp: bool = True
    rotate: bool = True
    detail: bool = True
    outliers: bool = True

    def run(self, problem: Problem) -> Tuned:
        """Lengths, warps and smoothness on a few rows; then all features on all of them."""
        head = slice(PILOT_ROWS)
        arrays = (problem.x[head], problem.y[head], problem.weights[head], problem.slack[head])
        tuned = self._lengths(Problem(*arrays, [np.arange(len(arrays[0]))]))
        if len(problem.x) < LEAST_ROWS:
            return tuned
        if len(problem.x) > PILOT_ROWS:
            kernel = self._warps(tuned).kernel
            tuned = self._tune(kernel, self._cut(problem, kernel), 6)
        return self.resume(tuned)

    def resume(self, tuned: Tuned) -> Tuned:
        """Try the features that the kernel does not have yet."""
        for stage in (self._outliers, self._warps, self._directions, self._smoothness, self._detail, self._outliers):
            tuned = stage(tuned)
            if DEBUG: print(stage.__name__, round(tuned.score/len(tuned.problem.x),3), round(tuned.freedom,1), f"{typical_error(tuned):.3g}", tuned.kernel.smoothness, len(tuned.kernel.warp.columns), (tuned.problem.slack>0).sum(), round(time.process_time(),2))
        return tuned

    def _tune(self, kernel: Kernel, problem: Problem, steps: int) -> Tuned:
        return tune(kernel, problem, self.context, steps, turn=proposals.can_turn(kernel))

    def _cut(self, problem: Problem, kernel: Kernel) -> Problem:
        return problem.cut(kernel, BLOCK if len(problem.x) <= 2000 else 320)

    def _lengths(self, problem: Problem) -> Tuned:
        warps = [Warp.identity()]
        if self.warp and len((skew := proposals.skew_warp(problem.x)).columns):
            warps.append(skew)
        kernels = [Kernel.initial(problem.x, self.smoothness or 2.5, warp) for warp in warps]
        return min((self._tune(kernel, problem, 10) for kernel in kernels), key=lambda t: t.score)

    def _warps(self, tuned: Tuned) -> Tuned:
        if not self.warp:
            return tuned
        trial = self._tune(proposals.with_warps(tuned), tuned.problem, 8)
        trial = self._tune(proposals.without_idle_warps(trial), tuned.problem, 8)
        return _better(tuned, trial)

    def _smoothness(self, tuned: Tuned) -> Tuned:
        """Walk toward the Gaussian while that pays; if it never does, toward the exponential."""
        if self.smoothness is not None:
            return tuned
        place, best = SMOOTHNESSES.index(tuned.kernel.smoothness[0]), tuned
        for way in (SMOOTHNESSES[place + 1 :], SMOOTHNESSES[:place][::-1]):
            for smoothness in way:
                trial = self._tune(proposals.with_smoothness(best.kernel, smoothness), best.problem, 4)
                if _better(best, trial) is best:
                    break
                best = trial
            if best is not tuned:
                return self._tune(best.kernel, best.problem, 6)
        return tuned

    def _directions(self, tuned: Tuned) -> Tuned:
        varying = np.count_nonzero(np.ptp(tuned.problem.x, axis=0))
        if not self.rotate or varying < 2 or tuned.kernel.directions.size:
            return tuned
        trial = tune(proposals.with_directions(tuned), tuned.problem, self.context, 3, turn=False)
        best = _better(tuned, trial)
        if proposals.can_turn(trial.kernel):
            best = _better(best, self._tune(trial.kernel, trial.problem, 12))
        if best is tuned or len(best.problem.groups) == 1:
            return best
        return self._tune(best.kernel, self._cut(best.problem, best.kernel), 4)

    def _detail(self, tuned: Tuned) -> Tuned:
        if not self.detail or len(tuned.kernel.smoothness) > 1:
            return tuned
        return _better(tuned, self._tune(proposals.with_detail(tuned), tuned.problem, 10))

    def _outliers(self, tuned: Tuned) -> Tuned:
        """Loosen the rows that their neighbours contradict, if the others then come out better."""
        slack = proposals.outlier_slack(*tuned.held_out)
        if not self.outliers or not slack.any():
            return tuned
        loosened = attrs.evolve(tuned.problem, slack=slack)
        trial = attrs.evolve(evaluate(tuned.kernel, loosened, self.context), freedom=tuned.freedom)
        if DEBUG: print("   outl", typical_error(trial) / typical_error(tuned))
        if typical_error(trial) > OUT * typical_error(tuned):
            return tuned
        return self._tune(trial.kernel, loosened, 6)


def _better(current: Tuned, trial: Tuned) -> Tuned:
    return trial if trial.score < current.score - MARGIN else current
DEBUG=0
OUT=.95
import time

"""Sparse Bayesian logistic regression: Tipping and Faul's (2003) sequential algorithm.

Weight j has the prior N(0, a_j), and a_j = 0 prunes it. The variances `a` maximise Laplace's
approximation to the evidence. Their algorithm finds the posterior mode again after every change
of one a_j. Here the Gaussian approximation serves for many changes, and the evidence at the new
mode decides whether they stand.
"""

import attrs
import numpy as np

from surrogate_plugins.rvm.laplace import LaplacePosterior, LogisticProblem, laplace
from surrogate_plugins.rvm.moves import SIZE_PENALTY, STEP_GAIN, Moves

SCAN_GAIN = 2.0  # in log evidence: what a shortlist must bring for another to follow
MOST_ROUNDS = 50
FIRST_STEPS = 8
SHORTLIST = 128
STRIDE = 1_000_003  # a prime, so that the first shortlist keeps step with no pattern in the design
MANY = 1000  # candidates, from which a shortlist saves time


def maximise_evidence(problem: LogisticProblem) -> LaplacePosterior:
    """The posterior at a local maximum of the evidence, reached from the empty model.

    Every move looks at all the candidates that it may choose from. So many of them are taken
    in shortlists: first an even sample, then the most promising in a scan of them all.
    """
    nothing = np.zeros(0)
    best = laplace(problem, nothing.astype(np.intp), nothing, nothing)
    count = len(problem.design)
    if count < MANY:
        return _ascend(problem, best)
    shortlist = np.arange(SHORTLIST) * STRIDE % count
    for number in range(MOST_ROUNDS):
        shortlist = np.union1d(shortlist, best.active)
        start = attrs.evolve(best, active=shortlist.searchsorted(best.active))
        top = _ascend(attrs.evolve(problem, design=problem.design[shortlist]), start)
        best = attrs.evolve(top, active=shortlist[top.active])
        if number and _penalised_evidence(top) - _penalised_evidence(start) < SCAN_GAIN:
            break
        gains = Moves(problem, best, 0).best_changes()[1]
        if gains.max() < STEP_GAIN:
            break
        shortlist = np.argpartition(-gains, SHORTLIST)[:SHORTLIST]
    return best


def _ascend(problem: LogisticProblem, best: LaplacePosterior) -> LaplacePosterior:
    """Rounds of moves. As in a trust region, their number follows the last round's success."""
    steps = FIRST_STEPS
    for _ in range(MOST_ROUNDS):
        moves = Moves(problem, best, steps)
        if not (taken := moves.make()):
            break
        (active,) = moves.variances.nonzero()
        trial = laplace(problem, active, moves.variances[active], moves.mean[active])
        gain = _penalised_evidence(trial) - _penalised_evidence(best)
        if gain > 0:
            best, steps = trial, max(steps, 2 * taken)
            if gain < STEP_GAIN:
                break
        elif taken > 1 and gain < -STEP_GAIN:
            steps = max(taken // 4, 1)
        else:
            break
    return best


def _penalised_evidence(posterior: LaplacePosterior) -> float:
    return posterior.log_evidence - SIZE_PENALTY * len(posterior.active)

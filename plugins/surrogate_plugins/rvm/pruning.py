"""From fitted bases to a gate that keeps only the surviving functions, in bounded memory."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from surrogate import Array, Context, Features, Indices, Samples
from surrogate_plugins.rvm.evidence import maximise_evidence
from surrogate_plugins.rvm.gate import CHUNK_ROWS, SparseGate
from surrogate_plugins.rvm.laplace import LogisticProblem, laplace

ROUNDING = 1e-12  # a function that varies by less than this share of its size is constant
USUAL_ENTRIES = 2**23  # of a design matrix: 64 MiB
MOST_ENTRIES = 2**26
FEWEST_ROWS = 4096


def prune(
    candidates: Sequence[Features],
    samples: Samples,
    labels: Array,
    importance: Array,
    context: Context,
) -> SparseGate:
    """Choose among the centred functions and a bias.

    Where memory cannot hold them all on every row, they are chosen on rows drawn by their
    `importance` (n,), and the few that are left are weighed again on many more.
    """
    counts = [features(samples.x[:1]).shape[1] for features in candidates]
    rows, _ = _rows_that_fit(importance, sum(counts), context)
    design, means = _design(candidates, sum(counts), samples.x[rows], samples.weights[rows])
    posterior = maximise_evidence(LogisticProblem(design, labels[rows], samples.weights[rows]))
    complete = design.shape[1] == len(samples)
    del design

    chosen = posterior.active > 0
    kept, ends = _survivors(candidates, counts, posterior.active[chosen] - 1)
    means, mode = means[posterior.active[chosen]], posterior.mode.coefficients[chosen]
    bias = posterior.mode.coefficients[~chosen].sum()
    if not complete:
        rows, inflation = _rows_that_fit(importance, len(mode), context)
        weights = samples.weights[rows] * inflation
        design, means = _design(kept, len(mode), samples.x[rows], weights)
        # The bias is left free, since drawing rows has changed the odds of the classes.
        variances = np.append(1 / ROUNDING, posterior.variances[chosen])
        problem = LogisticProblem(design, labels[rows], weights)
        again = laplace(problem, np.arange(len(design)), variances, 0 * means).mode.coefficients
        means, mode, bias = means[1:], again[1:], again[0]
    parts = tuple(mode[start:end] for start, end in zip([0, *ends], ends, strict=False))
    return SparseGate(tuple(kept), parts, float(bias - mode @ means), posterior.log_evidence)


def _rows_that_fit(
    importance: Array, functions: int, context: Context
) -> tuple[Indices | slice, Array | float]:
    """Rows by priority sampling, and the factors on their weights that leave sums unbiased."""
    count = len(importance)
    room = min(max(USUAL_ENTRIES // (functions + 1), FEWEST_ROWS), count)
    if room * functions > MOST_ENTRIES:
        raise ValueError(
            f"The RVM got {functions:,} basis functions, and on {count:,} rows it has memory for "
            f"{MOST_ENTRIES // room:,}. Give the basis fewer, for instance with centers=1000."
        )
    if room == count:
        return slice(None), 1.0
    priorities = importance / (1 - context.rng().random(count))
    order = np.argpartition(-priorities, room)
    rows, threshold = order[:room], priorities[order[room]]
    return rows, np.maximum(threshold / importance[rows], 1)


def _design(
    candidates: Sequence[Features], count: int, x: Array, weights: Array
) -> tuple[Array, Array]:
    """The bias and the centred functions, (1 + k, n), and the means that they lost, (1 + k,)."""
    design = np.empty((1 + count, len(x)))
    design[0] = 1
    for start in range(0, len(x) if candidates else 0, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        np.concatenate([features(x[rows]).T for features in candidates], out=design[1:, rows])
    means = design @ (weights / weights.sum())
    means[0] = 0
    design -= means[:, None]
    design[np.vecdot(design, design) < len(x) * (ROUNDING * means) ** 2] = 0
    return design, means


def _survivors(
    candidates: Sequence[Features], counts: Sequence[int], active: Indices
) -> tuple[list[Features], list[int]]:
    """The bases cut down to the `active` functions, and where each ends among those."""
    kept, ends = [], []
    for features, count, stop in zip(candidates, counts, accumulate(counts), strict=True):
        start, end = active.searchsorted([stop - count, stop])
        if start < end:
            kept.append(features.select(active[start:end] - (stop - count)))
            ends.append(int(end))
    return kept, ends

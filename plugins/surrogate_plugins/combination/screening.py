"""Ranking all candidates by their correlation with the residuals, without forming their terms.

A candidate is a parent times an extension, so all the correlations are one matrix product.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surrogate import Array, Context, Samples
from surrogate_plugins.combination.candidates import Candidates
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.hierarchies import Hierarchies
from surrogate_plugins.combination.indices import Index, Term, all_terms, pack, terms_of
from surrogate_plugins.combination.moments import HEAVY, task_rows, weighted_derivatives
from surrogate_plugins.combination.selection import Shortlist, critical_value

SKETCHED_OUTPUTS = 4  # more are screened by this many random combinations of them
CLEAR_PASS = 2  # times the critical value
EXTRA_TERMS = 40  # are listed beyond those that pass clearly, where that is cheap
PROBE_MARGIN = 4  # covers the scatter of an estimate from few probes


def screen(
    candidates: Candidates,
    hierarchies: Hierarchies,
    present: Sequence[Term],
    residuals: Samples,
    probes: Samples | None,
    room: int,
    context: Context,
    trust: Array | None = None,
) -> Shortlist:
    """The candidates of the highest score for about `room` new terms.

    `probes` are residuals of white noise. A candidate's gain on them is the share of it that the
    present terms do not span, and only that share counts as its norm.
    """
    if not (candidates.open.any() and residuals.y.any()):
        return Shortlist([], np.zeros(0), 1.0)
    mixing = np.eye(outputs := residuals.y.shape[1])
    if outputs > SKETCHED_OUTPUTS:
        mixing = context.rng().standard_normal((outputs, SKETCHED_OUTPUTS))
    mixing /= np.abs(residuals.y).max()  # into the range of single precision
    sketch = residuals.replace(y=residuals.y.dot(mixing), gradients=lambda old: mixing.T @ old)
    design = Design.of(hierarchies, pack(all_terms(candidates.factors(), hierarchies.sizes)))
    gains = _gains(candidates, design, sketch, trust, context)
    if probes is not None:
        gains /= np.clip(PROBE_MARGIN * _gains(candidates, design, probes, None, context), 1e-7, 1)

    counts, extra = np.outer(*candidates.unknowns).ravel(), int(np.sqrt(HEAVY / len(residuals))) + 1
    cells = (candidates.open.ravel() & (counts <= room + EXTRA_TERMS)).nonzero()[0]
    counts, deviates = counts[cells], candidates.deviates[candidates.kinds.take(cells)]
    scores = (
        gains.take(cells) / counts / critical_value(deviates, _effective_dof(sketch.y) * counts)
    )
    budget = min(int(counts @ (scores > CLEAR_PASS)), 3 * room // 2) + min(extra, EXTRA_TERMS)
    best = np.arange(len(cells))
    if len(cells) > 8 * budget:  # enough, although an index may fill several cells
        best = (-scores).argpartition(8 * budget)[: 8 * budget]
    best = best[(-scores[best]).argsort()]

    blocks: dict[Index, list[Term]] = {}
    known, listed = set(present), []
    for rank, cell in enumerate(cells[best].tolist()):
        if (index := candidates.index(cell)) not in blocks:
            blocks[index] = [t for t in terms_of(index, hierarchies.sizes) if t not in known]
            listed.append(rank)
            if (budget := budget - len(blocks[index])) <= 0:
                break
    return Shortlist(list(blocks.values()), deviates[best[listed]], _effective_dof(residuals.y))


def _gains(
    candidates: Candidates,
    design: Design,
    residuals: Samples,
    trust: Array | None,
    context: Context,
) -> Array:
    """Σ ‖φᵀ W r‖² / (φᵀ W φ) over a candidate's terms φ, over the mean of ‖r‖²."""
    down = candidates.unknowns[0]
    rows, weights = task_rows(design, residuals), residuals.weights
    sums = residuals.reduce(partial(_correlate, design, int(down.sum()), trust), context, rows)
    total, squares = float(weights.sum()), float(np.vdot(weights * residuals.y.T, residuals.y.T))
    gains: Array = np.einsum("mpe,mpe->pe", sums[1:], sums[1:]) / (sums[0] + 1e-6 * total + 1e-30)
    for axis, counts in enumerate(candidates.unknowns):
        if len(counts) < gains.shape[axis]:
            gains = np.add.reduceat(gains, counts.cumsum() - counts, axis)
    if trust is not None and residuals.gradients is not None:
        slopes, shares = weighted_derivatives(residuals, trust)
        squares += np.vdot(shares, np.sum(slopes**2, axis=2))
        total *= residuals.observations / len(residuals)
    return gains / (squares / total + 1e-30)


def _correlate(design: Design, parents: int, trust: Array | None, residuals: Samples) -> Array:
    """(1 + m, parents, extensions): the products' squared norms, then their scalar products."""
    sums = np.zeros((1 + residuals.y.shape[1], parents, len(design) - parents), dtype=np.float32)
    step = max(design.chunk, 512)
    for start in range(0, len(residuals), step):
        rows = slice(start, start + step)
        values = design(residuals.x[rows], np.float32)  # enough for a ranking
        down, across = values[:parents], values[parents:]
        weighted = across * residuals.weights[rows].astype(np.float32)
        sums[0] += (down * down) @ (across * weighted).T
        for total, errors in zip(sums[1:], residuals.y[rows].T, strict=True):
            total += down @ (weighted * errors.astype(np.float32)).T
        if trust is not None and (chunk := residuals.take(rows)).gradients is not None:
            # By the product rule. A parent and its extension have no input in common.
            squares, *pulls = _along_derivatives(design, trust, chunk)
            sums[0] += squares[:parents] @ (across**2).T + down**2 @ squares[parents:].T
            for total, pull in zip(sums[1:], pulls, strict=True):
                total += pull[:parents] @ across.T + down @ pull[parents:].T
    return sums


def _along_derivatives(design: Design, trust: Array, residuals: Samples) -> list[Array]:
    """(p, n) each: Σₖ wₖ (∂ₖφ)², and then Σₖ wₖ ∂ₖφ ∂ₖr for each output."""
    partials, columns = design.partials(residuals.x)
    slopes, weights = weighted_derivatives(residuals, trust)
    weighted = partials * weights[columns]
    factors = [partials, *(each[columns] for each in np.moveaxis(slopes, 2, 0))]
    return [np.einsum("spn,spn->pn", weighted, each).astype(np.float32) for each in factors]


def _effective_dof(residuals: Array) -> float:
    """tr(C)² / tr(C²) for the outputs' covariance C: Satterthwaite's degrees of freedom."""
    covariance = residuals[:2048].T @ residuals[:2048]
    return max(float(covariance.trace() ** 2 / (np.vdot(covariance, covariance) + 1e-300)), 1.0)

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
from surrogate_plugins.combination.moments import task_rows, weighted_derivatives
from surrogate_plugins.combination.selection import Shortlist, critical_value

SKETCHED_OUTPUTS = 8  # more are screened by this many random combinations of them
EXTRA_TERMS = 32
CHEAP_WORK, MOST_WORK = 5e7, 8e9  # rows times the square of the terms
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
    errors = residuals.y - np.average(residuals.y, axis=0, weights=residuals.weights)
    if not (candidates.open.any() and errors.any()):
        return Shortlist([], np.zeros(0), 1.0)
    errors /= (largest := np.abs(errors).max())
    residuals = residuals.replace(y=errors, gradients=lambda old: old / largest)
    dof = _effective_dof(errors)
    if errors.shape[1] > SKETCHED_OUTPUTS:
        sketch = context.rng().standard_normal((errors.shape[1], SKETCHED_OUTPUTS))
        residuals = residuals.replace(y=errors @ sketch, gradients=lambda old: sketch.T @ old)
    design = Design.of(hierarchies, pack(all_terms(candidates.factors(), hierarchies.sizes)))
    gains = _gains(candidates, design, residuals, trust, context)
    if probes is not None:
        gains /= np.clip(PROBE_MARGIN * _gains(candidates, design, probes, None, context), 1e-7, 1)

    scores = gains / _critical_values(candidates, _effective_dof(residuals.y))
    counts, budget = np.outer(*candidates.unknowns), 3 * room // 2 + EXTRA_TERMS
    cells = np.flatnonzero(candidates.open & (counts <= budget))
    if len(residuals) * budget**2 > CHEAP_WORK:  # then list few beyond those that clearly pass
        passing = int(counts.flat[cells] @ (scores.flat[cells] > 2))
        affordable = max(int(np.sqrt(MOST_WORK / len(residuals))) - len(present), 2 * room // 3)
        budget = min(budget, passing + EXTRA_TERMS // 2, affordable)
    if len(cells) > 8 * budget:  # enough, although an index may fill several cells
        cells = cells[np.argpartition(-scores.flat[cells], 8 * budget)[: 8 * budget]]

    blocks: dict[Index, list[Term]] = {}
    known, listed = set(present), []
    for cell in cells[np.argsort(-scores.flat[cells])].tolist():
        if budget > 0 and (index := candidates.index(cell)) not in blocks:
            blocks[index] = [t for t in terms_of(index, hierarchies.sizes) if t not in known]
            budget -= len(blocks[index])
            listed.append(cell)
    significance = candidates.significance[candidates.kinds.flat[listed]]
    return Shortlist(list(blocks.values()), significance, dof)


def _critical_values(candidates: Candidates, dof: float) -> Array:
    """The gain that each candidate needs; computed once for each kind and size."""
    (down, rows), (across, columns) = (
        np.unique(n, return_inverse=True) for n in candidates.unknowns
    )
    sizes, which = np.unique(np.outer(down, across), return_inverse=True)
    return critical_value(candidates.significance[:, None], dof * sizes)[
        candidates.kinds, which[rows][:, columns]
    ]


def _gains(
    candidates: Candidates,
    design: Design,
    residuals: Samples,
    trust: Array | None,
    context: Context,
) -> Array:
    """Σ ‖φᵀ W r‖² / (φᵀ W φ) over a candidate's terms φ, per unknown and over mean ‖r‖²."""
    down, across = candidates.unknowns
    rows, weights = task_rows(design, residuals), residuals.weights
    sums = residuals.reduce(partial(_correlate, design, int(down.sum()), trust), context, rows)
    gains = np.sum(sums[1:] ** 2, axis=0) / (sums[0] + 1e-6 * weights.sum())
    gains = np.add.reduceat(gains, np.cumsum(down) - down, axis=0)
    gains = np.add.reduceat(gains, np.cumsum(across) - across, axis=1)
    noise = weights @ np.sum(residuals.y**2, axis=1) / weights.sum() + 1e-30
    if trust is not None and residuals.gradients is not None:
        slopes, shares = weighted_derivatives(residuals, trust)
        total = noise * weights.sum() + np.vdot(shares, np.sum(slopes**2, axis=2))
        noise = total / (weights.sum() * residuals.observations / len(residuals))
    per_unknown: Array = gains / (noise * np.outer(down, across))
    return per_unknown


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
    """tr(C)² / tr(C²) for the outputs' covariance C: Satterthwaite's degrees of dof."""
    covariance = residuals[:2048].T @ residuals[:2048]
    return max(float(np.trace(covariance) ** 2 / (np.sum(covariance**2) + 1e-300)), 1.0)

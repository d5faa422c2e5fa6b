"""From the searches to one model, and to residuals that are held out.

Where every fold has a search that never saw it, residuals are held out from the choice of terms
too, and the model averages the searches' priors. Many rows share one search: the residuals of the
rows that it saw are then scaled up to the size of those that it did not.
"""

import operator
from collections.abc import Sequence
from functools import reduce

import attrs
import numpy as np

from surrogate import FOLDS, Array, Context, Fit, Indices, Mask, Samples
from surrogate_plugins.combination.combining import COMBINATIONS
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.indices import pack, unpack
from surrogate_plugins.combination.model import Leverage, SparseGrid, evaluate
from surrogate_plugins.combination.moments import Moments, whitener
from surrogate_plugins.combination.search import Rules, Search

LEVERAGE_TERMS = 128
BAND_WORK = 2e10  # bands times the cube of the terms
MOST_BANDS = 6
SWEEPS = 3
BAG = 0


def assemble(
    searches: Sequence[Search],
    searched_rows: int,
    rules: Rules,
    combine: str,
    samples: Samples,
    context: Context,
) -> Fit:
    """Solve on all the rows. Search f has seen the first `searched_rows`, except for fold f."""
    terms, starts = _unite(searches)
    design = Design.of(rules.hierarchies, terms)
    members = [np.flatnonzero(samples.folds == fold) for fold in range(FOLDS)]
    folds = [samples.take(rows) for rows in members]
    parts = [Moments.of(design, fold, context) for fold in folds]
    total = reduce(operator.add, parts)
    bands = _bands(total.squares, max(len(search.terms) for search in searches))

    def without(fold: int) -> Moments:
        return reduce(operator.add, parts[:fold] + parts[fold + 1 :])

    def tune(moments: Moments, start: Array) -> list[Array]:
        return [rules.penalty.tune(moments.outputs(band), terms, start, SWEEPS) for band in bands]

    def solve(moments: Moments, weights: Sequence[Array]) -> Array:
        coefficients = np.zeros_like(moments.right)
        for band, own in zip(bands, weights, strict=True):
            kept = np.flatnonzero(own < np.inf)
            part = moments.terms(kept).outputs(band)
            system = rules.penalty.system(part, terms[kept], own[kept])
            solution = COMBINATIONS[combine](
                system, part.right, terms[kept], rules.hierarchies.sizes
            )
            coefficients[np.ix_(kept, band)] = solution
        return coefficients

    tuned = [tune(without(fold), start) for fold, start in enumerate(starts)]

    def hold_out(fold: int) -> Array:
        coefficients = solve(without(fold), tuned[fold % len(tuned)])
        return folds[fold].y - evaluate(design, coefficients, folds[fold].x)

    residuals = np.empty_like(samples.y)
    residuals[np.concatenate(members)] = np.concatenate(
        spread_out(hold_out, FOLDS, samples, context)
    )
    if len(searches) == 1:
        seen = (samples.folds != 0) & (np.arange(len(samples)) < searched_rows)
        residuals[seen] *= _optimism(residuals, samples.weights, seen)

    if samples.overflow is not None:
        total += Moments.of(
            design, attrs.evolve(samples.head(0), overflow=samples.overflow), context
        )
    weights = [_average(band) for band in zip(*tuned, strict=True)]
    if BAG:
        coefficients = sum(solve(total, own) for own in tuned) / len(tuned)
    else:
        coefficients = solve(total, weights)
    model = _model(rules, terms, coefficients, total, _average(weights))
    if len(samples) > 50 * LEVERAGE_TERMS:  # leaving one row out changes next to nothing
        return Fit(model, residuals)
    own = model.leverage(samples.x)
    return Fit(model, residuals, np.sqrt(1 + own / np.maximum(1 - samples.weights * own, 0.01)))


def spread_out(function, count, samples, context):
    if samples.x.size < 2000:
        return [function(k) for k in range(count)]
    return context.map(function, range(count))


def _unite(searches: Sequence[Search]) -> tuple[Indices, Array]:
    """All the searches' terms, and each search's penalty weights: infinite for terms it lacks."""
    owned = [unpack(search.terms) for search in searches]
    union = sorted(set().union(*owned), key=lambda term: (len(term), term))
    place = {term: row for row, term in enumerate(union)}
    weights = np.full((len(searches), len(union)), np.inf)
    for row, terms, search in zip(weights, owned, searches, strict=True):
        row[[place[term] for term in terms]] = search.weights
    return pack(union), weights


def _average(weights: Sequence[Array]) -> Array:
    """The penalty weights of the mean prior variance."""
    with np.errstate(divide="ignore"):
        average: Array = 1 / np.mean(1 / np.array(weights), axis=0)
    return average


def _bands(squares: Array, terms: int) -> list[Indices]:
    """Groups of outputs that share penalty weights: the smaller the outputs, the wider."""
    count = int(np.clip(BAND_WORK / terms**3, 1, min(MOST_BANDS, len(squares))))
    edges = np.geomspace(1, len(squares) + 1, count + 1)[1:-1].round().astype(int) - 1
    edges = np.maximum(edges, np.arange(1, count))
    return np.split(np.argsort(-squares, kind="stable"), edges)


def _optimism(residuals: Array, weights: Array, seen: Mask) -> float:
    """The factor by which the residuals of the `seen` rows are too small."""
    if seen.all() or not seen.any():
        return 1.0
    sizes = np.linalg.norm(residuals, axis=1)  # not squared, which a few rows would dominate
    inside, outside = (np.average(sizes[rows], weights=weights[rows]) for rows in (seen, ~seen))
    return float(outside / inside) if outside > inside > 0 else 1.0


def _model(
    rules: Rules, terms: Indices, coefficients: Array, moments: Moments, weights: Array
) -> SparseGrid:
    kept = np.flatnonzero(weights < np.inf)
    terms, coefficients, weights = terms[kept], coefficients[kept], weights[kept]
    moments = moments.terms(kept)
    variances = np.maximum(moments.gram.diagonal() - moments.gram[0] ** 2 / moments.rows, 0)
    energies = np.append(0, (variances * np.sum(coefficients**2, axis=1))[1:])
    leading = np.append(0, 1 + np.argsort(-energies[1:], kind="stable")[: LEVERAGE_TERMS - 1])
    system = rules.penalty.system(moments.terms(leading), terms[leading], weights[leading])
    leverage = Leverage(Design.of(rules.hierarchies, terms[leading]), whitener(system))
    design, shares = Design.of(rules.hierarchies, terms), energies / (energies.sum() or 1)
    return SparseGrid(rules.hierarchies.family, terms, design, coefficients, shares, leverage)

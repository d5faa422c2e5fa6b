"""From the searches to one model, and to residuals that are held out.

Where every fold has a search that never saw it, residuals are held out from the choice of terms
too, and the model averages the searches' priors. Many rows share one search: the residuals of the
rows that it saw are then scaled up to the size of those that it did not.
"""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Self, final

import attrs
import numpy as np

from surrogate import FOLDS, Array, Context, Fit, Indices, Mask, Samples, leave_one_out
from surrogate_plugins.combination.combining import COMBINATIONS
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.indices import pack, unpack
from surrogate_plugins.combination.model import Leverage, SparseGrid, evaluate
from surrogate_plugins.combination.moments import Moments, whitener
from surrogate_plugins.combination.search import AdaptiveAlgorithm, Search, map_folds

LEVERAGE_TERMS = 128
BAND_WORK = 2e10  # bands times the cube of the terms
MOST_BANDS = 6
SWEEPS = 3
Solved = tuple[Moments, Array]  # a model, as its sums over rows and its penalty weights


@final
@attrs.frozen(eq=False)
class Assembly:
    """The union of the searches' terms. Bands of outputs of like size share penalty weights."""

    searches: Sequence[Search]
    algorithm: AdaptiveAlgorithm
    combine: str
    terms: Indices  # (p, order)
    starts: Array  # (searches, p): each one's penalty weights, infinite for the terms it lacks

    @classmethod
    def of(cls, searches: Sequence[Search], algorithm: AdaptiveAlgorithm, combine: str) -> Self:
        owned = [unpack(search.terms) for search in searches]
        union = sorted(set().union(*owned), key=lambda term: (len(term), term))
        place = {term: row for row, term in enumerate(union)}
        starts = np.full((len(searches), len(union)), np.inf)
        for start, terms, search in zip(starts, owned, searches, strict=True):
            start[[place[term] for term in terms]] = search.weights
        return cls(searches, algorithm, combine, pack(union), starts)

    def fit(self, samples: Samples, mean: Array, searched_rows: int, context: Context) -> Fit:
        """Solve on all rows, of y less its `mean`. The searches saw the first `searched_rows`."""
        design = Design.of(self.algorithm.hierarchies, self.terms)
        members = [np.flatnonzero(samples.folds == fold) for fold in range(FOLDS)]
        values = min(len(samples), 1000) * len(self.terms)

        def sum_up(fold: int) -> Moments:
            return Moments.of(design, samples.in_memory().take(members[fold]), context)

        parts = map_folds(sum_up, FOLDS, values, context)
        bands = self._bands(np.sum([part.squares for part in parts], axis=0))

        def without(fold: int) -> Moments:
            return reduce(operator.add, parts[:fold] + parts[fold + 1 :])

        def tune(fold: int) -> list[Array]:
            moments, start, penalty = without(fold), self.starts[fold], self.algorithm.penalty
            return [penalty.tune(moments.outputs(b), self.terms, start, SWEEPS) for b in bands]

        def predict(fold: int) -> Array:
            coefficients = self._solve(without(fold), bands, tuned[fold % len(tuned)])
            return evaluate(design, coefficients, samples.x.take(members[fold], axis=0))

        tuned = map_folds(tune, len(self.searches), values, context)
        predictions = map_folds(predict, FOLDS, values, context)
        residuals = samples.y.copy()
        residuals[np.concatenate(members)] -= np.concatenate(predictions)
        if len(self.searches) == 1:
            seen = (samples.folds != 0) & (np.arange(len(samples)) < searched_rows)
            residuals[seen] *= _optimism(residuals, samples.weights, seen)

        total = reduce(operator.add, parts)
        if samples.overflow is not None:
            rest = attrs.evolve(samples.head(0), overflow=samples.overflow)
            total += Moments.of(design, rest, context)
        weights = [_harmonic_mean(band) for band in zip(*tuned, strict=True)]
        if len(self.searches) > 1 and self.combine == "joint" and np.ptp(samples.folds):
            smaller = {f: (without(f), _harmonic_mean(tuned[f])) for f in np.unique(samples.folds)}
            whole = total, _harmonic_mean(weights)
            residuals *= self._error_ratios(whole, smaller, residuals, samples)
        coefficients = self._solve(total, bands, weights)
        coefficients[0] += mean
        model = self._model(coefficients, total, _harmonic_mean(weights))
        return Fit(model, residuals, _held_out_spread(model, samples))

    def _error_ratios(
        self, whole: Solved, smaller: dict[int, Solved], residuals: Array, samples: Samples
    ) -> Array:
        """(n, 1): the whole model's error over that of the model without the row's fold.

        Those have fewer rows and terms, which on exact data makes them far worse. On noisy data
        more terms overfit, so the ratio's exponent rises from 0 at 3% error to 1 at 0.1%.
        """
        error = np.sqrt(np.sum(residuals**2) / (np.sum(samples.y**2) + 1e-300))
        ratios = np.ones((FOLDS, 1))
        if exponent := np.interp(np.log10(error + 1e-300), [-3, -1.5], [1, 0]):
            values = Design.of(self.algorithm.hierarchies, self.terms)(samples.x)
            loo_quantile = partial(self._loo_quantile, values, samples)
            own = loo_quantile(*whole, samples.folds >= 0)
            for fold, solved in smaller.items():
                ratios[fold] = min(own / loo_quantile(*solved, samples.folds != fold), 1.0)
        return ratios[samples.folds] ** float(exponent)

    def _loo_quantile(
        self, values: Array, samples: Samples, moments: Moments, weights: Array, rows: Mask
    ) -> float:
        """The 75th percentile of ‖rᵢ‖ / (1 - hᵢᵢ), with the terms held fixed.

        It is biased low by their selection, but alike for the models that are compared.
        """
        kept = np.flatnonzero(weights < np.inf)
        part, features = moments.terms(kept), values[np.ix_(kept, rows)]
        root = whitener(self.algorithm.penalty.system(part, self.terms[kept], weights[kept]))
        whitened = root @ features
        norms = np.linalg.norm(samples.y[rows] - whitened.T @ (root @ part.right), axis=1)
        leverage = samples.weights[rows] * np.einsum("pn,pn->n", whitened, whitened)
        return float(np.quantile(leave_one_out(norms, leverage), 0.75)) + 1e-300

    def _bands(self, squares: Array) -> list[Indices]:
        """The outputs by falling size, in bands that widen geometrically."""
        affordable = BAND_WORK / max(len(search.terms) for search in self.searches) ** 3
        count = int(np.clip(affordable, 1, min(MOST_BANDS, len(squares))))
        edges = np.geomspace(1, len(squares) + 1, count + 1)[1:-1].round().astype(int) - 1
        return np.split(np.argsort(-squares, kind="stable"), np.maximum(edges, np.arange(1, count)))

    def _solve(self, moments: Moments, bands: Sequence[Indices], weights: Sequence[Array]) -> Array:
        coefficients, combine = np.zeros_like(moments.right), COMBINATIONS[self.combine]
        for band, own in zip(bands, weights, strict=True):
            kept = np.flatnonzero(own < np.inf)
            part, terms = moments.terms(kept).outputs(band), self.terms[kept]
            system = self.algorithm.penalty.system(part, terms, own[kept])
            sizes = self.algorithm.hierarchies.sizes
            coefficients[np.ix_(kept, band)] = combine(system, part.right, terms, sizes)
        return coefficients

    def _model(self, coefficients: Array, moments: Moments, weights: Array) -> SparseGrid:
        hierarchies, kept = self.algorithm.hierarchies, np.flatnonzero(weights < np.inf)
        variances = np.maximum(moments.gram.diagonal() - moments.gram[0] ** 2 / moments.rows, 0)
        energies = np.append(0, (variances * np.sum(coefficients**2, axis=1))[kept[1:]])
        ranked = kept[1:][np.argsort(-energies[1:], kind="stable")]
        leading = np.append(0, ranked[: LEVERAGE_TERMS - 1])
        terms = self.terms[leading]
        system = self.algorithm.penalty.system(moments.terms(leading), terms, weights[leading])
        return SparseGrid(
            hierarchies.family,
            hierarchies.sizes,
            self.terms[kept],
            Design.of(hierarchies, self.terms[kept]),
            coefficients[kept],
            energies / (energies.sum() or 1),
            Leverage(Design.of(hierarchies, terms), whitener(system)),
        )


def _harmonic_mean(weights: Sequence[Array]) -> Array:
    """1 / mean(1 / α): the penalty weights of the mean prior variance."""
    with np.errstate(divide="ignore"):
        average: Array = 1 / np.mean(1 / np.array(weights), axis=0)
    return average


def _optimism(residuals: Array, weights: Array, seen: Mask) -> float:
    """The mean ‖r‖ of the other rows over that of the `seen` rows, and at least 1."""
    if seen.all() or not seen.any():
        return 1.0
    sizes = np.linalg.norm(residuals, axis=1)  # not squared, which a few rows would dominate
    inside, outside = (np.average(sizes[rows], weights=weights[rows]) for rows in (seen, ~seen))
    return float(outside / inside) if outside > inside > 0 else 1.0


def _held_out_spread(model: SparseGrid, samples: Samples) -> Array | None:
    """√(1 + h / (1 - w h)), by Sherman and Morrison. None for many rows, where w h ≈ 0."""
    if len(samples) > 50 * LEVERAGE_TERMS:
        return None
    leverage = model.leverage(samples.x)
    spread: Array = np.sqrt(1 + leverage / np.maximum(1 - samples.weights * leverage, 0.01))
    return spread

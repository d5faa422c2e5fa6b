"""From the searches to one model, and to residuals that are held out.

Where every fold has a search that never saw it, residuals are held out from the choice of terms
too, and the model averages the searches' priors. Many rows share one search, whose terms
then count as parameters that were tuned on them.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Self, final

import attrs
import numpy as np

from surrogate import FOLDS, Array, Context, Fit, Indices, Samples
from surrogate_plugins.combination.combining import COMBINATIONS
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.indices import pack, unpack
from surrogate_plugins.combination.model import Leverage, SparseGrid, evaluate
from surrogate_plugins.combination.moments import Moments, whitener
from surrogate_plugins.combination.search import AdaptiveAlgorithm, Search, map_folds

LEVERAGE_TERMS = 128
BAND_WORK = 2e9  # bands times the cube of the terms
MOST_BANDS = 3
SWEEPS = 3  # that tune the penalty of a given grid; a search has done so on its way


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

    def fit(self, samples: Samples, mean: Array, searched: bool, context: Context) -> Fit:
        """Solve on all rows, of y less its `mean`. The terms were `searched` for, or given."""
        design = Design.of(self.algorithm.hierarchies, self.terms)
        members = [np.flatnonzero(samples.folds == fold) for fold in range(FOLDS)]
        cost = len(samples) * len(self.terms) ** 2

        def sum_up(fold: int) -> Moments:
            return Moments.of(
                design,
                samples.in_memory().take(members[fold]),
                context,
                self.algorithm.trust,
                self.algorithm.precision,
            )

        parts = map_folds(sum_up, FOLDS, cost, context)
        bands = self._bands(np.sum([part.squares for part in parts], axis=0))
        sweeps = 1 if searched and len(bands) == 1 else SWEEPS

        def without(fold: int) -> Moments:
            return reduce(operator.add, parts[:fold] + parts[fold + 1 :])

        def tune(fold: int) -> list[Array]:
            moments, start, penalty = without(fold), self.starts[fold], self.algorithm.penalty
            return [penalty.tune(moments.outputs(b), self.terms, start, sweeps) for b in bands]

        def predict(fold: int) -> Array:
            coefficients = self._solve(without(fold), bands, tuned[fold % len(tuned)])
            return evaluate(design, coefficients, samples.x.take(members[fold], axis=0))

        tuned = map_folds(tune, len(self.searches), cost, context)
        predictions = map_folds(predict, FOLDS, cost, context)
        residuals = samples.y.copy()
        residuals[np.concatenate(members)] -= np.concatenate(predictions)

        total = reduce(operator.add, parts)
        if samples.overflow is not None:
            rest = attrs.evolve(samples.head(0), overflow=samples.overflow)
            total += Moments.of(design, rest, context)
        weights = [_harmonic_mean(band) for band in zip(*tuned, strict=True)]
        coefficients = self._solve(total, bands, weights).astype(float)
        coefficients[0] += mean
        of_values = total if samples.gradients is None else Moments.of(design, samples, context)
        model = self._model(coefficients, total, of_values.gram, _harmonic_mean(weights))
        tuned_terms = len(self.terms) * (searched and len(self.searches) == 1)
        return Fit(
            model,
            residuals,
            _held_out_spread(model, samples),
            effective_parameters=tuned_terms * (len(samples) / samples.observations),
            training_share=1 - 1 / FOLDS,
        )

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

    def _model(
        self, coefficients: Array, moments: Moments, gram: Array, weights: Array
    ) -> SparseGrid:
        """The `gram` matrix is that of the values alone."""
        hierarchies, kept = self.algorithm.hierarchies, np.flatnonzero(weights < np.inf)
        variances = np.maximum(gram.diagonal() - gram[0] ** 2 / moments.rows, 0)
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
            Leverage(Design.of(hierarchies, terms), whitener(system.astype(float))),
        )


def _harmonic_mean(weights: Sequence[Array]) -> Array:
    """1 / mean(1 / α): the penalty weights of the mean prior variance."""
    with np.errstate(divide="ignore"):
        average: Array = 1 / np.mean(1 / np.array(weights), axis=0)
    return average


def _held_out_spread(model: SparseGrid, samples: Samples) -> Array:
    """√(1 + h / (1 - w h)), by Sherman and Morrison. Among many rows h ≈ 0."""
    if len(samples) > 50 * LEVERAGE_TERMS:
        return np.ones(len(samples))
    leverage = model.leverage(samples.x)
    spread: Array = np.sqrt(1 + leverage / np.maximum(1 - samples.weights * leverage, 0.01))
    return spread

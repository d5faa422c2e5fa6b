"""What the loop keeps between two rounds, and what held-out rows say of it."""

from typing import Self, final

import attrs
import numpy as np

from surrogate import Context, Samples, gradient_weights
from surrogate_plugins.combination.hierarchies import Hierarchies
from surrogate_plugins.combination.moments import HEAVY, RESOLUTIONS, squared_norm
from surrogate_plugins.combination.search import AdaptiveAlgorithm, Search


@final
@attrs.frozen(eq=False)
class GridState:
    """The state between two rounds."""

    hierarchies: Hierarchies
    rows: int  # in the subsample
    searches: tuple[Search, ...]  # the one at place f holds out fold f
    error: float | None = None  # the sum of the held-out residuals' norms, on this subsample
    unexplained: float = 1.0  # the sum of their squares, over that of y
    paid: bool = True  # the last round lowered the error enough
    stalled: bool = False  # no further round is worth trying on this subsample

    @property
    def cost(self) -> float:
        """Of a Gram matrix: the rows times the square of the terms."""
        return self.rows * len(self.searches[0].terms) ** 2

    def on(self, rows: int) -> Self:
        """The same searches, for a subsample of another size."""
        searches = tuple(attrs.evolve(search, gram=None) for search in self.searches)
        return attrs.evolve(self, rows=rows, searches=searches, error=None)

    def validated(self, samples: Samples, context: Context) -> Self:
        """With its errors. Norms judge a round, since a few wild rows would decide the squares."""
        norms = squares = total = 0.0
        for fold, search in enumerate(self.searches):
            rows = samples.take((samples.folds == fold).nonzero()[0]).replace(gradients=None)
            misses = search.residuals(self.hierarchies, rows, context).y
            losses = np.einsum("nm,nm->n", misses, misses)
            norms += float(rows.weights @ np.sqrt(losses))
            squares += float(rows.weights @ losses)
            total += float(np.vdot(rows.weights * rows.y.T, rows.y.T))
        return attrs.evolve(self, error=norms, unexplained=squares / (total + 1e-300))

    def adapt(
        self, algorithm: AdaptiveAlgorithm, samples: Samples, context: Context
    ) -> AdaptiveAlgorithm:
        """In the precision that the error needs, with gradients weighted by how well they fit."""
        if self.cost > HEAVY and not algorithm.penalty.whole_grids:
            size = max(squared_norm(search.coefficients) for search in self.searches)
            noise = self.unexplained * squared_norm(samples.y) / len(samples)
            if noise > 10 * RESOLUTIONS[np.float32] * size > np.finfo(np.float32).tiny ** 0.5:
                algorithm = attrs.evolve(algorithm, precision=np.float32)
        if samples.gradients is None:
            return algorithm
        misses, gradient_misses = samples.y.copy(), samples.gradients.copy()
        for fold in np.unique(samples.folds):
            held, search = samples.folds == fold, self.searches[fold % len(self.searches)]
            left = search.residuals(self.hierarchies, samples.take(held), context)
            misses[held] = left.y
            gradient_misses[held] = np.nan if left.gradients is None else left.gradients
        return attrs.evolve(algorithm, trust=gradient_weights(misses, gradient_misses))

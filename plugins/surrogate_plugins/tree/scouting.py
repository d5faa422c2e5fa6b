"""Which splits of a leaf are worth trying: those that pay for a cheap proxy of its model."""

from collections.abc import Iterator
from functools import cached_property
from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Classifier,
    Context,
    Fit,
    Gate,
    LocalModel,
    Samples,
    beats,
    create,
    reducible_share,
)
from surrogate_plugins.tree.boundary import Boundary
from surrogate_plugins.tree.cut import Cut
from surrogate_plugins.tree.em import Mixture
from surrogate_plugins.tree.gating import Proposal
from surrogate_plugins.tree.pieces import find_pieces, relevance_of
from surrogate_plugins.tree.proxies import LeastSquares, Proxy, rank_of
from surrogate_plugins.tree.starts import propose

ROWS, PROJECTED_ROWS = 2000, 20_000  # that EM sees
CALM_ROWS = 100  # fewer near a gate may all have missed a jump


@final
@attrs.frozen(eq=False)
class Scouting:
    """A leaf's rows in memory and its fit, with the settings of `TreeRefiner` for a search."""

    samples: Samples
    fit: Fit
    min_rows: int
    min_gain: float
    classifier: Classifier
    starts: tuple[str, ...]
    em_steps: int
    rivals: bool

    @cached_property
    def gates(self) -> tuple[Classifier, ...]:
        """The classifiers that compete where the leaves predict, the simplest first."""
        rivals = (Cut(), Boundary(self._relevance)) if self.rivals else ()
        return *rivals, self.classifier

    def proposals(
        self, model: LocalModel, scout: LocalModel | None, context: Context
    ) -> Iterator[Proposal | None]:
        """From the `scout`, or else from proxies that fail in the way that `model` does.

        A projection stands for itself, and for a model with too few modes. Kriging stands for
        a flexible model, and a plane for a stiff one.
        """
        samples, rank = self.samples, rank_of(self.fit.model)
        if scout is not None:
            yield self._by_em(Proxy.of(scout, samples, context), context)
        elif self.fit.projects:
            rows = samples.head(PROJECTED_ROWS)
            yield self._by_em(Proxy.projection(model, rank, rows, context), context)
        elif reducible_share(self.fit, samples) > self.min_gain / 10:  # neighbours show only a part
            yield from self._for_prediction(rank, context)

    def _for_prediction(self, rank: int, context: Context) -> Iterator[Proposal | None]:
        samples, fit, rows = self.samples, self.fit, self.samples.head(ROWS)
        if 0 < rank < samples.y.shape[1]:
            patch, place = create("ppca", rank=rank, coordinates=None), context.child("patch")
            if (proxy := Proxy.projection(patch, rank, rows, place)).error > fit.error(samples) / 2:
                yield self._by_em(proxy, place)
        pieces = find_pieces(samples, fit, self._relevance, self.starts, self.min_rows)
        if pieces.gain > self.min_gain:
            classifier = Boundary(self._relevance) if self.rivals else self.classifier
            proposal = pieces.propose(samples, classifier, context.child("pieces"))
            yield None if self._is_calm_at(proposal.gate) else proposal
        if pieces.whole_error < pieces.leaf_error / 2:
            yield self._by_em(Proxy.of(LeastSquares(), rows, context), context.child("plane"))

    def _is_calm_at(self, gate: Gate) -> bool:
        """Is the error clearly no larger near the gate than elsewhere? Then it is only noise."""
        errors, distances = self.fit.squared_errors(), np.abs(gate.log_odds(self.samples.x))
        near = self.samples.weights * (distances <= np.quantile(distances, 0.1))
        raised = np.full(len(errors), self.fit.error(self.samples) / (1 - self.min_gain))
        return bool(np.count_nonzero(near) > CALM_ROWS) and beats(errors, raised, near, sigmas=3)

    def _by_em(self, proxy: Proxy, context: Context) -> Proposal | None:
        """The best split that EM finds for the proxy, if it pays for the proxy."""
        rows = proxy.samples
        starts = {name: propose(name, rows, proxy.fit, self.min_rows) for name in self.starts}
        mixture = Mixture(rows, proxy.model, self.classifier, not proxy.fit.projects, self.min_rows)
        em = mixture.search(starts, self.em_steps, context.child("search"))
        if em is None or em.error >= (1 - self.min_gain) * proxy.error:
            return None
        return Proposal(em.start, em.gate, em.gate.log_odds(self.samples.x) > 0)

    @cached_property
    def _relevance(self) -> Array:
        return relevance_of(self.fit.model, self.samples)

"""The relevance vector machine's settings."""

from collections.abc import Sequence
from typing import final

import attrs

from surrogate import Array, Basis, Classifier, Context, Recipe, Samples, as_basis
from surrogate_plugins.rvm.gate import SparseGate

RAREST = 1e-9


def _as_bases(value: Basis | Recipe | Sequence[Basis | Recipe]) -> Basis | tuple[Basis, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return as_basis(value)
    return tuple(map(as_basis, value))


@final
@attrs.frozen
class RVM(Classifier):
    """Tipping's relevance vector machine: a logistic model that prunes its own basis.

    Attributes:
        basis: A basis, or a list of them to be joined. The bias is always a candidate, so the
            empty list gives a constant.
    """

    basis: Basis | tuple[Basis, ...] = attrs.field(default="gaussian", converter=_as_bases)  # type: ignore[assignment]

    def fit(self, samples: Samples, labels: Array, context: Context) -> SparseGate:
        from surrogate_plugins.rvm.pruning import prune  # imports scipy.linalg

        balanced = samples.in_memory().replace(weights=_balance(labels, samples.weights))
        bases = self.basis if isinstance(self.basis, tuple) else (self.basis,)
        placed = [basis.fit(balanced, context.child(i)) for i, basis in enumerate(bases)]
        return prune(placed, samples, labels, balanced.weights, context)


def _balance(labels: Array, weights: Array) -> Array:
    """Weights that give both classes the same total, so that a rare one gets its centres."""
    share = min(max(weights @ labels / weights.sum(), RAREST), 1 - RAREST)
    balanced: Array = weights * (labels / share + (1 - labels) / (1 - share)) / 2
    return balanced

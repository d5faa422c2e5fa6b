"""The relevance vector machine's settings, and the way from bases to a pruned gate."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import Array, Basis, Classifier, Context, Recipe, Samples, as_basis
from surrogate_plugins.rvm.gate import Prunable, SparseGate, prunable

ROUNDING = 1e-12  # a function that varies by less than this share of its size is constant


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

    basis: Basis | tuple[Basis, ...] = attrs.field(default="gaussian", converter=_as_bases)

    def fit(self, samples: Samples, labels: Array, context: Context) -> SparseGate:
        bases = self.basis if isinstance(self.basis, tuple) else (self.basis,)
        placed = [basis.fit(samples, context.child(i)) for i, basis in enumerate(bases)]
        candidates = [prunable(f, f(samples.x[:1]).shape[1]) for f in placed]
        return _prune(candidates, samples.x, labels, samples.weights)


def _prune(candidates: Sequence[Prunable], x: Array, labels: Array, weights: Array) -> SparseGate:
    from surrogate_plugins.rvm.evidence import Problem, maximise_evidence

    blocks = [np.ones((1, len(x))), *(features(x).T for features in candidates)]
    ends = np.cumsum([len(block) for block in blocks])
    design = np.concatenate(blocks, out=np.empty((ends[-1], len(x))))
    means = design @ (weights / weights.sum())
    means[0] = 0
    design -= means[:, None]
    design[np.einsum("kn,kn->k", design, design) < len(x) * (ROUNDING * means) ** 2] = 0
    posterior = maximise_evidence(Problem(design, labels, weights))

    mode = np.zeros(len(design))
    mode[posterior.active] = posterior.mode
    kept = [
        (features.select(np.flatnonzero(part)), part[part != 0])
        for features, start, end in zip(candidates, ends, ends[1:], strict=False)
        if (part := mode[start:end]).any()
    ]
    bias = float(mode[0] - mode @ means)
    return SparseGate(
        tuple(f for f, _ in kept), tuple(w for _, w in kept), bias, posterior.log_evidence
    )

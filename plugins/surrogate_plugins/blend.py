"""Stacking (Wolpert, 1992): a convex combination of models, weighted by held-out residuals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Context,
    Description,
    Fit,
    LocalModel,
    Mask,
    Model,
    Recipe,
    Samples,
    as_local_model,
    create,
    hookimpl,
)

OWN_WEIGHTS = 12  # outputs, at most, that each get weights of their own
LEAST_WEIGHT, LEAST_GAIN = 0.2, 0.04  # a model below both is not worth the time to evaluate
AUDITION_ROWS = 1000
AUDITION_FROM = 4000


@final
@attrs.frozen(eq=False)
class Blended(Model):
    members: tuple[Model, ...]
    weights: Array  # (k, m), each column summing to 1
    spread_weights: Array  # (k,)
    verdicts: tuple[str, ...]  # on every candidate

    def predict(self, x: Array) -> Array:
        if len(self.members) == 1:
            return self.members[0].predict(x)
        return _weighted_sum([member.predict(x) for member in self.members], self.weights)

    def gradient(self, x: Array) -> Array:
        gradients = [member.gradient(x) for member in self.members]
        return _weighted_sum(gradients, self.weights[:, :, None])

    def spread(self, x: Array) -> Array:
        return _weighted_sum([member.spread(x) for member in self.members], self.spread_weights)

    def describe(self, names: Sequence[str]) -> Description:
        parts = [member.describe(names) for member in self.members]
        lines = [f"Chosen by validation: {'; '.join(self.verdicts)}"]
        return {"kind": "blend", "lines": lines, "parts": parts}


def _weighted_sum(parts: Sequence[Array], weights: Array) -> Array:
    total: Array = parts[0] * weights[0]
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total += part * weight
    return total


def _as_models(values: Iterable[LocalModel | Recipe]) -> tuple[LocalModel, ...]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not values:
        raise ValueError(f"Got models={values!r}. Give a list of local models or their names.")
    return tuple(map(as_local_model, values))


@final
@attrs.frozen
class Blend(LocalModel):
    """Fit several models, and keep those that lower the held-out error together.

    Attributes:
        models: Local models or refiners. With many rows, all but the first audition on a
            subsample, and are dropped if they look unable to catch up with the first.
    """

    models: tuple[LocalModel, ...] = attrs.field(
        factory=lambda: (create("combination"), create("gaussian_process")), converter=_as_models
    )

    def fit(self, samples: Samples, context: Context) -> Fit:
        fits = self._fit_candidates(samples, context)
        residuals = np.array([fit.residuals for fit in fits.values()])
        if residuals.shape[2] <= OWN_WEIGHTS:
            columns = np.split(residuals, residuals.shape[2], axis=2)
            weights = np.column_stack([stack(column, samples.weights) for column in columns])
        else:
            weights = np.tile(stack(residuals, samples.weights)[:, None], residuals.shape[2])
        blended = np.einsum("knm,km->nm", residuals, weights)
        energies = samples.weights @ blended**2 + 1e-300
        shares = weights @ energies / energies.sum()

        verdicts = [f"{_kind(model)} dropped after a trial" for model in self.models]
        for number, fit, share in zip(fits, fits.values(), shares, strict=True):
            error = f"{100 * np.sqrt(fit.error(samples)):.3g}% error"
            verdicts[number] = f"{share:.0%} {_kind(self.models[number])} ({error})"
        used = np.flatnonzero(weights.any(axis=1))
        kept = [list(fits.values())[number] for number in used]
        spreads = [fit.held_out_spread(samples) for fit in kept]
        levels = [
            np.mean(np.linalg.norm(fit.residuals, axis=1) / spread) + 1e-150
            for fit, spread in zip(kept, spreads, strict=True)
        ]
        members, spread_weights = tuple(fit.model for fit in kept), shares[used] * levels
        model = Blended(members, weights[used], spread_weights, tuple(verdicts))
        return Fit(model, blended, _weighted_sum(spreads, spread_weights))

    def _fit_candidates(self, samples: Samples, context: Context) -> dict[int, Fit]:
        def fit(number: int) -> Fit:
            return self.models[number].fit(samples, context.child(number))

        numbers = range(len(self.models))
        if len(samples) <= AUDITION_FROM:
            return dict(enumerate(context.map(fit, numbers)))
        few = samples.head(AUDITION_ROWS)

        def audition(number: int) -> Fit:
            return self.models[number].fit(few, context.child(f"audition{number}"))

        first, *trials = context.map(lambda n: audition(n) if n else fit(n), numbers)
        # What more rows could do for a fourth-order method, with a margin.
        hope = 2 * (len(samples) / AUDITION_ROWS) ** (4 / samples.x.shape[1])
        limit = first.error(samples) * hope**2
        passed = [n for n, trial in enumerate(trials, 1) if trial.error(few) < limit]
        return {0: first} | dict(zip(passed, context.map(fit, passed), strict=True))


def stack(residuals: Array, row_weights: Array) -> Array:
    """(k, n, m) -> (k,): the weights, none negative and summing to 1, of the least error.

    Rows far worse than the usual count by their size, not by its square. Otherwise two or three
    of them would decide.
    """
    sizes = np.sqrt(np.einsum("knm,knm->kn", residuals, residuals).min(axis=0))
    tempered = row_weights / np.hypot(1, sizes / (3 * sizes.mean() + 1e-300))
    gram = np.einsum("knm,lnm->kl", residuals * tempered[:, None], residuals) + 1e-250
    weights = _least_on_simplex(gram, np.ones(len(gram), dtype=bool))
    while (used := weights > 0).sum() > 1:
        least = np.flatnonzero(used)[weights[used].argmin()]
        used[least] = False
        fewer = _least_on_simplex(gram, used)
        gain = 1 - (weights @ gram @ weights) / (fewer @ gram @ fewer)
        # On noisy rows only a small gain is possible, and many rows make it certain.
        if gain > LEAST_GAIN or (weights[least] > LEAST_WEIGHT and gain * len(sizes) > 2):
            break
        weights = fewer
    return weights


def _least_on_simplex(gram: Array, used: Mask) -> Array:
    """|A w|² + (Σ w - 1)², with Aᵀ A the Gram matrix, is least at a multiple of the answer."""
    from scipy.optimize import nnls

    norms = np.sqrt(gram.diagonal()[used])
    values, vectors = np.linalg.eigh(gram[np.ix_(used, used)] / np.outer(norms, norms))
    matrix = np.vstack([(vectors * np.sqrt(np.maximum(values, 0))).T, norms.min() / norms])
    weights = np.zeros(len(gram))
    weights[used] = nnls(matrix, np.append(np.zeros(len(norms)), 1))[0] * norms.min() / norms
    weights /= weights.sum()
    return weights


def _kind(model: LocalModel) -> str:
    """Its class in words, then the model that it wraps."""
    words = re.sub(r"(?<=.)(?=[A-Z][a-z])", " ", type(model).__name__.removesuffix("Refiner"))
    inner = getattr(model, "local_model", None)
    return words.lower() + (f" {_kind(inner)}" if inner else "")


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {"blend": Blend, "blend.model": Blended}

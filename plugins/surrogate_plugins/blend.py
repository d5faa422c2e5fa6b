"""Stacking (Wolpert, 1992): a convex combination of models, weighted by held-out residuals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, final, runtime_checkable

import attrs
import numpy as np

from surrogate import (
    SEPARATE_OUTPUTS,
    Array,
    Context,
    Description,
    Fit,
    LocalModel,
    MappedModel,
    Mask,
    Migration,
    Model,
    ModelAverage,
    Recipe,
    Samples,
    as_local_model,
    beats,
    create,
    hookimpl,
    optimism,
    reducible_share,
    renamed,
)

LEAST_WEIGHT, LEAST_GAIN = 0.2, 0.04  # a model below both is not worth the time to evaluate
POWER = 0.8  # under 1, since a candidate may also go astray alone
RACED_ROWS, TRIALS = 4000, ((300, 8), (1000, 4))  # with more: so many rows, and the order assumed
NEGLIGIBLE = 1e-3  # of the squared error, where the rest is noise


@final
@attrs.frozen(eq=False)
class Disagreement(MappedModel):
    """A blend f, with its spread times (1 + Σ vₖ ‖fₖ(x) − f(x)‖)^power, over its candidates.

    A model's own spread misses where its assumptions fail, and there other families differ from
    it more than usual. Those that the blend dropped count too, and cost `predict` nothing.
    """

    inner: Model
    candidates: tuple[Model, ...]
    weights: Array  # (k,): v
    power: float = POWER

    @classmethod
    def wrap(cls, blend: Fit, candidates: Sequence[Model], own: Array, others: Array) -> Fit:
        """From the errors to be expected of the blend, (n, m), and of the candidates, (k, n, m).

        vₖ is inverse to the error of fₖ, and the sum is at most 1/2 on average.
        """
        weights = np.array([1 / (_mean_norm(each) + 1e-150) for each in others])
        weights /= weights.sum()
        sums = weights @ [np.linalg.norm(each - own, axis=1) for each in others]
        scale = 2 * max(sums.mean(), _mean_norm(own)) + 1e-150
        model = cls(blend.model, tuple(candidates), weights / scale)
        return attrs.evolve(blend, model=model, spread=blend.spread * (1 + sums / scale) ** POWER)

    def map_inputs(self, x: Array) -> Array:
        return x

    def gradient(self, x: Array) -> Array:
        return self.inner.gradient(x)

    def spread(self, x: Array) -> Array:
        blended = self.inner.predict(x)
        gaps = [np.linalg.norm(each.predict(x) - blended, axis=1) for each in self.candidates]
        spread: Array = self.inner.spread(x) * (1 + self.weights @ gaps) ** self.power
        return spread

    def describe(self, names: Sequence[str]) -> Description:
        return self.inner.describe(names)


@runtime_checkable
class Borrower(Protocol):
    """A candidate that can use what others have learned, and so is fitted after them."""

    def after(self, fits: Iterable[Fit]) -> LocalModel | None:
        """The model to fit in its place, if any."""


def _mean_norm(residuals: Array) -> float:
    return float(np.linalg.norm(residuals, axis=1).mean())


def _as_models(values: Iterable[LocalModel | Recipe]) -> tuple[LocalModel, ...]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not values:
        raise ValueError(f"Got models={values!r}. Give a list of local models or their names.")
    return tuple(map(as_local_model, values))


@final
@attrs.frozen
class Blend(LocalModel):
    """Fit several models, and keep those that lower the held-out error together.

    Attributes:
        models: Local models or refiners. Put the quickest first: the others are fitted only if
            it is not good enough, and with many rows only if they do well on a subsample.
    """

    models: tuple[LocalModel, ...] = attrs.field(
        factory=lambda: (create("combination"), create("gaussian_process")), converter=_as_models
    )

    def fit(self, samples: Samples, context: Context) -> Fit:
        fits = self._fit_candidates(samples, context)
        residuals = np.array([fit.residuals for fit in fits.values()])
        factors = np.array([optimism(fit, samples) for fit in fits.values()])
        expected = residuals * factors[:, None, None]
        if residuals.shape[2] <= SEPARATE_OUTPUTS:
            columns = np.split(residuals, residuals.shape[2], axis=2)
            weights = np.column_stack([stack(each, factors, samples.weights) for each in columns])
        else:
            weights = stack(residuals, factors, samples.weights)
            weights = np.tile(weights[:, None], residuals.shape[2])
        blended = np.einsum("knm,km->nm", residuals, weights)
        energies = samples.weights @ blended**2 + 1e-300
        shares = weights @ energies / energies.sum()

        outcomes = [f"{_kind(model)} passed over" for model in self.models]
        for (number, fit), share, factor in zip(fits.items(), shares, factors, strict=True):
            error = f"{100 * factor * np.sqrt(fit.error(samples)):.3g}% error"
            outcomes[number] = f"{share:.0%} {_kind(self.models[number])} ({error})"
        used = np.flatnonzero(weights.any(axis=1))
        kept = [list(fits.values())[number] for number in used]
        spreads = [fit.held_out_spread(samples) for fit in kept]
        error_per_spread = [
            np.mean(np.linalg.norm(fit.residuals, axis=1) / spread) + 1e-150
            for fit, spread in zip(kept, spreads, strict=True)
        ]
        members, spread_weights = tuple(fit.model for fit in kept), shares[used] * error_per_spread
        model = _average(members, weights[used], spread_weights, outcomes)
        tuned, seen = shares[used] @ [(f.effective_parameters, f.training_share) for f in kept]
        spread = spread_weights @ spreads
        fit = Fit(model, blended, spread, effective_parameters=tuned, training_share=min(seen, 1))
        if len(fits) == 1:
            return fit
        candidates = [each.model for each in fits.values()]
        return Disagreement.wrap(
            fit, candidates, np.einsum("knm,km->nm", expected, weights), expected
        )

    def _fit_candidates(self, samples: Samples, context: Context) -> dict[int, Fit]:
        fits = {0: (first := self.models[0].fit(samples, context.child(0)))}
        variance = samples.y.var(axis=0).sum()

        def is_enough(fit: Fit) -> bool:
            error = optimism(fit, samples) ** 2 * fit.error(samples)
            return bool(error < context.tolerance**2 * variance)

        def could_catch_up(number: int, rows: int, order: int) -> bool:
            # The error of a method of that order falls as n^(-order/d). The factor 2 is a margin.
            ratio = 2 * (len(samples) / rows) ** (order / samples.x.shape[1])
            limit, few = first.error(samples) * ratio**2, samples.head(rows)
            if len(samples) <= RACED_ROWS or limit >= variance:  # even the mean would pass
                return True
            place = context.child(f"trial{number}").child(rows)
            place = attrs.evolve(place, tolerance=float(np.sqrt(limit / variance)))
            return bool(self.models[number].fit(few, place).error(few) < limit)

        def attempt(number: int) -> Fit | None:
            own = self.models[number]
            model = own.after(fits.values()) if isinstance(own, Borrower) else own
            if model is None:
                return None
            if model is own and not all(could_catch_up(number, *trial) for trial in TRIALS):
                return None
            return model.fit(samples, context.child(number))

        for borrows in (False, True):
            if context.is_late or any(map(is_enough, fits.values())):
                break
            if not borrows and reducible_share(first, samples) < NEGLIGIBLE:
                break
            numbers = [
                n for n, own in enumerate(self.models) if n and isinstance(own, Borrower) == borrows
            ]
            fits |= {
                n: fit for n, fit in zip(numbers, context.map(attempt, numbers), strict=True) if fit
            }
        return fits


def stack(residuals: Array, optimisms: Array, row_weights: Array) -> Array:
    """(k, n, m) -> (k,): the weights, none negative and summing to 1, of the least error.

    Row i is weighted by tᵢ = 1 / √(1 + (eᵢ / 3 ē)²), as in a pseudo-Huber loss, with eᵢ the lesser
    ‖rᵢ‖ of the two best models. Otherwise two or three rows would decide. An optimism o scales a
    residual by 1 + (o − 1) tᵢ²: all miss a failed run alike, however much they were tuned.
    """
    sizes = np.sqrt(np.einsum("knm,knm->kn", residuals, residuals))
    sizes = sizes[sizes.sum(axis=1).argsort()[:2]].min(axis=0)  # a wild model hits some by chance
    typical = 1 / np.hypot(1, sizes / (3 * sizes.mean() + 1e-300))
    residuals = residuals * (1 + np.outer(optimisms - 1, typical**2))[:, :, None]
    tempered = row_weights * typical
    gram = np.einsum("knm,lnm->kl", residuals * tempered[:, None], residuals) + 1e-250
    weights = _least_on_simplex(gram, np.ones(len(gram), dtype=bool))
    while (used := weights > 0).sum() > 1:
        least = np.flatnonzero(used)[weights[used].argmin()]
        used[least] = False
        fewer = _least_on_simplex(gram, used)
        within, without = (
            np.sum(np.tensordot(w, residuals, 1) ** 2, axis=1) for w in (weights, fewer)
        )
        # On noisy rows only a small gain is possible, and many rows make it certain.
        gain = min(2 / len(sizes), LEAST_GAIN) if weights[least] > LEAST_WEIGHT else LEAST_GAIN
        if beats(within, without, tempered, gain=gain, sigmas=0):
            break
        weights = fewer
    return weights


def _least_on_simplex(gram: Array, used: Mask) -> Array:
    """w ∝ G⁻¹ 1. If that has negative weights, the least wᵀ G w lacks one of those models."""
    norms, weights = np.sqrt(gram.diagonal()[used]), np.zeros(len(gram))
    correlations = gram[np.ix_(used, used)] / np.outer(norms, norms) + 1e-12 * np.eye(len(norms))
    weights[used] = np.linalg.solve(correlations, scales := norms.min() / norms) * scales
    if weights.min() >= 0:
        return np.asarray(weights / weights.sum())
    others = (used & (np.arange(len(gram)) != number) for number in np.flatnonzero(weights < 0))
    return min((_least_on_simplex(gram, each) for each in others), key=lambda w: w @ gram @ w)


def _average(
    members: tuple[Model, ...], weights: Array, spread_weights: Array, outcomes: Iterable[str]
) -> ModelAverage:
    heading = f"Chosen by validation: {'; '.join(outcomes)}"
    return ModelAverage(members, weights, spread_weights, "blend", heading, len(members))


def _kind(model: LocalModel) -> str:
    """Its class in words, then the model that it wraps."""
    words = re.sub(r"(?<=.)(?=[A-Z][a-z])", " ", type(model).__name__.removesuffix("Refiner"))
    inner = getattr(model, "local_model", None)
    return words.lower() + (f" {_kind(inner)}" if inner else "")


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {"blend": Blend, "blend.disagreement": Disagreement}


@hookimpl
def surrogate_migrations() -> dict[str, list[Migration]]:
    return {"blend.model": [renamed(verdicts="outcomes"), lambda fields: _average(**fields)]}

"""`Surrogate.calibrate`: the posterior of the inputs, given measurements of the outputs."""

import math
import warnings
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, final

import attrs
import numpy as np

from surrogate.core.arrays import Array
from surrogate.core.errors import SurrogateWarning
from surrogate.decisions import tempering
from surrogate.decisions.likelihood import Likelihood
from surrogate.decisions.match import Match, Measurements
from surrogate.decisions.posterior import Posterior
from surrogate.decisions.responses import Responses
from surrogate.decisions.space import Space
from surrogate.decisions.trust import Trust
from surrogate.emulator import Emulator
from surrogate.uncertainty.distributions import TOLERATED

PRIOR_DRAWS = 4096
PASSES, SETTLED = 4, 1.5  # the error around the posterior is taken anew until it changes by less
UNEXPLAINED = 0.005  # a p-value


def calibrate(
    emulator: Emulator,
    match: Match,
    priors: Any = None,
    condition: Any = None,
    count: int = 1000,
    points: Any = None,
    seed: int = 0,
    n_jobs: int | None = 1,
) -> Posterior:
    """`Surrogate.calibrate` documents the arguments."""
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"Got count={count!r}. Give a number of samples, such as 1000.")
    space = Space.of(emulator, priors, condition)
    responses, data = _measured(
        Responses(emulator, space, match.outputs, points, n_jobs=n_jobs), match
    )
    rng = np.random.default_rng(seed)
    u = rng.permutation(space.scattered(PRIOR_DRAWS, rng))
    if not len(u := u[space.allows(u)]):
        raise ValueError(f"None of {PRIOR_DRAWS:,} draws of the priors meets the conditions.")

    predict = _Predictor(responses, data.values)
    density: tempering.LogDensity = _flat
    likelihood = Likelihood.around(u, responses, data, seed)
    for turn in range(PASSES):
        old, density = density, predict.under(likelihood)
        u = tempering.temper(u, old, density, rng)
        local = Likelihood.around(u, responses, data, seed)
        if turn == PASSES - 1 or _are_alike(local, likelihood):
            break
        likelihood = local
    chains = tempering.converge(u, density, count, rng)

    best = chains.u.reshape(-1, space.width)[chains.logs.argmax()]
    p_value = likelihood.p_value(predict(best[None])[0])
    posterior = Posterior.of(space, chains, density, count, p_value, likelihood.error)
    doubts = Trust.of(emulator, responses.fitted_parts).doubts(space)
    for caveat in _caveats(
        posterior, count, {why: 1 - sound(chains.u[-1]).mean() for why, sound in doubts.items()}
    ):
        warnings.warn(caveat, SurrogateWarning, stacklevel=3)
    return posterior


def _flat(u: Array) -> Array:
    return np.zeros(len(u))


def _measured(responses: Responses, match: Match) -> tuple[Responses, Measurements]:
    """The responses that were measured, in the order of the measurements."""
    emulator = responses.typical
    size = emulator.outputs.size
    if match.outputs is None and np.size(match.observed) % math.prod(emulator.outputs.shape):
        size = emulator.underived.outputs.size  # a row of the fit, without derived outputs
    data = match.resolve(emulator.outputs.columns_of, size)
    if not (known := ~np.isnan(emulator.mean[data.columns])).any():
        raise ValueError("The model predicts none of the measured values, since no run had them.")
    data = Measurements(data.columns[known], data.values[known], data.noise[known])
    order = np.argsort(responses.columns)
    kept = order[np.searchsorted(responses.columns, data.columns, sorter=order)]
    return attrs.evolve(responses, kept=kept), data


@final
@attrs.define(eq=False)
class _Predictor:
    """Remembers the last points, for which two likelihoods in turn may ask."""

    responses: Responses
    measured: Array
    _last: tuple[Array, Array] | None = None

    def __call__(self, u: Array) -> Array:
        """(n, k); NaN for points that break the conditions."""
        if self._last is None or self._last[0] is not u:
            y, allowed = (
                np.full((len(u), len(self.measured)), np.nan),
                self.responses.space.allows(u),
            )
            y[allowed] = self.responses.values(u[allowed], near=self.measured)
            self._last = u, y
        return self._last[1]

    def under(self, likelihood: Likelihood) -> Callable[[Array], Array]:
        return lambda u: likelihood(self(u))


def _are_alike(first: Likelihood, second: Likelihood) -> bool:
    """In the total variance of each value, and in that of the largest error."""

    def sizes(each: Likelihood) -> Array:
        totals = each.deviations**2 * (1 + each.axes**2 @ each.variances)
        return np.append(totals, 1 + each.variances.max(initial=0))

    ratios = np.abs(np.log(sizes(first) / sizes(second)))
    return bool(max(ratios[:-1].mean(), ratios[-1]) < np.log(SETTLED))


def _caveats(posterior: Posterior, count: int, doubtful: dict[str, float]) -> Iterator[str]:
    if posterior.p_value < UNEXPLAINED:
        yield (
            "No input explains the measurements: the best misses them by more than the noise and "
            f"the model's error allow (p = {posterior.p_value:.1g}), so the posterior means "
            "little. Check their units, the noise, the known inputs and the priors' ranges."
        )
    if not posterior.converged:
        yield (
            f"The sampler has not converged: R̂ is {posterior.r_hat:.3g}, with "
            f"{posterior.effective_size:,.0f} effective samples of the {count:,} asked for. Fix "
            "inputs that you know, or narrow their priors."
        )
    for reason, share in doubtful.items():
        if share > TOLERATED:
            yield f"{share:.0%} of the posterior lies where {reason}. Add runs there."

"""Sampling a density on the unit cube: emcee's walkers, led to it by sequential Monte Carlo.

The walkers follow the densities old^(1 − β) new^β as β rises to 1, and are resampled at each
step from all their recent states (Dau and Chopin, 2022). So every mode keeps its share of them.
"""

import warnings
from collections.abc import Callable
from typing import Any, Self, final

import attrs
import numpy as np

from surrogate.core.arrays import Array

LogDensity = Callable[[Array], Array]

WALKERS, MOVES, MOST_STAGES = 384, 4, 200
KEPT_SHARE = 0.2  # of the states' effective number, at each step of β
COMPONENTS, FITTED_STATES, WIDENING = 8, 1024, 1.15
FIRST_STEPS, MOST_STEPS = 24, 400
R_HAT = 1.05


@final
@attrs.frozen(eq=False)
class Chains:
    """Walkers on the final density."""

    u: Array  # (steps, walkers, width)
    logs: Array  # (steps, walkers)

    @property
    def r_hat(self) -> float:
        """Gelman and Rubin's, of the worst input: √(the variance over all / that of one walker)."""
        total, own = self.u.var(axis=(0, 1)), self.u.var(axis=0, ddof=1).mean(axis=0)
        return float(np.sqrt(np.max(total / np.maximum(own, 1e-300))))

    @property
    def effective_size(self) -> float:
        """How many independent draws would give as good a mean, for the worst input."""
        total, between = self.u.var(axis=(0, 1)), self.u.mean(axis=0).var(axis=0, ddof=1)
        return float(min(self.u.shape[1] * np.min(total / (between + 1e-300)), self.logs.size))

    def thinned(self, steps: int) -> Self:
        kept = np.unique(np.linspace(0, len(self.u) - 1, steps).astype(int))
        return type(self)(self.u[kept], self.logs[kept])


def temper(u: Array, old: LogDensity, new: LogDensity, rng: np.random.Generator) -> Array:
    """From states of the `old` density to those of the `new`, in random order."""
    beta = 0.0

    def bridged(u: Array) -> Array:
        return new(u) if beta == 1 else (1 - beta) * old(u) + beta * new(u)

    for _ in range(MOST_STAGES):
        gains = new(u) - old(u)
        step = _longest_step(gains, 1 - beta)
        beta = 1.0 if step == 1 - beta else beta + step
        weights = _weights(gains, step)
        u = u[rng.choice(len(u), FITTED_STATES, p=weights)]
        u = rng.permutation(_walk(u, bridged, MOVES, rng).u.reshape(-1, u.shape[1]))
        if beta == 1:
            break
    return u


def converge(u: Array, density: LogDensity, size: int, rng: np.random.Generator) -> Chains:
    """Ever longer chains from these states, until they agree and hold `size` effective samples."""
    steps = max(FIRST_STEPS, 6 * size // WALKERS)
    most = max(MOST_STEPS, 8 * steps)
    while True:
        chains = _walk(u, density, steps, rng)
        if (chains.r_hat <= R_HAT and chains.effective_size >= 1.5 * size) or steps >= most:
            return chains
        needed = max((chains.r_hat**2 - 1) / (R_HAT**2 - 1), 1.5 * size / chains.effective_size)
        steps = int(min(steps * np.clip(1.3 * needed, 1.5, 4), most))
        u = np.vstack([chains.u[-1], rng.permutation(chains.u.reshape(-1, u.shape[1]))])


def _weights(gains: Array, step: float) -> Array:
    weights: Array = np.exp(step * (gains - gains.max()))
    weights /= weights.sum()
    return weights


def _longest_step(gains: Array, most: float) -> float:
    """That keeps the effective number of states, 1 / Σ w², above a share of those possible."""
    least = KEPT_SHARE * np.isfinite(gains).sum()
    steps = most * 0.85 ** np.arange(400)
    return float(
        next((s for s in steps if np.sum(_weights(gains, s) ** 2) * least <= 1), steps[-1])
    )


def _walk(u: Array, density: LogDensity, steps: int, rng: np.random.Generator) -> Chains:
    """From the first states. Most moves are drawn from a mixture that is fitted to all of them."""
    import emcee

    def within_cube(u: Array) -> Array:
        logs, inside = np.full(len(u), -np.inf), np.all((u >= 0) & (u <= 1), axis=1)
        logs[inside] = density(u[inside])
        return logs

    jump = emcee.moves.MHMove(_independent_proposal(u[:FITTED_STATES], rng))
    usual = 2.38 / np.sqrt(2 * u.shape[1])
    long, short = (emcee.moves.DEMove(0.3, gamma) for gamma in (usual, usual / 8))
    moves = [(jump, 0.7), (long, 0.2), (short, 0.1)]
    sampler = emcee.EnsembleSampler(WALKERS, u.shape[1], within_cube, moves=moves, vectorize=True)
    random = np.random.RandomState(rng.integers(2**32))
    start = emcee.State(u[:WALKERS], random_state=random.get_state())
    sampler.run_mcmc(start, steps, skip_initial_state_check=True)
    return Chains(sampler.get_chain(), sampler.get_log_prob())


def _independent_proposal(states: Array, rng: np.random.Generator) -> Any:
    """As emcee's `MHMove` takes it. A Gaussian mixture follows ridges, and jumps between modes."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    centre, width = states.mean(axis=0), states.shape[1]
    variances, axes = np.linalg.eigh(np.cov(states.T).reshape(width, width))
    roots = np.sqrt(variances.clip(1e-24))
    mixture = GaussianMixture(
        int(np.clip(len(states) // width**2, 1, COMPONENTS)),
        reg_covar=1e-8,
        max_iter=12,
        init_params="k-means++",
        random_state=int(rng.integers(2**32)),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # any proposal is valid
        mixture.fit((states - centre) @ axes / roots)
    means = centre + mixture.means_ * roots @ axes.T
    factors = WIDENING * (axes * roots) @ np.linalg.cholesky(mixture.covariances_)
    inverses = np.linalg.inv(factors)
    heights = np.log(mixture.weights_) - np.linalg.slogdet(factors)[1]

    def log_density(u: Array) -> Any:
        z = (u - means[:, None]) @ inverses.mT
        return np.logaddexp.reduce(heights[:, None] - np.vecdot(z, z) / 2, axis=0)

    def propose(u: Array, random: np.random.RandomState) -> tuple[Array, Array]:
        chosen = random.choice(len(means), len(u), p=mixture.weights_)
        new = means[chosen] + (factors[chosen] @ random.standard_normal((*u.shape, 1)))[..., 0]
        return new, log_density(u) - log_density(new)

    return propose

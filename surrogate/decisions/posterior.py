"""The result of a calibration, and the modes among its samples."""

import math
from typing import Any, Self, final

import attrs
import numpy as np
from numpy.typing import NDArray

from surrogate.core.arrays import Array, Indices
from surrogate.core.wording import aligned
from surrogate.decisions.space import Space
from surrogate.decisions.tempering import R_HAT, Chains, LogDensity

LINKED, LINKS = 256, 8  # samples, and the nearest that each is tried with
VALLEY = 2.0  # a fall of the log density that parts two samples
LEAST_WEIGHT = 0.01


@final
@attrs.frozen(eq=False)
class Mode:
    """A region of inputs that explains the measurements, apart from any other."""

    x: NDArray[Any]  # (d,): its sample that fits best
    weight: float  # its share of the posterior


@final
@attrs.frozen(eq=False, repr=False)
class Posterior:
    """What the measurements say of the inputs."""

    samples: NDArray[Any]  # (k, d): equally likely inputs, as `predict` and `propagate` take them
    names: tuple[str, ...]  # of their columns
    modes: tuple[Mode, ...]  # the heaviest first
    effective_size: float  # how many independent samples they are worth, for the worst input
    r_hat: float  # Gelman and Rubin's; 1 if every walker has seen the whole posterior
    converged: bool  # is R̂ at most 1.05, with as many effective samples as were asked for?
    p_value: float  # the chance of a misfit as large as that of the best sample
    model_error: float  # the model's RMS error over the noise. Above 1, more runs would help

    @classmethod
    def of(
        cls,
        space: Space,
        chains: Chains,
        density: LogDensity,
        count: int,
        p_value: float,
        model_error: float,
    ) -> Self:
        steps = max(math.ceil(3 * count / chains.u.shape[1]), 8)
        while (kept := chains.thinned(steps)).effective_size < count and steps < len(chains.u):
            steps *= 2
        order = np.random.default_rng(0).permutation(kept.logs.size)
        u, logs = kept.u.reshape(-1, space.width)[order], kept.logs.ravel()[order]
        samples, labels = space.labelled(u), _regions(u, logs, density)
        weights = np.bincount(labels) / len(labels)
        modes = tuple(
            Mode(samples[np.where(labels == own, logs, -np.inf).argmax()], float(weights[own]))
            for own in np.argsort(-weights)
        )
        size, r_hat = kept.effective_size, chains.r_hat
        converged = r_hat <= R_HAT and size >= count
        return cls(samples, space.codec.names, modes, size, r_hat, converged, p_value, model_error)

    @property
    def mean(self) -> Array:
        """(d,); NaN for a category. Between several modes, it may explain nothing."""
        mean: Array = self._numbers.mean(axis=0)
        return mean

    @property
    def spread(self) -> Array:
        """(d,): the standard deviations."""
        spread: Array = (self._numbers - self._numbers[0]).std(axis=0)
        return spread

    def interval(self, coverage: float = 0.9) -> tuple[Array, Array]:
        """The lower and the upper ends, each (d,), of central credible intervals."""
        if not 0 < coverage < 1:
            raise ValueError(f"Got coverage={coverage}. Give a share between 0 and 1, such as 0.9.")
        levels = (1 - coverage) / 2, (1 + coverage) / 2
        low, high = np.quantile(self._numbers, levels, axis=0, method="inverted_cdf")
        return low, high

    def summary(self, coverage: float = 0.9) -> str:
        """Each input that was not known, the modes if there are several, and the convergence."""
        low, high = self.interval(coverage)
        unknown = np.flatnonzero((self.samples != self.samples[0]).any(axis=0) | np.isnan(low))
        grid = [["Input", "Mean", "Deviation", f"{100 * coverage:g}% interval"]]
        for k in unknown:
            if np.isnan(low[k]):
                labels, counts = np.unique(self.samples[:, k], return_counts=True)
                shares = (
                    f"{e} {n / counts.sum():.0%}" for e, n in zip(labels, counts, strict=True)
                )
                grid.append([self.names[k], "-", "-", ", ".join(shares)])
            else:
                figures = f"{self.mean[k]:.6g}", f"{self.spread[k]:.3g}"
                grid.append([self.names[k], *figures, f"{low[k]:.6g} to {high[k]:.6g}"])
        lines = aligned(grid)
        if len(self.modes) > 1:
            grid = [["Mode", "Weight", *(self.names[k] for k in unknown)]]
            for number, mode in enumerate(self.modes, 1):
                values = (x if isinstance(x, str) else f"{x:.6g}" for x in mode.x[unknown])
                grid.append([str(number), f"{mode.weight:.0%}", *values])
            lines += ["", *aligned(grid)]
        state = "Converged" if self.converged else "Not converged"
        lines += [
            "",
            f"{state}: {self.effective_size:,.0f} effective samples, R-hat {self.r_hat:.3f}.",
            f"The best sample fits with p = {self.p_value:.2g}.",
            f"The model's error is {self.model_error:.2g} times the noise.",
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    @property
    def _numbers(self) -> Array:
        is_label = np.array([isinstance(value, str) for value in self.samples[0]])
        return np.where(is_label, np.nan, self.samples).astype(float)


def _regions(u: Array, logs: Array, density: LogDensity) -> Indices:
    """(n,): a label for each sample. Likely samples belong together if no valley parts them.

    Each is tried with its nearest, and then the regions with each other at their closest samples.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial.distance import cdist

    likely = np.flatnonzero(logs >= np.quantile(logs, 0.05))[:LINKED]
    z = (u - u.mean(axis=0)) / (u.std(axis=0) + 1e-300)
    distances = cdist(z, z[likely])
    among = distances[likely]

    def joined(pairs: Indices) -> Indices:
        first, second = likely[pairs]
        shares = np.array([0.3, 0.5, 0.7])[:, None, None]
        ways = (u[first] + shares * (u[second] - u[first])).reshape(-1, u.shape[1])
        lowest = density(ways).reshape(len(shares), -1).min(axis=0)
        return pairs[:, lowest > np.minimum(logs[first], logs[second]) - VALLEY]

    def components(pairs: Indices) -> Indices:
        graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), among.shape)
        return np.array(connected_components(graph)[1])

    rows = np.arange(len(likely))
    pairs = joined(np.array([rows.repeat(LINKS), among.argsort(axis=1)[:, 1 : LINKS + 1].ravel()]))
    labels = components(pairs)
    if labels.any():
        strangers = np.where(labels[:, None] == labels, np.inf, among).argmin(axis=1)
        labels = components(np.hstack([pairs, joined(np.array([rows, strangers]))]))
    weights = np.bincount(labels[distances.argmin(axis=1)], minlength=labels.max() + 1) / len(u)
    heavy = weights[labels] >= min(LEAST_WEIGHT, weights.max())
    return np.unique(labels[heavy][distances[:, heavy].argmin(axis=1)], return_inverse=True)[1]

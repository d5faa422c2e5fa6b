"""A small Gaussian process, which the goals fit anew for each run that they choose.

They need the covariance between points, fits to a few neighbouring runs, and milliseconds for
each fit. The model's own error gives none of those.
"""

from functools import cached_property
from typing import Self, final

import attrs
import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from surrogate.core.arrays import Array
from surrogate.core.numerics import cholesky

POLES = np.geomspace(0.03, 30, 7)  # beyond the values, in distances from their end to their median
# Logarithms of the rate of each input, the trend, the Matérn's odds and the noise:
PRIOR_MEANS, PRIOR_SPREADS = (0.0, -1.0, 0.0, -16.0), (1.3, 3.0, 4.0, 7.0)
LOWEST, HIGHEST = (-7.0, -8.0, -14.0, -26.0), (4.0, 5.0, 5.0, 1.0)
MOST_STEPS = 25
MOST_RUNS = 160  # that a goal gives to one process


@final
@attrs.frozen
class Warp:
    """z = s log(s (y − pole)) for a sign s, or z = y for s = 0."""

    sign: float = 0.0
    pole: float = 0.0

    def __call__(self, y: Array | float) -> Array:
        if not self.sign:
            return np.asarray(y)
        return self.sign * np.log(np.maximum(self.sign * (y - self.pole), 1e-300))

    def inverse(self, z: Array) -> Array:
        return self.pole + self.sign * np.exp(np.minimum(self.sign * z, 600)) if self.sign else z


@final
@attrs.frozen(eq=False)
class Kernel:
    """k = 1 + b x·x' + (1 − a) Gaussian(r) + a Matérn(r; 5/2), with r = |ρ ∘ (x − x')|."""

    rates: Array  # ρ
    trend: float  # b
    roughness: float  # a
    noise: float

    @classmethod
    def of(cls, logs: Array) -> Self:
        trend, odds, noise = np.exp(logs[-3:])
        return cls(np.exp(logs[:-3]), trend, odds / (1 + odds), noise)

    def __call__(self, a: Array, b: Array) -> Array:
        smooth, rough, _ = _correlations(cdist(a * self.rates, b * self.rates, "sqeuclidean"))
        return 1 + self.trend * (a @ b.T) + smooth + self.roughness * (rough - smooth)

    def variance(self, x: Array) -> Array:
        variance: Array = 2 + self.trend * np.vecdot(x, x)
        return variance


@final
@attrs.frozen(eq=False, slots=False)
class Kriging:
    """The posterior of r warped outputs, which share a kernel and have a scale each."""

    kernel: Kernel
    warp: Warp
    origin: Array  # (f,)
    unit: float  # of the inputs
    x: Array  # (n, f), from that origin and in that unit
    z: Array  # (n, r)
    offset: Array  # (r,)
    scales: Array  # (r,)
    loss: float  # the negative logarithm of the likelihood
    zeros: Array | None = None  # (f,): from which the inputs' logarithms are taken; NaN for none

    @classmethod
    def likeliest(cls, x: Array, y: Array, limit: float | None, zeros: Array) -> Self:
        """On the inputs or their logarithms, whichever is likelier. Sizes tend to act by powers."""
        plain = cls.fit(x, y, limit)
        if np.isnan(zeros).all():
            return plain
        logged = attrs.evolve(cls.fit(_logarithms(x, zeros), y, limit), zeros=zeros)
        return min(plain, logged, key=lambda each: each.loss)

    @classmethod
    def fit(cls, x: Array, y: Array, limit: float | None = None) -> Self:
        """The likeliest kernel under weak priors; for one output, with the likeliest warp.

        Args:
            x: (n, f), on like scales.
            y: (n, r).
            limit: A value that the warp must be able to map.
        """
        origin = x.mean(axis=0)
        unit = 2 * float(np.sqrt(np.mean(np.sum((x - origin) ** 2, axis=1)))) or 1.0
        x, warps = (x - origin) / unit, _warps(y, limit)
        evidence = _Likelihood(x, np.array([warp(y) for warp in warps]), warps)
        means, spreads, *ends = (
            np.r_[[first] * x.shape[1], rest]
            for first, *rest in (PRIOR_MEANS, PRIOR_SPREADS, LOWEST, HIGHEST)
        )

        def loss(logs: Array) -> tuple[float, Array]:
            value, slope, *_ = evidence(logs)
            pull = (logs - means) / spreads**2
            return value + pull @ (logs - means) / 2, slope + pull

        start = np.r_[means[:-1], -10.0]
        options = {"maxfun": MOST_STEPS, "ftol": 1e-4}
        bounds = np.transpose(ends)
        logs = minimize(loss, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options).x
        value, _, warp, scales = evidence(logs)
        z = warp(y)
        return cls(Kernel.of(logs), warp, origin, unit, x, z, z.mean(axis=0), scales, value)

    def of_outputs(self, y: Array) -> Self:
        """The same kernel for other outputs of these runs, (n, r), each at its likeliest scale."""
        offset = (z := self.warp(y)).mean(axis=0)
        scales = np.sqrt(np.mean((self._whitening.T @ (z - offset)) ** 2, axis=0) + 1e-200)
        return attrs.evolve(self, z=z, offset=offset, scales=scales)

    def mean(self, x: Array) -> Array:
        """(p, r)."""
        return self.offset + self.kernel(self._scaled(x), self.x) @ self._weights

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation less the noise, both (p, r)."""
        across = self.kernel(x := self._scaled(x), self.x)
        whitened = across @ self._whitening
        variances = self.kernel.variance(x) - np.vecdot(whitened, whitened)
        deviations = np.sqrt(np.maximum(variances, 1e-14))
        return self.offset + across @ self._weights, np.outer(deviations, self.scales)

    @property
    def noise(self) -> Array:
        """(r,): its standard deviation."""
        noise: Array = self.scales * np.sqrt(self.kernel.noise)
        return noise

    def explained(self, x: Array) -> Array:
        """(p, p): the share of the variance at point j that a run at point i would remove."""
        whitened = self.kernel(x := self._scaled(x), self.x) @ self._whitening
        covariance = self.kernel(x, x) - whitened @ whitened.T
        variances = np.maximum(covariance.diagonal(), 1e-14)
        shares: Array = covariance**2 / np.outer(variances + self.kernel.noise, variances)
        return shares.clip(max=1)

    def believing(self, x: Array) -> Self:
        """As if runs at those points had come out as predicted (Ginsbourger and others, 2010)."""
        if not len(x):
            return self
        z = np.vstack([self.z, self.mean(x)])
        return attrs.evolve(self, x=np.vstack([self.x, self._scaled(x)]), z=z)

    def _scaled(self, x: Array) -> Array:
        return ((x if self.zeros is None else _logarithms(x, self.zeros)) - self.origin) / self.unit

    @cached_property
    def _whitening(self) -> Array:
        """L⁻ᵀ, for the covariance L Lᵀ of the runs."""
        covariance = self.kernel(self.x, self.x) + self.kernel.noise * np.eye(len(self.x))
        return _inverse_factor(covariance).T

    @cached_property
    def _weights(self) -> Array:
        return self._whitening @ (self._whitening.T @ (self.z - self.offset))


@final
class _Likelihood:
    """Of the kernel's parameters, with the warp and each output's scale maximised out."""

    def __init__(self, x: Array, z: Array, warps: list[Warp]) -> None:
        self._warps, self._z = warps, z - z.mean(axis=1, keepdims=True)  # (warps, n, r)
        self._log_slopes = -np.array([warp.sign for warp in warps]) * z.sum(axis=(1, 2))
        self._squares, self._products = (x[:, None] - x) ** 2, x @ x.T
        # The optimiser stops by the loss's relative change, which must not depend on y's unit.
        self._baseline = len(x) * np.log(z[0].std(axis=0) + 1e-100).sum()

    def __call__(self, logs: Array) -> tuple[float, Array, Warp, Array]:
        """The negative logarithm, its gradient, and that warp and those scales."""
        kernel, (_, n, r) = Kernel.of(logs), self._z.shape
        a, trend = kernel.roughness, kernel.trend * self._products
        smooth, rough, rough_slope = _correlations(self._squares @ kernel.rates**2)
        root = _inverse_factor(1 + trend + smooth + a * (rough - smooth) + kernel.noise * np.eye(n))
        whitened = root @ self._z
        variances = np.mean(whitened**2, axis=1) + 1e-200
        losses = n / 2 * np.log(variances).sum(axis=1) - self._log_slopes
        scales = np.sqrt(variances[best := np.argmin(losses)])
        weights = root.T @ (whitened[best] / scales)
        pull = (r * root.T @ root - weights @ weights.T) / 2
        by_square = pull * (a * rough_slope - (1 - a) * smooth / 2)
        slope = np.r_[
            2 * kernel.rates**2 * np.tensordot(by_square, self._squares),
            np.vdot(pull, trend),
            a * (1 - a) * np.vdot(pull, rough - smooth),
            kernel.noise * pull.trace(),
        ]
        loss = losses[best] - r * np.log(root.diagonal()).sum()
        return loss - self._baseline, slope, self._warps[best], scales


def _logarithms(x: Array, zeros: Array) -> Array:
    """Scaled so that each input still has a range near 1."""
    logs = np.log(np.maximum(x - zeros, 1e-9)) / np.log1p(1 / np.maximum(-zeros, 1e-3))
    return np.where(np.isnan(zeros), x, logs)


def _correlations(squares: Array) -> tuple[Array, Array, Array]:
    """The Gaussian, the Matérn 5/2, and the Matérn's derivative by the squared distance."""
    r = np.sqrt(5 * squares)
    decay = np.exp(-r)
    return np.exp(-squares / 2), (1 + r + 5 / 3 * squares) * decay, -5 / 6 * (1 + r) * decay


def _inverse_factor(covariance: Array) -> Array:
    inverse: Array = lapack.dtrtri(cholesky(covariance), lower=True)[0]
    return inverse


def _warps(y: Array, limit: float | None) -> list[Warp]:
    """None, and logarithms with their pole on the side of the short tail."""
    low, middle, high = np.quantile(y, [0, 0.5, 1])
    sign, end = (1.0, low) if middle - low < high - middle else (-1.0, high)
    if limit is not None:
        end = sign * min(sign * end, sign * limit)
    if y.shape[1] > 1 or not abs(middle - end) > 1e-9 * abs(end):
        return [Warp()]
    return [Warp(), *(Warp(sign, pole) for pole in end - POLES * (middle - end))]

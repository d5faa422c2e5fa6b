"""The covariance function and its hyperparameters."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context
from surrogate_plugins.gaussian_process import matern
from surrogate_plugins.warped import InputWarp

CACHED_VALUES = 1 << 15
ROTATING_INPUTS = 32
SINGLE_ROWS = 200  # with fewer, the time goes to the interpreter
SINGLE_NOISE = 2e-6  # of the size, times √n


@final
@attrs.frozen(eq=False)
class Kernel:
    """k(u, u') = 1 + b u·u' + Σ_t a_t Matérn_t(|(u - u') E_t|), with u = warp(x) - 1/2.

    Each metric E_t is diagonal, a rate for each input. The first may have more columns, for
    oblique directions. The overall scale is left to the likelihood, so the first a_t is 1.
    """

    smoothness: tuple[float, ...]  # (t,)
    log_rates: Array  # (t, d): inverse lengths
    log_amplitudes: Array  # (t - 1,)
    log_trend: Array  # (1,): b
    log_noise: Array  # (1,): the variance at a row of weight 1
    warp: InputWarp
    frame: Array  # (d, f): the axes in which the directions are given
    directions: Array  # (f, k)
    log_oblique_rates: Array  # (k,): the rate along each direction
    jitter: float = 1e-12  # relative to the variance
    jitter_per_row: float = 1e-14
    log_gradient_noise: Array = attrs.Factory(lambda: np.zeros(0))  # (d,), if there are gradients

    @classmethod
    def initial(cls, x: Array, smoothness: float) -> Self:
        """One term, whose length is the typical distance between rows."""
        rates, none, warp = initial_rates(x, smoothness)[None], np.zeros(0), InputWarp.identity()
        trend, noise, frame = np.array([-2.0]), np.array([-5.0]), np.zeros((x.shape[1], 0))
        return cls((smoothness,), rates, none, trend, noise, warp, frame, np.zeros((0, 0)), none)

    @property
    def warp_parameters(self) -> Array:
        return self.warp.parameters

    @property
    def can_rotate(self) -> bool:
        """Are there few enough inputs to tune every entry of the directions?"""
        return len(self.frame) <= ROTATING_INPUTS

    def with_values(self, values: dict[str, Array]) -> Self:
        """Other hyperparameters, by the names of the attributes."""
        fields = {name: value for name, value in values.items() if name != "warp_parameters"}
        warp = attrs.evolve(
            self.warp, parameters=values.get("warp_parameters", self.warp_parameters)
        )
        return attrs.evolve(self, warp=warp, **fields)  # type: ignore[arg-type]

    @cached_property
    def amplitudes(self) -> Array:
        amplitudes: Array = np.exp(np.append(0, self.log_amplitudes))
        return amplitudes

    @cached_property
    def rates(self) -> Array:
        return np.exp(self.log_rates)

    @cached_property
    def oblique(self) -> Array:
        """(d, k): the further columns of the first metric."""
        return self.frame @ self.directions * np.exp(self.log_oblique_rates)

    @cached_property
    def metrics(self) -> list[Array]:
        """(d, d) for each term: E_t E_tᵀ."""
        roots = (self.embed(np.eye(len(self.frame)), t) for t in range(len(self.smoothness)))
        return [root @ root.T for root in roots]

    @property
    def trend(self) -> float:
        return float(np.exp(self.log_trend[0]))

    def noise(self, weights: Array) -> Array:
        """(n,): each row's variance, and the jitter that keeps n rows positive definite."""
        relative = self.jitter + self.jitter_per_row * len(weights)
        jitter = relative * (self.amplitudes.sum() + self.trend) / 2
        variance: Array = np.exp(self.log_noise) / weights + jitter
        return variance

    def inputs(self, x: Array) -> Array:
        """x -> u."""
        return self.warp(x) - 0.5

    def embed(self, u: Array, term: int) -> Array:
        """u E_t."""
        scaled: Array = u * self.rates[term]
        if term or not self.log_oblique_rates.size:
            return scaled
        return np.concatenate([scaled, u @ self.oblique], axis=-1)

    def pull_back(self, vectors: Array, term: int) -> Array:
        """Vectors in the embedding, in the last axis, times the transpose of E_t."""
        width = self.rates.shape[1]
        pulled: Array = vectors[..., :width] * self.rates[term]
        if vectors.shape[-1] > width:
            pulled += vectors[..., width:] @ self.oblique.T
        return pulled

    def columns(self, u: Array) -> list[Array]:
        """Centres, prepared once for any number of calls to `squares`."""
        return [matern.extend_columns(self.embed(u, t)) for t in range(len(self.smoothness))]

    def squares(self, u: Array, columns: Array, term: int) -> Array:
        """Squared distances in one term's metric."""
        return matern.extend_rows(self.embed(u, term)) @ columns

    def covariance(
        self, u: Array, centres: Array, columns: list[Array] | None = None, dtype: type = float
    ) -> Array:
        """(..., n, d), (..., c, d) -> (..., n, c), without the noise."""
        total: Array = (self.trend * u @ centres.swapaxes(-1, -2)).astype(dtype, copy=False)
        total += 1
        for term, prepared in enumerate(columns or self.columns(centres)):
            squares: Array = self.squares(u, prepared, term).astype(dtype, copy=False)
            part = matern.correlation(self.smoothness[term], squares)
            part *= float(self.amplitudes[term])
            total += part
        return total

    def variance(self, u: Array) -> Array:
        """(..., n): k(u, u), exactly."""
        variance: Array = 1 + self.trend * np.vecdot(u, u) + self.amplitudes.sum()
        return variance

    def lower_triangle(
        self, u: Array, noise: Array, context: Context | None = None, dtype: type = float
    ) -> Array:
        """(n, n): the covariance of noisy rows, with zeros above the diagonal."""
        matrix: Array = np.zeros((len(u), len(u)), dtype)
        columns = self.columns(u)

        def fill(part: slice) -> None:
            left = [prepared[:, : part.stop] for prepared in columns]
            matrix[part, : part.stop] = self.covariance(u[part], u[: part.stop], left, dtype)
            matrix[part, part] = np.tril(matrix[part, part])

        (context or Context()).map(fill, strips(len(u), len(u) // 2))
        np.fill_diagonal(matrix, self.variance(u) + noise)
        return matrix


def initial_rates(u: Array, smoothness: float) -> Array:
    """(d,): equal log rates at which a typical pair of rows is one length apart."""
    distance = np.sqrt(2 * u.var(axis=0).sum()) or 1.0
    return np.full(u.shape[1], np.log(matern.UNIT_RATE[smoothness] / distance))


def precision(noise: Array, size: float) -> type:
    """Single, where the rows' `noise` hides the rounding of covariances of that `size`."""
    is_hidden = noise.min() > SINGLE_NOISE * len(noise) ** 0.5 * size
    return np.float32 if is_hidden and len(noise) >= SINGLE_ROWS else np.float64


def strips(rows: int, columns: int, least: int = 16) -> Iterator[slice]:
    """Ranges of rows whose part of a kernel matrix stays in the cache."""
    step = max(CACHED_VALUES // max(columns, 1), least)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))

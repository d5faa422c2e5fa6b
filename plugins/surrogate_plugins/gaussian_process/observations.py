"""The covariance of values and partial derivatives (Rasmussen and Williams, 2006, section 9.4).

For a term k(s) of s = δᵀ M δ, with δ = uᵢ − uⱼ and q = M δ:

    cov(∂ₐfᵢ, fⱼ) = 2 k' qₐ        cov(∂ₐfᵢ, ∂ᵦfⱼ) = −2 k' Mₐᵦ − 4 k'' qₐ qᵦ

All derivatives here are by the kernel's warped inputs u.
"""

from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context, Indices, Mask
from surrogate_plugins.gaussian_process import matern
from surrogate_plugins.gaussian_process.kernel import Kernel, strips
from surrogate_plugins.gaussian_process.posterior import Expansion


@final
@attrs.frozen(eq=False)
class Observations:
    """N numbers for each output, row by row. Slot 0 of a row is its value, and 1 + a is ∂ₐ."""

    kernel: Kernel
    u: Array  # (n, d)
    known: Mask  # (n, 1 + d)
    rows: Indices  # (N,)
    slots: Indices  # (N,)
    y: Array  # (N, m)
    stretch: Array  # (N,): du/dx, which a derivative by x was divided by; 1 for a value
    own_noise: Array  # (N,): the variance that the kernel's hyperparameters give
    noise: Array  # (N,): with the jitter, and that of outliers
    axes: Array | None = None  # (d, k), orthonormal: if the slots are for those, not the inputs

    @classmethod
    def of(
        cls, kernel: Kernel, x: Array, y: Array, gradients: Array, weights: Array, outlying: Array
    ) -> Self:
        """From y, (n, m), its `gradients` by x, (n, d, m), and each row's `outlying` variance."""
        table = np.concatenate([y[:, None], gradients], axis=1)
        known, u = ~np.isnan(table[..., 0]), kernel.inputs(x)
        rows, slots = np.nonzero(known)
        stretch = np.column_stack([np.ones(len(x)), kernel.warp.slopes(x)])[known]
        levels = np.exp(np.append(kernel.log_noise, kernel.log_gradient_noise))
        own = levels[slots] / (weights[rows] * stretch**2)
        curvatures = sum(
            -2 * amplitude * matern.derivatives(nu, np.zeros(1), 1)[1] * metric.diagonal()
            for nu, amplitude, metric in zip(
                kernel.smoothness, kernel.amplitudes, kernel.metrics, strict=True
            )
        )
        variances = np.append(kernel.amplitudes.sum(), curvatures) + kernel.trend
        jitter = (kernel.jitter + kernel.jitter_per_row * len(rows)) * variances[slots]
        noise = own + jitter + outlying[rows]
        return cls(
            kernel, u, known, rows, slots, table[known] / stretch[:, None], stretch, own, noise
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def edges(self) -> Indices:
        """(n + 1,): where each row's observations start, with its value; and the end."""
        return np.append(np.flatnonzero(self.slots == 0), len(self))

    @cached_property
    def linear(self) -> Array:
        """(N, d): what each observation makes of the functions u₁, …, u_d of the trend."""
        directions = np.eye(self.u.shape[1]) if self.axes is None else self.axes.T
        linear: Array = np.vstack([self.u[:1], directions])[self.slots]
        linear[self.edges[:-1]] = self.u
        return linear

    def along(self, axes: Array) -> Self:
        """For their covariance alone: the derivatives along other axes, of independent noise."""
        table = self.table(self.noise[:, None])[0]
        table = np.column_stack([table[:, 0], table[:, 1:] @ axes**2])
        noise, (rows, slots) = table[table > 0], np.nonzero(table)
        return attrs.evolve(self, known=table > 0, rows=rows, slots=slots, noise=noise, axes=axes)

    def terms(self, order: int = 2, rows: slice = slice(None)) -> list["Term"]:
        """Between some `rows` and all up to their last, with that many derivatives of k."""
        kernel, terms = self.kernel, []
        for term, (smoothness, metric) in enumerate(
            zip(kernel.smoothness, kernel.metrics, strict=True)
        ):
            points = kernel.embed(self.u[: rows.stop], term)
            squares = matern.extend_rows(points[rows]) @ matern.extend_columns(points)
            np.fill_diagonal(squares[:, rows], 0)
            k = kernel.amplitudes[term] * matern.derivatives(smoothness, squares, order)
            u, pulled = self.u[: rows.stop], self.u[: rows.stop] @ metric
            if self.axes is not None:
                u, pulled, metric = (
                    u @ self.axes,
                    pulled @ self.axes,
                    self.axes.T @ metric @ self.axes,
                )
            terms.append(Term(u, pulled, metric, k))
        return terms

    def table(self, vectors: Array) -> Array:
        """(N, m) -> (m, n, 1 + d), with 0 for what is not known."""
        table = np.zeros((vectors.shape[1], *self.known.shape))
        table[:, self.known] = vectors.T
        return table

    def expansion(self, alpha: Array) -> Expansion:
        """The posterior mean, for α = K⁻¹ y."""
        table = np.moveaxis(self.table(alpha), 0, -1)
        weights, slope_weights = map(np.ascontiguousarray, (table[:, 0], table[:, 1:]))
        return Expansion(self.kernel, self.u, weights, slope_weights=slope_weights)

    def lower_triangle(self, jitter: float = 0.0, context: Context | None = None) -> Array:
        """(N, N): the covariance with the noise, and zeros above the diagonal."""
        matrix = np.zeros((len(self), len(self)))

        def fill(part: slice) -> None:
            own = slice(self.edges[part.start], self.edges[part.stop])
            matrix[own, : own.stop] = self._strip(part, own)
            matrix[own, own] = np.tril(matrix[own, own])

        (context or Context()).map(fill, strips(len(self.u), len(self) ** 2 // len(self.u), 4))
        np.fill_diagonal(matrix, (1 + jitter) * matrix.diagonal() + self.noise)
        return matrix

    def _strip(self, part: slice, own: slice) -> Array:
        i, a = self.rows[own] - part.start, self.slots[own]
        j, b = self.rows[: own.stop], self.slots[: own.stop]
        values, is_value = self.edges[: part.stop], (a == 0)[:, None]
        strip: Array = self.kernel.trend * self.linear[own] @ self.linear[: own.stop].T
        with_values = np.repeat(is_value * 1.0, part.stop, axis=1)
        for term in self.terms(rows=part):
            (k, k1, k2), (p, metric) = term.k, term.padded
            at = p[j, b]
            q = at[own, None] - p.T[a]
            with_values += np.where(is_value, k[i], 2 * k1[i] * q)
            factors = np.where(is_value, 2 * k1[i], 4 * k2[i] * q).take(j, axis=1)
            factors *= (at - p[part].take(b, axis=1))[i]
            strip += factors
            strip -= (2 * k1).take(j, axis=1)[i] * metric[a].take(b, axis=1)
        strip[:, values] += with_values
        return strip


@final
@attrs.frozen(eq=False)
class Term:
    """One term of the kernel between rows. Its covariance acts on a vector in O(n² d)."""

    u: Array  # (n, d)
    pulled: Array  # (n, d): u M, whose differences are q
    metric: Array  # (d, d): M
    k: Array  # (1 + order, n, n): its amplitude times k, k', …

    @property
    def padded(self) -> tuple[Array, Array]:
        """u M and M by slots, with zeros for the value's."""
        width = 1 + len(self.metric)
        pulled, metric = np.zeros((len(self.u), width)), np.zeros((width, width))
        pulled[:, 1:], metric[1:, 1:] = self.pulled, self.metric
        return pulled, metric

    def times(self, table: Array) -> Array:
        """(n, 1 + d) -> the same: the covariance times a vector that is laid out by slots."""
        t, _, z = self.factors(table)
        return np.column_stack(
            [self.k[0] @ table[:, 0] - 2 * np.vecdot(self.k[1], t), z @ self.metric]
        )

    def factors(self, table: Array) -> tuple[Array, Array, Array]:
        """For the vector (α, β): tᵢⱼ = qᵢⱼ·βⱼ, g = 2 k' α − 4 k'' t and z = Σⱼ g δ − 2 k' β."""
        t = self.pulled @ table[:, 1:].T
        t -= t.diagonal().copy()
        g = 2 * self.k[1] * table[:, 0] - 4 * self.k[2] * t
        return t, g, g.sum(axis=1)[:, None] * self.u - g @ self.u - 2 * self.k[1] @ table[:, 1:]

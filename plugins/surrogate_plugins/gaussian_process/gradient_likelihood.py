"""The marginal likelihood of one block of rows that have gradients.

Every hyperparameter moves the metric M or the warped inputs u. So Σ W ∘ ∂K is one pass backward
to those two, and the vectors ∂K α are one pass forward from them, which forms no matrix of
observations.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Self, cast, final

import attrs
import numpy as np

from surrogate import Array
from surrogate_plugins.gaussian_process.kernel import Kernel, strips
from surrogate_plugins.gaussian_process.likelihood import Contribution, Likelihood, factorize
from surrogate_plugins.gaussian_process.observations import Observations, Term
from surrogate_plugins.gaussian_process.posterior import Expansion
from surrogate_plugins.gaussian_process.tuning_set import TuningSet


@final
@attrs.frozen(eq=False)
class GradientLikelihood(Likelihood):
    """The covariance K = L Lᵀ of a block's observations, and α = K⁻¹ y."""

    block: TuningSet
    kernel: Kernel
    seen: Observations
    y: Array
    factor: Array

    @classmethod
    def of(cls, block: TuningSet, kernel: Kernel) -> Self:
        assert block.gradients is not None
        arrays = block.x, block.y, block.gradients, block.weights, block.outlier_noise
        seen = Observations.of(kernel, *arrays)
        factor = factorize(seen.lower_triangle())
        return cls(block, kernel, seen, seen.y, factor)

    @property
    def log_determinant(self) -> float:
        """For the derivatives by x, so that warps can be compared."""
        return float(2 * np.log(self.factor.diagonal() * self.seen.stretch).sum())

    def expansion(self) -> Expansion:
        return self.seen.expansion(self.alpha)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Of the values, each without its row's gradient too."""
        root, residuals, variances = self.root, [], []
        for start, stop in pairwise(self.seen.edges):
            own = root[start:, start:stop]
            covariances = np.linalg.solve(own.T @ own, np.eye(stop - start)[0])
            residuals.append(covariances @ self.alpha[start:stop])
            variances.append(covariances[0])
        return np.array(residuals), np.array(variances)

    def contributions(
        self, free: Sequence[str], w: Array, precision: float, probes: Array
    ) -> Iterator[Contribution]:
        kernel, seen = self.kernel, self.seen
        noises = seen.own_noise[:, None] * (seen.slots[:, None] == range(seen.known.shape[1]))
        for name, own in (("log_noise", noises[:, :1]), ("log_gradient_noise", noises[:, 1:])):
            yield (name, 0), w.diagonal() @ own, own * probes
        pulled, loads = kernel.trend * w @ seen.linear, kernel.trend * seen.linear.T @ probes
        yield ("log_trend", 0), np.array([np.vdot(pulled, seen.linear)]), seen.linear @ loads
        moves = None
        if "warp_parameters" in free:
            moves, values = self._moves(), seen.edges[:-1]
            action = kernel.trend * seen.linear @ (moves.mT @ probes[:, None, values])[..., 0].mT
            action[:, values] += (moves @ loads[:, None])[..., 0].mT
            yield ("warp_parameters", 0), 2 * np.tensordot(moves, pulled[values], 2), action
            yield ("warp_parameters", 0), *self._by_stretch(w, precision, probes)

        tables, width = seen.table(probes[..., 0].T), len(kernel.frame)
        for number, term in enumerate(seen.terms(order=3)):
            total, by_u, by_metric = _backward(term, seen, w)
            if number:
                action = np.array([term.times(table)[seen.known, None] for table in tables])
                yield ("log_amplitudes", number - 1), np.array([total]), action
            if moves is not None:
                action = _forward(term, seen, tables, moves, None)
                yield ("warp_parameters", 0), np.tensordot(moves, by_u, 2), action
            for name, changes in self._changes(free, number):
                action = _forward(term, seen, tables, None, changes)
                yield (name, number * width), np.tensordot(changes, by_metric, 2), action

    def _changes(self, free: Sequence[str], term: int) -> Iterator[tuple[str, Array]]:
        """∂M, (p, d, d), for each field. Each is a bᵀ + b aᵀ."""
        kernel = self.kernel
        pairs = {"log_rates": (np.diag(kernel.rates[term]),) * 2}
        if term == 0 and "log_oblique_rates" in free:
            pairs["log_oblique_rates"] = (kernel.oblique.T,) * 2
        if term == 0 and "directions" in free:
            axis, direction = np.indices(kernel.directions.shape).reshape(2, -1)
            scaled = kernel.oblique * np.exp(kernel.log_oblique_rates)
            pairs["directions"] = kernel.frame.T[axis], scaled.T[direction]
        for name, (a, b) in pairs.items():
            product = a[:, :, None] * b[:, None]
            yield name, product + product.mT

    def _moves(self) -> Array:
        """∂u, (p, n, d), for the warp's parameters."""
        columns = np.tile(self.kernel.warp.columns, 3)
        moves = np.zeros((len(columns), *self.seen.u.shape))
        moves[np.arange(len(columns)), :, columns] = self.kernel.warp.sensitivities(self.block.x).T
        return moves

    def _by_stretch(self, w: Array, precision: float, probes: Array) -> tuple[Array, Array]:
        """A warp also scales each derivative: ∂K = S C + C S, for C = K less its own noise."""
        seen, warp, factor = self.seen, self.kernel.warp, self.factor
        changes = warp.sensitivities(self.block.x, of_slopes=True)[seen.rows]
        changes *= (seen.slots[:, None] == 1 + np.tile(warp.columns, 3)) / seen.stretch[:, None]

        def covariance_times(vectors: Array) -> Array:
            return factor @ (factor.T @ vectors) - seen.own_noise[:, None] * vectors

        diagonal = 1 - precision * np.vecdot(self.alpha, self.y) - w.diagonal() * seen.own_noise
        action = changes * covariance_times(probes) + covariance_times(changes * probes)
        return 2 * diagonal @ changes, action


def _backward(term: Term, seen: Observations, w: Array) -> tuple[float, Array, Array]:
    """Σ w ∘ K over one term, and its derivatives by u, (n, d), and by M, (d, d)."""
    (p, metric), k, u = term.padded, term.k, term.u
    rows, slots, starts = seen.rows, seen.slots, seen.edges[:-1]
    q = p[rows, slots][:, None] - p.T[slots]

    def by_row(array: Array) -> Array:
        return np.add.reduceat(array, starts, axis=0)

    v, t = w[starts].T, by_row(w * q.take(rows, axis=1)).T
    flat = by_row(by_row(w * metric[slots].take(slots, axis=1)).T)
    by_k = np.array([v[starts], 2 * (by_row(v * q) + t[starts] - flat), 4 * by_row(t * q)])
    by_s = np.sum(by_k * k[1:], axis=0)
    np.fill_diagonal(by_s, 0)
    laplacian = np.diag(by_s.sum(axis=0) + by_s.sum(axis=1)) - by_s - by_s.T

    by_q, indicators = 4 * k[1][rows] * v + 8 * k[2][rows] * t, np.eye(len(metric))[slots, 1:]
    by_p = seen.table(by_q.sum(axis=1)[:, None])[0, :, 1:] - by_q.T @ indicators
    direct = indicators.T @ (w * k[1][rows].take(rows, axis=1)) @ indicators
    by_metric = u.T @ (by_p + laplacian @ u) - 2 * direct
    return float(np.vdot(by_k, k[:3])), by_p @ term.metric + 2 * laplacian @ term.pulled, by_metric


def _forward(
    term: Term, seen: Observations, tables: Array, moves: Array | None, changes: Array | None
) -> Array:
    """∂K α, (probes, N, p), for the `moves` of u, (p, n, d), or the `changes` of M, (p, d, d)."""
    u, (_, k1, k2, k3) = term.u, term.k
    pulls = u @ cast(Array, changes) if moves is None else moves @ term.metric
    actions = np.empty((len(tables), len(pulls), *seen.known.shape))
    for table, action in zip(tables, actions, strict=True):
        t, g, z = term.factors(table)
        by_s, beta = 2 * k2 * table[:, 0] - 4 * k3 * t, table[:, 1:]
        for part in strips(len(pulls), len(u) ** 2, 1):
            products, dt = pulls[part] @ u.T, pulls[part] @ beta.T
            if moves is not None:
                products = products + products.mT
            lengths = np.einsum("pii->pi", products)
            ds = lengths[:, :, None] + lengths[:, None] - 2 * products
            dt -= np.einsum("pii->pi", dt)[:, None].copy()
            dg = by_s * ds - 4 * k2 * dt
            dz = dg.sum(axis=2, keepdims=True) * u - dg @ u - 2 * (k2 * ds) @ beta
            if moves is not None:
                dz += g.sum(axis=1)[:, None] * moves[part] - g @ moves[part]
            action[part, :, 0] = np.vecdot(g, ds) / 2 - 2 * np.vecdot(k1, dt)
            action[part, :, 1:] = dz @ term.metric
        if changes is not None:
            action[..., 1:] += z @ changes
    return actions[:, :, seen.known].mT

"""The marginal likelihood of one block of rows, with its gradient and its curvature.

With K the covariance, α = K⁻¹ y and q = Σ y·α over the outputs, which share K, the negative log
likelihood with the overall scale maximised out is (n log q + log det K) / 2. Its derivative by
a hyperparameter is the sum of W ∘ ∂K, for W = (K⁻¹ - n α αᵀ / q) / 2. Its curvature is the
average information of Gilmour, Thompson and Cullis (1995), which needs only the vectors ∂K α.
Rows that a block is given count by the same terms of their own, with the opposite sign.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self, TypeAlias, cast, final

import attrs
import numpy as np

from surrogate import Array, Indices
from surrogate_plugins.gaussian_process import matern, triangular
from surrogate_plugins.gaussian_process.kernel import Kernel, precision, strips
from surrogate_plugins.gaussian_process.posterior import Expansion
from surrogate_plugins.gaussian_process.tuning_set import TuningSet

Contribution: TypeAlias = tuple[tuple[str, int], Array, Array]
"""A place among the hyperparameters, with Σ w ∘ ∂K and ∂K α for those from there on."""


def factorize(matrix: Array) -> Array:
    """Overwrite a covariance with its Cholesky factor, in half the time of NumPy's copies."""
    upper, failed = triangular.routine("potrf", matrix)(matrix.T, overwrite_a=True)
    if failed or np.isnan(upper[-1, -1]):
        raise np.linalg.LinAlgError("The covariance of the rows is not positive definite.")
    factor: Array = upper.T
    return factor


class Likelihood(ABC):
    """Of the N observations y of one block, with the covariance K = L Lᵀ and α = K⁻¹ y."""

    block: TuningSet
    kernel: Kernel
    y: Array  # (N, m)
    factor: Array  # L, with zeros above the diagonal

    @property
    @abstractmethod
    def log_determinant(self) -> float: ...

    @abstractmethod
    def expansion(self) -> Expansion:
        """The posterior mean."""

    @abstractmethod
    def leave_one_out(self) -> tuple[Array, Array]:
        """The rows' residuals, (n, m), and their relative variances, (n,)."""

    @abstractmethod
    def contributions(
        self, free: Sequence[str], w: Array, precision: float, probes: Array
    ) -> Iterator[Contribution]:
        """For w = 2 W, and the `probes`, (k, N, 1), in place of α."""

    @cached_property
    def root(self) -> Array:
        """L⁻¹."""
        return triangular.invert(self.factor)

    @property
    def quadratic_forms(self) -> Array:
        """(m,): y·α of each output, which sum to q."""
        forms: Array = np.square(self.innovations[self.block.given :], dtype=float).sum(axis=0)
        return forms

    @cached_property
    def innovations(self) -> Array:
        """(N, m): L⁻¹ y."""
        trsm = triangular.routine("trsm", self.factor)
        whitened: Array = trsm(1.0, self.factor.T, self.y, trans_a=True)
        return whitened

    @cached_property
    def alpha(self) -> Array:
        trsm = triangular.routine("trsm", self.factor)
        return np.ascontiguousarray(trsm(1.0, self.factor.T, self.innovations))

    def derivatives(self, free: Sequence[str], precision: float, mix: Array) -> tuple[Array, Array]:
        """The gradient by the `free` fields, and the Gram matrix in K⁻¹ of [∂K α, y].

        `precision` is n / q. The Gram matrix is of the few combinations `mix` of the outputs.
        """
        root = self.root
        lauum, syrk = (triangular.routine(name, root) for name in ("lauum", "syrk"))
        upper = syrk(-precision, self.alpha, 1.0, lauum(root.T)[0], overwrite_c=True)
        doubled = upper.T + upper  # 2 W
        doubled.flat[:: len(root) + 1] /= 2
        if given := self.block.given:
            corner = root[:given, :given]
            alpha = corner.T @ self.innovations[:given]
            doubled[:given, :given] -= corner.T @ corner - np.dot(precision * alpha, alpha.T)
        probes = (self.alpha @ mix).T[:, :, None].astype(root.dtype)

        sizes = {name: getattr(self.kernel, name).size for name in free}
        ends = dict(zip(free, np.cumsum(list(sizes.values())), strict=True))
        gradient = np.zeros(sum(sizes.values()))
        actions = np.zeros((len(probes), len(root), len(gradient) + 1), root.dtype)
        for (name, offset), part, action in self.contributions(free, doubled, precision, probes):
            start = ends[name] - sizes[name] + offset
            gradient[start : start + part.size] += part / 2
            actions[..., start : start + part.size] += action
        actions[..., -1] = (self.y @ mix).T
        whitened = (root[given:] @ actions).reshape(-1, actions.shape[-1]).astype(float)
        return gradient, whitened.T @ whitened


@final
@attrs.frozen(eq=False)
class BlockLikelihood(Likelihood):
    """Of values alone."""

    block: TuningSet
    kernel: Kernel
    u: Array
    y: Array
    factor: Array
    terms: Sequence[tuple[Array, Array, Array]]  # each one's u E, a k(r²) and dk/dr²

    @classmethod
    def of(cls, block: TuningSet, kernel: Kernel) -> Self:
        u, terms = kernel.inputs(block.x), []
        noise = kernel.noise(block.weights) + block.outlier_noise
        # About the block's own centre, since the distances are differences of squares.
        centred = u - u[block.given :].mean(axis=0)
        embedded = [kernel.embed(centred, term) for term in range(len(kernel.smoothness))]
        squares = [np.vdot(points, points) / len(u) for points in embedded]
        dtype = precision(noise, kernel.variance(u).mean() + kernel.amplitudes @ squares)
        linear: Array = np.column_stack([np.ones(len(u)), np.sqrt(kernel.trend) * u]).astype(dtype)
        covariance = linear @ linear.T.copy()
        for term, smoothness in enumerate(kernel.smoothness):
            points: Array = embedded[term].astype(dtype)
            values = matern.extend_rows(points) @ matern.extend_columns(points)
            values.flat[:: len(u) + 1], slopes = 0, np.empty_like(values)
            for part in strips(len(u), 2 * len(u)):
                values[part], slopes[part] = matern.correlation_and_slope(smoothness, values[part])
            slopes.flat[:: len(u) + 1] = 0
            if term:
                values *= float(kernel.amplitudes[term])
            covariance += values
            terms.append((points, values if term else values[:0].copy(), slopes))
        covariance.flat[:: len(u) + 1] += noise
        factor = factorize(covariance)
        return cls(block, kernel, u, block.y, factor, terms)

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self.factor.diagonal()[self.block.given :], dtype=float).sum())

    def leave_one_out(self) -> tuple[Array, Array]:
        """Residuals αᵢ / (K⁻¹)ᵢᵢ, (n, m), and their relative variances 1 / (K⁻¹)ᵢᵢ, (n,)."""
        own = slice(self.block.given, None)
        root = self.root[own, own]
        variances = 1 / np.einsum("ij,ij->j", root, root).astype(float)
        return self.alpha[own] * variances[:, None], variances

    def expansion(self) -> Expansion:
        return Expansion(self.kernel, self.u, self.alpha.astype(float))

    def contributions(
        self, free: Sequence[str], w: Array, precision: float, probes: Array
    ) -> Iterator[Contribution]:
        kernel, u = self.kernel, cast(Array, self.u.astype(w.dtype))
        noise = np.exp(kernel.log_noise) / self.block.weights
        yield ("log_noise", 0), noise @ w.diagonal()[:, None], noise[:, None] * probes
        pulled, loads = kernel.trend * (w @ u), kernel.trend * (u.T @ probes)
        yield ("log_trend", 0), np.array([np.vdot(pulled, u)]), u @ loads
        warped, moves = np.tile(kernel.warp.columns, 3), u[:, :0]
        if "warp_parameters" in free:
            moves = kernel.warp.sensitivities(self.block.x).astype(w.dtype)
            action: Array = moves * loads[:, None, warped, 0] + kernel.trend * u[:, warped] * (
                probes.mT @ moves
            )
            yield ("warp_parameters", 0), 2 * np.vecdot(pulled[:, warped].T, moves.T), action

        width = u.shape[1]
        for term, (v, values, slopes) in enumerate(self.terms):
            if term:
                yield ("log_amplitudes", term - 1), np.array([np.vdot(w, values)]), values @ probes
            metric = _Metric.of(float(kernel.amplitudes[term]), slopes, w, probes, v)
            own = np.arange(width)
            yield ("log_rates", term * width), *metric.stretch(own, v[:, :width], own)
            if "warp_parameters" in free:
                in_u = metric.pulled_back(kernel, term)
                yield ("warp_parameters", 0), *in_u.stretch(warped, moves, np.arange(len(warped)))
            oblique = np.arange(width, v.shape[1])
            if term == 0 and "log_oblique_rates" in free:
                part, action = metric.stretch(oblique, v[:, width:], oblique - width)
                yield ("log_oblique_rates", 0), part, action
            if term == 0 and "directions" in free:
                axis, direction = np.indices(kernel.directions.shape).reshape(2, -1)
                framed = u @ kernel.frame.astype(w.dtype)
                part, action = metric.stretch(oblique[direction], framed, axis)
                rates = np.exp(kernel.log_oblique_rates)[direction]
                yield ("directions", 0), part * rates, action * rates


@final
@attrs.frozen(eq=False)
class _Metric:
    """Every change of a metric moves the squared distances by 2 Δp Δq, for columns p and q."""

    amplitude: float
    slopes: Array  # (n, n): dk/dr², with a zero diagonal
    probes: Array
    p: Array  # (n, k)
    by_w: Array  # (n, k): Σ_j w_ij slope_ij (p_i - p_j)
    by_alpha: Array  # (probes, n, k): Σ_j slope_ij α_j (p_i - p_j)

    @classmethod
    def of(cls, amplitude: float, slopes: Array, w: Array, probes: Array, p: Array) -> Self:
        weighted = w * slopes
        by_w = weighted.sum(axis=1)[:, None] * p - weighted @ p
        by_alpha = p * (slopes @ probes) - slopes @ (p * probes)
        return cls(amplitude, slopes, probes, p, by_w, by_alpha)

    def pulled_back(self, kernel: Kernel, term: int) -> Self:
        """The same for changes of u itself."""
        arrays = self.p, self.by_w, self.by_alpha
        p, by_w, by_alpha = (kernel.pull_back(a, term).astype(a.dtype) for a in arrays)
        return attrs.evolve(self, p=p, by_w=by_w, by_alpha=by_alpha)

    def stretch(self, in_p: Indices, q: Array, in_q: Indices) -> tuple[Array, Array]:
        """Σ w ∘ ∂K and ∂K α for the pairs of columns p[:, in_p] and q[:, in_q]."""
        p, paired, loaded = self.p[:, in_p], q[:, in_q], q * self.probes
        action = self.slopes @ (p * loaded[..., in_q])
        action -= p * (self.slopes @ loaded)[..., in_q]
        action += paired * self.by_alpha[..., in_p]
        action *= 2 * self.amplitude
        return 4 * self.amplitude * np.vecdot(self.by_w[:, in_p].T, paired.T), action

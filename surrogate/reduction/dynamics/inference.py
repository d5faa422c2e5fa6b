"""Operator inference (Peherstorfer and Willcox 2016): equations of a given form, by least squares.

The regression is on the very scheme that steps the equations, so no derivative is estimated, and
the steps may have any lengths.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import permutations
from typing import Self, final

import attrs
import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.linalg import lapack, solve_triangular

from surrogate.core.arrays import Array
from surrogate.core.numerics import cholesky
from surrogate.reduction.dynamics.equations import Equations
from surrogate.reduction.dynamics.form import Form
from surrogate.reduction.dynamics.polynomials import Polynomials
from surrogate.reduction.dynamics.signals import divide

MOST_ROWS = 8000
LEAST_PENALTY = 1e-13
COARSE = 1e-5  # where the basis leaves out more, the digits of a Gram matrix are enough
MANY_COLUMNS = 200  # and so they are for a quadratic term with more
BLOCK = 32  # columns that LAPACK factorises at a time
FEEDTHROUGH = 4  # its place among the kinds of term


@final
@attrs.frozen(eq=False)
class Run:
    """A trajectory in the units of the equations."""

    x: Array  # (d,)
    z: Array  # (t, r)
    signals: Array  # (t, p)
    steps: Array  # (t - 1,)

    def during(self, start: int, stop: int) -> "Run":
        """From one time to another, both included."""
        times = slice(start, stop + 1)
        return Run(self.x, self.z[times], self.signals[times], self.steps[start:stop])

    def divided(self, form: Form) -> "Run":
        """The modes of `form` at its substeps, from a cubic spline."""
        if (parts := form.substeps) == 1:
            return self
        knots, coefficients, degree = self._spline.tck
        steps = np.repeat(self.steps / parts, parts)
        z = BSpline(knots, coefficients[:, : form.rank], degree)(np.append(0, np.cumsum(steps)))
        return Run(self.x, z, divide(self.signals, self.steps, parts, form.smooth_signals), steps)

    @cached_property
    def _spline(self) -> BSpline:
        times = np.append(0, np.cumsum(self.steps))
        return make_interp_spline(times, self.z, min(3, len(self.steps)))


@final
@attrs.frozen(eq=False)
class Regression:
    """min ‖D O - Y‖² for the operators O, compressed so that any penalty is cheap to try."""

    polynomials: Polynomials
    blocks: list[tuple[int, int]]
    factor: Array  # R of [D Y] = Q R
    roughness: float  # the share of Y that cannot be fitted or, if greater, of z that is left out
    step: float  # the mean length of one

    @classmethod
    def of(cls, form: Form, polynomials: Polynomials, runs: Sequence[Run]) -> Self:
        """For the first `form.rank` coordinates of the runs."""
        blocks, rank = form.blocks(polynomials, runs[0].signals.shape[1]), form.rank
        steps = np.concatenate([run.steps for run in runs])
        stride = -(-len(steps) // MOST_ROWS)
        weights = polynomials(np.array([run.x for run in runs]))
        columns = np.hstack(
            [
                _equations(form, blocks, run, weights[number])[:, number % stride :: stride]
                for number, run in enumerate(runs)
            ]
        )
        energies = np.sum([np.einsum("tr,tr->r", run.z, run.z) for run in runs], axis=0)
        left_out = np.sqrt(energies[rank:].sum() / (energies.sum() + 1e-300))
        is_rough = left_out > COARSE or (form.is_quadratic and len(columns) > MANY_COLUMNS)
        factor = cholesky(columns @ columns.T).T if is_rough else _qr(columns.T)
        unfitted, whole = map(np.linalg.norm, (factor[-rank:, -rank:], factor[:, -rank:]))
        roughness = float(max(unfitted / (whole + 1e-300), left_out))
        return cls(polynomials, blocks, factor, roughness, float(steps.mean()))

    def solve(self, form: Form) -> Equations:
        """Add ‖diag(λ) (O - O₀)‖², where O₀ damps all modes, so that what is unseen decays.

        λ is in proportion to the `roughness`, so a good penalty for one form suits the next.
        """
        penalty, rank, sizes = form.penalty, form.rank, list(map(math.prod, self.blocks))
        count = sum(sizes)
        exponents = np.repeat([0] * 5 + [penalty.quadratic] * 2, sizes) + penalty.ridge
        shares = np.maximum(10.0**exponents * self.roughness, LEAST_PENALTY)
        prior = np.eye(count + rank, order="F")[:count]
        decay = form.decay / self.step * np.eye(rank)
        damped = decay if form.order == 1 else np.vstack([decay @ decay, 2 * decay])
        prior[: len(damped), count:] = -damped
        prior *= shares[:, None] * (np.linalg.norm(self.factor[:, :rank]) + 1e-100)
        factor = lapack.dtpqrt(count, min(BLOCK, count), self.factor, prior)[0]
        solution = solve_triangular(factor[:count, :count], factor[:count, count:])
        parts = zip(np.split(solution, np.cumsum(sizes)[:-1]), self.blocks, strict=True)
        operators = [part.reshape(*block, rank).swapaxes(1, 2) for part, block in parts]
        return _assemble(form, self.polynomials, operators)


def _qr(rows: Array) -> Array:
    """The square factor R, even of fewer rows than columns."""
    factor = np.zeros((rows.shape[1],) * 2, order="F")
    factor[: len(rows)] = np.triu(lapack.dgeqrt(min(BLOCK, *rows.shape), rows)[0][: len(factor)])
    return factor


def _terms(form: Form, run: Run) -> list[Array]:
    """The integral over each step of each kind of term, as `Operators.step` takes it, and of z'.

    Steps run along the last axis.
    """
    theta, h = form.implicitness, run.steps
    z, u = np.ascontiguousarray(run.z[:, : form.rank].T), run.signals.T
    rise, change = np.diff(z), np.diff(u)
    linear = np.vstack([h * (z[:, :-1] + theta * rise), rise][: form.order])
    forcing = h * np.vstack([np.ones_like(h), u[:, :-1] + theta * change, change])
    quadratic = cubic = np.zeros((0, len(h)))
    if form.is_quadratic:
        w, (first, second) = np.vstack([z, u]), form.pairs(len(u))
        start, ahead = h * w[:, :-1] / 2, w[:, :-1] + 2 * theta * np.diff(w)
        quadratic = start[first] * ahead[second] + start[second] * ahead[first]
    if form.cubic_rank:
        (a, b, c), (da, db, dc) = z[form.triples.T, :-1], theta * rise[form.triples.T]
        cubic = h * ((a + da) * b * c + a * (db * c + b * dc))
    return [linear, forcing, h**2 * linear, h**2 * forcing, change, quadratic, cubic, rise]


def _equations(form: Form, blocks: list[tuple[int, int]], run: Run, weights: Array) -> Array:
    """[D Y] of one run, transposed."""
    terms, parts = _terms(form, run.divided(form)), form.substeps
    if parts > 1:  # summed from one saved state to the next, the spline is only a quadrature
        terms = [np.sum([term[:, n::parts] for n in range(parts)], axis=0) for term in terms]
    if form.order == 2:  # the difference of two steps has no velocity in it
        slopes = {n: np.diff(terms[n] / run.steps) for n in (FEEDTHROUGH, len(terms) - 1)}
        terms = [slopes.get(n, (term[:, 1:] + term[:, :-1]) / 2) for n, term in enumerate(terms)]
    if form.memory > 1 and (length := terms[0].shape[1]):
        leak = np.outer([1, 1 / form.memory - 1], np.ones(length))
        joined = np.vstack(terms).T
        for _ in range(form.order):
            joined = lapack.dtbtrs(leak, joined, uplo="L", diag="U", overwrite_b=True)[0]
        terms = np.split(joined.T, np.cumsum([len(term) for term in terms[:-1]]))
    weighted = zip(blocks, terms[:-1], strict=True)
    return np.vstack([*(w * term for (k, _), term in weighted for w in weights[:k]), terms[-1]])


def _assemble(form: Form, polynomials: Polynomials, parts: list[Array]) -> Equations:
    count, rank = len(polynomials.exponents), form.rank
    padded = [np.pad(part, [(0, count - len(part)), (0, 0), (0, 0)]) for part in parts[:5]]
    linear, correction = np.concatenate(padded[:2], axis=2), np.concatenate(padded[2:4], axis=2)
    feedthrough, products, quadratic = padded[FEEDTHROUGH], parts[5], None
    if len(products):
        width = rank + feedthrough.shape[2]
        first, second = form.pairs(width - rank)
        upper = np.zeros((len(products), rank, width, width))
        upper[..., first, second] = products / 2
        quadratic = np.ascontiguousarray((upper + upper.mT).swapaxes(1, 2))
    return Equations(
        polynomials,
        form.order,
        form.implicitness,
        linear,
        correction if form.corrected else None,
        feedthrough,
        quadratic,
        form.substeps,
        form.smooth_signals,
        _symmetric(parts[6], form) if form.cubic_rank else None,
    )


def _symmetric(coefficients: Array, form: Form) -> Array:
    """The cubic term as `Equations` holds it, from (j, r, triples)."""
    size, rank = form.cubic_rank, form.rank
    tensor = np.zeros((len(coefficients), rank, size, size, rank))
    for first, second, third in permutations(form.triples.T):
        tensor[..., first, second, third] += coefficients / 6
    return np.ascontiguousarray(np.moveaxis(tensor, 1, 3))

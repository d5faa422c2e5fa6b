"""Operator inference (Peherstorfer and Willcox 2016): equations of a given form, by least squares.

The regression is on the very scheme that steps the equations, so no derivative is estimated, and
the steps may have any lengths.
"""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np
from scipy.linalg import lapack, solve_triangular

from surrogate.core.arrays import Array
from surrogate.reduction.dynamics.equations import Equations
from surrogate.reduction.dynamics.polynomials import Polynomials

MOST_ROWS = 8000
LEAST_PENALTY = 1e-13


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


@final
@attrs.frozen
class Form:
    """All that is chosen by held-out runs. Degrees are those of polynomials in the inputs."""

    rank: int
    powers: tuple[int, ...]  # as in `Polynomials`
    order: int = 1
    implicitness: float = 0.5
    linear_degree: int = 1
    forcing_degree: int = 1
    quadratic_degree: int = -1  # -1 for no quadratic term
    bilinear: bool = False  # whether that term holds the signals too
    corrected: bool = False  # whether the linear terms depend on the length of the step
    memory: int = 1  # the equations are summed over about this many steps, which averages noise
    ridge: float = -1.0  # the decimal logarithm of the penalty, relative to the misfit
    quadratic_ridge: float = 0.0  # what is added to it for the quadratic term
    own_rate: bool = True  # for order 2: whether a run's first step tells its initial velocity

    @property
    def degree(self) -> int:
        return max(self.linear_degree, self.forcing_degree, self.quadratic_degree)

    def blocks(self, polynomials: Polynomials, signals: int) -> list[tuple[int, int]]:
        """For each kind of term in `_terms`: how many polynomials weight it, and its width."""
        linear = polynomials.count(self.linear_degree), self.order * self.rank
        forcing = polynomials.count(self.forcing_degree), 1 + 2 * signals
        corrections = [(count * self.corrected, width) for count, width in (linear, forcing)]
        factors = self.rank + signals * self.bilinear
        quadratic = polynomials.count(self.quadratic_degree), factors * (factors + 1) // 2
        return [linear, forcing, *corrections, (forcing[0], signals), quadratic]


def infer(form: Form, polynomials: Polynomials, runs: Sequence[Run]) -> Equations:
    """Fit the first `form.rank` coordinates of the runs."""
    blocks = form.blocks(polynomials, runs[0].signals.shape[1])
    stride = -(-sum(len(run.steps) for run in runs) // MOST_ROWS)
    weights = polynomials(np.array([run.x for run in runs]))
    rows = np.vstack(
        [
            _rows(form, blocks, run, weights[number])[number % stride :: stride]
            for number, run in enumerate(runs)
        ]
    )
    energies = sum(np.sum(run.z**2, axis=0) for run in runs)
    left_out = np.sqrt(np.sum(energies[form.rank :]) / np.sum(energies))  # type: ignore[index]
    sizes = [count * width for count, width in blocks]
    exponents = np.repeat([0, 0, 0, 0, 0, form.quadratic_ridge], sizes) + form.ridge
    solution = _ridge(rows, 10.0**exponents, left_out, form.rank)
    parts = [
        part.reshape(*block, form.rank).swapaxes(1, 2)
        for part, block in zip(np.split(solution, np.cumsum(sizes)[:-1]), blocks, strict=True)
    ]
    return _assemble(form, polynomials, parts)


def _terms(form: Form, run: Run) -> list[Array]:
    """The integral over each step of each kind of term, as `Operators.step` takes it."""
    theta, h, z = form.implicitness, run.steps[:, None], run.z[:, : form.rank]
    rise, change = np.diff(z, axis=0), np.diff(run.signals, axis=0)
    linear = np.hstack([h * (z[:-1] + theta * rise), rise][: form.order])
    forcing = h * np.hstack([np.ones_like(h), run.signals[:-1] + theta * change, change])
    quadratic = np.zeros((len(h), 0))
    if form.quadratic_degree >= 0:
        w = np.hstack([z, run.signals]) if form.bilinear else z
        first, second = np.triu_indices(w.shape[1])
        start, ahead = h * w[:-1] / 2, w[:-1] + 2 * theta * np.diff(w, axis=0)
        quadratic = start[:, first] * ahead[:, second] + start[:, second] * ahead[:, first]
    return [linear, forcing, h**2 * linear, h**2 * forcing, change, quadratic, rise]


def _rows(form: Form, blocks: list[tuple[int, int]], run: Run, weights: Array) -> Array:
    """The equations of one run: a column for each unknown, then the right-hand sides."""
    terms = _terms(form, run)
    if form.order == 2:  # the difference of two steps has no velocity in it
        h = run.steps[:, None]
        differenced = {4: np.diff(terms[4] / h, axis=0), 6: np.diff(terms[6] / h, axis=0)}
        terms = [differenced.get(n, (term[1:] + term[:-1]) / 2) for n, term in enumerate(terms)]
    columns = [
        weight * term
        for (count, _), term in zip(blocks, terms, strict=False)
        for weight in weights[:count]
    ]
    rows: Array = np.hstack([*columns, terms[-1]])
    if form.memory > 1 and len(rows):
        leak = np.outer([1, 1 / form.memory - 1], np.ones(len(rows)))
        for _ in range(form.order):
            rows = lapack.dtbtrs(leak, rows, uplo="L", diag="U")[0]
    return rows


def _ridge(rows: Array, penalties: Array, left_out: float, rank: int) -> Array:
    """Minimise ‖D O - Y‖² + ‖diag(λ) O‖² for rows [D Y], by QR, which keeps twice Gram's digits.

    λ is `penalties` times the size of the columns of z and the share of Y that cannot be fitted, or
    of z that is left out. That makes a good penalty for one form a good one for the next.
    """
    count, width = len(penalties), rows.shape[1]
    factor = np.zeros((width, width), order="F")
    block = min(32, *rows.shape)
    factor[: len(rows)] = np.triu(lapack.dgeqrt(block, rows)[0][:width])
    misfit = np.linalg.norm(factor[count:, count:]) / (np.linalg.norm(factor[:, count:]) + 1e-300)
    shares = np.maximum(penalties * max(misfit, left_out), LEAST_PENALTY)
    prior = np.eye(count, width) * (shares * np.linalg.norm(factor[:, :rank]))[:, None]
    factor = lapack.dtpqrt(count, block, factor, prior)[0]
    solution: Array = solve_triangular(factor[:count, :count], factor[:count, count:])
    return solution


def _assemble(form: Form, polynomials: Polynomials, parts: list[Array]) -> Equations:
    count, rank = len(polynomials.exponents), form.rank
    padded = [np.pad(part, [(0, count - len(part)), (0, 0), (0, 0)]) for part in parts[:5]]
    linear, correction = np.concatenate(padded[:2], axis=2), np.concatenate(padded[2:4], axis=2)
    feedthrough, products, quadratic = padded[4], parts[5], None
    if len(products):
        width = rank + feedthrough.shape[2]
        first, second = np.triu_indices(width if form.bilinear else rank)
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
    )

"""Maximising the posterior of the hyperparameters, by Levenberg-Marquardt steps.

The curvature comes almost free with the gradient, so ten steps do the work of a hundred of
L-BFGS. Many rows are cut into blocks of neighbours, which makes a step linear in their number.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np

from surrogate import Array, Context
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.likelihood import Factored
from surrogate_plugins.gaussian_process.priors import HIGHEST, Prior
from surrogate_plugins.gaussian_process.problem import Problem

PROBES = 2
LUCK = 2.0
MOST_EVIDENCE = 4.0  # outputs of one solver are never independent: they count as this many at most
TOLERANCE = 2.5e-3  # of the log likelihood, per row


@final
@attrs.frozen(eq=False)
class Tuned:
    """A kernel and how well it explains a problem's rows."""

    kernel: Kernel
    problem: Problem
    factored: Sequence[Factored]
    freedom: float = 0.0  # the effective number of hyperparameters, per independent output
    information: Array | None = None  # (3, w): the data's curvature along each of the bends

    @classmethod
    def of(cls, kernel: Kernel, problem: Problem, context: Context) -> Self:
        """Raises LinAlgError where the kernel has too little noise for these rows."""
        return cls(kernel, problem, context.map(lambda b: Factored.of(b, kernel), problem.blocks))

    @cached_property
    def misfits(self) -> Array:
        misfits: Array = np.sum([part.misfits for part in self.factored], axis=0)
        return misfits.clip(1e-300)

    @property
    def evidence(self) -> float:
        """How many independent outputs the likelihood is worth."""
        shares = self.misfits / self.misfits.sum()
        return min(1 / float(shares @ shares), MOST_EVIDENCE)

    @cached_property
    def loss(self) -> float:
        """The negative log likelihood of one output, less a constant."""
        volume = sum(part.log_determinant for part in self.factored)
        return (len(self.problem) * math.log(self.misfits.sum()) + volume) / 2

    @property
    def score(self) -> float:
        """The loss to expect on new rows, as in Akaike's criterion with its small-sample term."""
        rows = len(self.problem)
        return self.loss + self.freedom * rows / max(rows - self.freedom - 1, 1)

    @property
    def beats_noise(self) -> bool:
        """Is it clearly likelier than a constant with independent errors?"""
        y, weights = self.problem.y, self.problem.weights
        squares = max(float(weights @ np.vecdot(y, y)), 1e-300)
        white = (len(y) * math.log(squares) - np.log(weights).sum()) / 2
        # Only the likeliest of many kernels gets here, and some fit noise by luck.
        return bool(self.score + (LUCK + self.freedom / 2) * min(len(y) / 30, 1) < white)

    @cached_property
    def held_out(self) -> tuple[Array, Array]:
        """Leave-one-out residuals (n, m) within the blocks, and their relative variances (n,)."""
        order = np.argsort(np.concatenate(self.problem.groups))
        residuals, variances = zip(*(part.leave_one_out() for part in self.factored), strict=True)
        return np.concatenate(residuals)[order], np.concatenate(variances)[order]

    @property
    def typical_error(self) -> float:
        """The mean length of the held-out residuals. Squares would rest on the few worst rows."""
        lengths = np.linalg.norm(self.held_out[0], axis=1)
        return float(lengths.mean() * np.exp(self.freedom / len(lengths)))


def evaluate(kernel: Kernel, problem: Problem, context: Context, freedom: float = 0.0) -> Tuned:
    """The kernel as it is, or with as much more noise as these rows need."""
    while True:
        try:
            return attrs.evolve(Tuned.of(kernel, problem, context), freedom=freedom)
        except np.linalg.LinAlgError:
            if not kernel.log_noise[0] < HIGHEST:
                raise
            kernel = attrs.evolve(kernel, log_noise=kernel.log_noise + 3)


def tune(
    kernel: Kernel, problem: Problem, context: Context, steps: int, *, turn: bool = True
) -> Tuned:
    """Improve the kernel. Oblique directions `turn` if they can; else only their rates change."""
    fields = ["log_rates", "log_noise", "log_trend", "log_amplitudes", "bends"]
    fields.append("directions" if turn and kernel.can_turn else "log_reaches")
    best = evaluate(kernel, problem, context)
    evidence, rows = best.evidence, len(problem)
    prior = Prior.around(best.kernel, [name for name in fields if getattr(kernel, name).size])
    prior = attrs.evolve(prior, precision=prior.precision / evidence)
    damping = 1.0
    for number in range(steps):
        gradient, information = _derivatives(best, prior.free, context)
        moved, gain, damping = _step(best, prior, gradient, information, damping, context)
        best = moved
        if gain == 0 or (number > 1 and gain < TOLERANCE * max(rows, 300)):
            break
    scale = prior.reach(best.kernel)
    data, belief = (m * np.outer(scale, scale) for m in (information, prior.precision))
    freedom = np.trace(np.linalg.solve(data + belief + 1e-6 * np.eye(len(data)), data))
    if not kernel.can_turn and kernel.directions.size:  # these were fitted too, if not here
        shares = np.exp(2 * (best.kernel.log_reaches - best.kernel.log_reaches.max()))
        freedom += len(kernel.directions) * shares.sum() ** 2 / (shares @ shares)
    along_bends = prior.unpack(information.diagonal() * evidence, best.kernel).bends
    return attrs.evolve(best, freedom=max(float(freedom), 0) / evidence, information=along_bends)


def _derivatives(tuned: Tuned, free: Sequence[str], context: Context) -> tuple[Array, Array]:
    rows, outputs = tuned.problem.y.shape
    mix = np.eye(outputs)
    if outputs > PROBES:
        mix = np.random.default_rng(0).choice([-1.0, 1.0], (outputs, PROBES))
    precision = rows / tuned.misfits.sum()
    parts = context.map(lambda part: part.derivatives(free, precision, mix), tuned.factored)
    gradient, gram = (np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True))
    gram /= max(gram[-1, -1], 1e-300)
    # The outer product is what the overall scale, which is maximised out, takes up.
    return gradient, rows / 2 * (gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]))


def _step(
    current: Tuned,
    prior: Prior,
    gradient: Array,
    information: Array,
    damping: float,
    context: Context,
) -> tuple[Tuned, float, float]:
    """The better kernel (or the same), its gain, and the damping for the next step."""
    vector, reach = prior.pack(current.kernel), prior.reach(current.kernel)
    gradient = gradient + prior.precision @ (vector - prior.mean)
    stuck = np.where(gradient > 0, vector <= prior.lowest, vector >= prior.highest)
    reach[stuck] = 0
    gradient, curvature = gradient * reach, (information + prior.precision) * np.outer(reach, reach)
    for _ in range(5):
        step = _bounded_newton(gradient, curvature, damping)
        moved = np.clip(vector + step * reach, prior.lowest, prior.highest)
        try:
            trial = Tuned.of(prior.unpack(moved, current.kernel), current.problem, context)
        except np.linalg.LinAlgError:
            trial = current
        gain = current.loss + prior.penalty(vector) - trial.loss - prior.penalty(moved)
        if trial is not current and gain > 0:
            promised = -step @ (gradient + curvature @ step / 2)
            change = 0.3 if gain > 0.6 * promised else 1 if gain > 0.25 * promised else 3
            return trial, gain, damping * change
        damping = max(6 * damping, 2)
    return current, 0, damping


def _bounded_newton(gradient: Array, curvature: Array, damping: float) -> Array:
    """A damped Newton step, with more damping for each entry that would go much past 1."""
    brakes = np.full(len(gradient), damping)
    for _ in range(3):
        step = -np.linalg.solve(curvature + np.diag(brakes), gradient)
        size = np.abs(step)
        if size.max() < 1.2:
            break
        brakes = np.where(size > 1, brakes * size + 0.1 * (size - 1) * curvature.diagonal(), brakes)
    bounded: Array = step.clip(-1.2, 1.2)
    return bounded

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

from surrogate import Array, Context, Mask, beats
from surrogate_plugins.gaussian_process.gradient_likelihood import GradientLikelihood
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.likelihood import BlockLikelihood, Likelihood
from surrogate_plugins.gaussian_process.priors import HIGHEST, Prior
from surrogate_plugins.gaussian_process.tuning_set import TuningSet

PROBES = 2
NOISE_MARGIN = 2.0  # in log likelihood
MOST_EFFECTIVE_OUTPUTS = 4.0  # those of one solver are never independent
TOLERANCE = 2e-3  # of the log likelihood, per row: about that share of the error
PATIENCE = 3.0  # steps like the last, in which a trial must be able to catch up with its rival
MOST_SHORTENING = 5.0  # of a step that failed
MOST_STEPS, BRIEF = 12, 3
FEW_ROWS = 375  # with fewer, the tolerance is as for so many


@final
@attrs.frozen(eq=False)
class KernelFit:
    """A kernel and how well it explains the rows."""

    kernel: Kernel
    data: TuningSet
    blocks: Sequence[Likelihood]
    effective_parameters: float = 0.0  # p: tr (I + prior)⁻¹ I, per effective output
    information: Array | None = None  # (3, w): the diagonal of I, for the warp's parameters

    @classmethod
    def of(cls, kernel: Kernel, data: TuningSet, context: Context) -> Self:
        """Raises LinAlgError where the kernel has too little noise for these rows."""
        of = BlockLikelihood.of if data.gradients is None else GradientLikelihood.of
        return cls(kernel, data, context.map(lambda block: of(block, kernel), data.blocks))

    @cached_property
    def quadratic_forms(self) -> Array:
        forms: Array = np.sum([part.quadratic_forms for part in self.blocks], axis=0)
        return forms.clip(1e-300)

    @property
    def effective_outputs(self) -> float:
        """(Σ q)² / Σ q², of the quadratic forms q: how many independent outputs there are."""
        shares = self.quadratic_forms / self.quadratic_forms.sum()
        return min(1 / float(shares @ shares), MOST_EFFECTIVE_OUTPUTS)

    @cached_property
    def loss(self) -> float:
        """The negative log likelihood of one output, less a constant."""
        volume = sum(part.log_determinant for part in self.blocks)
        return (self.data.observations * math.log(self.quadratic_forms.sum()) + volume) / 2

    @property
    def aic(self) -> float:
        """loss + p n / (n - p - 1): half of Akaike's criterion, with its small-sample term."""
        n, p = self.data.observations, self.effective_parameters
        return self.loss + p * n / max(n - p - 1, 1)

    @property
    def least_gain(self) -> float:
        """The fall of the loss that is worth a step."""
        return TOLERANCE * max(self.data.observations, FEW_ROWS)

    @property
    def target(self) -> float:
        """The `aic` that a richer kernel must reach to replace this one."""
        return self.aic - self.least_gain

    @property
    def beats_noise(self) -> bool:
        """Is it clearly likelier than a constant with independent errors?"""
        if self.data.gradients is not None:  # they can show a trend that noisy values hide
            return True
        y, weights = self.data.y, self.data.weights
        squares = max(float(weights @ np.vecdot(y, y)), 1e-300)
        white = (len(y) * math.log(squares) - np.log(weights).sum()) / 2
        # Only the likeliest of many kernels gets here, and some fit noise by chance.
        margin = (NOISE_MARGIN + self.effective_parameters / 2) * min(len(y) / 30, 1)
        return bool(self.aic + margin < white)

    @cached_property
    def held_out(self) -> tuple[Array, Array]:
        """Leave-one-out residuals (n, m) within the blocks, and their relative variances (n,)."""
        order = np.argsort(np.concatenate(self.data.groups))
        residuals, variances = zip(*(part.leave_one_out() for part in self.blocks), strict=True)
        return np.concatenate(residuals)[order], np.concatenate(variances)[order]

    @property
    def errors(self) -> Array:
        """(n,): exp(p / n) ‖rᵢ‖, held out. Squares would leave all to the worst rows."""
        lengths: Array = np.linalg.norm(self.held_out[0], axis=1)
        return lengths * math.exp(self.effective_parameters / self.data.observations)

    def is_within(self, tolerance: float) -> bool:
        """Is the held-out RMS error under that share of the outputs' standard deviation?"""
        enough = tolerance * np.linalg.norm(self.data.y)
        return bool(enough and np.linalg.norm(self.errors) < enough)

    def improves_on(
        self, other: Self, gain: float, rows: Mask | None = None, sigmas: float = 0
    ) -> bool:
        """Does it remove that share of the other's held-out error, on all or on some `rows`?"""
        weights = np.ones(len(self.data)) if rows is None else rows * 1.0
        return beats(self.errors, other.errors, weights, gain=gain, sigmas=sigmas)


def evaluate(kernel: Kernel, data: TuningSet, context: Context, p: float = 0.0) -> KernelFit:
    """The kernel, of `p` effective parameters, with more noise if these rows need it."""
    while True:
        try:
            return attrs.evolve(KernelFit.of(kernel, data, context), effective_parameters=p)
        except np.linalg.LinAlgError:
            if not kernel.log_noise[0] < HIGHEST:
                raise
            noises = ("log_noise", "log_gradient_noise")
            kernel = kernel.with_values({name: getattr(kernel, name) + 3 for name in noises})


def tune(
    kernel: Kernel,
    data: TuningSet,
    context: Context,
    steps: int = MOST_STEPS,
    *,
    rotate: bool = True,
    rival: float = math.inf,
) -> KernelFit:
    """Improve the kernel, until that gains little or its `aic` cannot reach that of a `rival`.

    Oblique directions `rotate` if they can; else only their rates change.
    """
    fields = ["log_rates", "log_noise", "log_trend", "log_amplitudes", "warp_parameters"]
    fields.append("directions" if rotate and kernel.can_rotate else "log_oblique_rates")
    fields.append("log_gradient_noise")
    if data.gradients is not None and not kernel.log_gradient_noise.size:
        kernel = attrs.evolve(kernel, log_gradient_noise=np.full(data.x.shape[1], kernel.log_noise))
    best = evaluate(kernel, data, context)
    outputs = best.effective_outputs
    prior = Prior.around(best.kernel, [name for name in fields if getattr(kernel, name).size])
    prior = attrs.evolve(prior, precision=prior.precision / outputs)
    damping = 1.0
    for _ in range(steps):
        gradient, information = _derivatives(best, prior.free, context)
        radii = prior.trust_radii(best.kernel)
        best, gain, damping = _step(best, prior, radii, gradient, information, damping, context)
        count = _effective_parameters(best.kernel, information, prior, radii) / outputs
        best = attrs.evolve(best, effective_parameters=count)
        if gain < best.least_gain or best.aic - PATIENCE * gain > rival:
            break
    of_warp = prior.unpack(information.diagonal() * outputs, best.kernel).warp_parameters
    return attrs.evolve(best, information=of_warp)


def _effective_parameters(kernel: Kernel, information: Array, prior: Prior, radii: Array) -> float:
    observed, assumed = (m * np.outer(radii, radii) for m in (information, prior.precision))
    count = np.trace(np.linalg.solve(observed + assumed + 1e-6 * np.eye(len(radii)), observed))
    if not kernel.can_rotate and kernel.directions.size:  # these were fitted too, if not here
        shares = np.exp(2 * (kernel.log_oblique_rates - kernel.log_oblique_rates.max()))
        count += len(kernel.directions) * shares.sum() ** 2 / (shares @ shares)
    return max(float(count), 0)


def _derivatives(tuned: KernelFit, free: Sequence[str], context: Context) -> tuple[Array, Array]:
    rows, outputs = tuned.data.observations, tuned.data.y.shape[1]
    mix = np.eye(outputs)
    if outputs > PROBES:
        mix = np.random.default_rng(0).choice([-1.0, 1.0], (outputs, PROBES))
    precision = rows / tuned.quadratic_forms.sum()
    parts = context.map(lambda part: part.derivatives(free, precision, mix), tuned.blocks)
    gradient, gram = (np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True))
    gram /= max(gram[-1, -1], 1e-300)
    # The outer product is what the overall scale, which is maximised out, takes up.
    return gradient, rows / 2 * (gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]))


def _step(
    current: KernelFit,
    prior: Prior,
    radii: Array,
    gradient: Array,
    information: Array,
    damping: float,
    context: Context,
) -> tuple[KernelFit, float, float]:
    """The better kernel (or the same), its gain, and the damping for the next step."""
    vector = prior.pack(current.kernel)
    gradient = gradient + prior.precision @ (vector - prior.mean)
    stuck = np.where(gradient > 0, vector <= prior.lowest, vector >= prior.highest)
    radii = radii * ~stuck
    gradient, curvature = gradient * radii, (information + prior.precision) * np.outer(radii, radii)
    for _ in range(4):
        step = _bounded_newton(gradient, curvature, damping)
        predicted = -step @ (gradient + curvature @ step / 2)
        if abs(predicted) < current.least_gain / PATIENCE:
            break
        moved = np.clip(vector + step * radii, prior.lowest, prior.highest)
        try:
            trial = KernelFit.of(prior.unpack(moved, current.kernel), current.data, context)
            gain = current.loss + prior.penalty(vector) - trial.loss - prior.penalty(moved)
        except np.linalg.LinAlgError:
            gain = -math.inf
        if gain > 0.6 * abs(predicted):
            damping *= 0.3
        elif gain < 0.25 * abs(predicted):  # by the curvature along the step that the model lacked
            missed = min(2 * (predicted - gain), -MOST_SHORTENING * step @ gradient) / (step @ step)
            damping = max(4 * damping, 2, missed)
        if gain > 0:
            return trial, gain, damping
    return current, 0, damping


def _bounded_newton(gradient: Array, curvature: Array, damping: float) -> Array:
    """A damped Newton step, with more damping for each entry that would go much past 1."""
    shifts = np.full(len(gradient), damping)
    for _ in range(3):
        step = -np.linalg.solve(curvature + np.diag(shifts), gradient)
        size = np.abs(step)
        if size.max() < 1.2:
            break
        shifts = np.where(size > 1, shifts * size + 0.1 * (size - 1) * curvature.diagonal(), shifts)
    bounded: Array = step.clip(-1.2, 1.2)
    return bounded

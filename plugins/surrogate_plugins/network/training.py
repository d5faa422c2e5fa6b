"""Training one network for one stage of its schedule, in single precision."""

from copy import deepcopy
from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Indices
from surrogate_plugins.network.perceptron import Matrix, Perceptron, Tape
from surrogate_plugins.network.plan import Plan
from surrogate_plugins.network.soap import Moments
from surrogate_plugins.network.sobolev import Slopes

EVEN_SHARE = 0.2  # of a batch is drawn without regard to the errors
STEPS_PER_DRAW = 1000
AVERAGED_SHARE = 0.25  # of a stage's steps


@final
@attrs.frozen(eq=False)
class Member:
    """A network in training."""

    net: Perceptron
    moments: tuple[Moments, ...]  # one for each of its matrices
    averaged: Perceptron  # over the last steps, which takes out the jitter of a high rate


@final
@attrs.frozen(eq=False)
class Stage:
    """All that a process needs to train a member further."""

    member: Member
    x: Matrix  # (n, d + 1)
    y: Matrix  # (n, m)
    weights: Array
    plan: Plan
    number: int
    decay: float  # of the weights, per unit rate
    context: Context
    slopes: Slopes | None = None

    def run(self) -> Member:
        """Lower the RMSE, whose gradient keeps its size as the error falls."""
        if not len(self.x):
            return self.member
        member, rng, rates = deepcopy(self.member), self.context.rng(), self.plan.rates(self.number)
        tape = Tape(member.net, self.plan.batch)
        wide = tape if self.slopes is None else Tape(member.net, 3 * self.plan.batch)
        averaged = 0
        for step, rate in enumerate(rates):
            if step % STEPS_PER_DRAW == 0:
                count = min(STEPS_PER_DRAW, len(rates) - step)
                batches = zip(*self._draw(member.net, count, rng), strict=True)
            rows, weights = next(batches)
            x = self.x.take(rows, axis=0).T
            misses = tape.forward(x) - self.y.take(rows, axis=0).T
            pull = misses * weights
            loss = np.vdot(pull, misses)
            if self.slopes is not None:
                points, pulls, more = self.slopes.probes(tape, x, rows, weights, rng)
                wide.forward(np.hstack([x, points]))
                pull, loss = np.hstack([pull, pulls]), loss + more
            pull /= float(loss * len(rows)) ** 0.5 + 1e-12
            gradients = wide.weight_gradients(pull)
            parts = zip(member.net.matrices, member.moments, gradients, strict=True)
            for matrix, moments, gradient in parts:
                matrix *= 1 - rate * self.decay
                matrix += rate * moments.direction(gradient, self.number * len(rates) + step)
            if step >= (1 - AVERAGED_SHARE) * len(rates) - 1:
                averaged += 1
                for mean, matrix in zip(member.averaged.matrices, member.net.matrices, strict=True):
                    mean += (matrix - mean) / averaged
        return member

    def _draw(
        self, net: Perceptron, steps: int, rng: np.random.Generator
    ) -> tuple[Indices, Matrix]:
        """Batches that favour the rows of large error, and the weights that undo that bias."""
        errors = np.linalg.norm(net(self.x) - self.y, axis=1).astype(float) + 1e-12
        errors /= np.average(errors, weights=self.weights)
        favour = (1 - EVEN_SHARE) * errors + EVEN_SHARE
        ends, count = np.cumsum(self.weights * favour), steps * self.plan.batch
        copies = np.diff(np.floor(ends / ends[-1] * count + rng.random()), prepend=0).astype(int)
        rows = rng.permutation(np.repeat(np.arange(len(ends)), copies)).reshape(steps, -1)
        return rows, (1 / favour).astype(np.float32)[rows]

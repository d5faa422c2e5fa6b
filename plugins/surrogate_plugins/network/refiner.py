"""The refiner: networks that each hold out a fold at first, and then learn from all rows."""

from typing import final

import attrs
import numpy as np

from surrogate import FOLDS, Array, Context, Fit, Refiner, Samples, at_least
from surrogate_plugins.network.drawing import redrawn
from surrogate_plugins.network.ensemble import Ensemble, standardized
from surrogate_plugins.network.perceptron import Perceptron
from surrogate_plugins.network.plan import HELD_OUT_STAGES, STAGES, Plan
from surrogate_plugins.network.shrinkage import shrink
from surrogate_plugins.network.soap import Moments
from surrogate_plugins.network.training import Member, Stage

INPUT_SCALE, POSITION_SCALE = 0.4, 2.0  # standard deviations: fields vary faster in space
LEAST_DEVIATION = 0.05
DECAY, MOST_DECAY = 1500.0, 0.5


@final
@attrs.frozen(eq=False)
class Progress:
    """The state after some stages."""

    stage: int
    members: tuple[Member, ...]
    residuals: Array  # (n, m), from the last stage that held the rows out


@final
@attrs.frozen
class Network(Refiner[Progress]):
    """The mean of a few small neural networks: for moving features, and for large tables.

    A table gets one network for each fold. Rows with positions get two, so only two of their
    folds are `Fit.validated`.

    Attributes:
        effort: Multiplies the number of training steps, and so the time.
    """

    effort: float = attrs.field(default=1.0, validator=at_least(0.01))

    def start(self, samples: Samples, context: Context) -> Progress:
        plan, members = Plan.of(samples, self.effort), []
        if plan.is_long:
            context.warm_up(Stage)
        sizes = samples.x.shape[1], samples.y.shape[1], plan.width, plan.depth
        for fold in plan.folds:
            net = Perceptron.random(*sizes, context.child(fold).rng())
            moments = tuple(map(Moments.of, net.matrices))
            members.append(Member(net, moments, net.astype(np.float32)))
        return Progress(0, tuple(members), samples.y)

    def step(self, state: Progress, samples: Samples, context: Context) -> Progress | None:
        if state.stage == STAGES:
            return None
        plan, scaling = Plan.of(samples, self.effort), _scaling(samples)
        rows, holds_out = redrawn(samples, context), state.stage < HELD_OUT_STAGES
        x, y = standardized(rows.x, *scaling).astype(np.float32), rows.y.astype(np.float32)
        # Few or noisy rows need a strong prior, and many exact ones next to none.
        decay = min(DECAY * _error(state, samples, plan) ** 0.5 / len(samples), MOST_DECAY)

        def stage(fold: int, member: Member) -> Stage:
            seen = (rows.folds != fold) | (not holds_out)
            data = x[seen], y[seen], rows.weights[seen]
            return Stage(member, *data, plan, state.stage, decay, context.child(fold))

        stages = list(map(stage, plan.folds, state.members))
        members = tuple((context.distribute if plan.is_long else map)(Stage.run, stages))
        if not holds_out:
            return Progress(state.stage + 1, members, state.residuals)
        residuals = samples.y.copy()
        for fold, member in zip(plan.folds, members, strict=True):
            held = samples.folds == fold
            inputs = standardized(samples.x[held], *scaling)
            residuals[held] -= member.averaged(inputs.astype(np.float32))
        return Progress(state.stage + 1, members, residuals)

    def finish(self, state: Progress, samples: Samples, context: Context) -> Fit:
        plan, nets = Plan.of(samples, self.effort), tuple(each.net for each in state.members)
        scaling, error = _scaling(samples), _error(state, samples, plan)
        if samples.layout.positions:
            flat = np.zeros((samples.x.shape[1] + 1, samples.y.shape[1]))
            return Fit(
                Ensemble(nets, *scaling, 1.0, flat, error),
                state.residuals,
                training_share=(1 - 1 / FOLDS) * HELD_OUT_STAGES / STAGES,  # of rows, and of steps
                validated=np.isin(samples.folds, plan.folds),
            )
        inputs = standardized(samples.x, *scaling)
        share, trend, residuals = shrink(samples, inputs, state.residuals)
        model = Ensemble(nets, *scaling, share, trend, error)
        # The weight decay and the two weights of the shrinkage were tuned on the residuals.
        return Fit(model, residuals, training_share=1 - 1 / FOLDS, effective_parameters=3)


def _error(state: Progress, samples: Samples, plan: Plan) -> float:
    """The mean squared norm of the residuals, in the folds that are held out."""
    held = np.isin(samples.folds, plan.folds)
    squares = np.sum(state.residuals[held] ** 2, axis=1)
    return float(np.average(squares, weights=samples.weights[held]))


def _scaling(samples: Samples) -> tuple[Array, Array]:
    """The centre and the scale of each column of x."""
    scale = np.full(samples.x.shape[1], INPUT_SCALE)
    scale[len(scale) - samples.layout.positions :] = POSITION_SCALE
    return samples.x.mean(axis=0), scale / np.maximum(samples.x.std(axis=0), LEAST_DEVIATION)

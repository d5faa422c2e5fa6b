"""The refiner: networks that each hold out a fold at first, and then learn from all rows."""

from typing import final

import attrs
import numpy as np

from surrogate import FOLDS, Array, Context, Fit, Mask, Refiner, Samples, at_least, gradient_weights
from surrogate_plugins.network.drawing import redrawn
from surrogate_plugins.network.ensemble import NUDGE, Ensemble, standardized
from surrogate_plugins.network.perceptron import Perceptron
from surrogate_plugins.network.plan import STAGES, Plan, worth_in_rows
from surrogate_plugins.network.shrinkage import shrink
from surrogate_plugins.network.soap import Moments
from surrogate_plugins.network.sobolev import Slopes
from surrogate_plugins.network.training import Member, Stage

INPUT_SCALE, POSITION_SCALE = 0.4, 2.0  # standard deviations: fields vary faster in space
LEAST_DEVIATION = 0.05
DECAY, MOST_DECAY = 18.0, 0.006  # of the weights in a step; much more would leave none
SHARED_ERROR, ERROR_ROWS = 0.7, 4096  # of the median error on that many training rows


@final
@attrs.frozen(eq=False)
class Progress:
    """The state after some stages."""

    stage: int
    members: tuple[Member, ...]
    tested: tuple[Perceptron, ...]  # the members after the last stage that held rows out
    residuals: Array  # (n, m), of those


@final
@attrs.frozen
class Network(Refiner[Progress]):
    """The mean of a few small neural networks: for moving features, and for large tables.

    A table gets one network for each fold. Rows with positions get two, and only two of their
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
        for number in range(len(plan.held)):
            net = Perceptron.random(*sizes, context.child(number).rng())
            moments = tuple(map(Moments.of, net.matrices))
            members.append(Member(net, moments, net.astype(np.float32)))
        return self._train(Progress(0, tuple(members), (), samples.y), samples, context)

    def step(self, state: Progress, samples: Samples, context: Context) -> Progress | None:
        return None if state.stage == STAGES else self._train(state, samples, context)

    def _train(self, state: Progress, samples: Samples, context: Context) -> Progress:
        plan, scaling = Plan.of(samples, self.effort), _scaling(samples)
        rows, holds_out = redrawn(samples, context), state.stage < plan.held_stages
        x, y = standardized(rows.x, *scaling).astype(np.float32), rows.y.astype(np.float32)
        # Few or noisy rows need a strong prior, and many exact ones next to none.
        scarcity = _error(state, samples, plan) ** 0.5 / worth_in_rows(samples)
        decay = min(DECAY * scarcity, MOST_DECAY) / plan.rate
        trust = _trust(state, samples, plan)

        def stage(number: int) -> Stage:
            seen = ~np.isin(rows.folds, plan.held[number]) | (not holds_out)
            if (share := plan.stage_steps * plan.batch / max(seen.sum(), 1)) < 1:  # all it can use
                seen &= context.child(f"rows{number}").rng().random(len(seen)) < share
            data = state.members[number], x[seen], y[seen], rows.weights[seen]
            slopes = None
            if trust is not None and rows.gradients is not None:
                slopes = Slopes.of(rows.gradients[seen], trust, scaling[1])
            return Stage(*data, plan, state.stage, decay, context.child(number), slopes)

        stages = list(map(stage, range(len(plan.held))))
        members = tuple((context.distribute if plan.is_long else map)(Stage.run, stages))
        if not holds_out:
            return attrs.evolve(state, stage=state.stage + 1, members=members)
        tested, residuals = tuple(member.averaged for member in members), samples.y.copy()
        for folds, net in zip(plan.held, tested, strict=True):
            held = np.isin(samples.folds, folds)
            inputs = standardized(samples.x[held], *scaling).astype(np.float32)
            residuals[held] -= net(inputs) / plan.held.count(folds)
        return Progress(state.stage + 1, members, tested, residuals)

    def finish(self, state: Progress, samples: Samples, context: Context) -> Fit:
        plan, nets = Plan.of(samples, self.effort), tuple(each.net for each in state.members)
        if samples.layout.positions:
            held, spread = np.isin(samples.folds, plan.held), np.ones(len(samples))
            tested = _of_field(state.tested, samples, ~held | held.all(), context)
            parts = np.array_split(samples.x[held], held.sum() // ERROR_ROWS + 1)
            spread[held] = np.concatenate(context.map(tested.spread, parts))
            model = _of_field(nets, samples, np.ones_like(held), context)
            return Fit(model, state.residuals, spread, validated=held)
        scaling, error = _scaling(samples), _error(state, samples, plan)
        inputs = standardized(samples.x, *scaling)
        share, trend, residuals = shrink(samples, inputs, state.residuals)
        model = Ensemble(nets, *scaling, share, trend, error)
        # The weight decay and the two weights of the shrinkage were tuned on the residuals.
        return Fit(model, residuals, training_share=1 - 1 / FOLDS, effective_parameters=3)


def _of_field(
    nets: tuple[Perceptron, ...], samples: Samples, seen: Mask, context: Context
) -> Ensemble:
    """Its spread falls as training goes on, so held-out rows of an earlier stage can scale it."""
    d, rows = samples.x.shape[1], np.flatnonzero(seen)[:ERROR_ROWS]
    is_input = np.arange(d) < d - samples.layout.positions
    nudge = NUDGE * context.rng().choice([-1.0, 1.0], d) * np.linspace(0.7, 1.3, d) * is_input
    model = Ensemble(nets, *_scaling(samples), 1.0, np.zeros((d + 1, samples.y.shape[1])), 0, nudge)
    misses = np.linalg.norm(samples.y[rows] - model.predict(samples.x[rows]), axis=1)
    return attrs.evolve(model, error=float(SHARED_ERROR * np.median(misses)) ** 2)


def _error(state: Progress, samples: Samples, plan: Plan) -> float:
    """The mean squared norm of the residuals, in the folds that are held out."""
    held = np.isin(samples.folds, plan.held)
    squares = np.sum(state.residuals[held] ** 2, axis=1)
    return float(np.average(squares, weights=samples.weights[held]))


def _trust(state: Progress, samples: Samples, plan: Plan) -> Array | None:
    """(d,): the weights of the gradients, by how well held-out ones are predicted."""
    if samples.gradients is None:
        return None
    few, plane = samples.head(ERROR_ROWS), np.zeros((samples.x.shape[1] + 1, samples.y.shape[1]))
    misses = samples.gradients[:ERROR_ROWS].copy()
    for folds, net in zip(plan.held, state.tested, strict=False):
        held, model = np.isin(few.folds, folds), Ensemble((net,), *_scaling(samples), 1.0, plane, 0)
        misses[held] -= model.gradient(few.x[held]) / plan.held.count(folds)
    return gradient_weights(state.residuals[:ERROR_ROWS], misses)


def _scaling(samples: Samples) -> tuple[Array, Array]:
    """The centre and the scale of each column of x."""
    scale = np.full(samples.x.shape[1], INPUT_SCALE)
    scale[len(scale) - samples.layout.positions :] = POSITION_SCALE
    return samples.x.mean(axis=0), scale / np.maximum(samples.x.std(axis=0), LEAST_DEVIATION)

"""The refiner: networks that each hold out a fold at first, and then learn from all rows."""

from typing import final

import attrs
import numpy as np

from surrogate import FOLDS, Array, Context, Fit, Refiner, Samples
from surrogate_plugins.network.ensemble import Ensemble
from surrogate_plugins.network.perceptron import initial_layers
from surrogate_plugins.network.soap import Moments
from surrogate_plugins.network.training import Member, train

STAGES, HELD_OUT_STAGES = 5, 3


@final
@attrs.frozen(eq=False)
class Progress:
    stage: int
    members: tuple[Member, ...]
    residuals: Array


@final
@attrs.frozen
class Network(Refiner[Progress]):
    """The mean of a few small neural networks.

    Of rows with positions, only two folds are validated: see `Fit.validated`.
    """

    def start(self, samples: Samples, context: Context) -> Progress:
        width = 48 if len(samples) > 200 else 12
        sizes = [
            samples.x.shape[1],
            *[width] * (4 if len(samples) > 200 else 1),
            samples.y.shape[1],
        ]
        nets = [initial_layers(sizes, context.child(fold).rng()) for fold in _folds(samples)]
        members = tuple(Member(net, tuple(map(Moments.of, net))) for net in nets)
        return Progress(0, members, samples.y)

    def step(self, state: Progress, samples: Samples, context: Context) -> Progress | None:
        if state.stage == STAGES:
            return None
        centre, scale = _scaling(samples)
        rows = samples.in_memory().replace(x=(samples.x - centre) * scale)
        length = int(np.clip(len(rows) // 20, 15, 1000))
        steps = range(state.stage * length, (state.stage + 1) * length)
        tasks, folds = [], _folds(samples)
        for fold, member in zip(folds, state.members, strict=True):
            seen = rows.take((rows.folds != fold) | (state.stage >= HELD_OUT_STAGES))
            tasks.append((member, seen, steps, STAGES * length, context.child(fold)))
        run = context.distribute if length > 500 else map
        members = tuple(run(_train_if_any, tasks))
        residuals = state.residuals
        if state.stage + 1 == HELD_OUT_STAGES:
            residuals = samples.y.copy()
            for fold, member in zip(folds, members, strict=True):
                held = samples.folds == fold
                residuals[held] -= Ensemble((member.layers,), centre, scale).predict(
                    samples.x[held]
                )
        return Progress(state.stage + 1, members, residuals)

    def finish(self, state: Progress, samples: Samples, context: Context) -> Fit:
        model = Ensemble(tuple(member.layers for member in state.members), *_scaling(samples))
        validated = np.isin(samples.folds, _folds(samples)) if samples.layout.positions else None
        return Fit(model, state.residuals, training_share=1 - 1 / FOLDS, validated=validated)


def _train_if_any(task: tuple[Member, Samples, range, int, Context]) -> Member:
    return train(task) if len(task[1]) else task[0]


def _folds(samples: Samples) -> list[int]:
    folds: list[int] = np.unique(samples.folds).tolist()
    return folds[:2] if samples.layout.positions else folds


def _scaling(samples: Samples) -> tuple[Array, Array]:
    scale = np.full(samples.x.shape[1], 0.4)
    scale[len(scale) - samples.layout.positions :] = 2
    return samples.x.mean(axis=0), scale / np.maximum(samples.x.std(axis=0), 0.05)

"""Training one network for a stretch of its schedule."""

from copy import deepcopy
from typing import final

import attrs
import numpy as np

from surrogate import Context, Samples
from surrogate_plugins.network.perceptron import Layers, backward, forward
from surrogate_plugins.network.soap import Moments

RATE, BATCH = 0.015, 512


@final
@attrs.frozen(eq=False)
class Member:
    layers: Layers
    moments: tuple[Moments, ...]


def train(task: tuple[Member, Samples, range, int, Context]) -> Member:
    member, rows, steps, total, context = task
    member, rng = deepcopy(member), context.rng()
    x, y = rows.x.astype(np.float32), rows.y.astype(np.float32)
    chances = rows.weights / rows.weights.sum()
    batches = rng.choice(len(rows), (len(steps), min(BATCH, 2 * len(rows))), p=chances)
    for step, batch in zip(steps, batches, strict=True):
        outputs, inputs, slopes = forward(member.layers, x[batch].T)
        misses = outputs - y[batch].T
        pull = misses / (float(np.linalg.norm(misses)) * len(batch) ** 0.5 + 1e-12)
        gradients = backward(member.layers, inputs, slopes, pull)
        rate = RATE * min((step + 1) / (0.02 * total), 1 - step / total)
        for layer, moments, gradient in zip(member.layers, member.moments, gradients, strict=True):
            layer -= rate * moments.direction(gradient, step)
    return member

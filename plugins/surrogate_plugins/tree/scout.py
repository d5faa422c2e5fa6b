"""Cheap stand-ins for a local model: they seek a split, and the real model confirms it."""

from collections.abc import Iterator
from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, LocalModel, Model, Samples, create
from surrogate_plugins.tree.children import merit, misses
from surrogate_plugins.tree.sketch import Sketch
from surrogate_plugins.tree.starts import separation

ROWS = 2000
PROJECTED_ROWS = 20_000
MODES = 16
SPARE_MODES = 4
CENTERS = 96
GRADIENT_ROWS = 64
GRADIENT_ENTRIES = 2_000_000
# Two sketches have twice the functions of one, so a little gain is no news. If they still trail
# the local model, only a large one is.
SKETCH_GAINS = (0.3, 0.65)
OUTCLASSED = 30.0  # no model beats the sketch by this factor where there is a jump
HOT_ROWS = 0.1  # Gaussian noise has 44% of its energy in this share of the rows
HOT_ENERGY = 0.5
TWO_LEVELS = 0.8  # two means explain 64% of a Gaussian, and 75% of a uniform distribution


@final
@attrs.frozen(eq=False)
class Scout:
    """A stand-in, the rows that it sees, and its fit of them all."""

    model: LocalModel
    samples: Samples  # the first of the leaf's, perhaps with fewer outputs
    fit: Fit
    missed: Array  # (n, m): what a second model might catch
    least_gain: float = 0.0  # that a split has to bring it, to be worth trying

    @classmethod
    def of(cls, model: LocalModel, samples: Samples, context: Context) -> "Scout":
        fit = model.fit(samples, context)
        return cls(model, samples, fit, misses(fit, samples))

    @property
    def error(self) -> float:
        return merit(self.fit.squared_errors(), self.samples, self.fit)


def scouts(model: LocalModel, samples: Samples, fit: Fit, context: Context) -> Iterator[Scout]:
    """Stand-ins that fail in the way that `model` does in its `fit`; none if no split can help.

    A projection stands in for itself, and for a model that is short of modes. A plane stands in
    for a stiff model, and a sketch for a flexible one, which only a jump or a singularity defeats.
    """
    rank = rank_of(fit.model)
    if fit.projects:
        rows = _narrow(samples.head(PROJECTED_ROWS), 2 * rank + SPARE_MODES, context)
        yield Scout.of(model, rows, context.child("itself"))
        return

    rows, errors = samples.head(ROWS), fit.squared_errors()[:ROWS]
    error = np.average(errors, weights=rows.weights)
    narrowed = _narrow(rows, MODES, context)
    if 0 < rank < narrowed.y.shape[1]:
        projection = Scout.of(create("ppca", rank=rank, coordinates=None), narrowed, context)
        if projection.error > error / 2:
            yield projection

    flexible = Sketch(_relevance(fit.model, rows), CENTERS)
    sketch = Scout.of(flexible, narrowed, context)
    sketch_error = sketch.fit.error(rows)
    if error * OUTCLASSED < sketch_error:
        return
    # Errors that are everywhere alike are noise, unless a jump is smeared over all the rows.
    steps = flexible.steps(narrowed)
    if _concentrated(errors * rows.weights) or separation(steps, rows.weights) > TWO_LEVELS:
        to_draw_level = 1 - merit(errors, rows, fit) / (sketch.error or 1)
        gain = float(np.clip(to_draw_level, *SKETCH_GAINS))
        yield attrs.evolve(sketch, missed=steps, least_gain=gain)
    if error > 2 * sketch_error:
        yield Scout.of(attrs.evolve(flexible, centers=0), narrowed, context)


def rank_of(model: Model) -> int:
    return max((subspace.modes.shape[1] for subspace in model.subspaces()), default=0)


def _narrow(samples: Samples, modes: int, context: Context) -> Samples:
    """Wide outputs in their leading principal axes, as if they had been compressed that far."""
    if samples.y.shape[1] <= modes:
        return samples
    (axes,) = create("ppca", rank=modes, coordinates=None).fit(samples, context).model.subspaces()
    centred = samples.y - axes.mean
    y = centred @ axes.modes
    lost = np.average(np.sum(centred**2, axis=1) - np.sum(y**2, axis=1), weights=samples.weights)
    layout = attrs.evolve(samples.layout, left_out=samples.layout.left_out + max(float(lost), 0))
    return samples.replace(y=y, layout=layout)


def _relevance(model: Model, samples: Samples) -> Array:
    """(d,): the mean slope along each input, with a floor."""
    count = np.clip(GRADIENT_ENTRIES // (samples.x.shape[1] * samples.y.shape[1]), 2, GRADIENT_ROWS)
    slopes: Array = np.linalg.norm(model.gradient(samples.x[:count]), axis=1).mean(axis=0)
    return slopes / slopes.max() + 0.01 if slopes.any() else np.ones(len(slopes))


def _concentrated(errors: Array) -> bool:
    worst = np.sort(errors)[-int(np.ceil(HOT_ROWS * len(errors))) :]
    return bool(worst.sum() > HOT_ENERGY * errors.sum())

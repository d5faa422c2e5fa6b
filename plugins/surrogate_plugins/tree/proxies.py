"""Cheap proxies for a local model: EM runs on them, and the real model confirms the split."""

from collections.abc import Iterator
from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, LocalModel, Model, Samples, create
from surrogate_plugins.tree.children import misfit, split_criterion
from surrogate_plugins.tree.radial import RadialRegression
from surrogate_plugins.tree.starts import bimodality

ROWS = 2000
PROJECTED_ROWS = 20_000
MODES = 16
EXTRA_MODES = 4
CENTERS = 96
GRADIENT_ROWS = 64
GRADIENT_ENTRIES = 2_000_000
# Two radial regressions have twice the functions of one, so they always gain a little. They must
# gain enough to match the local model, within this range.
RADIAL_GAINS = (0.3, 0.65)
SMOOTH_RATIO = 30.0  # no model beats the radial regression by this factor where there is a jump
TAIL_ROWS = 0.1  # Gaussian noise has 44% of its energy in this share of the rows
TAIL_ENERGY = 0.5
BIMODAL = 0.8  # two means explain 64% of a Gaussian, and 75% of a uniform distribution


@final
@attrs.frozen(eq=False)
class Proxy:
    """A cheap model, the rows that it sees, and its fit of them all."""

    model: LocalModel
    samples: Samples  # the first of the leaf's, perhaps with fewer outputs
    fit: Fit
    residuals: Array  # (n, m): the fit's residuals on its own rows
    least_gain: float = 0.0  # that a split has to bring it, to be worth trying

    @classmethod
    def of(cls, model: LocalModel, samples: Samples, context: Context) -> "Proxy":
        fit = model.fit(samples, context)
        return cls(model, samples, fit, misfit(fit, samples))

    @property
    def error(self) -> float:
        return split_criterion(self.fit.squared_errors(), self.samples, self.fit.projects)


def proxies(model: LocalModel, samples: Samples, fit: Fit, context: Context) -> Iterator[Proxy]:
    """Proxies that fail in the way that `model` does in its `fit`; none if no split can help.

    A projection serves for itself, and for a model with too few modes. A plane serves for a stiff
    model, and a radial regression for a flexible one, which only a jump or a singularity defeats.
    """
    rank = rank_of(fit.model)
    if fit.projects:
        rows = _narrow(samples.head(PROJECTED_ROWS), 2 * rank + EXTRA_MODES, context)
        yield Proxy.of(model, rows, context.child("itself"))
        return

    rows, errors = samples.head(ROWS), fit.squared_errors()[:ROWS]
    error = np.average(errors, weights=rows.weights)
    narrowed = _narrow(rows, MODES, context)
    if 0 < rank < narrowed.y.shape[1]:
        projection = Proxy.of(create("ppca", rank=rank, coordinates=None), narrowed, context)
        if projection.error > error / 2:
            yield projection

    flexible = RadialRegression(_relevance(fit.model, rows), CENTERS)
    radial = Proxy.of(flexible, narrowed, context)
    radial_error = radial.fit.error(rows)
    if error * SMOOTH_RATIO < radial_error:
        return
    # Errors that are everywhere alike are noise, unless a jump is smeared over all the rows.
    detrended = flexible.detrend(narrowed)
    if _concentrated(errors * rows.weights) or bimodality(detrended, rows.weights) > BIMODAL:
        gain_to_match = 1 - split_criterion(errors, rows, fit.projects) / (radial.error or 1)
        gain = float(np.clip(gain_to_match, *RADIAL_GAINS))
        yield attrs.evolve(radial, residuals=detrended, least_gain=gain)
    if error > 2 * radial_error:
        yield Proxy.of(attrs.evolve(flexible, centers=0), narrowed, context)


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
    """Do the largest TAIL_ROWS of the squared errors make up over TAIL_ENERGY of their sum?"""
    worst = np.sort(errors)[-int(np.ceil(TAIL_ROWS * len(errors))) :]
    return bool(worst.sum() > TAIL_ENERGY * errors.sum())

"""Cheap stand-ins for a local model, with which a split is sought before the real one confirms it."""

from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, LocalModel, Model, Samples, create
from surrogate_plugins.tree.children import merit

ROWS = 2000
MODES = 16
CENTERS = 96
RIDGE = 1e-7  # of a feature's mean square
GRADIENT_ROWS = 64
GRADIENT_ENTRIES = 2_000_000
OUTCLASSED = 30.0  # no model beats the sketch by this factor where there is a jump
HOT_ROWS = 0.1  # Gaussian noise has 44% of its energy in this share of the rows
HOT_ENERGY = 0.5


@final
@attrs.frozen(eq=False)
class Sketched(Model):
    mean: Array  # (d,)
    scale: Array  # (d,)
    centers: Array  # (k, d), scaled
    coefficients: Array  # (1 + d + k, m)

    def predict(self, x: Array) -> Array:
        return _features((x - self.mean) * self.scale, self.centers) @ self.coefficients


@final
@attrs.frozen(eq=False)
class Sketch(LocalModel):
    """Least squares on the inputs and on cubic radial functions, with leave-one-out residuals."""

    relevance: Array  # (d,): each input's factor in the distance
    centers: int

    def fit(self, samples: Samples, context: Context) -> Fit:
        shares = samples.weights / samples.weights.sum()
        mean = shares @ samples.x
        radius = np.sqrt(shares @ ((samples.x - mean) * self.relevance) ** 2 @ np.ones(len(mean)))
        scale = self.relevance / (radius or 1)
        u = (samples.x - mean) * scale
        count = min(self.centers, len(u) // 2)
        centers = u[np.linspace(0, len(u) - 1, count).astype(int)]
        design = _features(u, centers) * np.sqrt(shares)[:, None]
        gram = design.T @ design
        gram[np.diag_indices_from(gram)] += RIDGE * (1 + gram.diagonal())
        solved = design @ np.linalg.inv(gram)
        coefficients = solved.T @ (samples.y * np.sqrt(shares)[:, None])
        free = np.maximum(1 - np.einsum("nk,nk->n", solved, design), 1e-6)
        residuals = samples.y - design @ coefficients / np.sqrt(shares)[:, None]
        return Fit(Sketched(mean, scale, centers, coefficients), residuals / free[:, None])


def _features(u: Array, centers: Array) -> Array:
    squares = np.sum(u**2, axis=1)[:, None] + np.sum(centers**2, axis=1) - 2 * u @ centers.T
    np.maximum(squares, 0, out=squares)
    return np.column_stack([np.ones(len(u)), u, squares * np.sqrt(squares)])


@final
@attrs.frozen(eq=False)
class Scout:
    """A stand-in, the rows that it sees, and its fit of them all."""

    model: LocalModel
    samples: Samples
    fit: Fit

    @classmethod
    def of(cls, model: LocalModel, samples: Samples, context: Context) -> "Scout":
        return cls(model, samples, model.fit(samples, context))

    @property
    def error(self) -> float:
        return merit(self.fit.squared_errors(), self.samples, self.fit)


def choose_scout(samples: Samples, fit: Fit, context: Context) -> Scout | None:
    """The stand-in that fails in the way that the leaf's `fit` does; None if no split can help.

    A model short of modes is mimicked by a projection, a stiff one by a plane, and a flexible
    one by a sketch. A flexible model gains from a split only at a jump or a singularity.
    """
    rows, errors = samples.head(ROWS), fit.squared_errors()[:ROWS]
    error = np.average(errors, weights=rows.weights)
    if len(subspaces := fit.model.subspaces()) == 1:
        rank = subspaces[0].modes.shape[1]
        if 0 < rank < min(rows.y.shape[1], MODES):
            projection = Scout.of(create("ppca", rank=rank, coordinates=None), rows, context)
            if projection.error > error / 2:
                return projection

    rows, relevance = _narrow(rows, context), _relevance(fit.model, rows)
    sketch, plane = (Scout.of(Sketch(relevance, count), rows, context) for count in (CENTERS, 0))
    sketch_error, plane_error = sketch.fit.error(rows), plane.fit.error(rows)
    if error > 2 * sketch_error and error**2 > sketch_error * plane_error:
        return plane
    if error * OUTCLASSED < sketch_error or not _concentrated(errors * rows.weights):
        return None
    return sketch


def _narrow(samples: Samples, context: Context) -> Samples:
    """Wide outputs in their leading principal axes."""
    if samples.y.shape[1] <= MODES:
        return samples
    (axes,) = create("ppca", rank=MODES, coordinates=None).fit(samples, context).model.subspaces()
    return samples.replace(y=(samples.y - axes.mean) @ axes.modes)


def _relevance(model: Model, samples: Samples) -> Array:
    """(d,): the mean slope along each input, with a floor."""
    count = np.clip(GRADIENT_ENTRIES // (samples.x.shape[1] * samples.y.shape[1]), 2, GRADIENT_ROWS)
    slopes: Array = np.linalg.norm(model.gradient(samples.x[:count]), axis=1).mean(axis=0)
    return slopes / slopes.max() + 0.01 if slopes.any() else np.ones(len(slopes))


def _concentrated(errors: Array) -> bool:
    worst = np.sort(errors)[-int(np.ceil(HOT_ROWS * len(errors))) :]
    return bool(worst.sum() > HOT_ENERGY * errors.sum())

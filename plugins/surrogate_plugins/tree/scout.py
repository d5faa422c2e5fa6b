"""Cheap stand-ins for a local model, with which a split is sought before the real one confirms it."""

from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, LocalModel, Model, Samples, create
from surrogate_plugins.tree.children import merit

ROWS = 2000
PROJECTED_ROWS = 20_000
MODES = 16
SPARE_MODES = 4
CENTERS = 96
RIDGE = 1e-7  # of a feature's mean square
GRADIENT_ROWS = 64
GRADIENT_ENTRIES = 2_000_000
SKETCH_GAIN = 0.3  # two sketches have twice the functions of one, so a little gain is no news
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
        radius = np.sqrt(shares @ (samples.x - mean) ** 2 @ self.relevance**2)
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
    samples: Samples  # the first of the leaf's, perhaps with fewer outputs
    fit: Fit
    least_gain: float = 0.0  # that a split has to bring it, to be worth trying
    clusters_only: bool = False  # whether any start but k-means is hopeless

    @classmethod
    def of(cls, model: LocalModel, samples: Samples, context: Context) -> "Scout":
        return cls(model, samples, model.fit(samples, context))

    @property
    def error(self) -> float:
        return merit(self.fit.squared_errors(), self.samples, self.fit)


def choose_scout(model: LocalModel, samples: Samples, fit: Fit, context: Context) -> Scout | None:
    """The stand-in that fails in the way that `model` does in its `fit`; None if no split can help.

    A projection stands in for itself, and for a model that is short of modes. A plane stands in
    for a stiff model, and a sketch for a flexible one, which only a jump or a singularity defeats.
    """
    rank = rank_of(fit.model)
    if fit.losses is not None:
        rows = _narrow(samples.head(PROJECTED_ROWS), 2 * rank + SPARE_MODES, context)
        return Scout.of(model, rows, context.child("itself"))

    rows, errors = samples.head(ROWS), fit.squared_errors()[:ROWS]
    error = np.average(errors, weights=rows.weights)
    narrowed = _narrow(rows, MODES, context)
    if 0 < rank < narrowed.y.shape[1]:
        projection = Scout.of(create("ppca", rank=rank, coordinates=None), narrowed, context)
        if projection.error > error / 2:
            return projection

    relevance = _relevance(fit.model, rows)
    sketch, plane = (Scout.of(Sketch(relevance, k), narrowed, context) for k in (CENTERS, 0))
    sketch_error, plane_error = sketch.fit.error(rows), plane.fit.error(rows)
    if error > 2 * sketch_error and error**2 > sketch_error * plane_error:
        return plane
    if error * OUTCLASSED < sketch_error:
        return None
    # Errors that are everywhere alike come from noise, or from a jump that dwarfs all else.
    diffuse = not _concentrated(errors * rows.weights)
    return attrs.evolve(sketch, least_gain=SKETCH_GAIN, clusters_only=diffuse)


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

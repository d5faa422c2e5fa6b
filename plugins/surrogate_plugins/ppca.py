"""Probabilistic PCA in closed form (Tipping and Bishop, 1999), with predicted coordinates."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Context,
    Description,
    Fit,
    LocalModel,
    Model,
    Recipe,
    Samples,
    Subspace,
    as_local_model,
    at_least,
    beats,
    hookimpl,
    leave_one_out,
    principal_axes,
)

NEGLIGIBLE = 1e-14  # of the total variance: rounding, for a product of the data with itself
VARIANCE_FLOOR = 1e-20
TANGENT_STEP = 0.1  # in widths of the box
TRAINING_ROWS = 256
RANK_TOLERANCE = 1e-3  # trailing modes must together lower the held-out error by this share


@final
@attrs.frozen(eq=False)
class Patch(Model):
    """y = mean + modes c(x) + noise, with c(x) = 0 where there is no model of the coordinates."""

    mean: Array  # (m,)
    modes: Array  # (m, q)
    variances: Array  # (q,): of y about the prediction, along each mode
    noise: float  # σ², per output of the user's
    outputs: int  # the user's, before compression
    left_out: float  # by compression, per row
    coordinates: Model | None  # may predict more than q

    @property
    def rank(self) -> int:
        return int(self.modes.shape[1])

    def predict(self, x: Array) -> Array:
        if self.coordinates is None:
            return np.full((len(x), len(self.mean)), self.mean, like=x)
        return self.coordinates.predict(x)[:, : self.rank] @ self.modes.T + self.mean

    def gradient(self, x: Array) -> Array:
        if self.coordinates is None:
            return np.zeros((len(x), len(self.mean), x.shape[1]))
        return self.modes @ self.coordinates.gradient(x)[:, : self.rank]

    def spread(self, x: Array) -> Array:
        return np.ones(len(x)) if self.coordinates is None else self.coordinates.spread(x)

    def doubt(self, x: Array) -> Array:
        return np.zeros(len(x)) if self.coordinates is None else self.coordinates.doubt(x)

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        """Of N(prediction, σ² I + W Wᵀ) over the user's outputs, with no m × m matrix."""
        offset = y - (self.mean if self.coordinates is None else self.predict(x))
        along = offset @ self.modes
        across = np.sum((offset - along @ self.modes.T) ** 2, axis=1) + self.left_out
        variances = np.maximum(self.variances, self.noise)
        distance = along**2 @ (1 / variances) + across / self.noise
        log_volume = np.log(variances).sum() + (self.outputs - self.rank) * np.log(self.noise)
        density: Array = -0.5 * (distance + log_volume + self.outputs * np.log(2 * np.pi))
        return density

    def subspaces(self) -> Sequence[Subspace]:
        return (Subspace(self.mean, self.modes),)

    def describe(self, names: Sequence[str]) -> Description:
        sigma = float(np.sqrt(self.noise))
        lines = [f"PPCA of rank {self.rank}"] if self.outputs > 1 else []
        parts = [] if self.coordinates is None else [self.coordinates.describe(names)]
        return {"kind": "ppca", "lines": lines, "parts": parts, "rank": self.rank, "sigma": sigma}


def _optional_model(value: LocalModel | Recipe | None) -> LocalModel | None:
    return None if value in (None, "none") else as_local_model(value or "")


@final
@attrs.frozen
class PPCA(LocalModel):
    """A flat patch of the output space, and a model of where on it an input lands.

    Attributes:
        rank: The number of modes, or as many as the rows span if that is fewer. By default
            it is chosen: by validation where coordinates are predicted, otherwise by BIC.
        coordinates: The local model or refiner that predicts the coordinates. With None (or
            "none") the patch predicts its mean, and is judged by its projection error.
    """

    rank: int | None = attrs.field(default=None, validator=at_least(1, whole=True, optional=True))
    coordinates: LocalModel | None = attrs.field(default="combination", converter=_optional_model)  # type: ignore[assignment]

    def fit(self, samples: Samples, context: Context) -> Fit:
        shares = samples.weights / samples.weights.sum()
        mean = shares @ samples.y
        centred = samples.y - mean
        spectrum, modes = principal_axes(centred * np.sqrt(shares)[:, None])
        if self.coordinates is None:
            rank = self.rank or _rank_by_bic(spectrum, 1 / np.sum(shares**2), samples)
            patch = _patch(mean, modes[:, :rank], spectrum[:rank], spectrum, samples, None)
            residuals = leave_one_out(centred, shares)
            losses = _projection_losses(centred, shares, patch)
            return Fit(patch, residuals, losses=losses, projects=True)

        if samples.gradients is not None:  # they show directions that the runs do not span
            tangents = samples.gradients.mT[~np.isnan(samples.gradients[:, 0])]
            steps = TANGENT_STEP * tangents / np.sqrt(len(tangents))
            modes = principal_axes(np.vstack([centred * np.sqrt(shares)[:, None], steps]))[1]
        modes = modes[:, : self.rank]
        on_patch = samples.transform(
            lambda rows: rows.replace(
                y=(rows.y - mean) @ modes, gradients=lambda old: modes.T @ old
            )
        )
        inner = self.coordinates.fit(on_patch, context.child("coordinates"))
        errors = shares @ inner.residuals**2
        rank = self.rank or _rank_by_validation(on_patch, inner)
        kept = np.ascontiguousarray(modes[:, :rank])
        residuals = centred - (on_patch.y - inner.residuals)[:, :rank] @ kept.T
        patch = _patch(mean, kept, errors[:rank], spectrum, samples, inner.model)
        return attrs.evolve(inner, model=patch, residuals=residuals, losses=None, projects=False)


def _patch(
    mean: Array,
    modes: Array,
    variances: Array,
    spectrum: Array,
    samples: Samples,
    coordinates: Model | None,
) -> Patch:
    layout, rank = samples.layout, modes.shape[1]
    outputs = max(layout.outputs, len(mean))
    noise = (spectrum[rank:].sum() + layout.left_out) / max(outputs - rank, 1)
    modes, noise = np.ascontiguousarray(modes), max(float(noise), VARIANCE_FLOOR)
    return Patch(mean, modes, variances, noise, outputs, layout.left_out, coordinates)


def _projection_losses(centred: Array, shares: Array, patch: Patch) -> Array:
    """Leave-one-out projection errors, to first order: as for a regression on the coordinates."""
    along = centred @ patch.modes
    across = np.linalg.norm(centred - along @ patch.modes.T, axis=1)
    leverage = shares * (1 + along**2 @ (1 / np.maximum(patch.variances, VARIANCE_FLOOR)))
    # A row that alone holds up a mode is fitted exactly, and would be missed by all of its offset.
    across[leverage > 1 - 1e-6] = np.inf
    offset = leave_one_out(np.linalg.norm(centred, axis=1), shares)
    losses: Array = np.minimum(leave_one_out(across, leverage), offset) ** 2
    return losses


def _rank_by_validation(coordinates: Samples, fit: Fit) -> int:
    """The fewest modes that the best rank does not beat by more than the tolerance.

    Dropping a coordinate y with the held-out prediction f costs y² − (y − f)². That looks too
    cheap, as each row had a part in the modes: unless y is noise, the cost on new rows is f².
    So the two are mixed by the share of noise, which is the training error over the held-out one.
    """
    y, weights, few = coordinates.y, coordinates.weights, coordinates.head(TRAINING_ROWS)
    trained = np.sum((few.y - fit.model.predict(few.x)) ** 2)
    noise = min(trained / (np.sum(fit.residuals[: len(few)] ** 2) + 1e-300), 1)
    costs = noise * (y**2 - fit.residuals**2) + (1 - noise) * (y - fit.residuals) ** 2
    losses = np.tile(np.vecdot(fit.residuals, fit.residuals), (y.shape[1], 1))
    losses[:-1] += np.cumsum(costs[:, :0:-1], axis=1).T[::-1]
    best = losses[np.argmin(losses @ weights)]
    beaten = (beats(best, each, weights, gain=RANK_TOLERANCE, sigmas=0) for each in losses)
    return next(rank for rank, is_beaten in enumerate(beaten, 1) if not is_beaten)


def _rank_by_bic(spectrum: Array, rows: float, samples: Samples) -> int:
    """The rank of the highest likelihood less half the parameters times log(rows)."""
    outputs = max(samples.layout.outputs, samples.y.shape[1])
    # n rows always span n - 1 directions, so that rank is no evidence.
    ranks = np.arange(1, max(min(len(spectrum), outputs - 1, len(samples) - 2), 1) + 1)
    floor = max(NEGLIGIBLE * spectrum.sum(), VARIANCE_FLOOR)
    left_out = np.append(np.cumsum(spectrum[:0:-1])[::-1], 0)[ranks - 1] + samples.layout.left_out
    noise = np.maximum(left_out / np.maximum(outputs - ranks, 1), floor)
    log_volume = np.cumsum(np.log(np.maximum(spectrum, floor)))[ranks - 1]
    misfit = rows * (log_volume + (outputs - ranks) * np.log(noise))
    parameters = outputs * ranks - ranks * (ranks - 1) / 2
    return int(ranks[np.argmin(misfit + parameters * np.log(rows))])


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {"ppca": PPCA, "ppca.patch": Patch}

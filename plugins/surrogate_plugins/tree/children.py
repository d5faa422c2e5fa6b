"""A model of some of a node's rows, and how it does on all of them."""

from typing import TypeAlias, final

import attrs
import numpy as np

from surrogate import Array, Fit, Mask, Samples

REASSIGNING_RATIO = 10.0  # of two squared errors, above which a row changes sides


@final
@attrs.frozen(eq=False)
class Child:
    """Errors on all of a node's rows: cross-validated for the `members`, plain for the others."""

    fit: Fit  # of the members alone
    members: Mask  # (n,)

    def squared_errors(self, samples: Samples, wanted: Mask | None = None) -> Array:
        """(n,), of prediction or projection. Non-members that are not `wanted` get 0."""
        errors = np.zeros(len(samples))
        errors[self.members] = self.fit.squared_errors()
        if (rows := self._non_members(wanted)).any():
            residuals = misfit(self.fit, samples.take(rows))
            errors[rows] = np.einsum("nm,nm->n", residuals, residuals)
        return errors

    def residuals(self, samples: Samples, wanted: Mask | None = None) -> Array:
        """(n, m), of prediction."""
        residuals = np.zeros(samples.y.shape)
        residuals[self.members] = self.fit.residuals
        if (rows := self._non_members(wanted)).any():
            residuals[rows] = samples.y[rows] - self.fit.model.predict(samples.x[rows])
        return residuals

    def spread(self, samples: Samples, wanted: Mask) -> Array:
        """(n,)."""
        spread = np.zeros(len(samples))
        spread[self.members] = self.fit.held_out_spread(samples.take(self.members))
        if (rows := self._non_members(wanted)).any():
            spread[rows] = self.fit.model.spread(samples.x[rows])
        return spread

    def log_density(self, samples: Samples) -> Array:
        """log P(y | x), (n,). For predictions, a member's residual is the held-out one."""
        model, y = self.fit.model, samples.y
        if not self.fit.projects:
            y = y.copy()
            y[self.members] = model.predict(samples.x[self.members]) + self.fit.residuals
        variance = np.average(self.fit.squared_errors(), weights=samples.weights[self.members])
        return model.log_density(samples.x, y, float(variance) / y.shape[1])

    def _non_members(self, wanted: Mask | None) -> Mask:
        return ~self.members if wanted is None else wanted & ~self.members


Children: TypeAlias = tuple[Child, Child]


def weighted_rows(samples: Samples, shares: Array) -> Samples:
    """The rows of which a child has a share, (n,), weighted by it."""
    members = shares > 0
    return samples.take(members).replace(weights=(samples.weights * shares)[members])


def misfit(fit: Fit, samples: Samples) -> Array:
    """(n, m): y less its prediction, or less its projection if the model is judged by that."""
    subspaces = fit.model.subspaces() if fit.projects else ()
    if not subspaces:
        return samples.y - fit.model.predict(samples.x)
    located, residuals = fit.model.locate(samples.x), np.empty(samples.y.shape)
    for number in np.unique(located) if len(subspaces) > 1 else [0]:
        rows, subspace = located == number, subspaces[number]
        offset = samples.y[rows] - subspace.mean
        offset -= offset @ subspace.modes @ subspace.modes.T
        residuals[rows] = offset
    return residuals


def routed_errors(children: Children, high: Mask, samples: Samples) -> Array:
    """(n,): the squared errors when the rows `high` go to the second child."""
    errors = children[0].squared_errors(samples, ~high), children[1].squared_errors(samples, high)
    return np.where(high, errors[1], errors[0])


def reassign(high: Mask, errors: Array, samples: Samples) -> Mask:
    """The sides `high`, flipped where own e² > REASSIGNING_RATIO max(other e², mean min e²).

    `errors`, (2, n), are the children's e². One row from beyond a jump would spoil a whole leaf.
    """
    own, other = np.where(high, errors[::-1], errors)
    usual = np.average(errors.min(axis=0), weights=samples.weights)
    sides: Mask = high ^ (own > REASSIGNING_RATIO * np.maximum(other, usual))
    return sides


def split_criterion(squared_errors: Array, samples: Samples, projects: bool) -> float:
    """What a split must lower: mean(e²) for projections, √mean(e²) mean(|e|) for predictions.

    A few rows at a jump decide a prediction's mean(e²), and would hide all other gains.
    """
    shares = samples.weights / samples.weights.sum()
    mean_square = float(shares @ squared_errors)
    if projects:
        return mean_square
    return float(np.sqrt(mean_square) * (shares @ np.sqrt(squared_errors)))

"""A model of some of a node's rows, and how it does on all of them."""

from typing import TypeAlias, final

import attrs
import numpy as np

from surrogate import Array, Fit, Mask, Samples

SURELY = 2.0  # standard errors: an advantage that is not that of a few lucky rows


@final
@attrs.frozen(eq=False)
class Child:
    """Its figures are held out for every row: the members' by the fit, the others' by nature."""

    fit: Fit  # of the members alone
    members: Mask  # (n,)

    def squared_errors(self, samples: Samples, wanted: Mask | None = None) -> Array:
        """(n,), of prediction or projection. Strangers that are not `wanted` get 0."""
        errors = np.zeros(len(samples))
        errors[self.members] = self.fit.squared_errors()
        if (rows := self._strangers(wanted)).any():
            missed = misses(self.fit, samples.take(rows))
            errors[rows] = np.einsum("nm,nm->n", missed, missed)
        return errors

    def residuals(self, samples: Samples, wanted: Mask | None = None) -> Array:
        """(n, m), of prediction."""
        residuals = np.zeros(samples.y.shape)
        residuals[self.members] = self.fit.residuals
        if (rows := self._strangers(wanted)).any():
            residuals[rows] = samples.y[rows] - self.fit.model.predict(samples.x[rows])
        return residuals

    def spread(self, samples: Samples, wanted: Mask) -> Array:
        """(n,)."""
        spread = np.zeros(len(samples))
        spread[self.members] = self.fit.held_out_spread(samples.take(self.members))
        if (rows := self._strangers(wanted)).any():
            spread[rows] = self.fit.model.spread(samples.x[rows])
        return spread

    def log_density(self, samples: Samples) -> Array:
        """(n,). A model that predicts would vouch for any member, so those are held out."""
        model, y = self.fit.model, samples.y
        if not self.fit.projects:
            y = y.copy()
            y[self.members] = model.predict(samples.x[self.members]) + self.fit.residuals
        variance = np.average(self.fit.squared_errors(), weights=samples.weights[self.members])
        return model.log_density(samples.x, y, float(variance) / y.shape[1])

    def _strangers(self, wanted: Mask | None) -> Mask:
        return ~self.members if wanted is None else wanted & ~self.members


Children: TypeAlias = tuple[Child, Child]


def share_of(samples: Samples, shares: Array) -> Samples:
    """The rows of which a child has a share, (n,), weighted by it."""
    members = shares > 0
    return samples.take(members).replace(weights=(samples.weights * shares)[members])


def misses(fit: Fit, samples: Samples) -> Array:
    """(n, m): y less its prediction, or less its projection if the model is judged by that."""
    subspaces = fit.model.subspaces() if fit.projects else ()
    if not subspaces:
        return samples.y - fit.model.predict(samples.x)
    located, missed = fit.model.locate(samples.x), np.empty(samples.y.shape)
    for number in np.unique(located) if len(subspaces) > 1 else [0]:
        rows, subspace = located == number, subspaces[number]
        offset = samples.y[rows] - subspace.mean
        offset -= offset @ subspace.modes @ subspace.modes.T
        missed[rows] = offset
    return missed


def routed_errors(children: Children, high: Mask, samples: Samples) -> Array:
    """(n,): the squared errors when the rows `high` go to the second child."""
    errors = children[0].squared_errors(samples, ~high), children[1].squared_errors(samples, high)
    return np.where(high, errors[1], errors[0])


def merit(squared_errors: Array, samples: Samples, kind: Fit) -> float:
    """What the tree lowers, in the units of a squared error.

    Projections are judged by their mean squared error. For predictions it is the RMS error times
    the mean error, because a few rows at a jump decide the first and would hide all other gains.
    """
    shares = samples.weights / samples.weights.sum()
    mean_square = float(shares @ squared_errors)
    if kind.projects:
        return mean_square
    return float(np.sqrt(mean_square) * (shares @ np.sqrt(squared_errors)))


def advantage(squared_errors: Array, others: Array, samples: Samples) -> float:
    """By how many standard errors the mean error is lower than the others'.

    It is the mean error, not the squared one, so that an average across a jump does not win.
    """
    gains = samples.weights * (np.sqrt(others) - np.sqrt(squared_errors))
    return float(gains.sum()) / (float(np.linalg.norm(gains - gains.mean())) + 1e-100)

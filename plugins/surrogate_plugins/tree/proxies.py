"""Cheap proxies for a local model: EM runs on them, and the real model confirms the split."""

from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, LocalModel, Model, Samples, create, leave_one_out
from surrogate_plugins.tree.children import split_criterion

EXTRA_MODES = 4
RIDGE = 1e-7  # of an input's variance


@final
@attrs.frozen(eq=False)
class Proxy:
    """A cheap model, the rows that it sees, and its fit of them all."""

    model: LocalModel
    samples: Samples  # the first of the leaf's, perhaps with fewer outputs
    fit: Fit

    @classmethod
    def of(cls, model: LocalModel, samples: Samples, context: Context) -> "Proxy":
        return cls(model, samples, model.fit(samples, context))

    @classmethod
    def projection(cls, model: LocalModel, rank: int, rows: Samples, context: Context) -> "Proxy":
        """Two patches of this rank span little more than twice as many of the outputs' axes."""
        return cls.of(
            model, _narrow(rows, 2 * rank + EXTRA_MODES, context), context.child("itself")
        )

    @property
    def error(self) -> float:
        return split_criterion(self.fit.squared_errors(), self.samples, self.fit.projects)


@final
@attrs.frozen(eq=False)
class Plane(Model):
    slopes: Array  # (d, m)
    offset: Array  # (m,)

    def predict(self, x: Array) -> Array:
        return x @ self.slopes + self.offset


@final
@attrs.frozen
class LeastSquares(LocalModel):
    """A plane, with leave-one-out residuals."""

    def fit(self, samples: Samples, context: Context) -> Fit:
        shares = samples.weights / samples.weights.sum()
        centre, mean = shares @ samples.x, shares @ samples.y
        design = samples.x - centre
        gram = (design.T * shares) @ design
        gram += (RIDGE * gram.diagonal().mean() + 1e-100) * np.eye(len(gram))
        inverse = np.linalg.solve(gram, design.T * shares)
        slopes, leverage = inverse @ samples.y, shares + np.einsum("nd,dn->n", design, inverse)
        plane = Plane(slopes, mean - centre @ slopes)
        return Fit(plane, leave_one_out(samples.y - plane.predict(samples.x), leverage))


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
